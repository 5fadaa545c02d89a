//! Provisioners and v1beta1 NodePools.

use serde_json::{Value as Json, json};
use tenon_api::Value;
use tenon_model::keys;

use super::edit::{is_empty, put, put_default, take, text};
use super::metadata::{self, class_reference, rename_for_nodes};
use super::{Draft, schema};
use crate::Result;
use crate::notes::Notes;

const CATEGORY: &str = "karpenter.k8s.aws/instance-category";
const GENERATION: &str = "karpenter.k8s.aws/instance-generation";
const TYPE_KEYS: [&str; 4] = [keys::INSTANCE_TYPE, "karpenter.k8s.aws/instance-family", CATEGORY, GENERATION];

/// Karpenter 1.0 kept a converted pool's kubelet settings here.
const KUBELET_ANNOTATION: &str = "compatibility.karpenter.sh/v1beta1-kubelet-conversion";

/// Returns the inline provider, or null. The pool then has no class's name yet.
pub fn from_provisioner(pool: &mut Draft, spec: Value<'_>, notes: &mut Notes) -> Result<Json> {
    let mut old = schema::Shape::Required(&schema::PROVISIONER).read(spec)?;
    let (inline, subject) = (take(&mut old, "provider"), &pool.subject);
    match (inline.is_null(), old["providerRef"].is_null()) {
        (false, false) => return Err(spec.get("provider").invalid("providerRef is set too", "keep only one of them")),
        (true, true) if !notes.for_planning => return Err(spec.get("providerRef").missing()),
        (true, true) => old["providerRef"] = json!({"name": "default"}),
        _ => {}
    }
    let disruption = match (old["consolidation"]["enabled"] == true, seconds(&old["ttlSecondsAfterEmpty"])) {
        (true, Some(_)) => {
            let ttl = spec.get("ttlSecondsAfterEmpty");
            return Err(ttl.invalid("consolidation is enabled too", "keep only one of them"));
        }
        (true, None) => json!({"consolidationPolicy": "WhenEmptyOrUnderutilized", "consolidateAfter": "0s"}),
        (false, ttl) => {
            json!({"consolidationPolicy": "WhenEmpty", "consolidateAfter": ttl.as_deref().unwrap_or("Never")})
        }
    };
    let mut requirements = metadata::requirements(&old["requirements"], subject, notes);
    add_default_requirements(&mut requirements, subject, notes);
    let mut node = json!({
        "expireAfter": seconds(&old["ttlSecondsUntilExpired"]).as_deref().unwrap_or("Never"),
        "nodeClassRef": class_reference(&old["providerRef"])?,
        "requirements": requirements,
    });
    for field in ["taints", "startupTaints"] {
        put(&mut node, field, take(&mut old, field));
    }
    let metadata = json!({"labels": old["labels"], "annotations": old["annotations"]});
    let mut new = json!({"disruption": disruption, "template": {"metadata": metadata, "spec": node}});
    put(&mut new, "limits", old["limits"]["resources"].clone());
    pool.kubelet = metadata::kubelet(take(&mut old, "kubeletConfiguration"), subject, notes);
    complete(pool, new, spec, notes)?;
    Ok(inline)
}

fn seconds(ttl: &Json) -> Option<String> {
    ttl.as_u64().map(|seconds| format!("{seconds}s"))
}

/// What the AWS provider's webhook added. Without them a pool would gain spot and ARM nodes.
fn add_default_requirements(requirements: &mut Vec<Json>, subject: &str, notes: &mut Notes) {
    let has = |key: &str| requirements.iter().any(|own| keys::canonical(text(&own["key"])) == key);
    let has_types = TYPE_KEYS.into_iter().any(has);
    let defaults: [(bool, &str, &str, &[&str]); 5] = [
        (has(keys::OS), keys::OS, "In", &["linux"]),
        (has(keys::ARCH), keys::ARCH, "In", &["amd64"]),
        (has(keys::CAPACITY_TYPE), keys::CAPACITY_TYPE, "In", &["on-demand"]),
        (has_types, CATEGORY, "In", &["c", "m", "r"]),
        (has_types, GENERATION, "Gt", &["2"]),
    ];
    let mut added = Vec::new();
    for (_, key, operator, values) in defaults.into_iter().filter(|(is_given, ..)| !is_given) {
        requirements.push(json!({"key": key, "operator": operator, "values": values}));
        added.push(format!("{key} {operator} [{}]", values.join(", ")));
    }
    if !added.is_empty() {
        notes.add(subject, format!("wrote out the old default requirements: {}", added.join(", ")));
    }
}

/// Provisioners had no budgets, and drift only behind a feature gate.
pub fn add_budgets(pool: &mut Draft, drift_was_on: bool, notes: &mut Notes) {
    let mut budgets = vec![json!({"nodes": "10%"})];
    let mut note = "had no budgets; now at most 10% of the nodes are disrupted at once".to_owned();
    if !drift_was_on {
        budgets.push(json!({"nodes": "0", "reasons": ["Drifted"]}));
        note +=
            ". Drift was off by default, so a second budget blocks it; remove that one to have outdated nodes replaced";
    }
    pool.object["spec"]["disruption"]["budgets"] = budgets.into();
    notes.add(&pool.subject, note);
}

pub fn from_beta(pool: &mut Draft, spec: Value<'_>, notes: &mut Notes) -> Result<()> {
    let (mut new, subject) = (schema::Shape::Required(&schema::BETA_POOL).read(spec)?, &pool.subject);
    let (disruption, delay) = (&mut new["disruption"], spec.at("disruption.consolidateAfter"));
    if disruption["consolidationPolicy"] == "WhenEmpty" {
        delay.required(Value::text)?;
    } else if delay.text()?.is_some_and(|delay| delay != "Never") {
        return Err(delay.invalid("v1beta1 has no delay for WhenUnderutilized", "remove it, and add it to the result"));
    } else {
        disruption["consolidationPolicy"] = "WhenEmptyOrUnderutilized".into();
        put_default(disruption, "consolidateAfter", "0s");
    }
    let expiry = take(disruption, "expireAfter");
    let node = &mut new["template"]["spec"];
    node["expireAfter"] = expiry.as_str().unwrap_or("720h").into();
    node["nodeClassRef"] = class_reference(&node["nodeClassRef"])?;
    node["requirements"] = metadata::requirements(&node["requirements"], subject, notes).into();
    if !is_empty(&take(node, "resources")["requests"]) {
        notes.add(subject, "left out template.spec.resources, which v1 lacks; require a least instance size instead");
    }
    pool.kubelet = metadata::kubelet(take(node, "kubelet"), subject, notes);
    complete(pool, new, spec, notes)
}

fn complete(pool: &mut Draft, mut new: Json, old: Value<'_>, notes: &mut Notes) -> Result<()> {
    put(&mut new, "weight", old.get("weight").int_within::<u8>(0, 100)?.filter(|weight| *weight > 0).into());
    let mut metadata = take(&mut new["template"], "metadata");
    rename_for_nodes(&mut metadata, &pool.subject, notes);
    put(&mut new["template"], "metadata", metadata);
    if new["template"]["spec"]["expireAfter"] != "Never" {
        let note = "in v1 a node is drained once it expires, with or without a replacement; \
                    set expireAfter to Never if that is too abrupt";
        notes.add_for_cluster(&pool.subject, note);
    }
    pool.object["spec"] = new;
    Ok(())
}

/// The one change to a v1 pool: no release after 1.0 reads the annotation.
pub fn lift_kubelet_annotation(pool: &mut Draft, object: Value<'_>, notes: &mut Notes) -> Result<()> {
    let annotation = object.at("metadata.annotations").get(KUBELET_ANNOTATION);
    let Some(settings) = annotation.nonempty()?.filter(|settings| *settings != "null") else { return Ok(()) };
    let kubelet = tenon_api::parse_object(settings.as_bytes(), |settings| schema::KUBELET.read(settings))
        .map_err(|error| annotation.invalid(error, "correct the JSON, or move the settings to the class's kubelet"))?;
    pool.kubelet = metadata::kubelet(kubelet, &pool.subject, notes);
    pool.is_changed = true;
    super::edit::remove_keys(&mut pool.object["metadata"], "annotations", |key| key == KUBELET_ANNOTATION);
    notes.add(&pool.subject, format!("moved the settings in {KUBELET_ANNOTATION} to the class"));
    Ok(())
}
