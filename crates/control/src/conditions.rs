//! Karpenter's conventions for status conditions.

use tenon_model::{Condition, ConditionStatus, Conditions, Meta, Timestamp};

pub const READY: &str = "Ready";

/// Edits an object's conditions, moving `lastTransitionTime` only when a status changes.
pub struct Editor<'a> {
    conditions: &'a mut Conditions,
    meta: &'a Meta,
    now: Timestamp,
}

impl<'a> Editor<'a> {
    pub fn new(conditions: &'a mut Conditions, meta: &'a Meta, now: Timestamp) -> Self {
        Self { conditions, meta, now }
    }

    pub fn set(&mut self, kind: &str, status: ConditionStatus, reason: &str, message: &str) {
        let mut condition = Condition {
            kind: kind.into(),
            status,
            reason: reason.into(),
            message: message.into(),
            since: Some(self.now),
            observed_generation: self.meta.generation,
        };
        match self.conditions.0.iter_mut().find(|held| *held.kind == *kind) {
            Some(held) => {
                condition.since = held.since.filter(|_| held.status == status).or(condition.since);
                *held = condition;
            }
            None => self.conditions.0.push(condition),
        }
    }

    pub fn remove(&mut self, kind: &str) {
        self.conditions.0.retain(|held| *held.kind != *kind);
    }

    pub fn set_true(&mut self, kind: &str) {
        self.set(kind, ConditionStatus::True, kind, "");
    }

    pub fn set_result(&mut self, kind: &str, result: Result<(), Failure>) {
        match result {
            Ok(()) => self.set_true(kind),
            Err(failure) => self.set(kind, ConditionStatus::False, &failure.reason, &failure.message),
        }
    }

    pub fn set_awaiting(&mut self, kind: &str) {
        self.set(kind, ConditionStatus::Unknown, "AwaitingReconciliation", "object is awaiting reconciliation");
    }

    /// Adds the conditions that are missing, as Unknown since the object's creation.
    pub fn start(&mut self, kinds: &[&str]) {
        let created = self.meta.created.unwrap_or(self.now);
        for kind in kinds {
            if self.conditions.get(kind).is_none() {
                Editor::new(self.conditions, self.meta, created).set_awaiting(kind);
            }
        }
    }

    /// Derives `Ready` from its prerequisites, and marks them as observed at the current generation.
    pub fn sum_up(&mut self, prerequisites: &[&str]) {
        let mut offenders = Vec::new();
        let mut failed = false;
        for condition in self.conditions.0.iter_mut().filter(|held| prerequisites.contains(&&*held.kind)) {
            condition.observed_generation = self.meta.generation;
            failed |= condition.status == ConditionStatus::False;
            if condition.status != ConditionStatus::True {
                offenders.push(format!("{}={}", condition.kind, condition.status.as_str()));
            }
        }
        offenders.sort();
        match (offenders.is_empty(), failed) {
            (true, _) => self.set_true(READY),
            (false, true) => self.set(READY, ConditionStatus::False, "UnhealthyDependents", &offenders.join(", ")),
            (false, false) => self.set(READY, ConditionStatus::Unknown, "ReconcilingDependents", &offenders.join(", ")),
        }
    }
}

/// Why a condition is not True.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub reason: String,
    pub message: String,
}

impl Failure {
    pub fn new(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { reason: reason.into(), message: message.into() }
    }
}

/// When the condition took its present status.
pub fn since(conditions: &Conditions, kind: &str) -> Option<Timestamp> {
    conditions.get(kind)?.since
}
