//! Whether the planned nodes can be bought: from the catalog, through their pools, within limits and reservations.

use std::collections::BTreeMap;

use tenon_model::{Catalog, Labels, NodeOverlay, Resources, keys};
use tenon_planner::{Plan, PlannedNode, Problem};

use super::cluster::Existing;
use super::{Violation, new_name};
use crate::scheduler::matching::{meets_all, with_aliases};

pub(super) fn check(problem: &Problem, plan: &Plan, hosts: &[Existing]) -> Result<(), Violation> {
    for (index, node) in plan.nodes.iter().enumerate() {
        let verdict = check_pool(problem, node).and_then(|()| check_machine(problem, node));
        verdict.map_err(|why| Violation::NotOnOffer { node: new_name(index), why })?;
    }
    check_limits(plan, hosts)?;
    check_reservations(&problem.catalog, plan, hosts)
}

fn ensure(holds: bool, why: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(why.into()) }
}

fn check_pool(problem: &Problem, node: &PlannedNode) -> Result<(), String> {
    let (pool, spec) = (&node.pool, &node.pool.template.spec);
    ensure(problem.cluster.pools.contains(pool), "its pool is not in the problem")?;
    ensure(pool.replicas.is_none() && !pool.meta.is_deleting(), "its pool is static or being deleted")?;

    let identity =
        Labels::from_iter([(keys::NODE_POOL, &*pool.meta.name), (&*spec.class.label_key(), &*spec.class.name)]);
    let sources = [&node.instance_type.labels, &node.offering.labels, &pool.template.labels, &identity];
    let labels = with_aliases(&node.labels);
    if let Some((key, value)) =
        sources.iter().flat_map(|own| own.iter()).find(|(key, own)| labels.get_name(key) != Some(own))
    {
        return Err(format!("it lacks the label {key}={value}"));
    }
    let is_explained = |key: &str| {
        sources.iter().any(|source| source.contains(key) || source.contains(keys::canonical(key)))
            || [keys::REGISTERED, keys::INITIALIZED].contains(&key)
            || (!problem.catalog.decides(key) && spec.requirements.iter().any(|own| *own.key == *key))
    };
    if let Some((key, _)) = node.labels.iter().find(|(key, _)| !is_explained(key)) {
        return Err(format!("nothing gives it the label {key}"));
    }
    ensure(meets_all(&spec.requirements, &labels), "it does not meet its pool's requirements")
}

fn check_machine(problem: &Problem, node: &PlannedNode) -> Result<(), String> {
    let listed =
        problem.catalog.of_node(&node.labels).get(&node.instance_type.name).ok_or("the catalog has no such type")?;
    let mut offerings = listed.offerings.iter().filter(|offering| offering.labels == node.offering.labels);
    let offering = offerings.find(|offering| offering.available).ok_or("the offering is not on sale")?;
    let is_listed = (&listed.labels, &listed.attach_limits, &offering.reservation)
        == (&node.instance_type.labels, &node.instance_type.attach_limits, &node.offering.reservation);
    ensure(is_listed, "it differs from the catalog's entry")?;

    let labels = with_aliases(&node.labels);
    let mut overlays: Vec<&NodeOverlay> = problem.cluster.overlays.iter().map(|overlay| &**overlay).collect();
    overlays.retain(|overlay| meets_all(&overlay.requirements, &labels));
    overlays.sort_by_key(|overlay| overlay.weight);
    let change = overlays.iter().rev().find_map(|overlay| overlay.price);
    ensure(
        node.offering.price == change.map_or(offering.price, |change| change.apply(offering.price)),
        "its price is wrong",
    )?;

    let (mut capacity, mut allocatable) = (listed.capacity.clone(), listed.allocatable.clone());
    for (resource, amount) in overlays.iter().flat_map(|overlay| overlay.capacity.iter()) {
        capacity.set(resource.clone(), amount);
        allocatable.set(resource.clone(), amount);
    }
    ensure(
        (&capacity, &allocatable) == (&node.instance_type.capacity, &node.instance_type.allocatable),
        "its size is wrong",
    )
}

fn check_limits(plan: &Plan, hosts: &[Existing]) -> Result<(), Violation> {
    let staying =
        hosts.iter().filter(|host| !host.is_leaving).map(|host| (&host.node.meta.labels, &host.node.capacity));
    let planned = plan.nodes.iter().map(|node| (&node.labels, &node.instance_type.capacity));
    let mut usage: BTreeMap<Option<&str>, Resources> = BTreeMap::new();
    for (labels, capacity) in staying.chain(planned) {
        let used = usage.entry(labels.get(keys::NODE_POOL)).or_default();
        *used += capacity;
        used.set(keys::NODES, used.get(keys::NODES) + 1);
    }
    for PlannedNode { pool, .. } in &plan.nodes {
        let used = &usage[&Some(&*pool.meta.name)];
        if let Some((resource, _)) = pool.limits.iter().find(|(resource, limit)| used.get(resource) > *limit) {
            return Err(Violation::OverLimit { pool: pool.meta.name.clone(), resource: resource.clone() });
        }
    }
    Ok(())
}

fn check_reservations(catalog: &Catalog, plan: &Plan, hosts: &[Existing]) -> Result<(), Violation> {
    let drawn_by =
        |labels: &Labels| catalog.get(labels.get(keys::INSTANCE_TYPE)?)?.offering_of(labels)?.reservation.as_ref();
    let mut drawn: BTreeMap<&str, u32> = BTreeMap::new();
    for reservation in hosts.iter().filter_map(|host| drawn_by(&host.node.meta.labels)) {
        *drawn.entry(&reservation.id).or_default() += 1;
    }
    for reservation in plan.nodes.iter().filter_map(|node| node.offering.reservation.as_ref()) {
        let count = drawn.entry(&reservation.id).or_default();
        *count += 1;
        if *count > reservation.capacity {
            return Err(Violation::Overdrawn(reservation.id.clone()));
        }
    }
    Ok(())
}
