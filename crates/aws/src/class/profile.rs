//! Instance profiles: those that Tenon makes for a class's role, and those that users bring.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value as Json, json};
use tenon_api::ec2::Ec2NodeClass;
use tenon_model::{Meta, keys};
use tokio::time::{Instant, sleep};

use super::Problem;
use crate::Error;
use crate::client::Service;
use crate::client::wire::Reply;
use crate::names::{PROFILE, digest, tag_list};
use crate::provider::Provider;
use crate::state::State;

const CHECKED_FOR: Duration = Duration::from_mins(15);
const SWEEP_INTERVAL: Duration = Duration::from_mins(30);
/// A launch that began before a profile was replaced may still use it.
const SPARED_FOR: Duration = Duration::from_hours(1);

impl Provider {
    pub(super) async fn instance_profile(&self, class: &Meta, spec: &Ec2NodeClass) -> Result<String, Problem> {
        match (&spec.instance_profile, &spec.role) {
            (Some(name), _) => Ok(name.clone()),
            (None, Some(role)) => {
                let name = format!("{}_{}", self.settings.cluster_name, digest(&format!("{} {role}", class.uid)));
                if self.aws.is_read_only() {
                    return Ok(name);
                }
                let ensure = async { self.ensure_profile(&name, role, class, spec).await.map(|()| None) };
                self.memo(format!("profile {name}"), CHECKED_FOR, ensure).await?;
                Ok(name)
            }
            (None, None) => Err(Problem::new("InstanceProfileNotFound", "set either role or instanceProfile")),
        }
    }

    /// A profile that Tenon may not look at is taken on trust.
    pub(super) async fn check_given_profile(&self, spec: &Ec2NodeClass) -> Result<(), Problem> {
        let Some(name) = spec.instance_profile.as_ref().filter(|_| !self.settings.isolated_vpc) else { return Ok(()) };
        let check = async {
            match self.profile(name).await {
                Ok(None) => {
                    return Err(Problem::new("InstanceProfileNotFound", format!("IAM has no instance profile {name}")));
                }
                Ok(Some(_)) => {}
                Err(error) => self.degrade(&error, "instance profiles are not checked before they are used"),
            }
            Ok(None)
        };
        self.memo(format!("profile {name}"), CHECKED_FOR, check).await.map(drop)
    }

    async fn iam(&self, action: &str, parameters: Json) -> Result<Json, Error> {
        self.aws.call(Service::Iam, action, &parameters).await
    }

    async fn profile(&self, name: &str) -> Result<Option<Json>, Error> {
        match self.iam("GetInstanceProfile", json!({"InstanceProfileName": name})).await {
            Err(error) if error.code == "NoSuchEntity" => Ok(None),
            reply => Ok(Some(reply?.at("GetInstanceProfileResult.InstanceProfile").clone())),
        }
    }

    /// The name stands for the role, so a profile that has any role has the right one.
    async fn ensure_profile(&self, name: &str, role: &str, class: &Meta, spec: &Ec2NodeClass) -> Result<(), Error> {
        let existing = self.profile(name).await?;
        if existing.is_none() {
            let mut tags = self.tags(&class.name, spec);
            tags.insert(keys::REGION.into(), self.aws.region().into());
            let path = format!("{}{}/", self.profile_path(), class.uid);
            let parameters = json!({"InstanceProfileName": name, "Path": path, "Tags": {"member": tag_list(&tags)}});
            match self.iam("CreateInstanceProfile", parameters).await {
                Err(error) if error.code != "EntityAlreadyExists" => return Err(error),
                _ => tracing::info!(name, role, "created instance profile"),
            }
        }
        if existing.is_none_or(|profile| profile.items("Roles").is_empty()) {
            let role = role.rsplit('/').next();
            self.iam("AddRoleToInstanceProfile", json!({"InstanceProfileName": name, "RoleName": role})).await?;
        }
        Ok(())
    }

    fn profile_path(&self) -> String {
        format!("/karpenter/{}/{}/", self.aws.region(), self.settings.cluster_name)
    }

    async fn profiles_under(&self, path: &str) -> Result<Vec<Json>, Error> {
        // What is listed here gets deleted, so the filter is not taken on trust.
        let read = |page: &Json| {
            let profiles = page.items("ListInstanceProfilesResult.InstanceProfiles").iter();
            profiles.filter(|profile| profile.text("Path").starts_with(path)).cloned().collect()
        };
        self.aws.pages(Service::Iam, "ListInstanceProfiles", json!({"PathPrefix": path}), read).await
    }

    async fn delete_profile(&self, profile: &Json) -> Result<(), Error> {
        let name = profile.text("InstanceProfileName");
        for role in profile.items("Roles") {
            let parameters = json!({"InstanceProfileName": name, "RoleName": role.text("RoleName")});
            self.iam("RemoveRoleFromInstanceProfile", parameters).await?;
        }
        self.iam("DeleteInstanceProfile", json!({"InstanceProfileName": name})).await?;
        self.state().memos.remove(&format!("profile {name}"));
        tracing::info!(name, "deleted instance profile");
        Ok(())
    }

    pub(super) async fn delete_profiles_of(&self, class: &Meta) -> Result<(), Error> {
        if self.settings.isolated_vpc {
            return Ok(());
        }
        for profile in self.profiles_under(&format!("{}{}/", self.profile_path(), class.uid)).await? {
            // Another class may have been given it as its `instanceProfile`.
            if self.state().resolved.values().all(|other| other.profile != profile.text("InstanceProfileName")) {
                self.delete_profile(&profile).await?;
            }
        }
        Ok(())
    }

    pub async fn sweep_profiles(self: Arc<Self>) {
        let mut unused_since = BTreeMap::new();
        loop {
            sleep(SWEEP_INTERVAL).await;
            if !self.settings.isolated_vpc
                && let Err(error) = self.delete_unused_profiles(&mut unused_since).await
            {
                self.degrade(&error, "unused instance profiles remain");
            }
        }
    }

    async fn delete_unused_profiles(&self, unused_since: &mut BTreeMap<String, Instant>) -> Result<(), Error> {
        // The clocks start afresh if the list cannot be had.
        let mut clocks = std::mem::take(unused_since);
        let profiles = self.profiles_under(&self.profile_path()).await?;
        let overdue = overdue(&self.state(), &profiles, &mut clocks, Instant::now());
        *unused_since = clocks;
        for profile in overdue {
            self.delete_profile(profile).await?;
        }
        Ok(())
    }
}

/// Notes since when each profile has been unused, and returns those whose time is up.
fn overdue<'a>(
    state: &State,
    profiles: &'a [Json],
    unused_since: &mut BTreeMap<String, Instant>,
    now: Instant,
) -> Vec<&'a Json> {
    let earlier = std::mem::take(unused_since);
    let mut is_overdue = |name: &str| {
        let since = earlier.get(name).copied().unwrap_or(now);
        !may_be_in_use(state, name) && now - *unused_since.entry(name.into()).or_insert(since) >= SPARED_FOR
    };
    profiles.iter().filter(|profile| is_overdue(profile.text("InstanceProfileName"))).collect()
}

/// A class that is not Ready, or a claim that does not say, might use any.
fn may_be_in_use(state: &State, profile: &str) -> bool {
    let mut launched = state.own_claims().filter(|claim| claim.is_launched());
    !(state.classes.is_current() && state.claims.is_current())
        || state
            .classes
            .all()
            .any(|class| state.resolved.get(&class.meta.name).is_none_or(|own| own.profile == profile))
        || launched.any(|claim| claim.meta.annotations.get(PROFILE).is_none_or(|own| own == profile))
}

#[cfg(test)]
mod tests {
    use tenon_api::Manifests;
    use tenon_control::protocol::Change;
    use tenon_model::{Kind, Object};

    use super::*;

    fn claim(annotations: Json) -> Change {
        let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "a"});
        let claim = json!({
            "apiVersion": "karpenter.sh/v1",
            "kind": "NodeClaim",
            "metadata": {"name": "a", "annotations": annotations},
            "spec": {"nodeClassRef": class, "requirements": []},
            "status": {"providerID": "aws:///a/i-1", "conditions": [{"type": "Launched", "status": "True"}]},
        });
        Change::Applied(Object::NodeClaim(Manifests::parse(claim.to_string()).unwrap().cluster.claims.remove(0)))
    }

    #[test]
    fn a_profile_goes_after_a_whole_hour_in_which_nothing_could_have_used_it() {
        let profiles = ["old", "used"].map(|name| json!({"InstanceProfileName": name}));
        let (mut state, mut clocks, start) = (State::default(), BTreeMap::new(), Instant::now());
        state.observe(&Change::ListDone(Kind::NodeClass));
        let user = || claim(json!({PROFILE: "used"}));
        for (minute, change, expected) in [
            // The claims are not all listed yet.
            (0, user(), 0),
            (60, Change::ListDone(Kind::NodeClaim), 0),
            (90, claim(json!({})), 0),
            (120, user(), 0),
            (150, user(), 0),
            (180, user(), 1),
            (210, Change::Applied(Object::NodeClass(Arc::default())), 0),
        ] {
            state.observe(&change);
            let found = overdue(&state, &profiles, &mut clocks, start + Duration::from_mins(minute));
            assert_eq!(found, Vec::from_iter(&profiles[..expected]), "at minute {minute}");
        }
    }
}
