//! Chooses the offering that a launch gets.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_control::PLANNED_OFFERING;
use tenon_control::cloud::Instance;
use tenon_model::{
    Catalog, InstanceType, Labels, Name, NodeClaim, Offering, OfferingSelector, Operator, Requirement, keys,
};

const PRICE_OVERLAID: &str = "karpenter.sh/price-overlay-applied";

pub(super) struct Market {
    catalog: Arc<Catalog>,
    shortages: BTreeMap<u64, Shortage>,
}

struct Shortage {
    selector: OfferingSelector,
    stock: u32,
    /// The provider IDs of the running instances that came out of the stock.
    drawn: Vec<Name>,
}

impl Market {
    pub fn new(catalog: Arc<Catalog>) -> Self {
        Self { catalog, shortages: BTreeMap::new() }
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.catalog
    }

    pub fn relist(&mut self, catalog: Arc<Catalog>) {
        self.catalog = catalog;
    }

    pub fn begin_shortage(&mut self, number: u64, selector: OfferingSelector, stock: u32) {
        self.shortages.insert(number, Shortage { selector, stock, drawn: Vec::new() });
    }

    pub fn end_shortage(&mut self, number: u64) {
        self.shortages.remove(&number);
    }

    /// Takes a new instance out of the stock of every shortage that covers it.
    pub fn draw(&mut self, Instance { provider_id, labels, .. }: &Instance) {
        let instance_type = labels.get(keys::INSTANCE_TYPE).unwrap_or_default();
        for shortage in self.shortages.values_mut().filter(|own| own.selector.matches(instance_type, labels)) {
            shortage.drawn.push(provider_id.clone());
        }
    }

    /// Puts the instances that are gone back in stock.
    pub fn release(&mut self, is_gone: impl Fn(&Name) -> bool) {
        self.shortages.values_mut().for_each(|shortage| shortage.drawn.retain(|id| !is_gone(id)));
    }

    /// The cheapest offering on sale that suits the claim. `running` are the labels of the instances that exist.
    pub fn cheapest<'a>(
        &self,
        claim: &NodeClaim,
        running: impl Iterator<Item = &'a Labels> + Clone,
    ) -> Option<(&InstanceType, &Offering)> {
        let planned: Vec<&str> = claim.meta.annotations.get(PLANNED_OFFERING).unwrap_or_default().split('/').collect();
        // The catalog does not know the overlay that made the planned offering the cheapest.
        let overlaid = claim.meta.annotations.get(PRICE_OVERLAID) == Some("true");
        let rank = |instance_type: &InstanceType, offering: &Offering| {
            let unplanned = !matches!(planned[..], [name, zone, capacity_type]
                if *instance_type.name == *name && offering.zone() == zone && offering.capacity_type.as_str() == capacity_type);
            (overlaid && unplanned, offering.price, unplanned, offering.capacity_type)
        };
        let mut best = None;
        for instance_type in self.types_named_by(claim).into_iter().filter(|candidate| holds(candidate, claim)) {
            for offering in instance_type.offerings.iter().filter(|offering| offering.available) {
                let own = rank(instance_type, offering);
                if best.is_none_or(|(best, _, _)| own < best)
                    && self.suits(claim, instance_type, offering)
                    && self.is_in_stock(instance_type, offering)
                    && self.has_reserved_room(offering, running.clone())
                {
                    best = Some((own, instance_type, offering));
                }
            }
        }
        best.map(|(_, instance_type, offering)| (instance_type, offering))
    }

    fn types_named_by(&self, claim: &NodeClaim) -> Vec<&InstanceType> {
        let lists_types = |own: &&Requirement| *own.key == *keys::INSTANCE_TYPE && own.operator == Operator::In;
        let catalog = self.catalog.of_class(&claim.spec.class.name);
        match claim.spec.requirements.iter().find(lists_types) {
            Some(list) => list.values.iter().filter_map(|name| catalog.get(name)).map(Arc::as_ref).collect(),
            None => catalog.types().iter().map(Arc::as_ref).collect(),
        }
    }

    fn suits(&self, claim: &NodeClaim, instance_type: &InstanceType, offering: &Offering) -> bool {
        let derived = super::kaito::cloud_labels(claim, instance_type);
        let of_machine = |key: &str| {
            let key = keys::canonical(key);
            offering.labels.get(key).or_else(|| instance_type.labels.get(key)).or_else(|| derived.get(key))
        };
        let meets = |requirement: &Requirement| {
            let value = of_machine(&requirement.key).or_else(|| claim.meta.labels.get(&requirement.key));
            requirement.allows(value) || (value.is_none() && !self.catalog.decides(&requirement.key))
        };
        claim.meta.labels.iter().all(|(key, value)| of_machine(key).is_none_or(|own| *own == **value))
            && claim.spec.requirements.iter().all(meets)
    }

    fn is_in_stock(&self, instance_type: &InstanceType, offering: &Offering) -> bool {
        let mut exhausted = self.shortages.values().filter(|own| own.drawn.len() >= own.stock as usize);
        !exhausted.any(|shortage| shortage.selector.matches(&instance_type.name, &offering.labels))
    }

    fn has_reserved_room<'a>(&self, offering: &Offering, running: impl Iterator<Item = &'a Labels>) -> bool {
        let Some(reservation) = &offering.reservation else { return true };
        let drawn = running.filter_map(|labels| {
            self.catalog.get(labels.get(keys::INSTANCE_TYPE)?)?.offering_of(labels)?.reservation.as_ref()
        });
        drawn.filter(|drawn| drawn.id == reservation.id).count() < reservation.capacity as usize
    }
}

/// A resource that the type lacks altogether is made up at launch, as if a device plugin advertised it.
fn holds(instance_type: &InstanceType, claim: &NodeClaim) -> bool {
    claim.requests.iter().all(|(name, amount)| instance_type.allocatable.find(name).is_none_or(|own| amount <= own))
}
