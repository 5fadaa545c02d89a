use tenon_control::cloud::CloudError;

use super::*;

fn failure(request: &CloudRequest) -> Option<CloudReply> {
    let error = CloudError::Other { reason: "Unauthorized".into(), message: "x".repeat(400) };
    matches!(request, CloudRequest::Launch { .. }).then_some(CloudReply::Failed(error))
}

fn sold_out(request: &CloudRequest, pool: &str) -> Option<CloudReply> {
    let is_for_pool = matches!(request, CloudRequest::Launch { claim, .. } if claim.pool() == Some(pool));
    is_for_pool.then(|| CloudReply::Failed(CloudError::InsufficientCapacity("sold out".into())))
}

fn claims_created(world: &World) -> usize {
    world.writes().iter().filter(|(_, write)| matches!(write, Write::CreateClaim(_))).count()
}

fn with_one_pod(mut world: World) -> World {
    world.apply_workload(deployment("web", 1, shape(500)));
    world.run_for(secs(10));
    world
}

fn never_registering() -> World {
    let mut world = cluster(general());
    world.apply(Object::NodeClass(Arc::new(NodeClass { registration_delay: mins(600), ..class() })));
    with_one_pod(world)
}

#[test]
fn initialization_names_what_it_waits_for_and_a_startup_taint_is_never_added_again() {
    let pool = pool_with("general", |pool| {
        pool.template.spec.startup_taints.push(Taint::new("cni", "", TaintEffect::NoSchedule))
    });
    let mut world = cluster(pool);
    world.apply(Object::NodeClass(Arc::new(NodeClass { registration_delay: secs(10), ..class() })));
    world.apply_workload(deployment("web", 1, shape(500)));
    let mut seen = Vec::new();
    world.run_until(mins(2), |world| {
        seen.extend(world.claims().first().map(|claim| condition(&claim.status.conditions, "Initialized")));
        false
    });
    seen.dedup();
    let reasons =
        ["absent", "Unknown/NodeNotFound", "Unknown/NodeNotReady", "Unknown/StartupTaintsExist", "True/Initialized"];
    assert_eq!(seen, reasons);
    world.restart();
    world.run_for(mins(1));
    assert!(world.nodes()[0].taints.is_empty());
}

#[test]
fn a_requested_gpu_that_is_not_allocatable_holds_initialization_and_buys_no_second_node() {
    const GPU: &str = "nvidia.com/gpu";
    let mut gpu_type = instance_type("gpu", 4, 1.0);
    gpu_type.capacity.set(GPU, 1);
    gpu_type.allocatable.set(GPU, 1);
    let mut world = cluster_with([general()], |config| config.catalog = Arc::new(Catalog::new([gpu_type])));
    let mut trainer = shape(500);
    trainer.requests.set(GPU, 1);
    world.apply_workload(deployment("trainer", 1, trainer));
    world.run_for(secs(10));
    let name = world.nodes()[0].meta.name.clone();
    edit_node(&mut world, &name, |node| node.allocatable.set(GPU, 0));
    world.run_for(mins(20));
    assert_eq!((first_claim_is(&world, "Initialized"), launches(&world)), ("Unknown/ResourceNotRegistered".into(), 1));
    world.run_for(mins(15));
    assert_eq!((waiting(&world), launches(&world), world.nodes().len()), (0, 2, 1), "it is replaced after 30m");
}

#[test]
fn conditions_do_not_revert_when_the_node_turns_unready() {
    let mut world = running(cluster(general()), deployment("web", 1, shape(500)));
    let name = world.nodes()[0].meta.name.clone();
    lose_contact(&mut world, &name);
    world.run_for(mins(60));
    assert_eq!((first_claim_is(&world, "Ready"), launches(&world)), ("True/Ready".into(), 1));
}

#[test]
fn a_node_with_much_less_than_expected_is_flagged() {
    let mut world = running(cluster(general()), deployment("web", 1, shape(500)));
    assert_eq!(first_claim_is(&world, "ConsistentStateFound"), "True/ConsistentStateFound");
    let name = world.nodes()[0].meta.name.clone();
    edit_node(&mut world, &name, |node| node.capacity.set(keys::CPU, 1000));
    world.run_for(secs(1));
    assert_eq!(first_claim_is(&world, "ConsistentStateFound"), "False/ConsistencyCheckFailed");
}

#[test]
fn a_claim_without_a_pool_is_launched_and_kept() {
    let mut world = cluster_with([], |_| {});
    world.apply(Object::NodeClaim(Arc::new(NodeClaim {
        meta: Meta::named("", "own"),
        spec: general().template.spec,
        ..NodeClaim::default()
    })));
    world.run_for(mins(120));
    assert_eq!(first_claim_is(&world, "Ready"), "True/Ready");
    assert_eq!(world.claims()[0].meta.finalizers, [FINALIZER.into()]);
}

#[test]
fn a_failed_launch_shows_its_reason_and_is_retried() {
    let mut world = cluster(general());
    let failing = answer_cloud(&mut world, failure);
    let mut world = with_one_pod(world);
    assert_eq!(first_claim_is(&world, "Launched"), "Unknown/Unauthorized");
    assert_eq!(world.claims()[0].status.conditions.get("Launched").unwrap().message.len(), 300);
    failing.set(false);
    world.run_for(mins(2));
    assert_eq!((waiting(&world), claims_created(&world)), (0, 1));
}

#[test]
fn a_stuck_launch_does_not_stall_other_pods() {
    let mut world = cluster(general());
    answer_cloud(&mut world, |request| match request {
        CloudRequest::Launch { claim, .. } if claim.requests.cpu() == 500 => failure(request),
        _ => None,
    });
    let mut world = with_one_pod(world);
    world.apply_workload(deployment("big", 1, shape(8000)));
    world.run_for(mins(2));
    assert_eq!(instance_types(&world), ["large"]);
}

#[test]
fn a_pool_whose_launches_keep_failing_pauses_ever_longer_and_recovers() {
    let mut world = cluster(general());
    let failing = answer_cloud(&mut world, failure);
    world.apply_workload(deployment("web", 4, shape(8000)));
    world.run_for(mins(240));
    assert_eq!(condition(&world.pools()[0].status.conditions, "NodeRegistrationHealthy"), "False/Unauthorized");
    assert!((8..20).contains(&claims_created(&world)), "{} claims", claims_created(&world));
    assert!(events(&world, "FailedScheduling").iter().any(|reason| reason.contains("paused after failed launches")));
    failing.set(false);
    world.run_for(mins(35));
    assert_eq!((waiting(&world), world.claims().len()), (0, 4));
}

#[test]
fn claims_that_the_api_server_refuses_do_not_loop() {
    let mut world = cluster(general());
    let attempts = Rc::new(Cell::new(0));
    let counter = attempts.clone();
    fail_writes(&mut world, move |write| {
        matches!(write, Write::CreateClaim(_)).then(|| {
            counter.set(counter.get() + 1);
            WriteError::Refused("denied".into())
        })
    });
    with_one_pod(world).run_for(mins(10));
    assert!((2..8).contains(&attempts.get()), "{} attempts", attempts.get());
}

#[test]
fn a_shortage_falls_back_to_a_lighter_pool() {
    let only = |name: &str, weight, instance_type| {
        pool_with(name, |pool| {
            pool.weight = weight;
            pool.template.spec.requirements.push(one_of(keys::INSTANCE_TYPE, &[instance_type]));
        })
    };
    let mut world = cluster_with([only("first", 10, "small"), only("second", 0, "medium")], |_| {});
    answer_cloud(&mut world, |request| sold_out(request, "first"));
    let world = running(world, deployment("web", 1, shape(500)));
    assert_eq!((instance_types(&world), world.claims().len()), (vec!["medium".into()], 1));
    assert!(!events(&world, "InsufficientCapacityError").is_empty());
}

#[test]
fn a_total_shortage_is_retried_with_backoff_until_it_ends() {
    let mut world = cluster(general());
    let short = answer_cloud(&mut world, |request| sold_out(request, "general"));
    let mut world = with_one_pod(world);
    world.run_for(mins(30));
    assert!((5..45).contains(&claims_created(&world)), "{} claims", claims_created(&world));
    short.set(false);
    world.run_for(mins(4));
    assert_eq!(waiting(&world), 0);
}

#[test]
fn a_claim_that_does_not_register_is_replaced_after_fifteen_minutes() {
    let mut world = never_registering();
    let first = world.claims()[0].meta.name.clone();
    world.run_for(mins(14));
    assert_eq!(world.claims()[0].meta.name, first);
    world.run_for(mins(2));
    assert_ne!(world.claims()[0].meta.name, first);
    assert_eq!(world.cloud().instances().count(), 1);
}

#[test]
fn two_nodes_with_one_provider_id_fail_registration() {
    let mut world = never_registering();
    let provider_id = world.claims()[0].status.provider_id.clone();
    for name in ["a", "b"] {
        world.apply(Object::Node(Arc::new(Node {
            provider_id: provider_id.clone(),
            cordoned: true,
            ..node(name, "a", 1)
        })));
    }
    world.run_for(secs(5));
    assert_eq!(first_claim_is(&world, "Registered"), "False/MultipleNodesFound");
}
