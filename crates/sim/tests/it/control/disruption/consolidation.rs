use tenon_control::protocol::{Input, Outcome};

use super::*;

fn priced(types: impl IntoIterator<Item = InstanceType>, pool: NodePool) -> World {
    cluster_with([pool], |config| {
        config.catalog = Arc::new(Catalog::new(types));
        config.settings.gates.spot_to_spot_consolidation = true;
        config.settings.planner.relax_min_values = true;
    })
}

fn spot(name: &str, cpus: i64, dollars: [f64; 3]) -> InstanceType {
    let offerings = ZONES.iter().zip(dollars).map(|(zone, dollars)| offering(zone, CapacityType::Spot, dollars));
    InstanceType { offerings: offerings.collect(), ..instance_type(name, cpus, 0.0) }
}

fn outcome(mut world: World, edit: impl FnOnce(&mut NodePool)) -> Vec<String> {
    consolidate(&mut world, edit);
    world.run_for(mins(30));
    instance_types(&world)
}

#[test]
fn a_shrunken_workload_gets_a_smaller_bill_and_then_rests_without_polling() {
    let mut world = cluster(general());
    apply_mixed_workloads(&mut world);
    world.run_for(mins(2));
    [("big", 2), ("mid", 3), ("web", 6), ("tiny", 8)]
        .into_iter()
        .for_each(|(app, replicas)| scale(&mut world, app, replicas));
    consolidate(&mut world, |_| {});
    world.run_for(mins(20));
    let cpus: i64 = world.nodes().iter().map(|node| node.capacity.get(keys::CPU)).sum();
    assert!(cpus <= 18_000 && waiting(&world) == 0, "{:?} hold 15.5 CPUs", instance_types(&world));
    let writes = world.writes().len();
    world.run_for(mins(7 * 24 * 60));
    assert_eq!(world.writes().len(), writes);
    assert!(world.control().unwrap().next_wake().is_none_or(|wake| wake > world.now() + secs(30)));
}

#[test]
fn one_node_is_split_into_cheaper_ones() {
    let world = running(cluster(of_types(&["large"])), deployment("web", 3, shape(2000)));
    assert_eq!(outcome(world, |_| {}), ["medium", "small"]);
}

#[test]
fn a_pod_that_can_never_run_does_not_stop_consolidation() {
    let mut world = oversized();
    world.apply_workload(deployment("huge", 1, shape(100_000)));
    assert_eq!(outcome(world, |_| {}), ["small"]);
}

#[test]
fn pods_are_not_moved_to_a_node_that_has_not_initialized() {
    let mut world = cluster_with([of_types(&["large"])], |config| config.timings.boot = secs(100));
    world = running(world, deployment("web", 1, shape(2000)));
    world.apply_workload(deployment("big", 2, shape(5000)));
    world.run_for(secs(5));
    scale(&mut world, "big", 0);
    edit_pool(&mut world, |pool| pool.disruption.consolidate_after = Lifetime::Limited(SignedDuration::ZERO));
    assert_eq!((world.claims().len(), peak(&mut world, secs(90), disrupted)), (2, 0));
}

#[test]
fn a_node_is_kept_rather_than_bought_again() {
    let mut world = running(cluster(of_types(&["small"])), deployment("first", 1, shape(500)));
    edit_pool(&mut world, |pool| {
        pool.template.spec.requirements = vec![one_of(keys::INSTANCE_TYPE, &["small", "large"])]
    });
    let filler = deployment("filler", 1, shape(1500));
    world = running(running(world, filler), deployment("big", 2, shape(7500)));
    world = running(world, deployment("web", 2, shape(500)));
    ["filler", "big"].into_iter().for_each(|app| scale(&mut world, app, 0));
    consolidate(&mut world, |_| {});
    world.run_for(mins(10));
    assert_eq!((instance_types(&world), launches(&world), world.ledger().evictions), (vec!["small".into()], 3, 2));
}

#[test]
fn spot_is_replaced_by_spot_only_with_fifteen_cheaper_types() {
    for (cheaper, is_replaced) in [(14, false), (15, true)] {
        let others = (0..cheaper).map(|index| spot(&format!("other-{index}"), 2, [0.05; 3]));
        let world = priced(others.chain([spot("large", 8, [0.2; 3])]), of_types(&["large"]));
        let types = outcome(running(world, deployment("web", 1, shape(1000))), |_| {});
        assert_eq!(types != ["large"], is_replaced, "{cheaper} types");
    }
}

#[test]
fn a_replacement_may_not_launch_where_it_costs_more_than_the_node() {
    let types = [instance_type("large", 8, 0.36), spot("uneven", 2, [0.05, 0.05, 0.40])];
    let mut world = running(priced(types, of_types(&["large"])), deployment("web", 1, shape(1000)));
    consolidate(&mut world, |_| {});
    world.run_for(mins(5));
    let allows = |key: &str, value| {
        world.claims()[0].spec.requirements.iter().all(|own| *own.key != *key || own.allows(Some(value)))
    };
    assert_eq!(instance_types(&world), ["uneven"]);
    assert!(!allows(keys::ZONE, "c") && !allows(keys::CAPACITY_TYPE, "on-demand"));
}

#[test]
fn min_values_are_never_relaxed_to_save_money() {
    for (min_values, expected) in [(2, "small"), (3, "large")] {
        let world = priced(catalog().types().iter().map(|own| (**own).clone()), of_types(&["large"]));
        let any = Requirement {
            min_values: Some(min_values),
            ..Requirement::new(keys::INSTANCE_TYPE, Operator::Exists, [""; 0])
        };
        let world = running(world, deployment("web", 1, shape(1000)));
        assert_eq!(outcome(world, |pool| pool.template.spec.requirements.push(any)), [expected]);
    }
}

#[test]
fn balanced_rejects_a_small_saving_and_approves_a_deletion() {
    let apart = PodShape { anti_affinity: vec![affinity_term(keys::HOSTNAME, "web")], ..shape(1000) };
    let ten_nodes = |shape: &PodShape| {
        let types = [instance_type("dear", 4, 1.0), instance_type("cheaper", 2, 0.6)];
        let world = running(priced(types, of_types(&["dear"])), deployment("filler", 10, super::shape(3000)));
        let mut world = running(world, deployment("web", 10, shape.clone()));
        scale(&mut world, "filler", 0);
        world
    };
    let balanced = |pool: &mut NodePool| pool.disruption.policy = ConsolidationPolicy::Balanced;
    assert_eq!(outcome(ten_nodes(&apart), balanced), ["dear"; 10]);
    assert_eq!(outcome(ten_nodes(&apart), |_| {}), ["cheaper"; 10]);
    assert!(outcome(ten_nodes(&shape(1000)), balanced).len() <= 3);
}

#[test]
fn a_move_must_reach_the_pools_minimum_saving() {
    for (least, expected) in [("0.26", "small"), ("0.27", "large"), ("plenty", "large")] {
        let annotate = |pool: &mut NodePool| pool.meta.annotations.insert("tenon.dev/minimum-saving", least);
        assert_eq!(outcome(oversized(), annotate), [expected], "{least}");
    }
}

#[test]
fn when_empty_moves_no_pod() {
    assert_eq!(outcome(oversized(), |pool| pool.disruption.policy = ConsolidationPolicy::WhenEmpty), ["large"]);
}

#[test]
fn a_buffers_room_is_kept_through_consolidation() {
    let mut world = cluster_with([of_types(&["large"])], |config| config.settings.gates.capacity_buffer = true);
    let unit = StoredTemplate { meta: Meta::named("default", "unit"), template: template("unit", shape(3000)) };
    let source = Some(BufferSource::Template("unit".into()));
    let buffer = CapacityBuffer {
        meta: Meta::named("default", "spare"),
        source,
        replicas: Some(1),
        ..CapacityBuffer::default()
    };
    world.apply(Object::PodTemplate(Arc::new(unit)));
    world.apply(Object::CapacityBuffer(Arc::new(buffer)));
    world.run_for(mins(2));
    assert_eq!(outcome(world, |_| {}), ["medium"]);
}

#[test]
fn a_search_that_never_ends_does_not_delay_provisioning() {
    let time_to_run = |is_searching| {
        let mut world = oversized();
        if is_searching {
            world.corrupt_inputs(|input| {
                if matches!(input, Input::Done(_, Outcome::Found(_))) {
                    *input = Input::Wake;
                }
            });
            consolidate(&mut world, |_| {});
        }
        world.run_for(mins(5));
        assert!(is_untouched(&world));
        let start = world.now();
        world.apply_workload(deployment("big", 1, shape(7500)));
        assert!(world.run_until(mins(5), |world| world.pods().len() == 2 && waiting(world) == 0));
        world.now().duration_since(start)
    };
    assert_eq!(time_to_run(true), time_to_run(false));
}

#[test]
fn a_workload_that_keeps_being_moved_is_left_alone_until_the_churn_is_long_past() {
    let mut world = oversized();
    consolidate(&mut world, |_| {});
    // Each visitor brings a node with room for `web`, and leaves it oversized.
    world.apply_workload(deployment("visitor", 0, shape(6000)));
    let mut visits = |count, apart| {
        let before = world.ledger().evictions;
        for _ in 0..count {
            scale(&mut world, "visitor", 1);
            world.run_for(mins(10));
            scale(&mut world, "visitor", 0);
            world.run_for(apart);
        }
        world.ledger().evictions - before
    };
    assert_eq!(visits(2, mins(10)), 3);
    let churned = visits(30, mins(10));
    assert!(churned < 15, "moved {churned} times of a possible 60");
    // Time counts only once the workload changes again.
    visits(2, mins(14 * 24 * 60));
    assert_eq!(visits(1, mins(10)), 2);
}

#[test]
fn a_young_job_is_given_time_to_end_before_it_is_moved() {
    let job = Workload { kind: WorkloadKind::Job, ..deployment("batch", 1, shape(2000)) };
    let mut world = running(cluster(of_types(&["large"])), job);
    consolidate(&mut world, |_| {});
    assert_eq!(peak(&mut world, mins(2), disrupted), 0);
    assert!(events(&world, "Unconsolidatable")[0].contains("young Jobs"));
    world.run_for(mins(60));
    assert_eq!(instance_types(&world), ["small"]);
}

#[test]
fn a_young_job_does_not_keep_a_node_that_it_hardly_uses() {
    let job = Workload { kind: WorkloadKind::Job, ..deployment("batch", 1, shape(100)) };
    let mut world = running(cluster(of_types(&["large"])), deployment("big", 1, shape(8000)));
    world = running(world, job);
    consolidate(&mut world, |_| {});
    world.run_for(mins(3));
    assert_eq!(instance_types(&world), ["large", "small"]);
}
