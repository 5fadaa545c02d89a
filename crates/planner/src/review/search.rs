//! Looks for the sets of nodes whose removal gains most.
//!
//! Candidates are dealt into neighbourhoods of a few dozen, each searched with a fixed number of trials, so that the
//! work grows in step with the cluster.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::trial::{Bench, Trial};
use super::{Move, landing, ranking, verdict};
use crate::{Effort, bound};

const NEIGHBOURHOOD: usize = 40;
/// A pool of up to this many candidates is searched as one, which finds it a single move.
const WHOLE_POOL: usize = 60;
/// How many hosts from outside a neighbourhood may take its pods.
const OUTSIDERS: usize = 16;
/// How many trials a neighbourhood gets after the first few.
const TRIALS: usize = 8;
/// How many of a neighbourhood's nodes are tried alone when no set of them gains.
const SINGLES: usize = 12;

pub fn search(bench: &mut Bench, effort: Effort) -> Vec<Move> {
    let worths = bound::charges(bench.fleet.scene);
    let mut moves = Vec::new();
    let mut outsiders = Outsiders::new(bench, &worths);
    for members in neighbourhoods(bench, &worths) {
        let members: Vec<usize> =
            members.into_iter().filter(|&host| bench.is_candidate(host) && bench.is_allowed(&[host])).collect();
        if members.is_empty() {
            continue;
        }
        let mut hosts = outsiders.next(bench, &members);
        hosts.extend(members.iter().filter(|&&host| bench.standings[host].is_destination));
        let trials = if effort == Effort::Quick { 0 } else { TRIALS };
        moves.extend(
            Search { bench, worths: &worths, members, hosts, trials, seen: FxHashMap::default(), best: None }.run(),
        );
    }
    moves
}

/// What the host costs beyond what its pods would at the best prices, less the toll for moving them. No move gains more.
fn slack(bench: &Bench, worths: &[f64], host: usize) -> f64 {
    waste(bench, worths, host) - verdict::toll(bench, host)
}

fn waste(bench: &Bench, worths: &[f64], host: usize) -> f64 {
    let price = bench.standings[host].price.unwrap_or_default() + bench.fleet.setting().options.node_cost;
    price.dollars()
        - bench.fleet.nodes[host].pods.iter().map(|&(group, count)| worths[group] * f64::from(count)).sum::<f64>()
}

/// Each has a fair share of its pool's wasteful and well-used nodes, those that waste most for each eviction first.
fn neighbourhoods(bench: &Bench, worths: &[f64]) -> Vec<Vec<usize>> {
    let mut by_pool: BTreeMap<&str, Vec<(f64, usize)>> = BTreeMap::new();
    let priced =
        (0..bench.standings.len()).filter(|&host| bench.is_candidate(host) && bench.standings[host].price.is_some());
    for host in
        priced.filter(|&host| bench.tenants(host).iter().all(|&(group, _)| bench.fleet.scene.is_placeable(group)))
    {
        let merit = waste(bench, worths, host) / (1.0 + bench.standings[host].evictions);
        by_pool.entry(bench.pool(host)).or_default().push((merit, host));
    }
    let mut neighbourhoods = Vec::new();
    for mut ranked in by_pool.into_values() {
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let count = if ranked.len() <= WHOLE_POOL { 1 } else { ranked.len().div_ceil(NEIGHBOURHOOD) };
        neighbourhoods
            .extend((0..count).map(|first| ranked[first..].iter().step_by(count).map(|&(_, host)| host).collect()));
    }
    neighbourhoods
}

/// Destinations with room, handed to the neighbourhoods in turn.
struct Outsiders {
    hosts: Vec<usize>,
    cursor: usize,
}

impl Outsiders {
    /// How many are looked at for one neighbourhood.
    const LOOKS: usize = 512;

    fn new(bench: &Bench, worths: &[f64]) -> Self {
        let mut hosts = bench.destinations(|_| true);
        // Room on a node that must stay anyway is free.
        let order = |&host: &usize| (bench.is_candidate(host), -waste(bench, worths, host));
        hosts.sort_by(|a, b| order(a).0.cmp(&order(b).0).then(order(a).1.total_cmp(&order(b).1)));
        Self { hosts, cursor: 0 }
    }

    fn next(&mut self, bench: &Bench, members: &[usize]) -> Vec<usize> {
        let mut groups: Vec<usize> =
            members.iter().flat_map(|&host| bench.tenants(host)).map(|&(group, _)| group).collect();
        groups.sort_unstable();
        groups.dedup();
        let mut found = Vec::new();
        for _ in 0..self.hosts.len().min(Self::LOOKS) {
            let host = self.hosts[self.cursor];
            self.cursor = (self.cursor + 1) % self.hosts.len();
            // A peer that may go itself is left to its own neighbourhood: filling it would keep it.
            let is_peer =
                bench.is_candidate(host) && bench.pool(host) == bench.pool(members[0]) && bench.is_allowed(&[host]);
            if !is_peer && groups.iter().any(|&group| bench.fleet.has_room(group, host)) {
                found.push(host);
            }
            if found.len() == OUTSIDERS {
                break;
            }
        }
        found
    }
}

#[derive(Clone)]
struct Outcome {
    removed: Vec<usize>,
    gain: f64,
    /// The members that stay, those that are then least worth keeping first.
    wasteful: Vec<usize>,
}

struct Search<'s, 'a> {
    bench: &'s mut Bench<'a>,
    worths: &'s [f64],
    /// The hosts that may go, best first.
    members: Vec<usize>,
    /// The hosts that may take pods, as long as they stay.
    hosts: Vec<usize>,
    trials: usize,
    seen: FxHashMap<Vec<usize>, Option<f64>>,
    best: Option<Outcome>,
}

impl Search<'_, '_> {
    fn run(mut self) -> Option<Move> {
        if !self.is_promising() {
            return None;
        }
        let merits = ranking::merits(self.bench, &self.members, &self.hosts);
        let mut ranked: Vec<(f64, usize)> = merits.into_iter().zip(self.members.iter().copied()).collect();
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        self.members = ranked.iter().map(|&(_, host)| host).collect();
        let likely = ranked.partition_point(|&(merit, _)| merit < 0.5);
        if ranked[0].0 > 0.999 {
            return None;
        }
        self.explore(likely, usize::MAX);
        let possible = ranked.partition_point(|&(merit, _)| merit < 0.999);
        if self.best.is_none() && possible > likely.max(1) {
            self.explore(possible.min(self.members.len()), usize::MAX);
        }
        let ideal = self.best.clone()?.removed;
        let allowance = self.bench.terms[self.bench.pool(ideal[0])].allowance as usize;
        if ideal.len() > allowance {
            // Take a first step towards the ideal, putting no pod on a node that is to go later.
            let (members, hosts) = (self.members.clone(), self.hosts.clone());
            self.members.retain(|host| ideal.contains(host));
            self.hosts.retain(|host| !ideal.contains(host));
            self.explore(allowance, allowance);
            if self.best.is_none() {
                (self.members, self.hosts) = (members, hosts);
                self.explore(allowance, allowance);
            }
        }
        let removed = self.best.take()?.removed;
        let trial = self.attempt(&removed)?;
        let doomed: Vec<usize> = ideal.into_iter().filter(|host| !removed.contains(host)).collect();
        let holds = landing::holds(self.bench, &trial, &doomed).unwrap_or_default();
        Some(Move { holds, ..self.bench.commit(&trial, true) })
    }

    /// A node that wastes nothing can still go if others have room for its pods.
    fn is_promising(&self) -> bool {
        let has_slack = self.members.iter().any(|&host| slack(self.bench, self.worths, host) > 0.0);
        has_slack || self.hosts.iter().any(|host| !self.members.contains(host))
    }

    /// Sets `best` to the best set of at most `most` members that it finds, starting from the `likely` first.
    fn explore(&mut self, likely: usize, most: usize) {
        (self.best, self.seen) = (None, FxHashMap::default());
        self.try_prefixes(likely, most);
        if self.best.is_none() {
            for host in self.members.clone().into_iter().take(SINGLES) {
                self.evaluate(vec![host]);
            }
        }
        let budget = self.seen.len() + self.trials;
        while let Some(best) = self.best.clone() {
            let mut neighbours = self.neighbours(&best, most).into_iter();
            // A gain that is higher by a rounding error does not replace the best, and must not count as progress.
            let improved = neighbours.any(|removed| {
                self.seen.len() < budget
                    && self.evaluate(removed).is_some()
                    && self.best.as_ref().is_some_and(|now| now.gain > best.gain)
            });
            if !improved {
                return;
            }
        }
    }

    /// Tries the first `length` members, and fewer until that gains. Those that cannot go at all are left out, so that
    /// they hide no others.
    fn try_prefixes(&mut self, length: usize, most: usize) {
        let mut length = length.clamp(1, most);
        while self.best.is_none() && (1..=self.members.len()).contains(&length) {
            let prefix = self.members[..length].to_vec();
            if self.evaluate(prefix.clone()).is_none() {
                let stuck: Vec<usize> =
                    prefix.into_iter().filter(|&host| self.evaluate(vec![host]).is_none()).collect();
                self.members.retain(|host| !stuck.contains(host));
                if !stuck.is_empty() {
                    self.best = None;
                    self.seen.retain(|_, gain| gain.is_none());
                    length = length.min(self.members.len());
                    continue;
                }
            }
            length = length * 2 / 3;
        }
    }

    /// Sets that differ by one member or by a swap, the likeliest first.
    fn neighbours(&self, best: &Outcome, most: usize) -> Vec<Vec<usize>> {
        let ranked: Vec<usize> =
            self.members.iter().rev().copied().filter(|host| best.removed.contains(host)).collect();
        let changed = |spared: Option<usize>, added: Option<usize>| -> Vec<usize> {
            best.removed.iter().copied().filter(|&host| Some(host) != spared).chain(added).collect()
        };
        let next: Vec<usize> = self.members.iter().copied().filter(|host| !best.removed.contains(host)).collect();
        let mut neighbours = Vec::new();
        for step in 0..ranked.len().max(next.len()).min(6) {
            let (spared, added, wasteful) =
                (ranked.get(step).copied(), next.get(step).copied(), best.wasteful.get(step).copied());
            neighbours.extend([changed(None, added), changed(spared, None), changed(None, wasteful)]);
            neighbours.extend([changed(spared, next.first().copied()), changed(ranked.first().copied(), wasteful)]);
        }
        neighbours.retain(|removed| (1..=most).contains(&removed.len()));
        neighbours
    }

    fn attempt(&mut self, removed: &[usize]) -> Option<Trial> {
        let destinations = self.hosts.iter().copied().filter(|host| !removed.contains(host)).collect();
        self.bench
            .try_out(removed, destinations, Effort::Quick)
            .map_err(|(trial, _)| self.bench.fleet.roll_back(trial.start))
            .ok()
    }

    /// What removing the set would gain, or `None` if its pods cannot all move.
    fn evaluate(&mut self, mut removed: Vec<usize>) -> Option<f64> {
        removed.sort_unstable();
        if let Some(&gain) = self.seen.get(&removed) {
            return gain;
        }
        let gain = self.attempt(&removed).map(|trial| {
            let gain = verdict::gain(self.bench, &trial);
            let is_unsteered = self.bench.fleet.setting().options.unsteered;
            let is_best = self.best.as_ref().is_none_or(|best| gain > best.gain + 1e-9);
            let is_sound = is_best
                && verdict::judge(self.bench, &trial).is_ok()
                && (!is_unsteered || landing::holds(self.bench, &trial, &[]).is_some());
            if is_sound {
                let mut wasteful: Vec<usize> =
                    self.members.iter().copied().filter(|host| !removed.contains(host)).collect();
                wasteful
                    .sort_by(|&a, &b| slack(self.bench, self.worths, b).total_cmp(&slack(self.bench, self.worths, a)));
                self.best = Some(Outcome { removed: removed.clone(), gain, wasteful });
            }
            self.bench.fleet.roll_back(trial.start);
            if is_best && !is_sound { gain.min(0.0) } else { gain }
        });
        self.seen.insert(removed, gain);
        gain
    }
}
