//! Multipart user data, as cloud-init and nodeadm read it.

use serde_json::{Map, Value as Json};

pub const NODE_CONFIG: &str = "application/node.eks.aws";
pub const SHELL_SCRIPT: &str = "text/x-shellscript; charset=\"us-ascii\"";
const DELIMITER: &str = "--//";

/// The user's parts, and then one of `content_type`, which therefore wins.
pub fn merge(own: &str, content_type: &str, generated: &str) -> Result<String, String> {
    let own = own.replace('\r', "");
    let mut parts = parts_of(own.trim_start(), content_type)?;
    parts.push(part(content_type, generated));
    if parts.iter().flat_map(|part| part.lines()).any(|line| line.starts_with(DELIMITER)) {
        return Err(format!("a line begins with {DELIMITER}, which separates the parts; indent or remove it"));
    }
    let parts: String = parts.iter().map(|part| format!("{DELIMITER}\n{part}\n")).collect();
    Ok(format!("MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"//\"\n\n{parts}{DELIMITER}--\n"))
}

fn part(content_type: &str, body: &str) -> String {
    format!("Content-Type: {content_type}\n\n{body}")
}

/// Each with its own headers, so that any transfer encoding still applies.
fn parts_of(own: &str, generated_type: &str) -> Result<Vec<String>, String> {
    if own.is_empty() {
        return Ok(Vec::new());
    }
    if !own.starts_with("MIME-Version:") && !own.starts_with("Content-Type:") {
        let is_mapping = || !own.starts_with("#!") && serde_saphyr::from_str::<Map<String, Json>>(own).is_ok();
        let content_type = match generated_type {
            _ if own.starts_with("#cloud-config") => "text/cloud-config",
            NODE_CONFIG if is_mapping() => NODE_CONFIG,
            _ => SHELL_SCRIPT,
        };
        return Ok(vec![part(content_type, own)]);
    }
    let (headers, body) = own.split_once("\n\n").ok_or("an empty line must follow the MIME headers")?;
    let lowercase = headers.to_ascii_lowercase();
    if !lowercase.contains("multipart/") {
        return Ok(vec![own.to_owned()]);
    }
    let start = lowercase.find("boundary=").ok_or("the multipart header names no boundary")?;
    let boundary = headers[start + "boundary=".len()..].split([';', '\n']).next().unwrap_or_default();
    split(body, &format!("--{}", boundary.trim().trim_matches('"')))
}

/// Many documents end with a plain delimiter, or with none.
fn split(body: &str, delimiter: &str) -> Result<Vec<String>, String> {
    let mut parts: Vec<Vec<&str>> = Vec::new();
    for line in body.split('\n') {
        match (line.trim_end().strip_prefix(delimiter), parts.last_mut()) {
            (Some("--"), _) => break,
            (Some(""), _) => parts.push(Vec::new()),
            (_, Some(part)) => part.push(line),
            (_, None) => {}
        }
    }
    if parts.is_empty() && !body.trim().is_empty() && !body.contains(delimiter) {
        return Err("no line holds the boundary that the multipart header names".into());
    }
    Ok(parts.iter().map(|lines| lines.join("\n")).filter(|part| !part.trim().is_empty()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_text_becomes_the_part_that_it_looks_like() {
        for (own, content_type) in [
            ("kind: NodeConfig", NODE_CONFIG),
            ("#!/bin/sh\necho kind: x", SHELL_SCRIPT),
            ("echo hello", SHELL_SCRIPT),
            ("#cloud-config\npackages: [a]", "text/cloud-config"),
        ] {
            assert_eq!(parts_of(own, NODE_CONFIG), Ok(vec![part(content_type, own)]));
        }
    }

    #[test]
    fn multipart_input_is_unpacked_however_it_ends() {
        let expected = merge("Content-Type: a/b\n\none", NODE_CONFIG, "two");
        for ending in ["", "\r\n--B\r\n", "\r\n--B--\r\nepilogue"] {
            let own = format!(
                "Content-Type: multipart/mixed;\r\n Boundary=\"B\"\r\n\r\n--B\r\nContent-Type: a/b\r\n\r\none{ending}"
            );
            assert_eq!(merge(&own, NODE_CONFIG, "two"), expected);
        }
        assert!(expected.unwrap().ends_with("one\n--//\nContent-Type: application/node.eks.aws\n\ntwo\n--//--\n"));
    }
}
