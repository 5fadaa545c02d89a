//! Packs the promised pods onto new nodes, and then replays the whole plan under kube-scheduler's rules.

use std::rc::Rc;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Task, stepwise};
use crate::access::Tier;

use crate::fleet::{Change, Fleet, Mark};
use crate::market::Mask;
use crate::pack::{Item, Lot, pack, pack_with_hosts};
use crate::supply::Draw;
use crate::topology::{Rule, Strictness};

/// Some pods of a group, and where they go.
#[derive(Clone, Copy)]
struct Step {
    group: usize,
    target: Target,
    count: u32,
}

#[derive(Clone, Copy)]
enum Target {
    Node(usize),
    /// Wherever packing puts the order for this cell.
    Cell(usize),
}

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

/// Turns the promises made since `assigned` into pods on nodes, and checks all that was planned since `start`.
/// Pods that do not make it are left without a place.
pub fn purchase(fleet: &mut Fleet, task: &Task, start: Mark, assigned: Mark) {
    if !fleet.changes_since(assigned).iter().any(|change| matches!(change, Change::Promised { .. })) {
        return;
    }
    let loose = steps(fleet, assigned, task.tactic.packs_hosts);
    fleet.roll_back(assigned);
    let steps = [steps(fleet, start, false), loose.clone()].concat();
    for step in loose {
        if let Target::Node(node) = step.target {
            fleet.place(step.group, node, step.count as i32);
        }
    }
    let mut orders = orders(fleet, &steps);
    let mut offers: Vec<Option<usize>> = fleet.nodes[task.first_node..].iter().map(|node| node.offer).collect();
    pack_orders(fleet, task, &mut orders, &mut offers);

    // A new node may add a domain that nobody expected, and a limit may break a promise that others built on.
    let mut is_settled = false;
    while !std::mem::replace(&mut is_settled, true) {
        fleet.roll_back(start);
        fleet.reopen(&offers);
        let is_whole = replay(fleet, &steps, &orders);
        for (node, offer) in task.bought(fleet).collect::<Vec<_>>() {
            if fleet.nodes[node].pods.is_empty() {
                fleet.close(node);
            } else if !stepwise::shrink(fleet, node, offer, is_whole) {
                (offers[node - task.first_node], is_settled) = (None, false);
            }
        }
    }
}

/// With `loosen`, a pod that was put on a host is only held to that host's cell.
fn steps(fleet: &Fleet, since: Mark, loosen: bool) -> Vec<Step> {
    let steps = fleet.changes_since(since).iter().filter_map(|change| match *change {
        Change::Placed { group, node, count } => {
            // Packing would take preferences for requirements, and buy nodes for them.
            let is_strict = || fleet.setting().topology.ties[group].rules.iter().all(Rule::is_required);
            let is_loose = loosen && fleet.nodes[node].offer.is_none() && is_strict();
            let target = if is_loose {
                Target::Cell(fleet.scene.cell_of(group, fleet.nodes[node].profile))
            } else {
                Target::Node(node)
            };
            Some(Step { group, target, count: count.unsigned_abs() })
        }
        Change::Promised { group, cell, count } => Some(Step { group, target: Target::Cell(cell), count }),
        Change::Opened | Change::Closed { .. } | Change::Resized { .. } | Change::Relied { .. } => None,
    });
    steps.collect()
}

fn orders(fleet: &Fleet, steps: &[Step]) -> Orders {
    let (scene, mut orders) = (fleet.scene, Orders::default());
    for step in steps {
        if let Target::Cell(cell) = step.target {
            orders.entry((step.group, cell)).or_default().unpacked += step.count;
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

/// Packs tier by tier, so that a heavier pool is used up to its limit. Appends the new nodes to `offers`.
fn pack_orders(fleet: &Fleet, task: &Task, orders: &mut Orders, offers: &mut Vec<Option<usize>>) {
    let (scene, setting) = (fleet.scene, fleet.setting());
    let item = |offer: usize| setting.diversity.item(&setting.market, &setting.supply, offer);
    let items: Vec<Item> = scene.worthwhile_offers().iter().copied().map(item).collect();
    let mut quotas = fleet.quotas.clone();
    let mut hosts = task.tactic.packs_hosts.then(|| Hosts::new(fleet, task));
    let next_tier = |order: &Order| order.rungs.last().filter(|_| order.unpacked > 0).map(|&(tier, _)| tier);
    loop {
        // Hosts are handed out once, so every order takes part in that round.
        let (tier, hosts) = (orders.values().filter_map(next_tier).min(), hosts.take());
        let is_due = |order: &Order| hosts.is_some() || (tier.is_some() && next_tier(order) == tier);
        let mut due: Vec<(&(usize, usize), &mut Order)> =
            orders.iter_mut().filter(|(_, order)| is_due(order)).collect();
        if due.is_empty() {
            return;
        }
        let lots = due.iter_mut().map(|&mut (&(group, _), ref mut order)| Lot {
            size: &setting.sizes[group],
            count: order.unpacked,
            mask: order.rungs.pop().map(|(_, mask)| mask).unwrap_or_default(),
            rules: &scene.access[group].host_rules,
            last_chance: order.rungs.is_empty(),
        });
        let mut lots: Vec<Lot> = lots.collect();
        let bins = match &hosts {
            Some(hosts) => {
                hosts.extend_masks(fleet, &mut lots, due.iter().map(|&(&key, _)| key));
                pack_with_hosts(&items, hosts.items(fleet), &lots, &mut quotas, task.effort)
            }
            None => pack(&items, &lots, &mut quotas, task.effort),
        };
        for bin in bins {
            let node =
                bin.item.offer.checked_sub(setting.market.offers.len()).map(|host| task.hosts[host]).unwrap_or_else(
                    || {
                        offers.push(Some(bin.item.offer));
                        task.first_node + offers.len() - 1
                    },
                );
            for (lot, count) in bin.pods {
                due[lot].1.unpacked -= count;
                due[lot].1.seats.push((node, count));
            }
        }
    }
}

/// The task's hosts as offers that cost nothing and can be had once. Their numbers follow those of the real offers,
/// and their quotas the real quotas.
struct Hosts<'t> {
    nodes: &'t [usize],
    draws: Vec<Draw>,
    rooms: Vec<Vec<i64>>,
}

impl<'t> Hosts<'t> {
    fn new(fleet: &Fleet, task: &'t Task) -> Self {
        let draws = (0..task.hosts.len()).map(|host| Draw { quota: fleet.quotas.len() + host, amount: 1 }).collect();
        let rooms = task.hosts.iter().map(|&node| fleet.room_left(node));
        Self { nodes: &task.hosts, draws, rooms: rooms.collect() }
    }

    fn items(&self, fleet: &Fleet) -> Vec<Item<'_>> {
        let first = fleet.setting().market.offers.len();
        let item = |host: usize| Item {
            offer: first + host,
            cost: 0,
            room: &self.rooms[host],
            draws: &self.draws[host..=host],
            is_running: true,
        };
        (0..self.nodes.len()).map(item).collect()
    }

    /// Adds to each lot's mask the hosts in its cell that its pods may join.
    fn extend_masks(&self, fleet: &Fleet, lots: &mut [Lot], keys: impl Iterator<Item = (usize, usize)>) {
        let (first, topology) = (fleet.setting().market.offers.len(), &fleet.setting().topology);
        let mut masks: FxHashMap<(*const Mask, Vec<usize>), Rc<Mask>> = FxHashMap::default();
        for (lot, (group, cell)) in lots.iter_mut().zip(keys) {
            let is_open = |&node: &usize| {
                fleet.scene.access[group].hosts.contains(node)
                    && fleet.scene.cell_of(group, fleet.nodes[node].profile) == cell
                    && topology.node_rules(group).all(|rule| !fleet.ledger.objects(group, rule, fleet.spot(node)))
            };
            let open: Vec<usize> = (0..self.nodes.len()).filter(|&host| is_open(&self.nodes[host])).collect();
            let key = if lot.mask.is_empty() { std::ptr::null() } else { Rc::as_ptr(&lot.mask) };
            let extended = masks.entry((key, open)).or_insert_with_key(|(_, open)| {
                let mut mask = (*lot.mask).clone();
                mask.extend(open.iter().map(|host| first + host));
                Rc::new(mask)
            });
            lot.mask = extended.clone();
        }
    }
}

/// Places the pods in the order in which their domains were settled. Returns whether all that had a seat took it.
fn replay(fleet: &mut Fleet, steps: &[Step], orders: &Orders) -> bool {
    let mut seats: Vec<Vec<(usize, u32)>> = orders.values().map(|order| order.seats.clone()).collect();
    let mut placements = Vec::new();
    for &Step { group, target, mut count } in steps {
        match target {
            Target::Node(node) => placements.push((group, node, count)),
            Target::Cell(cell) => {
                let seats = &mut seats[orders.get_index_of(&(group, cell)).expect("every cell in use has an order")];
                while let Some((node, free)) = seats.last_mut().filter(|_| count > 0) {
                    let taken = count.min(*free);
                    placements.push((group, *node, taken));
                    (count, *free) = (count - taken, *free - taken);
                    seats.pop_if(|(_, free)| *free == 0);
                }
            }
        }
    }
    fleet.fill_all(placements, Strictness::Actual)
}
