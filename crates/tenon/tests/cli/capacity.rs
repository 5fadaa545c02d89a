//! What `plan` adds to the pods that it is given.

use serde_json::{Value, json};

use crate::{items, tenon};

const PLAN: &str = "plan --catalog catalog.yaml -f - -o json";

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> String {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}).to_string()
}

fn web(replicas: u32) -> String {
    let containers = json!([{"resources": {"requests": {"cpu": 1}}}]);
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": containers}});
    object("apps/v1", "Deployment", "web", json!({"replicas": replicas, "template": template}))
}

fn buffer(workload: &str) -> String {
    let spec = json!({"scalableRef": {"kind": "Deployment", "name": workload}, "percentage": 50});
    object("autoscaling.x-k8s.io/v1beta1", "CapacityBuffer", "spare", spec)
}

fn with_default_spread(constraint: Value) -> String {
    format!("{PLAN} --scheduler-config {}", json!({"podTopologySpread": {"defaultConstraints": [constraint]}}))
}

#[test]
fn a_static_pools_nodes_are_planned_and_take_pods() {
    let class = json!({"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"});
    let requirements = json!([{"key": "team", "operator": "In", "values": ["a"]}]);
    let spec = json!({"replicas": 2, "template": {"spec": {"nodeClassRef": class, "requirements": requirements}}});
    let plan = tenon(PLAN, &(object("karpenter.sh/v1", "NodePool", "fixed", spec) + &web(3))).json();
    assert_eq!((items(&plan["nodes"]).len(), &plan["costPerHour"]), (2, &json!(0.153)));
    assert!(items(&plan["nodes"]).iter().all(|node| items(&node["pods"]).len() == 1 && node["labels"]["team"] == "a"));
    assert_eq!((items(&plan["existing"]).len(), items(&plan["unschedulable"]).len()), (0, 1));
}

#[test]
fn a_buffer_adds_pods_or_a_warning() {
    let plan = tenon(PLAN, &(web(2) + &buffer("web"))).json();
    assert!(items(&plan["nodes"][0]["pods"]).contains(&json!("default/buffer:spare-0")), "{plan}");
    let warnings = tenon(PLAN, &(web(2) + &buffer("other"))).stderr;
    assert!(warnings.contains("default/spare: its namespace has no Deployment other"), "{warnings}");
}

#[test]
fn the_schedulers_default_constraints_spread_a_deployment() {
    let zonal =
        json!({"maxSkew": 1, "topologyKey": "topology.kubernetes.io/zone", "whenUnsatisfiable": "DoNotSchedule"});
    assert_eq!(items(&tenon(&with_default_spread(zonal.clone()), &web(3)).json()["nodes"]).len(), 3);
    for (field, value) in
        [("maxSkew", json!(0)), ("labelSelector", json!({})), ("topologyKey", json!("a/b/c")), ("skew", json!(1))]
    {
        let mut wrong = zonal.clone();
        wrong[field] = value;
        let outcome = tenon(&with_default_spread(wrong), &web(3));
        assert_eq!(outcome.status, Some(2), "{field}");
    }
}
