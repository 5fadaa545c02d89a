//! What Kaito's objects come to in nodes and money.

use std::sync::Arc;

use crate::{HourlyPrice, InstanceType, Labels, Name, NodeClaim, ObjectKey, Offering};

/// Marks an offering that stands in for a type that the catalog does not sell. Its price of zero means nothing.
pub const UNPRICED: &str = "tenon.dev/unpriced";

/// The price of a node or an offering with these labels, unless it is a stand-in's.
pub fn known_price(labels: &Labels, price: HourlyPrice) -> Option<HourlyPrice> {
    (!labels.contains(UNPRICED)).then_some(price)
}

/// The nodes of one Workspace, RAGEngine or InferenceSet.
#[derive(Clone, Debug)]
pub struct WorkspaceEstimate {
    pub kind: &'static str,
    pub key: ObjectKey,
    pub model: Option<Name>,
    pub instance_type: Arc<InstanceType>,
    pub offering: Offering,
    pub replicas: u32,
    /// Of all replicas together, running ones included.
    pub nodes: u32,
    pub gpus_per_node: Option<u32>,
    pub basis: CountBasis,
    /// What Kaito would create: a claim for each node that is not there yet.
    pub claims: Vec<NodeClaim>,
    /// Cheapest first: the types that cost less than [`Self::cost_to_beat`], or without one, all that the model fits.
    pub alternatives: Vec<Alternative>,
}

/// Where the number of nodes for each replica comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CountBasis {
    /// Kaito's estimate of the GPUs that the model needs.
    Model { context: u32, gpus: u32 },
    /// The context leaves the type's GPUs no room for the model, so Kaito asks for no node.
    NoFit { context: u32 },
    /// `resource.count`.
    Count,
    /// `status.targetNodeCount`, which Kaito never changes.
    Status,
    /// Tuning and RAGEngines take one node.
    Single,
}

/// Another instance type that holds the same replicas.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Alternative {
    pub instance_type: Name,
    pub nodes: u32,
    pub gpus: u32,
    /// Of all its nodes.
    pub cost: HourlyPrice,
}

impl WorkspaceEstimate {
    /// Of one node.
    pub fn price(&self) -> Option<HourlyPrice> {
        known_price(&self.offering.labels, self.offering.price)
    }

    pub fn cost(&self) -> Option<HourlyPrice> {
        self.price().map(|price| price.times(self.nodes))
    }

    pub fn cost_to_beat(&self) -> Option<HourlyPrice> {
        self.cost().filter(|_| self.fits())
    }

    pub fn gpus(&self) -> Option<u32> {
        self.gpus_per_node.map(|each| each.saturating_mul(self.nodes))
    }

    pub fn fits(&self) -> bool {
        !matches!(self.basis, CountBasis::NoFit { .. })
    }
}
