use serde_json::{Value, json};

use crate::{Outcome, items, tenon};

const TEMPLATES: &str = include_str!("../templates.yaml");
const WEB: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 7
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, resources: {requests: {cpu: 1, memory: 1Gi}}}]}
";

fn compare(args: &str, input: &str) -> Outcome {
    tenon(format!("simulate -f - --compare cluster-autoscaler {args}").trim_end(), input)
}

fn with_web(templates: &str) -> String {
    format!("{WEB}---\n{templates}")
}

fn column<'a>(list: &'a Value, field: &str) -> Vec<&'a Value> {
    items(list).iter().map(|item| &item[field]).collect()
}

#[test]
fn the_baseline_comes_second_is_called_a_model_and_prints_its_default_groups() {
    let [outcome, again] = [(); 2].map(|()| compare("-o json", WEB));
    assert_eq!(outcome.stdout, again.stdout);
    assert!(outcome.stderr.contains("assuming default node groups"), "{outcome:?}");
    let runs = &outcome.json()["runs"];
    assert_eq!(column(runs, "autoscaler"), ["tenon", "cluster-autoscaler"]);
    assert_eq!(column(runs, "model"), [false, true]);
    assert_eq!(column(runs, "pendingAtEnd"), [0, 0]);
    assert!(column(&runs[1]["nodeGroups"], "name").contains(&&runs[1]["nodes"][0]["nodeGroup"]));

    let text = compare("", WEB).stdout;
    assert!(text.contains("Cluster Autoscaler (model)") && text.contains("node groups:"), "{text}");
}

#[test]
fn each_run_logs_its_launches_with_reasons() {
    for run in items(&compare("-o json", WEB).json()["runs"]) {
        let launch = &run["decisions"][0];
        let reason = launch["reason"].as_str().unwrap();
        assert_eq!(launch["action"], "launch");
        assert!(
            reason.contains(run["nodes"][0]["instanceType"].as_str().unwrap()) && reason.contains(" pod"),
            "{reason}"
        );
    }
}

#[test]
fn templates_as_the_catalog_hold_both_sides_to_the_same_machines() {
    let result = compare("--catalog templates.yaml -o json", WEB).json();
    for run in items(&result["runs"]) {
        assert_eq!(column(&run["nodes"], "instanceType"), ["c5.xlarge"; 3]);
        assert_eq!(column(&run["nodes"], "zone"), ["lab-1"; 3]);
        assert_eq!(run["finalCostPerHour"], 0.51);
    }
    assert_eq!(column(&result["runs"][1]["nodeGroups"], "name"), ["compute", "memory"]);
}

#[test]
fn templates_in_a_config_map_of_another_name_are_refused_by_that_name() {
    let outcome = tenon("catalog --catalog -", "kind: ConfigMap\nmetadata: {name: mine}\ndata: {templates: x}");
    assert!(outcome.stderr.contains(r#"in ConfigMap "mine", not in "kwok-provider-templates""#), "{outcome:?}");
}

#[test]
fn templates_among_the_manifests_give_groups_with_their_own_sizes() {
    let outcome = compare("-o json", &with_web(&TEMPLATES.replace("max-count: \"10\"", "max-count: \"1\"")));
    assert!(outcome.stderr.contains("give them as --catalog too"), "{outcome:?}");
    let mut types =
        column(&outcome.json()["runs"][1]["nodes"], "instanceType").into_iter().cloned().collect::<Vec<_>>();
    types.sort_by_key(Value::to_string);
    assert_eq!(types, ["c5.xlarge", "r5.2xlarge"]);
}

#[test]
fn templates_without_the_grouping_key_make_zero_groups() {
    let outcome = compare("-o json", &with_web(&TEMPLATES.replace("Key: group", "Key: team")));
    assert!(outcome.stderr.contains("zero node groups: no template has the label \"team\""), "{outcome:?}");
    let baseline = &outcome.json()["runs"][1];
    assert_eq!((&baseline["nodeGroups"], &baseline["pendingAtEnd"]), (&json!([]), &json!(7)));
}

#[test]
fn a_configuration_outside_a_config_map_regroups_the_templates() {
    let config = "readNodesFrom: configmap\nnodegroups: {fromNodeLabelKey: topology.kubernetes.io/zone}";
    let result = compare("-o json", &with_web(&format!("{TEMPLATES}---\n{config}"))).json();
    assert_eq!(column(&result["runs"][1]["nodeGroups"], "name"), ["lab-1"]);
}

#[test]
fn bad_templates_are_refused_by_name() {
    for (from, to, expected) in [
        ("c5.xlarge", "c5.huge", "no on-demand price"),
        ("max-count: \"10\"", "max-count: many", "not a number of nodes"),
        ("max-count: \"10\"", "min-count: \"2\"", "desired-count 0 is not between"),
        ("readNodesFrom: configmap", "readNodesFrom: cluster", "not read from a cluster"),
        ("Key: group", "Key: group, fromNodeAnnotationKey: group", "exactly one of"),
        ("metadata: {name: kwok-provider-templates}", "metadata: {name: other}", "not the ConfigMap"),
        ("cpu: 3500m", "cpu: lots", "data.templates of ConfigMap"),
    ] {
        let outcome = compare("", &with_web(&TEMPLATES.replace(from, to)));
        assert!(outcome.status == Some(2) && outcome.stderr.contains(expected), "{to}: {outcome:?}");
    }
}

#[test]
fn a_page_that_cannot_be_written_is_refused_before_the_run() {
    for path in ["no/such/folder.html", "cases"] {
        let outcome = compare(&format!("--html {path}"), WEB);
        assert!(outcome.status == Some(2) && outcome.stderr.contains(path), "{outcome:?}");
    }
}

fn pool_of(name: &str, instance_type: &str, replicas: Option<u32>) -> Value {
    let class = json!({"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"});
    let requirements =
        json!([{"key": "node.kubernetes.io/instance-type", "operator": "In", "values": [instance_type]}]);
    let spec =
        json!({"replicas": replicas, "template": {"spec": {"nodeClassRef": class, "requirements": requirements}}});
    json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name}, "spec": spec})
}

fn in_two_hours(pool: &Value, events: &str) -> String {
    let scenario = "apiVersion: tenon.dev/v1alpha1\nkind: Scenario\nmetadata: {name: s}";
    with_web(&format!("{pool}\n---\n{scenario}\nspec: {{duration: 2h, events: [{events}]}}\n"))
}

#[test]
fn both_sides_refill_a_static_pool() {
    let input = in_two_hours(&pool_of("fixed", "m5.2xlarge", Some(3)), "{at: 10m, failNodes: {}}");
    for run in items(&compare("-o json", &input).json()["runs"]) {
        let ends = column(&run["nodes"], "terminatedAt");
        assert!(ends.len() > 3 && ends.iter().filter(|end| end.is_null()).count() == 3, "{ends:?}");
    }
}

#[test]
fn pods_that_are_deleted_after_waiting_in_vain_are_reported() {
    let events = "{at: 0s, unavailable: {instanceTypes: [m5.*]}}, {at: 1h, scale: {name: web, replicas: 0}}";
    let input = in_two_hours(&pool_of("general", "m5.2xlarge", None), events);
    assert_eq!(column(&compare("-o json", &input).json()["runs"], "podsStarved"), [7, 7]);
    let text = compare("", &input).stdout;
    assert!(text.contains("Tenon never started 7 pods, deleted after waiting up to 1h."), "{text}");
}
