//! AWS's query protocol, with JSON values on Tenon's side of it.

use std::str::FromStr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value as Json, json};

use crate::names::Tags;

pub fn escape(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Writes `{"A": [{"B": 1}]}` as `A.1.B=1`, and leaves nulls out.
pub fn form(action: &str, version: &str, parameters: &Json) -> String {
    fn flatten(path: &str, value: &Json, body: &mut String) {
        let below = |name: &str| if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
        match value {
            Json::Null => {}
            Json::Object(fields) => fields.iter().for_each(|(name, field)| flatten(&below(name), field, body)),
            Json::Array(items) => {
                items.iter().zip(1_u32..).for_each(|(item, number)| flatten(&below(&number.to_string()), item, body));
            }
            Json::String(text) => *body += &format!("&{path}={}", escape(text)),
            Json::Bool(_) | Json::Number(_) => *body += &format!("&{path}={}", escape(&value.to_string())),
        }
    }
    let mut body = format!("Action={action}&Version={version}");
    flatten("", parameters, &mut body);
    body
}

/// The content of the root element. Lists become arrays, and every other leaf a string.
pub fn parse_xml(text: &str) -> Result<Json, String> {
    fn convert(element: roxmltree::Node) -> Json {
        let children = || element.children().filter(roxmltree::Node::is_element);
        match children().next().map(|child| child.tag_name().name()) {
            None => element.text().unwrap_or_default().into(),
            Some("item" | "member") => children().map(convert).collect(),
            Some(_) => children().map(|child| (child.tag_name().name(), convert(child))).collect(),
        }
    }
    let document = roxmltree::Document::parse(text.trim_start()).map_err(|error| error.to_string())?;
    let root = document.root_element();
    // A proxy's page would read as a reply that lists nothing, and so as instances that are gone.
    root.tag_name().name().ends_with("Response").then(|| convert(root)).ok_or_else(|| "it is not from AWS".into())
}

pub fn filter(name: &str, values: impl IntoIterator<Item = impl Into<Json>>) -> Json {
    json!({"Name": name, "Value": Json::from_iter(values)})
}

/// Reads a reply by paths of names separated by dots. What is absent reads as empty.
pub trait Reply {
    fn at(&self, path: &str) -> &Json;

    fn text(&self, path: &str) -> &str {
        self.at(path).as_str().unwrap_or_default()
    }

    fn nonempty(&self, path: &str) -> Option<String> {
        Some(self.text(path)).filter(|text| !text.is_empty()).map(str::to_owned)
    }

    fn parsed<T: FromStr>(&self, path: &str) -> Option<T> {
        self.text(path).parse().ok()
    }

    fn items(&self, path: &str) -> &[Json] {
        self.at(path).as_array().map_or(&[], Vec::as_slice)
    }

    fn lists(&self, path: &str, value: &str) -> bool {
        self.items(path).iter().any(|item| item == value)
    }

    fn tags(&self) -> Tags {
        self.items("tagSet").iter().map(|tag| (tag.text("key").into(), tag.text("value").into())).collect()
    }
}

impl Reply for Json {
    fn at(&self, path: &str) -> &Json {
        path.split('.').fold(self, |value, name| &value[name])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_are_numbered_from_one_and_escaped() {
        let parameters = json!({"Filter": [filter("tag:a b", ["x&y=+"])], "Gone": null, "MaxResults": 5});
        let expected = "Action=A&Version=1&Filter.1.Name=tag%3Aa%20b&Filter.1.Value.1=x%26y%3D%2B&MaxResults=5";
        assert_eq!(form("A", "1", &parameters), expected);
    }

    #[test]
    fn a_list_of_one_or_none_is_still_a_list() {
        let reply = parse_xml("<Response xmlns='x'>\n<a><item><b>1 &amp; 2</b></item></a><c/></Response>").unwrap();
        assert_eq!((reply.items("a")[0].text("b"), reply.items("c").len()), ("1 & 2", 0));
        assert!(parse_xml("<Response><a>").is_err() && parse_xml("<html><p>Sign in</p></html>").is_err());
    }
}
