//! Removing nodes: which can go, what must replace them, and whether that pays.
//!
//! A move is tried by taking its nodes out of the [`Fleet`] and solving for their pods (`trial`). `verdict` says
//! whether the outcome is allowed and worth it, `search` looks for the best sets of nodes, and `landing` works out
//! whether kube-scheduler would find the planned places by itself.

mod kept;
mod landing;
mod preferences;
mod ranking;
mod search;
mod trial;
mod verdict;

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{HourlyPrice, Name, Pod};

pub use kept::Kept;

use crate::access::Scene;
use crate::setting::Setting;
use crate::{Effort, HostName, Options, Placement, PlannedNode, Problem};
use trial::Bench;

const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

/// The nodes that may go, and on what terms.
#[derive(Clone, Debug, Default)]
pub struct Review {
    /// Its `pending` pods play no part. Nodes that are on their way out must look deleted, and their pods be seats.
    pub problem: Problem,
    pub candidates: Vec<Candidate>,
    /// Nodes that must not receive pods.
    pub closed: Vec<Name>,
    /// By NodePool. A pool that is not named loses no node.
    pub terms: BTreeMap<Name, PoolTerms>,
    /// Whether spot nodes may be replaced by other spot nodes.
    pub spot_to_spot: bool,
}

#[derive(Clone, Debug)]
pub struct Candidate {
    pub node: Name,
    /// Those of its pods that need a new place.
    pub pods: Vec<Arc<Pod>>,
    /// What evicting them must save beyond the usual, in multiples of what an average pod costs in its pool.
    pub surcharge: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PoolTerms {
    /// How many more of its nodes the budgets allow to go.
    pub allowance: u32,
    /// `consolidationPolicy: Balanced`.
    pub balanced: bool,
    pub least_saving: HourlyPrice,
}

/// Nodes to remove, and the new places of their pods.
#[derive(Clone, Debug, Default)]
pub struct Move {
    pub removed: Vec<HostName>,
    pub nodes: Vec<PlannedNode>,
    pub existing: Vec<Placement>,
    /// Running nodes to reserve while the evicted pods come back, since kube-scheduler alone would misplace them.
    pub holds: Vec<HostName>,
    pub removed_price: HourlyPrice,
    pub saving: HourlyPrice,
    pub evictions: usize,
}

/// Moves that lower the bill, can run side by side, and together stay within the allowances.
pub fn consolidate(review: &Review, effort: Effort) -> Vec<Move> {
    search::search(&mut Bench::new(review, &scene(review, &review.candidates)), effort)
}

/// The same move on a fresh review, if its nodes may still go, their pods still fit, and it still pays.
pub fn confirm(review: &Review, planned: &Move) -> Option<Move> {
    let is_removed =
        |candidate: &&Candidate| planned.removed.iter().any(|host| host.node.as_ref() == Some(&candidate.node));
    let candidates: Vec<Candidate> = review.candidates.iter().filter(is_removed).cloned().collect();
    let scene = scene(review, &candidates);
    let mut bench = Bench::new(review, &scene);
    let removed: Vec<usize> =
        planned.removed.iter().map(|host| bench.candidate(host.as_str())).collect::<Option<_>>()?;
    if !bench.is_allowed(&removed) {
        return None;
    }
    let trial = bench.repeat(&removed, planned)?;
    verdict::judge(&bench, &trial).ok()?;
    Some(Move { holds: bench.still_holdable(&planned.holds), ..bench.read_out(&trial, true) })
}

/// One move for each candidate in turn, whatever it costs, until the allowances are used up.
pub fn replace(review: &Review, effort: Effort) -> Vec<(Name, Result<Move, Kept>)> {
    let scene = scene(review, &review.candidates);
    let mut bench = Bench::new(review, &scene);
    let is_doomed = |&host: &usize| bench.is_candidate(host) || !bench.standings[host].is_destination;
    let doomed: Vec<usize> = (0..bench.standings.len()).filter(is_doomed).collect();
    let mut outcomes = Vec::new();
    for candidate in &review.candidates {
        let Some(host) = bench.candidate(&candidate.node).filter(|&host| bench.is_allowed(&[host])) else { continue };
        let destinations = bench.destinations(|host| !bench.is_candidate(host));
        let outcome = bench.attempt(&[host], destinations, effort).map(|trial| {
            let holds = landing::holds(&mut bench, &trial, &doomed).unwrap_or_default();
            Move { holds, ..bench.commit(&trial, false) }
        });
        outcomes.push((candidate.node.clone(), outcome));
    }
    outcomes
}

/// The move that removes this node alone, or why there is none. Budgets play no part.
pub fn why_kept(review: &Review, node: &str) -> Result<Move, Kept> {
    let candidates: Vec<Candidate> =
        review.candidates.iter().filter(|candidate| *candidate.node == *node).cloned().collect();
    let scene = scene(review, &candidates);
    let mut bench = Bench::new(review, &scene);
    let host = bench.candidate(node).ok_or(Kept::NotCandidate)?;
    let trial = bench.attempt(&[host], bench.destinations(|other| other != host), Effort::Normal)?;
    verdict::judge(&bench, &trial)?;
    let holds = landing::holds(&mut bench, &trial, &[]).ok_or(Kept::WouldStrand)?;
    Ok(Move { holds, ..bench.read_out(&trial, true) })
}

/// How much evicting the pod weighs, from -10 to 10. An ordinary pod weighs 1.
pub fn eviction_cost(pod: &Pod) -> f64 {
    let deletion_cost = pod.meta.annotations.get(DELETION_COST).and_then(|text| text.parse::<i32>().ok()).unwrap_or(0);
    (1.0 + f64::from(deletion_cost) / f64::from(1 << 27) + f64::from(pod.shape.priority) / f64::from(1 << 25))
        .clamp(-10.0, 10.0)
}

fn scene(review: &Review, candidates: &[Candidate]) -> Scene {
    let movable: Vec<Arc<Pod>> = candidates.iter().flat_map(|candidate| candidate.pods.iter().cloned()).collect();
    let options = Options { claim_requirements: true, ..review.problem.options.clone() };
    let mut setting = Setting::new(&review.problem, &movable, options);
    preferences::settle_rules(&mut setting);
    let mut scene = Scene::new(setting);
    preferences::narrow_hosts(&mut scene);
    scene
}
