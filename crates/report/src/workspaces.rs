//! The nodes of Kaito's objects.

use std::sync::Arc;

use serde::Serialize;
use tenon_model::{Catalog, CountBasis, HourlyPrice, Meta, NodePool, WorkspaceEstimate};
use tenon_planner::{Plan, PlannedNode};

use crate::text::{counted, dollars, lines, table};

const ALTERNATIVES_SHOWN: usize = 3;

/// A report with a `workspaces` field, if there are any. Fields may be added, never renamed.
#[derive(Serialize)]
pub struct WithWorkspaces<'a, R> {
    #[serde(flatten)]
    report: R,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    workspaces: Vec<WorkspaceReport<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WorkspaceReport<'a> {
    kind: &'static str,
    name: String,
    model: Option<&'a str>,
    instance_type: &'a str,
    replicas: u32,
    fits: bool,
    nodes: u32,
    new_nodes: usize,
    gpus: Option<u32>,
    /// By each replica.
    gpus_needed: Option<u32>,
    reason: String,
    cost_per_hour: Option<f64>,
    cost_per_month: Option<f64>,
    cheaper: Vec<AlternativeReport<'a>>,
    /// In place of `cheaper`, when there is no cost to compare with.
    fits_on: Vec<AlternativeReport<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AlternativeReport<'a> {
    instance_type: &'a str,
    nodes: u32,
    gpus: u32,
    cost_per_hour: f64,
    cost_per_month: f64,
}

impl<'a, R> WithWorkspaces<'a, R> {
    pub fn new(report: R, estimates: &'a [WorkspaceEstimate]) -> Self {
        Self { report, workspaces: estimates.iter().map(WorkspaceReport::new).collect() }
    }
}

impl<'a> WorkspaceReport<'a> {
    fn new(estimate: &'a WorkspaceEstimate) -> Self {
        let others = estimate.alternatives.iter().map(|other| AlternativeReport {
            instance_type: &other.instance_type,
            nodes: other.nodes,
            gpus: other.gpus,
            cost_per_hour: other.cost.dollars(),
            cost_per_month: other.cost.dollars_per_month(),
        });
        let (cheaper, fits_on) = others.partition(|_| estimate.cost_to_beat().is_some());
        Self {
            kind: estimate.kind,
            name: estimate.key.to_string(),
            model: estimate.model.as_deref(),
            instance_type: &estimate.instance_type.name,
            replicas: estimate.replicas,
            fits: estimate.fits(),
            nodes: estimate.nodes,
            new_nodes: estimate.claims.len(),
            gpus: estimate.gpus(),
            gpus_needed: if let CountBasis::Model { gpus, .. } = estimate.basis { Some(gpus) } else { None },
            reason: reason(estimate),
            cost_per_hour: estimate.cost().map(HourlyPrice::dollars),
            cost_per_month: estimate.cost().map(HourlyPrice::dollars_per_month),
            cheaper,
            fits_on,
        }
    }
}

/// Adds the nodes that Kaito would ask for. It names their type, so they raise the bound by their full price.
pub fn add_workspace_nodes(plan: &mut Plan, estimates: &[WorkspaceEstimate]) {
    for WorkspaceEstimate { instance_type, offering, claims, .. } in estimates {
        for claim in claims {
            let meta = Meta::named("", claim.pool().unwrap_or_default());
            let gpus = instance_type.allocatable.iter().filter(|(name, _)| name.ends_with("/gpu"));
            plan.cost += offering.price;
            plan.lower_bound += offering.price;
            plan.nodes.push(PlannedNode {
                pool: Arc::new(NodePool { meta, ..NodePool::default() }),
                instance_type: instance_type.clone(),
                offering: offering.clone(),
                labels: instance_type.labels.merged(&offering.labels).merged(&claim.meta.labels),
                pool_labels: claim.meta.labels.clone(),
                pods: Vec::new(),
                daemon_sets: Vec::new(),
                requests: gpus.map(|(name, count)| (name.clone(), count)).collect(),
                requirements: claim.spec.requirements.clone(),
                min_values_relaxed: false,
                price_overlaid: false,
                capacity_overlaid: false,
            });
        }
    }
}

fn reason(estimate: &WorkspaceEstimate) -> String {
    let each =
        if estimate.replicas == 1 { String::new() } else { format!(", for each of {} replicas", estimate.replicas) };
    match estimate.basis {
        CountBasis::Model { context, gpus } => {
            format!("the model needs {} at a context of {context} tokens{each}", counted(gpus as usize, "GPU"))
        }
        CountBasis::NoFit { context } => format!(
            "a context of {context} tokens leaves these GPUs no room for the model, so Kaito asks for no node; \
             lower max-model-len, or choose another type"
        ),
        CountBasis::Count => format!("the nodes are its resource.count{each}"),
        CountBasis::Status => "the nodes are its status.targetNodeCount".into(),
        CountBasis::Single => format!("this kind of work takes one node{each}"),
    }
}

fn monthly(cost: HourlyPrice) -> String {
    dollars(cost.dollars_per_month(), 2)
}

/// A row for each object, the reason for its nodes, and the types that would cost less. Unless `in_full`, a few.
pub fn workspaces_text(estimates: &[WorkspaceEstimate], in_full: bool) -> String {
    let unknown = || "unknown".to_owned();
    let rows = estimates.iter().map(|own| {
        vec![
            own.kind.to_owned(),
            own.key.to_string(),
            own.model.as_deref().unwrap_or("-").to_owned(),
            own.instance_type.name.to_string(),
            own.nodes.to_string(),
            own.gpus().map_or_else(unknown, |gpus| gpus.to_string()),
            own.cost().map_or_else(unknown, monthly),
        ]
    });
    let headings = ["KIND", "NAME", "MODEL", "TYPE", "NODES", "GPUS", "A MONTH"];
    let mut details = Vec::new();
    for own in estimates {
        let running = match own.nodes as usize - own.claims.len() {
            0 => String::new(),
            running => format!("; it already has {}", counted(running, "node")),
        };
        details.push(format!("{} {}: {}{running}.", own.kind, own.key, reason(own)));
        let shown = own.alternatives.iter().take(if in_full { usize::MAX } else { ALTERNATIVES_SHOWN });
        details.extend(shown.map(|other| {
            let (nodes, gpus) = (counted(other.nodes as usize, "node"), counted(other.gpus as usize, "GPU"));
            let saving = own.cost_to_beat().map(|cost| monthly(cost.saturating_sub(other.cost)));
            let saving = saving.map(|saving| format!(", which saves {saving}")).unwrap_or_default();
            format!("  It fits on {}: {nodes}, {gpus}, {} a month{saving}.", other.instance_type, monthly(other.cost))
        }));
    }
    table(&headings, &headings[4..], rows) + "\n" + &lines(details)
}

/// The cost of a plan that [`add_workspace_nodes`] has added to.
pub fn total_text(plan: &Plan, estimates: &[WorkspaceEstimate], catalog: &Catalog) -> String {
    let unpriced: usize = estimates.iter().filter(|own| own.price().is_none()).map(|own| own.claims.len()).sum();
    let nodes = counted(plan.nodes.len(), "new node");
    if unpriced > 0 && unpriced == plan.nodes.len() {
        return format!("In all: {nodes}, at a cost that the catalog does not give.\n");
    }
    let without = if unpriced > 0 { format!(", without the {unpriced} whose price is unknown") } else { String::new() };
    let (hourly, monthly) = (dollars(plan.cost.dollars(), 4), monthly(plan.cost));
    let total = format!("In all: {nodes}, {hourly} an hour, {monthly} a month{without}.");
    let is_noted_above = plan.nodes.len() > estimates.iter().map(|own| own.claims.len()).sum();
    let note = catalog.estimate_note.iter().filter(|_| !is_noted_above).map(|note| format!("Note: {note}."));
    lines(std::iter::once(total).chain(note))
}
