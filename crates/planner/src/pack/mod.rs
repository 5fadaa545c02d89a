//! The cutting-stock problem at the planner's heart: the cheapest nodes that hold given numbers of pods.
//!
//! It knows sizes, which offers each lot of pods may use, rules within one node, and quotas. Start at [`pack`].

mod classes;
mod dive;
mod draft;
mod exact;
mod keep;
mod knapsack;
mod merge;
mod parts;
mod relaxation;
mod shelf;
mod simplex;
mod tally;

use std::rc::Rc;

pub use keep::{Occupied, kept_shares};
pub use shelf::{undominated, unrivalled};
pub use tally::HostRules;

use crate::market::Mask;
use crate::supply::Draw;
use crate::{Effort, axes};
use dive::Dive;
use knapsack::Knapsack;
use tally::Tally;

/// Interchangeable pods.
pub struct Lot<'a> {
    pub size: &'a [i64],
    pub count: u32,
    /// The offers that they may use. Lots with equal masks should share them.
    pub mask: Rc<Mask>,
    pub rules: &'a HostRules,
    /// Pods that quotas leave out here have no other NodePool to go to.
    pub last_chance: bool,
}

/// An offer, as far as packing goes.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    pub offer: usize,
    pub cost: u64,
    pub room: &'a [i64],
    pub draws: &'a [Draw],
    /// It is the free room of a node that exists.
    pub is_running: bool,
}

impl Item<'_> {
    pub fn holds(&self, lot: &Lot) -> bool {
        lot.mask.contains(self.offer) && axes::fits(lot.size, self.room)
    }

    pub fn is_within(&self, quotas: &[i64]) -> bool {
        self.draws.iter().all(|draw| draw.amount <= quotas[draw.quota])
    }
}

#[derive(Clone)]
pub struct Bin<'a> {
    pub item: Item<'a>,
    /// Lots, and how many pods of each.
    pub pods: Vec<(usize, u32)>,
}

/// Limits on work, counted in steps.
#[derive(Clone, Copy)]
struct Budget {
    rows: usize,
    work: usize,
    exact_work: usize,
    retries: usize,
}

impl Budget {
    fn new(effort: Effort, pods: usize) -> Self {
        match effort {
            Effort::Quick => Self { rows: 24, work: 500_000, exact_work: 10_000, retries: 0 },
            Effort::Normal => Self {
                rows: (30 + pods / 500).min(48),
                work: (1_000_000 + 200 * pods).min(4_000_000),
                exact_work: 200_000,
                retries: 3,
            },
        }
    }
}

/// Packs as many pods as `quotas` allow, and takes what it buys from them. `items` are in order of cost.
pub fn pack<'a>(items: &[Item<'a>], lots: &[Lot<'a>], quotas: &mut [i64], effort: Effort) -> Vec<Bin<'a>> {
    pack_with_hosts(items, Vec::new(), lots, quotas, effort)
}

/// Also uses `hosts`: free items, each of which draws the one unit of a quota of its own that follows `quotas`.
pub fn pack_with_hosts<'a>(
    items: &[Item<'a>],
    hosts: Vec<Item<'a>>,
    lots: &[Lot<'a>],
    quotas: &mut [i64],
    effort: Effort,
) -> Vec<Bin<'a>> {
    let all_quotas = [quotas, &vec![1; hosts.len()][..]].concat();
    let solve = |items: &[Item<'a>], counts: Vec<u32>| {
        let budget = Budget::new(effort, counts.iter().map(|&count| count as usize).sum());
        let items = undominated(items, lots, &counts);
        let bins = Dive::new(&items, lots, counts, &all_quotas, &mut Knapsack::default()).run(budget);
        let mut left = remainder(&bins, &all_quotas);
        merge::merge(bins, &items, lots, &mut left)
    };
    let affordable = || items.iter().copied().filter(|item| item.is_within(quotas));

    // Most limits are far away, and the problem is much smaller without them.
    let unlimited: Vec<Item> =
        hosts.iter().copied().chain(affordable().map(|item| Item { draws: &[], ..item })).collect();
    let mut bins: Vec<Bin> = parts::parts(lots).flat_map(|counts| solve(&unlimited, counts)).collect();
    for bin in &mut bins {
        if let Ok(index) = items.binary_search_by_key(&bin.item.offer, |item| item.offer) {
            bin.item = items[index];
        }
    }
    if !are_within(&bins, &all_quotas) {
        let limited: Vec<Item> = hosts.iter().copied().chain(affordable()).collect();
        bins = solve(&limited, lots.iter().map(|lot| lot.count).collect());
    }
    quotas.copy_from_slice(&remainder(&bins, &all_quotas)[..quotas.len()]);
    bins
}

fn remainder(bins: &[Bin], quotas: &[i64]) -> Vec<i64> {
    let mut left = quotas.to_vec();
    bins.iter().flat_map(|bin| bin.item.draws).for_each(|draw| left[draw.quota] -= draw.amount);
    left
}

/// A quota that was overdrawn already counts only if the bins draw on it.
fn are_within(bins: &[Bin], quotas: &[i64]) -> bool {
    remainder(bins, quotas).iter().zip(quotas).all(|(left, before)| *left >= 0 || left == before)
}

fn total_cost(bins: &[Bin]) -> u64 {
    bins.iter().map(|bin| bin.item.cost).sum()
}

fn load(lots: &[Lot], pods: &[(usize, u32)]) -> Vec<i64> {
    let mut load = vec![0; lots[0].size.len()];
    pods.iter().for_each(|&(lot, count)| axes::add(&mut load, lots[lot].size, count));
    load
}

/// The cheapest `allowed` item that holds all these pods together.
fn cheapest_item<'a>(
    items: &[Item<'a>],
    lots: &[Lot],
    pods: &[(usize, u32)],
    allowed: impl Fn(&Item) -> bool,
) -> Option<Item<'a>> {
    let load = load(lots, pods);
    let suits = |item: &&Item| {
        axes::fits(&load, item.room)
            && pods.iter().all(|&(lot, _)| lots[lot].mask.contains(item.offer))
            && allowed(item)
    };
    let item = items.iter().find(suits)?;
    let mut tally = Tally::default();
    pods.iter().all(|&(lot, count)| tally.try_add(lots[lot].rules, count)).then_some(*item)
}
