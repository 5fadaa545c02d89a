//! Finds objects that use a label, annotation or taint which v1 no longer sets or reads.

use std::collections::BTreeSet;

use tenon_api::{Foreign, Value};
use tenon_model::keys;

use crate::notes::{SHOWN, some_of};

pub const PROVISIONER_NAME: &str = "karpenter.sh/provisioner-name";
pub const DO_NOT_CONSOLIDATE: &str = "karpenter.sh/do-not-consolidate";
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
pub const INSTANCE_PODS: &str = "karpenter.k8s.aws/instance-pods";

/// The old name, what follows from using it, and the name to use.
const RETIRED: [(&str, &str, &str); 5] = [
    ("karpenter.sh/do-not-evict", "no longer protects a pod", DO_NOT_DISRUPT),
    (DO_NOT_CONSOLIDATE, "no longer protects a node", DO_NOT_DISRUPT),
    (PROVISIONER_NAME, "is not on new nodes", keys::NODE_POOL),
    (INSTANCE_PODS, "is not on new nodes", "karpenter.k8s.aws/instance-cpu"),
    ("karpenter.sh/disruption", "is no longer the taint of a node that is going", keys::DISRUPTED_TAINT),
];

#[derive(Default)]
pub struct RetiredNames {
    users: [BTreeSet<String>; RETIRED.len()],
}

impl RetiredNames {
    /// Looks anywhere in the object, so that it finds the pod templates of kinds that Tenon does not know.
    pub fn check(&mut self, Foreign { api_version, kind, object }: Foreign<'_>) {
        // Karpenter's own objects are rewritten, and an Event or a CRD only talks of the names.
        if api_version.starts_with("karpenter.") || matches!(kind, "" | "Event" | "CustomResourceDefinition") {
            return;
        }
        let places: &[_] = match kind {
            // Its labels are the old controller's doing.
            "Node" => &[object.at("metadata.annotations")],
            // Most of a large dump is pods' status and managed fields.
            "Pod" => &[object.at("metadata.annotations"), object.get("spec")],
            _ => &[object],
        };
        let words = || places.iter().flat_map(|place| place.words());
        for word in words().filter(|word| word.starts_with("karpenter.")) {
            let Some(index) = RETIRED.iter().position(|(old, ..)| *old == word) else { continue };
            // Both names side by side is how to prepare for an upgrade, except where both must match.
            let is_prepared = words().any(|word| word == RETIRED[index].2) && !selects(object, word);
            if !is_prepared {
                self.users[index].insert(owner_or_self(kind, object));
            }
        }
    }

    pub fn warnings(&self, are_brief: bool) -> Vec<String> {
        let most = if are_brief { SHOWN } else { usize::MAX };
        let used = RETIRED.iter().zip(&self.users).filter(|(_, users)| !users.is_empty());
        used.map(|((old, problem, new), users)| format!("{}: {old} {problem}; use {new}", some_of(users, most)))
            .collect()
    }
}

fn selects(object: Value<'_>, label: &str) -> bool {
    let specs = ["spec", "spec.template.spec", "spec.jobTemplate.spec.template.spec"];
    specs.iter().any(|spec| object.at(spec).get("nodeSelector").words().any(|word| word == label))
}

/// The owner is what the user edits, and stands for all its pods.
fn owner_or_self(kind: &str, object: Value<'_>) -> String {
    let text = |value: Value<'_>| value.text().ok().flatten().unwrap_or_default().escape_debug().to_string();
    let owner = object.at("metadata.ownerReferences").items().ok().and_then(|mut owners| owners.next());
    let (kind, name) = match owner.filter(|_| kind != "Node") {
        Some(owner) => (text(owner.get("kind")), text(owner.get("name"))),
        None => (kind.escape_debug().to_string(), text(object.at("metadata.name"))),
    };
    match text(object.at("metadata.namespace")).as_str() {
        "" => format!("{kind} {name}"),
        namespace => format!("{kind} {namespace}/{name}"),
    }
}
