//! `tenon explain` and `tenon plan --repack`.

use serde_json::{Value, json};

use crate::{Outcome, items, tenon};

const RUNNING: &str = include_str!("../running.yaml");

/// Runs the command on the running cluster, with `more` applied to it.
fn on_cluster(args: &str, more: &str) -> Outcome {
    tenon(&format!("{args} --catalog catalog.yaml -f running.yaml -f -"), more)
}

fn pod(metadata: &str, requests: &str, spec: &str) -> String {
    let containers = format!("containers: [{{name: main, resources: {{requests: {{{requests}}}}}}}]");
    format!("---\n{{apiVersion: v1, kind: Pod, metadata: {{{metadata}}}, spec: {{{containers}, {spec}}}}}\n")
}

/// The comparison for the running cluster, with some of its text replaced.
fn repack_where(from: &str, to: &str) -> Value {
    tenon("plan --repack --catalog catalog.yaml -f - -o json", &RUNNING.replace(from, to)).json()["repack"].clone()
}

#[test]
fn explanations_read_plainly() {
    let more = pod("name: big", "cpu: 200", "")
        + &pod("name: small", "cpu: 1", "")
        + &pod("name: cache", "cpu: 1, memory: 6Gi", "nodeSelector: {topology.kubernetes.io/zone: us-east-1c}");
    let transcript =
        ["pod big", "pod small", "pod cache", "pod api-a -n shop", "node general-1", "node node-a"].map(|subject| {
            format!("$ tenon explain {subject}\n{}", on_cluster(&format!("explain {subject}"), &more).stdout)
        });
    insta::assert_snapshot!(transcript.join("\n"));
}

#[test]
fn explain_gives_the_same_reason_as_plan() {
    let big = pod("name: big", "cpu: 200", "");
    let answer = on_cluster("explain pod default/big -o json", &big).json();
    assert_eq!(answer["status"], "unschedulable");
    assert_eq!(answer["reason"], on_cluster("plan -o json", &big).json()["unschedulable"][0]["reason"]);
    assert_eq!(answer["refusedBy"][0]["nodes"], json!(["node-b", "node-a"]));
}

#[test]
fn rule_that_rules_out_a_cheaper_type_is_named() {
    let picky = pod("name: picky", "cpu: 1", "nodeSelector: {node.kubernetes.io/instance-type: m6a.xlarge}");
    let answer = on_cluster("explain node general-1 -o json", &picky).json();
    assert_eq!((&answer["pricePerHour"], &answer["runnersUp"]), (&json!(0.1728), &json!([])));
    let reason = "pod default/picky: needs instance type m6a.xlarge for its node selector";
    assert_eq!((&answer["ruledOut"][0]["reason"], &answer["ruledOut"][0]["types"]), (&json!(reason), &json!(2)));
}

#[test]
fn unknown_name_is_bad_input_and_gets_suggestions() {
    for (subject, suggestion) in [("pod api-b", "names: shop/api-b,"), ("node node-c", "names: node-a, node-b")] {
        let outcome = on_cluster(&format!("explain {subject}"), "");
        assert!(outcome.status == Some(2) && outcome.stderr.contains(suggestion), "{outcome:?}");
    }
}

#[test]
fn without_files_the_cluster_is_read() {
    let outcome = tenon("explain pod web --kubeconfig no-such-file", "");
    assert!(outcome.status == Some(1) && outcome.stderr.contains("no-such-file"), "{outcome:?}");
}

#[test]
fn repack_sets_todays_bill_beside_the_planned_one() {
    insta::assert_snapshot!(on_cluster("plan --repack", "").stdout);
    let plan = on_cluster("plan --repack -o json", "").json();
    assert_eq!([&plan["costPerHour"], &plan["repack"]["savingPerHour"]], [0.153, 0.459]);
    assert_eq!(plan["nodes"][0]["requested"]["cpu"], "2", "the unlisted DaemonSet is paid for");
    assert_eq!(on_cluster("explain node general-1 --repack -o json", "").json()["pods"], plan["nodes"][0]["pods"]);
}

#[test]
fn unmanaged_nodes_are_replaced_on_request_or_when_there_are_no_others() {
    assert_eq!(on_cluster("plan --repack=all -o json", "").json()["repack"]["planned"]["nodes"], 1);
    assert_eq!(repack_where("karpenter.sh/nodepool: general, ", "")["planned"]["nodes"], 1);
}

#[test]
fn node_is_kept_for_a_pod_that_cannot_move() {
    let mirror = "name: etcd-node-b, ownerReferences: [{apiVersion: v1, kind: Node, name: node-b, uid: u}]";
    let picky = "nodeName: node-b, nodeSelector: {disk: nvme}";
    for stuck in [pod(mirror, "", "nodeName: node-b"), pod("name: picky", "", picky)] {
        let plan = on_cluster("plan --repack -o json", &stuck).json();
        assert_eq!((&plan["unschedulable"], &plan["repack"]["savingPerHour"]), (&json!([]), &json!(0.306)));
        assert!(items(&plan["repack"]["kept"]).iter().any(|kept| kept["nodes"] == json!(["node-b"])), "{plan}");
    }
}

#[test]
fn no_saving_is_stated_for_nodes_of_unknown_price() {
    let comparison = repack_where("c6a.2xlarge", "z9.huge");
    assert_eq!((&comparison["savingPerHour"], &comparison["today"]["unpricedNodes"]), (&Value::Null, &json!(3)));
}
