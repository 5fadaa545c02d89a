//! What the controllers ask of a cloud, and what it answers.

use std::sync::Arc;

use tenon_model::{Catalog, Labels, Name, NodeClaim, NodeClass, Resources};

#[derive(Clone, Debug)]
pub enum CloudRequest {
    /// Idempotent: the claim's UID is the token, and a repeat returns the same instance.
    /// Between equal prices, take the offering that [`crate::PLANNED_OFFERING`] names.
    ///
    /// `class` is always of the provider's own kind. A claim of Kaito's may name another kind, or none: it gets the
    /// provider's class of the same name (`default` for a Machine). If that does not exist, `class` is a stand-in with
    /// that name, an empty `meta.uid`, no conditions and the spec `{}`: launch with defaults, or fail with a remedy.
    /// `tenon_model::kaito` gives the disk size and image family. Report no capacity, no quota and an unknown type as
    /// `InsufficientCapacity`; Kaito's claim is then kept, and launched again later under the same UID.
    Launch { claim: Arc<NodeClaim>, class: Arc<NodeClass> },
    /// Idempotent: answered with `Terminating` until the instance is `Gone`.
    Terminate { provider_id: Name },
    /// Finds the instance that a launch for this claim made, without making one: `Launched`, or `Gone` if there is none.
    Find { claim: Arc<NodeClaim> },
    /// Lists the instances that were launched for this cluster's claims, whether or not those still exist.
    /// Under [`crate::Settings::kaito_only`], only those that Tenon launched: what is listed may be terminated.
    List,
}

#[derive(Clone, Debug)]
pub enum CloudReply {
    Launched(Instance),
    Terminating,
    Gone,
    /// Provider IDs.
    Listed(Vec<Name>),
    Failed(CloudError),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    pub provider_id: Name,
    pub image_id: Option<Name>,
    pub labels: Labels,
    pub annotations: Labels,
    pub capacity: Resources,
    pub allocatable: Resources,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CloudError {
    InsufficientCapacity(String),
    /// Worth retrying. The request may have taken effect.
    Other {
        reason: Name,
        message: String,
    },
}

#[derive(Clone, Debug)]
pub enum CloudEvent {
    /// What is on sale. Nothing is planned before the first one.
    Catalog(Arc<Catalog>),
    /// The cloud is about to take this instance back.
    Interruption { provider_id: Name },
    /// The provider has come across an instance of this cluster that no claim names, so it is time to `List`.
    StrayInstance,
    /// The instance is no longer what its node class would launch, or with no reason, it is again. The reason, such as
    /// `AMIDrift`, goes into the claim's `Drifted` condition. It stands until the next report on the instance.
    Drift { provider_id: Name, reason: Option<Name> },
}
