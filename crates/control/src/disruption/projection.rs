//! Where disruption would come to rest: round after round of moves, made on a copy of the cluster.
//!
//! Every move is taken to go as planned, and the workload to stay as it is.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{Conditions, DaemonSet, Labels, Meta, Name, Node, NodeClaim, ObjectKey, Pod, Timestamp, kaito, keys};
use tenon_planner::{Effort, HostName, Overlays, Placement, PlannedNode, Problem, Seat};

use super::offline::{Outlook, Removal, holding};
use super::wear::Wear;
use crate::Settings;
use crate::conditions::READY;
use crate::lifecycle::{INITIALIZED, LAUNCHED, REGISTERED, owner};
use crate::offline::stand_in;
use crate::shadow::{Bill, Forecast, imagined_name};

/// A round takes time in step with the pods, so a large cluster gets fewer rounds.
const POD_ROUNDS: usize = 2_000_000;
const FEWEST_ROUNDS: usize = 10;
const MOST_ROUNDS: usize = 100;

#[derive(Debug)]
pub struct Projection {
    pub forecast: Forecast,
    /// The moves that would start now.
    pub removals: Vec<Removal>,
    /// The nodes that would be gone after the last round.
    pub removed: BTreeSet<Name>,
    /// When something that holds a node back ends by itself.
    pub next_change: Option<Timestamp>,
    pub rounds: usize,
}

/// Nodes that are on their way out must look deleted, and their pods be pending.
pub fn project(problem: Problem, settings: &Settings, now: Timestamp) -> Projection {
    let mut future = Future { problem, launched: 0 };
    let (actual, unpriced_nodes) = future.bill();
    let staying = future.problem.cluster.nodes.iter().filter(|node| !node.meta.is_deleting());
    let mut tenants: FxHashMap<Name, usize> = staying.map(|node| (node.meta.name.clone(), 0)).collect();
    for pod in future.problem.cluster.pods.iter().filter(|pod| pod.is_reschedulable()) {
        pod.node.as_ref().and_then(|node| tenants.get_mut(node)).into_iter().for_each(|count| *count += 1);
    }
    // What has yet to be bought for pending pods is on neither bill.
    let waiting = tenon_planner::plan(&future.problem, Effort::Normal);
    future.problem.pending.clear();
    future.rearrange(&[], &[], &waiting.existing);

    let outlook = Outlook::of_running(future.problem.clone(), settings, Wear::default(), now);
    let next_change = outlook.next_change();
    let (removals, mut wear) = outlook.conclude();
    let mut has_changed = future.finish_departures() | future.make(&removals);
    let most = (POD_ROUNDS / future.problem.cluster.pods.len().max(1)).clamp(FEWEST_ROUNDS, MOST_ROUNDS);
    let mut rounds = 1;
    while has_changed && rounds < most {
        let (later, worn) = Outlook::of_running(future.problem.clone(), settings, wear, now).conclude();
        (has_changed, wear, rounds) = (future.make(&later), worn, rounds + 1);
    }

    future.problem.cluster.nodes.iter().for_each(|node| _ = tenants.remove(&node.meta.name));
    let forecast = Forecast {
        as_of: now,
        actual,
        tenon: future.bill().0,
        removed_nodes: tenants.len(),
        moved_pods: tenants.values().sum(),
        unpriced_nodes,
        is_at_rest: !has_changed,
    };
    Projection { forecast, removals, removed: tenants.into_keys().collect(), next_change, rounds }
}

struct Future {
    problem: Problem,
    launched: usize,
}

impl Future {
    /// Also how many of the nodes have no price.
    fn bill(&self) -> (Bill, usize) {
        let Problem { cluster, catalog, .. } = &self.problem;
        let overlays = Overlays::new(&cluster.overlays, &cluster.pools, catalog);
        let is_billed = |claim: &&Arc<NodeClaim>| {
            !claim.meta.is_deleting() && claim.pool().is_some() && !kaito::is_claim(&claim.meta)
        };
        Bill::of(cluster.claims.iter().filter(is_billed).map(|claim| overlays.price_of(catalog, &claim.meta.labels)))
    }

    /// Drops the nodes that were on their way out, which frees their share of the budgets. Returns whether any was.
    fn finish_departures(&mut self) -> bool {
        let cluster = &mut self.problem.cluster;
        let claims = cluster.claims.extract_if(.., |claim| claim.meta.is_deleting()).count();
        let nodes = cluster.nodes.extract_if(.., |node| node.meta.is_deleting());
        let nodes: BTreeSet<Name> = nodes.map(|node| node.meta.name.clone()).collect();
        cluster.pods.retain(|pod| pod.node.as_ref().is_none_or(|node| !nodes.contains(node)));
        claims > 0
    }

    /// Returns whether there was any move to make.
    fn make(&mut self, removals: &[Removal]) -> bool {
        let moves = || removals.iter().map(|removal| &removal.planned);
        let removed: Vec<_> = moves().flat_map(|planned| planned.removed.clone()).collect();
        let bought: Vec<_> = moves().flat_map(|planned| planned.nodes.clone()).collect();
        let filled: Vec<_> = moves().flat_map(|planned| planned.existing.clone()).collect();
        self.rearrange(&removed, &bought, &filled);
        // Some moves do not plan for their pods, and leave them to provisioning.
        if !self.problem.pending.is_empty() {
            let plan = tenon_planner::plan(&self.problem, Effort::Normal);
            self.problem.pending.clear();
            self.rearrange(&[], &plan.nodes, &plan.existing);
        }
        !removals.is_empty()
    }

    fn rearrange(&mut self, removed: &[HostName], bought: &[PlannedNode], filled: &[Placement]) {
        let mut places: Vec<(HostName, &[Arc<Pod>])> =
            filled.iter().map(|placement| (placement.host.clone(), &placement.pods[..])).collect();
        places.extend(bought.iter().map(|node| (self.launch(node), &node.pods[..])));
        let Problem { cluster, pending, seats, .. } = &mut self.problem;
        let placed: BTreeSet<ObjectKey> = places.iter().flat_map(|(_, pods)| *pods).map(|pod| pod.meta.key()).collect();
        cluster.pods.retain(|pod| !placed.contains(&pod.meta.key()));
        for (host, pods) in places {
            let pods = pods.iter().map(|pod| Arc::new(Pod { node: host.node.clone(), ..Pod::clone(pod) }));
            match (&host.node, &host.claim) {
                (None, Some(claim)) => seats.extend(pods.map(|pod| Seat { pod, claim: claim.clone() })),
                _ => cluster.pods.extend(pods),
            }
        }
        let nodes: BTreeSet<&Name> = removed.iter().filter_map(|host| host.node.as_ref()).collect();
        let claims: BTreeSet<&Name> = removed.iter().filter_map(|host| host.claim.as_ref()).collect();
        cluster.nodes.retain(|node| !nodes.contains(&node.meta.name));
        cluster.claims.retain(|claim| !claims.contains(&claim.meta.name));
        let left = cluster.pods.extract_if(.., |pod| pod.node.as_ref().is_some_and(|node| nodes.contains(node)));
        pending.extend(left.filter(|pod| pod.is_reschedulable()));
    }

    /// Adds the node as it would be once initialized.
    fn launch(&mut self, planned: &PlannedNode) -> HostName {
        self.launched += 1;
        let name = imagined_name(planned, self.launched);
        let mut claim = stand_in(&name, planned);
        claim.status.provider_id = Some(name.clone());
        claim.status.conditions = Conditions(holding(&[LAUNCHED, REGISTERED, INITIALIZED]).collect());
        let own = [(keys::HOSTNAME, &*name), (keys::REGISTERED, "true"), (keys::INITIALIZED, "true")];
        let node = Node {
            meta: Meta { labels: planned.labels.merged(&Labels::from_iter(own)), ..Meta::named("", name.clone()) },
            provider_id: Some(name.clone()),
            taints: claim.spec.taints.clone(),
            capacity: claim.status.capacity.clone(),
            allocatable: claim.status.allocatable.clone(),
            conditions: Conditions(holding(&[READY]).collect()),
            ..Node::default()
        };
        let cluster = &mut self.problem.cluster;
        cluster.pods.extend(planned.daemon_sets.iter().map(|daemon| daemon_pod(daemon, &name)));
        cluster.claims.push(Arc::new(claim));
        cluster.nodes.push(Arc::new(node));
        HostName { node: Some(name.clone()), claim: Some(name) }
    }
}

fn daemon_pod(daemon: &DaemonSet, node: &Name) -> Arc<Pod> {
    let mut pod = daemon.template.pod(daemon.meta.namespace.clone(), format!("{}-{node}", daemon.meta.name));
    pod.meta.owners = [owner("DaemonSet", &daemon.meta)].into();
    Arc::new(Pod { node: Some(node.clone()), ..pod })
}
