//! Why a node has its type and price: what else holds its pods, and what rules out everything cheaper.

use std::cmp::Reverse;
use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use tenon_model::{Catalog, HourlyPrice, Labels, Name, ObjectKey, Offering, Pod, Requirement, Resources, keys};

use super::trial::{Failure, Trial};
use super::{Obstacle, Replay, offer_of};
use crate::fleet::Fleet;
use crate::market::{self, Overlays};
use crate::{HostName, Plan, Problem, hosts, repack};

const RUNNERS_UP: usize = 5;

#[derive(Clone, Debug, Default)]
pub struct NodeExplanation {
    /// `None` for a planned node.
    pub host: Option<HostName>,
    pub labels: Labels,
    /// `None` if the catalog does not list it.
    pub price: Option<HourlyPrice>,
    pub price_overlaid: bool,
    pub allocatable: Resources,
    /// By all that runs or is planned on it.
    pub requests: Resources,
    /// Those that another node would have to hold, so without DaemonSet and mirror pods.
    pub pods: Vec<Arc<Pod>>,
    /// The cheapest other types that hold the pods, cheapest first.
    pub runners_up: Vec<Purchase>,
    /// Why cheaper types do not. The first is what binds: it stopped the type that came closest.
    pub rejections: Vec<Rejection>,
    pub excluded: Option<Excluded>,
}

#[derive(Clone, Debug)]
pub struct Purchase {
    pub pool: Name,
    pub instance_type: Name,
    pub offering: Offering,
}

/// Cheaper types that fail in the same way.
#[derive(Clone, Debug)]
pub struct Rejection {
    pub obstacle: Obstacle,
    /// Set if the obstacle is one pod's.
    pub pod: Option<ObjectKey>,
    /// A type counts once for each NodePool and capacity type.
    pub count: usize,
    pub closest: Purchase,
}

/// The cheapest offering that is large enough and has the labels that the pods need, but that the node's pool forbids.
#[derive(Clone, Debug)]
pub struct Excluded {
    pub candidate: Purchase,
    pub requirements: Vec<Requirement>,
}

/// `index` is into [`Plan::nodes`], and `plan` must be the problem's plan.
pub fn explain_planned_node(problem: &Problem, plan: &Plan, index: usize) -> NodeExplanation {
    let node = &plan.nodes[index];
    let mut explanation = NodeExplanation {
        labels: node.labels.clone(),
        price: Some(node.offering.price),
        price_overlaid: node.price_overlaid,
        allocatable: node.instance_type.allocatable.clone(),
        requests: node.requests.clone(),
        pods: node.pods.clone(),
        ..NodeExplanation::default()
    };
    let replay = Replay::new(problem, &node.pods);
    let own = offer_of(&replay.scene.setting.market, node);
    explanation.compare(Trial::new(&replay, replay.fleet(plan), &node.pods), own, &problem.catalog);
    explanation
}

/// `None` if no Node or NodeClaim has the name.
pub fn explain_existing_node(problem: &Problem, plan: &Plan, name: &str) -> Option<NodeExplanation> {
    let Problem { cluster, catalog, .. } = problem;
    let is_named =
        |host: &hosts::Host| [&host.name.node, &host.name.claim].iter().any(|own| own.as_deref() == Some(name));
    let (index, host) = hosts::hosts(cluster).into_iter().enumerate().find(|(_, host)| is_named(host))?;
    let bound =
        cluster.pods.iter().filter(|pod| pod.node.is_some() && pod.node == host.name.node && !pod.is_terminal());
    let placed = plan.existing.iter().filter(|placed| placed.host == host.name).flat_map(|placed| &placed.pods);
    let mut pods: Vec<Arc<Pod>> = bound.chain(placed).cloned().collect();
    let mut requests = Resources::default();
    pods.iter().for_each(|pod| requests += &pod.shape.requests);
    pods.retain(|pod| pod.is_reschedulable());

    let price = Overlays::new(&cluster.overlays, &cluster.pools, catalog).price_of(catalog, &host.labels);
    let mut explanation = NodeExplanation {
        host: Some(host.name),
        price,
        price_overlaid: price != catalog.price_of(&host.labels),
        labels: host.labels,
        allocatable: host.allocatable,
        requests,
        pods: pods.clone(),
        ..NodeExplanation::default()
    };
    if !pods.is_empty() {
        let replay = Replay::new(&with_local_daemons(problem, &explanation), &pods);
        let mut fleet = replay.fleet(plan);
        if fleet.nodes[index].is_open {
            fleet.close(index);
        }
        let market = &replay.scene.setting.market;
        let own = (0..market.offers.len()).find(|&offer| {
            explanation.is_same_type(&candidate(&fleet, offer))
                && explanation.labels.get(keys::ZONE) == Some(market.offering(offer).zone())
        });
        explanation.compare(Trial::new(&replay, fleet, &pods), own, catalog);
    }
    Some(explanation)
}

/// Another node would run this one's static pods, and the DaemonSets that the input leaves out.
fn with_local_daemons(problem: &Problem, node: &NodeExplanation) -> Problem {
    let name = node.host.as_ref().and_then(|host| host.node.as_ref());
    let mirrors =
        problem.cluster.pods.iter().filter(|pod| pod.is_mirror() && pod.is_active() && pod.node.as_ref() == name);
    let mut whole = problem.clone();
    whole.cluster.daemon_sets.extend(repack::unlisted_daemon_sets(&problem.cluster));
    whole.cluster.daemon_sets.extend(mirrors.map(|pod| repack::daemon_set_like(pod, &pod.meta.name)));
    whole
}

impl NodeExplanation {
    fn is_same_type(&self, other: &Purchase) -> bool {
        [keys::NODE_POOL, keys::INSTANCE_TYPE, keys::CAPACITY_TYPE].map(|key| self.labels.get(key))
            == [&*other.pool, &*other.instance_type, other.offering.capacity_type.as_str()].map(Some)
    }

    fn compare(&mut self, mut trial: Trial, own: Option<usize>, catalog: &Catalog) {
        let market = &trial.fleet.setting().market;
        let is_cheaper = |offer: usize| self.price.is_some_and(|price| market.offering(offer).price < price);
        // Of a type's zones, the one that gets furthest speaks for it. A cheaper zone is always worth a word.
        let mut best: IndexMap<_, (usize, Result<(), Failure>), FxBuildHasher> = IndexMap::default();
        for offer in 0..market.offers.len() {
            let (machine, offering) = (market.machine(offer), market.offering(offer));
            let key = (machine.pool, &machine.instance_type.name, offering.capacity_type, is_cheaper(offer));
            if best.get(&key).is_some_and(|(_, verdict)| verdict.is_ok()) {
                continue;
            }
            let verdict = trial.judge(offer, own.filter(|_| is_cheaper(offer)));
            let progress = |verdict: &Result<(), Failure>| verdict.as_ref().err().map_or(usize::MAX, |own| own.stage);
            if best.get(&key).is_none_or(|(_, known)| progress(known) < progress(&verdict)) {
                best.insert(key, (offer, verdict));
            }
        }
        let mut failures = Vec::new();
        for ((.., is_cheaper), (offer, verdict)) in best {
            let candidate = candidate(&trial.fleet, offer);
            match verdict {
                Ok(()) if is_cheaper || !self.is_same_type(&candidate) => self.runners_up.push(candidate),
                Err(failure) if is_cheaper => failures.push((candidate, failure)),
                _ => {}
            }
        }
        self.runners_up.sort_by_key(|candidate| candidate.offering.price);
        self.runners_up.truncate(RUNNERS_UP);
        self.rejections = rejections(failures, &trial);
        self.excluded = own.and_then(|own| self.cheapest_excluded(&trial, own, catalog));
    }

    fn cheapest_excluded(&self, trial: &Trial, own: usize, catalog: &Catalog) -> Option<Excluded> {
        let setting = trial.fleet.setting();
        let (pool, planned) = (setting.market.pool(own), setting.market.offering(own));
        let demands = market::machine_requirements(pool, catalog);
        let pool_labels = &setting.market.variants[setting.market.machine(own).variant];
        let catalog = catalog.of_class(&pool.template.spec.class.name);
        let large = catalog.types().iter().filter(|listed| self.requests.fits_in(&listed.allocatable));
        let to_beat = self.runners_up.first().map_or(planned.price, |best| best.offering.price.min(planned.price));
        let mut cheaper: Vec<_> = large
            .flat_map(|listed| listed.offerings.iter().map(move |offering| (listed, offering)))
            .filter(|(_, offering)| offering.available && offering.labels == planned.labels)
            .filter(|(_, offering)| offering.price < to_beat)
            .collect();
        cheaper.sort_by_key(|(_, offering)| offering.price);
        cheaper.into_iter().find_map(|(listed, offering)| {
            let labels = pool_labels.merged(&listed.labels).merged(&offering.labels);
            let requirements: Vec<_> = demands.iter().filter(|own| !own.allows_node(&labels)).cloned().collect();
            let suits =
                |&(group, _): &(usize, u32)| Obstacle::of_node(&setting.groups[group], "", &labels, &[]).is_none();
            (!requirements.is_empty() && trial.counts.iter().all(suits)).then(|| {
                let (pool, instance_type) = (pool.meta.name.clone(), listed.name.clone());
                Excluded { candidate: Purchase { pool, instance_type, offering: offering.clone() }, requirements }
            })
        })
    }
}

fn candidate(fleet: &Fleet, offer: usize) -> Purchase {
    let market = &fleet.setting().market;
    Purchase {
        pool: market.pool(offer).meta.name.clone(),
        instance_type: market.machine(offer).instance_type.name.clone(),
        offering: market.offering(offer).clone(),
    }
}

fn rejections(mut failures: Vec<(Purchase, Failure)>, trial: &Trial) -> Vec<Rejection> {
    failures.sort_by_key(|(_, failure)| Reverse((failure.stage, failure.obstacle.nearness())));
    let mut rejections: Vec<Rejection> = Vec::new();
    for (closest, Failure { obstacle, group, .. }) in failures {
        match rejections.iter_mut().find(|known| known.obstacle.is_like(&obstacle)) {
            Some(known) => known.count += 1,
            None => {
                let pod = group.map(|group| trial.examples[&group].clone());
                rejections.push(Rejection { obstacle, pod, count: 1, closest });
            }
        }
    }
    rejections
}
