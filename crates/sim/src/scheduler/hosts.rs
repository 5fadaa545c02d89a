//! Nodes as the scheduler sees them: their room, and which pods their labels and taints admit.

use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use tenon_model::{
    HostPort, Labels, Name, Node, NodeSelectorTerm, PodShape, Resources, Taint, TaintEffect, Toleration, Weighted, keys,
};

use super::matching::{self, is_barrier, is_tolerated};

pub(super) const CPU: usize = 0;
pub(super) const MEMORY: usize = 1;
/// What scoring assumes of a pod that requests no CPU or no memory.
const TOKEN_REQUESTS: [i64; 2] = [100, 200 << 20];
const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";

/// A node's slot, which another node may take once it is gone.
pub(crate) type HostId = usize;
/// One value of a topology key.
pub(super) type Domain = usize;

type Interned<T> = IndexSet<T, FxBuildHasher>;

pub(super) struct Host {
    pub name: Name,
    pub labels: Labels,
    /// A cordon counts as one. Tenon's reservation is apart, since pods of one shape differ in tolerating it.
    taints: Vec<Taint>,
    pub reservation: Option<Taint>,
    /// These two are indexed like [`Hosts::resources`], and may be shorter.
    pub allocatable: Vec<i64>,
    pub requested: Vec<i64>,
    /// CPU and memory, with [`TOKEN_REQUESTS`].
    pub scored: [i64; 2],
    pub ports: Vec<HostPort>,
    /// [`Hosts::epoch`] when its labels or taints last changed.
    changed: u64,
}

/// A pod's requests, by index of resource.
pub(super) struct Demand {
    amounts: Vec<(usize, i64)>,
    /// CPU and memory.
    pub basic: [i64; 2],
    /// CPU and memory, with [`TOKEN_REQUESTS`].
    pub scored: [i64; 2],
}

/// What a node's labels and taints mean to a pod.
#[derive(Clone, Copy, Default)]
pub(super) struct Welcome {
    pub selected: bool,
    pub tolerated: bool,
    /// The node is not reserved, or the pod's own tolerations cover that.
    pub unreserved: bool,
    pub soft_taints: i64,
    pub preference: i64,
}

/// The parts of a shape that decide its [`Welcome`]. Most workloads share them.
#[derive(PartialEq, Eq, Hash)]
struct NodeRules(Labels, Vec<NodeSelectorTerm>, Vec<Weighted<NodeSelectorTerm>>, Vec<Toleration>);

struct Welcomes {
    shape: Arc<PodShape>,
    by_host: Vec<Welcome>,
    epoch: u64,
}

#[derive(Default)]
struct Topology {
    values: Interned<Name>,
    by_host: Vec<Option<Domain>>,
}

pub(super) struct Hosts {
    slots: Vec<Option<Host>>,
    vacant: Vec<HostId>,
    by_name: FxHashMap<Name, HostId>,
    resources: Interned<Name>,
    rules: Interned<NodeRules>,
    welcomes: Vec<Welcomes>,
    keys: Interned<Name>,
    topologies: Vec<Topology>,
    epoch: u64,
}

impl Default for Hosts {
    fn default() -> Self {
        Self {
            slots: Vec::new(),
            vacant: Vec::new(),
            by_name: FxHashMap::default(),
            resources: [keys::CPU, keys::MEMORY].into_iter().map(Name::from).collect(),
            rules: Interned::default(),
            welcomes: Vec::new(),
            keys: Interned::default(),
            topologies: Vec::new(),
            epoch: 0,
        }
    }
}

impl Hosts {
    pub fn find(&self, name: &str) -> Option<HostId> {
        self.by_name.get(name).copied()
    }

    pub fn get(&self, id: HostId) -> Option<&Host> {
        self.slots.get(id)?.as_ref()
    }

    pub fn count(&self) -> usize {
        self.by_name.len()
    }

    /// Every host's id is below this.
    pub fn slot_count(&self) -> usize {
        self.slots.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (HostId, &Host)> {
        self.slots.iter().enumerate().filter_map(|(id, slot)| Some((id, slot.as_ref()?)))
    }

    pub fn set(&mut self, node: &Node) -> HostId {
        self.epoch += 1;
        let id = self.find(&node.meta.name).or_else(|| self.vacant.pop()).unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        });
        self.by_name.insert(node.meta.name.clone(), id);
        let is_reservation = |taint: &Taint| *taint.key == *keys::RESERVED_TAINT && is_barrier(taint);
        let cordon = node.cordoned.then(|| Taint::new(CORDON_TAINT, "", TaintEffect::NoSchedule));
        let (requested, scored, ports) =
            self.slots[id].take().map(|old| (old.requested, old.scored, old.ports)).unwrap_or_default();
        let mut allocatable = vec![0; 2];
        self.demand(&node.allocatable).add_to(&mut allocatable, 1);
        let host = Host {
            name: node.meta.name.clone(),
            labels: matching::labels_of(node),
            taints: node.taints.iter().filter(|taint| !is_reservation(taint)).cloned().chain(cordon).collect(),
            reservation: node.taints.iter().find(|taint| is_reservation(taint)).cloned(),
            allocatable,
            requested,
            scored,
            ports,
            changed: self.epoch,
        };
        for (key, topology) in self.keys.iter().zip(&mut self.topologies) {
            topology.place(id, host.labels.get_name(key));
        }
        self.slots[id] = Some(host);
        id
    }

    pub fn remove(&mut self, id: HostId) {
        if let Some(host) = self.slots[id].take() {
            self.by_name.remove(&host.name);
            self.vacant.push(id);
        }
    }

    pub fn demand(&mut self, requests: &Resources) -> Demand {
        let wanted = requests.iter().filter(|(_, amount)| *amount > 0);
        let amounts = wanted.map(|(name, amount)| (self.resources.insert_full(name.clone()).0, amount)).collect();
        let basic = [requests.cpu(), requests.memory()];
        let scored = [CPU, MEMORY].map(|index| if basic[index] > 0 { basic[index] } else { TOKEN_REQUESTS[index] });
        Demand { amounts, basic, scored }
    }

    /// Charges a pod to the host, or with a `sign` of -1 refunds it.
    pub fn charge(&mut self, id: HostId, demand: &Demand, ports: &[HostPort], sign: i64) {
        let Some(host) = &mut self.slots[id] else { return };
        demand.add_to(&mut host.requested, sign);
        for (own, amount) in host.scored.iter_mut().zip(demand.scored) {
            *own = own.saturating_add(sign * amount);
        }
        for port in ports {
            if sign > 0 {
                host.ports.push(port.clone());
            } else if let Some(index) = host.ports.iter().position(|own| own == port) {
                host.ports.swap_remove(index);
            }
        }
    }

    /// An index for [`Hosts::welcomes`].
    pub fn rules_of(&mut self, shape: &Arc<PodShape>) -> usize {
        let PodShape { node_selector, node_affinity, preferred_node_affinity, tolerations, .. } = (**shape).clone();
        let (index, new) =
            self.rules.insert_full(NodeRules(node_selector, node_affinity, preferred_node_affinity, tolerations));
        if new {
            self.welcomes.push(Welcomes { shape: shape.clone(), by_host: Vec::new(), epoch: 0 });
        }
        index
    }

    /// Brings [`Hosts::welcomes`] up to date.
    pub fn refresh(&mut self, rules: usize) {
        let welcomes = &mut self.welcomes[rules];
        if welcomes.epoch == self.epoch {
            return;
        }
        welcomes.by_host.resize(self.slots.len(), Welcome::default());
        for (welcome, slot) in welcomes.by_host.iter_mut().zip(&self.slots) {
            if let Some(host) = slot.as_ref().filter(|host| host.changed > welcomes.epoch) {
                *welcome = host.welcome(&welcomes.shape);
            }
        }
        welcomes.epoch = self.epoch;
    }

    /// By host.
    pub fn welcomes(&self, rules: usize) -> &[Welcome] {
        &self.welcomes[rules].by_host
    }

    /// An index for [`Hosts::domain`].
    pub fn topology_of(&mut self, key: &Name) -> usize {
        let (index, new) = self.keys.insert_full(key.clone());
        if new {
            let mut topology = Topology::default();
            self.iter().for_each(|(id, host)| topology.place(id, host.labels.get_name(key)));
            self.topologies.push(topology);
        }
        index
    }

    pub fn domain(&self, topology: usize, host: HostId) -> Option<Domain> {
        self.topologies[topology].by_host[host]
    }
}

impl Topology {
    fn place(&mut self, host: HostId, value: Option<&Name>) {
        self.by_host.resize(self.by_host.len().max(host + 1), None);
        self.by_host[host] = value.map(|value| self.values.insert_full(value.clone()).0);
    }
}

impl Demand {
    fn add_to(&self, totals: &mut Vec<i64>, sign: i64) {
        for &(index, amount) in &self.amounts {
            totals.resize(totals.len().max(index + 1), 0);
            totals[index] = totals[index].saturating_add(sign * amount);
        }
    }
}

impl Host {
    pub fn used(&self, resource: usize) -> i64 {
        self.requested.get(resource).copied().unwrap_or(0)
    }

    pub fn has_room_for(&self, demand: &Demand) -> bool {
        let left = |index: usize| self.allocatable.get(index).copied().unwrap_or(0).saturating_sub(self.used(index));
        demand.amounts.iter().all(|&(index, amount)| amount <= left(index))
    }

    fn welcome(&self, shape: &PodShape) -> Welcome {
        let untolerated = || self.taints.iter().filter(|taint| !is_tolerated(taint, &shape.tolerations));
        let preferred = shape.preferred_node_affinity.iter();
        let preferred = preferred.filter(|own| matching::term_admits(&own.term, &self.name, &self.labels));
        Welcome {
            selected: matching::wants_node(shape, &self.name, &self.labels),
            tolerated: !untolerated().any(is_barrier),
            unreserved: self.reservation.as_ref().is_none_or(|taint| is_tolerated(taint, &shape.tolerations)),
            soft_taints: untolerated().filter(|taint| !is_barrier(taint)).count() as i64,
            preference: preferred.map(|own| i64::from(own.weight)).sum(),
        }
    }
}
