//! A problem's cluster as kube-scheduler will see it once every node has booted.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_model::{CsiNode, DaemonSet, Labels, Meta, Name, Node, NodeClaim, Object, Pod, Resources, Taint, keys};
use tenon_planner::{PlannedNode, Problem};

use super::Violation;
use crate::Misfit;
use crate::scheduler::matching::{daemon_belongs, labels_of};
use crate::scheduler::{Candidate, HostId, Scheduler};

/// An existing or in-flight node.
pub(super) struct Existing {
    pub node: Node,
    claim: Option<Name>,
    pub is_leaving: bool,
    is_booting: bool,
}

pub(super) struct Cluster<'a> {
    pub scheduler: Scheduler,
    problem: &'a Problem,
}

impl Existing {
    pub fn is_called(&self, name: &str) -> bool {
        *self.node.meta.name == *name || self.claim.as_deref() == Some(name)
    }
}

pub(super) fn existing_hosts(problem: &Problem) -> Vec<Existing> {
    let identified = problem.cluster.nodes.iter().filter_map(|node| Some((node.provider_id.as_ref()?, &**node)));
    let nodes_by_id: BTreeMap<&Name, &Node> = identified.collect();
    let mut hosts = Vec::new();
    for claim in &problem.cluster.claims {
        let node = claim.status.provider_id.as_ref().and_then(|id| nodes_by_id.get(id)).copied();
        let initialized = node.filter(|_| claim.is_initialized());
        hosts.push(Existing {
            node: initialized.cloned().unwrap_or_else(|| once_booted(claim, node)),
            claim: Some(claim.meta.name.clone()),
            is_leaving: claim.meta.is_deleting() || node.is_some_and(|node| node.meta.is_deleting()),
            is_booting: initialized.is_none(),
        });
    }
    let claimed: BTreeSet<Name> = hosts.iter().map(|host| host.node.meta.name.clone()).collect();
    for node in problem.cluster.nodes.iter().filter(|node| !claimed.contains(&node.meta.name)) {
        let is_leaving = node.meta.is_deleting();
        hosts.push(Existing { node: (**node).clone(), claim: None, is_leaving, is_booting: false });
    }
    hosts.iter_mut().for_each(|host| host.node.taints.retain(|taint| *taint.key != *keys::RESERVED_TAINT));
    hosts
}

fn once_booted(claim: &NodeClaim, registered: Option<&Node>) -> Node {
    let name = claim.status.node_name.as_ref().unwrap_or(&claim.meta.name);
    let mut node =
        registered.cloned().unwrap_or_else(|| Node { meta: Meta::named("", name.clone()), ..Node::default() });
    let passes =
        |taint: &Taint| taint.is_ephemeral() || claim.spec.startup_taints.iter().any(|own| own.same_slot(taint));
    node.taints.retain(|taint| !passes(taint));
    node.taints.extend(claim.spec.taints.iter().cloned());
    node.meta.labels = as_initialized(&claim.meta.labels.merged(&node.meta.labels));
    for (own, expected) in
        [(&mut node.capacity, &claim.status.capacity), (&mut node.allocatable, &claim.status.allocatable)]
    {
        for (resource, amount) in expected.iter() {
            if own.get(resource) == 0 {
                own.set(resource.clone(), amount);
            }
        }
    }
    node
}

fn as_initialized(labels: &Labels) -> Labels {
    labels.merged(&Labels::from_iter([(keys::REGISTERED, "true"), (keys::INITIALIZED, "true")]))
}

impl<'a> Cluster<'a> {
    pub fn new(problem: &'a Problem, hosts: &[Existing]) -> Self {
        let mut cluster = Self { scheduler: Scheduler::default(), problem };
        for host in hosts {
            cluster.scheduler.set_node(&host.node);
            let instance_type =
                host.node.meta.labels.get(keys::INSTANCE_TYPE).and_then(|name| problem.catalog.get(name));
            if let Some(instance_type) = instance_type.filter(|_| host.is_booting) {
                cluster.limit_attachments(&host.node.meta.name, &instance_type.attach_limits);
            }
        }
        problem.cluster.objects().for_each(|object| cluster.scheduler.update(&object, true));

        let moving: BTreeSet<_> = problem.pending.iter().map(|pod| pod.meta.key()).collect();
        let staying = problem.cluster.pods.iter().filter(|pod| !pod.is_terminal() && !moving.contains(&pod.meta.key()));
        let mut daemons = BTreeSet::new();
        for (pod, node) in staying.filter_map(|pod| Some((pod, pod.node.as_ref()?))) {
            cluster.impose(pod, node);
            daemons.extend(pod.meta.owner("DaemonSet").map(|owner| (node, &pod.meta.namespace, &owner.name)));
        }
        for seat in &problem.seats {
            if let Some(host) = hosts.iter().find(|host| host.is_called(&seat.claim)) {
                cluster.impose(&seat.pod, &host.node.meta.name);
            }
        }
        for Existing { node, .. } in hosts {
            for set in cluster.daemon_sets_for(node) {
                if !daemons.contains(&(&node.meta.name, &set.meta.namespace, &set.meta.name)) {
                    cluster.impose(&daemon_pod(set, node), &node.meta.name);
                }
            }
        }
        cluster
    }

    /// Adds a new node with its DaemonSets' pods.
    pub fn add_planned(&mut self, name: &Name, planned: &PlannedNode) -> Result<(), Violation> {
        let node = Node {
            meta: Meta { labels: as_initialized(&planned.labels), ..Meta::named("", name.clone()) },
            taints: planned.pool.template.spec.taints.clone(),
            allocatable: planned.instance_type.allocatable.clone(),
            ..Node::default()
        };
        self.scheduler.set_node(&node);
        self.limit_attachments(name, &planned.instance_type.attach_limits);
        let daemon_sets = self.daemon_sets_for(&node);
        let mut requests = Resources::default();
        planned.pods.iter().for_each(|pod| requests += &pod.shape.requests);
        for set in &daemon_sets {
            requests += &set.template.shape.requests;
            self.admit(&daemon_pod(set, &node), name)?;
        }
        let is_accurate = planned.daemon_sets.len() == daemon_sets.len()
            && daemon_sets.iter().all(|set| planned.daemon_sets.iter().any(|own| own.meta.key() == set.meta.key()))
            && requests
                .iter()
                .chain(planned.requests.iter())
                .all(|(name, _)| requests.get(name) == planned.requests.get(name));
        if is_accurate { Ok(()) } else { Err(Violation::WrongLoad(name.clone())) }
    }

    /// Binds the pod if it passes the filters whose verdict is the same in every order.
    pub fn admit(&mut self, pod: &Arc<Pod>, node: &Name) -> Result<(Candidate, HostId), Violation> {
        let refusal = |misfit| Violation::Misfit { pod: pod.meta.key(), node: node.clone(), misfit };
        let host = self.scheduler.host(node).ok_or_else(|| refusal(Misfit::NoSuchNode))?;
        let candidate = self.scheduler.candidate(pod);
        self.scheduler.check_node(&candidate, host).map_err(refusal)?;
        if let Err(misfit @ (Misfit::AntiAffinity | Misfit::OthersAntiAffinity)) =
            self.scheduler.check_topology(&candidate, host)
        {
            return Err(refusal(misfit));
        }
        self.impose(pod, node);
        Ok((candidate, host))
    }

    fn impose(&mut self, pod: &Arc<Pod>, node: &str) {
        if let Some(host) = self.scheduler.host(node) {
            let candidate = self.scheduler.candidate(pod);
            self.scheduler.provision_volumes(pod, host);
            self.scheduler.bind(&candidate, host);
        }
    }

    fn limit_attachments(&mut self, node: &Name, limits: &Resources) {
        let csi_node = CsiNode { meta: Meta::named("", node.clone()), attach_limits: limits.clone() };
        self.scheduler.update(&Object::CsiNode(Arc::new(csi_node)), true);
    }

    fn daemon_sets_for(&self, node: &Node) -> Vec<&'a DaemonSet> {
        let labels = labels_of(node);
        let belongs = |set: &&DaemonSet| {
            let shape = &set.template.shape;
            !shape.has_resource_claims && daemon_belongs(shape, &node.meta.name, &labels, &node.taints)
        };
        self.problem.cluster.daemon_sets.iter().map(Arc::as_ref).filter(belongs).collect()
    }
}

fn daemon_pod(set: &DaemonSet, node: &Node) -> Arc<Pod> {
    let pod = set.template.pod(set.meta.namespace.clone(), format!("{}@{}", set.meta.name, node.meta.name));
    Arc::new(Pod { volume_claims: Vec::new(), ..pod })
}
