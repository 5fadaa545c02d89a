//! The words in which each cause is told.

use super::pools::diverse_pool;
use super::volumes::{MOUNT, WAITS, bound, class, limit_of_two, stateful, unbound};
use super::*;

fn web(spec: &str) -> String {
    app("web", 1, "1", spec)
}

fn limited(limits: &str) -> String {
    pool_with("general", &format!("limits: {{{limits}}}"), "", "requirements: []")
}

/// Each case's name and reason, one a line.
fn told(cases: &[(&str, &[String])]) -> String {
    cases.iter().map(|(name, manifests)| format!("{name}: {}\n", plan(manifests).reason())).collect()
}

#[test]
fn causes_in_the_pod_or_its_volumes() {
    let claim = |from: &str, to: &str| bound("csi: {driver: disk}", "zone In a").replacen(from, to, 1);
    let mounting = |storage: String| [pool(""), class(WAITS), storage, web(MOUNT)];
    let reasons = told(&[
        ("no pool", &[web("")]),
        ("DRA", &[pool(""), web("resourceClaims: [{name: gpu, resourceClaimName: gpu}]")]),
        ("gates", &[pool(""), pod("name: web", "1", "schedulingGates: [{name: wait}]")]),
        ("no claim", &mounting(String::new())),
        ("deleting", &mounting(claim("name: data,", "name: data, deletionTimestamp: '2026-01-01T00:00:00Z',"))),
        ("lost", &mounting(claim("phase: Bound", "phase: Lost"))),
        ("no volume", &mounting(claim("volumeName: pv", "volumeName: gone"))),
        ("no class", &mounting(unbound(""))),
        ("missing class", &mounting(unbound("gone"))),
        ("immediate", &[pool(""), class(""), unbound("fast"), web(MOUNT)]),
        ("volume zone", &mounting(bound("csi: {driver: disk}", "zone In d"))),
        ("local volume", &mounting(bound("local: {path: /data}", "kubernetes.io/hostname In n1"))),
        ("attachments", &[pool(""), class(WAITS), limit_of_two(), stateful(1, &["one", "two", "three"])]),
    ]);
    insta::assert_snapshot!(reasons);
}

#[test]
fn causes_in_the_pool() {
    let tainted = pool_with("gpu", "", "", "requirements: [], taints: [{key: gpu, effect: NoSchedule}]");
    let requests =
        |requests: &str| web(&format!("containers: [{{name: main, resources: {{limits: {{{requests}}}}}}}]"));
    let reasons = told(&[
        ("static", &[pool_with("fixed", "replicas: 1", "", "requirements: []"), web("")]),
        ("no types", &[pool(&req("type In huge")), web("")]),
        ("contradiction", &[pool(&[req("team In a"), req("team In b")].join(", ")), web("")]),
        ("taint", &[tainted.clone(), web("")]),
        ("zone", &[pool(&req("zone In a b")), web(&requires(&["zone In c"]))]),
        ("unset label", &[pool(""), web("nodeSelector: {team: a}")]),
        ("other value", &[pool_with("general", "", "team: b", "requirements: []"), web("nodeSelector: {team: a}")]),
        ("at odds", &[pool(""), web(&format!("nodeSelector: {{{ZONE}: a}}, {}", requires(&["zone In b"])))]),
        ("other pool", &[pool(""), web("nodeSelector: {karpenter.sh/nodepool: gpu}")]),
        ("hostname", &[pool(""), web("nodeSelector: {kubernetes.io/hostname: n1}")]),
        ("cpu", &[pool(""), app("web", 1, "200", "")]),
        ("daemons' share", &[pool(""), daemon("agent", "500m", ""), app("web", 1, "8", "")]),
        ("daemons alone", &[pool(""), daemon("agent", "9", ""), web("")]),
        ("selected type", &[pool(""), app("web", 1, "3", &requires(&["type In small"]))]),
        ("memory", &[pool(""), requests("cpu: 1, memory: 40Gi")]),
        ("gpu", &[pool(""), requests("nvidia.com/gpu: 1")]),
        ("minValues", &[diverse_pool(3), app("web", 1, "3", "")]),
        ("cpu limit", &[limited("cpu: 5"), app("web", 2, "3", "")]),
        ("node limit", &[limited("nodes: 1"), app("web", 2, "5", "")]),
        ("closest pool first", &[tainted, pool(""), app("web", 1, "9", "")]),
    ]);
    insta::assert_snapshot!(reasons);
}

#[test]
fn causes_among_pods() {
    let apart = |app| affinity("podAntiAffinity", ZONE, app, "");
    let (db, in_b) = (node("n1", "a", 1) + &running("db", "n1", ""), pool(&req("zone In b")));
    let guard = node("n1", "b", 1) + &running("guard", "n1", &apart("web"));
    let reasons = told(&[
        ("port", &[pool(""), daemon("agent", "0", &host_port("hostPort: 80")), web(&host_port("hostPort: 80"))]),
        ("daemon", &[pool(""), daemon("agent", "0", ""), web(&affinity("podAntiAffinity", HOSTNAME, "agent", ""))]),
        ("own anti-affinity", &[pool(""), app("web", 4, "1", &apart("web"))]),
        ("their anti-affinity", &[in_b.clone(), guard, web("")]),
        ("no match", &[pool(""), web(&affinity("podAffinity", ZONE, "db", ""))]),
        ("no match on any node", &[pool(""), web(&affinity("podAffinity", HOSTNAME, "db", ""))]),
        ("match elsewhere", &[in_b.clone(), db.clone(), web(&affinity("podAffinity", ZONE, "db", ""))]),
        ("match on a full node", &[pool(""), db.clone(), web(&affinity("podAffinity", HOSTNAME, "db", ""))]),
        ("skew", &[in_b, db, app("web", 2, "1", &spread(ZONE, ""))]),
        ("minDomains", &[pool(""), app("web", 4, "1", &spread(ZONE, "minDomains: 4"))]),
        ("no such key", &[pool(""), web(&spread("rack", ""))]),
    ]);
    insta::assert_snapshot!(reasons);
}

#[test]
fn causes_at_the_provider() {
    let sold_out = catalog_where("large", |large| large.offerings.iter_mut().for_each(|own| own.available = false));
    assert_eq!(
        plan_with(&[pool(""), app("web", 1, "6", "")], sold_out, Options::default()).reason(),
        "every offering in NodePool general that holds it is unavailable (large): allow more types or zones"
    );
    let manifests = [pool(&req("karpenter.sh/capacity-type In reserved")), app("web", 2, "3", "")];
    assert_eq!(
        plan_with(&manifests, catalog_with_reservation(), Options::default()).reason(),
        "reservation r-1 of NodePool general is used up (1 of 1): allow another capacity type"
    );
}
