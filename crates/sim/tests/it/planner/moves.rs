//! Consolidation's properties, over random clusters that have lost half their pods.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_model::*;
use tenon_planner::{Candidate, Effort, Move, PoolTerms, Problem, Review, confirm, consolidate, plan, replace};
use tenon_sim::check_plan;

use super::generate::{self, Size};
use super::harness::{Verdict, holds};
use super::offers::plan_of;
use super::{describe, fail};

const ALLOWANCE: u32 = 3;

/// The problem's plan carried out, with every other pod gone again. The new nodes are the candidates.
fn thinned(problem: &Problem) -> Review {
    let mut review =
        Review { problem: Problem { pending: Vec::new(), ..problem.clone() }, spot_to_spot: true, ..Review::default() };
    for (index, planned) in plan(problem, Effort::Quick).nodes.into_iter().enumerate() {
        let name = Name::from(format!("bought-{index}"));
        let labels = [(keys::HOSTNAME, &*name), (keys::REGISTERED, "true"), (keys::INITIALIZED, "true")];
        let meta =
            Meta { labels: planned.labels.merged(&labels.into_iter().collect()), ..Meta::named("", name.clone()) };
        let InstanceType { capacity, allocatable, .. } = (*planned.instance_type).clone();
        let (taints, conditions) =
            (planned.pool.template.spec.taints.clone(), crate::fixtures::true_conditions(&["Ready"]));
        let bind = |pod: &Arc<Pod>| Arc::new(Pod { node: Some(name.clone()), ..(**pod).clone() });
        let pods: Vec<Arc<Pod>> = planned.pods.iter().step_by(2).map(bind).collect();
        let cluster = &mut review.problem.cluster;
        cluster.nodes.push(Arc::new(Node { meta, capacity, allocatable, taints, conditions, ..Node::default() }));
        cluster.pods.extend(pods.iter().cloned());
        review.terms.insert(planned.pool.meta.name.clone(), PoolTerms { allowance: ALLOWANCE, ..PoolTerms::default() });
        review.candidates.push(Candidate { node: name, pods, surcharge: 0.0 });
    }
    review
}

/// Judges the moves together, as a plan for the evicted pods in the cluster without the removed nodes.
fn check_moves(review: &Review, moves: &[Move]) -> Verdict {
    let removed: Vec<&str> = moves.iter().flat_map(|own| &own.removed).map(|host| host.as_str()).collect();
    let mut after = review.problem.clone();
    let (gone, kept): (Vec<_>, _) =
        after.cluster.nodes.into_iter().partition(|node| removed.contains(&&*node.meta.name));
    let (evicted, staying) =
        after.cluster.pods.into_iter().partition(|pod| pod.node.as_deref().is_some_and(|node| removed.contains(&node)));
    (after.cluster.nodes, after.cluster.pods, after.pending) = (kept, staying, evicted);
    let nodes = moves.iter().flat_map(|own| own.nodes.clone()).collect();
    let plan = plan_of(&after, nodes, moves.iter().flat_map(|own| own.existing.clone()).collect());
    let in_pool =
        |pool: &Name| gone.iter().filter(|node| node.meta.labels.get_name(keys::NODE_POOL) == Some(pool)).count();
    let fault = match check_plan(&after, &plan) {
        Err(violation) => violation.to_string(),
        Ok(()) if super::left_out(&plan).next().is_some() => "an evicted pod has no place".into(),
        Ok(()) if removed.iter().collect::<BTreeSet<_>>().len() < removed.len() => "a node is removed twice".into(),
        Ok(()) if review.terms.keys().any(|pool| in_pool(pool) > ALLOWANCE as usize) => "a budget is exceeded".into(),
        Ok(()) => return Ok(()),
    };
    fail(&plan, format!("After removing {removed:?}:\n{}\n{fault}", describe::problem(&after)))
}

#[test]
fn consolidation_keeps_every_rule_and_budget_and_lowers_the_bill() {
    holds(Size::Full, 100, |problem| {
        let review = thinned(problem);
        let moves = consolidate(&review, Effort::Normal);
        if let Some(own) = moves
            .iter()
            .find(|own| own.nodes.iter().map(|node| node.offering.price).sum::<HourlyPrice>() >= own.removed_price)
        {
            return Err(format!("removing {:?} saves nothing", own.removed));
        }
        check_moves(&review, &moves)
    });
}

#[test]
fn replacement_keeps_every_rule_and_budget() {
    holds(Size::Full, 50, |problem| {
        let review = thinned(problem);
        let moves: Vec<Move> =
            replace(&review, Effort::Quick).into_iter().filter_map(|(_, outcome)| outcome.ok()).collect();
        check_moves(&review, &moves)
    });
}

#[test]
fn a_move_is_confirmed_only_while_its_nodes_may_go() {
    let (mut moves, mut confirmed) = (0, 0);
    for seed in 0..40 {
        let mut review = thinned(&generate::problem(seed, Size::Full));
        let Some(first) = consolidate(&review, Effort::Normal).into_iter().next() else { continue };
        moves += 1;
        confirmed += usize::from(confirm(&review, &first).is_some_and(|again| again.saving == first.saving));
        review.candidates.retain(|candidate| *candidate.node != *first.removed[0].as_str());
        assert!(confirm(&review, &first).is_none(), "seed {seed}");
    }
    assert!(moves >= 10);
    assert_eq!(confirmed, moves);
}
