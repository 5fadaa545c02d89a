use serde_json::{Value, json};

use crate::simulate::{WEB, number, run_of, with_scenario};
use crate::{items, tenon};

/// Two pods of 1.5 CPUs, for which one c6a.xlarge is cheapest.
fn run_with(events: &str) -> Value {
    let input = with_scenario(&format!("{{duration: 2h, events: [{events}]}}"));
    tenon("simulate -f - --catalog catalog.yaml -o json", &input).json()["runs"][0].take()
}

fn each<'a>(run: &'a Value, field: &str) -> Vec<&'a Value> {
    items(&run["nodes"]).iter().map(|node| &node[field]).collect()
}

fn longest_wait(run: &Value) -> f64 {
    number(&run["podWaitSeconds"]["max"])
}

#[test]
fn a_sold_out_type_or_zone_is_passed_over_without_delay() {
    let run = run_with(
        "{at: 0s, unavailable: {instanceTypes: ['c6a.*']}}, {at: 0s, unavailable: {zones: [us-east-1a, '*b']}}",
    );
    assert!(each(&run, "instanceType").iter().all(|own| own.as_str().unwrap().starts_with("m6a.")), "{run}");
    assert!(each(&run, "zone").iter().all(|zone| *zone == "us-east-1c"), "{run}");
    assert!(run["pendingAtEnd"] == 0 && longest_wait(&run) < 60.0, "{run}");
}

#[test]
fn pods_wait_out_a_shortage_of_everything() {
    let run = run_with("{at: 0s, unavailable: {for: 30m}}");
    assert!(each(&run, "launchedAt").iter().all(|at| (1800.0..2100.0).contains(&number(at))), "{run}");
    assert_eq!(run["pendingAtEnd"], 0);
}

#[test]
fn only_as_many_machines_run_as_are_left() {
    let run = run_with("{at: 0s, unavailable: {remaining: 2}}, {at: 0s, scale: {name: web, replicas: 60}}");
    assert_eq!(each(&run, "terminatedAt").iter().filter(|at| at.is_null()).count(), 2, "{run}");
    assert!(number(&run["pendingAtEnd"]) >= 40.0, "{run}");
}

#[test]
fn a_running_machine_is_billed_at_each_price_in_turn() {
    let (plain, dear) = (run_with(""), run_with("{at: 30m, price: {factor: 3, for: 1h}}"));
    let extra = number(&dear["totalCost"]) - number(&plain["totalCost"]);
    assert!((extra - 2.0 * 0.153).abs() < 1e-6, "{dear}");
    assert_eq!(dear["finalCostPerHour"], plain["finalCostPerHour"]);
}

#[test]
fn a_new_price_steers_what_is_bought() {
    let run = run_with("{at: 0s, price: {instanceTypes: [m6a.4xlarge], perHour: 0.01}}");
    assert_eq!((each(&run, "instanceType"), &run["finalCostPerHour"]), (vec![&json!("m6a.4xlarge")], &json!(0.01)));
}

#[test]
fn interrupted_and_failed_machines_are_gone_in_time_and_replaced() {
    for (event, latest) in [("interrupt: {}", 3720.0), ("interrupt: {notice: 1s}", 3601.0), ("failNodes: {}", 3600.0)] {
        let run = run_with(&format!("{{at: 1h, {event}}}"));
        let (gone, left): (Vec<_>, Vec<_>) = each(&run, "terminatedAt").into_iter().partition(|at| !at.is_null());
        assert!(gone.iter().all(|at| (3600.0..=latest).contains(&number(at))), "{event}: {run}");
        assert!(!gone.is_empty() && !left.is_empty() && run["pendingAtEnd"] == 0, "{event}: {run}");
    }
}

#[test]
fn a_share_is_drawn_from_the_machines_that_match() {
    let gone = |event: &str| {
        let run = run_with(&format!("{{at: 0s, scale: {{name: web, replicas: 100}}}}, {{at: 1h, {event}}}"));
        let launched = each(&run, "launchedAt").iter().filter(|at| number(at) < 3600.0).count();
        (each(&run, "terminatedAt").iter().filter(|at| **at == 3600.0).count(), launched)
    };
    let (half, all) = gone("failNodes: {percent: 50}");
    assert_eq!(half, all.div_ceil(2));
    assert_eq!(gone("failNodes: {count: 3}").0, 3);
    assert_eq!(gone("failNodes: {capacityTypes: [spot]}").0, 0);
}

#[test]
fn a_spot_discount_is_charged_and_stated() {
    let pool = "---\n{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: any}, spec: {template: {spec: \
                {nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}, requirements: []}}}}";
    let input = with_scenario("{spotDiscountPercent: 75}") + pool;
    let result = tenon("simulate -f - --catalog catalog.yaml -o json", &input).json();
    assert_eq!(result["runs"][0]["finalCostPerHour"], 0.03825);
    assert!(result["estimateNote"].as_str().unwrap().contains("spot at 75% off"));
}

#[test]
fn an_event_that_selects_nothing_is_announced() {
    let outcome = tenon("simulate -f -", &with_scenario("{events: [{at: 1m, unavailable: {zones: [eu-west-1a]}}]}"));
    assert!(outcome.stderr.contains("the catalog has no machines in eu-west-1a"), "{outcome:?}");
}

fn started(events: &str, more: &str) -> String {
    // Consolidation would start pods too.
    let pool = "---\n{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: p}, spec: {disruption: {consolidateAfter: Never}, \
                template: {spec: {nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}}}}}\n";
    let outcome = tenon("simulate -f -", &(with_scenario(&format!("{{events: [{events}]}}")) + pool + more));
    let line = outcome.stdout.lines().find_map(|line| line.strip_prefix("Waiting: "));
    assert!(outcome.stdout.contains("Pending at the end: 0"), "{outcome:?}");
    line.unwrap().split(' ').next().unwrap().to_owned()
}

fn workload(kind: &str, name: &str, replicas: u32, requests: &str) -> String {
    format!(
        "{{apiVersion: apps/v1, kind: {kind}, metadata: {{name: {name}}}, spec: {{replicas: {replicas}, template: \
         {{metadata: {{labels: {{app: {name}}}}}, spec: {{containers: [{{name: web, resources: {{requests: \
         {requests}}}}}]}}}}}}}}"
    )
}

#[test]
fn applying_again_replaces_a_workload_and_rolls_out_a_new_template() {
    let apply = |manifest: String| format!("{{at: 10m, apply: {manifest}}}");
    assert_eq!(started(&apply(workload("Deployment", "web", 3, "{cpu: 1500m, memory: 1Gi}")), ""), "3");
    assert_eq!(started(&apply(workload("Deployment", "web", 2, "{cpu: 100m}")), ""), "4");
    let database = format!("---\n{}", workload("StatefulSet", "db", 3, "{cpu: 20m}"));
    assert_eq!(started(&apply(workload("StatefulSet", "db", 3, "{cpu: 10m}")), &database), "8");
}

#[test]
fn what_is_applied_later_gets_the_limit_ranges_defaults() {
    let limits = "---\n{apiVersion: v1, kind: LimitRange, metadata: {name: l}, \
                  spec: {limits: [{type: Container, defaultRequest: {cpu: 9000}}]}}";
    let events = format!("{{events: [{{at: 1m, apply: [{}]}}]}}", workload("Deployment", "late", 3, "{}"));
    assert_eq!(run_of(&(with_scenario(&events) + limits))["pendingAtEnd"], 3);
}

#[test]
fn deleting_a_workload_or_its_namespace_takes_its_pods() {
    for target in ["{name: web}", "{kind: Namespace, name: default}"] {
        let input = with_scenario(&format!("{{events: [{{at: 10m, delete: {target}}}]}}")).replace("1500m", "9000");
        assert_eq!(run_of(&input)["pendingAtEnd"], 0, "{target}");
    }
}

#[test]
fn a_daily_load_rises_to_its_peak_and_falls_back() {
    let replicas_after = |duration: &str| {
        let load = "dailyLoad: [{name: web, min: 10, max: 30, peakAt: 12h, every: 1h}]";
        let input = with_scenario(&format!("{{duration: {duration}, {load}}}")).replace("1500m", "9000");
        number(&run_of(&input)["pendingAtEnd"])
    };
    assert_eq!(["1m", "6h1m", "12h1m", "24h1m"].map(replicas_after), [10.0, 20.0, 30.0, 10.0]);
}

#[test]
fn a_variant_runs_the_same_workload_under_its_own_pools() {
    let result = tenon("simulate -f - -o json --variant virtual=../../../examples/simkube/nodepool.yaml", WEB).json();
    let runs: Vec<_> = items(&result["runs"]).iter().map(|run| (&run["name"], &run["pendingAtEnd"])).collect();
    // The pods do not tolerate the variant's taint.
    assert_eq!(runs, [(&json!("tenon"), &json!(0)), (&json!("virtual"), &json!(2))]);

    for (variant, expected) in [
        ("pools.yaml", "write a name and a file"),
        ("a=../../../examples/shop/services.yaml", "holds no NodePool"),
        ("a=running.yaml --variant a=running.yaml", "two variants are named"),
    ] {
        let outcome = tenon(&format!("simulate -f - --variant {variant}"), WEB);
        assert!(outcome.status == Some(2) && outcome.stderr.contains(expected), "{variant}: {outcome:?}");
    }
}

#[test]
fn the_examples_end_with_every_pod_running_and_repeat_themselves() {
    for example in ["zone-outage.yaml", "spot-storm.yaml", "daily-cycle.yaml --duration 4h10m"] {
        let [first, again] = [(); 2].map(|()| tenon(&format!("simulate -o json -f ../../../examples/{example}"), ""));
        assert_eq!((first.stderr.as_str(), &first.stdout), ("", &again.stdout), "{example}");
        assert_eq!(first.json()["runs"][0]["pendingPods"], json!([]), "{example}");
    }
}
