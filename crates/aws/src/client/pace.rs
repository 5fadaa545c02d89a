//! Keeps each action within EC2's default request rates.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

/// For each action, when its bucket will be full again.
#[derive(Default)]
pub struct Pace(Mutex<BTreeMap<String, Instant>>);

impl Pace {
    /// Takes a turn, and returns how long to wait for it.
    pub fn take(&self, action: &str, now: Instant) -> Duration {
        let (burst, per_second) = if action.starts_with("Describe") { (50, 10) } else { (50, 5) };
        let each = Duration::from_secs(1) / per_second;
        let mut buckets = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let full_at = buckets.entry(action.into()).or_insert(now);
        *full_at = now.max(*full_at) + each;
        (*full_at - now).saturating_sub(each * burst)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_burst_each_action_waits_its_own_turn() {
        let (pace, now) = (Pace::default(), Instant::now());
        let waits: Vec<u128> = (0..52).map(|_| pace.take("CreateFleet", now).as_millis()).collect();
        assert_eq!(waits[49..], [0, 200, 400]);
        assert_eq!(pace.take("TerminateInstances", now), Duration::ZERO);
        assert_eq!(pace.take("CreateFleet", now + Duration::from_secs(1)), Duration::ZERO);
    }
}
