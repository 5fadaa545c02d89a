//! The stable forms of `tenon explain`. The text is written from these, so both say the same.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;
use tenon_control::Prospect;
use tenon_model::{HourlyPrice, Labels, Name, Resources, keys};
use tenon_planner::{NodeExplanation, Plan, PodExplanation, Purchase, Reason, Rejection, Whereabouts};

use crate::moves::Fate;
use crate::plan::named_nodes;
use crate::text::{counted, dollars};

/// As `tenon explain pod -o json` writes it. Fields may be added, never renamed.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodReport {
    pub(crate) pod: String,
    pub(crate) status: PodState,
    pub(crate) node: Option<String>,
    pub(crate) reason: String,
    pub(crate) requests: BTreeMap<String, String>,
    pub(crate) node_pools: Vec<PoolReason>,
    pub(crate) also_fits: Vec<String>,
    pub(crate) refused_by: Vec<NodesReason>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum PodState {
    Bound,
    FitsExistingNode,
    NeedsNewNode,
    Unschedulable,
    NotWaiting,
}

#[derive(Serialize)]
pub(crate) struct PoolReason {
    name: String,
    pub(crate) reason: String,
}

#[derive(Serialize)]
pub(crate) struct NodesReason {
    pub(crate) nodes: Vec<String>,
    pub(crate) reason: String,
}

impl PodReport {
    pub fn new(explanation: &PodExplanation, plan: &Plan) -> Self {
        let PodExplanation { pod, whereabouts, pools, takers, refusals } = explanation;
        let names = |names: &[Name]| names.iter().map(ToString::to_string).collect();
        let (status, node, reason) = match whereabouts {
            Whereabouts::Bound(node) => (PodState::Bound, Some(node.to_string()), why_bound(explanation).into()),
            Whereabouts::Existing(node) => {
                let reason = "that node has room for it and meets its rules, so nothing is bought for it";
                (PodState::FitsExistingNode, Some(node.to_string()), reason.into())
            }
            &Whereabouts::Planned(index) => {
                let (name, node) = named_nodes(plan).nth(index).expect("the explanation is of this plan");
                let machine = Machine::of(&node.labels, Some(node.offering.price));
                let reason = format!("it is {}, for {}", machine.describe(), counted(node.pods.len(), "pod"));
                (PodState::NeedsNewNode, Some(name), reason)
            }
            Whereabouts::Unschedulable(reason) => (PodState::Unschedulable, None, Reason::to_string(reason)),
            Whereabouts::NotWaiting => {
                let reason = "it has finished, is being deleted, or belongs to one particular node";
                (PodState::NotWaiting, None, reason.into())
            }
        };
        let requests = pod.shape.requests.iter().filter(|(name, _)| ***name != *keys::PODS);
        let pools = pools.iter().map(|own| PoolReason { name: own.pool.to_string(), reason: own.to_string() });
        let refusals =
            refusals.iter().map(|own| NodesReason { nodes: names(&own.nodes), reason: own.obstacle.to_string() });
        Self {
            pod: pod.meta.key().to_string(),
            status,
            node,
            reason,
            requests: requests.map(|(name, amount)| (name.to_string(), Resources::format(name, amount))).collect(),
            node_pools: pools.collect(),
            also_fits: names(takers),
            refused_by: refusals.collect(),
        }
    }
}

fn why_bound(PodExplanation { pod, .. }: &PodExplanation) -> &'static str {
    if pod.is_terminal() {
        "it has finished, and holds no room there"
    } else if pod.is_daemon() || pod.is_mirror() {
        "it is a DaemonSet or static pod, which comes and goes with its node"
    } else if pod.meta.is_deleting() {
        "it is being deleted, and holds its room until it is gone"
    } else {
        "it is there already, so Tenon plans nothing for it"
    }
}

/// As `tenon explain node -o json` writes it. Fields may be added, never renamed.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeReport {
    pub(crate) name: String,
    pub(crate) planned: bool,
    pub(crate) node_claim: Option<String>,
    #[serde(flatten)]
    pub(crate) machine: Machine,
    pub(crate) price_overlaid: bool,
    pub(crate) reason: String,
    /// The fullest first.
    pub(crate) resources: Vec<Usage>,
    pub(crate) pods: Vec<String>,
    pub(crate) runners_up: Vec<Machine>,
    pub(crate) ruled_out: Vec<RuledOut>,
    pub(crate) outside_node_pool: Option<OutsidePool>,
    /// `None` for a planned node.
    pub(crate) disruption: Option<Fate>,
}

/// What a node is bought as. Of an existing one, any part may be unknown.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Machine {
    pub(crate) node_pool: Option<String>,
    pub(crate) instance_type: Option<String>,
    pub(crate) zone: Option<String>,
    pub(crate) capacity_type: Option<String>,
    pub(crate) price_per_hour: Option<f64>,
}

#[derive(Serialize)]
pub(crate) struct Usage {
    pub(crate) name: String,
    pub(crate) requested: String,
    pub(crate) allocatable: String,
    pub(crate) percent: u32,
}

#[derive(Serialize)]
pub(crate) struct RuledOut {
    pub(crate) types: usize,
    pub(crate) closest: Machine,
    pub(crate) reason: String,
}

#[derive(Serialize)]
pub(crate) struct OutsidePool {
    #[serde(flatten)]
    pub(crate) machine: Machine,
    pub(crate) requirements: Vec<String>,
}

impl NodeReport {
    pub fn new(name: &str, node: &NodeExplanation, prospect: Option<&Prospect>) -> Self {
        let ruled_out = node.rejections.iter().map(|rejection| RuledOut {
            types: rejection.count,
            closest: Machine::from(&rejection.closest),
            reason: why_rejected(rejection),
        });
        let outside_node_pool = node.excluded.as_ref().map(|excluded| OutsidePool {
            machine: Machine::from(&excluded.candidate),
            requirements: excluded.requirements.iter().map(ToString::to_string).collect(),
        });
        Self {
            name: node.host.as_ref().map_or(name, |host| host.as_str()).to_owned(),
            planned: node.host.is_none(),
            node_claim: node.host.as_ref().and_then(|host| host.claim.as_deref()).map(str::to_owned),
            machine: Machine::of(&node.labels, node.price),
            price_overlaid: node.price_overlaid,
            reason: why_this_type(node),
            resources: usage(&node.requests, &node.allocatable),
            pods: node.pods.iter().map(|pod| pod.meta.key().to_string()).collect(),
            runners_up: node.runners_up.iter().map(Machine::from).collect(),
            ruled_out: ruled_out.collect(),
            outside_node_pool,
            disruption: prospect.map(Fate::from),
        }
    }
}

fn why_this_type(node: &NodeExplanation) -> String {
    if node.pods.is_empty() {
        return "it holds no pod that would need another node".into();
    }
    let Some(price) = node.price else {
        return "the catalog has no price for its type, zone and capacity type; give one that does with --catalog"
            .into();
    };
    let cheaper = node.runners_up.first().filter(|other| other.offering.price < price);
    match (cheaper, node.rejections.first()) {
        (Some(other), _) if node.host.is_none() && node.labels.get(keys::CAPACITY_TYPE) == Some("reserved") => {
            format!("reserved capacity is paid for already, so it comes before {}", other.instance_type)
        }
        (Some(other), _) => {
            let saving = dollars(price.saturating_sub(other.offering.price).dollars(), 4);
            format!("its pods alone would fit {}, {saving} less", Machine::from(other).describe())
        }
        (None, Some(binding)) => {
            let closest = Machine::from(&binding.closest).describe();
            format!("no cheaper type will do. The closest is {closest}; {}", why_rejected(binding))
        }
        (None, None) => "no NodePool offers anything cheaper".into(),
    }
}

fn why_rejected(Rejection { obstacle, pod, .. }: &Rejection) -> String {
    pod.as_ref().map_or_else(|| obstacle.of_load().to_string(), |pod| format!("pod {pod}: {obstacle}"))
}

fn usage(requests: &Resources, allocatable: &Resources) -> Vec<Usage> {
    let of = |(name, requested): (&Name, i64)| Usage {
        name: name.to_string(),
        requested: Resources::format(name, requested),
        allocatable: Resources::format(name, allocatable.get(name)),
        percent: (100.0 * requested as f64 / allocatable.get(name).max(1) as f64).round() as u32,
    };
    let mut usage: Vec<Usage> = requests.iter().filter(|&(_, amount)| amount > 0).map(of).collect();
    usage.sort_by_key(|usage| Reverse(usage.percent));
    usage
}

impl Machine {
    fn of(labels: &Labels, price: Option<HourlyPrice>) -> Self {
        let [node_pool, instance_type, zone, capacity_type] =
            [keys::NODE_POOL, keys::INSTANCE_TYPE, keys::ZONE, keys::CAPACITY_TYPE]
                .map(|key| labels.get(key).map(str::to_owned));
        Self { node_pool, instance_type, zone, capacity_type, price_per_hour: price.map(HourlyPrice::dollars) }
    }

    /// Such as `c6a.large (on-demand, us-east-1a, NodePool general) at $0.0765 an hour`.
    pub(crate) fn describe(&self) -> String {
        let pool = self.node_pool.as_ref().map_or_else(|| "in no NodePool".into(), |pool| format!("NodePool {pool}"));
        let details: Vec<&str> =
            [self.capacity_type.as_deref(), self.zone.as_deref(), Some(&pool)].into_iter().flatten().collect();
        let price = self.price_per_hour.map_or_else(String::new, |price| format!(" at {} an hour", dollars(price, 4)));
        format!("{} ({}){price}", self.instance_type.as_deref().unwrap_or("of unknown type"), details.join(", "))
    }
}

impl From<&Purchase> for Machine {
    fn from(Purchase { pool, instance_type, offering }: &Purchase) -> Self {
        Self {
            node_pool: Some(pool.to_string()),
            instance_type: Some(instance_type.to_string()),
            zone: Some(offering.zone().to_owned()),
            capacity_type: Some(offering.capacity_type.as_str().to_owned()),
            price_per_hour: Some(offering.price.dollars()),
        }
    }
}
