//! The tags, labels and annotations that the provider reads and writes.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};
pub use tenon_provider::digest;

pub const CLASS: &str = "karpenter.k8s.aws/ec2nodeclass";
pub const CLAIM_TAG: &str = "karpenter.sh/nodeclaim";
/// On self-managed clusters too: Karpenter finds its own by it.
pub const CLUSTER_TAG: &str = "eks:eks-cluster-name";

pub const RESERVATION_ID: &str = "karpenter.k8s.aws/capacity-reservation-id";
pub const RESERVATION_INTERRUPTIBLE: &str = "karpenter.k8s.aws/capacity-reservation-interruptible";
pub const RESERVATION_TYPE: &str = "karpenter.k8s.aws/capacity-reservation-type";

pub const HASH: &str = "karpenter.k8s.aws/ec2nodeclass-hash";
pub const HASH_VERSION: &str = "karpenter.k8s.aws/ec2nodeclass-hash-version";
/// Differs from all of Karpenter's, so that either controller restamps the other's claims and replaces none.
pub const OWN_HASH_VERSION: &str = "tenon-v1";
pub const PROFILE: &str = "karpenter.k8s.aws/instance-profile-name";
pub const TAGGED: &str = "karpenter.k8s.aws/tagged";
/// On a migrated claim: how its instance differed from its class when Tenon first compared them.
pub const ACCEPTED_DRIFT: &str = "tenon.dev/accepted-drift";
/// Its value until then.
pub const ACCEPTED_DRIFT_PENDING: &str = "pending";

pub type Tags = BTreeMap<String, String>;

pub fn tag_list(tags: &Tags) -> Json {
    tags.iter().map(|(key, value)| json!({"Key": key, "Value": value})).collect()
}

pub fn tag_specifications(resources: &[&str], tags: &Tags) -> Json {
    resources.iter().map(|resource| json!({"ResourceType": resource, "Tag": tag_list(tags)})).collect()
}

/// A Machine of Kaito's names no pool, and an instance needs the tag to count as the cluster's.
pub fn pool_tag(claim: &tenon_model::NodeClaim) -> &str {
    let otherwise = if tenon_model::kaito::is_claim(&claim.meta) { tenon_model::kaito::POOL } else { "" };
    claim.pool().unwrap_or(otherwise)
}

pub fn provider_id(zone: &str, instance: &str) -> tenon_model::Name {
    format!("aws:///{zone}/{instance}").into()
}

pub fn instance_id(provider_id: &str) -> Option<&str> {
    provider_id.strip_prefix("aws://")?.rsplit('/').next().filter(|id| id.starts_with("i-"))
}
