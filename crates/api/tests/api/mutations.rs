//! Damages valid input at random. `PROPTEST_CASES` raises the number of cases, for fuzzing.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use tenon_api::{Manifests, parse_catalog};

const YAML: &str = "\
kind: List
items:
- &pool
  kind: NodePool
  metadata: {name: a}
  spec:
    limits: {cpu: 10, memory: 1Gi}
    template: {spec: {expireAfter: 1h30m, requirements: [{key: k, operator: Gt, values: ['4'], minValues: 1}]}}
- <<: [*pool]
  metadata: {name: b}
- kind: StatefulSet
  metadata: {name: c}
  spec: {replicas: 2, template: {spec: {containers: [{resources: {requests: {cpu: 1.5}}}]}}}
";

const JSON: &str = r#"[{"kind": "Pod", "metadata": {"name": "é\n\u00e9"}, "name": "a.large", "on": [true, null],
 "spec": {"containers": [{"resources": {"limits": {"cpu": 1e-3}}}]}, "resources": {"cpu": 2, "memory": "1Gi"},
 "offerings": [{"Price": 0.5, "Requirements": [{"key": "k", "operator": "In", "values": ["a", "b"]}]}]}]"#;

const PIECES: [&str; 24] = [
    "",
    "\n",
    " ",
    "\t",
    "\"",
    "'",
    "\\",
    "{",
    "}",
    "[",
    "]",
    ",",
    ": ",
    "- ",
    "*pool",
    "&pool ",
    "<<: ",
    "\n---\n",
    "é",
    "-",
    "e",
    "99999999999999999999",
    "items: ",
    "null",
];

fn damaged(text: &'static str) -> impl Strategy<Value = String> {
    prop::collection::vec((any::<Index>(), 0..6usize, select(&PIECES[..])), 1..4).prop_map(|edits| {
        let mut chars: Vec<char> = text.chars().collect();
        for (place, length, piece) in edits {
            let start = place.index(chars.len());
            chars.splice(start..chars.len().min(start + length), piece.chars());
        }
        chars.into_iter().collect()
    })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn damaged_input_is_read_or_refused_with_a_remedy(text in prop_oneof![damaged(YAML), damaged(JSON)]) {
        let manifests = Manifests::parse(&text).map(|mut manifests| manifests.pending_pods());
        for error in [manifests.err(), parse_catalog(&text).err()].into_iter().flatten() {
            prop_assert!(error.to_string().contains("\nhelp: "), "{}", error);
        }
    }

    #[test]
    fn json_reads_the_same_as_it_does_through_yaml(text in damaged(JSON)) {
        if serde_json::from_str::<serde_json::Value>(&text).is_ok() {
            let as_yaml = format!("--- {}", text.replace('\t', " "));
            prop_assert_eq!(parse_catalog(&text).ok(), parse_catalog(as_yaml).ok());
        }
    }
}
