use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::{command, items, tenon};

const PLAN: &str = "plan --catalog catalog.yaml -f -";

fn deployment(name: &str, replicas: u32, cpus: u32) -> String {
    let template = json!({"spec": {"containers": [{"resources": {"requests": {"cpu": cpus, "memory": "1Gi"}}}]}});
    json!({"kind": "Deployment", "metadata": {"name": name}, "spec": {"replicas": replicas, "template": template}})
        .to_string()
}

#[test]
fn json_and_yaml_hold_the_documented_fields() {
    let input = deployment("api", 1, 3) + &deployment("big", 1, 200);
    let outcome = tenon(&format!("{PLAN} -o json"), &input);
    assert!(outcome.stderr.contains("assuming a default NodePool"), "{outcome:?}");
    let plan = outcome.json();
    let node = &plan["nodes"][0];
    let expected = json!({
        "name": "default-1", "nodePool": "default", "instanceType": "c6a.xlarge", "capacityType": "on-demand",
        "zone": node["labels"]["topology.kubernetes.io/zone"], "pricePerHour": 0.153, "labels": node["labels"],
        "allocatable": {"cpu": "3900m", "ephemeral-storage": "100Gi", "memory": "8182Mi", "pods": "58"},
        "requested": {"cpu": "3", "memory": "1Gi", "pods": "1"}, "pods": ["default/api-0"],
    });
    assert_eq!(plan["nodes"], json!([expected]));
    assert_eq!((&plan["existing"], &plan["costPerHour"]), (&json!([]), &json!(0.153)));
    assert!(plan["lowerBoundPerHour"].as_f64().unwrap() <= 0.153);
    assert_eq!(plan["unschedulable"][0]["pod"], "default/big-0");
    assert_eq!(serde_saphyr::from_str::<Value>(&tenon(&format!("{PLAN} -o yaml"), &input).stdout).unwrap(), plan);
}

#[test]
fn the_table_shows_fullness_cost_and_reasons() {
    let table = tenon(PLAN, &(deployment("api", 1, 3) + &deployment("big", 5, 200))).stdout;
    for part in ["default-1  c6a.xlarge", "77%", "$0.1530 an hour, $111.69 a month", "big-2 and 2 others", "200"] {
        assert!(table.contains(part), "{part:?} is not in:\n{table}");
    }
}

#[test]
fn a_large_plan_is_grouped_by_type_unless_wide() {
    let input = deployment("api", 1200, 15);
    let table = tenon(PLAN, &input).stdout;
    assert!(table.lines().count() < 10 && table.contains("1,200 new nodes"), "{table}");
    assert!(tenon(&format!("{PLAN} -o wide"), &input).stdout.contains("default-1200 "));
}

#[test]
fn the_exit_status_tells_bad_input_from_failure() {
    let too_big = deployment("big", 1, 200);
    for (args, stdin, status, message) in [
        (PLAN, too_big.as_str(), 0, ""),
        ("plan --strict --catalog catalog.yaml -f -", &too_big, 1, "cannot be scheduled"),
        (PLAN, &too_big.replace("1Gi", "6GB"), 2, "standard input:1:"),
        (PLAN, "", 0, "no objects in: standard input"),
        ("plan -f absent.yaml", "", 2, "absent.yaml"),
        ("plan -f - --catalog -", "", 2, "twice"),
        ("plan -f - --catalog cases/two-nodes-cheaper-than-one.yaml", "", 2, "not an instance type"),
        ("plan -f - --node-cost free", "", 2, "not a price"),
        ("plan", "", 2, "-f"),
    ] {
        let outcome = tenon(args, stdin);
        assert!(outcome.status == Some(status) && outcome.stderr.contains(message), "{args}: {outcome:?}");
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let mut child = command("catalog -o json").spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}

#[test]
fn a_folder_is_read_to_any_depth_and_its_strays_are_skipped() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("chart");
    for (file, text) in [
        ("a.yml", deployment("a", 1, 1)),
        ("deeper/b.JSON", deployment("b", 1, 1)),
        (".git/c.yaml", deployment("c", 1, 1)),
        ("values.yaml", "replicaCount: 3".into()),
        ("README.md", "{ not YAML".into()),
    ] {
        fs::create_dir_all(folder.join(file).parent().unwrap()).unwrap();
        fs::write(folder.join(file), text).unwrap();
    }
    let output = command("plan --catalog catalog.yaml -o json -f").arg(&folder).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("values.yaml"));
    let plan: Value = serde_json::from_slice(&output.stdout).unwrap();
    let mut pods: Vec<_> =
        items(&plan["nodes"]).iter().flat_map(|node| items(&node["pods"])).map(Value::as_str).collect();
    pods.sort();
    assert_eq!(pods, [Some("default/a-0"), Some("default/b-0")]);
}

#[test]
fn a_stateful_chart_plans_with_nothing_else() {
    let chart = "{kind: StatefulSet, metadata: {name: db}, spec: {replicas: 2, \
                 volumeClaimTemplates: [{metadata: {name: data}}], template: {spec: {containers: [{name: db}]}}}}";
    let plan = tenon("plan --strict -o json -f -", chart).json();
    assert_eq!(plan["nodes"][0]["pods"], json!(["default/db-0", "default/db-1"]));
    assert!(plan["estimateNote"].is_string());
}
