//! A machine's life: launch, registration and initialization, and at its end the drain and termination.

mod collect;
mod condemn;
mod drain;
mod join;
mod kaito;
mod launch;
mod terminate;

use std::sync::Arc;

use tenon_model::{Kind, Meta, Name, Node, NodeClaim, Owner, SignedDuration, Timestamp};

use crate::Control;
use crate::agenda::{Backoff, after};
use crate::cloud::{CloudError, CloudReply, CloudRequest, Instance};
use crate::conditions::Failure;
use crate::outbox::{Pending, Step};
use crate::placement::{Host, is_reserved, lift_reservation};
use crate::protocol::{Notice, Severity, Write};
pub use collect::Collector;
use condemn::Verdict;
pub use drain::{DO_NOT_DISRUPT, disrupted_taint, is_protected, protection_end};
pub use launch::describe_instance;
pub use terminate::INSTANCE_TERMINATING;

pub const FINALIZER: &str = "karpenter.sh/termination";
pub const LAUNCHED: &str = "Launched";
pub const REGISTERED: &str = "Registered";
pub const INITIALIZED: &str = "Initialized";
const PREREQUISITES: [&str; 3] = [LAUNCHED, REGISTERED, INITIALIZED];

const CLOUD_RETRY: Backoff = Backoff { first: SignedDuration::from_secs(1), longest: SignedDuration::from_mins(1) };
const TERMINATION_POLL: SignedDuration = SignedDuration::from_secs(5);
/// An interruption warning may come before its claim is known.
const WARNING_KEPT_FOR: SignedDuration = SignedDuration::from_mins(10);

/// What the cloud last said about a claim's instance.
#[derive(Default)]
enum Sighting {
    #[default]
    None,
    /// Kept until the claim's status holds it.
    Launched(Box<Instance>),
    Present(Timestamp),
    Gone,
}

/// What is known about a claim beyond its object.
#[derive(Default)]
pub struct Machine {
    first_seen: Timestamp,
    seats_restored: bool,
    sighting: Sighting,
    launch_failure: Option<Failure>,
    cloud_failures: u32,
    /// The cloud is not to be asked again before this.
    quiet_until: Timestamp,
    /// Since when its node has been missing or not Ready.
    ailing_since: Option<Timestamp>,
    pub ready_since: Option<Timestamp>,
    /// Why the claim is to be deleted.
    verdict: Option<Verdict>,
}

impl Machine {
    pub fn instance(&self) -> Option<&Instance> {
        match &self.sighting {
            Sighting::Launched(instance) => Some(instance),
            Sighting::None | Sighting::Present(_) | Sighting::Gone => None,
        }
    }

    pub fn condemned_for(&self) -> Option<&'static str> {
        self.verdict.as_ref().map(|verdict| verdict.reason)
    }

    fn is_gone(&self) -> bool {
        matches!(self.sighting, Sighting::Gone)
    }
}

pub fn owner(kind: &str, meta: &Meta) -> Owner {
    let (name, uid) = (meta.name.clone(), meta.uid.clone());
    Owner {
        api_version: "karpenter.sh/v1".into(),
        kind: kind.into(),
        name,
        uid,
        controller: false,
        block_deletion: true,
    }
}

pub fn has_finalizer(meta: &Meta) -> bool {
    meta.finalizers.iter().any(|finalizer| **finalizer == *FINALIZER)
}

/// Kubernetes refuses new finalizers on an object that is being deleted.
fn add_finalizer(meta: &mut Meta) {
    if !has_finalizer(meta) && !meta.is_deleting() {
        meta.finalizers.push(FINALIZER.into());
    }
}

impl Control {
    pub(crate) fn reconcile_claim(&mut self, name: &Name) -> Step {
        let Some(claim) = self.cluster.claim(name).cloned() else {
            return if self.stopping { Ok(()) } else { self.create_claim(name) };
        };
        if !self.settings.serves(&claim) {
            self.explain_passing_over(&claim);
            self.explain_foreign(&claim);
            return Ok(());
        }
        if self.stopping {
            self.record_known_launch(&claim)?;
            return self.cluster.node_of(&claim).cloned().map_or(Ok(()), |node| self.open_node(&node));
        }
        let host = Host::Claim(name.clone());
        if self.cluster.is_claim_deleting(&claim) {
            self.unseat_all(&host);
            self.end_shortage_pause(name);
            return self.terminate_claim(&claim);
        }
        if !std::mem::replace(&mut self.machine(name).seats_restored, true) {
            self.restore_seats(&claim);
        }
        let is_open = self.is_open(&host);
        self.tend_seats(&host, is_open);
        self.delete_if_condemned(&claim)?;
        self.adopt(&claim)?;
        self.launch(&claim)?;
        self.join(&claim)?;
        self.follow_command(&claim)?;
        // A toleration goes out only for a seat that a restart would find, unless a restart would lift the taint.
        self.record_seats(&claim, is_open || self.disruptor.holds(name))?;
        self.offer_tolerations(&claim);
        self.assess(&claim)
    }

    fn explain_foreign(&mut self, claim: &NodeClaim) {
        if self.settings.is_foreign(claim) && !self.settings.kaito_only {
            let message = "Tenon cannot manage an instance that another controller launched, and will not consolidate, \
                           drift, expire or collect it; to replace it, delete the NodeClaim and then the instance";
            let notice = Notice::new(Severity::Warning, message).about(Kind::NodeClaim, &claim.meta);
            self.say_once_in(SignedDuration::from_hours(1), notice.event("InstanceNotOwned"));
        }
    }

    /// Looks after a node that has no claim of its own.
    pub(crate) fn reconcile_node(&mut self, name: &Name) -> Step {
        let host = Host::Node(name.clone());
        let Some(node) = self.cluster.node(name).filter(|node| self.host_of(node) == host).cloned() else {
            self.unseat_all(&host);
            return Ok(());
        };
        match node.meta.is_deleting() {
            true => self.unseat_all(&host),
            false => self.tend_seats(&host, true),
        }
        if !self.settings.manages(&node.meta.labels) {
            return Ok(());
        }
        self.open_node(&node)?;
        if node.meta.is_deleting() && !self.stopping { self.terminate_orphan(&node) } else { Ok(()) }
    }

    pub(crate) fn machine(&mut self, claim: &Name) -> &mut Machine {
        self.machines.entry(claim.clone()).or_insert_with(|| Machine { first_seen: self.now, ..Machine::default() })
    }

    pub(crate) fn cloud_answered(&mut self, name: &Name, request: &CloudRequest, reply: CloudReply) {
        let Some(claim) = self.cluster.claim(name).cloned() else { return self.look_for_leaked_instances() };
        let now = self.now;
        let machine = self.machine(name);
        machine.cloud_failures = if matches!(reply, CloudReply::Failed(_)) { machine.cloud_failures + 1 } else { 0 };
        let is_launch = matches!(request, CloudRequest::Launch { .. });
        match reply {
            CloudReply::Launched(instance) if !claim.is_launched() => self.instance_launched(&claim, instance),
            CloudReply::Launched(_) | CloudReply::Listed(_) => machine.sighting = Sighting::Present(now),
            CloudReply::Terminating => machine.quiet_until = after(now, TERMINATION_POLL),
            CloudReply::Gone => machine.sighting = Sighting::Gone,
            CloudReply::Failed(CloudError::InsufficientCapacity(cause)) if is_launch => {
                match self.outlasts_failures(&claim) {
                    true => self.keep_through_shortage(&claim, cause),
                    false => self.capacity_short(&claim, cause),
                }
            }
            CloudReply::Failed(error) => {
                let failure = launch::failure_of(error);
                let notice = Notice::new(Severity::Error, "the cloud failed a request, which will be retried")
                    .about(Kind::NodeClaim, &claim.meta)
                    .field("error", &failure.message);
                machine.quiet_until = after(now, CLOUD_RETRY.after(machine.cloud_failures));
                machine.launch_failure = Some(failure).filter(|_| is_launch);
                self.say_once(notice);
            }
        }
    }

    pub(crate) fn interrupt(&mut self, provider_id: Name) {
        self.interruptions.retain(|_, at| self.now < after(*at, WARNING_KEPT_FOR));
        self.interruptions.insert(provider_id.clone(), self.now);
        self.wake_claims_at(&provider_id);
    }

    /// Asks the cloud about a claim's instance, as soon as the last answer allows.
    fn ask_about<T>(&mut self, claim: &NodeClaim, request: CloudRequest) -> Step<T> {
        let quiet_until = self.machine(&claim.meta.name).quiet_until;
        if self.is_due(quiet_until) { self.ask_cloud(request) } else { Err(Pending) }
    }

    fn open_node(&mut self, node: &Arc<Node>) -> Step {
        if !is_reserved(node) {
            return Ok(());
        }
        let mut opened = Node::clone(node);
        lift_reservation(&mut opened);
        self.edit(Write::EditNode, node, opened)
    }
}
