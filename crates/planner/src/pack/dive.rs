//! Turns the fractional fleet into whole nodes: buy the patterns that it is surest of, and solve the rest again.

use rustc_hash::FxHashMap;

use super::classes::Model;
use super::knapsack::{Knapsack, merged};
use super::relaxation::{Pattern, Relaxation, relax};
use super::tally::Tally;
use super::{Bin, Budget, Item, Lot, cheapest_item, exact, shelf, total_cost, tune};
use crate::axes;

pub struct Dive<'d, 'a> {
    lots: &'d [Lot<'a>],
    left: Vec<u32>,
    quotas: Vec<i64>,
    items: Vec<Item<'a>>,
    bins: Vec<Bin<'a>>,
    knapsack: &'d mut Knapsack,
}

/// A node as it is being filled with real pods.
struct Draft {
    free: Vec<i64>,
    tally: Tally,
    pods: Vec<(usize, u32)>,
    value: f64,
    /// The part of `value` from pods that cannot use every item of the kind.
    pinned_value: f64,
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

    pub fn run(mut self, budget: Budget) -> Vec<Bin<'a>> {
        let mut previous: Option<(Model, Relaxation)> = None;
        // The cheapest way found to end early: how many bins to keep, and the one that holds all other pods.
        let mut shortcut: Option<(u64, usize, Bin)> = None;
        let mut tolerance = tune("TOL", 0.003);
        loop {
            self.items.retain(|item| item.is_within(&self.quotas));
            self.items = shelf::undominated(&self.items, self.lots, &self.left);
            let waiting: Vec<(usize, u32)> =
                self.left.iter().copied().enumerate().filter(|&(_, left)| left > 0).collect();
            if waiting.is_empty() || self.items.is_empty() {
                break;
            }
            if let Some(bins) = self.exact_ending(&waiting, budget) {
                bins.into_iter().for_each(|bin| self.buy(bin));
                break;
            }
            if let Some(item) = cheapest_item(&self.items, self.lots, &waiting, |_| true) {
                let cost = total_cost(&self.bins) + item.cost;
                if shortcut.as_ref().is_none_or(|(least, ..)| cost < *least) {
                    shortcut = Some((cost, self.bins.len(), Bin { item, pods: waiting.clone() }));
                }
            }
            let model = Model::new(&self.items, self.lots, &self.left, budget.rows);
            let work = if previous.is_some() { budget.work / tune("LATER", 6.0) as usize } else { budget.work };
            let hints = previous.map_or_else(Vec::new, |(old, relaxation)| carry_over(&old, relaxation.spare, &model));
            let relaxation = relax(&model, &self.quotas, hints, work, self.knapsack);
            let before = self.bins.len();
            if !self.round(&model, &relaxation, tolerance) {
                tolerance *= 1.5;
            }
            if self.bins.len() == before {
                self.force(&model, &relaxation);
            }
            previous = Some((model, relaxation));
        }
        if let Some((cost, keep, last)) = shortcut
            && (cost <= total_cost(&self.bins) || self.left.iter().any(|&left| left > 0))
        {
            self.bins.truncate(keep);
            self.bins.push(last);
        }
        self.bins
    }

    fn exact_ending(&self, waiting: &[(usize, u32)], budget: Budget) -> Option<Vec<Bin<'a>>> {
        let bins = exact::optimum(&self.items, self.lots, waiting, budget.exact_work)?;
        super::are_within(&bins, &self.quotas).then_some(bins)
    }

    /// Buys each pattern's whole nodes, and then the largest fractions. A node is passed over if the real pods fill it
    /// worse than its pattern by more than `tolerance`. Returns whether a fair share of the fleet was bought.
    fn round(&mut self, model: &Model<'a>, relaxation: &Relaxation, tolerance: f64) -> bool {
        let cost = |pattern: &Pattern| relaxation.costs[pattern.kind];
        let goal =
            tune("SHARE", 0.2) * relaxation.nodes.iter().map(|(pattern, nodes)| cost(pattern) * nodes).sum::<f64>();
        let mut bought = 0.0;
        for (pattern, nodes) in &relaxation.nodes {
            let whole = (nodes + 1e-4) as usize;
            if whole == 0 && bought >= goal {
                break;
            }
            for _ in 0..whole.max(1) {
                let Some((value, bin)) = self.realize(model, relaxation, pattern) else { break };
                let paid =
                    cost(pattern) * bin.item.cost.max(1) as f64 / model.kinds[pattern.kind].items[0].cost.max(1) as f64;
                if value < (1.0 - tolerance) * paid && bought > 0.0 {
                    break;
                }
                bought += paid;
                self.buy(bin);
            }
        }
        bought >= goal
    }

    /// Makes progress when no pattern could be filled: gives one lot of each class a node, or gives up on it.
    fn force(&mut self, model: &Model<'a>, relaxation: &Relaxation) {
        for class in &model.classes {
            for &lot in &class.lots {
                let pods = vec![(lot, 1)];
                let Some(item) = cheapest_item(&self.items, self.lots, &pods, |item| item.is_within(&self.quotas))
                else {
                    self.left[lot] = 0;
                    continue;
                };
                if self.left[lot] > 0 {
                    let mut draft = Draft::new(&item);
                    self.take_lot(&mut draft, &item, lot, u32::MAX);
                    self.top_up(&mut draft, &[item], 0, model, &relaxation.values);
                    let pods = self.put_back(draft).pods;
                    self.buy(Bin { item, pods });
                    break;
                }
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
        let items = &model.kinds[pattern.kind].items;
        if !items[0].is_within(&self.quotas) {
            return None;
        }
        let mut filling = pattern.filling.clone();
        filling.sort_by(|a, b| relaxation.values[b.0].total_cmp(&relaxation.values[a.0]));
        let drafts = (0..items.len()).map(|item| {
            let mut draft = Draft::new(&items[item]);
            for &(class, count) in &filling {
                self.take(&mut draft, items, item, model, class, count, &relaxation.values);
            }
            self.top_up(&mut draft, items, item, model, &relaxation.values);
            self.put_back(draft)
        });
        // Pods that are tied to one zone go first: the others can fill any node later.
        let merit = |draft: &Draft| draft.value + tune("PIN", 0.02) * draft.pinned_value;
        let best =
            drafts.filter(|draft| !draft.pods.is_empty()).reduce(|a, b| if merit(&b) > merit(&a) { b } else { a })?;
        let item = cheapest_item(&self.items, self.lots, &best.pods, |item| item.is_within(&self.quotas))?;
        Some((best.value, Bin { item, pods: best.pods }))
    }

    fn top_up(&mut self, draft: &mut Draft, items: &[Item], item: usize, model: &Model, values: &[f64]) {
        let fitting = |draft: &Draft| -> Vec<usize> {
            (0..model.classes.len()).filter(|&class| axes::fits(&model.classes[class].least, &draft.free)).collect()
        };
        let mut usable = fitting(draft);
        usable.retain(|&class| model.classes[class].lots.iter().any(|&lot| self.left[lot] > 0));
        if usable.is_empty() {
            return;
        }
        let room: Vec<f64> = draft.free.iter().map(|&free| free as f64).collect();
        let (_, filling) = self.knapsack.fill(&room, &usable, &model.classes, values, 0.0);
        usable.sort_by(|&a, &b| values[b].total_cmp(&values[a]));
        for (class, count) in filling.into_iter().chain(usable.into_iter().map(|class| (class, u32::MAX))) {
            self.take(draft, items, item, model, class, count, values);
        }
    }

    /// Moves up to `wanted` pods of the class into the draft.
    #[allow(clippy::too_many_arguments)]
    fn take(
        &mut self,
        draft: &mut Draft,
        items: &[Item],
        item: usize,
        model: &Model,
        index: usize,
        mut wanted: u32,
        values: &[f64],
    ) {
        let class = &model.classes[index];
        for &lot in &class.lots {
            if self.left[lot] == 0 {
                continue;
            }
            if wanted == 0 || !axes::fits(&class.least, &draft.free) {
                break;
            }
            let count = self.take_lot(draft, &items[item], lot, wanted);
            if count > 0 {
                wanted -= count;
                let lot = &self.lots[lot];
                let share =
                    model.bulk(lot.size.iter().map(|&size| size as f64)) / model.bulk(class.size.iter().copied());
                let value = values[index] * share * f64::from(count);
                draft.value += value;
                if !items.iter().all(|item| lot.mask.contains(item.offer)) {
                    draft.pinned_value += value;
                }
            }
        }
    }

    fn take_lot(&mut self, draft: &mut Draft, item: &Item, index: usize, wanted: u32) -> u32 {
        let lot = &self.lots[index];
        if !lot.mask.contains(item.offer) {
            return 0;
        }
        let fitting = axes::times(lot.size, &draft.free).min(wanted).min(self.left[index]);
        let count = if fitting > 0 { fitting.min(draft.tally.allowance(lot.rules)) } else { 0 };
        if count > 0 {
            self.left[index] -= count;
            axes::add(&mut draft.free, lot.size, -i64::from(count));
            draft.tally.add(lot.rules, count);
            draft.pods.push((index, count));
        }
        count
    }

    /// Counts the draft's pods as waiting again, since it may not be bought.
    fn put_back(&mut self, mut draft: Draft) -> Draft {
        draft.pods.iter().for_each(|&(lot, count)| self.left[lot] += count);
        draft.pods = merged(draft.pods);
        draft
    }
}

impl Draft {
    fn new(item: &Item) -> Self {
        Self { free: item.room.to_vec(), tally: Tally::default(), pods: Vec::new(), value: 0.0, pinned_value: 0.0 }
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
