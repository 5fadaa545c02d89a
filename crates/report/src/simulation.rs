use serde::Serialize;
use tenon_model::{Catalog, SignedDuration, Timestamp, keys};
use tenon_sim::{Lease, Run};

/// A simulation as `tenon simulate -o json` writes it. Fields may be added, never renamed.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SimulationReport<'a> {
    runs: Vec<RunReport<'a>>,
    duration_seconds: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    estimate_note: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RunReport<'a> {
    name: &'a str,
    autoscaler: &'static str,
    total_cost: f64,
    final_cost_per_hour: f64,
    evictions: u64,
    pending_at_end: i64,
    pod_wait_seconds: Waits,
    nodes: Vec<NodeReport<'a>>,
    /// Unlike `pending_at_end`, with DaemonSets' pods.
    pending_pods: Vec<PendingPod<'a>>,
}

/// All zero if no pod started.
#[derive(Serialize)]
pub(crate) struct Waits {
    pub p50: f64,
    pub p99: f64,
    pub max: f64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct NodeReport<'a> {
    name: &'a str,
    node_pool: Option<&'a str>,
    instance_type: Option<&'a str>,
    zone: Option<&'a str>,
    capacity_type: Option<&'a str>,
    price_per_hour: f64,
    launched_at: f64,
    terminated_at: Option<f64>,
}

#[derive(Serialize)]
struct PendingPod<'a> {
    pod: String,
    reason: Option<&'a str>,
}

impl<'a> SimulationReport<'a> {
    pub fn new(runs: &'a [Run], catalog: &'a Catalog) -> Self {
        Self {
            runs: runs.iter().map(RunReport::new).collect(),
            duration_seconds: runs.first().map_or(0.0, |run| seconds(run.duration)),
            estimate_note: catalog.estimate_note.as_deref(),
        }
    }
}

impl<'a> RunReport<'a> {
    fn new(run: &'a Run) -> Self {
        let since_start = |time: Timestamp| seconds(time.duration_since(run.start));
        let node = |lease: &'a Lease| NodeReport {
            name: &lease.name,
            node_pool: lease.labels.get(keys::NODE_POOL),
            instance_type: lease.labels.get(keys::INSTANCE_TYPE),
            zone: lease.labels.get(keys::ZONE),
            capacity_type: lease.labels.get(keys::CAPACITY_TYPE),
            price_per_hour: lease.price.dollars(),
            launched_at: since_start(lease.launched),
            terminated_at: lease.terminated.map(since_start),
        };
        let pending = run.pending.iter().flat_map(|(reason, pods)| {
            pods.iter().map(|pod| PendingPod { pod: pod.to_string(), reason: reason.as_deref() })
        });
        Self {
            name: &run.name,
            autoscaler: "tenon",
            total_cost: cost_of(run, &run.ledger.leases),
            final_cost_per_hour: run.ledger.gauge.cost.dollars(),
            evictions: run.ledger.evictions,
            pending_at_end: run.ledger.gauge.pending,
            pod_wait_seconds: Waits::of(run),
            nodes: run.ledger.leases.iter().map(node).collect(),
            pending_pods: pending.collect(),
        }
    }
}

impl Waits {
    pub fn of(run: &Run) -> Self {
        let mut waits = run.ledger.waits.clone();
        waits.sort_unstable();
        let percentile = |percent: usize| {
            let rank = (waits.len() * percent).div_ceil(100);
            waits.get(rank.saturating_sub(1)).copied().map_or(0.0, seconds)
        };
        Self { p50: percentile(50), p99: percentile(99), max: percentile(100) }
    }
}

/// What some of a run's machines cost, in dollars.
pub(crate) fn cost_of<'a>(run: &Run, leases: impl IntoIterator<Item = &'a Lease>) -> f64 {
    leases.into_iter().map(|lease| lease.cost_until(run.start + run.duration)).sum::<i128>() as f64 / 1e9
}

fn seconds(duration: SignedDuration) -> f64 {
    duration.as_millis() as f64 / 1000.0
}
