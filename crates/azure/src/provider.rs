//! The provider's main loop, and what all its tasks share.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value as Json;
use tenon_api::azure::Listing;
use tenon_control::cloud::{CloudReply, CloudRequest};
use tenon_control::protocol::Change;
use tenon_kube::{CloudLink, Cluster, Herald, ToCloud};
use tenon_model::{Catalog, Kind, Meta, Name, Node, NodeClaim, NodeClass, Object};
use tenon_provider::Mirror;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::backend::Backend;
use crate::shortage::Shortage;
use crate::{AksCluster, Client, Settings};

#[derive(Default)]
pub(crate) struct State {
    pub classes: Mirror<NodeClass>,
    pub claims: Mirror<NodeClaim>,
    pub nodes: Mirror<Node>,
    pub aks: AksCluster,
    pub listing: Option<Arc<Listing>>,
    /// The CPUs that are left, by family.
    pub quota: BTreeMap<String, i64>,
    /// With the end of each.
    pub shortages: Vec<(Shortage, Instant)>,
    /// As last announced.
    pub catalog: Option<Arc<Catalog>>,
    /// The least allocatable memory that a real node has had, and its capacity, by size and number of pods.
    pub memory_seen: BTreeMap<(Name, i64), (i64, i64)>,
    /// By provider ID, the name of each instance that the controllers have been told of.
    pub names: BTreeMap<Name, String>,
    /// As last written, by the class's UID.
    pub statuses: BTreeMap<Name, Json>,
}

pub(crate) struct Provider {
    pub client: Client,
    pub cluster: Cluster,
    pub settings: Settings,
    pub herald: Herald,
    pub wake_classes: Notify,
    state: Mutex<State>,
}

/// Serves the controllers at the other end of `link` until they stop. With a read-only client, it only keeps them
/// supplied with the catalog.
pub async fn serve(mut client: Client, aks: AksCluster, cluster: Cluster, settings: Settings, mut link: CloudLink) {
    client.fence = cluster.fence().clone();
    let (herald, state) = (link.herald(), State { aks, ..State::default() }.into());
    let provider = Arc::new(Provider { client, cluster, settings, herald, wake_classes: Notify::new(), state });
    let (mut loops, mut requests) = (JoinSet::new(), JoinSet::new());
    loops.spawn(provider.clone().follow_market());
    loops.spawn(provider.clone().follow_classes());
    loops.spawn(provider.clone().audit_instances());
    loop {
        tokio::select! {
            message = link.next() => match message {
                Some(ToCloud::Request(op, request)) => {
                    let provider = provider.clone();
                    requests.spawn(async move { (op, provider.answer(request).await) });
                }
                Some(ToCloud::Watch(change)) => provider.observe(&change),
                None => return,
            },
            // A task ends early only by a panic. Returning makes the process exit, and start afresh.
            Some(answered) = requests.join_next() => match answered {
                Ok((op, reply)) => link.reply(op, reply),
                Err(_) => return,
            },
            _ = loops.join_next() => return,
        }
    }
}

impl Provider {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn backend(&self) -> Backend<'_> {
        Backend { client: &self.client, settings: &self.settings }
    }

    async fn answer(&self, request: CloudRequest) -> CloudReply {
        let reply = match request {
            CloudRequest::Launch { claim, class } => self.launch(&claim, &class).await.map(CloudReply::Launched),
            CloudRequest::Terminate { provider_id } => self.terminate(&provider_id).await,
            CloudRequest::Find { claim } => self.find(&claim).await,
            CloudRequest::List => self.list().await,
        };
        reply.unwrap_or_else(CloudReply::Failed)
    }

    fn observe(&self, change: &Change) {
        let state = &mut *self.state();
        let version = |meta: &Meta| (meta.uid.clone(), meta.generation, meta.is_deleting());
        let bears_on_classes = match change {
            Change::Applied(Object::NodeClass(class)) => {
                state.classes.get(&class.meta.name).is_none_or(|old| version(&old.meta) != version(&class.meta))
            }
            Change::Deleted(Object::NodeClass(class)) => {
                state.statuses.remove(&class.meta.uid);
                true
            }
            Change::Deleted(Object::NodeClaim(claim)) => {
                claim.status.provider_id.iter().for_each(|id| drop(state.names.remove(id)));
                state.classes.get(&claim.spec.class.name).is_some_and(|class| class.meta.is_deleting())
            }
            Change::ListDone(Kind::NodeClass | Kind::NodeClaim) => true,
            _ => false,
        };
        let (kind, object) = match change {
            Change::ListStarted(kind) | Change::ListDone(kind) => (*kind, None),
            Change::Applied(object) | Change::Deleted(object) => (object.kind(), Some(object)),
        };
        match (kind, object) {
            (_, Some(Object::NodeClass(class))) => state.classes.apply(change, Some(class)),
            (_, Some(Object::NodeClaim(claim))) => state.claims.apply(change, Some(claim)),
            (_, Some(Object::Node(node))) => state.nodes.apply(change, Some(node)),
            (Kind::NodeClass, _) => state.classes.apply(change, None),
            (Kind::NodeClaim, _) => state.claims.apply(change, None),
            (Kind::Node, _) => state.nodes.apply(change, None),
            _ => {}
        }
        if bears_on_classes {
            self.wake_classes.notify_one();
        }
    }
}
