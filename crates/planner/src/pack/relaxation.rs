//! The cheapest fleet if nodes came in fractions, by column generation over node patterns.

use rustc_hash::FxHashSet;

use super::classes::{Kind, Model};
use super::knapsack::{Filling, Knapsack, even_weights};
use super::simplex::{Column, Simplex};
use super::tally::Tally;

/// Makes one node cheaper than two of half the price. A share of the cheapest kind's cost.
const NODE_TIE_BREAK: f64 = 1e-3;
/// The cost of leaving a pod to a lighter NodePool, in units of the dearest kind.
const DEFERRAL: f64 = 4.0;
/// The cost of leaving out a pod that has nowhere else to go.
const ABANDONMENT: f64 = 64.0;
/// The search ends when this many rounds together save less than `LEAST_PROGRESS` of the cost.
const PATIENCE: usize = 5;
const LEAST_PROGRESS: f64 = 1e-3;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Pattern {
    pub kind: usize,
    pub filling: Filling,
}

pub struct Relaxation {
    /// The patterns in use and how many nodes each gets, most first.
    pub nodes: Vec<(Pattern, f64)>,
    /// Other patterns that are nearly worth their cost.
    pub spare: Vec<Pattern>,
    /// What one pod of each class costs at the margin.
    pub values: Vec<f64>,
    /// What each kind costs in the units of `values`, with the worth of the quota that it draws on.
    pub costs: Vec<f64>,
}

struct Master<'m, 'a> {
    model: &'m Model<'a>,
    simplex: Simplex,
    /// The cost and the quota entries of each kind.
    blanks: Vec<Column>,
    patterns: Vec<(usize, Pattern)>,
    known: FxHashSet<Pattern>,
}

/// Starts from `hints`, which need not fit, and stops after about `work` steps.
pub fn relax(model: &Model, quotas: &[i64], hints: Vec<Pattern>, work: usize, knapsack: &mut Knapsack) -> Relaxation {
    let mut master = Master::new(model, quotas);
    master.add_plain_patterns();
    for hint in hints {
        master.add(trimmed(model, hint));
    }
    master.generate(work, knapsack);
    master.finish()
}

impl<'m, 'a> Master<'m, 'a> {
    fn new(model: &'m Model<'a>, quotas: &[i64]) -> Self {
        let costs = || model.kinds.iter().map(|kind| kind.items[0].cost.max(1) as f64);
        let (cheapest, dearest) =
            (costs().filter(|&cost| cost > 1.0).reduce(f64::min).unwrap_or(1.0), costs().fold(1.0, f64::max));
        let penalty = |last_chance| if last_chance { ABANDONMENT } else { DEFERRAL };
        let mut rows: Vec<(f64, f64)> =
            model.classes.iter().map(|class| (f64::from(class.count), penalty(class.last_chance))).collect();
        let mut quota_rows = vec![None; quotas.len()];
        let mut blank = |(kind, cost): (&Kind, f64)| {
            let entries = kind.items[0].draws.iter().map(|draw| {
                let row = quota_rows[draw.quota].get_or_insert_with(|| {
                    rows.push((1.0, 0.0));
                    rows.len() - 1
                });
                (*row, draw.amount as f64 / quotas[draw.quota].max(1) as f64)
            });
            Column { cost: (cost + NODE_TIE_BREAK * cheapest) / dearest, entries: entries.collect() }
        };
        let blanks = model.kinds.iter().zip(costs()).map(&mut blank).collect();
        let mut simplex = Simplex::new(&rows);
        for class in 0..model.classes.len() {
            // Room may be left empty.
            simplex.add(Column { cost: 0.0, entries: vec![(class, -1.0)] });
        }
        Self { model, simplex, blanks, patterns: Vec::new(), known: FxHashSet::default() }
    }

    /// For each class, the kind that holds its pods most cheaply on their own. Running nodes are too few to start from.
    fn add_plain_patterns(&mut self) {
        let mut best: Vec<Option<(f64, usize, u32)>> = vec![None; self.model.classes.len()];
        for (index, kind) in self.model.kinds.iter().enumerate().filter(|(_, kind)| !kind.items[0].is_running) {
            for &class in &kind.classes {
                let count = fitting(&self.model.classes[class].size, &kind.room).min(self.model.classes[class].cap);
                let each = self.blanks[index].cost / f64::from(count);
                if best[class].is_none_or(|(least, ..)| each < least) {
                    best[class] = Some((each, index, count));
                }
            }
        }
        for (class, best) in best.into_iter().enumerate() {
            if let Some((_, kind, count)) = best {
                self.add(Pattern { kind, filling: vec![(class, count)] });
            }
        }
    }

    fn column(&self, pattern: &Pattern) -> Column {
        let blank = &self.blanks[pattern.kind];
        let pods = pattern
            .filling
            .iter()
            .chain(&self.model.kinds[pattern.kind].aboard)
            .map(|&(class, count)| (class, f64::from(count)));
        Column { cost: blank.cost, entries: pods.chain(blank.entries.iter().copied()).collect() }
    }

    fn add(&mut self, pattern: Pattern) -> bool {
        let is_empty = pattern.filling.is_empty() && self.model.kinds[pattern.kind].aboard.is_empty();
        let new = !is_empty && self.known.insert(pattern.clone());
        if new {
            let column = self.simplex.add(self.column(&pattern));
            self.patterns.push((column, pattern));
        }
        new
    }

    fn generate(&mut self, work: usize, knapsack: &mut Knapsack) {
        let (model, start) = (self.model, knapsack.work);
        let rows = self.simplex.duals().len();
        let pivot_work = rows * rows / 16 + 100;
        let pivot_limit = 8 * rows + work / pivot_work;
        // A kind that was far from paying off rests a round for each percent that it missed by.
        let mut wakes = vec![0; model.kinds.len()];
        let mut weights: Vec<Vec<f64>> = model.kinds.iter().map(|kind| even_weights(&kind.room)).collect();
        let mut history = Vec::new();
        let mut values: Vec<f64> = Vec::new();
        for round in 0.. {
            self.simplex.optimize(pivot_limit);
            let objective = self.simplex.objective();
            history.push(objective);
            let stalled = round >= PATIENCE && history[round - PATIENCE] - objective < LEAST_PROGRESS * self.spent();
            if stalled || knapsack.work - start + self.simplex.pivots * pivot_work > work {
                return;
            }
            // Duals swing from round to round, and their running mean finds better patterns.
            let duals = self.simplex.duals();
            values =
                duals.iter().enumerate().map(|(row, dual)| (values.get(row).unwrap_or(dual) + dual) / 2.0).collect();
            let noise = if round % 2 == 0 { 0.0 } else { 0.1 };
            for (index, kind) in model.kinds.iter().enumerate() {
                if wakes[index] > round {
                    continue;
                }
                let cost = self.simplex.reduced_cost(&self.blanks[index]);
                let aboard: f64 = kind.aboard.iter().map(|&(class, count)| values[class] * f64::from(count)).sum();
                if aboard + knapsack.ceiling(&kind.room, &weights[index], &kind.classes, &model.classes, &values) < cost
                {
                    continue;
                }
                let (value, filling) =
                    knapsack.fill(&kind.room, &mut weights[index], &kind.classes, &model.classes, &values, noise);
                let longest = if kind.items[0].is_running { 1.0 } else { 12.0 };
                wakes[index] = round + 1 + ((1.0 - (aboard + value) / cost) * 100.0).clamp(0.0, longest) as usize;
                let pattern = Pattern { kind: index, filling };
                if self.simplex.reduced_cost(&self.column(&pattern)) < -1e-6 * cost {
                    self.add(pattern);
                }
            }
        }
    }

    /// The objective without its penalties.
    fn spent(&self) -> f64 {
        self.in_use().map(|(pattern, nodes)| self.blanks[pattern.kind].cost * nodes).sum::<f64>().max(1e-9)
    }

    fn in_use(&self) -> impl Iterator<Item = (&Pattern, f64)> {
        let first = self.patterns.first().map_or(usize::MAX, |&(column, _)| column);
        let used = self.simplex.solution().filter(move |&(column, nodes)| column >= first && nodes > 1e-5);
        used.map(move |(column, nodes)| (&self.patterns[column - first].1, nodes))
    }

    fn finish(self) -> Relaxation {
        let mut nodes: Vec<(Pattern, f64)> = self.in_use().map(|(pattern, nodes)| (pattern.clone(), nodes)).collect();
        nodes.sort_by(|a, b| b.1.total_cmp(&a.1));
        let costs: Vec<f64> = self.blanks.iter().map(|blank| self.simplex.reduced_cost(blank)).collect();
        let close = |pattern: &&Pattern| self.simplex.reduced_cost(&self.column(pattern)) < 0.01 * costs[pattern.kind];
        let spare = self.patterns.iter().map(|(_, pattern)| pattern).filter(close).cloned().collect();
        let values = self.simplex.duals()[..self.model.classes.len()].iter().map(|dual| dual.max(0.0)).collect();
        Relaxation { nodes, spare, values, costs }
    }
}

fn fitting(size: &[f64], room: &[f64]) -> u32 {
    let per_axis = size.iter().zip(room).filter(|&(&size, _)| size > 0.0).map(|(size, room)| (room / size) as u32);
    per_axis.min().unwrap_or(u32::MAX)
}

/// As much of the pattern as is valid.
fn trimmed(model: &Model, mut pattern: Pattern) -> Pattern {
    let kind = &model.kinds[pattern.kind];
    let (mut free, mut tally) = (kind.room.clone(), Tally::default());
    pattern.filling.retain_mut(|(index, count)| {
        let class = &model.classes[*index];
        let allowed = class.rules.map_or(class.cap, |rules| tally.allowance(rules).min(class.cap));
        *count = allowed.min(*count).min(fitting(&class.size, &free));
        if *count == 0 || kind.classes.binary_search(index).is_err() {
            return false;
        }
        free.iter_mut().zip(&class.size).for_each(|(free, size)| *free -= size * f64::from(*count));
        class.rules.inspect(|rules| tally.add(rules, *count));
        true
    });
    pattern
}
