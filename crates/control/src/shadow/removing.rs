//! Reviews the cluster after it has changed, and reports the nodes that Tenon would remove and what that would save.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_model::{Kind, Name, NodeClaim, SignedDuration, Timestamp};
use tenon_planner::Problem;

use super::wave::Wave;
use super::{Forecast, dollars, imagined_name, list, offerings};
use crate::Control;
use crate::agenda::{Task, after};
use crate::disruption::{DisruptionReason, Inquiry, Projection, Removal};
use crate::outbox::{Operation, Step};
use crate::protocol::{Effect, Notice, Severity};

/// Time alone changes some answers: budgets have schedules, and Jobs age.
const REVIEW_INTERVAL: SignedDuration = SignedDuration::from_mins(10);
/// While pods are landing, their nodes look underused. But somewhere pods may always be landing.
const LONGEST_HOLD: SignedDuration = SignedDuration::from_mins(2);
/// For each round of the last review, so that reviews take the same share of time in any cluster.
const REST_PER_POD: SignedDuration = SignedDuration::from_millis(1);
/// A finding that has not come up for this long is news when it does.
const REMEMBERED_FOR: SignedDuration = SignedDuration::from_hours(1);

#[derive(Default)]
pub struct Memory {
    held_since: Option<Timestamp>,
    rests_until: Timestamp,
    /// By node: when it was last among those that would go.
    reported: BTreeMap<Name, Timestamp>,
    /// The nodes that the last forecast does without.
    removed: BTreeSet<Name>,
}

impl Control {
    pub(crate) fn is_removed_in_shadow(&self, node: &Name) -> bool {
        self.shadow.removing.removed.contains(node)
    }

    pub(super) fn review_removals(&mut self) -> Step {
        self.await_lists()?;
        self.act_on_findings();
        let is_landing = self.shadow.buying.wave.as_ref().is_some_and(Wave::has_placeable_pods);
        let memory = &mut self.shadow.removing;
        let held_until = is_landing.then(|| after(*memory.held_since.get_or_insert(self.now), LONGEST_HOLD));
        let earliest = memory.rests_until.max(held_until.unwrap_or(Timestamp::MIN));
        if self.market.is_open() && self.is_due(earliest) && self.take_turn(DisruptionReason::Underutilized) {
            self.shadow.removing.held_since = None;
            let inquiry = Inquiry::projection(self.problem_to_project(), self.settings.clone(), self.now);
            self.agenda.begin_operation(Task::Disrupt);
            self.outbox.send(Effect::Inquire(Box::new(inquiry)), Operation::Inquire);
        }
        Ok(())
    }

    /// The cluster as it will be once the other autoscaler has finished what it has begun.
    fn problem_to_project(&mut self) -> Problem {
        let leaving = self.cluster.all::<NodeClaim>().filter(|claim| self.is_on_its_way_out(claim));
        let (claims, nodes): (BTreeSet<_>, BTreeSet<_>) = leaving
            .map(|claim| (claim.meta.name.clone(), self.cluster.node_of(claim).map(|node| node.meta.name.clone())))
            .unzip();
        let nodes: BTreeSet<Name> = nodes.into_iter().flatten().collect();
        let unbound = self.seating.unseated().map(|demand| &demand.pod).filter(|pod| pod.node.is_none());
        let displaced = nodes.iter().flat_map(|node| self.cluster.pods_on(node)).filter(|pod| pod.is_reschedulable());
        let (mut problem, _) = self.problem(self.as_scheduled(unbound.chain(displaced)));
        let cluster = &mut problem.cluster;
        for claim in cluster.claims.iter_mut().filter(|claim| claims.contains(&claim.meta.name)) {
            Arc::make_mut(claim).meta.deleted = Some(self.now);
        }
        for node in cluster.nodes.iter_mut().filter(|node| nodes.contains(&node.meta.name)) {
            Arc::make_mut(node).meta.deleted = Some(self.now);
        }
        cluster.pods.retain(|pod| pod.is_reschedulable() || !pod.meta.is_deleting());
        problem
    }

    pub(crate) fn projected(&mut self, projection: Projection) {
        let Projection { forecast, removals, removed, next_change, rounds } = projection;
        let (now, work) = (self.now, self.cluster.store.count(Kind::Pod).saturating_mul(rounds));
        let memory = &mut self.shadow.removing;
        let rest = REST_PER_POD.saturating_mul(work.try_into().unwrap_or(i32::MAX));
        memory.rests_until = after(now, rest.min(REVIEW_INTERVAL));
        memory.removed = removed;
        memory.reported.retain(|_, last| now < after(*last, REMEMBERED_FOR));
        removals.iter().for_each(|removal| self.report_removal(removal));
        let earlier = self.shadow.figures.forecast.replace(forecast);
        if earlier.is_none_or(|earlier| Forecast { as_of: forecast.as_of, ..earlier } != forecast) {
            self.report_forecast(&forecast);
        }
        let next = next_change.unwrap_or(Timestamp::MAX).min(after(now, REVIEW_INTERVAL));
        self.look_again(DisruptionReason::Underutilized, next);
    }

    fn report_removal(&mut self, Removal { reason, planned }: &Removal) {
        let (reported, nodes) = (&mut self.shadow.removing.reported, || planned.removed.iter().map(|own| own.as_str()));
        if nodes().filter(|node| reported.insert((*node).into(), self.now).is_none()).count() == 0 {
            return;
        }
        let names: Vec<_> = planned.nodes.iter().zip(1..).map(|(node, number)| imagined_name(node, number)).collect();
        self.log_move(*reason, planned, &names);
        let bought: f64 = planned.nodes.iter().map(|node| node.offering.price.dollars()).sum();
        let notice = Notice::new(Severity::Info, "would remove node(s)")
            .field("reason", reason.as_str().to_lowercase())
            .field("nodes", list(nodes()))
            .field("replacements", offerings(&planned.nodes))
            .field("pods", planned.evictions)
            .field("estimated-savings", format!("{:.4}", planned.removed_price.dollars() - bought));
        self.say(notice);
    }

    fn report_forecast(&mut self, forecast: &Forecast) {
        let notice = Notice::new(Severity::Info, "compared cost")
            .field("actual-nodes", forecast.actual.nodes)
            .field("actual-cost", dollars(forecast.actual.cost))
            .field("estimated-nodes", forecast.tenon.nodes)
            .field("estimated-cost", dollars(forecast.tenon.cost))
            .field("estimated-savings", format!("{:.4}", forecast.savings()))
            .field("removed-nodes", forecast.removed_nodes)
            .field("moved-pods", forecast.moved_pods)
            .field("unpriced-nodes", forecast.unpriced_nodes)
            .field("at-rest", forecast.is_at_rest);
        self.say(notice);
    }
}
