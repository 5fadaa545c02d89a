//! What each offer has room for once its DaemonSets run, and what buying it draws from limits and reservations.

use std::ops::Range;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap};
use tenon_model::{DaemonSet, Name, Pod, Resources, keys};

use crate::axes::Axes;
use crate::hosts::{Host, lets_in};
use crate::market::{Market, Mask, intersection};

use crate::volumes::Storage;

pub struct Daemon {
    pub set: Arc<DaemonSet>,
    /// The group of its pods.
    pub group: usize,
    pub requests: Resources,
    /// The offers on which it would run.
    pub offers: Mask,
}

/// A pod like those that the DaemonSet would start on a new node.
pub fn daemon_pods(sets: &[Arc<DaemonSet>], pods: &[&Pod]) -> Vec<Arc<Pod>> {
    let mut newest: FxHashMap<(&str, &str), &Pod> = FxHashMap::default();
    for &pod in pods {
        if let Some(owner) = pod.meta.owner("DaemonSet") {
            let known = newest.entry((&pod.meta.namespace, &owner.name)).or_insert(pod);
            if (pod.meta.created, &pod.meta.name) > (known.meta.created, &known.meta.name) {
                *known = pod;
            }
        }
    }
    let sample = |set: &Arc<DaemonSet>| {
        let mut pod = set.template.pod(set.meta.namespace.clone(), set.meta.name.clone());
        // Admission may add sidecars and default requests, which only a real pod shows.
        if let Some(real) = newest.get(&(&*set.meta.namespace, &*set.meta.name)) {
            Arc::make_mut(&mut pod.shape).requests = real.shape.requests.clone();
        }
        pod.volume_claims.clear();
        Arc::new(pod)
    };
    sets.iter().map(sample).collect()
}

impl Daemon {
    pub fn new(set: &Arc<DaemonSet>, sample: &Pod, group: usize, market: &Market) -> Self {
        let shape = &sample.shape;
        let selected = market.selected(&shape.node_selector, &shape.node_affinity);
        let offers = intersection(&selected, &market.with_taints(|taint| lets_in(&shape.tolerations, taint)));
        Self { set: set.clone(), group, requests: shape.requests.clone(), offers }
    }

    pub fn owns(&self, pod: &Pod) -> bool {
        pod.meta.namespace == self.set.meta.namespace
            && pod.meta.owner("DaemonSet").is_some_and(|owner| owner.name == self.set.meta.name)
    }

    pub fn runs_on(&self, host: &Host) -> bool {
        let shape = &self.set.template.shape;
        host.is_tolerated(&shape.tolerations) && host.is_selected(shape)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Quota {
    Limit { pool: usize, resource: Name },
    Reservation { id: Name },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Draw {
    pub quota: usize,
    pub amount: i64,
}

/// The DaemonSets that run together on some offers.
pub struct Crew {
    pub daemons: Vec<usize>,
    pub requests: Resources,
}

pub struct Supply {
    /// The offers that are large enough for their own DaemonSets.
    pub viable: Mask,
    pub crews: Vec<Crew>,
    /// With the size of each.
    pub quotas: IndexMap<Quota, i64, FxBuildHasher>,
    crew_of: Vec<usize>,
    width: usize,
    rooms: Vec<i64>,
    draws: Vec<Draw>,
    draws_of: Vec<Range<usize>>,
    /// For each reservation, an offer that draws on it.
    reserved_offers: Vec<(usize, usize)>,
}

impl Supply {
    pub fn new(market: &Market, daemons: &[Daemon], axes: &Axes, storage: &Storage) -> Self {
        let (crews, crew_of) = crews(market, daemons);
        let limits = market.pools.iter().enumerate().flat_map(|(pool, own)| {
            own.limits.iter().map(move |(resource, limit)| (Quota::Limit { pool, resource: resource.clone() }, limit))
        });
        let mut supply = Self {
            viable: market.nothing(),
            crews,
            quotas: limits.collect(),
            crew_of,
            width: axes.len(),
            rooms: Vec::with_capacity(market.offers.len() * axes.len()),
            draws: Vec::new(),
            draws_of: Vec::new(),
            reserved_offers: Vec::new(),
        };
        for offer in 0..market.offers.len() {
            supply.measure(market, axes, storage, offer);
            supply.list_draws(market, offer);
        }
        supply
    }

    fn measure(&mut self, market: &Market, axes: &Axes, storage: &Storage, offer: usize) {
        // A machine's offers in several zones mostly follow each other.
        let kind = |offer: usize| (market.offers[offer].machine, self.crew_of[offer]);
        if offer > 0 && kind(offer - 1) == kind(offer) {
            self.viable.set(offer, self.viable.contains(offer - 1));
            return self.rooms.extend_from_within(self.rooms.len() - self.width..);
        }
        let instance_type = &market.machine(offer).instance_type;
        let overhead = &self.crews[self.crew_of[offer]].requests;
        self.viable.set(offer, overhead.fits_in(&instance_type.allocatable));
        self.rooms.extend(axes.resources.iter().map(|name| instance_type.allocatable.get(name) - overhead.get(name)));
        self.rooms.extend(axes.drivers.iter().map(|driver| storage.expected_limit(Some(instance_type), driver)));
    }

    fn list_draws(&mut self, market: &Market, offer: usize) {
        let (machine, first) = (market.machine(offer), self.draws.len());
        let limits = self.limit_draws(market, machine.pool, &machine.instance_type.capacity);
        self.draws.extend(limits);
        if let Some(reservation) = &market.offering(offer).reservation {
            let (quota, known) =
                self.quotas.insert_full(Quota::Reservation { id: reservation.id.clone() }, reservation.capacity.into());
            self.draws.push(Draw { quota, amount: 1 });
            if known.is_none() {
                self.reserved_offers.push((quota, offer));
            }
        }
        self.draws_of.push(first..self.draws.len());
    }

    fn limit_draws(&self, market: &Market, pool: usize, capacity: &Resources) -> Vec<Draw> {
        let draw = |(resource, _): (&Name, i64)| Draw {
            quota: self
                .quotas
                .get_index_of(&Quota::Limit { pool, resource: resource.clone() })
                .expect("limits come first"),
            amount: if **resource == *keys::NODES { 1 } else { capacity.get(resource) },
        };
        market.pools[pool].limits.iter().map(draw).collect()
    }

    /// What a host has drawn already.
    pub fn draws_of_host(&self, market: &Market, host: &Host) -> Vec<Draw> {
        let pool = market.pools.iter().position(|pool| host.labels.get(keys::NODE_POOL) == Some(&pool.meta.name));
        let mut draws = pool
            .filter(|_| !host.is_deleting)
            .map_or_else(Vec::new, |pool| self.limit_draws(market, pool, &host.capacity));
        // An instance holds its reservation until it is gone.
        let holds = |&&(_, offer): &&(usize, usize)| {
            host.labels.get(keys::INSTANCE_TYPE) == Some(&market.machine(offer).instance_type.name)
                && host.labels.get(keys::CAPACITY_TYPE) == Some(market.offering(offer).capacity_type.as_str())
                && market
                    .offering(offer)
                    .labels
                    .iter()
                    .all(|(key, value)| host.labels.get_name(key).is_none_or(|own| own == value))
        };
        draws.extend(self.reserved_offers.iter().find(holds).map(|&(quota, _)| Draw { quota, amount: 1 }));
        draws
    }

    pub fn room(&self, offer: usize) -> &[i64] {
        &self.rooms[offer * self.width..][..self.width]
    }

    pub fn draws(&self, offer: usize) -> &[Draw] {
        &self.draws[self.draws_of[offer].clone()]
    }

    pub fn crew(&self, offer: usize) -> &Crew {
        &self.crews[self.crew_of[offer]]
    }
}

/// The distinct crews, and the one of each offer.
fn crews(market: &Market, daemons: &[Daemon]) -> (Vec<Crew>, Vec<usize>) {
    let mut distinct: IndexSet<Vec<usize>, FxBuildHasher> = IndexSet::default();
    let mut members = Vec::new();
    let crew_of = (0..market.offers.len()).map(|offer| {
        members.clear();
        members.extend((0..daemons.len()).filter(|&daemon| daemons[daemon].offers.contains(offer)));
        distinct.get_index_of(&members).unwrap_or_else(|| distinct.insert_full(members.clone()).0)
    });
    let crew_of = crew_of.collect();
    let crew = |members: Vec<usize>| {
        let mut requests = Resources::default();
        members.iter().for_each(|&daemon| requests += &daemons[daemon].requests);
        Crew { daemons: members, requests }
    };
    (distinct.into_iter().map(crew).collect(), crew_of)
}
