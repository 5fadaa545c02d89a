use std::sync::Arc;

use crate::{DaemonSet, Meta, Node, NodeClaim, NodeClass, NodePool, Object, Pod};

/// A cluster's objects at one moment, in any order.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub daemon_sets: Vec<Arc<DaemonSet>>,
    pub namespaces: Vec<Arc<Meta>>,
    pub nodes: Vec<Arc<Node>>,
    pub claims: Vec<Arc<NodeClaim>>,
    pub classes: Vec<Arc<NodeClass>>,
    pub pools: Vec<Arc<NodePool>>,
    pub pods: Vec<Arc<Pod>>,
}

impl Snapshot {
    pub fn push(&mut self, object: Object) {
        match object {
            Object::DaemonSet(daemon_set) => self.daemon_sets.push(daemon_set),
            Object::Namespace(namespace) => self.namespaces.push(namespace),
            Object::Node(node) => self.nodes.push(node),
            Object::NodeClaim(claim) => self.claims.push(claim),
            Object::NodeClass(class) => self.classes.push(class),
            Object::NodePool(pool) => self.pools.push(pool),
            Object::Pod(pod) => self.pods.push(pod),
        }
    }

    pub fn objects(&self) -> impl Iterator<Item = Object> {
        (self.namespaces.iter().cloned().map(Object::Namespace))
            .chain(self.classes.iter().cloned().map(Object::NodeClass))
            .chain(self.pools.iter().cloned().map(Object::NodePool))
            .chain(self.daemon_sets.iter().cloned().map(Object::DaemonSet))
            .chain(self.claims.iter().cloned().map(Object::NodeClaim))
            .chain(self.nodes.iter().cloned().map(Object::Node))
            .chain(self.pods.iter().cloned().map(Object::Pod))
    }
}

impl FromIterator<Object> for Snapshot {
    fn from_iter<I: IntoIterator<Item = Object>>(objects: I) -> Self {
        let mut snapshot = Self::default();
        objects.into_iter().for_each(|object| snapshot.push(object));
        snapshot
    }
}
