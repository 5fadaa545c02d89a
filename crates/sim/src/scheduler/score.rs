//! kube-scheduler's default scoring plugins, each worth 0 to 100 points times its weight.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Attempt;
use super::census::Stance;
use super::hosts::{CPU, Demand, Domain, Host, HostId, MEMORY};

const FULL: i64 = 100;
const TAINT_WEIGHT: i64 = 3;
const NODE_AFFINITY_WEIGHT: i64 = 2;
const SPREAD_WEIGHT: i64 = 2;
const POD_AFFINITY_WEIGHT: i64 = 2;

impl Attempt<'_> {
    /// One total per feasible host. A plugin that would give them all the same is left out.
    pub(super) fn scores(&self, feasible: &[HostId]) -> Vec<i64> {
        let demand = &self.profile.demand;
        let by_room = |host: &Host| least_allocated(host, demand) + balanced_allocation(host, demand);
        let mut totals: Vec<i64> = feasible.iter().map(|id| self.hosts.get(*id).map_or(0, by_room)).collect();

        let welcomes = || feasible.iter().map(|id| self.welcomes[*id]);
        let most_taints = welcomes().map(|welcome| welcome.soft_taints).max().unwrap_or(0);
        let most_preferred = welcomes().map(|welcome| welcome.preference).max().unwrap_or(0);
        if most_taints + most_preferred > 0 {
            for (total, welcome) in totals.iter_mut().zip(welcomes()) {
                *total -= TAINT_WEIGHT * (FULL * welcome.soft_taints / most_taints.max(1));
                *total += NODE_AFFINITY_WEIGHT * (FULL * welcome.preference / most_preferred.max(1));
            }
        }
        self.add_spread(feasible, &mut totals);
        self.add_pod_affinity(feasible, &mut totals);
        totals
    }

    fn add_spread(&self, feasible: &[HostId], totals: &mut [i64]) {
        let constraints = &self.profile.preferred_spread[..];
        if constraints.is_empty() {
            return;
        }
        // A node that lacks a key scores nothing, unless the constraints are the default ones.
        let peers = if self.profile.shape.spread.is_empty() { &[] } else { constraints };
        let has_keys = |host: HostId| peers.iter().all(|peer| self.hosts.domain(peer.term.topology, host).is_some());
        let mut rated: Vec<(usize, f64)> =
            (0..feasible.len()).filter(|index| has_keys(feasible[*index])).map(|index| (index, 0.0)).collect();
        for spread in constraints {
            let domain_at = |index: usize| self.hosts.domain(spread.term.topology, feasible[index]);
            let counts = self.spread_counts(spread, peers);
            let domains = match spread.per_host {
                true => rated.len(),
                false => rated.iter().map(|(index, _)| domain_at(*index)).collect::<FxHashSet<_>>().len(),
            };
            let weight = (domains as f64 + 2.0).ln();
            for (index, crowding) in &mut rated {
                if let Some(domain) = domain_at(*index) {
                    *crowding +=
                        counts.get(&domain).copied().unwrap_or(0) as f64 * weight + (spread.max_skew - 1) as f64;
                }
            }
        }
        let rated: Vec<(usize, i64)> = rated.into_iter().map(|(index, own)| (index, own.round() as i64)).collect();
        let (least, most) = range(rated.iter().map(|(_, crowding)| *crowding));
        for (index, crowding) in rated {
            totals[index] += SPREAD_WEIGHT * if most == 0 { FULL } else { FULL * (most + least - crowding) / most };
        }
    }

    fn add_pod_affinity(&self, feasible: &[HostId], totals: &mut [i64]) {
        let mut points: FxHashMap<usize, FxHashMap<Domain, i64>> = FxHashMap::default();
        let mut award = |topology: usize, host: HostId, amount: i64| {
            if let Some(domain) = self.hosts.domain(topology, host) {
                *points.entry(topology).or_default().entry(domain).or_default() += amount;
            }
        };
        for (term, weight) in &self.profile.preferences {
            for (host, count) in &self.census.tally(term.tally).counts {
                award(term.topology, *host, weight * count.all);
            }
        }
        for tally in self.census.tallies_of(self.profile.cohort) {
            for influence in &self.census.tally(*tally).influences {
                if let Stance::Score(weight) = influence.stance {
                    influence.holders.iter().for_each(|(host, pods)| award(influence.topology, *host, weight * pods));
                }
            }
        }
        if points.is_empty() {
            return;
        }
        let points_of = |host: &HostId| -> i64 {
            points.iter().filter_map(|(topology, own)| own.get(&self.hosts.domain(*topology, *host)?)).sum()
        };
        let earned: Vec<i64> = feasible.iter().map(points_of).collect();
        let (least, most) = range(earned.iter().copied());
        for (total, earned) in totals.iter_mut().zip(earned) {
            *total += POD_AFFINITY_WEIGHT * (FULL * (earned - least) / (most - least).max(1));
        }
    }
}

fn range(values: impl Iterator<Item = i64>) -> (i64, i64) {
    values.fold((i64::MAX, i64::MIN), |(least, most), value| (least.min(value), most.max(value)))
}

fn least_allocated(host: &Host, demand: &Demand) -> i64 {
    let free = |resource: usize| {
        let room = host.allocatable[resource];
        let left = room.saturating_sub(host.scored[resource]).saturating_sub(demand.scored[resource]);
        left.max(0).saturating_mul(FULL) / room.max(1)
    };
    (free(CPU) + free(MEMORY)) / 2
}

fn balanced_allocation(host: &Host, demand: &Demand) -> i64 {
    if demand.basic == [0, 0] {
        return 0;
    }
    let share = |resource: usize| {
        let used = host.used(resource).saturating_add(demand.basic[resource]);
        (used as f64 / host.allocatable[resource].max(1) as f64).min(1.0)
    };
    ((1.0 - (share(CPU) - share(MEMORY)).abs() / 2.0) * FULL as f64) as i64
}
