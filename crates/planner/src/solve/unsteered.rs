//! Planning for kube-scheduler's own choices. It spreads pods over whatever nodes appear, which leaves gaps too small
//! for the last large pods, so the nodes for those are bought along with the others.

use tenon_model::keys;

use super::{Task, solve};
use crate::fleet::{Change, Fleet, Mark};
use crate::topology::Strictness;

/// How often the pods are spread again over the nodes bought so far.
const ROUNDS: usize = 2;
/// kube-scheduler stops looking once it has found this many nodes that would do.
const CONSIDERED: usize = 100;

/// New nodes, and the group, node and count of each placement.
struct Layout {
    offers: Vec<Option<usize>>,
    placements: Vec<(usize, usize, u32)>,
}

/// Replaces the tight plan made since `start` with one that holds the pods as kube-scheduler would spread them.
pub fn loosen(fleet: &mut Fleet, task: &Task, start: Mark) {
    let setting = fleet.setting();
    // Other pods on a node could break its minValues.
    if task.bought(fleet).nth(1).is_none()
        || task.bought(fleet).any(|(_, offer)| setting.diversity.applies_to(setting.market.machine(offer).pool))
    {
        return;
    }
    let (unplaced, mut best) = (task.unplaced(fleet), Layout::of(fleet, task, start));
    if !best.restore(fleet, start) {
        fleet.roll_back(start);
        return solve(fleet, task);
    }
    let arrivals = arrivals(&best.placements, task.first_node);
    for _ in 0..ROUNDS {
        let on_hosts = best.placements.iter().copied().filter(|&(_, node, _)| node < task.first_node).collect();
        Layout { offers: best.offers.clone(), placements: on_hosts }.restore(fleet, start);
        let mut nodes: Vec<usize> = task.bought(fleet).map(|(node, _)| node).collect();
        let strays = arrivals.iter().filter(|&&group| !bind(fleet, group, &mut nodes)).count();
        solve(fleet, &Task::new(fleet, task.groups.clone(), Vec::new(), task.effort));
        let layout = Layout::of(fleet, task, start);
        if !layout.restore(fleet, start) || task.unplaced(fleet) > unplaced {
            break;
        }
        best = layout;
        if strays == 0 {
            break;
        }
    }
    let is_whole = best.restore(fleet, start);
    assert!(is_whole, "a layout that was accepted once is accepted again");
}

impl Layout {
    /// Leaves out nodes without pods.
    fn of(fleet: &Fleet, task: &Task, start: Mark) -> Self {
        let offers = fleet.nodes[task.first_node..].iter().map(|node| node.offer.filter(|_| !node.pods.is_empty()));
        Self {
            offers: offers.collect(),
            placements: fleet.changes_since(start).iter().filter_map(Change::placement).collect(),
        }
    }

    /// Returns whether kube-scheduler would accept every placement.
    fn restore(&self, fleet: &mut Fleet, start: Mark) -> bool {
        fleet.roll_back(start);
        fleet.reopen(&self.offers);
        fleet.fill_all(self.placements.clone(), Strictness::Actual)
    }
}

/// The group of each pod on a new node. Workloads scale up side by side, so their pods arrive evenly mixed.
fn arrivals(placements: &[(usize, usize, u32)], first_node: usize) -> Vec<usize> {
    let mut groups: Vec<usize> = Vec::new();
    for &(group, _, count) in placements.iter().filter(|&&(_, node, _)| node >= first_node) {
        groups.extend(std::iter::repeat_n(group, count as usize));
    }
    groups.sort_unstable();
    let timed = groups.chunk_by(|a, b| a == b).flat_map(|pods| {
        pods.iter().enumerate().map(move |(index, &group)| ((2 * index + 1) * 1_000_000 / pods.len(), group))
    });
    let mut timed: Vec<(usize, usize)> = timed.collect();
    timed.sort_unstable();
    timed.into_iter().map(|(_, group)| group).collect()
}

/// Puts one pod of the group where kube-scheduler would, if one of the nodes takes it. The next search starts where
/// this one ended.
pub fn bind(fleet: &mut Fleet, group: usize, nodes: &mut [usize]) -> bool {
    let takes = |node: usize| {
        fleet.has_room(group, node) && fleet.ledger.objection(group, fleet.spot(node), Strictness::Actual).is_none()
    };
    let mut seen = 0;
    let feasible = nodes.iter().inspect(|_| seen += 1).filter(|&&node| takes(node)).take(CONSIDERED);
    let best = feasible.map(|&node| (score(fleet, group, node), node)).max_by(|a, b| a.0.total_cmp(&b.0));
    nodes.rotate_left(seen);
    best.is_some_and(|(_, node)| fleet.fill(group, node, 1, Strictness::Actual) == 1)
}

/// kube-scheduler's default scores for resources: the share of CPU and memory left, and how evenly they are used.
fn score(fleet: &Fleet, group: usize, node: usize) -> f64 {
    let setting = fleet.setting();
    let whole =
        fleet.nodes[node].offer.map_or_else(|| &setting.host_rooms[node][..], |offer| setting.supply.room(offer));
    let [cpu, memory] = [keys::CPU, keys::MEMORY].map(|resource| {
        let axis = setting.axes.resources.iter().position(|name| **name == *resource);
        axis.map_or(1.0, |axis| {
            (fleet.nodes[node].free[axis] - setting.sizes[group][axis]) as f64 / whole[axis].max(1) as f64
        })
    });
    (cpu + memory) / 2.0 - (cpu - memory).abs() / 2.0
}
