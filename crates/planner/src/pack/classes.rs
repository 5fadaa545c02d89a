//! Shrinks a packing problem to a size that a linear program solves quickly: classes of pods, and kinds of node.

use std::cmp::Reverse;
use std::rc::Rc;

use fixedbitset::FixedBitSet;
use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::{HostRules, Item, Lot};
use crate::axes;

/// Items that differ only in which pods may use them, such as one instance type in several zones.
pub struct Kind<'a> {
    pub items: Vec<Item<'a>>,
    pub room: Vec<f64>,
    /// The classes of which it holds a pod.
    pub classes: Vec<usize>,
    /// The pods that a running node has already, by class.
    pub aboard: Vec<(usize, u32)>,
}

/// Lots of about one size, that may use the same kinds.
pub struct Class<'a> {
    /// Those that are hardest to place come first.
    pub lots: Vec<usize>,
    pub count: u32,
    /// The mean.
    pub size: Vec<f64>,
    /// The smallest amount on each axis.
    pub least: Vec<i64>,
    /// The most that one node takes.
    pub cap: u32,
    /// Set if all its lots have the same rules, and have any.
    pub rules: Option<&'a HostRules>,
    pub last_chance: bool,
}

pub struct Model<'a> {
    pub kinds: Vec<Kind<'a>>,
    pub classes: Vec<Class<'a>>,
    /// On each axis, the reciprocal of what all the pods ask for.
    scale: Vec<f64>,
}

impl<'a> Model<'a> {
    /// Has about `rows` classes at most. Lots may be left out if very many of them cannot share a class.
    pub fn new(items: &[Item<'a>], lots: &[Lot<'a>], pods: &[(usize, u32)], rows: usize) -> Self {
        let left = &mut vec![0; lots.len()][..];
        pods.iter().for_each(|&(lot, count)| left[lot] = count);
        let waiting: Vec<usize> = pods.iter().map(|&(lot, _)| lot).collect();
        // Zones are told apart only when there are rows enough for every lot.
        let mut kinds = kinds(items, waiting.len() > rows);
        let mut total = vec![0; lots[0].size.len()];
        waiting.iter().for_each(|&lot| axes::add(&mut total, lots[lot].size, left[lot]));
        let scale: Vec<f64> = total.iter().map(|&total| 1.0 / total.max(1) as f64).collect();

        let reach = Reach::new(&kinds, lots, &waiting);
        let distinct_rules = waiting.iter().map(|&lot| lots[lot].rules).collect::<FxHashSet<_>>().len();
        let mut parts: IndexMap<_, Vec<usize>, FxBuildHasher> = IndexMap::default();
        for &index in &waiting {
            let lot = &lots[index];
            let rules = (distinct_rules <= rows / 3).then_some(lot.rules);
            parts.entry((reach.of(lot).0, rules, lot.rules.is_empty(), lot.last_chance)).or_default().push(index);
        }
        let mut parts: Vec<Vec<usize>> = parts.into_values().collect();
        parts.truncate(2 * rows);
        let splitter = Splitter { lots, left, scale: &scale };
        let budget = rows.max(parts.len() + rows / 2);

        let mut classes = Vec::new();
        for mut members in splitter.split(parts, budget) {
            members.sort_by_key(|&lot| {
                (reach.of(&lots[lot]).1, Reverse(left[lot].div_ceil(lots[lot].rules.alone().max(1))))
            });
            let usable = &reach.kinds[reach.of(&lots[members[0]]).0];
            let class = Class::new(members, lots, left);
            for kind in usable.ones() {
                if class.size.iter().zip(&kinds[kind].room).all(|(size, room)| size <= room) {
                    kinds[kind].classes.push(classes.len());
                }
            }
            classes.push(class);
        }

        Self { kinds, classes, scale }
    }

    /// One number for a size, by which to compare the pods of a class.
    pub fn bulk(&self, size: impl Iterator<Item = f64>) -> f64 {
        size.zip(&self.scale).map(|(size, scale)| size * scale).sum()
    }
}

impl<'a> Class<'a> {
    fn new(members: Vec<usize>, lots: &[Lot<'a>], left: &[u32]) -> Self {
        let first = &lots[members[0]];
        let count: u32 = members.iter().map(|&lot| left[lot]).sum();
        let (mut total, mut least) = (vec![0; first.size.len()], first.size.to_vec());
        let mut by_rules: FxHashMap<&HostRules, u32> = FxHashMap::default();
        for &lot in &members {
            axes::add(&mut total, lots[lot].size, left[lot]);
            least.iter_mut().zip(lots[lot].size).for_each(|(least, &size)| *least = size.min(*least));
            *by_rules.entry(lots[lot].rules).or_default() += left[lot];
        }
        // The class needs as many nodes as its most demanding members do.
        let nodes = by_rules.iter().map(|(rules, count)| count.div_ceil(rules.alone().max(1))).max().unwrap_or(1);
        let shared_rules = (by_rules.len() == 1 && !first.rules.is_empty()).then_some(first.rules);
        Self {
            lots: members,
            count,
            size: total.iter().map(|&total| total as f64 / f64::from(count)).collect(),
            least,
            cap: shared_rules.map_or(count.div_ceil(nodes), |rules| rules.alone().min(count)),
            rules: shared_rules,
            last_chance: first.last_chance,
        }
    }
}

fn kinds<'a>(items: &[Item<'a>], merge: bool) -> Vec<Kind<'a>> {
    let mut kinds: IndexMap<_, Vec<Item>, FxBuildHasher> = IndexMap::default();
    for item in items {
        kinds.entry((item.cost, item.room, item.draws, (!merge).then_some(item.offer))).or_default().push(*item);
    }
    let kind = |items: Vec<Item<'a>>| Kind {
        room: items[0].room.iter().map(|&room| room as f64).collect(),
        items,
        classes: Vec::new(),
        aboard: Vec::new(),
    };
    kinds.into_values().map(kind).collect()
}

/// Which kinds each lot may use.
struct Reach {
    kinds: IndexSet<FixedBitSet, FxBuildHasher>,
    by_mask: FxHashMap<*const FixedBitSet, (usize, usize)>,
}

impl Reach {
    fn new(kinds: &[Kind], lots: &[Lot], waiting: &[usize]) -> Self {
        let mut reach = Self { kinds: IndexSet::default(), by_mask: FxHashMap::default() };
        for mask in waiting.iter().map(|&lot| &lots[lot].mask) {
            reach.by_mask.entry(Rc::as_ptr(mask)).or_insert_with(|| {
                let (mut usable, mut items) = (FixedBitSet::with_capacity(kinds.len()), 0);
                for (index, kind) in kinds.iter().enumerate() {
                    let own = kind.items.iter().filter(|item| mask.contains(item.offer)).count();
                    usable.set(index, own > 0);
                    items += own;
                }
                (reach.kinds.insert_full(usable).0, items)
            });
        }
        reach
    }

    /// An index into `kinds`, and how many items the lot may use.
    fn of(&self, lot: &Lot) -> (usize, usize) {
        self.by_mask[&Rc::as_ptr(&lot.mask)]
    }
}

struct Splitter<'s, 'a> {
    lots: &'s [Lot<'a>],
    left: &'s [u32],
    scale: &'s [f64],
}

/// Where a set of lots varies most.
struct Cut {
    error: f64,
    axis: usize,
    mean: f64,
}

impl Splitter<'_, '_> {
    /// Halves whichever part is described worst by its mean, until there are `budget` parts or each has one size.
    fn split(&self, parts: Vec<Vec<usize>>, budget: usize) -> Vec<Vec<usize>> {
        let mut parts: Vec<(Cut, Vec<usize>)> = parts.into_iter().map(|part| (self.cut(&part), part)).collect();
        while parts.len() < budget {
            let varied = (0..parts.len()).filter(|&part| parts[part].0.error > 0.0);
            let Some(worst) = varied.max_by(|&a, &b| parts[a].0.error.total_cmp(&parts[b].0.error)) else { break };
            let (cut, members) = &mut parts[worst];
            let (low, high): (Vec<usize>, Vec<usize>) =
                members.iter().partition(|&&lot| self.lots[lot].size[cut.axis] as f64 <= cut.mean);
            if low.is_empty() || high.is_empty() {
                cut.error = 0.0;
                continue;
            }
            parts[worst] = (self.cut(&low), low);
            parts.push((self.cut(&high), high));
        }
        parts.into_iter().map(|(_, members)| members).collect()
    }

    fn cut(&self, members: &[usize]) -> Cut {
        let pods: f64 = members.iter().map(|&lot| f64::from(self.left[lot])).sum();
        let along = |axis: usize| {
            let amounts = || members.iter().map(|&lot| (self.lots[lot].size[axis] as f64, f64::from(self.left[lot])));
            let mean = amounts().map(|(size, count)| size * count).sum::<f64>() / pods;
            let error = amounts().map(|(size, count)| (size - mean).abs() * count).sum::<f64>() * self.scale[axis];
            Cut { error, axis, mean }
        };
        (0..self.scale.len()).map(along).max_by(|a, b| a.error.total_cmp(&b.error)).expect("there is always an axis")
    }
}
