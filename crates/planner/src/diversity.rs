//! `minValues`: the instance types that could hold a node's pods must supply enough values of a label.

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;
use tenon_model::{Catalog, Name};

use crate::axes;
use crate::market::{Market, Mask, machine_requirements};
use crate::pack::Item;
use crate::supply::Supply;

struct Demand {
    key: Name,
    wanted: usize,
    /// The values that each machine supplies through any of its offers.
    of_machine: FxHashMap<usize, Vec<usize>>,
    values: usize,
}

pub struct Shortfall {
    pub key: Name,
    pub wanted: usize,
    pub found: usize,
}

pub struct Diversity {
    by_pool: Vec<Vec<Demand>>,
    /// For machines whose room too few others can match: the room that enough of them have.
    common_rooms: FxHashMap<usize, Vec<i64>>,
}

impl Diversity {
    pub fn new(market: &Market, supply: &Supply, catalog: &Catalog) -> Self {
        let demands = market.pools.iter().zip(&market.by_pool).map(|(pool, offers)| {
            let requirements = machine_requirements(pool, catalog).into_iter();
            requirements.filter_map(|own| Some(Demand::new(market, offers, own.min_values?, own.key))).collect()
        });
        let mut diversity = Self { by_pool: demands.collect(), common_rooms: FxHashMap::default() };
        for (demands, offers) in
            diversity.by_pool.iter().zip(&market.by_pool).filter(|(demands, _)| !demands.is_empty())
        {
            let mut seen = FixedBitSet::with_capacity(market.machines.len());
            let usable = offers.ones().rev().filter(|&offer| market.available.contains(offer));
            let rooms: Vec<(usize, &[i64])> = usable
                .map(|offer| (market.offers[offer].machine, supply.room(offer)))
                .filter(|&(machine, _)| !seen.put(machine))
                .collect();
            for &(machine, room) in &rooms {
                let common = demands.iter().fold(room.to_vec(), |room, demand| demand.common_room(room, &rooms));
                if common != room {
                    diversity.common_rooms.insert(machine, common);
                }
            }
        }
        diversity
    }

    pub fn applies_to(&self, pool: usize) -> bool {
        !self.by_pool[pool].is_empty()
    }

    /// The offer with the room to pack it to, so that enough other types hold the same pods.
    pub fn item<'s>(&'s self, market: &Market, supply: &'s Supply, offer: usize) -> Item<'s> {
        let (room, common) = (supply.room(offer), self.common_rooms.get(&market.offers[offer].machine));
        let room = common.map(Vec::as_slice).filter(|common| axes::fits(common, room)).unwrap_or(room);
        Item { offer, cost: market.offers[offer].cost, room, draws: supply.draws(offer), is_running: false }
    }

    /// The first of the pool's `minValues` that is not met by the offers in `mask` with room for `load`.
    pub fn shortfall(
        &self,
        market: &Market,
        supply: &Supply,
        pool: usize,
        mask: &Mask,
        load: &[i64],
    ) -> Option<Shortfall> {
        let holding = || mask.intersection(&market.by_pool[pool]).filter(|&offer| axes::fits(load, supply.room(offer)));
        self.shortfall_of(pool, || holding().map(|offer| market.offers[offer].machine))
    }

    /// The first of the pool's `minValues` that these machines do not meet.
    pub fn shortfall_of<I: Iterator<Item = usize>>(&self, pool: usize, machines: impl Fn() -> I) -> Option<Shortfall> {
        self.by_pool[pool].iter().find_map(|demand| {
            let found = demand.supplied(machines(), |_| {});
            (found < demand.wanted).then(|| Shortfall { key: demand.key.clone(), wanted: demand.wanted, found })
        })
    }

    /// Those of `machines` that it takes to meet the pool's `minValues`, as far as they can, earliest first.
    pub fn enough(&self, pool: usize, machines: &[usize]) -> Vec<usize> {
        let mut needed = Vec::new();
        for demand in &self.by_pool[pool] {
            demand.supplied(machines.iter().copied(), |machine| needed.push(machine));
        }
        needed
    }
}

impl Demand {
    fn new(market: &Market, offers: &Mask, wanted: u32, key: Name) -> Self {
        let column = market.column(&key);
        let mut of_machine: FxHashMap<usize, Vec<usize>> = FxHashMap::default();
        for offer in offers.ones() {
            let values = of_machine.entry(market.offers[offer].machine).or_default();
            values.extend(column.of_offer[offer].map(|value| value as usize).filter(|value| !values.contains(value)));
        }
        Self { key, wanted: wanted as usize, of_machine, values: column.values.len() }
    }

    /// Counts values until there are enough, and calls `adds` with each machine that brings a new one.
    fn supplied(&self, machines: impl Iterator<Item = usize>, mut adds: impl FnMut(usize)) -> usize {
        let (mut seen, mut found) = (FixedBitSet::with_capacity(self.values), 0);
        for machine in machines {
            let new = self.of_machine[&machine].iter().filter(|&&value| !seen.put(value)).count();
            if new > 0 {
                adds(machine);
            }
            found += new;
            if found >= self.wanted {
                break;
            }
        }
        found
    }

    /// The largest part of `room` that enough of `rooms` have too; all of it if there never are enough.
    fn common_room(&self, room: Vec<i64>, rooms: &[(usize, &[i64])]) -> Vec<i64> {
        let covering = rooms.iter().filter(|(_, other)| axes::fits(&room, other)).map(|&(machine, _)| machine);
        if self.supplied(covering, |_| {}) >= self.wanted {
            return room;
        }
        let share = |other: &[i64]| {
            let per_axis = room.iter().zip(other).filter(|&(&own, _)| own > 0);
            per_axis.map(|(&own, &other)| other as f64 / own as f64).fold(1.0, f64::min)
        };
        let mut closest: Vec<(f64, usize)> = rooms.iter().map(|&(machine, other)| (share(other), machine)).collect();
        closest.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut needed = Vec::new();
        if self.supplied(closest.iter().map(|&(_, machine)| machine), |machine| needed.push(machine)) < self.wanted {
            return room;
        }
        let others = rooms.iter().filter(|(machine, _)| needed.contains(machine));
        others.fold(room, |room, (_, other)| room.iter().zip(*other).map(|(own, other)| *own.min(other)).collect())
    }
}
