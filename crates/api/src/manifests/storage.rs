//! Stands in for the storage that a cluster has and an application's manifests do not.
//!
//! Input that holds StorageClasses or PersistentVolumes describes storage, and is taken at its word.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_model::{Meta, Name, ObjectKey, PodTemplate, Snapshot, StorageClass, VolumeClaim, Workload};

use super::some_of;
use crate::decode::EBS_DRIVER;

const ASSUMED_DEFAULT: &str = "(default)";

/// The claims that pods mount, and the classes that their claim templates name.
#[derive(Default)]
pub(super) struct Needs {
    pub claims: BTreeSet<ObjectKey>,
    pub classes: BTreeSet<Option<Name>>,
}

impl Needs {
    pub fn add(&mut self, owner: &Meta, template: &PodTemplate) {
        self.mount(owner, &template.volume_claims);
        self.classes.extend(template.claim_templates.iter().map(|template| template.class.clone()));
    }

    pub fn mount(&mut self, owner: &Meta, claims: &[Name]) {
        self.claims.extend(claims.iter().map(|claim| ObjectKey::new(owner.namespace.clone(), claim.clone())));
    }
}

/// Adds what workloads and running pods need beside `needs`, and returns the warnings that say so.
pub(super) fn assume_missing(cluster: &mut Snapshot, workloads: &[Workload], mut needs: Needs) -> Vec<String> {
    if !cluster.storage_classes.is_empty() {
        return Vec::new();
    }
    let mut warnings = Vec::new();
    workloads.iter().for_each(|workload| needs.add(&workload.meta, &workload.template));
    cluster.daemon_sets.iter().for_each(|set| needs.add(&set.meta, &set.template));
    // A pending Pod is left out: its claim may be the very thing that it waits for.
    cluster.pods.iter().filter(|pod| pod.node.is_some()).for_each(|pod| needs.mount(&pod.meta, &pod.volume_claims));
    let Needs { claims: mounted, mut classes } = needs;
    if cluster.volumes.is_empty() {
        let assumed = assume_claims(cluster, &mounted);
        if !assumed.is_empty() {
            let assumed = some_of(assumed);
            warnings.push(format!("assuming that these claims have a volume that any node can mount: {assumed}"));
        }
        let used = cluster.volume_claims.iter().filter(|claim| mounted.contains(&claim.meta.key()));
        classes.extend(used.map(|claim| claim.class.clone()));
    }
    if cluster.volume_claims.iter().any(|claim| claim.class.is_none() && claim.volume.is_none()) {
        classes.insert(None);
    }
    // An empty name asks for a volume that exists already.
    classes.remove(&Some(Name::default()));
    cluster.storage_classes.extend(classes.into_iter().map(assumed_class).map(Arc::new));
    if !cluster.storage_classes.is_empty() {
        let names = some_of(cluster.storage_classes.iter().map(|class| &class.meta.name));
        warnings.push(format!("no StorageClass given; assuming that these make volumes in any zone: {names}"));
    }
    warnings
}

/// Makes each mounted claim that is missing, or that wants an existing volume, an unbound one of the default class.
fn assume_claims(cluster: &mut Snapshot, mounted: &BTreeSet<ObjectKey>) -> BTreeSet<ObjectKey> {
    let mut assumed = mounted.clone();
    cluster.volume_claims.retain(|claim| {
        let wants_volume = claim.volume.is_some() || claim.class.as_deref() == Some("");
        let is_complete = !wants_volume || claim.lost || claim.meta.is_deleting();
        if is_complete {
            assumed.remove(&claim.meta.key());
        }
        is_complete || !mounted.contains(&claim.meta.key())
    });
    cluster.volume_claims.extend(assumed.iter().map(|key| {
        Arc::new(VolumeClaim { meta: Meta::named(key.namespace.clone(), key.name.clone()), ..VolumeClaim::default() })
    }));
    assumed
}

/// Its volumes count against EBS attach limits, where the catalog has those.
fn assumed_class(name: Option<Name>) -> StorageClass {
    let mut meta = Meta::named("", name.clone().unwrap_or_else(|| ASSUMED_DEFAULT.into()));
    if name.is_none() {
        meta.annotations.insert("storageclass.kubernetes.io/is-default-class", "true");
    }
    StorageClass { meta, driver: EBS_DRIVER.into(), waits_for_consumer: true, allowed_topologies: Vec::new() }
}
