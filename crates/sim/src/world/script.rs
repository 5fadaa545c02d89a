//! What a Scenario or a trace does to the world.

use tenon_control::cloud::CloudEvent;
use tenon_model::{Action, Kind, Manifest, ManifestKind, Object, ObjectKey, SignedDuration};

use super::World;
use super::store::target;
use crate::Incident;

impl World {
    /// Does it now. Scaling or deleting what does not exist does nothing.
    pub fn act(&mut self, action: &Action) {
        match action {
            Action::Scale { kind, key, replicas } => drop(self.scale(*kind, key, *replicas)),
            Action::Apply(Manifest::Workload(workload)) => drop(self.apply_workload((**workload).clone())),
            Action::Apply(Manifest::Object(object)) => self.apply_spec(object),
            Action::Delete(ManifestKind::Workload(kind), key) => {
                self.workloads.remove(&mut self.env, &(*kind, key.clone()))
            }
            Action::Delete(ManifestKind::Object(Kind::Namespace), key) => self.delete_namespace(key),
            Action::Delete(ManifestKind::Object(kind), key) => self.delete(*kind, key),
            Action::Cloud(action) => self.cloud.upset(self.now(), SignedDuration::ZERO, (**action).clone()),
        }
        self.settle();
    }

    pub(super) fn suffer(&mut self, incident: Incident) {
        match incident {
            Incident::Began(_) => {}
            Incident::Announced(event) => {
                if let CloudEvent::Catalog(catalog) = &event {
                    self.ledger.reprice(self.env.now(), catalog.clone());
                }
                self.announce(event);
            }
            Incident::Lost { provider_id, node } => {
                self.ledger.close(self.env.now(), &provider_id);
                // Pods that are put back on it before its Node has gone must not start.
                super::kubelets::cut_off(&mut self.env, &node);
                for pod in self.env.store.pods_on(&node) {
                    self.env.store.discard(&target(Kind::Pod, &pod.meta), Some(SignedDuration::ZERO));
                }
            }
        }
    }

    /// A Pod that exists keeps its spec and its node, and a claim its volume.
    fn apply_spec(&mut self, object: &Object) {
        let (kind, meta) = (object.kind(), object.meta());
        match self.env.store.get(kind, &meta.key()).cloned() {
            Some(Object::Pod(old)) if old.meta.is_deleting() => {
                self.env.store.discard(&target(kind, &old.meta), Some(SignedDuration::ZERO));
                self.apply(object.clone());
            }
            Some(mut stored @ (Object::Pod(_) | Object::VolumeClaim(_))) => {
                let own = stored.meta_mut();
                (own.labels, own.annotations) = (meta.labels.clone(), own.annotations.merged(&meta.annotations));
                self.apply(stored);
            }
            _ => self.apply(object.clone()),
        }
    }

    fn delete_namespace(&mut self, namespace: &ObjectKey) {
        self.workloads.remove_namespace(&mut self.env, &namespace.name);
        for object in Kind::ALL.iter().flat_map(|kind| self.env.store.list(*kind)).collect::<Vec<_>>() {
            if object.meta().namespace == namespace.name {
                self.delete(object.kind(), &object.meta().key());
            }
        }
        self.delete(Kind::Namespace, namespace);
    }
}
