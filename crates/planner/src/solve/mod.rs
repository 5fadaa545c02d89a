//! Finds places for the pods that a [`Fleet`] has left.
//!
//! Most pods take the fast path: [`assign`] fills hosts and settles domains, and [`purchase`] packs the rest, keeping
//! only what kube-scheduler would accept. Any that remain go [`stepwise`], which is exact but myopic. [`tactics`] may run
//! all that in several ways, and a small problem is then searched in full by [`exhaustive`].

mod assign;
mod exhaustive;
mod purchase;
mod stepwise;
mod tactics;
mod unsteered;

use std::cmp::Reverse;

pub use assign::fill_nodes;
pub use unsteered::{bind, loosen};

use crate::Effort;
use crate::access::Scene;
use crate::fleet::Fleet;
use crate::topology::{Strictness, Test};

use tactics::Tactic;

#[derive(Clone)]
pub struct Task {
    /// In the order in which they are placed.
    groups: Vec<usize>,
    /// The hosts that may take pods, in order of preference.
    hosts: Vec<usize>,
    effort: Effort,
    /// The first of the nodes that the task buys. Earlier new nodes belong to other tasks.
    first_node: usize,
    /// The pods are running already, so spread must hold as intended.
    is_move: bool,
    tactic: Tactic,
}

impl Task {
    pub fn new(fleet: &Fleet, mut groups: Vec<usize>, hosts: Vec<usize>, effort: Effort) -> Self {
        let (scene, setting) = (fleet.scene, fleet.setting());
        groups.sort_by_cached_key(|&group| {
            let access = &scene.access[group];
            let cheapest = access.ladder.first().and_then(|rung| scene.cheapest_for(group, &rung.mask));
            let cost = cheapest.map_or(u64::MAX, |offer| setting.market.offers[offer].cost);
            let requests = &setting.groups[group].shape.requests;
            (
                follows_others(scene, group),
                Reverse((cost, requests.cpu(), requests.memory())),
                access.offers.count_ones(..),
            )
        });
        Self { groups, hosts, effort, first_node: fleet.nodes.len(), is_move: false, tactic: Tactic::default() }
    }

    /// For pods that are evicted from their nodes.
    pub fn for_move(fleet: &Fleet, groups: Vec<usize>, hosts: Vec<usize>, effort: Effort) -> Self {
        let mut task = Self::new(fleet, groups, hosts, effort);
        task.hosts.retain(|&host| task.groups.iter().any(|&group| fleet.has_room(group, host)));
        Self { is_move: true, tactic: Tactic::for_move(task.hosts.len()), ..task }
    }

    fn with(&self, tactic: Tactic) -> Self {
        let rest = self.groups.iter().filter(|group| !tactic.first.contains(group));
        Self { groups: tactic.first.iter().chain(rest).copied().collect(), tactic, ..self.clone() }
    }

    fn bought(&self, fleet: &Fleet) -> impl DoubleEndedIterator<Item = (usize, usize)> {
        fleet.bought(self.first_node)
    }

    fn unplaced(&self, fleet: &Fleet) -> u32 {
        self.groups.iter().map(|&group| fleet.left[group]).sum()
    }

    /// Calls `step` for each group with pods left, and again as long as that places any: one group may unblock another.
    fn repeat(&self, fleet: &mut Fleet, mut step: impl FnMut(&mut Fleet, usize)) {
        let mut unplaced = self.unplaced(fleet);
        for pass in 0.. {
            for &group in &self.groups {
                if fleet.left[group] > 0 && (pass == 0 || !fleet.setting().topology.ties[group].rules.is_empty()) {
                    step(fleet, group);
                }
            }
            if std::mem::replace(&mut unplaced, self.unplaced(fleet)) == unplaced {
                return;
            }
        }
    }
}

pub fn solve(fleet: &mut Fleet, task: &Task) {
    let start = fleet.mark();
    if task.is_move {
        attempt(fleet, task);
        return exhaustive::improve(fleet, task, start);
    }
    tactics::best_attempt(fleet, task);
    exhaustive::improve(fleet, task, start);
    // A domain that cannot be had after all, for a limit say, does not hold kube-scheduler back.
    task.repeat(fleet, |fleet, group| {
        if has_required_spread(fleet.scene, group) || follows_others(fleet.scene, group) {
            stepwise::place_all(fleet, task, group, Strictness::Actual);
        }
    });
}

fn attempt(fleet: &mut Fleet, task: &Task) {
    let start = fleet.mark();
    if task.tactic.binds_at_once {
        bind_at_once(fleet, task);
    }
    task.repeat(fleet, |fleet, group| {
        if needs_companion(fleet.scene, group, true) {
            stepwise::place_all(fleet, task, group, Strictness::Intended);
        }
    });
    let assigned = fleet.mark();
    assign::assign(fleet, task);
    purchase::purchase(fleet, task, start, assigned);
    task.repeat(fleet, |fleet, group| stepwise::place_all(fleet, task, group, Strictness::Intended));
}

fn bind_at_once(fleet: &mut Fleet, task: &Task) {
    let setting = fleet.setting();
    let running: Vec<usize> = task.hosts.iter().copied().filter(|&host| setting.hosts[host].is_initialized).collect();
    task.repeat(fleet, |fleet, group| {
        if setting.groups[group].pods.iter().all(|pod| pod.node.is_none()) {
            assign::fill_nodes(fleet, group, &running, Strictness::Actual);
        }
    });
}

fn has_required_spread(scene: &Scene, group: usize) -> bool {
    let rules = &scene.setting.topology.ties[group].rules;
    rules.iter().any(|rule| rule.is_required() && matches!(rule.test, Test::Spread { .. }))
}

/// Whether the group's affinity or spread depends on where other pending pods go.
fn follows_others(scene: &Scene, group: usize) -> bool {
    let setting = &scene.setting;
    let rules = setting.topology.ties[group].rules.iter().filter(|rule| !matches!(rule.test, Test::Avoid(_)));
    let mut counted = rules.flat_map(|rule| &setting.topology.counters[rule.counter].groups);
    counted.any(|&other| other != group && !setting.groups[other].pods.is_empty())
}

/// Whether the group requires, or else prefers, to share a node with pods that a new node does not bring along.
/// Packing knows no such rule.
fn needs_companion(scene: &Scene, group: usize, required: bool) -> bool {
    let setting = &scene.setting;
    let mut joins = setting
        .topology
        .node_rules(group)
        .filter(|rule| matches!(rule.test, Test::Join) && rule.is_required() == required);
    joins.any(|rule| {
        let counted = &setting.topology.counters[rule.counter].groups;
        let is_daemon = |other: &usize| setting.daemons.iter().any(|daemon| daemon.group == *other);
        let is_pending = |&other: &usize| !setting.groups[other].pods.is_empty();
        counted.iter().any(is_pending) || (required && !counted.iter().any(is_daemon))
    })
}
