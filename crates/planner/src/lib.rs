//! Decides which nodes to buy for pending pods. Call [`plan`] with a [`Problem`].

mod outcome;
mod problem;

pub use outcome::{HostName, Placement, Plan, PlannedNode, Reason, Unschedulable};
pub use problem::{Effort, Options, Problem, Seat};

/// Plans nodes for the problem's pending pods. The same problem gives the same plan, in any input order.
pub fn plan(problem: &Problem, _effort: Effort) -> Plan {
    let unschedulable = vec![Unschedulable { pods: problem.pending.clone(), reason: Reason::NoPools }];
    Plan { unschedulable, ..Plan::default() }
}
