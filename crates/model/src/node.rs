use crate::{Conditions, Meta, Name, Resources, Taint};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub meta: Meta,
    pub provider_id: Option<Name>,
    pub taints: Vec<Taint>,
    /// `spec.unschedulable`.
    pub cordoned: bool,
    pub capacity: Resources,
    pub allocatable: Resources,
    pub conditions: Conditions,
    /// `status.phase`, which only simulated nodes still have.
    pub phase: Option<Name>,
}

impl Node {
    pub fn is_ready(&self) -> bool {
        self.conditions.is_true("Ready")
    }
}
