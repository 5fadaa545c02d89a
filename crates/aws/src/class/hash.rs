//! The hash of the settings whose change drifts a node. Changing what it covers takes a new `OWN_HASH_VERSION`.

use serde_json::{Value as Json, json};
use tenon_api::ec2::AmiFamily;
use tenon_provider::{canonical, digest};

/// Selectors drift a node through what they select.
pub fn hash(spec: &str, family: AmiFamily, ca_bundle: Option<&str>) -> String {
    let mut spec: serde_json::Map<String, Json> = serde_json::from_str(spec).unwrap_or_default();
    spec.retain(|field, _| {
        !field.ends_with("SelectorTerms") && !["amiFamily", "ipPrefixCount"].contains(&field.as_str())
    });
    digest(&canonical(&json!({"spec": spec, "family": family, "ca": ca_bundle}))).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_changes_a_node_changes_the_hash() {
        let of = |spec: Json| hash(&spec.to_string(), AmiFamily::AL2023, Some("ca"));
        let [a, b] = ["a", "b"].map(|name| json!({"deviceName": name}));
        let plain = json!({"blockDeviceMappings": [a, b]});
        let alike = json!({"blockDeviceMappings": [b, a], "amiFamily": "AL2023", "ipPrefixCount": 1, "subnetSelectorTerms": [{"id": "s"}], "tags": {}});
        assert_eq!(of(plain.clone()), of(alike));
        assert_ne!(of(plain.clone()), of(json!({"blockDeviceMappings": [a, b], "userData": "x"})));
        assert_ne!(of(plain.clone()), hash(&plain.to_string(), AmiFamily::Custom, Some("ca")));
        assert_ne!(of(plain.clone()), hash(&plain.to_string(), AmiFamily::AL2023, Some("other")));
    }
}
