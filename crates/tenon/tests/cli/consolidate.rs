use serde_json::{Value, json};

use crate::{items, tenon};

const INPUT: &str = "--catalog catalog.yaml -f running.yaml -f -";

fn pool(metadata: &str, disruption: &str) -> String {
    format!(
        "{{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {{name: general, {metadata}}}, spec: {{disruption: {{{disruption}}}, \
         template: {{spec: {{nodeClassRef: {{group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}}}}}}}}}}\n"
    )
}

fn plan(extra: &str) -> Value {
    tenon(&format!("plan --consolidate {INPUT} -o json"), extra).json()
}

fn fate(node: &str, extra: &str) -> Value {
    let args = format!("explain node {node} {INPUT} --at 2026-01-05T10:00:00Z -o json");
    tenon(&args, extra).json()["disruption"].clone()
}

#[test]
fn moves_come_with_their_saving_and_evictions_and_stay_within_the_budget() {
    let tight = plan(&pool("", ""));
    assert_eq!((items(&tight["moves"]).len(), items(&tight["moves"][0]["remove"]).len()), (1, 1));
    assert_eq!((&tight["savingPerHour"], &tight["evictions"]), (&tight["moves"][0]["savingPerHour"], &json!(1)));

    let free = plan(&pool("", "budgets: [{nodes: 100%}]"));
    let only = &free["moves"][0];
    assert_eq!((&only["reason"], &only["remove"]), (&json!("Underutilized"), &json!(["node-a", "node-b"])));
    assert_eq!((&only["savingPerHour"], &only["evictions"]), (&json!(0.459), &json!(2)));
}

#[test]
fn a_node_that_stays_names_the_pod_the_budget_or_the_price() {
    let protected = "{apiVersion: v1, kind: Pod, metadata: {name: job, annotations: {karpenter.sh/do-not-disrupt: 'true'}}, \
                     spec: {nodeName: node-a, containers: [{name: main}]}}";
    let guarded = "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: api, namespace: shop}, \
                   spec: {minAvailable: 2, selector: {}}}";
    for (extra, expected) in [
        (protected.to_owned(), "pod default/job has the annotation karpenter.sh/do-not-disrupt"),
        (guarded.to_owned(), "PodDisruptionBudget api allows no eviction of pod shop/api-a"),
        (pool("", "budgets: [{nodes: '0', schedule: '0 9 * * *', duration: 8h}]"), "until 2026-01-05T17:00:00Z"),
        (pool("", "consolidationPolicy: WhenEmpty, consolidateAfter: 1m"), "WhenEmpty"),
        (pool("annotations: {tenon.dev/minimum-saving: '1'}", ""), "minimum of $1.0000/h"),
    ] {
        let fate = fate("node-a", &extra);
        assert!(fate["stays"] == true && fate["reason"].as_str().unwrap().contains(expected), "{fate}");
    }
    assert!(fate("system", &pool("", ""))["reason"].as_str().unwrap().contains("no NodePool"));
    assert_eq!(fate("node-a", &pool("", "budgets: [{nodes: 100%}]"))["stays"], false);
    assert_eq!(plan(protected)["blocked"][0]["node"], "node-a");
}

#[test]
fn a_schedule_that_cannot_be_read_is_an_input_error() {
    let outcome = tenon("plan --consolidate -f -", &pool("", "budgets: [{nodes: '0', schedule: noon, duration: 1h}]"));
    assert!(outcome.status == Some(2) && outcome.stderr.contains("not a schedule"), "{outcome:?}");
}

#[test]
fn a_lone_replica_gets_past_its_budget_only_if_its_deployment_can_surge() {
    let lone = |spec: &str| {
        format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: lone-1-a, uid: a, labels: {{app: lone}}, \
             annotations: {{tenon.dev/surge: 'true'}}, ownerReferences: [{{apiVersion: apps/v1, kind: ReplicaSet, \
             name: lone-1, uid: b, controller: true}}]}}, spec: {{nodeName: node-a, containers: [{{name: main}}]}}}}\n---\n\
             {{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {{name: lone}}, \
             spec: {{minAvailable: 1, selector: {{matchLabels: {{app: lone}}}}}}}}\n---\n\
             {{apiVersion: apps/v1, kind: Deployment, metadata: {{name: lone}}, \
             spec: {{template: {{spec: {{containers: [{{name: main}}]}}}}, {spec}}}}}"
        )
    };
    for (spec, is_held) in [
        ("replicas: 1", false),
        ("strategy: {rollingUpdate: {maxSurge: 200%, maxUnavailable: 0}}", false),
        ("strategy: {rollingUpdate: {maxUnavailable: 1}}", true),
        ("strategy: {rollingUpdate: {maxSurge: 0}}", true),
        ("strategy: {type: Recreate}", true),
        ("paused: true", true),
    ] {
        let fate = fate("node-a", &lone(spec));
        assert_eq!(
            fate["reason"].as_str().unwrap_or_default().contains("PodDisruptionBudget"),
            is_held,
            "{spec}: {fate}"
        );
    }
}
