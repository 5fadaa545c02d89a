use crate::{Meta, Name, NodeSelectorTerm, Resources};

/// Who may mount a claim at one time, by the widest of its access modes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum VolumeAccess {
    #[default]
    ManyNodes,
    OneNode,
    OnePod,
}

/// A PersistentVolumeClaim.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VolumeClaim {
    pub meta: Meta,
    /// `None` stands for the default StorageClass, and an empty name for no class at all.
    pub class: Option<Name>,
    /// `spec.volumeName`.
    pub volume: Option<Name>,
    /// The phase is `Lost`.
    pub lost: bool,
    pub access: VolumeAccess,
}

impl VolumeClaim {
    pub const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
    /// Names the node that kube-scheduler chose for a claim whose volume is still being made.
    pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
}

/// A PersistentVolume.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Volume {
    pub meta: Meta,
    /// The CSI driver that attaches it, also for an in-tree source that has migrated to one.
    pub driver: Option<Name>,
    /// Alternatives, or no constraint if empty. Includes what its zone and region labels require.
    pub node_affinity: Vec<NodeSelectorTerm>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StorageClass {
    pub meta: Meta,
    /// The provisioner, an in-tree one under its CSI driver's name.
    pub driver: Name,
    /// `volumeBindingMode: WaitForFirstConsumer`.
    pub waits_for_consumer: bool,
    /// Alternatives, or no constraint if empty.
    pub allowed_topologies: Vec<NodeSelectorTerm>,
}

impl StorageClass {
    pub fn is_default(&self) -> bool {
        self.meta.annotations.get("storageclass.kubernetes.io/is-default-class") == Some("true")
    }
}

/// Has the name of its node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CsiNode {
    pub meta: Meta,
    /// How many volumes each driver can attach. A driver that is not named has no limit.
    pub attach_limits: Resources,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VolumeAttachment {
    pub meta: Meta,
    pub node: Name,
    pub volume: Option<Name>,
}
