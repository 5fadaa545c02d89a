//! The API server's storage: versions, UIDs, finalizers, graceful deletion and the garbage collector.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_control::protocol::{Target, WriteError};
use tenon_model::{Kind, Meta, Name, Node, NodeClaim, Object, ObjectKey, Pod, SignedDuration, Timestamp};

/// One change to one object.
pub(super) struct Delta {
    pub before: Option<Object>,
    /// Its last state, if it no longer `exists`.
    pub object: Object,
    pub exists: bool,
}

pub(super) struct Store {
    pub now: Timestamp,
    objects: BTreeMap<Kind, FxHashMap<ObjectKey, Object>>,
    /// By the owner's UID.
    dependents: FxHashMap<Name, BTreeSet<(Kind, ObjectKey)>>,
    pods_by_node: FxHashMap<Name, BTreeSet<ObjectKey>>,
    version: u64,
    deltas: VecDeque<Delta>,
}

pub(super) fn target(kind: Kind, meta: &Meta) -> Target {
    Target { kind, key: meta.key(), uid: meta.uid.clone() }
}

impl Store {
    pub fn new(now: Timestamp) -> Self {
        Self {
            now,
            objects: BTreeMap::new(),
            dependents: FxHashMap::default(),
            pods_by_node: FxHashMap::default(),
            version: 0,
            deltas: VecDeque::new(),
        }
    }

    pub fn get(&self, kind: Kind, key: &ObjectKey) -> Option<&Object> {
        self.objects.get(&kind)?.get(key)
    }

    pub fn find(&self, target: &Target) -> Result<&Object, WriteError> {
        let object = self.get(target.kind, &target.key).ok_or(WriteError::NotFound)?;
        if object.meta().uid == target.uid { Ok(object) } else { Err(WriteError::Conflict) }
    }

    pub fn pod(&self, key: &ObjectKey) -> Option<&Arc<Pod>> {
        match self.get(Kind::Pod, key)? {
            Object::Pod(pod) => Some(pod),
            _ => None,
        }
    }

    pub fn node(&self, name: &Name) -> Option<&Arc<Node>> {
        match self.get(Kind::Node, &ObjectKey::cluster_scoped(name.clone()))? {
            Object::Node(node) => Some(node),
            _ => None,
        }
    }

    pub fn claim(&self, name: &Name) -> Option<&Arc<NodeClaim>> {
        match self.get(Kind::NodeClaim, &ObjectKey::cluster_scoped(name.clone()))? {
            Object::NodeClaim(claim) => Some(claim),
            _ => None,
        }
    }

    /// In order of namespace and name.
    pub fn list(&self, kind: Kind) -> Vec<Object> {
        let mut entries: Vec<_> = self.objects.get(&kind).into_iter().flatten().collect();
        entries.sort_unstable_by_key(|(key, _)| *key);
        entries.into_iter().map(|(_, object)| object.clone()).collect()
    }

    pub fn pods_on(&self, node: &str) -> Vec<Arc<Pod>> {
        self.pods_by_node.get(node).into_iter().flatten().filter_map(|key| self.pod(key).cloned()).collect()
    }

    pub fn next_delta(&mut self) -> Option<Delta> {
        self.deltas.pop_front()
    }

    pub fn new_uid(&mut self) -> Name {
        self.version += 1;
        format!("00000000-0000-4000-8000-{:012x}", self.version).into()
    }

    /// Keeps the UID and creation time of an object that has them, so that a cluster's dump can be loaded.
    pub fn create(&mut self, mut object: Object) -> Result<Object, WriteError> {
        if self.get(object.kind(), &object.meta().key()).is_some() {
            return Err(WriteError::AlreadyExists);
        }
        let meta = object.meta_mut();
        if meta.uid.is_empty() {
            meta.uid = self.new_uid();
        }
        meta.created = meta.created.or(Some(self.now));
        meta.generation = meta.generation.max(1);
        Ok(self.write(object))
    }

    /// Replaces a stored object, and returns it unless that released it.
    pub fn update(&mut self, object: Object) -> Option<Object> {
        let meta = object.meta();
        // A pod also waits for its kubelet.
        if meta.is_deleting() && meta.finalizers.is_empty() && object.kind() != Kind::Pod {
            self.remove(object);
            return None;
        }
        let unchanged = self.get(object.kind(), &meta.key()) == Some(&object);
        Some(if unchanged { object } else { self.write(object) })
    }

    pub fn edit_pod(&mut self, pod: &Target, edit: impl FnOnce(&mut Pod)) -> Result<Option<Object>, WriteError> {
        let mut object = self.find(pod)?.clone();
        if let Object::Pod(pod) = &mut object {
            edit(Arc::make_mut(pod));
        }
        Ok(self.update(object))
    }

    pub fn delete(&mut self, target: &Target, grace: Option<SignedDuration>) -> Result<Option<Object>, WriteError> {
        let mut object = self.find(target)?.clone();
        let grace = match &object {
            Object::Pod(pod) if pod.node.is_some() && !pod.is_terminal() => {
                grace.unwrap_or(pod.shape.termination_grace)
            }
            _ => SignedDuration::ZERO,
        };
        if object.kind() == Kind::Pod && grace.is_zero() {
            self.remove(object);
            return Ok(None);
        }
        let deadline = self.now.checked_add(grace).unwrap_or(Timestamp::MAX);
        let meta = object.meta_mut();
        meta.generation += i64::from(meta.deleted.is_none());
        meta.deleted = Some(meta.deleted.map_or(deadline, |earlier| earlier.min(deadline)));
        Ok(self.update(object))
    }

    /// Deletes the object if it is still there.
    pub fn discard(&mut self, target: &Target, grace: Option<SignedDuration>) {
        drop(self.delete(target, grace));
    }

    pub fn collect_dependents(&mut self, owner_uid: &str) {
        for (kind, key) in self.dependents.remove(owner_uid).unwrap_or_default() {
            if let Some(dependent) = self.get(kind, &key) {
                self.discard(&target(kind, dependent.meta()), None);
            }
        }
    }

    fn write(&mut self, mut object: Object) -> Object {
        self.version += 1;
        object.meta_mut().version = self.version;
        let before = self.objects.entry(object.kind()).or_default().insert(object.meta().key(), object.clone());
        let same_links = |old: &Object| old.meta().owners == object.meta().owners && node_of(old) == node_of(&object);
        if !before.as_ref().is_some_and(same_links) {
            before.iter().for_each(|old| self.unlink(old));
            self.link(&object);
        }
        self.deltas.push_back(Delta { before, object: object.clone(), exists: true });
        object
    }

    fn remove(&mut self, mut object: Object) {
        self.version += 1;
        object.meta_mut().version = self.version;
        let before = self.objects.entry(object.kind()).or_default().remove(&object.meta().key());
        before.iter().for_each(|old| self.unlink(old));
        let uid = object.meta().uid.clone();
        self.deltas.push_back(Delta { before, object, exists: false });
        self.collect_dependents(&uid);
    }

    fn link(&mut self, object: &Object) {
        let meta = object.meta();
        for owner in meta.owners.iter().filter(|owner| !owner.uid.is_empty()) {
            self.dependents.entry(owner.uid.clone()).or_default().insert((object.kind(), meta.key()));
        }
        if let Some(node) = node_of(object) {
            self.pods_by_node.entry(node.clone()).or_default().insert(meta.key());
        }
    }

    fn unlink(&mut self, object: &Object) {
        let meta = object.meta();
        for owner in meta.owners.iter() {
            take_out(&mut self.dependents, &owner.uid, &(object.kind(), meta.key()));
        }
        if let Some(node) = node_of(object) {
            take_out(&mut self.pods_by_node, node, &meta.key());
        }
    }
}

fn node_of(object: &Object) -> Option<&Name> {
    match object {
        Object::Pod(pod) => pod.node.as_ref(),
        _ => None,
    }
}

fn take_out<T: Ord>(index: &mut FxHashMap<Name, BTreeSet<T>>, key: &Name, entry: &T) {
    if index.get_mut(key).is_some_and(|entries| entries.remove(entry) && entries.is_empty()) {
        index.remove(key);
    }
}

impl Delta {
    pub fn pod_before(&self) -> Option<&Pod> {
        match &self.before {
            Some(Object::Pod(pod)) => Some(pod),
            _ => None,
        }
    }

    pub fn node_before(&self) -> Option<&Node> {
        match &self.before {
            Some(Object::Node(node)) => Some(node),
            _ => None,
        }
    }
}
