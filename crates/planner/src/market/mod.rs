//! Everything that the NodePools can buy, as one list of concrete offers, so that a constraint is a bitset over it.

mod overlay;
mod select;
mod variants;

use std::cell::RefCell;
use std::cmp::Reverse;
use std::rc::Rc;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;
use tenon_model::{
    CapacityType, Catalog, HourlyPrice, InstanceType, Labels, Name, NodePool, Offering, Operator, Requirement, keys,
};

pub use overlay::{OverlayConflict, Overlays, judge_overlays};
pub use select::{Column, selector_requirements};
pub use variants::Wishes;

/// A set of offers.
pub type Mask = FixedBitSet;

/// Reserved capacity is paid for whether it is used or not, so it weighs only this fraction of its price.
const RESERVED_DISCOUNT: u64 = 1000;

/// One instance type in one NodePool, with one choice of the pool's custom labels.
pub struct Machine {
    pub pool: usize,
    pub variant: usize,
    /// With NodeOverlays applied.
    pub instance_type: Arc<InstanceType>,
    /// As the catalog lists it.
    pub listed: Arc<InstanceType>,
}

/// One node that could be bought.
pub struct Offer {
    pub machine: usize,
    offering: usize,
    /// What the planner minimises, in billionths of a dollar per hour.
    pub cost: u64,
}

pub struct Market {
    /// Last name first, which is the order in which they win ties.
    pub pools: Vec<Arc<NodePool>>,
    /// The labels that a pool gives its nodes.
    pub variants: Vec<Labels>,
    pub machines: Vec<Machine>,
    /// Cheapest first.
    pub offers: Vec<Offer>,
    pub by_pool: Vec<Mask>,
    pub available: Mask,
    columns: RefCell<FxHashMap<Name, Rc<Column>>>,
    matches: RefCell<FxHashMap<Requirement, Rc<Mask>>>,
}

impl Market {
    pub fn new(
        pools: &[Arc<NodePool>],
        catalog: &Catalog,
        overlays: &Overlays,
        wishes: &Wishes,
        node_cost: HourlyPrice,
    ) -> Self {
        let mut pools = pools.to_vec();
        pools.sort_by(|a, b| b.meta.name.cmp(&a.meta.name));
        let (mut variants, mut machines, mut offers) = (Vec::new(), Vec::new(), Vec::new());
        for (index, pool) in pools.iter().enumerate().filter(|(_, pool)| pool.replicas.is_none()) {
            let first = variants.len();
            variants.extend(variants::of(pool, catalog, wishes));
            let demands = machine_requirements(pool, catalog);
            let own = pool_labels(pool);
            for listed in catalog.of_class(&pool.template.spec.class.name).types() {
                let offerings = allowed_offerings(listed, &demands, &own);
                if offerings.is_empty() {
                    continue;
                }
                let instance_type = overlays.apply(&own, listed);
                for variant in first..variants.len() {
                    offers.extend(offerings.iter().map(|&offering| Offer {
                        machine: machines.len(),
                        offering,
                        cost: cost(&instance_type.offerings[offering]) + node_cost.nanos(),
                    }));
                    let (instance_type, listed) = (instance_type.clone(), listed.clone());
                    machines.push(Machine { pool: index, variant, instance_type, listed });
                }
            }
        }
        offers.sort_by_cached_key(|offer| {
            let Machine { instance_type, .. } = &machines[offer.machine];
            let roomiest = Reverse((instance_type.allocatable.cpu(), instance_type.allocatable.memory()));
            let offering = &instance_type.offerings[offer.offering];
            (offer.cost, offering.capacity_type, roomiest, offer.machine, &offering.labels)
        });

        let mut by_pool = vec![Mask::with_capacity(offers.len()); pools.len()];
        let mut available = Mask::with_capacity(offers.len());
        for (index, offer) in offers.iter().enumerate() {
            let machine = &machines[offer.machine];
            by_pool[machine.pool].insert(index);
            available.set(index, machine.instance_type.offerings[offer.offering].available);
        }
        let (columns, matches) = Default::default();
        Self { pools, variants, machines, offers, by_pool, available, columns, matches }
    }

    pub fn machine(&self, offer: usize) -> &Machine {
        &self.machines[self.offers[offer].machine]
    }

    pub fn offering(&self, offer: usize) -> &Offering {
        &self.machine(offer).instance_type.offerings[self.offers[offer].offering]
    }

    pub fn is_price_overlaid(&self, offer: usize) -> bool {
        self.machine(offer).listed.offerings[self.offers[offer].offering].price != self.offering(offer).price
    }

    pub fn pool(&self, offer: usize) -> &Arc<NodePool> {
        &self.pools[self.machine(offer).pool]
    }

    pub fn labels(&self, offer: usize) -> Labels {
        let machine = self.machine(offer);
        let layers = [&self.variants[machine.variant], &machine.instance_type.labels, &self.offering(offer).labels];
        layers.into_iter().flat_map(Labels::iter).map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    pub fn nothing(&self) -> Mask {
        Mask::with_capacity(self.offers.len())
    }

    pub fn everything(&self) -> Mask {
        let mut mask = self.nothing();
        mask.insert_range(..);
        mask
    }

    pub fn mask(&self, holds: impl Fn(usize) -> bool) -> Mask {
        let mut mask = self.nothing();
        mask.extend((0..self.offers.len()).filter(|&offer| holds(offer)));
        mask
    }
}

fn cost(offering: &Offering) -> u64 {
    match offering.capacity_type {
        CapacityType::Reserved => offering.price.nanos() / RESERVED_DISCOUNT,
        CapacityType::Spot | CapacityType::OnDemand => offering.price.nanos(),
    }
}

/// The labels that every node of the pool has, whatever its machine.
fn pool_labels(pool: &NodePool) -> Labels {
    let class = &pool.template.spec.class;
    let mut labels = pool.template.labels.clone();
    labels.insert(keys::NODE_POOL, pool.meta.name.clone());
    if !class.kind.is_empty() {
        labels.insert(class.label_key(), class.name.clone());
    }
    labels
}

/// What the pool asks of a machine: its requirements and its template's labels, on keys that the provider decides.
pub fn machine_requirements(pool: &NodePool, catalog: &Catalog) -> Vec<Requirement> {
    let labels =
        pool.template.labels.iter().map(|(key, value)| Requirement::new(key.clone(), Operator::In, [value.clone()]));
    let all = pool.template.spec.requirements.iter().cloned().chain(labels);
    let stable =
        |requirement: Requirement| Requirement { key: keys::canonical(&requirement.key).into(), ..requirement };
    all.filter(|requirement| catalog.decides(&requirement.key)).map(stable).collect()
}

/// The indexes of the type's offerings that meet `demands`, on a node that also has the labels `own`.
pub fn allowed_offerings(instance_type: &InstanceType, demands: &[Requirement], own: &Labels) -> Vec<usize> {
    let mut per_offering = Vec::new();
    for demand in demands {
        match instance_type.labels.get(&demand.key) {
            Some(value) if !demand.allows(Some(value)) => return Vec::new(),
            Some(_) => {}
            None => per_offering.push(demand),
        }
    }
    let allowed = |offering: &Offering| {
        per_offering.iter().all(|demand| demand.allows(offering.labels.get(&demand.key).or(own.get(&demand.key))))
    };
    (0..instance_type.offerings.len()).filter(|&index| allowed(&instance_type.offerings[index])).collect()
}

pub fn intersection(mask: &Mask, other: &Mask) -> Mask {
    let mut both = mask.clone();
    both.intersect_with(other);
    both
}
