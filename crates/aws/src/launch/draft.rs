//! Works out a claim's next attempt, and the templates that it needs.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use tenon_api::ec2::{EFA, Mapping, Sizing};
use tenon_control::Listing;
use tenon_model::{NodeClaim, kaito, keys};

use super::attempt::{Attempt, Config, Override};
use super::choose::{choose, is_priced_like, is_repriced};
use super::template::{Template, Variant};
use crate::class::{CapacityReservation, Problem, Resolved};
use crate::names::{CLAIM_TAG, Tags, pool_tag};
use crate::placement::Placement;
use crate::provider::Provider;
use crate::state::State;

/// As many as EC2 takes in one fleet.
const MAX_TEMPLATES: usize = 50;

/// An offering, and the subnet to launch it in.
type Placed<'a> = (Listing<'a>, &'a str);

impl Provider {
    /// `None` if nothing is on sale.
    pub(super) fn draft(
        &self,
        claim: &NodeClaim,
        class: &Resolved,
    ) -> Result<Option<(Attempt, Vec<Template>)>, Problem> {
        let catalog = self.state().catalog.clone().unwrap_or_default();
        let offers = {
            let mut state = self.state();
            let has_room = |(listed, offering): Listing| state.has_room_for(class, listed, offering);
            let offers = choose(&catalog, claim, has_room, &state.placements_asked);
            if let Some((_, first)) = offers.first() {
                *state.placements_asked.entry(Placement::of(&first.labels)).or_default() += 1;
            }
            place(&mut state, class, offers)
        };
        let Some(&((_, first), _)) = offers.first() else { return Ok(None) };
        let reservation = first.reservation.as_ref().and_then(|own| class.reservation(&own.id));
        let mut tags = self.tags(&class.meta.name, &class.spec);
        tags.insert(keys::NODE_POOL.into(), pool_tag(claim).into());
        let (configs, templates) = self.configs(claim, class, &offers, reservation, &tags)?;
        // Templates are shared between claims, and so do without it.
        tags.insert(CLAIM_TAG.into(), claim.meta.name.to_string());
        let target = match reservation {
            Some(own) if own.is_block => "capacity-block",
            Some(own) if own.is_interruptible => "reserved-capacity",
            Some(_) => "on-demand",
            None => first.capacity_type.as_str(),
        };
        let attempt = Attempt {
            target: target.into(),
            prioritized: is_repriced(claim),
            context: class.spec.context.clone(),
            tags,
            configs,
            reservation: reservation.map(|own| own.id.clone()),
            placement: Placement::of(&first.labels),
            class_hash: class.hash.clone(),
            profile: class.profile.clone(),
            ..Attempt::default()
        };
        Ok(Some((attempt, templates)))
    }

    /// Groups the offers, which are of one capacity type, by the template that each takes.
    fn configs(
        &self,
        claim: &NodeClaim,
        class: &Resolved,
        offers: &[Placed],
        reservation: Option<&CapacityReservation>,
        tags: &Tags,
    ) -> Result<(Vec<Config>, Vec<Template>), Problem> {
        let taints = [&claim.spec.taints[..], &claim.spec.startup_taints[..]].concat();
        let (sizing, market) = (Sizing::new(&class.spec, self.settings.reserved_enis)?, self.state().market.clone());
        let mappings = &mappings_for(claim, class)?[..];
        let (mut templates, mut configs) = (BTreeMap::new(), BTreeMap::new());
        for (rank, &((listed, offering), subnet)) in offers.iter().enumerate() {
            let Some(image) = class.image_for(&listed.labels) else { continue };
            let max_pods = listed.capacity.get(keys::PODS);
            let efa_count = if claim.requests.get(EFA) > 0 { listed.capacity.get(EFA) } else { 0 };
            let reserved = &sizing.reserved(listed, market.as_ref().and_then(|market| market.interfaces(listed)))?;
            let is_full = templates.len() == MAX_TEMPLATES;
            let template = match templates.entry((&image.id, max_pods, efa_count, reserved.clone())) {
                Entry::Occupied(made) => made.into_mut(),
                Entry::Vacant(_) if is_full => continue,
                Entry::Vacant(slot) => {
                    let mut labels = claim.meta.labels.clone();
                    labels.insert(keys::CAPACITY_TYPE, offering.capacity_type.as_str());
                    let (labels, taints, placement) = (&labels, &taints[..], &Placement::of(&offering.labels));
                    let variant = Variant {
                        image,
                        mappings,
                        labels,
                        taints,
                        max_pods,
                        reserved,
                        efa_count,
                        reservation,
                        placement,
                    };
                    slot.insert(Template::new(class, variant, tags, self.settings.reserved_capacity)?)
                }
            };
            let new = || Config { template: template.name.clone(), image: image.id.clone(), overrides: Vec::new() };
            // Under an overlay, the first and its like are the best whatever their listed price.
            let price = match rank {
                0 => 0,
                _ if is_priced_like(offers[0].0, (listed, offering)) => offering.price.nanos() / 1000,
                _ => offering.price.nanos(),
            };
            let config = configs.entry(template.name.clone()).or_insert_with(new);
            config.overrides.push(Override(listed.name.to_string(), offering.zone().into(), subnet.into(), price));
        }
        Ok((configs.into_values().collect(), templates.into_values().collect()))
    }
}

fn mappings_for(claim: &NodeClaim, class: &Resolved) -> Result<Vec<Mapping>, Problem> {
    let (Some(bytes), Some(gibibytes)) = (claim.os_disk, kaito::disk_gib(claim)) else {
        return Ok(class.spec.mappings());
    };
    class.spec.mappings_with_room_for(bytes).ok_or_else(|| {
        let name = &class.meta.name;
        let message = format!("the claim needs {gibibytes}Gi; list the root volume in EC2NodeClass {name}");
        Problem::new("RootVolumeUnknown", message)
    })
}

/// Picks a subnet in each zone, and debits it the least that the launch may take, so that a burst spreads out.
fn place<'a>(state: &mut State, class: &'a Resolved, offers: Vec<Listing<'a>>) -> Vec<Placed<'a>> {
    let with_subnet = |offer: Listing<'a>| Some((offer, state.subnet_in(class, offer.1.zone())?));
    let placed: Vec<_> = offers.into_iter().filter_map(with_subnet).collect();
    let mut least: BTreeMap<&str, i64> = BTreeMap::new();
    for &((listed, _), subnet) in &placed {
        let pods = least.entry(subnet).or_insert(i64::MAX);
        *pods = listed.capacity.get(keys::PODS).min(*pods);
    }
    for (subnet, pods) in least {
        *state.addresses_taken.entry(subnet.into()).or_default() += pods;
    }
    placed
}
