//! The body of a request for one node.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};
use tenon_api::azure::{AksNodeClass, ImageFamily, Sizing, labels};
use tenon_model::{CapacityType, InstanceType, NodeClaim, Offering, Taint, TaintEffect, keys};

use super::tuning;

pub struct Order<'a> {
    pub claim: &'a NodeClaim,
    pub class: &'a AksNodeClass,
    pub size: &'a InstanceType,
    pub offering: &'a Offering,
    pub kubernetes_version: &'a str,
    pub tags: &'a BTreeMap<String, String>,
}

impl Order<'_> {
    /// AKS chooses the image, and puts the disk on local storage where it fits.
    pub fn machine(&self) -> Json {
        let (class, spec) = (self.class, &self.claim.spec);
        let unregistered = Taint::new(keys::UNREGISTERED_TAINT, "", TaintEffect::NoExecute);
        without_blanks(json!({
            "zones": self.zones(),
            "properties": {
                "mode": self.mode(),
                "priority": if self.offering.capacity_type == CapacityType::Spot { "Spot" } else { "Regular" },
                "hardware": {"vmSize": self.size.name, "gpuProfile": self.gpu_profile()},
                "operatingSystem": {
                    "osType": "Linux",
                    "osSKU": self.os_sku(),
                    "osDiskSizeGB": class.disk_size(),
                    "enableFIPS": class.is_fips(),
                    "linuxProfile": {"linuxOSConfig": tuning::linux(&class.linux_os_config)},
                },
                "kubernetes": {
                    "orchestratorVersion": self.kubernetes_version,
                    "maxPods": self.size.capacity.get(keys::PODS),
                    "nodeLabels": self.labels(),
                    // AKS does not put these back once they are removed.
                    "nodeInitializationTaints": taints(spec.taints.iter().chain(&spec.startup_taints).chain([&unregistered])),
                    "kubeletConfig": tuning::kubelet(&class.kubelet),
                    "artifactStreamingProfile": {"enabled": class.artifact_streaming.enabled.then_some(true)},
                },
                "network": {"vnetSubnetID": class.subnet},
                "security": {
                    "enableEncryptionAtHost": class.security.encryption_at_host,
                    "enableSecureBoot": class.security.trusted_launch.secure_boot,
                    "enableVTPM": class.security.trusted_launch.vtpm,
                },
                "tags": self.tags,
            },
        }))
    }

    /// AKS restores a pool's taints, so those that must go again are left to the node's registration.
    pub fn agent_pool(&self) -> Json {
        let class = self.class;
        let can_run_dns = labels::number(&self.size.labels, labels::CPU) >= Sizing::LOCAL_DNS_CPUS;
        without_blanks(json!({"properties": {
            "type": "VirtualMachineScaleSets",
            "count": 1,
            "mode": self.mode(),
            "vmSize": self.size.name,
            "availabilityZones": self.zones(),
            "gpuProfile": self.gpu_profile(),
            "osType": "Linux",
            "osSKU": self.os_sku(),
            "osDiskSizeGB": class.disk_size(),
            "enableFIPS": class.is_fips(),
            "linuxOSConfig": tuning::linux(&class.linux_os_config),
            "orchestratorVersion": self.kubernetes_version,
            "maxPods": self.size.capacity.get(keys::PODS),
            "nodeLabels": self.labels(),
            "nodeTaints": taints(self.claim.spec.taints.iter()),
            "kubeletConfig": tuning::kubelet(&class.kubelet),
            "localDNSProfile": can_run_dns.then(|| tuning::local_dns(&class.local_dns)),
            "vnetSubnetID": class.subnet,
            "enableEncryptionAtHost": class.security.encryption_at_host,
            "securityProfile": {
                "enableSecureBoot": class.security.trusted_launch.secure_boot,
                "enableVTPM": class.security.trusted_launch.vtpm,
            },
            "tags": self.tags,
        }}))
    }

    fn zones(&self) -> Option<[&str; 1]> {
        labels::zone_number(self.offering.zone()).map(|number| [number])
    }

    fn mode(&self) -> &str {
        if self.claim.meta.labels.get(labels::MODE) == Some("system") { "System" } else { "User" }
    }

    fn gpu_profile(&self) -> Json {
        let driver = if self.class.installs_gpu_driver() { "Install" } else { "None" };
        json!({"driver": (self.size.capacity.gpus() > 0).then_some(driver)})
    }

    fn os_sku(&self) -> &str {
        match self.class.image_family {
            ImageFamily::Ubuntu => "Ubuntu",
            ImageFamily::Ubuntu2204 => "Ubuntu2204",
            ImageFamily::Ubuntu2404 => "Ubuntu2404",
            ImageFamily::AzureLinux => "AzureLinux",
        }
    }

    /// The node gets the rest when it is registered. Karpenter's stay out, because other provisioners collect by them.
    fn labels(&self) -> BTreeMap<&str, &str> {
        let is_reserved = |key: &str| match key.split_once('/') {
            Some((domain, _)) => ["k8s.io", "karpenter.sh", "kubernetes.azure.com", "kubernetes.io"]
                .iter()
                .any(|own| domain.strip_suffix(own).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))),
            None => tenon_model::keys::is_reserved_by_aks(key),
        };
        let all = self.claim.meta.labels.iter().map(|(key, value)| (&**key, &**value));
        all.filter(|(key, _)| !is_reserved(key)).collect()
    }
}

fn taints<'a>(taints: impl Iterator<Item = &'a Taint>) -> Vec<String> {
    taints.map(Taint::to_string).collect()
}

/// Drops the fields that are null or have no fields left.
fn without_blanks(value: Json) -> Json {
    let Json::Object(fields) = value else { return value };
    let fields = fields.into_iter().map(|(name, field)| (name, without_blanks(field)));
    fields.filter(|(_, field)| !field.is_null() && *field != json!({})).collect()
}
