//! Requirements, selectors, node preferences and taints.

use super::*;

fn prefers(required: &[&str], preferred: &[(u32, &str)]) -> String {
    let term =
        |(weight, own): &(u32, &str)| format!("{{weight: {weight}, preference: {{matchExpressions: [{}]}}}}", req(own));
    let preferred = preferred.iter().map(term).collect::<Vec<_>>().join(", ");
    let required = if required.is_empty() { String::new() } else { required_terms(required) };
    format!(
        "affinity: {{nodeAffinity: {{preferredDuringSchedulingIgnoredDuringExecution: [{preferred}], {required}}}}}"
    )
}

#[test]
fn only_negative_operators_accept_an_absent_label() {
    for (requirement, expected) in [
        ("team NotIn a", "small"),
        ("team DoesNotExist", "small"),
        ("team Exists", "!"),
        ("team In a", "!"),
        ("team Gt 1", "!"),
        ("team Lt 1", "!"),
    ] {
        assert_eq!(plan(&[pool(""), app("web", 1, "1", &requires(&[requirement]))]).types(), expected, "{requirement}");
    }
}

#[test]
fn requirements_of_pool_and_pod_intersect() {
    for (of_pool, of_pod, expected) in [
        (&["tier In 1 2 3"][..], "tier Gt 2", "3"),
        (&["tier In 1 2 3"], "tier Lt 2", "1"),
        (&["tier In 1 2"], "tier NotIn 1", "2"),
        (&["tier Gte 3", "tier Lte 3"], "tier Exists", "3"),
        (&["tier Gt 2", "tier Lt 5", "tier NotIn 3"], "tier Exists", "4"),
        (&["tier Gt 2"], "tier In 2", "!"),
        (&["tier Exists"], "tier In x", "x"),
        (&["tier NotIn x"], "tier In x", "!"),
        (&["tier DoesNotExist"], "tier Exists", "!"),
        (&["tier In 1"], "tier DoesNotExist", "!"),
        (&["tier In 1", "tier In 2"], "tier DoesNotExist", "!"),
    ] {
        let requirements = of_pool.iter().map(|own| req(own)).collect::<Vec<_>>().join(", ");
        let outcome = plan(&[pool(&requirements), app("web", 1, "1", &requires(&[of_pod]))]);
        assert_eq!(outcome.by("tier"), expected, "{of_pool:?} and {of_pod}");
    }
}

#[test]
fn pods_that_want_different_custom_values_get_different_nodes() {
    let [x, y] =
        ["x", "y1"].map(|team| app(&format!("of-{team}"), 1, "100m", &format!("nodeSelector: {{team: {team}}}")));
    assert_eq!(plan(&[pool(&req("team Exists")), x, y]).by("team"), "x y1");
}

#[test]
fn deprecated_labels_stand_for_their_stable_ones() {
    let selector = "nodeSelector: {failure-domain.beta.kubernetes.io/zone: b, beta.kubernetes.io/arch: amd64}";
    let outcome = plan(&[pool(&req("beta.kubernetes.io/instance-type In large")), app("web", 1, "1", selector)]);
    assert_eq!([outcome.types(), outcome.by(ZONE)], ["large", "b"]);
}

#[test]
fn pod_that_names_a_node_uses_it_but_never_gets_a_new_one() {
    let by_field = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: \
        {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [n1]}]}]}}}";
    for spec in ["nodeSelector: {kubernetes.io/hostname: n1}", by_field] {
        assert_eq!(plan(&[pool(""), node("n1", "a", 1), app("web", 2, "1", spec)]).types(), "n1 !");
    }
}

#[test]
fn cheapest_of_the_required_terms_wins() {
    let spec = requires(&["zone In z", "type In large", "type In medium"]);
    assert_eq!(plan(&[pool(""), app("web", 1, "1", &spec)]).types(), "medium");
}

#[test]
fn impossible_preference_never_strands_a_pod() {
    for required in [&["zone In b"][..], &["zone In b", "zone In z"]] {
        assert_eq!(plan(&[pool(""), app("web", 1, "1", &prefers(required, &[(1, "zone In z")]))]).by(ZONE), "b");
    }
}

#[test]
fn heaviest_preference_outranks_price_unless_the_policy_ignores_it() {
    let manifests = [pool(""), app("web", 1, "1", &prefers(&[], &[(1, "type In medium"), (9, "type In large")]))];
    assert_eq!(plan(&manifests).types(), "large");
    let ignore = Options { ignore_preferences: true, ..Options::default() };
    assert_eq!(plan_with(&manifests, fixtures::catalog(), ignore).types(), "small");
}

#[test]
fn preference_buys_no_node_while_an_existing_one_has_room() {
    let web = app("web", 1, "1", &prefers(&[], &[(100, "zone In b")]));
    assert_eq!(plan(&[pool(""), node("n1", "a", 2), web]).types(), "n1");
}

#[test]
fn taints_need_tolerations_but_startup_taints_do_not() {
    let taint = "[{key: gpu, value: t4, effect: NoSchedule}]";
    for (field, tolerations, expected) in [
        ("taints", "", "!"),
        ("taints", "{key: gpu, value: a10}", "!"),
        ("taints", "{key: gpu, operator: Exists, effect: NoExecute}", "!"),
        ("taints", "{key: gpu, value: t4}", "small"),
        ("taints", "{operator: Exists}", "small"),
        ("startupTaints", "", "small"),
    ] {
        let pool = pool_with("general", "", "", &format!("requirements: [], {field}: {taint}"));
        let outcome = plan(&[pool, app("web", 1, "1", &format!("tolerations: [{tolerations}]"))]);
        assert_eq!(outcome.types(), expected, "{field} {tolerations}");
    }
}

#[test]
fn pool_that_prefers_no_pods_is_the_last_resort_whatever_its_weight() {
    let shy = pool_with("shy", "weight: 50", "", "requirements: [], taints: [{key: shy, effect: PreferNoSchedule}]");
    assert_eq!(plan(&[shy.clone(), pool(""), app("web", 1, "1", "")]).pools(), "general");
    assert_eq!(plan(&[shy, app("web", 1, "1", "")]).pools(), "shy");
}
