//! Decides which request goes next, and when.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use crate::pace::{Pace, RateLimit};

/// In order of urgency: a node never waits behind a thousand pods, nor a pod behind events.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Lane {
    Nodes,
    /// The time of a node's last pod event, which a large rollout changes on every claim at once.
    Upkeep,
    Pods,
    Events,
}

/// Queues in front of a token bucket.
pub(crate) struct Outbox<T> {
    lanes: [VecDeque<T>; 4],
    pace: Pace,
}

impl<T> Outbox<T> {
    pub fn new(limit: RateLimit, now: Instant) -> Self {
        Self { lanes: Default::default(), pace: Pace::new(limit, now) }
    }

    pub fn lane(&mut self, lane: Lane) -> &mut VecDeque<T> {
        &mut self.lanes[lane as usize]
    }

    /// How long until [`Outbox::pop`] has something, or `None` if nothing is queued.
    pub fn wait(&self, now: Instant) -> Option<Duration> {
        let queued = self.lanes.iter().any(|lane| !lane.is_empty());
        queued.then(|| self.pace.wait(now))
    }

    pub fn pop(&mut self, now: Instant) -> Option<T> {
        if !self.wait(now)?.is_zero() {
            return None;
        }
        self.pace.spend(now);
        self.lanes.iter_mut().find_map(VecDeque::pop_front)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sends_a_burst_and_then_keeps_to_the_rate() {
        let start = Instant::now();
        let mut outbox = Outbox::new(RateLimit { per_second: 10, burst: 3 }, start);
        outbox.lane(Lane::Pods).extend(0..100);
        let mut sent_at = |millis| std::iter::from_fn(|| outbox.pop(start + Duration::from_millis(millis))).count();
        assert_eq!([0, 99, 100, 300, 60_000].map(&mut sent_at), [3, 0, 1, 2, 3]);
    }

    #[test]
    fn urgent_lanes_overtake() {
        let now = Instant::now();
        let mut outbox = Outbox::new(RateLimit { per_second: 1, burst: 9 }, now);
        for (lane, name) in [(Lane::Events, "event"), (Lane::Pods, "pod"), (Lane::Nodes, "node")] {
            outbox.lane(lane).push_back(name);
        }
        assert_eq!(std::iter::from_fn(|| outbox.pop(now)).collect::<Vec<_>>(), ["node", "pod", "event"]);
    }
}
