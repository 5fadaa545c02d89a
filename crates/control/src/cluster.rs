//! Typed, indexed reads of the store.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{
    DaemonSet, Kind, Meta, Name, Node, NodeClaim, NodeClass, NodePool, Object, ObjectKey, Pod, VolumeAttachment,
    Workload, WorkloadKind, kaito, keys,
};

use crate::store::{Delta, Store};

/// A model type that the store holds.
pub trait Stored {
    const KIND: Kind;

    fn within(object: &Object) -> Option<&Arc<Self>>;

    fn meta(&self) -> &Meta;
}

macro_rules! stored {
    ($($kind:ident $type:ident),*) => {$(
        impl Stored for tenon_model::$type {
            const KIND: Kind = Kind::$kind;

            fn within(object: &Object) -> Option<&Arc<Self>> {
                match object {
                    Object::$kind(object) => Some(object),
                    _ => None,
                }
            }

            fn meta(&self) -> &Meta {
                &self.meta
            }
        }
    )*};
}

stored! {
    CapacityBuffer CapacityBuffer,
    DaemonSet DaemonSet,
    Node Node,
    NodeClaim NodeClaim,
    NodeClass NodeClass,
    NodeOverlay NodeOverlay,
    NodePool NodePool,
    Pod Pod,
    PodDisruptionBudget PodDisruptionBudget,
    PodTemplate StoredTemplate,
    Service Service,
    VolumeAttachment VolumeAttachment,
    VolumeClaim VolumeClaim
}

/// The objects that share a value, in order of namespace and name. A tree would take ten times the memory.
struct Index<T>(FxHashMap<Name, Vec<Arc<T>>>);

impl<T: Stored> Index<T> {
    fn new() -> Self {
        Self(FxHashMap::default())
    }

    fn update(&mut self, delta: &Delta, value_of: impl Fn(&T) -> Option<&Name>) {
        let [old, new] = [&delta.old, &delta.new].map(|side| {
            let object = side.as_ref().and_then(T::within)?;
            Some((value_of(object)?, object))
        });
        if let Some((value, object)) = old.filter(|old| new.is_none_or(|new| new.0 != old.0))
            && let Some(objects) = self.0.get_mut(value)
            && let Ok(place) = place_among(objects, object)
        {
            objects.remove(place);
            if objects.is_empty() {
                self.0.remove(value);
            }
        }
        if let Some((value, object)) = new {
            let objects = self.0.entry(value.clone()).or_default();
            match place_among(objects, object) {
                Ok(place) => objects[place] = object.clone(),
                Err(place) => objects.insert(place, object.clone()),
            }
        }
    }

    fn look_up<'a>(&'a self, value: Option<&str>) -> impl Iterator<Item = &'a Arc<T>> + use<'a, T> {
        value.filter(|value| !value.is_empty()).and_then(|value| self.0.get(value)).into_iter().flatten()
    }
}

fn place_among<T: Stored>(objects: &[Arc<T>], object: &T) -> Result<usize, usize> {
    let Meta { namespace, name, .. } = object.meta();
    objects.binary_search_by_key(&(namespace, name), |own| (&own.meta().namespace, &own.meta().name))
}

pub struct Cluster {
    pub store: Store,
    /// The claims that a disruption command is removing.
    pub marked: BTreeSet<Name>,
    pods_by_node: Index<Pod>,
    attachments_by_node: Index<VolumeAttachment>,
    nodes_by_instance: Index<Node>,
    claims_by_instance: Index<NodeClaim>,
    claims_by_pool: Index<NodeClaim>,
}

impl Cluster {
    pub fn new(kinds: &[Kind]) -> Self {
        Self {
            store: Store::new(kinds),
            marked: BTreeSet::new(),
            pods_by_node: Index::new(),
            attachments_by_node: Index::new(),
            nodes_by_instance: Index::new(),
            claims_by_instance: Index::new(),
            claims_by_pool: Index::new(),
        }
    }

    /// Must see every change that the store reports.
    pub fn index(&mut self, delta: &Delta) {
        self.pods_by_node.update(delta, |pod: &Pod| pod.node.as_ref());
        self.attachments_by_node.update(delta, |attachment: &VolumeAttachment| Some(&attachment.node));
        self.nodes_by_instance.update(delta, |node: &Node| node.provider_id.as_ref());
        self.claims_by_instance.update(delta, |claim: &NodeClaim| claim.status.provider_id.as_ref());
        self.claims_by_pool.update(delta, pool_name);
    }

    pub fn get<T: Stored>(&self, key: &ObjectKey) -> Option<&Arc<T>> {
        T::within(self.store.get(T::KIND, key)?)
    }

    pub fn all<'a, T: Stored + 'a>(&'a self) -> impl Iterator<Item = &'a Arc<T>> {
        self.store.all(T::KIND).filter_map(T::within)
    }

    pub fn in_namespace<'a, T: Stored + 'a>(
        &'a self,
        namespace: &Name,
    ) -> impl Iterator<Item = &'a Arc<T>> + use<'a, T> {
        self.store.in_namespace(T::KIND, namespace).filter_map(T::within)
    }

    pub fn pod(&self, key: &ObjectKey) -> Option<&Arc<Pod>> {
        self.get(key)
    }

    pub fn node(&self, name: &Name) -> Option<&Arc<Node>> {
        self.get(&ObjectKey::cluster_scoped(name.clone()))
    }

    pub fn claim(&self, name: &Name) -> Option<&Arc<NodeClaim>> {
        self.get(&ObjectKey::cluster_scoped(name.clone()))
    }

    pub fn pool(&self, name: &Name) -> Option<&Arc<NodePool>> {
        self.get(&ObjectKey::cluster_scoped(name.clone()))
    }

    pub fn class(&self, name: &Name) -> Option<&Arc<NodeClass>> {
        self.get(&ObjectKey::cluster_scoped(name.clone()))
    }

    pub fn pool_of(&self, claim: &NodeClaim) -> Option<&Arc<NodePool>> {
        self.pool(pool_name(claim)?)
    }

    /// Only kinds that are watched are found.
    pub fn workload(&self, kind: WorkloadKind, key: &ObjectKey) -> Option<&Arc<Workload>> {
        let kind = match kind {
            WorkloadKind::Deployment => Kind::Deployment,
            WorkloadKind::ReplicaSet => Kind::ReplicaSet,
            WorkloadKind::ReplicationController => Kind::ReplicationController,
            WorkloadKind::StatefulSet => Kind::StatefulSet,
            WorkloadKind::Job | WorkloadKind::CronJob => return None,
        };
        match self.store.get(kind, key)? {
            Object::Deployment(own)
            | Object::ReplicaSet(own)
            | Object::ReplicationController(own)
            | Object::StatefulSet(own) => Some(own),
            _ => None,
        }
    }

    pub fn daemon_sets(&self) -> impl Iterator<Item = &Arc<DaemonSet>> {
        self.all()
    }

    pub fn pods_on(&self, node: &str) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods_by_node.look_up(Some(node))
    }

    pub fn attachments_on(&self, node: &str) -> impl Iterator<Item = &Arc<VolumeAttachment>> {
        self.attachments_by_node.look_up(Some(node))
    }

    pub fn claims_in(&self, pool: &str) -> impl Iterator<Item = &Arc<NodeClaim>> {
        self.claims_by_pool.look_up(Some(pool))
    }

    pub fn nodes_at(&self, provider_id: Option<&str>) -> impl Iterator<Item = &Arc<Node>> {
        self.nodes_by_instance.look_up(provider_id)
    }

    pub fn claims_at(&self, provider_id: Option<&str>) -> impl Iterator<Item = &Arc<NodeClaim>> {
        self.claims_by_instance.look_up(provider_id)
    }

    /// The claim's node, if the two have their provider ID to themselves.
    pub fn node_of(&self, claim: &NodeClaim) -> Option<&Arc<Node>> {
        self.pair_at(claim.status.provider_id.as_deref()).map(|(_, node)| node)
    }

    /// The node's claim, if the two have their provider ID to themselves.
    pub fn claim_of(&self, node: &Node) -> Option<&Arc<NodeClaim>> {
        self.pair_at(node.provider_id.as_deref()).map(|(claim, _)| claim)
    }

    /// Whether the claim is marked for deletion: it takes no pods, and counts against no limit.
    pub fn is_claim_leaving(&self, claim: &NodeClaim) -> bool {
        self.is_claim_deleting(claim) || self.marked.contains(&claim.meta.name)
    }

    /// Whether it is leaving for good.
    pub fn is_claim_deleting(&self, claim: &NodeClaim) -> bool {
        claim.meta.is_deleting() || self.node_of(claim).is_some_and(|node| node.meta.is_deleting())
    }

    /// Whether the node is marked for deletion: its pods need room elsewhere.
    pub fn is_node_leaving(&self, node: &Node) -> bool {
        node.meta.is_deleting() || self.claim_of(node).is_some_and(|claim| self.is_claim_leaving(claim))
    }

    fn pair_at(&self, provider_id: Option<&str>) -> Option<(&Arc<NodeClaim>, &Arc<Node>)> {
        only(self.claims_at(provider_id)).zip(only(self.nodes_at(provider_id)))
    }
}

/// Kaito's claims belong to no pool, even if someone has made one with the name that they give.
fn pool_name(claim: &NodeClaim) -> Option<&Name> {
    claim.meta.labels.get_name(keys::NODE_POOL).filter(|_| !kaito::is_claim(&claim.meta))
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}
