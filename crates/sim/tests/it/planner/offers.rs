//! Every node that a problem lets one buy, and plans put together by hand.

use std::sync::Arc;

use tenon_model::*;
use tenon_planner::{HostName, Placement, Plan, PlannedNode, Problem, Reason, Unschedulable};

use crate::fixtures::*;

#[derive(Clone)]
pub struct Offer {
    pub pool: Arc<NodePool>,
    pub instance_type: Arc<InstanceType>,
    pub offering: Offering,
    pub labels: Labels,
    pool_labels: Labels,
    daemon_sets: Vec<Arc<DaemonSet>>,
}

pub fn offers(problem: &Problem) -> Vec<Offer> {
    let mut offers = Vec::new();
    for pool in &problem.cluster.pools {
        let spec = &pool.template.spec;
        for pool_labels in label_choices(pool, &problem.catalog) {
            let machines = problem
                .catalog
                .types()
                .iter()
                .flat_map(|own| own.offerings.iter().map(move |offering| (own, offering)));
            for (instance_type, offering) in machines.filter(|(_, offering)| offering.available) {
                let labels = instance_type.labels.merged(&offering.labels).merged(&pool_labels);
                let runs_here = |set: &&Arc<DaemonSet>| admits(&labels, &spec.taints, &set.template.shape);
                if spec.requirements.iter().all(|requirement| requirement.allows_node(&labels)) {
                    offers.push(Offer {
                        pool: pool.clone(),
                        instance_type: instance_type.clone(),
                        offering: offering.clone(),
                        pool_labels: pool_labels.clone(),
                        daemon_sets: problem.cluster.daemon_sets.iter().filter(runs_here).cloned().collect(),
                        labels,
                    });
                }
            }
        }
    }
    offers
}

/// The pool's own labels, once for each choice of values for its custom keys.
fn label_choices(pool: &NodePool, catalog: &Catalog) -> Vec<Labels> {
    let class = &pool.template.spec.class;
    let identity = labels(&[(keys::NODE_POOL, &pool.meta.name), (&class.label_key(), &class.name)]);
    let custom = pool.template.spec.requirements.iter().filter(|requirement| !catalog.decides(&requirement.key));
    custom.fold(vec![pool.template.labels.merged(&identity)], |choices, requirement| {
        let with = |own: &Labels, value: &Name| own.merged(&labels(&[(&requirement.key, value)]));
        choices.iter().flat_map(|own| requirement.values.iter().map(|value| with(own, value))).collect()
    })
}

fn admits(labels: &Labels, taints: &[Taint], shape: &PodShape) -> bool {
    shape.selects_node("", labels)
        && taints.iter().all(|taint| taint.effect == TaintEffect::PreferNoSchedule || shape.tolerates(taint))
}

impl Offer {
    pub fn node(&self, pods: Vec<Arc<Pod>>) -> PlannedNode {
        PlannedNode {
            pool: self.pool.clone(),
            instance_type: self.instance_type.clone(),
            offering: self.offering.clone(),
            labels: self.labels.clone(),
            pool_labels: self.pool_labels.clone(),
            requests: self.load(&pods),
            daemon_sets: self.daemon_sets.clone(),
            pods,
            requirements: Vec::new(),
            min_values_relaxed: false,
            price_overlaid: false,
            capacity_overlaid: false,
        }
    }

    /// A quick test by labels, taints and size alone.
    pub fn holds(&self, pods: &[Arc<Pod>], another: &Pod) -> bool {
        let mut load = self.load(pods);
        load += &another.shape.requests;
        load.fits_in(&self.instance_type.allocatable)
            && admits(&self.labels, &self.pool.template.spec.taints, &another.shape)
    }

    /// A claim for this offer and its node, both called `name`.
    pub fn launched(&self, name: &str, is_registered: bool, is_initialized: bool) -> (NodeClaim, Node) {
        let (spec, InstanceType { capacity, allocatable, .. }) =
            (&self.pool.template.spec, (*self.instance_type).clone());
        let meta = Meta { labels: self.labels.clone(), ..Meta::named("", name) };
        let stages =
            &["Launched", "Registered", "Initialized"][..1 + usize::from(is_registered) + usize::from(is_initialized)];
        let status = ClaimStatus {
            provider_id: Some(format!("kwok://{name}").into()),
            node_name: is_registered.then(|| name.into()),
            capacity: capacity.clone(),
            allocatable: allocatable.clone(),
            conditions: true_conditions(stages),
            ..ClaimStatus::default()
        };
        let (provider_id, taints) = (status.provider_id.clone(), spec.taints.clone());
        let mut node = Node { meta: meta.clone(), provider_id, taints, capacity, allocatable, ..Node::default() };
        node.meta.labels = meta.labels.merged(&labels(&[(keys::HOSTNAME, name), (keys::REGISTERED, "true")]));
        if is_initialized {
            node.meta.labels.insert(keys::INITIALIZED, "true");
            node.conditions = true_conditions(&["Ready"]);
        } else {
            node.taints.extend(spec.startup_taints.iter().cloned());
            node.taints.push(Taint::new("node.kubernetes.io/not-ready", "", TaintEffect::NoSchedule));
            node.taints.push(Taint::new(keys::RESERVED_TAINT, name, TaintEffect::NoSchedule));
        }
        (NodeClaim { meta, spec: spec.clone(), status, ..NodeClaim::default() }, node)
    }

    fn load(&self, pods: &[Arc<Pod>]) -> Resources {
        let shapes = pods.iter().map(|pod| &pod.shape).chain(self.daemon_sets.iter().map(|set| &set.template.shape));
        let mut load = Resources::default();
        shapes.for_each(|shape| load += &shape.requests);
        load
    }
}

pub fn host_names(problem: &Problem) -> Vec<Name> {
    let nodes = problem.cluster.nodes.iter().map(|node| node.meta.name.clone());
    let claims = problem.cluster.claims.iter().filter(|claim| !claim.is_registered());
    nodes.chain(claims.map(|claim| claim.meta.name.clone())).collect()
}

pub fn placement(host: &str, pods: Vec<Arc<Pod>>) -> Placement {
    Placement { host: HostName { node: Some(host.into()), claim: None }, pods }
}

/// The pods that it does not place are unschedulable.
pub fn plan_of(problem: &Problem, nodes: Vec<PlannedNode>, existing: Vec<Placement>) -> Plan {
    let placed: Vec<_> =
        nodes.iter().flat_map(|node| &node.pods).chain(existing.iter().flat_map(|own| &own.pods)).collect();
    let is_left = |pod: &&Arc<Pod>| !placed.iter().any(|own| own.meta.name == pod.meta.name);
    let unschedulable = vec![Unschedulable {
        pods: problem.pending.iter().filter(is_left).cloned().collect(),
        reason: Reason::NoPools,
    }];
    Plan { cost: nodes.iter().map(|node| node.offering.price).sum(), nodes, existing, unschedulable, ..Plan::default() }
}
