//! What passes between the controllers and the driver that connects them to a cluster, real or simulated.

use std::sync::Arc;

use tenon_model::{CapacityBuffer, Kind, Name, Node, NodeClaim, NodeOverlay, NodePool, Object, ObjectKey, Toleration};
use tenon_planner::{Effort, Plan, Problem};

use crate::cloud::{CloudEvent, CloudReply, CloudRequest};
pub use crate::disruption::{Findings, Inquiry};

/// Pairs an effect with its outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OpId(pub u64);

#[derive(Debug)]
pub enum Input {
    Watch(Change),
    Cloud(CloudEvent),
    Done(OpId, Outcome),
    Wake,
    /// Start nothing new, and lift every reservation.
    Shutdown,
}

/// One kind's changes arrive in order; different kinds lag behind each other freely.
#[derive(Clone, Debug)]
pub enum Change {
    /// Every object of the kind follows as `Applied`, and then `ListDone`. Those that do not are gone.
    ListStarted(Kind),
    ListDone(Kind),
    Applied(Object),
    Deleted(Object),
}

/// The driver answers each effect but a `Notice` with exactly one [`Input::Done`], in any order.
#[derive(Debug)]
pub enum Effect {
    Write(Write),
    Cloud(CloudRequest),
    Solve(Box<Problem>, Effort),
    /// Answered with [`Inquiry::answer`]. It must not hold up a `Solve`.
    Inquire(Box<Inquiry>),
    Notice(Notice),
}

#[derive(Debug)]
pub enum Outcome {
    /// The object as the API server now has it, or `None` if it is gone. Evictions and deletions may always give `None`.
    Written(Result<Option<Object>, WriteError>),
    Cloud(CloudReply),
    Solved(Plan),
    Found(Findings),
}

/// An object as it was read and as it should become. The driver sends the difference as a patch, which fails with
/// [`WriteError::Conflict`] unless the stored object still has the version of `before`.
#[derive(Clone, Debug)]
pub struct Edit<T> {
    pub before: Arc<T>,
    pub after: Arc<T>,
}

#[derive(Clone, Debug)]
pub enum Write {
    CreateClaim(Arc<NodeClaim>),
    /// Labels, annotations, finalizers and owners.
    EditClaim(Edit<NodeClaim>),
    EditClaimStatus(Edit<NodeClaim>),
    /// Only a simulated cloud creates nodes.
    CreateNode(Arc<Node>),
    /// Labels, annotations, finalizers, owners and taints.
    EditNode(Edit<Node>),
    /// Annotations.
    EditPool(Edit<NodePool>),
    EditPoolStatus(Edit<NodePool>),
    EditOverlayStatus(Edit<NodeOverlay>),
    EditBufferStatus(Edit<CapacityBuffer>),
    /// Appends a toleration to a pod.
    Tolerate {
        pod: Target,
        toleration: Toleration,
    },
    /// Sets [`crate::SURGED_POD`] to the pod's UID in the Deployment's template. Refused unless the Deployment has one
    /// replica, and rolls out by adding a pod before it takes one away.
    Surge {
        deployment: ObjectKey,
        pod: Target,
    },
    /// Through the Eviction API.
    Evict(Target),
    Delete {
        target: Target,
        grace_seconds: Option<u32>,
    },
}

/// One incarnation of an object: a write fails with [`WriteError::Conflict`] if the name now has another UID.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    pub kind: Kind,
    pub key: ObjectKey,
    pub uid: Name,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WriteError {
    NotFound,
    AlreadyExists,
    Conflict,
    /// Not permitted, or rejected by validation or admission. Sending it again will not help soon.
    Refused(String),
    /// Too many requests, or an eviction that a PodDisruptionBudget forbids. Nothing was changed.
    Throttled(String),
    /// A timeout or a broken connection: the write may or may not have happened.
    Unknown(String),
}

/// Something to tell the user: a log line, and a Kubernetes event if it has an `event` reason.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    pub severity: Severity,
    pub message: String,
    pub object: Option<Target>,
    /// The event's reason. Repeats are already suppressed.
    pub event: Option<&'static str>,
    /// Details for the log line.
    pub fields: Vec<(&'static str, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Debug,
    Info,
    Warning,
    Error,
}
