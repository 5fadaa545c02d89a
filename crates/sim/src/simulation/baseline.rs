//! The same simulation with the model of Cluster Autoscaler in Tenon's place.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{Catalog, InstanceType, NodeGroup, keys};

use super::Simulation;
use crate::world::Groups;

pub(super) const NAME: &str = "cluster-autoscaler";

impl Simulation {
    pub fn baseline(&self, groups: Groups) -> Self {
        let mut baseline = self.clone().named(NAME);
        if let Groups::Given(groups) = &groups {
            baseline.config.catalog = Arc::new(stocked(&self.config.catalog, groups));
        }
        baseline.config.baseline = Some(groups);
        // Nothing would ever release what Tenon has put on the nodes of a dump.
        baseline.cluster.claims.clear();
        for node in baseline.cluster.nodes.iter_mut().map(Arc::make_mut) {
            node.meta.finalizers.clear();
            node.meta.owners = Default::default();
            node.taints.retain(|taint| ![keys::RESERVED_TAINT, keys::DISRUPTED_TAINT].contains(&&*taint.key));
        }
        baseline
    }
}

/// The catalog, with the types and zones of the groups that it lacks.
fn stocked(catalog: &Catalog, groups: &[NodeGroup]) -> Catalog {
    let mut types: BTreeMap<_, _> = catalog.types().iter().map(|own| (&*own.name, own.clone())).collect();
    for group in groups {
        let name = group.instance_type();
        let instance_type = types.entry(name).or_insert_with(|| {
            let labels = [(keys::INSTANCE_TYPE, name)].into_iter().collect();
            let (capacity, allocatable) = (group.template.capacity.clone(), group.template.allocatable.clone());
            Arc::new(InstanceType { name: name.into(), labels, capacity, allocatable, ..InstanceType::default() })
        });
        if instance_type.offering_of(&group.offering.labels).is_none() {
            Arc::make_mut(instance_type).offerings.push(group.offering.clone());
        }
    }
    let mut stocked = Catalog::new(types.into_values());
    stocked.estimate_note = catalog.estimate_note.clone();
    stocked
}
