use crate::{CONTAINERS, assert_mentions, error, object, read, workload};

#[test]
fn a_wrong_value_is_shown_with_its_place_and_a_remedy() {
    let text =
        "kind: Pod\nmetadata: {name: db}\nspec:\n  containers:\n  - resources:\n      limits:\n        memory: 6GB\n";
    let expected = "\
Pod db: spec.containers[0].resources.limits.memory is \"6GB\": \"GB\" is not a Kubernetes unit
 --> input:7:17
  |
7 |         memory: 6GB
  |                 ^
help: write 6G (decimal) or 6Gi (binary)";
    assert_eq!(error(text), expected);
}

#[test]
fn errors_in_json_have_a_place_too() {
    let text = "{\"kind\": \"Deployment\", \"metadata\": {\"name\": \"é\\\"\"},\n \"spec\": {\"template\": {\"spec\": {\"containers\": [{}]}},\n \"replicas\": -1}}";
    assert_mentions(&error(text), &["input:3:14", "spec.replicas is \"-1\"", "zero or more"]);
}

#[test]
fn wrong_pod_fields_are_named() {
    let term = "{matchExpressions: [{key: a, operator: Equals, values: [b]}]}";
    let affinity = format!(
        "affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{term}]}}}}}}"
    );
    for (field, parts) in [
        (affinity.as_str(), ["operator is \"Equals\"", "In, NotIn"]),
        ("tolerations: {key: a}", ["tolerations", "expected a list"]),
        ("nodeSelector: [a]", ["nodeSelector", "expected a map"]),
        ("resources: 5", ["resources is \"5\"", "expected a map"]),
        ("resources: {request: {}}", ["resources.request", "did you mean requests?"]),
        ("resources: {requests: {memmory: 1}}", ["requests.memmory", "did you mean memory?"]),
        ("topologySpreadConstraints: [{topologyKey: a, maxSkew: 0}]", ["maxSkew is \"0\"", "from 1 to"]),
    ] {
        assert_mentions(&error(workload("Deployment", "", &format!("{CONTAINERS}, {field}"))), &parts);
    }
}

#[test]
fn misspelt_and_misplaced_workload_fields_draw_a_warning() {
    let text = workload("Deployment", "replica: 3, tolerations: [],", "containers: [{limits: {}}], futureField: 1");
    let [warning] = &read(text).warnings[..] else { panic!("expected one warning") };
    assert_mentions(
        warning,
        &["spec.replica (did you mean replicas?)", "spec.tolerations (check", "[0].limits (check"],
    );
    assert!(!warning.contains("more"), "{warning}");
}

#[test]
fn things_that_are_not_manifests_are_refused() {
    let pod = "kind: Pod\nmetadata: {name: a}\n";
    for (text, part) in [
        ("a: [1,\nb: 2\n", "not valid YAML"),
        ("{\"kind\": \"Pod\", \"spec\": {", "not valid"),
        ("replicaCount: 3\n", "no kind"),
        ("just words\n", "no kind"),
        ("apiVersion: v1\nKind: Pod\n", "is \"Kind\" meant to be kind?"),
        ("apiVersion: apps/v1\nkind: Deploymnet\n", "did you mean Deployment?"),
        (&pod.repeat(2), "put a line with ---"),
        ("\x1f\u{8b}\x08\0\0", "not text"),
        ("a: &a [*a]\n", "alias"),
    ] {
        assert_mentions(&error(text), &[part]);
    }
}

#[test]
fn unknown_kinds_with_pods_are_announced() {
    let text = workload("Rollout", "", CONTAINERS).replace("apps/v1", "argoproj.io/v1alpha1");
    assert_mentions(&read(text).warnings.concat(), &["did not count", "Rollout web"]);
}

#[test]
fn input_past_a_limit_is_refused() {
    let aliases: String =
        (1..12).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9))).collect();
    let many = |name| {
        object(
            "apps/v1",
            "Deployment",
            name,
            &format!("spec: {{replicas: 600000, template: {{spec: {{{CONTAINERS}}}}}}}"),
        )
    };
    for (text, part) in [
        (format!("a0: &a0 x\n{aliases}"), "aliases"),
        ("[".repeat(100_000), "limit of 128 levels"),
        ("{a: ".repeat(300), "limit of 128 levels"),
        ("- ".repeat(200), "limit of 128 levels"),
        (workload("Deployment", "replicas: 2000000000,", CONTAINERS), "limit of 1000000 pods"),
        (many("name: a") + &many("name: b"), "1200000 pods"),
        (format!("{{\"data\": \"{}", " ".repeat(33 << 20)), "limit of 32 MiB"),
    ] {
        assert_mentions(&error(text), &[part]);
    }
}
