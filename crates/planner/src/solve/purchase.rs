//! Packs the promised pods onto new nodes, and then replays the whole plan under kube-scheduler's rules.

use std::rc::Rc;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::{Task, stepwise};
use crate::access::{Scene, Tier};
use crate::fleet::{Change, Fleet, Mark};
use crate::market::Mask;
use crate::pack::{Item, Lot, pack};
use crate::topology::Strictness;

/// Pods of one group that were promised to one cell.
#[derive(Default)]
struct Order {
    unpacked: u32,
    /// The rungs still to try, narrowed to the cell, best last.
    rungs: Vec<(Tier, Rc<Mask>)>,
    /// Nodes, and how many of the pods were packed onto each.
    seats: Vec<(usize, u32)>,
}

/// By group and cell.
type Orders = IndexMap<(usize, usize), Order, FxBuildHasher>;

/// Turns the promises made since `start` into pods on nodes. Pods that do not make it are left without a place.
pub fn purchase(fleet: &mut Fleet, task: &Task, start: Mark) {
    let changes = fleet.changes_since(start).to_vec();
    let mut orders = orders(fleet.scene, &changes);
    if orders.is_empty() {
        return;
    }
    let first = fleet.nodes.len() - changes.iter().filter(|change| matches!(change, Change::Opened)).count();
    let mut offers: Vec<usize> = fleet.nodes[first..].iter().filter_map(|node| node.offer).collect();
    pack_orders(fleet, task, &mut orders, first, &mut offers);

    // A new node may add a domain that nobody expected, and a limit may break a promise that others built on.
    fleet.roll_back(start);
    offers.into_iter().for_each(|offer| _ = fleet.open(offer));
    let is_whole = replay(fleet, &changes, &mut orders);
    for node in first..fleet.nodes.len() {
        stepwise::tidy(fleet, node, is_whole);
    }
}

fn orders(scene: &Scene, changes: &[Change]) -> Orders {
    let mut orders = Orders::default();
    for change in changes {
        if let Change::Promised { group, cell, count } = *change {
            orders.entry((group, cell)).or_default().unpacked += count;
        }
    }
    for (&(group, cell), order) in &mut orders {
        let access = &scene.access[group];
        let rungs =
            access.ladder.iter().rev().map(|rung| (rung.tier, scene.masks.both(&rung.mask, &access.cells[cell].mask)));
        order.rungs = rungs.filter(|(_, mask)| scene.cheapest_for(group, mask).is_some()).collect();
    }
    orders
}

/// Packs tier by tier, so that a heavier pool is used up to its limit. Appends to `offers`, those of nodes from `first`.
fn pack_orders(fleet: &Fleet, task: &Task, orders: &mut Orders, first: usize, offers: &mut Vec<usize>) {
    let (scene, setting) = (fleet.scene, fleet.setting());
    let item = |offer: usize| {
        let item = setting.supply.item(&setting.market, offer);
        let common = setting.diversity.packing_room(setting.market.offers[offer].machine);
        Item { room: common.filter(|common| crate::axes::fits(common, item.room)).unwrap_or(item.room), ..item }
    };
    let items: Vec<Item> = setting.market.available.ones().map(item).collect();
    let mut quotas = fleet.quotas.clone();
    let next_tier = |order: &Order| order.rungs.last().filter(|_| order.unpacked > 0).map(|&(tier, _)| tier);
    while let Some(tier) = orders.values().filter_map(next_tier).min() {
        let mut due: Vec<(usize, &mut Order)> = orders
            .iter_mut()
            .filter(|(_, order)| next_tier(order) == Some(tier))
            .map(|(&(group, _), order)| (group, order))
            .collect();
        let lots = due.iter_mut().filter_map(|(group, order)| {
            let (_, mask) = order.rungs.pop()?;
            let rules = &scene.access[*group].host_rules;
            Some(Lot {
                size: &setting.sizes[*group],
                count: order.unpacked,
                mask,
                rules,
                last_chance: order.rungs.is_empty(),
            })
        });
        for bin in pack(&items, &lots.collect::<Vec<_>>(), &mut quotas, task.effort) {
            for (lot, count) in bin.pods {
                due[lot].1.unpacked -= count;
                due[lot].1.seats.push((first + offers.len(), count));
            }
            offers.push(bin.item.offer);
        }
    }
}

/// Places the pods in the order in which their domains were settled. Returns whether all that had a seat took it.
fn replay(fleet: &mut Fleet, changes: &[Change], orders: &mut Orders) -> bool {
    let mut refused: Vec<(usize, usize, u32)> = Vec::new();
    let mut seat = |fleet: &mut Fleet, group, node, count| {
        let placed = fleet.fill(group, node, count, Strictness::Actual);
        if placed < count {
            refused.push((group, node, count - placed));
        }
    };
    for change in changes {
        match *change {
            Change::Placed { group, node, count } => seat(fleet, group, node, count.unsigned_abs()),
            Change::Promised { group, cell, mut count } => {
                let seats = &mut orders[&(group, cell)].seats;
                while let Some((node, free)) = seats.last_mut().filter(|_| count > 0) {
                    let taken = count.min(*free);
                    seat(fleet, group, *node, taken);
                    (count, *free) = (count - taken, *free - taken);
                    seats.pop_if(|(_, free)| *free == 0);
                }
            }
            Change::Opened | Change::Closed { .. } | Change::Resized { .. } | Change::Relied { .. } => {}
        }
    }
    let mut is_moving = true;
    while std::mem::take(&mut is_moving) {
        refused.retain_mut(|(group, node, count)| {
            let placed = fleet.fill(*group, *node, *count, Strictness::Actual);
            is_moving |= placed > 0;
            *count -= placed;
            *count > 0
        });
    }
    refused.is_empty()
}
