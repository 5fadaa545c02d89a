//! Moving a lone replica by a rollout.

use super::*;

fn surging(name: &str, shape: PodShape) -> Workload {
    let mut workload = deployment(name, 1, shape);
    workload.template.annotations.insert("tenon.dev/surge", "true");
    workload
}

fn on_large(workload: Workload) -> World {
    running(cluster(of_types(&["large"])), workload)
}

fn throttle_surges(world: &mut World) -> Rc<Cell<bool>> {
    fail_writes(world, |write| matches!(write, Write::Surge { .. }).then(|| WriteError::Throttled("busy".into())))
}

#[test]
fn a_surge_keeps_a_lone_replica_ready_throughout() {
    let mut world = on_large(surging("web", shape(1000)));
    guard(&mut world, pod_budget("web", 0));
    consolidate(&mut world, |_| {});
    let is_down = |world: &World| !world.pods().iter().any(|pod| pod.is_active() && pod.status.ready == Some(true));
    assert!(!world.run_until(mins(5), is_down));
    assert_eq!((instance_types(&world), launches(&world), world.pods().len()), (vec!["small".into()], 2, 1));
}

#[test]
fn a_refused_surge_falls_back_to_eviction() {
    let mut world = on_large(surging("web", shape(1000)));
    fail_writes(&mut world, |write| {
        matches!(write, Write::Surge { .. }).then(|| WriteError::Refused("forbidden".into()))
    });
    consolidate(&mut world, |_| {});
    world.run_for(mins(5));
    assert_eq!(
        (instance_types(&world), launches(&world), events(&world, "SurgeRefused").len()),
        (vec!["small".into()], 2, 1)
    );
}

#[test]
fn a_deployment_that_cannot_add_a_pod_first_is_not_rolled_out() {
    for (rollout, access, why) in [
        (Rollout::RemovesFirst, VolumeAccess::ManyNodes, "RollingUpdate"),
        (Rollout::Paused, VolumeAccess::ManyNodes, "paused"),
        (Rollout::AddsFirst, VolumeAccess::OneNode, "two nodes"),
    ] {
        let mut world = cluster(of_types(&["large"]));
        world.apply(Object::StorageClass(Arc::new(storage_class("disk"))));
        world.apply(Object::VolumeClaim(Arc::new(VolumeClaim { access, ..volume_claim("data", "disk") })));
        let mut web = surging("web", shape(1000));
        (web.pacing.rollout, web.template.volume_claims) = (rollout, vec!["data".into()]);
        world = running(world, web);
        consolidate(&mut world, |_| {});
        world.run_for(mins(5));
        assert!(events(&world, "SurgeRefused")[0].contains(why) && events(&world, "Surging").is_empty());
        assert_eq!((instance_types(&world), world.ledger().evictions), (vec!["small".into()], 1));
    }
}

#[test]
fn a_pod_that_tolerates_every_taint_is_not_rolled_out() {
    let tolerations = vec![Toleration { key: None, value: None, effect: None }];
    let mut world = on_large(surging("web", PodShape { tolerations, ..shape(1000) }));
    consolidate(&mut world, |_| {});
    world.run_for(mins(5));
    assert!(events(&world, "SurgeRefused")[0].contains("tolerates") && events(&world, "Surging").is_empty());
}

#[test]
fn a_rollout_that_stalls_keeps_its_node_and_buys_no_more_replacements() {
    let node_selector = labels(&[(keys::ZONE, "a")]);
    let alone = PodShape { node_selector, anti_affinity: vec![affinity_term(keys::ZONE, "web")], ..shape(1000) };
    let mut world = on_large(surging("web", alone));
    // Only the successor has the rule, so nothing foretells the stall.
    edit_pod(&mut world, "web", |pod| Arc::make_mut(&mut pod.shape).anti_affinity.clear());
    consolidate(&mut world, |_| {});
    world.run_for(mins(120));
    world.restart();
    world.run_for(mins(120));
    assert_eq!((instance_types(&world), launches(&world)), (vec!["large".into()], 2));
    assert!(is_untouched(&world) && events(&world, "DisruptionBlocked").iter().any(|why| why.contains("rollout")));

    let old = world.pods().into_iter().find(|pod| pod.node.is_some()).unwrap();
    world.delete(Kind::Pod, &old.meta.key());
    world.run_for(mins(5));
    assert!(events(&world, "SurgeRefused")[0].contains("anti-affinity"));
    assert_eq!((instance_types(&world), waiting(&world)), (vec!["small".into()], 0));
}

#[test]
fn surges_keep_to_a_budget_that_has_tightened() {
    for is_retried in [false, true] {
        let mut world = cluster(of_types(&["small"]));
        for app in ["a", "b", "c"] {
            world = running(world, surging(app, shape(2000)));
        }
        let is_throttled = throttle_surges(&mut world);
        edit_pool(&mut world, |pool| pool.disruption.budgets = vec![budget("3", &[])]);
        drift(&mut world);
        world.run_for(if is_retried { mins(2) } else { secs(10) });
        assert_eq!(disrupted(&world), 3);
        edit_pool(&mut world, |pool| pool.disruption.budgets = vec![budget("1", &[])]);
        world.run_for(secs(1));
        is_throttled.set(false);
        let ahead = |world: &World| {
            let gone = world
                .writes()
                .iter()
                .filter(|(_, write)| matches!(write, Write::Delete { target, .. } if target.kind == Kind::NodeClaim));
            events(world, "Surging").len().saturating_sub(gone.count())
        };
        assert_eq!(peak(&mut world, mins(10), ahead), 1);
        assert_eq!((events(&world, "Surging").len(), world.nodes().len(), disrupted(&world)), (3, 3, 0));
    }
}

#[test]
fn a_surge_that_is_being_retried_ends_with_its_move() {
    let mut world = on_large(surging("web", shape(1000)));
    let is_throttled = throttle_surges(&mut world);
    consolidate(&mut world, |_| {});
    world.run_for(mins(2));
    assert_eq!(disrupted(&world), 1);
    edit_pool(&mut world, |pool| pool.disruption.budgets = vec![budget("0", &[])]);
    world.run_for(secs(1));
    is_throttled.set(false);
    world.run_for(mins(5));
    assert!(is_untouched(&world) && events(&world, "Surging").is_empty());
}
