//! What each of Azure's capacity errors rules out, and for how long.

use std::time::Duration;

use tenon_api::azure::{Size, labels};
use tenon_model::{CapacityType, Name, Offering};

use crate::Error;

#[derive(Clone, Debug, PartialEq, Eq)]
enum Place {
    Anywhere,
    AnyZone,
    Zone(String),
    Regional,
}

/// Offerings that are not on sale.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shortage {
    /// A family's sizes from this many CPUs up. `None` is all sizes.
    sizes: Option<(Name, i64)>,
    capacity_type: Option<CapacityType>,
    place: Place,
    /// Zero if only the launch in hand must do without.
    pub lasts: Duration,
    pub cause: String,
}

impl Shortage {
    /// `None` if the error is not about capacity.
    pub fn of(error: &Error, size: &Size, zone: Option<&str>, bought: CapacityType) -> Option<Self> {
        let says = |words| error.message.contains(words);
        let (own, same) = (Some((size.family.clone(), size.cpus)), Some(bought));
        let scope = if zone.is_some() { Place::AnyZone } else { Place::Regional };
        let here = zone.map_or(Place::Regional, |zone| Place::Zone(zone.into()));
        let (hour, day) = (Duration::from_hours(1), Duration::from_hours(23));
        let is_quota = error.code == "OperationNotAllowed" || error.code.contains("Quota");
        let (sizes, capacity_type, place, lasts) = match error.code.as_str() {
            _ if is_quota && says("LowPriorityCores") => (None, Some(CapacityType::Spot), Place::Anywhere, hour),
            _ if is_quota && says("Family Cores quota") => {
                (own, same, Place::Anywhere, if says("Current Limit: 0") { hour } else { Duration::from_mins(10) })
            }
            _ if is_quota && says("Total Regional Cores quota") => (None, None, Place::Anywhere, Duration::ZERO),
            // AKS checks quota itself before it asks for the machine.
            code if code.contains("Quota") => (own, same, Place::Anywhere, Duration::from_mins(10)),
            "SkuNotAvailable" => (own, same, scope, if bought == CapacityType::Spot { hour } else { day }),
            "ZonalAllocationFailed" => (own, None, here, hour),
            "AllocationFailed" => (own, None, scope, hour),
            "OverconstrainedZonalAllocationRequest" => (own, same, here, hour),
            "OverconstrainedAllocationRequest" => (own, same, scope, hour),
            "VMSizeNotSupported" => (own, None, Place::Anywhere, day),
            "BadRequest"
                if says("is not supported for subscription") || says("is not allowed in your subscription") =>
            {
                (own, None, Place::Anywhere, day)
            }
            _ => return None,
        };
        Some(Self { sizes, capacity_type, place, lasts, cause: error.to_string() })
    }

    pub fn covers(&self, size: &Size, offering: &Offering) -> bool {
        let zone = labels::zone_number(offering.zone());
        self.sizes.as_ref().is_none_or(|(family, cpus)| *family == size.family && size.cpus >= *cpus)
            && self.capacity_type.is_none_or(|own| own == offering.capacity_type)
            && match &self.place {
                Place::Anywhere => true,
                Place::AnyZone => zone.is_some(),
                Place::Zone(own) => zone == Some(own),
                Place::Regional => zone.is_none(),
            }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tenon_api::azure::Listing;

    use super::*;

    #[test]
    fn each_capacity_error_blocks_what_it_tells_of() {
        let sku = |name: &str, family: &str, cpus: &str| {
            let has = [("vCPUs", cpus), ("MemoryGB", "16"), ("LowPriorityCapable", "True")];
            json!({
                "resourceType": "virtualMachines", "name": name, "family": family, "locations": ["east"],
                "locationInfo": [{"zones": ["1", "2"]}],
                "capabilities": has.map(|(name, value)| json!({"name": name, "value": value})),
            })
        };
        let sizes = [
            ("Standard_D2", "d", "2"),
            ("Standard_D4", "d", "4"),
            ("Standard_D8", "d", "8"),
            ("Standard_E8", "e", "8"),
        ];
        let mut listing = Listing::default();
        listing.read("test", &json!(sizes.map(|(name, family, cpus)| sku(name, family, cpus))).to_string()).unwrap();
        let catalog = listing.catalog().unwrap();
        // Each size has on-demand and spot in zone 1, in zone 2 and in the region.
        for (code, message, minutes, expected) in [
            ("OperationNotAllowed", "LowPriorityCores quota", 60, ".x.x.x .x.x.x .x.x.x .x.x.x"),
            ("OperationNotAllowed", "d Family Cores quota", 10, "...... x.x.x. x.x.x. ......"),
            ("OperationNotAllowed", "d Family Cores quota. Current Limit: 0", 60, "...... x.x.x. x.x.x. ......"),
            ("OperationNotAllowed", "approved Total Regional Cores quota", 0, "xxxxxx xxxxxx xxxxxx xxxxxx"),
            ("SkuNotAvailable", "", 23 * 60, "...... x.x... x.x... ......"),
            ("ZonalAllocationFailed", "", 60, "...... xx.... xx.... ......"),
            ("AllocationFailed", "", 60, "...... xxxx.. xxxx.. ......"),
            ("OverconstrainedZonalAllocationRequest", "", 60, "...... x..... x..... ......"),
            ("OverconstrainedAllocationRequest", "", 60, "...... x.x... x.x... ......"),
            ("VMSizeNotSupported", "", 23 * 60, "...... xxxxxx xxxxxx ......"),
            ("BadRequest", "it is not allowed in your subscription", 23 * 60, "...... xxxxxx xxxxxx ......"),
            ("BadRequest", "it is not supported for subscription s", 23 * 60, "...... xxxxxx xxxxxx ......"),
        ] {
            let (error, tried) = (Error::local(code, message), listing.size("Standard_D4").unwrap());
            let shortage = Shortage::of(&error, tried, Some("1"), CapacityType::OnDemand).unwrap();
            let marks = catalog.types().iter().map(|listed| {
                let covers = |offering| shortage.covers(listing.size(&listed.name).unwrap(), offering);
                listed.offerings.iter().map(|offering| if covers(offering) { 'x' } else { '.' }).collect::<String>()
            });
            let found = (shortage.lasts.as_secs() / 60, marks.collect::<Vec<_>>().join(" "));
            assert_eq!(found, (minutes, expected.into()), "{error}");
        }
        let other = Error::local("OperationNotAllowed", "another operation is in progress");
        assert_eq!(Shortage::of(&other, listing.size("Standard_D4").unwrap(), None, CapacityType::Spot), None);
    }
}
