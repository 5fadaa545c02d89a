//! The list of offers. It takes longer to make than a small plan does, so it is kept for as long as it stays true.

use std::cmp::Reverse;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;
use tenon_model::{CapacityType, Catalog, HourlyPrice, Labels, Name, NodeOverlay, NodePool, Offering};

use super::{Column, Machine, Mask, Offer, Overlays, allowed_offerings, machine_requirements, pool_labels};

/// Reserved capacity is paid for whether it is used or not, so it weighs only this fraction of its price.
const RESERVED_DISCOUNT: u64 = 1000;

/// Work that one plan leaves for the next. Clones share it. It saves time and never changes a plan.
#[derive(Clone, Default)]
pub struct Memo(Arc<Mutex<Option<Arc<Stock>>>>);

impl Memo {
    pub(super) fn stock(&self, recipe: Recipe) -> Arc<Stock> {
        let known = lock(&self.0).clone().filter(|stock| stock.recipe.is_like(&recipe));
        known.unwrap_or_else(|| {
            let stock = Arc::new(Stock::new(recipe));
            lock(&self.0).insert(stock).clone()
        })
    }
}

impl fmt::Debug for Memo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Memo")
    }
}

/// All that a [`Stock`] is made from.
pub struct Recipe {
    pub catalog: Arc<Catalog>,
    pub overlays: Vec<Arc<NodeOverlay>>,
    pub pools: Vec<Arc<NodePool>>,
    /// For each pool, the sets of labels that its nodes may get.
    pub variants: Vec<Vec<Labels>>,
    pub node_cost: HourlyPrice,
}

impl Recipe {
    /// A pool's status changes with every node, and bears on no offer.
    fn is_like(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.catalog, &other.catalog)
            && (&self.overlays, &self.variants, self.node_cost) == (&other.overlays, &other.variants, other.node_cost)
            && (self.pools.iter().map(|pool| (&pool.meta.name, &pool.template)))
                .eq(other.pools.iter().map(|pool| (&pool.meta.name, &pool.template)))
    }
}

pub struct Stock {
    /// The labels that a pool gives its nodes.
    pub variants: Vec<Labels>,
    pub machines: Vec<Machine>,
    /// Cheapest first.
    pub offers: Vec<Offer>,
    pub by_pool: Vec<Mask>,
    pub available: Mask,
    columns: Mutex<FxHashMap<Name, Arc<Column>>>,
    recipe: Recipe,
}

impl Stock {
    fn new(recipe: Recipe) -> Self {
        let Recipe { catalog, pools, node_cost, .. } = &recipe;
        let overlays = Overlays::new(&recipe.overlays, pools, catalog);
        let (mut variants, mut machines, mut offers) = (Vec::new(), Vec::new(), Vec::new());
        for (index, pool) in pools.iter().enumerate().filter(|&(index, _)| !recipe.variants[index].is_empty()) {
            let first = variants.len();
            variants.extend_from_slice(&recipe.variants[index]);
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
        Self { variants, machines, offers, by_pool, available, columns: Mutex::default(), recipe }
    }

    pub(super) fn column_or(&self, key: &Name, read: impl FnOnce() -> Column) -> Arc<Column> {
        lock(&self.columns).entry(key.clone()).or_insert_with(|| Arc::new(read())).clone()
    }
}

/// What is kept is whole at every moment, even if a thread has panicked.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn cost(offering: &Offering) -> u64 {
    match offering.capacity_type {
        CapacityType::Reserved => offering.price.nanos() / RESERVED_DISCOUNT,
        CapacityType::Spot | CapacityType::OnDemand => offering.price.nanos(),
    }
}
