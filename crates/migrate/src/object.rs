//! The kinds and keys that a migration deals with, and ways to read an object's JSON.

use serde_json::{Value as Json, json};
use tenon_kube::Resource;
use tenon_model::Timestamp;

pub const MACHINE: Resource = Resource::new(OLD_VERSION, "Machine", "machines");
pub const PROVISIONER: Resource = Resource::new(OLD_VERSION, "Provisioner", "provisioners");
pub const TEMPLATE: Resource = Resource::new("karpenter.k8s.aws/v1alpha1", "AWSNodeTemplate", "awsnodetemplates");
pub const POOL: Resource = Resource::new("karpenter.sh/v1", "NodePool", "nodepools");
pub const OLD_VERSION: &str = "karpenter.sh/v1alpha5";

/// A label and a tag. The old controller sees only the instances that have it.
pub const PROVISIONER_NAME: &str = "karpenter.sh/provisioner-name";
/// The old controller terminates an instance that has this tag and no Machine.
pub const MANAGED_BY: &str = "karpenter.sh/managed-by";
pub const FINALIZER: &str = "karpenter.sh/termination";
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
/// Marks what a migration made. On a NodeClaim it holds the provider ID, which the status gets only a step later.
pub const MIGRATED: &str = "tenon.dev/migrated";

pub trait Object {
    /// The text at a JSON pointer, or none.
    fn text(&self, pointer: &str) -> &str;
    fn list(&self, pointer: &str) -> &[Json];
    fn label(&self, key: &str) -> Option<&str>;
    fn annotation(&self, key: &str) -> Option<&str>;

    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    /// Such as `Pod shop/web-0`.
    fn title(&self) -> String {
        match self.text("/metadata/namespace") {
            "" => format!("{} {}", self.text("/kind"), self.name()),
            namespace => format!("{} {namespace}/{}", self.text("/kind"), self.name()),
        }
    }

    fn created(&self) -> Option<Timestamp> {
        self.text("/metadata/creationTimestamp").parse().ok()
    }

    fn is_deleting(&self) -> bool {
        !self.text("/metadata/deletionTimestamp").is_empty()
    }

    fn has_condition(&self, kind: &str) -> bool {
        self.list("/status/conditions").iter().any(|own| own["type"] == kind && own["status"] == "True")
    }

    fn has_finalizer(&self) -> bool {
        self.list("/metadata/finalizers").iter().any(|own| own == FINALIZER)
    }

    /// Its references to Machines and Provisioners.
    fn old_owners(&self) -> Vec<&Json> {
        self.list("/metadata/ownerReferences").iter().filter(|owner| owner["apiVersion"] == OLD_VERSION).collect()
    }

    /// The start of a request that reaches this object, and no later one of its name.
    fn address(&self) -> Json {
        let fields = ["name", "namespace", "uid"].map(|field| (field, self.text(&format!("/metadata/{field}"))));
        json!({"metadata": Json::from_iter(fields.into_iter().filter(|(_, value)| !value.is_empty()))})
    }
}

impl Object for Json {
    fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer).and_then(Json::as_str).unwrap_or_default()
    }

    fn list(&self, pointer: &str) -> &[Json] {
        self.pointer(pointer).and_then(Json::as_array).map_or(&[], Vec::as_slice)
    }

    fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }
}

pub fn named<'a>(objects: &'a [Json], name: &str) -> Option<&'a Json> {
    objects.iter().find(|object| object.name() == name)
}

pub fn class_of(pool: &Json) -> &str {
    pool.text("/spec/template/spec/nodeClassRef/name")
}

/// Without a UID: the owner may not exist until an earlier step has run.
pub fn owner(kind: &str, name: &str) -> Json {
    json!({"apiVersion": "karpenter.sh/v1", "kind": kind, "name": name, "blockOwnerDeletion": true})
}
