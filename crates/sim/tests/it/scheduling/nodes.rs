//! Requests, DaemonSets, host ports, and the nodes that exist or are on their way.

use super::*;

const WANTS_GPU: &str = "containers: [{name: main, resources: {limits: {nvidia.com/gpu: 1}}}]";
const DELETED: &str = "deletionTimestamp: '2026-01-01T00:00:00Z'";

fn claim(spec: &str, initialized: &str) -> String {
    let room = "{cpu: 4, memory: 16Gi, pods: 110, nvidia.com/gpu: 1}";
    let conditions = format!("[{{type: Launched, status: 'True'}}, {{type: Initialized, status: '{initialized}'}}]");
    let status = format!("providerID: i-1, capacity: {room}, allocatable: {room}, conditions: {conditions}");
    let metadata = format!("name: c1, labels: {{karpenter.sh/nodepool: general, {ZONE}: a}}");
    let body = format!("metadata: {{{metadata}}}, spec: {{{CLASS}, requirements: [], {spec}}}, status: {{{status}}}");
    object("karpenter.sh/v1", "NodeClaim", &body)
}

#[test]
fn requests_are_added_up_as_kube_scheduler_does() {
    let init = "{name: init, resources: {requests: {cpu: 4}}}";
    let sidecar = "{name: side, restartPolicy: Always, resources: {requests: {cpu: 1}}}";
    for (spec, cpus) in [
        (format!("initContainers: [{init}, {sidecar}]"), 4),
        (format!("initContainers: [{sidecar}, {init}]"), 5),
        (format!("initContainers: [{sidecar}]"), 3),
        ("overhead: {cpu: 1}".into(), 3),
        ("resources: {requests: {cpu: 6}}, overhead: {cpu: 1}".into(), 7),
    ] {
        assert_eq!(plan(&[pool(""), app("web", 1, "2", &spec)]).0.nodes[0].requests.cpu(), cpus * 1000, "{spec}");
    }
}

#[test]
fn pod_that_is_being_shrunk_still_holds_its_old_size() {
    let status = "status: {phase: Running, containerStatuses: [{name: main, resources: {requests: {cpu: 2}}}]}";
    let body = format!("metadata: {{name: old}}, {}, {status}", pod_spec("1", "nodeName: n1"));
    assert_eq!(
        plan(&[pool(""), node("n1", "a", 2), object("v1", "Pod", &body), app("web", 1, "1", "")]).types(),
        "small"
    );
}

#[test]
fn daemon_set_is_charged_only_where_it_runs() {
    let agent = daemon("agent", "1", &format!("nodeSelector: {{{ZONE}: a}}"));
    for (zone, expected) in [("zone In a", "medium"), ("zone In a b", "small")] {
        assert_eq!(plan(&[pool(&req(zone)), agent.clone(), app("web", 1, "2", "")]).types(), expected, "{zone}");
    }
    let tainted = pool_with("general", "", "", "requirements: [], taints: [{key: own, effect: NoSchedule}]");
    assert_eq!(
        plan(&[tainted, daemon("agent", "1", ""), app("web", 1, "2", "tolerations: [{operator: Exists}]")]).types(),
        "small"
    );
}

#[test]
fn existing_node_keeps_room_for_a_daemon_that_has_yet_to_start() {
    assert_eq!(
        plan(&[pool(""), node("n1", "a", 2), daemon("agent", "1", ""), app("web", 2, "1", "")]).types(),
        "small n1"
    );
}

#[test]
fn host_ports_clash_on_port_protocol_and_address() {
    let sidecar = "initContainers: [{name: side, restartPolicy: Always, ports: [{containerPort: 80, hostPort: 80}]}]";
    for (other, expected) in [
        (host_port("hostPort: 80"), "small small"),
        (host_port("hostPort: 80, hostIP: 10.0.0.1"), "small small"),
        (sidecar.into(), "small small"),
        (host_port("hostPort: 80, hostIP: 10.0.0.2"), "small"),
        (host_port("hostPort: 80, protocol: UDP"), "small"),
        (host_port("hostPort: 81"), "small"),
    ] {
        let web = app("web", 1, "0", &host_port("hostPort: 80, hostIP: 10.0.0.1"));
        assert_eq!(plan(&[pool(""), web, app("other", 1, "0", &other)]).types(), expected, "{other}");
    }
}

#[test]
fn cordoned_tainted_and_deleting_nodes_take_no_pods() {
    let deleting = node("n1", "a", 4).replace("name: n1,", &format!("name: n1, {DELETED},"));
    let tainted = node_with("n1", "a", 4, "", "taints: [{key: own, effect: NoExecute}]");
    for node in [node_with("n1", "a", 4, "", "unschedulable: true"), tainted, deleting] {
        assert_eq!(plan(&[pool(""), node, app("web", 1, "1", "")]).types(), "small");
    }
}

#[test]
fn claim_takes_pods_before_its_node_exists() {
    assert_eq!(plan(&[pool(""), claim("", "False"), app("web", 5, "1", "")]).types(), "small c1");
}

#[test]
fn booting_gpu_node_that_reports_no_gpus_is_not_bought_twice() {
    let node = node_with(
        "n1",
        "a",
        4,
        "",
        "providerID: i-1, taints: [{key: node.kubernetes.io/not-ready, effect: NoSchedule}]",
    );
    assert_eq!(plan(&[pool(""), claim("", "False"), node, app("train", 1, "0", WANTS_GPU)]).types(), "n1");
}

#[test]
fn startup_taint_counts_only_once_the_node_is_initialized() {
    let taints = "[{key: cni, effect: NoSchedule}]";
    for (initialized, expected) in [("False", "n1"), ("True", "small")] {
        let node = node_with("n1", "a", 4, "", &format!("providerID: i-1, taints: {taints}"));
        let claim = claim(&format!("startupTaints: {taints}"), initialized);
        assert_eq!(plan(&[pool(""), claim, node, app("web", 1, "1", "")]).types(), expected);
    }
}

#[test]
fn of_terminating_pods_only_a_stateful_sets_needs_another_node() {
    let manifests = ["StatefulSet", "ReplicaSet"].map(|kind| {
        let owner = format!("ownerReferences: [{{apiVersion: apps/v1, kind: {kind}, name: own, uid: u}}]");
        pod(&format!("name: {}, {DELETED}, {owner}", kind.to_lowercase()), "1", "nodeName: n1")
    });
    let cluster = Manifests::parse(node("n1", "a", 4) + &manifests.concat()).unwrap().cluster;
    let returning: Vec<&str> =
        cluster.pods.iter().filter(|pod| pod.is_reschedulable()).map(|pod| &*pod.meta.name).collect();
    assert_eq!(returning, ["statefulset"]);
}
