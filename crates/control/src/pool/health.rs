//! Whether a pool's launches turn into nodes, and the breaker that stops a pool whose launches do not.

use std::collections::VecDeque;

use tenon_model::{SignedDuration, Timestamp};

use crate::agenda::{Backoff, after};
use crate::conditions::Failure;

const REMEMBERED_OUTCOMES: usize = 4;
const FAILURES_TO_TRIP: u32 = 2;
const PAUSE: Backoff = Backoff { first: SignedDuration::from_mins(1), longest: SignedDuration::from_mins(30) };

/// The last few registrations, which decide the condition `NodeRegistrationHealthy`.
#[derive(Default)]
pub struct Registrations {
    failed: VecDeque<bool>,
    pub verdict: Option<Result<(), Failure>>,
}

impl Registrations {
    pub fn record(&mut self, outcome: Result<(), Failure>) {
        self.failed.push_front(outcome.is_err());
        self.failed.truncate(REMEMBERED_OUTCOMES);
        let unhealthy = self.failed.iter().filter(|failed| **failed).count() >= 2;
        if outcome.is_err() == unhealthy {
            self.verdict = Some(outcome);
        }
    }
}

/// Pauses a pool after repeated failures, and then lets it try one claim at a time until one succeeds.
#[derive(Default)]
pub struct Breaker {
    failures: u32,
    pauses: u32,
    paused_until: Option<Timestamp>,
    pub cause: String,
}

impl Breaker {
    pub fn fail(&mut self, now: Timestamp, cause: &str) {
        self.failures += 1;
        if self.failures >= FAILURES_TO_TRIP {
            self.trip(now, cause);
        }
    }

    /// Claims that fail together count as one pause.
    pub fn trip(&mut self, now: Timestamp, cause: &str) {
        if self.paused_until(now).is_none() {
            self.pauses += 1;
            self.paused_until = Some(after(now, PAUSE.after(self.pauses)));
            self.cause = cause.into();
        }
    }

    pub fn is_tripped(&self) -> bool {
        self.pauses > 0
    }

    pub fn paused_until(&self, now: Timestamp) -> Option<Timestamp> {
        self.paused_until.filter(|until| now < *until)
    }
}
