//! One node as it is filled with real pods, which may differ in size and zone from their class.

use super::classes::Model;
use super::knapsack::merged;
use super::tally::Tally;
use super::{Item, Lot};
use crate::axes;

pub struct Draft<'d> {
    pub offer: usize,
    pub free: Vec<i64>,
    pub value: f64,
    /// The part of `value` from pods that cannot use all of `twins`.
    pub pinned_value: f64,
    /// The items of the same kind.
    twins: &'d [Item<'d>],
    tally: Tally,
    pods: Vec<(usize, u32)>,
}

impl<'d> Draft<'d> {
    pub fn new(item: Item, twins: &'d [Item<'d>]) -> Self {
        let (tally, pods) = Default::default();
        Self { offer: item.offer, free: item.room.to_vec(), value: 0.0, pinned_value: 0.0, twins, tally, pods }
    }

    /// Takes up to `wanted` of the pods that are `left` in a class. One of its mean size is worth `value`.
    pub fn take_class(
        &mut self,
        lots: &[Lot],
        left: &mut [u32],
        model: &Model,
        class: usize,
        mut wanted: u32,
        value: f64,
    ) {
        let class = &model.classes[class];
        for &index in &class.lots {
            if left[index] == 0 {
                continue;
            }
            if wanted == 0 || !axes::fits(&class.least, &self.free) {
                return;
            }
            let (lot, count) = (&lots[index], self.take_lot(lots, left, index, wanted));
            if count > 0 {
                wanted -= count;
                let share =
                    model.bulk(lot.size.iter().map(|&size| size as f64)) / model.bulk(class.size.iter().copied());
                let value = value * share * f64::from(count);
                self.value += value;
                if !self.twins.iter().all(|twin| lot.mask.contains(twin.offer)) {
                    self.pinned_value += value;
                }
            }
        }
    }

    /// Returns how many it took.
    pub fn take_lot(&mut self, lots: &[Lot], left: &mut [u32], index: usize, wanted: u32) -> u32 {
        let lot = &lots[index];
        if !lot.mask.contains(self.offer) {
            return 0;
        }
        let fitting = axes::times(lot.size, &self.free).min(wanted).min(left[index]);
        let count = if fitting > 0 { fitting.min(self.tally.allowance(lot.rules)) } else { 0 };
        if count > 0 {
            left[index] -= count;
            axes::add(&mut self.free, lot.size, -i64::from(count));
            self.tally.add(lot.rules, count);
            self.pods.push((index, count));
        }
        count
    }

    /// Counts its pods as left again, since the node may not be bought, and returns them.
    pub fn release(self, left: &mut [u32]) -> Vec<(usize, u32)> {
        self.pods.iter().for_each(|&(lot, count)| left[lot] += count);
        merged(self.pods)
    }
}
