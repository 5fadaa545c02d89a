use std::sync::Arc;

use tenon_model::{Catalog, HourlyPrice, Name, Pod, Snapshot};

use crate::Memo;

/// What to plan for.
#[derive(Clone, Debug, Default)]
pub struct Problem {
    /// Its pools are the usable ones, and only its bound pods count.
    ///
    /// A claim stands in for its node until that is initialized. One that has not launched must carry the labels,
    /// capacity and allocatable that are expected of it. Deleting nodes and claims take no pods.
    pub cluster: Snapshot,
    pub catalog: Arc<Catalog>,
    /// The pods to find room for. One that is still bound counts only at its destination.
    pub pending: Vec<Arc<Pod>>,
    /// Unbound pods that an earlier plan placed. They count as if they ran there.
    pub seats: Vec<Seat>,
    pub options: Options,
    /// Whoever plans again and again should pass the same one.
    pub memo: Memo,
}

#[derive(Clone, Debug)]
pub struct Seat {
    pub pod: Arc<Pod>,
    pub claim: Name,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// A flat charge per node, weighed in every choice but left out of [`crate::Plan::cost`].
    pub node_cost: HourlyPrice,
    /// Nothing will steer pods to the nodes planned for them, so plan for kube-scheduler's own choices.
    pub unsteered: bool,
    /// Work out [`crate::PlannedNode::requirements`].
    pub claim_requirements: bool,
    /// Leave [`crate::Plan::lower_bound`] at zero.
    pub skip_bound: bool,
    /// `--preference-policy=Ignore`.
    pub ignore_preferences: bool,
    /// `--min-values-policy=BestEffort`.
    pub relax_min_values: bool,
}

/// How much work to spend on a cheaper plan. It is counted in steps, so that a plan never depends on the machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Effort {
    /// For searches that plan many times over.
    Quick,
    #[default]
    Normal,
}
