//! Which running nodes are worth keeping, if pods and nodes came in fractions.

use super::classes::Model;
use super::knapsack::{Knapsack, merged};
use super::relaxation::relax;
use super::{Budget, Item, Lot, undominated};
use crate::Effort;

/// A running node: what keeping it costs, the room that it has free, and the pods that stay with it.
pub struct Occupied<'a> {
    /// Draws the one unit of the quota that has the node's index.
    pub item: Item<'a>,
    pub aboard: Vec<(usize, u32)>,
}

/// For each node, from 0 to 1, how much of it the cheapest fleet for all the lots' pods keeps. New nodes may be any
/// of `items`, which draw on no quota.
pub fn kept_shares<'a>(items: &[Item<'a>], nodes: &[Occupied<'a>], lots: &[Lot<'a>]) -> Vec<f64> {
    if lots.is_empty() {
        return vec![0.0; nodes.len()];
    }
    let counts: Vec<u32> = lots.iter().map(|lot| lot.count).collect();
    let budget = Budget::new(Effort::Normal, 0);
    let items: Vec<Item> = nodes.iter().map(|node| node.item).chain(undominated(items, lots, &counts)).collect();
    let mut model = Model::new(&items, lots, &counts.into_iter().enumerate().collect::<Vec<_>>(), budget.rows);
    let mut class_of = vec![None; lots.len()];
    for (index, class) in model.classes.iter().enumerate() {
        class.lots.iter().for_each(|&lot| class_of[lot] = Some(index));
    }
    for (kind, node) in model.kinds.iter_mut().zip(nodes) {
        kind.aboard = merged(node.aboard.iter().filter_map(|&(lot, count)| Some((class_of[lot]?, count))).collect());
    }
    let relaxation = relax(&model, &vec![1; nodes.len()], Vec::new(), budget.work, &mut Knapsack::default());
    let mut shares = vec![0.0; nodes.len()];
    for (pattern, share) in relaxation.nodes.iter().filter(|(pattern, _)| pattern.kind < nodes.len()) {
        shares[pattern.kind] += share;
    }
    shares
}
