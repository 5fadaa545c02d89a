//! What makes some pods dearer to evict than others in a cluster whose pods come and go.
//!
//! There each saving is soon undone and another appears, so the pods that stay would be moved again and again, and
//! Jobs would be moved minutes before they end.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{Name, Pod, SignedDuration, Timestamp};

use crate::cluster::Cluster;

/// How often a workload's average pod may have been moved before the next move costs more.
const FREE_MOVES: f64 = 1.0;
/// What each further move adds, as a share of what an average pod costs.
const SHARE_PER_MOVE: f64 = 0.25;
const HALVED_AFTER: SignedDuration = SignedDuration::from_hours(24);
const FORGOTTEN_BELOW: f64 = 0.01;

/// A Job is likely to run for about as long again as it has, and the saving ends with it.
const YOUNG_FOR: SignedDuration = SignedDuration::from_hours(1);
const YOUNGEST: SignedDuration = SignedDuration::from_mins(1);
/// The share for a Job that is half as old as [`YOUNG_FOR`].
const SHARE_FOR_YOUTH: f64 = 0.25;

/// The namespace and name of a pod's controller.
type Workload = (Name, Name);

fn workload_of(pod: &Pod) -> Option<Workload> {
    let owner = pod.meta.owners.iter().find(|owner| owner.controller)?;
    Some((pod.meta.namespace.clone(), owner.name.clone()))
}

/// The age of a Job's pod, while it is young.
pub fn youth(pod: &Pod, now: Timestamp) -> Option<SignedDuration> {
    pod.meta.owner("Job")?;
    Some(now.duration_since(pod.status.started.or(pod.meta.created)?).max(YOUNGEST)).filter(|age| *age < YOUNG_FOR)
}

#[derive(Default)]
pub struct Wear {
    /// How many times the workload's average pod has been moved, as of `counted_at`.
    moves: BTreeMap<Workload, f64>,
    counted_at: Timestamp,
    /// When the workload last changed. Wear fades by this clock, or a cluster at rest would begin to move again.
    pub changed_at: Timestamp,
}

impl Wear {
    pub fn record(&mut self, evicted: &[Arc<Pod>], cluster: &Cluster) {
        let kept = self.share_kept();
        self.counted_at = self.changed_at;
        self.moves.values_mut().for_each(|moves| *moves *= kept);
        self.moves.retain(|_, moves| *moves >= FORGOTTEN_BELOW);

        let mut counts: FxHashMap<Workload, (u32, u32)> = FxHashMap::default();
        for workload in evicted.iter().filter_map(|pod| workload_of(pod)) {
            counts.entry(workload).or_default().0 += 1;
        }
        for workload in cluster.all::<Pod>().filter(|pod| pod.is_active()).filter_map(|pod| workload_of(pod)) {
            counts.entry(workload).and_modify(|(_, replicas)| *replicas += 1);
        }
        for (workload, (evicted, replicas)) in counts {
            *self.moves.entry(workload).or_default() += f64::from(evicted) / f64::from(replicas.max(evicted));
        }
    }

    /// See [`tenon_planner::Candidate::surcharge`].
    pub fn surcharge(&self, pods: &[Arc<Pod>], now: Timestamp) -> f64 {
        let kept = self.share_kept();
        let moves = pods.iter().filter_map(|pod| self.moves.get(&workload_of(pod)?));
        let for_moves: f64 = moves.map(|moves| (moves * kept - FREE_MOVES).max(0.0)).sum();
        let ages = pods.iter().filter_map(|pod| youth(pod, now));
        let for_youth: f64 = ages.map(|age| YOUNG_FOR.div_duration_f64(age) - 1.0).sum();
        SHARE_PER_MOVE * for_moves + SHARE_FOR_YOUTH * for_youth
    }

    /// Not a power, whose last digit could differ between machines.
    fn share_kept(&self) -> f64 {
        1.0 / (1.0 + self.changed_at.duration_since(self.counted_at).div_duration_f64(HALVED_AFTER).max(0.0))
    }
}
