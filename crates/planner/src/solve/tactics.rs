//! Ways to go about a task. Each is greedy somewhere, so a plan that strands pods or passes over room on hosts is
//! made again in other ways, and the best is kept.

use super::exhaustive::Score;
use super::{Task, attempt, has_required_spread};
use crate::Effort;
use crate::fleet::Fleet;
use crate::topology::Test;

/// How often stranded pods are moved to the front of the queue.
const RESCUES: usize = 3;
/// Packing a host is as much work as a class of pods, so only a few dozen are.
const MOST_PACKED_HOSTS: usize = 64;

#[derive(Clone, Default)]
pub struct Tactic {
    /// First bind what kube-scheduler would bind at once, although running nodes span fewer domains than are on offer.
    pub binds_at_once: bool,
    /// Pack the hosts like new nodes, instead of filling them first-fit.
    pub packs_hosts: bool,
    /// Groups that go before the others.
    pub first: Vec<usize>,
    /// Where those may start in several domains, they pass over this many.
    pub detour: usize,
}

impl Tactic {
    pub fn for_move(hosts: usize) -> Self {
        Self { packs_hosts: (1..=MOST_PACKED_HOSTS).contains(&hosts), ..Self::default() }
    }
}

/// Leaves the fleet with the best of the attempts.
pub fn best_attempt(fleet: &mut Fleet, task: &Task) {
    let start = fleet.mark();
    let mut hosts = task.hosts.clone();
    hosts.retain(|&host| task.groups.iter().any(|&group| fleet.has_room(group, host)));
    let task = &Task { hosts, ..task.clone() };
    attempt(fleet, task);
    let mut best = Score::of(fleet, task);
    let mut consider = |fleet: &mut Fleet, tactic: Tactic| {
        if best == Score::default() {
            return;
        }
        let mut trial = fleet.clone();
        trial.roll_back(start);
        attempt(&mut trial, &task.with(tactic));
        if Score::of(&trial, task) < best {
            best = Score::of(&trial, task);
            *fleet = trial;
        }
    };

    let rules = |group: usize| &fleet.setting().topology.ties[group].rules;
    let ruled: Vec<usize> = task.groups.iter().copied().filter(|&group| !rules(group).is_empty()).collect();
    let is_tied = |&group: &usize| {
        rules(group).iter().any(|rule| rule.is_required() && !matches!(rule.test, Test::Spread { .. }))
    };
    let tied: Vec<usize> = ruled.iter().copied().filter(is_tied).collect();
    if !task.hosts.is_empty() && ruled.iter().any(|&group| has_required_spread(fleet.scene, group)) {
        consider(fleet, Tactic { binds_at_once: true, ..Tactic::default() });
    }
    if task.effort == Effort::Quick {
        return;
    }
    let packing = Tactic::for_move(task.hosts.len());
    if packing.packs_hosts {
        consider(fleet, packing.clone());
    }
    if !task.hosts.is_empty() && !tied.is_empty() {
        consider(fleet, Tactic { first: tied.clone(), ..packing.clone() });
    }
    let mut first = Vec::new();
    for round in 0..RESCUES {
        let may_gain = |group: usize| {
            tied.contains(&group) || task.hosts.iter().any(|&host| fleet.scene.access[group].hosts.contains(host))
        };
        let stranded: Vec<usize> =
            task.groups.iter().copied().filter(|&group| fleet.left[group] > 0 && may_gain(group)).collect();
        if stranded.is_empty() {
            return;
        }
        let is_new = stranded.iter().any(|group| !first.contains(group));
        if !is_new && !stranded.iter().any(|group| tied.contains(group)) {
            return;
        }
        first = stranded.iter().chain(first.iter().filter(|group| !stranded.contains(group))).copied().collect();
        consider(fleet, Tactic { first: first.clone(), detour: if is_new { 0 } else { round }, ..packing.clone() });
    }
}
