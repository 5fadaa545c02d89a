//! How the launch of a claim differs when one of Kaito's objects waits for it.
//!
//! Kaito shows a claim's conditions on the Workspace, and replaces a deleted claim at once. So a claim that cannot
//! launch is kept and tried again: deleting it would hide the cause, and start a loop.

use std::sync::Arc;

use tenon_model::{
    ClaimApi, Kind, Meta, Name, NodeClaim, NodeClass, NodePool, Operator, SignedDuration, Timestamp, kaito, keys,
};

use crate::Control;
use crate::agenda::{Backoff, Task, after};
use crate::cloud::CloudError;
use crate::conditions::Failure;
use crate::pool::has_other_template;
use crate::protocol::{Notice, Severity};

/// The reason of `Launched=False` for no capacity, no quota or an unknown type.
pub const SHORT: &str = "InsufficientCapacityError";
const SHORTAGE_RETRY: Backoff = Backoff { first: SignedDuration::from_secs(5), longest: SignedDuration::from_mins(3) };

impl Control {
    /// In a pool, a replacement is not kept, and neither is a claim from a template that has changed since.
    pub(crate) fn outlasts_failures(&self, claim: &NodeClaim) -> bool {
        let is_current =
            |pool: &Arc<NodePool>| pool.replicas.is_some() && has_other_template(claim, pool) != Some(true);
        kaito::is_claim(&claim.meta)
            || (kaito::is_pooled(&claim.meta.labels)
                && self.cluster.pool_of(claim).is_some_and(is_current)
                && !self.disruptor.is_replacement(&claim.meta.name))
    }

    /// The class to launch with, as [`crate::cloud::CloudRequest::Launch`] describes it.
    pub(super) fn class_of(&self, claim: &NodeClaim) -> Result<Arc<NodeClass>, Failure> {
        let class = &claim.spec.class;
        let is_optional = kaito::is_claim(&claim.meta) || !self.settings.is_own(class);
        if !is_optional || self.cluster.class(&class.name).is_some() {
            return self.ready_class(class).cloned();
        }
        let own = self.settings.own_class(class);
        let meta = Meta::named("", own.name);
        Ok(Arc::new(NodeClass { meta, group: own.group, kind: own.kind, spec: "{}".into(), ..NodeClass::default() }))
    }

    pub(super) fn keep_through_shortage(&mut self, claim: &NodeClaim, cause: String) {
        let cause = self.unknown_type(claim).unwrap_or(cause);
        let notice = Notice::new(Severity::Warning, format!("insufficient capacity, will retry: {cause}"));
        self.say_once(notice.about(Kind::NodeClaim, &claim.meta).event(SHORT));
        let message = match claim.api {
            // The releases that create Machines compare the whole message.
            ClaimApi::Machine => kaito::UNAVAILABLE.into(),
            ClaimApi::V1 | ClaimApi::V1Beta1 => format!("{}: {cause}", kaito::UNAVAILABLE),
        };
        let now = self.now;
        let machine = self.machine(&claim.meta.name);
        machine.quiet_until = after(now, SHORTAGE_RETRY.after(machine.cloud_failures));
        machine.launch_failure = Some(super::launch::failure_of(CloudError::Other { reason: SHORT.into(), message }));
    }

    /// A claim that is being deleted need not wait for its next launch.
    pub(super) fn end_shortage_pause(&mut self, claim: &Name) {
        let machine = self.machine(claim);
        if machine.launch_failure.take_if(|failure| failure.reason == SHORT).is_some() {
            (machine.quiet_until, machine.cloud_failures) = (Timestamp::MIN, 0);
        }
    }

    fn unknown_type(&self, claim: &NodeClaim) -> Option<String> {
        let mut lists = claim.spec.requirements.iter().filter(|own| own.operator == Operator::In);
        let types = &lists.find(|own| *own.key == *keys::INSTANCE_TYPE)?.values;
        (types.iter().all(|name| self.market.listed().get(name).is_none()))
            .then(|| format!("the provider has no instance type {}", types.join(" or ")))
    }

    /// After a change to a class, which may be what they were waiting for.
    pub(crate) fn wake_kept_claims(&mut self) {
        for claim in self.cluster.all::<NodeClaim>().filter(|own| !own.is_launched() && kaito::awaits(&own.meta)) {
            self.agenda.wake(Task::Claim(claim.meta.name.clone()));
        }
    }

    /// Silence is what makes a Workspace without nodes hard to debug.
    pub(super) fn explain_passing_over(&mut self, claim: &NodeClaim) {
        if !kaito::is_claim(&claim.meta) || claim.is_launched() || claim.meta.is_deleting() {
            return;
        }
        let class = &claim.spec.class;
        let why = match self.settings.takes_from_kaito(class) {
            true => "another provisioner has taken it".into(),
            false => format!("its class, {} of {:?}, is another provisioner's", class.kind, class.group),
        };
        let notice = Notice::new(Severity::Info, format!("leaving Kaito's claim alone: {why}"));
        self.say_once_in(SignedDuration::from_hours(1), notice.about(Kind::NodeClaim, &claim.meta));
    }
}
