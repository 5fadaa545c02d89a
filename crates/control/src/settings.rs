use tenon_model::{ClassRef, ConditionStatus, DefaultSpread, Kind, Labels, Name, SignedDuration};
use tenon_planner::Options;

/// How pods get to the nodes that were planned for them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Placement {
    /// Taint each new node, and give its pods the toleration.
    #[default]
    Reserve,
    /// Write nothing to pods.
    Off,
}

/// Karpenter's feature gates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gates {
    pub capacity_buffer: bool,
    pub node_overlay: bool,
    pub node_repair: bool,
    pub reserved_capacity: bool,
    pub spot_to_spot_consolidation: bool,
    pub static_capacity: bool,
}

impl Default for Gates {
    fn default() -> Self {
        Self {
            capacity_buffer: false,
            node_overlay: false,
            node_repair: false,
            reserved_capacity: true,
            spot_to_spot_consolidation: false,
            static_capacity: false,
        }
    }
}

/// A node whose condition keeps this status for longer than `toleration` is replaced.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RepairPolicy {
    pub condition: Name,
    pub status: ConditionStatus,
    pub toleration: SignedDuration,
}

#[derive(Clone, Debug)]
pub struct Settings {
    /// The API group of the provider's node class. Pools and claims that name another are left alone.
    pub class_group: Name,
    pub class_kind: Name,
    /// A batch of pending pods closes when none has joined for this long...
    pub batch_idle: SignedDuration,
    /// ...or this long after it opened.
    pub batch_max: SignedDuration,
    pub placement: Placement,
    /// The controllers decide `unsteered` and `claim_requirements` themselves.
    pub planner: Options,
    /// From `--scheduler-config`.
    pub default_spread: DefaultSpread,
    pub gates: Gates,
    /// The provider's. They apply under [`Gates::node_repair`].
    pub repair_policies: Vec<RepairPolicy>,
    /// Seeds the names of NodeClaims.
    pub seed: u64,
}

impl Settings {
    /// Karpenter's defaults, for the provider with this node class.
    pub fn new(class_group: impl Into<Name>, class_kind: impl Into<Name>) -> Self {
        let unready =
            |status| RepairPolicy { condition: "Ready".into(), status, toleration: SignedDuration::from_mins(10) };
        Self {
            class_group: class_group.into(),
            class_kind: class_kind.into(),
            batch_idle: SignedDuration::from_secs(1),
            batch_max: SignedDuration::from_secs(10),
            placement: Placement::default(),
            planner: Options::default(),
            default_spread: DefaultSpread::default(),
            gates: Gates::default(),
            repair_policies: [ConditionStatus::False, ConditionStatus::Unknown].map(unready).into(),
            seed: 0,
        }
    }

    pub(crate) fn serves(&self, class: &ClassRef) -> bool {
        class.group == self.class_group && class.kind == self.class_kind
    }

    /// Whether a node with these labels is one of the provider's.
    pub(crate) fn manages(&self, node: &Labels) -> bool {
        let class = ClassRef { group: self.class_group.clone(), kind: self.class_kind.clone(), name: Name::default() };
        node.contains(&class.label_key())
    }

    pub(crate) fn watched_kinds(&self) -> Vec<Kind> {
        let (buffers, spreads) = (self.gates.capacity_buffer, !self.default_spread.0.is_empty());
        let is_needed = |kind: &Kind| match kind {
            Kind::NodeOverlay => self.gates.node_overlay,
            Kind::CapacityBuffer | Kind::Deployment | Kind::PodTemplate => buffers,
            Kind::ReplicationController | Kind::Service => spreads,
            Kind::ReplicaSet | Kind::StatefulSet => buffers || spreads,
            _ => true,
        };
        Kind::ALL.iter().copied().filter(is_needed).collect()
    }
}
