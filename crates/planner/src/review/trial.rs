//! Tries moves on the fleet, and keeps or reads out those that are wanted.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use tenon_model::{HourlyPrice, Name, Pod, Resources, keys};

use super::{Kept, Move, PoolTerms, Review, eviction_cost};
use crate::access::Scene;
use crate::diagnose::diagnose;
use crate::fleet::{Change, Fleet, Mark};
use crate::hosts::Host;
use crate::readout::{self, Roster};
use crate::solve::{self, Task};
use crate::topology::Strictness;
use crate::{Effort, HostName, Overlays, PlannedNode};

/// What a review needs to know of a host.
#[derive(Default)]
pub struct Standing {
    pub price: Option<HourlyPrice>,
    /// The weight of its reschedulable pods' evictions.
    pub evictions: f64,
    /// The part of the price that its pods use, in dollars an hour.
    pub used_price: f64,
    /// See [`super::Candidate::surcharge`].
    pub surcharge: f64,
    /// The pods to move, each with its group. `None` unless the host is a candidate.
    pub tenants: Option<Vec<(usize, Arc<Pod>)>>,
    pub is_destination: bool,
}

/// Sums over a pool's nodes.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    /// In dollars an hour.
    pub price: f64,
    /// The part of the price that pods use, which stays about the same as the pool is consolidated.
    pub used_price: f64,
    /// One for each node, and the weight of its evictions.
    pub weight: f64,
}

/// The fleet with every pod where it runs today, and the moves that have been committed since.
pub struct Bench<'a> {
    pub review: &'a Review,
    pub fleet: Fleet<'a>,
    pub standings: Vec<Standing>,
    /// With the allowances that committed moves have left.
    pub terms: BTreeMap<Name, PoolTerms>,
    /// By pool.
    pub totals: FxHashMap<&'a str, Totals>,
    by_name: FxHashMap<&'a str, usize>,
}

/// A move that the fleet now holds.
pub struct Trial {
    /// Before anything was changed.
    pub start: Mark,
    /// After the nodes were removed, before their pods were placed.
    pub emptied: Mark,
    pub removed: Vec<usize>,
    pub first_node: usize,
}

impl<'a> Bench<'a> {
    pub fn new(review: &'a Review, scene: &'a Scene) -> Self {
        let (setting, problem) = (&scene.setting, &review.problem);
        let overlays = Overlays::new(&problem.cluster.overlays, &problem.cluster.pools, &problem.catalog);
        let closed: FxHashSet<&str> = review.closed.iter().map(|name| &**name).collect();
        let standing = |host: &Host| Standing {
            price: overlays.price_of(&problem.catalog, &host.labels),
            is_destination: host.is_initialized && !host.is_deleting && !closed.contains(host.name.as_str()),
            ..Standing::default()
        };
        let mut standings: Vec<Standing> = setting.hosts.iter().map(standing).collect();
        let by_name: FxHashMap<&str, usize> =
            setting.hosts.iter().enumerate().map(|(index, host)| (host.name.as_str(), index)).collect();
        let home = |pod: &Pod| by_name.get(pod.node.as_deref()?).copied();
        let mut requests = vec![Resources::default(); standings.len()];
        for pod in problem.cluster.pods.iter().filter(|pod| pod.is_reschedulable()) {
            if let Some(host) = home(pod) {
                standings[host].evictions += eviction_cost(pod).max(0.0);
                requests[host] += &pod.shape.requests;
            }
        }
        for candidate in &review.candidates {
            let Some(&host) = by_name.get(&*candidate.node) else { continue };
            standings[host].surcharge = candidate.surcharge;
            standings[host].tenants = (!setting.hosts[host].is_deleting).then(Vec::new);
        }
        let mut fleet = Fleet::new(scene);
        for (index, group) in setting.groups.iter().enumerate() {
            for (pod, host) in group.pods.iter().filter_map(|pod| Some((pod, home(pod)?))) {
                fleet.place(index, host, 1);
                standings[host].tenants.iter_mut().for_each(|tenants| tenants.push((index, pod.clone())));
            }
        }
        // Pods whose node has gone are not this review's concern.
        fleet.left.fill(0);
        let mut totals: FxHashMap<&str, Totals> = FxHashMap::default();
        for ((host, standing), requests) in setting.hosts.iter().zip(&mut standings).zip(&requests) {
            let shares = requests.iter().map(|(name, amount)| amount as f64 / host.allocatable.get(name).max(1) as f64);
            let (price, used) = (standing.price.unwrap_or_default().dollars(), shares.fold(0.0, f64::max).min(1.0));
            let total = totals.entry(host.labels.get(keys::NODE_POOL).unwrap_or_default()).or_default();
            total.price += price;
            standing.used_price = price * used;
            total.used_price += standing.used_price;
            total.weight += 1.0 + standing.evictions;
        }
        Self { review, fleet, standings, terms: review.terms.clone(), totals, by_name }
    }

    pub fn host(&self, host: usize) -> &'a Host {
        &self.fleet.setting().hosts[host]
    }

    /// Empty for a node outside any pool.
    pub fn pool(&self, host: usize) -> &'a str {
        self.host(host).labels.get(keys::NODE_POOL).unwrap_or_default()
    }

    pub fn candidate(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied().filter(|&host| self.is_candidate(host))
    }

    pub fn is_candidate(&self, host: usize) -> bool {
        self.standings[host].tenants.is_some()
    }

    pub fn tenants(&self, host: usize) -> &[(usize, Arc<Pod>)] {
        self.standings[host].tenants.as_deref().unwrap_or_default()
    }

    pub fn destinations(&self, wanted: impl Fn(usize) -> bool) -> Vec<usize> {
        (0..self.standings.len()).filter(|&host| self.standings[host].is_destination && wanted(host)).collect()
    }

    /// Whether the allowances cover all these hosts.
    pub fn is_allowed(&self, hosts: &[usize]) -> bool {
        hosts.iter().all(|&host| {
            let peers = hosts.iter().filter(|&&other| self.pool(other) == self.pool(host)).count();
            self.terms.get(self.pool(host)).is_some_and(|terms| peers <= terms.allowance as usize)
        })
    }

    /// Removes the hosts and finds their pods new places. On failure the fleet is as it was.
    pub fn attempt(&mut self, removed: &[usize], destinations: Vec<usize>, effort: Effort) -> Result<Trial, Kept> {
        self.try_out(removed, destinations, effort).map_err(|(trial, group)| {
            let reason = diagnose(&self.fleet, &self.review.problem.catalog, group);
            self.fleet.roll_back(trial.start);
            let mut tenants = removed.iter().flat_map(|&host| self.tenants(host));
            let (_, pod) = tenants.rfind(|(own, _)| *own == group).expect("only evicted pods lack a place");
            Kept::Unmovable { pod: pod.meta.key(), reason }
        })
    }

    /// Like [`Bench::attempt`], but a failure stays in the fleet, and names a group that has pods left.
    pub fn try_out(
        &mut self,
        removed: &[usize],
        destinations: Vec<usize>,
        effort: Effort,
    ) -> Result<Trial, (Trial, usize)> {
        let (trial, groups) = self.empty(removed);
        let placeable = groups.iter().copied().filter(|&group| self.fleet.scene.is_placeable(group)).collect();
        let task = Task::for_move(&self.fleet, placeable, destinations, effort);
        solve::solve(&mut self.fleet, &task);
        match groups.into_iter().find(|&group| self.fleet.left[group] > 0) {
            Some(group) => Err((trial, group)),
            None => Ok(trial),
        }
    }

    /// Makes a move again just as it was planned, with the pods that are still there.
    pub fn repeat(&mut self, removed: &[usize], planned: &Move) -> Option<Trial> {
        let (trial, groups) = self.empty(removed);
        let tenants = removed.iter().flat_map(|&host| self.tenants(host));
        let group_of: FxHashMap<_, usize> = tenants.map(|(group, pod)| (pod.meta.key(), *group)).collect();
        let mut placements = Vec::new();
        let mut seat = |pods: &[Arc<Pod>], node| {
            placements.extend(pods.iter().filter_map(|pod| Some((*group_of.get(&pod.meta.key())?, node, 1))))
        };
        for placement in &planned.existing {
            let host = *self.by_name.get(placement.host.as_str())?;
            seat(&placement.pods, self.standings[host].is_destination.then_some(host)?);
        }
        for node in
            planned.nodes.iter().filter(|node| node.pods.iter().any(|pod| group_of.contains_key(&pod.meta.key())))
        {
            let offer = self.offer_of(node).filter(|&offer| self.fleet.can_afford(offer, None))?;
            seat(&node.pods, self.fleet.open(offer));
        }
        self.fleet.fill_all(placements, Strictness::Intended);
        // Pods that have arrived since may still fit.
        let destinations = self.destinations(|host| !removed.contains(&host));
        groups.iter().for_each(|&group| solve::fill_nodes(&mut self.fleet, group, &destinations, Strictness::Intended));
        groups.iter().all(|&group| self.fleet.left[group] == 0).then_some(trial)
    }

    fn offer_of(&self, node: &PlannedNode) -> Option<usize> {
        let market = &self.fleet.setting().market;
        market.available.ones().find(|&offer| {
            let machine = market.machine(offer);
            machine.instance_type.name == node.instance_type.name
                && market.offering(offer).labels == node.offering.labels
                && market.variants[machine.variant] == node.pool_labels
        })
    }

    /// Also returns the groups that were evicted.
    fn empty(&mut self, removed: &[usize]) -> (Trial, Vec<usize>) {
        let (start, mut groups) = (self.fleet.mark(), Vec::new());
        for &host in removed {
            for (group, count) in self.fleet.nodes[host].pods.clone() {
                self.fleet.place(group, host, -(count as i32));
                groups.push(group);
            }
            self.fleet.close(host);
        }
        groups.sort_unstable();
        groups.dedup();
        (
            Trial { start, emptied: self.fleet.mark(), removed: removed.to_vec(), first_node: self.fleet.nodes.len() },
            groups,
        )
    }

    /// The group, node and count of each placement that the trial made.
    pub fn placements(&self, trial: &Trial) -> impl Iterator<Item = (usize, usize, u32)> {
        self.fleet.changes_since(trial.emptied).iter().filter_map(Change::placement)
    }

    pub fn removed_price(&self, trial: &Trial) -> HourlyPrice {
        trial.removed.iter().filter_map(|&host| self.standings[host].price).sum()
    }

    pub fn bought_price(&self, trial: &Trial) -> HourlyPrice {
        self.fleet.bought(trial.first_node).map(|(_, offer)| self.fleet.setting().market.offering(offer).price).sum()
    }

    /// With `must_save`, the new nodes' fallbacks together cost less than what is removed. The holds are left empty.
    pub fn read_out(&self, trial: &Trial, must_save: bool) -> Move {
        let mut pods: BTreeMap<usize, Vec<Arc<Pod>>> = BTreeMap::new();
        for (group, pod) in trial.removed.iter().flat_map(|&host| self.tenants(host)) {
            pods.entry(*group).or_default().push(pod.clone());
        }
        let mut roster = Roster::new(pods.iter().map(|(&group, pods)| (group, &pods[..])));
        let mut arrivals: BTreeMap<usize, Vec<(usize, u32)>> = BTreeMap::new();
        for (group, host, count) in self.placements(trial).filter(|&(_, node, _)| node < self.standings.len()) {
            arrivals.entry(host).or_default().push((group, count));
        }
        let existing = arrivals.iter().map(|(&host, counts)| roster.placement(self.host(host), counts)).collect();
        let (removed_price, bought_price) = (self.removed_price(trial), self.bought_price(trial));
        let price_ratio = must_save.then(|| removed_price.dollars() / bought_price.dollars().max(1e-9));
        let most_types = super::verdict::needs_spot_diversity(self, trial).then_some(super::verdict::SPOT_TYPES);
        Move {
            removed: trial.removed.iter().map(|&host| self.host(host).name.clone()).collect(),
            nodes: readout::planned_nodes(
                &self.fleet,
                trial.first_node,
                &mut roster,
                price_ratio,
                most_types.filter(|_| must_save),
            ),
            existing,
            holds: Vec::new(),
            removed_price,
            saving: removed_price.saturating_sub(bought_price),
            evictions: pods.values().map(Vec::len).sum(),
        }
    }

    /// Keeps the trial. The hosts that it fills are no longer candidates, so that moves stay independent.
    pub fn commit(&mut self, trial: &Trial, must_save: bool) -> Move {
        let planned = self.read_out(trial, must_save);
        let filled: Vec<usize> =
            self.placements(trial).map(|(_, node, _)| node).filter(|&node| node < self.standings.len()).collect();
        filled.into_iter().for_each(|host| self.standings[host].tenants = None);
        for &host in &trial.removed {
            if let Some(terms) = self.terms.get_mut(self.pool(host)) {
                terms.allowance -= 1;
            }
            (self.standings[host].tenants, self.standings[host].is_destination) = (None, false);
        }
        planned
    }

    /// Tenon taints only its own nodes.
    pub fn is_holdable(&self, host: usize) -> bool {
        self.fleet.nodes[host].is_open && self.host(host).is_initialized && self.host(host).name.claim.is_some()
    }

    pub fn still_holdable(&self, holds: &[HostName]) -> Vec<HostName> {
        let is_holdable =
            |hold: &&HostName| self.by_name.get(hold.as_str()).is_some_and(|&host| self.is_holdable(host));
        holds.iter().filter(is_holdable).cloned().collect()
    }
}
