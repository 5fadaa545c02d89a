use crate::explain::{Machine, NodeReport, PodReport, PodState};
use crate::text::{counted, lines, some_of, table};

const MACHINE: [&str; 5] = ["TYPE", "CAPACITY", "ZONE", "NODEPOOL", "$/HOUR"];

/// A pod's explanation for people to read.
pub fn pod_text(report: &PodReport) -> String {
    let PodReport { pod, reason, node_pools, also_fits, refused_by, .. } = report;
    let node = report.node.as_deref().unwrap_or_default();
    let mut head = vec![match report.status {
        PodState::Bound => format!("Pod {pod} is bound to node {node}: {reason}."),
        PodState::FitsExistingNode => format!("Pod {pod} would go to node {node}: {reason}."),
        PodState::NeedsNewNode => format!("Pod {pod} would go to the new node {node}: {reason}."),
        PodState::Unschedulable if node_pools.is_empty() => format!("Pod {pod} cannot be scheduled: {reason}."),
        PodState::Unschedulable => format!("Pod {pod} cannot be scheduled."),
        PodState::NotWaiting => format!("Pod {pod} is not waiting for a node: {reason}."),
    }];
    let requests: Vec<String> = report.requests.iter().map(|(name, amount)| format!("{name} {amount}")).collect();
    head.push(format!("Requests: {}.", if requests.is_empty() { "none".into() } else { requests.join(", ") }));

    let mut parts = vec![lines(head)];
    if !node_pools.is_empty() {
        let title =
            if node.is_empty() { "No NodePool can add a node for it:" } else { "NodePools that cannot take it:" };
        parts.push(section(title, node_pools.iter().map(|pool| pool.reason.clone())));
    }
    if !refused_by.is_empty() {
        let rows = refused_by.iter().map(|own| format!("{}: {}", some_of(&own.nodes), own.reason));
        parts.push(section("Existing nodes that do not take it:", rows));
    }
    if !also_fits.is_empty() {
        parts.push(lines([format!("It would also fit on {}.", some_of(also_fits))]));
    }
    if !node.is_empty() {
        parts.push(lines([format!(
            "For that node's type and price, run `tenon explain node {node}` on the same input."
        )]));
    }
    parts.join("\n")
}

/// A node's explanation for people to read.
pub fn node_text(report: &NodeReport) -> String {
    let mut parts = vec![node_head(report)];
    if !report.resources.is_empty() {
        let rows = report.resources.iter().map(|own| {
            vec![own.name.clone(), own.requested.clone(), own.allocatable.clone(), format!("{}%", own.percent)]
        });
        let headings = ["RESOURCE", "REQUESTED", "ALLOCATABLE", "FULL"];
        parts.push(table(&headings, &headings[1..], rows));
    }
    if !report.runners_up.is_empty() {
        let rows = report.runners_up.iter().map(|other| {
            let prices = other.price_per_hour.zip(report.machine.price_per_hour).filter(|&(_, own)| own > 0.0);
            let change =
                prices.map_or_else(|| "-".into(), |(other, own)| format!("{:+.1}%", 100.0 * (other / own - 1.0)));
            [cells(other), vec![change]].concat()
        });
        let rows = table(&[&MACHINE[..], &["CHANGE"]].concat(), &["$/HOUR", "CHANGE"], rows);
        parts.push(format!("Runners-up, which also hold its pods:\n{rows}"));
    }
    if !report.ruled_out.is_empty() {
        let rows = report.ruled_out.iter().flat_map(|own| {
            let others =
                if own.types > 1 { format!(", and {}", counted(own.types - 1, "other")) } else { String::new() };
            [format!("{}{others}:", own.closest.describe()), format!("  {}", own.reason)]
        });
        parts.push(section("Cheaper types that were ruled out:", rows));
    }
    if let Some(outside) = &report.outside_node_pool {
        parts.push(lines([format!(
            "{} is large enough too, but the NodePool requires {}.",
            outside.machine.describe(),
            outside.requirements.join(" and ")
        )]));
    }
    parts.join("\n")
}

fn node_head(report: &NodeReport) -> String {
    let NodeReport { name, reason, pods, .. } = report;
    let subject = match &report.node_claim {
        _ if report.planned => format!("New node {name}"),
        Some(claim) if claim == name => format!("NodeClaim {name}"),
        Some(claim) => format!("Node {name} (NodeClaim {claim})"),
        None => format!("Node {name}"),
    };
    let overlay = if report.price_overlaid { ", as set by a NodeOverlay" } else { "" };
    let mut head = vec![format!("{subject} is {}{overlay}.", report.machine.describe())];
    head.extend((!pods.is_empty()).then(|| format!("It holds {}: {}.", counted(pods.len(), "pod"), some_of(pods))));
    head.push(format!("Type and price: {reason}."));
    head.extend(report.disruption.as_ref().map(|fate| match fate.stays {
        true => format!("Why it is still there: {}.", fate.reason),
        false => format!("Tenon would remove it now: {}.", fate.reason),
    }));
    lines(head)
}

fn cells(machine: &Machine) -> Vec<String> {
    let Machine { node_pool, instance_type, zone, capacity_type, price_per_hour } = machine;
    let price = price_per_hour.map(|price| format!("{price:.4}"));
    [instance_type, capacity_type, zone, node_pool, &price].map(|cell| cell.clone().unwrap_or_default()).into()
}

fn section(title: &str, rows: impl Iterator<Item = String>) -> String {
    format!("{title}\n{}", lines(rows.map(|row| format!("  {row}"))))
}
