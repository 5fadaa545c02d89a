//! Weights, limits, prices, overlays, reservations, `minValues`, and the NodeClaim that results.

use super::*;

fn weighted(name: &str, spec: &str, requirement: &str) -> String {
    pool_with(name, spec, "", &format!("requirements: [{}]", req(requirement)))
}

fn overlay(name: &str, requirement: &str, spec: &str) -> String {
    let body = format!("metadata: {{name: {name}}}, spec: {{requirements: [{}], {spec}}}", req(requirement));
    object("karpenter.sh/v1alpha1", "NodeOverlay", &body)
}

pub(super) fn diverse_pool(min_values: u32) -> String {
    pool(&format!("{{key: {}, operator: Exists, minValues: {min_values}}}", keys::INSTANCE_TYPE))
}

/// The values that the first node's claim allows for the key.
fn claimed(manifests: &[String], key: &str) -> String {
    let outcome = plan_with(manifests, fixtures::catalog(), Options { claim_requirements: true, ..Options::default() });
    outcome.0.nodes[0].requirements.iter().find(|own| *own.key == *key).unwrap().values.join(" ")
}

#[test]
fn pools_of_equal_weight_compete_on_price() {
    for (dear, cheap) in [("one", "two"), ("two", "one")] {
        let pools = weighted(dear, "", "type In large") + &weighted(cheap, "", "type In small");
        assert_eq!(plan(&[pools, app("web", 1, "1", "")]).pools(), cheap);
    }
}

#[test]
fn heavier_pool_is_used_up_to_its_limit_whatever_it_costs() {
    let heavy = weighted("heavy", "weight: 10, limits: {cpu: 4}", "type In small");
    assert_eq!(plan(&[heavy, pool(""), app("web", 4, "2", "")]).pods_by(keys::NODE_POOL), "general=2 heavy=2");
}

#[test]
fn limits_are_exact() {
    for (limits, expected) in [
        ("cpu: 10", "large small !"),
        ("memory: 16Gi", "medium ! ! ! !"),
        ("nodes: 1", "large ! !"),
        ("cpu: 0", "! ! ! ! ! !"),
    ] {
        let pool = weighted("general", &format!("limits: {{{limits}}}"), "zone Exists");
        assert_eq!(plan(&[pool, app("web", 6, "2", "")]).types(), expected, "{limits}");
    }
}

#[test]
fn existing_nodes_count_against_their_pools_limit() {
    let pool = weighted("general", "limits: {cpu: 4}", "zone Exists");
    let own = node_with("n1", "a", 2, "karpenter.sh/nodepool: general", "");
    assert_eq!(plan(&[pool, own, app("web", 3, "2", "")]).types(), "small n1 !");
}

#[test]
fn node_cost_favours_fewer_nodes_and_stays_out_of_the_bill() {
    let manifests = [pool(""), app("web", 3, "2", "")];
    assert_eq!(plan(&manifests).types(), "medium small");
    let options = Options { node_cost: "0.1".parse().unwrap(), ..Options::default() };
    let outcome = plan_with(&manifests, fixtures::catalog(), options);
    assert_eq!((&*outcome.types(), outcome.0.cost.dollars()), ("large", 0.36));
}

#[test]
fn fewer_nodes_win_between_equal_prices() {
    let types = [("small", 2, 0.1), ("medium", 4, 0.2), ("large", 8, 0.4)];
    let catalog = Catalog::new(types.map(|(name, cpus, dollars)| fixtures::instance_type(name, cpus, dollars)));
    let outcome = plan_with(&[pool(""), app("web", 20, "1", "")], Arc::new(catalog), Options::default());
    assert_eq!(outcome.types(), "large large medium");
}

#[test]
fn heaviest_overlay_sets_the_price_and_none_stack() {
    for (overlays, dollars) in [
        (&[("one", "price: '0.05'")][..], 0.05),
        (&[("one", "priceAdjustment: '-75%'")], 0.09),
        (&[("one", "priceAdjustment: '-1'")], 0.0),
        (&[("one", "weight: 2, priceAdjustment: '-0.3'"), ("two", "weight: 1, priceAdjustment: '-90%'")], 0.06),
        (&[("one", "price: '0.01'"), ("two", "price: '0.02'")], 0.02),
    ] {
        let manifests = overlays.iter().map(|(name, spec)| overlay(name, "type In large", spec)).collect();
        let outcome = plan(&[pool(""), manifests, app("web", 1, "1", "")]);
        assert_eq!((&*outcome.types(), outcome.0.cost.dollars()), ("large", dollars), "{overlays:?}");
    }
}

#[test]
fn overlay_adds_resources_unless_it_loses_a_conflict() {
    let fuse = overlay("one", "type In medium", "price: '0.2', capacity: {example.com/fuse: 1}");
    let web = app("web", 2, "0", "containers: [{name: main, resources: {limits: {example.com/fuse: 1}}}]");
    assert_eq!(plan(&[pool(""), fuse.clone(), web.clone()]).types(), "medium medium");
    assert_eq!(plan(&[pool(""), fuse, overlay("two", "type In medium", "price: '0.3'"), web]).types(), "! !");
}

#[test]
fn pools_share_a_reservation_and_the_other_pods_fall_back_at_once() {
    let web = app("web", 2, "1", &affinity("podAntiAffinity", HOSTNAME, "web", ""));
    let manifests = [pool(""), weighted("other", "", "zone Exists"), web];
    let outcome = plan_with(&manifests, catalog_with_reservation(), Options::default());
    assert_eq!(outcome.by(keys::CAPACITY_TYPE), "on-demand reserved");
}

#[test]
fn unavailable_offerings_are_passed_over() {
    let catalog = catalog_where("small", |small| small.offerings.iter_mut().for_each(|own| own.available = false));
    assert_eq!(plan_with(&[pool(""), app("web", 1, "1", "")], catalog, Options::default()).types(), "medium");
}

#[test]
fn strict_min_values_keep_nodes_small_enough_to_have_alternatives() {
    assert_eq!(plan(&[diverse_pool(2), app("web", 4, "2", "")]).types(), "medium medium");
    assert_eq!(plan(&[diverse_pool(2), app("web", 1, "6", "")]).types(), "!");
}

#[test]
fn best_effort_relaxes_min_values_and_says_so() {
    let options = Options { relax_min_values: true, claim_requirements: true, ..Options::default() };
    for (cpu, is_relaxed) in [("6", true), ("3", false)] {
        let outcome = plan_with(&[diverse_pool(2), app("web", 1, cpu, "")], fixtures::catalog(), options.clone());
        assert_eq!(outcome.0.nodes[0].min_values_relaxed, is_relaxed, "{cpu} CPUs");
    }
}

#[test]
fn claim_lists_the_fallbacks_that_hold_its_pods_within_the_limits() {
    assert_eq!(claimed(&[pool(""), app("web", 1, "3", "")], keys::INSTANCE_TYPE), "large medium");
    let limited = weighted("general", "limits: {cpu: 4}", "zone Exists");
    assert_eq!(claimed(&[limited, app("web", 1, "1", "")], keys::INSTANCE_TYPE), "medium small");
}

#[test]
fn claim_leaves_open_only_the_zones_that_its_pods_allow() {
    assert_eq!(claimed(&[pool(""), app("web", 1, "1", &requires(&["zone NotIn b"]))], ZONE), "a c");
    assert_eq!(claimed(&[pool(""), app("web", 3, "1", &spread(ZONE, ""))], ZONE), "a");
}
