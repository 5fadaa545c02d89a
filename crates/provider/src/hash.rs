use serde_json::{Value as Json, json};

/// A short name for some content, the same in every release.
pub fn digest(content: &str) -> u64 {
    let digest = ring::digest::digest(&ring::digest::SHA256, content.as_bytes());
    digest.as_ref().iter().take(8).fold(0, |hash, byte| hash << 8 | u64::from(*byte))
}

/// The same for any order of fields or items, and for an empty field as for an absent one.
pub fn canonical(value: &Json) -> String {
    let mut parts: Vec<String> = match value {
        Json::Array(items) => items.iter().map(canonical).collect(),
        Json::Object(fields) => {
            let fields = fields.iter().map(|(name, field)| (json!(name), canonical(field)));
            fields.filter(|(_, field)| field != "()").map(|(name, field)| format!("{name}:{field}")).collect()
        }
        scalar => return scalar.to_string(),
    };
    parts.sort();
    format!("({})", parts.join(","))
}
