//! What needs reconciling, and when.

use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{Name, ObjectKey, SignedDuration, Timestamp};

/// A unit of reconciliation. Tasks that are due together run in this order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Task {
    /// First, so that a claim finds the pods whose seats it restores.
    Buffer(ObjectKey),
    /// A claim together with its node.
    Claim(Name),
    /// A node that no claim answers for.
    Node(Name),
    /// Before anything is bought for the pods of a command that has failed.
    Commands,
    Provision,
    Surge(ObjectKey),
    Evict(ObjectKey),
    ForceDelete(ObjectKey),
    Pool(Name),
    Overlays,
    CollectInstances,
    Tolerations,
    /// Late, so that it is in no other task's way.
    Disrupt,
    Reminders,
}

impl Task {
    /// The controller of Karpenter's that does this work, for logs and metrics.
    pub fn controller(&self) -> &'static str {
        match self {
            Self::Buffer(_) => "capacitybuffer",
            Self::Claim(_) => "nodeclaim.lifecycle",
            Self::Node(_) => "node.termination",
            Self::Commands | Self::Surge(_) => "disruption.queue",
            Self::Provision | Self::Tolerations | Self::Reminders => "provisioner",
            Self::Evict(_) | Self::ForceDelete(_) => "eviction-queue",
            Self::Pool(_) => "nodepool",
            Self::Overlays => "nodeoverlay",
            Self::CollectInstances => "instance.garbagecollection",
            Self::Disrupt => "disruption",
        }
    }
}

/// A delay that doubles with each failure.
#[derive(Clone, Copy)]
pub struct Backoff {
    pub first: SignedDuration,
    pub longest: SignedDuration,
}

impl Backoff {
    const WRITES: Self = Self { first: SignedDuration::from_millis(100), longest: SignedDuration::from_secs(10) };

    /// How long to wait after this many failures in a row.
    pub fn after(self, failures: u32) -> SignedDuration {
        self.first.saturating_mul(1 << failures.saturating_sub(1).min(20)).min(self.longest)
    }
}

/// `start + delay`, or the end of the calendar.
pub fn after(start: Timestamp, delay: SignedDuration) -> Timestamp {
    start.checked_add(delay).unwrap_or(Timestamp::MAX)
}

/// A task has at most one operation in flight, and runs again when that is answered. Running it clears its timer, so
/// each run asks anew for the wake-ups that it needs.
#[derive(Default)]
pub struct Agenda {
    dirty: BTreeSet<Task>,
    busy: BTreeSet<Task>,
    /// Tasks that ignore changes until their timers fire.
    resting: BTreeSet<Task>,
    /// Tasks that wait for a list to finish.
    parked: BTreeSet<Task>,
    failures: BTreeMap<Task, u32>,
    timers: BTreeSet<(Timestamp, Task)>,
    timer_of: BTreeMap<Task, Timestamp>,
}

impl Agenda {
    pub fn wake(&mut self, task: Task) {
        if !self.busy.contains(&task) && !self.resting.contains(&task) {
            self.dirty.insert(task);
        }
    }

    /// The earliest request wins.
    pub fn wake_at(&mut self, task: Task, at: Timestamp) {
        if self.timer_of.get(&task).is_none_or(|set| at < *set) && !self.resting.contains(&task) {
            self.clear_timer(&task);
            self.timer_of.insert(task.clone(), at);
            self.timers.insert((at, task));
        }
    }

    pub fn park(&mut self, task: Task) {
        self.parked.insert(task);
    }

    pub fn unpark_all(&mut self) {
        std::mem::take(&mut self.parked).into_iter().for_each(|task| self.wake(task));
    }

    pub fn next(&mut self, now: Timestamp) -> Option<Task> {
        while let Some((_, task)) = self.timers.first().filter(|(at, _)| *at <= now).cloned() {
            self.clear_timer(&task);
            self.resting.remove(&task);
            self.wake(task);
        }
        let task = self.dirty.pop_first()?;
        self.clear_timer(&task);
        Some(task)
    }

    pub fn next_wake(&self, now: Timestamp) -> Option<Timestamp> {
        if self.dirty.is_empty() { self.timers.first().map(|(at, _)| *at) } else { Some(now) }
    }

    pub fn begin_operation(&mut self, task: Task) {
        self.dirty.remove(&task);
        self.busy.insert(task);
    }

    pub fn is_busy(&self, task: &Task) -> bool {
        self.busy.contains(task)
    }

    /// Forgets the failures of a task that has just run and found nothing left to try.
    pub fn settle(&mut self, task: &Task) {
        if !self.busy.contains(task) {
            self.failures.remove(task);
        }
    }

    pub fn succeed(&mut self, task: Task) {
        self.busy.remove(&task);
        self.failures.remove(&task);
        self.wake(task);
    }

    /// Retries after a backoff, or as soon as the watch brings a change.
    pub fn await_watch(&mut self, task: Task, now: Timestamp) {
        self.busy.remove(&task);
        let failures = self.failures.entry(task.clone()).or_default();
        *failures += 1;
        let retry = after(now, Backoff::WRITES.after(*failures));
        self.wake_at(task, retry);
    }

    /// Retries after a backoff, and no sooner.
    pub fn back_off(&mut self, task: Task, now: Timestamp) {
        self.clear_timer(&task);
        self.await_watch(task.clone(), now);
        self.resting.insert(task);
    }

    fn clear_timer(&mut self, task: &Task) {
        if let Some(at) = self.timer_of.remove(task) {
            self.timers.remove(&(at, task.clone()));
        }
    }
}
