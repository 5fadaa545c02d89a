//! The controllers that run in a cluster, told by the images of its Deployments.

use serde_json::Value;
use tenon_model::ObjectKey;

use super::{items, key_of, text};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Tenon,
    Karpenter,
    GpuProvisioner,
    ClusterAutoscaler,
    KaitoWorkspaces,
    KaitoRagEngines,
}

pub(super) struct Program {
    pub role: Role,
    pub deployment: ObjectKey,
    /// Major, minor and patch, if the image's tag gives them.
    pub release: Option<[u32; 3]>,
    container: Value,
}

impl Program {
    /// None if it is scaled to zero.
    pub fn all_in(deployment: &Value) -> impl Iterator<Item = Self> {
        let containers = items(&deployment["spec"]["template"]["spec"]["containers"]).iter();
        containers.filter(|_| deployment["spec"]["replicas"] != 0).filter_map(|container| {
            let image = text(&container["image"]).split('@').next()?;
            let (repository, last) = image.rsplit_once('/').unwrap_or(("", image));
            let (name, tag) = last.split_once(':').unwrap_or((last, ""));
            let role = match name {
                "tenon" => Role::Tenon,
                // The chart's container, whatever its image is called.
                _ if container["name"] == "tenon" => Role::Tenon,
                "karpenter" => Role::Karpenter,
                "controller" if repository.contains("karpenter") => Role::Karpenter,
                "gpu-provisioner" => Role::GpuProvisioner,
                "cluster-autoscaler" => Role::ClusterAutoscaler,
                "workspace" if repository.contains("kaito") => Role::KaitoWorkspaces,
                "ragengine" if repository.contains("kaito") => Role::KaitoRagEngines,
                _ => return None,
            };
            Some(Self { role, deployment: key_of(deployment), release: release(tag), container: container.clone() })
        })
    }

    /// The last value given for a flag. A bare one is `true`.
    pub fn flag(&self, name: &str) -> Option<&str> {
        let words = items(&self.container["command"]).iter().chain(items(&self.container["args"]));
        let words: Vec<_> = words.map(text).collect();
        (0..words.len()).rev().find_map(|index| {
            match words[index].strip_prefix('-')?.trim_start_matches('-').strip_prefix(name)? {
                "" => Some(words.get(index + 1).copied().filter(|next| !next.starts_with('-')).unwrap_or("true")),
                rest => rest.strip_prefix('='),
            }
        })
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        let found = items(&self.container["env"]).iter().rfind(|variable| variable["name"] == name);
        found.map(|variable| text(&variable["value"])).filter(|value| !value.is_empty())
    }

    /// A flag, or else the variable that Karpenter and Tenon take for it.
    pub fn setting(&self, flag: &str) -> Option<&str> {
        self.flag(flag).or_else(|| self.variable(&flag.to_uppercase().replace('-', "_")))
    }

    pub fn has_gate(&self, gate: &str) -> bool {
        let mut gates = self.setting("feature-gates").unwrap_or_default().split(',');
        gates.any(|own| own.trim().strip_prefix(gate).is_some_and(|value| value.eq_ignore_ascii_case("=true")))
    }

    /// The Lease that a Karpenter or a Tenon contends for, unless it acts without one.
    pub fn lease(&self) -> Option<ObjectKey> {
        let namespace = self.setting("leader-election-namespace").unwrap_or(&self.deployment.namespace);
        let name = self.setting("leader-election-name").unwrap_or("karpenter-leader-election");
        let is_on = |flag| self.setting(flag) == Some("true");
        (!is_on("disable-leader-election") && !is_on("shadow")).then(|| ObjectKey::new(namespace, name))
    }
}

fn release(tag: &str) -> Option<[u32; 3]> {
    let mut numbers = tag.trim_start_matches('v').split(['.', '-', '+']).map(|number| number.parse().ok());
    Some([numbers.next()??, numbers.next()??, numbers.next()??])
}
