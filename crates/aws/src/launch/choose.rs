//! Chooses the offerings that one fleet may pick from.

use std::collections::{BTreeMap, BTreeSet};

use tenon_api::ec2::{ACCELERATOR_COUNT, GPU_COUNT};
use tenon_control::{Listing, planned_offering};
use tenon_model::{CapacityType, Catalog, NodeClaim, keys};
use tenon_provider::suitable_offerings;
pub use tenon_provider::{is_repriced, overlaid_requests};

use crate::placement::Placement;

const MAX_TYPES: usize = 60;

/// Overlays are not known here, but a discount on the planned type is likely to hold in other zones too.
pub fn is_priced_like(planned: Listing, other: Listing) -> bool {
    planned.0.name == other.0.name && planned.1.capacity_type == other.1.capacity_type
}

/// Offerings of one capacity type and placement, the best first. Empty if nothing that suits the claim is on sale.
pub fn choose<'a>(
    catalog: &'a Catalog,
    claim: &NodeClaim,
    has_room: impl Fn(Listing) -> bool,
    asked: &BTreeMap<Placement, u64>,
) -> Vec<Listing<'a>> {
    let mut offers = suitable_offerings(catalog, claim);
    offers.retain(|&offer| offer.1.available && has_room(offer));

    let planned = planned_offering(catalog, claim);
    let is_planned = |offer: &Listing| planned.is_some_and(|planned| std::ptr::eq(planned.1, offer.1));
    let is_twin = |offer: &Listing| planned.is_some_and(|planned| is_priced_like(planned, *offer));
    offers.sort_by_key(|offer| {
        let by_overlay = is_repriced(claim).then(|| (!is_planned(offer), !is_twin(offer)));
        (by_overlay, offer.1.price, !is_planned(offer))
    });
    let keeps_variety = claim.spec.requirements.iter().any(|requirement| requirement.min_values.is_some());
    if !keeps_variety {
        drop_poor_choices(&mut offers, is_planned);
    }
    let capacity_type = match offers.first() {
        Some(first) if is_repriced(claim) && is_planned(first) => Some(first.1.capacity_type),
        _ => offers.iter().map(|(_, offering)| offering.capacity_type).min(),
    };
    offers.retain(|(_, offering)| Some(offering.capacity_type) == capacity_type);
    keep_one_placement(&mut offers, asked);
    if capacity_type == Some(CapacityType::Reserved) {
        // A template targets one reservation.
        return offers.iter().copied().find(is_planned).or(offers.first().copied()).into_iter().collect();
    }
    // A claim that keeps variety already lists few enough types, and cutting those could lose a rare family.
    let is_listed = claim.spec.requirements.iter().any(|own| *own.key == *keys::INSTANCE_TYPE);
    let mut types = BTreeSet::new();
    offers.retain(|(listed, _)| {
        let has_space = types.len() < MAX_TYPES || (keeps_variety && is_listed);
        types.contains(&listed.name) || (has_space && types.insert(listed.name.clone()))
    });
    offers
}

/// Of those that the best offer's type has at its price, the one that has been asked for least.
fn keep_one_placement(offers: &mut Vec<Listing>, asked: &BTreeMap<Placement, u64>) {
    let Some(&(best, offering)) = offers.first() else { return };
    let equals = offers.iter().filter(|(listed, own)| listed.name == best.name && own.price == offering.price);
    let placements = equals.map(|(_, own)| Placement::of(&own.labels));
    let chosen = placements.min_by_key(|own| (own.is_dedicated, asked.get(own).copied())).unwrap_or_default();
    offers.retain(|(_, own)| Placement::of(&own.labels) == chosen);
}

/// Metal and accelerated types are scarce and slow to start, and spot is no bargain above the on-demand price.
fn drop_poor_choices(offers: &mut Vec<Listing>, is_planned: impl Fn(&Listing) -> bool) {
    let is_exotic = |(listed, offering): &Listing| {
        let is_special = listed.name.contains(".metal")
            || [GPU_COUNT, ACCELERATOR_COUNT].iter().any(|key| listed.labels.contains(key));
        is_special && offering.capacity_type != CapacityType::Reserved
    };
    if !offers.iter().all(is_exotic) {
        offers.retain(|offer| !is_exotic(offer) || is_planned(offer));
    }
    let on_demand = offers.iter().filter(|(_, offering)| offering.capacity_type == CapacityType::OnDemand);
    if let Some(limit) = on_demand.map(|(_, offering)| offering.price).min() {
        offers
            .retain(|offer| offer.1.capacity_type != CapacityType::Spot || offer.1.price <= limit || is_planned(offer));
    }
}

#[cfg(test)]
mod tests {
    use tenon_model::{Operator, Requirement};

    use super::*;

    fn chosen(types: &[&str], has_room: impl Fn(Listing) -> bool) -> BTreeSet<String> {
        let mut claim = NodeClaim::default();
        claim
            .spec
            .requirements
            .extend((!types.is_empty()).then(|| Requirement::new(keys::INSTANCE_TYPE, Operator::In, types.to_vec())));
        let catalog = tenon_api::embedded_catalog();
        let name = |(listed, offering): &Listing| format!("{} {}", listed.name, offering.capacity_type.as_str());
        choose(&catalog, &claim, has_room, &BTreeMap::new()).iter().map(name).collect()
    }

    #[test]
    fn a_fleet_gets_the_sixty_cheapest_types() {
        let all = chosen(&[], |(_, offering)| offering.capacity_type == CapacityType::OnDemand);
        assert!(all.len() == 60 && all.contains("t3.nano on-demand"), "{all:?}");
    }

    #[test]
    fn spot_is_tried_first_but_only_below_the_on_demand_price() {
        let types = ["m5.large", "m5.4xlarge"];
        assert_eq!(Vec::from_iter(chosen(&types, |_| true)), ["m5.large spot"]);
        let without_it = chosen(&types, |(listed, offering)| {
            &*listed.name != "m5.large" || offering.capacity_type != CapacityType::Spot
        });
        assert_eq!(Vec::from_iter(without_it), ["m5.4xlarge on-demand", "m5.large on-demand"]);
    }

    #[test]
    fn metal_and_gpus_are_a_last_resort() {
        assert_eq!(Vec::from_iter(chosen(&["m5.24xlarge", "m5.metal", "g5.xlarge"], |_| true)), ["m5.24xlarge spot"]);
        assert_eq!(Vec::from_iter(chosen(&["g5.xlarge"], |_| true)), ["g5.xlarge spot"]);
    }
}
