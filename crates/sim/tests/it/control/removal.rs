//! Removals that heed no budget.

use tenon_control::cloud::CloudEvent;
use tenon_control::protocol::{Change, Input};

use super::*;

fn names(world: &World) -> Vec<Name> {
    world.nodes().iter().map(|node| node.meta.name.clone()).collect()
}

#[test]
fn a_claim_expires_at_its_deadline_and_its_pods_move() {
    let pool = pool_with("general", |pool| pool.template.spec.expire_after = Lifetime::Limited(mins(60)));
    let mut world = running(cluster(pool), deployment("web", 2, shape(500)));
    let created = world.claims()[0].meta.created.unwrap();
    assert!(world.run_until(mins(90), |world| world.claims()[0].meta.is_deleting()));
    assert_eq!(world.now().duration_since(created).as_secs(), 3600);
    world.run_for(mins(2));
    assert_eq!((waiting(&world), launches(&world), world.nodes().len()), (0, 2, 1));
}

#[test]
fn a_node_that_the_provider_could_not_terminate_is_neither_expired_nor_consolidated() {
    const MARK: &str = "kwok.x-k8s.io/node";
    let pool = pool_with("general", |pool| pool.template.spec.expire_after = Lifetime::Limited(mins(30)));
    for (is_foreign, nodes_left) in [(false, 0), (true, 1)] {
        let world = cluster_with([pool.clone()], |config| config.settings.launch_mark = Some(MARK));
        let mut world = running(world, deployment("web", 1, shape(500)));
        if is_foreign {
            let mut claim = NodeClaim::clone(&world.claims()[0]);
            claim.meta.annotations.remove(MARK);
            world.apply(Object::NodeClaim(Arc::new(claim)));
        }
        world.apply_workload(deployment("web", 0, shape(500)));
        world.run_for(mins(50));
        assert_eq!(world.nodes().iter().filter(|node| node.taints.is_empty()).count(), nodes_left);
        assert_eq!((world.nodes().len(), events(&world, "InstanceNotOwned").len()), (nodes_left, nodes_left));
    }
}

#[test]
fn an_interrupted_spot_node_is_replaced_from_another_offering() {
    let mut spot = instance_type("small", 2, 0.10);
    spot.offerings = vec![offering("a", CapacityType::Spot, 0.03), offering("b", CapacityType::Spot, 0.04)];
    let world = cluster_with([general()], |config| config.catalog = Arc::new(Catalog::new([spot])));
    let mut world = running(world, deployment("web", 2, shape(500)));
    let provider_id = world.nodes()[0].provider_id.clone().unwrap();
    for _ in 0..2 {
        world.announce(CloudEvent::Interruption { provider_id: provider_id.clone() });
        world.run_for(secs(30));
    }
    assert_eq!((waiting(&world), launches(&world), world.nodes().len()), (0, 2, 1));
    assert_eq!(world.nodes()[0].meta.labels.get(keys::ZONE), Some("b"));
}

#[test]
fn a_claim_whose_instance_is_gone_is_collected_only_once_its_node_is_unready() {
    let mut world = running(cluster(general()), deployment("web", 1, shape(500)));
    let lost = names(&world).remove(0);
    answer_cloud(&mut world, |request| match request {
        CloudRequest::Find { .. } => Some(CloudReply::Gone),
        CloudRequest::List => Some(CloudReply::Listed(Vec::new())),
        _ => None,
    });
    world.run_for(mins(60));
    assert!(names(&world).contains(&lost));
    lose_contact(&mut world, &lost);
    world.run_for(mins(4));
    assert!(!names(&world).contains(&lost));
    assert_eq!((waiting(&world), world.ledger().evictions), (0, 0), "a node with no instance is not drained");
}

#[test]
fn a_claim_follows_a_node_that_was_removed_by_force() {
    let mut world = running(cluster(general()), deployment("web", 1, shape(500)));
    let name = names(&world).remove(0);
    edit_node(&mut world, &name, |node| node.meta.finalizers.clear());
    world.delete(Kind::Node, &ObjectKey::cluster_scoped(name));
    world.run_for(mins(2));
    assert_eq!((waiting(&world), world.claims().len()), (0, 1));
}

#[test]
fn a_stray_instance_is_terminated_unless_its_node_registered_or_the_claims_cannot_be_listed() {
    for (is_registered, are_claims_listed, expected) in
        [(false, true, true), (true, true, false), (false, false, false)]
    {
        let mut world = cluster(general());
        if !are_claims_listed {
            world.corrupt_inputs(|input| {
                if matches!(input, Input::Watch(Change::ListDone(Kind::NodeClaim))) {
                    *input = Input::Wake;
                }
            });
            world.restart();
        }
        world.run_for(mins(10));
        // As on kOps, it has none of Karpenter's labels.
        let mut stray = node("stray", "a", 2);
        stray.provider_id = Some("stray".into());
        stray.taints.extend((!is_registered).then(|| Taint::new(keys::UNREGISTERED_TAINT, "", TaintEffect::NoExecute)));
        world.apply(Object::Node(Arc::new(stray)));
        let is_terminated = Rc::new(Cell::new(false));
        let seen = is_terminated.clone();
        world.intercept_cloud(move |request| {
            seen.set(seen.get() || matches!(request, CloudRequest::Terminate { .. }));
            matches!(request, CloudRequest::List).then(|| CloudReply::Listed(vec!["stray".into()]))
        });
        world.announce(CloudEvent::StrayInstance);
        world.run_for(mins(15));
        assert_eq!(is_terminated.get(), expected, "registered: {is_registered}, listed: {are_claims_listed}");
    }
}

#[test]
fn an_instance_whose_claim_was_removed_by_force_is_terminated() {
    let mut world = cluster(general());
    world.apply(Object::NodeClass(Arc::new(NodeClass { registration_delay: mins(60), ..class() })));
    world.apply_workload(deployment("web", 1, shape(500)));
    world.run_for(mins(3));
    world.scale(WorkloadKind::Deployment, &key("web"), 0);
    let mut claim = NodeClaim::clone(&world.claims()[0]);
    claim.meta.finalizers.clear();
    world.apply(Object::NodeClaim(Arc::new(claim.clone())));
    world.delete(Kind::NodeClaim, &claim.meta.key());
    world.run_for(mins(5));
    assert_eq!(world.cloud().instances().count(), 1);
    world.run_for(mins(5));
    assert_eq!(world.cloud().instances().count(), 0);
}

#[test]
fn repair_replaces_one_node_of_three_but_not_two_and_only_behind_its_gate() {
    for (gate, unhealthy, repaired) in [(true, 1, 1), (true, 2, 0), (false, 1, 0)] {
        let world = cluster_with([general()], |config| config.settings.gates.node_repair = gate);
        let mut world = running(world, deployment("web", 3, shape(8000)));
        let before = names(&world);
        before.iter().take(unhealthy).for_each(|name| lose_contact(&mut world, name));
        world.run_for(mins(9));
        assert_eq!(names(&world), before);
        world.run_for(mins(4));
        assert_eq!(before.iter().filter(|name| !names(&world).contains(name)).count(), repaired);
        assert_eq!(events(&world, "NodeRepairBlocked").is_empty(), unhealthy == 1);
    }
}

#[test]
fn the_deadline_of_a_repair_that_was_called_off_is_removed() {
    const DEADLINE: &str = "karpenter.sh/nodeclaim-termination-timestamp";
    let mut world = running(cluster(general()), deployment("web", 1, shape(500)));
    let mut claim = NodeClaim::clone(&world.claims()[0]);
    claim.meta.annotations.insert(DEADLINE, world.now().to_string());
    world.apply(Object::NodeClaim(Arc::new(claim)));
    world.restart();
    world.run_for(mins(1));
    assert!(!world.claims()[0].meta.annotations.contains(DEADLINE));
}

#[test]
fn an_unregistered_claim_whose_instance_is_gone_is_left_to_its_timeout() {
    let mut world = cluster(general());
    world.apply(Object::NodeClass(Arc::new(NodeClass { registration_delay: mins(60), ..class() })));
    answer_cloud(&mut world, |request| matches!(request, CloudRequest::Find { .. }).then_some(CloudReply::Gone));
    world.apply_workload(deployment("web", 1, shape(500)));
    world.run_for(mins(1));
    let uid = world.claims()[0].meta.uid.clone();
    let has_left = |world: &World| world.claims().iter().all(|claim| claim.meta.uid != uid || claim.meta.is_deleting());
    assert!(!world.run_until(mins(13), has_left));
    assert!(world.run_until(mins(2), has_left));
}
