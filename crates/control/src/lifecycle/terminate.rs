//! Takes a deleted claim or node through drain, volume detachment and termination, and then releases it.
//!
//! Progress is kept in the claim's conditions, so a restart carries on where the last process stopped.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_model::{
    ConditionStatus, Kind, Meta, Name, Node, NodeClaim, ObjectKey, SignedDuration, Timestamp, VolumeClaim,
};

use super::drain::{disrupted_taint, is_drainable};
use super::{FINALIZER, add_finalizer, has_finalizer};
use crate::Control;
use crate::agenda::after;
use crate::cloud::CloudRequest;
use crate::conditions::Editor;
use crate::disruption::expiry_ahead_of;
use crate::outbox::{Pending, Step};
use crate::protocol::{Edit, Notice, Severity, Write};

const DEADLINE: &str = "karpenter.sh/nodeclaim-termination-timestamp";
const DRAINED: &str = "Drained";
const VOLUMES_DETACHED: &str = "VolumesDetached";
pub const INSTANCE_TERMINATING: &str = "InstanceTerminating";
/// Time for the watch to show a pod that was bound just before the taint.
const SHORTEST_DRAIN: SignedDuration = SignedDuration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Draining,
    Detaching,
    Empty,
    /// Drained, with volumes still attached at the deadline.
    OutOfTime,
}

impl Progress {
    fn is_done(self) -> bool {
        matches!(self, Self::Empty | Self::OutOfTime)
    }

    fn record(self, conditions: &mut Editor) {
        if self == Self::Draining {
            return conditions.set(DRAINED, ConditionStatus::Unknown, "Draining", "Draining");
        }
        conditions.set_true(DRAINED);
        let mut unfinished = |status, reason| conditions.set(VOLUMES_DETACHED, status, reason, reason);
        match self {
            Self::Detaching => unfinished(ConditionStatus::Unknown, "AwaitingVolumeDetachment"),
            Self::OutOfTime => unfinished(ConditionStatus::False, "TerminationGracePeriodElapsed"),
            Self::Draining | Self::Empty => conditions.set_true(VOLUMES_DETACHED),
        }
        if self.is_done() {
            conditions.set_true(INSTANCE_TERMINATING);
        }
    }
}

/// When the claim's pods and volumes stop being waited for.
pub fn deadline_of(claim: &NodeClaim) -> Option<Timestamp> {
    claim.meta.annotations.get(DEADLINE)?.parse().ok()
}

impl Control {
    /// Drops the finalizer, and returns what to say about it.
    fn release(&self, kind: Kind, meta: &mut Meta, message: &str) -> Notice {
        meta.finalizers.retain(|finalizer| **finalizer != *FINALIZER);
        let notice = Notice::new(Severity::Info, message).about(kind, meta);
        if self.settings.observes_state { notice.event("Finalized") } else { notice }
    }

    pub(super) fn terminate_claim(&mut self, claim: &Arc<NodeClaim>) -> Step {
        let is_ours = |node: &&Arc<Node>| claim.is_registered() || has_finalizer(&node.meta);
        let node = self.cluster.node_of(claim).filter(is_ours).cloned();
        if let Some(node) = &node {
            self.open_node(node)?;
        }
        self.await_lists()?;
        let Some(deleted) = claim.meta.deleted else { return self.delete(Kind::NodeClaim, &claim.meta, None) };
        if let Some(grace) = claim.spec.termination_grace.filter(|_| deadline_of(claim).is_none()) {
            // Leaving ahead of expiry must not cost the pods any of the protection that they would have had until then.
            let start = expiry_ahead_of(claim).map_or(deleted, |expiry| expiry.max(deleted));
            self.set_deadline(claim, after(start, grace))?;
        }
        match node {
            Some(node) => self.terminate_node(claim, &node)?,
            None => self.await_shared_nodes(claim)?,
        }
        if !has_finalizer(&claim.meta) {
            return Ok(());
        }
        self.terminate_instance(claim)?;
        let mut released = NodeClaim::clone(claim);
        let notice = self.release(Kind::NodeClaim, &mut released.meta, "deleted nodeclaim");
        self.write(Write::EditClaim(Edit { before: claim.clone(), after: Arc::new(released) }), [notice])
    }

    /// A node with no claim of its own is drained and released. Its instance is left alone.
    pub(super) fn terminate_orphan(&mut self, node: &Arc<Node>) -> Step {
        if !has_finalizer(&node.meta) {
            return Ok(());
        }
        self.await_lists()?;
        self.cordon(node)?;
        let started = node.meta.deleted.unwrap_or(self.now);
        if self.empty(node, started, None).is_done() { self.release_node(node) } else { Ok(()) }
    }

    pub(super) fn set_deadline(&mut self, claim: &Arc<NodeClaim>, deadline: Timestamp) -> Step {
        let deadline = Timestamp::from_second(deadline.as_second()).unwrap_or(deadline);
        let mut annotated = NodeClaim::clone(claim);
        annotated.meta.annotations.insert(DEADLINE, deadline.to_string());
        let notice = Notice::new(Severity::Warning, format!("all pods will be deleted by {deadline}"))
            .event("TerminationGracePeriodExpiring");
        let on_node = self.cluster.node_of(claim).map(|node| notice.clone().about(Kind::Node, &node.meta));
        let notices = on_node.into_iter().chain([notice.about(Kind::NodeClaim, &claim.meta)]);
        Edit::between(claim, annotated).map_or(Ok(()), |edit| self.write(Write::EditClaim(edit), notices))
    }

    /// A repair sets its deadline before it deletes. If it is called off in between, a later drain must not inherit that.
    pub(super) fn clear_deadline(&mut self, claim: &Arc<NodeClaim>) -> Step {
        if !claim.meta.annotations.contains(DEADLINE) {
            return Ok(());
        }
        let mut cleared = NodeClaim::clone(claim);
        cleared.meta.annotations.remove(DEADLINE);
        self.edit(Write::EditClaim, claim, cleared)
    }

    fn terminate_node(&mut self, claim: &Arc<NodeClaim>, node: &Arc<Node>) -> Step {
        if node.meta.is_deleting() && !has_finalizer(&node.meta) {
            return Ok(());
        }
        self.cordon(node)?;
        if !node.meta.is_deleting() {
            return self.delete(Kind::Node, &node.meta, None);
        }
        let is_lost = !node.is_ready() && self.is_instance_gone(claim, self.now)?;
        if !is_lost && !claim.status.conditions.is_true(INSTANCE_TERMINATING) {
            let started = match claim.status.conditions.get(DRAINED) {
                Some(drained) if drained.status == ConditionStatus::True => Timestamp::MIN,
                drained => drained.and_then(|drained| drained.since).unwrap_or(self.now),
            };
            let mut progressed = NodeClaim::clone(claim);
            let progress = self.empty(node, started, deadline_of(claim));
            progress.record(&mut Editor::new(&mut progressed.status.conditions, &claim.meta, self.now));
            return self.edit(Write::EditClaimStatus, claim, progressed).and(Err(Pending));
        }
        self.terminate_instance(claim)?;
        self.release_node(node)
    }

    /// Nodes that share their provider ID with another node or claim are drained as orphans.
    fn await_shared_nodes(&mut self, claim: &NodeClaim) -> Step {
        let held = self.cluster.nodes_at(claim.status.provider_id.as_deref()).filter(|node| has_finalizer(&node.meta));
        match held.min_by_key(|node| node.meta.is_deleting()).cloned() {
            Some(node) if node.meta.is_deleting() => Err(Pending),
            Some(node) => self.delete(Kind::Node, &node.meta, None),
            None => Ok(()),
        }
    }

    /// A launch may have happened without its result being stored, so the cloud is asked in any case.
    fn terminate_instance(&mut self, claim: &Arc<NodeClaim>) -> Step {
        let machine = self.machine(&claim.meta.name);
        if machine.is_gone() {
            return Ok(());
        }
        let found = machine.instance().map(|instance| instance.provider_id.clone());
        let request = match claim.status.provider_id.clone().or(found) {
            Some(provider_id) => CloudRequest::Terminate { provider_id },
            None => CloudRequest::Find { claim: claim.clone() },
        };
        self.ask_about(claim, request)
    }

    fn cordon(&mut self, node: &Arc<Node>) -> Step {
        const EXCLUDED: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
        let (mut cordoned, taint) = (Node::clone(node), disrupted_taint());
        add_finalizer(&mut cordoned.meta);
        if !node.meta.labels.contains(EXCLUDED) {
            cordoned.meta.labels.insert(EXCLUDED, "karpenter");
        }
        if !node.taints.iter().any(|held| held.same_slot(&taint)) {
            cordoned.taints.push(taint);
        }
        let notice = Notice::new(Severity::Info, "tainted node").about(Kind::Node, &node.meta);
        Edit::between(node, cordoned).map_or(Ok(()), |edit| self.write(Write::EditNode(edit), [notice]))
    }

    fn release_node(&mut self, node: &Arc<Node>) -> Step {
        let mut released = Node::clone(node);
        let notice = self.release(Kind::Node, &mut released.meta, "deleted node");
        self.write(Write::EditNode(Edit { before: node.clone(), after: Arc::new(released) }), [notice])
    }

    fn empty(&mut self, node: &Node, started: Timestamp, deadline: Option<Timestamp>) -> Progress {
        if !self.drain(node, deadline) || !self.has_elapsed(SHORTEST_DRAIN, started) {
            return Progress::Draining;
        }
        let attached = self.awaited_volumes(node);
        if attached.is_empty() {
            return Progress::Empty;
        }
        if deadline.is_some_and(|deadline| self.is_due(deadline)) {
            return Progress::OutOfTime;
        }
        let notice = Notice::new(Severity::Info, format!("waiting for volumes to detach: {}", attached.join(", ")));
        self.say_once(notice.about(Kind::Node, &node.meta).event("AwaitingVolumeDetachment"));
        Progress::Detaching
    }

    /// The volumes of pods that stay on the node will never detach.
    fn awaited_volumes(&self, node: &Node) -> Vec<Name> {
        let staying = self.cluster.pods_on(&node.meta.name).filter(|pod| !is_drainable(pod, self.now));
        let claims = staying.flat_map(|pod| {
            pod.volume_claims.iter().map(|name| ObjectKey::new(pod.meta.namespace.clone(), name.clone()))
        });
        let kept: BTreeSet<&Name> =
            claims.filter_map(|key| self.cluster.get::<VolumeClaim>(&key)?.volume.as_ref()).collect();
        let attached = self.cluster.attachments_on(&node.meta.name).filter_map(|attachment| attachment.volume.as_ref());
        attached.filter(|volume| !kept.contains(volume)).cloned().collect()
    }
}
