use serde_json::{Value, json};

use crate::{items, tenon};

pub const WEB: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, resources: {requests: {cpu: 1500m, memory: 1Gi}}}]}
";

pub fn with_scenario(spec: &str) -> String {
    format!("{WEB}---\napiVersion: tenon.dev/v1alpha1\nkind: Scenario\nmetadata: {{name: test}}\nspec: {spec}\n")
}

pub fn run_of(input: &str) -> Value {
    tenon("simulate -f - -o json", input).json()["runs"][0].take()
}

pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn the_shop_runs_every_pod_and_repeats_itself_for_a_seed() {
    let [first, again, other] =
        [1, 1, 2].map(|seed| tenon(&format!("simulate -f ../../../examples/shop -o json --seed {seed}"), ""));
    assert_eq!((first.stderr.as_str(), &first.stdout), ("", &again.stdout));
    assert_ne!(first.stdout, other.stdout);
    let run = &first.json()["runs"][0];
    assert_eq!(run["pendingPods"], json!([]));
    assert!((45.0..50.0).contains(&number(&run["podWaitSeconds"]["max"])), "{run}");
}

#[test]
fn nodes_are_billed_from_launch_and_pods_wait_for_them_to_boot() {
    let run =
        run_of(&with_scenario("{duration: 2h, bootTime: 3m, events: [{at: 1h, scale: {name: web, replicas: 9}}]}"));
    let nodes = items(&run["nodes"]);
    let launches: Vec<_> = nodes.iter().map(|node| number(&node["launchedAt"]).round()).collect();
    assert_eq!((launches[0], launches[launches.len() - 1]), (1.0, 3601.0));
    let bill = |node: &Value| number(&node["pricePerHour"]) * (7200.0 - number(&node["launchedAt"])) / 3600.0;
    assert!((nodes.iter().map(bill).sum::<f64>() - number(&run["totalCost"])).abs() < 1e-6);
    assert_eq!(number(&run["podWaitSeconds"]["p50"]).round(), 182.0);
    assert_eq!((&run["pendingAtEnd"], &run["evictions"]), (&json!(0), &json!(0)));
}

#[test]
fn without_a_scenario_it_runs_for_an_hour_and_costs_what_the_plan_does() {
    let result = tenon("simulate -f - -o json", WEB).json();
    assert_eq!(result["durationSeconds"], 3600.0);
    assert_eq!(result["runs"][0]["finalCostPerHour"], tenon("plan -f - -o json", WEB).json()["costPerHour"]);
}

#[test]
fn a_workload_adopts_the_pods_that_already_run() {
    let dump = "
apiVersion: v1
kind: Node
metadata: {name: old}
status: {allocatable: {cpu: 4, memory: 8Gi, pods: 110}}
---
apiVersion: v1
kind: Pod
metadata: {name: web-abc-x, labels: {app: web}, ownerReferences: [{kind: ReplicaSet, name: web-abc, uid: u}]}
spec: {nodeName: old, containers: [{name: web, resources: {requests: {cpu: 1500m}}}]}
";
    let outcome = tenon("simulate -f -", &format!("{WEB}---{dump}"));
    assert!(outcome.stdout.contains("At the end, 1 node at $0.0000 an hour"), "{outcome:?}");
    assert!(outcome.stdout.contains("1 pod started"), "{outcome:?}");
    assert!(outcome.stderr.contains("count as free: old"), "{outcome:?}");
}

#[test]
fn a_pod_that_never_runs_is_listed_with_its_reason() {
    let run = run_of(&WEB.replace("1500m", "9000"));
    assert_eq!((&run["pendingAtEnd"], &run["nodes"]), (&json!(2), &json!([])));
    assert!(run["pendingPods"][0]["reason"].as_str().unwrap().contains("CPU"), "{run}");
}

#[test]
fn a_bad_scenario_is_refused_by_name() {
    for (spec, expected) in [
        ("{duration: 1d}", "a day is 24h"),
        ("{boottime: 1m}", "did you mean bootTime?"),
        ("{events: [{at: 1m, interrupt: {percent: 120}}]}", "write a number from 0 to 100"),
        ("{events: [{at: 1m, interrupt: {percent: 1, count: 1}}]}", "count is given beside percent"),
        ("{events: [{at: 1m, interrupt: {}, failNodes: {}}]}", "failNodes is in one event with interrupt"),
        ("{events: [{at: 1m, failNodes: null}]}", "spec.events[0].failNodes is empty"),
        ("{events: [{at: 1m, unavailable: {zone: [a]}}]}", "did you mean zones?"),
        ("{events: [{at: 1m, unavailable: {capacityTypes: [cheap]}}]}", "one of reserved, spot, on-demand"),
        ("{events: [{at: 1m, price: {}}]}", "expected either factor or perHour"),
        ("{events: [{at: 1m, apply: app.yaml}]}", "expected manifests"),
        ("{events: [{at: 1m, apply: {kind: Deploymnet, apiVersion: apps/v1}}]}", "did you mean Deployment?"),
        ("{events: [{at: 1m, delete: {kind: StatefulSet, name: web}}]}", "did you mean Deployment"),
        ("{dailyLoad: [{name: web, min: 5, max: 2}]}", "less than min"),
        ("{dailyLoad: [{name: wbe, min: 1, max: 2}]}", "spec.dailyLoad[0] scales"),
        ("{events: [{at: 1m}]}", "nothing happens in it"),
        ("{events: [{scale: {name: web, replicas: 1}}]}", "spec.events[0].at is missing"),
        ("{events: [{at: 1m, scale: {name: web, replicas: -1}}]}", "spec.events[0].scale.replicas"),
        ("{events: [{at: 1m, scale: {namespace: x, name: web, replicas: 1}}]}", "Deployment \"default/web\"?"),
    ] {
        let outcome = tenon("simulate -f -", &with_scenario(spec));
        assert!(outcome.status == Some(2) && outcome.stderr.contains(expected), "{spec}: {outcome:?}");
    }
}

#[test]
fn events_after_the_end_are_announced_and_skipped() {
    let outcome =
        tenon("simulate -f -", &with_scenario("{duration: 1h, events: [{at: 2h, scale: {name: web, replicas: 9}}]}"));
    assert!(outcome.stderr.contains("events from 2h on do not happen"), "{outcome:?}");
    assert!(outcome.stdout.contains("2 pods started"), "{outcome:?}");
}
