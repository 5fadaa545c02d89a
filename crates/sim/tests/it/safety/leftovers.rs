//! The promises about how things end, once the faults have stopped.

use tenon_model::*;
use tenon_sim::SimulatedCloud;

use super::judge::{Breach, Judge, Promise, is_owned};
use super::past::disruption_reason;
use crate::fixtures::{class_ref, has_taint};

impl Judge {
    /// All that is untidy now. A cluster at work has some, so they count only if they last.
    pub fn leftovers(&self, cloud: &SimulatedCloud) -> Vec<Breach> {
        let found = [
            (Promise::NoInstanceLeft, self.stray_instances(cloud)),
            (Promise::NoTaintLeft, self.marks()),
            (Promise::NoFinalizerLeft, self.unfinished_deletions()),
            (Promise::PodsRun, self.pending_pods()),
        ];
        let over_limits =
            self.past.pools.existing().filter_map(|pool| self.machines.check_limits(&self.past, pool).err());
        let breaches = |(promise, all): (Promise, Vec<String>)| all.into_iter().map(move |how| Breach { promise, how });
        found.into_iter().flat_map(breaches).chain(over_limits).collect()
    }

    fn own_claims(&self) -> impl Iterator<Item = &NodeClaim> {
        self.past.claims.existing().filter(|claim| claim.spec.class == class_ref())
    }

    fn stray_instances(&self, cloud: &SimulatedCloud) -> Vec<String> {
        let is_foreign = |id: &Name| self.past.node_at(id).is_some_and(|node| !is_owned(&node.last));
        let is_claimed = |id: &Name| self.own_claims().any(|claim| claim.status.provider_id.as_ref() == Some(id));
        let strays = cloud.instances().map(|own| &own.provider_id).filter(|id| !is_claimed(id) && !is_foreign(id));
        strays.map(|id| format!("{id} has no claim")).collect()
    }

    fn marks(&self) -> Vec<String> {
        let mut marks = Vec::new();
        for node in self.past.nodes.existing().filter(|node| is_owned(node) && !node.meta.is_deleting()) {
            let taints = [keys::DISRUPTED_TAINT, keys::RESERVED_TAINT, keys::UNREGISTERED_TAINT];
            let held = taints.into_iter().filter(|taint| has_taint(node, taint));
            marks.extend(held.map(|taint| format!("{} has {taint}", node.meta.name)));
        }
        let picked = self.own_claims().filter(|claim| !claim.meta.is_deleting() && disruption_reason(claim).is_some());
        marks.extend(picked.map(|claim| format!("{} has a DisruptionReason", claim.meta.name)));
        marks
    }

    fn unfinished_deletions(&self) -> Vec<String> {
        let claims = self.own_claims().map(|claim| (&claim.meta, self.past.node_of(claim).map(|node| &*node.last)));
        let nodes = self.past.nodes.existing().filter(|node| is_owned(node)).map(|node| (&node.meta, Some(node)));
        let stuck =
            claims.chain(nodes).filter(|(meta, node)| meta.is_deleting() && !node.is_some_and(|own| self.is_held(own)));
        stuck.map(|(meta, _)| format!("{} is still being deleted", meta.name)).collect()
    }

    /// Without a deadline, a drain waits for as long as a pod forbids it.
    fn is_held(&self, node: &Node) -> bool {
        self.past.claim_of(node).is_none_or(|claim| claim.last.spec.termination_grace.is_none())
            && self.past.residents(node).any(|pod| self.past.is_protected(pod) || self.past.is_unevictable(pod))
    }

    fn pending_pods(&self) -> Vec<String> {
        let waits = |pod: &&Pod| pod.is_active() && !pod.is_daemon() && pod.status.phase != PodPhase::Running;
        self.past.pods.existing().filter(waits).map(|pod| format!("pod {} is pending", pod.meta.key())).collect()
    }
}
