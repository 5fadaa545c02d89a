use tenon_control::cloud::CloudEvent;

use super::*;

fn fixed(replicas: u32, limit: i64) -> World {
    let pool = pool_with("fixed", |pool| {
        pool.replicas = Some(replicas);
        pool.limits.set(keys::NODES, limit);
    });
    let mut world = cluster_with([pool], |config| config.settings.gates.static_capacity = true);
    world.run_for(mins(2));
    world
}

fn revised(world: &World) -> usize {
    world.nodes().iter().filter(|node| node.meta.labels.contains("revision")).count()
}

#[test]
fn drifted_nodes_are_replaced_within_the_budget_and_each_pod_moves_once() {
    let mut world = running(cluster(of_types(&["small"])), deployment("web", 18, shape(500)));
    edit_pool(&mut world, |pool| pool.disruption.budgets = vec![budget("2", &[])]);
    drift(&mut world);
    let leaving = |world: &World| {
        world
            .claims()
            .iter()
            .filter(|claim| {
                claim.status.conditions.is_true("DisruptionReason")
                    && !claim.status.conditions.is_true("InstanceTerminating")
            })
            .count()
    };
    assert_eq!(peak(&mut world, mins(10), leaving), 2);
    assert_eq!((revised(&world), world.nodes().len(), world.ledger().evictions, waiting(&world)), (5, 5, 18, 0));
}

#[test]
fn only_requirements_that_exclude_the_node_are_drift() {
    for (requirement, expected) in [
        (one_of(keys::INSTANCE_TYPE, &["small", "large"]), "absent"),
        (one_of(keys::INSTANCE_TYPE, &["large"]), "True/RequirementsDrifted"),
        (Requirement::new("team", Operator::Exists, [""; 0]), "True/RequirementsDrifted"),
        (Requirement::new("team", Operator::NotIn, ["a"]), "absent"),
    ] {
        let mut world = small_nodes(1);
        edit_pool(&mut world, |pool| {
            pool.template.spec.requirements = vec![requirement.clone()];
            (pool.weight, pool.disruption.budgets) = (10, vec![budget("0", &[])]);
        });
        world.run_for(secs(1));
        assert_eq!(first_claim_is(&world, "Drifted"), expected, "{requirement}");
    }
}

#[test]
fn the_cloud_reports_drift_and_its_end() {
    let mut world = small_nodes(1);
    edit_pool(&mut world, |pool| pool.disruption.budgets = vec![budget("0", &[])]);
    let provider_id = world.claims()[0].status.provider_id.clone().unwrap();
    for (reason, expected) in [(Some("AMIDrift"), "True/AMIDrift"), (None, "absent")] {
        world.announce(CloudEvent::Drift { provider_id: provider_id.clone(), reason: reason.map(Into::into) });
        world.run_for(secs(1));
        world.restart();
        world.run_for(secs(5));
        assert_eq!(first_claim_is(&world, "Drifted"), expected);
    }
}

#[test]
fn a_type_that_leaves_the_catalog_is_drift_after_an_hour() {
    let mut world = small_nodes(1);
    world.announce(CloudEvent::Catalog(Arc::new(Catalog::new([instance_type("large", 8, 0.36)]))));
    world.run_for(mins(50));
    assert_eq!(first_claim_is(&world, "Drifted"), "absent");
    world.run_for(mins(10));
    // The pool allows no other type, so the pod has nowhere to go.
    assert_eq!((first_claim_is(&world, "Drifted"), disrupted(&world)), ("True/InstanceTypeNotFound".into(), 0));
}

#[test]
fn a_grace_period_lets_drift_but_not_consolidation_past_a_protected_pod() {
    let mut pool = of_types(&["large"]);
    pool.template.spec.termination_grace = Some(mins(30));
    let mut world = running(cluster(pool), deployment("web", 1, shape(1000)));
    protect(&mut world, "web", "true");
    consolidate(&mut world, |_| {});
    assert_eq!(peak(&mut world, mins(10), disrupted), 0);
    drift(&mut world);
    world.run_for(mins(20));
    assert_eq!((disrupted(&world), launches(&world), world.ledger().evictions), (1, 1, 0));
    world.run_for(mins(15));
    assert_eq!((revised(&world), world.nodes().len(), waiting(&world)), (1, 1, 0));
}

#[test]
fn a_static_pool_drifts_as_far_as_its_limit_has_room() {
    for (limit, most_claims, replaced) in [(3, 3, 0), (4, 4, 3)] {
        let mut world = fixed(3, limit);
        drift(&mut world);
        assert_eq!(peak(&mut world, mins(10), |world| world.claims().len()), most_claims);
        assert_eq!((revised(&world), world.nodes().len(), launches(&world)), (replaced, 3, 3 + replaced));
    }
}

fn expiring(budgets: Vec<Budget>) -> World {
    let mut pool = of_types(&["small"]);
    pool.meta.annotations.insert("tenon.dev/expiry-window", "4h");
    (pool.template.spec.expire_after, pool.disruption.budgets) = (Lifetime::Limited(mins(600)), budgets);
    running(cluster(pool), deployment("web", 6, shape(2000)))
}

#[test]
fn an_expiry_window_staggers_replacements_and_keeps_pods_from_waiting() {
    let mut world = expiring(vec![budget("1", &[])]);
    let start = world.now();
    assert_eq!(peak(&mut world, mins(355), disrupted), 0);
    assert_eq!(peak(&mut world, mins(135), waiting), 1);
    let ends: Vec<_> =
        world.ledger().leases.iter().filter_map(|lease| Some(lease.terminated?.duration_since(start))).collect();
    assert_eq!(ends.len(), 6);
    assert!(*ends.iter().max().unwrap() - *ends.iter().min().unwrap() > mins(30), "{ends:?}");
}

#[test]
fn expire_after_is_the_hard_deadline_of_an_expiry_window() {
    let mut world = expiring(vec![budget("0", &[])]);
    assert_eq!(peak(&mut world, mins(595), disrupted), 0);
    assert_eq!(first_claim_is(&world, "Drifted"), "True/Expiring");
    world.run_for(mins(10));
    assert_eq!((launches(&world), world.nodes().len()), (12, 6));
}

#[test]
fn an_expiry_window_spares_protected_pods_even_with_a_grace_period() {
    let mut pool = of_types(&["small"]);
    pool.meta.annotations.insert("tenon.dev/expiry-window", "4h");
    pool.template.spec.expire_after = Lifetime::Limited(mins(600));
    pool.template.spec.termination_grace = Some(mins(10));
    let mut web = deployment("web", 1, shape(1000));
    web.template.annotations.insert(DO_NOT_DISRUPT, "true");
    let mut world = running(cluster(pool), web);
    assert_eq!(peak(&mut world, mins(590), disrupted), 0);
    assert_eq!(first_claim_is(&world, "Drifted"), "True/Expiring");
}

#[test]
fn a_drain_in_an_expiry_window_keeps_to_pod_budgets_even_with_a_short_grace_period() {
    let mut pool = of_types(&["large"]);
    pool.meta.annotations.insert("tenon.dev/expiry-window", "4h");
    pool.template.spec.expire_after = Lifetime::Limited(mins(600));
    pool.template.spec.termination_grace = Some(mins(5));
    let mut world =
        running(cluster(pool), deployment("web", 3, PodShape { termination_grace: mins(5), ..shape(1000) }));
    guard(&mut world, pod_budget("web", 1));
    let down = |world: &World| {
        let is_up = |pod: &&Arc<Pod>| pod.is_active() && pod.status.ready == Some(true);
        3usize.saturating_sub(world.pods().iter().filter(is_up).count())
    };
    assert_eq!((peak(&mut world, mins(590), down), launches(&world), world.nodes().len()), (1, 2, 1));
}
