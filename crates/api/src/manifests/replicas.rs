//! Squares workloads with the Pods that are written out, so that each pod counts once.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use tenon_model::{Meta, Pod, Snapshot, Workload, WorkloadKind};

/// Finds a workload by kind, namespace and name.
struct Index<'w>(FxHashMap<(WorkloadKind, &'w str, &'w str), usize>);

impl<'w> Index<'w> {
    fn new(workloads: &'w [Workload]) -> Self {
        let keys = workloads.iter().map(|workload| (workload.kind, &*workload.meta.namespace, &*workload.meta.name));
        Self(keys.zip(0..).collect())
    }

    /// A ReplicaSet or Job in between need not be there: it is named after its owner, plus a dash and a suffix.
    fn owner_of(&self, meta: &Meta) -> Option<usize> {
        meta.owners.iter().find_map(|owner| {
            let kind = WorkloadKind::parse(&owner.kind)?;
            let find = |kind, name| self.0.get(&(kind, &*meta.namespace, name)).copied();
            find(kind, &*owner.name).or_else(|| {
                let (stem, suffix) = owner.name.rsplit_once('-')?;
                match kind {
                    WorkloadKind::ReplicaSet => find(WorkloadKind::Deployment, stem),
                    WorkloadKind::Job if suffix.parse::<u64>().is_ok() => find(WorkloadKind::CronJob, stem),
                    _ => None,
                }
            })
        })
    }
}

/// Drops the ReplicaSets and Jobs that another workload stands for, and whatever is being deleted.
pub(super) fn without_owned(workloads: Vec<Workload>) -> Vec<Workload> {
    let index = Index::new(&workloads);
    let is_owned = |workload: &Workload| {
        matches!(workload.kind, WorkloadKind::ReplicaSet | WorkloadKind::Job)
            && index.owner_of(&workload.meta).is_some()
    };
    let kept: Vec<_> = workloads.iter().map(|workload| !is_owned(workload) && !workload.meta.is_deleting()).collect();
    workloads.into_iter().zip(kept).filter_map(|(workload, kept)| kept.then_some(workload)).collect()
}

pub(super) fn pod_owners(pods: &[Arc<Pod>], workloads: &[Workload]) -> Vec<Option<usize>> {
    let index = Index::new(workloads);
    let owner_of = |pod: &Arc<Pod>| {
        index.owner_of(&pod.meta).or_else(|| {
            // Tools that clean up dumps remove owner references. What a controller stamps on its pods remains.
            let (stem, suffix) = pod.meta.name.rsplit_once('-').filter(|_| pod.meta.owners.is_empty())?;
            let (kind, name) = match pod.meta.labels.get("pod-template-hash") {
                Some(hash) => (WorkloadKind::Deployment, stem.strip_suffix(hash)?.strip_suffix('-')?),
                None => suffix.parse::<u32>().ok().map(|_| (WorkloadKind::StatefulSet, stem))?,
            };
            index.0.get(&(kind, &*pod.meta.namespace, name)).copied()
        })
    };
    pods.iter().map(owner_of).collect()
}

/// How many more pods each workload wants than it has.
fn shortfalls(pods: &[Arc<Pod>], workloads: &[Workload]) -> Vec<u32> {
    let mut missing: Vec<u32> = workloads.iter().map(|workload| workload.replicas).collect();
    for (pod, owner) in pods.iter().zip(pod_owners(pods, workloads)) {
        if let Some(owner) = owner.filter(|_| pod.is_active()) {
            missing[owner] = missing[owner].saturating_sub(1);
        }
    }
    missing
}

pub(super) fn total(pods: &[Arc<Pod>], workloads: &[Workload]) -> u64 {
    pods.len() as u64 + shortfalls(pods, workloads).into_iter().map(u64::from).sum::<u64>()
}

pub(super) fn pending_pods(cluster: &mut Snapshot, workloads: &[Workload]) -> Vec<Arc<Pod>> {
    let leaving: FxHashSet<_> =
        cluster.nodes.iter().filter(|node| node.meta.is_deleting()).map(|node| &node.meta.name).collect();
    // A nominated pod is waiting for room that preemption is making.
    let needs_room =
        |pod: &&Arc<Pod>| pod.node.as_ref().map_or(pod.status.nominated_node.is_none(), |node| leaving.contains(node));
    let waiting = cluster.pods.iter().filter(needs_room).filter(|pod| pod.is_active() && pod.is_reschedulable());
    let mut pending: Vec<_> = waiting.cloned().collect();
    let active = cluster.pods.iter().filter(|pod| pod.is_active());
    let taken: FxHashSet<_> = active.map(|pod| (&*pod.meta.namespace, &*pod.meta.name)).collect();
    let mut claims: FxHashSet<_> = cluster.volume_claims.iter().map(|claim| claim.meta.key()).collect();
    // Workloads of different kinds may share a name. A StatefulSet goes first, because its claims follow its ordinals.
    let mut next_ordinals = FxHashMap::default();
    let mut short: Vec<_> = workloads.iter().zip(shortfalls(&cluster.pods, workloads)).collect();
    short.sort_by_key(|(workload, _)| (workload.kind != WorkloadKind::StatefulSet, workload.kind));
    for (workload, missing) in short {
        let (Meta { namespace, name, .. }, template) = (&workload.meta, &workload.template);
        let ordinal = next_ordinals.entry((namespace, name)).or_insert(workload.first_ordinal);
        let names = std::iter::repeat_with(|| {
            *ordinal += 1;
            format!("{name}-{}", *ordinal - 1)
        });
        for name in names.filter(|name| !taken.contains(&(&**namespace, name.as_str()))).take(missing as usize) {
            let mut pod = template.pod(namespace.clone(), name);
            if workload.kind == WorkloadKind::StatefulSet {
                pod.meta.labels.insert("statefulset.kubernetes.io/pod-name", pod.meta.name.clone());
            }
            let new_claims = template.claims_of(&pod).filter(|claim| claims.insert(claim.meta.key()));
            cluster.volume_claims.extend(new_claims.map(Arc::new));
            pending.push(Arc::new(pod));
        }
    }
    pending
}

/// Pods dumped without their nodes still need room somewhere. Returns the warning that says so.
pub(super) fn unbind_from_missing_nodes(cluster: &mut Snapshot) -> Option<String> {
    let claimed = cluster.claims.iter().filter_map(|claim| claim.status.node_name.as_ref());
    let nodes: FxHashSet<_> = cluster.nodes.iter().map(|node| &node.meta.name).chain(claimed).collect();
    let mut unbound = 0;
    cluster.pods.retain_mut(|pod| {
        if pod.node.as_ref().is_none_or(|node| nodes.contains(node)) {
            return true;
        }
        let needs_room = pod.is_active() && pod.is_reschedulable();
        if needs_room {
            let pod = Arc::make_mut(pod);
            (pod.node, pod.status) = Default::default();
            unbound += 1;
        }
        needs_room
    });
    (unbound > 0).then(|| format!("pods on Nodes that are not in the input are taken as pending: {unbound} of them"))
}
