use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json, json};
use tenon_model::Quantity;

use crate::document::Value;
use crate::error::Result;

const FIELDS: [&str; 21] = [
    "amiFamily",
    "amiSelectorTerms",
    "associatePublicIPAddress",
    "blockDeviceMappings",
    "capacityReservationSelectorTerms",
    "connectionTracking",
    "context",
    "cpuOptions",
    "detailedMonitoring",
    "instanceProfile",
    "instanceStorePolicy",
    "ipPrefixCount",
    "kubelet",
    "metadataOptions",
    "networkInterfaces",
    "placementGroupSelector",
    "role",
    "securityGroupSelectorTerms",
    "subnetSelectorTerms",
    "tags",
    "userData",
];

/// The fields that are read as maps, with the keys that a launch template takes from them.
const OPTIONS: [(&str, &[&str]); 3] = [
    ("connectionTracking", &["tcpEstablishedTimeout", "udpStreamTimeout", "udpTimeout"]),
    ("cpuOptions", &["nestedVirtualization"]),
    ("metadataOptions", &["httpEndpoint", "httpProtocolIPv6", "httpPutResponseHopLimit", "httpTokens"]),
];

/// The spec of an EC2NodeClass. It has no `Debug`, as user data can hold secrets.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Ec2NodeClass {
    pub ami_family: Option<AmiFamily>,
    pub ami_selector_terms: Vec<SelectorTerm>,
    #[serde(rename = "associatePublicIPAddress")]
    pub associate_public_ip_address: Option<bool>,
    pub block_device_mappings: Vec<Mapping>,
    pub capacity_reservation_selector_terms: Vec<SelectorTerm>,
    pub connection_tracking: BTreeMap<String, u32>,
    pub context: Option<String>,
    pub cpu_options: BTreeMap<String, String>,
    pub detailed_monitoring: Option<bool>,
    pub instance_profile: Option<String>,
    instance_store_policy: Option<StorePolicy>,
    pub ip_prefix_count: Option<u32>,
    pub kubelet: Map<String, Json>,
    pub metadata_options: Map<String, Json>,
    pub network_interfaces: Vec<NetworkInterface>,
    pub placement_group_selector: Option<SelectorTerm>,
    pub role: Option<String>,
    pub security_group_selector_terms: Vec<SelectorTerm>,
    pub subnet_selector_terms: Vec<SelectorTerm>,
    pub tags: BTreeMap<String, String>,
    pub user_data: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
enum StorePolicy {
    #[serde(rename = "RAID0")]
    Raid0,
}

/// How an image is bootstrapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AmiFamily {
    AL2,
    AL2023,
    Bottlerocket,
    Custom,
    Windows2019,
    Windows2022,
    Windows2025,
}

/// Selects what meets all the fields that are set. Each kind of resource takes only some of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct SelectorTerm {
    pub alias: Option<String>,
    pub id: Option<String>,
    pub instance_match_criteria: Option<String>,
    pub name: Option<String>,
    #[serde(alias = "ownerID")]
    pub owner: Option<String>,
    pub ssm_parameter: Option<String>,
    pub tags: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Mapping {
    pub device_name: Option<String>,
    pub ebs: Option<Ebs>,
    pub root_volume: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Ebs {
    pub delete_on_termination: Option<bool>,
    pub encrypted: Option<bool>,
    pub iops: Option<u32>,
    #[serde(rename = "kmsKeyID")]
    pub kms_key_id: Option<String>,
    #[serde(rename = "snapshotID")]
    pub snapshot_id: Option<String>,
    pub throughput: Option<u32>,
    pub volume_initialization_rate: Option<u32>,
    /// In bytes.
    #[serde(deserialize_with = "bytes")]
    pub volume_size: Option<i64>,
    pub volume_type: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct NetworkInterface {
    pub device_index: u32,
    pub interface_type: String,
    pub network_card_index: u32,
}

fn bytes<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<i64>, D::Error> {
    let size = String::deserialize(deserializer)?.parse::<Quantity>();
    size.map(|size| Some(size.whole()))
        .map_err(|error| serde::de::Error::custom(format!("{error}; {}", error.remedy())))
}

impl Ebs {
    /// EC2 sells whole gibibytes.
    pub fn gibibytes(&self) -> Option<u64> {
        self.volume_size.map(|bytes| bytes.unsigned_abs().div_ceil(1 << 30))
    }
}

impl NetworkInterface {
    pub fn is_efa_only(&self) -> bool {
        self.interface_type == "efa-only"
    }
}

impl AmiFamily {
    fn of_alias(name: &str) -> Option<Self> {
        Some(match name {
            "al2" => Self::AL2,
            "al2023" => Self::AL2023,
            "bottlerocket" => Self::Bottlerocket,
            "windows2019" => Self::Windows2019,
            "windows2022" => Self::Windows2022,
            "windows2025" => Self::Windows2025,
            _ => return None,
        })
    }

    /// The year and the build, if this is Windows.
    pub fn windows(self) -> Option<(u32, &'static str)> {
        match self {
            Self::Windows2019 => Some((2019, "10.0.17763")),
            Self::Windows2022 => Some((2022, "10.0.20348")),
            Self::Windows2025 => Some((2025, "10.0.26100")),
            Self::AL2 | Self::AL2023 | Self::Bottlerocket | Self::Custom => None,
        }
    }

    /// The volumes of a class that maps none, in gibibytes. Pods' data is on the last.
    pub(super) fn default_volumes(self) -> &'static [(&'static str, i64)] {
        match self {
            Self::AL2 | Self::AL2023 => &[("/dev/xvda", 20)],
            Self::Bottlerocket => &[("/dev/xvda", 4), ("/dev/xvdb", 20)],
            Self::Windows2019 | Self::Windows2022 | Self::Windows2025 => &[("/dev/sda1", 50)],
            Self::Custom => &[],
        }
    }
}

impl Ec2NodeClass {
    /// Reads [`tenon_model::NodeClass::spec`].
    pub fn parse(spec: &str) -> Result<Self, String> {
        let spec: Json = serde_json::from_str(spec).map_err(|error| error.to_string())?;
        for (field, known) in OPTIONS {
            let mut keys = spec[field].as_object().into_iter().flat_map(Map::keys);
            if let Some(key) = keys.find(|key| !known.contains(&key.as_str())) {
                return Err(format!("unknown field `{field}.{key}`"));
            }
        }
        Self::deserialize(spec).map_err(|error| error.to_string())
    }

    /// The family and version of the image alias.
    pub fn alias(&self) -> Option<(AmiFamily, &str)> {
        let (family, version) = self.ami_selector_terms.iter().find_map(|term| term.alias.as_ref())?.split_once('@')?;
        Some((AmiFamily::of_alias(family)?, version))
    }

    pub fn family(&self) -> AmiFamily {
        self.ami_family.or(self.alias().map(|(family, _)| family)).unwrap_or(AmiFamily::Custom)
    }

    /// Whether local disks back ephemeral storage.
    pub fn stripes_local_disks(&self) -> bool {
        self.instance_store_policy == Some(StorePolicy::Raid0)
    }

    /// Its own mappings, or else the family's.
    pub fn mappings(&self) -> Vec<Mapping> {
        if !self.block_device_mappings.is_empty() {
            return self.block_device_mappings.clone();
        }
        self.default_mappings()
    }

    /// With the volume that holds pods' data grown to `bytes`. It never shrinks, as its snapshot may need the room.
    /// `None` if the class does not tell which volume that is.
    pub fn mappings_with_room_for(&self, bytes: i64) -> Option<Vec<Mapping>> {
        let mut mappings = self.mappings();
        let marked = mappings.iter().position(|mapping| mapping.root_volume);
        let index = match (marked, self.default_mappings().pop()) {
            (Some(index), _) => index,
            (None, None) => mappings.len().checked_sub(1)?,
            (None, Some(data)) => {
                mappings.iter().position(|own| own.device_name == data.device_name).unwrap_or_else(|| {
                    mappings.push(data);
                    mappings.len() - 1
                })
            }
        };
        let ebs = mappings[index].ebs.get_or_insert_default();
        ebs.volume_size = ebs.volume_size.max(Some(bytes));
        Some(mappings)
    }

    fn default_mappings(&self) -> Vec<Mapping> {
        let mapping = |&(device, gibibytes): &(&str, i64)| {
            let (volume_size, volume_type) = (Some(gibibytes << 30), Some("gp3".into()));
            let ebs = Ebs { encrypted: Some(true), volume_size, volume_type, ..Ebs::default() };
            Mapping { device_name: Some(device.into()), ebs: Some(ebs), root_volume: false }
        };
        self.family().default_volumes().iter().map(mapping).collect()
    }
}

/// Refuses a spec from a file that the provider could not serve, and points at the field.
pub(crate) fn check_spec(spec: Value<'_>) -> Result<()> {
    const REMEDY: &str = "correct it; `kubectl explain ec2nodeclass.spec` describes each field";
    let read = |json: Json, at: Value<'_>| Ec2NodeClass::deserialize(json).map_err(|error| at.invalid(error, REMEDY));
    for (field, value) in spec.only(&FIELDS)?.entries()?.filter(|(_, value)| value.exists()) {
        read(json!({field: value.to_json()?}), value)?;
    }
    for (field, known) in OPTIONS {
        spec.get(field).only(known)?;
    }
    let class = read(if spec.exists() { spec.to_json()? } else { json!({}) }, spec)?;
    let aliased = spec.get("amiSelectorTerms").items()?.map(|term| term.get("alias")).find(|alias| alias.exists());
    if let Some(alias) = aliased.filter(|_| class.alias().is_none()) {
        let families = "al2023, al2, bottlerocket, windows2019, windows2022 or windows2025";
        return Err(alias.invalid("not an alias", format!("write FAMILY@latest or FAMILY@VERSION, with {families}")));
    }
    let Err(error) = super::sizing::check_kubelet(&class) else { return Ok(()) };
    let remedy = "change or remove it";
    Err(spec.get("kubelet").get(&error.field).invalid(&error.problem, remedy))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_option_of_a_later_release_is_not_passed_over() {
        let parsed = Ec2NodeClass::parse(r#"{"cpuOptions": {"coreCount": "1"}}"#);
        assert_eq!(parsed.err().unwrap(), "unknown field `cpuOptions.coreCount`");
    }
}
