//! When to look for nodes to remove: only after a change, and less often in a large cluster or while nothing is found.

use tenon_model::{Kind, Name, SignedDuration, Timestamp};

use super::Reason;
use crate::Control;
use crate::agenda::{Backoff, Task, after};

/// Changes come in bursts.
const SETTLE: SignedDuration = SignedDuration::from_secs(1);
/// A search takes time in step with the pods, so the share of time spent searching is the same in any cluster.
const REST_PER_POD: SignedDuration = SignedDuration::from_millis(5);
const LONGEST_FIRST_REST: SignedDuration = SignedDuration::from_mins(1);
/// How many times longer the rest gets while searches find nothing.
const LONGEST_REST_FACTOR: i32 = 10;
/// The workload counts as changed once one pod in this many has left.
const UPHEAVAL: usize = 20;
const PAUSE: Backoff = Backoff { first: SignedDuration::from_mins(5), longest: SignedDuration::from_mins(10) };
const STRIKES_TO_STOP: u32 = 3;

#[derive(Default)]
pub struct Pace {
    wanted: Option<Timestamp>,
    last: Timestamp,
    fruitless: u32,
    /// [`super::Disruptor::departures`] at the last look.
    departures: usize,
}

/// How often a pool's moves have ended with pods that needed a new node after all.
#[derive(Default)]
pub struct Strikes {
    count: u32,
    paused_until: Timestamp,
    /// [`super::Disruptor::departures`] at the last strike.
    departures: usize,
}

impl Control {
    /// After a change that may let a node go.
    pub(crate) fn reconsider_disruption(&mut self) {
        Reason::ALL.into_iter().for_each(|reason| self.look_again(reason, self.now));
        self.nudge_commands();
    }

    /// After a change that is likely to.
    pub(crate) fn hasten_disruption(&mut self) {
        Reason::ALL.into_iter().for_each(|reason| self.hasten(reason));
        self.nudge_commands();
    }

    pub(crate) fn note_departure(&mut self) {
        self.disruptor.departures += 1;
        self.disruptor.wear.changed_at = self.now;
    }

    /// An edit to the pool may have mended what made its moves miss.
    pub(crate) fn forgive_strikes(&mut self, pool: &Name) {
        self.disruptor.strikes.remove(pool);
    }

    pub(super) fn hasten(&mut self, reason: Reason) {
        self.disruptor.paces[reason as usize].fruitless = 0;
        self.look_again(reason, self.now);
    }

    /// Asks for a look at what changes at the given time.
    pub(crate) fn look_again(&mut self, reason: Reason, at: Timestamp) {
        let has_subjects = match reason {
            Reason::Empty => !self.disruptor.empty.is_empty(),
            Reason::Drifted => !self.disruptor.drifted.is_empty(),
            Reason::Underutilized => true,
        };
        if has_subjects {
            let (pace, at) = (&mut self.disruptor.paces[reason as usize], at.max(after(self.now, SETTLE)));
            pace.wanted = Some(pace.wanted.map_or(at, |wanted| wanted.min(at)));
            self.next_look(reason).into_iter().for_each(|at| self.agenda.wake_at(Task::Disrupt, at));
        }
    }

    /// Whether it is time to look. If so, the look counts as fruitless until [`Control::hasten`] says otherwise.
    pub(crate) fn take_turn(&mut self, reason: Reason) -> bool {
        let is_due = self.next_look(reason).is_some_and(|at| self.is_due(at));
        if is_due {
            let (fruitless, departures) = (self.fruitless(reason).saturating_add(1), self.disruptor.departures);
            self.disruptor.paces[reason as usize] = Pace { wanted: None, last: self.now, fruitless, departures };
        }
        is_due
    }

    /// Pauses consolidation in a pool. If it keeps missing, the pause lasts until the workload changes.
    pub(super) fn strike(&mut self, pool: &Name) {
        let earlier = self.disruptor.strikes.get(pool).filter(|strikes| !self.has_changed_since(strikes.departures));
        let count = earlier.map_or(0, |strikes| strikes.count) + 1;
        let strikes =
            Strikes { count, paused_until: after(self.now, PAUSE.after(count)), departures: self.disruptor.departures };
        self.disruptor.strikes.insert(pool.clone(), strikes);
    }

    pub(super) fn paused_until(&self, pool: &Name) -> Option<Timestamp> {
        let strikes = self.disruptor.strikes.get(pool)?;
        let is_stopped = strikes.count >= STRIKES_TO_STOP && !self.has_changed_since(strikes.departures);
        Some(if is_stopped { Timestamp::MAX } else { strikes.paused_until }).filter(|until| self.now < *until)
    }

    fn next_look(&self, reason: Reason) -> Option<Timestamp> {
        let pace = &self.disruptor.paces[reason as usize];
        let pods = self.cluster.store.count(Kind::Pod).try_into().unwrap_or(i32::MAX);
        let first = REST_PER_POD.saturating_mul(pods).clamp(SETTLE, LONGEST_FIRST_REST);
        let rest = match reason {
            Reason::Empty => first / LONGEST_REST_FACTOR,
            _ => Backoff { first, longest: first * LONGEST_REST_FACTOR }.after(self.fruitless(reason)),
        };
        Some(pace.wanted?.max(after(pace.last, rest)))
    }

    fn fruitless(&self, reason: Reason) -> u32 {
        let pace = &self.disruptor.paces[reason as usize];
        if self.has_changed_since(pace.departures) { 0 } else { pace.fruitless }
    }

    fn has_changed_since(&self, departures: usize) -> bool {
        self.disruptor.departures - departures > self.cluster.store.count(Kind::Pod) / UPHEAVAL
    }
}
