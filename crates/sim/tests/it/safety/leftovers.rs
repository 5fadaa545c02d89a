//! The promises about how things end, once the faults have stopped.

use tenon_model::*;
use tenon_sim::SimulatedCloud;

use super::judge::{Judge, Promise, Verdict, breach, is_owned};
use super::past::disruption_reason;
use crate::fixtures::{class_ref, has_taint};

impl Judge {
    /// A cluster may be untidy while it is at work, so one moment at which all of these hold is enough.
    pub fn leftovers(&self, cloud: &SimulatedCloud) -> [Verdict; 5] {
        [
            self.check_instances(cloud),
            self.check_taints(),
            self.check_finalizers(),
            self.check_pools(),
            self.check_pods(),
        ]
    }

    fn own_claims(&self) -> impl Iterator<Item = &NodeClaim> {
        self.past.claims.existing().filter(|claim| claim.spec.class == class_ref())
    }

    fn check_instances(&self, cloud: &SimulatedCloud) -> Verdict {
        let is_foreign = |id: &Name| self.past.node_at(id).is_some_and(|node| !is_owned(&node.last));
        let is_claimed = |id: &Name| self.own_claims().any(|claim| claim.status.provider_id.as_ref() == Some(id));
        match cloud.instances().map(|own| &own.provider_id).find(|id| !is_claimed(id) && !is_foreign(id)) {
            Some(id) => breach(Promise::NoInstanceLeft, format!("{id} has no claim")),
            None => Ok(()),
        }
    }

    fn check_taints(&self) -> Verdict {
        for node in self.past.nodes.existing().filter(|node| is_owned(node) && !node.meta.is_deleting()) {
            let taints = [keys::DISRUPTED_TAINT, keys::RESERVED_TAINT, keys::UNREGISTERED_TAINT];
            if let Some(taint) = taints.into_iter().find(|taint| has_taint(node, taint)) {
                return breach(Promise::NoTaintLeft, format!("{} has {taint}", node.meta.name));
            }
        }
        match self.own_claims().find(|claim| !claim.meta.is_deleting() && disruption_reason(claim).is_some()) {
            Some(claim) => breach(Promise::NoTaintLeft, format!("{} has a DisruptionReason", claim.meta.name)),
            None => Ok(()),
        }
    }

    fn check_finalizers(&self) -> Verdict {
        let claims = self.own_claims().map(|claim| (&claim.meta, self.past.node_of(claim).map(|node| &*node.last)));
        let nodes = self.past.nodes.existing().filter(|node| is_owned(node)).map(|node| (&node.meta, Some(node)));
        match claims.chain(nodes).find(|(meta, node)| meta.is_deleting() && !node.is_some_and(|own| self.is_held(own)))
        {
            Some((meta, _)) => breach(Promise::NoFinalizerLeft, format!("{} is still being deleted", meta.name)),
            None => Ok(()),
        }
    }

    /// Without a deadline, a drain waits for as long as a pod forbids it.
    fn is_held(&self, node: &Node) -> bool {
        self.past.claim_of(node).is_none_or(|claim| claim.last.spec.termination_grace.is_none())
            && self.past.residents(node).any(|pod| self.past.is_protected(pod) || self.past.is_unevictable(pod))
    }

    fn check_pools(&self) -> Verdict {
        self.past.pools.existing().try_for_each(|pool| self.machines.check_limits(&self.past, pool))
    }

    fn check_pods(&self) -> Verdict {
        let waits = |pod: &&Pod| pod.is_active() && !pod.is_daemon() && pod.status.phase != PodPhase::Running;
        let pod = self.past.pods.existing().find(waits);
        pod.map_or(Ok(()), |pod| breach(Promise::PodsRun, format!("pod {} is pending", pod.meta.key())))
    }
}
