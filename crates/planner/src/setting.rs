//! A problem in the planner's own terms. Nothing here changes while plans are tried.

use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use tenon_model::{NodeSelectorTerm, Pod, Requirement, Resources, keys};

use crate::axes::{Axes, UNLIMITED};
use crate::diversity::Diversity;
use crate::groups::{self, Group};
use crate::hosts::{self, Host};
use crate::market::{Market, Wishes, selector_requirements};
use crate::supply::{self, Daemon, Supply};
use crate::topology::Topology;
use crate::volumes::Storage;
use crate::{Options, Problem};

pub struct Setting {
    pub options: Options,
    pub axes: Axes,
    pub market: Market,
    pub daemons: Vec<Daemon>,
    pub supply: Supply,
    pub diversity: Diversity,
    pub hosts: Vec<Host>,
    /// For each host, its allocatable less what DaemonSets that have yet to start will take.
    pub host_rooms: Vec<Vec<i64>>,
    pub groups: Vec<Group>,
    /// For each group, the size of one pod without its shared volumes.
    pub sizes: Vec<Vec<i64>>,
    /// For each group, its shared volumes, each as a number and an axis.
    pub shared_volumes: Vec<Vec<(usize, usize)>>,
    /// The host and group of each pod that stays where it is.
    pub residents: Vec<(usize, usize)>,
    /// The host and group of each movable pod that is bound.
    pub tenants: Vec<(usize, usize)>,
    /// The host and group of each DaemonSet pod that has yet to start.
    pub expected_daemons: Vec<(usize, usize)>,
    pub topology: Topology,
}

impl Setting {
    /// `movable` are the pods that the planner may place.
    pub fn new(problem: &Problem, movable: &[Arc<Pod>], options: Options) -> Self {
        let Problem { cluster, catalog, .. } = problem;
        let hosts = hosts::hosts(cluster);
        let index = HostIndex::new(&hosts);
        let staying = staying(problem, movable, &index);
        let mut daemon_sets = cluster.daemon_sets.clone();
        daemon_sets.retain(|set| !set.meta.is_deleting() && !set.template.shape.has_resource_claims);
        daemon_sets.sort_by_key(|set| set.meta.key());
        let daemon_pods: Vec<&Pod> = cluster.pods.iter().map(Arc::as_ref).filter(|pod| pod.is_daemon()).collect();
        let samples = supply::daemon_pods(&daemon_sets, &daemon_pods);

        let pods: Vec<&Arc<Pod>> = movable.iter().chain(staying.iter().map(|&(_, pod)| pod)).chain(&samples).collect();
        let storage = Storage::new(cluster, catalog, pods.iter().map(|&pod| &**pod));
        let (groups, group_of) = groups::group(&pods, movable.len(), &storage);
        let (of_staying, of_daemons) = group_of[movable.len()..].split_at(staying.len());

        let market = Market::new(problem, &wishes(&groups, &hosts), options.node_cost);
        let daemons: Vec<Daemon> = (daemon_sets.iter().zip(&samples).zip(of_daemons))
            .map(|((set, sample), &group)| Daemon::new(set, sample, group, &market))
            .collect();
        let requests = groups.iter().filter(|group| !group.pods.is_empty()).map(|group| &group.shape.requests);
        let axes = Axes::new(requests, storage.drivers.clone());
        let supply = Supply::new(&market, &daemons, &axes, &storage);

        let (awaited, expected_daemons) = awaited_daemons(&hosts, &index, &daemons, &daemon_pods);
        let room = |(host, awaited): (&Host, &Resources)| {
            let listed = host.labels.get(keys::INSTANCE_TYPE).and_then(|name| catalog.get(name));
            let mut room = host.allocatable.clone();
            room -= awaited;
            axes.vector(&room, |driver| match storage.stated_limit(host.name.as_str(), driver) {
                Some(limit) => limit,
                None if host.is_initialized => UNLIMITED,
                None => storage.expected_limit(listed.map(|listed| &**listed), driver),
            })
        };
        let size = |group: &Group| axes.vector(&group.shape.requests, |driver| group.volumes.own.get(driver));
        Self {
            diversity: Diversity::new(&market, &supply, catalog),
            topology: Topology::new(&groups, cluster, &market, &hosts, &daemons, !options.ignore_preferences),
            host_rooms: hosts.iter().zip(&awaited).map(room).collect(),
            sizes: groups.iter().map(size).collect(),
            shared_volumes: shared_volumes(&groups, &axes),
            residents: staying.iter().map(|&(host, _)| host).zip(of_staying.iter().copied()).collect(),
            tenants: movable.iter().zip(&group_of).filter_map(|(pod, &group)| Some((index.of(pod)?, group))).collect(),
            expected_daemons,
            options,
            axes,
            market,
            daemons,
            supply,
            hosts,
            groups,
        }
    }
}

struct HostIndex<'h> {
    by_node: FxHashMap<&'h str, usize>,
    by_claim: FxHashMap<&'h str, usize>,
}

impl<'h> HostIndex<'h> {
    fn new(hosts: &'h [Host]) -> Self {
        let index = |name: fn(&Host) -> Option<&str>| {
            hosts.iter().enumerate().filter_map(|(index, host)| Some((name(host)?, index))).collect()
        };
        Self { by_node: index(|host| host.name.node.as_deref()), by_claim: index(|host| host.name.claim.as_deref()) }
    }

    fn of(&self, pod: &Pod) -> Option<usize> {
        self.by_node.get(pod.node.as_deref()?).copied()
    }
}

/// The pods that hold room on a host and are not being moved. A bound pod that has a seat counts only there.
fn staying<'p>(problem: &'p Problem, movable: &[Arc<Pod>], hosts: &HostIndex) -> Vec<(usize, &'p Arc<Pod>)> {
    let leaving = || movable.iter().chain(problem.seats.iter().map(|seat| &seat.pod)).filter(|pod| pod.node.is_some());
    // Most are the cluster's own objects, and an address is much cheaper to read than a name.
    let mut copies: FxHashSet<*const Pod> = leaving().map(Arc::as_ptr).collect();
    let others: Vec<&Arc<Pod>> = problem.cluster.pods.iter().filter(|pod| !copies.remove(&Arc::as_ptr(pod))).collect();
    let copies = leaving().filter(|pod| copies.contains(&Arc::as_ptr(pod)));
    let copies: FxHashSet<_> = copies.map(|pod| (&pod.meta.namespace, &pod.meta.name)).collect();
    let stays = |pod: &&Arc<Pod>| !pod.is_terminal() && !copies.contains(&(&pod.meta.namespace, &pod.meta.name));
    let bound = others.into_iter().filter(stays).filter_map(|pod| Some((hosts.of(pod)?, pod)));
    bound.chain(problem.seats.iter().filter_map(|seat| Some((*hosts.by_claim.get(&*seat.claim)?, &seat.pod)))).collect()
}

/// What each host must keep free for DaemonSet pods that are not on it yet, and the host and group of those pods.
fn awaited_daemons(
    hosts: &[Host],
    index: &HostIndex,
    daemons: &[Daemon],
    daemon_pods: &[&Pod],
) -> (Vec<Resources>, Vec<(usize, usize)>) {
    let mut running: Vec<Vec<&Pod>> = vec![Vec::new(); hosts.len()];
    let bound = daemon_pods.iter().filter(|pod| !pod.is_terminal()).filter_map(|&pod| Some((index.of(pod)?, pod)));
    bound.for_each(|(host, pod)| running[host].push(pod));
    let mut expected = Vec::new();
    let awaited = hosts.iter().zip(&running).enumerate().map(|(index, (host, running))| {
        let mut awaited = Resources::default();
        for daemon in
            daemons.iter().filter(|daemon| !running.iter().any(|pod| daemon.owns(pod)) && daemon.runs_on(host))
        {
            awaited += &daemon.requests;
            expected.push((index, daemon.group));
        }
        awaited
    });
    (awaited.collect(), expected)
}

fn shared_volumes(groups: &[Group], axes: &Axes) -> Vec<Vec<(usize, usize)>> {
    let mut claims: IndexSet<_, FxBuildHasher> = IndexSet::default();
    let of_group = groups.iter().map(|group| {
        let shared = group.volumes.shared.iter();
        shared.filter_map(|(driver, claim)| Some((claims.insert_full(claim).0, axes.of_driver(driver)?))).collect()
    });
    of_group.collect()
}

fn wishes(groups: &[Group], hosts: &[Host]) -> Wishes {
    let mut wishes = Wishes::default();
    for Group { shape, volumes, .. } in groups.iter().filter(|group| !group.pods.is_empty()) {
        let selector: Vec<Requirement> = selector_requirements(&shape.node_selector).collect();
        let preferred = shape.preferred_node_affinity.iter().map(|weighted| &weighted.term);
        let terms = shape.node_affinity.iter().chain(preferred).chain(volumes.places.iter().flatten());
        let with_selector = |term: &NodeSelectorTerm| [selector.as_slice(), &term.expressions].concat();
        wishes.terms.extend(terms.map(with_selector).chain([selector.clone()]));
        for key in
            shape.spread.iter().map(|spread| &spread.key).chain(groups::affinity_terms(shape).map(|term| &term.key))
        {
            if **key != *keys::HOSTNAME && !wishes.topologies.contains_key(key) {
                let values = hosts.iter().filter_map(|host| host.labels.get_name(key).cloned());
                wishes.topologies.insert(key.clone(), values.collect());
            }
        }
    }
    wishes
}
