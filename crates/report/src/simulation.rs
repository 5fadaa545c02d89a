use serde::Serialize;
use tenon_model::{Catalog, HourlyPrice, NodeGroup, Timestamp, keys, known_price};
use tenon_sim::{Decision, Lease, Run, Sample, Series};

use crate::summary::{MODEL_NOTE, Waits, cost_of, seconds};

/// A simulation as `tenon simulate -o json` writes it. Fields may be added, never renamed.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SimulationReport<'a> {
    runs: Vec<RunReport<'a>>,
    duration_seconds: f64,
    events: Vec<EventReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    estimate_note: Option<&'a str>,
}

#[derive(Serialize)]
struct EventReport {
    at: f64,
    event: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RunReport<'a> {
    autoscaler: &'static str,
    name: &'a str,
    /// Whether the autoscaler is a model of another program, rather than Tenon's own controllers.
    model: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
    total_cost: f64,
    final_cost_per_hour: f64,
    evictions: u64,
    pending_at_end: i64,
    pods_started: usize,
    pods_starved: usize,
    pod_wait_seconds: Waits,
    #[serde(skip_serializing_if = "Option::is_none")]
    node_groups: Option<Vec<GroupReport<'a>>>,
    nodes: Vec<NodeReport<'a>>,
    /// Unlike `pending_at_end`, with DaemonSets' pods.
    pending_pods: Vec<PendingPod<'a>>,
    decisions: Vec<DecisionReport<'a>>,
    series: SeriesReport,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct GroupReport<'a> {
    name: &'a str,
    instance_type: &'a str,
    zone: Option<&'a str>,
    capacity_type: &'static str,
    price_per_hour: f64,
    min: u32,
    max: u32,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct NodeReport<'a> {
    name: &'a str,
    node_pool: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    node_group: Option<&'a str>,
    instance_type: Option<&'a str>,
    zone: Option<&'a str>,
    capacity_type: Option<&'a str>,
    /// Null for a Kaito node whose type the catalog lacks.
    price_per_hour: Option<f64>,
    launched_at: f64,
    terminated_at: Option<f64>,
}

#[derive(Serialize)]
struct PendingPod<'a> {
    pod: String,
    reason: Option<&'a str>,
}

#[derive(Serialize)]
struct DecisionReport<'a> {
    at: f64,
    action: &'static str,
    subject: &'a str,
    others: usize,
    reason: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SeriesReport {
    step_seconds: f64,
    cost_per_hour: Vec<f64>,
    nodes: Vec<f64>,
    running_pods: Vec<f64>,
    pending_pods: Vec<f64>,
    requested_cpus: Vec<f64>,
    allocatable_cpus: Vec<f64>,
    requested_memory_bytes: Vec<f64>,
    allocatable_memory_bytes: Vec<f64>,
}

impl<'a> SimulationReport<'a> {
    /// The runs are of one Scenario.
    pub fn new(runs: &'a [Run], catalog: &'a Catalog) -> Self {
        let stages = runs.iter().take(1).flat_map(|run| &run.stages);
        let events = stages.flat_map(|stage| {
            stage.actions.iter().map(|action| EventReport { at: seconds(stage.at), event: action.to_string() })
        });
        Self {
            runs: runs.iter().map(RunReport::new).collect(),
            duration_seconds: runs.first().map_or(0.0, |run| seconds(run.duration)),
            events: events.collect(),
            estimate_note: catalog.estimate_note.as_deref(),
        }
    }
}

impl<'a> RunReport<'a> {
    fn new(run: &'a Run) -> Self {
        let pending = run.pending.iter().flat_map(|(reason, pods)| {
            pods.iter().map(|pod| PendingPod { pod: pod.to_string(), reason: reason.as_deref() })
        });
        let decisions = run.decisions.iter().map(|Decision { at, verb, subject, others, reason }| DecisionReport {
            at: seconds(*at),
            action: verb.as_str(),
            subject,
            others: *others,
            reason,
        });
        Self {
            autoscaler: run.autoscaler(),
            name: &run.name,
            model: run.node_groups.is_some(),
            note: run.node_groups.is_some().then_some(MODEL_NOTE),
            total_cost: cost_of(run, &run.ledger.leases),
            final_cost_per_hour: run.ledger.gauge.cost.dollars(),
            evictions: run.ledger.evictions,
            pending_at_end: run.ledger.gauge.pending,
            pods_started: run.ledger.waits.len(),
            pods_starved: run.ledger.starved.len(),
            pod_wait_seconds: Waits::of(run),
            node_groups: run.node_groups.as_ref().map(|groups| groups.iter().map(GroupReport::new).collect()),
            nodes: run.ledger.leases.iter().map(|lease| NodeReport::new(lease, run.start)).collect(),
            pending_pods: pending.collect(),
            decisions: decisions.collect(),
            series: SeriesReport::new(&run.ledger.series),
        }
    }
}

impl<'a> GroupReport<'a> {
    fn new(group: &'a NodeGroup) -> Self {
        Self {
            name: &group.name,
            instance_type: group.instance_type(),
            zone: group.labels().get(keys::ZONE),
            capacity_type: group.offering.capacity_type.as_str(),
            price_per_hour: group.offering.price.dollars(),
            min: group.min,
            max: group.max,
        }
    }
}

impl<'a> NodeReport<'a> {
    fn new(lease: &'a Lease, start: Timestamp) -> Self {
        let since_start = |time: Timestamp| seconds(time.duration_since(start));
        Self {
            name: &lease.name,
            node_pool: lease.labels.get(keys::NODE_POOL),
            node_group: lease.labels.get(NodeGroup::LABEL),
            instance_type: lease.labels.get(keys::INSTANCE_TYPE),
            zone: lease.labels.get(keys::ZONE),
            capacity_type: lease.labels.get(keys::CAPACITY_TYPE),
            price_per_hour: known_price(&lease.labels, lease.price).map(HourlyPrice::dollars),
            launched_at: since_start(lease.launched),
            terminated_at: lease.terminated.map(since_start),
        }
    }
}

impl SeriesReport {
    fn new(series: &Series) -> Self {
        let column = |value: fn(&Sample) -> f64| {
            series.samples().iter().map(|sample| (value(sample) * 1e4).round() / 1e4).collect()
        };
        Self {
            step_seconds: seconds(series.step()),
            cost_per_hour: column(|own| own.cost),
            nodes: column(|own| own.machines),
            running_pods: column(|own| own.running),
            pending_pods: column(|own| own.most_pending as f64),
            requested_cpus: column(|own| own.requested[0] / 1000.0),
            allocatable_cpus: column(|own| own.allocatable[0] / 1000.0),
            requested_memory_bytes: column(|own| own.requested[1].round()),
            allocatable_memory_bytes: column(|own| own.allocatable[1].round()),
        }
    }
}
