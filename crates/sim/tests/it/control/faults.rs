use tenon_control::Placement;
use tenon_sim::Faults;

use super::*;

fn scaling_up(configure: impl FnOnce(&mut WorldConfig)) -> World {
    let mut world = cluster_with([general()], configure);
    apply_mixed_workloads(&mut world);
    world
}

fn assert_tidy(world: &World, context: &str) {
    let (claims, nodes) = (world.claims(), world.nodes());
    assert_eq!(waiting(world), 0, "{context}");
    assert_eq!([nodes.len(), world.cloud().instances().count()], [claims.len(); 2], "{context}");
    assert!(claims.iter().all(|claim| claim.is_initialized() && !claim.meta.is_deleting()), "{context}");
    assert!(nodes.iter().all(|node| node.taints.is_empty()), "{context}");
}

#[test]
fn a_kill_at_any_point_of_a_scale_up_launches_nothing_twice() {
    for placement in [Placement::Reserve, Placement::Off] {
        let start = || scaling_up(|config| (config.settings.placement, config.timings.boot) = (placement, secs(8)));
        let mut undisturbed = start();
        undisturbed.run_for(secs(5));
        let planned = (launches(&undisturbed), instance_types(&undisturbed));
        let mut steps = 0;
        // Without reservations, the scheduler's own choices may strand pods once the nodes are Ready.
        let may_strand =
            |world: &World| placement == Placement::Off && world.nodes().iter().any(|node| node.is_ready());
        start().run_until(secs(15), |world| {
            steps += 1;
            may_strand(world)
        });
        for kill_at in (0..steps).step_by(11) {
            let (mut world, mut step) = (start(), 0);
            world.run_until(mins(1), |_| {
                step += 1;
                step > kill_at
            });
            world.restart();
            let context = format!("{placement:?}, killed at step {kill_at}");
            world.run_until(mins(3), may_strand);
            match placement {
                Placement::Reserve => assert_eq!((launches(&world), instance_types(&world)), planned, "{context}"),
                // The plan leaves gaps for the scheduler, which the pods whose claims were lost may now be planned into.
                Placement::Off => assert!(launches(&world) <= planned.0, "{context}"),
            }
            world.run_for(mins(3));
            assert_tidy(&world, &context);
        }
    }
}

#[test]
fn nothing_is_left_behind_or_over_a_limit_whatever_goes_wrong() {
    const LIMIT: i64 = 48_000;
    for seed in 0..25 {
        let mut world = scaling_up(|config| (config.seed, config.faults) = (seed, Faults::ROUGH));
        world.apply(Object::NodePool(Arc::new(pool_with("general", |pool| pool.limits.set(keys::CPU, LIMIT)))));
        let is_over_limit = |world: &World| {
            let claims = world.claims();
            let leaving = |claim: &NodeClaim| claim.meta.is_deleting();
            claims.iter().filter(|claim| !leaving(claim)).map(|claim| claim.status.capacity.cpu()).sum::<i64>() > LIMIT
        };
        for _ in 0..3 {
            assert!(!world.run_until(secs(40), is_over_limit), "seed {seed}");
            world.claims().iter().take(1).for_each(|claim| world.delete(Kind::NodeClaim, &claim.meta.key()));
        }
        assert!(!world.run_until(mins(5), is_over_limit), "seed {seed}");
        world.set_faults(Faults::default());
        world.apply(Object::NodePool(Arc::new(general())));
        world.run_for(mins(20));
        assert_tidy(&world, &format!("seed {seed}"));
    }
}
