//! Joins the market with each class, and tells the controllers what is on sale.

use std::sync::Arc;

use tenon_api::azure::{AksNodeClass, Listing, Size, Sizing, labels};
use tenon_control::cloud::CloudEvent;
use tenon_model::{CapacityType, Catalog, InstanceType, Offering, is_label_value, keys};
use tokio::time::Instant;

use crate::ProvisionMode;
use crate::provider::{Provider, State};
use crate::shortage::Shortage;

impl State {
    /// Why the offering is not on sale, if it is not.
    pub fn obstacle(&self, size: &Size, offering: &Offering) -> Option<String> {
        let left = self.quota.get(&*size.family).filter(|_| offering.capacity_type == CapacityType::OnDemand);
        match left.filter(|left| **left < size.cpus) {
            Some(left) => {
                Some(format!("the quota of {} has {left} CPUs left of the {} needed", size.family, size.cpus))
            }
            None => self.shortages.iter().find(|(own, _)| own.covers(size, offering)).map(|(own, _)| own.cause.clone()),
        }
    }
}

impl Provider {
    pub fn block(&self, shortage: Shortage) {
        tracing::warn!(cause = shortage.cause, minutes = shortage.lasts.as_secs() / 60, "Azure is short of capacity");
        let end = Instant::now() + shortage.lasts;
        self.state().shortages.push((shortage, end));
        self.announce_catalog();
    }

    /// Does nothing if the catalog is the same as the last.
    pub fn announce_catalog(&self) {
        let mut state = self.state();
        state.shortages.retain(|(_, end)| Instant::now() < *end);
        let Some(listing) = state.listing.clone().filter(|_| state.classes.is_current()) else { return };
        let Ok(listed) = listing.catalog() else { return };
        let types: Vec<_> = listed.types().iter().map(|listed| self.on_sale(&state, &listing, listed)).collect();
        let view = |class: &AksNodeClass| {
            let (default_pods, memory_overhead) = (state.aks.default_pods, self.settings.memory_overhead);
            let sizing = Sizing { class, default_pods, memory_overhead };
            Catalog::new(types.iter().filter_map(|listed| sizing.fit(listed)).map(|fitted| as_seen(&state, fitted)))
        };
        let mut catalog = view(&AksNodeClass::default());
        catalog.estimate_note = listed.estimate_note;
        for class in state.classes.all() {
            let own = AksNodeClass::parse(&class.spec).map(|spec| view(&spec));
            catalog.set_view(class.meta.name.clone(), own.unwrap_or_default());
        }
        if state.catalog.as_deref() != Some(&catalog) {
            self.herald.announce(CloudEvent::Catalog(state.catalog.insert(Arc::new(catalog)).clone()));
        }
    }

    fn on_sale(&self, state: &State, listing: &Listing, listed: &InstanceType) -> InstanceType {
        let mut own = listed.clone();
        let group: String = state.aks.node_resource_group.chars().take(63).collect();
        if is_label_value(&group) {
            own.labels.insert(labels::CLUSTER, group);
        }
        // AKS keeps a taint on a spot pool that the planner does not know of.
        let has_spot = self.settings.mode == ProvisionMode::Machines;
        own.offerings.retain(|offering| has_spot || offering.capacity_type != CapacityType::Spot);
        for offering in &mut own.offerings {
            offering.available = listing.size(&own.name).is_some_and(|size| state.obstacle(size, offering).is_none());
        }
        own
    }
}

/// What a real node has had beats the estimate.
fn as_seen(state: &State, mut fitted: InstanceType) -> InstanceType {
    if let Some((allocatable, capacity)) =
        state.memory_seen.get(&(fitted.name.clone(), fitted.capacity.get(keys::PODS)))
    {
        fitted.allocatable.set(keys::MEMORY, *allocatable);
        fitted.capacity.set(keys::MEMORY, *capacity);
    }
    fitted
}
