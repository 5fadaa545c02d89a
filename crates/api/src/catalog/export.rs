use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use tenon_model::{Catalog, InstanceType, Offering, Resources, keys};

/// An instance type in KWOK's format. KWOK ignores the fields after `offerings`; Tenon reads them back.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry<'a> {
    name: &'a str,
    architecture: Option<&'a str>,
    operating_systems: Vec<&'a str>,
    resources: BTreeMap<&'a str, String>,
    offerings: Vec<OfferingEntry<'a>>,
    labels: BTreeMap<&'a str, &'a str>,
    allocatable: BTreeMap<&'a str, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    attach_limits: BTreeMap<&'a str, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    estimate_note: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct OfferingEntry<'a> {
    price: f64,
    available: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    reservation_capacity: Option<u32>,
    requirements: Vec<Choice<'a>>,
}

#[derive(Serialize)]
struct Choice<'a> {
    key: &'a str,
    operator: &'static str,
    values: [&'a str; 1],
}

/// The catalog in the form that [`super::read_catalog`] reads.
pub fn export_catalog(catalog: &Catalog) -> impl Serialize {
    let note = catalog.estimate_note.as_deref();
    catalog.types().iter().map(|instance_type| entry(instance_type, note)).collect::<Vec<_>>()
}

fn entry<'a>(instance_type: &'a InstanceType, estimate_note: Option<&'a str>) -> Entry<'a> {
    let InstanceType { name, labels, capacity, allocatable, attach_limits, offerings } = instance_type;
    let offered_systems = offerings.iter().filter_map(|offering| offering.labels.get(keys::OS));
    let systems: BTreeSet<_> = labels.get(keys::OS).into_iter().chain(offered_systems).collect();
    Entry {
        name,
        architecture: labels.get(keys::ARCH),
        operating_systems: systems.into_iter().collect(),
        resources: quantities(capacity),
        offerings: offerings.iter().map(offering_entry).collect(),
        labels: labels.iter().map(|(key, value)| (&**key, &**value)).collect(),
        allocatable: quantities(allocatable),
        attach_limits: quantities(attach_limits),
        estimate_note,
    }
}

fn offering_entry(offering: &Offering) -> OfferingEntry<'_> {
    let choices = offering.labels.iter().map(|(key, value)| Choice { key, operator: "In", values: [value] });
    OfferingEntry {
        price: offering.price.dollars(),
        available: offering.available,
        reservation_capacity: offering.reservation.as_ref().map(|reservation| reservation.capacity),
        requirements: choices.collect(),
    }
}

fn quantities(resources: &Resources) -> BTreeMap<&str, String> {
    resources.iter().map(|(name, amount)| (&**name, Resources::format(name, amount))).collect()
}
