mod catalogs;
mod errors;
mod formats;
mod mutations;
mod pods;
mod pools;
mod storage;
mod traces;
mod workloads;

use tenon_api::Manifests;

const CONTAINERS: &str = "containers: [{name: app}]";

fn read(text: impl AsRef<[u8]>) -> Manifests {
    Manifests::parse(text).unwrap_or_else(|error| panic!("{error}"))
}

fn error(text: impl AsRef<[u8]>) -> String {
    Manifests::parse(text).expect_err("the input is wrong").to_string()
}

/// A document. Both `metadata` and `rest` are the inside of a flow map.
fn object(api_version: &str, kind: &str, metadata: &str, rest: &str) -> String {
    format!("---\n{{apiVersion: {api_version}, kind: {kind}, metadata: {{{metadata}}}, {rest}}}\n")
}

/// A workload named `web`. `spec` is empty or ends in a comma.
fn workload(kind: &str, spec: &str, pod_spec: &str) -> String {
    let template = format!("template: {{metadata: {{labels: {{app: web}}}}, spec: {{{pod_spec}}}}}");
    object("apps/v1", kind, "name: web", &format!("spec: {{{spec} {template}}}"))
}

fn pending(text: impl AsRef<[u8]>) -> Vec<String> {
    read(text).pending_pods().iter().map(|pod| pod.meta.name.to_string()).collect()
}

#[track_caller]
fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
