//! Static pools, CapacityBuffers, NodeOverlays and reserved capacity.

use super::*;

fn gated(pool: NodePool) -> World {
    cluster_with([pool], |config| {
        let gates = &mut config.settings.gates;
        (gates.static_capacity, gates.capacity_buffer, gates.node_overlay) = (true, true, true);
    })
}

fn fixed(replicas: u32) -> NodePool {
    pool_with("fixed", |pool| pool.replicas = Some(replicas))
}

fn buffer(source: BufferSource, edit: impl FnOnce(&mut CapacityBuffer)) -> Object {
    let mut buffer =
        CapacityBuffer { meta: Meta::named("default", "spare"), source: Some(source), ..CapacityBuffer::default() };
    edit(&mut buffer);
    Object::CapacityBuffer(Arc::new(buffer))
}

fn buffer_is(world: &World) -> (Option<u32>, String) {
    let status = &world.snapshot(&[Kind::CapacityBuffer]).buffers[0].status;
    (
        status.replicas,
        ["ReadyForProvisioning", "Provisioning"].map(|kind| condition(&status.conditions, kind)).join(" "),
    )
}

#[test]
fn a_static_pool_keeps_its_replicas_and_never_grows_for_pods() {
    let mut world = gated(fixed(3));
    world.apply_workload(deployment("web", 4, shape(2000)));
    world.run_for(mins(2));
    assert_eq!((instance_types(&world), waiting(&world)), (vec!["small".to_owned(); 3], 1));
    assert!(events(&world, "FailedScheduling").iter().any(|reason| reason.contains("fixed is static")));
    world.delete(Kind::NodeClaim, &world.claims()[0].meta.key());
    world.restart();
    world.run_for(mins(2));
    assert_eq!((world.nodes().len(), launches(&world)), (3, 4));
}

#[test]
fn a_static_pool_stays_within_its_node_limit_and_behind_its_gate() {
    let mut limited = fixed(5);
    limited.limits.set(keys::NODES, 2);
    for (mut world, expected) in [(gated(limited.clone()), 2), (cluster(limited), 0)] {
        world.run_for(mins(2));
        assert_eq!((launches(&world), events(&world, "FeatureGateOff").is_empty()), (expected, expected > 0));
    }
}

#[test]
fn a_static_pool_gives_up_empty_nodes_first_and_protected_ones_last() {
    let mut world = gated(fixed(3));
    let mut protected = deployment("protected", 1, shape(2000));
    protected.template.annotations.insert("karpenter.sh/do-not-disrupt", "true");
    world.apply_workload(protected);
    let mut world = running(world, deployment("web", 1, shape(2000)));
    for (replicas, evictions) in [(2, 0), (1, 1)] {
        world.apply(Object::NodePool(Arc::new(fixed(replicas))));
        world.run_for(mins(1));
        assert_eq!((world.nodes().len(), world.ledger().evictions), (replicas as usize, evictions));
    }
    assert_eq!(whereabouts(&world, "protected"), *world.nodes()[0].meta.name);
}

#[test]
fn a_buffer_keeps_room_that_real_pods_take_at_once_and_that_is_then_restored() {
    let mut world = gated(general());
    world.apply(buffer(BufferSource::Template("unit".into()), |buffer| buffer.replicas = Some(2)));
    world.run_for(secs(5));
    assert_eq!(buffer_is(&world), (None, "False/PodTemplateNotFound False/NotReadyForProvisioning".into()));
    let unit = StoredTemplate { meta: Meta::named("default", "unit"), template: template("unit", shape(2000)) };
    world.apply(Object::PodTemplate(Arc::new(unit)));
    world.run_for(secs(10));
    assert_eq!(buffer_is(&world), (Some(2), "True/Resolved False/RequiresNewCapacity".into()));
    world.restart();
    world.run_for(mins(10));
    assert_eq!(buffer_is(&world), (Some(2), "True/Resolved True/FitsExistingCapacity".into()));
    assert_eq!(instance_types(&world), ["medium"]);

    world.apply_workload(deployment("web", 1, shape(2000)));
    world.run_for(secs(3));
    assert_eq!(waiting(&world), 0);
    world.run_for(mins(2));
    assert_eq!(instance_types(&world), ["medium", "small"]);
}

#[test]
fn a_percentage_buffer_follows_its_workload() {
    let mut world = gated(general());
    let web = BufferSource::Scalable { kind: "Deployment".into(), name: "web".into() };
    world.apply(buffer(web, |buffer| buffer.percentage = Some(25)));
    world.apply_workload(deployment("web", 0, shape(1000)));
    world.run_for(secs(5));
    assert_eq!(buffer_is(&world), (Some(0), "True/Resolved False/BufferEmpty".into()));
    world.scale(WorkloadKind::Deployment, &key("web"), 6);
    world.run_for(mins(2));
    assert_eq!((buffer_is(&world).0, instance_types(&world)), (Some(2), vec!["large".to_owned()]));
}

#[test]
fn overlays_steer_plans_and_report_conflicts_and_faults() {
    let mut world = gated(general());
    let discount = |name: &str| NodeOverlay {
        meta: Meta::named("", name),
        requirements: vec![one_of(keys::INSTANCE_TYPE, &["large"])],
        price: Some(PriceChange::Replace(HourlyPrice::from_nanos(1000))),
        ..NodeOverlay::default()
    };
    let faulty = NodeOverlay { capacity: resources(1, 1, 1), weight: 9, ..discount("c") };
    [discount("a"), discount("b"), faulty].into_iter().for_each(|own| world.apply(Object::NodeOverlay(Arc::new(own))));
    let world = running(world, deployment("web", 1, shape(500)));
    let overlays = world.snapshot(&[Kind::NodeOverlay]).overlays;
    let verdicts: Vec<_> =
        overlays.iter().map(|overlay| condition(&overlay.conditions, "ValidationSucceeded")).collect();
    assert_eq!(verdicts, ["False/Conflict", "True/ValidationSucceeded", "False/RuntimeValidation"]);
    assert_eq!(instance_types(&world), ["large"]);
    assert_eq!(world.claims()[0].meta.annotations.get("karpenter.sh/price-overlay-applied"), Some("true"));
}

#[test]
fn a_reservation_is_used_up_to_its_size_and_only_behind_its_gate() {
    let mut small = instance_type("small", 2, 0.10);
    let mut reserved = offering("a", CapacityType::Reserved, 0.0001);
    reserved.labels.insert("karpenter.kwok.sh/reservation-id", "r1");
    small.offerings.push(Offering { reservation: Some(Reservation { id: "r1".into(), capacity: 2 }), ..reserved });
    let catalog = Arc::new(Catalog::new([small]));
    for (gate, expected) in [(true, 2), (false, 0)] {
        let mut world = cluster_with([general()], |config| {
            (config.catalog, config.settings.gates.reserved_capacity) = (catalog.clone(), gate)
        });
        for name in ["a", "b", "c"] {
            world = running(world, deployment(name, 1, shape(2000)));
        }
        let is_reserved = |node: &&Arc<Node>| node.meta.labels.get(keys::CAPACITY_TYPE) == Some("reserved");
        assert_eq!(
            (world.nodes().iter().filter(is_reserved).count(), events(&world, "InsufficientCapacityError").len()),
            (expected, 0)
        );
    }
}
