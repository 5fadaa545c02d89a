//! Fills one node with the pods that are worth most. Greedy, so it may miss the best filling.

use super::classes::Class;
use super::tally::Tally;

/// How many pods of each class.
pub type Filling = Vec<(usize, u32)>;

struct Candidate {
    class: usize,
    value: f64,
    /// The value that steers the choice: `value` with some noise.
    appeal: f64,
    left: u32,
}

#[derive(Default)]
pub struct Knapsack {
    candidates: Vec<Candidate>,
    free: Vec<f64>,
    scarcity: Vec<f64>,
    random: u64,
    /// How many candidates have been weighed, in all.
    pub work: usize,
}

impl Knapsack {
    /// Fills `room` from the `usable` classes. `noise` is the share by which values are blurred, for variety.
    /// `weights` say how much each axis matters, and are corrected for the next filling of the same room.
    pub fn fill(
        &mut self,
        room: &[f64],
        weights: &mut [f64],
        usable: &[usize],
        classes: &[Class],
        values: &[f64],
        noise: f64,
    ) -> (f64, Filling) {
        self.candidates.clear();
        for &class in usable.iter().filter(|&&class| values[class] > 1e-9) {
            let appeal = values[class] * (1.0 + noise * self.next_random());
            self.candidates.push(Candidate { class, value: values[class], appeal, left: classes[class].cap });
        }
        self.free.clear();
        self.free.extend(room);
        let (mut tally, mut filling, mut value) = (Tally::default(), Filling::new(), 0.0);
        // The best filling seen: the steps that it shares with the greedy one, and its last step.
        let mut best = (0.0, 0, None);
        let mut midway = None;
        while let Some([next, last]) = self.weigh(classes, weights, &tally) {
            let closing = &self.candidates[last.0];
            if value + closing.value * f64::from(last.1) > best.0 {
                best = (value + closing.value * f64::from(last.1), filling.len(), Some((closing.class, last.1)));
            }
            // A third of what fits, so that the choice can turn as one resource runs short.
            let (chosen, count) = (&mut self.candidates[next.0], next.1);
            let class = &classes[chosen.class];
            chosen.left -= count;
            value += chosen.value * f64::from(count);
            self.free.iter_mut().zip(&class.size).for_each(|(free, size)| *free -= size * f64::from(count));
            if let Some(rules) = class.rules {
                tally.add(rules, count);
            }
            filling.push((chosen.class, count));
            let unused =
                self.free.iter().zip(room).zip(&*weights).map(|((free, room), weight)| weight * free / room.max(1.0));
            if midway.is_none() && unused.sum::<f64>() < 0.3 {
                midway = Some(self.free.clone());
            }
        }
        if let Some(free) = midway {
            reweigh(weights, room, &free);
        }
        filling.truncate(best.1);
        filling.extend(best.2);
        (best.0, merged(filling))
    }

    /// No filling of `room` is worth more than this, whatever the `weights` are.
    pub fn ceiling(
        &mut self,
        room: &[f64],
        weights: &[f64],
        usable: &[usize],
        classes: &[Class],
        values: &[f64],
    ) -> f64 {
        self.work += usable.len();
        self.scarcity.splice(.., weights.iter().zip(room).map(|(weight, room)| weight / room.max(1e-6)));
        let load =
            |class: usize| classes[class].size.iter().zip(&self.scarcity).map(|(size, rate)| size * rate).sum::<f64>();
        usable.iter().map(|&class| values[class] / load(class)).fold(0.0, f64::max)
    }

    /// Drops the candidates that no longer fit. Returns the one with most value for the scarce room that it takes, and
    /// the one that would add most if nothing followed it, each with a number of pods.
    fn weigh(&mut self, classes: &[Class], weights: &[f64], tally: &Tally) -> Option<[(usize, u32); 2]> {
        // The planner's hottest loop, which the compiler unrolls if it knows the number of axes.
        match self.free.len() {
            3 => self.weigh_on(3, classes, weights, tally),
            4 => self.weigh_on(4, classes, weights, tally),
            axes => self.weigh_on(axes, classes, weights, tally),
        }
    }

    #[inline(always)]
    fn weigh_on(
        &mut self,
        axes: usize,
        classes: &[Class],
        weights: &[f64],
        tally: &Tally,
    ) -> Option<[(usize, u32); 2]> {
        self.work += self.candidates.len();
        self.scarcity.clear();
        self.scarcity.extend(self.free.iter().map(|free| 1.0 / free.max(1e-6)));
        let (mut next, mut next_appeal, mut next_load) = ((0, 0), 0.0, 1.0);
        let (mut last, mut last_value) = ((0, 0), 0.0);
        let (scarcity, weights, mut index) = (&self.scarcity[..axes], &weights[..axes], 0);
        while let Some(candidate) = self.candidates.get_mut(index) {
            let class = &classes[candidate.class];
            let (mut load, mut peak) = (0.0, 1e-9);
            for ((size, scarcity), weight) in class.size[..axes].iter().zip(scarcity).zip(weights) {
                let share = size * scarcity;
                load += share * weight;
                peak = if share > peak { share } else { peak };
            }
            if let Some(rules) = class.rules {
                candidate.left = candidate.left.min(tally.allowance(rules));
            }
            if peak > 1.0 + 1e-12 || candidate.left == 0 {
                self.candidates.swap_remove(index);
                continue;
            }
            let fitting = || ((1.0 + 1e-12) / peak) as u32;
            if candidate.appeal * next_load > next_appeal * load {
                (next, next_appeal, next_load) =
                    ((index, (fitting() / 3).clamp(1, candidate.left)), candidate.appeal, load);
            }
            if candidate.value > last_value * peak {
                let count = fitting().min(candidate.left);
                if candidate.value * f64::from(count) > last_value {
                    (last, last_value) = ((index, count), candidate.value * f64::from(count));
                }
            }
            index += 1;
        }
        (next.1 > 0).then_some([next, last])
    }

    /// From 0 to 1. The sequence is always the same.
    fn next_random(&mut self) -> f64 {
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        f64::from((self.random >> 40) as u32) / f64::from(1 << 24)
    }
}

/// Shifts weight to the axes that had run shortest. The weights add up to one.
fn reweigh(weights: &mut [f64], room: &[f64], free: &[f64]) {
    for (weight, (room, free)) in weights.iter_mut().zip(room.iter().zip(free)) {
        *weight = if *room > 0.0 { weight.max(0.01) * (room / free.max(room / 16.0)).sqrt() } else { 0.0 };
    }
    let total: f64 = weights.iter().sum();
    weights.iter_mut().for_each(|weight| *weight /= total);
}

/// Equal weights for the axes of a room.
pub fn even_weights(room: &[f64]) -> Vec<f64> {
    vec![1.0 / room.len() as f64; room.len()]
}

/// Sorted, with one entry for each index.
pub fn merged(mut counts: Vec<(usize, u32)>) -> Vec<(usize, u32)> {
    counts.sort_unstable();
    counts.dedup_by(|later, first| {
        let same = later.0 == first.0;
        first.1 += if same { later.1 } else { 0 };
        same
    });
    counts
}
