//! Writes model objects as the API server takes them.
//!
//! The model keeps only some of an object's fields, so a stored object is never written back whole: [`merge_patch`]
//! sends just what differs between two encodings of it.

use serde_json::{Map, Value, json};
use tenon_model::{
    CapacityBuffer, Conditions, Labels, Meta, Node, NodeClaim, NodeOverlay, NodePool, Owner, Requirement, Resources,
    Taint, TaintEffect, Timestamp, Toleration, format_duration,
};

/// A NodeClaim, with its status.
pub fn claim(claim: &NodeClaim) -> Value {
    let (spec, status) = (&claim.spec, &claim.status);
    pruned(json!({
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodeClaim",
        "metadata": metadata(&claim.meta),
        "spec": {
            "nodeClassRef": {"group": spec.class.group, "kind": spec.class.kind, "name": spec.class.name},
            // The schema requires this list even when it is empty.
            "requirements": spec.requirements.iter().map(requirement).collect::<Value>(),
            "resources": {"requests": resources(&claim.requests)},
            "taints": list(&spec.taints, taint),
            "startupTaints": list(&spec.startup_taints, taint),
            "expireAfter": spec.expire_after.to_string(),
            "terminationGracePeriod": spec.termination_grace.map(format_duration),
        },
        "status": {
            "providerID": status.provider_id,
            "imageID": status.image_id,
            "nodeName": status.node_name,
            "capacity": resources(&status.capacity),
            "allocatable": resources(&status.allocatable),
            "conditions": conditions(&crate::legacy_claim::stored_conditions(claim)),
            "lastPodEventTime": status.last_pod_event.map(time),
        },
    }))
}

/// The parts of a NodePool that Tenon writes: its metadata and status.
pub fn pool(pool: &NodePool) -> Value {
    pruned(json!({
        "metadata": metadata(&pool.meta),
        "status": {
            "resources": resources(&pool.status.resources),
            "nodes": pool.status.nodes,
            "nodeClassObservedGeneration": nonzero(pool.status.class_observed_generation),
            "conditions": conditions(&pool.status.conditions),
        },
    }))
}

/// The part of a NodeOverlay that Tenon writes: its status.
pub fn overlay(overlay: &NodeOverlay) -> Value {
    pruned(json!({"status": {"conditions": conditions(&overlay.conditions)}}))
}

/// The part of a CapacityBuffer that Tenon writes: its status.
pub fn buffer(buffer: &CapacityBuffer) -> Value {
    let status = &buffer.status;
    pruned(json!({
        "status": {
            "replicas": status.replicas,
            "podTemplateRef": status.template.as_ref().map(|name| json!({"name": name})),
            "conditions": conditions(&status.conditions),
        },
    }))
}

/// A Node as its kubelet would register it.
///
/// `stored_taints` are those of the node on the API server. The ones that remain keep their `timeAdded`.
pub fn node(node: &Node, stored_taints: &[Value]) -> Value {
    let restored = |own: &Taint| {
        let plain = taint(own);
        let text = |taint: &Value, field| taint[field].as_str().unwrap_or_default().to_owned();
        let same = |stored: &&Value| ["key", "value", "effect"].iter().all(|&f| text(stored, f) == text(&plain, f));
        stored_taints.iter().find(same).unwrap_or(&plain).clone()
    };
    pruned(json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": metadata(&node.meta),
        "spec": {
            "providerID": node.provider_id,
            "taints": list(&node.taints, restored),
            "unschedulable": node.cordoned.then_some(true),
        },
        "status": {
            "capacity": resources(&node.capacity),
            "allocatable": resources(&node.allocatable),
            "conditions": conditions(&node.conditions),
        },
    }))
}

/// One entry of a pod's `spec.tolerations`.
pub fn toleration(toleration: &Toleration) -> Value {
    pruned(json!({
        "key": toleration.key,
        "operator": if toleration.value.is_some() { "Equal" } else { "Exists" },
        "value": toleration.value,
        "effect": toleration.effect.map(TaintEffect::as_str),
    }))
}

/// A time as Kubernetes stores it, in whole seconds.
pub fn time(time: Timestamp) -> String {
    format!("{time:.0}")
}

/// The JSON merge patch (RFC 7386) that turns `before` into `after`, and that the API server refuses with a conflict
/// unless the stored object has `version`.
pub fn merge_patch(before: &Value, after: &Value, version: u64) -> Value {
    let mut patch = difference(before, after).unwrap_or_else(|| json!({}));
    patch["metadata"]["resourceVersion"] = version.to_string().into();
    patch
}

/// A map that goes away is emptied key by key, because the stored one may hold keys that the model does not.
fn difference(before: &Value, after: &Value) -> Option<Value> {
    let changed: Map<String, Value> = match (before, after) {
        _ if before == after => return None,
        (Value::Object(old), Value::Object(_) | Value::Null) => {
            let added = after.as_object().into_iter().flat_map(Map::keys).filter(|key| !old.contains_key(*key));
            let entry = |key: &String| Some((key.clone(), difference(&before[key], &after[key])?));
            old.keys().chain(added).filter_map(entry).collect()
        }
        _ => return Some(after.clone()),
    };
    (!changed.is_empty()).then_some(changed.into())
}

fn metadata(meta: &Meta) -> Value {
    json!({
        "name": meta.name,
        "labels": labels(&meta.labels),
        "annotations": labels(&meta.annotations),
        "finalizers": list(&meta.finalizers, |finalizer| json!(finalizer)),
        "ownerReferences": list(&meta.owners, owner),
    })
}

fn owner(owner: &Owner) -> Value {
    json!({
        "apiVersion": owner.api_version,
        "kind": owner.kind,
        "name": owner.name,
        "uid": owner.uid,
        "controller": owner.controller.then_some(true),
        "blockOwnerDeletion": owner.block_deletion.then_some(true),
    })
}

fn requirement(requirement: &Requirement) -> Value {
    json!({
        "key": requirement.key,
        "operator": requirement.operator.as_str(),
        "values": list(&requirement.values, |value| json!(value)),
        "minValues": requirement.min_values,
    })
}

fn taint(taint: &Taint) -> Value {
    let value = (!taint.value.is_empty()).then_some(&taint.value);
    json!({"key": taint.key, "value": value, "effect": taint.effect.as_str()})
}

fn conditions(conditions: &Conditions) -> Value {
    list(&conditions.0, |condition| {
        json!({
            "type": condition.kind,
            "status": condition.status.as_str(),
            "reason": condition.reason,
            "message": condition.message,
            "lastTransitionTime": condition.since.map(time),
            "observedGeneration": nonzero(condition.observed_generation),
        })
    })
}

fn labels(labels: &Labels) -> Value {
    labels.iter().map(|(key, value)| (&**key, &**value)).collect()
}

fn resources(resources: &Resources) -> Value {
    resources.iter().map(|(name, amount)| (&**name, Resources::format(name, amount))).collect()
}

fn list<T>(items: &[T], encode: impl Fn(&T) -> Value) -> Value {
    if items.is_empty() { Value::Null } else { items.iter().map(encode).collect() }
}

fn nonzero(number: i64) -> Option<i64> {
    (number != 0).then_some(number)
}

/// Drops the fields that are null or an empty map.
fn pruned(value: Value) -> Value {
    let is_blank = |value: &Value| value.is_null() || value.as_object().is_some_and(Map::is_empty);
    match value {
        Value::Object(fields) => {
            fields.into_iter().map(|(key, value)| (key, pruned(value))).filter(|(_, value)| !is_blank(value)).collect()
        }
        Value::Array(items) => items.into_iter().map(pruned).collect(),
        scalar => scalar,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn annotated(annotations: &[(&str, &str)]) -> Value {
        let meta = Meta { annotations: annotations.iter().copied().collect(), ..Meta::named("", "a") };
        node(&Node { meta, ..Node::default() }, &[])
    }

    #[test]
    fn patch_names_only_the_keys_that_change() {
        let (before, after) = (annotated(&[("kept", "1"), ("old", "1")]), annotated(&[("kept", "1"), ("new", "")]));
        let expected = json!({"metadata": {"resourceVersion": "7", "annotations": {"old": null, "new": ""}}});
        assert_eq!(merge_patch(&before, &after, 7), expected);
    }

    #[test]
    fn removing_the_last_known_key_spares_unknown_ones() {
        let expected = json!({"metadata": {"resourceVersion": "7", "annotations": {"old": null}}});
        assert_eq!(merge_patch(&annotated(&[("old", "1")]), &annotated(&[]), 7), expected);
    }

    #[test]
    fn remaining_taint_keeps_its_time() {
        let stored = [json!({"key": "theirs", "effect": "NoExecute", "timeAdded": "2026-01-01T00:00:00Z"})];
        let taints = vec![Taint::new("theirs", "", TaintEffect::NoExecute)];
        let after = Node { taints, ..Node::default() };
        let mut before = after.clone();
        before.taints.push(Taint::new("ours", "a", TaintEffect::NoSchedule));
        let patch = merge_patch(&node(&before, &stored), &node(&after, &stored), 1);
        assert_eq!(patch["spec"], json!({"taints": stored}));
    }

    #[test]
    fn removing_the_last_taint_spares_the_rest_of_the_spec() {
        let before = Node { taints: vec![Taint::new("ours", "", TaintEffect::NoSchedule)], ..Node::default() };
        let patch = merge_patch(&node(&before, &[]), &node(&Node::default(), &[]), 1);
        assert_eq!(patch["spec"], json!({"taints": null}));
    }
}
