//! What a claim tells of the NodeOverlays that it was planned with.

use tenon_model::{NodeClaim, Resources};

/// What the claim requests and a NodeOverlay, not the type, supplies.
pub fn overlaid_requests(claim: &NodeClaim) -> Resources {
    let is_overlaid = claim.meta.annotations.get("karpenter.sh/capacity-overlay-applied") == Some("true");
    let extended = claim.requests.iter().filter(|(name, _)| is_overlaid && Resources::is_extended(name));
    extended.map(|(name, amount)| (name.clone(), amount)).collect()
}

/// Whether a NodeOverlay changed the prices that the plan went by.
pub fn is_repriced(claim: &NodeClaim) -> bool {
    claim.meta.annotations.get("karpenter.sh/price-overlay-applied") == Some("true")
}
