//! The kubelet settings that decide how much a node holds.

use std::fmt;

use serde_json::Value as Json;
use tenon_model::{Quantity, Resources, keys};

use super::{AmiFamily, Ec2NodeClass};

/// What every family can pass on. AL2023 takes any field.
const PORTABLE: [&str; 12] = [
    "clusterDNS",
    "cpuCFSQuota",
    "evictionHard",
    "evictionMaxPodGracePeriod",
    "evictionSoft",
    "evictionSoftGracePeriod",
    "imageGCHighThresholdPercent",
    "imageGCLowThresholdPercent",
    "kubeReserved",
    "maxPods",
    "podsPerCore",
    "systemReserved",
];

/// A field of `spec.kubelet` that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KubeletError {
    /// For the class's `ValidationSucceeded` condition.
    pub reason: &'static str,
    pub field: String,
    pub problem: String,
}

impl fmt::Display for KubeletError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "spec.kubelet.{}: {}", self.field, self.problem)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Threshold {
    Bytes(i64),
    Percent(f64),
}

impl Threshold {
    fn parse(text: &str) -> Option<Self> {
        match text.strip_suffix('%') {
            Some(percent) => percent.parse().ok().filter(|percent| (0.0..=100.0).contains(percent)).map(Self::Percent),
            None => text.parse::<Quantity>().ok().map(|size| Self::Bytes(size.whole())),
        }
    }

    pub fn of(self, capacity: i64) -> i64 {
        match self {
            Self::Bytes(bytes) => bytes,
            // The kubelet's way to turn a signal off.
            Self::Percent(100.0) => 0,
            Self::Percent(percent) => (capacity as f64 * percent / 100.0).ceil() as i64,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Kubelet {
    pub(super) max_pods: Option<i64>,
    pub(super) pods_per_core: Option<i64>,
    pub(super) kube_reserved: Resources,
    pub(super) system_reserved: Resources,
    pub(super) memory_threshold: Option<Threshold>,
    pub(super) storage_threshold: Option<Threshold>,
}

impl Ec2NodeClass {
    pub(super) fn kubelet_settings(&self) -> Result<Kubelet, KubeletError> {
        let family = self.family();
        let is_supported = |field: &str| match family {
            AmiFamily::AL2023 | AmiFamily::Custom => true,
            AmiFamily::Bottlerocket if field == "podsPerCore" => false,
            _ => PORTABLE.contains(&field),
        };
        if let Some(field) = self.kubelet.keys().find(|field| !is_supported(field)) {
            let problem = format!("the family {family:?} cannot pass this setting to its kubelet");
            return Err(KubeletError { reason: "UnsupportedKubeletConfiguration", field: field.clone(), problem });
        }
        Ok(Kubelet {
            max_pods: self.count("maxPods")?,
            pods_per_core: self.count("podsPerCore")?.filter(|count| *count > 0),
            kube_reserved: self.reserved("kubeReserved")?,
            system_reserved: self.reserved("systemReserved")?,
            memory_threshold: self.threshold("memory.available")?,
            storage_threshold: self.threshold("nodefs.available")?,
        })
    }

    fn count(&self, field: &str) -> Result<Option<i64>, KubeletError> {
        let read = |value: &Json| value.as_i64().filter(|count| (0..=i64::from(i32::MAX)).contains(count));
        let problem = || invalid(field, "expected a whole number; CEL expressions are not supported".into());
        self.kubelet.get(field).map(|value| read(value).ok_or_else(problem)).transpose()
    }

    fn reserved(&self, field: &str) -> Result<Resources, KubeletError> {
        let amount = |(name, text): (&str, String)| {
            if ![keys::CPU, keys::MEMORY, keys::EPHEMERAL_STORAGE, "pid"].contains(&name) {
                return Err(invalid(field, format!("{name:?} is not cpu, memory, ephemeral-storage or pid")));
            }
            let problem = |error| invalid(field, format!("{name}: {error}; CEL expressions are not supported"));
            Ok((name.to_owned(), Resources::amount(name, text.parse().map_err(problem)?)))
        };
        self.kubelet_map(field)?.into_iter().map(amount).collect()
    }

    fn threshold(&self, signal: &str) -> Result<Option<Threshold>, KubeletError> {
        const FIELD: &str = "evictionHard";
        let found = self.kubelet_map(FIELD)?.into_iter().find(|(name, _)| *name == signal);
        let problem = |text: &str| invalid(FIELD, format!("{signal}: {text:?} is not a quantity or a percentage"));
        found.map(|(_, text)| Threshold::parse(&text).ok_or_else(|| problem(&text))).transpose()
    }

    fn kubelet_map(&self, field: &str) -> Result<Vec<(&str, String)>, KubeletError> {
        let Some(value) = self.kubelet.get(field) else { return Ok(Vec::new()) };
        let entries = value.as_object().ok_or_else(|| invalid(field, "expected a map".into()))?;
        let text = |value: &Json| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        Ok(entries.iter().map(|(name, value)| (name.as_str(), text(value))).collect())
    }
}

fn invalid(field: &str, problem: String) -> KubeletError {
    KubeletError { reason: "InvalidKubeletConfiguration", field: field.into(), problem }
}
