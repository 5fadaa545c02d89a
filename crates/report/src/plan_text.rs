use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{Catalog, HourlyPrice, Resources, keys};
use tenon_planner::{Plan, PlannedNode, Unschedulable};

use crate::plan::named_nodes;
use crate::text::{counted, dollars, printable, table};

/// A plan with more nodes than this has a row for each instance type, not for each node.
const MOST_NODE_ROWS: usize = 50;
const MOST_REASONS: usize = 20;
const PODS_NAMED_PER_REASON: usize = 3;

/// A plan for people to read. Unless `in_full`, a large one is summarised.
pub fn plan_text(plan: &Plan, catalog: &Catalog, in_full: bool) -> String {
    let mut parts = Vec::new();
    if plan.nodes.len() > MOST_NODE_ROWS && !in_full {
        parts.push(type_table(plan) + "Nodes are grouped by type; -o wide lists each one.\n");
    } else if !plan.nodes.is_empty() {
        parts.push(node_table(plan));
    }
    if !plan.unschedulable.is_empty() {
        parts.push(unschedulable(&plan.unschedulable, if in_full { usize::MAX } else { MOST_REASONS }));
    }
    parts.push(summary(plan, catalog));
    parts.join("\n")
}

fn node_table(plan: &Plan) -> String {
    let rows = named_nodes(plan).map(|(name, node)| {
        let identity = [&name, &*node.instance_type.name, node.offering.zone(), node.offering.capacity_type.as_str()];
        (identity.map(str::to_owned).to_vec(), vec![node])
    });
    usage_table(&["NODE", "TYPE", "ZONE", "CAPACITY"], plan, rows)
}

fn type_table(plan: &Plan) -> String {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for node in &plan.nodes {
        let key = [&*node.pool.meta.name, &*node.instance_type.name, node.offering.capacity_type.as_str()];
        groups.entry(key).or_default().push(node);
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_cached_key(|([pool, ..], nodes)| (*pool, Reverse(cost_of(nodes))));
    let rows = groups
        .into_iter()
        .map(|(key, nodes)| (key.into_iter().map(str::to_owned).chain([nodes.len().to_string()]).collect(), nodes));
    usage_table(&["NODEPOOL", "TYPE", "CAPACITY", "NODES"], plan, rows)
}

/// Each row names some nodes. The columns added here say how full they are and what they cost.
fn usage_table<'p>(
    identity: &[&str],
    plan: &Plan,
    rows: impl Iterator<Item = (Vec<String>, Vec<&'p PlannedNode>)>,
) -> String {
    let requested = plan.nodes.iter().flat_map(|node| node.requests.iter()).map(|(name, _)| &**name);
    let others: BTreeSet<_> = requested.filter(|name| ![keys::CPU, keys::MEMORY, keys::PODS].contains(name)).collect();
    let resources: Vec<_> = [keys::CPU, keys::MEMORY].into_iter().chain(others).collect();
    let titles: Vec<_> = resources.iter().map(|name| printable(name.to_uppercase())).collect();
    let usage: Vec<_> = ["PODS"].into_iter().chain(titles.iter().map(String::as_str)).chain(["$/HOUR"]).collect();
    let rows = rows.map(|(mut cells, nodes)| {
        cells.push(nodes.iter().map(|node| node.pods.len()).sum::<usize>().to_string());
        cells.extend(resources.iter().map(|resource| fullness(nodes.iter().copied(), resource)));
        cells.push(format!("{:.4}", cost_of(&nodes).dollars()));
        cells
    });
    table(&[identity, &usage].concat(), &[&["NODES"], &usage[..]].concat(), rows)
}

fn cost_of(nodes: &[&PlannedNode]) -> HourlyPrice {
    nodes.iter().map(|node| node.offering.price).sum()
}

/// The share of a resource that pods and DaemonSets request.
fn fullness<'p>(nodes: impl Iterator<Item = &'p PlannedNode>, resource: &str) -> String {
    let amount = |resources: &Resources| resources.get(resource) as f64;
    let (requested, allocatable) = nodes.fold((0.0, 0.0), |(requested, allocatable), node| {
        (requested + amount(&node.requests), allocatable + amount(&node.instance_type.allocatable))
    });
    if allocatable > 0.0 { format!("{:.0}%", 100.0 * requested / allocatable) } else { "-".into() }
}

fn unschedulable(groups: &[Unschedulable], most_reasons: usize) -> String {
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for group in groups {
        by_reason.entry(group.reason.to_string()).or_default().extend(&group.pods);
    }
    let mut by_reason: Vec<_> = by_reason.into_iter().collect();
    by_reason.sort_by_key(|(_, pods)| Reverse(pods.len()));
    let mut text = String::from("Unschedulable:\n");
    for (reason, pods) in by_reason.iter().take(most_reasons) {
        let names: Vec<_> = pods.iter().take(PODS_NAMED_PER_REASON).map(|pod| pod.meta.key().to_string()).collect();
        let rest = match pods.len() - names.len() {
            0 => String::new(),
            more => format!(" and {}", counted(more, "other")),
        };
        text += &format!("  {}{rest}\n    {}\n", printable(names.join(", ")), printable(reason.clone()));
    }
    if by_reason.len() > most_reasons {
        text += &format!(
            "  and pods with {}; -o wide lists all\n",
            counted(by_reason.len() - most_reasons, "other reason")
        );
    }
    text
}

fn summary(plan: &Plan, catalog: &Catalog) -> String {
    let on_new: usize = plan.nodes.iter().map(|node| node.pods.len()).sum();
    let on_existing: usize = plan.existing.iter().map(|placed| placed.pods.len()).sum();
    let left: usize = plan.unschedulable.iter().map(|group| group.pods.len()).sum();
    let mut lines = Vec::new();
    if plan.nodes.is_empty() {
        lines
            .push(if on_existing + left == 0 { "No pods are waiting for a node." } else { "No new nodes." }.to_owned());
    } else {
        let [cpu, memory] = [keys::CPU, keys::MEMORY].map(|resource| fullness(plan.nodes.iter(), resource));
        let (nodes, pods) = (counted(plan.nodes.len(), "new node"), counted(on_new, "pod"));
        lines.push(format!("{nodes} for {pods}, with {cpu} of the CPU and {memory} of the memory requested."));
    }
    if on_existing > 0 {
        let nodes = counted(plan.existing.len(), "existing node");
        lines.push(format!("{} placed on {nodes}.", counted(on_existing, "pod")));
    }
    if left > 0 {
        lines.push(format!("{} cannot be scheduled.", counted(left, "pod")));
    }
    if !plan.nodes.is_empty() {
        let (hourly, monthly) = (dollars(plan.cost.dollars(), 4), dollars(plan.cost.dollars_per_month(), 2));
        lines.push(format!("Cost: {hourly} an hour, {monthly} a month.{}", distance_from_bound(plan)));
        lines.extend(catalog.estimate_note.as_ref().map(|note| format!("Note: {}.", printable(note.clone()))));
    }
    lines.join("\n") + "\n"
}

fn distance_from_bound(plan: &Plan) -> String {
    if plan.cost <= plan.lower_bound {
        return " No plan costs less.".into();
    }
    if plan.lower_bound == HourlyPrice::ZERO {
        return String::new();
    }
    let above = 100.0 * (plan.cost.dollars() / plan.lower_bound.dollars() - 1.0);
    format!(" That is {above:.1}% above the lower bound of {} an hour.", dollars(plan.lower_bound.dollars(), 4))
}
