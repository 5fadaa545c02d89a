//! Finds, lists and terminates instances.

use std::time::Duration;

use serde_json::{Value as Json, json};
use tenon_control::cloud::{CloudError, CloudReply};
use tenon_model::{CapacityType, Name, NodeClaim, Timestamp, keys};
use tokio::time::sleep;

use crate::client::Service;
use crate::client::wire::{Reply, filter};
use crate::names::{CLAIM_TAG, CLASS, CLUSTER_TAG, Tags, instance_id, provider_id};
use crate::placement::Placement;
use crate::provider::{Provider, failure};
use crate::{Client, Error};

/// For this long after a launch, EC2's not knowing an instance proves nothing.
pub const VISIBLE_WITHIN: Duration = Duration::from_mins(2);

#[derive(Clone, Debug, Default)]
pub struct Ec2Instance {
    pub id: String,
    pub state: String,
    pub instance_type: String,
    pub zone: String,
    pub zone_id: Option<String>,
    pub image: String,
    pub subnet: String,
    /// Of the primary interface, sorted.
    pub security_groups: Vec<String>,
    pub placement: Placement,
    pub is_spot: bool,
    /// The one that it was launched into on purpose. EC2 may also match it to an open one by itself.
    pub reservation: Option<String>,
    pub tags: Tags,
}

impl Ec2Instance {
    fn read(item: &Json) -> Self {
        let mut security_groups: Vec<String> =
            item.items("groupSet").iter().map(|group| group.text("groupId").into()).collect();
        security_groups.sort();
        let preference = item.text("capacityReservationSpecification.capacityReservationPreference");
        Self {
            id: item.text("instanceId").into(),
            state: item.text("instanceState.name").into(),
            instance_type: item.text("instanceType").into(),
            zone: item.text("placement.availabilityZone").into(),
            zone_id: item.nonempty("placement.availabilityZoneId"),
            image: item.text("imageId").into(),
            subnet: item.text("subnetId").into(),
            security_groups,
            placement: Placement::read(&item["placement"]),
            is_spot: item.text("instanceLifecycle") == "spot",
            reservation: item.nonempty("capacityReservationId").filter(|_| preference == "capacity-reservations-only"),
            tags: item.tags(),
        }
    }

    pub fn capacity_type(&self) -> CapacityType {
        match self {
            Self { is_spot: true, .. } => CapacityType::Spot,
            Self { reservation: Some(_), .. } => CapacityType::Reserved,
            _ => CapacityType::OnDemand,
        }
    }

    /// Older releases of Karpenter set only the second of the cluster's tags.
    fn belongs_to(&self, cluster: &str) -> bool {
        self.tags.contains_key(keys::NODE_POOL)
            && (self.tags.get(CLUSTER_TAG).is_some_and(|own| own == cluster)
                || self.tags.contains_key(&format!("kubernetes.io/cluster/{cluster}")))
    }

    pub fn is_terminated(&self) -> bool {
        self.state == "terminated"
    }

    /// A stopped instance is not: it can start again, and its volumes are billed.
    pub fn is_ending(&self) -> bool {
        self.is_terminated() || self.state == "shutting-down"
    }
}

impl Client {
    /// By filter, because a list of IDs fails as a whole for one that is stale.
    pub(crate) async fn instances(&self, filters: Vec<Json>) -> Result<Vec<Ec2Instance>, Error> {
        let read = |page: &Json| {
            let items = page.items("reservationSet").iter().flat_map(|reservation| reservation.items("instancesSet"));
            items.map(Ec2Instance::read).collect()
        };
        self.pages(Service::Ec2, "DescribeInstances", json!({"Filter": filters, "MaxResults": 1000}), read).await
    }
}

impl Provider {
    /// Those launched for this cluster's claims, terminated ones included. The filters are not taken on trust.
    pub async fn own_instances(&self, claim: Option<&str>) -> Result<Vec<Ec2Instance>, Error> {
        let wanted = [(CLUSTER_TAG, Some(&*self.settings.cluster_name)), (CLAIM_TAG, claim)];
        let wanted: Vec<(&str, &str)> = wanted.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
        let mut instances = self
            .aws
            .instances(wanted.iter().map(|(key, value)| filter(&format!("tag:{key}"), [*value])).collect())
            .await?;
        instances.retain(|Ec2Instance { tags, .. }| {
            tags.contains_key(keys::NODE_POOL)
                && tags.contains_key(CLASS)
                && wanted.iter().all(|(key, value)| tags.get(*key).is_some_and(|own| own == value))
        });
        Ok(instances)
    }

    /// The live instance that carries the claim's name.
    pub async fn instance_of(&self, claim: &NodeClaim) -> Result<Option<Ec2Instance>, Error> {
        Ok(self.own_instances(Some(&claim.meta.name)).await?.into_iter().find(|instance| !instance.is_ending()))
    }

    /// `None` if it is gone for certain.
    async fn instance_at(&self, provider_id: &Name) -> Result<Option<Ec2Instance>, CloudError> {
        let Some(id) = instance_id(provider_id) else { return Ok(None) };
        match self
            .aws
            .instances(vec![filter("instance-id", [id])])
            .await?
            .into_iter()
            .find(|instance| instance.id == id)
        {
            None if self.is_fresh(provider_id, id) => Err(not_visible()),
            found => Ok(found.filter(|instance| !instance.is_terminated())),
        }
    }

    fn is_fresh(&self, provider_id: &Name, id: &str) -> bool {
        let state = self.state();
        let recorded = state.claim_of(id).and_then(|claim| claim.status.conditions.get("Launched")?.since);
        state.launched.get(provider_id).is_some_and(|at| at.elapsed() < VISIBLE_WITHIN)
            || recorded.is_some_and(|at| Timestamp::now().duration_since(at).unsigned_abs() < VISIBLE_WITHIN)
    }

    pub async fn find(&self, claim: &NodeClaim) -> Result<CloudReply, CloudError> {
        let found = match (&claim.status.provider_id, self.last_attempt(claim)) {
            (Some(provider_id), _) => self.instance_at(provider_id).await?,
            (None, Some(attempt)) => match self.instance_of(claim).await? {
                None if attempt.may_be_hidden() => return Err(not_visible()),
                found => found,
            },
            (None, None) => None,
        };
        Ok(found.map_or(CloudReply::Gone, |instance| CloudReply::Launched(self.describe(claim, &instance))))
    }

    pub async fn terminate(&self, provider_id: &Name) -> Result<CloudReply, CloudError> {
        let Some(instance) = self.instance_at(provider_id).await? else { return Ok(CloudReply::Gone) };
        if !instance.is_ending() {
            self.check_may_terminate(&instance).await?;
            match self.aws.ec2("TerminateInstances", &json!({"InstanceId": [instance.id]})).await {
                Err(error) if error.code != "InvalidInstanceID.NotFound" => return Err(error.into()),
                _ => {}
            }
        }
        Ok(CloudReply::Terminating)
    }

    /// A claim's provider ID can be edited or restored from another cluster's backup, so the instance has the last word.
    async fn check_may_terminate(&self, instance: &Ec2Instance) -> Result<(), CloudError> {
        let (id, cluster) = (&instance.id, &self.settings.cluster_name);
        if !instance.belongs_to(cluster) {
            let message = format!(
                "{id} lacks the tags {} and {CLUSTER_TAG}={cluster}; add them, or remove the NodeClaim's finalizer",
                keys::NODE_POOL
            );
            return Err(failure("InstanceNotOwned", message));
        }
        while self.awaits_shifts() {
            sleep(Duration::from_millis(100)).await;
        }
        let mut state = self.state();
        state.zone_ids.extend(instance.zone_id.clone().map(|zone_id| (instance.zone.clone(), zone_id)));
        match state.is_shifted(&instance.zone) {
            true => Err(failure("ZonalShift", format!("{id} stays until the zonal shift of {} ends", instance.zone))),
            false => Ok(()),
        }
    }

    pub async fn list(&self) -> Result<CloudReply, CloudError> {
        let live = self.own_instances(None).await?.into_iter().filter(|instance| !instance.is_ending());
        Ok(CloudReply::Listed(live.map(|instance| provider_id(&instance.zone, &instance.id)).collect()))
    }
}

fn not_visible() -> CloudError {
    failure("InstanceNotVisible", "EC2 does not list the new instance yet")
}
