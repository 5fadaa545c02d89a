use tenon_model::{ClassRef, Name, SignedDuration};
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
    /// Seeds the names of NodeClaims.
    pub seed: u64,
}

impl Settings {
    /// Karpenter's defaults, for the provider with this node class.
    pub fn new(class_group: impl Into<Name>, class_kind: impl Into<Name>) -> Self {
        Self {
            class_group: class_group.into(),
            class_kind: class_kind.into(),
            batch_idle: SignedDuration::from_secs(1),
            batch_max: SignedDuration::from_secs(10),
            placement: Placement::default(),
            planner: Options::default(),
            seed: 0,
        }
    }

    pub(crate) fn serves(&self, class: &ClassRef) -> bool {
        class.group == self.class_group && class.kind == self.class_kind
    }
}
