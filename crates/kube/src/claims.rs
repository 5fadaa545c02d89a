//! Finds out which APIs for claims the cluster has, and follows them as one kind.
//!
//! A NodeClaim shows in every version that its CRD serves, so one version is enough. Machines have a CRD of their own.

use std::collections::{HashMap, HashSet};
use std::future::pending;
use std::sync::{MutexGuard, PoisonError};
use std::time::Duration;

use serde::de::IgnoredAny;
use serde_json::Value;
use tenon_control::protocol::Change;
use tenon_model::{ClaimApi, Kind, Name, NodeClaim, kaito};
use tokio::time::sleep;

use crate::cluster::Failure;
use crate::watch::{FIRST_PAUSE, Watch};
use crate::{Cluster, Resource};

const DISCOVERY_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
struct Apis {
    v1: bool,
    v1beta1: bool,
    machines: Access,
    kaito_class: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    Absent,
    Forbidden,
    Granted,
}

impl Apis {
    async fn of(cluster: &Cluster) -> Result<Self, Failure> {
        let (v1, v1beta1, has_machines, kaito_class) = tokio::try_join!(
            cluster.offers(Resource::NODE_CLAIM),
            cluster.offers(Resource::BETA_NODE_CLAIM),
            cluster.offers(Resource::MACHINE),
            cluster.offers(Resource::KAITO_CLASS),
        )?;
        let mut machines = Access::Absent;
        if has_machines {
            machines = match cluster.get::<IgnoredAny>(&Resource::MACHINE.empty_list()).await {
                Ok(_) => Access::Granted,
                Err(failure) if failure.is(403) => Access::Forbidden,
                Err(failure) if failure.is(404) => Access::Absent,
                Err(failure) => return Err(failure),
            };
        }
        Ok(Self { v1, v1beta1, machines, kaito_class })
    }

    fn log(self) {
        let found = [
            (self.v1, Resource::NODE_CLAIM),
            (self.v1beta1, Resource::BETA_NODE_CLAIM),
            (self.machines != Access::Absent, Resource::MACHINE),
            (self.kaito_class, Resource::KAITO_CLASS),
        ];
        let found = found.iter().filter(|(is_found, _)| *is_found);
        let apis = Vec::from_iter(found.map(|(_, own)| format!("{} {}", own.api_version, own.kind))).join(", ");
        tracing::info!(apis, "found these APIs for claims");
        if self.machines == Access::Forbidden {
            tracing::warn!(
                "Kaito's Machines are not served: grant get, list, watch, patch and delete on machines.karpenter.sh, \
                 and patch on its status"
            );
        }
        if self.v1beta1 && !self.v1 {
            tracing::warn!("{NO_V1}");
        }
    }
}

pub(crate) const NO_V1: &str = "the NodeClaim CRD has no v1, so only Kaito's claims are served; \
                                 see `tenon crds --legacy`";

/// Where each claim is to be written.
#[derive(Default)]
pub(crate) struct Routes {
    pub is_beta: bool,
    /// UIDs. They stay, since an event may be published after its Machine has gone.
    machines: HashSet<Name>,
    /// By name, the UID of the claim that the controllers know.
    shown: HashMap<Name, Name>,
}

impl Routes {
    /// What to tell the controllers. They see only Kaito's Machines, and none that shares its name with a NodeClaim:
    /// during a migration, a Machine and its NodeClaim stand for one instance.
    pub fn admit(&mut self, claim: &NodeClaim, exists: bool) -> Option<Sight> {
        let (name, uid) = (&claim.meta.name, &claim.meta.uid);
        let is_machine = claim.api == ClaimApi::Machine;
        let holder = self.shown.get(name);
        if !exists || (is_machine && !kaito::is_claim(&claim.meta)) {
            let was_shown = holder == Some(uid) && self.shown.remove(name).is_some();
            return (was_shown || !is_machine).then_some(Sight::Gone);
        }
        if is_machine {
            if holder.is_some_and(|holder| !self.machines.contains(holder)) {
                return None;
            }
            self.machines.insert(uid.clone());
        }
        self.shown.insert(name.clone(), uid.clone());
        Some(Sight::Present)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Sight {
    Present,
    Gone,
}

impl Cluster {
    pub(crate) fn routes(&self) -> MutexGuard<'_, Routes> {
        self.routes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The collection that holds the object. Whatever the controllers know as a NodeClaim may be in an older API.
    pub(crate) fn locate(&self, resource: Resource, uid: &str) -> Resource {
        match self.routes() {
            _ if resource != Resource::NODE_CLAIM => resource,
            routes if routes.machines.contains(uid) => Resource::MACHINE,
            routes if routes.is_beta => Resource::BETA_NODE_CLAIM,
            _ => resource,
        }
    }

    async fn offers(&self, resource: Resource) -> Result<bool, Failure> {
        self.discovers(resource.api_version, resource.plural).await
    }

    /// Discovery takes no permission.
    pub(crate) async fn discovers(&self, api_version: &str, plural: &str) -> Result<bool, Failure> {
        match self.get::<Value>(&format!("/apis/{api_version}")).await {
            Ok(list) => Ok(list["resources"].as_array().into_iter().flatten().any(|own| own["name"] == plural)),
            Err(failure) if failure.is(404) => Ok(false),
            Err(failure) => Err(failure),
        }
    }
}

pub(crate) struct ClaimWatch {
    pub node_claims: Watch,
    pub machines: Watch,
}

impl ClaimWatch {
    /// Never returns: every failure is retried.
    pub async fn run(mut self) {
        let (mut known, mut pause) = (None, FIRST_PAUSE);
        loop {
            match self.list_and_follow(&mut known).await {
                Ok(()) => pause = FIRST_PAUSE,
                Err(failure) => self.node_claims.back_off(&failure, &mut pause).await,
            }
        }
    }

    /// Ends when either API has to be listed again. Both are then, because the controllers take them for one list.
    async fn list_and_follow(&mut self, known: &mut Option<Apis>) -> Result<(), Failure> {
        let Self { node_claims, machines } = self;
        let cluster = node_claims.cluster.clone();
        node_claims.send(Change::ListStarted(Kind::NodeClaim)).await;
        let apis = Apis::of(&cluster).await?;
        if known.replace(apis) != Some(apis) {
            apis.log();
        }
        let is_beta = apis.v1beta1 && !apis.v1;
        node_claims.resource = if is_beta { Resource::BETA_NODE_CLAIM } else { Resource::NODE_CLAIM };
        cluster.routes().is_beta = is_beta;
        cluster.routes().shown.clear();

        let version = node_claims.list().await?;
        let machines_version = if apis.machines == Access::Granted { Some(machines.list().await?) } else { None };
        node_claims.send(Change::ListDone(Kind::NodeClaim)).await;
        let follow_machines = async {
            match machines_version {
                Some(version) => machines.follow(version).await,
                None => pending().await,
            }
        };
        let await_other_apis = async {
            sleep(DISCOVERY_INTERVAL).await;
            while !Apis::of(&cluster).await.is_ok_and(|found| found != apis) {
                sleep(DISCOVERY_INTERVAL).await;
            }
        };
        tokio::select! {
            () = node_claims.follow(version) => {}
            () = follow_machines => {}
            () = await_other_apis => {}
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use tenon_model::Meta;

    use super::*;

    fn claim(api: ClaimApi, uid: &str, label: &str) -> NodeClaim {
        let meta = Meta { uid: uid.into(), labels: [(label, "a")].into_iter().collect(), ..Meta::named("", "ws1") };
        NodeClaim { meta, api, ..NodeClaim::default() }
    }

    #[test]
    fn a_machine_gives_way_to_the_node_claim_of_its_name() {
        let machine = claim(ClaimApi::Machine, "1", "kaito.sh/workspace");
        let mut routes = Routes::default();
        assert_eq!(routes.admit(&machine, true), Some(Sight::Present));
        assert_eq!(routes.admit(&claim(ClaimApi::V1, "2", "team"), true), Some(Sight::Present));
        assert_eq!([true, false].map(|exists| routes.admit(&machine, exists)), [None, None]);
    }

    #[test]
    fn an_old_karpenters_machine_is_never_shown() {
        let machine = claim(ClaimApi::Machine, "1", "karpenter.sh/provisioner-name");
        assert_eq!([true, false].map(|exists| Routes::default().admit(&machine, exists)), [None, None]);
    }
}
