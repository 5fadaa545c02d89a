use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::{items, tenon};

const PLAN: &str = "plan -f - -o json";
const LLAMA: &str = "llama-3.3-70b-instruct";
const PHI: &str = "phi-4-mini-instruct";
const A100: &str = "Standard_NC48ads_A100_v4";
const WEB: &str = "---\nkind: Deployment\nmetadata: {name: web}\n\
    spec: {replicas: 2, template: {spec: {containers: [{resources: {requests: {cpu: 1}}}]}}}\n";

fn object(kind: &str, name: &str, body: &str) -> String {
    format!("---\napiVersion: kaito.sh/v1beta1\nkind: {kind}\nmetadata: {{name: {name}}}\n{body}\n")
}

fn workspace(model: &str, instance_type: &str, context: u32) -> String {
    let body = format!(
        "resource: {{instanceType: {instance_type}, labelSelector: {{matchLabels: {{app: chat}}}}}}\n\
         inference: {{preset: {{name: {model}}}, config: settings}}"
    );
    let data = format!("{{inference_config.yaml: 'vllm: {{max-model-len: {context}}}'}}");
    object("Workspace", "chat", &body) + &format!("---\nkind: ConfigMap\nmetadata: {{name: settings}}\ndata: {data}\n")
}

fn set(replicas: u32) -> String {
    let template = format!("{{resource: {{instanceType: g6.12xlarge}}, inference: {{preset: {{name: {LLAMA}}}}}}}");
    object("InferenceSet", "fleet", &format!("spec: {{replicas: {replicas}, nodeCountLimit: 4, template: {template}}}"))
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

fn file(name: &str, text: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::write(&path, text).unwrap();
    path
}

#[test]
fn nodes_are_counted_as_kaito_counts_them() {
    for (model, instance_type, context, gpus, nodes) in [
        (PHI, "g5.2xlarge", 2048, 1, 1),
        (LLAMA, A100, 16384, 3, 2),
        (LLAMA, "g5.12xlarge", 2048, 8, 2),
        (LLAMA, "g5.12xlarge", 16384, 9, 3),
    ] {
        let plan = tenon(PLAN, &workspace(model, instance_type, context)).json();
        let found = (&plan["workspaces"][0]["gpusNeeded"], items(&plan["nodes"]).len());
        assert_eq!(found, (&json!(gpus), nodes), "{model} on {instance_type} at {context}");
    }
}

#[test]
fn other_work_takes_one_node_or_its_count() {
    let resource = "{instanceType: g5.xlarge, count: 3}";
    let preset = format!("{{preset: {{name: {LLAMA}}}}}");
    let serving = format!("resource: {resource}\ninference: {preset}");
    for (input, nodes) in [
        (object("Workspace", "a", &format!("resource: {resource}\ntuning: {preset}")), 1),
        (object("Workspace", "a", &format!("resource: {resource}\ninference: {{template: {{}}}}")), 3),
        (object("Workspace", "a, annotations: {kaito.sh/runtime: transformers}", &serving), 3),
        (object("Workspace", "a", &format!("{serving}\nstatus: {{targetNodeCount: 5}}")), 5),
        (object("Workspace", "a", &format!("resource: {{}}\ninference: {preset}")), 0),
        (object("RAGEngine", "a", &format!("spec: {{compute: {resource}}}")), 1),
        (set(0), 0),
        (set(2), 4),
    ] {
        assert_eq!(items(&tenon(PLAN, &input).json()["nodes"]).len(), nodes, "{input}");
    }
    assert!(tenon(PLAN, &set(3)).stderr.contains("6 nodes, more than its nodeCountLimit of 4"));
}

#[test]
fn kaitos_nodes_add_to_those_of_ordinary_workloads() {
    let (alone, plan) = (tenon(PLAN, WEB).json(), tenon(PLAN, &(workspace(PHI, "g5.xlarge", 2048) + WEB)).json());
    let (node, others) = items(&plan["nodes"]).split_last().unwrap();
    assert_eq!((others, alone.get("workspaces")), (items(&alone["nodes"]), None));
    assert_eq!((&node["name"], &node["pricePerHour"]), (&json!("kaito-1"), &json!(1.006)));
    assert_eq!((&node["labels"]["app"], &node["labels"]["kaito.sh/workspace"]), (&json!("chat"), &json!("chat")));
    assert!((number(&plan["costPerHour"]) - number(&alone["costPerHour"]) - 1.006).abs() < 1e-9);
    let table = tenon("plan -f -", &(workspace(PHI, "g5.xlarge", 2048) + WEB)).stdout;
    for part in ["default-1", "$734.38", "It fits on g6.xlarge: 1 node, 1 GPU, $587.50 a month, which saves $146.88"] {
        assert!(table.contains(part), "{part:?} is not in:\n{table}");
    }
}

#[test]
fn each_cheaper_type_plans_at_the_cost_that_is_promised() {
    let plan = tenon(PLAN, &workspace(LLAMA, "g6.12xlarge", 16384)).json();
    let cheaper = items(&plan["workspaces"][0]["cheaper"]);
    assert!(cheaper.len() > 1 && cheaper.is_sorted_by_key(|other| number(&other["costPerHour"])));
    for other in [&cheaper[0], &cheaper[cheaper.len() - 1]] {
        let moved = tenon(PLAN, &workspace(LLAMA, other["instanceType"].as_str().unwrap(), 16384)).json();
        assert_eq!(moved["costPerHour"], other["costPerHour"]);
        assert!(number(&other["costPerHour"]) < number(&plan["costPerHour"]));
    }
}

#[test]
fn a_model_that_does_not_fit_gets_no_node_but_the_types_that_hold_it() {
    let input = workspace(LLAMA, "g5.xlarge", 131_072);
    let plan = tenon(PLAN, &input).json();
    assert_eq!((&plan["nodes"], &plan["workspaces"][0]["fits"]), (&json!([]), &json!(false)));
    assert!(!items(&plan["workspaces"][0]["fitsOn"]).is_empty());
    assert_eq!(tenon("plan --strict -f -", &input).status, Some(1));
}

#[test]
fn a_type_that_the_catalog_lacks_has_gpus_but_no_price() {
    let outcome = tenon(PLAN, &workspace(LLAMA, A100, 16384));
    assert!(outcome.stderr.contains("price is unknown") && outcome.stderr.contains("--catalog"), "{outcome:?}");
    let plan = outcome.json();
    assert_eq!((&plan["workspaces"][0]["gpus"], &plan["workspaces"][0]["costPerMonth"]), (&json!(4), &Value::Null));
    assert_eq!(plan["nodes"][1].get("pricePerHour"), Some(&Value::Null));
    assert!(!tenon("plan -f -", &workspace(LLAMA, A100, 16384)).stdout.contains('$'));
}

#[test]
fn labels_choose_the_capacity_type_and_the_zone() {
    let labels = "karpenter.sh/capacity-type: spot, topology.kubernetes.io/zone: us-east-1c";
    let input = workspace(PHI, "g5.xlarge", 2048).replace("app: chat", labels);
    let (plan, result) = (tenon(PLAN, &input).json(), tenon("simulate -f - -o json", &input).json());
    for node in [&plan["nodes"][0], &result["runs"][0]["nodes"][0]] {
        assert_eq!((&node["capacityType"], &node["zone"]), (&json!("spot"), &json!("us-east-1c")));
        assert!(number(&node["pricePerHour"]) < 1.0);
    }
}

#[test]
fn a_dump_is_not_counted_twice() {
    let body = format!("resource: {{instanceType: g6.12xlarge}}\ninference: {{preset: {{name: {LLAMA}}}}}");
    let member = object("Workspace", "fleet-x, ownerReferences: [{kind: InferenceSet, name: fleet}]", &body);
    let labels = "{kaito.sh/workspace: fleet-x, kaito.sh/workspacenamespace: default}";
    let node = format!("---\nkind: Node\nmetadata: {{name: gpu, labels: {labels}}}\n");
    let plan = tenon(PLAN, &(set(2) + &member + &node)).json();
    assert_eq!((items(&plan["workspaces"]).len(), items(&plan["nodes"]).len()), (1, 3));
}

#[test]
fn a_model_catalog_gives_the_figures_that_are_not_built_in() {
    let input = workspace("acme/Large", "g6.12xlarge", 2048);
    assert!(tenon(PLAN, &input).stderr.contains("--model-catalog"));
    let figures = "modelFileSize: 200Gi, numHiddenLayers: 60, kvLoraRank: 512, qkRopeHeadDim: 64";
    let models = file("models.yaml", &format!("models: [{{name: Acme/large, {figures}}}]"));
    let plan = tenon(&format!("{PLAN} --model-catalog {}", models.display()), &input).json();
    assert_eq!((&plan["workspaces"][0]["gpusNeeded"], &plan["workspaces"][0]["nodes"]), (&json!(13), &json!(4)));
}

#[test]
fn bad_input_names_the_place_and_the_remedy() {
    let sizeless = file("sizeless.yaml", "models:\n- {name: a, numHiddenLayers: 2}");
    let with_catalog = format!("{PLAN} --model-catalog {}", sizeless.display());
    for (args, input, expected) in [
        (PLAN, object("Workspace", "a", "resource: {instancetype: g5.xlarge}"), "did you mean instanceType?"),
        (PLAN, object("Workspace", "a", "spec: {resource: {}}"), "to the top level"),
        (PLAN, workspace(PHI, "g5.xlarge", 0), "ConfigMap default/settings"),
        (PLAN, set(5000), "limit of 5000"),
        (&with_catalog, set(1), "sizeless.yaml:2"),
    ] {
        let outcome = tenon(args, &input);
        assert!(outcome.status == Some(2) && outcome.stderr.contains(expected), "{expected:?}: {outcome:?}");
    }
}

#[test]
fn the_controllers_launch_and_keep_kaitos_nodes_in_a_simulation() {
    let input = set(1) + &workspace(LLAMA, A100, 16384) + WEB;
    let (plan, result) = (tenon(PLAN, &input).json(), tenon("simulate -f - --duration 2h -o json", &input).json());
    let run = &result["runs"][0];
    let of_kaito: Vec<_> = items(&run["nodes"]).iter().filter(|node| node["nodePool"] == "kaito").collect();
    assert_eq!(of_kaito.len(), 4, "{}", run["decisions"]);
    assert!(of_kaito.iter().all(|node| node["terminatedAt"].is_null()));
    assert_eq!(of_kaito.iter().filter(|node| node["pricePerHour"].is_null()).count(), 2);
    assert_eq!((&run["finalCostPerHour"], &run["pendingAtEnd"]), (&plan["costPerHour"], &json!(0)));
    assert_eq!(result["workspaces"], plan["workspaces"]);
}

#[test]
fn a_shortage_delays_kaitos_nodes_until_it_ends() {
    let scenario = "---\napiVersion: tenon.dev/v1alpha1\nkind: Scenario\nmetadata: {name: short}\n\
        spec: {duration: 2h, events: [{at: 0s, unavailable: {instanceTypes: ['g5.*'], for: 30m}}]}";
    let result = tenon("simulate -f - -o json", &(workspace(PHI, "g5.xlarge", 2048) + scenario)).json();
    let launches: Vec<_> = items(&result["runs"][0]["nodes"]).iter().map(|node| number(&node["launchedAt"])).collect();
    assert!(matches!(launches[..], [at] if at >= 1800.0), "{launches:?}");
}

#[test]
fn built_in_figures_agree_with_kaitos_own() {
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/samples/kaito");
    let samples = std::env::var_os("TENON_SHARED").map_or(samples, |shared| Path::new(&shared).join("samples/kaito"));
    let Ok(types) = fs::read_to_string(samples.join("gpu-types.csv")) else {
        return eprintln!("skipped: there is no shared folder beside the checkout");
    };
    let serve = |name: &str, model: &str, instance_type: &str| {
        let body = format!(
            "resource: {{instanceType: {instance_type}}}\ninference: {{preset: {{name: {model}}}, config: settings}}"
        );
        object("Workspace", name, &body)
    };
    let rows: Vec<Vec<_>> = types.lines().skip(1).map(|line| line.split(',').collect()).collect();
    let input: String = rows
        .iter()
        .enumerate()
        .map(|(index, row)| serve(&format!("w{index:03}"), "deepseek-v3-0324", row[1]))
        .collect();
    for (row, found) in rows.iter().zip(items(&tenon(PLAN, &input).json()["workspaces"])) {
        let (gpus, memory): (f64, f64) = (row[2].parse().unwrap(), row[3].parse().unwrap());
        let usable = (0.84 * memory / gpus - 2.3 - 2048.0 * 70_272.0 / f64::from(1 << 30) / gpus) / 1.05;
        assert_eq!(number(&found["gpusNeeded"]), (1.02 * 641.3 / usable).floor() + 1.0, "{row:?}");
        assert_eq!(number(&found["gpus"]), number(&found["nodes"]) * gpus, "{row:?}");
    }

    let models = samples.join("model_catalog.yaml");
    let listed = fs::read_to_string(&models).unwrap();
    let names = listed.lines().filter_map(|line| line.strip_prefix("- name: ")).enumerate();
    let input: String = names.map(|(index, model)| serve(&format!("m{index}"), model, "g4ad.16xlarge")).collect();
    let input = input + &workspace(PHI, "g5.xlarge", 32768);
    let [built_in, given] = [PLAN.to_owned(), format!("{PLAN} --model-catalog {}", models.display())]
        .map(|args| tenon(&args, &input).json());
    let both = items(&built_in["workspaces"]).iter().zip(items(&given["workspaces"]));
    let known: Vec<_> = both.filter(|(own, _)| !own["gpusNeeded"].is_null()).collect();
    assert!(known.len() > 20);
    known.iter().for_each(|(own, kaitos)| assert_eq!(own, kaitos));
}
