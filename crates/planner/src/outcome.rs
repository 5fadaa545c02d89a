use std::sync::Arc;

use tenon_model::{
    DaemonSet, HourlyPrice, InstanceType, Labels, Name, NodePool, Offering, Pod, Requirement, Resources,
};

use crate::Reason;

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub nodes: Vec<PlannedNode>,
    /// Pods that fit on existing and in-flight nodes.
    pub existing: Vec<Placement>,
    pub unschedulable: Vec<Unschedulable>,
    /// The price of the new nodes.
    pub cost: HourlyPrice,
    /// No set of nodes that holds the pods of `nodes` has a lower price.
    pub lower_bound: HourlyPrice,
}

/// A node to buy.
#[derive(Clone, Debug)]
pub struct PlannedNode {
    pub pool: Arc<NodePool>,
    pub instance_type: Arc<InstanceType>,
    pub offering: Offering,
    /// Every label that the node will have, but for its hostname.
    pub labels: Labels,
    /// The labels that do not come from the machine: the template's, the custom keys', the pool's and the class's.
    pub pool_labels: Labels,
    pub pods: Vec<Arc<Pod>>,
    pub daemon_sets: Vec<Arc<DaemonSet>>,
    /// What its pods and DaemonSets request together.
    pub requests: Resources,
    /// A NodeClaim's requirements: any offering that meets them holds the pods, and none is cheaper than `offering`.
    /// Empty unless [`crate::Options::claim_requirements`] is set.
    pub requirements: Vec<Requirement>,
    /// Fewer instance types hold its pods than the pool's `minValues` ask for.
    pub min_values_relaxed: bool,
    /// A NodeOverlay changed `offering`'s price.
    pub price_overlaid: bool,
    /// A NodeOverlay added to `instance_type`'s resources.
    pub capacity_overlaid: bool,
}

/// An existing or in-flight node. At least one name is set.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct HostName {
    pub node: Option<Name>,
    pub claim: Option<Name>,
}

impl HostName {
    /// The node's name, or the claim's while there is no node.
    pub fn as_str(&self) -> &str {
        self.node.as_deref().or(self.claim.as_deref()).unwrap_or_default()
    }
}

#[derive(Clone, Debug)]
pub struct Placement {
    pub host: HostName,
    pub pods: Vec<Arc<Pod>>,
}

/// Pods that no node can be found for, all for the same reason.
#[derive(Clone, Debug)]
pub struct Unschedulable {
    pub pods: Vec<Arc<Pod>>,
    pub reason: Reason,
}
