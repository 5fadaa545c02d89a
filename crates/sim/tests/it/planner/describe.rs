//! Problems and plans in a few lines, for failure messages.

use std::fmt::Display;
use std::sync::Arc;

use tenon_model::*;
use tenon_planner::{Options, Plan, Problem};

pub fn problem(problem: &Problem) -> String {
    let cluster = &problem.cluster;
    let mut lines: Vec<String> = problem.catalog.types().iter().map(|own| instance_type(own)).collect();
    lines.extend(cluster.pools.iter().map(|own| pool(own)));
    lines.extend(cluster.daemon_sets.iter().map(|set| format!("{}: {}", set.meta.name, shape(&set.template.shape))));
    lines.extend(cluster.nodes.iter().map(|node| {
        let flags =
            flags([("cordoned", node.cordoned), ("deleting", node.meta.is_deleting()), ("booting", !node.is_ready())]);
        host(&node.meta, &node.allocatable, &node.taints) + &flags
    }));
    let unregistered = cluster.claims.iter().filter(|claim| !claim.is_registered());
    lines.extend(
        unregistered.map(|claim| host(&claim.meta, &claim.status.allocatable, &claim.spec.taints) + " in flight"),
    );
    lines.extend(cluster.pods.iter().map(|own| pod(own, &format!("on {}", list(&own.node)), cluster)));
    lines.extend(problem.seats.iter().map(|seat| pod(&seat.pod, &format!("seated on {}", seat.claim), cluster)));
    lines.extend(problem.pending.iter().map(|own| pod(own, "pending", cluster)));
    lines.extend((problem.options != Options::default()).then(|| format!("{:?}", problem.options)));
    abridged(lines)
}

pub fn plan(plan: &Plan) -> String {
    let names = |pods: &[Arc<Pod>]| list(pods.iter().map(|pod| &pod.meta.name));
    let mut lines = vec![format!("cost {}, bound {}", plan.cost, plan.lower_bound)];
    for (index, node) in plan.nodes.iter().enumerate() {
        lines.push(format!("new-{index} {}: {}", telling_labels(&node.labels), names(&node.pods)));
    }
    lines.extend(plan.existing.iter().map(|own| format!("{}: {}", own.host.as_str(), names(&own.pods))));
    let left = plan.unschedulable.iter().filter(|group| !group.pods.is_empty());
    lines.extend(left.map(|group| format!("unschedulable {}: {}", names(&group.pods), group.reason)));
    abridged(lines)
}

fn abridged(lines: Vec<String>) -> String {
    let prefixes = [
        "topology.kubernetes.io/",
        "node.kubernetes.io/",
        "kubernetes.io/",
        "karpenter.sh/",
        "karpenter.kwok.sh/",
        "\"",
    ];
    prefixes.iter().fold(format!("  {}", lines.join("\n  ")), |text, prefix| text.replace(prefix, ""))
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Leaves out the fields that are empty.
fn fields<const N: usize>(fields: [(&str, String); N]) -> String {
    fields.into_iter().filter(|(_, text)| !text.is_empty()).map(|(name, text)| format!(" {name}[{text}]")).collect()
}

fn flags<const N: usize>(flags: [(&str, bool); N]) -> String {
    flags.into_iter().filter(|(_, is_set)| *is_set).map(|(name, _)| format!(" {name}")).collect()
}

fn pairs(labels: &Labels) -> String {
    list(labels.iter().map(|(key, value)| format!("{key}={value}")))
}

fn telling_labels(labels: &Labels) -> String {
    list(
        [keys::NODE_POOL, keys::INSTANCE_TYPE, keys::ZONE, keys::CAPACITY_TYPE, "team"]
            .iter()
            .filter_map(|key| labels.get(key)),
    )
}

fn instance_type(own: &InstanceType) -> String {
    let offerings = own.offerings.iter().map(|offering| {
        let slots = fields([("slots", list(offering.reservation.iter().map(|own| own.capacity)))]);
        let (zone, capacity_type) = (offering.zone(), offering.capacity_type.as_str());
        format!("{zone} {capacity_type} {}{slots}{}", offering.price, flags([("sold out", !offering.available)]))
    });
    let arch = list(own.labels.get(keys::ARCH));
    format!("{} {arch} {:?} {:?}: {}", own.name, own.allocatable, own.attach_limits, list(offerings))
}

fn pool(pool: &NodePool) -> String {
    let NodeTemplate { labels, spec, .. } = &pool.template;
    let requirements =
        spec.requirements.iter().map(|own| format!("{own}{}", fields([("minValues", list(own.min_values))])));
    let rules = fields([("requires", list(requirements)), ("labels", pairs(labels)), ("taints", list(&spec.taints))]);
    format!("{} weight {} limits {:?}{rules}", pool.meta.name, pool.weight, pool.limits)
}

fn host(meta: &Meta, allocatable: &Resources, taints: &[Taint]) -> String {
    format!("{} {} {allocatable:?}{}", meta.name, telling_labels(&meta.labels), fields([("taints", list(taints))]))
}

fn pod(pod: &Pod, state: &str, cluster: &Snapshot) -> String {
    let volumes = pod.volume_claims.iter().filter_map(|name| {
        let claim = cluster.volume_claims.iter().find(|claim| claim.meta.name == *name)?;
        let class = || cluster.storage_classes.iter().find(|class| Some(&class.meta.name) == claim.class.as_ref());
        Some(match cluster.volumes.iter().find(|volume| volume.meta.name == *name) {
            Some(volume) => format!("{name} bound {}", node_terms(&volume.node_affinity)),
            None => format!("{name} unbound {}", node_terms(&class()?.allowed_topologies)),
        })
    });
    let flags = flags([("terminating", pod.meta.is_deleting()), ("finished", pod.is_terminal())]);
    let extras = fields([("volumes", list(volumes)), ("half", list(pod.meta.labels.get("half")))]);
    format!("{} {state}{flags}: {}{extras}", pod.meta.key(), shape(&pod.shape))
}

fn node_terms<'a>(terms: impl IntoIterator<Item = &'a NodeSelectorTerm>) -> String {
    terms.into_iter().map(|term| list(&term.expressions)).collect::<Vec<_>>().join(" | ")
}

fn pod_terms<'a>(terms: impl IntoIterator<Item = &'a AffinityTerm>) -> String {
    list(terms.into_iter().map(|AffinityTerm { key, selector, namespaces, namespace_selector }| {
        let scope = fields([("in", list(namespaces)), ("in those with", list(namespace_selector))]);
        format!("{key} of ({}){scope}", list(selector))
    }))
}

fn shape(shape: &PodShape) -> String {
    let spread = shape.spread.iter().map(|own| {
        let policies = [
            ("soft", !own.required),
            ("ignoring affinity", !own.honor_node_affinity),
            ("honouring taints", own.honor_taints),
        ];
        let extras = fields([("minDomains", list(own.min_domains))]) + &flags(policies);
        format!("{} of ({}) skew {}{extras}", own.key, list(&own.selector), own.max_skew)
    });
    let rules = fields([
        ("selects", pairs(&shape.node_selector)),
        ("needs", node_terms(&shape.node_affinity)),
        ("prefers", node_terms(shape.preferred_node_affinity.iter().map(|own| &own.term))),
        ("tolerates", list(shape.tolerations.iter().map(|own| own.key.as_deref().unwrap_or("all")))),
        ("ports", list(&shape.host_ports)),
        ("spread", list(spread)),
        ("near", pod_terms(&shape.affinity)),
        ("apart", pod_terms(&shape.anti_affinity)),
        ("rather near", pod_terms(shape.preferred_affinity.iter().map(|own| &own.term))),
        ("rather apart", pod_terms(shape.preferred_anti_affinity.iter().map(|own| &own.term))),
    ]);
    format!("{:?}{rules}", shape.requests)
}
