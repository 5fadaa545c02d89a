//! Gets a claim its instance, and never a second one.
//!
//! Each request is recorded on the claim, with its client token, before it is sent. Whoever finds a record sends that
//! same request again until EC2 says what came of it, and only then makes another.

mod attempt;
mod choose;
mod draft;
mod fleet;
mod rehearse;
mod template;

use std::sync::Arc;

use serde_json::json;
use tenon_api::ec2::EFA;
use tenon_control::cloud::{CloudError, Instance};
use tenon_control::protocol::Change;
use tenon_kube::Resource;
use tenon_model::{Labels, NodeClaim, NodeClass, Object, Timestamp, kaito, keys};
use tokio::time::Instant;

use crate::class::Resolved;
use crate::instances::{Ec2Instance, VISIBLE_WITHIN};
use crate::names::{HASH, HASH_VERSION, OWN_HASH_VERSION, PROFILE, RESERVATION_ID, provider_id};
use crate::provider::{Provider, failure};
pub use attempt::Attempt;
use attempt::RECORD;
use fleet::Outcome;
pub use template::KnownTemplate;

/// Enough to go through a reservation, spot and on-demand, and each zone's other subnets.
const MAX_FLEETS: usize = 6;

impl Provider {
    pub async fn launch(&self, claim: &NodeClaim, class: &NodeClass) -> Result<Instance, CloudError> {
        if class.meta.uid.is_empty() {
            let message = format!("EC2NodeClass {} does not exist; create it for Kaito's nodes", class.meta.name);
            return Err(failure("NodeClassNotFound", message));
        }
        let resolved = self.state().resolved.get(&class.meta.name).filter(|own| own.is_of(&class.meta)).cloned();
        let class = resolved.ok_or_else(|| failure("NodeClassNotReady", "the EC2NodeClass is not resolved yet"))?;
        let earlier = self.last_attempt(claim).and_then(|attempt| attempt.shortage);
        let mut shortage = earlier.unwrap_or_else(|| "no offering that suits the NodeClaim is on sale".into());
        let mut may_remake_templates = true;
        for _ in 0..MAX_FLEETS {
            let (attempt, outcome) = match self.last_attempt(claim) {
                Some(open) if !open.is_spent => {
                    let outcome = self.settle(claim, &open).await?;
                    (open, outcome)
                }
                last => {
                    let number = last.map_or(1, |last| last.number.saturating_add(1));
                    let Some(attempt) = self.prepare(claim, &class, number).await? else {
                        return Err(CloudError::InsufficientCapacity(shortage));
                    };
                    let outcome = self.send(claim, &attempt).await?;
                    (attempt, outcome)
                }
            };
            match outcome {
                Outcome::Launched(instance) => return Ok(self.welcome(claim, &attempt, &instance)),
                Outcome::Short(message) => shortage = message,
                Outcome::TemplateMissing(error) if !may_remake_templates => return Err(error),
                Outcome::TemplateMissing(_) => may_remake_templates = false,
            }
        }
        // Other offerings may still be on sale, so the launch is to be tried again.
        Err(failure("LaunchFailed", format!("{MAX_FLEETS} fleets in a row launched nothing: {shortage}")))
    }

    pub fn last_attempt(&self, claim: &NodeClaim) -> Option<Attempt> {
        self.state().attempts.get(&claim.meta.uid).cloned().or_else(|| Attempt::recorded_on(claim, self.started))
    }

    /// Learns the outcome of an attempt that may have been sent before.
    async fn settle(&self, claim: &NodeClaim, attempt: &Attempt) -> Result<Outcome, CloudError> {
        match self.instance_of(claim).await? {
            Some(instance) => Ok(Outcome::Launched(Box::new(instance))),
            None => self.send(claim, attempt).await,
        }
    }

    /// Makes the templates, and records the attempt. `None` if nothing is on sale.
    async fn prepare(&self, claim: &NodeClaim, class: &Resolved, number: u32) -> Result<Option<Attempt>, CloudError> {
        let Some((attempt, templates)) = self.draft(claim, class)? else { return Ok(None) };
        for template in &templates {
            self.ensure_template(template).await?;
        }
        let attempt = Attempt { number, recorded: Timestamp::now(), ..attempt };
        let record = json!({"annotations": {RECORD: json!(attempt).to_string()}});
        let recorded = self.cluster.patch_metadata(Resource::NODE_CLAIM, &claim.meta, record).await;
        // Even a write that seems to have failed may show up on the claim, but this attempt will never be sent.
        self.state()
            .attempts
            .insert(claim.meta.uid.clone(), Attempt { is_spent: recorded.is_err(), ..attempt.clone() });
        recorded.map_err(|error| failure("LaunchNotRecorded", format!("cannot annotate the NodeClaim: {error}")))?;
        Ok(Some(attempt))
    }

    /// Describes a new instance to the controllers.
    fn welcome(&self, claim: &NodeClaim, attempt: &Attempt, instance: &Ec2Instance) -> Instance {
        // Kaito writes ubuntu unless told otherwise, on any cloud.
        if !matches!(kaito::image_family(claim), Ok(None | Some(kaito::ImageFamily::Ubuntu))) {
            let name = &*claim.meta.name;
            tracing::warn!(
                NodeClaim = name,
                "{} has no effect: the EC2NodeClass chooses the image",
                kaito::IMAGE_FAMILY
            );
        }
        let mut described = self.describe(claim, instance);
        described.annotations = Labels::from_iter([
            (HASH, &*attempt.class_hash),
            (HASH_VERSION, OWN_HASH_VERSION),
            (PROFILE, &attempt.profile),
        ]);
        let launched = &mut self.state().launched;
        launched.retain(|_, at| at.elapsed() < VISIBLE_WITHIN);
        launched.insert(described.provider_id.clone(), Instant::now());
        described
    }

    /// With the labels and resources of its type, as far as the catalog has it.
    pub fn describe(&self, claim: &NodeClaim, instance: &Ec2Instance) -> Instance {
        let catalog = self.state().catalog.clone().unwrap_or_default();
        let name = &instance.instance_type;
        let listed =
            catalog.of_class(&claim.spec.class.name).get(name).or(catalog.get(name)).cloned().unwrap_or_default();
        let bought = [
            (keys::INSTANCE_TYPE, &**name),
            (keys::ZONE, &instance.zone),
            (keys::CAPACITY_TYPE, instance.capacity_type().as_str()),
        ];
        let bought: Labels =
            bought.into_iter().chain(instance.reservation.as_deref().map(|id| (RESERVATION_ID, id))).collect();
        let bought = bought.merged(&instance.placement.labels());
        let offered = listed.offering_of(&bought).map(|offering| offering.labels.clone()).unwrap_or_default();
        let (mut capacity, mut allocatable) = (listed.capacity.clone(), listed.allocatable.clone());
        let class = self.state().resolved.get(&claim.spec.class.name).cloned();
        // Unless the class lists interfaces, an instance gets EFAs only if its claim asks for them.
        let lacks_efa = claim.requests.get(EFA) == 0 && class.is_some_and(|own| own.spec.network_interfaces.is_empty());
        for resources in [&mut capacity, &mut allocatable] {
            if lacks_efa && resources.get(EFA) > 0 {
                resources.set(EFA, 0);
            }
            resources.raise_to(&choose::overlaid_requests(claim));
        }
        Instance {
            provider_id: provider_id(&instance.zone, &instance.id),
            image_id: Some(instance.image.as_str().into()),
            labels: listed.labels.merged(&offered).merged(&bought),
            annotations: Labels::default(),
            capacity,
            allocatable,
        }
    }

    /// The claim, if the change shows that it holds its instance's ID and so no longer needs its record.
    pub fn settled_launch(change: &Change) -> Option<Arc<NodeClaim>> {
        let Change::Applied(Object::NodeClaim(claim)) = change else { return None };
        (claim.is_launched() && claim.meta.annotations.contains(RECORD)).then(|| claim.clone())
    }

    /// A failure is harmless, and the claim's next change brings another try.
    pub async fn erase_attempt(self: Arc<Self>, claim: Arc<NodeClaim>) {
        self.state().attempts.remove(&claim.meta.uid);
        let erased =
            self.cluster.patch_metadata(Resource::NODE_CLAIM, &claim.meta, json!({"annotations": {RECORD: null}}));
        if let Err(error) = erased.await {
            tracing::debug!(NodeClaim = &*claim.meta.name, error, "cannot erase the record of a launch");
        }
    }
}
