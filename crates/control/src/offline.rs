//! One round of the controllers' decisions, for a cluster that is only described.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{ClaimSpec, ClaimStatus, DaemonSet, Meta, Name, NodeClaim, Resources, keys};
use tenon_planner::{Effort, Plan, PlannedNode, Problem};

use crate::overlay::validate_overlay;
use crate::placement::daemon_runs_on;
use crate::pool::{static_node, static_size};

/// More than a cluster can have.
const MAX_STATIC_NODES: usize = 100_000;

/// Like [`tenon_planner::plan`], but static pools first get the nodes that they lack, and pods may use those.
///
/// Also returns a warning for each object that the controllers would set aside. Invalid overlays leave the problem.
pub fn plan_offline(problem: &mut Problem, effort: Effort) -> (Plan, Vec<String>) {
    let mut warnings = Vec::new();
    problem.cluster.overlays.retain(|overlay| {
        let failure = validate_overlay(overlay).err();
        warnings
            .extend(failure.iter().map(|own| format!("skipped NodeOverlay {}: {}", overlay.meta.name, own.message)));
        failure.is_none()
    });
    let mut fixed = missing_static_nodes(problem, &mut warnings);
    let real_claims = problem.cluster.claims.len();
    problem.cluster.claims.extend(fixed.iter().map(|(name, node)| Arc::new(stand_in(name, node))));
    let mut plan = tenon_planner::plan(problem, effort);
    problem.cluster.claims.truncate(real_claims);
    plan.existing.retain_mut(|placement| {
        let Some(node) = placement.host.claim.as_ref().and_then(|claim| fixed.get_mut(claim)) else { return true };
        placement.pods.iter().for_each(|pod| node.requests += &pod.shape.requests);
        node.pods.append(&mut placement.pods);
        false
    });
    for node in fixed.into_values() {
        plan.cost += node.offering.price;
        plan.lower_bound += node.offering.price;
        plan.nodes.push(node);
    }
    (plan, warnings)
}

/// By a name that no real claim can have.
fn missing_static_nodes(problem: &Problem, warnings: &mut Vec<String>) -> BTreeMap<Name, PlannedNode> {
    let (cluster, mut nodes) = (&problem.cluster, BTreeMap::new());
    for pool in cluster.pools.iter().filter(|pool| !pool.meta.is_deleting()) {
        let name = &pool.meta.name;
        let Some(size) = static_size(pool) else { continue };
        let is_member = |meta: &Meta| meta.labels.get_name(keys::NODE_POOL) == Some(name) && !meta.is_deleting();
        let claims = cluster.claims.iter().filter(|claim| is_member(&claim.meta)).count();
        let missing =
            size.saturating_sub(claims.max(cluster.nodes.iter().filter(|node| is_member(&node.meta)).count()));
        match static_node(pool, &problem.catalog) {
            _ if nodes.len() + missing > MAX_STATIC_NODES => {
                warnings.push(format!("skipped NodePool {name}: static pools ask for over {MAX_STATIC_NODES} nodes"));
            }
            Some(node) => {
                let node = with_daemons(node, &cluster.daemon_sets);
                nodes.extend((0..missing).map(|index| (format!("{name}:{index:06}").into(), node.clone())));
            }
            None => warnings.push(format!("skipped NodePool {name}: no instance type on sale meets its requirements")),
        }
    }
    nodes
}

fn with_daemons(mut node: PlannedNode, daemon_sets: &[Arc<DaemonSet>]) -> PlannedNode {
    let taints = &node.pool.template.spec.taints;
    let runs_there = |daemon: &&Arc<DaemonSet>| daemon_runs_on(daemon, &node.labels, taints);
    node.daemon_sets = daemon_sets.iter().filter(runs_there).cloned().collect();
    node.daemon_sets.iter().for_each(|daemon| node.requests += &daemon.template.shape.requests);
    node
}

/// A claim for the node that has not launched, but says what is expected of it.
pub(crate) fn stand_in(name: &Name, node: &PlannedNode) -> NodeClaim {
    let (capacity, allocatable) = (node.instance_type.capacity.clone(), node.instance_type.allocatable.clone());
    NodeClaim {
        meta: Meta { labels: node.labels.clone(), ..Meta::named("", name.clone()) },
        spec: ClaimSpec { requirements: Vec::new(), ..node.pool.template.spec.clone() },
        requests: Resources::default(),
        status: ClaimStatus { capacity, allocatable, ..ClaimStatus::default() },
        ..NodeClaim::default()
    }
}
