//! Fills the nodes that there are, and settles for every other pod which cell its new node must be in.

use std::cmp::Reverse;
use std::collections::VecDeque;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Task, needs_companion};
use crate::access::Scene;
use crate::fleet::Fleet;
use crate::topology::{Rule, Spot, Strictness, Test};

/// A cell in which the group can get a node.
struct Opening {
    cell: usize,
    spot: Spot,
    rung: usize,
    /// How many groups that must follow this one could not.
    strands: usize,
    cost: u64,
}

/// Nodes with room for the group, in one queue for each profile.
struct Vacancies(Vec<VecDeque<usize>>);

pub fn assign(fleet: &mut Fleet, task: &Task) {
    let scene = fleet.scene;
    let followers = followers(scene, task);
    let bought: Vec<(usize, usize)> = task.bought(fleet).collect();
    // Between equals, the cell with most pods so far: fewer cells need fewer half-empty nodes.
    let mut crowds = vec![0; scene.setting.topology.profiles.len()];
    task.repeat(fleet, |fleet, group| {
        if needs_companion(scene, group, true) || needs_companion(scene, group, false) {
            return;
        }
        let suitable =
            bought.iter().filter(|&&(_, offer)| scene.rung_of(group, offer) == Some(0)).map(|&(node, _)| node);
        let mut vacancies = Vacancies::new(fleet, group, task.hosts.iter().copied().chain(suitable));
        let mut openings = openings(scene, group, &followers);
        if task.tactic.detour > 0 && task.tactic.first.contains(&group) {
            openings.sort_by_key(|opening| (opening.rung, opening.cost));
            openings.iter_mut().take(task.tactic.detour).for_each(|opening| opening.strands = usize::MAX);
        }
        let topology = &scene.setting.topology;
        let one_by_one = topology.ties[group].rules.iter().any(|rule| !topology.is_per_node(rule.counter));
        while fleet.left[group] > 0 {
            if vacancies.take(fleet, group, Strictness::Intended) {
                continue;
            }
            let allowed = openings
                .iter()
                .filter(|opening| fleet.ledger.objection(group, opening.spot, Strictness::Intended).is_none());
            let Some(best) = allowed.min_by_key(|opening| {
                let displeasure = fleet.ledger.displeasure(group, opening.spot);
                (opening.strands, opening.rung, displeasure, opening.cost, Reverse(crowds[opening.spot.profile]))
            }) else {
                break;
            };
            let count = if one_by_one { 1 } else { fleet.left[group] };
            crowds[best.spot.profile] += if openings.len() > 1 { count } else { 0 };
            fleet.promise(group, best.cell, count);
        }
    });
}

/// Places what it can of the group on these nodes.
pub fn fill_nodes(fleet: &mut Fleet, group: usize, nodes: &[usize], strictness: Strictness) {
    let mut vacancies = Vacancies::new(fleet, group, nodes.iter().copied());
    while fleet.left[group] > 0 && vacancies.take(fleet, group, strictness) {}
}

/// For each counter, the groups that require a domain in which it is not zero.
fn followers(scene: &Scene, task: &Task) -> FxHashMap<usize, Vec<usize>> {
    let mut followers: FxHashMap<usize, Vec<usize>> = FxHashMap::default();
    for &group in &task.groups {
        for rule in &scene.setting.topology.ties[group].rules {
            if matches!(rule.test, Test::Join) && rule.weight.is_none_or(|weight| weight == Rule::HEAVIEST) {
                followers.entry(rule.counter).or_default().push(group);
            }
        }
    }
    followers
}

fn openings(scene: &Scene, group: usize, followers: &FxHashMap<usize, Vec<usize>>) -> Vec<Opening> {
    let access = &scene.access[group];
    let followers =
        || scene.setting.topology.ties[group].counted_by.iter().filter_map(|counter| followers.get(counter)).flatten();
    let openings = access.cells.iter().enumerate().filter_map(|(index, cell)| {
        let (rung, offer) = access.ladder.iter().enumerate().find_map(|(index, rung)| {
            Some((index, scene.cheapest_for(group, &scene.masks.both(&rung.mask, &cell.mask))?))
        })?;
        Some(Opening {
            cell: index,
            spot: Spot { profile: cell.profiles[0], node: None },
            rung,
            strands: followers().filter(|&&follower| scene.access[follower].offers.is_disjoint(&cell.mask)).count(),
            cost: scene.setting.market.offers[offer].cost,
        })
    });
    openings.collect()
}

impl Vacancies {
    fn new(fleet: &Fleet, group: usize, nodes: impl Iterator<Item = usize>) -> Self {
        let mut queues: IndexMap<usize, VecDeque<usize>, FxBuildHasher> = IndexMap::default();
        for node in nodes.filter(|&node| fleet.has_room(group, node)) {
            queues.entry(fleet.nodes[node].profile).or_default().push_back(node);
        }
        Self(queues.into_values().collect())
    }

    /// Places at least one pod, if any of the nodes takes it.
    fn take(&mut self, fleet: &mut Fleet, group: usize, strictness: Strictness) -> bool {
        let topology = &fleet.setting().topology;
        let mut best = None;
        for (index, queue) in self.0.iter_mut().enumerate() {
            while let Some(&node) = queue.front() {
                let objection = fleet.ledger.objection(group, fleet.spot(node), strictness);
                // A domain may open up again as others fill; a node that is full or taken stays so.
                if !fleet.has_room(group, node) || objection.is_some_and(|rule| topology.is_per_node(rule.counter)) {
                    queue.pop_front();
                    continue;
                }
                let candidate = (fleet.ledger.displeasure(group, fleet.spot(node)), node, index);
                if objection.is_none() && best.is_none_or(|best| candidate < best) {
                    best = Some(candidate);
                }
                break;
            }
        }
        let Some((_, node, queue)) = best else { return false };
        let has_preferences = topology.ties[group].rules.iter().any(|rule| !rule.is_required());
        fleet.fill(group, node, if has_preferences { 1 } else { u32::MAX }, strictness);
        if has_preferences {
            self.0[queue].rotate_left(1);
        }
        true
    }
}
