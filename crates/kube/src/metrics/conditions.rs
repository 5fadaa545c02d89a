//! The `operator_*` families, on the conditions and the termination of claims, nodes and pools.

use tenon_control::Census;
use tenon_model::{Condition, ConditionStatus, Kind, Meta, Object, keys};

use super::registry::{Family, Registry, exponential};
use super::text::{Label, Text};
use super::{Context, seconds_since};

const BOUNDS: [f64; 15] = exponential(0.5, 2.0);
/// These count as Unknown from an object's creation, even if that was never written.
const UNKNOWN_AT_FIRST: [&str; 6] =
    ["Initialized", "Launched", "NodeClassReady", "Ready", "Registered", "ValidationSucceeded"];

struct Families {
    prefix: &'static str,
    transitions: Family,
    transition_time: Family,
    termination_time: Family,
}

macro_rules! families {
    ($prefix:literal) => {
        Families {
            prefix: $prefix,
            transitions: Family::counter(
                concat!($prefix, "_status_condition_transitions_total"),
                "Changes of a condition's status, by the new one.",
            ),
            transition_time: Family::histogram(
                concat!($prefix, "_status_condition_transition_seconds"),
                &BOUNDS,
                "How long a condition had a status before it changed.",
            ),
            termination_time: Family::histogram(
                concat!($prefix, "_termination_duration_seconds"),
                &BOUNDS,
                "From an object's deletion until it is gone.",
            ),
        }
    };
}

fn families(kind: Kind) -> Families {
    match kind {
        Kind::NodeClaim => families!("operator_nodeclaim"),
        Kind::Node => families!("operator_node"),
        _ => families!("operator_nodepool"),
    }
}

/// `own`, and then what Karpenter copies from the object's labels.
fn labels<'a>(context: &'a Context, kind: Kind, meta: &'a Meta, own: &[Label<'a>]) -> Vec<Label<'a>> {
    let copied = [
        ("karpenter_sh_nodepool", keys::NODE_POOL, kind != Kind::NodePool),
        (&*context.class_label, &*context.class_key, kind != Kind::NodePool),
        ("karpenter_sh_initialized", keys::INITIALIZED, kind == Kind::Node),
    ];
    let copied = copied.into_iter().filter(|(.., applies)| *applies);
    own.iter().copied().chain(copied.map(|(name, key, _)| (name, meta.labels.get(key).unwrap_or_default()))).collect()
}

fn describe(condition: &Condition) -> [Label<'_>; 3] {
    [("type", &condition.kind), ("status", condition.status.as_str()), ("reason", &condition.reason)]
}

pub(super) fn record_transition(
    registry: &Registry,
    context: &Context,
    object: &Object,
    from: Option<Condition>,
    to: &Condition,
) {
    let (kind, meta) = (object.kind(), object.meta());
    registry.count(families(kind).transitions, &labels(context, kind, meta, &describe(to)));
    let implied = UNKNOWN_AT_FIRST.contains(&&*to.kind).then_some((ConditionStatus::Unknown, meta.created));
    if let Some((status, Some(start))) = from.map(|from| (from.status, from.since)).or(implied)
        && let Some(end) = to.since
    {
        let labels = labels(context, kind, meta, &[("type", &to.kind), ("status", status.as_str())]);
        registry.record(families(kind).transition_time, &labels, end.duration_since(start).as_secs_f64());
    }
}

pub(super) fn record_end(registry: &Registry, context: &Context, object: &Object) {
    let (kind, meta) = (object.kind(), object.meta());
    if let Some(deleted) = meta.deleted {
        registry.record(families(kind).termination_time, &labels(context, kind, meta, &[]), seconds_since(deleted));
    }
}

pub(super) fn write_counts(registry: &Registry, text: &mut Text) {
    for own in [Kind::NodeClaim, Kind::Node, Kind::NodePool].map(families) {
        [own.transitions, own.transition_time, own.termination_time]
            .into_iter()
            .for_each(|family| registry.write(family, text));
    }
}

pub(super) fn write_gauges(census: &Census, context: &Context, text: &mut Text) {
    let claims = census.claims.iter().map(|claim| (&claim.meta, &claim.status.conditions.0));
    write_kind(Kind::NodeClaim, claims, context, text);
    write_kind(Kind::Node, census.nodes.iter().map(|(node, _)| (&node.meta, &node.conditions.0)), context, text);
    let pools = census.pools.iter().map(|own| (&own.pool.meta, &own.pool.status.conditions.0));
    write_kind(Kind::NodePool, pools, context, text);
}

fn write_kind<'a>(
    kind: Kind,
    objects: impl Iterator<Item = (&'a Meta, &'a Vec<Condition>)> + Clone,
    context: &'a Context,
    text: &mut Text,
) {
    let prefix = families(kind).prefix;
    let identify = |meta: &'a Meta| labels(context, kind, meta, &[("namespace", ""), ("name", &meta.name)]);
    let mut each_condition = |name: &str, help: &str, value: fn(&Condition) -> Option<f64>| {
        text.gauge(&format!("{prefix}_status_condition_{name}"), help);
        for (meta, conditions) in objects.clone() {
            let labels = identify(meta);
            for (condition, value) in conditions.iter().filter_map(|own| Some((own, value(own)?))) {
                text.part("", &labels, &describe(condition), value);
            }
        }
    };
    each_condition("count", "1 for each condition of each object.", |_| Some(1.0));
    each_condition("current_status_seconds", "How long it has had its status.", |own| own.since.map(seconds_since));
    text.gauge(&format!("{prefix}_termination_current_time_seconds"), "How long ago the object was deleted.");
    for (meta, deleted) in objects.filter_map(|(meta, _)| Some((meta, meta.deleted?))) {
        text.sample(&identify(meta), seconds_since(deleted));
    }
}
