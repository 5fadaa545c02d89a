//! Dedicated instances. They carry a fee for each region, so a class offers them only if one of its pools asks.

pub use tenon_model::keys::{DEDICATED, TENANCY};
use tenon_model::{CapacityType, HourlyPrice, InstanceType, Labels, NodePool, Offering, Requirement};

use super::KIND;

/// An estimate, as the price list is read for shared tenancy only.
const PREMIUM_PERCENT: u64 = 10;

/// Whether the pool has this class, and names dedicated tenancy or rules out the default.
pub fn asks_for_dedicated(pool: &NodePool, class: &str) -> bool {
    let (labels, spec) = (&pool.template.labels, &pool.template.spec);
    (&*spec.class.kind, &*spec.class.name) == (KIND, class)
        && (labels.get(TENANCY) == Some(DEDICATED) || spec.requirements.iter().any(Requirement::asks_for_dedicated))
}

/// Makes tenancy a choice between offerings, with a dedicated twin after those on demand.
pub fn offer_dedicated(listed: &mut InstanceType) {
    let is_shared_only = ["t1.", "t2.", "t3a.", "t4g."].iter().any(|family| listed.name.starts_with(family));
    let tenancy = |value| Labels::from_iter([(TENANCY, value)]);
    listed.labels.remove(TENANCY);
    let mut twins = Vec::new();
    for offering in &mut listed.offerings {
        offering.labels = tenancy("default").merged(&offering.labels);
        if offering.capacity_type == CapacityType::OnDemand && !is_shared_only {
            let price = HourlyPrice::from_nanos(offering.price.nanos() * (100 + PREMIUM_PERCENT) / 100);
            twins.push(Offering { labels: offering.labels.merged(&tenancy(DEDICATED)), price, ..offering.clone() });
        }
    }
    listed.offerings.extend(twins);
}
