//! The nodes that exist or are on their way, as they will be once they are ready.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use tenon_model::{
    Labels, Node, NodeClaim, NodeSelectorTerm, PodShape, Resources, Snapshot, Taint, TaintEffect, Toleration, keys,
};

use crate::HostName;

const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";

pub struct Host {
    pub name: HostName,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub capacity: Resources,
    pub allocatable: Resources,
    pub is_initialized: bool,
    pub is_deleting: bool,
}

/// Initialized hosts first, then by name.
pub fn hosts(cluster: &Snapshot) -> Vec<Host> {
    let by_instance: FxHashMap<&str, &Arc<NodeClaim>> =
        cluster.claims.iter().filter_map(|claim| Some((claim.status.provider_id.as_deref()?, claim))).collect();
    let mut paired = FxHashSet::default();
    let mut hosts = Vec::new();
    for node in &cluster.nodes {
        let claim = node.provider_id.as_deref().and_then(|id| by_instance.get(id));
        paired.extend(claim.map(|claim| &claim.meta.name));
        hosts.push(match claim {
            Some(claim) if !claim.is_initialized() && !node.meta.labels.contains(keys::INITIALIZED) => {
                Host::in_flight(claim, Some(node))
            }
            None if node.meta.labels.contains(keys::REGISTERED) && !node.meta.labels.contains(keys::INITIALIZED) => {
                Host::booting(node, cluster)
            }
            _ => Host::running(node, claim.map(|claim| &***claim)),
        });
    }
    let unpaired = cluster.claims.iter().filter(|claim| !paired.contains(&claim.meta.name));
    hosts.extend(unpaired.map(|claim| Host::in_flight(claim, None)));
    hosts.sort_by(|a, b| (!a.is_initialized, a.name.as_str()).cmp(&(!b.is_initialized, b.name.as_str())));
    hosts
}

impl Host {
    fn running(node: &Node, claim: Option<&NodeClaim>) -> Self {
        let cordon = node.cordoned.then(|| Taint::new(CORDON_TAINT, "", TaintEffect::NoSchedule));
        Self {
            name: HostName { node: Some(node.meta.name.clone()), claim: claim.map(|claim| claim.meta.name.clone()) },
            labels: node.meta.labels.clone(),
            taints: node
                .taints
                .iter()
                .filter(|taint| *taint.key != *keys::RESERVED_TAINT)
                .cloned()
                .chain(cordon)
                .collect(),
            capacity: node.capacity.clone(),
            allocatable: node.allocatable.clone(),
            is_initialized: true,
            is_deleting: node.meta.is_deleting() || claim.is_some_and(|claim| claim.meta.is_deleting()),
        }
    }

    /// For a node whose claim is not known, its pool says which taints will pass.
    fn booting(node: &Node, cluster: &Snapshot) -> Self {
        let pool =
            cluster.pools.iter().find(|pool| node.meta.labels.get_name(keys::NODE_POOL) == Some(&pool.meta.name));
        let spec = pool.map(|pool| pool.template.spec.clone()).unwrap_or_default();
        let mut host = Self::in_flight(&NodeClaim { spec, ..NodeClaim::default() }, Some(node));
        host.name.claim = None;
        host
    }

    fn in_flight(claim: &NodeClaim, node: Option<&Node>) -> Self {
        let blank = Node::default();
        let mut host = Self::running(node.unwrap_or(&blank), Some(claim));
        host.name.node = node.map(|node| node.meta.name.clone());
        host.is_initialized = false;
        // An initialized claim whose node has gone is waiting to be collected.
        host.is_deleting |= node.is_none() && claim.is_initialized();
        if !host.labels.contains(keys::REGISTERED) {
            let hostname = Labels::from_iter([(keys::HOSTNAME, claim.meta.name.clone())]);
            host.labels = hostname.merged(&host.labels).merged(&claim.meta.labels);
            host.taints.extend(claim.spec.taints.iter().cloned());
        }
        host.labels = host.labels.merged(&Labels::from_iter([(keys::REGISTERED, "true"), (keys::INITIALIZED, "true")]));
        let passing = |taint: &Taint| {
            taint.is_ephemeral() || claim.spec.startup_taints.iter().any(|startup| startup.same_slot(taint))
        };
        host.taints.retain(|taint| !passing(taint));
        // A kubelet reports no devices until their plugin runs.
        for (reported, expected) in
            [(&mut host.capacity, &claim.status.capacity), (&mut host.allocatable, &claim.status.allocatable)]
        {
            for (name, amount) in expected.iter() {
                if reported.get(name) == 0 {
                    reported.set(name.clone(), amount);
                }
            }
        }
        host
    }

    pub fn is_tolerated(&self, tolerations: &[Toleration]) -> bool {
        self.taints.iter().all(|taint| lets_in(tolerations, taint))
    }

    pub fn is_selected(&self, shape: &PodShape) -> bool {
        shape.selects_node(self.name.as_str(), &self.labels)
    }

    /// True if there are no terms.
    pub fn matches_any(&self, terms: &[NodeSelectorTerm]) -> bool {
        terms.is_empty() || terms.iter().any(|term| term.matches(self.name.as_str(), &self.labels))
    }
}

/// Whether kube-scheduler lets a pod with these tolerations past the taint.
pub fn lets_in(tolerations: &[Toleration], taint: &Taint) -> bool {
    taint.effect == TaintEffect::PreferNoSchedule || tolerations.iter().any(|toleration| toleration.tolerates(taint))
}
