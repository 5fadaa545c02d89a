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

/// The API through which a claim is read and written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ClaimApi {
    #[default]
    V1,
    V1Beta1,
    Machine,
}

impl ClaimApi {
    pub const fn api_version(self) -> &'static str {
        match self {
            Self::V1 => "karpenter.sh/v1",
            Self::V1Beta1 => "karpenter.sh/v1beta1",
            Self::Machine => "karpenter.sh/v1alpha5",
        }
    }

    pub const fn kind(self) -> &'static str {
        match self {
            Self::V1 | Self::V1Beta1 => "NodeClaim",
            Self::Machine => "Machine",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeClaim {
    pub meta: Meta,
    pub api: ClaimApi,
    pub spec: ClaimSpec,
    /// `spec.resources.requests`.
    pub requests: Resources,
    /// In bytes. The storage that a claim of Kaito's requests, which is then left out of `requests`.
    pub os_disk: Option<i64>,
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
