//! The model of kube-scheduler, seen through where pods end up.

use std::sync::Arc;

use tenon_model::*;
use tenon_sim::World;

use crate::fixtures::*;

/// Nodes `a`, `b` and `c`, in the zones of those names.
fn zonal_nodes(cpus: [i64; 3]) -> [Node; 3] {
    [0, 1, 2].map(|index| node(ZONES[index], ZONES[index], cpus[index]))
}

fn deploy(world: &mut World, workload: Workload) -> String {
    let app = workload.meta.name.clone();
    world.apply_workload(workload);
    world.run_for(secs(10));
    whereabouts(world, &app)
}

fn in_zone(zone: &str) -> PodShape {
    PodShape { node_selector: labels(&[(keys::ZONE, zone)]), ..shape(100) }
}

#[test]
fn spread_counts_the_domains_that_its_policies_name() {
    let zones = spread(keys::ZONE, "web");
    let not_c = vec![NodeSelectorTerm { expressions: vec![one_of(keys::ZONE, &["a", "b"])], fields: Vec::new() }];
    for (constraint, node_affinity, expected) in [
        (zones.clone(), vec![], "- - a b"),
        (SpreadConstraint { max_skew: 2, ..zones.clone() }, vec![], "a a b b"),
        (SpreadConstraint { honor_taints: true, ..zones.clone() }, vec![], "a a b b"),
        (SpreadConstraint { honor_taints: true, min_domains: Some(3), ..zones.clone() }, vec![], "- - a b"),
        (zones.clone(), not_c.clone(), "a a b b"),
        (SpreadConstraint { honor_node_affinity: false, ..zones.clone() }, not_c, "- - a b"),
        (SpreadConstraint { selector: None, ..zones.clone() }, vec![], "a a b b"),
        (SpreadConstraint { key: "rack".into(), ..zones.clone() }, vec![], "- - - -"),
    ] {
        let mut nodes = zonal_nodes([2; 3]);
        nodes[2].taints.push(Taint::new("t", "", TaintEffect::NoSchedule));
        let shape = PodShape { spread: vec![constraint.clone()], node_affinity, ..shape(1000) };
        assert_eq!(deploy(&mut world_of(nodes), deployment("web", 4, shape)), expected, "{constraint:?}");
    }
}

#[test]
fn affinity_waits_for_its_match_unless_the_pod_matches_itself() {
    let mut world = world_of(zonal_nodes([4; 3]));
    let near = |app| PodShape { affinity: vec![affinity_term(keys::ZONE, app)], ..shape(100) };
    assert_eq!(deploy(&mut world, deployment("web", 2, near("db"))), "- -");
    deploy(&mut world, deployment("db", 1, in_zone("b")));
    assert_eq!(whereabouts(&world, "web"), "b b");
    assert!(["a a a", "b b b", "c c c"].contains(&&*deploy(&mut world, deployment("peer", 3, near("peer")))));
}

#[test]
fn anti_affinity_repels_both_ways_within_its_namespaces() {
    let own = affinity_term(keys::ZONE, "web");
    let of_team = |team| Some(LabelSelector(vec![one_of("team", &[team])]));
    for (term, expected) in [
        (own.clone(), "a"),
        (AffinityTerm { namespaces: vec!["default".into()], ..own.clone() }, "-"),
        (AffinityTerm { namespace_selector: of_team("shop"), ..own.clone() }, "-"),
        (AffinityTerm { namespace_selector: of_team("bank"), ..own.clone() }, "a"),
    ] {
        let mut loner = deployment("loner", 1, PodShape { anti_affinity: vec![term.clone()], ..in_zone("a") });
        loner.meta.namespace = "other".into();
        let web = deployment("web", 1, in_zone("a"));
        for [first, second] in [[&loner, &web], [&web, &loner]] {
            let mut world = world_of(zonal_nodes([4; 3]));
            deploy(&mut world, first.clone());
            let meta = Meta { labels: labels(&[("team", "shop")]), ..Meta::named("", "default") };
            world.apply(Object::Namespace(Arc::new(Namespace { meta })));
            assert_eq!(deploy(&mut world, second.clone()), expected, "{term:?}");
        }
    }
}

#[test]
fn a_host_port_is_taken_once_per_address() {
    let mut world = world_of([node("n", "a", 4)]);
    let listening = |ip: Option<&str>| PodShape {
        host_ports: vec![HostPort { port: 80, protocol: Protocol::Tcp, ip: ip.map(Into::into) }],
        ..shape(100)
    };
    assert_eq!(deploy(&mut world, deployment("one", 2, listening(Some("127.0.0.1")))), "- n");
    assert_eq!(deploy(&mut world, deployment("two", 1, listening(Some("127.0.0.2")))), "n");
    assert_eq!(deploy(&mut world, deployment("all", 1, listening(None))), "-");
}

#[test]
fn a_volume_pins_its_zone_and_counts_once_against_the_attach_limit() {
    let mut world = world_of(zonal_nodes([4; 3]));
    world.apply(Object::StorageClass(Arc::new(storage_class("disk"))));
    let attach_limits = Resources::from_iter([("disk", 1)]);
    world.apply(Object::CsiNode(Arc::new(CsiNode { meta: Meta::named("", "b"), attach_limits })));
    let mounting = |app, claim: &str, shape| {
        let mut workload = deployment(app, 2, shape);
        workload.template.volume_claims.push(claim.into());
        workload
    };
    assert_eq!(deploy(&mut world, mounting("first", "x", in_zone("b"))), "- -");
    for name in ["x", "y"] {
        world.apply(Object::VolumeClaim(Arc::new(volume_claim(name, "disk"))));
    }
    assert_eq!(deploy(&mut world, mounting("same", "x", shape(100))), "b b");
    assert_eq!(deploy(&mut world, mounting("other", "y", in_zone("b"))), "- -");
    assert_eq!(world.snapshot(&[Kind::VolumeAttachment]).attachments.len(), 1);
}

#[test]
fn a_reserved_node_admits_only_invited_pods() {
    let taints = vec![Taint::new(keys::RESERVED_TAINT, "claim", TaintEffect::NoSchedule)];
    let mut world = world_of([Node { taints, ..node("n", "a", 4) }]);
    assert_eq!(deploy(&mut world, deployment("web", 2, shape(100))), "- -");
    let invited = Pod { reserved_for: Box::new(["claim".into()]), ..(*world.pods()[0]).clone() };
    world.apply(Object::Pod(Arc::new(invited)));
    world.run_for(secs(1));
    assert_eq!(whereabouts(&world, "web"), "- n");
}

#[test]
fn higher_priority_goes_first() {
    let mut world = world_of([node("n", "a", 1)]);
    world.apply_workload(deployment("low", 1, shape(1000)));
    assert_eq!(deploy(&mut world, deployment("high", 1, PodShape { priority: 1, ..shape(1000) })), "n");
}

#[test]
fn scoring_prefers_room_then_spreads_replicas() {
    assert_eq!(deploy(&mut world_of(zonal_nodes([2, 8, 4])), deployment("web", 1, shape(1000))), "b");
    assert_eq!(deploy(&mut world_of(zonal_nodes([4, 8, 4])), deployment("web", 3, shape(500))), "a b c");
}

#[test]
fn preferences_outweigh_room() {
    let mut nodes = zonal_nodes([2, 8, 4]);
    nodes[1].taints.push(Taint::new("t", "", TaintEffect::PreferNoSchedule));
    let mut world = world_of(nodes);
    assert_eq!(deploy(&mut world, deployment("plain", 1, shape(500))), "c");
    let term = NodeSelectorTerm { expressions: vec![one_of(keys::ZONE, &["a"])], fields: Vec::new() };
    let picky = PodShape { preferred_node_affinity: vec![Weighted { weight: 1, term }], ..shape(500) };
    assert_eq!(deploy(&mut world, deployment("picky", 1, picky)), "a");
    let term = affinity_term(keys::ZONE, "picky");
    let friend = PodShape { preferred_affinity: vec![Weighted { weight: 1, term }], ..shape(500) };
    assert_eq!(deploy(&mut world, deployment("friend", 1, friend)), "a");
}
