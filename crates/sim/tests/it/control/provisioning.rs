use super::*;

fn creations(world: &World) -> Vec<Timestamp> {
    world.writes().iter().filter(|(_, write)| matches!(write, Write::CreateClaim(_))).map(|(at, _)| *at).collect()
}

#[test]
fn pending_pods_run_on_the_cheapest_nodes() {
    let world = running(cluster(general()), deployment("web", 10, shape(1000)));
    assert_eq!(instance_types(&world), ["large", "small"]);
}

#[test]
fn a_batch_closes_after_an_idle_second_or_ten_seconds_in_all() {
    for (pods, expected) in [(1, 1), (40, 10)] {
        let mut world = cluster(general());
        world.run_for(secs(5));
        let start = world.now();
        for index in 0..pods {
            world.apply_workload(deployment(&format!("app{index}"), 1, shape(100)));
            world.run_for(SignedDuration::from_millis(500));
        }
        world.run_for(secs(5));
        assert_eq!(creations(&world)[0].duration_since(start).as_secs(), expected, "{pods} pods");
    }
}

#[test]
fn later_pods_fill_a_node_that_is_still_booting() {
    let mut world = cluster(general());
    world.apply_workload(deployment("first", 1, shape(1000)));
    world.run_for(secs(20));
    let world = running(world, deployment("second", 1, shape(1000)));
    assert_eq!(launches(&world), 1);
}

#[test]
fn a_claim_carries_its_pools_metadata_and_hands_it_to_its_node() {
    let taint = Taint::new("team", "a", TaintEffect::NoSchedule);
    let pool = pool_with("general", |pool| {
        pool.template.labels = labels(&[("team", "a")]);
        pool.template.annotations = labels(&[("note", "kept")]);
        pool.template.spec.taints.push(taint.clone());
    });
    let world = running(
        cluster(pool),
        deployment("web", 1, PodShape { tolerations: vec![Toleration::default()], ..shape(500) }),
    );
    let (pool, claim, node) = (&world.pools()[0], &world.claims()[0], &world.nodes()[0]);
    assert!(claim.meta.name.starts_with("general-"));
    for (meta, owner) in [(&claim.meta, &pool.meta), (&node.meta, &claim.meta)] {
        for (key, value) in
            [("team", "a"), (keys::NODE_POOL, "general"), ("karpenter.kwok.sh/kwoknodeclass", "default")]
        {
            assert_eq!(meta.labels.get(key), Some(value), "{key} on {}", meta.name);
        }
        assert_eq!(meta.annotations.get("note"), Some("kept"));
        assert_eq!(meta.annotations.get("karpenter.sh/nodepool-hash-version"), Some("v3"));
        assert_eq!(meta.annotations.get("karpenter.sh/nodeclaim-min-values-relaxed"), Some("false"));
        assert_eq!(
            meta.annotations.get_name("karpenter.sh/nodepool-hash"),
            pool.meta.annotations.get_name("karpenter.sh/nodepool-hash")
        );
        assert_eq!(meta.annotations.get("tenon.dev/seats"), None);
        assert_eq!(meta.finalizers, [FINALIZER.into()]);
        assert_eq!(
            (&meta.owners[0].uid, meta.owners[0].block_deletion, meta.owners[0].controller),
            (&owner.uid, true, false)
        );
    }
    assert_eq!(node.taints, [taint]);
    assert_eq!([keys::REGISTERED, keys::INITIALIZED].map(|key| node.meta.labels.get(key)), [Some("true"); 2]);
    assert_eq!(claim.status.node_name, Some(node.meta.name.clone()));
    assert_eq!(first_claim_is(&world, "Ready"), "True/Ready");
}

#[test]
fn limits_hold_across_batches_and_raising_one_frees_the_rest() {
    for (resource, limit, raised) in [(keys::CPU, 6000, 100_000), (keys::NODES, 2, 100)] {
        let limited = |limit| pool_with("general", |pool| pool.limits.set(resource, limit));
        let mut world = cluster(limited(limit));
        for index in 0..6 {
            world.apply_workload(deployment(&format!("app{index}"), 1, shape(2000)));
            world.run_for(secs(2));
        }
        world.run_for(mins(2));
        assert_eq!(world.pools()[0].status.resources.get(resource), limit);
        assert!(waiting(&world) > 0);
        world.apply(Object::NodePool(Arc::new(limited(raised))));
        world.run_for(mins(2));
        assert_eq!(waiting(&world), 0);
    }
}

#[test]
fn a_node_is_not_bought_for_pods_that_went_while_it_was_planned() {
    let mut world = cluster(general());
    world.apply_workload(deployment("web", 8, shape(1000)));
    assert!(world.run_until(mins(1), |world| world.notices().iter().any(|(_, own)| own.message.starts_with("found"))));
    world.pods().iter().for_each(|pod| assert!(pod.is_provisionable()));
    world.scale(WorkloadKind::Deployment, &key("web"), 1);
    world.pods().iter().skip(1).for_each(|pod| world.delete(Kind::Pod, &pod.meta.key()));
    world.run_for(mins(2));
    assert_eq!(instance_types(&world), ["small"]);
}

#[test]
fn an_unschedulable_pod_is_told_why_and_again_when_the_cause_changes() {
    let mut world = cluster_with([], |_| {});
    world.apply_workload(deployment("huge", 1, shape(64_000)));
    world.run_for(mins(1));
    world.apply(Object::NodePool(Arc::new(general())));
    world.apply_workload(deployment("web", 1, shape(500)));
    world.run_for(mins(10));
    let reasons = events(&world, "FailedScheduling");
    assert_eq!(reasons.len(), 2, "{reasons:?}");
    assert!(reasons[1].contains("64") && reasons[1].contains("general"), "{reasons:?}");
    world.run_for(mins(60));
    assert_eq!(events(&world, "FailedScheduling").len(), 3, "the event must not expire");
}

#[test]
fn a_pod_with_resource_claims_is_reported_and_gets_no_node() {
    let mut world = cluster(general());
    let mut pod = template("dra", PodShape { has_resource_claims: true, ..shape(500) }).pod("default".into(), "dra");
    pod.status.unschedulable = true;
    world.apply(Object::Pod(Arc::new(pod)));
    world.run_for(mins(1));
    assert_eq!((launches(&world), events(&world, "FailedScheduling").len()), (0, 1));
}

#[test]
fn a_pod_gets_its_node_in_the_zone_of_its_storage() {
    let mut world = cluster(general());
    let zone = NodeSelectorTerm { expressions: vec![one_of(keys::ZONE, &["c"])], ..NodeSelectorTerm::default() };
    let mut database = deployment("database", 1, shape(500));
    database.template.volume_claims.push("data".into());
    world.apply_workload(database);
    world.run_for(mins(1));
    assert_eq!(launches(&world), 0);
    world.apply(Object::StorageClass(Arc::new(StorageClass {
        allowed_topologies: vec![zone],
        ..storage_class("zonal")
    })));
    world.apply(Object::VolumeClaim(Arc::new(volume_claim("data", "zonal"))));
    world.run_for(mins(2));
    assert_eq!((waiting(&world), world.nodes()[0].meta.labels.get(keys::ZONE)), (0, Some("c")));
}

#[test]
fn default_spread_constraints_apply_to_pods_with_an_owner_or_a_service() {
    let zones_used = |start: &dyn Fn(&mut World)| {
        let default = SpreadConstraint { selector: None, ..spread(keys::ZONE, "") };
        let mut world =
            cluster_with([general()], |config| config.settings.default_spread = DefaultSpread(vec![default]));
        start(&mut world);
        world.run_for(mins(2));
        world
            .nodes()
            .iter()
            .map(|node| node.meta.labels.get(keys::ZONE))
            .collect::<std::collections::BTreeSet<_>>()
            .len()
    };
    let bare_pods = |world: &mut World| {
        let pod = |name| Object::Pod(Arc::new(template("web", shape(500)).pod("default".into(), name)));
        ["a", "b", "c"].into_iter().for_each(|name| world.apply(pod(name)));
    };
    let service = Arc::new(Service { meta: Meta::named("default", "web"), selector: labels(&[("app", "web")]) });
    assert_eq!(zones_used(&bare_pods), 1);
    assert_eq!(zones_used(&|world| drop(world.apply_workload(deployment("web", 3, shape(500))))), 3);
    assert_eq!(
        zones_used(&|world| {
            world.apply(Object::Service(service.clone()));
            bare_pods(world)
        }),
        3
    );
}

#[test]
fn a_settled_cluster_sets_no_timer() {
    let mut world = cluster(general());
    apply_mixed_workloads(&mut world);
    world.run_for(mins(10));
    assert_eq!(world.control().unwrap().next_wake(), None);
}
