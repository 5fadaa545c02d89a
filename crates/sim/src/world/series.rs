//! The cluster over time, in a bounded number of samples.

use tenon_model::{SignedDuration, Timestamp};

use super::Gauge;

/// When there would be more, neighbours merge.
const MOST_SAMPLES: usize = 600;

/// Stretches of equal length from the start. The last may be shorter.
#[derive(Debug)]
pub struct Series {
    start: Timestamp,
    step_millis: i64,
    recorded_millis: i64,
    samples: Vec<Sample>,
}

/// One stretch of time. Its figures are means, weighted by time, unless they say otherwise.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sample {
    pub seconds: f64,
    /// Dollars per hour.
    pub cost: f64,
    pub machines: f64,
    pub running: f64,
    /// The most at any moment, since a mean would hide a short wait in a long run.
    pub most_pending: i64,
    /// From the start of the run to the end of the stretch.
    pub evictions: u64,
    /// In the units of [`Gauge`].
    pub requested: [f64; 3],
    pub allocatable: [f64; 3],
}

impl Series {
    pub(super) fn new(start: Timestamp) -> Self {
        Self { start, step_millis: 1000, recorded_millis: 0, samples: Vec::new() }
    }

    pub fn step(&self) -> SignedDuration {
        SignedDuration::from_millis(self.step_millis)
    }

    pub fn samples(&self) -> &[Sample] {
        &self.samples
    }

    /// Records that the cluster has been in this state from the last call until `time`.
    pub(super) fn record(&mut self, time: Timestamp, gauge: &Gauge, evictions: u64) {
        let end = time.duration_since(self.start).as_millis() as i64;
        while end > self.step_millis * MOST_SAMPLES as i64 {
            self.step_millis *= 2;
            self.samples = self.samples.chunks(2).map(Sample::spanning).collect();
        }
        while self.recorded_millis < end {
            let index = self.recorded_millis / self.step_millis;
            let until = end.min((index + 1) * self.step_millis);
            let sample = Sample::of(gauge, evictions, (until - self.recorded_millis) as f64 / 1000.0);
            match self.samples.get_mut(index as usize) {
                Some(last) => *last = last.followed_by(&sample),
                None => self.samples.push(sample),
            }
            self.recorded_millis = until;
        }
    }
}

impl Sample {
    /// Consecutive stretches as one.
    pub fn spanning(samples: &[Self]) -> Self {
        samples.iter().fold(Self::default(), |whole, next| whole.followed_by(next))
    }

    fn of(gauge: &Gauge, evictions: u64, seconds: f64) -> Self {
        Self {
            seconds,
            cost: gauge.cost.dollars(),
            machines: gauge.machines as f64,
            running: gauge.running as f64,
            most_pending: gauge.pending,
            evictions,
            requested: gauge.requested.map(|amount| amount as f64),
            allocatable: gauge.allocatable.map(|amount| amount as f64),
        }
    }

    fn followed_by(&self, next: &Self) -> Self {
        let seconds = self.seconds + next.seconds;
        let mean = |own: f64, other: f64| own + (other - own) * (next.seconds / seconds);
        Self {
            seconds,
            cost: mean(self.cost, next.cost),
            machines: mean(self.machines, next.machines),
            running: mean(self.running, next.running),
            most_pending: self.most_pending.max(next.most_pending),
            evictions: next.evictions,
            requested: std::array::from_fn(|index| mean(self.requested[index], next.requested[index])),
            allocatable: std::array::from_fn(|index| mean(self.allocatable[index], next.allocatable[index])),
        }
    }
}
