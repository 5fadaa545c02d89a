//! Kaito's claims and pools.

use tenon_control::cloud::CloudError;

use super::*;

const POOLED: &str = "karpenter.kaito.sh/workspace-name";

fn class_named(group: &str, kind: &str) -> ClassRef {
    ClassRef { group: group.into(), kind: kind.into(), name: "default".into() }
}

fn kaito_class() -> ClassRef {
    class_named("kaito.sh", kaito::CLASS_KIND)
}

fn gpu_taint() -> Taint {
    Taint::new("sku", "gpu", TaintEffect::NoSchedule)
}

fn spec(class: ClassRef, instance_type: &str) -> ClaimSpec {
    let requirements = vec![one_of(keys::INSTANCE_TYPE, &[instance_type])];
    ClaimSpec { class, requirements, taints: vec![gpu_taint()], ..ClaimSpec::default() }
}

fn ask(world: &mut World, workspace: &str, edit: impl FnOnce(&mut NodeClaim)) {
    let labels = labels(&[(keys::NODE_POOL, kaito::POOL), ("kaito.sh/workspace", workspace), ("apps", "chat")]);
    let meta = Meta { labels, ..Meta::named("", workspace) };
    let mut claim = NodeClaim { meta, spec: spec(kaito_class(), "small"), ..NodeClaim::default() };
    claim.meta.annotations.insert("karpenter.sh/do-not-disrupt", "true");
    claim.requests.set("storage", 900 << 30);
    edit(&mut claim);
    kaito::interpret(&mut claim, true);
    world.apply(Object::NodeClaim(Arc::new(claim)));
}

fn kaito_pool(instance_type: &str, budget: &str) -> NodePool {
    pool_with("default-chat", |pool| {
        pool.replicas = Some(1);
        pool.template.labels.insert(POOLED, "chat");
        pool.template.spec = spec(class_ref(), instance_type);
        pool.template.spec.requirements.push(one_of("karpenter.azure.com/placement-scope", &["regional"]));
        pool.disruption.budgets =
            vec![Budget { nodes: budget.into(), reasons: vec!["Drifted".into()], ..Budget::default() }];
    })
}

fn launch_message(world: &World) -> String {
    world.claims()[0].status.conditions.get("Launched").unwrap().message.to_string()
}

/// Counts the launches that it refuses.
fn run_short(world: &mut World) -> (Rc<Cell<bool>>, Rc<Cell<u32>>) {
    let tries = Rc::new(Cell::new(0));
    let counted = tries.clone();
    let switch = answer_cloud(world, move |request| {
        let CloudRequest::Launch { claim, .. } = request else { return None };
        kaito::awaits(&claim.meta).then(|| {
            counted.set(counted.get() + 1);
            CloudReply::Failed(CloudError::InsufficientCapacity("over quota".into()))
        })
    });
    (switch, tries)
}

#[test]
fn empty_nodes_stay_with_their_workspaces_even_beside_a_pool_named_kaito() {
    let shrinking = pool_with(kaito::POOL, |pool| pool.replicas = Some(0));
    let mut world = cluster_with([shrinking], |config| config.settings.gates.static_capacity = true);
    ask(&mut world, "a", |_| {});
    ask(&mut world, "b", |claim| claim.spec.class.group = "".into());
    world.run_for(mins(2));
    let name = world.nodes()[0].meta.name.clone();
    edit_node(&mut world, &name, |node| node.meta.labels.insert("accelerator", "nvidia"));
    world.restart();
    world.run_for(mins(180));
    assert_eq!((launches(&world), world.nodes().len()), (2, 2));
    assert!(world.nodes()[0].meta.labels.contains("accelerator"));
    for (claim, node) in world.claims().iter().zip(world.nodes()) {
        let states = ["Ready", "Drifted"].map(|kind| condition(&claim.status.conditions, kind));
        assert_eq!(states, ["True/Ready", "absent"]);
        assert_eq!(node.meta.labels.get_name("kaito.sh/workspace"), Some(&claim.meta.name));
        assert_eq!((node.capacity.get(keys::EPHEMERAL_STORAGE), &node.taints[..]), (900 << 30, &[gpu_taint()][..]));
    }
}

#[test]
fn a_shortage_keeps_the_claim_and_is_retried_with_backoff() {
    let mut world = cluster_with([], |_| {});
    let (is_short, tries) = run_short(&mut world);
    ask(&mut world, "a", |_| {});
    world.run_for(mins(60));
    assert_eq!(first_claim_is(&world, "Launched"), "False/InsufficientCapacityError");
    assert_eq!(launch_message(&world), format!("{}: over quota", kaito::UNAVAILABLE));
    assert!((20..30).contains(&tries.get()), "{} tries", tries.get());
    is_short.set(false);
    world.run_for(mins(5));
    assert_eq!((first_claim_is(&world, "Ready"), launches(&world)), ("True/Ready".into(), 1));
}

#[test]
fn a_claim_that_is_deleted_in_a_shortage_goes_at_once() {
    let mut world = cluster_with([], |_| {});
    run_short(&mut world);
    ask(&mut world, "a", |_| {});
    world.run_for(mins(6));
    world.delete(Kind::NodeClaim, &ObjectKey::cluster_scoped("a"));
    world.run_for(secs(3));
    assert_eq!(world.claims().len(), 0);
}

#[test]
fn pods_do_not_wait_for_a_claim_that_cannot_launch() {
    let mut world = cluster(general());
    run_short(&mut world);
    ask(&mut world, "a", |claim| claim.spec.taints.clear());
    running(world, deployment("web", 1, shape(500)));
}

#[test]
fn deletion_at_any_moment_of_a_launch_leaks_nothing() {
    for millis in [0, 10, 30, 60, 100, 200, 500, 2_000, 20_000, 90_000] {
        let mut world = cluster_with([], |_| {});
        world.run_for(secs(1));
        ask(&mut world, "a", |_| {});
        world.run_for(SignedDuration::from_millis(millis));
        world.delete(Kind::NodeClaim, &ObjectKey::cluster_scoped("a"));
        world.restart();
        world.run_for(mins(3));
        let left = (world.claims().len(), world.nodes().len(), world.cloud().instances().count());
        assert_eq!(left, (0, 0, 0), "deleted after {millis} ms");
    }
}

#[test]
fn claims_of_other_provisioners_are_not_touched() {
    let mut world = cluster_with([], |_| {});
    ask(&mut world, "taken", |claim| claim.meta.finalizers.push("karpenter.sh/termination".into()));
    ask(&mut world, "launched", |claim| claim.status.provider_id = Some("azure:///vm".into()));
    ask(&mut world, "other-class", |claim| claim.spec.class = class_named("karpenter.azure.com", "AKSNodeClass"));
    ask(&mut world, "not-kaitos", |claim| {
        claim.meta.labels = Labels::default();
        claim.spec.class = class_named("", &class_ref().kind);
    });
    world.run_for(secs(0));
    let before = world.claims();
    world.run_for(mins(60));
    assert!(before.iter().all(|claim| !claim.meta.labels.contains(kaito::SERVED_BY)));
    assert_eq!((world.claims(), launches(&world)), (before, 0));
}

#[test]
fn beside_another_karpenter_only_the_claims_that_it_ignores_are_served() {
    let mut world = cluster_with([general(), kaito_pool("small", "1")], |config| config.settings.kaito_only = true);
    let pools = world.pools();
    world.apply_workload(deployment("web", 1, shape(500)));
    ask(&mut world, "a", |_| {});
    ask(&mut world, "b", |claim| claim.spec.class = class_ref());
    world.run_for(mins(30));
    assert_eq!((first_claim_is(&world, "Ready"), launches(&world), waiting(&world)), ("True/Ready".into(), 1, 1));
    assert_eq!((world.pools(), world.claims().len(), world.claims()[1].meta.finalizers.len()), (pools, 2, 0));
    assert!(!world.nodes()[0].meta.labels.contains(&class_ref().label_key()));
    world.delete(Kind::NodeClaim, &ObjectKey::cluster_scoped("a"));
    world.run_for(mins(3));
    assert_eq!((world.nodes().len(), world.cloud().instances().count()), (0, 0));
}

#[test]
fn a_closed_drift_budget_marks_the_claim_and_replaces_it_only_once_opened() {
    let mut world = cluster(kaito_pool("small", "0"));
    world.run_for(mins(2));
    let edit = |world: &mut World, edit: fn(&mut NodePool)| {
        let mut pool = NodePool::clone(&world.pools()[0]);
        edit(&mut pool);
        world.apply(Object::NodePool(Arc::new(pool)));
        world.run_for(mins(20));
        (first_claim_is(world, "Drifted"), launches(world), world.nodes().len())
    };
    let closed = edit(&mut world, |pool| pool.template.labels.insert("revision", "2"));
    assert_eq!(closed, ("True/NodePoolDrifted".into(), 1, 1));
    assert_eq!(edit(&mut world, |pool| pool.disruption.budgets[0].nodes = "1".into()), ("absent".into(), 2, 1));
}

#[test]
fn a_pool_of_an_unknown_type_gets_one_claim_that_says_so() {
    let mut world = cluster(kaito_pool("huge", "1"));
    world.run_for(mins(1));
    let name = world.claims()[0].meta.name.clone();
    world.run_for(mins(60));
    assert_eq!(Vec::from_iter(world.claims().iter().map(|claim| claim.meta.name.clone())), [name]);
    assert_eq!(launch_message(&world), format!("{}: the provider has no instance type huge", kaito::UNAVAILABLE));
}
