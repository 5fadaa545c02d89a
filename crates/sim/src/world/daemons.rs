//! The DaemonSet controller.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_control::protocol::Target;
use tenon_model::{DaemonSet, Kind, Name, Node, NodeSelectorTerm, Object, ObjectKey, Operator, Pod, Requirement};

use super::env::{Env, Event};
use super::store::{Delta, target};
use super::{owner_reference, volumes};
use crate::scheduler::matching::{daemon_belongs, labels_of, pinned_node, wants_node};

#[derive(Default)]
pub(super) struct Daemons {
    sets: BTreeMap<ObjectKey, Arc<DaemonSet>>,
    /// By node, then by DaemonSet.
    pods: FxHashMap<Name, BTreeMap<ObjectKey, Target>>,
}

impl Daemons {
    pub fn observe(&mut self, env: &mut Env, delta: &Delta) {
        match &delta.object {
            Object::DaemonSet(set) if delta.exists => {
                self.sets.insert(set.meta.key(), set.clone());
                for node in env.store.list(Kind::Node) {
                    env.at(env.now(), Event::SyncDaemons(node.meta().name.clone()));
                }
            }
            Object::DaemonSet(set) => drop(self.sets.remove(&set.meta.key())),
            Object::Node(node) => {
                let is_alike = |old: &Node| old.taints == node.taints && old.meta.labels == node.meta.labels;
                if !(delta.exists && delta.node_before().is_some_and(is_alike)) {
                    env.at(env.now(), Event::SyncDaemons(node.meta.name.clone()));
                }
            }
            Object::Pod(pod) if delta.before.is_none() || !delta.exists => self.observe_pod(env, pod, delta.exists),
            _ => {}
        }
    }

    fn observe_pod(&mut self, env: &mut Env, pod: &Pod, exists: bool) {
        let Some(owner) = pod.meta.owner("DaemonSet") else { return };
        let Some(node) = pod.node.as_ref().or(pinned_node(pod)) else { return };
        let set = ObjectKey::new(pod.meta.namespace.clone(), owner.name.clone());
        if exists {
            self.pods.entry(node.clone()).or_default().insert(set, target(Kind::Pod, &pod.meta));
        } else if self.pods.get_mut(node).is_some_and(|pods| pods.remove(&set).is_some()) {
            env.at(env.now(), Event::SyncDaemons(node.clone()));
        }
    }

    pub fn sync(&mut self, env: &mut Env, name: &Name) {
        let Some(node) = env.store.node(name).cloned() else {
            self.pods.remove(name).unwrap_or_default().values().for_each(|pod| env.store.discard(pod, None));
            return;
        };
        let labels = labels_of(&node);
        for (key, set) in &self.sets {
            let shape = &set.template.shape;
            match self.pods.get(name).and_then(|pods| pods.get(key)) {
                Some(pod) if !wants_node(shape, name, &labels) => env.store.discard(pod, None),
                None if daemon_belongs(shape, name, &labels, &node.taints) => {
                    let pod = pod_for(set, env.generate_pod_name(&key.namespace, &key.name), name);
                    volumes::create_with_claims(&mut env.store, pod, &set.template);
                }
                _ => {}
            }
        }
    }
}

fn pod_for(set: &DaemonSet, name: Name, node: &Name) -> Pod {
    let mut pod = set.template.pod(set.meta.namespace.clone(), name);
    pod.meta.add_owner(owner_reference("apps/v1", "DaemonSet", &set.meta));
    let fields = vec![Requirement::new("metadata.name", Operator::In, [node.clone()])];
    Arc::make_mut(&mut pod.shape).node_affinity = vec![NodeSelectorTerm { expressions: Vec::new(), fields }];
    pod
}
