//! Compares each claim with its instance and its class: drift, health, tags and the real size of nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value as Json, json};
use tenon_control::cloud::CloudEvent;
use tenon_kube::Resource;
use tenon_model::{CapacityType, Name, NodeClaim, SignedDuration, Timestamp, keys};
use tokio::time::sleep;

use crate::Error;
use crate::class::Resolved;
use crate::client::wire::{Reply, filter};
use crate::instances::Ec2Instance;
use crate::names::{
    ACCEPTED_DRIFT, ACCEPTED_DRIFT_PENDING, CLAIM_TAG, HASH, HASH_VERSION, OWN_HASH_VERSION, RESERVATION_ID,
    RESERVATION_INTERRUPTIBLE, RESERVATION_TYPE, TAGGED, Tags, instance_id, tag_list,
};
use crate::provider::{Provider, rest};

const INTERVAL: Duration = Duration::from_mins(1);
/// However often it is woken, a round is followed by this pause for each claim, as its cost grows with them.
const PAUSE_PER_CLAIM: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// So that tagging a burst of nodes never holds up a round for long.
const TAGS_PER_ROUND: usize = 10;
const IMPAIRED_LIMIT: SignedDuration = SignedDuration::from_secs(120);
const DEADLINE: &str = "karpenter.sh/nodeclaim-termination-timestamp";

impl Provider {
    pub async fn audit_instances(self: Arc<Self>) {
        loop {
            rest(&self.wake_audit, INTERVAL).await;
            let is_live = |claim: &&Arc<NodeClaim>| claim.is_launched() && !claim.meta.is_deleting();
            let claims: Vec<_> = self.state().own_claims().filter(is_live).cloned().collect();
            if claims.is_empty() {
                continue;
            }
            self.learn_memory(&claims);
            if self.aws.is_read_only() {
                continue;
            }
            match self.own_instances(None).await {
                Ok(instances) => self.audit(&claims, &instances).await,
                Err(error) => self.degrade(&error, "nodes are not checked for drift"),
            }
            if let Err(error) = self.check_health().await {
                self.degrade(&error, "scheduled events and failed status checks go unnoticed");
            }
            sleep(LONGEST_PAUSE.min(PAUSE_PER_CLAIM * claims.len() as u32)).await;
        }
    }

    async fn audit(&self, claims: &[Arc<NodeClaim>], instances: &[Ec2Instance]) {
        let instances: BTreeMap<&str, _> = instances.iter().map(|instance| (&*instance.id, instance)).collect();
        if self.has_stray(instances.values().copied()) {
            self.herald.announce(CloudEvent::StrayInstance);
        }
        let mut untagged = Vec::new();
        for claim in claims {
            let Some(provider_id) = claim.status.provider_id.clone() else { continue };
            let Some(&instance) = instance_id(&provider_id).and_then(|id| instances.get(id)) else { continue };
            let class = self.state().resolved.get(&claim.spec.class.name).cloned();
            let reservation =
                class.as_ref().zip(instance.reservation.as_ref()).and_then(|(class, id)| class.reservation(id));
            if instance.is_ending() || reservation.is_some_and(|reservation| reservation.is_expiring) {
                self.herald.announce(CloudEvent::Interruption { provider_id });
                continue;
            }
            // A class that resolves to nothing is in error, which is no reason to replace its nodes.
            if let Some(class) = &class {
                self.restamp(claim, class).await;
                let reason = self.drift(claim, instance, class).await.map(Name::from);
                self.herald.announce(CloudEvent::Drift { provider_id, reason });
            }
            if claim.meta.labels.contains(RESERVATION_ID) && instance.reservation.is_none() && claim.is_registered() {
                self.relabel_as_on_demand(claim).await;
            }
            if claim.is_registered() && !claim.meta.annotations.contains(TAGGED) {
                untagged.push((claim, instance));
            }
        }
        self.tag(&untagged).await;
    }

    /// A migrated node starts as up to date, and drifts like any other when its class next wants something new.
    async fn drift(&self, claim: &NodeClaim, instance: &Ec2Instance, class: &Resolved) -> Option<&'static str> {
        let found = differences(claim, instance, class);
        let entry = |(reason, wanted): &(&str, String)| format!("{reason}={wanted}");
        let accepted = claim.meta.annotations.get(ACCEPTED_DRIFT).unwrap_or_default();
        if accepted == ACCEPTED_DRIFT_PENDING {
            let entries = (!found.is_empty()).then(|| Vec::from_iter(found.iter().map(entry)).join(","));
            self.amend(claim, json!({"annotations": {ACCEPTED_DRIFT: entries}})).await;
            return None;
        }
        found.iter().find(|own| !accepted.split(',').any(|known| known == entry(own))).map(|(reason, _)| *reason)
    }

    /// It may only be a launch in progress. The controllers take their time to tell.
    fn has_stray<'a>(&self, mut instances: impl Iterator<Item = &'a Ec2Instance>) -> bool {
        let state = self.state();
        let claimed: BTreeSet<_> =
            state.own_claims().filter_map(|claim| instance_id(claim.status.provider_id.as_deref()?)).collect();
        instances.any(|instance| !instance.is_ending() && !claimed.contains(&*instance.id))
    }

    /// Gives a claim that another version hashed the class's present hash, so that a takeover replaces nothing.
    async fn restamp(&self, claim: &NodeClaim, class: &Resolved) {
        if claim.meta.annotations.get(HASH_VERSION) == Some(OWN_HASH_VERSION) {
            return;
        }
        let mut annotations = json!({HASH_VERSION: OWN_HASH_VERSION});
        if !claim.status.conditions.is_true("Drifted") {
            annotations[HASH] = class.hash.as_str().into();
        }
        self.amend(claim, json!({"annotations": annotations})).await;
    }

    /// The Node goes first: the claim's label is what brings another try.
    async fn relabel_as_on_demand(&self, claim: &NodeClaim) {
        let labels = json!({"labels": {
            keys::CAPACITY_TYPE: CapacityType::OnDemand.as_str(),
            RESERVATION_ID: null,
            RESERVATION_INTERRUPTIBLE: null,
            RESERVATION_TYPE: null,
        }});
        let node = claim.status.node_name.as_ref().and_then(|name| self.state().nodes.get(name).cloned());
        if let Some(node) = node
            && let Err(error) = self.cluster.patch_metadata(Resource::NODE, &node.meta, labels.clone()).await
        {
            return tracing::warn!(Node = &*node.meta.name, error, "cannot relabel a node that lost its reservation");
        }
        self.amend(claim, labels).await;
    }

    /// Sends only the two tags that IAM policies allow after the launch.
    async fn tag(&self, untagged: &[(&Arc<NodeClaim>, &Ec2Instance)]) {
        let mut tagged = 0;
        for (claim, instance) in untagged.iter().take(TAGS_PER_ROUND) {
            let wanted = [("Name", claim.status.node_name.as_deref()), (CLAIM_TAG, Some(&*claim.meta.name))];
            let missing = wanted.into_iter().filter(|(key, _)| !instance.tags.contains_key(*key));
            let tags: Tags = missing.filter_map(|(key, value)| Some((key.into(), value?.into()))).collect();
            let parameters = json!({"ResourceId": [instance.id], "Tag": tag_list(&tags)});
            if !tags.is_empty()
                && let Err(error) = self.aws.ec2("CreateTags", &parameters).await
            {
                self.degrade(&error, "instances are not named after their nodes");
                continue;
            }
            self.amend(claim, json!({"annotations": {TAGGED: "true"}})).await;
            tagged += 1;
        }
        if tagged > 0 && untagged.len() > TAGS_PER_ROUND {
            self.wake_audit.notify_one();
        }
    }

    /// The next round tries again.
    async fn amend(&self, claim: &NodeClaim, metadata: Json) -> bool {
        let patched = self.cluster.patch_metadata(Resource::NODE_CLAIM, &claim.meta, metadata).await;
        patched
            .inspect_err(|error| tracing::warn!(NodeClaim = &*claim.meta.name, error, "cannot update a NodeClaim"))
            .is_ok()
    }

    /// Replaces the estimate of a type's memory with the least that a node of it has had.
    fn learn_memory(&self, claims: &[Arc<NodeClaim>]) {
        let mut state = self.state();
        let seen = claims.iter().filter_map(|claim| {
            let memory = state.nodes.get(claim.status.node_name.as_ref()?)?.capacity.memory();
            let key = (claim.meta.labels.get_name(keys::INSTANCE_TYPE)?.clone(), claim.status.image_id.clone()?);
            (memory > 0).then_some((key, memory))
        });
        for (key, memory) in seen.collect::<Vec<_>>() {
            if state.memory_seen.get(&key).is_none_or(|least| memory < *least) {
                state.memory_seen.insert(key, memory);
                self.wake_catalog.notify_one();
            }
        }
    }

    async fn check_health(&self) -> Result<(), Error> {
        let events = ["instance-reboot", "instance-retirement", "instance-stop", "system-maintenance", "system-reboot"];
        let mut handled = BTreeSet::new();
        for filter in [
            filter("instance-status.status", ["impaired"]),
            filter("system-status.status", ["impaired"]),
            filter("event.code", events),
        ] {
            let parameters = json!({"Filter": [filter], "MaxResults": 1000});
            for status in self.aws.ec2_all("DescribeInstanceStatus", parameters, "instanceStatusSet").await? {
                if handled.insert(status.text("instanceId").to_owned()) {
                    self.heed_status(&status).await;
                }
            }
        }
        Ok(())
    }

    async fn heed_status(&self, status: &Json) {
        let now = Timestamp::now();
        let has_failed = |check: &Json| {
            let since = check.parsed::<Timestamp>("impairedSince").filter(|_| check.text("status") == "failed");
            since.is_some_and(|since| now.duration_since(since) >= IMPAIRED_LIMIT)
        };
        let is_dead = ["instanceStatus.details", "systemStatus.details"]
            .iter()
            .flat_map(|path| status.items(path))
            .any(has_failed);
        // Events that are over stay listed for a week.
        let is_due = |event: &Json| {
            !["[Completed]", "[Canceled]"].iter().any(|mark| event.text("description").starts_with(mark))
        };
        let Some(claim) = self.state().claim_of(status.text("instanceId")).cloned() else { return };
        if let Some(provider_id) = claim.status.provider_id.clone()
            && (is_dead || status.items("eventsSet").iter().any(is_due))
        {
            self.herald.announce(CloudEvent::Interruption { provider_id });
        }
        // Its kubelet cannot end pods gracefully, so the drain must not wait for it. This comes second, because the
        // controllers take the deadline off a claim that is staying.
        let deadline = claim.meta.annotations.get(DEADLINE).and_then(|text| text.parse::<Timestamp>().ok());
        if is_dead && deadline.is_none_or(|deadline| now < deadline) {
            self.amend(&claim, json!({"annotations": {DEADLINE: format!("{now:.0}")}})).await;
        }
    }
}

/// Each way in which the instance is not what its class would launch now, with what the class wants instead.
fn differences(claim: &NodeClaim, instance: &Ec2Instance, class: &Resolved) -> Vec<(&'static str, String)> {
    let annotations = &claim.meta.annotations;
    let is_comparable = annotations.get(HASH_VERSION) == Some(OWN_HASH_VERSION);
    let image = class.image_for(&claim.meta.labels).map(|image| &image.id);
    let groups: Vec<&str> = class.security_groups.iter().map(|group| &*group.id).collect();
    let placement_group = class.placement_group.as_ref().map(|group| &group.id);
    let is_unselected = |id: &String| class.reservation(id).is_none();
    // An instance that is still pending may show neither groups nor a subnet.
    let has_other_groups = !instance.security_groups.is_empty() && groups != instance.security_groups;
    let has_other_subnet = !instance.subnet.is_empty() && class.subnets.iter().all(|own| own.id != instance.subnet);
    let has_other_hash = is_comparable && annotations.get(HASH).is_some_and(|hash| hash != class.hash);
    let checks = [
        ("NodeClassDrift", has_other_hash, Some(class.hash.clone())),
        ("AMIDrift", image != Some(&instance.image), image.cloned()),
        ("SecurityGroupDrift", has_other_groups, Some(groups.join("+"))),
        ("SubnetDrift", has_other_subnet, None),
        ("CapacityReservationDrift", instance.reservation.as_ref().is_some_and(is_unselected), None),
        ("PlacementGroupDrift", instance.placement.group.as_ref() != placement_group, placement_group.cloned()),
    ];
    let found = checks.into_iter().filter(|(_, differs, _)| *differs);
    found.map(|(reason, _, wanted)| (reason, wanted.unwrap_or_default())).collect()
}
