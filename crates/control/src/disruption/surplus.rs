//! Replacements that an abandoned move has left beyond their pool's limits.
//!
//! A node stops counting against the limits when a move takes it, and counts again if it stays after all. Commands do
//! not survive a restart, so the leftovers are known by their looks.

use tenon_model::{NodeClaim, NodePool, Resources, keys};

use crate::placement::Host;
use crate::{Control, PLANNED_OFFERING};

impl Control {
    /// Whether Tenon bought the claim, no pod has used it or is to, and its pool has no room for it.
    pub(crate) fn is_surplus(&self, claim: &NodeClaim, pool: &NodePool) -> bool {
        let mut pods = self.cluster.node_of(claim).into_iter().flat_map(|node| self.cluster.pods_on(&node.meta.name));
        !pool.limits.is_empty()
            && pool.replicas.is_none()
            && claim.meta.annotations.contains(PLANNED_OFFERING)
            && self.last_pod_event(claim).is_none()
            && self.seating.seated_on(&Host::Claim(claim.meta.name.clone())).next().is_none()
            && !pods.any(|pod| pod.is_reschedulable())
            && self.exceeds_limits(claim, pool)
    }

    /// The claim counts even while it is marked. The size of one that has not launched is not known yet.
    fn exceeds_limits(&self, claim: &NodeClaim, pool: &NodePool) -> bool {
        let size = |member: &NodeClaim| {
            let mut size = member.status.capacity.clone();
            size.set(keys::NODES, 1);
            size
        };
        let (own, mut others) = (size(claim), Resources::default());
        let members = self.members_of(pool).filter(|other| other.is_launched() && other.meta.name != claim.meta.name);
        members.for_each(|other| others += &size(other));
        let is_exceeded =
            |resource: &str, limit| own.get(resource) > 0 && others.get(resource) + own.get(resource) > limit;
        pool.limits.iter().any(|(resource, limit)| is_exceeded(resource, limit))
    }
}
