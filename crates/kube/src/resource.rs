//! Where each kind of object lives on the API server.

use std::fmt;

use tenon_model::{ClaimApi, Kind, ObjectKey, kaito};

/// A collection of objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resource {
    pub(crate) api_version: &'static str,
    pub(crate) kind: &'static str,
    pub(crate) plural: &'static str,
}

impl Resource {
    /// The node class of the simulated provider.
    pub const KWOK_NODE_CLASS: Self = Self::new("karpenter.kwok.sh/v1alpha1", "KWOKNodeClass", "kwoknodeclasses");
    /// The node class of the Azure provider.
    pub const AKS_NODE_CLASS: Self = Self::new("karpenter.azure.com/v1beta1", "AKSNodeClass", "aksnodeclasses");
    /// The node class of the AWS provider.
    pub const EC2_NODE_CLASS: Self = Self::new("karpenter.k8s.aws/v1", "EC2NodeClass", "ec2nodeclasses");
    pub const NODE_CLAIM: Self = Self::new("karpenter.sh/v1", "NodeClaim", "nodeclaims");
    pub(crate) const BETA_NODE_CLAIM: Self = Self::new(ClaimApi::V1Beta1.api_version(), "NodeClaim", "nodeclaims");
    pub(crate) const MACHINE: Self = Self::new(ClaimApi::Machine.api_version(), "Machine", "machines");
    pub(crate) const KAITO_CLASS: Self = Self::new("kaito.sh/v1alpha1", kaito::CLASS_KIND, "kaitonodeclasses");
    pub(crate) const EVENT: Self = Self::new("v1", "Event", "events");
    pub const LEASE: Self = Self::new("coordination.k8s.io/v1", "Lease", "leases");
    pub const NODE: Self = Self::new("v1", "Node", "nodes");
    pub const POD: Self = Self::new("v1", "Pod", "pods");

    pub const fn new(api_version: &'static str, kind: &'static str, plural: &'static str) -> Self {
        Self { api_version, kind, plural }
    }

    /// `class` is the provider's node class.
    pub(crate) fn of(kind: Kind, class: Resource) -> Self {
        const KARPENTER: &str = "karpenter.sh/v1";
        const STORAGE: &str = "storage.k8s.io/v1";
        match kind {
            Kind::CapacityBuffer => Self::new("autoscaling.x-k8s.io/v1beta1", "CapacityBuffer", "capacitybuffers"),
            Kind::CsiNode => Self::new(STORAGE, "CSINode", "csinodes"),
            Kind::DaemonSet => Self::new("apps/v1", "DaemonSet", "daemonsets"),
            Kind::Deployment => Self::new("apps/v1", "Deployment", "deployments"),
            Kind::Namespace => Self::new("v1", "Namespace", "namespaces"),
            Kind::Node => Self::NODE,
            Kind::NodeClaim => Self::NODE_CLAIM,
            Kind::NodeClass => class,
            Kind::NodeOverlay => Self::new("karpenter.sh/v1alpha1", "NodeOverlay", "nodeoverlays"),
            Kind::NodePool => Self::new(KARPENTER, "NodePool", "nodepools"),
            Kind::Pod => Self::POD,
            Kind::PodDisruptionBudget => Self::new("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets"),
            Kind::PodTemplate => Self::new("v1", "PodTemplate", "podtemplates"),
            Kind::ReplicaSet => Self::new("apps/v1", "ReplicaSet", "replicasets"),
            Kind::ReplicationController => Self::new("v1", "ReplicationController", "replicationcontrollers"),
            Kind::Service => Self::new("v1", "Service", "services"),
            Kind::StatefulSet => Self::new("apps/v1", "StatefulSet", "statefulsets"),
            Kind::StorageClass => Self::new(STORAGE, "StorageClass", "storageclasses"),
            Kind::Volume => Self::new("v1", "PersistentVolume", "persistentvolumes"),
            Kind::VolumeAttachment => Self::new(STORAGE, "VolumeAttachment", "volumeattachments"),
            Kind::VolumeClaim => Self::new("v1", "PersistentVolumeClaim", "persistentvolumeclaims"),
        }
    }

    /// Whether Tenon runs without the kind's CRD.
    pub(crate) fn is_optional(kind: Kind) -> bool {
        matches!(kind, Kind::CapacityBuffer | Kind::NodeOverlay)
    }

    /// Empty for the core group.
    pub fn group(&self) -> &'static str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub fn kind(&self) -> &'static str {
        self.kind
    }

    /// The path of the objects in `namespace`, or of all of them if it is empty.
    pub(crate) fn collection(&self, namespace: &str) -> String {
        let Self { api_version, plural, .. } = self;
        let root = if self.group().is_empty() { "api" } else { "apis" };
        if namespace.is_empty() {
            format!("/{root}/{api_version}/{plural}")
        } else {
            format!("/{root}/{api_version}/namespaces/{}/{plural}", escape(namespace))
        }
    }

    /// The cheapest list there is: from the server's cache, however stale, and of nothing.
    pub(crate) fn empty_list(&self) -> String {
        format!("{}?resourceVersion=0&fieldSelector=metadata.name%3D-", self.collection(""))
    }

    pub(crate) fn object(&self, key: &ObjectKey) -> String {
        format!("{}/{}", self.collection(&key.namespace), escape(&key.name))
    }
}

/// As kubectl and RBAC name it: `nodepools.karpenter.sh`.
impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.group() {
            "" => f.write_str(self.plural),
            group => write!(f, "{}.{group}", self.plural),
        }
    }
}

/// Makes text safe as one path segment or query value.
pub(crate) fn escape(text: &str) -> impl fmt::Display {
    const UNSAFE: &percent_encoding::AsciiSet = &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'.');
    percent_encoding::utf8_percent_encode(text, UNSAFE)
}
