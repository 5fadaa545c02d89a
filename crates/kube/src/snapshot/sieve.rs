//! Keeps the named fields of an object, and nothing else.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

/// The fields to keep at one level. With none, the whole value is kept.
#[derive(Default)]
pub(super) struct Sieve<'a>(BTreeMap<&'a str, Sieve<'a>>);

impl<'a> Sieve<'a> {
    /// A path is field names joined by `>`, and passes through lists. A name that ends in `/` stands for every
    /// annotation in that domain.
    pub fn new(paths: &'a [String]) -> Self {
        let mut root = Self::default();
        for path in paths {
            path.split('>').fold(&mut root, |level, field| level.0.entry(field).or_default());
        }
        root
    }

    pub fn apply(&self, value: Value) -> Value {
        match value {
            _ if self.0.is_empty() => value,
            Value::Array(items) => items.into_iter().map(|item| self.apply(item)).collect(),
            Value::Object(fields) => {
                let kept = fields.into_iter().filter_map(|(key, value)| {
                    let value = self.field(&key)?.apply(value);
                    Some((key, value))
                });
                kept.collect::<Map<_, _>>().into()
            }
            _ => Value::Null,
        }
    }

    fn field(&self, key: &str) -> Option<&Self> {
        self.0.get(key).or_else(|| self.0.get(key.split_inclusive('/').next()?))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn keeps_only_the_named_fields_through_lists_and_domains() {
        let paths =
            ["spec>containers>resources", "notes>a.io/", "notes>b.io/one", "spec>local>fsType"].map(String::from);
        let object = json!({
            "spec": {"containers": [{"env": ["x"], "resources": {"cpu": 1}}], "local": {"path": "/x"}, "more": 1},
            "notes": {"a.io/any": "1", "b.io/one": "2", "b.io/two": "3", "not.a.io/any": "4"},
        });
        let expected = json!({
            "spec": {"containers": [{"resources": {"cpu": 1}}], "local": {}},
            "notes": {"a.io/any": "1", "b.io/one": "2"},
        });
        assert_eq!(Sieve::new(&paths).apply(object), expected);
    }
}
