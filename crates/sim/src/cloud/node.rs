//! What a simulated instance and its Node look like.

use tenon_control::cloud::Instance;
use tenon_model::{
    InstanceType, Labels, Meta, Name, Node, NodeClaim, Offering, Operator, Resources, Taint, TaintEffect, keys,
};

use super::kaito::{cloud_labels, size_disk};
use crate::scheduler::matching::with_aliases;

const SCHEME: &str = "kwok://";
/// As an annotation, it tells KWOK to keep the node Ready.
const FAKE_NODE: (&str, &str) = ("kwok.x-k8s.io/node", "fake");

pub(super) fn is_simulated(provider_id: &str) -> bool {
    provider_id.starts_with(SCHEME)
}

pub(crate) fn provider_id_named(node: &str) -> Name {
    format!("{SCHEME}{node}").into()
}

pub(super) fn name_in(provider_id: &str) -> &str {
    provider_id.strip_prefix(SCHEME).unwrap_or(provider_id)
}

/// Depends on the claim alone, which makes launches idempotent across restarts.
pub(super) fn provider_id_for(claim: &NodeClaim) -> Name {
    let fnv1a = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    provider_id_named(&format!("kwok-{}-{:08x}", claim.meta.name, claim.meta.uid.bytes().fold(0x811c_9dc5, fnv1a)))
}

/// The node's provider ID, if the node is a simulated instance.
pub(super) fn provider_id_of(node: &Node) -> Option<&Name> {
    node.provider_id.as_ref().filter(|id| id.strip_prefix(SCHEME) == Some(&node.meta.name))
}

pub(super) fn instance_for(claim: &NodeClaim, instance_type: &InstanceType, offering: &Offering) -> Instance {
    let pinned = claim.spec.requirements.iter().filter(|own| own.operator == Operator::In && own.values.len() == 1);
    let pinned: Labels = pinned.map(|requirement| (requirement.key.clone(), requirement.values[0].clone())).collect();
    let price = format!("{:.6}", offering.price.dollars());
    let provider = Labels::from_iter([
        (keys::HOSTNAME, &*claim.meta.name),
        ("eks-node-viewer/instance-price", &price),
        ("kwok-partition", "a"),
        FAKE_NODE,
    ]);
    let pinned = pinned.merged(&cloud_labels(claim, instance_type));
    let labels = pinned.merged(&instance_type.labels).merged(&offering.labels).merged(&claim.meta.labels);

    let (mut capacity, mut allocatable) = (instance_type.capacity.clone(), instance_type.allocatable.clone());
    for (name, amount) in claim.requests.iter().filter(|(name, _)| instance_type.allocatable.find(name).is_none()) {
        capacity.set(name.clone(), amount);
        allocatable.set(name.clone(), amount);
    }
    size_disk(claim, &mut capacity, &mut allocatable);
    Instance {
        provider_id: provider_id_for(claim),
        image_id: None,
        labels: labels.merged(&provider),
        annotations: claim.meta.annotations.merged(&Labels::from_iter([FAKE_NODE])),
        capacity,
        allocatable,
    }
}

/// Rebuilds an instance from its Node or its launched claim.
pub(super) fn instance_behind(provider_id: Name, meta: &Meta, capacity: &Resources, room: &Resources) -> Instance {
    Instance {
        provider_id,
        image_id: None,
        labels: meta.labels.clone(),
        annotations: meta.annotations.clone(),
        capacity: capacity.clone(),
        allocatable: room.clone(),
    }
}

pub(super) fn node_of(instance: &Instance) -> Node {
    Node {
        meta: Meta {
            labels: with_aliases(&instance.labels),
            annotations: instance.annotations.clone(),
            ..Meta::named("", name_in(&instance.provider_id))
        },
        provider_id: Some(instance.provider_id.clone()),
        taints: vec![Taint::new(keys::UNREGISTERED_TAINT, "", TaintEffect::NoExecute)],
        capacity: instance.capacity.clone(),
        allocatable: instance.allocatable.clone(),
        ..Node::default()
    }
}
