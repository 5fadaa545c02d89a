use super::*;

fn evictions(world: &World) -> Vec<(Timestamp, String)> {
    let evicted = |(at, write): &(Timestamp, Write)| match write {
        Write::Evict(pod) => Some((*at, pod.key.name.split('-').next()?.to_owned())),
        _ => None,
    };
    world.writes().iter().filter_map(evicted).collect()
}

/// When pods were deleted outright, in seconds after `start`, and with how much grace.
fn deletions(world: &World, start: Timestamp) -> Vec<(i64, u32)> {
    let deleted = |(at, write): &(Timestamp, Write)| match write {
        Write::Delete { grace_seconds, .. } => Some((at.duration_since(start).as_secs(), (*grace_seconds)?)),
        _ => None,
    };
    world.writes().iter().filter_map(deleted).collect()
}

fn one_node(pool: NodePool) -> World {
    let mut world = running(cluster(pool), deployment("seed", 1, shape(100)));
    world.scale(WorkloadKind::Deployment, &key("seed"), 0);
    world.run_for(mins(1));
    world
}

fn place(world: &mut World, name: &str, edit: impl FnOnce(&mut Pod, &mut PodShape)) {
    let (mut pod, mut own) = (template(name, shape(100)).pod("default".into(), name), shape(100));
    pod.node = Some(world.nodes()[0].meta.name.clone());
    edit(&mut pod, &mut own);
    world.apply(Object::Pod(Arc::new(Pod { shape: Arc::new(own), ..pod })));
    world.run_for(secs(2));
}

fn delete_claim(world: &mut World) -> Timestamp {
    world.delete(Kind::NodeClaim, &world.claims()[0].meta.key());
    world.now()
}

fn block_evictions(world: &mut World) -> Rc<Cell<bool>> {
    fail_writes(world, |write| {
        matches!(write, Write::Evict(_)).then(|| WriteError::Throttled("a budget forbids it".into()))
    })
}

fn with_grace(grace: SignedDuration) -> NodePool {
    pool_with("general", |pool| pool.template.spec.termination_grace = Some(grace))
}

fn is_empty(world: &World) -> bool {
    world.nodes().is_empty() && world.claims().is_empty() && world.cloud().instances().next().is_none()
}

#[test]
fn deleting_a_claim_a_node_or_a_pool_removes_the_machine() {
    for kind in [Kind::NodeClaim, Kind::Node, Kind::NodePool] {
        let mut world = one_node(general());
        place(&mut world, "ownerless", |_, _| {});
        let object = world.snapshot(&[kind]).objects().next().unwrap();
        world.delete(kind, &object.meta().key());
        world.run_for(secs(3));
        let node = &world.nodes()[0];
        assert!(has_taint(node, keys::DISRUPTED_TAINT), "{kind:?}");
        assert!(node.meta.labels.contains("node.kubernetes.io/exclude-from-external-load-balancers"));
        assert_eq!(first_claim_is(&world, "Drained"), "Unknown/Draining");
        world.run_for(secs(20));
        assert!(is_empty(&world), "{kind:?}");
        assert_eq!(evictions(&world).len(), 1);
    }
}

#[test]
fn a_drained_nodes_pods_get_exactly_one_replacement() {
    let mut world = running(cluster(general()), deployment("web", 8, shape(1000)));
    let blocked = block_evictions(&mut world);
    delete_claim(&mut world);
    world.run_for(secs(20));
    assert_eq!(launches(&world), 2, "it is bought while the pods still run");
    blocked.set(false);
    world.run_for(mins(5));
    assert_eq!((waiting(&world), launches(&world), world.nodes().len()), (0, 2, 1));
}

#[test]
fn each_tier_is_gone_before_the_next_is_evicted() {
    let mut world = one_node(general());
    for (name, is_daemon, is_critical) in
        [("d", true, true), ("c", false, true), ("b", true, false), ("a", false, false)]
    {
        place(&mut world, name, |pod, shape| {
            if is_daemon {
                pod.meta.add_owner(Owner { kind: "DaemonSet".into(), ..Owner::default() });
            }
            shape.priority_class = is_critical.then(|| "system-node-critical".into());
        });
    }
    delete_claim(&mut world);
    world.run_for(mins(1));
    let evictions = evictions(&world);
    assert_eq!(evictions.iter().map(|(_, name)| name).collect::<Vec<_>>(), ["a", "b", "c", "d"]);
    assert!(evictions.windows(2).all(|pair| pair[1].0.duration_since(pair[0].0) >= secs(5)));
}

#[test]
fn only_pods_that_tolerate_the_disrupted_taint_and_mirror_pods_stay() {
    let mut world = one_node(general());
    let cordon = Toleration { key: Some("node.kubernetes.io/unschedulable".into()), ..Toleration::default() };
    place(&mut world, "cordon", |_, shape| shape.tolerations.push(cordon));
    place(&mut world, "everything", |_, shape| shape.tolerations.push(Toleration::default()));
    place(&mut world, "mirror", |pod, _| pod.meta.add_owner(Owner { kind: "Node".into(), ..Owner::default() }));
    delete_claim(&mut world);
    assert!(world.run_until(secs(20), |world| world.nodes().iter().all(|node| !node.meta.is_deleting())
        && !evictions(world).is_empty()));
    assert_eq!(evictions(&world).iter().map(|(_, name)| name).collect::<Vec<_>>(), ["cordon"]);
}

#[test]
fn a_blocked_pod_is_deleted_in_time_to_end_by_the_deadline() {
    let mut world = one_node(with_grace(mins(5)));
    place(&mut world, "guarded", |_, shape| shape.termination_grace = secs(60));
    block_evictions(&mut world);
    let start = delete_claim(&mut world);
    world.run_for(mins(2));
    world.restart();
    world.run_for(mins(4));
    assert!(matches!(deletions(&world, start)[..], [(239..=240, 59..=60)]), "{:?}", deletions(&world, start));
    assert!(events(&world, "FailedDraining")[0].contains("a budget forbids it"));
}

#[test]
fn a_deadline_in_the_past_still_leaves_a_second_of_grace() {
    let mut world = one_node(with_grace(secs(0)));
    place(&mut world, "protected", |pod, _| pod.meta.annotations.insert("karpenter.sh/do-not-disrupt", "true"));
    let start = delete_claim(&mut world);
    world.run_for(mins(1));
    assert_eq!(deletions(&world, start), [(0, 1)]);
    assert!(is_empty(&world));
}

#[test]
fn do_not_disrupt_holds_a_drain_for_as_long_as_it_says() {
    for (value, gone_after_one_hour, gone_after_a_week) in
        [("true", false, false), ("2h", false, true), ("yes", true, true)]
    {
        let mut world = one_node(general());
        place(&mut world, "protected", |pod, _| pod.meta.annotations.insert("karpenter.sh/do-not-disrupt", value));
        delete_claim(&mut world);
        world.run_for(mins(60));
        assert_eq!(evictions(&world).len(), usize::from(gone_after_one_hour), "{value}");
        assert!(gone_after_one_hour || launches(&world) == 1, "no room is bought for a pod that stays");
        world.run_for(mins(7 * 24 * 60));
        assert_eq!(evictions(&world).len(), usize::from(gone_after_a_week), "{value}");
    }
}

#[test]
fn an_attached_volume_holds_termination_until_it_detaches_or_the_deadline_passes() {
    for (pool, detaches) in [(general(), true), (with_grace(mins(3)), false)] {
        let mut world = one_node(pool);
        let node = world.nodes()[0].meta.name.clone();
        let attachment = VolumeAttachment { meta: Meta::named("", "disk"), node, volume: Some("pv".into()) };
        world.apply(Object::VolumeAttachment(Arc::new(attachment)));
        delete_claim(&mut world);
        world.run_for(mins(2));
        assert_eq!(first_claim_is(&world, "VolumesDetached"), "Unknown/AwaitingVolumeDetachment");
        assert_eq!(world.cloud().instances().count(), 1);
        if detaches {
            world.delete(Kind::VolumeAttachment, &ObjectKey::cluster_scoped("disk"));
        }
        world.run_for(mins(2));
        assert!(is_empty(&world));
    }
}

#[test]
fn the_volumes_of_a_pod_that_stays_are_not_waited_for() {
    let mut world = one_node(general());
    let claim = VolumeClaim { volume: Some("pv".into()), ..volume_claim("data", "") };
    world.apply(Object::Volume(Arc::new(Volume {
        meta: Meta::named("", "pv"),
        driver: Some("disk".into()),
        ..Volume::default()
    })));
    world.apply(Object::VolumeClaim(Arc::new(claim)));
    place(&mut world, "stays", |pod, shape| {
        pod.volume_claims.push("data".into());
        shape.tolerations.push(Toleration::default());
    });
    assert_eq!(world.snapshot(&[Kind::VolumeAttachment]).attachments.len(), 1);
    delete_claim(&mut world);
    world.run_for(secs(10));
    assert!(world.nodes().iter().all(|node| !node.meta.is_deleting()));
}

#[test]
fn the_finalizers_stay_until_the_cloud_says_that_the_instance_is_gone() {
    let mut world = one_node(general());
    let slow = answer_cloud(&mut world, |request| {
        matches!(request, CloudRequest::Terminate { .. }).then_some(CloudReply::Terminating)
    });
    delete_claim(&mut world);
    world.run_for(mins(5));
    assert_eq!(
        (first_claim_is(&world, "InstanceTerminating"), world.nodes().len()),
        ("True/InstanceTerminating".into(), 1)
    );
    slow.set(false);
    world.run_for(secs(6));
    assert!(is_empty(&world));
}

#[test]
fn pods_that_a_dead_kubelet_never_stops_are_given_up_on() {
    let mut world = one_node(general());
    place(&mut world, "stuck", |_, _| {});
    let name = world.nodes()[0].meta.name.clone();
    lose_contact(&mut world, &name);
    delete_claim(&mut world);
    let is_there = |world: &World| world.nodes().iter().any(|node| node.meta.name == name);
    world.run_for(secs(80));
    assert!(is_there(&world));
    world.run_for(secs(20));
    assert!(!is_there(&world));
}

#[test]
fn a_node_without_a_claim_is_drained_and_released_without_asking_the_cloud() {
    let mut world = cluster_with([], |_| {});
    let mut orphan = node("orphan", "a", 2);
    orphan.meta.labels.insert(class_ref().label_key(), "default");
    orphan.meta.finalizers.push(FINALIZER.into());
    world.apply(Object::Node(Arc::new(orphan)));
    place(&mut world, "tenant", |_, _| {});
    answer_cloud(&mut world, |request| panic!("asked {request:?}"));
    world.delete(Kind::Node, &ObjectKey::cluster_scoped("orphan"));
    world.run_for(secs(20));
    assert_eq!((evictions(&world).len(), world.nodes().len()), (1, 0));
}

#[test]
fn a_drain_takes_one_pod_at_a_time_under_a_pod_disruption_budget() {
    let mut world = running(cluster(general()), deployment("web", 3, shape(500)));
    let allowed = |world: &World| world.snapshot(&[Kind::PodDisruptionBudget]).pod_budgets[0].disruptions_allowed;
    world.apply(Object::PodDisruptionBudget(Arc::new(pod_budget("web", 0))));
    world.delete(Kind::NodeClaim, &world.claims()[0].meta.key());
    world.run_for(mins(5));
    assert_eq!((world.ledger().evictions, allowed(&world)), (0, Some(0)));

    world.apply(Object::PodDisruptionBudget(Arc::new(pod_budget("web", 1))));
    assert!(!world.run_until(mins(5), |world| world.ledger().gauge.running < 2));
    assert_eq!((world.ledger().evictions, allowed(&world), world.nodes().len()), (3, Some(1), 1));
}

#[test]
fn a_pod_under_two_pod_disruption_budgets_is_never_evicted() {
    let mut world = running(cluster(general()), deployment("web", 1, shape(500)));
    for name in ["first", "second"] {
        let budget = PodDisruptionBudget { meta: Meta::named("default", name), ..pod_budget("web", 1) };
        world.apply(Object::PodDisruptionBudget(Arc::new(budget)));
    }
    world.delete(Kind::NodeClaim, &world.claims()[0].meta.key());
    world.run_for(mins(5));
    assert_eq!(world.ledger().evictions, 0);
    assert!(events(&world, "FailedDraining")[0].contains("more than one PodDisruptionBudget"));
}

#[test]
fn an_eviction_that_is_retried_misses_a_pod_recreated_under_the_same_name() {
    let mut world = one_node(general());
    place(&mut world, "db", |_, _| {});
    let blocked = block_evictions(&mut world);
    delete_claim(&mut world);
    world.run_for(secs(25));
    world.apply(Object::Node(Arc::new(node("elsewhere", "a", 2))));
    world.delete(Kind::Pod, &key("db"));
    assert!(world.run_until(mins(1), |world| world.pods().is_empty()));
    place(&mut world, "db", |pod, _| pod.node = Some("elsewhere".into()));
    blocked.set(false);
    world.run_for(mins(1));
    assert_eq!((world.ledger().evictions, whereabouts(&world, "db")), (0, "elsewhere".into()));
}

#[test]
fn a_node_with_two_claims_is_drained_and_released_without_ending_its_instance() {
    let mut world = one_node(general());
    place(&mut world, "tenant", |_, _| {});
    let claim = world.claims()[0].clone();
    let meta = Meta { labels: claim.meta.labels.clone(), ..Meta::named("", "twin") };
    world.apply(Object::NodeClaim(Arc::new(NodeClaim { meta, ..NodeClaim::clone(&claim) })));
    answer_cloud(&mut world, |request| {
        assert!(!matches!(request, CloudRequest::Terminate { .. }));
        None
    });
    let node = world.nodes()[0].clone();
    world.run_for(secs(1));
    world.delete(Kind::Node, &node.meta.key());
    assert!(world.run_until(secs(20), |world| world.nodes().iter().all(|own| own.meta.uid != node.meta.uid)));
    assert_eq!(evictions(&world).len(), 1);
}
