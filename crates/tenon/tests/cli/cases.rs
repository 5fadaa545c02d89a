//! Small inputs with known answers: each `cases/NAME.yaml` must give `cases/NAME.expect.json`.

use std::fs;

use serde_json::Value;

use crate::{items, tenon};

#[test]
fn every_case_gives_its_expected_plan() {
    let mut checked = 0;
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases")).unwrap() {
        let path = entry.unwrap().path();
        let Some(name) = path.file_name().unwrap().to_str().unwrap().strip_suffix(".expect.json") else { continue };
        let plan = tenon(&format!("plan --catalog catalog.yaml -f cases/{name}.yaml -o json"), "").json();
        let expected: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        for (field, wanted) in expected.as_object().unwrap().iter().filter(|(field, _)| *field != "why") {
            assert!(meets(&plan, field, wanted), "{name}: {field} is not {wanted}. {}\n{plan:#}", expected["why"]);
        }
        checked += 1;
    }
    assert!(checked > 0);
}

fn meets(plan: &Value, field: &str, wanted: &Value) -> bool {
    let (nodes, unschedulable) = (items(&plan["nodes"]), items(&plan["unschedulable"]));
    let all_among = |key: &str| nodes.iter().all(|node| items(wanted).contains(&node[key]));
    match field {
        "nodes" => *wanted == nodes.len(),
        "unschedulable" => *wanted == unschedulable.len(),
        "maxCostPerHour" => plan["costPerHour"].as_f64().unwrap() <= wanted.as_f64().unwrap(),
        "instanceTypes" => all_among("instanceType"),
        "nodePools" => all_among("nodePool"),
        "zones" => wanted
            .as_object()
            .unwrap()
            .iter()
            .all(|(zone, count)| *count == nodes.iter().filter(|node| node["zone"] == *zone).count()),
        "reasonMentions" => unschedulable.iter().all(|pod| {
            items(wanted).iter().all(|word| pod["reason"].as_str().unwrap().contains(word.as_str().unwrap()))
        }),
        _ => panic!("{field} is not something that a case can expect"),
    }
}
