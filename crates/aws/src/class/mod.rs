//! Resolves each EC2NodeClass, reports on it, and cleans up after it.

mod cluster;
mod hash;
mod images;
mod profile;
mod select;
mod status;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value as Json, json};
use tenon_api::ec2::{Ec2NodeClass, Sizing};
use tenon_control::protocol::{Notice, Severity};
use tenon_kube::Resource;
use tenon_model::{ConditionStatus, Kind, Labels, Meta, Name, NodeClass, keys};
use tenon_provider::{Verdict, conditions};

use crate::names::{CLAIM_TAG, CLASS, CLUSTER_TAG, HASH, HASH_VERSION, OWN_HASH_VERSION, Tags};
use crate::placement::Placement;
use crate::provider::{Provider, rest};
use crate::userdata::ClusterInfo;
pub use images::Image;
pub use select::CapacityReservation;
use select::{PlacementGroup, SecurityGroup, Subnet};
use status::Findings;
pub use tenon_provider::Problem;

const FINALIZER: &str = "karpenter.k8s.aws/termination";
const VALIDATION: &str = "ValidationSucceeded";
const RETRY: Duration = Duration::from_secs(10);

/// A class that is Ready, with all that it selects.
#[cfg_attr(test, derive(Default))]
pub struct Resolved {
    pub meta: Meta,
    pub spec: Ec2NodeClass,
    pub hash: String,
    pub cluster: ClusterInfo,
    pub images: Vec<Image>,
    pub subnets: Vec<Subnet>,
    pub security_groups: Vec<SecurityGroup>,
    pub profile: String,
    pub placement_group: Option<PlacementGroup>,
    pub reservations: Vec<CapacityReservation>,
}

impl Resolved {
    pub fn is_of(&self, class: &Meta) -> bool {
        self.meta.uid == class.uid && self.meta.generation == class.generation && !class.is_deleting()
    }

    /// For the instance type with these labels.
    pub fn image_for(&self, labels: &Labels) -> Option<&Image> {
        self.images.iter().find(|image| image.requirements.iter().all(|requirement| requirement.allows_node(labels)))
    }

    pub fn reservation(&self, id: &str) -> Option<&CapacityReservation> {
        self.reservations.iter().find(|reservation| reservation.id == id)
    }

    /// Each place that its group has for an instance.
    pub fn placements(&self) -> Vec<Placement> {
        let (group, count) = self.placement_group.as_ref().map_or((None, 0), |own| (Some(&own.id), own.partitions));
        let place =
            |number| Placement { is_dedicated: false, group: group.cloned(), partition: (count > 0).then_some(number) };
        (1..=count.max(1)).map(place).collect()
    }
}

struct Resolution {
    status: Json,
    verdicts: Vec<Verdict>,
    resolved: Option<Arc<Resolved>>,
}

impl Resolution {
    fn is_uncertain(&self) -> bool {
        self.verdicts
            .iter()
            .filter_map(|(_, problem)| problem.as_ref())
            .any(|own| own.status == ConditionStatus::Unknown)
    }
}

impl Provider {
    pub async fn follow_classes(self: Arc<Self>) {
        // By UID.
        let mut statuses = BTreeMap::new();
        loop {
            let awaits_shifts = self.awaits_shifts();
            let classes = {
                let state = self.state();
                let is_ready = state.classes.is_current() && state.market.is_some() && !awaits_shifts;
                is_ready.then(|| state.classes.all().cloned().collect::<Vec<_>>())
            };
            let is_settled = match classes {
                Some(classes) => self.reconcile_classes(&classes, &mut statuses).await,
                None => false,
            };
            rest(&self.wake_classes, if is_settled { self.settings.refresh_interval } else { RETRY }).await;
        }
    }

    /// Returns whether nothing is left to retry.
    async fn reconcile_classes(&self, classes: &[Arc<NodeClass>], statuses: &mut BTreeMap<Name, Json>) -> bool {
        let (leaving, staying): (Vec<_>, Vec<_>) = classes.iter().partition(|class| class.meta.is_deleting());
        statuses.retain(|uid, _| staying.iter().any(|class| class.meta.uid == *uid));
        let may_write = !self.aws.is_read_only();
        let mut outcomes = join_all(staying.iter().filter(|_| may_write).map(|class| self.adopt(class))).await;
        let resolutions = join_all(staying.iter().map(|class| self.resolve(class))).await;
        let is_certain = !resolutions.iter().any(Resolution::is_uncertain);

        let mut earlier = self.state().resolved.clone();
        let (mut resolved, mut reports) = (BTreeMap::new(), Vec::new());
        for (class, resolution) in staying.into_iter().zip(resolutions) {
            self.log_problems(class, &resolution);
            // An outage at AWS says nothing about the class, so what was known of it stands.
            let kept =
                earlier.remove(&class.meta.name).filter(|own| own.is_of(&class.meta) && resolution.is_uncertain());
            resolved.extend(kept.clone().or(resolution.resolved.clone()).map(|own| (class.meta.name.clone(), own)));
            reports.extend(kept.is_none().then_some((class, resolution)));
        }
        self.state().resolved = resolved;
        // The controllers must have a class's types before they see it Ready.
        self.announce_catalog();
        self.wake_audit.notify_one();
        if !may_write {
            return is_certain;
        }

        for (class, resolution) in reports {
            outcomes.push(self.report(class, resolution, statuses).await);
        }
        outcomes.extend(join_all(leaving.iter().map(|class| self.finalize(class))).await);
        let errors: Vec<_> = outcomes.into_iter().filter_map(Result::err).collect();
        errors.iter().for_each(|error| tracing::warn!(error, "cannot update an EC2NodeClass, and will try again"));
        is_certain && errors.is_empty()
    }

    /// Adds the finalizer and the hash.
    async fn adopt(&self, class: &NodeClass) -> Result<(), String> {
        let Meta { annotations, finalizers, .. } = &class.meta;
        let mut metadata = json!({});
        if !finalizers.iter().any(|own| **own == *FINALIZER) {
            metadata["finalizers"] = finalizers.iter().map(|own| &**own).chain([FINALIZER]).collect();
            metadata["resourceVersion"] = class.meta.version.to_string().into();
        }
        if let Ok(spec) = Ec2NodeClass::parse(&class.spec) {
            let hash = self.hash_of(class, &spec);
            if (annotations.get(HASH), annotations.get(HASH_VERSION)) != (Some(&*hash), Some(OWN_HASH_VERSION)) {
                metadata["annotations"] = json!({HASH: hash, HASH_VERSION: OWN_HASH_VERSION});
            }
        }
        if metadata == json!({}) {
            return Ok(());
        }
        self.cluster.patch_metadata(Resource::EC2_NODE_CLASS, &class.meta, metadata).await
    }

    fn hash_of(&self, class: &NodeClass, spec: &Ec2NodeClass) -> String {
        hash::hash(&class.spec, spec.family(), self.ca_bundle().as_deref())
    }

    async fn resolve(&self, class: &NodeClass) -> Resolution {
        let spec = match Ec2NodeClass::parse(&class.spec) {
            Ok(spec) => spec,
            Err(error) => {
                let problem = Problem::new("UnsupportedField", format!("Tenon cannot serve this spec: {error}"));
                return Resolution { status: json!({}), verdicts: vec![(VALIDATION, Some(problem))], resolved: None };
            }
        };
        let (images, subnets, security_groups, profile, placement_group, reservations) = tokio::join!(
            self.images(&spec),
            self.subnets(&spec.subnet_selector_terms),
            self.security_groups(&spec.security_group_selector_terms),
            self.instance_profile(&class.meta, &spec),
            self.placement_group(spec.placement_group_selector.as_ref()),
            self.reservations(&spec.capacity_reservation_selector_terms),
        );
        let findings = Findings { images, subnets, security_groups, profile, placement_group, reservations };
        let (status, mut verdicts) = (findings.status(), findings.verdicts());
        let validated = self.validate(class, spec, findings).await;
        verdicts.push((VALIDATION, validated.as_ref().err().cloned()));
        Resolution { status, verdicts, resolved: validated.ok().map(Arc::new) }
    }

    async fn validate(&self, class: &NodeClass, spec: Ec2NodeClass, found: Findings) -> Result<Resolved, Problem> {
        let is_reserved = |key: &&String| {
            [CLAIM_TAG, CLASS, CLUSTER_TAG, keys::NODE_POOL].contains(&key.as_str())
                || key.starts_with("kubernetes.io/cluster")
        };
        if let Some(key) = spec.tags.keys().find(is_reserved) {
            return Err(Problem::new("TagValidationFailed", format!("remove the tag {key}: Tenon sets it")));
        }
        self.check_kubelet(&spec)?;
        let waiting = |_| Problem::new("DependenciesNotReady", "the other conditions must be True first");
        let resolved = Resolved {
            images: found.images.map_err(waiting)?,
            subnets: found.subnets.map_err(waiting)?,
            security_groups: found.security_groups.map_err(waiting)?,
            profile: found.profile.map_err(waiting)?,
            placement_group: found.placement_group.map_err(waiting)?,
            reservations: found.reservations.map_err(waiting)?,
            cluster: self.cluster_info(spec.family()).await?,
            meta: class.meta.clone(),
            hash: self.hash_of(class, &spec),
            spec,
        };
        self.check_given_profile(&resolved.spec).await?;
        self.rehearse_launch(&resolved).await?;
        Ok(resolved)
    }

    fn check_kubelet(&self, spec: &Ec2NodeClass) -> Result<(), Problem> {
        let sizing = Sizing::new(spec, self.settings.reserved_enis)?;
        if sizing.has_formulas() && !self.settings.kubelet_expressions {
            let message = "spec.kubelet holds a CEL expression; set --aws-feature-gates NodeClassCEL=true";
            return Err(Problem::new("KubeletExpressionsDisabled", message));
        }
        let Some(market) = self.state().market.clone() else { return Ok(()) };
        Ok(market.catalog.types().iter().try_for_each(|listed| sizing.check(listed, market.interfaces(listed)))?)
    }

    fn log_problems(&self, class: &NodeClass, resolution: &Resolution) {
        let first = resolution.verdicts.iter().find_map(|(kind, problem)| Some((kind, problem.as_ref()?)));
        if let Some((condition, Problem { message, .. })) = first
            && class.conditions.get(condition).is_none_or(|held| *held.message != **message)
        {
            tracing::warn!(EC2NodeClass = &*class.meta.name, condition, error = message, "cannot resolve a node class");
        }
    }

    async fn report(
        &self,
        class: &NodeClass,
        resolution: Resolution,
        written: &mut BTreeMap<Name, Json>,
    ) -> Result<(), String> {
        let Resolution { mut status, verdicts, .. } = resolution;
        status["conditions"] = conditions(class, &verdicts);
        if written.get(&class.meta.uid) != Some(&status) {
            self.cluster.patch_status(Resource::EC2_NODE_CLASS, &class.meta, &status).await?;
            written.insert(class.meta.uid.clone(), status);
        }
        Ok(())
    }

    /// Lets a deleted class go once no claim refers to it.
    async fn finalize(&self, class: &NodeClass) -> Result<(), String> {
        let meta = &class.meta;
        let (is_current, users) = {
            let state = self.state();
            (state.claims.is_current(), state.own_claims().filter(|claim| claim.spec.class.name == meta.name).count())
        };
        if !is_current || !meta.finalizers.iter().any(|own| **own == *FINALIZER) {
            return Ok(());
        }
        if users > 0 {
            if self.state().warned.insert(format!("finalizing {}", meta.uid)) {
                let notice = Notice::new(Severity::Info, format!("waiting for {users} NodeClaims to be deleted"));
                self.herald.notify(notice.about(Kind::NodeClass, meta).event("WaitingOnNodeClaimTermination"));
            }
            return Ok(());
        }
        for cleaned in [self.delete_templates_of(&meta.name).await, self.delete_profiles_of(meta).await] {
            match cleaned {
                Err(error) if error.is_denied() => {
                    self.degrade(&error, "a deleted class may leave things behind in AWS")
                }
                cleaned => cleaned.map_err(|error| error.to_string())?,
            }
        }
        let finalizers: Vec<_> = meta.finalizers.iter().filter(|own| ***own != *FINALIZER).collect();
        let metadata = json!({"finalizers": finalizers, "resourceVersion": meta.version.to_string()});
        self.cluster.patch_metadata(Resource::EC2_NODE_CLASS, meta, metadata).await
    }

    /// What everything made for the class carries.
    pub fn tags(&self, class: &str, spec: &Ec2NodeClass) -> Tags {
        let cluster = self.settings.cluster_name.as_str();
        let own = [
            (format!("kubernetes.io/cluster/{cluster}"), "owned"),
            (CLUSTER_TAG.into(), cluster),
            (CLASS.into(), class),
        ];
        spec.tags.clone().into_iter().chain(own.map(|(key, value)| (key, value.to_owned()))).collect()
    }
}
