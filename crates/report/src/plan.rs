use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Serialize, Serializer};
use tenon_model::{Catalog, HourlyPrice, Labels, Pod, Resources, known_price};
use tenon_planner::{Placement, Plan, PlannedNode};

/// A plan as `tenon plan -o json` writes it. Fields may be added, never renamed.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PlanReport<'a> {
    nodes: Vec<NewNode<'a>>,
    existing: Vec<ExistingNode<'a>>,
    unschedulable: Vec<UnschedulablePod<'a>>,
    cost_per_hour: f64,
    lower_bound_per_hour: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    estimate_note: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NewNode<'a> {
    name: String,
    node_pool: &'a str,
    instance_type: &'a str,
    zone: &'a str,
    capacity_type: &'static str,
    /// Null for a Kaito node whose type the catalog lacks.
    price_per_hour: Option<f64>,
    #[serde(serialize_with = "labels")]
    labels: &'a Labels,
    #[serde(serialize_with = "quantities")]
    allocatable: &'a Resources,
    /// By its pods and DaemonSets together.
    #[serde(serialize_with = "quantities")]
    requested: &'a Resources,
    #[serde(serialize_with = "pod_names")]
    pods: &'a [Arc<Pod>],
}

#[derive(Serialize)]
pub(crate) struct ExistingNode<'a> {
    name: &'a str,
    #[serde(serialize_with = "pod_names")]
    pods: &'a [Arc<Pod>],
}

#[derive(Serialize)]
struct UnschedulablePod<'a> {
    pod: PodName<'a>,
    reason: Arc<str>,
}

struct PodName<'a>(&'a Pod);

impl Serialize for PodName<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{}/{}", self.0.meta.namespace, self.0.meta.name))
    }
}

impl<'a> PlanReport<'a> {
    pub fn new(plan: &'a Plan, catalog: &'a Catalog) -> Self {
        let existing = plan.existing.iter().map(ExistingNode::new);
        let unschedulable = plan.unschedulable.iter().flat_map(|group| {
            let reason: Arc<str> = group.reason.to_string().into();
            group.pods.iter().map(move |pod| UnschedulablePod { pod: PodName(pod), reason: reason.clone() })
        });
        Self {
            nodes: named_nodes(plan).map(|(name, node)| NewNode::new(name, node)).collect(),
            existing: existing.collect(),
            unschedulable: unschedulable.collect(),
            cost_per_hour: plan.cost.dollars(),
            lower_bound_per_hour: plan.lower_bound.dollars(),
            estimate_note: catalog.estimate_note.as_deref(),
        }
    }
}

impl<'a> ExistingNode<'a> {
    pub(crate) fn new(placed: &'a Placement) -> Self {
        Self { name: placed.host.as_str(), pods: &placed.pods }
    }
}

impl<'a> NewNode<'a> {
    pub(crate) fn new(name: String, node: &'a PlannedNode) -> Self {
        Self {
            name,
            node_pool: &node.pool.meta.name,
            instance_type: &node.instance_type.name,
            zone: node.offering.zone(),
            capacity_type: node.offering.capacity_type.as_str(),
            price_per_hour: known_price(&node.labels, node.offering.price).map(HourlyPrice::dollars),
            labels: &node.labels,
            allocatable: &node.instance_type.allocatable,
            requested: &node.requests,
            pods: &node.pods,
        }
    }
}

/// Names each new node after its NodePool, counting from 1.
pub fn named_nodes(plan: &Plan) -> impl Iterator<Item = (String, &PlannedNode)> {
    let mut counts = BTreeMap::<&str, usize>::new();
    plan.nodes.iter().map(move |node| {
        let count = counts.entry(&node.pool.meta.name).or_default();
        *count += 1;
        (format!("{}-{count}", node.pool.meta.name), node)
    })
}

fn labels<S: Serializer>(labels: &Labels, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(labels.iter())
}

fn quantities<S: Serializer>(resources: &Resources, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(resources.iter().map(|(name, amount)| (name, Resources::format(name, amount))))
}

fn pod_names<S: Serializer>(pods: &[Arc<Pod>], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(pods.iter().map(|pod| PodName(pod)))
}
