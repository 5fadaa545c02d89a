//! The world's models of Kubernetes' own controllers.

use std::sync::Arc;

use tenon_model::keys::RUN_TIME;
use tenon_model::*;
use tenon_sim::World;

use crate::fixtures::*;

fn phases(world: &World) -> Vec<PodPhase> {
    world.pods().iter().map(|pod| pod.status.phase).collect()
}

fn job(kind: WorkloadKind, run_time: &str, pacing: Pacing) -> Workload {
    let mut job = Workload { kind, pacing, ..deployment("job", 2, shape(100)) };
    job.template.annotations.insert(RUN_TIME, run_time);
    job
}

#[test]
fn pods_wait_for_a_node_to_boot() {
    let taints = vec![Taint::new("node.kubernetes.io/not-ready", "", TaintEffect::NoSchedule)];
    let mut world = world_of([Node { conditions: Conditions::default(), taints, ..node("n", "a", 4) }]);
    world.apply_workload(deployment("web", 1, shape(100)));
    world.run_for(secs(44));
    assert!(world.pods()[0].is_provisionable());
    world.run_for(secs(3));
    assert_eq!(phases(&world), [PodPhase::Running]);
    assert_eq!(world.ledger().waits[0].as_secs(), 46);
}

#[test]
fn a_deleted_pod_keeps_its_room_until_it_has_stopped() {
    let mut world = world_of([node("n", "a", 1)]);
    world.apply_workload(deployment("web", 1, shape(1000)));
    world.run_for(secs(10));
    world.delete(Kind::Pod, &world.pods()[0].meta.key());
    world.run_for(secs(4));
    assert_eq!((world.pods().len(), whereabouts(&world, "web")), (2, "-".into()));
    world.run_for(secs(2));
    assert_eq!((world.pods().len(), whereabouts(&world, "web")), (1, "n".into()));
}

#[test]
fn scaling_down_gives_up_pending_pods_and_then_crowded_ones() {
    let mut world = world_of([node("big", "a", 3), node("small", "a", 1)]);
    world.apply_workload(deployment("web", 6, shape(1000)));
    world.run_for(secs(10));
    assert_eq!(whereabouts(&world, "web"), "- - big big big small");
    world.scale(WorkloadKind::Deployment, &key("web"), 2);
    world.run_for(secs(10));
    assert_eq!(whereabouts(&world, "web"), "big small");
}

#[test]
fn a_finalizer_holds_an_object_and_its_dependents_go_with_it() {
    let mut held = node("n", "a", 1);
    held.meta.finalizers.push("hold".into());
    let mut world = world_of([held.clone()]);
    let owner = Owner { kind: "Node".into(), uid: world.nodes()[0].meta.uid.clone(), ..Owner::default() };
    let meta = Meta { owners: [owner].into(), ..Meta::named("", "n") };
    world.apply(Object::CsiNode(Arc::new(CsiNode { meta, ..CsiNode::default() })));
    let left = |world: &World| world.snapshot(&[Kind::Node, Kind::CsiNode]).objects().count();

    world.delete(Kind::Node, &held.meta.key());
    assert_eq!((world.nodes()[0].meta.is_deleting(), left(&world)), (true, 2));
    held.meta.finalizers.clear();
    world.apply(Object::Node(Arc::new(held)));
    assert_eq!(left(&world), 0);
}

#[test]
fn a_daemon_set_follows_taints_and_nodes() {
    let tainted = Node { taints: vec![Taint::new("t", "", TaintEffect::NoSchedule)], ..node("m", "a", 1) };
    let mut world = world_of([tainted, node("n", "a", 1)]);
    world.apply(Object::DaemonSet(Arc::new(daemon_set("logs", shape(100)))));
    world.run_for(secs(5));
    assert_eq!(whereabouts(&world, "logs"), "n");
    world.apply(Object::Node(Arc::new(node("m", "a", 1))));
    world.delete(Kind::Node, &ObjectKey::cluster_scoped("n"));
    world.run_for(secs(5));
    assert_eq!(whereabouts(&world, "logs"), "m");
}

#[test]
fn an_ordered_stateful_set_waits_for_each_pod() {
    for (ordered, expected) in [(true, "- n"), (false, "- - n")] {
        let mut world = world_of([node("n", "a", 1)]);
        let pacing = Pacing { ordered, ..Pacing::default() };
        world.apply_workload(Workload { kind: WorkloadKind::StatefulSet, pacing, ..deployment("db", 3, shape(1000)) });
        world.run_for(secs(60));
        assert_eq!(whereabouts(&world, "db"), expected);
    }
}

#[test]
fn a_job_runs_its_completions_a_few_at_a_time() {
    let mut world = world_of([node("n", "a", 1)]);
    world.apply_workload(job(WorkloadKind::Job, "1m", Pacing { completions: Some(3), ..Pacing::default() }));
    world.run_for(secs(30));
    assert_eq!(phases(&world), [PodPhase::Running; 2]);
    world.run_for(secs(600));
    assert_eq!(phases(&world), [PodPhase::Succeeded; 3]);
}

#[test]
fn a_cron_job_follows_its_schedule_and_concurrency_policy() {
    for (concurrency, started, running) in
        [(Concurrency::Allow, 6, 4), (Concurrency::Forbid, 4, 2), (Concurrency::Replace, 6, 2)]
    {
        let mut world = world_of([node("n", "a", 1)]);
        let pacing = Pacing { schedule: Some("*/10 * * * *".into()), concurrency, ..Pacing::default() };
        world.apply_workload(job(WorkloadKind::CronJob, "15m", pacing));
        world.run_for(secs(31 * 60));
        assert_eq!((world.ledger().waits.len(), world.pods().len()), (started, running), "{concurrency:?}");
    }
}

#[test]
fn a_stateful_pod_returns_to_the_zone_of_its_volume() {
    let mut world = world_of([node("first", "a", 1)]);
    world.apply(Object::StorageClass(Arc::new(storage_class("disk"))));
    let mut set = Workload { kind: WorkloadKind::StatefulSet, ..deployment("db", 1, shape(100)) };
    set.template.claim_templates.push(ClaimTemplate {
        name: "data".into(),
        class: Some("disk".into()),
        ephemeral: false,
    });
    world.apply_workload(set);
    world.run_for(secs(10));
    world.apply(Object::Node(Arc::new(node("roomy", "b", 8))));
    world.delete(Kind::Node, &ObjectKey::cluster_scoped("first"));
    world.run_for(secs(10));
    assert_eq!(whereabouts(&world, "db"), "-");
    world.apply(Object::Node(Arc::new(node("second", "a", 1))));
    world.run_for(secs(10));
    assert_eq!((&*world.pods()[0].meta.name, whereabouts(&world, "db")), ("db-0", "second".into()));
}
