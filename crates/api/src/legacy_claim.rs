//! The conditions of a claim, as the older APIs have them.

use tenon_model::{ClaimApi, ConditionStatus, Conditions, NodeClaim};

const INITIALIZED: &str = "Initialized";
/// Each condition beside its name on a Machine.
const ON_MACHINES: [(&str, &str); 3] =
    [("Launched", "MachineLaunched"), ("Registered", "MachineRegistered"), (INITIALIZED, "MachineInitialized")];

/// Undoes [`stored_conditions`].
pub(crate) fn read_conditions(claim: &mut NodeClaim) {
    for condition in claim.status.conditions.0.iter_mut().filter(|_| claim.api != ClaimApi::V1) {
        // These schemas may drop the field, and it would be written again for ever.
        condition.observed_generation = claim.meta.generation;
        if let Some((name, _)) = ON_MACHINES.iter().find(|(_, stored)| **stored == *condition.kind) {
            condition.kind = (*name).into();
            if *name == INITIALIZED && condition.status == ConditionStatus::False {
                condition.status = ConditionStatus::Unknown;
            }
        }
    }
}

pub(crate) fn stored_conditions(claim: &NodeClaim) -> Conditions {
    let mut conditions = claim.status.conditions.clone();
    for condition in conditions.0.iter_mut().filter(|_| claim.api == ClaimApi::Machine) {
        if let Some((name, stored)) = ON_MACHINES.iter().find(|(name, _)| **name == *condition.kind) {
            condition.kind = (*stored).into();
            // Unless this is False, Kaito does not count the Machine as pending, and creates another.
            if *name == INITIALIZED && condition.status == ConditionStatus::Unknown {
                condition.status = ConditionStatus::False;
            }
        }
    }
    conditions
}
