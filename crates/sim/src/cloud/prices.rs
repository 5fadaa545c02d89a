//! Catalogs at other prices than the listed ones.

use std::sync::Arc;

use tenon_model::{CapacityType, Catalog, InstanceType, Offering, OfferingSelector, Repricing, keys};

/// The catalog with a spot offering beside each on-demand one, at `percent` off, in place of its own spot offerings.
pub fn with_spot_discount(catalog: &Catalog, percent: u8) -> Catalog {
    let discount = Repricing::Times(Repricing::MILLION / 100 * u64::from(100u8.saturating_sub(percent)));
    let as_spot = |offering: &Offering| {
        let mut labels = offering.labels.clone();
        labels.insert(keys::CAPACITY_TYPE, CapacityType::Spot.as_str());
        Offering {
            labels,
            capacity_type: CapacityType::Spot,
            price: discount.apply(offering.price),
            ..offering.clone()
        }
    };
    let mut discounted = catalog.map_types(&|listed| {
        let kept = listed.offerings.iter().filter(|own| own.capacity_type != CapacityType::Spot);
        let spot = kept.clone().filter(|own| own.capacity_type == CapacityType::OnDemand).map(as_spot);
        Arc::new(InstanceType { offerings: kept.cloned().chain(spot).collect(), ..InstanceType::clone(listed) })
    });
    let note = format!("the Scenario puts spot at {percent}% off on-demand");
    discounted.estimate_note = Some(match &catalog.estimate_note {
        Some(listed) => format!("{listed}; instead, {note}"),
        None => note,
    });
    discounted
}

/// The catalog after these changes, one upon the other.
pub(super) fn repriced<'a>(
    catalog: &Catalog,
    changes: impl Iterator<Item = (&'a OfferingSelector, Repricing)> + Clone,
) -> Catalog {
    catalog.map_types(&|listed| {
        let mut instance_type = listed.clone();
        for (index, offering) in listed.offerings.iter().enumerate() {
            for (_, change) in changes.clone().filter(|(selector, _)| selector.matches(&listed.name, &offering.labels))
            {
                let price = &mut Arc::make_mut(&mut instance_type).offerings[index].price;
                *price = change.apply(*price);
            }
        }
        instance_type
    })
}
