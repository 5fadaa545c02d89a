//! Branch and bound over every way to place a handful of pods, for the choices that packing takes as given:
//! which pods get the room on hosts, and which domain each pod enters.

use super::Task;
use super::stepwise::{Move, moves};
use crate::Effort;
use crate::fleet::{Change, Fleet, Mark};
use crate::topology::Strictness;

const MOST_PODS: u32 = 8;
/// How many partial plans are looked at.
const STEPS: usize = 4000;

/// Lower is better.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Score {
    unplaced: u32,
    ranks: usize,
    cost: u64,
    nodes: usize,
}

impl Score {
    pub fn of(fleet: &Fleet, task: &Task) -> Self {
        Self { unplaced: task.unplaced(fleet), ..score(fleet, task) }
    }
}

struct Search<'t> {
    task: &'t Task,
    steps: usize,
    path: Vec<(usize, Move)>,
    best: Score,
    best_path: Option<Vec<(usize, Move)>>,
}

/// Replaces what was planned since `start` if there is a better plan.
pub fn improve(fleet: &mut Fleet, task: &Task, start: Mark) {
    let changes = fleet.changes_since(start).to_vec();
    let placed: i32 =
        changes.iter().map(|change| if let Change::Placed { count, .. } = change { *count } else { 0 }).sum();
    let rules = || task.groups.iter().flat_map(|&group| &fleet.setting().topology.ties[group].rules);
    // Preferences have no place in the score.
    if task.effort == Effort::Quick
        || placed as u32 + task.unplaced(fleet) > MOST_PODS
        || rules().any(|rule| !rule.is_required())
    {
        return;
    }
    let best = Score::of(fleet, task);
    if best == Score::default() {
        return;
    }
    let mut search = Search { task, steps: STEPS, path: Vec::new(), best, best_path: None };
    let mut trial = fleet.clone();
    trial.roll_back(start);
    search.explore(&mut trial, &mut Vec::new());
    if let Some(path) = search.best_path {
        fleet.roll_back(start);
        path.into_iter().for_each(|(group, step)| _ = step.make(fleet, group, Strictness::Intended));
    }
}

fn score(fleet: &Fleet, task: &Task) -> Score {
    let mut score = Score::default();
    for (node, offer) in task.bought(fleet) {
        for &(group, count) in &fleet.nodes[node].pods {
            let rank = fleet.scene.rung_of(group, offer).map_or(0, |rung| fleet.scene.access[group].ladder[rung].rank);
            score.ranks += rank * count as usize;
        }
        score.cost += fleet.setting().market.offers[offer].cost;
        score.nodes += 1;
    }
    score
}

impl Search<'_> {
    /// `dropped` are the groups whose remaining pods are given up.
    fn explore(&mut self, fleet: &mut Fleet, dropped: &mut Vec<usize>) {
        let score = Score { unplaced: dropped.iter().map(|&group| fleet.left[group]).sum(), ..score(fleet, self.task) };
        if score >= self.best || self.steps == 0 {
            return;
        }
        self.steps -= 1;
        // A group that has no move now may get one when others have been placed.
        let waiting = self.task.groups.iter().filter(|&&group| fleet.left[group] > 0 && !dropped.contains(&group));
        let mut options = waiting.map(|&group| (group, moves(fleet, self.task, group, Strictness::Intended)));
        let Some((group, steps)) = options.find(|(_, steps)| !steps.is_empty()) else {
            let score = Score { unplaced: self.task.unplaced(fleet), ..score };
            if score < self.best {
                (self.best, self.best_path) = (score, Some(self.path.clone()));
            }
            return;
        };
        let mark = fleet.mark();
        for step in steps {
            step.make(fleet, group, Strictness::Intended);
            self.path.push((group, step));
            self.explore(fleet, dropped);
            self.path.pop();
            fleet.roll_back(mark);
        }
        dropped.push(group);
        self.explore(fleet, dropped);
        dropped.pop();
    }
}
