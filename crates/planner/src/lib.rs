//! Decides which nodes to buy for pending pods. Call [`plan`] with a [`Problem`].
//! To find nodes to remove or replace, call [`consolidate`] or [`replace`] with a [`Review`].
//!
//! The problem is first restated in numbers (`setting`, `access`). `solve` then places pods in a `fleet`, with `pack`
//! choosing the machines and `topology` keeping the rules between pods. `readout`, `claim`, `bound` and `diagnose`
//! turn the result into a [`Plan`].

mod access;
mod axes;
mod bound;
mod claim;
mod diagnose;
mod diversity;
mod explain;
mod fleet;
mod groups;
mod hosts;
mod market;
mod outcome;
mod pack;
mod problem;
mod readout;
mod reason;
mod repack;
mod review;
mod setting;
mod solve;
mod supply;
mod topology;
mod volumes;

pub use explain::{
    Excluded, NodeExplanation, Obstacle, PodExplanation, Purchase, Refusal, Rejection, Whereabouts,
    explain_existing_node, explain_planned_node, explain_pod,
};
pub use market::{Memo, OverlayConflict, Overlays, judge_overlays};
pub use outcome::{HostName, Placement, Plan, PlannedNode, Unschedulable};
pub use problem::{Effort, Options, Problem, Seat};
pub use reason::{Cause, PoolCause, Reason, Source, VolumeFault};
pub use repack::{BilledNode, Repack, Stay, repack, unlisted_daemon_sets};

pub use review::{Candidate, Kept, Move, PoolTerms, Review, confirm, consolidate, eviction_cost, replace, why_kept};

use tenon_model::HourlyPrice;

use access::Scene;
use fleet::Fleet;
use readout::Roster;
use setting::Setting;
use solve::Task;

/// Plans nodes for the problem's pending pods. The same problem gives the same plan, in any input order.
pub fn plan(problem: &Problem, effort: Effort) -> Plan {
    let (plan, may_place_more) = plan_with(problem, problem.options.clone(), effort);
    if !may_place_more {
        return plan;
    }
    let (plain, _) = plan_with(problem, Options { ignore_preferences: true, ..problem.options.clone() }, effort);
    let unplaced = |plan: &Plan| plan.unschedulable.iter().map(|unplaced| unplaced.pods.len()).sum::<usize>();
    if unplaced(&plain) < unplaced(&plan) { plain } else { plan }
}

/// Also tells whether preferences may have crowded out pods.
fn plan_with(problem: &Problem, options: Options, effort: Effort) -> (Plan, bool) {
    let scene = Scene::new(Setting::new(problem, &problem.pending, options));
    let setting = &scene.setting;
    let pending: Vec<usize> =
        (0..setting.groups.len()).filter(|&group| !setting.groups[group].pods.is_empty()).collect();
    let placeable = pending.iter().copied().filter(|&group| scene.is_placeable(group));
    let mut fleet = Fleet::new(&scene);
    let task = Task::new(&fleet, placeable.collect(), (0..setting.hosts.len()).collect(), effort);
    let start = fleet.mark();
    solve::solve(&mut fleet, &task);
    if setting.options.unsteered {
        solve::loosen(&mut fleet, &task, start);
    }
    readout::scatter(&mut fleet);

    let mut roster = Roster::new(pending.iter().map(|&group| (group, &setting.groups[group].pods[..])));
    let existing = readout::placements(&fleet, &mut roster);
    let nodes = readout::planned_nodes(&fleet, 0, &mut roster, None, None);
    let unplaced = || pending.iter().copied().filter(|&group| fleet.left[group] > 0);
    let unschedulable = unplaced().map(|group| Unschedulable {
        pods: roster.take(&[(group, fleet.left[group])]),
        reason: diagnose::diagnose(&fleet, &problem.catalog, group),
    });
    let plan = Plan {
        unschedulable: unschedulable.collect(),
        cost: nodes.iter().map(|node| node.offering.price).sum(),
        lower_bound: if setting.options.skip_bound { HourlyPrice::ZERO } else { bound::lower_bound(&fleet) },
        nodes,
        existing,
    };
    let has_preferences = |&group: &usize| {
        setting.topology.ties[group].rules.iter().any(|rule| !rule.is_required())
            || !setting.groups[group].shape.preferred_node_affinity.is_empty()
    };
    let is_crowded_out = unplaced().any(|group| !scene.access[group].ladder.is_empty());
    (plan, is_crowded_out && !setting.options.ignore_preferences && pending.iter().any(has_preferences))
}
