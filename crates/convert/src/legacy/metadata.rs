//! Names, labels, annotations and requirements, which several kinds share.

use serde_json::{Value as Json, json};
use tenon_api::{InputError, Value};
use tenon_model::keys;

use super::edit::{items, put, put_default, remove_keys, take, text};
use super::schema::TEXTS;
use crate::Result;
use crate::notes::Notes;
use crate::retired::{DO_NOT_CONSOLIDATE, DO_NOT_DISRUPT, INSTANCE_PODS, PROVISIONER_NAME};

pub const AWS_GROUP: &str = "karpenter.k8s.aws";
pub const AWS_CLASS: &str = "EC2NodeClass";

/// With the server's and the controllers' bookkeeping, which belongs to the old object.
const FIELDS: [&str; 15] = [
    "name",
    "labels",
    "annotations",
    "namespace",
    "generateName",
    "uid",
    "resourceVersion",
    "generation",
    "selfLink",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "finalizers",
    "ownerReferences",
    "managedFields",
];

const KOPS_ADDON_LABELS: [&str; 4] =
    ["addon.kops.k8s.io/name", "addon.kops.k8s.io/version", "app.kubernetes.io/managed-by", "k8s-addon"];

pub fn read(old: Value<'_>, subject: &str, notes: &mut Notes) -> Result<Json> {
    let mut metadata = json!({"name": old.only(&FIELDS)?.get("name").required(Value::nonempty)?});
    for field in ["labels", "annotations"] {
        put(&mut metadata, field, TEXTS.read(old.get(field))?);
    }
    if notes.for_planning {
        for field in ["creationTimestamp", "deletionTimestamp"] {
            put(&mut metadata, field, old.get(field).nonempty()?.into());
        }
    } else if old.get("deletionTimestamp").exists() {
        notes.add(subject, "is being deleted; leave it out unless you want it back");
    }
    if metadata["labels"]["addon.kops.k8s.io/name"].is_string() {
        remove_keys(&mut metadata, "labels", |key| KOPS_ADDON_LABELS.contains(&key));
        notes.add_for_cluster(subject, "left out kOps's addon labels, as kOps would prune the new object for them");
    }
    remove_keys(&mut metadata, "annotations", |key| key == "kubectl.kubernetes.io/last-applied-configuration");
    if !remove_keys(&mut metadata, "annotations", is_hash).is_empty() {
        notes.add_for_cluster(subject, "left out the hash annotations, which v1 computes differently");
    }
    Ok(metadata)
}

fn is_hash(annotation: &str) -> bool {
    let Some(("karpenter.sh" | AWS_GROUP, name)) = annotation.split_once('/') else { return false };
    name.ends_with("-hash") || name.ends_with("-hash-version")
}

/// For the metadata of a claim, or of a pool's template.
pub fn rename_for_nodes(metadata: &mut Json, subject: &str, notes: &mut Notes) {
    let (mut labels, mut annotations) = (take(metadata, "labels"), take(metadata, "annotations"));
    let owner = take(&mut labels, PROVISIONER_NAME);
    put_default(&mut labels, keys::NODE_POOL, owner);
    if take(&mut annotations, DO_NOT_CONSOLIDATE) == "true" {
        annotations[DO_NOT_DISRUPT] = "true".into();
        notes.add(subject, format!("{DO_NOT_CONSOLIDATE} became {DO_NOT_DISRUPT}, which blocks drift too"));
    }
    put(metadata, "labels", labels);
    put(metadata, "annotations", annotations);
}

pub fn requirements(old: &Json, subject: &str, notes: &mut Notes) -> Vec<Json> {
    let mut all = items(old).to_vec();
    for requirement in all.iter_mut().filter(|requirement| requirement["key"] == PROVISIONER_NAME) {
        requirement["key"] = keys::NODE_POOL.into();
    }
    for requirement in all.extract_if(.., |requirement| requirement["key"] == INSTANCE_PODS) {
        let remedy = "require karpenter.k8s.aws/instance-cpu instead, or set kubelet.maxPods";
        notes.add(subject, format!("left out {requirement}, as v1 has no such label; {remedy}"));
    }
    all
}

pub fn kubelet(mut old: Json, subject: &str, notes: &mut Notes) -> Json {
    if let Json::String(runtime) = take(&mut old, "containerRuntime") {
        let remedy = if runtime == "containerd" { "" } else { "; check that no pod mounts the Docker socket" };
        notes.add_for_cluster(
            subject,
            format!("left out containerRuntime {runtime:?}: only containerd remains{remedy}"),
        );
    }
    if super::edit::is_empty(&old) { Json::Null } else { old }
}

/// Fills in what an old reference to a class or template leaves out.
pub fn class_reference(old: &Json) -> Result<Json> {
    let group = text(&old["apiVersion"]).split('/').next().unwrap_or_default();
    let (group, kind) = match (group, text(&old["kind"])) {
        ("" | AWS_GROUP, "" | AWS_CLASS | "AWSNodeTemplate") => (AWS_GROUP, AWS_CLASS),
        ("" | "karpenter.azure.com", "" | "AKSNodeClass") => ("karpenter.azure.com", "AKSNodeClass"),
        ("" | "karpenter.kwok.sh", "" | "KWOKNodeClass") => ("karpenter.kwok.sh", "KWOKNodeClass"),
        ("", _) | (_, "") => {
            let problem = format!("the reference {old} is to no node class that Tenon knows");
            return Err(InputError::new(problem, "give it both apiVersion and kind"));
        }
        given => given,
    };
    Ok(json!({"group": group, "kind": kind, "name": old["name"]}))
}
