//! Selectors and tolerations as kube-scheduler reads them.
//!
//! The model has helpers for these too, which the planner uses. They are not used here, so that a mistake in them
//! shows up as a disagreement.

use tenon_model::{
    HostPort, LabelSelector, Labels, Name, Node, NodeSelectorTerm, Operator, Pod, PodShape, Requirement, Taint,
    TaintEffect, Toleration, keys,
};

pub(crate) fn meets(requirement: &Requirement, value: Option<&str>) -> bool {
    let Some(value) = value else { return matches!(requirement.operator, Operator::NotIn | Operator::DoesNotExist) };
    let order = || Some(value.parse::<i64>().ok()?.cmp(&requirement.values.first()?.parse().ok()?));
    match requirement.operator {
        Operator::In => requirement.values.iter().any(|own| **own == *value),
        Operator::NotIn => requirement.values.iter().all(|own| **own != *value),
        Operator::Exists => true,
        Operator::DoesNotExist => false,
        Operator::Gt => order().is_some_and(|order| order.is_gt()),
        Operator::Gte => order().is_some_and(|order| order.is_ge()),
        Operator::Lt => order().is_some_and(|order| order.is_lt()),
        Operator::Lte => order().is_some_and(|order| order.is_le()),
    }
}

pub(crate) fn meets_all(requirements: &[Requirement], labels: &Labels) -> bool {
    requirements.iter().all(|requirement| meets(requirement, labels.get(&requirement.key)))
}

pub(super) fn selects(selector: &LabelSelector, labels: &Labels) -> bool {
    meets_all(&selector.0, labels)
}

pub(super) fn term_admits(term: &NodeSelectorTerm, name: &str, labels: &Labels) -> bool {
    term.expressions.len() + term.fields.len() > 0
        && meets_all(&term.expressions, labels)
        && term.fields.iter().all(|field| meets(field, Some(name)))
}

/// No terms at all admit every node.
pub(crate) fn terms_admit(terms: &[NodeSelectorTerm], name: &str, labels: &Labels) -> bool {
    terms.is_empty() || terms.iter().any(|term| term_admits(term, name, labels))
}

pub(crate) fn wants_node(shape: &PodShape, name: &str, labels: &Labels) -> bool {
    shape.node_selector.iter().all(|(key, value)| labels.get_name(key) == Some(value))
        && terms_admit(&shape.node_affinity, name, labels)
}

pub(crate) fn is_tolerated(taint: &Taint, tolerations: &[Toleration]) -> bool {
    tolerations.iter().any(|toleration| {
        let differs = |own: &Option<Name>, other: &Name| own.as_ref().is_some_and(|own| own != other);
        !(differs(&toleration.key, &taint.key)
            || differs(&toleration.value, &taint.value)
            || toleration.effect.is_some_and(|effect| effect != taint.effect))
    })
}

/// Whether the taint keeps out the pods that do not tolerate it.
pub(crate) fn is_barrier(taint: &Taint) -> bool {
    taint.effect != TaintEffect::PreferNoSchedule
}

/// Whether the DaemonSet controller would put a pod of this shape on the node.
pub(crate) fn daemon_belongs(shape: &PodShape, name: &str, labels: &Labels, taints: &[Taint]) -> bool {
    wants_node(shape, name, labels)
        && taints.iter().all(|taint| !is_barrier(taint) || is_tolerated(taint, &shape.tolerations))
}

/// The node that the DaemonSet controller made this pod for.
pub(crate) fn pinned_node(pod: &Pod) -> Option<&Name> {
    let [term] = &pod.shape.node_affinity[..] else { return None };
    let ([], [field]) = (&term.expressions[..], &term.fields[..]) else { return None };
    field.values.first().filter(|_| field.operator == Operator::In && pod.is_daemon())
}

pub(super) fn ports_clash(a: &HostPort, b: &HostPort) -> bool {
    let distinct_addresses = matches!((&a.ip, &b.ip), (Some(a), Some(b)) if a != b);
    a.port == b.port && a.protocol == b.protocol && !distinct_addresses
}

/// The labels with the deprecated aliases that a real node carries.
pub(crate) fn with_aliases(labels: &Labels) -> Labels {
    let aliases = keys::ALIASES.iter().filter_map(|(alias, stable)| Some((*alias, labels.get_name(stable)?.clone())));
    aliases.collect::<Labels>().merged(labels)
}

/// The node's labels, with those that its kubelet would add if a manifest left them out.
pub(crate) fn labels_of(node: &Node) -> Labels {
    Labels::from_iter([(keys::HOSTNAME, node.meta.name.clone())]).merged(&with_aliases(&node.meta.labels))
}
