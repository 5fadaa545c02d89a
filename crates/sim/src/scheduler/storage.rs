//! Where a pod's volumes let it run, and how many a node can attach.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{
    Labels, Meta, Name, NodeSelectorTerm, Object, ObjectKey, Operator, Pod, Requirement, Resources, StorageClass,
    Volume, VolumeClaim, keys,
};

use super::Misfit;
use super::hosts::{Host, HostId};
use super::matching::terms_admit;

#[derive(Default)]
pub(crate) struct Storage {
    classes: BTreeMap<Name, Arc<StorageClass>>,
    volumes: FxHashMap<Name, Arc<Volume>>,
    claims: FxHashMap<ObjectKey, Arc<VolumeClaim>>,
    /// By node name.
    limits: FxHashMap<Name, Resources>,
    /// How many of a host's pods mount each claim.
    mounts: FxHashMap<HostId, FxHashMap<ObjectKey, i64>>,
}

/// What one claim asks of a node.
struct Need<'a> {
    driver: Option<&'a Name>,
    topology: &'a [NodeSelectorTerm],
}

impl Storage {
    /// Takes in an object's new state, or its deletion.
    pub(super) fn update(&mut self, object: &Object, exists: bool) {
        let name = || object.meta().name.clone();
        match (object, exists) {
            (Object::StorageClass(class), true) => drop(self.classes.insert(name(), class.clone())),
            (Object::StorageClass(_), false) => drop(self.classes.remove(&name())),
            (Object::Volume(volume), true) => drop(self.volumes.insert(name(), volume.clone())),
            (Object::Volume(_), false) => drop(self.volumes.remove(&name())),
            (Object::VolumeClaim(claim), true) => drop(self.claims.insert(claim.meta.key(), claim.clone())),
            (Object::VolumeClaim(claim), false) => drop(self.claims.remove(&claim.meta.key())),
            (Object::CsiNode(node), true) => drop(self.limits.insert(name(), node.attach_limits.clone())),
            (Object::CsiNode(_), false) => drop(self.limits.remove(&name())),
            _ => {}
        }
    }

    pub(super) fn mount(&mut self, pod: &Pod, host: HostId, change: i64) {
        for claim in claims_of(pod) {
            let mounts = self.mounts.entry(host).or_default();
            *mounts.entry(claim).or_default() += change;
            mounts.retain(|_, pods| *pods > 0);
        }
    }

    pub(super) fn check(&self, pod: &Pod, id: HostId, host: &Host) -> Result<(), Misfit> {
        let mounted = self.mounts.get(&id);
        let mut added = BTreeMap::new();
        for claim in claims_of(pod) {
            let need = self.need(&claim).ok_or(Misfit::UnusableVolume)?;
            if !terms_admit(need.topology, &host.name, &host.labels) {
                return Err(Misfit::VolumeTopology);
            }
            if let Some(driver) = need.driver.filter(|_| mounted.is_none_or(|mounted| !mounted.contains_key(&claim))) {
                added.insert(claim, driver);
            }
        }
        for driver in added.values() {
            let Some(limit) = self.limits.get(&host.name).and_then(|limits| limits.find(driver)) else { continue };
            let claims = mounted.into_iter().flat_map(|mounted| mounted.keys()).chain(added.keys());
            let attached = claims.filter(|claim| self.need(claim).is_some_and(|need| need.driver == Some(driver)));
            if attached.count() as i64 > limit {
                return Err(Misfit::AttachLimit);
            }
        }
        Ok(())
    }

    /// The class that would make a volume for this claim.
    pub fn class_of(&self, claim: &VolumeClaim) -> Option<&Arc<StorageClass>> {
        match &claim.class {
            Some(name) => self.classes.get(name),
            None => {
                self.classes.values().rev().filter(|class| class.is_default()).max_by_key(|class| class.meta.created)
            }
        }
    }

    /// A new volume for an unbound claim, usable in the zone of a node with these labels, and the claim bound to it.
    pub fn provision(&self, key: &ObjectKey, node: &Labels) -> Option<[Object; 2]> {
        let claim = self.claims.get(key).filter(|claim| claim.volume.is_none())?;
        let class = self.class_of(claim)?;
        let mut node_affinity = class.allowed_topologies.clone();
        if let Some(zone) = node.get(keys::ZONE) {
            node_affinity.resize(node_affinity.len().max(1), NodeSelectorTerm::default());
            let in_zone = Requirement::new(keys::ZONE, Operator::In, [zone]);
            node_affinity.iter_mut().for_each(|term| term.expressions.push(in_zone.clone()));
        }
        let meta = Meta::named("", format!("pvc.{}.{}", key.namespace, key.name));
        let mut bound = VolumeClaim { volume: Some(meta.name.clone()), ..(**claim).clone() };
        bound.meta.annotations.insert(VolumeClaim::BIND_COMPLETED, "yes");
        let volume = Volume { meta, driver: Some(class.driver.clone()), node_affinity };
        Some([Object::Volume(Arc::new(volume)), Object::VolumeClaim(Arc::new(bound))])
    }

    /// The volume that a claim is bound to.
    pub fn volume_of(&self, claim: &ObjectKey) -> Option<&Arc<Volume>> {
        self.volumes.get(self.claims.get(claim)?.volume.as_ref()?)
    }

    /// `None` if no node will do.
    fn need(&self, key: &ObjectKey) -> Option<Need<'_>> {
        let claim = self.claims.get(key).filter(|claim| !claim.lost && !claim.meta.is_deleting())?;
        if claim.volume.is_none() {
            let class = self.class_of(claim).filter(|class| class.waits_for_consumer)?;
            return Some(Need { driver: Some(&class.driver), topology: &class.allowed_topologies });
        }
        let volume = self.volume_of(key).filter(|_| claim.meta.annotations.contains(VolumeClaim::BIND_COMPLETED))?;
        Some(Need { driver: volume.driver.as_ref(), topology: &volume.node_affinity })
    }
}

pub(crate) fn claims_of(pod: &Pod) -> impl Iterator<Item = ObjectKey> {
    pod.volume_claims.iter().map(|name| ObjectKey::new(pod.meta.namespace.clone(), name.clone()))
}
