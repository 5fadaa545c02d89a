use std::sync::Arc;

use tenon_api::Decoder;
use tenon_model::{Kind, Object, Pod, PodShape, Taint, TaintEffect};

use crate::{CONTAINERS, object, read, workload};

fn shape(pod_spec: &str, others: &str) -> Arc<PodShape> {
    read(workload("Deployment", "", pod_spec) + others).workloads[0].template.shape.clone()
}

fn watched(decoder: &mut Decoder, name: &str, spec: &str) -> Arc<Pod> {
    let json = format!(r#"{{"metadata": {{"name": "{name}", "labels": {{"app": "web"}}}}, "spec": {{{spec}}}}}"#);
    let Ok(Object::Pod(pod)) = decoder.decode(Kind::Pod, json.as_bytes()) else { panic!("cannot decode {json}") };
    pod
}

#[test]
fn limits_add_up_like_requests_and_leave_the_shape_alone() {
    let container = |limit| format!(r#"{{"resources": {{"requests": {{"cpu": 1}}, "limits": {{"cpu": {limit}}}}}}}"#);
    let spec = |app, init| {
        let overhead = r#""overhead": {"cpu": 1, "memory": 5}"#;
        format!(r#"{overhead}, "containers": [{0}, {0}], "initContainers": [{1}]"#, container(app), container(init))
    };
    let mut decoder = Decoder::default();
    let [a, b] = [spec(2, 3), spec(2, 7)].map(|spec| watched(&mut decoder, "a", &spec));
    let limits = [&a, &b].map(|pod| pod.limits.as_ref().map(|limits| (limits.cpu(), limits.find("memory"))));
    assert_eq!(limits, [Some((5000, None)), Some((8000, None))]);
    assert!(Arc::ptr_eq(&a.shape, &b.shape));
}

#[test]
fn requests_follow_the_schedulers_formula() {
    let app = "containers: [{resources: {requests: {cpu: 2}}}]";
    let (init, sidecar) =
        ("{resources: {requests: {cpu: 4}}}", "{restartPolicy: Always, resources: {requests: {cpu: 1}}}");
    for (spec, cpus) in [
        (format!("{app}, initContainers: [{init}, {sidecar}]"), 4),
        (format!("{app}, initContainers: [{sidecar}, {init}]"), 5),
        (format!("{app}, initContainers: [{sidecar}]"), 3),
        (format!("{app}, overhead: {{cpu: 1}}, resources: {{requests: {{cpu: 6}}}}"), 7),
        (format!("{app}, resources: {{limits: {{cpu: 6}}}}"), 2),
        (format!("{CONTAINERS}, resources: {{limits: {{cpu: 6}}}}"), 6),
        (
            "containers: [{resources: {limits: {cpu: 3}}}, {resources: {requests: {cpu: 0}, limits: {cpu: 3}}}]".into(),
            3,
        ),
    ] {
        let requests = &shape(&spec, "").requests;
        assert_eq!((requests.cpu(), requests.get("pods")), (cpus * 1000, 1), "{spec}");
    }
}

#[test]
fn a_resizing_pod_holds_the_larger_size_unless_that_was_refused() {
    let refused = "{type: PodResizePending, status: 'True', reason: Infeasible}";
    for (asked, held, condition, cpus) in [(1, 2, "", 2), (3, 2, "", 3), (3, 2, refused, 2)] {
        let spec = format!("spec: {{containers: [{{name: app, resources: {{requests: {{cpu: {asked}}}}}}}]}}");
        let statuses = format!("containerStatuses: [{{name: app, resources: {{requests: {{cpu: {held}}}}}}}]");
        let pod = object("v1", "Pod", "name: a", &format!("{spec}, status: {{{statuses}, conditions: [{condition}]}}"));
        assert_eq!(read(pod).cluster.pods[0].shape.requests.cpu(), cpus * 1000);
    }
}

#[test]
fn host_ports_include_sidecars_and_the_hosts_network() {
    let spec = "containers: [{ports: [{containerPort: 80}]}], initContainers: [{ports: [{hostPort: 1}]}, \
                {restartPolicy: Always, ports: [{hostPort: 53, protocol: UDP, hostIP: 0.0.0.0}]}]";
    let ports = |spec: &str| shape(spec, "").host_ports.iter().map(ToString::to_string).collect::<Vec<_>>();
    assert_eq!(ports(spec), ["53/UDP"]);
    assert_eq!(ports(&format!("{spec}, hostNetwork: true")), ["53/UDP", "80/TCP"]);
}

#[test]
fn label_keys_add_the_pods_own_values() {
    let spread = "{topologyKey: zone, maxSkew: 1, labelSelector: {}, matchLabelKeys: [app, absent]}";
    let term = "{topologyKey: zone, labelSelector: {}, mismatchLabelKeys: [app]}";
    let affinity =
        format!("affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}");
    let shape = shape(&format!("{CONTAINERS}, topologySpreadConstraints: [{spread}], {affinity}"), "");
    assert_eq!(shape.spread[0].selector.as_ref().unwrap().to_string(), "app=web");
    assert_eq!(shape.anti_affinity[0].selector.as_ref().unwrap().to_string(), "app NotIn [web]");
}

#[test]
fn admission_applies_objects_that_come_later_in_the_input() {
    let limits = "spec: {limits: [{type: Container, defaultRequest: {cpu: 1}, default: {cpu: 8, memory: 64}}]}";
    let runtime = "overhead: {podFixed: {cpu: 250m}}, scheduling: {nodeSelector: {sandbox: 'yes'}}";
    let others = object("v1", "LimitRange", "name: a", limits)
        + &object(
            "v1",
            "LimitRange",
            "name: a, namespace: other",
            "spec: {limits: [{type: Container, max: {a.io/b: 1}}]}",
        )
        + &object("node.k8s.io/v1", "RuntimeClass", "name: kata", runtime)
        + &object("scheduling.k8s.io/v1", "PriorityClass", "name: usual", "value: 7, globalDefault: true");
    let shape = shape("runtimeClassName: kata, containers: [{}, {resources: {limits: {cpu: 2}}}]", &others);
    assert_eq!(format!("{:?}", shape.requests), r#"{"cpu": "3250m", "memory": "128", "pods": "1"}"#);
    assert_eq!((shape.node_selector.get("sandbox"), shape.priority), (Some("yes"), 7));
}

#[test]
fn daemons_tolerate_what_their_controller_adds() {
    let tolerates = |spec: &str, key: &str| {
        let taint = Taint::new(format!("node.kubernetes.io/{key}"), "", TaintEffect::NoSchedule);
        read(workload("DaemonSet", "", spec)).cluster.daemon_sets[0].template.shape.tolerates(&taint)
    };
    assert!(tolerates(CONTAINERS, "unschedulable"));
    assert!(!tolerates(CONTAINERS, "network-unavailable"));
    assert!(tolerates(&format!("{CONTAINERS}, hostNetwork: true"), "network-unavailable"));
}

#[test]
fn watched_replicas_share_a_shape_whatever_is_reserved_for_them() {
    let mut decoder = Decoder::default();
    let plain = watched(&mut decoder, "a", "");
    let reserved = watched(&mut decoder, "b", r#""tolerations": [{"key": "tenon.dev/reserved", "value": "claim-1"}]"#);
    assert!(Arc::ptr_eq(&plain.shape, &reserved.shape));
    assert_eq!(*reserved.reserved_for, ["claim-1".into()]);
}

#[test]
fn watched_pods_may_use_newer_features() {
    let spec =
        r#""affinity": {"futureAffinity": {}}, "tolerations": [{"key": "tier", "operator": "Gt", "value": "1"}]"#;
    assert_eq!(watched(&mut Decoder::default(), "a", spec).shape.tolerations.len(), 1);
}

#[test]
fn the_decoder_forgets_shapes_that_nothing_holds() {
    let mut decoder = Decoder::default();
    let held = watched(&mut decoder, "held", "");
    let dropped = Arc::downgrade(&watched(&mut decoder, "dropped", r#""priority": -1"#).shape);
    for priority in 1..2000 {
        watched(&mut decoder, "passing", &format!(r#""priority": {priority}"#));
    }
    assert!(dropped.upgrade().is_none());
    assert!(Arc::ptr_eq(&held.shape, &watched(&mut decoder, "again", "").shape));
}
