//! Reads a finished [`Fleet`] out as nodes with named pods.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::Pod;

use crate::claim::Claims;
use crate::fleet::Fleet;
use crate::hosts::Host;
use crate::{Placement, PlannedNode};

/// Hands out each group's pods in order.
pub struct Roster<'a>(FxHashMap<usize, &'a [Arc<Pod>]>);

impl<'a> Roster<'a> {
    pub fn new(pods: impl IntoIterator<Item = (usize, &'a [Arc<Pod>])>) -> Self {
        Self(pods.into_iter().collect())
    }

    pub fn take(&mut self, counts: &[(usize, u32)]) -> Vec<Arc<Pod>> {
        let mut counts = counts.to_vec();
        counts.sort_unstable();
        let mut taken = Vec::new();
        for (group, count) in counts {
            let pods = self.0.get_mut(&group).and_then(|pods| pods.split_off(..count as usize));
            taken.extend_from_slice(pods.expect("no more pods are placed than there are"));
        }
        taken
    }

    pub fn placement(&mut self, host: &Host, counts: &[(usize, u32)]) -> Placement {
        Placement { host: host.name.clone(), pods: self.take(counts) }
    }
}

pub fn placements(fleet: &Fleet, roster: &mut Roster) -> Vec<Placement> {
    let used = fleet.setting().hosts.iter().zip(&fleet.nodes).filter(|(_, node)| !node.pods.is_empty());
    used.map(|(host, node)| roster.placement(host, &node.pods)).collect()
}

/// The new nodes from `first` on: by pool, dearest first. See [`Claims::new`] for the limits on their fallbacks.
pub fn planned_nodes(
    fleet: &Fleet,
    first: usize,
    roster: &mut Roster,
    price_ratio: Option<f64>,
    most_types: Option<usize>,
) -> Vec<PlannedNode> {
    let setting = fleet.setting();
    let market = &setting.market;
    let claims = setting.options.claim_requirements.then(|| Claims::new(fleet, price_ratio, most_types));
    let mut bought: Vec<(usize, usize)> = fleet.bought(first).collect();
    bought.sort_by_key(|&(_, offer)| (&market.pool(offer).meta.name, Reverse(market.offering(offer).price), offer));
    let mut labels = FxHashMap::default();
    let planned = bought.into_iter().map(|(node, offer)| {
        let (machine, crew) = (market.machine(offer), setting.supply.crew(offer));
        let mut requests = crew.requests.clone();
        for &(group, count) in &fleet.nodes[node].pods {
            requests.add_times(&setting.groups[group].shape.requests, count.into());
        }
        let (requirements, min_values_relaxed) =
            claims.as_ref().map(|claims| claims.requirements(node, offer)).unwrap_or_default();
        PlannedNode {
            pool: market.pool(offer).clone(),
            instance_type: machine.instance_type.clone(),
            offering: market.offering(offer).clone(),
            labels: labels.entry(offer).or_insert_with(|| market.labels(offer)).clone(),
            pool_labels: market.variants[machine.variant].clone(),
            pods: roster.take(&fleet.nodes[node].pods),
            daemon_sets: crew.daemons.iter().map(|&daemon| setting.daemons[daemon].set.clone()).collect(),
            requests,
            requirements,
            min_values_relaxed,
            price_overlaid: market.is_price_overlaid(offer),
            capacity_overlaid: machine.instance_type.capacity != machine.listed.capacity,
        }
    });
    planned.collect()
}

/// Deals nodes that could be in any of several zones for the same price out among them, so that one outage does not
/// take them all.
pub fn scatter(fleet: &mut Fleet) {
    let market = &fleet.setting().market;
    let mut crowds: FxHashMap<&str, usize> = FxHashMap::default();
    for (node, offer) in fleet.bought(0).collect::<Vec<_>>() {
        let (own, supply) = (&market.offers[offer], &fleet.setting().supply);
        let is_twin = |&other: &usize| {
            (market.offers[other].machine, market.offers[other].cost) == (own.machine, own.cost)
                && market.offering(other).capacity_type == market.offering(offer).capacity_type
                && (supply.room(other), supply.draws(other)) == (supply.room(offer), supply.draws(offer))
        };
        let alternatives = fleet.alternatives(node, offer);
        let near = offer.saturating_sub(64)..market.offers.len().min(offer + 64);
        let twins = near.filter(|&other| alternatives.contains(other)).filter(is_twin);
        let best = twins.min_by_key(|&other| crowds.get(market.offering(other).zone())).unwrap_or(offer);
        *crowds.entry(market.offering(best).zone()).or_default() += 1;
        fleet.resize(node, best);
    }
}
