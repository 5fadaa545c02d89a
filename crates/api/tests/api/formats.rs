use crate::{assert_mentions, error, pending, read};

const CLEAN: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
  template:
    metadata:
      labels: {version: \"1\"}
    spec:
      containers:
      - name: app
        resources:
          requests: {cpu: 500m, memory: 1G}
";

const JSON: &str = r#"{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "w\u0065b"},
  "spec": {"replicas": 2, "template": {"metadata": {"labels": {"version": "1"}},
  "spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": 0.5, "memory": 1e9}}}]}}}}"#;

fn as_item(document: &str) -> String {
    format!("- {}\n", document.trim_end().replace('\n', "\n  "))
}

#[track_caller]
fn assert_like_clean(text: impl AsRef<[u8]>) {
    assert_eq!(read(text).workloads, read(CLEAN).workloads);
}

#[test]
fn encodings_and_line_ends_do_not_matter() {
    for text in [CLEAN, JSON] {
        let windows = text.replace('\n', "\r\n");
        assert_like_clean(&windows);
        for mark in ["", "\u{feff}"] {
            let marked = format!("{mark}{windows}");
            assert_like_clean(&marked);
            assert_like_clean(marked.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
            assert_like_clean(marked.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>());
        }
    }
    assert_like_clean([b"# caf\xe9\n", CLEAN.as_bytes()].concat());
    assert_like_clean(format!("\u{feff}# one file\n---\n\u{feff}{CLEAN}"));
}

#[test]
fn empty_documents_and_unrelated_kinds_are_skipped() {
    let unrelated =
        "kind: ConfigMap\nmetadata: {name: a}\ndata: {cpu: 6GB}\n---\napiVersion: batch.volcano.sh/v1alpha1\nkind: Job";
    assert_like_clean(format!(
        "---\n# Source: chart/empty.yaml\n---\n\n---\n{{}}\n---\n{unrelated}\n---\n{CLEAN}...\n---\nnull\n"
    ));
    assert_like_clean(format!("Pulled: charts.example/web:1\nDigest: sha256:00\n---\n{CLEAN}"));
    assert!(pending("").is_empty());
}

#[test]
fn lists_of_every_form_give_their_items() {
    let item = as_item(CLEAN);
    let untyped = as_item(CLEAN.split_once("Deployment\n").unwrap().1);
    for text in [
        format!("apiVersion: v1\nitems:\n{item}kind: List\nmetadata: {{resourceVersion: ''}}\n"),
        format!("apiVersion: apps/v1\nkind: DeploymentList\nitems:\n{untyped}"),
        format!("apiVersion: apps/v1\nitems:\n{untyped}kind: DeploymentList\n"),
        format!("kind: List\nitems:\n{}", as_item(&format!("items:\n{item}kind: List"))),
        format!("kind: List\nitems: null\n---\n{CLEAN}"),
        item,
        format!(r#"{{"items": [{JSON}], "kind": "List"}}"#),
        format!("[{JSON}]"),
        format!("{{\"kind\": \"Secret\"}}\n{JSON}\n"),
        format!("{{\"kind\": \"Secret\"}}\n---\n{JSON}\n"),
    ] {
        assert_like_clean(text);
    }
}

#[test]
fn bare_numbers_read_as_kubectl_reads_them() {
    assert_like_clean(CLEAN.replace("500m", ".5").replace("1G", "1_000_000_000").replace("\"1\"", "1"));
    assert_eq!(pending(CLEAN.replace("replicas: 2", "replicas: 010")).len(), 8);
}

#[test]
fn anchors_reach_across_items_and_own_keys_beat_merged_ones() {
    let defaults = "- {kind: ConfigMap, data: {a: &first {cpu: 500m}, b: &second {cpu: 9, memory: 9}}}\n";
    let item = as_item(&CLEAN.replace("{cpu: 500m, memory: 1G}", "{memory: 1G, <<: [*first, *second]}"));
    assert_like_clean(format!("kind: List\nitems:\n{defaults}{item}"));
}

#[test]
fn a_dump_larger_than_any_object_streams_and_keeps_its_line_numbers() {
    // Indentation is the cheapest way to great size.
    let gap = " ".repeat(1 << 20);
    let wrong = JSON.replace("1e9", "\"6GB\"");
    let items = format!("{gap}{{\"kind\": \"Secret\"}},\n").repeat(34);
    assert_mentions(&error(format!("{{\"items\": [\n{items}{wrong}]}}")), &["input:38:", "6GB"]);
    let items = format!("- kind: Secret #{gap}\n").repeat(17);
    assert_mentions(&error(format!("items:\n{items}{}", as_item(&CLEAN.replace("1G", "6GB")))), &["input:32:", "6GB"]);
}
