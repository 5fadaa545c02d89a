//! The catalog, less the offerings that launches have found sold out.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{
    CapacityType, Catalog, InstanceType, Labels, Name, NodeClaim, Offering, Operator, SignedDuration, Timestamp, keys,
};

use crate::PLANNED_OFFERING;
use crate::agenda::{Backoff, after};

const SHORTAGE: Backoff = Backoff { first: SignedDuration::from_secs(45), longest: SignedDuration::from_mins(3) };
/// A shortage that recurs within this long of its end counts as the same one.
const SHORTAGE_MEMORY: SignedDuration = SignedDuration::from_mins(10);

pub type Listing<'a> = (&'a Arc<InstanceType>, &'a Offering);

/// `TYPE/ZONE/CAPACITY-TYPE`, as in [`PLANNED_OFFERING`].
pub fn offering_name((instance_type, offering): Listing) -> Name {
    format!("{}/{}/{}", instance_type.name, offering.zone(), offering.capacity_type.as_str()).into()
}

/// The offering that a machine with these labels was bought from.
pub fn bought_offering<'a>(catalog: &'a Catalog, labels: &Labels) -> Option<Listing<'a>> {
    let instance_type = catalog.of_node(labels).get(labels.get(keys::INSTANCE_TYPE)?)?;
    Some((instance_type, instance_type.offering_of(labels)?))
}

pub fn planned_offering<'a>(catalog: &'a Catalog, claim: &NodeClaim) -> Option<Listing<'a>> {
    let catalog = catalog.of_class(&claim.spec.class.name);
    let mut parts = claim.meta.annotations.get(PLANNED_OFFERING)?.rsplitn(3, '/');
    let (capacity_type, zone, instance_type) = (parts.next()?, parts.next()?, catalog.get(parts.next()?)?);
    let is_planned = |offering: &&Offering| {
        offering.zone() == zone && offering.capacity_type.as_str() == capacity_type
        // Several reservations may share all three.
        && claim.spec.requirements.iter().all(|own| offering.labels.get(&own.key).is_none_or(|value| own.allows(Some(value))))
    };
    Some((instance_type, instance_type.offerings.iter().find(is_planned)?))
}

/// Every offering that a launch for the claim may take, on sale or not.
pub fn allowed_offerings<'a>(catalog: &'a Catalog, claim: &NodeClaim) -> Vec<Listing<'a>> {
    let catalog = catalog.of_class(&claim.spec.class.name);
    let decided = claim.spec.requirements.iter().filter(|own| catalog.decides(&own.key));
    let (lists, others): (Vec<_>, Vec<_>) = decided
        .partition(|requirement| *requirement.key == *keys::INSTANCE_TYPE && requirement.operator == Operator::In);
    let types: Vec<_> = match lists.first() {
        Some(list) => list.values.iter().filter_map(|name| catalog.get(name)).collect(),
        None => catalog.types().iter().collect(),
    };
    let is_asked = claim.meta.labels.get(keys::TENANCY) == Some(keys::DEDICATED)
        || claim.spec.requirements.iter().any(|own| own.asks_for_dedicated());
    let is_allowed = |(instance_type, offering): &Listing| {
        (is_asked || !offering.is_on_request())
            && others.iter().chain(lists.iter().skip(1)).all(|requirement| {
                let key = keys::canonical(&requirement.key);
                // A label that no machine of the type decides is the claim's to set.
                let value = [&offering.labels, &instance_type.labels, &claim.meta.labels]
                    .into_iter()
                    .find_map(|labels| labels.get(key));
                requirement.allows(value)
            })
    };
    let listings = types.into_iter().flat_map(|own| own.offerings.iter().map(move |offering| (own, offering)));
    listings.filter(is_allowed).collect()
}

/// The one that a cloud launches first.
pub fn first_choice(offerings: Vec<Listing>) -> Option<Listing> {
    let on_sale = offerings.into_iter().filter(|(_, offering)| offering.available);
    on_sale.min_by_key(|(_, offering)| (offering.capacity_type, offering.price))
}

struct Shortage {
    until: Timestamp,
    recurrences: u32,
}

#[derive(Default)]
pub struct Market {
    listed: Arc<Catalog>,
    is_open: bool,
    sells_reserved: bool,
    shortages: BTreeMap<Name, Shortage>,
    /// What is on sale, and until when that holds.
    on_sale: Option<(Arc<Catalog>, Option<Timestamp>)>,
}

impl Market {
    pub fn list(&mut self, catalog: Arc<Catalog>, sells_reserved: bool) {
        *self = Self { listed: catalog, is_open: true, sells_reserved, on_sale: None, ..std::mem::take(self) };
    }

    /// Whether the cloud has sent its catalog.
    pub fn is_open(&self) -> bool {
        self.is_open
    }

    pub fn listed(&self) -> &Arc<Catalog> {
        &self.listed
    }

    pub fn sold_out(&mut self, offering: Name, now: Timestamp) {
        let shortage = self.shortages.entry(offering).or_insert(Shortage { until: now, recurrences: 0 });
        if shortage.until <= now {
            shortage.recurrences += 1;
            shortage.until = after(now, SHORTAGE.after(shortage.recurrences));
            self.on_sale = None;
        }
    }

    /// The catalog to plan with, and when the next shortage in it ends.
    pub fn on_sale(&mut self, now: Timestamp) -> (Arc<Catalog>, Option<Timestamp>) {
        if let Some(on_sale) = self.on_sale.as_ref().filter(|(_, until)| until.is_none_or(|until| now < until)) {
            return on_sale.clone();
        }
        self.shortages.retain(|_, shortage| now < after(shortage.until, SHORTAGE_MEMORY));
        let until = self.shortages.values().map(|shortage| shortage.until).filter(|until| now < *until).min();
        let catalog = if until.is_none() && self.sells_reserved { self.listed.clone() } else { self.withdraw(now) };
        self.on_sale.insert((catalog, until)).clone()
    }

    fn withdraw(&self, now: Timestamp) -> Arc<Catalog> {
        let is_withdrawn = |listing: Listing| {
            (listing.1.capacity_type == CapacityType::Reserved && !self.sells_reserved)
                || self.shortages.get(&offering_name(listing)).is_some_and(|shortage| now < shortage.until)
        };
        Arc::new(self.listed.map_types(&|listed| {
            let mut instance_type = listed.clone();
            for (index, offering) in listed.offerings.iter().enumerate() {
                if is_withdrawn((listed, offering)) {
                    Arc::make_mut(&mut instance_type).offerings[index].available = false;
                }
            }
            instance_type
        }))
    }
}
