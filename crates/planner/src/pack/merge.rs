//! Joins nodes wherever one holds their pods for no more money.

use super::knapsack::merged;
use super::{Bin, Item, Lot, cheapest_item};
use crate::axes;

/// How many of the following bins each one is tried with.
const NEIGHBOURS: usize = 8;
/// Cloud sizes go up in steps of two and three, so that three nodes may merge where no two do.
const LONGEST_RUN: usize = 4;

/// `quotas` is what the bins leave, and is kept so.
pub fn merge<'a>(mut bins: Vec<Bin<'a>>, items: &[Item<'a>], lots: &[Lot], quotas: &mut [i64]) -> Vec<Bin<'a>> {
    loop {
        let before = bins.len();
        bins.sort_by_key(|bin| (bin.item.cost, bin.item.offer));
        let mut slots: Vec<Option<(Bin, Vec<i64>)>> = bins.into_iter().map(|bin| Some(with_load(bin, lots))).collect();
        for first in 0..slots.len() {
            if slots[first].is_none() {
                continue;
            }
            let others: Vec<usize> =
                (first + 1..slots.len()).filter(|&slot| slots[slot].is_some()).take(NEIGHBOURS).collect();
            let pairs = others.iter().map(std::slice::from_ref);
            for partners in pairs.chain((2..LONGEST_RUN).filter_map(|length| others.get(..length))) {
                let run: Vec<&(Bin, Vec<i64>)> =
                    partners.iter().chain([&first]).flat_map(|&slot| &slots[slot]).collect();
                if let Some(bin) = join(&run, items, lots, quotas) {
                    partners.iter().for_each(|&slot| slots[slot] = None);
                    slots[first] = Some(with_load(bin, lots));
                    break;
                }
            }
        }
        bins = slots.into_iter().flatten().map(|(bin, _)| bin).collect();
        if bins.len() == before {
            return bins;
        }
    }
}

fn with_load<'a>(bin: Bin<'a>, lots: &[Lot]) -> (Bin<'a>, Vec<i64>) {
    let load = super::load(lots, &bin.pods);
    (bin, load)
}

fn join<'a>(run: &[&(Bin<'a>, Vec<i64>)], items: &[Item<'a>], lots: &[Lot], quotas: &mut [i64]) -> Option<Bin<'a>> {
    let cost: u64 = run.iter().map(|(bin, _)| bin.item.cost).sum();
    let mut load = vec![0; run[0].1.len()];
    run.iter().for_each(|(_, own)| axes::add(&mut load, own, 1));
    let dearest = run.iter().map(|(bin, _)| bin.item.cost).max()?;
    let items =
        &items[items.partition_point(|item| item.cost < dearest)..items.partition_point(|item| item.cost <= cost)];
    let items = &items[items.iter().position(|item| axes::fits(&load, item.room))?..];

    let mut freed = quotas.to_vec();
    run.iter().flat_map(|(bin, _)| bin.item.draws).for_each(|draw| freed[draw.quota] += draw.amount);
    let pods = merged(run.iter().flat_map(|(bin, _)| bin.pods.iter().copied()).collect());
    let item = cheapest_item(items, lots, &pods, |item| item.is_within(&freed))?;
    item.draws.iter().for_each(|draw| freed[draw.quota] -= draw.amount);
    quotas.copy_from_slice(&freed);
    Some(Bin { item, pods })
}
