//! What marks a claim or a pool as Kaito's, and what Kaito means by its fields.
//!
//! In *claim mode* Kaito creates claims itself. In *pool mode* it creates a static NodePool for each Workspace.

use crate::{Labels, Lifetime, Meta, NodeClaim, Operator, keys};

/// The kind of the empty node class that Kaito's claims name on Azure.
pub const CLASS_KIND: &str = "KaitoNodeClass";
/// The name of the class that Kaito's claims refer to.
pub const CLASS_NAME: &str = "default";
/// The NodePool that Kaito's claims name. It does not exist.
pub const POOL: &str = "kaito";
/// Kaito stops waiting for a claim whose `Launched` condition is False with this message.
pub const UNAVAILABLE: &str = "all requested instance types were unavailable during launch";
/// On the claims that Tenon has taken from Kaito, and their nodes. The value is the kind of the provider's node class.
pub const SERVED_BY: &str = "tenon.dev/kaito-provider";

pub const IMAGE_FAMILY: &str = "kaito.sh/node-image-family";
pub const AZURE_SKU_NAME: &str = "karpenter.azure.com/sku-name";
const AZURE_PLACEMENT_SCOPE: &str = "karpenter.azure.com/placement-scope";
const OWNER_LABELS: [&str; 2] = ["kaito.sh/workspace", "kaito.sh/ragengine"];
const POOL_LABEL: &str = "karpenter.kaito.sh/workspace-name";
const STORAGE: &str = "storage";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ImageFamily {
    #[default]
    Ubuntu,
    AzureLinux,
}

/// Whether Kaito created the claim. A pool's template may copy Kaito's labels, but its claims have an owner.
pub fn is_claim(claim: &Meta) -> bool {
    OWNER_LABELS.iter().any(|key| claim.labels.contains(key))
        && ["NodePool", "Provisioner"].iter().all(|kind| claim.owner(kind).is_none())
}

/// Whether these are the labels of one of Kaito's pools: those of its template, its claims or its nodes.
pub fn is_pooled(labels: &Labels) -> bool {
    labels.contains(POOL_LABEL)
}

/// Whether a Workspace or a RAGEngine waits for the claim, in either mode.
pub fn awaits(claim: &Meta) -> bool {
    is_claim(claim) || is_pooled(&claim.labels)
}

/// The size of the OS disk that the claim asks for, in GiB, rounded up. `None` leaves it to the class.
pub fn disk_gib(claim: &NodeClaim) -> Option<u64> {
    claim.os_disk.map(|bytes| bytes.unsigned_abs().div_ceil(1 << 30))
}

/// `None` if the claim names none. The error is a sentence for its `Launched` condition.
pub fn image_family(claim: &NodeClaim) -> Result<Option<ImageFamily>, String> {
    match claim.meta.annotations.get(IMAGE_FAMILY).map(str::trim) {
        None | Some("") => Ok(None),
        Some(name) if name.eq_ignore_ascii_case("ubuntu") => Ok(Some(ImageFamily::Ubuntu)),
        Some(name) if name.eq_ignore_ascii_case("azurelinux") => Ok(Some(ImageFamily::AzureLinux)),
        Some(name) => Err(format!("the annotation {IMAGE_FAMILY} is {name:?}; write ubuntu or azurelinux")),
    }
}

/// Kaito requires labels that the catalog may not have: its own, and Azure's on other clouds. Once the claim carries
/// them they are met, unless the machine has another value.
pub fn add_required_labels(claim: &mut NodeClaim) {
    let may_be_missing =
        |key: &str| key.starts_with("kaito.sh/") || [AZURE_SKU_NAME, AZURE_PLACEMENT_SCOPE].contains(&key);
    for requirement in claim.spec.requirements.iter().filter(|own| may_be_missing(&own.key)) {
        if let (Operator::In, [value]) = (requirement.operator, &requirement.values[..])
            && awaits(&claim.meta)
            && !claim.meta.labels.contains(&requirement.key)
        {
            claim.meta.labels.insert(requirement.key.clone(), value.clone());
        }
    }
}

/// Restates a claim of Kaito's, as it was read, in Tenon's terms. Its storage request sizes the disk, and must not
/// count in fitting or initialization. `can_expire` is false for the APIs that had no `expireAfter`.
pub fn interpret(claim: &mut NodeClaim, can_expire: bool) {
    if !is_claim(&claim.meta) {
        return;
    }
    let disks = [STORAGE, keys::EPHEMERAL_STORAGE];
    claim.os_disk = disks.iter().map(|name| claim.requests.get(name)).max().filter(|bytes| *bytes > 0);
    let others = claim.requests.iter().filter(|(name, _)| !disks.contains(&&***name));
    claim.requests = others.map(|(name, amount)| (name.clone(), amount)).collect();
    if claim.spec.class.name.is_empty() {
        claim.spec.class.name = CLASS_NAME.into();
    }
    if !can_expire {
        claim.spec.expire_after = Lifetime::Unlimited;
    }
}
