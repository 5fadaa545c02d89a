//! Compares each claim with its instance and its class: evictions, late failures, drift, tags and real sizes.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_api::azure::AksNodeClass;
use tenon_control::cloud::CloudEvent;
use tenon_model::{Name, NodeClaim, NodeClass, kaito, keys};
use tokio::time::sleep;

use crate::backend::{CLASS_HASH_TAG, IDENTITY_TAG, Vm};
use crate::provider::Provider;
use crate::{AksCluster, class};

/// So that a change of tags never holds up a round for long.
const TAGGED_PER_ROUND: usize = 10;

impl Provider {
    pub async fn audit_instances(self: Arc<Self>) {
        loop {
            sleep(self.settings.poll_interval * 12).await;
            if self.client.is_read_only() {
                let claims: Vec<_> = self.state().claims.all().cloned().collect();
                claims.iter().for_each(|claim| self.learn_memory(claim));
                continue;
            }
            match self.backend().list().await {
                Ok(vms) => self.audit(&vms).await,
                Err(error) => tracing::warn!(%error, "cannot list instances, so drift and evictions go unnoticed"),
            }
        }
    }

    async fn audit(&self, vms: &[Vm]) {
        if !self.strays(vms).is_empty() {
            self.herald.announce(CloudEvent::StrayInstance);
        }
        let own: BTreeMap<&str, _> = vms.iter().filter(|vm| self.owns(vm)).map(|vm| (&*vm.name, vm)).collect();
        let mut newest_images = BTreeMap::new();
        for (line, version) in own.values().filter(|vm| vm.has_succeeded()).filter_map(|vm| image_release(&vm.image)) {
            let newest: &mut Vec<u64> = newest_images.entry(line).or_default();
            *newest = version.max(newest.clone());
        }
        let claims: Vec<_> = self.state().claims.all().filter(|claim| !claim.meta.is_deleting()).cloned().collect();
        let mut untagged = Vec::new();
        for claim in claims {
            let Some(provider_id) = claim.status.provider_id.clone() else { continue };
            let Some(&vm) = self.name_of(&claim).and_then(|name| own.get(&*name)) else { continue };
            if self.is_lost(&claim, vm) {
                self.herald.announce(CloudEvent::Interruption { provider_id });
                continue;
            }
            self.learn_memory(&claim);
            // No pool would replace a claim of Kaito's.
            let class = self.state().classes.get(&claim.spec.class.name).cloned();
            let class = class.filter(|class| class.conditions.is_true("Ready") && !kaito::is_claim(&claim.meta));
            // Sizes are listed only once this leader has read the cluster's version for itself.
            let Some(class) = class.filter(|_| self.state().listing.is_some()) else { continue };
            let reason = drift(vm, &class, &self.state().aks, &newest_images).map(Name::from);
            self.herald.announce(CloudEvent::Drift { provider_id, reason });
            let spec = AksNodeClass::parse(&class.spec).ok().filter(|spec| self.validate(spec).is_ok());
            let tags = spec.map(|spec| class::user_tags(&spec)).unwrap_or_default();
            if vm.has_succeeded() && tags.iter().any(|(key, value)| vm.tag(key) != Some(value)) {
                untagged.push((vm, tags));
            }
        }
        for (vm, tags) in untagged.iter().take(TAGGED_PER_ROUND) {
            if let Err(error) = self.backend().tag(&vm.name, tags).await {
                tracing::warn!(%error, name = vm.name, "cannot update the tags of an instance");
            }
        }
    }

    /// An update can fail too, and that is no reason to give up a node that works.
    fn is_lost(&self, claim: &NodeClaim, vm: &Vm) -> bool {
        let never_came = vm.has_failed() && !claim.is_registered() && self.node_of(vm).is_none();
        if never_came {
            tracing::warn!(NodeClaim = &*claim.meta.name, error = %vm.failure(), "an instance failed to start");
            self.note_shortage(&vm.failure(), &vm.size, vm.zone.as_deref(), vm.capacity_type());
        }
        never_came || vm.is_vm_deleted || vm.is_deleting()
    }

    fn learn_memory(&self, claim: &NodeClaim) {
        let mut state = self.state();
        let node = claim.status.node_name.as_ref().and_then(|name| state.nodes.get(name)).cloned();
        let Some((node, size)) = node.zip(claim.meta.labels.get_name(keys::INSTANCE_TYPE)) else { return };
        let (key, seen) =
            ((size.clone(), node.capacity.get(keys::PODS)), (node.allocatable.memory(), node.capacity.memory()));
        if seen.0 > 0 && state.memory_seen.get(&key).is_none_or(|least| seen < *least) {
            state.memory_seen.insert(key, seen);
            self.wake_classes.notify_one();
        }
    }
}

/// The first way in which the instance is not what its class would launch now.
fn drift(vm: &Vm, class: &NodeClass, aks: &AksCluster, newest: &BTreeMap<&str, Vec<u64>>) -> Option<&'static str> {
    let differs = |held: &str, wanted: &str| !held.is_empty() && !wanted.is_empty() && held != wanted;
    // AKS chooses the image, so only one that it has handed out shows that a replacement would be newer.
    let is_old = |(line, version): (&str, Vec<u64>)| newest.get(line).is_some_and(|newest| version < *newest);
    let checks = [
        ("NodeClassDrift", differs(vm.tag(CLASS_HASH_TAG).unwrap_or_default(), &class::hash(&class.spec))),
        ("K8sVersionDrift", differs(&vm.kubernetes_version, &aks.kubernetes_version)),
        ("KubeletIdentityDrift", differs(vm.tag(IDENTITY_TAG).unwrap_or_default(), &aks.kubelet_identity)),
        ("ImageDrift", image_release(&vm.image).is_some_and(is_old)),
        ("ClusterConfigDrift", vm.needs_recreating),
    ];
    checks.into_iter().find(|(_, differs)| *differs).map(|(reason, _)| reason)
}

/// Splits `AKSUbuntu-2204gen2containerd-202510.03.0` before its version.
fn image_release(image: &str) -> Option<(&str, Vec<u64>)> {
    let (line, version) = image.rsplit_once('-')?;
    Some((line, version.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?))
}
