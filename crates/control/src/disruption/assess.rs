//! Keeps a claim's `Consolidatable` and `Drifted` conditions and its `lastPodEventTime`.

use std::sync::Arc;

use tenon_model::{
    ConditionStatus, Kind, Lifetime, Name, Node, NodeClaim, NodePool, Pod, SignedDuration, Timestamp, kaito, keys,
};
use tenon_planner::eviction_cost;

use super::drift::DRIFTED;
use super::{Reason, tuning};
use crate::Control;
use crate::agenda::{Task, after};
use crate::conditions::{Editor, since};
use crate::lifecycle::INITIALIZED;
use crate::outbox::Step;
use crate::placement::{Host, SEATS};
use crate::protocol::{Notice, Severity, Write};

const CONSOLIDATABLE: &str = "Consolidatable";
const POD_EVENT_INTERVAL: SignedDuration = SignedDuration::from_secs(10);
const NOMINATED_FOR: SignedDuration = SignedDuration::from_secs(20);

impl Control {
    pub(crate) fn assess(&mut self, claim: &Arc<NodeClaim>) -> Step {
        if !claim.is_launched() || !self.market.is_open() || kaito::is_claim(&claim.meta) {
            return Ok(());
        }
        let pool = self.cluster.pool_of(claim).cloned();
        let settles = pool.as_ref().and_then(|pool| self.consolidatable_from(claim, pool));
        let is_consolidatable = settles.is_some_and(|at| self.is_due(at));
        let causes = pool.as_ref().map(|pool| self.causes_of_drift(claim, pool)).unwrap_or_default();
        let drift = causes.into_iter().find(|(from, _)| self.is_due(*from)).map(|(_, reason)| reason);
        self.file_claim(claim, is_consolidatable, drift.is_some());
        // The writes that get pods onto a node come first.
        if claim.is_initialized() && !self.is_open(&Host::Claim(claim.meta.name.clone())) {
            return Ok(());
        }

        claim.status.node_name.iter().for_each(|node| self.report_protections(node));
        let mut assessed = NodeClaim::clone(claim);
        let (stored, seen) = (claim.status.last_pod_event, self.last_pod_event(claim));
        if seen >= stored.map(|at| after(at, POD_EVENT_INTERVAL)) {
            assessed.status.last_pod_event = seen;
        }
        let mut conditions = Editor::new(&mut assessed.status.conditions, &claim.meta, self.now);
        match is_consolidatable {
            true => conditions.set_true(CONSOLIDATABLE),
            false => conditions.remove(CONSOLIDATABLE),
        }
        match drift {
            Some(reason) => conditions.set(DRIFTED, ConditionStatus::True, &reason, &reason),
            None => conditions.remove(DRIFTED),
        }
        if assessed.status.conditions != claim.status.conditions {
            self.reconsider_disruption();
        }
        self.edit(Write::EditClaimStatus, claim, assessed)
    }

    /// When `consolidateAfter` runs out, if it ever does.
    pub(super) fn consolidatable_from(&self, claim: &NodeClaim, pool: &NodePool) -> Option<Timestamp> {
        if claim.is_initialized() && self.is_surplus(claim, pool) {
            return Some(Timestamp::MIN);
        }
        let Lifetime::Limited(delay) = pool.disruption.consolidate_after else { return None };
        if pool.replicas.is_some() || !claim.is_initialized() {
            return None;
        }
        let start = self.last_pod_event(claim).max(since(&claim.status.conditions, INITIALIZED));
        Some(start.filter(|_| delay.is_positive()).map_or(Timestamp::MIN, |start| after(start, delay)))
    }

    pub(super) fn is_empty(&self, claim: &NodeClaim, node: &Node) -> bool {
        !self.cluster.pods_on(&node.meta.name).any(|pod| pod.is_reschedulable() && eviction_cost(pod) > 0.0)
            && !self.seating.seated_on(&Host::Claim(claim.meta.name.clone())).any(|demand| demand.is_buffer())
    }

    /// A pod was bound to the node, finished there or began to leave it.
    pub(crate) fn note_pod_event(&mut self, pod: &Pod, node: &Node, at: Timestamp) {
        let Host::Claim(claim) = self.host_of(node) else { return };
        if !pod.is_daemon() {
            let notes = self.disruptor.notes(&claim);
            notes.last_pod_event = notes.last_pod_event.max(Some(at));
            self.agenda.wake(Task::Claim(claim));
        }
    }

    pub(crate) fn note_nomination(&mut self, host: &Host) {
        if let Host::Claim(claim) = host {
            self.disruptor.notes(claim).nominated_until = Some(after(self.now, NOMINATED_FOR));
        }
    }

    pub(crate) fn forget_disruption_of(&mut self, claim: &NodeClaim) {
        let (name, state) = (&claim.meta.name, &mut self.disruptor);
        state.notes.remove(name);
        state.empty.remove(name);
        state.drifted.remove(name);
        claim.status.provider_id.iter().for_each(|id| drop(state.provider_drift.remove(id)));
    }

    /// After a change to a pool, or to the catalog for `None`.
    pub(crate) fn reassess_claims(&mut self, pool: Option<&Name>) {
        let is_affected =
            |claim: &&Arc<NodeClaim>| pool.is_none() || claim.meta.labels.get_name(keys::NODE_POOL) == pool;
        for claim in self.cluster.all::<NodeClaim>().filter(is_affected) {
            self.agenda.wake(Task::Claim(claim.meta.name.clone()));
        }
        self.hasten_disruption();
    }

    pub(crate) fn report_bad_tuning(&mut self, pool: &NodePool) {
        let complaints: Vec<String> = tuning::complaints(pool).collect();
        if !complaints.is_empty() {
            let notice = Notice::new(Severity::Warning, complaints.join("; ")).about(Kind::NodePool, &pool.meta);
            self.say_once_in(SignedDuration::from_hours(1), notice.event("InvalidAnnotation"));
        }
    }

    pub(super) fn last_pod_event(&self, claim: &NodeClaim) -> Option<Timestamp> {
        let seen = self.disruptor.notes.get(&claim.meta.name).and_then(|notes| notes.last_pod_event);
        seen.max(claim.status.last_pod_event)
    }

    /// Lists the claim as empty or drifted, so that neither has to be searched for.
    fn file_claim(&mut self, claim: &NodeClaim, is_consolidatable: bool, is_drifted: bool) {
        let name = &claim.meta.name;
        // The replacement of a command that was lost keeps its seats for a minute, in which a new move may use it.
        let is_spare = claim.meta.annotations.contains(SEATS) && self.last_pod_event(claim).is_none();
        if is_consolidatable && !is_spare && self.cluster.node_of(claim).is_some_and(|node| self.is_empty(claim, node))
        {
            self.disruptor.empty.entry(name.clone()).or_insert(self.now);
            self.look_again(Reason::Empty, self.now);
        } else {
            self.disruptor.empty.remove(name);
        }
        if !is_drifted {
            self.disruptor.drifted.remove(name);
        } else if self.disruptor.drifted.insert(name.clone()) {
            self.hasten(Reason::Drifted);
        }
    }
}
