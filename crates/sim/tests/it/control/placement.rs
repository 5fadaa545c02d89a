use tenon_control::Placement;

use super::*;

fn reserved(world: &World) -> usize {
    world.nodes().iter().filter(|node| has_taint(node, keys::RESERVED_TAINT)).count()
}

fn tolerations(world: &World) -> usize {
    world.writes().iter().filter(|(_, write)| matches!(write, Write::Tolerate { .. })).count()
}

fn booting(workload: Workload) -> World {
    let mut world = cluster(general());
    world.apply_workload(workload);
    world.run_for(secs(20));
    world
}

#[test]
fn reserving_makes_the_scheduler_follow_a_tight_plan() {
    for (seed, boot) in [(1, 0), (2, 45), (3, 200)] {
        let mut world = cluster_with([general()], |config| (config.seed, config.timings.boot) = (seed, secs(boot)));
        apply_mixed_workloads(&mut world);
        world.run_for(secs(2));
        let planned = launches(&world);
        world.run_for(secs(boot + 10));
        assert_eq!((waiting(&world), launches(&world), reserved(&world)), (0, planned, 0), "boot of {boot}s");
        assert!(tolerations(&world) <= world.pods().len());
    }
}

#[test]
fn pods_get_their_tolerations_while_the_node_boots() {
    let world = booting(deployment("web", 4, shape(500)));
    let claim = world.claims()[0].meta.name.clone();
    assert!(world.nodes()[0].taints.contains(&Taint::new(
        keys::RESERVED_TAINT,
        claim.clone(),
        TaintEffect::NoSchedule
    )));
    assert!(world.pods().iter().all(|pod| *pod.reserved_for == [claim.clone()]));
}

#[test]
fn a_daemon_set_that_tolerates_nothing_finds_its_room_on_every_node() {
    let mut world = cluster(general());
    world.apply(Object::DaemonSet(Arc::new(daemon_set("agent", shape(500)))));
    apply_mixed_workloads(&mut world);
    world.run_for(secs(15));
    // These wait for a later node, and would fit in the room that the first nodes keep for the DaemonSet.
    world.apply_workload(deployment("late", 12, shape(500)));
    world.run_for(mins(3));
    assert_eq!(waiting(&world), 0);
    assert_eq!(world.pods().iter().filter(|pod| pod.is_daemon()).count(), world.nodes().len());
}

#[test]
fn a_node_that_may_need_such_a_daemon_set_first_is_not_reserved() {
    let startup = Taint::new("cni", "", TaintEffect::NoSchedule);
    let tolerating = |key: &str| vec![Toleration { key: Some(key.into()), ..Toleration::default() }];
    for (startup_taints, tolerations, expected) in [
        (vec![startup.clone()], tolerating("cni"), 0),
        (vec![], tolerating("node.kubernetes.io/not-ready"), 0),
        (vec![startup], vec![Toleration::default()], 1),
        (vec![], vec![], 1),
    ] {
        let mut world = cluster(pool_with("general", |pool| pool.template.spec.startup_taints = startup_taints));
        world.apply(Object::DaemonSet(Arc::new(daemon_set("agent", PodShape { tolerations, ..shape(100) }))));
        world.apply_workload(deployment("web", 1, shape(500)));
        world.run_for(secs(20));
        assert_eq!((launches(&world), reserved(&world)), (1, expected));
    }
}

#[test]
fn a_reservation_ends_within_thirty_seconds_of_ready_even_across_a_restart() {
    let mut world = cluster(general());
    fail_writes(&mut world, |write| {
        matches!(write, Write::Tolerate { .. }).then(|| WriteError::Throttled("busy".into()))
    });
    world.apply_workload(deployment("web", 4, shape(500)));
    assert!(world.run_until(mins(2), |world| world.nodes().iter().any(|node| node.is_ready())));
    world.run_for(secs(15));
    world.restart();
    world.run_for(secs(10));
    assert_eq!(reserved(&world), 1);
    world.run_for(secs(5));
    assert_eq!(reserved(&world), 0);
    world.run_for(mins(1));
    assert_eq!((waiting(&world), launches(&world)), (0, 1));
}

#[test]
fn shutting_down_lifts_every_reservation() {
    let mut world = booting(deployment("web", 20, shape(1000)));
    assert_eq!(reserved(&world), 3);
    world.shut_down();
    assert!(world.run_until(secs(1), |world| world.control().unwrap().is_stopped()));
    assert_eq!(reserved(&world), 0);
}

#[test]
fn a_pod_that_goes_away_hands_its_seat_to_one_of_its_shape() {
    let mut world = booting(deployment("web", 4, shape(500)));
    world.delete(Kind::Pod, &world.pods()[0].meta.key());
    world.run_for(secs(5));
    assert!(world.pods().iter().all(|pod| pod.reserved_for.len() == 1));
    assert_eq!((world.pods().len(), launches(&world)), (4, 1));
}

#[test]
fn a_node_whose_pods_all_went_away_is_opened() {
    let mut world = booting(deployment("web", 4, shape(500)));
    world.scale(WorkloadKind::Deployment, &key("web"), 0);
    world.run_for(secs(2));
    assert_eq!(reserved(&world), 0);
}

#[test]
fn pods_that_bind_on_another_open_node_hold_nothing_up() {
    for zone in ZONES {
        let mut world = cluster(general());
        apply_mixed_workloads(&mut world);
        world.run_for(secs(10));
        let planned = world.claims().len();
        world.apply(Object::Node(Arc::new(node("spare", zone, 4))));
        world.run_for(secs(45));
        assert_eq!((waiting(&world), world.claims().len(), reserved(&world)), (0, planned, 0), "zone {zone}");
    }
}

#[test]
fn a_refused_patch_turns_reserving_off_and_is_reported_once() {
    let mut world = cluster(general());
    fail_writes(&mut world, |write| {
        matches!(write, Write::Tolerate { .. }).then(|| WriteError::Refused("forbidden".into()))
    });
    for name in ["first", "second"] {
        world.apply_workload(deployment(name, 10, shape(1000)));
        world.run_for(secs(20));
        assert_eq!(reserved(&world), 0);
    }
    world.run_for(mins(2));
    assert_eq!(waiting(&world), 0);
    assert_eq!(world.notices().iter().filter(|(_, notice)| notice.message.contains("no longer reserved")).count(), 1);
}

#[test]
fn reserving_resumes_after_a_refusal_that_passes() {
    let mut world = cluster(general());
    fail_writes(&mut world, |write| {
        matches!(write, Write::Tolerate { .. }).then(|| WriteError::Refused("forbidden".into()))
    });
    world.apply_workload(deployment("first", 10, shape(1000)));
    world.run_for(mins(3));
    assert_eq!(tolerations(&world), 0);
    fail_writes(&mut world, |_| None);
    world.apply_workload(deployment("second", 40, shape(1000)));
    world.run_for(mins(3));
    assert!(tolerations(&world) > 0);
}

#[test]
fn placement_off_writes_nothing_to_pods_and_still_runs_them_all() {
    let mut world = cluster_with([general()], |config| config.settings.placement = Placement::Off);
    apply_mixed_workloads(&mut world);
    assert!(!world.run_until(mins(5), |world| reserved(world) > 0));
    assert_eq!((waiting(&world), tolerations(&world)), (0, 0));
}
