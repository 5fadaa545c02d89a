//! Counts what the controllers report: machines that came and went, pods that started, moves that were made.

use tenon_control::{Decision, DisruptionReason, Fact};
use tenon_model::{ConsolidationPolicy, Meta, NodeClaim, SignedDuration, Timestamp, keys};

use super::conditions;
use super::registry::{Family, Registry, exponential};
use super::text::Label;
use super::{Context, seconds_since};

const CLAIMS_CREATED: Family = Family::counter("karpenter_nodeclaims_created_total", "NodeClaims that Tenon created.");
const CLAIMS_DISRUPTED: Family =
    Family::counter("karpenter_nodeclaims_disrupted_total", "NodeClaims that Tenon deleted.");
const CLAIMS_TERMINATED: Family = Family::counter("karpenter_nodeclaims_terminated_total", "NodeClaims that are gone.");
const CLAIM_TERMINATION: Family = Family::histogram(
    "karpenter_nodeclaims_termination_duration_seconds",
    &exponential::<12>(1.0, 2.0),
    "From a NodeClaim's deletion until it is gone.",
);
const INSTANCE_TERMINATION: Family = Family::histogram(
    "karpenter_nodeclaims_instance_termination_duration_seconds",
    &exponential::<11>(1.0, 2.0),
    "From the end of a drain until the instance is gone.",
);
const NODES_CREATED: Family = Family::counter("karpenter_nodes_created_total", "Nodes that registered.");
const NODES_TERMINATED: Family = Family::counter("karpenter_nodes_terminated_total", "Managed nodes that are gone.");
const NODE_TERMINATION: Family =
    Family::summary("karpenter_nodes_termination_duration_seconds", "From a node's deletion until it is gone.");
const POD_STARTUP: Family =
    Family::summary("karpenter_pods_startup_duration_seconds", "From a pod's creation until it is first Ready.");
const POD_BINDING: Family = Family::histogram(
    "karpenter_pods_bound_duration_seconds",
    &super::DURATIONS,
    "From a pod's creation until it has a node.",
);
const DECISIONS: Family = Family::counter("karpenter_voluntary_disruption_decisions_total", "Moves that were begun.");
const ROLLBACKS: Family =
    Family::counter("karpenter_voluntary_disruption_queue_failures_total", "Moves that were begun and rolled back.");
const SAVINGS: Family = Family::counter(
    "tenon_savings_dollars_per_hour_total",
    "The price of the nodes that consolidation removed, less that of their replacements.",
);

pub(super) const FAMILIES: [Family; 13] = [
    CLAIMS_CREATED,
    CLAIMS_DISRUPTED,
    CLAIMS_TERMINATED,
    CLAIM_TERMINATION,
    INSTANCE_TERMINATION,
    NODES_CREATED,
    NODES_TERMINATED,
    NODE_TERMINATION,
    POD_STARTUP,
    POD_BINDING,
    DECISIONS,
    ROLLBACKS,
    SAVINGS,
];

/// The counters whose labels are known beforehand start at zero, so that `increase` sees their first step.
pub(super) fn start(registry: &Registry) {
    use DisruptionReason::{Drifted, Empty, Underutilized};
    for reason in [Empty, Underutilized] {
        registry.record(SAVINGS, &[("reason", reason.lowercase())], 0.0);
    }
    let kinds = [(Empty, 1), (Drifted, 1), (Underutilized, 1), (Underutilized, 2)];
    for (reason, removed) in kinds {
        for replacements in 0..=usize::from(reason != Empty) {
            let labels = describe(Decision { reason, removed, replacements });
            [DECISIONS, ROLLBACKS].into_iter().for_each(|family| registry.record(family, &labels, 0.0));
        }
    }
}

pub(super) fn record(registry: &Registry, context: &Context, fact: Fact) {
    let since = |family, meta: &Meta, start: Option<Timestamp>| {
        start.into_iter().for_each(|start| registry.record(family, &[pool(meta)], seconds_since(start)));
    };
    match fact {
        Fact::ClaimCreated(claim, reason) => {
            let relaxed = claim.meta.annotations.get("karpenter.sh/nodeclaim-min-values-relaxed").unwrap_or("false");
            let reason = reason.map_or("provisioned", DisruptionReason::lowercase);
            registry.count(CLAIMS_CREATED, &[("min_values_relaxed", relaxed), pool(&claim.meta), ("reason", reason)]);
        }
        Fact::ClaimRegistered(claim) => registry.count(NODES_CREATED, &[pool(&claim.meta), zone(&claim.meta)]),
        Fact::ClaimDisrupted { claim, reason, policy } => {
            let policy = ("consolidation_policy", policy.map_or("", policy_name));
            let mode = ("termination_mode", termination_mode(&claim, reason));
            let labels = [capacity_type(&claim.meta), policy, pool(&claim.meta), ("reason", reason), mode];
            registry.count(CLAIMS_DISRUPTED, &labels);
        }
        Fact::ClaimTerminated(claim) => {
            let NodeClaim { meta, status, .. } = &*claim;
            registry.count(CLAIMS_TERMINATED, &[capacity_type(meta), pool(meta), zone(meta)]);
            since(CLAIM_TERMINATION, meta, meta.deleted);
            since(INSTANCE_TERMINATION, meta, status.conditions.get("InstanceTerminating").and_then(|own| own.since));
        }
        Fact::NodeTerminated(node) => {
            registry.count(NODES_TERMINATED, &[pool(&node.meta), zone(&node.meta)]);
            since(NODE_TERMINATION, &node.meta, node.meta.deleted);
        }
        Fact::PodBound(took) => registry.record(POD_BINDING, &[], took.as_secs_f64()),
        Fact::PodStarted(took) => registry.record(POD_STARTUP, &[], took.as_secs_f64()),
        Fact::Transition { object, from, to } => conditions::record_transition(registry, context, &object, from, &to),
        Fact::Gone(object) => conditions::record_end(registry, context, &object),
        Fact::Decided(decision) => registry.count(DECISIONS, &describe(decision)),
        Fact::RolledBack(decision) => registry.count(ROLLBACKS, &describe(decision)),
        Fact::Saved(reason, saving) => registry.record(SAVINGS, &[("reason", reason.lowercase())], saving.dollars()),
    }
}

fn pool(meta: &Meta) -> Label<'_> {
    ("nodepool", meta.labels.get(keys::NODE_POOL).unwrap_or_default())
}

fn zone(meta: &Meta) -> Label<'_> {
    ("zone", meta.labels.get(keys::ZONE).unwrap_or_default())
}

fn capacity_type(meta: &Meta) -> Label<'_> {
    ("capacity_type", meta.labels.get(keys::CAPACITY_TYPE).unwrap_or_default())
}

fn describe(Decision { reason, removed, replacements }: Decision) -> [Label<'static>; 3] {
    let kind = match (reason, removed) {
        (DisruptionReason::Empty, _) => "empty",
        (DisruptionReason::Drifted, _) => "",
        (DisruptionReason::Underutilized, 1) => "single",
        (DisruptionReason::Underutilized, _) => "multi",
    };
    let decision = if replacements == 0 { "delete" } else { "replace" };
    [("consolidation_type", kind), ("decision", decision), ("reason", reason.lowercase())]
}

fn policy_name(policy: ConsolidationPolicy) -> &'static str {
    match policy {
        ConsolidationPolicy::WhenEmpty => "WhenEmpty",
        ConsolidationPolicy::WhenEmptyOrUnderutilized => "WhenEmptyOrUnderutilized",
        ConsolidationPolicy::Balanced => "Balanced",
    }
}

/// Whether the drain waits for its pods for ever, for a time, or not at all.
fn termination_mode(claim: &NodeClaim, reason: &str) -> &'static str {
    match claim.spec.termination_grace {
        _ if reason == "unhealthy" => "forceful",
        None => "graceful",
        Some(grace) if grace > SignedDuration::ZERO => "eventual",
        Some(_) => "forceful",
    }
}
