//! Replacing before draining, rolling back and steering.

use tenon_control::Placement;
use tenon_control::cloud::CloudError;
use tenon_control::protocol::{Change, Input};

use super::*;

/// Half-empty large nodes, whose pods fit on fewer only if each goes to its planned place.
fn fragmented(placement: Placement) -> World {
    let mut world = cluster_with([of_types(&["large"])], |config| config.settings.placement = placement);
    world = running(world, deployment("filler", 6, shape(5000)));
    for (app, replicas, millicores) in [("big", 3, 3000), ("mid", 3, 1500), ("tiny", 10, 250)] {
        world = running(world, deployment(app, replicas, shape(millicores)));
    }
    scale(&mut world, "filler", 0);
    edit_pool(&mut world, |pool| pool.disruption.consolidate_after = Lifetime::Limited(SignedDuration::ZERO));
    world
}

#[test]
fn nothing_happens_during_validation_and_nothing_is_evicted_before_the_replacement_is_initialized() {
    let mut world = oversized();
    consolidate(&mut world, |_| {});
    assert_eq!(peak(&mut world, secs(15), disrupted), 0);
    assert!(world.run_until(mins(2), |world| world.claims().iter().any(|claim| claim.meta.is_deleting())));
    assert!(world.claims().len() == 2 && world.claims().iter().all(|claim| claim.is_initialized()));
    world.run_for(mins(1));
    assert_eq!((instance_types(&world), launches(&world), waiting(&world)), (vec!["small".into()], 2, 0));
}

#[test]
fn a_replacement_without_capacity_is_rolled_back_and_retried_ever_more_slowly() {
    let mut world = oversized();
    let is_short = answer_cloud(&mut world, |request| {
        matches!(request, CloudRequest::Launch { .. })
            .then(|| CloudReply::Failed(CloudError::InsufficientCapacity("none".into())))
    });
    consolidate(&mut world, |_| {});
    world.run_for(mins(120));
    assert!(is_untouched(&world));
    assert!((4..=8).contains(&events(&world, "DisruptionRolledBack").len()), "{:?}", reasons(&world));
    is_short.set(false);
    world.run_for(mins(70));
    assert_eq!(instance_types(&world), ["small"]);
}

#[test]
fn a_replacement_that_never_initializes_times_out() {
    let mut pool = of_types(&["large"]);
    pool.disruption.policy = ConsolidationPolicy::WhenEmpty;
    let world = cluster_with([pool], |config| config.timings.startup_taints = mins(60));
    let mut world = running(world, deployment("web", 1, shape(1000)));
    edit_pool(&mut world, |pool| {
        pool.template.spec.startup_taints.push(Taint::new("slow", "", TaintEffect::NoSchedule))
    });
    assert!(world.run_until(mins(32), |world| !events(world, "DisruptionRolledBack").is_empty()));
    world.run_for(secs(20));
    assert!(is_untouched(&world) && launches(&world) == 2);
}

#[test]
fn a_replacement_that_is_slow_to_initialize_is_waited_for() {
    let world = cluster_with([of_types(&["large"])], |config| config.timings.startup_taints = mins(25));
    let mut world = running(world, deployment("web", 1, shape(1000)));
    edit_pool(&mut world, |pool| {
        pool.template.spec.startup_taints.push(Taint::new("slow", "", TaintEffect::NoSchedule))
    });
    world.run_for(mins(30));
    assert_eq!((launches(&world), world.nodes().len(), world.ledger().evictions, waiting(&world)), (2, 1, 1, 0));
    assert_eq!(events(&world, "DisruptionRolledBack"), [""; 0]);
}

#[test]
fn a_promise_made_while_the_replacement_boots_is_kept() {
    let closed = |world: &mut World| edit_pool(world, |pool| pool.disruption.budgets = vec![budget("0", &[])]);
    for change in [|world: &mut World| protect(world, "web", "true"), closed] {
        let mut world = replacing();
        change(&mut world);
        world.run_for(mins(2));
        assert!(!world.claims().iter().any(|claim| claim.meta.is_deleting()) && is_untouched(&world));
    }
}

#[test]
fn no_replacement_is_bought_for_a_node_that_cannot_be_tainted() {
    let mut world = oversized();
    fail_writes(&mut world, |write| matches!(write, Write::EditNode(_)).then(|| WriteError::Refused("no".into())));
    consolidate(&mut world, |_| {});
    world.run_for(mins(2));
    assert_eq!((launches(&world), events(&world, "DisruptionRolledBack").len()), (1, 1));
}

#[test]
fn a_restart_lifts_the_taint_and_uses_the_replacement_that_is_on_its_way() {
    for begin in [drift, |world: &mut World| consolidate(world, |_| {})] {
        let mut world = oversized();
        begin(&mut world);
        assert!(world.run_until(mins(1), is_replacing));
        world.restart();
        world.run_for(secs(5));
        assert!(is_untouched(&world));
        world.run_for(mins(3));
        assert_eq!((launches(&world), world.nodes().len(), world.ledger().evictions), (2, 1, 1));
    }
}

#[test]
fn nothing_is_drained_during_a_relist() {
    let mut world = replacing();
    world.corrupt_inputs(|input| {
        if matches!(input, Input::Wake) {
            *input = Input::Watch(Change::ListStarted(Kind::Pod));
        }
    });
    world.run_for(mins(5));
    assert!(world.claims().iter().all(|claim| claim.is_initialized() && !claim.meta.is_deleting()));
}

#[test]
fn holds_land_a_tight_move_and_last_only_while_pods_come_back() {
    let mut world = fragmented(Placement::Reserve);
    let before = launches(&world);
    assert!(world.run_until(mins(2), |world| tainted(world, keys::RESERVED_TAINT) > 0));
    assert!(world.run_until(secs(5), |world| tainted(world, keys::RESERVED_TAINT) == 0));
    world.run_for(mins(10));
    assert_eq!((world.nodes().len(), launches(&world), waiting(&world)), (2, before, 0));
}

#[test]
fn a_hold_ends_within_thirty_seconds_and_lets_other_pods_in() {
    for stop in [|_: &mut World| {}, World::restart, World::shut_down] {
        let mut world = replacing();
        fail_writes(&mut world, |write| matches!(write, Write::Evict(_)).then(|| WriteError::Throttled("busy".into())));
        assert!(world.run_until(mins(2), |world| tainted(world, keys::RESERVED_TAINT) > 0));
        world.apply_workload(deployment("other", 1, shape(500)));
        world.run_for(secs(4));
        assert_eq!((waiting(&world), tainted(&world, keys::RESERVED_TAINT)), (0, 1));
        stop(&mut world);
        world.run_for(secs(26));
        assert_eq!(tainted(&world, keys::RESERVED_TAINT), 0);
    }
}

#[test]
fn without_steering_nothing_is_held_and_the_cluster_still_comes_to_rest() {
    let mut world = fragmented(Placement::Off);
    assert_eq!(peak(&mut world, mins(120), |world| tainted(world, keys::RESERVED_TAINT)), 0);
    let evictions = world.ledger().evictions;
    world.run_for(mins(7 * 24 * 60));
    assert_eq!((world.ledger().evictions, waiting(&world)), (evictions, 0));
    assert!(world.nodes().len() <= 3);
}

#[test]
fn moves_that_keep_ending_in_a_new_node_stop() {
    // A pod of such low priority does not keep its node, and yet gets a new one.
    let mut world = running(cluster(general()), deployment("web", 1, PodShape { priority: -(1 << 26), ..shape(1000) }));
    consolidate(&mut world, |_| {});
    world.run_for(mins(24 * 60));
    assert_eq!((world.ledger().evictions, waiting(&world)), (3, 0));
}
