use jiff::SignedDuration;

use crate::{ClaimSpec, Conditions, Labels, Lifetime, Meta, Name, Resources};

/// A `nodeClassRef`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClassRef {
    pub group: Name,
    pub kind: Name,
    pub name: Name,
}

impl ClassRef {
    /// The label whose value names this class on its claims and nodes.
    pub fn label_key(&self) -> String {
        format!("{}/{}", self.group, self.kind.to_lowercase())
    }
}

/// A provider's node class, as far as the controllers see it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeClass {
    pub meta: Meta,
    pub group: Name,
    pub kind: Name,
    pub conditions: Conditions,
    /// How long a simulated instance takes to register its node.
    pub registration_delay: SignedDuration,
    /// `spec` as JSON, for its provider to read.
    pub spec: Name,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeTemplate {
    pub labels: Labels,
    pub annotations: Labels,
    pub spec: ClaimSpec,
    /// Which of `labels`, `annotations`, `taints` and `startupTaints` were written as `{}` or `[]`.
    /// Karpenter's template hash tells those from absent fields.
    pub written_empty: Vec<&'static str>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ConsolidationPolicy {
    WhenEmpty,
    #[default]
    WhenEmptyOrUnderutilized,
    Balanced,
}

/// A disruption budget as written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Budget {
    /// A count or a percentage.
    pub nodes: Name,
    /// Empty covers every reason.
    pub reasons: Vec<Name>,
    pub schedule: Option<Name>,
    pub duration: Option<SignedDuration>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Disruption {
    pub policy: ConsolidationPolicy,
    pub consolidate_after: Lifetime,
    pub budgets: Vec<Budget>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PoolStatus {
    pub resources: Resources,
    pub nodes: Option<i64>,
    pub class_observed_generation: i64,
    pub conditions: Conditions,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodePool {
    pub meta: Meta,
    pub template: NodeTemplate,
    pub weight: i32,
    /// Caps on the summed capacity of its nodes, and on `nodes`.
    pub limits: Resources,
    /// Set for a static pool.
    pub replicas: Option<u32>,
    pub disruption: Disruption,
    pub status: PoolStatus,
}
