//! Each check can fail. The controllers are broken from outside, by lying to them or by garbling what they send.

use std::sync::Arc;

use tenon_control::cloud::{CloudReply, CloudRequest};
use tenon_control::protocol::{Change, Edit, Effect, Input, Outcome, Write, WriteError};
use tenon_model::*;
use tenon_sim::World;

use super::judge::{Promise, Verdict};
use super::past::DO_NOT_DISRUPT;
use super::trial::Trial;
use crate::fixtures::*;

fn is_caught_in(run: fn(&mut Trial) -> Verdict, promise: Promise, sabotage: impl Fn(&mut World)) {
    let is_caught = |seed| {
        let mut trial = Trial::new(seed);
        trial.focus = Some(promise);
        sabotage(&mut trial.world);
        run(&mut trial).is_err_and(|breach| breach.promise == promise)
    };
    assert!((0..100).any(is_caught), "no seed shows that {promise:?} is broken");
}

fn is_caught(promise: Promise, sabotage: impl Fn(&mut World)) {
    is_caught_in(Trial::run, promise, sabotage);
}

/// Alters every object that the controllers are shown.
fn lie(world: &mut World, alter: impl Fn(&mut Object) + 'static) {
    world.corrupt_inputs(move |input| {
        if let Input::Watch(Change::Applied(object)) | Input::Done(_, Outcome::Written(Ok(Some(object)))) = input {
            alter(object);
        }
    });
}

macro_rules! lie_about {
    ($kind:ident, |$object:ident| $alter:expr) => {
        |world: &mut World| {
            lie(world, |object| {
                if let Object::$kind($object) = object {
                    let $object = Arc::make_mut($object);
                    $alter;
                }
            })
        }
    };
}

/// Loses the edits of nodes that `picks` picks.
fn drop_edits(world: &mut World, picks: fn(&Edit<Node>) -> bool) {
    world.intercept(move |write| {
        matches!(write, Write::EditNode(edit) if picks(edit)).then(|| WriteError::Refused("sabotage".into()))
    });
}

fn lifts(edit: &Edit<Node>, taint: &str) -> bool {
    has_taint(&edit.before, taint) && !has_taint(&edit.after, taint)
}

fn forget_launch_tokens(world: &mut World) {
    let mut launches = 0;
    world.corrupt_effects(move |effect| {
        if let Effect::Cloud(CloudRequest::Launch { claim, .. }) = effect {
            launches += 1;
            Arc::make_mut(claim).meta.uid = launches.to_string().into();
        }
    });
}

#[test]
fn ignoring_budgets() {
    is_caught(Promise::Budget, lie_about!(NodePool, |pool| pool.disruption.budgets.retain(|own| &*own.nodes == "0")));
}

#[test]
fn ignoring_the_schedules_of_budgets() {
    is_caught(
        Promise::Budget,
        lie_about!(NodePool, |pool| pool.disruption.budgets.retain(|own| own.schedule.is_none())),
    );
}

#[test]
fn ignoring_the_consolidation_policy() {
    is_caught(Promise::Policy, lie_about!(NodePool, |pool| pool.disruption.policy = ConsolidationPolicy::default()));
}

#[test]
fn ignoring_pod_disruption_budgets() {
    is_caught(Promise::PodDisruptionBudget, lie_about!(PodDisruptionBudget, |budget| budget.selector = None));
}

#[test]
fn ignoring_do_not_disrupt() {
    is_caught(Promise::DoNotDisrupt, lie_about!(Pod, |pod| pod.meta.annotations.remove(DO_NOT_DISRUPT)));
}

#[test]
fn deleting_pods_instead_of_evicting_them() {
    is_caught(Promise::NoDeletionBeforeTheDeadline, |world| {
        world.corrupt_effects(|effect| {
            if let Effect::Write(Write::Evict(pod)) = effect {
                *effect = Effect::Write(Write::Delete { target: pod.clone(), grace_seconds: None });
            }
        });
    });
}

#[test]
fn taking_a_booting_replacement_for_ready() {
    let hurry = lie_about!(Node, |node| {
        node.conditions = true_conditions(&["Ready"]);
        node.meta.labels.insert(keys::INITIALIZED, "true")
    });
    is_caught(Promise::ReplacementFirst, hurry);
}

#[test]
fn skipping_the_drain() {
    is_caught(
        Promise::DrainFirst,
        lie_about!(Pod, |pod| Arc::make_mut(&mut pod.shape).tolerations = vec![Toleration::default()]),
    );
}

#[test]
fn taking_another_providers_claims_for_its_own() {
    is_caught(Promise::OwnNodesOnly, lie_about!(NodeClaim, |claim| claim.spec.class = class_ref()));
}

#[test]
fn launching_without_an_idempotency_token() {
    is_caught(Promise::OneInstancePerClaim, forget_launch_tokens);
}

#[test]
fn ignoring_limits() {
    is_caught(Promise::Limits, lie_about!(NodePool, |pool| pool.limits = Resources::default()));
}

#[test]
fn never_lifting_a_reservation() {
    fn stuck() -> Taint {
        Taint::new(keys::RESERVED_TAINT, "stuck", TaintEffect::NoSchedule)
    }
    is_caught(Promise::ReservationsEnd, |world| {
        world.corrupt_effects(|effect| {
            if let Effect::Write(Write::EditNode(edit)) = effect
                && lifts(edit, keys::RESERVED_TAINT)
            {
                Arc::make_mut(&mut edit.after).taints.push(stuck());
            }
        });
        let hide = lie_about!(Node, |node| node.taints.retain(|taint| *taint != stuck()));
        hide(world);
    });
}

#[test]
fn never_collecting_instances() {
    is_caught(Promise::NoInstanceLeft, |world| {
        forget_launch_tokens(world);
        world.intercept_cloud(|request| matches!(request, CloudRequest::List).then(|| CloudReply::Listed(Vec::new())));
    });
}

#[test]
fn never_rolling_back() {
    is_caught(Promise::NoTaintLeft, |world| drop_edits(world, |edit| lifts(edit, keys::DISRUPTED_TAINT)));
}

#[test]
fn never_releasing_a_node() {
    is_caught(Promise::NoFinalizerLeft, |world| {
        drop_edits(world, |edit| edit.after.meta.is_deleting() && edit.after.meta.finalizers.is_empty());
    });
}

#[test]
fn overlooking_pending_pods() {
    is_caught(Promise::PodsRun, lie_about!(Pod, |pod| pod.status.unschedulable = false));
}

#[test]
fn replacing_nodes_for_ever() {
    let expire = lie_about!(NodeClaim, |claim| claim.spec.expire_after = Lifetime::Limited(mins(300)));
    is_caught_in(Trial::run_to_rest, Promise::Rest, expire);
}
