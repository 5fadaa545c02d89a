//! Voluntary disruption.

mod blockers;
mod consolidation;
mod drift;
mod execution;
mod overview;
mod rollback;
mod shadow;
mod surge;
mod telemetry;

use super::*;

const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";

fn budget(nodes: &str, reasons: &[&str]) -> Budget {
    Budget { nodes: nodes.into(), reasons: reasons.iter().map(|&reason| reason.into()).collect(), ..Budget::default() }
}

fn of_types(types: &[&str]) -> NodePool {
    pool_with("general", |pool| pool.template.spec.requirements.push(one_of(keys::INSTANCE_TYPE, types)))
}

fn edit_pool(world: &mut World, edit: impl FnOnce(&mut NodePool)) {
    let mut pool = NodePool::clone(&world.pools()[0]);
    edit(&mut pool);
    world.apply(Object::NodePool(Arc::new(pool)));
}

/// Switches consolidation on, for any instance type.
fn consolidate(world: &mut World, edit: impl FnOnce(&mut NodePool)) {
    edit_pool(world, |pool| {
        pool.template.spec.requirements.retain(|requirement| *requirement.key != *keys::INSTANCE_TYPE);
        pool.disruption.consolidate_after = Lifetime::Limited(SignedDuration::ZERO);
        edit(pool);
    });
}

fn drift(world: &mut World) {
    edit_pool(world, |pool| pool.template.labels.insert("revision", "2"));
}

fn scale(world: &mut World, app: &str, replicas: u32) {
    assert!(world.scale(WorkloadKind::Deployment, &key(app), replicas));
}

/// Small nodes, each filled by one pod of `web`.
fn small_nodes(count: u32) -> World {
    running(cluster(of_types(&["small"])), deployment("web", count, shape(2000)))
}

/// A large node whose one pod of `web` would fit on a small one.
fn oversized() -> World {
    running(cluster(of_types(&["large"])), deployment("web", 1, shape(1000)))
}

fn edit_pod(world: &mut World, app: &str, edit: impl FnOnce(&mut Pod)) {
    let mut pod = Pod::clone(world.pods().iter().find(|pod| pod.meta.labels.get("app") == Some(app)).unwrap());
    edit(&mut pod);
    world.apply(Object::Pod(Arc::new(pod)));
}

fn protect(world: &mut World, app: &str, value: &str) {
    edit_pod(world, app, |pod| pod.meta.annotations.insert(DO_NOT_DISRUPT, value));
}

fn guard(world: &mut World, budget: PodDisruptionBudget) {
    world.apply(Object::PodDisruptionBudget(Arc::new(budget)));
}

fn tainted(world: &World, key: &str) -> usize {
    world.nodes().iter().filter(|node| has_taint(node, key)).count()
}

fn disrupted(world: &World) -> usize {
    tainted(world, keys::DISRUPTED_TAINT)
}

/// Runs on, and returns the most that `measure` ever gave.
fn peak(world: &mut World, duration: SignedDuration, measure: impl Fn(&World) -> usize) -> usize {
    let mut most = 0;
    world.run_until(duration, |world| {
        most = most.max(measure(world));
        false
    });
    most
}

/// The reason of each command so far.
fn reasons(world: &World) -> Vec<String> {
    let fields = world
        .notices()
        .iter()
        .filter(|(_, notice)| notice.message == "disrupting node(s)")
        .flat_map(|(_, notice)| &notice.fields);
    fields.filter(|(name, _)| *name == "reason").map(|(_, reason)| reason.clone()).collect()
}

fn is_replacing(world: &World) -> bool {
    disrupted(world) > 0 && world.claims().iter().any(|claim| claim.is_launched() && !claim.is_initialized())
}

fn is_untouched(world: &World) -> bool {
    let has_reason = world.claims().iter().any(|claim| claim.status.conditions.get("DisruptionReason").is_some());
    disrupted(world) == 0 && !has_reason && world.ledger().evictions == 0
}

fn replacing() -> World {
    let mut world = oversized();
    consolidate(&mut world, |_| {});
    assert!(world.run_until(mins(1), is_replacing));
    world
}
