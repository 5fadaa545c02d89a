//! Looks for an order in which pods pass their spread and affinity rules, whose verdicts depend on who came before.

use std::collections::BTreeMap;

use fastrand::Rng;
use rustc_hash::FxHashSet;
use tenon_model::{Name, ObjectKey};

use super::Violation;
use crate::Misfit;
use crate::scheduler::{Candidate, HostId, Scheduler, TallyId};

/// The search is exhaustive until it has backed out of this many states.
const MOST_DEAD_ENDS: usize = 50_000;

/// Pods that are alike and share a host, so that their order among themselves cannot matter.
struct Batch {
    pods: Vec<Candidate>,
    host: HostId,
    bound: usize,
    /// A state is known by the sum of these over its bound pods.
    fingerprint: u64,
}

/// `placed` must be bound.
pub(super) fn check(scheduler: &mut Scheduler, placed: Vec<(Candidate, HostId)>) -> Result<(), Violation> {
    let mut alike: BTreeMap<_, Vec<Candidate>> = BTreeMap::new();
    for (candidate, host) in placed {
        scheduler.release(&candidate.pod.meta.key());
        // Those with rules are tried first: the others can always follow.
        let is_free = scheduler.tallies_read_by(&candidate).is_empty();
        alike.entry((is_free, candidate.profile, host)).or_default().push(candidate);
    }
    let mut random = Rng::with_seed(0);
    let batches =
        alike.into_iter().map(|((.., host), pods)| Batch { pods, host, bound: 0, fingerprint: random.u64(..) });
    for mut batches in independent_parts(scheduler, batches.collect()) {
        search(scheduler, &mut batches)?;
    }
    Ok(())
}

/// Two batches are in one part if a rule of one counts the other. Those that no rule concerns are dropped.
fn independent_parts(scheduler: &Scheduler, batches: Vec<Batch>) -> Vec<Vec<Batch>> {
    let read = batches.iter().flat_map(|batch| scheduler.tallies_read_by(&batch.pods[0]));
    let mut leaders: BTreeMap<TallyId, TallyId> = read.map(|tally| (tally, tally)).collect();
    let root = |leaders: &BTreeMap<TallyId, TallyId>, mut tally: TallyId| {
        while leaders[&tally] != tally {
            tally = leaders[&tally];
        }
        tally
    };
    let mut concerned = Vec::new();
    for batch in batches {
        let mut tallies = scheduler.tallies_read_by(&batch.pods[0]);
        tallies.extend(scheduler.tallies_counting(&batch.pods[0]).iter().filter(|tally| leaders.contains_key(tally)));
        let Some(leader) = tallies.first().map(|first| root(&leaders, *first)) else { continue };
        for tally in tallies {
            leaders.insert(root(&leaders, tally), leader);
        }
        concerned.push((leader, batch));
    }
    let mut parts: BTreeMap<TallyId, Vec<Batch>> = BTreeMap::new();
    concerned.into_iter().for_each(|(tally, batch)| parts.entry(root(&leaders, tally)).or_default().push(batch));
    parts.into_values().collect()
}

/// Depth first, remembering the states that lead nowhere.
fn search(scheduler: &mut Scheduler, batches: &mut [Batch]) -> Result<(), Violation> {
    let total: usize = batches.iter().map(|batch| batch.pods.len()).sum();
    let (mut path, mut state, mut first_untried) = (Vec::new(), 0u64, 0);
    let (mut dead_ends, mut obstacle) = (FxHashSet::default(), None);
    while path.len() < total {
        let next = (first_untried..batches.len()).find(|index| {
            let batch = &batches[*index];
            !dead_ends.contains(&state.wrapping_add(batch.fingerprint)) && batch.try_next(scheduler) == Some(Ok(()))
        });
        if let Some(index) = next {
            let batch = &mut batches[index];
            scheduler.bind(&batch.pods[batch.bound], batch.host);
            batch.bound += 1;
            (state, first_untried) = (state.wrapping_add(batch.fingerprint), 0);
            path.push(index);
            continue;
        }
        let (pod, node, misfit) = obstacle.get_or_insert_with(|| first_obstacle(scheduler, batches)).clone();
        dead_ends.insert(state);
        if dead_ends.len() > MOST_DEAD_ENDS {
            return Err(Violation::Undecided { pod, node, misfit });
        }
        let index = path.pop().ok_or(Violation::NoOrder { pod, node, misfit })?;
        let batch = &mut batches[index];
        batch.bound -= 1;
        scheduler.release(&batch.pods[batch.bound].pod.meta.key());
        (state, first_untried) = (state.wrapping_sub(batch.fingerprint), index + 1);
    }
    Ok(())
}

fn first_obstacle(scheduler: &mut Scheduler, batches: &[Batch]) -> (ObjectKey, Name, Misfit) {
    let blocked = batches.iter().find_map(|batch| {
        let misfit = batch.try_next(scheduler)?.err()?;
        Some((batch.pods[batch.bound].pod.meta.key(), scheduler.name_of(batch.host)?.clone(), misfit))
    });
    blocked.expect("at the first dead end, every pod that is left is blocked")
}

impl Batch {
    /// `None` once all its pods are bound.
    fn try_next(&self, scheduler: &mut Scheduler) -> Option<Result<(), Misfit>> {
        self.pods.get(self.bound).map(|pod| scheduler.check_topology(pod, self.host))
    }
}
