//! The NodeClaims that Kaito creates, and stand-ins for the types that a catalog lacks.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{
    CapacityType, Catalog, ClaimSpec, ClassRef, HourlyPrice, InstanceType, LabelSelector, Labels, Meta, Name,
    NodeClaim, Offering, Operator, Requirement, Resources, Snapshot, Taint, TaintEffect, UNPRICED, WorkspaceEstimate,
    kaito, keys,
};

use super::gpus::Gpus;
use super::models::Model;
use super::{INFERENCE_SET, RAG_ENGINE, Request, Work};

/// Kaito names its class `default`. Another name keeps the stand-ins from the user's own class of that name.
const CLASS: &str = "tenon-workspaces";

/// The labels that give a claim's owner and its namespace.
fn ownership(request: &Request) -> [&'static str; 2] {
    match request.kind {
        RAG_ENGINE => ["kaito.sh/ragengine", "kaito.sh/ragenginenamespace"],
        _ => ["kaito.sh/workspace", "kaito.sh/workspacenamespace"],
    }
}

/// How many of its nodes the cluster has, in claim mode or in pool mode. `members` are an InferenceSet's Workspaces.
pub(super) fn running(request: &Request, members: &[&Name], cluster: &Snapshot) -> u32 {
    const OF_POOL: [&str; 2] = ["karpenter.kaito.sh/workspace-name", "karpenter.kaito.sh/workspace-namespace"];
    const OF_SET: [&str; 2] = ["karpenter.kaito.sh/inferenceset", "karpenter.kaito.sh/inferenceset-namespace"];
    let own = [&request.key.name];
    let is_own = |labels: &Labels| {
        let names = |[name, namespace]: [&str; 2], among: &[&Name]| {
            labels.get_name(namespace) == Some(&request.key.namespace)
                && labels.get_name(name).is_some_and(|name| among.contains(&name))
        };
        match request.kind {
            INFERENCE_SET => names(OF_SET, &own) || names(ownership(request), members),
            RAG_ENGINE => names(ownership(request), &own),
            _ => names(ownership(request), &own) || names(OF_POOL, &own),
        }
    };
    let claims = cluster.claims.iter().filter(|claim| is_own(&claim.meta.labels)).count();
    let selector = LabelSelector::of(&request.labels);
    let nodes = cluster.nodes.iter().filter(|node| {
        let labels = &node.meta.labels;
        let is_reused = request.kind == RAG_ENGINE
            && node.conditions.is_true("Ready")
            && labels.get_name(keys::INSTANCE_TYPE) == request.instance_type.as_ref()
            && selector.matches(labels);
        is_reused || is_own(labels)
    });
    claims.max(nodes.count()).try_into().unwrap_or(u32::MAX)
}

/// The claim for the node of that index, counted over all replicas.
pub(super) fn claim(request: &Request, estimate: &WorkspaceEstimate, model: Option<Model>, index: u32) -> NodeClaim {
    let owner = match request.kind {
        INFERENCE_SET => format!("{}-{}", request.key.name, index / (estimate.nodes / estimate.replicas)),
        _ => request.key.name.to_string(),
    };
    let [name_key, namespace_key] = ownership(request);
    let own = [(keys::NODE_POOL, kaito::POOL), (name_key, &*owner), (namespace_key, &*request.key.namespace)];
    let meta = Meta {
        labels: request.labels.merged(&Labels::from_iter(own)),
        annotations: Labels::from_iter([("karpenter.sh/do-not-disrupt", "true")]),
        ..Meta::named("", claim_name(request, index))
    };
    let required = [
        (keys::NODE_POOL, kaito::POOL),
        (keys::INSTANCE_TYPE, &*estimate.instance_type.name),
        (keys::OS, "linux"),
        // Kaito leaves this open, but a simulation should buy what was priced.
        (keys::CAPACITY_TYPE, request.capacity_type().as_str()),
    ];
    let spec = ClaimSpec {
        class: ClassRef { group: "kaito.sh".into(), kind: kaito::CLASS_KIND.into(), name: CLASS.into() },
        requirements: required.map(|(key, value)| Requirement::new(key, Operator::In, [value])).into(),
        taints: vec![Taint::new("sku", "gpu", TaintEffect::NoSchedule)],
        ..ClaimSpec::default()
    };
    let disk_gibibytes = match model {
        _ if request.kind == RAG_ENGINE => 200,
        Some(model) if request.work != Work::Single => model.gibibytes as i64 + 80,
        _ => 1024,
    };
    NodeClaim { meta, spec, os_disk: Some(disk_gibibytes.saturating_mul(1 << 30)), ..NodeClaim::default() }
}

/// `ws` and nine hex digits like Kaito's, but the same on every run.
fn claim_name(request: &Request, index: u32) -> String {
    let fnv1a = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    let hash = format!("{index} {}", request.subject()).bytes().fold(0xcbf2_9ce4_8422_2325, fnv1a);
    format!("ws{:09x}", hash >> 28)
}

/// A type of which only the name and the GPUs are known.
pub(super) fn stand_in(name: &Name, gpus: Option<Gpus>, capacity_type: CapacityType) -> (Arc<InstanceType>, Offering) {
    let labels = Labels::from_iter([(keys::CAPACITY_TYPE, capacity_type.as_str()), (UNPRICED, "true")]);
    let offering = Offering { labels, capacity_type, price: HourlyPrice::ZERO, available: true, reservation: None };
    let capacity: Resources = gpus.iter().map(|gpus| (gpus.resource, i64::from(gpus.count))).collect();
    let instance_type = InstanceType {
        name: name.clone(),
        labels: Labels::from_iter([(keys::INSTANCE_TYPE, &**name), (keys::OS, "linux")]),
        allocatable: capacity.clone(),
        capacity,
        attach_limits: Resources::default(),
        offerings: vec![offering.clone()],
    };
    (Arc::new(instance_type), offering)
}

/// The catalog, in which the estimates' claims, and no others, can also launch the types that have no price.
pub fn with_stand_ins(mut catalog: Arc<Catalog>, estimates: &[WorkspaceEstimate]) -> Arc<Catalog> {
    if estimates.iter().any(|estimate| estimate.price().is_none()) {
        let types = estimates.iter().map(|own| (&own.instance_type.name, own.instance_type.clone()));
        let view = Catalog::new(types.collect::<BTreeMap<_, _>>().into_values());
        Arc::make_mut(&mut catalog).set_view(CLASS.into(), view);
    }
    catalog
}
