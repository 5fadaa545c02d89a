//! The facts, gauges and events that metrics are made of.

use std::cell::RefCell;

use tenon_control::protocol::Effect;
use tenon_control::{Decision, DisruptionReason, Fact};

use super::*;

/// Returns a count of the events that are sent from now on, by kind of object and reason.
fn listen(world: &mut World) -> impl Fn(Kind, &str) -> usize + use<> {
    let heard = Rc::new(RefCell::new(Vec::new()));
    let ear = heard.clone();
    world.corrupt_effects(move |effect| {
        if let Effect::Notice(notice) = effect {
            ear.borrow_mut().extend(notice.object.as_ref().map(|object| object.kind).zip(notice.event));
        }
    });
    move |kind, reason| heard.borrow().iter().filter(|own| **own == (kind, reason)).count()
}

fn facts_of(world: &mut World, duration: SignedDuration) -> Vec<Fact> {
    world.run_for(duration);
    world.take_facts()
}

#[test]
fn a_hundred_nominations_at_once_give_ten_events() {
    let mut world = cluster(general());
    let heard = listen(&mut world);
    running(world, deployment("web", 100, shape(100)));
    assert_eq!(heard(Kind::Pod, "Nominated"), 10);
}

#[test]
fn a_pod_is_told_at_once_when_its_cause_changes_and_not_otherwise() {
    let mut world = cluster(of_types(&["small"]));
    let heard = listen(&mut world);
    world.apply_workload(deployment("web", 1, shape(4000)));
    world.run_for(mins(1));
    edit_pool(&mut world, |pool| pool.weight = 5);
    world.run_for(mins(1));
    assert_eq!((heard(Kind::Pod, "FailedScheduling"), heard(Kind::NodePool, "NoCompatibleInstanceTypes")), (1, 0));

    edit_pool(&mut world, |pool| pool.template.spec.requirements = vec![one_of(keys::INSTANCE_TYPE, &["unsold"])]);
    world.run_for(mins(1));
    assert_eq!((heard(Kind::Pod, "FailedScheduling"), heard(Kind::NodePool, "NoCompatibleInstanceTypes")), (2, 1));
}

#[test]
fn a_pod_hears_when_its_protection_will_end_and_when_it_has() {
    let mut world = small_nodes(1);
    let heard = listen(&mut world);
    let events = || ["DoNotDisruptUntil", "DoNotDisruptGracePeriodElapsed"].map(|reason| heard(Kind::Pod, reason));
    protect(&mut world, "web", "20m");
    world.run_for(mins(15));
    assert_eq!(events(), [1, 0]);
    world.run_for(mins(15));
    assert_eq!(events(), [1, 1]);
}

#[test]
fn only_a_balanced_pool_approves_its_moves() {
    for (policy, expected) in [(ConsolidationPolicy::Balanced, 1), (ConsolidationPolicy::WhenEmptyOrUnderutilized, 0)] {
        let mut world = oversized();
        let heard = listen(&mut world);
        consolidate(&mut world, |pool| pool.disruption.policy = policy);
        assert!(world.run_until(mins(1), is_replacing));
        let approvals = [Kind::Node, Kind::NodeClaim, Kind::NodePool].map(|kind| heard(kind, "ConsolidationApproved"));
        assert_eq!(approvals, [expected, expected, 0]);
    }
}

#[test]
fn a_node_that_loses_contact_gets_an_event() {
    let mut world = small_nodes(1);
    let (heard, name) = (listen(&mut world), world.nodes()[0].meta.name.clone());
    world.take_facts();
    lose_contact(&mut world, &name);
    world.run_for(mins(1));
    assert_eq!(heard(Kind::Node, "Ready"), 1);
}

#[test]
fn a_pod_starts_once_and_not_at_all_if_it_finishes_unready() {
    use PodPhase::{Failed, Pending, Running, Succeeded};
    for (states, expected) in [
        (vec![(Running, true)], 1),
        (vec![(Running, false), (Running, true), (Running, false), (Running, true)], 1),
        (vec![(Running, false), (Succeeded, false)], 0),
        (vec![(Pending, false), (Failed, false)], 0),
    ] {
        let mut world = cluster_with([], |_| {});
        world.apply_workload(deployment("job", 1, shape(100)));
        facts_of(&mut world, mins(1));
        let name = world.pods()[0].meta.name.clone();
        for &(phase, ready) in &states {
            let mut pod = Pod::clone(world.pods().iter().find(|pod| pod.meta.name == name).unwrap());
            (pod.status.phase, pod.status.ready) = (phase, Some(ready));
            world.apply(Object::Pod(Arc::new(pod)));
            world.run_for(mins(1));
        }
        let starts = world.take_facts().into_iter().filter(|fact| matches!(fact, Fact::PodStarted(_)));
        assert_eq!(starts.count(), expected, "{states:?}");
    }
}

#[test]
fn a_move_that_is_rolled_back_saves_nothing_and_keeps_its_kind() {
    let mut world = replacing();
    world.take_facts();
    protect(&mut world, "web", "true");
    let mut facts = facts_of(&mut world, mins(2));
    facts.retain(|fact| matches!(fact, Fact::RolledBack(_) | Fact::Saved(DisruptionReason::Underutilized, _)));
    let expected = Decision { reason: DisruptionReason::Underutilized, removed: 1, replacements: 1 };
    assert!(matches!(facts[..], [Fact::RolledBack(decision)] if decision == expected), "{facts:?}");
}

#[test]
fn nodes_that_a_budget_holds_are_eligible_until_they_are_gone() {
    let mut world = small_nodes(3);
    let census = |world: &World| world.control().unwrap().census().unwrap();
    scale(&mut world, "web", 0);
    consolidate(&mut world, |pool| pool.disruption.budgets = vec![budget("0", &["Empty"]), budget("2", &[])]);
    world.run_for(mins(5));
    assert_eq!((census(&world).eligible, census(&world).pools[0].allowed_disruptions), ([3, 0, 0], [0, 2, 2]));

    let cost: HourlyPrice = census(&world).cost.into_values().sum();
    world.take_facts();
    edit_pool(&mut world, |pool| pool.disruption.budgets.clear());
    let saving = |fact| if let Fact::Saved(DisruptionReason::Empty, saving) = fact { Some(saving) } else { None };
    assert_eq!(facts_of(&mut world, mins(5)).into_iter().filter_map(saving).sum::<HourlyPrice>(), cost);
    assert!(cost > HourlyPrice::ZERO);
    assert_eq!((census(&world).eligible, census(&world).machines), ([0; 3], 0));
}
