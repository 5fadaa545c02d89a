//! Catalogs from saved Azure lists, and AKSNodeClasses offline.

use serde_json::{Value, json};

use crate::{items, tenon};

const SAVED: &str = "--catalog azure/skus.json --retail-prices azure/prices.json";

fn size<'a>(catalog: &'a Value, name: &str) -> &'a Value {
    items(catalog).iter().find(|size| size["name"] == name).unwrap()
}

fn plan(class: Value) -> crate::Outcome {
    let reference = json!({"group": "karpenter.azure.com", "kind": "AKSNodeClass", "name": "default"});
    let object = |version: &str, kind: &str, spec: Value| json!({"apiVersion": version, "kind": kind, "metadata": {"name": "default"}, "spec": spec});
    let manifests = json!([
        object("karpenter.azure.com/v1beta1", "AKSNodeClass", class),
        object(
            "karpenter.sh/v1",
            "NodePool",
            json!({"template": {"spec": {"nodeClassRef": reference, "requirements": []}}})
        ),
        object("v1", "Pod", json!({"containers": [{"name": "app", "resources": {"requests": {"cpu": "3"}}}]})),
    ]);
    tenon(&format!("plan -f - {SAVED} -o json"), &format!("{manifests:#}"))
}

#[test]
fn saved_lists_give_the_sizes_that_aks_can_use() {
    let catalog = tenon(&format!("catalog {SAVED} -o json"), "").json();
    let names: Vec<_> = items(&catalog).iter().map(|size| &size["name"]).collect();
    assert_eq!(names, ["Standard_D4pls_v6", "Standard_D4s_v5", "Standard_NC24ads_A100_v4"]);

    let plain = size(&catalog, "Standard_D4s_v5");
    let room = json!({"cpu": "3860m", "ephemeral-storage": "125000000Ki", "memory": "10959Mi", "pods": "250"});
    assert_eq!(plain["allocatable"], room);
    // Zone 2 is restricted, which leaves zone 1 and the region.
    let prices: Vec<_> = items(&plain["offerings"]).iter().map(|offering| &offering["Price"]).collect();
    assert_eq!(prices, [0.2, 0.05, 0.2, 0.05]);

    let label = |name, key: &str| &size(&catalog, name)["labels"][format!("karpenter.azure.com/sku-{key}")];
    assert_eq!(["family", "series", "version"].map(|key| label("Standard_D4pls_v6", key)), ["D", "Dpls_v6", "6"]);
    let gpu = "Standard_NC24ads_A100_v4";
    assert_eq!(["gpu-name", "storage-ephemeralos-maxsize"].map(|key| label(gpu, key)), ["a100", "68"]);
    assert_eq!(size(&catalog, gpu)["resources"]["nvidia.com/gpu"], "1");
    assert_eq!(size(&catalog, gpu)["offerings"][0]["Price"], 999.0);

    let read_back = tenon("catalog --catalog - -o json", &catalog.to_string()).json();
    for field in ["allocatable", "offerings"] {
        assert_eq!(size(&read_back, gpu)[field], size(&catalog, gpu)[field]);
    }
}

#[test]
fn a_class_changes_the_room_on_its_nodes_and_rules_sizes_out() {
    let plan = plan(json!({"maxPods": 30, "security": {"encryptionAtHost": true}})).json();
    let node = &plan["nodes"][0];
    assert_eq!(node["instanceType"], "Standard_D4s_v5");
    assert_eq!([&node["allocatable"]["memory"], &node["allocatable"]["pods"]], ["11743Mi", "30"]);
    assert_eq!(self::plan(json!({})).json()["nodes"][0]["instanceType"], "Standard_D4pls_v6");
}

#[test]
fn faults_in_lists_and_classes_are_named() {
    let skus = include_str!("../azure/skus.json");
    for (outcome, expected) in [
        (tenon("catalog --catalog -", &skus.replacen("eastus", "westus", 1)), "pass --location"),
        (tenon("catalog --catalog -", &skus.replacen("\"16\"", "\"lots\"", 1)), "MemoryGB is not a number"),
        (tenon("catalog --catalog azure/prices.json", ""), "no Azure size"),
        (tenon("catalog --catalog azure/skus.json --retail-prices catalog.yaml", ""), "not a price"),
        (plan(json!({"maxPods": 3})), "spec.maxPods"),
        (plan(json!({"imageFamily": "Windows"})), "spec.imageFamily"),
    ] {
        assert!(outcome.status == Some(2) && outcome.stderr.contains(expected), "{outcome:?}");
    }
}

#[test]
fn a_workspace_on_a_size_that_the_price_list_lacks_has_no_price() {
    let workspace = json!({"apiVersion": "kaito.sh/v1beta1", "kind": "Workspace", "metadata": {"name": "phi"},
        "resource": {"instanceType": "Standard_NC24ads_A100_v4", "labelSelector": {"matchLabels": {"app": "phi"}}},
        "inference": {"preset": {"name": "phi-4-mini-instruct"}}});
    let outcome = tenon(&format!("plan -f - {SAVED} -o json"), &workspace.to_string());
    let plan = outcome.json();
    assert!(outcome.stderr.contains("price is unknown"), "{outcome:?}");
    assert_eq!((items(&plan["nodes"]).len(), &plan["nodes"][0]["pricePerHour"]), (1, &Value::Null));
    assert!(plan["estimateNote"].as_str().unwrap().contains("lacks 1 of the sizes"), "{plan}");
}
