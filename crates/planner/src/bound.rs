//! A price that no plan can beat.
//!
//! Split each offer's price among its resources in any way, and charge each pod the least that its requests cost on
//! any offer that could hold it. No node's pods are then charged more than its price, so the charges add up to a lower
//! bound. The splits are tuned to make it high; it is true whatever they are.

use std::rc::Rc;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use tenon_model::HourlyPrice;

use crate::access::Scene;
use crate::axes;
use crate::fleet::Fleet;
use crate::pack::{HostRules, Item, Lot, undominated};
use crate::setting::Setting;

/// The splits are tuned on this many lots at most.
const SAMPLE: usize = 96;
/// In each round, how often a pod's preference for its cheapest offer is squared. More is sharper.
const SHARPNESS: [(usize, u32); 4] = [(6, 3), (10, 5), (12, 6), (8, 7)];

/// Offers with one price and room.
struct Kind {
    price: f64,
    room: Vec<i64>,
    offers: Vec<usize>,
    /// What a unit of each resource costs.
    rates: Vec<f64>,
}

/// For the pods on the fleet's new nodes.
pub fn lower_bound(fleet: &Fleet) -> HourlyPrice {
    let mut counts = vec![0; fleet.left.len()];
    fleet.bought(0).flat_map(|(node, _)| &fleet.nodes[node].pods).for_each(|&(group, count)| counts[group] += count);
    let market = &fleet.setting().market;
    let charges = charge(fleet.scene, &counts, |offer| market.offering(offer).price.nanos());
    let total: f64 = charges.iter().zip(&counts).map(|(charge, &count)| charge.shared * f64::from(count)).sum();
    let dearest = charges.iter().map(|charge| charge.alone).fold(0.0, f64::max);
    HourlyPrice::from_nanos((total * (1.0 - 1e-9)).max(dearest) as u64)
}

/// The least that a pod of each group costs when all the movable pods are packed anew, in dollars an hour.
pub fn charges(scene: &Scene) -> Vec<f64> {
    let counts: Vec<u32> = scene.setting.groups.iter().map(|group| group.pods.len() as u32).collect();
    let charges = charge(scene, &counts, |offer| scene.setting.market.offers[offer].cost);
    charges.iter().map(|charge| HourlyPrice::from_nanos(charge.shared as u64).dollars()).collect()
}

/// For one pod, in billionths of a dollar per hour. Zero if no offer holds it.
#[derive(Clone, Copy, Default)]
struct Charge {
    shared: f64,
    /// The price of the cheapest node that holds it.
    alone: f64,
}

/// For each group, given how many pods of each there are.
fn charge(scene: &Scene, counts: &[u32], price: impl Fn(usize) -> u64) -> Vec<Charge> {
    let rules = HostRules::default();
    let (lots, lot_of) = lots(scene, counts, &rules);
    if lots.is_empty() {
        return vec![Charge::default(); counts.len()];
    }
    let mut kinds = kinds(&scene.setting, &lots, price);
    tune(&mut kinds, &lots);
    let of_lot = |lot: &Lot| {
        let holding = || kinds.iter().filter(|kind| kind.holds(lot));
        let shared = holding().map(|kind| kind.charge(lot)).reduce(f64::min).unwrap_or(0.0);
        Charge { shared, alone: holding().next().map_or(0.0, |cheapest| cheapest.price) }
    };
    let charges: Vec<Charge> = lots.iter().map(of_lot).collect();
    lot_of.into_iter().map(|lot| lot.map(|lot| charges[lot]).unwrap_or_default()).collect()
}

/// Also returns the lot of each group.
fn lots<'a>(scene: &'a Scene, counts: &[u32], rules: &'a HostRules) -> (Vec<Lot<'a>>, Vec<Option<usize>>) {
    let mut lot_of = vec![None; counts.len()];
    let mut lots: IndexMap<_, Lot, FxBuildHasher> = IndexMap::default();
    for (group, &count) in counts.iter().enumerate().filter(|&(_, &count)| count > 0) {
        let (size, mask) = (&scene.setting.sizes[group][..], &scene.access[group].offers);
        let new = || Lot { size, count: 0, mask: mask.clone(), rules, last_chance: true };
        let entry = lots.entry((size, Rc::as_ptr(mask)));
        lot_of[group] = Some(entry.index());
        entry.or_insert_with(new).count += count;
    }
    (lots.into_values().collect(), lot_of)
}

/// Cheapest first.
fn kinds(setting: &Setting, lots: &[Lot], price: impl Fn(usize) -> u64) -> Vec<Kind> {
    let item =
        |offer| Item { offer, cost: price(offer), room: setting.supply.room(offer), draws: &[], is_running: false };
    let mut items: Vec<Item> = setting.market.available.ones().map(item).collect();
    items.sort_by_key(|item| item.cost);
    let mut total = vec![0; setting.axes.len()];
    lots.iter().for_each(|lot| axes::add(&mut total, lot.size, lot.count));

    let mut offers: IndexMap<_, Vec<usize>, FxBuildHasher> = IndexMap::default();
    for item in undominated(&items, lots, &lots.iter().map(|lot| lot.count).collect::<Vec<_>>()) {
        let useful: Vec<i64> = item.room.iter().zip(&total).map(|(room, total)| *room.min(total)).collect();
        offers.entry((item.cost, useful)).or_default().push(item.offer);
    }
    let kind = |((price, room), offers): ((u64, Vec<i64>), _)| {
        let mut kind = Kind {
            price: price as f64,
            rates: room.iter().map(|&room| 1.0 / room.max(1) as f64).collect(),
            room,
            offers,
        };
        kind.normalize();
        kind
    };
    offers.into_iter().map(kind).collect()
}

/// Each kind moves its price towards the resources that the pods which favour it would run out of first.
fn tune(kinds: &mut [Kind], lots: &[Lot]) {
    let sample = sample(lots);
    let holders: Vec<Vec<usize>> =
        sample.iter().map(|(lot, _)| (0..kinds.len()).filter(|&kind| kinds[kind].holds(lot)).collect()).collect();
    let mut loads: Vec<Vec<f64>> = kinds.iter().map(|kind| vec![0.0; kind.room.len()]).collect();
    let mut favour = Vec::new();
    let rounds = SHARPNESS.into_iter().flat_map(|(rounds, squarings)| std::iter::repeat_n(squarings, rounds));
    for squarings in rounds {
        loads.iter_mut().for_each(|load| load.fill(0.0));
        for ((lot, weight), holders) in sample.iter().zip(&holders) {
            favour.splice(.., holders.iter().map(|&kind| kinds[kind].charge(lot).max(1e-9)));
            let least = favour.iter().copied().fold(f64::MAX, f64::min);
            favour
                .iter_mut()
                .for_each(|charge| *charge = (0..squarings).fold((least / *charge).max(0.1), |share, _| share * share));
            let scale = weight / favour.iter().sum::<f64>();
            for (&kind, favour) in holders.iter().zip(&favour) {
                loads[kind].iter_mut().zip(lot.size).for_each(|(load, &size)| *load += scale * favour * size as f64);
            }
        }
        kinds.iter_mut().zip(&loads).for_each(|(kind, load)| kind.shift_towards(load, squarings));
    }
}

/// Lots with weights, picked at even steps through the pods.
fn sample<'l, 'a>(lots: &'l [Lot<'a>]) -> Vec<(&'l Lot<'a>, f64)> {
    if lots.len() <= 2 * SAMPLE {
        return lots.iter().map(|lot| (lot, f64::from(lot.count))).collect();
    }
    let step = lots.iter().map(|lot| f64::from(lot.count)).sum::<f64>() / SAMPLE as f64;
    let mut passed = 0.0;
    let picks = lots.iter().map(|lot| {
        passed += f64::from(lot.count) / step;
        let picks = passed.floor();
        passed -= picks;
        (lot, picks)
    });
    picks.filter(|&(_, picks)| picks > 0.0).collect()
}

impl Kind {
    fn holds(&self, lot: &Lot) -> bool {
        axes::fits(lot.size, &self.room) && self.offers.iter().any(|&offer| lot.mask.contains(offer))
    }

    fn charge(&self, lot: &Lot) -> f64 {
        lot.size.iter().zip(&self.rates).map(|(&size, rate)| size as f64 * rate).sum()
    }

    /// Takes smaller steps as the preferences get sharper.
    fn shift_towards(&mut self, load: &[f64], squarings: u32) {
        let fullness = || load.iter().zip(&self.room).map(|(load, &room)| load / room.max(1) as f64);
        let fullest = fullness().fold(0.0, f64::max);
        if fullest > 0.0 {
            for (rate, fullness) in self.rates.iter_mut().zip(fullness()) {
                *rate *= (4..squarings).fold((fullness / fullest).max(0.05), |factor, _| factor.sqrt());
            }
            self.normalize();
        }
    }

    /// Makes the whole room cost exactly the price.
    fn normalize(&mut self) {
        let whole: f64 = self.rates.iter().zip(&self.room).map(|(rate, &room)| rate * room.max(0) as f64).sum();
        self.rates.iter_mut().for_each(|rate| *rate *= self.price / whole.max(f64::MIN_POSITIVE));
    }
}
