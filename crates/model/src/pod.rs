use std::fmt;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::{LabelSelector, Labels, Meta, Name, Requirement, Resources, Taint, Toleration};

/// All that scheduling reads from a pod's spec. Replicas share one shape.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodShape {
    /// What kube-scheduler charges: containers, sidecars, init containers, overhead and `pods: 1`.
    pub requests: Resources,
    pub node_selector: Labels,
    /// Required node affinity: alternatives, or no constraint if empty.
    pub node_affinity: Vec<NodeSelectorTerm>,
    pub preferred_node_affinity: Vec<Weighted<NodeSelectorTerm>>,
    /// Without Tenon's reservations, which are in [`Pod::reserved_for`] so that replicas keep one shape.
    pub tolerations: Vec<Toleration>,
    pub spread: Vec<SpreadConstraint>,
    pub affinity: Vec<AffinityTerm>,
    pub preferred_affinity: Vec<Weighted<AffinityTerm>>,
    pub anti_affinity: Vec<AffinityTerm>,
    pub preferred_anti_affinity: Vec<Weighted<AffinityTerm>>,
    pub host_ports: Vec<HostPort>,
    /// Whether the pod has Dynamic Resource Allocation claims.
    pub has_resource_claims: bool,
    pub has_scheduling_gates: bool,
    /// Whether it has a `hostPath` volume, or an `emptyDir` on disk.
    pub has_local_storage: bool,
    pub priority: i32,
    pub priority_class: Option<Name>,
    pub termination_grace: SignedDuration,
}

impl PodShape {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| toleration.tolerates(taint))
    }

    /// Whether the node selector and required node affinity allow this node.
    pub fn selects_node(&self, name: &str, labels: &Labels) -> bool {
        let selected = self
            .node_selector
            .iter()
            .all(|(key, value)| labels.get(key).or_else(|| labels.get(crate::keys::canonical(key))) == Some(&**value));
        selected && (self.node_affinity.is_empty() || self.node_affinity.iter().any(|term| term.matches(name, labels)))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Weighted<T> {
    pub weight: i32,
    pub term: T,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeSelectorTerm {
    pub expressions: Vec<Requirement>,
    /// `matchFields`, whose only key is `metadata.name`.
    pub fields: Vec<Requirement>,
}

impl NodeSelectorTerm {
    /// As in Kubernetes, an empty term matches no node.
    pub fn matches(&self, name: &str, labels: &Labels) -> bool {
        !(self.expressions.is_empty() && self.fields.is_empty())
            && self.expressions.iter().all(|requirement| requirement.allows_node(labels))
            && self.fields.iter().all(|requirement| requirement.allows(Some(name)))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SpreadConstraint {
    pub key: Name,
    pub max_skew: u32,
    pub min_domains: Option<u32>,
    /// `whenUnsatisfiable: DoNotSchedule`.
    pub required: bool,
    /// With `matchLabelKeys` folded in. `None` matches no pod.
    pub selector: Option<LabelSelector>,
    /// `nodeAffinityPolicy: Honor`, the default.
    pub honor_node_affinity: bool,
    /// `nodeTaintsPolicy: Honor`.
    pub honor_taints: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AffinityTerm {
    pub key: Name,
    /// With `matchLabelKeys` and `mismatchLabelKeys` folded in. `None` matches no pod.
    pub selector: Option<LabelSelector>,
    /// With no namespaces and no namespace selector, the term covers the pod's own namespace.
    pub namespaces: Vec<Name>,
    pub namespace_selector: Option<LabelSelector>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Protocol {
    Tcp,
    Udp,
    Sctp,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostPort {
    pub port: u16,
    pub protocol: Protocol,
    /// `None` is every address: an empty `hostIP`, `0.0.0.0` or `::`.
    pub ip: Option<Name>,
}

impl HostPort {
    pub fn clashes_with(&self, other: &HostPort) -> bool {
        (self.port, self.protocol) == (other.port, other.protocol)
            && (self.ip.is_none() || other.ip.is_none() || self.ip == other.ip)
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let protocol = match self.protocol {
            Protocol::Tcp => "TCP",
            Protocol::Udp => "UDP",
            Protocol::Sctp => "SCTP",
        };
        match &self.ip {
            Some(ip) => write!(f, "{ip}:{}/{protocol}", self.port),
            None => write!(f, "{}/{protocol}", self.port),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PodPhase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodStatus {
    pub phase: PodPhase,
    /// kube-scheduler has set `PodScheduled` with the reason `Unschedulable`.
    pub unschedulable: bool,
    /// The `Ready` condition, if it is True or False.
    pub ready: Option<bool>,
    pub nominated_node: Option<Name>,
    pub started: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pod {
    pub meta: Meta,
    pub shape: Arc<PodShape>,
    /// Only metrics read them. They are kept out of the shape, so that they do not split groups of like pods.
    pub limits: Option<Arc<Resources>>,
    pub node: Option<Name>,
    /// The PersistentVolumeClaims it mounts, those of generic ephemeral volumes included.
    pub volume_claims: Vec<Name>,
    /// The NodeClaims whose `tenon.dev/reserved` taint it has been given a toleration for, oldest first.
    pub reserved_for: Box<[Name]>,
    pub status: PodStatus,
}

// With an `Arc`'s counts this fills one of the allocator's sizes. One byte more would cost 64 for every pod.
const _: () = assert!(size_of::<Pod>() <= 304);

impl Pod {
    pub fn is_terminal(&self) -> bool {
        matches!(self.status.phase, PodPhase::Succeeded | PodPhase::Failed)
    }

    /// Neither finished nor terminating.
    pub fn is_active(&self) -> bool {
        !self.is_terminal() && !self.meta.is_deleting()
    }

    pub fn is_daemon(&self) -> bool {
        self.meta.owner("DaemonSet").is_some()
    }

    pub fn is_mirror(&self) -> bool {
        self.meta.owner("Node").is_some()
    }

    /// Whether kube-scheduler has given up on the pod, and a new node could help it.
    pub fn is_provisionable(&self) -> bool {
        self.status.unschedulable
            && self.node.is_none()
            && self.status.nominated_node.is_none()
            && self.is_active()
            && !self.is_daemon()
            && !self.is_mirror()
    }

    /// Whether the pod, or its successor, needs another node once this one goes.
    pub fn is_reschedulable(&self) -> bool {
        let returns = self.is_active() || (self.meta.is_deleting() && self.meta.owner("StatefulSet").is_some());
        returns && !self.is_daemon() && !self.is_mirror()
    }
}
