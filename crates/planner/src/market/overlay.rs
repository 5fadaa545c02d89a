//! NodeOverlays: corrections to the catalog's prices and capacities.

use std::sync::Arc;

use tenon_model::{Catalog, HourlyPrice, InstanceType, Labels, Name, NodeOverlay, NodePool, Offering, Resources, keys};

use super::{allowed_offerings, machine_requirements, pool_labels};

/// An overlay that is left out, because another of the same weight sets the same price or resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OverlayConflict {
    pub dropped: Name,
    pub kept: Name,
}

/// The overlays in force, heaviest first.
pub struct Overlays(Vec<Arc<NodeOverlay>>);

/// The overlays that planning leaves out.
pub fn judge_overlays(
    overlays: &[Arc<NodeOverlay>],
    pools: &[Arc<NodePool>],
    catalog: &Catalog,
) -> Vec<OverlayConflict> {
    Overlays::resolve(overlays, pools, catalog).1
}

impl Overlays {
    pub fn new(overlays: &[Arc<NodeOverlay>], pools: &[Arc<NodePool>], catalog: &Catalog) -> Self {
        Self::resolve(overlays, pools, catalog).0
    }

    fn resolve(
        overlays: &[Arc<NodeOverlay>],
        pools: &[Arc<NodePool>],
        catalog: &Catalog,
    ) -> (Self, Vec<OverlayConflict>) {
        let mut overlays = overlays.to_vec();
        overlays.sort_by(|a, b| (b.weight, &b.meta.name).cmp(&(a.weight, &a.meta.name)));
        let (mut kept, mut conflicts): (Vec<Arc<NodeOverlay>>, _) = Default::default();
        for overlay in overlays {
            match kept.iter().find(|other| conflict(other, &overlay, pools, catalog)) {
                Some(other) => {
                    Vec::push(
                        &mut conflicts,
                        OverlayConflict { dropped: overlay.meta.name.clone(), kept: other.meta.name.clone() },
                    );
                }
                None => kept.push(overlay),
            }
        }
        (Self(kept), conflicts)
    }

    /// The type as a pool with the labels `own` sees it.
    pub(super) fn apply(&self, own: &Labels, listed: &Arc<InstanceType>) -> Arc<InstanceType> {
        let mut changed = listed.clone();
        let mut added = Resources::default();
        // Lightest first, so that heavier ones overwrite them.
        for overlay in self.0.iter().rev() {
            for (index, offering) in listed.offerings.iter().enumerate() {
                if !selects(overlay, own, listed, offering) {
                    continue;
                }
                overlay.capacity.iter().for_each(|(name, amount)| added.set(name.clone(), amount));
                if let Some(change) = overlay.price {
                    Arc::make_mut(&mut changed).offerings[index].price = change.apply(offering.price);
                }
            }
        }
        for (name, amount) in added.iter() {
            let changed = Arc::make_mut(&mut changed);
            changed.capacity.set(name.clone(), amount);
            changed.allocatable.set(name.clone(), amount);
        }
        changed
    }

    /// What a node with these labels costs, if the catalog knows.
    pub fn price_of(&self, catalog: &Catalog, node: &Labels) -> Option<HourlyPrice> {
        let listed = catalog.of_node(node).get(node.get(keys::INSTANCE_TYPE)?)?;
        let offering = listed.offering_of(node)?;
        let change =
            self.0.iter().filter(|overlay| selects(overlay, node, listed, offering)).find_map(|overlay| overlay.price);
        Some(change.map_or(offering.price, |change| change.apply(offering.price)))
    }
}

fn selects(overlay: &NodeOverlay, own: &Labels, instance_type: &InstanceType, offering: &Offering) -> bool {
    overlay.requirements.iter().all(|requirement| {
        let key = keys::canonical(&requirement.key);
        requirement.allows(offering.labels.get(key).or(instance_type.labels.get(key)).or(own.get(key)))
    })
}

fn conflict(a: &NodeOverlay, b: &NodeOverlay, pools: &[Arc<NodePool>], catalog: &Catalog) -> bool {
    let same_price = a.price.is_some() && b.price.is_some();
    let same_resource = a.capacity.iter().any(|(name, _)| b.capacity.find(name).is_some());
    if a.weight != b.weight || !(same_price || same_resource) {
        return false;
    }
    pools.iter().any(|pool| {
        let (own, demands) = (pool_labels(pool), machine_requirements(pool, catalog));
        catalog.of_class(&pool.template.spec.class.name).types().iter().any(|listed| {
            let offerings = allowed_offerings(listed, &demands, &own);
            let hits = |overlay, index: usize| selects(overlay, &own, listed, &listed.offerings[index]);
            let anywhere = |overlay| offerings.iter().any(|&index| hits(overlay, index));
            (same_resource && anywhere(a) && anywhere(b))
                || (same_price && offerings.iter().any(|&index| hits(a, index) && hits(b, index)))
        })
    })
}
