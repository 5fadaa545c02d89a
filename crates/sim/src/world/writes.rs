//! How the API server answers the controllers' writes.

use std::sync::Arc;

use tenon_control::SURGED_POD;
use tenon_control::protocol::{Edit, Write, WriteError};
use tenon_model::{
    ClaimStatus, Kind, Meta, Name, Node, NodeClaim, NodePool, Object, ObjectKey, Pod, SignedDuration, Toleration, keys,
};

use super::kubelets::not_ready_taint;
use super::store::{Store, target};

type Written = Result<Option<Object>, WriteError>;

impl Store {
    pub fn perform(&mut self, write: &Write) -> Written {
        match write {
            Write::CreateClaim(claim) => {
                let claim =
                    NodeClaim { meta: unstored(&claim.meta), status: ClaimStatus::default(), ..(**claim).clone() };
                let created = self.create(Object::NodeClaim(Arc::new(claim)))?;
                self.collect_if_orphaned(&created);
                Ok(Some(created))
            }
            Write::CreateNode(node) => {
                let mut node = Node { meta: unstored(&node.meta), ..(**node).clone() };
                node.taints.push(not_ready_taint());
                self.create(Object::Node(Arc::new(node))).map(Some)
            }
            Write::EditClaim(Edit { before, after }) => {
                self.patch(Object::NodeClaim(before.clone()), Some(&after.meta), |_| {})
            }
            Write::EditClaimStatus(Edit { before, after }) => {
                self.patch(Object::NodeClaim(before.clone()), None, |own| {
                    if let Object::NodeClaim(claim) = own {
                        Arc::make_mut(claim).status = after.status.clone();
                    }
                })
            }
            Write::EditNode(Edit { before, after }) => {
                self.patch(Object::Node(before.clone()), Some(&after.meta), |own| {
                    if let Object::Node(node) = own {
                        Arc::make_mut(node).taints = after.taints.clone();
                    }
                })
            }
            Write::EditPool(Edit { before, after }) => self.patch(Object::NodePool(before.clone()), None, |own| {
                own.meta_mut().annotations = after.meta.annotations.clone();
            }),
            Write::EditPoolStatus(Edit { before, after }) => {
                self.patch(Object::NodePool(before.clone()), None, |own| {
                    if let Object::NodePool(pool) = own {
                        Arc::make_mut(pool).status = after.status.clone();
                    }
                })
            }
            Write::EditOverlayStatus(Edit { before, after }) => {
                self.patch(Object::NodeOverlay(before.clone()), None, |own| *own = Object::NodeOverlay(after.clone()))
            }
            Write::EditBufferStatus(Edit { before, after }) => {
                self.patch(Object::CapacityBuffer(before.clone()), None, |own| {
                    *own = Object::CapacityBuffer(after.clone())
                })
            }
            Write::Tolerate { pod, toleration } => self.edit_pod(pod, |pod| tolerate(pod, toleration)),
            Write::Surge { deployment, pod } => self.surge(deployment, &pod.uid),
            Write::Evict(pod) => self.delete(pod, None),
            Write::Delete { target, grace_seconds } => {
                self.delete(target, grace_seconds.map(|seconds| SignedDuration::from_secs(seconds.into())))
            }
        }
    }

    /// Gives the object of an edit a new version, as another writer would, so that the edit conflicts.
    pub fn preempt(&mut self, write: &Write) {
        let (kind, meta) = match write {
            Write::EditClaim(edit) | Write::EditClaimStatus(edit) => (Kind::NodeClaim, &edit.before.meta),
            Write::EditNode(edit) => (Kind::Node, &edit.before.meta),
            Write::EditPool(edit) | Write::EditPoolStatus(edit) => (Kind::NodePool, &edit.before.meta),
            _ => return,
        };
        if let Some(mut object) = self.get(kind, &meta.key()).cloned() {
            object.meta_mut().version += 1;
            self.update(object);
        }
    }

    /// Creates the object, or replaces what a user may change in it.
    pub fn apply(&mut self, mut object: Object) {
        let Some(stored) = self.get(object.kind(), &object.meta().key()).cloned() else {
            drop(self.create(object));
            return;
        };
        let Meta { uid, version, generation, created, deleted, .. } = stored.meta().clone();
        let meta = object.meta_mut();
        *meta = Meta { uid, version, generation, created, deleted, ..meta.clone() };
        let spec_changed = match (&mut object, &stored) {
            (Object::NodePool(pool), Object::NodePool(old)) => {
                let pool = Arc::make_mut(pool);
                pool.status = old.status.clone();
                pool.meta.annotations = old.meta.annotations.merged(&pool.meta.annotations);
                NodePool { meta: old.meta.clone(), ..pool.clone() } != **old
            }
            (Object::NodeClass(class), Object::NodeClass(old)) => class.registration_delay != old.registration_delay,
            _ => false,
        };
        object.meta_mut().generation += i64::from(spec_changed);
        self.update(object);
    }

    fn surge(&mut self, key: &ObjectKey, pod: &Name) -> Written {
        let refusal = |why| WriteError::Refused(format!("Deployment {key} {why}"));
        let Some(Object::Deployment(mut deployment)) = self.get(Kind::Deployment, key).cloned() else {
            return Err(refusal("does not exist"));
        };
        deployment.surge_obstacle().map_or(Ok(()), |why| Err(refusal(why)))?;
        Arc::make_mut(&mut deployment).template.annotations.insert(SURGED_POD, pod.clone());
        self.update(Object::Deployment(deployment));
        Ok(None)
    }

    fn patch(&mut self, read: Object, meta: Option<&Meta>, edit: impl FnOnce(&mut Object)) -> Written {
        let mut object = self.get(read.kind(), &read.meta().key()).ok_or(WriteError::NotFound)?.clone();
        if object.meta().version != read.meta().version {
            return Err(WriteError::Conflict);
        }
        if let Some(Meta { labels, annotations, finalizers, owners, .. }) = meta.cloned() {
            let stored = object.meta_mut();
            if stored.is_deleting() && finalizers.iter().any(|finalizer| !stored.finalizers.contains(finalizer)) {
                return Err(WriteError::Refused("no finalizer can be added to an object that is being deleted".into()));
            }
            *stored = Meta { labels, annotations, finalizers, owners, ..stored.clone() };
        }
        edit(&mut object);
        let written = self.update(object);
        written.iter().for_each(|object| self.collect_if_orphaned(object));
        Ok(written)
    }

    /// An owner may have gone before the write that names it arrived.
    fn collect_if_orphaned(&mut self, object: &Object) {
        let meta = object.meta();
        let is_gone = |(name, kind): (&str, Kind)| {
            meta.owner(name)
                .is_some_and(|owner| self.get(kind, &ObjectKey::cluster_scoped(owner.name.clone())).is_none())
        };
        if [("NodePool", Kind::NodePool), ("NodeClaim", Kind::NodeClaim)].into_iter().any(is_gone) {
            self.discard(&target(object.kind(), meta), None);
        }
    }
}

/// Without the fields that the API server sets.
fn unstored(meta: &Meta) -> Meta {
    Meta { uid: "".into(), generation: 0, created: None, deleted: None, ..meta.clone() }
}

fn tolerate(pod: &mut Pod, toleration: &Toleration) {
    match (toleration.key.as_deref(), &toleration.value) {
        (Some(keys::RESERVED_TAINT), Some(claim)) => {
            pod.reserved_for = pod.reserved_for.iter().chain([claim]).cloned().collect()
        }
        _ => Arc::make_mut(&mut pod.shape).tolerations.push(toleration.clone()),
    }
}
