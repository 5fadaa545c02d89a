//! Machines and v1beta1 NodeClaims.

use serde_json::{Value as Json, json};
use tenon_api::Value;
use tenon_model::keys;

use super::edit::{items, put, put_default, take, text};
use super::metadata::{self, AWS_CLASS, class_reference, rename_for_nodes};
use super::{Draft, Drafts, Generation, schema};
use crate::Result;
use crate::notes::Notes;

pub fn read(claim: &mut Draft, object: Value<'_>, notes: &mut Notes) -> Result<()> {
    let (shape, reference) = match claim.generation {
        Generation::Alpha => (&schema::MACHINE, "machineTemplateRef"),
        _ => (&schema::BETA_CLAIM, "nodeClassRef"),
    };
    let mut spec = schema::Shape::Required(shape).read(object.get("spec"))?;
    let mut status = schema::CLAIM_STATUS.read(object.get("status"))?;
    let mut reference = take(&mut spec, reference);
    if is_on_azure(&spec, &status) && reference["apiVersion"].is_null() {
        put_default(&mut reference, "kind", "AKSNodeClass");
    }
    spec["nodeClassRef"] = class_reference(&reference)?;
    spec["requirements"] = metadata::requirements(&spec["requirements"], &claim.subject, notes).into();
    claim.kubelet = metadata::kubelet(take(&mut spec, "kubelet"), &claim.subject, notes);
    let conditions = items(&status["conditions"]).iter().filter_map(condition).collect();
    put(&mut status, "conditions", conditions);
    rename_for_nodes(&mut claim.object["metadata"], &claim.subject, notes);
    claim.object["spec"] = spec;
    put(&mut claim.object, "status", status);
    Ok(())
}

/// Kaito's Machines name no kind of template.
fn is_on_azure(spec: &Json, status: &Json) -> bool {
    let types = items(&spec["requirements"]).iter().filter(|requirement| requirement["key"] == keys::INSTANCE_TYPE);
    types.flat_map(|requirement| items(&requirement["values"])).any(|name| text(name).starts_with("Standard_"))
        || text(&status["providerID"]).starts_with("azure:")
}

fn condition(old: &Json) -> Option<Json> {
    let (mut new, name) = (old.clone(), text(&old["type"]).trim_start_matches("Machine"));
    take(&mut new, "severity");
    new["type"] = name.into();
    put_default(&mut new, "reason", name);
    put_default(&mut new, "message", "");
    put_default(&mut new, "lastTransitionTime", "1970-01-01T00:00:00Z");
    (!matches!(name, "Empty" | "Expired")).then_some(new)
}

/// Gives a claim its pool's expiry and class. Returns whether the class is the pool's.
pub fn follow_owner(claim: &mut Draft, pools: &Drafts, classes: &Drafts, notes: &mut Notes) -> bool {
    let owner_name = text(&claim.object["metadata"]["labels"][keys::NODE_POOL]);
    let (owner, subject) = (pools.get(owner_name), &claim.subject);
    if owner.is_none() {
        let problem = match owner_name {
            "" => "belongs to no pool".into(),
            name => format!("the pool {name:?} is not in the input"),
        };
        notes.add(subject, format!("{problem}, so expireAfter is Never; add the pool, if there is one"));
    }
    let spec = &mut claim.object["spec"];
    let Some(owner) = owner else {
        spec["expireAfter"] = "Never".into();
        put_default(&mut spec["nodeClassRef"], "name", "default");
        let reference = &spec["nodeClassRef"];
        if reference["kind"] != AWS_CLASS || !classes.contains_key(text(&reference["name"])) {
            let class = format!("{} {}", text(&reference["kind"]), reference["name"]);
            notes.add_for_cluster(subject, format!("{class} is not in the input; create it, or change nodeClassRef"));
        }
        return false;
    };
    let template = &owner.object["spec"]["template"]["spec"];
    spec["expireAfter"] = json!(template["expireAfter"].as_str().unwrap_or("720h"));
    let named = text(&spec["nodeClassRef"]["name"]);
    if !named.is_empty() && named != owner.named_class {
        if classes.contains_key(named) {
            return false;
        }
        notes.add(subject, "names a class that is not in the input, so it gets that of its pool");
    }
    spec["nodeClassRef"] = template["nodeClassRef"].clone();
    if !claim.kubelet.is_null() && claim.kubelet != owner.kubelet {
        notes.add(subject, "has other kubelet settings than its pool; a running node keeps them until it is replaced");
    }
    true
}
