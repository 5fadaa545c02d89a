//! Turns the fractional fleet into whole nodes: buy the patterns that it is surest of, and solve the rest again.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::classes::{Class, Model};
use super::draft::Draft;
use super::knapsack::{Knapsack, even_weights, merged};
use super::relaxation::{Pattern, Relaxation, relax};
use super::{Bin, Budget, Item, Lot, cheapest_item, exact, shelf, total_cost};
use crate::axes;

/// The share of the fractional fleet that a round should buy.
const SHARE: f64 = 0.35;
/// How much less than its pattern a node may be worth at first.
const TOLERANCE: f64 = 0.003;
/// A rise in the estimate by this share is worth another try.
const STUMBLE: f64 = 0.004;
const PINNED_BONUS: f64 = 0.05;

pub struct Dive<'d, 'a> {
    lots: &'d [Lot<'a>],
    left: Vec<u32>,
    quotas: Vec<i64>,
    items: Vec<Item<'a>>,
    bins: Vec<Bin<'a>>,
    knapsack: &'d mut Knapsack,
}

/// What the whole fleet was expected to cost when some of its bins had been bought.
struct Estimate {
    bins: usize,
    cost: f64,
}

impl<'d, 'a> Dive<'d, 'a> {
    pub fn new(
        items: &[Item<'a>],
        lots: &'d [Lot<'a>],
        left: Vec<u32>,
        quotas: &[i64],
        knapsack: &'d mut Knapsack,
    ) -> Self {
        Self { lots, left, quotas: quotas.to_vec(), items: items.to_vec(), bins: Vec::new(), knapsack }
    }

    /// A round that raised the estimate much bought a node too large for what was left. It is tried again with smaller ones.
    pub fn run(mut self, budget: Budget) -> Vec<Bin<'a>> {
        let items = self.items.clone();
        let mut estimates = self.descend(budget, 0);
        for _ in 0..budget.retries {
            let rise = |pair: &[Estimate]| pair[1].cost - pair[0].cost;
            let worst = estimates.windows(2).max_by(|a, b| rise(a).total_cmp(&rise(b)));
            let Some([from, to]) = worst.filter(|pair| rise(pair) > STUMBLE * pair[0].cost) else { break };
            let (from, to) = (from.bins.min(self.bins.len()), to.bins.min(self.bins.len()));
            let Some(ceiling) = self.bins[from..to].iter().map(|bin| bin.item.cost).max() else { break };
            let before = self.score();
            let undone = self.rewind(from);
            self.items = items.iter().copied().filter(|item| item.cost < ceiling * 3 / 4).collect();
            estimates = self.descend(budget, 1);
            if self.score() >= before {
                self.rewind(from);
                undone.into_iter().for_each(|bin| self.buy(bin));
                break;
            }
        }
        self.bins
    }

    /// Lower is better.
    fn score(&self) -> (Reverse<u32>, u64) {
        (Reverse(self.bins.iter().flat_map(|bin| &bin.pods).map(|&(_, count)| count).sum()), total_cost(&self.bins))
    }

    /// Keeps the first bins and returns the others.
    fn rewind(&mut self, keep: usize) -> Vec<Bin<'a>> {
        let undone = self.bins.split_off(keep);
        for bin in &undone {
            bin.pods.iter().for_each(|&(lot, count)| self.left[lot] += count);
            bin.item.draws.iter().for_each(|draw| self.quotas[draw.quota] += draw.amount);
        }
        undone
    }

    /// Buys nodes until no more pods can be placed. Returns what each round expected the whole fleet to cost.
    fn descend(&mut self, budget: Budget, first_round: usize) -> Vec<Estimate> {
        let mut estimates = Vec::new();
        let mut previous: Option<(Model, Relaxation)> = None;
        // The cheapest way found to end early: how many bins to keep, and the one that holds all other pods.
        let mut shortcut: Option<(u64, usize, Bin)> = None;
        let mut tolerance = TOLERANCE;
        for round in first_round.. {
            self.items.retain(|item| item.is_within(&self.quotas));
            self.items = shelf::undominated(&self.items, self.lots, &self.left);
            let waiting = self.waiting();
            if waiting.is_empty() {
                break;
            }
            if let Some(bins) = self.exact_ending(&waiting, budget) {
                bins.into_iter().for_each(|bin| self.buy(bin));
                break;
            }
            let spent = total_cost(&self.bins);
            if let Some(item) = cheapest_item(&self.items, self.lots, &waiting, |_| true)
                && shortcut.as_ref().is_none_or(|(least, ..)| spent + item.cost < *least)
            {
                shortcut = Some((spent + item.cost, self.bins.len(), Bin { item, pods: waiting.clone() }));
            }
            let model = Model::new(&self.items, self.lots, &waiting, budget.rows);
            let work = if round == 0 { budget.work } else { budget.work / 6 };
            let hints = previous.map_or_else(Vec::new, |(old, relaxation)| carry_over(&old, relaxation.spare, &model));
            let relaxation = relax(&model, &self.quotas, hints, work, self.knapsack);
            let cost = |(pattern, nodes): &(Pattern, f64)| model.kinds[pattern.kind].items[0].cost as f64 * nodes;
            let before = self.bins.len();
            estimates
                .push(Estimate { bins: before, cost: spent as f64 + relaxation.nodes.iter().map(cost).sum::<f64>() });
            if !self.round(&model, &relaxation, tolerance) {
                tolerance *= 2.0;
            }
            if self.bins.len() == before {
                self.force(&model, &relaxation, &waiting);
            }
            previous = Some((model, relaxation));
        }
        if let Some((cost, keep, last)) = shortcut
            && (cost <= total_cost(&self.bins) || self.left.iter().any(|&left| left > 0))
        {
            self.rewind(keep);
            self.buy(last);
        }
        estimates.push(Estimate { bins: self.bins.len(), cost: total_cost(&self.bins) as f64 });
        estimates
    }

    /// The lots with pods left that some item can still hold, and how many.
    fn waiting(&self) -> Vec<(usize, u32)> {
        let is_placeable = |lot: &Lot| self.items.iter().rev().any(|item| item.holds(lot));
        self.left.iter().copied().enumerate().filter(|&(lot, left)| left > 0 && is_placeable(&self.lots[lot])).collect()
    }

    fn exact_ending(&self, waiting: &[(usize, u32)], budget: Budget) -> Option<Vec<Bin<'a>>> {
        let bins = exact::optimum(&self.items, self.lots, waiting, budget.exact_work)?;
        super::are_within(&bins, &self.quotas).then_some(bins)
    }

    /// Buys each pattern's whole nodes, and then the largest fractions. A node is passed over if the real pods fill it
    /// worse than its pattern by more than `tolerance`. Returns whether a fair share of the fleet was bought.
    fn round(&mut self, model: &Model<'a>, relaxation: &Relaxation, tolerance: f64) -> bool {
        let cost = |pattern: &Pattern| relaxation.costs[pattern.kind];
        let goal = SHARE * relaxation.nodes.iter().map(|(pattern, nodes)| cost(pattern) * nodes).sum::<f64>();
        let (first, mut bought) = (self.bins.len(), 0.0);
        let mut least_bad: Option<(f64, Bin)> = None;
        for (pattern, nodes) in &relaxation.nodes {
            let whole = (nodes + 1e-4) as usize;
            if whole == 0 && self.bins.len() > first && bought >= goal {
                break;
            }
            for _ in 0..whole.max(1) {
                let Some((value, bin)) = self.realize(model, relaxation, pattern) else { break };
                let paid =
                    cost(pattern) * bin.item.cost.max(1) as f64 / model.kinds[pattern.kind].items[0].cost.max(1) as f64;
                if value < (1.0 - tolerance) * paid {
                    least_bad = least_bad.filter(|(share, _)| *share >= value / paid).or(Some((value / paid, bin)));
                    break;
                }
                bought += paid;
                self.buy(bin);
            }
        }
        if let Some((_, bin)) = least_bad.filter(|_| self.bins.len() == first) {
            self.buy(bin);
        }
        bought >= goal
    }

    /// Makes progress when no pattern could be filled, by giving some of the waiting lots a node each.
    fn force(&mut self, model: &Model<'a>, relaxation: &Relaxation, waiting: &[(usize, u32)]) {
        for &(lot, _) in waiting.iter().take(model.classes.len()) {
            let item = self.items.iter().find(|item| item.holds(&self.lots[lot]) && item.is_within(&self.quotas));
            if let Some(&item) = item.filter(|_| self.left[lot] > 0) {
                let mut draft = Draft::new(item, &[]);
                draft.take_lot(self.lots, &mut self.left, lot, u32::MAX);
                self.top_up(&mut draft, model, &relaxation.values);
                let pods = draft.release(&mut self.left);
                self.buy(Bin { item, pods });
            }
        }
    }

    fn buy(&mut self, bin: Bin<'a>) {
        bin.pods.iter().for_each(|&(lot, count)| self.left[lot] -= count);
        bin.item.draws.iter().for_each(|draw| self.quotas[draw.quota] -= draw.amount);
        self.bins.push(bin);
    }

    /// The best node that real pods make of the pattern, and their value.
    fn realize(&mut self, model: &Model<'a>, relaxation: &Relaxation, pattern: &Pattern) -> Option<(f64, Bin<'a>)> {
        let (items, values) = (&model.kinds[pattern.kind].items, &relaxation.values);
        if !items[0].is_within(&self.quotas) {
            return None;
        }
        let mut filling = pattern.filling.clone();
        filling.sort_by(|a, b| values[b.0].total_cmp(&values[a.0]));
        let drafts = items.iter().map(|&item| {
            let mut draft = Draft::new(item, items);
            for &(class, count) in &filling {
                draft.take_class(self.lots, &mut self.left, model, class, count, values[class]);
            }
            self.top_up(&mut draft, model, values);
            // Pods that are tied to one zone go first: the others can fill any node later.
            (draft.value + PINNED_BONUS * draft.pinned_value, draft.value, draft.release(&mut self.left))
        });
        let (_, value, pods) =
            drafts.filter(|(.., pods)| !pods.is_empty()).reduce(|a, b| if b.0 > a.0 { b } else { a })?;
        // Each running node has a pattern of its own.
        let smaller =
            cheapest_item(&self.items, self.lots, &pods, |item| !item.is_running && item.is_within(&self.quotas));
        let item = if items[0].is_running { items[0] } else { smaller? };
        Some((value, Bin { item, pods }))
    }

    fn top_up(&mut self, draft: &mut Draft, model: &Model, values: &[f64]) {
        let has_pods = |class: &Class| {
            class.lots.iter().any(|&lot| self.left[lot] > 0 && self.lots[lot].mask.contains(draft.offer))
        };
        let is_usable =
            |&class: &usize| axes::fits(&model.classes[class].least, &draft.free) && has_pods(&model.classes[class]);
        let mut usable: Vec<usize> = (0..model.classes.len()).filter(is_usable).collect();
        let room: Vec<f64> = draft.free.iter().map(|&free| free as f64).collect();
        let (_, filling) = self.knapsack.fill(&room, &mut even_weights(&room), &usable, &model.classes, values, 0.0);
        usable.sort_by(|&a, &b| values[b].total_cmp(&values[a]));
        for (class, count) in filling.into_iter().chain(usable.into_iter().map(|class| (class, u32::MAX))) {
            draft.take_class(self.lots, &mut self.left, model, class, count, values[class]);
        }
    }
}

/// The old model's patterns in the new one's terms.
fn carry_over(old: &Model, patterns: Vec<Pattern>, new: &Model) -> Vec<Pattern> {
    let class_of: FxHashMap<usize, usize> = new
        .classes
        .iter()
        .enumerate()
        .flat_map(|(index, class)| class.lots.iter().map(move |&lot| (lot, index)))
        .collect();
    let kind_of: FxHashMap<usize, usize> = new
        .kinds
        .iter()
        .enumerate()
        .flat_map(|(index, kind)| kind.items.iter().map(move |item| (item.offer, index)))
        .collect();
    let classes: Vec<Option<usize>> =
        old.classes.iter().map(|class| class.lots.iter().find_map(|lot| class_of.get(lot).copied())).collect();
    let translate = |pattern: Pattern| {
        let kind = *old.kinds[pattern.kind].items.iter().find_map(|item| kind_of.get(&item.offer))?;
        let filling = pattern.filling.iter().filter_map(|&(class, count)| Some((classes[class]?, count)));
        Some(Pattern { kind, filling: merged(filling.collect()) })
    };
    patterns.into_iter().filter_map(translate).collect()
}
