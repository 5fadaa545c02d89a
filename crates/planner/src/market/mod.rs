//! Everything that the NodePools can buy, as one list of concrete offers, so that a constraint is a bitset over it.

mod overlay;
mod select;
mod stock;
mod variants;

use std::cell::RefCell;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;
use tenon_model::{Catalog, HourlyPrice, InstanceType, Labels, NodePool, Offering, Operator, Requirement, keys};

pub use overlay::{OverlayConflict, Overlays, judge_overlays};
pub use select::{Column, selector_requirements};
pub use stock::Memo;
pub use variants::Wishes;

use crate::Problem;
use stock::{Recipe, Stock};

/// A set of offers.
pub type Mask = FixedBitSet;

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
    stock: Arc<Stock>,
    matches: RefCell<FxHashMap<Requirement, Rc<Mask>>>,
}

impl Deref for Market {
    type Target = Stock;

    fn deref(&self) -> &Stock {
        &self.stock
    }
}

impl Market {
    pub fn new(problem: &Problem, wishes: &Wishes, node_cost: HourlyPrice) -> Self {
        let mut pools = problem.cluster.pools.clone();
        pools.sort_by(|a, b| b.meta.name.cmp(&a.meta.name));
        let variants = |pool: &Arc<NodePool>| match pool.replicas {
            Some(_) => Vec::new(),
            None => variants::of(pool, &problem.catalog, wishes),
        };
        let recipe = Recipe {
            catalog: problem.catalog.clone(),
            overlays: problem.cluster.overlays.clone(),
            variants: pools.iter().map(variants).collect(),
            pools: pools.clone(),
            node_cost,
        };
        Self { pools, stock: problem.memo.stock(recipe), matches: RefCell::default() }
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
    let is_asked = demands.iter().any(Requirement::asks_for_dedicated);
    let allowed = |offering: &Offering| {
        (is_asked || !offering.is_on_request())
            && per_offering
                .iter()
                .all(|demand| demand.allows(offering.labels.get(&demand.key).or(own.get(&demand.key))))
    };
    (0..instance_type.offerings.len()).filter(|&index| allowed(&instance_type.offerings[index])).collect()
}

pub fn intersection(mask: &Mask, other: &Mask) -> Mask {
    let mut both = mask.clone();
    both.intersect_with(other);
    both
}
