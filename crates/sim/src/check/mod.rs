//! Checks a plan without any of the planner's logic: against the catalog, the pools and the model of kube-scheduler.

mod cluster;
mod offers;
mod order;

use std::collections::BTreeMap;

use tenon_model::{HourlyPrice, Name, ObjectKey};
use tenon_planner::{Plan, Problem};

use crate::Misfit;
use cluster::Cluster;

/// What is wrong with a plan. A new node is named `new-INDEX`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Violation {
    #[error("pod {0} is not in both the problem and the plan, exactly once")]
    Miscounted(ObjectKey),
    #[error("the plan states a cost of {stated}, but its nodes cost {actual}")]
    WrongCost { stated: HourlyPrice, actual: HourlyPrice },
    #[error("node {node} cannot be bought: {why}")]
    NotOnOffer { node: Name, why: String },
    #[error("NodePool {pool} exceeds its limit on {resource}")]
    OverLimit { pool: Name, resource: Name },
    #[error("reservation {0} is overdrawn")]
    Overdrawn(Name),
    #[error("node {0} misstates its DaemonSets or its requests")]
    WrongLoad(Name),
    #[error("pod {pod} does not fit on {node}: {misfit}")]
    Misfit { pod: ObjectKey, node: Name, misfit: Misfit },
    #[error("in no order do all pods bind; in one, pod {pod} is kept off {node}: {misfit}")]
    NoOrder { pod: ObjectKey, node: Name, misfit: Misfit },
    #[error("gave up looking for an order in which pod {pod} binds to {node}: {misfit}")]
    Undecided { pod: ObjectKey, node: Name, misfit: Misfit },
}

/// Whether every new node can be bought as planned, and there is an order in which, once they are all up,
/// kube-scheduler lets every pod bind where it is planned.
///
/// Topology domains are those of the nodes that exist or are planned, as they are for kube-scheduler.
pub fn check_plan(problem: &Problem, plan: &Plan) -> Result<(), Violation> {
    check_accounts(problem, plan)?;
    let hosts = cluster::existing_hosts(problem);
    offers::check(problem, plan, &hosts)?;

    let mut cluster = Cluster::new(problem, &hosts);
    let mut seats = Vec::new();
    for placement in &plan.existing {
        let name = placement.host.as_str();
        let host = hosts.iter().find(|host| host.is_called(name) && !host.is_leaving);
        seats.extend(placement.pods.iter().map(|pod| (pod, host.map(|host| host.node.meta.name.clone()).ok_or(name))));
    }
    for (index, node) in plan.nodes.iter().enumerate() {
        let name = new_name(index);
        cluster.add_planned(&name, node)?;
        seats.extend(node.pods.iter().map(|pod| (pod, Ok(name.clone()))));
    }
    let placed = seats.into_iter().map(|(pod, node)| match node {
        Ok(node) => cluster.admit(pod, &node),
        Err(name) => Err(Violation::Misfit { pod: pod.meta.key(), node: name.into(), misfit: Misfit::NoSuchNode }),
    });
    let placed = placed.collect::<Result<_, _>>()?;
    order::check(&mut cluster.scheduler, placed)
}

fn new_name(index: usize) -> Name {
    format!("new-{index}").into()
}

fn check_accounts(problem: &Problem, plan: &Plan) -> Result<(), Violation> {
    let mut owed: BTreeMap<ObjectKey, _> = problem.pending.iter().map(|pod| (pod.meta.key(), pod)).collect();
    let on_new = plan.nodes.iter().flat_map(|node| &node.pods);
    let on_existing = plan.existing.iter().flat_map(|placement| &placement.pods);
    for pod in on_new.chain(on_existing).chain(plan.unschedulable.iter().flat_map(|group| &group.pods)) {
        if owed.remove(&pod.meta.key()) != Some(pod) {
            return Err(Violation::Miscounted(pod.meta.key()));
        }
    }
    let actual = plan.nodes.iter().map(|node| node.offering.price).sum();
    match owed.into_keys().next() {
        Some(pod) => Err(Violation::Miscounted(pod)),
        None if actual != plan.cost => Err(Violation::WrongCost { stated: plan.cost, actual }),
        None => Ok(()),
    }
}
