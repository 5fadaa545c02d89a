//! Joins the market with each class, and tells the controllers what is on sale.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tenon_api::ec2::{Sizing, offer_dedicated, zone_labels};
use tenon_control::cloud::CloudEvent;
use tenon_model::{CapacityType, Catalog, HourlyPrice, InstanceType, Labels, Offering, Reservation, keys};
use tokio::time::Instant;

use crate::Settings;
use crate::class::Resolved;
use crate::market::{Abilities, Market};
use crate::placement::Placement;
use crate::provider::{Provider, rest};
use crate::state::{Shortage, State};

/// A reservation is paid for already. What is left of the price only ranks reservations among themselves.
const RESERVED_DISCOUNT: u64 = 10_000_000;
const BLOCKED_FOR: Duration = Duration::from_mins(3);

impl Provider {
    pub fn block(&self, shortage: Shortage) {
        self.state().shortages.insert(shortage, Instant::now() + BLOCKED_FOR);
        self.wake_catalog.notify_one();
    }

    /// Announces the catalog again when a shortage begins or ends.
    pub async fn follow_shortages(self: Arc<Self>) {
        loop {
            let next_end = self.state().shortages.values().min().copied();
            rest(&self.wake_catalog, next_end.map_or(Duration::from_hours(1), |end| end - Instant::now())).await;
            self.state().shortages.retain(|_, end| Instant::now() < *end);
            // The first is sent when the classes have been resolved.
            if self.state().catalog.is_some() {
                self.announce_catalog();
            }
        }
    }

    /// Does nothing if the catalog is the same as the last.
    pub fn announce_catalog(&self) {
        let mut state = self.state();
        let Some(market) = state.market.clone() else { return };
        let mut catalog = market.catalog.clone();
        let dedicated = state.dedicated_classes();
        for class in state.classes.all() {
            let has_dedicated = dedicated.contains(&class.meta.name);
            let resolved = state.resolved.get(&class.meta.name);
            let view = resolved
                .and_then(|class| View { state: &state, class, settings: &self.settings, has_dedicated }.of(&market));
            catalog.set_view(class.meta.name.clone(), view.unwrap_or_default());
        }
        if state.catalog.as_deref() != Some(&catalog) {
            self.herald.announce(CloudEvent::Catalog(state.catalog.insert(Arc::new(catalog)).clone()));
        }
    }
}

impl State {
    /// Whether its zone is not shifted, and no recent launch has found it, or the class's subnets there, used up.
    pub fn has_room_for(&self, class: &Resolved, instance_type: &InstanceType, offering: &Offering) -> bool {
        let is_spot_barred = offering.capacity_type == CapacityType::Spot && self.is_short_of(&Shortage::Spot);
        let is_short = || {
            is_spot_barred
                || self.is_short_of(&shortage_of(instance_type, offering))
                || self.subnet_in(class, offering.zone()).is_none()
        };
        !self.is_shifted(offering.zone()) && (self.shortages.is_empty() || !is_short())
    }

    /// The one with the most free addresses.
    pub fn subnet_in<'c>(&self, class: &'c Resolved, zone: &str) -> Option<&'c str> {
        let subnets = class.subnets.iter().filter(|subnet| subnet.zone == zone);
        let open = subnets.filter(|subnet| !self.is_short_of(&Shortage::Subnet(subnet.id.clone())));
        let roomiest =
            open.min_by_key(|subnet| self.addresses_taken.get(&subnet.id).unwrap_or(&0) - subnet.free_addresses);
        roomiest.map(|subnet| subnet.id.as_str())
    }
}

fn shortage_of(instance_type: &InstanceType, offering: &Offering) -> Shortage {
    match &offering.reservation {
        Some(reservation) => Shortage::Reservation(reservation.id.to_string()),
        None => Shortage::Offering {
            instance_type: instance_type.name.clone(),
            zone: offering.zone().into(),
            capacity_type: offering.capacity_type,
            placement: Placement::of(&offering.labels),
        },
    }
}

/// By zone and capacity type, the labels of each placement there.
type OfferingLabels<'a> = BTreeMap<(&'a str, CapacityType), Vec<Labels>>;

struct View<'a> {
    state: &'a State,
    class: &'a Resolved,
    settings: &'a Settings,
    has_dedicated: bool,
}

impl View<'_> {
    fn of(&self, market: &Market) -> Option<Catalog> {
        let sizing = Sizing::new(&self.class.spec, self.settings.reserved_enis).ok()?;
        let labels = self.offering_labels();
        let fit = |listed: &Arc<InstanceType>| {
            let abilities = market.abilities.get(&listed.name).filter(|abilities| self.can_use(abilities))?;
            let mut own = InstanceType { offerings: self.offerings(listed, &labels), ..InstanceType::clone(listed) };
            if self.has_dedicated {
                offer_dedicated(&mut own);
            }
            for offering in &mut own.offerings {
                offering.available &= self.state.has_room_for(self.class, listed, offering);
            }
            own.capacity.set(keys::MEMORY, self.memory(listed)?);
            sizing.fit(&own, Some(abilities.interfaces)).filter(|own| !own.offerings.is_empty())
        };
        Some(Catalog::new(market.catalog.types().iter().filter_map(fit)))
    }

    fn can_use(&self, abilities: &Abilities) -> bool {
        let Resolved { spec, placement_group, cluster, .. } = self.class;
        let has_slot = |card: u32, device: u32| abilities.cards.get(card as usize).is_some_and(|slots| device < *slots);
        let is_nested = spec.cpu_options.get("nestedVirtualization").is_some_and(|value| value == "enabled");
        spec.network_interfaces.iter().all(|own| has_slot(own.network_card_index, own.device_index))
            && (abilities.nested_virtualization || !is_nested)
            && (abilities.ipv6 || !cluster.is_ipv6())
            && placement_group.as_ref().is_none_or(|group| abilities.placement_strategies.contains(&group.strategy))
    }

    /// `None` if the class has no image for the type.
    fn memory(&self, listed: &InstanceType) -> Option<i64> {
        let image = self.class.image_for(&listed.labels)?;
        // Graviton keeps 64 MiB for itself.
        let mebibytes =
            (listed.nominal_memory() >> 20) - if listed.labels.get(keys::ARCH) == Some("arm64") { 64 } else { 0 };
        let estimate = (mebibytes - (mebibytes as f64 * self.settings.memory_overhead).ceil() as i64) << 20;
        Some(self.state.memory_seen.get(&(listed.name.clone(), image.id.as_str().into())).copied().unwrap_or(estimate))
    }

    /// For each zone that has a subnet.
    fn offering_labels(&self) -> OfferingLabels<'_> {
        let placements: Vec<_> = self.class.placements().iter().map(Placement::labels).collect();
        let markets = self.class.subnets.iter().flat_map(|subnet| CapacityType::ALL.map(|kind| (subnet, kind)));
        markets
            .map(|(subnet, kind)| {
                let labels = zone_labels(&subnet.zone, subnet.zone_id.as_deref(), kind);
                ((&*subnet.zone, kind), placements.iter().map(|placement| labels.merged(placement)).collect())
            })
            .collect()
    }

    fn offerings(&self, listed: &InstanceType, labels: &OfferingLabels) -> Vec<Offering> {
        let mut offerings = Vec::new();
        for offering in &listed.offerings {
            let placed = labels.get(&(offering.zone(), offering.capacity_type)).into_iter().flatten();
            offerings.extend(placed.map(|labels| Offering { labels: labels.clone(), ..offering.clone() }));
        }
        let on_demand = listed.offerings.iter().find(|offering| offering.capacity_type == CapacityType::OnDemand);
        let price = HourlyPrice::from_nanos(on_demand.map_or(0, |offering| offering.price.nanos()) / RESERVED_DISCOUNT);
        let reserved = self.class.reservations.iter().filter(|own| *own.instance_type == *listed.name);
        for own in reserved.filter(|own| self.has_dedicated || !own.is_dedicated) {
            let tenancy = Placement { is_dedicated: own.is_dedicated, ..Placement::default() }.labels();
            let placed = labels.get(&(&*own.zone, CapacityType::Reserved)).into_iter().flatten();
            offerings.extend(placed.map(|labels| Offering {
                labels: labels.merged(&own.labels()).merged(&tenancy),
                capacity_type: CapacityType::Reserved,
                price,
                available: !own.is_expiring,
                reservation: Some(Reservation { id: own.id.as_str().into(), capacity: own.free + own.in_use }),
            }));
        }
        offerings
    }
}
