use super::*;

const HASH: &str = "karpenter.sh/nodepool-hash";
const VERSION: &str = "karpenter.sh/nodepool-hash-version";

fn pool_is(world: &World, kind: &str) -> String {
    condition(&world.pools()[0].status.conditions, kind)
}

fn annotation(meta: &Meta, key: &str) -> String {
    meta.annotations.get(key).unwrap_or_default().into()
}

#[test]
fn status_counts_nodes_in_flight_and_not_those_leaving() {
    let mut world = cluster(general());
    let usage = |world: &World| {
        let status = &world.pools()[0].status;
        (status.nodes, status.resources.find(keys::NODES), status.resources.find(keys::CPU))
    };
    world.run_for(secs(1));
    assert_eq!((usage(&world), pool_is(&world, "Ready")), ((Some(0), Some(0), Some(0)), "True/Ready".into()));
    world.apply_workload(deployment("web", 8, shape(1000)));
    world.run_for(secs(10));
    assert_eq!(usage(&world), (Some(1), Some(1), Some(8000)));
    assert_eq!(pool_is(&world, "NodeRegistrationHealthy"), "True/NodeRegistrationHealthy");
    world.scale(WorkloadKind::Deployment, &key("web"), 0);
    world.delete(Kind::NodeClaim, &world.claims()[0].meta.key());
    world.run_for(secs(6));
    assert_eq!(usage(&world), (Some(0), Some(0), Some(0)));
}

#[test]
fn a_pool_that_is_not_ready_says_why_on_itself_and_on_the_pods() {
    let restricted = pool_with("general", |pool| pool.template.labels.insert(keys::HOSTNAME, "a"));
    let classless = pool_with("general", |pool| pool.template.spec.class.name = "missing".into());
    for (pool, kind, expected, cause) in [
        (restricted, "ValidationSucceeded", "False/NodePoolValidationFailed", "restricted"),
        (classless, "NodeClassReady", "False/NodeClassNotFound", "missing does not exist"),
    ] {
        let mut world = cluster(pool);
        world.apply_workload(deployment("web", 1, shape(500)));
        world.run_for(mins(1));
        assert_eq!([pool_is(&world, kind), pool_is(&world, "Ready")], [expected, "False/UnhealthyDependents"]);
        assert!(events(&world, "FailedScheduling")[0].contains(cause));
        assert_eq!(launches(&world), 0);
        world.apply(Object::NodePool(Arc::new(general())));
        world.run_for(mins(1));
        assert_eq!((pool_is(&world, "Ready"), waiting(&world)), ("True/Ready".into(), 0));
    }
}

#[test]
fn another_providers_objects_are_left_alone() {
    let foreign = pool_with("foreign", |pool| pool.template.spec.class.kind = "OtherNodeClass".into());
    let mut world = cluster(foreign.clone());
    let claim = NodeClaim { meta: Meta::named("", "theirs"), spec: foreign.template.spec, ..NodeClaim::default() };
    world.apply(Object::NodeClaim(Arc::new(claim)));
    let mut theirs = node("theirs", "a", 1);
    theirs.meta.finalizers.push(FINALIZER.into());
    world.apply(Object::Node(Arc::new(theirs)));
    world.delete(Kind::Node, &ObjectKey::cluster_scoped("theirs"));
    world.apply_workload(deployment("web", 1, shape(2000)));
    world.run_for(mins(30));
    assert!(world.writes().is_empty());
}

#[test]
fn a_hash_that_another_controller_computed_is_kept_until_the_template_changes() {
    let inherited = pool_with("general", |pool| {
        pool.meta.annotations = labels(&[(HASH, "123"), (VERSION, "v3")]);
        pool.status.conditions = true_conditions(&["ValidationSucceeded"]);
    });
    let mut world = running(cluster(inherited), deployment("web", 1, shape(500)));
    world.restart();
    world.run_for(secs(10));
    assert_eq!([&world.pools()[0].meta, &world.claims()[0].meta].map(|meta| annotation(meta, HASH)), ["123"; 2]);
    assert_eq!(events(&world, "HashMismatch").len(), 1);
    world.apply(Object::NodePool(Arc::new(pool_with("general", |pool| pool.template.labels.insert("new", "label")))));
    world.run_for(secs(1));
    assert_ne!(annotation(&world.pools()[0].meta, HASH), "123");
}

#[test]
fn a_template_edited_while_tenon_was_down_gets_a_new_hash() {
    let mut world = cluster(general());
    world.run_for(secs(5));
    let before = annotation(&world.pools()[0].meta, HASH);
    world.restart();
    world.apply(Object::NodePool(Arc::new(pool_with("general", |pool| pool.template.labels.insert("new", "label")))));
    world.run_for(secs(5));
    assert_ne!(annotation(&world.pools()[0].meta, HASH), before);
}

#[test]
fn claims_are_migrated_only_with_a_pool_of_a_foreign_hash_version() {
    let mut world = running(cluster(general()), deployment("web", 1, shape(500)));
    let foreign = labels(&[(HASH, "1"), (VERSION, "v2")]);
    let mut claim = NodeClaim::clone(&world.claims()[0]);
    claim.meta.annotations = foreign.clone();
    world.apply(Object::NodeClaim(Arc::new(claim)));
    world.run_for(mins(1));
    assert_eq!(world.claims()[0].meta.annotations, foreign);
    world.apply(Object::NodePool(Arc::new(pool_with("general", |pool| pool.meta.annotations = foreign))));
    world.run_for(mins(1));
    assert_eq!(annotation(&world.pools()[0].meta, VERSION), "v3");
    assert_eq!(world.claims()[0].meta.annotations, world.pools()[0].meta.annotations);
}
