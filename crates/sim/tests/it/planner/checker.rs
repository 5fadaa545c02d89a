//! The checker accepts good plans and names the fault in bad ones.

use std::sync::Arc;

use tenon_model::*;
use tenon_planner::{Plan, PlannedNode, Problem};
use tenon_sim::{Misfit, Violation, check_plan};

use super::offers::{offers, placement, plan_of};
use crate::fixtures::*;

/// Pod `N` has the `N`th shape, and the label `app=web`.
pub fn problem(shapes: impl IntoIterator<Item = PodShape>) -> Problem {
    let pod =
        |(index, shape): (usize, PodShape)| Arc::new(template("web", shape).pod("default".into(), index.to_string()));
    let mut problem = Problem {
        catalog: catalog(),
        pending: shapes.into_iter().enumerate().map(pod).collect(),
        ..Problem::default()
    };
    let mut pool = NodePool { meta: Meta::named("", "pool"), ..NodePool::default() };
    pool.template.spec.class = class_ref();
    problem.cluster.pools.push(Arc::new(pool));
    problem
}

pub fn small(problem: &Problem, zone: &str, pods: &[usize]) -> PlannedNode {
    let offer =
        offers(problem).into_iter().rfind(|own| &*own.instance_type.name == "small" && own.offering.zone() == zone);
    offer.unwrap().node(pods.iter().map(|index| problem.pending[*index].clone()).collect())
}

/// Checks a plan of small nodes, each given by its zone and its pods.
fn check(problem: &Problem, nodes: &[(&str, &[usize])]) -> Result<(), Violation> {
    check_plan(
        problem,
        &plan_of(problem, nodes.iter().map(|(zone, pods)| small(problem, zone, pods)).collect(), Vec::new()),
    )
}

fn misfit(verdict: Result<(), Violation>) -> Misfit {
    match verdict {
        Err(Violation::Misfit { misfit, .. } | Violation::NoOrder { misfit, .. }) => misfit,
        other => panic!("{other:?}"),
    }
}

#[test]
fn rejects_a_plan_that_misstates_anything() {
    let mut problem = problem([shape(500)]);
    Arc::make_mut(&mut problem.cluster.pools[0]).template.spec.requirements.push(one_of(keys::ZONE, &["a"]));
    problem.cluster.daemon_sets.push(Arc::new(daemon_set("logs", shape(100))));
    let good = plan_of(&problem, vec![small(&problem, "a", &[0])], Vec::new());
    assert_eq!(check_plan(&problem, &good), Ok(()));
    let rejects = |expected: &str, spoil: fn(&mut Plan)| {
        let mut plan = good.clone();
        spoil(&mut plan);
        let violation = check_plan(&problem, &plan).unwrap_err().to_string();
        assert!(violation.contains(expected), "{violation}");
    };
    rejects("exactly once", |plan| plan.nodes[0].pods.clear());
    rejects("exactly once", |plan| plan.unschedulable[0].pods = plan.nodes[0].pods.clone());
    rejects("states a cost", |plan| plan.cost = HourlyPrice::ZERO);
    rejects("price is wrong", |plan| (plan.cost, plan.nodes[0].offering.price) = Default::default());
    rejects("size is wrong", |plan| Arc::make_mut(&mut plan.nodes[0].instance_type).allocatable.set(keys::CPU, 9000));
    rejects("nothing gives it the label", |plan| plan.nodes[0].labels.insert("team", "red"));
    rejects("lacks the label", |plan| plan.nodes[0].labels.insert(keys::ARCH, "arm64"));
    rejects("DaemonSets", |plan| plan.nodes[0].daemon_sets.clear());
    rejects("no such node", |plan| {
        plan.existing.push(placement("gone", plan.nodes.remove(0).pods));
        plan.cost = HourlyPrice::ZERO;
    });
    rejects("pool's requirements", |plan| {
        plan.nodes[0].offering.labels.insert(keys::ZONE, "b");
        plan.nodes[0].labels.insert(keys::ZONE, "b");
    });
    rejects("not on sale", |plan| {
        plan.nodes[0].offering.labels.insert(keys::CAPACITY_TYPE, "spot");
        plan.nodes[0].labels.insert(keys::CAPACITY_TYPE, "spot");
    });
}

#[test]
fn counts_in_flight_nodes_against_limits_and_reservations() {
    let mut problem = problem([shape(500)]);
    let reservation = Some(Reservation { id: "r".into(), capacity: 1 });
    let mut kind = instance_type("small", 2, 0.1);
    kind.offerings.push(Offering { reservation, ..offering("a", CapacityType::Reserved, 0.0) });
    problem.catalog = Arc::new(Catalog::new([kind]));
    Arc::make_mut(&mut problem.cluster.pools[0]).limits.set(keys::CPU, 4000);
    assert_eq!(check(&problem, &[("a", &[0]), ("b", &[])]), Ok(()));

    let (claim, _) = offers(&problem).last().unwrap().launched("old", false, false);
    problem.cluster.claims.push(Arc::new(claim));
    assert_eq!(check(&problem, &[("a", &[0])]), Err(Violation::Overdrawn("r".into())));
    assert!(matches!(check(&problem, &[("b", &[0]), ("b", &[])]), Err(Violation::OverLimit { .. })));
}

#[test]
fn leaves_room_for_daemon_sets_on_new_and_existing_nodes() {
    let mut problem = problem([shape(2000)]);
    problem.cluster.nodes.push(Arc::new(node("old", "a", 2)));
    let on_old = plan_of(&problem, Vec::new(), vec![placement("old", problem.pending.clone())]);
    assert_eq!((check(&problem, &[("a", &[0])]), check_plan(&problem, &on_old)), (Ok(()), Ok(())));
    problem.cluster.daemon_sets.push(Arc::new(daemon_set("logs", shape(100))));
    assert_eq!([check(&problem, &[("a", &[0])]), check_plan(&problem, &on_old)].map(misfit), [Misfit::Resources; 2]);
}

#[test]
fn rejects_pods_that_break_a_rule() {
    let (zones, port) = (affinity_term(keys::ZONE, "web"), HostPort { port: 80, protocol: Protocol::Tcp, ip: None });
    for (shape, expected) in [
        (PodShape { node_selector: labels(&[(keys::ZONE, "a")]), ..shape(100) }, Misfit::NodeAffinity),
        (PodShape { host_ports: vec![port], ..shape(100) }, Misfit::HostPort),
        (PodShape { anti_affinity: vec![zones.clone()], ..shape(100) }, Misfit::AntiAffinity),
        (PodShape { affinity: vec![zones], ..shape(100) }, Misfit::Affinity),
        (PodShape { spread: vec![spread(keys::ZONE, "web")], ..shape(100) }, Misfit::Spread),
    ] {
        assert_eq!(misfit(check(&problem(vec![shape; 4]), &[("a", &[0, 1, 2]), ("b", &[3])])), expected);
    }
}

#[test]
fn a_zone_is_a_domain_once_it_has_a_node() {
    let mut problem = problem(vec![PodShape { spread: vec![spread(keys::ZONE, "web")], ..shape(100) }; 2]);
    assert_eq!(check(&problem, &[("a", &[0, 1])]), Ok(()));
    problem.cluster.nodes.push(Arc::new(Node { cordoned: true, ..node("old", "c", 2) }));
    assert_eq!(misfit(check(&problem, &[("a", &[0, 1])])), Misfit::Spread);
}

#[test]
fn finds_an_order_that_takes_backtracking() {
    // Pod 0 always fits, but once it is bound, pod 1 no longer does.
    let skewed =
        |max_skew| PodShape { spread: vec![SpreadConstraint { max_skew, ..spread(keys::ZONE, "web") }], ..shape(100) };
    assert_eq!(check(&problem([skewed(2), skewed(1)]), &[("a", &[0, 1]), ("b", &[])]), Ok(()));
}

#[test]
fn pods_that_share_an_unbound_claim_must_share_a_zone() {
    let mut problem = problem([shape(100), shape(100)]);
    problem.cluster.storage_classes.push(Arc::new(storage_class("disk")));
    problem.cluster.volume_claims.push(Arc::new(volume_claim("data", "disk")));
    problem.pending.iter_mut().for_each(|pod| Arc::make_mut(pod).volume_claims.push("data".into()));
    assert_eq!(check(&problem, &[("a", &[0]), ("a", &[1])]), Ok(()));
    assert_eq!(misfit(check(&problem, &[("a", &[0]), ("b", &[1])])), Misfit::VolumeTopology);
}
