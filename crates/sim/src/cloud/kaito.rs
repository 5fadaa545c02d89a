//! What a real cloud would give Kaito's claims, whichever catalog is simulated.

use tenon_model::{InstanceType, Labels, NodeClaim, Resources, kaito, keys};

const AWS_GPU_COUNT: &str = "karpenter.k8s.aws/instance-gpu-count";

/// The cloud labels that the claim requires, with the values that follow from the type.
pub(super) fn cloud_labels(claim: &NodeClaim, instance_type: &InstanceType) -> Labels {
    if !kaito::awaits(&claim.meta) {
        return Labels::default();
    }
    let derived = [
        (AWS_GPU_COUNT, instance_type.capacity.gpus().to_string()),
        (kaito::AZURE_SKU_NAME, instance_type.name.to_string()),
    ];
    derived.into_iter().filter(|(key, _)| claim.spec.requirements.iter().any(|own| *own.key == **key)).collect()
}

/// The disk grows or shrinks to the size that the claim asks for, and what the system keeps of it stays the same.
pub(super) fn size_disk(claim: &NodeClaim, capacity: &mut Resources, allocatable: &mut Resources) {
    let Some(bytes) = claim.os_disk else { return };
    let kept = capacity.get(keys::EPHEMERAL_STORAGE) - allocatable.get(keys::EPHEMERAL_STORAGE);
    capacity.set(keys::EPHEMERAL_STORAGE, bytes);
    allocatable.set(keys::EPHEMERAL_STORAGE, bytes.saturating_sub(kept).max(0));
}
