//! Splits a packing problem into parts whose pods can never share a node, such as those of different teams.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Lot;
use crate::market::Mask;

/// For each part, how many pods of every lot belong to it.
pub fn parts(lots: &[Lot]) -> impl Iterator<Item = Vec<u32>> {
    let mut by_mask: FxHashMap<*const Mask, Vec<usize>> = FxHashMap::default();
    lots.iter().enumerate().for_each(|(index, lot)| by_mask.entry(Rc::as_ptr(&lot.mask)).or_default().push(index));
    let mut peers: Vec<Vec<usize>> = by_mask.into_values().collect();
    peers.sort_unstable();

    let mut parts: Vec<(Mask, Vec<usize>)> = Vec::new();
    for mut members in peers {
        let own = &lots[members[0]].mask;
        let mut offers = (**own).clone();
        for (mask, others) in parts.extract_if(.., |(mask, _)| !mask.is_disjoint(own)) {
            offers.union_with(&mask);
            members.extend(others);
        }
        parts.push((offers, members));
    }
    parts.into_iter().map(|(_, members)| {
        let mut counts = vec![0; lots.len()];
        members.into_iter().for_each(|lot| counts[lot] = lots[lot].count);
        counts
    })
}
