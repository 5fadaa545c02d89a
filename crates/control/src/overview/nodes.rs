//! Every node, and every claim that has none yet, with its price and how full it is.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::str::FromStr;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use tenon_model::{HourlyPrice, Labels, Meta, Name, Node, NodeClaim, Resources, Timestamp, keys};

use super::{Listed, Selection, clipped};
use crate::Control;
use crate::disruption::Standings;
use crate::lifecycle::{INITIALIZED, LAUNCHED, REGISTERED};
use crate::placement::Host;
use crate::provision::{Listing, planned_offering};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub requested: i64,
    pub allocatable: i64,
}

impl Usage {
    /// `None` if there is nothing to fill.
    pub fn share(self) -> Option<f64> {
        (self.allocatable > 0).then(|| self.requested as f64 / self.allocatable as f64)
    }
}

/// What the pods that run on a node, or wait for it, request. CPU is in millicores, and memory in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fullness {
    pub cpu: Usage,
    pub memory: Usage,
    pub gpus: Usage,
    pub pods: Usage,
}

impl Fullness {
    pub(super) fn request(&mut self, requests: &Resources) {
        for (usage, amount) in self.parts().into_iter().zip(amounts(requests)) {
            usage.requested = usage.requested.saturating_add(amount);
        }
    }

    fn offer(&mut self, allocatable: &Resources) {
        self.parts().into_iter().zip(amounts(allocatable)).for_each(|(usage, amount)| usage.allocatable = amount);
    }

    fn add(&mut self, mut other: Self) {
        for (own, other) in self.parts().into_iter().zip(other.parts()) {
            own.requested = own.requested.saturating_add(other.requested);
            own.allocatable = own.allocatable.saturating_add(other.allocatable);
        }
    }

    fn parts(&mut self) -> [&mut Usage; 4] {
        [&mut self.cpu, &mut self.memory, &mut self.gpus, &mut self.pods]
    }

    /// A node is as full as its scarcest resource.
    fn greatest_share(mut self) -> f64 {
        self.parts().into_iter().filter_map(|usage| usage.share()).fold(0.0, f64::max)
    }
}

fn amounts(resources: &Resources) -> [i64; 4] {
    [resources.cpu(), resources.memory(), resources.gpus(), resources.get(keys::PODS)]
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeState {
    /// A claim without a machine.
    Launching,
    /// Its machine has yet to join, or to initialize.
    Starting,
    Ready,
    NotReady,
    Cordoned,
    /// A move has taken it, and may still give it back.
    Leaving,
    Draining,
}

impl NodeState {
    /// As it is serialized.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Launching => "launching",
            Self::Starting => "starting",
            Self::Ready => "ready",
            Self::NotReady => "not_ready",
            Self::Cordoned => "cordoned",
            Self::Leaving => "leaving",
            Self::Draining => "draining",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NodeOrder {
    /// Those that are not simply Ready first, and then the dearest.
    #[default]
    Price,
    Emptiest,
    Newest,
    Name,
}

impl NodeOrder {
    pub const ALL: [Self; 4] = [Self::Price, Self::Emptiest, Self::Newest, Self::Name];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Price => "price",
            Self::Emptiest => "emptiest",
            Self::Newest => "newest",
            Self::Name => "name",
        }
    }
}

impl FromStr for NodeOrder {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|order| order.as_str() == text);
        known.ok_or_else(|| format!("cannot sort by {text:?}: use {}", Self::ALL.map(Self::as_str).join(", ")))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeView {
    /// The node's, or the claim's while there is no node.
    pub name: Name,
    pub node_claim: Option<Name>,
    pub node_pool: Option<Name>,
    pub instance_type: Option<Name>,
    pub zone: Option<Name>,
    pub capacity_type: Option<Name>,
    /// `None` if the catalog does not list it.
    pub price_per_hour: Option<f64>,
    #[serde(flatten)]
    pub fullness: Fullness,
    pub state: NodeState,
    pub created: Option<Timestamp>,
    /// What it waits for, or why it is not being removed.
    pub note: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Totals {
    pub nodes: usize,
    /// The cost leaves these out.
    pub unpriced_nodes: usize,
    pub cost_per_hour: f64,
    #[serde(flatten)]
    pub fullness: Fullness,
    pub pending_pods: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolView {
    /// `None` gathers the nodes of no NodePool.
    pub name: Option<Name>,
    pub nodes: usize,
    pub unpriced_nodes: usize,
    pub cost_per_hour: f64,
    #[serde(flatten)]
    pub fullness: Fullness,
}

/// A node, a claim, or both.
struct Machine<'a> {
    /// The node's, if there is one.
    meta: &'a Meta,
    claim: Option<&'a NodeClaim>,
    /// What a claim is to be, until it has launched.
    planned: Option<Listing<'a>>,
    price: Option<HourlyPrice>,
    fullness: Fullness,
    state: NodeState,
}

impl<'a> Machine<'a> {
    fn label(&self, key: &str) -> Option<&'a Name> {
        let planned = self.planned.into_iter().flat_map(|(own, offering)| [&offering.labels, &own.labels]);
        let held = std::iter::once(&self.meta.labels).chain(self.claim.map(|claim| &claim.meta.labels));
        held.chain(planned).find_map(|labels: &'a Labels| labels.get_name(key))
    }

    fn created(&self) -> Option<Timestamp> {
        self.claim.and_then(|claim| claim.meta.created).or(self.meta.created)
    }
}

#[derive(Default)]
struct Sum {
    nodes: usize,
    unpriced: usize,
    cost: HourlyPrice,
    fullness: Fullness,
}

impl Sum {
    fn add(&mut self, machine: &Machine) {
        self.nodes += 1;
        self.unpriced += usize::from(machine.price.is_none());
        self.cost += machine.price.unwrap_or_default();
        self.fullness.add(machine.fullness);
    }
}

pub(super) struct Fleet<'a> {
    control: &'a Control,
    machines: Vec<Machine<'a>>,
}

impl Control {
    pub(super) fn fleet(&self, promised: &FxHashMap<&Host, Fullness>) -> Fleet<'_> {
        let promised_on = |host| promised.get(&host).copied().unwrap_or_default();
        let joined = self.cluster.all::<Node>().map(|node| self.joined_machine(node, promised_on(self.host_of(node))));
        let claims = self.cluster.all::<NodeClaim>().chain(self.provisioner.uncreated());
        let coming = claims
            .filter(|claim| self.cluster.nodes_at(claim.status.provider_id.as_deref()).next().is_none())
            .map(|claim| self.absent_machine(claim, promised_on(Host::Claim(claim.meta.name.clone()))));
        Fleet { control: self, machines: joined.chain(coming).collect() }
    }

    fn joined_machine<'a>(&'a self, node: &'a Node, mut fullness: Fullness) -> Machine<'a> {
        let claim = self.cluster.claim_of(node).map(|claim| &**claim);
        let pods = self.cluster.pods_on(&node.meta.name).filter(|pod| !pod.is_terminal());
        pods.for_each(|pod| fullness.request(&pod.shape.requests));
        fullness.offer(&node.allocatable);
        let state = match claim {
            _ if node.meta.is_deleting() => NodeState::Draining,
            Some(claim) if claim.meta.is_deleting() => NodeState::Draining,
            Some(claim) if self.cluster.is_claim_leaving(claim) => NodeState::Leaving,
            Some(claim) if !claim.is_initialized() => NodeState::Starting,
            _ if !node.is_ready() => NodeState::NotReady,
            _ if node.cordoned => NodeState::Cordoned,
            _ => NodeState::Ready,
        };
        let price = claim.and_then(|claim| self.claim_price(claim)).or_else(|| self.price_by_labels(&node.meta.labels));
        Machine { meta: &node.meta, claim, planned: None, price, fullness, state }
    }

    fn absent_machine<'a>(&'a self, claim: &'a NodeClaim, mut fullness: Fullness) -> Machine<'a> {
        let planned = planned_offering(self.market.listed(), claim).filter(|_| !claim.is_launched());
        fullness.offer(planned.map_or(&claim.status.allocatable, |(own, _)| &own.allocatable));
        let state = match (claim.meta.is_deleting(), claim.is_launched()) {
            (true, _) => NodeState::Draining,
            (false, true) => NodeState::Starting,
            (false, false) => NodeState::Launching,
        };
        Machine { meta: &claim.meta, claim: Some(claim), planned, price: self.claim_price(claim), fullness, state }
    }
}

impl Fleet<'_> {
    pub fn totals(&self) -> Totals {
        let mut sum = Sum::default();
        self.machines.iter().for_each(|machine| sum.add(machine));
        let Sum { nodes, unpriced, cost, fullness } = sum;
        Totals { nodes, unpriced_nodes: unpriced, cost_per_hour: cost.dollars(), fullness, pending_pods: 0 }
    }

    pub fn pools(&self) -> Listed<PoolView> {
        let mut sums: BTreeMap<Option<&Name>, Sum> = BTreeMap::new();
        self.machines.iter().for_each(|machine| sums.entry(machine.label(keys::NODE_POOL)).or_default().add(machine));
        let mut sums: Vec<_> = sums.into_iter().collect();
        sums.sort_by_key(|(_, sum)| Reverse(sum.cost));
        Listed::first_of(sums, |(name, Sum { nodes, unpriced, cost, fullness })| PoolView {
            name: name.cloned(),
            nodes,
            unpriced_nodes: unpriced,
            cost_per_hour: cost.dollars(),
            fullness,
        })
    }

    pub fn list(&self, selection: &Selection) -> Listed<NodeView> {
        let is_selected = |machine: &&Machine| {
            let labels = [keys::NODE_POOL, keys::INSTANCE_TYPE, keys::ZONE, keys::CAPACITY_TYPE];
            let labels = labels.into_iter().filter_map(|key| machine.label(key)).map(|value| &**value);
            let claim = machine.claim.map(|claim| &*claim.meta.name);
            selection.admits([&*machine.meta.name, machine.state.as_str()].into_iter().chain(claim).chain(labels))
        };
        let mut machines: Vec<&Machine> = self.machines.iter().filter(is_selected).collect();
        machines.sort_by_key(|machine| &machine.meta.name);
        match selection.order {
            NodeOrder::Price => machines.sort_by_key(|own| (own.state == NodeState::Ready, Reverse(own.price))),
            NodeOrder::Emptiest => {
                machines.sort_by(|a, b| a.fullness.greatest_share().total_cmp(&b.fullness.greatest_share()));
            }
            NodeOrder::Newest => machines.sort_by_key(|own| Reverse(own.created().unwrap_or(Timestamp::MAX))),
            NodeOrder::Name => {}
        }
        let mut standings = Standings::new(self.control);
        Listed::first_of(machines, |machine| {
            let label = |key| machine.label(key).cloned();
            let note = match (machine.claim, machine.state) {
                (Some(claim), NodeState::Launching | NodeState::Starting) => holdup(claim),
                (_, NodeState::Draining) => None,
                (claim, _) => standings.of(claim),
            };
            NodeView {
                name: machine.meta.name.clone(),
                node_claim: machine.claim.map(|claim| claim.meta.name.clone()),
                node_pool: label(keys::NODE_POOL),
                instance_type: label(keys::INSTANCE_TYPE),
                zone: label(keys::ZONE),
                capacity_type: label(keys::CAPACITY_TYPE),
                price_per_hour: machine.price.map(HourlyPrice::dollars),
                fullness: machine.fullness,
                state: machine.state,
                created: machine.created(),
                note: note.as_deref().map(clipped),
            }
        })
    }
}

/// What the claim's status says about the first stage that it has not passed.
fn holdup(claim: &NodeClaim) -> Option<String> {
    let conditions = &claim.status.conditions;
    let stage = [LAUNCHED, REGISTERED, INITIALIZED].into_iter().find(|stage| !conditions.is_true(stage))?;
    conditions.get(stage).map(|condition| condition.message.to_string()).filter(|message| !message.is_empty())
}
