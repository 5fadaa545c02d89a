use tenon_model::{HostPort, Labels, NodeSelectorTerm, Protocol, Taint, TaintEffect, Toleration, glob_matches};

#[test]
fn the_last_value_for_a_label_wins() {
    let labels = Labels::from_iter([("b", "1"), ("a", "2"), ("b", "3")]);
    assert_eq!(labels, Labels::from_iter([("a", "2"), ("b", "3")]));
    assert_eq!(labels.merged(&Labels::from_iter([("a", "4")])).get("a"), Some("4"));
}

#[test]
fn an_empty_term_matches_no_node() {
    assert!(!NodeSelectorTerm::default().matches("node", &Labels::default()));
}

#[test]
fn a_toleration_matches_on_the_fields_that_it_sets() {
    let taint = Taint::new("team", "a", TaintEffect::NoSchedule);
    for (key, value, effect, expected) in [
        (None, None, None, true),
        (Some("team"), Some("a"), Some(TaintEffect::NoSchedule), true),
        (Some("team"), Some(""), None, false),
        (Some("other"), None, None, false),
        (None, None, Some(TaintEffect::NoExecute), false),
    ] {
        let toleration = Toleration { key: key.map(Into::into), value: value.map(Into::into), effect };
        assert_eq!(toleration.tolerates(&taint), expected, "{toleration:?}");
    }
}

#[test]
fn host_ports_clash_unless_protocol_or_address_differ() {
    let port = |protocol, ip: Option<&str>| HostPort { port: 53, protocol, ip: ip.map(Into::into) };
    let held = port(Protocol::Tcp, Some("10.0.0.1"));
    assert!(held.clashes_with(&port(Protocol::Tcp, None)));
    assert!(!held.clashes_with(&port(Protocol::Udp, None)));
    assert!(!held.clashes_with(&port(Protocol::Tcp, Some("10.0.0.2"))));
}

#[test]
fn a_star_stands_for_any_run_of_characters() {
    for (pattern, expected) in
        [("*", true), ("c6a.*", true), ("c*.*large", true), ("c6a.large", true), ("c6a", false), ("c6a.l*large", false)]
    {
        assert_eq!(glob_matches(pattern, "c6a.large"), expected, "{pattern}");
    }
}
