use tenon_model::{
    ClassRef, ConditionStatus, DefaultSpread, Kind, Labels, Name, NodeClaim, NodePool, NodeTemplate, SignedDuration,
    kaito,
};
use tenon_planner::Options;

use crate::lifecycle::has_finalizer;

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
    /// Serve only those of Kaito's claims that a Karpenter for the same provider ignores: the ones that do not name its
    /// class by group and kind. No pod is provisioned for, and no pool, other claim or other node is touched.
    pub kaito_only: bool,
    /// Serve Kaito's claims and pools even if they name another provider's class.
    pub kaito_any_class: bool,
    /// Ask for no write and nothing of the cloud, and only report what would have been done.
    pub shadow: bool,
    /// For a provider that can manage only the instances that it launched: the annotation that it gives their claims.
    pub launch_mark: Option<&'static str>,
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
    /// Whether objects' states are reported: in the census, in facts, and as events on conditions and finalizers.
    pub observes_state: bool,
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
            kaito_only: false,
            kaito_any_class: false,
            launch_mark: None,
            shadow: false,
            batch_idle: SignedDuration::from_secs(1),
            batch_max: SignedDuration::from_secs(10),
            placement: Placement::default(),
            planner: Options::default(),
            default_spread: DefaultSpread::default(),
            gates: Gates::default(),
            repair_policies: [ConditionStatus::False, ConditionStatus::Unknown].map(unready).into(),
            observes_state: true,
            seed: 0,
        }
    }

    pub(crate) fn is_own(&self, class: &ClassRef) -> bool {
        class.group == self.class_group && class.kind == self.class_kind
    }

    /// The provider's class of the same name.
    pub(crate) fn own_class(&self, class: &ClassRef) -> ClassRef {
        ClassRef { group: self.class_group.clone(), kind: self.class_kind.clone(), name: class.name.clone() }
    }

    /// Whether a claim that Kaito has just created with this class is for this provider.
    pub(crate) fn takes_from_kaito(&self, class: &ClassRef) -> bool {
        if self.is_own(class) {
            return !self.kaito_only;
        }
        self.kaito_any_class
            || *class.kind == *kaito::CLASS_KIND
            || (class.group.is_empty() && (class.kind.is_empty() || class.kind == self.class_kind))
    }

    pub(crate) fn serves(&self, claim: &NodeClaim) -> bool {
        let NodeClaim { meta, spec, status, .. } = claim;
        if self.is_own(&spec.class) {
            // Whoever deletes a foreign claim wants its node drained.
            return !self.kaito_only && (!self.is_foreign(claim) || meta.is_deleting());
        }
        // The class does not tell whose it is, so it is the first provisioner's to take it.
        let is_untaken =
            !has_finalizer(meta) && status.provider_id.is_none() && !meta.labels.contains(kaito::SERVED_BY);
        self.has_taken(&meta.labels) || (is_untaken && kaito::is_claim(meta) && self.takes_from_kaito(&spec.class))
    }

    /// Whether the claim is of the provider's class, but has an instance that the provider could not terminate.
    pub(crate) fn is_foreign(&self, claim: &NodeClaim) -> bool {
        let is_unmarked = self.launch_mark.is_some_and(|mark| !claim.meta.annotations.contains(mark));
        is_unmarked && claim.status.provider_id.is_some() && self.is_own(&claim.spec.class)
    }

    pub(crate) fn serves_pool(&self, pool: &NodePool) -> bool {
        let NodeTemplate { spec, labels, .. } = &pool.template;
        !self.kaito_only && (self.is_own(&spec.class) || (self.kaito_any_class && kaito::is_pooled(labels)))
    }

    /// Kaito's pools need no gate: a Workspace would wait for ever, and not say why.
    pub(crate) fn allows_static(&self, pool: &NodePool) -> bool {
        self.gates.static_capacity || kaito::is_pooled(&pool.template.labels)
    }

    /// Whether a node with these labels is one of the provider's.
    pub(crate) fn manages(&self, node: &Labels) -> bool {
        self.has_taken(node) || (!self.kaito_only && node.contains(&self.own_class(&ClassRef::default()).label_key()))
    }

    /// The labels that make a claim of this class, and its node, the provider's.
    pub(crate) fn marks(&self, class: &ClassRef) -> Labels {
        // The Karpenter next door would take a node with the class's label for its own.
        let of_class = (!self.kaito_only).then(|| (self.own_class(class).label_key(), class.name.clone()));
        let taken = (!self.is_own(class)).then(|| (kaito::SERVED_BY.into(), self.class_kind.clone()));
        of_class.into_iter().chain(taken).collect()
    }

    fn has_taken(&self, labels: &Labels) -> bool {
        labels.get_name(kaito::SERVED_BY) == Some(&self.class_kind)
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
