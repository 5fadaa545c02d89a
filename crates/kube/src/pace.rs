//! Limits on how often something happens.

use std::time::Duration;

use tokio::time::{Instant, sleep};

/// How many requests may be sent.
#[derive(Clone, Copy, Debug)]
pub struct RateLimit {
    pub per_second: u32,
    pub burst: u32,
}

/// Waking up for one event costs more than handling it. So in a rush, a task lets them gather for up to 40 ms.
pub(crate) const WAKE_UPS: RateLimit = RateLimit { per_second: 25, burst: 50 };

/// A token bucket.
pub(crate) struct Pace {
    /// The time that one token takes to come back.
    interval: Duration,
    /// The time that all tokens but one take to come back.
    slack: Duration,
    /// When the bucket will be full again.
    full_at: Instant,
}

impl Pace {
    pub fn new(limit: RateLimit, now: Instant) -> Self {
        let interval = Duration::from_secs(1) / limit.per_second.max(1);
        Self { interval, slack: interval * limit.burst.saturating_sub(1), full_at: now }
    }

    /// How long until there is a token.
    pub fn wait(&self, now: Instant) -> Duration {
        self.full_at.saturating_duration_since(now).saturating_sub(self.slack)
    }

    pub fn spend(&mut self, now: Instant) {
        self.full_at = self.full_at.max(now) + self.interval;
    }

    /// Sleeps until there is a token, and spends it. Safe to cancel.
    pub async fn keep(&mut self) {
        let wait = self.wait(Instant::now());
        if !wait.is_zero() {
            sleep(wait).await;
        }
        self.spend(Instant::now());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_rush_waits_and_never_for_longer_than_one_token() {
        let mut now = Instant::now();
        let mut pace = Pace::new(WAKE_UPS, now);
        let mut waits_after = |gap| {
            now += Duration::from_millis(gap);
            let wait = pace.wait(now);
            now += wait;
            pace.spend(now);
            wait.as_millis()
        };
        assert_eq!([40; 200].map(&mut waits_after), [0; 200]);
        assert_eq!([0; 49].map(&mut waits_after), [0; 49]);
        assert_eq!([0; 200].map(&mut waits_after), [40; 200]);
        assert_eq!([2000, 0, 0].map(&mut waits_after), [0; 3]);
    }
}
