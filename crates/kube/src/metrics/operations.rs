//! Times the planner and the cloud, by the effects that go to them and the outcomes that come back.

use std::collections::BTreeMap;
use std::time::Instant;

use tenon_control::DisruptionReason;
use tenon_control::cloud::{CloudError, CloudReply, CloudRequest};
use tenon_control::protocol::{Effect, OpId, Outcome};
use tenon_planner::Plan;

use super::DURATIONS;
use super::registry::{Family, Registry};
use super::text::Text;

const SCHEDULING: Family =
    Family::histogram("karpenter_scheduler_scheduling_duration_seconds", &DURATIONS, "Time spent in the planner.");
const EVALUATION: Family = Family::histogram(
    "karpenter_voluntary_disruption_decision_evaluation_duration_seconds",
    &DURATIONS,
    "Time spent looking for moves, and checking them.",
);
const CLOUD_TIME: Family = Family::histogram(
    "karpenter_cloudprovider_duration_seconds",
    &[0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0],
    "How long the provider took to answer a request.",
);
const CLOUD_ERRORS: Family =
    Family::counter("karpenter_cloudprovider_errors_total", "Requests that the provider failed.");

pub(super) const FAMILIES: [Family; 4] = [SCHEDULING, EVALUATION, CLOUD_TIME, CLOUD_ERRORS];

#[derive(Clone, Copy)]
enum Work {
    Plan,
    Inquiry(DisruptionReason),
    /// Karpenter's controller and method.
    Cloud(&'static str, &'static str),
}

#[derive(Default)]
pub(super) struct Operations {
    under_way: BTreeMap<OpId, (Work, Instant)>,
    pub latest: Latest,
}

#[derive(Clone, Default)]
pub(super) struct Latest {
    /// By controller: its last run of the planner, and the pods that this has yet to place.
    queues: BTreeMap<&'static str, (OpId, usize)>,
    /// The cost and the lower bound of the last plan that had both.
    plan: Option<(f64, f64)>,
}

impl Operations {
    pub fn begin(&mut self, op: OpId, effect: &Effect) {
        const LIFECYCLE: &str = "nodeclaim.lifecycle";
        let work = match effect {
            Effect::Solve(problem, _) => {
                self.latest.queues.insert("provisioner", (op, problem.pending.len()));
                Work::Plan
            }
            Effect::Inquire(inquiry) => {
                self.latest.queues.insert("disruption", (op, inquiry.pods()));
                Work::Inquiry(inquiry.reason())
            }
            Effect::Cloud(CloudRequest::Launch { .. }) => Work::Cloud(LIFECYCLE, "Create"),
            Effect::Cloud(CloudRequest::Terminate { .. }) => Work::Cloud(LIFECYCLE, "Delete"),
            Effect::Cloud(CloudRequest::Find { .. }) => Work::Cloud(LIFECYCLE, "Get"),
            Effect::Cloud(CloudRequest::List) => Work::Cloud("instance.garbagecollection", "List"),
            Effect::Write(_) | Effect::Notice(_) => return,
        };
        self.under_way.insert(op, (work, Instant::now()));
    }

    pub fn finish(&mut self, op: OpId, outcome: &Outcome, registry: &Registry, provider: &str) {
        let Some((work, began)) = self.under_way.remove(&op) else { return };
        let took = began.elapsed().as_secs_f64();
        self.latest.queues.values_mut().filter(|(own, _)| *own == op).for_each(|(_, pods)| *pods = 0);
        match work {
            Work::Plan => registry.record(SCHEDULING, &[("controller", "provisioner")], took),
            Work::Inquiry(reason) => {
                // One search covers sets of every size.
                let kind = if reason == DisruptionReason::Drifted { "" } else { "multi" };
                registry.record(SCHEDULING, &[("controller", "disruption")], took);
                registry.record(EVALUATION, &[("consolidation_type", kind), ("reason", reason.lowercase())], took);
            }
            Work::Cloud(controller, method) => {
                let labels = [("controller", controller), ("method", method), ("provider", provider)];
                registry.record(CLOUD_TIME, &labels, took);
                if let Outcome::Cloud(CloudReply::Failed(error)) = outcome {
                    let is_shortage = matches!(error, CloudError::InsufficientCapacity(_));
                    let error = ("error", if is_shortage { "InsufficientCapacityError" } else { "" });
                    registry.count(CLOUD_ERRORS, &[&labels[..], &[error]].concat());
                }
            }
        }
        if let Outcome::Solved(Plan { cost, lower_bound, .. }) = outcome
            && lower_bound.nanos() > 0
        {
            self.latest.plan = Some((cost.dollars(), lower_bound.dollars()));
        }
    }
}

impl Latest {
    pub fn write(&self, text: &mut Text) {
        text.gauge("karpenter_scheduler_queue_depth", "The pods that the planner is working on.");
        for (controller, (op, pods)) in &self.queues {
            text.sample(&[("controller", controller), ("scheduling_id", &op.0.to_string())], *pods as f64);
        }
        text.counter(
            "karpenter_voluntary_disruption_consolidation_timeouts_total",
            "Always 0: searches end after a fixed amount of work, never of time.",
        );
        ["multi", "single"].into_iter().for_each(|kind| text.sample(&[("consolidation_type", kind)], 0.0));

        let mut of_plan = |name, help, value: fn((f64, f64)) -> f64| {
            text.gauge(name, help);
            self.plan.into_iter().for_each(|plan| text.sample(&[], value(plan)));
        };
        of_plan("tenon_plan_cost_dollars_per_hour", "The price of the last plan's new nodes.", |(cost, _)| cost);
        of_plan("tenon_plan_lower_bound_dollars_per_hour", "No nodes for its pods cost less.", |(_, bound)| bound);
        of_plan("tenon_plan_gap_ratio", "How far its cost is above the bound: 0.05 is 5%.", |(cost, bound)| {
            cost / bound - 1.0
        });
    }
}
