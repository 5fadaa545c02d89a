//! The node groups that a careful operator would make from the NodePools.
//!
//! Cluster Autoscaler knows no prices, so its bill depends on being given good groups. These are each the cheapest type
//! of its size, and every pod that a NodePool could hold has one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashSet;
use tenon_model::{
    CapacityType, Catalog, InstanceType, Labels, Meta, Name, Node, NodeGroup, NodePool, NodeSelectorTerm, Offering,
    Operator, PodShape, Requirement, keys,
};

use super::sandbox::Sandbox;
use super::{Group, pool_of};
use crate::scheduler::matching::{is_barrier, is_tolerated, meets, wants_node, with_aliases};
use crate::scheduler::{Candidate, ProfileId};

const CPUS: [i64; 5] = [2, 4, 8, 16, 32];
const GIB_PER_CPU: [i64; 3] = [2, 4, 8];
const ZONES: usize = 3;
/// As many nodes as Kubernetes supports.
const MAX_SIZE: u32 = 5000;

#[derive(Default)]
pub(super) struct Designer {
    menus: BTreeMap<Name, Menu>,
    /// Pods that have been provided for, by profile and volumes.
    served: FxHashSet<(ProfileId, Vec<Name>)>,
}

/// What one NodePool allows.
struct Menu {
    pool: Arc<NodePool>,
    /// Cheapest first.
    offers: Vec<Offer>,
    /// The requirements on labels that no machine has, whose values the pool makes up.
    open: Vec<Requirement>,
    /// The node selectors and affinities that have their range of sizes.
    ranged: FxHashSet<(Labels, Vec<NodeSelectorTerm>)>,
}

struct Offer {
    instance_type: Arc<InstanceType>,
    offering: Offering,
    labels: Labels,
}

impl Designer {
    /// The groups of a pool that has changed stop growing, unless they are called for again.
    pub fn observe(&mut self, pool: &Arc<NodePool>, exists: bool, catalog: &Catalog, groups: &mut Vec<Group>) {
        for group in groups.iter_mut().filter(|group| pool_of(&group.spec.template) == Some(&pool.meta.name)) {
            (group.spec.min, group.spec.max) = (0, 0);
        }
        self.served.clear();
        self.menus.remove(&pool.meta.name);
        if !exists {
            return;
        }
        let menu = Menu::new(pool, catalog);
        match (pool.replicas, menu.offers.first()) {
            (Some(size), Some(cheapest)) => {
                let group = menu.group(cheapest, &menu.made_up_labels(&PodShape::default()));
                add(groups, NodeGroup { min: size, max: size, desired: size, ..group });
            }
            _ => drop(self.menus.insert(pool.meta.name.clone(), menu)),
        }
    }

    pub fn provide_for(&mut self, pod: &Candidate, sandbox: &mut Sandbox<'_>, groups: &mut Vec<Group>) {
        if self.served.insert((pod.profile, pod.pod.volume_claims.clone())) {
            self.menus.values_mut().for_each(|menu| menu.provide_for(pod, sandbox, groups));
        }
    }
}

impl Menu {
    fn new(pool: &Arc<NodePool>, catalog: &Catalog) -> Self {
        let class = &pool.template.spec.class;
        let (catalog, mut own) = (catalog.of_class(&class.name), pool.template.labels.clone());
        own.insert(class.label_key(), class.name.clone());
        own.insert(keys::NODE_POOL, pool.meta.name.clone());
        let (fixed, open): (Vec<_>, Vec<_>) = (pool.template.spec.requirements.iter().cloned())
            .partition(|requirement| catalog.decides(&requirement.key) || own.contains(&requirement.key));
        let mut offers = Vec::new();
        for instance_type in catalog.types() {
            for offering in instance_type.offerings.iter().filter(|offering| offering.available) {
                let label = |key: &str| {
                    let key = keys::canonical(key);
                    [&offering.labels, &instance_type.labels, &own].into_iter().find_map(|labels| labels.get(key))
                };
                if own.iter().all(|(key, value)| label(key).is_none_or(|own| own == &**value))
                    && fixed.iter().all(|requirement| meets(requirement, label(&requirement.key)))
                {
                    let labels = with_aliases(&own.merged(&instance_type.labels).merged(&offering.labels));
                    offers.push(Offer { instance_type: instance_type.clone(), offering: offering.clone(), labels });
                }
            }
        }
        offers.sort_by_key(|offer| offer.offering.price);
        Self { pool: pool.clone(), offers, open, ranged: FxHashSet::default() }
    }

    /// Adds a range of sizes that the pod's selectors admit and, for a pod that those cannot hold or that wants GPUs,
    /// the cheapest type that holds it.
    fn provide_for(&mut self, pod: &Candidate, sandbox: &mut Sandbox<'_>, groups: &mut Vec<Group>) {
        let shape = &pod.pod.shape;
        let taints = &self.pool.template.spec.taints;
        if taints.iter().any(|taint| is_barrier(taint) && !is_tolerated(taint, &shape.tolerations)) {
            return;
        }
        let wants_gpus = shape.requests.gpus() > 0;
        let needs_range = !wants_gpus && self.ranged.insert((shape.node_selector.clone(), shape.node_affinity.clone()));
        let made_up = self.made_up_labels(shape);
        let admits = |offer: &&Offer| match made_up.is_empty() {
            true => wants_node(shape, "", &offer.labels),
            false => wants_node(shape, "", &offer.labels.merged(&made_up)),
        };
        for capacity_type in CapacityType::ALL {
            let offers = || self.offers.iter().filter(|offer| offer.offering.capacity_type == capacity_type);
            let add_zones = |groups: &mut Vec<Group>, chosen: &Offer| {
                let alike = offers().filter(|offer| offer.instance_type.name == chosen.instance_type.name);
                let zones = alike.filter(admits).take(ZONES);
                zones.for_each(|offer| add(groups, self.group(offer, &made_up)));
                add(groups, self.group(chosen, &made_up));
            };
            if needs_range {
                range_of(&offers().filter(admits).collect::<Vec<_>>()).for_each(|offer| add_zones(groups, offer));
            }
            let mut peers = groups.iter().map(|group| &group.spec).filter(|group| {
                group.max > 0
                    && group.offering.capacity_type == capacity_type
                    && group.template.capacity.gpus() == 0
                    && pool_of(&group.template) == Some(&self.pool.meta.name)
            });
            if !peers.any(|group| sandbox.holds(&group.template, pod)) {
                let large = offers().filter(|offer| shape.requests.fits_in(&offer.instance_type.allocatable));
                let holder = large.filter(admits).find(|own| sandbox.holds(&self.group(own, &made_up).template, pod));
                holder.into_iter().for_each(|offer| add_zones(groups, offer));
            }
        }
    }

    /// For each open requirement, the value that the pod asks for, or else the first that the pool lists.
    fn made_up_labels(&self, shape: &PodShape) -> Labels {
        let value = |open: &Requirement| {
            let expressions = shape.node_affinity.iter().flat_map(|term| &term.expressions);
            let lists = expressions.chain([open]).filter(|own| own.key == open.key && own.operator == Operator::In);
            let mut wishes =
                shape.node_selector.get_name(&open.key).into_iter().chain(lists.flat_map(|own| &*own.values));
            wishes.find(|value| meets(open, Some(value))).cloned()
        };
        self.open.iter().filter_map(|open| Some((open.key.clone(), value(open)?))).collect()
    }

    fn group(&self, Offer { instance_type, offering, labels }: &Offer, made_up: &Labels) -> NodeGroup {
        let capacity_type = Some(offering.capacity_type).filter(|own| *own != CapacityType::OnDemand);
        let parts =
            [&*self.pool.meta.name, &instance_type.name, offering.zone(), capacity_type.map_or("", |own| own.as_str())];
        let parts = parts.into_iter().chain(made_up.iter().map(|(_, value)| &**value)).filter(|part| !part.is_empty());
        // Pool weight comes first. Then GPUs are kept for the pods that need them, and on-demand for when spot runs out.
        let lacks_gpus = i32::from(instance_type.capacity.gpus() == 0);
        let priority = 100 * self.pool.weight + 10 * lacks_gpus - offering.capacity_type as i32;
        let template = Node {
            meta: Meta { labels: labels.merged(made_up), ..Meta::default() },
            taints: self.pool.template.spec.taints.clone(),
            capacity: instance_type.capacity.clone(),
            allocatable: instance_type.allocatable.clone(),
            ..Node::default()
        };
        let name = parts.collect::<Vec<_>>().join("-").into();
        NodeGroup { name, min: 0, max: MAX_SIZE, desired: 0, priority, template, offering: offering.clone() }
    }
}

/// The cheapest type without GPUs at each size and each ratio of memory to CPU.
fn range_of<'a>(offers: &[&'a Offer]) -> impl Iterator<Item = &'a Offer> {
    let mut seen = BTreeSet::new();
    let sizes = CPUS.into_iter().flat_map(|cpus| GIB_PER_CPU.map(|ratio| (cpus * 1000, (cpus * ratio) << 30)));
    let cheapest = sizes.filter_map(move |(cpu, memory)| {
        offers.iter().copied().find(|Offer { instance_type: own, .. }| {
            own.capacity.cpu() >= cpu && own.nominal_memory() >= memory && own.capacity.gpus() == 0
        })
    });
    cheapest.filter(move |offer| seen.insert(offer.instance_type.name.clone()))
}

/// Adds the group, or brings the one of that name up to date.
fn add(groups: &mut Vec<Group>, spec: NodeGroup) {
    match groups.iter_mut().find(|group| group.spec.name == spec.name) {
        Some(group) => (group.started, group.spec) = (false, spec),
        None => groups.push(Group::new(spec)),
    }
}
