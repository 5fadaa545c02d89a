//! Sends effects, and takes in their outcomes.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use tenon_model::{Conditions, Kind, Meta, Name, Object, SignedDuration};

use crate::Control;
use crate::agenda::{Task, after};
use crate::cloud::CloudRequest;
use crate::protocol::{Edit, Effect, Notice, OpId, Outcome, Severity, Target, Write, WriteError};

/// The conditions whose transitions are announced as events.
const ANNOUNCED: [&str; 11] = [
    "ConsistentStateFound",
    "Drained",
    "Initialized",
    "InstanceTerminating",
    "Launched",
    "NodeClassReady",
    "NodeRegistrationHealthy",
    "Ready",
    "Registered",
    "ValidationSucceeded",
    "VolumesDetached",
];

/// What an outcome will be the answer to.
pub enum Operation {
    /// The notices are given once the write has succeeded.
    Write(Task, Write, Vec<Notice>),
    Tolerate(Target, Name),
    Cloud(Task, CloudRequest),
    Solve,
    Inquire,
}

#[derive(Default)]
pub struct Outbox {
    effects: VecDeque<(OpId, Effect)>,
    in_flight: BTreeMap<OpId, Operation>,
    issued: u64,
}

impl Outbox {
    pub fn push(&mut self, effect: Effect) -> OpId {
        self.issued += 1;
        self.effects.push_back((OpId(self.issued), effect));
        OpId(self.issued)
    }

    pub fn send(&mut self, effect: Effect, operation: Operation) {
        let id = self.push(effect);
        self.in_flight.insert(id, operation);
    }

    pub fn pop(&mut self) -> Option<(OpId, Effect)> {
        self.effects.pop_front()
    }

    /// A launch counts, because the next leader would repeat one that its claim does not record.
    pub fn is_writing(&self) -> bool {
        let is_write =
            |own: &Operation| matches!(own, Operation::Write(..) | Operation::Cloud(_, CloudRequest::Launch { .. }));
        self.in_flight.values().any(is_write)
    }
}

/// A task has sent an operation, or must wait: it ends its run here, and is woken when there is more to do.
pub struct Pending;

/// One step of a task. `Ok` means that nothing was left to do, so the next step may follow.
pub type Step<T = ()> = Result<T, Pending>;

impl<T: PartialEq> Edit<T> {
    /// `None` if nothing changes.
    pub(crate) fn between(before: &Arc<T>, after: T) -> Option<Self> {
        (**before != after).then(|| Self { before: before.clone(), after: Arc::new(after) })
    }
}

impl Write {
    /// The object as the write means to leave it, if it is an edit.
    fn edited(&self) -> Option<Object> {
        match self {
            Self::EditClaim(edit) | Self::EditClaimStatus(edit) => Some(Object::NodeClaim(edit.after.clone())),
            Self::EditOverlayStatus(edit) => Some(Object::NodeOverlay(edit.after.clone())),
            Self::EditBufferStatus(edit) => Some(Object::CapacityBuffer(edit.after.clone())),
            Self::EditNode(edit) => Some(Object::Node(edit.after.clone())),
            Self::EditPool(edit) | Self::EditPoolStatus(edit) => Some(Object::NodePool(edit.after.clone())),
            Self::CreateClaim(_)
            | Self::CreateNode(_)
            | Self::Tolerate { .. }
            | Self::Surge { .. }
            | Self::Evict(_)
            | Self::Delete { .. } => None,
        }
    }

    fn transitions(&self) -> Vec<Notice> {
        match self {
            Self::EditClaimStatus(Edit { before, after }) => {
                transitions(Kind::NodeClaim, &after.meta, &before.status.conditions, &after.status.conditions)
            }
            Self::EditPoolStatus(Edit { before, after }) => {
                transitions(Kind::NodePool, &after.meta, &before.status.conditions, &after.status.conditions)
            }
            _ => Vec::new(),
        }
    }
}

fn transitions(kind: Kind, meta: &Meta, before: &Conditions, after: &Conditions) -> Vec<Notice> {
    let announce = |name: &'static str| {
        // It appears on every claim, and is news only when it changes.
        let is_first = name == "ConsistentStateFound" && before.get(name).is_none();
        Some(transition(name, before, after).filter(|_| !is_first)?.about(kind, meta))
    };
    ANNOUNCED.into_iter().filter_map(announce).collect()
}

/// The event for a condition whose status has changed.
pub fn transition(name: &'static str, before: &Conditions, after: &Conditions) -> Option<Notice> {
    let new = after.get(name)?;
    let old = before.get(name).map_or("Unknown", |old| old.status.as_str());
    let status = new.status.as_str();
    let message = || format!("{name} went from {old} to {status} ({}) {}", new.reason, new.message);
    (old != status).then(|| Notice::new(Severity::Debug, message().trim_end()).event(name))
}

impl Control {
    /// Sends a write on behalf of the running task.
    pub(crate) fn write<T>(&mut self, write: Write, notices: impl IntoIterator<Item = Notice>) -> Step<T> {
        let operation = Operation::Write(self.task.clone(), write.clone(), notices.into_iter().collect());
        self.agenda.begin_operation(self.task.clone());
        self.outbox.send(Effect::Write(write), operation);
        Err(Pending)
    }

    /// Sends an edit, unless it would change nothing.
    pub(crate) fn edit<T: PartialEq>(&mut self, how: fn(Edit<T>) -> Write, before: &Arc<T>, after: T) -> Step {
        Edit::between(before, after).map_or(Ok(()), |edit| self.write(how(edit), None))
    }

    /// Deletes a claim or a node, but not on the strength of a list that is still being read.
    pub(crate) fn delete(&mut self, kind: Kind, meta: &Meta, notices: impl IntoIterator<Item = Notice>) -> Step {
        self.await_lists()?;
        self.write(Write::Delete { target: Target::of(kind, meta), grace_seconds: None }, notices)
    }

    pub(crate) fn ask_cloud<T>(&mut self, request: CloudRequest) -> Step<T> {
        self.agenda.begin_operation(self.task.clone());
        self.outbox.send(Effect::Cloud(request.clone()), Operation::Cloud(self.task.clone(), request));
        Err(Pending)
    }

    pub(crate) fn finish_operation(&mut self, id: OpId, outcome: Outcome) {
        let Some(operation) = self.outbox.in_flight.remove(&id) else { return };
        self.note_outcome(&operation, &outcome);
        match (operation, outcome) {
            (Operation::Write(task, write, notices), Outcome::Written(Ok(reply))) => {
                self.agenda.succeed(task);
                if let Write::Delete { target: Target { kind: Kind::NodeClaim, key, .. }, .. } = &write {
                    self.log_deletion(&key.name, &notices);
                }
                self.record_write(&write, reply);
                let transitions = if self.settings.observes_state { write.transitions() } else { Vec::new() };
                transitions.into_iter().chain(notices).for_each(|notice| self.say(notice));
            }
            (Operation::Write(task, write, _), Outcome::Written(Err(error))) => self.write_failed(task, &write, &error),
            (Operation::Tolerate(pod, claim), Outcome::Written(result)) => {
                self.toleration_answered(&pod, &claim, result)
            }
            (Operation::Cloud(task, request), Outcome::Cloud(reply)) => {
                self.agenda.succeed(task.clone());
                match task {
                    Task::Claim(name) => self.cloud_answered(&name, &request, reply),
                    _ => self.collector_answered(reply),
                }
            }
            (Operation::Solve, Outcome::Solved(plan)) => self.solved(plan),
            (Operation::Inquire, Outcome::Found(findings)) => self.inquiry_answered(findings),
            (_, outcome) => unreachable!("{id:?} was answered with the wrong kind of outcome: {outcome:?}"),
        }
    }

    fn record_write(&mut self, write: &Write, reply: Option<Object>) {
        let written = match write {
            Write::CreateClaim(claim) => return self.claim_created(&claim.meta.name, reply),
            Write::Surge { pod, .. } => return self.surge_answered(pod, None),
            Write::Evict(target) => self.as_deleted(target, None),
            Write::Delete { target, grace_seconds } => {
                if self.cluster.pod(&target.key).is_some_and(|pod| pod.meta.uid == target.uid) {
                    self.force_deleted.insert(target.uid.clone());
                }
                self.as_deleted(target, *grace_seconds)
                    .map(|assumed| reply.filter(|own| own.meta().is_deleting()).unwrap_or(assumed))
            }
            _ => reply.or_else(|| write.edited()),
        };
        let delta = written.and_then(|object| self.cluster.store.overlay(object));
        self.take_in(delta);
    }

    /// The object as the watch will show it, now that its deletion has been accepted.
    fn as_deleted(&self, target: &Target, grace_seconds: Option<u32>) -> Option<Object> {
        let mut object = self.cluster.store.get(target.kind, &target.key)?.clone();
        let grace = match (grace_seconds, &object) {
            (Some(seconds), _) => SignedDuration::from_secs(seconds.into()),
            (None, Object::Pod(pod)) => pod.shape.termination_grace,
            (None, _) => SignedDuration::ZERO,
        };
        let (meta, end) = (object.meta_mut(), after(self.now, grace));
        meta.deleted = Some(meta.deleted.map_or(end, |earlier| earlier.min(end)));
        (meta.uid == target.uid).then_some(object)
    }

    fn write_failed(&mut self, task: Task, write: &Write, error: &WriteError) {
        let edited = write.edited();
        let (severity, cause) = match error {
            WriteError::NotFound | WriteError::AlreadyExists | WriteError::Conflict => {
                let held = |sent: &Object| self.cluster.store.get(sent.kind(), &sent.meta().key()).map(Object::meta);
                let outdated = |sent: Object| held(&sent).is_none_or(|held| held.version != sent.meta().version);
                return match edited.is_some_and(outdated) {
                    true => self.agenda.succeed(task),
                    false => self.agenda.await_watch(task, self.now),
                };
            }
            WriteError::Refused(cause) => (Severity::Error, cause),
            WriteError::Throttled(cause) | WriteError::Unknown(cause) => (Severity::Warning, cause),
        };
        self.agenda.back_off(task, self.now);
        let object = match (write, error) {
            (Write::CreateClaim(claim), WriteError::Refused(_)) => return self.claim_refused(claim, cause),
            (Write::Surge { pod, .. }, WriteError::Refused(_)) => return self.surge_answered(pod, Some(cause)),
            (Write::Evict(pod), _) => return self.eviction_failed(pod, cause),
            (Write::Delete { target, .. }, _) => Some(target.clone()),
            _ => edited.map(|object| Target::of(object.kind(), object.meta())),
        };
        let notice = Notice::new(severity, "a write failed and will be retried").field("error", cause);
        self.say_once(Notice { object, ..notice });
    }
}
