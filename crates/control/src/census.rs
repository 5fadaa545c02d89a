//! The cluster at one moment, for gauges. It shares the objects, so it is quick to take and small to hold.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{HourlyPrice, Kind, Name, Node, NodeClaim, NodePool, Pod, keys};

use crate::Control;
use crate::facts::Runs;
use crate::overview::Waiting;

#[derive(Default)]
pub struct Census {
    /// Nodes, and launched claims that have none.
    pub machines: usize,
    pub waiting: Vec<Waiting>,
    /// Of the launched claims, by pool and capacity type.
    pub cost: BTreeMap<(Name, Name), HourlyPrice>,
    /// Launched claims whose offering the catalog does not list.
    pub unpriced: usize,
    /// In the order of [`crate::DisruptionReason::ALL`].
    pub eligible: [usize; 3],
    pub runs: BTreeMap<&'static str, Runs>,

    // These are empty without `Settings::observes_state`.
    pub pools: Vec<PoolCensus>,
    pub claims: Vec<Arc<NodeClaim>>,
    /// In order of name, each with whether it is the provider's.
    pub nodes: Vec<(Arc<Node>, bool)>,
    pub pods: Vec<Arc<Pod>>,
}

pub struct PoolCensus {
    pub pool: Arc<NodePool>,
    /// In the order of [`crate::DisruptionReason::ALL`].
    pub allowed_disruptions: [u32; 3],
}

impl Control {
    /// `None` unless the controllers are at work.
    pub fn census(&self) -> Option<Census> {
        let mut census = (self.synced && self.is_acting()).then(|| Census {
            machines: self.cluster.store.count(Kind::Node),
            waiting: self.pods_waiting(),
            eligible: self.disruptor.eligible(),
            runs: self.recorder.as_ref().map(|recorder| recorder.runs.clone()).unwrap_or_default(),
            ..Census::default()
        })?;
        let claims = || self.cluster.all::<NodeClaim>().filter(|claim| self.settings.serves(claim));
        for claim in claims().filter(|claim| claim.is_launched()) {
            census.machines += usize::from(self.cluster.nodes_at(claim.status.provider_id.as_deref()).next().is_none());
            let label = |key| claim.meta.labels.get_name(key).cloned().unwrap_or_default();
            match self.claim_price(claim) {
                Some(price) => {
                    *census.cost.entry((label(keys::NODE_POOL), label(keys::CAPACITY_TYPE))).or_default() += price
                }
                None => census.unpriced += 1,
            }
        }
        if self.settings.observes_state {
            let pools = self.cluster.all().filter(|pool| self.observes_pool(pool));
            let count = |pool: &Arc<NodePool>| PoolCensus {
                pool: pool.clone(),
                allowed_disruptions: self.allowed_disruptions(pool),
            };
            census.pools = pools.map(count).collect();
            census.claims = claims().cloned().collect();
            let nodes = self.cluster.all().filter(|node| self.observes_node(node));
            census.nodes = nodes.map(|node| (node.clone(), self.settings.manages(&node.meta.labels))).collect();
            if !self.settings.kaito_only {
                census.pods.reserve_exact(self.cluster.store.count(Kind::Pod));
                census.pods.extend(self.cluster.all().cloned());
            }
        }
        Some(census)
    }

    /// Whether the cluster is this process's to change, and so to report on.
    pub fn is_acting(&self) -> bool {
        !self.standing_by && !self.settings.shadow
    }

    /// Whether every kind has been listed, and none is being listed again.
    pub fn is_current(&self) -> bool {
        self.cluster.store.is_current()
    }

    /// What the Karpenter next door looks after is its to report.
    pub(crate) fn observes_node(&self, node: &Arc<Node>) -> bool {
        !self.settings.kaito_only || self.settings.manages(&node.meta.labels)
    }

    pub(crate) fn observes_pool(&self, pool: &Arc<NodePool>) -> bool {
        !self.settings.kaito_only && self.settings.serves_pool(pool)
    }
}
