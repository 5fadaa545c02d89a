//! Narrows thousands of offers down to those that no cheaper one can stand in for.

use std::rc::Rc;

use fixedbitset::FixedBitSet;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::{Item, Lot};
use crate::axes;
use crate::market::Mask;

/// The items that are worth buying for `left[i]` pods of each `lots[i]`. `items` are in order of cost, and stay so.
pub fn undominated<'a>(items: &[Item<'a>], lots: &[Lot], left: &[u32]) -> Vec<Item<'a>> {
    let waiting = || lots.iter().zip(left).filter(|&(_, &left)| left > 0);
    let width = lots.first().map_or(0, |lot| lot.size.len());
    let (mut total, mut least) = (vec![0; width], vec![i64::MAX; width]);
    for (lot, &left) in waiting() {
        axes::add(&mut total, lot.size, left);
        least.iter_mut().zip(lot.size).for_each(|(least, &size)| *least = size.min(*least));
    }
    let mut seen = FxHashSet::default();
    let masks: Vec<&Mask> =
        waiting().filter(|(lot, _)| seen.insert(Rc::as_ptr(&lot.mask))).map(|(lot, _)| &*lot.mask).collect();
    let roomy: Vec<Item> = items.iter().copied().filter(|item| axes::fits(&least, item.room)).collect();
    unrivalled(&roomy, &masks, &total)
}

/// The items that are in some of the masks, and that no cheaper one can stand in for when `total` is to be packed.
pub fn unrivalled<'a>(items: &[Item<'a>], masks: &[&Mask], total: &[i64]) -> Vec<Item<'a>> {
    let mut audiences = Audiences::default();
    let mut kept: Vec<Item> = Vec::new();
    let mut audience = FixedBitSet::with_capacity(masks.len());
    let mut useful = total.to_vec();
    for item in items {
        audience.clear();
        audience.extend((0..masks.len()).filter(|&mask| masks[mask].contains(item.offer)));
        if audience.is_clear() {
            continue;
        }
        // Room beyond all that the pods ask for is worth nothing.
        useful
            .iter_mut()
            .zip(item.room.iter().zip(total))
            .for_each(|(useful, (room, total))| *useful = *room.min(total));
        let id = audiences.intern(&audience);
        let mut rivals = audiences.wider[id].iter().flat_map(|&wider| audiences.members[wider].iter().rev());
        if !rivals.any(|&rival| axes::fits(&useful, kept[rival].room) && draws_no_more(&kept[rival], item)) {
            audiences.members[id].push(kept.len());
            kept.push(*item);
        }
    }
    kept
}

fn draws_no_more(item: &Item, other: &Item) -> bool {
    item.draws.iter().all(|draw| other.draws.iter().any(|own| own.quota == draw.quota && own.amount >= draw.amount))
}

/// Items by the set of masks that they are in.
#[derive(Default)]
struct Audiences {
    sets: IndexSet<FixedBitSet, FxBuildHasher>,
    /// The audiences that include each one, itself among them.
    wider: Vec<Vec<usize>>,
    members: Vec<Vec<usize>>,
}

impl Audiences {
    fn intern(&mut self, audience: &FixedBitSet) -> usize {
        if let Some(id) = self.sets.get_index_of(audience) {
            return id;
        }
        let id = self.sets.len();
        let mut wider = vec![id];
        for (other, set) in self.sets.iter().enumerate() {
            if audience.is_subset(set) {
                wider.push(other);
            } else if set.is_subset(audience) {
                self.wider[other].push(id);
            }
        }
        self.sets.insert(audience.clone());
        self.wider.push(wider);
        self.members.push(Vec::new());
        id
    }
}
