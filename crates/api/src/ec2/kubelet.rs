//! The kubelet settings that decide how much a node holds.

use std::fmt;

use serde_json::Value as Json;
use tenon_model::{Quantity, Resources, keys};

use super::formula::Formula;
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
    pub(super) max_pods_formula: Option<Formula>,
    pub(super) pods_per_core: Option<i64>,
    pub(super) kube_reserved: Resources,
    pub(super) system_reserved: Resources,
    pub(super) reserved_formulas: Vec<Formula>,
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
        let formula = |text| Formula::parse("maxPods", "", text).map_err(|why| invalid("maxPods", why));
        let max_pods_formula = self.kubelet.get("maxPods").and_then(Json::as_str).map(formula).transpose()?;
        let mut reserved_formulas = Vec::new();
        Ok(Kubelet {
            max_pods: if max_pods_formula.is_some() { None } else { self.count("maxPods")? },
            max_pods_formula,
            pods_per_core: self.count("podsPerCore")?.filter(|count| *count > 0),
            kube_reserved: self.reserved("kubeReserved", &mut reserved_formulas)?,
            system_reserved: self.reserved("systemReserved", &mut reserved_formulas)?,
            reserved_formulas,
            memory_threshold: self.threshold("memory.available")?,
            storage_threshold: self.threshold("nodefs.available")?,
        })
    }

    fn count(&self, field: &str) -> Result<Option<i64>, KubeletError> {
        let read = |value: &Json| value.as_i64().filter(|count| (0..=i64::from(i32::MAX)).contains(count));
        let problem = || invalid(field, "expected a whole number".into());
        self.kubelet.get(field).map(|value| read(value).ok_or_else(problem)).transpose()
    }

    /// The plain quantities. The other entries are added to `formulas`.
    fn reserved(&self, field: &'static str, formulas: &mut Vec<Formula>) -> Result<Resources, KubeletError> {
        let mut amounts = Resources::default();
        for (name, text) in self.kubelet_map(field)? {
            if ![keys::CPU, keys::MEMORY, keys::EPHEMERAL_STORAGE, "pid"].contains(&name) {
                return Err(invalid(field, format!("{name:?} is not cpu, memory, ephemeral-storage or pid")));
            }
            match text.parse::<Quantity>() {
                Ok(_) if text.starts_with('-') => return Err(invalid(field, format!("{name}: {text} is negative"))),
                Ok(quantity) => amounts.set(name, Resources::amount(name, quantity)),
                Err(error) => {
                    let problem = |why| invalid(field, format!("{name}: {error}; as an expression, {why}"));
                    formulas.push(Formula::parse(field, name, &text).map_err(problem)?);
                }
            }
        }
        Ok(amounts)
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

pub(super) fn invalid(field: &str, problem: String) -> KubeletError {
    KubeletError { reason: "InvalidKubeletConfiguration", field: field.into(), problem }
}
