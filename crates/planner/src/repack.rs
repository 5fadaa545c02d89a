//! Plans a running cluster afresh, to tell what it would cost.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use tenon_model::{DaemonSet, HourlyPrice, Meta, Name, ObjectKey, Pod, PodTemplate, Snapshot, Toleration, keys};

use crate::hosts::{self, Host};
use crate::{Effort, HostName, Overlays, Plan, Problem, Reason};

const CONTROL_PLANE_ROLES: [&str; 2] = ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];

/// Keeping a node can strand the pods of another, through a limit say. After this many plans every node is kept.
const MOST_ROUNDS: usize = 12;

#[derive(Clone, Debug)]
pub struct Repack {
    /// The cluster without the nodes that are replaced. Their pods are pending, and still name their node.
    pub problem: Problem,
    pub plan: Plan,
    /// Today's nodes, but for those that are being deleted.
    pub today: Vec<BilledNode>,
}

#[derive(Clone, Debug)]
pub struct BilledNode {
    pub name: HostName,
    pub pool: Option<Name>,
    /// `None` if the catalog does not list it.
    pub price: Option<HourlyPrice>,
    /// `None` if the plan replaces it.
    pub stays: Option<Stay>,
}

/// Why a repack leaves a node, and the pods on it, as they are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stay {
    ControlPlane,
    Unmanaged,
    StaticPool,
    MirrorPod(ObjectKey),
    /// One of its pods would have no place.
    Unplaceable(Reason),
    /// Replacing some nodes kept stranding the pods of others.
    Entangled,
}

/// Replaces every node that it can, and keeps any whose pods would find no place.
///
/// Nodes outside the NodePools stay, unless `with_unmanaged` is set or no node is in a NodePool yet.
pub fn repack(problem: &Problem, with_unmanaged: bool, effort: Effort) -> Repack {
    let Problem { cluster, catalog, .. } = problem;
    let (leaving, hosts): (Vec<Host>, Vec<Host>) = hosts::hosts(cluster).into_iter().partition(|host| host.is_deleting);
    let with_unmanaged = with_unmanaged || !hosts.iter().any(|host| host.labels.contains(keys::NODE_POOL));
    let overlays = Overlays::new(&cluster.overlays, &cluster.pools, catalog);
    let bill = |host: Host| BilledNode {
        pool: host.labels.get_name(keys::NODE_POOL).cloned(),
        price: overlays.price_of(catalog, &host.labels),
        stays: standing_reason(cluster, &host, with_unmanaged),
        name: host.name,
    };
    let mut today: Vec<BilledNode> = hosts.into_iter().map(bill).collect();
    let mut daemon_sets = unlisted_daemon_sets(cluster);
    daemon_sets.extend(settle_mirror_pods(cluster, &mut today));

    let mut rounds = 0;
    loop {
        let replaced = today.iter().filter(|node| node.stays.is_none()).map(|node| &node.name);
        let mut problem = without(problem, replaced.chain(leaving.iter().map(|host| &host.name)));
        problem.cluster.daemon_sets.extend(daemon_sets.iter().cloned());
        let plan = crate::plan(&problem, effort);
        if !keep_stranded(&plan, &mut today) {
            return Repack { problem, plan, today };
        }
        rounds += 1;
        if rounds == MOST_ROUNDS {
            today.iter_mut().for_each(|node| _ = node.stays.get_or_insert(Stay::Entangled));
        }
    }
}

fn standing_reason(cluster: &Snapshot, host: &Host, with_unmanaged: bool) -> Option<Stay> {
    if CONTROL_PLANE_ROLES.iter().any(|role| host.labels.contains(role)) {
        return Some(Stay::ControlPlane);
    }
    let Some(name) = host.labels.get_name(keys::NODE_POOL) else {
        return (!with_unmanaged).then_some(Stay::Unmanaged);
    };
    cluster.pools.iter().any(|pool| pool.meta.name == *name && pool.replicas.is_some()).then_some(Stay::StaticPool)
}

/// The DaemonSets that have pods but are not in the input. New nodes must pay for them too.
pub fn unlisted_daemon_sets(cluster: &Snapshot) -> Vec<Arc<DaemonSet>> {
    let mut known: FxHashSet<ObjectKey> = cluster.daemon_sets.iter().map(|set| set.meta.key()).collect();
    let unlisted = cluster.pods.iter().filter(|pod| pod.is_active()).filter_map(|pod| {
        let name = &pod.meta.owner("DaemonSet")?.name;
        known.insert(ObjectKey::new(pod.meta.namespace.clone(), name.clone())).then(|| daemon_set_like(pod, name))
    });
    unlisted.collect()
}

pub fn daemon_set_like(pod: &Pod, name: &str) -> Arc<DaemonSet> {
    let mut shape = pod.shape.clone();
    // The DaemonSet controller puts the name of the pod's node in place of the template's affinity.
    Arc::make_mut(&mut shape).node_affinity.retain(|term| term.fields.is_empty());
    if pod.is_mirror() {
        // The kubelet starts a static pod whatever the node's taints.
        Arc::make_mut(&mut shape).tolerations = vec![Toleration::default()];
    }
    let template = PodTemplate { labels: pod.meta.labels.clone(), shape, ..PodTemplate::default() };
    Arc::new(DaemonSet { meta: Meta::named(pod.meta.namespace.clone(), name), template })
}

/// A static pod that every replaced node runs, such as kube-proxy, comes with new nodes as a DaemonSet would.
/// Any other cannot move, and keeps its node.
fn settle_mirror_pods(cluster: &Snapshot, today: &mut [BilledNode]) -> Vec<Arc<DaemonSet>> {
    let replaced: FxHashMap<Name, usize> = (today.iter().enumerate())
        .filter_map(|(index, node)| Some((node.name.node.clone().filter(|_| node.stays.is_none())?, index)))
        .collect();
    let mut by_manifest = BTreeMap::<(&str, &str), Vec<(usize, &Pod)>>::new();
    for pod in cluster.pods.iter().filter(|pod| pod.is_mirror() && pod.is_active()) {
        if let Some((node, &index)) = pod.node.as_ref().and_then(|node| replaced.get_key_value(node)) {
            let name = pod.meta.name.strip_suffix(&format!("-{node}")).unwrap_or(&pod.meta.name);
            by_manifest.entry((&pod.meta.namespace, name)).or_default().push((index, pod));
        }
    }
    let mut daemon_sets = Vec::new();
    for ((_, name), pods) in by_manifest {
        if pods.len() == replaced.len() {
            daemon_sets.push(daemon_set_like(pods[0].1, name));
        } else {
            pods.iter().for_each(|&(index, pod)| today[index].stays = Some(Stay::MirrorPod(pod.meta.key())));
        }
    }
    daemon_sets
}

fn without<'a>(problem: &Problem, hosts: impl Iterator<Item = &'a HostName>) -> Problem {
    let (nodes, claims): (BTreeSet<_>, BTreeSet<_>) =
        hosts.map(|host| (host.node.as_deref(), host.claim.as_deref())).unzip();
    let mut problem = problem.clone();
    let cluster = &mut problem.cluster;
    cluster.nodes.retain(|node| !nodes.contains(&Some(&*node.meta.name)));
    cluster.claims.retain(|claim| !claims.contains(&Some(&*claim.meta.name)));
    let moves =
        |pod: &mut Arc<Pod>| pod.node.is_some() && nodes.contains(&pod.node.as_deref()) && pod.is_reschedulable();
    // The pods of deleting nodes may be pending already.
    problem.pending.retain_mut(|pod| !moves(pod));
    problem.pending.extend(cluster.pods.extract_if(.., moves));
    problem
}

/// Keeps the nodes of running pods that the plan has no place for. Returns whether there were any.
fn keep_stranded(plan: &Plan, today: &mut [BilledNode]) -> bool {
    let mut stranded = FxHashMap::default();
    for group in &plan.unschedulable {
        stranded.extend(group.pods.iter().filter_map(|pod| Some((pod.node.as_ref()?, &group.reason))));
    }
    let mut any = false;
    for node in today.iter_mut().filter(|node| node.stays.is_none()) {
        if let Some(&reason) = node.name.node.as_ref().and_then(|name| stranded.get(name)) {
            node.stays = Some(Stay::Unplaceable(reason.clone()));
            any = true;
        }
    }
    any
}
