//! Topology spread, pod affinity and anti-affinity.

use super::*;

fn web(replicas: u32, spec: &str) -> String {
    app("web", replicas, "1", spec)
}

/// A full node in zone `a`, with one pod of the app.
fn one_in_zone_a(app: &str) -> String {
    node("n1", "a", 1) + &running(app, "n1", "")
}

#[test]
fn spread_covers_the_zones_that_pool_and_pod_allow() {
    assert_eq!(plan(&[pool(""), web(6, &spread(ZONE, ""))]).pods_by(ZONE), "a=2 b=2 c=2");
    let narrowed = format!("{}, {}", requires(&["zone In a b"]), spread(ZONE, ""));
    assert_eq!(plan(&[pool(""), web(6, &narrowed)]).pods_by(ZONE), "a=3 b=3");
}

#[test]
fn spread_works_on_a_custom_key() {
    assert_eq!(plan(&[pool(&req("rack In r1 r2")), web(4, &spread("rack", ""))]).pods_by("rack"), "r1=2 r2=2");
}

#[test]
fn too_few_domains_hold_the_minimum_at_zero() {
    assert_eq!(plan(&[pool(&req("zone In a b")), web(4, &spread(ZONE, "minDomains: 3"))]).by(ZONE), "a b ! !");
}

#[test]
fn zone_that_cannot_grow_caps_the_others() {
    let outcome = plan(&[pool(&req("zone In b c")), one_in_zone_a("web"), web(6, &spread(ZONE, ""))]);
    assert_eq!([outcome.pods_by(ZONE), outcome.by(ZONE)], ["b=2 c=2", "b c ! !"]);
}

#[test]
fn hostname_spread_allows_max_skew_pods_on_a_node() {
    assert_eq!(plan(&[pool(""), web(4, &spread(HOSTNAME, "maxSkew: 4"))]).types(), "medium");
    assert_eq!(plan(&[pool(""), web(4, &spread(HOSTNAME, "maxSkew: 2"))]).types(), "small small");
}

#[test]
fn spread_without_a_selector_spreads_nothing() {
    assert_eq!(plan(&[pool(""), web(4, &spread(ZONE, "labelSelector: null"))]).types(), "medium");
}

#[test]
fn spread_counts_only_its_own_namespace_and_matching_label_keys() {
    let two_zones = pool(&req("zone In b c"));
    let elsewhere = pod("name: old, namespace: other, labels: {app: web}", "1", "nodeName: n1");
    assert_eq!(
        plan(&[two_zones.clone(), node("n1", "a", 1), elsewhere, web(4, &spread(ZONE, ""))]).pods_by(ZONE),
        "b=1 c=1"
    );
    for (keys, expected) in [("", "b=2 c=2"), ("rev", "b=1 c=1"), ("absent", "b=2 c=2")] {
        let new = web(4, &spread(ZONE, &format!("matchLabelKeys: [{keys}]")))
            .replace("labels: {app: web}", "labels: {app: web, rev: new}");
        assert_eq!(plan(&[two_zones.clone(), one_in_zone_a("web"), new]).pods_by(ZONE), expected, "{keys}");
    }
}

#[test]
fn node_policies_decide_whether_an_unusable_zone_counts() {
    let tainted = node_with("n1", "a", 8, "", "taints: [{key: own, effect: NoSchedule}]");
    let elsewhere = requires(&["zone In b c"]);
    for (spec, expected) in [
        (spread(ZONE, ""), "b=1 c=1"),
        (spread(ZONE, "nodeTaintsPolicy: Honor"), "b=2 c=2"),
        (format!("{elsewhere}, {}", spread(ZONE, "")), "b=2 c=2"),
        (format!("{elsewhere}, {}", spread(ZONE, "nodeAffinityPolicy: Ignore")), "b=1 c=1"),
    ] {
        assert_eq!(
            plan(&[pool(&req("zone In b c")), tainted.clone(), web(4, &spec)]).pods_by(ZONE),
            expected,
            "{spec}"
        );
    }
}

#[test]
fn schedule_anyway_shapes_new_nodes_but_strands_no_pod() {
    let web = web(3, &spread(ZONE, "whenUnsatisfiable: ScheduleAnyway"));
    assert_eq!(plan(&[pool(""), web.clone()]).pods_by(ZONE), "a=1 b=1 c=1");
    assert_eq!(plan(&[pool(&req("zone In b")), one_in_zone_a("db"), web.clone()]).pods_by(ZONE), "b=3");
    let ignore = Options { ignore_preferences: true, ..Options::default() };
    assert_eq!(plan_with(&[pool(""), web], fixtures::catalog(), ignore).types(), "medium");
}

#[test]
fn nothing_is_bought_when_kube_scheduler_would_bind_every_pod() {
    assert_eq!(plan(&[pool(""), node("n1", "a", 4), web(3, &spread(ZONE, ""))]).types(), "n1");
}

#[test]
fn anti_affinity_fills_every_zone_in_one_pass() {
    assert_eq!(plan(&[pool(""), web(4, &affinity("podAntiAffinity", ZONE, "web", ""))]).by(ZONE), "a b c !");
}

#[test]
fn anti_affinity_of_running_pods_repels_newcomers() {
    let guard = |zone| node(zone, zone, 4) + &running("guard", zone, &affinity("podAntiAffinity", ZONE, "web", ""));
    assert_eq!(plan(&[pool(""), guard("a"), guard("b"), web(1, "")]).by(ZONE), "c");
    assert_eq!(plan(&[pool(""), guard("a"), guard("b"), guard("c"), web(1, "")]).by(ZONE), "!");
}

#[test]
fn preferred_anti_affinity_shapes_new_nodes_only() {
    let term = format!("{{topologyKey: {HOSTNAME}, labelSelector: {{matchLabels: {{app: web}}}}}}");
    let terms = format!("preferredDuringSchedulingIgnoredDuringExecution: [{{weight: 1, podAffinityTerm: {term}}}]");
    let web = web(2, &format!("affinity: {{podAntiAffinity: {{{terms}}}}}"));
    assert_eq!(plan(&[pool(""), web.clone()]).types(), "small small");
    assert_eq!(plan(&[pool(""), node("n1", "a", 2), web]).types(), "n1");
}

#[test]
fn affinity_follows_running_and_planned_pods() {
    let near = |key| web(1, &affinity("podAffinity", key, "db", ""));
    assert_eq!(plan(&[pool(""), node("n1", "c", 1), running("db", "n1", ""), near(ZONE)]).by(ZONE), "c");
    assert_eq!(plan(&[pool(""), app("db", 1, "2", &requires(&["zone In b"])), near(ZONE)]).pods_by(ZONE), "b=2");
    assert_eq!(plan(&[pool(""), app("db", 1, "2", ""), near(HOSTNAME)]).types(), "medium");
    assert_eq!(plan(&[pool(""), near(ZONE)]).types(), "!");
}

#[test]
fn pods_with_affinity_to_themselves_start_anywhere_and_stay_together() {
    let outcome = plan(&[pool(&req("type In small")), web(6, &affinity("podAffinity", ZONE, "web", ""))]);
    assert_eq!(outcome.pods_by(ZONE), "a=6");
}

#[test]
fn affinity_sees_only_the_namespaces_that_it_names() {
    let namespace = object("v1", "Namespace", "metadata: {name: data, labels: {tier: storage}}");
    let db =
        namespace + &node("n1", "b", 1) + &pod("name: db, namespace: data, labels: {app: db}", "1", "nodeName: n1");
    for (scope, is_seen) in [
        ("", false),
        ("namespaces: [data]", true),
        ("namespaceSelector: {}", true),
        ("namespaceSelector: {matchLabels: {tier: storage}}", true),
        ("namespaces: [other], namespaceSelector: {matchLabels: {tier: web}}", false),
    ] {
        let zone =
            |kind| plan(&[pool(&req("zone In b")), db.clone(), web(1, &affinity(kind, ZONE, "db", scope))]).by(ZONE);
        assert_eq!(
            ["podAffinity", "podAntiAffinity"].map(zone),
            if is_seen { ["b", "!"] } else { ["!", "b"] },
            "{scope}"
        );
    }
}

#[test]
fn a_pod_with_a_choice_of_zone_leaves_the_only_zone_of_many_others_to_them() {
    let pinned = app("db", 9, "100m", &requires(&["zone In a"]));
    let shy = app("web", 1, "1", &affinity("podAntiAffinity", ZONE, "db", ""));
    assert_eq!(plan(&[pool(""), pinned, shy]).by(ZONE), "a b");
}

#[test]
fn spread_pods_that_bind_at_once_get_no_node_beside_an_impossible_pod() {
    let web = app("web", 4, "1", &spread(HOSTNAME, ""));
    assert_eq!(
        plan(&[pool(""), node("n1", "a", 2), node("n2", "a", 2), web, app("huge", 1, "99", "")]).types(),
        "n1 n2 !"
    );
}

#[test]
fn running_nodes_are_packed_tightly_before_one_is_bought() {
    let nodes = [node("n1", "a", 10), node("n2", "a", 10), node("n3", "a", 10)];
    let apps = [pool(""), app("big", 3, "4", ""), app("web", 6, "3", "")];
    assert_eq!(plan(&[&nodes[..], &apps].concat()).types(), "n1 n2 n3");
}
