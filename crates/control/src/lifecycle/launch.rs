//! Gets a claim its instance.

use std::sync::Arc;

use tenon_model::{ConditionStatus, Kind, NodeClaim, SignedDuration, kaito, keys};

use super::condemn::Verdict;
use super::kaito::SHORT;
use super::{LAUNCHED, PREREQUISITES, Sighting, add_finalizer, has_finalizer};
use crate::Control;
use crate::cloud::{CloudError, CloudRequest, Instance};
use crate::conditions::{Editor, Failure};
use crate::outbox::{Pending, Step};
use crate::placement::SEATS;
use crate::protocol::{Edit, Notice, Severity, Write};
use crate::provision::{allowed_offerings, bought_offering, offering_name, planned_offering};

const MAX_MESSAGE_CHARS: usize = 300;
/// A claim and its class may be created together, and seen in either order.
const CLASS_LAG: SignedDuration = SignedDuration::from_secs(5);

/// The claim's own labels beat the provider's, and the provider's annotations beat the claim's.
pub fn describe_instance(claim: &mut NodeClaim, instance: &Instance) {
    claim.meta.labels = instance.labels.merged(&claim.meta.labels);
    claim.meta.annotations = claim.meta.annotations.merged(&instance.annotations);
    claim.status.provider_id = Some(instance.provider_id.clone());
    claim.status.image_id = instance.image_id.clone();
    claim.status.capacity = instance.capacity.clone();
    claim.status.allocatable = instance.allocatable.clone();
}

pub fn failure_of(error: CloudError) -> Failure {
    let (reason, message) = match &error {
        CloudError::InsufficientCapacity(message) => ("", message),
        CloudError::Other { reason, message } => (&**reason, message),
    };
    let reason = if reason.is_empty() { "LaunchFailed" } else { reason };
    Failure::new(reason, message.chars().take(MAX_MESSAGE_CHARS).collect::<String>())
}

impl Control {
    /// Gives a claim that someone else created what Tenon's own start with.
    pub(super) fn adopt(&mut self, claim: &Arc<NodeClaim>) -> Step {
        if has_finalizer(&claim.meta) && self.settings.manages(&claim.meta.labels) {
            return Ok(());
        }
        let mut adopted = NodeClaim::clone(claim);
        add_finalizer(&mut adopted.meta);
        adopted.meta.labels = claim.meta.labels.merged(&self.settings.marks(&claim.spec.class));
        kaito::add_required_labels(&mut adopted);
        self.edit(Write::EditClaim, claim, adopted)
    }

    pub(super) fn launch(&mut self, claim: &Arc<NodeClaim>) -> Step {
        if claim.is_launched() {
            return Ok(());
        }
        self.record_known_launch(claim)?;
        let machine = self.machine(&claim.meta.name);
        let (failure, class, is_kept) =
            (machine.launch_failure.clone(), self.class_of(claim), self.outlasts_failures(claim));
        if let Some(failure) = class.clone().err().filter(|_| is_kept).or(failure) {
            let status = if failure.reason == SHORT { ConditionStatus::False } else { ConditionStatus::Unknown };
            let mut failed = NodeClaim::clone(claim);
            let mut conditions = Editor::new(&mut failed.status.conditions, &claim.meta, self.now);
            conditions.start(&PREREQUISITES);
            conditions.set(LAUNCHED, status, &failure.reason, &failure.message);
            conditions.sum_up(&PREREQUISITES);
            self.edit(Write::EditClaimStatus, claim, failed)?;
        }
        match class {
            // Without its catalog a cloud has nothing on sale, and a RAGEngine gives up for good on hearing that.
            Ok(_) if is_kept && !self.market.is_open() => Err(Pending),
            Ok(class) => self.ask_about(claim, CloudRequest::Launch { claim: claim.clone(), class }),
            Err(_) if is_kept => Err(Pending),
            Err(failure) if claim.meta.created.is_none_or(|created| self.has_elapsed(CLASS_LAG, created)) => {
                self.machine(&claim.meta.name).verdict = Some(Verdict::new("nodeclass_not_ready", failure.message));
                self.delete_if_condemned(claim)
            }
            Err(_) => Err(Pending),
        }
    }

    /// A cloud takes the planned offering if it can, so a dearer one means that it could not.
    pub(super) fn instance_launched(&mut self, claim: &NodeClaim, instance: Instance) {
        let catalog = self.market.listed().clone();
        if let Some((planned, bought)) = planned_offering(&catalog, claim)
            .zip(bought_offering(catalog.of_class(&claim.spec.class.name), &instance.labels))
            && bought.1.price > planned.1.price
        {
            self.market.sold_out(offering_name(planned), self.now);
        }
        self.machine(&claim.meta.name).sighting = Sighting::Launched(Box::new(instance));
    }

    /// The next plan does without every offering that the claim allowed, and so falls back to others.
    pub(super) fn capacity_short(&mut self, claim: &NodeClaim, cause: String) {
        let catalog = self.market.listed().clone();
        let offerings = allowed_offerings(&catalog, claim).into_iter().chain(planned_offering(&catalog, claim));
        let offerings: Vec<_> = offerings.map(offering_name).collect();
        self.disruptor.note_shortage(&claim.meta.name, &offerings, self.now);
        offerings.into_iter().for_each(|offering| self.market.sold_out(offering, self.now));
        let notice = Notice::new(Severity::Warning, format!("insufficient capacity: {cause}"));
        self.say(notice.about(Kind::NodeClaim, &claim.meta).event("InsufficientCapacityError"));
        self.machine(&claim.meta.name).verdict = Some(Verdict::new("insufficient_capacity", cause));
    }

    /// Only returns `Ok` if there is nothing to record.
    pub(super) fn record_known_launch(&mut self, claim: &Arc<NodeClaim>) -> Step {
        let instance = self.machine(&claim.meta.name).instance().filter(|_| !claim.is_launched()).cloned();
        instance.map_or(Ok(()), |instance| self.record_launch(claim, &instance))
    }

    /// Labels go first: once `Launched` is stored, nothing asks the cloud for them again.
    fn record_launch(&mut self, claim: &Arc<NodeClaim>, instance: &Instance) -> Step {
        let mut launched = NodeClaim::clone(claim);
        describe_instance(&mut launched, instance);
        // The provider's copy of the claim's annotations may be out of date.
        if let Some(seats) = claim.meta.annotations.get_name(SEATS) {
            launched.meta.annotations.insert(SEATS, seats.clone());
        }
        self.edit(Write::EditClaim, claim, NodeClaim { meta: launched.meta.clone(), ..NodeClaim::clone(claim) })?;

        let mut conditions = Editor::new(&mut launched.status.conditions, &claim.meta, self.now);
        conditions.start(&PREREQUISITES);
        conditions.set_true(LAUNCHED);
        self.note_progress(&mut launched);
        let label = |key| claim.meta.labels.get(key).unwrap_or_default();
        let notice = Notice::new(Severity::Info, "launched nodeclaim")
            .about(Kind::NodeClaim, &claim.meta)
            .field("provider-id", &instance.provider_id)
            .field("instance-type", label(keys::INSTANCE_TYPE))
            .field("zone", label(keys::ZONE))
            .field("capacity-type", label(keys::CAPACITY_TYPE));
        self.write(Write::EditClaimStatus(Edit { before: claim.clone(), after: Arc::new(launched) }), [notice])
    }
}
