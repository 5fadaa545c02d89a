//! Deletes claims for the reasons that heed no budget: timeouts, expiry, interruption, limits, lost instances and repair.

use std::sync::Arc;

use tenon_model::{CapacityType, Kind, Lifetime, Node, NodeClaim, SignedDuration, Timestamp};

use super::terminate::deadline_of;
use super::{INITIALIZED, LAUNCHED, REGISTERED, Sighting};
use crate::Control;
use crate::agenda::after;
use crate::cloud::CloudRequest;
use crate::conditions::{Failure, since};
use crate::outbox::Step;
use crate::placement::Host;
use crate::protocol::{Notice, Severity};
use crate::provision::{bought_offering, offering_name};

const LAUNCH_TIMEOUT: SignedDuration = SignedDuration::from_mins(5);
const REGISTRATION_TIMEOUT: SignedDuration = SignedDuration::from_mins(15);
/// The least that an instance gets to boot, however late it was launched.
const BOOT_TIME: SignedDuration = SignedDuration::from_mins(10);
const INITIALIZATION_TIMEOUT: SignedDuration = SignedDuration::from_mins(30);
/// A claim that timed out while Tenon was down may only have been waiting for Tenon.
const FAIR_CHANCE: SignedDuration = SignedDuration::from_mins(1);
/// Longer than any lag between the watches of claims and nodes.
const MISSING_NODE_TIMEOUT: SignedDuration = SignedDuration::from_mins(1);
const INSTANCE_CHECK_INTERVAL: SignedDuration = SignedDuration::from_mins(2);
const REPAIR_RECHECK: SignedDuration = SignedDuration::from_mins(5);
const REPAIR_BLOCKED_QUIET: SignedDuration = SignedDuration::from_mins(15);

#[derive(Clone)]
pub struct Verdict {
    pub reason: &'static str,
    detail: String,
}

impl Verdict {
    pub fn new(reason: &'static str, detail: impl Into<String>) -> Self {
        Self { reason, detail: detail.into() }
    }
}

impl Control {
    pub(super) fn delete_if_condemned(&mut self, claim: &Arc<NodeClaim>) -> Step {
        let verdict = match self.machine(&claim.meta.name).verdict.clone() {
            Some(verdict) => Some(verdict),
            // A verdict stands, so none is reached on objects that may be stale.
            None if self.await_lists().is_err() => return Ok(()),
            None => self.judge(claim)?,
        };
        let Some(verdict) = verdict else { return self.clear_deadline(claim) };
        let notice = Notice::new(Severity::Info, "deleting nodeclaim")
            .about(Kind::NodeClaim, &claim.meta)
            .field("reason", verdict.reason)
            .field("detail", &verdict.detail);
        self.machine(&claim.meta.name).verdict = Some(verdict);
        self.delete(Kind::NodeClaim, &claim.meta, [notice])
    }

    /// Asks the cloud at intervals whether the instance still exists. The caller goes on while it waits for the next.
    pub(super) fn is_instance_gone(&mut self, claim: &Arc<NodeClaim>, first_check: Timestamp) -> Step<bool> {
        let machine = self.machine(&claim.meta.name);
        let due = match machine.sighting {
            Sighting::Gone => return Ok(true),
            Sighting::Present(at) => after(at, INSTANCE_CHECK_INTERVAL).max(first_check),
            Sighting::None | Sighting::Launched(_) => first_check,
        };
        let due = due.max(machine.quiet_until);
        if self.is_due(due) { self.ask_cloud(CloudRequest::Find { claim: claim.clone() }) } else { Ok(false) }
    }

    fn judge(&mut self, claim: &Arc<NodeClaim>) -> Step<Option<Verdict>> {
        let verdict = self.interruption(claim).or_else(|| self.expiry(claim)).or_else(|| self.timeout(claim));
        let verdict = verdict.or_else(|| self.excess(claim));
        if verdict.is_some() || !claim.is_registered() {
            return Ok(verdict);
        }
        match self.loss(claim)? {
            Some(verdict) => Ok(Some(verdict)),
            None => self.repair(claim),
        }
    }

    fn interruption(&mut self, claim: &NodeClaim) -> Option<Verdict> {
        self.interruptions.remove(claim.status.provider_id.as_ref()?)?;
        let bought = bought_offering(self.market.listed(), &claim.meta.labels);
        if let Some(name) =
            bought.filter(|(_, offering)| offering.capacity_type == CapacityType::Spot).map(offering_name)
        {
            self.market.sold_out(name, self.now);
        }
        let detail = "the cloud is taking the instance back";
        self.say(
            Notice::new(Severity::Warning, detail)
                .about(Kind::NodeClaim, &claim.meta)
                .event("TerminatingOnInterruption"),
        );
        Some(Verdict::new("interrupted", detail))
    }

    fn expiry(&mut self, claim: &NodeClaim) -> Option<Verdict> {
        let Lifetime::Limited(limit) = claim.spec.expire_after else { return None };
        let detail = || format!("it is older than its expireAfter of {}", claim.spec.expire_after);
        self.has_elapsed(limit, claim.meta.created?).then(|| Verdict::new("expired", detail()))
    }

    /// An initialized node may get a pod at any moment, so it goes as an empty one instead.
    fn excess(&self, claim: &NodeClaim) -> Option<Verdict> {
        let pool = self.cluster.pool_of(claim).filter(|_| !claim.is_initialized())?;
        self.is_surplus(claim, pool)
            .then(|| Verdict::new("over_limits", "no pod needs it, and its pool is over its limits"))
    }

    fn timeout(&mut self, claim: &NodeClaim) -> Option<Verdict> {
        let conditions = &claim.status.conditions;
        let from = |kind, delay| since(conditions, kind).or(claim.meta.created).map(|start| after(start, delay));
        let boot_time = if self.outlasts_failures(claim) { REGISTRATION_TIMEOUT } else { BOOT_TIME };
        let (stage, deadline, detail) = if !claim.is_launched() {
            // A launch that has only just returned is about to be recorded.
            if self.outlasts_failures(claim) || self.machine(&claim.meta.name).instance().is_some() {
                return None;
            }
            (LAUNCHED, from(LAUNCHED, LAUNCH_TIMEOUT), "it did not launch in 5m")
        } else if !claim.is_registered() {
            (
                REGISTERED,
                from(REGISTERED, REGISTRATION_TIMEOUT).max(from(LAUNCHED, boot_time)),
                "it did not register in 15m",
            )
        } else if !claim.is_initialized() && !self.is_useful_as_it_is(claim) {
            (INITIALIZED, from(REGISTERED, INITIALIZATION_TIMEOUT), "it did not initialize in 30m")
        } else {
            return None;
        };
        let earliest = after(self.machine(&claim.meta.name).first_seen, FAIR_CHANCE);
        if !self.is_due(deadline?.max(earliest)) {
            return None;
        }
        let held = conditions.get(stage);
        let detail = held.map_or(detail.into(), |held| format!("{detail}: {}", held.message));
        let (reason, failure) = match stage {
            LAUNCHED => ("launch_timeout", Some(held.map_or("LaunchFailed", |held| &held.reason))),
            REGISTERED => ("registration_timeout", Some("RegistrationFailed")),
            _ => ("initialization_timeout", None),
        };
        if let Some(failure) = failure {
            self.record_registration(claim, Err(Failure::new(failure, &detail)));
        }
        self.record_failed_launch(claim, &detail);
        Some(Verdict::new(reason, detail))
    }

    /// An uninitialized node that runs pods and keeps none waiting. One without a pool is left to whoever made it.
    fn is_useful_as_it_is(&self, claim: &NodeClaim) -> bool {
        let node = self.cluster.node_of(claim);
        let runs_pods =
            node.is_some_and(|node| self.cluster.pods_on(&node.meta.name).any(|pod| pod.is_reschedulable()));
        let mut seated = self.seating.seated_on(&Host::Claim(claim.meta.name.clone()));
        self.cluster.pool_of(claim).is_none() || (runs_pods && !seated.any(|demand| demand.is_waiting()))
    }

    /// A Ready node proves that its instance exists, whatever the cloud says.
    fn loss(&mut self, claim: &Arc<NodeClaim>) -> Step<Option<Verdict>> {
        let nodes = || self.cluster.nodes_at(claim.status.provider_id.as_deref());
        let (is_missing, is_ready, now) = (nodes().next().is_none(), nodes().any(|node| node.is_ready()), self.now);
        let machine = self.machine(&claim.meta.name);
        if is_ready {
            (machine.ailing_since, machine.sighting) = (None, Sighting::None);
            return Ok(None);
        }
        let ailing_since = *machine.ailing_since.get_or_insert(now);
        if is_missing && self.has_elapsed(MISSING_NODE_TIMEOUT, ailing_since) {
            return Ok(Some(Verdict::new("node_deleted", "its Node was deleted")));
        }
        let first_check = if is_missing { now } else { after(ailing_since, INSTANCE_CHECK_INTERVAL) };
        Ok(self
            .is_instance_gone(claim, first_check)?
            .then(|| Verdict::new("garbage_collected", "its instance is gone")))
    }

    fn repair(&mut self, claim: &Arc<NodeClaim>) -> Step<Option<Verdict>> {
        let Some(node) = self.cluster.node_of(claim).filter(|_| self.settings.gates.node_repair).cloned() else {
            return Ok(None);
        };
        let Some((_, fault)) = self.first_fault(&node).filter(|(due, _)| self.is_due(*due)) else { return Ok(None) };
        let peers: Vec<&Arc<Node>> = match self.cluster.pool_of(claim) {
            Some(pool) => {
                self.cluster.claims_in(&pool.meta.name).filter_map(|peer| self.cluster.node_of(peer)).collect()
            }
            None => self.cluster.all().collect(),
        };
        let unhealthy = peers.iter().filter(|peer| self.first_fault(peer).is_some()).count();
        if unhealthy > peers.len().div_ceil(5) {
            let message =
                format!("not repairing: {unhealthy} of {} nodes are unhealthy, which is over 20%", peers.len());
            let notice =
                Notice::new(Severity::Warning, message).about(Kind::Node, &node.meta).event("NodeRepairBlocked");
            self.say_once_in(REPAIR_BLOCKED_QUIET, notice);
            self.run_again_in(REPAIR_RECHECK);
            return Ok(None);
        }
        if deadline_of(claim).is_none_or(|deadline| self.now < deadline) {
            self.set_deadline(claim, self.now)?;
        }
        Ok(Some(Verdict::new("unhealthy", fault)))
    }

    /// The condition that a repair policy will first stop tolerating, and when.
    fn first_fault(&self, node: &Node) -> Option<(Timestamp, String)> {
        let faults = self.settings.repair_policies.iter().filter_map(|policy| {
            let found = node.conditions.get(&policy.condition).filter(|found| found.status == policy.status)?;
            let due = after(found.since.or(node.meta.created)?, policy.toleration);
            Some((due, format!("its Node has {}={}", found.kind, found.status.as_str())))
        });
        faults.min()
    }
}
