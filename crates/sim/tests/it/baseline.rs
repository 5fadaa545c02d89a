//! The model of Cluster Autoscaler, rule by rule.

use std::sync::Arc;

use tenon_model::*;
use tenon_sim::{Groups, Sample, World, WorldConfig};

use crate::fixtures::*;

const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

fn mins(minutes: i64) -> SignedDuration {
    SignedDuration::from_mins(minutes)
}

fn group(name: &str) -> NodeGroup {
    let InstanceType { labels, capacity, allocatable, offerings, .. } = (**catalog().get(name).unwrap()).clone();
    let meta = Meta { labels: labels.merged(&offerings[0].labels), ..Meta::default() };
    let template = Node { meta, capacity, allocatable, ..Node::default() };
    NodeGroup { name: name.into(), min: 0, max: 200, desired: 0, priority: 0, template, offering: offerings[0].clone() }
}

fn world_in(catalog: Arc<Catalog>, groups: Groups) -> World {
    World::new(WorldConfig { baseline: Some(groups), ..WorldConfig::new(catalog) })
}

fn world(groups: impl Into<Vec<NodeGroup>>) -> World {
    world_in(catalog(), Groups::Given(groups.into()))
}

/// The type of each machine, and the seconds at which it was launched and terminated.
fn machines(world: &World) -> Vec<(&str, i64, Option<i64>)> {
    let start = WorldConfig::new(catalog()).start;
    let at = |time: Timestamp| time.duration_since(start).as_secs();
    let leases = world.ledger().leases.iter();
    leases.map(|own| (own.labels.get(keys::INSTANCE_TYPE).unwrap(), at(own.launched), own.terminated.map(at))).collect()
}

/// Two `medium` nodes that each run one pod of `web`, from minute 15 on.
fn half_idle(web: Workload) -> World {
    let mut world = world([group("medium")]);
    let port = HostPort { port: 80, protocol: Protocol::Tcp, ip: None };
    world.apply_workload(deployment("filler", 2, PodShape { host_ports: vec![port], ..shape(1500) }));
    world.run_for(mins(2));
    world.apply_workload(web);
    world.run_for(mins(13));
    world.scale(WorkloadKind::Deployment, &key("filler"), 0);
    world
}

#[test]
fn it_grows_the_group_that_wastes_least_once() {
    let mut world = world(["small", "medium", "large"].map(group));
    world.apply_workload(deployment("web", 3, shape(1300)));
    world.run_for(mins(5));
    assert_eq!(machines(&world), [("medium", 10, None)]);
    assert_eq!(world.ledger().gauge.pending, 0);
}

#[test]
fn one_group_grows_a_scan_and_none_beyond_its_maximum() {
    let mut world = world([NodeGroup { max: 1, ..group("small") }, NodeGroup { max: 1, ..group("large") }]);
    world.apply_workload(deployment("web", 6, shape(1900)));
    world.run_for(mins(5));
    let launches: Vec<_> = machines(&world).iter().map(|(_, at, _)| *at).collect();
    assert_eq!((launches, world.ledger().gauge.pending), (vec![10, 20], 1));
}

#[test]
fn daemon_sets_count_against_a_new_node() {
    let mut world = world([group("small")]);
    world.apply(Object::DaemonSet(Arc::new(daemon_set("agent", shape(500)))));
    world.apply_workload(deployment("web", 2, shape(1000)));
    world.run_for(mins(5));
    assert_eq!(machines(&world), [("small", 10, None); 2]);
}

#[test]
fn expendable_pods_bring_no_node() {
    for (priority, nodes) in [(-10, 1), (-11, 0)] {
        let mut world = world([group("small")]);
        world.apply_workload(deployment("web", 1, PodShape { priority, ..shape(1000) }));
        world.run_for(mins(5));
        assert_eq!(machines(&world).len(), nodes, "priority {priority}");
    }
}

#[test]
fn a_sold_out_group_is_backed_off_for_longer_each_time() {
    let mut small = instance_type("small", 2, 0.1);
    small.offerings.iter_mut().for_each(|offering| offering.available = false);
    let catalog = Arc::new(Catalog::new([small, instance_type("large", 8, 0.36)]));
    let groups = vec![group("small"), NodeGroup { max: 1, ..group("large") }];
    let mut world = world_in(catalog, Groups::Given(groups));
    let start = world.now();
    world.apply_workload(deployment("web", 1, shape(1900)));
    world.run_for(mins(1));
    assert_eq!(machines(&world), [("large", 20, None)]);

    world.scale(WorkloadKind::Deployment, &key("web"), 5);
    world.run_for(mins(100));
    let failures = world.notices().iter().filter(|(_, notice)| notice.event == Some("FailedToScaleUpGroup"));
    let minutes: Vec<_> = failures.map(|(time, _)| time.duration_since(start).as_mins()).collect();
    assert_eq!(minutes, [0, 5, 15, 35, 65, 95]);
}

#[test]
fn a_node_at_exactly_half_goes_after_ten_minutes_and_one_above_stays() {
    for (millicores, nodes) in [(2000, 1), (2001, 2)] {
        let mut web = deployment("web", 1, shape(millicores));
        web.template.annotations.insert(SAFE_TO_EVICT, "true");
        let mut world = half_idle(web);
        let mut pinned = deployment("pinned", 1, shape(1000));
        pinned.template.annotations.insert(SAFE_TO_EVICT, "false");
        world.apply_workload(pinned);
        world.run_for(mins(10));
        assert_eq!(world.nodes().len(), 2);
        world.run_for(mins(1));
        assert_eq!((world.nodes().len(), world.ledger().evictions), (nodes, 2 - nodes as u64), "{millicores}m");
    }
}

#[test]
fn pods_that_may_not_be_evicted_keep_their_nodes() {
    let web = |edit: fn(&mut Workload)| {
        let mut web = deployment("web", 2, shape(1000));
        edit(&mut web);
        web
    };
    let cases = [
        ("plain", web(|_| {}), 1),
        ("not safe", web(|web| web.template.annotations.insert(SAFE_TO_EVICT, "false")), 2),
        ("local storage", web(|web| Arc::make_mut(&mut web.template.shape).has_local_storage = true), 2),
        ("system", web(|web| web.meta.namespace = "kube-system".into()), 2),
    ];
    for (case, web, nodes) in cases {
        let mut world = half_idle(web);
        world.run_for(mins(30));
        assert_eq!(world.nodes().len(), nodes, "{case}");
        world.run_for(mins(35));
        assert_eq!(world.nodes().len(), if case == "system" { 1 } else { nodes }, "{case}, after an hour");
    }
}

#[test]
fn an_exhausted_budget_keeps_a_node() {
    let mut world = half_idle(deployment("web", 2, shape(1000)));
    let budget = |count| PodDisruptionBudget {
        meta: Meta::named("default", "web"),
        selector: Some(app_selector("web")),
        min_available: Some(Amount::Count(count)),
        ..PodDisruptionBudget::default()
    };
    for (count, nodes) in [(2, 2), (1, 1)] {
        world.apply(Object::PodDisruptionBudget(Arc::new(budget(count))));
        world.run_for(mins(20));
        assert_eq!(world.nodes().len(), nodes, "minAvailable {count}");
    }
}

#[test]
fn empty_nodes_go_down_to_the_minimum_but_not_soon_after_a_scale_up() {
    let mut world = world([NodeGroup { min: 1, desired: 3, ..group("small") }, group("large")]);
    world.apply_workload(deployment("big", 0, shape(7000)));
    world.run_for(mins(8));
    world.scale(WorkloadKind::Deployment, &key("big"), 1);
    world.run_for(mins(60));
    let mut machines = machines(&world);
    machines.sort_unstable();
    let gone = ("small", 10, Some(490 + 600 + 5));
    assert_eq!(machines, [("large", 490, None), ("small", 10, None), gone, gone]);
}

#[test]
fn default_groups_keep_to_the_pool_and_its_limits() {
    let mut world = world_in(catalog(), Groups::Default);
    let mut pool = NodePool { meta: Meta::named("", "general"), ..NodePool::default() };
    pool.template.spec.requirements = vec![one_of(keys::INSTANCE_TYPE, &["medium"]), one_of("team", &["a", "b"])];
    pool.limits.set(keys::CPU, 9000);
    world.apply(Object::NodePool(Arc::new(pool)));
    world.apply_workload(deployment("web", 3, PodShape { node_selector: labels(&[("team", "b")]), ..shape(3000) }));
    world.run_for(mins(5));
    assert_eq!(machines(&world), [("medium", 10, None); 2]);
    assert_eq!(world.ledger().gauge.running, 2);
}

#[test]
fn an_idle_year_takes_no_steps_and_a_bounded_series_that_adds_up() {
    let mut world = half_idle(deployment("web", 2, shape(1900)));
    world.apply_workload(deployment("huge", 1, shape(99_000)));
    world.run_for(mins(60));
    let mut steps = 0;
    world.run_until(SignedDuration::from_hours(24 * 365), |_| {
        steps += 1;
        false
    });
    assert_eq!(steps, 1);

    let (samples, leases) = (world.ledger().series.samples(), &world.ledger().leases);
    let hours = leases.iter().map(|own| own.terminated.unwrap_or(world.now()).duration_since(own.launched));
    let bill = 0.19 * hours.map(|held| held.as_secs_f64() / 3600.0).sum::<f64>();
    let whole = Sample::spanning(samples);
    assert!((300..=600).contains(&samples.len()));
    assert!((whole.cost * whole.seconds / 3600.0 - bill).abs() < 1e-6);
}
