//! The storage controllers: volumes that are made without waiting for a pod, and attachments.

use std::sync::Arc;

use tenon_model::{Catalog, Kind, Meta, Name, Object, ObjectKey, Pod, PodTemplate, VolumeAttachment, VolumeClaim};

use super::env::Env;
use super::owner_reference;
use super::store::{Delta, Store, target};
use crate::scheduler::matching::terms_admit;
use crate::scheduler::{Storage, claims_of};

pub(super) fn observe(env: &mut Env, delta: &Delta, storage: &Storage, catalog: &Catalog) {
    match &delta.object {
        Object::VolumeClaim(claim) if delta.before.is_none() => provision_at_once(env, claim, storage, catalog),
        Object::Pod(pod) if !pod.volume_claims.is_empty() => {
            if let Some(node) = &pod.node {
                sync_attachments(env, pod, node, storage);
            }
        }
        _ => {}
    }
}

/// Creates a pod with the claims that its template makes. Those of ephemeral volumes go when it does.
pub(super) fn create_with_claims(store: &mut Store, mut pod: Pod, template: &PodTemplate) {
    pod.meta.uid = store.new_uid();
    for (mut claim, source) in template.claims_of(&pod).zip(&template.claim_templates) {
        if source.ephemeral {
            claim.meta.add_owner(owner_reference("v1", "Pod", &pod.meta));
        }
        drop(store.create(Object::VolumeClaim(Arc::new(claim))));
    }
    store.apply(Object::Pod(Arc::new(pod)));
}

/// A class that binds immediately puts the volume in any zone that it allows.
fn provision_at_once(env: &mut Env, claim: &VolumeClaim, storage: &Storage, catalog: &Catalog) {
    let Some(class) = storage.class_of(claim).filter(|class| !class.waits_for_consumer) else { return };
    let offerings = catalog.types().iter().flat_map(|instance_type| &instance_type.offerings);
    let places: Vec<_> = offerings.filter(|own| terms_admit(&class.allowed_topologies, "", &own.labels)).collect();
    let pick = env.random.u32(..places.len().max(1) as u32) as usize;
    let labels = places.get(pick).map(|offering| offering.labels.clone()).unwrap_or_default();
    storage.provision(&claim.meta.key(), &labels).into_iter().flatten().for_each(|object| env.store.apply(object));
}

fn sync_attachments(env: &mut Env, pod: &Pod, node: &Name, storage: &Storage) {
    let neighbours = env.store.pods_on(node);
    for claim in claims_of(pod) {
        let Some(volume) = storage.volume_of(&claim).filter(|volume| volume.driver.is_some()) else { continue };
        let in_use = neighbours.iter().any(|pod| !pod.is_terminal() && claims_of(pod).any(|own| own == claim));
        let key = ObjectKey::cluster_scoped(format!("csi-{}-{node}", volume.meta.name));
        match env.store.get(Kind::VolumeAttachment, &key) {
            Some(attachment) if !in_use => env.store.discard(&target(Kind::VolumeAttachment, attachment.meta()), None),
            None if in_use => {
                let (meta, volume) = (Meta::named("", key.name), Some(volume.meta.name.clone()));
                env.store.apply(Object::VolumeAttachment(Arc::new(VolumeAttachment {
                    meta,
                    node: node.clone(),
                    volume,
                })));
            }
            _ => {}
        }
    }
}
