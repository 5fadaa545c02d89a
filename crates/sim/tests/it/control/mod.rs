//! The real controllers, in the simulated cluster.

mod capacity;
mod disruption;
mod faults;
mod kaito_claims;
mod launch;
mod placement;
mod pools;
mod provisioning;
mod removal;
mod termination;

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use tenon_control::cloud::{CloudReply, CloudRequest};
use tenon_control::protocol::{Write, WriteError};
use tenon_model::*;
use tenon_sim::{World, WorldConfig};

use crate::fixtures::*;

fn pool_with(name: &str, edit: impl FnOnce(&mut NodePool)) -> NodePool {
    let mut pool = NodePool { meta: Meta::named("", name), ..NodePool::default() };
    pool.template.spec.class = class_ref();
    edit(&mut pool);
    pool
}

fn general() -> NodePool {
    pool_with("general", |_| {})
}

fn cluster_with(pools: impl IntoIterator<Item = NodePool>, configure: impl FnOnce(&mut WorldConfig)) -> World {
    let mut config = WorldConfig::new(catalog());
    configure(&mut config);
    let mut world = World::new(config);
    world.apply(Object::NodeClass(Arc::new(class())));
    pools.into_iter().for_each(|pool| world.apply(Object::NodePool(Arc::new(pool))));
    world
}

fn cluster(pool: NodePool) -> World {
    cluster_with([pool], |_| {})
}

/// With the workload running on nodes that Tenon launched for it.
fn running(mut world: World, workload: Workload) -> World {
    world.apply_workload(workload);
    world.run_for(mins(2));
    assert_eq!(waiting(&world), 0);
    world
}

fn waiting(world: &World) -> usize {
    world.pods().iter().filter(|pod| pod.is_active() && pod.status.phase != PodPhase::Running).count()
}

fn launches(world: &World) -> usize {
    world.ledger().leases.len()
}

fn instance_types(world: &World) -> Vec<String> {
    let nodes = world.nodes();
    let mut types: Vec<_> = nodes.iter().filter_map(|node| node.meta.labels.get(keys::INSTANCE_TYPE)).collect();
    types.sort_unstable();
    types.into_iter().map(String::from).collect()
}

/// As `STATUS/REASON`.
fn condition(conditions: &Conditions, kind: &str) -> String {
    conditions.get(kind).map_or("absent".into(), |found| format!("{}/{}", found.status.as_str(), found.reason))
}

fn first_claim_is(world: &World, kind: &str) -> String {
    condition(&world.claims()[0].status.conditions, kind)
}

fn events(world: &World, reason: &str) -> Vec<String> {
    let notices = world.notices().iter().filter(|(_, notice)| notice.event == Some(reason));
    notices.map(|(_, notice)| notice.message.clone()).collect()
}

fn edit_node(world: &mut World, name: &str, edit: impl FnOnce(&mut Node)) {
    let mut node = Node::clone(world.nodes().iter().find(|node| *node.meta.name == *name).unwrap());
    edit(&mut node);
    world.apply(Object::Node(Arc::new(node)));
}

fn lose_contact(world: &mut World, name: &str) {
    let now = world.now();
    edit_node(world, name, |node| {
        let ready = node.conditions.0.iter_mut().find(|condition| &*condition.kind == "Ready").unwrap();
        (ready.status, ready.since) = (ConditionStatus::Unknown, Some(now));
    });
}

/// Fails the writes that `fail` picks, until the returned switch is set to false.
fn fail_writes(world: &mut World, fail: impl Fn(&Write) -> Option<WriteError> + 'static) -> Rc<Cell<bool>> {
    let switch = Rc::new(Cell::new(true));
    let is_on = switch.clone();
    world.intercept(move |write| fail(write).filter(|_| is_on.get()));
    switch
}

/// Answers the requests that `answer` picks in the cloud's place, until the returned switch is set to false.
fn answer_cloud(world: &mut World, answer: impl Fn(&CloudRequest) -> Option<CloudReply> + 'static) -> Rc<Cell<bool>> {
    let switch = Rc::new(Cell::new(true));
    let is_on = switch.clone();
    world.intercept_cloud(move |request| answer(request).filter(|_| is_on.get()));
    switch
}

/// Sizes that pack tightly, so that pods which stray need another node.
fn apply_mixed_workloads(world: &mut World) {
    world.apply_workload(deployment("big", 6, shape(3000)));
    world.apply_workload(deployment("mid", 6, shape(1500)));
    world.apply_workload(deployment("web", 12, PodShape { spread: vec![spread(keys::ZONE, "web")], ..shape(500) }));
    world.apply_workload(deployment("tiny", 20, shape(250)));
}
