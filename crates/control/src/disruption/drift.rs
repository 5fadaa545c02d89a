//! Whether a claim still is what its NodePool and its cloud would launch.

use tenon_model::{
    CapacityType, Catalog, Labels, Lifetime, Name, NodeClaim, NodePool, SignedDuration, Timestamp, keys,
};

use super::command::has_reason;
use super::tuning::retirement;
use crate::Control;
use crate::agenda::after;
use crate::pool::has_other_template;

pub const DRIFTED: &str = "Drifted";
const TEMPLATE: &str = "NodePoolDrifted";
const REQUIREMENTS: &str = "RequirementsDrifted";
const UNLISTED: &str = "InstanceTypeNotFound";
const EXPIRING: &str = "Expiring";
/// A new instance type may be launched before the catalog lists it.
const UNLISTED_AFTER: SignedDuration = SignedDuration::from_hours(1);

/// Each reason for drift that holds or will hold, with the time from which it does. The first that is due counts.
pub type Causes = Vec<(Timestamp, Name)>;

/// The reason that the claim's status gives.
pub fn recorded_drift(claim: &NodeClaim) -> Option<&Name> {
    let conditions = &claim.status.conditions;
    conditions.get(DRIFTED).filter(|_| conditions.is_true(DRIFTED)).map(|condition| &condition.reason)
}

/// The claim's expiry, if it is leaving only because its turn in an expiry window has come.
pub fn expiry_ahead_of(claim: &NodeClaim) -> Option<Timestamp> {
    let Lifetime::Limited(life) = claim.spec.expire_after else { return None };
    let is_early = has_reason(claim) && recorded_drift(claim).is_some_and(|reason| **reason == *EXPIRING);
    claim.meta.created.filter(|_| is_early).map(|created| after(created, life))
}

/// A reservation that has ended leaves its instance running on demand.
fn is_listed(catalog: &Catalog, labels: &Labels) -> bool {
    let Some(name) = labels.get(keys::INSTANCE_TYPE).filter(|_| !catalog.types().is_empty()) else { return true };
    let bought = labels.get(keys::CAPACITY_TYPE).and_then(CapacityType::parse);
    let mut offerings = catalog.get(name).into_iter().flat_map(|listed| &listed.offerings);
    offerings.any(|offering| {
        let own = offering.capacity_type;
        labels.get(keys::ZONE).is_none_or(|zone| zone == offering.zone())
            && bought
                .is_none_or(|bought| bought == own || (bought, own) == (CapacityType::Reserved, CapacityType::OnDemand))
    })
}

impl Control {
    pub(super) fn causes_of_drift(&self, claim: &NodeClaim, pool: &NodePool) -> Causes {
        let (labels, recorded) = (&claim.meta.labels, recorded_drift(claim));
        let at_once = |reason: &str| (Timestamp::MIN, Name::from(reason));
        let mut causes = Causes::new();
        if has_other_template(claim, pool).unwrap_or_else(|| recorded.is_some_and(|reason| **reason == *TEMPLATE)) {
            causes.push(at_once(TEMPLATE));
        }
        if !pool.template.spec.requirements.iter().all(|requirement| requirement.allows_node(labels)) {
            causes.push(at_once(REQUIREMENTS));
        }
        if !is_listed(self.market.listed().of_node(labels), labels) {
            causes.extend(claim.meta.created.map(|created| (after(created, UNLISTED_AFTER), UNLISTED.into())));
        }
        // Until the cloud has spoken, what it told an earlier process stands.
        let earlier = recorded.filter(|reason| ![TEMPLATE, REQUIREMENTS, UNLISTED, EXPIRING].contains(&&***reason));
        let reported = claim.status.provider_id.as_ref().and_then(|id| self.disruptor.provider_drift.get(id));
        causes.extend(reported.map_or(earlier, Option::as_ref).map(|reason| at_once(reason)));
        causes.extend(retirement(claim, pool).map(|at| (at, EXPIRING.into())));
        causes
    }

    pub(super) fn is_drifted(&self, claim: &NodeClaim, pool: &NodePool) -> bool {
        self.causes_of_drift(claim, pool).iter().any(|(from, _)| *from <= self.now)
    }

    /// Whether the claim has drifted for more than its turn in an expiry window.
    pub(super) fn is_outdated(&self, claim: &NodeClaim, pool: &NodePool) -> bool {
        self.causes_of_drift(claim, pool).iter().any(|(from, reason)| *from <= self.now && **reason != *EXPIRING)
    }

    pub(crate) fn provider_drift_reported(&mut self, provider_id: Name, reason: Option<Name>) {
        self.wake_claims_at(&provider_id);
        self.disruptor.provider_drift.insert(provider_id, reason);
    }
}
