//! The spec of an AKSNodeClass.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value as Json};

use crate::document::Value;
use crate::error::Result;

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq)]
pub enum ImageFamily {
    #[default]
    Ubuntu,
    Ubuntu2204,
    Ubuntu2404,
    AzureLinux,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq)]
enum FipsMode {
    #[default]
    Disabled,
    #[serde(rename = "FIPS")]
    Fips,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq)]
enum GpuMode {
    #[default]
    Driver,
    None,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Gpu {
    mode: GpuMode,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Switch {
    pub enabled: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Security {
    pub encryption_at_host: bool,
    pub trusted_launch: TrustedLaunch,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct TrustedLaunch {
    pub secure_boot: bool,
    pub vtpm: bool,
}

/// The maps have no bearing on a node's size, and are read by the provider.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct AksNodeClass {
    pub artifact_streaming: Switch,
    fips_mode: FipsMode,
    gpu: Gpu,
    pub image_family: ImageFamily,
    pub kubelet: Map<String, Json>,
    #[serde(rename = "linuxOSConfig")]
    pub linux_os_config: Map<String, Json>,
    #[serde(rename = "localDNS")]
    pub local_dns: Map<String, Json>,
    pub max_pods: Option<u32>,
    #[serde(rename = "osDiskSizeGB")]
    pub os_disk_size: Option<u32>,
    pub security: Security,
    pub tags: BTreeMap<String, String>,
    #[serde(rename = "vnetSubnetID")]
    pub subnet: Option<String>,
}

impl AksNodeClass {
    pub const LEAST_DISK: u32 = 30;
    pub const MOST_DISK: u32 = 2048;

    pub fn parse(spec: &str) -> Result<Self, String> {
        serde_json::from_str(spec).map_err(|error| error.to_string())
    }

    pub fn disk_size(&self) -> u32 {
        self.os_disk_size.unwrap_or(128)
    }

    pub fn is_fips(&self) -> bool {
        self.fips_mode == FipsMode::Fips
    }

    pub fn installs_gpu_driver(&self) -> bool {
        self.gpu.mode == GpuMode::Driver
    }

    pub fn local_dns_mode(&self) -> &str {
        self.local_dns.get("mode").and_then(Json::as_str).unwrap_or("Disabled")
    }
}

/// Refuses a manifest whose nodes could not be sized.
pub(crate) fn check_spec(spec: Value<'_>) -> Result<()> {
    spec.get("maxPods").int_within::<u32>(10, 250)?;
    spec.get("osDiskSizeGB").int_within::<u32>(AksNodeClass::LEAST_DISK.into(), AksNodeClass::MOST_DISK.into())?;
    for (field, value) in spec.entries()?.filter(|(_, value)| value.exists()) {
        let alone = Json::from_iter([(field, value.to_json()?)]);
        let remedy = "see `kubectl explain aksnodeclass.spec`";
        AksNodeClass::deserialize(alone).map_err(|error| value.invalid(error, remedy))?;
    }
    Ok(())
}
