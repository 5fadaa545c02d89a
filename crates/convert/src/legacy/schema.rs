//! The fields of the old kinds. Reading through them gives each value its type, and refuses any other field.

use serde_json::Value as Json;
use tenon_api::Value;

use crate::Result;
use Shape::{Amount, Bool, Count, Fields, Lifetime, List, Map, Quantity, Required, Text, Word};

#[derive(Clone, Copy)]
pub enum Shape {
    /// As written, even if YAML would make a number or a boolean of it.
    Text,
    Word(&'static [&'static str]),
    Bool,
    Count,
    /// A quantity, as text.
    Quantity,
    /// A quantity that may be a whole number.
    Amount,
    Lifetime,
    List(&'static Shape),
    Map(&'static Shape),
    Fields(&'static [(&'static str, Shape)]),
    Required(&'static Shape),
}

impl Shape {
    /// Gives null for a value that is absent.
    pub fn read(self, value: Value<'_>) -> Result<Json> {
        Ok(match self {
            Required(_) if !value.exists() => return Err(value.missing()),
            Required(shape) => shape.read(value)?,
            _ if !value.exists() => Json::Null,
            Text => value.text()?.into(),
            Word(words) => value.choice(&words.iter().map(|word| (*word, *word)).collect::<Vec<_>>())?.into(),
            Bool => value.bool()?.into(),
            Count => value.int::<u64>()?.into(),
            Quantity => value.quantity().and_then(|_| value.text())?.into(),
            Amount => Some(value.to_json()?).filter(Json::is_u64).map_or_else(|| Quantity.read(value), Ok)?,
            Lifetime => value.lifetime().and_then(|_| value.text())?.into(),
            List(item) => value.list(|value| Required(item).read(value))?.into(),
            Map(item) => {
                // Go reads null as the empty string.
                let read = |value| item.read(value).map(|read| if read.is_null() { "".into() } else { read });
                value.entries()?.map(|(key, value)| Ok((key, read(value)?))).collect::<Result<_>>()?
            }
            Fields(fields) => {
                value.only(&fields.iter().map(|(name, _)| *name).collect::<Vec<_>>())?;
                let read = fields.iter().map(|(name, shape)| Ok((*name, shape.read(value.get(name))?)));
                read.filter(|field| !matches!(field, Ok((_, Json::Null)))).collect::<Result<_>>()?
            }
        })
    }
}

pub const TEXTS: Shape = Map(&Text);
const AMOUNTS: Shape = Map(&Amount);
const REFERENCE: Shape = Fields(&[("apiVersion", Text), ("kind", Text), ("name", Required(&Text))]);

const REQUIREMENTS: Shape = List(&Fields(&[
    ("key", Required(&Text)),
    ("operator", Required(&Word(&["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]))),
    ("values", List(&Text)),
    ("minValues", Count),
]));

const TAINTS: Shape = List(&Fields(&[
    ("key", Required(&Text)),
    ("value", Text),
    ("effect", Required(&Word(&["NoSchedule", "PreferNoSchedule", "NoExecute"]))),
    ("timeAdded", Text),
]));

pub const KUBELET: Shape = Fields(&[
    ("clusterDNS", List(&Text)),
    ("containerRuntime", Text),
    ("cpuCFSQuota", Bool),
    ("evictionHard", TEXTS),
    ("evictionMaxPodGracePeriod", Count),
    ("evictionSoft", TEXTS),
    ("evictionSoftGracePeriod", TEXTS),
    ("imageGCHighThresholdPercent", Count),
    ("imageGCLowThresholdPercent", Count),
    ("kubeReserved", Map(&Quantity)),
    ("maxPods", Count),
    ("podsPerCore", Count),
    ("systemReserved", Map(&Quantity)),
]);

pub const PROVISIONER: Shape = Fields(&[
    ("annotations", TEXTS),
    ("consolidation", Fields(&[("enabled", Bool)])),
    ("kubeletConfiguration", KUBELET),
    ("labels", TEXTS),
    ("limits", Fields(&[("resources", AMOUNTS)])),
    ("provider", TEMPLATE),
    ("providerRef", REFERENCE),
    ("requirements", REQUIREMENTS),
    ("startupTaints", TAINTS),
    ("taints", TAINTS),
    ("ttlSecondsAfterEmpty", Count),
    ("ttlSecondsUntilExpired", Count),
    ("weight", Count),
]);

pub const MACHINE: Shape = Fields(&[
    ("kubelet", KUBELET),
    ("machineTemplateRef", REFERENCE),
    ("requirements", REQUIREMENTS),
    ("resources", Fields(&[("requests", AMOUNTS)])),
    ("startupTaints", TAINTS),
    ("taints", TAINTS),
]);

pub const BETA_CLAIM: Shape = Fields(&[
    ("kubelet", KUBELET),
    ("nodeClassRef", Required(&REFERENCE)),
    ("requirements", REQUIREMENTS),
    ("resources", Fields(&[("requests", AMOUNTS)])),
    ("startupTaints", TAINTS),
    ("taints", TAINTS),
]);

pub const CLAIM_STATUS: Shape = Fields(&[
    ("allocatable", AMOUNTS),
    ("capacity", AMOUNTS),
    ("conditions", List(&CONDITION)),
    ("imageID", Text),
    ("nodeName", Text),
    ("providerID", Text),
]);

const CONDITION: Shape = Fields(&[
    ("lastTransitionTime", Text),
    ("message", Text),
    ("observedGeneration", Count),
    ("reason", Text),
    ("severity", Text),
    ("status", Required(&Text)),
    ("type", Required(&Text)),
]);

pub const BETA_POOL: Shape = Fields(&[
    ("disruption", BETA_DISRUPTION),
    ("limits", AMOUNTS),
    ("template", Required(&Fields(&[("metadata", TEMPLATE_METADATA), ("spec", Required(&BETA_CLAIM))]))),
    ("weight", Count),
]);

const TEMPLATE_METADATA: Shape = Fields(&[("annotations", TEXTS), ("labels", TEXTS)]);

const BETA_DISRUPTION: Shape = Fields(&[
    ("budgets", List(&Fields(&[("duration", Text), ("nodes", Text), ("reasons", List(&Text)), ("schedule", Text)]))),
    ("consolidateAfter", Lifetime),
    ("consolidationPolicy", Word(&["WhenEmpty", "WhenUnderutilized"])),
    ("expireAfter", Lifetime),
]);

const FAMILY: Shape = Word(&["AL2", "AL2023", "Bottlerocket", "Custom", "Ubuntu", "Windows2019", "Windows2022"]);
const SWITCH: Shape = Word(&["enabled", "disabled"]);

const METADATA_OPTIONS: Shape = Fields(&[
    ("httpEndpoint", SWITCH),
    ("httpProtocolIPv6", SWITCH),
    ("httpPutResponseHopLimit", Count),
    ("httpTokens", Word(&["required", "optional"])),
]);

const MAPPINGS: Shape = List(&Fields(&[("deviceName", Text), ("ebs", EBS), ("rootVolume", Bool)]));

const EBS: Shape = Fields(&[
    ("deleteOnTermination", Bool),
    ("encrypted", Bool),
    ("iops", Count),
    ("kmsKeyID", Text),
    ("snapshotID", Text),
    ("throughput", Count),
    ("volumeSize", Quantity),
    ("volumeType", Word(&["standard", "io1", "io2", "gp2", "gp3", "sc1", "st1"])),
]);

pub const TEMPLATE: Shape = Fields(&[
    ("amiFamily", FAMILY),
    ("amiSelector", TEXTS),
    ("apiVersion", Text),
    ("blockDeviceMappings", MAPPINGS),
    ("context", Text),
    ("detailedMonitoring", Bool),
    ("instanceProfile", Text),
    ("kind", Text),
    ("launchTemplate", Text),
    ("metadataOptions", METADATA_OPTIONS),
    ("securityGroupSelector", TEXTS),
    ("subnetSelector", TEXTS),
    ("tags", TEXTS),
    ("userData", Text),
]);

pub const BETA_CLASS: Shape = Fields(&[
    ("amiFamily", Required(&FAMILY)),
    ("amiSelectorTerms", List(&Fields(&[("id", Text), ("name", Text), ("owner", Text), ("tags", TEXTS)]))),
    ("associatePublicIPAddress", Bool),
    ("blockDeviceMappings", MAPPINGS),
    ("context", Text),
    ("detailedMonitoring", Bool),
    ("instanceProfile", Text),
    ("instanceStorePolicy", Word(&["RAID0"])),
    ("metadataOptions", METADATA_OPTIONS),
    ("role", Text),
    ("securityGroupSelectorTerms", List(&Fields(&[("id", Text), ("name", Text), ("tags", TEXTS)]))),
    ("subnetSelectorTerms", List(&Fields(&[("id", Text), ("tags", TEXTS)]))),
    ("tags", TEXTS),
    ("userData", Text),
]);
