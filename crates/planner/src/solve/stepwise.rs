//! Places one pod at a time under every rule: on a node as it is, on a new node made larger, or on one more node.

use super::Task;
use crate::axes;
use crate::fleet::Fleet;
use crate::market::{Mask, intersection};
use crate::topology::{Spot, Strictness, Test};

/// How many new nodes are tried in a larger size for each pod.
const GROWTH_TRIALS: usize = 16;
/// How many places are tried for a pod that another needs beside it.
const COMPANION_TRIALS: usize = 24;
/// How long a chain of pods that need each other's node is followed.
const COMPANION_DEPTH: usize = 3;

/// Ordered from best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Move {
    on_new_node: bool,
    rung: usize,
    displeasure: u64,
    extra_cost: u64,
    opens: bool,
    node: usize,
    /// What the node must become.
    offer: Option<usize>,
}

impl Move {
    /// Returns the node.
    pub fn make(self, fleet: &mut Fleet, group: usize, strictness: Strictness) -> usize {
        match self.offer {
            Some(offer) if self.opens => _ = fleet.open(offer),
            Some(offer) => fleet.resize(self.node, offer),
            None => {}
        }
        let placed = fleet.fill(group, self.node, 1, strictness);
        assert_eq!(placed, 1, "a move is listed only if it is allowed");
        self.node
    }
}

pub fn place_all(fleet: &mut Fleet, task: &Task, group: usize, strictness: Strictness) {
    let has_preferences = fleet.setting().topology.ties[group].rules.iter().any(|rule| !rule.is_required());
    while fleet.left[group] > 0 {
        let Some(node) = place(fleet, task, group, strictness, COMPANION_DEPTH) else { return };
        if !has_preferences && !is_diverse_pool(fleet, node) {
            fleet.fill(group, node, u32::MAX, strictness);
        }
    }
}

fn place(fleet: &mut Fleet, task: &Task, group: usize, strictness: Strictness, depth: usize) -> Option<usize> {
    let mut result = None;
    try_moves(fleet, task, group, strictness, depth, &mut |_, node| {
        result = Some(node);
        true
    });
    result
}

/// Makes the group's moves, best first, until `accept` keeps one. If it has none, first places a pod that it must join.
fn try_moves(
    fleet: &mut Fleet,
    task: &Task,
    group: usize,
    strictness: Strictness,
    depth: usize,
    accept: &mut dyn FnMut(&mut Fleet, usize) -> bool,
) -> bool {
    let (mark, topology) = (fleet.mark(), &fleet.setting().topology);
    for step in moves(fleet, task, group, strictness).into_iter().take(COMPANION_TRIALS) {
        let node = step.make(fleet, group, strictness);
        if accept(fleet, node) {
            return true;
        }
        fleet.roll_back(mark);
    }
    let joins = topology.ties[group]
        .rules
        .iter()
        .filter(|rule| depth > 0 && rule.is_required() && matches!(rule.test, Test::Join));
    let companions = joins.take(1).flat_map(|rule| &topology.counters[rule.counter].groups);
    let companions: Vec<usize> =
        companions.copied().filter(|&other| other != group && fleet.left[other] > 0).take(COMPANION_DEPTH).collect();
    companions.into_iter().any(|companion| {
        try_moves(fleet, task, companion, strictness, depth - 1, &mut |fleet, _| {
            fleet.left[group] > 0 && try_moves(fleet, task, group, strictness, 0, accept)
        })
    })
}

/// The ways to place one pod of the group, best first.
pub fn moves(fleet: &Fleet, task: &Task, group: usize, strictness: Strictness) -> Vec<Move> {
    let (scene, setting) = (fleet.scene, fleet.setting());
    let ladder = &scene.access[group].ladder;
    let cost = |offer: usize| setting.market.offers[offer].cost;
    let allowed = |spot: Spot| fleet.ledger.objection(group, spot, strictness).is_none();
    let onto = |node: usize, spot: Spot| Move {
        on_new_node: node >= setting.hosts.len(),
        rung: 0,
        displeasure: fleet.ledger.displeasure(group, spot),
        extra_cost: 0,
        opens: spot.node.is_none(),
        node,
        offer: None,
    };
    let hosts = task.hosts.iter().filter(|&&host| fleet.has_room(group, host) && allowed(fleet.spot(host)));
    let mut moves: Vec<Move> = hosts.map(|&host| onto(host, fleet.spot(host))).collect();

    let mut growth_trials = 0..GROWTH_TRIALS;
    for (node, offer) in task.bought(fleet).rev().filter(|&(node, _)| allowed(fleet.spot(node))) {
        let rung = scene.rung_of(group, offer).filter(|_| fleet.has_room(group, node) && !is_diverse_pool(fleet, node));
        if let Some(rung) = rung {
            moves.push(Move { rung, ..onto(node, fleet.spot(node)) });
        } else if growth_trials.next().is_some() || fleet.has_room(group, node) {
            let (alternatives, mut load) = (fleet.alternatives(node, offer), fleet.load(node, offer));
            axes::add(&mut load, &fleet.size(group, Some(node)), 1);
            let groups: Vec<usize> = fleet.nodes[node].pods.iter().map(|&(group, _)| group).chain([group]).collect();
            moves.extend(ladder.iter().enumerate().find_map(|(rung, own)| {
                let larger = cheapest(fleet, &intersection(&alternatives, &own.mask), &load, &groups, Some(offer))?;
                let extra_cost = cost(larger).saturating_sub(cost(offer));
                Some(Move { rung, extra_cost, offer: Some(larger), ..onto(node, fleet.spot(node)) })
            }));
        }
    }

    let size = fleet.size(group, None);
    for (profile, mask) in scene.profile_masks.iter().enumerate() {
        let spot = Spot { profile, node: None };
        if !mask.is_disjoint(&scene.access[group].offers) && allowed(spot) && !fleet.would_unbalance(profile) {
            moves.extend(ladder.iter().enumerate().find_map(|(rung, own)| {
                let offer = cheapest(fleet, &intersection(mask, &own.mask), &size, &[group], None)?;
                Some(Move { rung, extra_cost: cost(offer), offer: Some(offer), ..onto(fleet.nodes.len(), spot) })
            }));
        }
    }
    moves.sort_unstable();
    moves
}

/// Makes a new node as small as it can be, unless it is known to be `snug`. Returns whether it meets `minValues`.
pub fn shrink(fleet: &mut Fleet, node: usize, offer: usize, snug: bool) -> bool {
    if snug && !is_diverse_pool(fleet, node) {
        return true;
    }
    let groups: Vec<usize> = fleet.nodes[node].pods.iter().map(|&(group, _)| group).collect();
    let best = cheapest(fleet, &fleet.alternatives(node, offer), &fleet.load(node, offer), &groups, Some(offer));
    best.inspect(|&best| fleet.resize(node, best)).is_some()
}

/// Whether `minValues` apply to the node, so that having room for a pod is not enough.
fn is_diverse_pool(fleet: &Fleet, node: usize) -> bool {
    let setting = fleet.setting();
    fleet.nodes[node].offer.is_some_and(|offer| setting.diversity.applies_to(setting.market.machine(offer).pool))
}

/// The cheapest offer in `mask` that holds `load`, made of pods of `groups`, within quotas and `minValues`.
fn cheapest(fleet: &Fleet, mask: &Mask, load: &[i64], groups: &[usize], instead_of: Option<usize>) -> Option<usize> {
    let setting = fleet.setting();
    let mut verdicts = vec![None; setting.market.pools.len()];
    let is_diverse = |pool: usize| {
        let is_excused = |&group: &usize| fleet.scene.access[group].undiverse_pools.contains(&pool);
        groups.iter().any(is_excused)
            || setting.diversity.shortfall(&setting.market, &setting.supply, pool, mask, load).is_none()
    };
    mask.ones().find(|&offer| {
        axes::fits(load, setting.supply.room(offer)) && fleet.can_afford(offer, instead_of) && {
            let pool = setting.market.machine(offer).pool;
            *verdicts[pool].get_or_insert_with(|| is_diverse(pool))
        }
    })
}
