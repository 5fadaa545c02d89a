//! What has happened, for a driver that keeps metrics. Without one, nothing here is done.
//!
//! Most facts are read off changes to objects, not off replies to writes, so a lost reply loses none.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_model::{
    Condition, ConditionStatus, Conditions, ConsolidationPolicy, HourlyPrice, Name, Node, NodeClaim, Object, Pod,
    PodPhase, SignedDuration,
};

use crate::agenda::Task;
use crate::cloud::CloudReply;
use crate::cluster::Stored;
use crate::lifecycle::FINALIZER;
use crate::outbox::{Operation, transition};
use crate::protocol::{Notice, Outcome, Severity, WriteError};
use crate::store::Delta;
use crate::{Control, DisruptionReason};

/// The kubelet's conditions, and those of EKS's node monitoring agent.
const NODE_CONDITIONS: [&str; 10] = [
    "AcceleratedHardwareReady",
    "ContainerRuntimeReady",
    "DiskPressure",
    "KernelReady",
    "MemoryPressure",
    "NetworkUnavailable",
    "NetworkingReady",
    "PIDPressure",
    "Ready",
    "StorageReady",
];

#[derive(Clone, Debug)]
pub enum Fact {
    /// By Tenon: for pods or replicas, or else as a replacement.
    ClaimCreated(Arc<NodeClaim>, Option<DisruptionReason>),
    ClaimRegistered(Arc<NodeClaim>),
    /// Tenon has deleted it. `policy` is its pool's, if it was consolidated.
    ClaimDisrupted {
        claim: Arc<NodeClaim>,
        reason: &'static str,
        policy: Option<ConsolidationPolicy>,
    },
    ClaimTerminated(Arc<NodeClaim>),
    NodeTerminated(Arc<Node>),
    /// From its creation.
    PodBound(SignedDuration),
    /// From its creation until it was first Ready.
    PodStarted(SignedDuration),
    /// A condition of a claim, node or pool has appeared, or changed its status.
    Transition {
        object: Object,
        from: Option<Condition>,
        to: Condition,
    },
    /// A claim, node or pool is gone.
    Gone(Object),
    Decided(Decision),
    RolledBack(Decision),
    /// A move has passed the point of rolling back.
    Saved(DisruptionReason, HourlyPrice),
}

/// A voluntary disruption, in numbers of nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decision {
    pub reason: DisruptionReason,
    pub removed: usize,
    pub replacements: usize,
}

/// Of one controller's tasks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Runs {
    pub succeeded: u64,
    /// Those whose write or cloud request failed. Conflicts, and evictions that must wait, are routine.
    pub failed: u64,
}

#[derive(Default)]
pub struct Recorder {
    facts: Vec<Fact>,
    pub runs: BTreeMap<&'static str, Runs>,
    /// The controller whose task is running, or being answered.
    speaker: Option<&'static str>,
    /// The UIDs of pods that were seen to leave `Pending`, and have yet to be Ready.
    starting: BTreeSet<Name>,
}

impl Control {
    /// The facts since the last call. They are kept from the first call on.
    pub fn take_facts(&mut self) -> Vec<Fact> {
        std::mem::take(&mut self.recorder.get_or_insert_default().facts)
    }

    pub(crate) fn note(&mut self, fact: impl FnOnce(&Self) -> Fact) {
        let fact = self.recorder.is_some().then(|| fact(self));
        if let Some(recorder) = &mut self.recorder {
            recorder.facts.extend(fact);
        }
    }

    pub(crate) fn speaker(&self) -> Option<&'static str> {
        self.recorder.as_ref()?.speaker
    }

    pub(crate) fn speak_for(&mut self, task: Option<&Task>) {
        if let Some(recorder) = &mut self.recorder {
            recorder.speaker = task.map(Task::controller);
        }
    }

    /// A run that has sent an operation is counted with its outcome.
    pub(crate) fn note_run(&mut self, task: &Task) {
        if let Some(recorder) = self.recorder.as_mut().filter(|_| !self.agenda.is_busy(task)) {
            recorder.runs.entry(task.controller()).or_default().succeeded += 1;
        }
    }

    pub(crate) fn note_outcome(&mut self, operation: &Operation, outcome: &Outcome) {
        let task = match operation {
            Operation::Write(task, ..) | Operation::Cloud(task, _) => task,
            Operation::Tolerate(..) | Operation::Solve => &Task::Provision,
            Operation::Inquire => &Task::Disrupt,
        };
        self.speak_for(Some(task));
        let has_failed = matches!(
            outcome,
            Outcome::Written(Err(WriteError::Refused(_) | WriteError::Unknown(_)))
                | Outcome::Cloud(CloudReply::Failed(_))
        );
        if let Some(recorder) = &mut self.recorder {
            let runs = recorder.runs.entry(task.controller()).or_default();
            *(if has_failed { &mut runs.failed } else { &mut runs.succeeded }) += 1;
        }
    }

    /// Must come before the change is acted on, which forgets why a claim was ordered or condemned.
    pub(crate) fn note_change(&mut self, delta: &Delta) {
        let Some(object) = delta.new.as_ref().or(delta.old.as_ref()).filter(|_| self.recorder.is_some()) else {
            return;
        };
        let is_observed = match object {
            Object::Pod(pod) => return self.note_pod(pod, delta),
            Object::NodeClaim(claim) if self.settings.serves(claim) => {
                self.note_claim(claim, delta);
                true
            }
            Object::Node(node) => {
                if delta.new.is_none() && self.settings.manages(&node.meta.labels) {
                    self.note(|_| Fact::NodeTerminated(node.clone()));
                }
                self.observes_node(node)
            }
            Object::NodePool(pool) => self.observes_pool(pool),
            _ => false,
        };
        if is_observed && self.settings.observes_state {
            self.note_state(object, delta);
        }
    }

    fn note_claim(&mut self, claim: &Arc<NodeClaim>, delta: &Delta) {
        let (name, old) = (&claim.meta.name, delta.old.as_ref().and_then(NodeClaim::within));
        let Some(old) = old else {
            if self.provisioner.has_ordered(name) {
                self.note(|control| Fact::ClaimCreated(claim.clone(), control.disruptor.ordered_for(name)));
            }
            return;
        };
        if claim.is_registered() && !old.is_registered() {
            self.note(|_| Fact::ClaimRegistered(claim.clone()));
        }
        if !old.meta.is_deleting() && (claim.meta.is_deleting() || delta.new.is_none()) {
            let verdict = self.machines.get(name).and_then(|machine| machine.condemned_for());
            let voluntary = DisruptionReason::of(claim).filter(|_| verdict.is_none());
            let pool =
                self.cluster.pool_of(claim).filter(|_| voluntary.is_some_and(|own| own != DisruptionReason::Drifted));
            let policy = pool.map(|pool| pool.disruption.policy);
            if let Some(reason) = verdict.or(voluntary.map(DisruptionReason::lowercase)) {
                self.note(|_| Fact::ClaimDisrupted { claim: claim.clone(), reason, policy });
            }
        }
        if delta.new.is_none() {
            self.note(|_| Fact::ClaimTerminated(claim.clone()));
        }
    }

    fn note_pod(&mut self, pod: &Pod, delta: &Delta) {
        let Some(recorder) = self.recorder.as_mut().filter(|_| self.settings.observes_state) else { return };
        let Some((old, created)) = delta.old.as_ref().and_then(Pod::within).zip(pod.meta.created) else { return };
        let age = self.now.duration_since(created);
        if old.node.is_none() && pod.node.is_some() {
            recorder.facts.push(Fact::PodBound(age));
        }
        let was_starting = recorder.starting.remove(&pod.meta.uid) || old.status.phase == PodPhase::Pending;
        if !was_starting || delta.new.is_none() || pod.is_terminal() || pod.status.phase == PodPhase::Pending {
            return;
        }
        match pod.status.ready {
            Some(true) => recorder.facts.push(Fact::PodStarted(age)),
            _ => _ = recorder.starting.insert(pod.meta.uid.clone()),
        }
    }

    fn note_state(&mut self, object: &Object, delta: &Delta) {
        let (kind, meta, none) = (object.kind(), object.meta(), Conditions::default());
        let [before, after] =
            [&delta.old, &delta.new].map(|side| side.as_ref().and_then(Object::conditions).unwrap_or(&none));
        for to in &after.0 {
            let from = before.get(&to.kind);
            if from.map_or(ConditionStatus::Unknown, |from| from.status) != to.status {
                self.note(|_| Fact::Transition { object: object.clone(), from: from.cloned(), to: to.clone() });
            }
        }
        if delta.new.is_none() {
            self.note(|_| Fact::Gone(object.clone()));
        }
        // The controllers announce their own writes. These are the changes that others make.
        if let Object::Node(_) = object {
            let known = NODE_CONDITIONS
                .into_iter()
                .filter(|name| before.get(name).is_some() || (*name == "Ready" && delta.old.is_some()));
            known.filter_map(|name| transition(name, before, after)).for_each(|own| self.say(own.about(kind, meta)));
        }
        let held = delta.old.iter().flat_map(|old| &old.meta().finalizers);
        let is_kept = |finalizer: &Name| delta.new.is_some() && meta.finalizers.contains(finalizer);
        for finalizer in held.filter(|finalizer| ***finalizer != *FINALIZER && !is_kept(finalizer)) {
            let notice = Notice::new(Severity::Debug, format!("Finalized {finalizer}"));
            self.say(notice.about(kind, meta).event("Finalized"));
        }
    }
}
