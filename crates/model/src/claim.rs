use jiff::{SignedDuration, Timestamp};

use crate::{ClassRef, Conditions, Lifetime, Meta, Name, Requirement, Resources, Taint, keys};

/// What a NodePool's template and a NodeClaim's spec have in common.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClaimSpec {
    pub class: ClassRef,
    pub requirements: Vec<Requirement>,
    pub taints: Vec<Taint>,
    pub startup_taints: Vec<Taint>,
    pub expire_after: Lifetime,
    pub termination_grace: Option<SignedDuration>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClaimStatus {
    pub provider_id: Option<Name>,
    pub image_id: Option<Name>,
    pub node_name: Option<Name>,
    pub capacity: Resources,
    pub allocatable: Resources,
    pub conditions: Conditions,
    pub last_pod_event: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeClaim {
    pub meta: Meta,
    pub spec: ClaimSpec,
    /// `spec.resources.requests`.
    pub requests: Resources,
    pub status: ClaimStatus,
}

impl NodeClaim {
    pub fn pool(&self) -> Option<&str> {
        self.meta.labels.get(keys::NODE_POOL)
    }

    pub fn is_launched(&self) -> bool {
        self.status.conditions.is_true("Launched")
    }

    pub fn is_registered(&self) -> bool {
        self.status.conditions.is_true("Registered")
    }

    pub fn is_initialized(&self) -> bool {
        self.status.conditions.is_true("Initialized")
    }
}
