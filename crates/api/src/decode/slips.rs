//! Notices misspelt and misplaced fields in workloads.
//!
//! Kubernetes keeps gaining fields, so an unknown one is no error. But these would change a plan without a word.

use super::Decoder;
use crate::document::{Value, closest};
use crate::error::Result;

pub(super) const WORKLOAD_FIELDS: [&str; 6] =
    ["replicas", "template", "selector", "parallelism", "completions", "volumeClaimTemplates"];
pub(super) const POD_FIELDS: [&str; 12] = [
    "containers",
    "initContainers",
    "affinity",
    "hostNetwork",
    "nodeName",
    "nodeSelector",
    "priorityClassName",
    "resources",
    "runtimeClassName",
    "tolerations",
    "topologySpreadConstraints",
    "volumes",
];
pub(super) const CONTAINER_FIELDS: [&str; 5] = ["name", "image", "resources", "ports", "restartPolicy"];

/// Fields that only ever belong one level down.
const INNER_FIELDS: [&str; 5] = ["requests", "limits", "nodeAffinity", "podAffinity", "podAntiAffinity"];

impl Decoder {
    /// Records the keys of `map` that resemble one of its `fields`, or that belong at another level.
    pub(super) fn note_slips(&mut self, map: Value<'_>, fields: &[&str]) -> Result<()> {
        if !self.validates {
            return Ok(());
        }
        for (key, value) in map.entries()?.filter(|(key, _)| !fields.contains(key)) {
            if let Some(meant) = closest(key, fields.iter().copied()) {
                self.slips.push(format!("{} (did you mean {meant}?)", value.path()));
            } else if key == "replicas" || POD_FIELDS.contains(&key) || INNER_FIELDS.contains(&key) {
                self.slips.push(format!("{} (check its indentation)", value.path()));
            }
        }
        Ok(())
    }
}
