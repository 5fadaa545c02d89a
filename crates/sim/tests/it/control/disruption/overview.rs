//! What the live page is told.

use tenon_control::Control;
use tenon_control::overview::{Action, MOST_LISTED, NodeOrder, NodeState, Overview, Selection, WaitReason};

use super::*;

/// Empty until the controllers have started.
fn overview(world: &World) -> Overview {
    world.control().map(Control::overview).unwrap_or_default()
}

fn reasons(world: &World) -> Vec<(WaitReason, usize)> {
    overview(world).waiting.iter().map(|own| (own.reason, own.pods)).collect()
}

fn note(world: &World) -> String {
    overview(world).nodes.items[0].note.clone().unwrap_or_default()
}

/// The newest first, with the change in cents an hour.
fn decisions(world: &World) -> Vec<(Action, usize, usize, i64)> {
    let decisions = overview(world).decisions.items.into_iter();
    decisions
        .map(|own| (own.action, own.added.count, own.removed.count, (100.0 * own.cost_change_per_hour).round() as i64))
        .collect()
}

#[test]
fn a_node_shows_its_price_and_its_pods_from_the_order_on() {
    let mut world = cluster(of_types(&["large"]));
    world.apply_workload(deployment("web", 3, shape(1000)));
    assert!(world.run_until(mins(1), |world| reasons(world) == [(WaitReason::Planning, 3)]));
    assert!(world.run_until(mins(1), |world| reasons(world) == [(WaitReason::NodeStarting, 3)]));
    for state in [NodeState::Launching, NodeState::Starting, NodeState::Ready] {
        assert!(world.run_until(mins(2), |world| overview(world).nodes.items[0].state == state), "{state:?}");
        let Overview { totals, nodes, pools, .. } = overview(&world);
        let node = &nodes.items[0];
        assert_eq!((node.instance_type.as_deref(), node.node_pool.as_deref()), (Some("large"), Some("general")));
        assert_eq!((node.fullness.cpu.share(), node.fullness.pods.requested), (Some(0.375), 3), "{state:?}");
        assert_eq!((totals.nodes, totals.cost_per_hour, pools.items[0].cost_per_hour), (1, 0.36, 0.36));
    }
    world.run_for(mins(1));
    assert_eq!(reasons(&world), []);
    assert_eq!(decisions(&world), [(Action::Buy, 1, 0, 36)]);
}

#[test]
fn stuck_replicas_are_one_group_with_the_planners_reason() {
    let selecting = PodShape { node_selector: labels(&[("team", "none")]), ..shape(100) };
    for (pods, limit, reason, words) in [
        (shape(99_000), None, WaitReason::TooLarge, "needs 99"),
        (selecting, None, WaitReason::Requirements, "team"),
        (shape(100), Some(1000), WaitReason::Limit, "limit"),
    ] {
        let limits = |pool: &mut NodePool| limit.into_iter().for_each(|limit| pool.limits.set(keys::CPU, limit));
        let mut world = cluster(pool_with("general", limits));
        world.apply_workload(deployment("web", 4, pods));
        world.run_for(mins(1));
        let groups = overview(&world).pending.items;
        assert_eq!((groups.len(), groups[0].pods, groups[0].reason), (1, 4, reason));
        assert!(groups[0].message.contains(words), "{}", groups[0].message);
        assert_eq!(reasons(&world), [(reason, 4)]);
    }
}

#[test]
fn a_node_says_what_keeps_it_and_the_decisions_add_up_to_the_bill() {
    let mut world = oversized();
    consolidate(&mut world, |pool| pool.disruption.budgets = vec![budget("0", &[])]);
    world.run_for(mins(2));
    assert!(note(&world).contains("lets no node go as Underutilized"), "{}", note(&world));
    edit_pool(&mut world, |pool| pool.disruption.budgets.clear());
    world.run_for(mins(10));
    assert_eq!(note(&world), "no move that removes it has been found to pay");
    scale(&mut world, "web", 0);
    world.run_for(mins(5));
    assert_eq!(decisions(&world), [(Action::Remove, 0, 1, -10), (Action::Replace, 1, 1, -26), (Action::Buy, 1, 0, 36)]);
}

#[test]
fn a_forced_removal_is_one_decision_with_its_cause() {
    let pool = pool_with("general", |pool| pool.template.spec.expire_after = Lifetime::Limited(mins(60)));
    let mut world = running(cluster(pool), deployment("web", 1, shape(500)));
    world.run_for(mins(65));
    assert_eq!(decisions(&world), [(Action::Buy, 1, 0, 10), (Action::Remove, 0, 1, -10), (Action::Buy, 1, 0, 10)]);
    assert!(overview(&world).decisions.items[1].reason.starts_with("expired: it is older than"));
}

#[test]
fn long_lists_are_cut_but_totals_and_filters_cover_everything() {
    let count = MOST_LISTED + 3;
    let mut world = cluster_with([], |_| {});
    (0..count).for_each(|index| world.apply(Object::Node(Arc::new(node(&format!("own-{index:04}"), "a", 2)))));
    (0..count).for_each(|index| drop(world.apply_workload(deployment(&format!("app{index}"), 2, shape(9000)))));
    world.run_for(mins(1));
    let all = overview(&world);
    assert_eq!((all.totals.nodes, all.nodes.items.len(), all.nodes.left_out), (count, MOST_LISTED, 3));
    assert_eq!((all.totals.pending_pods, all.pending.items.len(), all.pending.left_out), (2 * count, MOST_LISTED, 3));
    assert_eq!(reasons(&world), [(WaitReason::NoPool, 2 * count)]);

    let selection = Selection { filter: format!("OWN-{:04} ready", count - 1), order: NodeOrder::Name };
    let found = world.control().unwrap().overview_of(&selection);
    assert_eq!((found.nodes.total(), found.pending.total(), found.totals.nodes), (1, 0, count));
    assert_eq!(found.nodes.items[0].note.as_deref(), Some("it belongs to no NodePool that Tenon manages"));
}
