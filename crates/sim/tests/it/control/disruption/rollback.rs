//! Moves whose conditions stop holding, and what they leave behind.

use super::*;

fn throttle_deletions(world: &mut World) -> Rc<Cell<bool>> {
    fail_writes(world, |write| matches!(write, Write::Delete { .. }).then(|| WriteError::Throttled("busy".into())))
}

fn has_node(world: &World, node: &Node) -> bool {
    world.nodes().iter().any(|own| own.meta.uid == node.meta.uid && !own.meta.is_deleting())
}

#[test]
fn a_move_is_given_up_when_its_pool_no_longer_wants_it() {
    let edits: [fn(&mut NodePool); 3] = [
        |pool| pool.disruption.consolidate_after = Lifetime::Unlimited,
        |pool| pool.disruption.policy = ConsolidationPolicy::WhenEmpty,
        |pool| pool.meta.annotations.insert("tenon.dev/minimum-saving", "1"),
    ];
    for edit in edits {
        let mut world = replacing();
        edit_pool(&mut world, edit);
        world.run_for(mins(10));
        assert!(is_untouched(&world) && instance_types(&world).contains(&"large".into()));
    }
}

#[test]
fn a_drift_that_is_reverted_keeps_the_node() {
    let mut world = oversized();
    let node = world.nodes()[0].clone();
    let template = world.pools()[0].template.clone();
    drift(&mut world);
    assert!(world.run_until(mins(1), is_replacing));
    edit_pool(&mut world, |pool| pool.template = template);
    world.run_for(mins(10));
    assert!(is_untouched(&world) && has_node(&world, &node) && world.nodes().len() == 1);
}

#[test]
fn a_deletion_that_is_retried_checks_its_move_again() {
    let changes: [fn(&mut World); 3] = [
        |world| {
            let small = |node: &Arc<Node>| node.meta.labels.get(keys::INSTANCE_TYPE) == Some("small");
            let replacement = world.nodes().into_iter().find(small).unwrap();
            lose_contact(world, &replacement.meta.name);
        },
        |world| edit_pool(world, |pool| pool.disruption.consolidate_after = Lifetime::Unlimited),
        |world| edit_pool(world, |pool| pool.template.spec.class.kind = "OtherNodeClass".into()),
    ];
    for change in changes {
        let mut world = replacing();
        let is_throttled = throttle_deletions(&mut world);
        world.run_for(mins(2));
        assert_eq!(disrupted(&world), 1);
        change(&mut world);
        world.run_for(secs(1));
        is_throttled.set(false);
        world.run_for(secs(30));
        assert!(is_untouched(&world) && events(&world, "DisruptionRolledBack").len() == 1);
    }
}

#[test]
fn a_pod_that_arrives_while_a_deletion_is_retried_keeps_an_empty_node() {
    let mut world = oversized();
    let (node, is_throttled) = (world.nodes()[0].clone(), throttle_deletions(&mut world));
    scale(&mut world, "web", 0);
    consolidate(&mut world, |pool| pool.disruption.policy = ConsolidationPolicy::WhenEmpty);
    world.run_for(mins(1));
    assert_eq!(disrupted(&world), 1);
    world.apply_workload(deployment("late", 1, PodShape { tolerations: vec![Toleration::default()], ..shape(500) }));
    world.run_for(secs(1));
    is_throttled.set(false);
    world.run_for(mins(5));
    assert!(is_untouched(&world) && has_node(&world, &node));
}

#[test]
fn an_abandoned_move_gives_back_what_it_bought_beyond_the_limits() {
    for (has_initialized, restarts) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut world = oversized();
        let (node, is_throttled) = (world.nodes()[0].clone(), throttle_deletions(&mut world));
        edit_pool(&mut world, |pool| {
            pool.limits.set(keys::CPU, 8000);
            pool.disruption.consolidate_after = Lifetime::Unlimited;
        });
        drift(&mut world);
        assert!(world.run_until(mins(1), is_replacing));
        world.run_for(secs(if has_initialized { 120 } else { 0 }));
        protect(&mut world, "web", "true");
        if restarts {
            world.restart();
        }
        world.run_for(secs(1));
        is_throttled.set(false);
        world.run_for(mins(5));
        assert!(is_untouched(&world) && has_node(&world, &node));
        assert_eq!((world.claims().len(), launches(&world)), (1, 2), "{has_initialized} {restarts}");
    }
}

#[test]
fn a_replacement_falls_back_to_on_demand_while_spot_is_sold_out() {
    let mut small = instance_type("small", 2, 0.10);
    small.offerings.extend(ZONES.map(|zone| offering(zone, CapacityType::Spot, 0.03)));
    let catalog = Arc::new(Catalog::new([small, instance_type("large", 8, 0.36)]));
    let world = cluster_with([of_types(&["large"])], |config| config.catalog = catalog);
    let mut world = running(world, deployment("web", 1, shape(1000)));
    let selector = OfferingSelector { instance_types: vec![], zones: vec![], capacity_types: vec![CapacityType::Spot] };
    let effect = CloudEffect::Unavailable { remaining: 0, lasts: None };
    world.act(&Action::Cloud(Box::new(CloudAction { selector, effect })));
    consolidate(&mut world, |_| {});
    world.run_for(mins(8));
    assert_eq!((instance_types(&world), events(&world, "DisruptionRolledBack").len()), (vec!["small".into()], 1));
}
