//! The kubelet settings that decide what fits on a node. Nodeup applies them; the class only predicts with them.

use serde_json::{Value as Json, json};
use tenon_api::Value;
use tenon_model::{Taint, TaintEffect};

use super::{Texts, compact, text_map};
use crate::Result;

/// The signals that an EC2NodeClass accepts. No other changes what a node can hold.
const SIGNALS: [&str; 6] = [
    "memory.available",
    "nodefs.available",
    "nodefs.inodesFree",
    "imagefs.available",
    "imagefs.inodesFree",
    "pid.available",
];

#[derive(Clone)]
pub struct Kubelet {
    pub labels: Texts,
    pub taints: Option<Vec<Taint>>,
    max_pods: Option<u32>,
    system_reserved: Texts,
    kube_reserved: Texts,
    eviction_hard: Option<Texts>,
    eviction_soft: Option<Texts>,
    eviction_soft_grace: Option<Texts>,
    eviction_max_pod_grace: Option<u32>,
}

impl Kubelet {
    pub fn read(kubelet: Value<'_>) -> Result<Self> {
        let reserved = |field| {
            kubelet.get(field).entries()?.try_for_each(|(_, amount)| amount.quantity().map(drop))?;
            text_map(kubelet.get(field))
        };
        let thresholds = |field| kubelet.get(field).optional(|list| by_signal(list, '<', "memory.available<100Mi"));
        let grace = |list| by_signal(list, '=', "memory.available=30s");
        Ok(Self {
            labels: text_map(kubelet.get("nodeLabels"))?,
            taints: kubelet.get("taints").optional(|taints| taints.list(taint))?,
            max_pods: kubelet.get("maxPods").int()?,
            system_reserved: reserved("systemReserved")?,
            kube_reserved: reserved("kubeReserved")?,
            eviction_hard: thresholds("evictionHard")?,
            eviction_soft: thresholds("evictionSoft")?,
            eviction_soft_grace: kubelet.get("evictionSoftGracePeriod").optional(grace)?,
            eviction_max_pod_grace: kubelet.get("evictionMaxPodGracePeriod").int()?,
        })
    }

    /// Maps merge by key. Any other setting replaces that of `base`.
    pub fn over(&self, base: &Self) -> Self {
        let (own, base) = (self.clone(), base.clone());
        let merged = |base: Texts, own: Texts| base.into_iter().chain(own).collect();
        Self {
            labels: merged(base.labels, own.labels),
            taints: own.taints.or(base.taints),
            max_pods: own.max_pods.or(base.max_pods),
            system_reserved: merged(base.system_reserved, own.system_reserved),
            kube_reserved: merged(base.kube_reserved, own.kube_reserved),
            eviction_hard: own.eviction_hard.or(base.eviction_hard),
            eviction_soft: own.eviction_soft.or(base.eviction_soft),
            eviction_soft_grace: own.eviction_soft_grace.or(base.eviction_soft_grace),
            eviction_max_pod_grace: own.eviction_max_pod_grace.or(base.eviction_max_pod_grace),
        }
    }

    /// The class's `kubelet`. `note` hears of what the class would refuse.
    pub fn to_json(&self, mut note: impl FnMut(String)) -> Json {
        let [mut hard, mut soft, mut grace] = [&self.eviction_hard, &self.eviction_soft, &self.eviction_soft_grace]
            .map(|signals| signals.clone().unwrap_or_default());
        let mut keep = |signal: &str, is_paired: bool| {
            if !SIGNALS.contains(&signal) {
                note(format!("v1 lacks the eviction signal {signal:?}; nodeup still applies it, so nothing is needed"));
            } else if !is_paired {
                note(format!("left out {signal}; give it in both evictionSoft and evictionSoftGracePeriod"));
            }
            SIGNALS.contains(&signal) && is_paired
        };
        hard.retain(|signal, _| keep(signal, true));
        soft.retain(|signal, _| keep(signal, grace.contains_key(signal)));
        grace.retain(|signal, _| keep(signal, soft.contains_key(signal)));
        compact(json!({
            "maxPods": self.max_pods,
            "systemReserved": self.system_reserved,
            "kubeReserved": self.kube_reserved,
            "evictionHard": hard,
            "evictionSoft": soft,
            "evictionSoftGracePeriod": grace,
            "evictionMaxPodGracePeriod": self.eviction_max_pod_grace,
        }))
    }
}

fn by_signal(value: Value<'_>, separator: char, example: &str) -> Result<Texts> {
    let invalid = || value.invalid("not a list of signals", format!("write entries such as {example}, with commas"));
    let entries = value.required(Value::text)?.split(',').filter(|entry| !entry.trim().is_empty());
    let pairs = entries.map(|entry| entry.split_once(separator).ok_or_else(invalid));
    pairs.map(|pair| pair.map(|(signal, amount)| (signal.trim().into(), amount.trim().into()))).collect()
}

/// Reads `key[=value]:Effect`.
pub fn taint(value: Value<'_>) -> Result<Taint> {
    let parse = |text: &str| {
        let (pair, effect) = text.rsplit_once(':')?;
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        let effect = TaintEffect::ALL.into_iter().find(|known| known.as_str() == effect)?;
        let is_word = |word: &str| word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
        (!key.is_empty() && is_word(key) && is_word(value)).then(|| Taint {
            key: key.into(),
            value: value.into(),
            effect,
        })
    };
    let remedy = "write key=value:Effect or key:Effect, with NoSchedule, PreferNoSchedule or NoExecute";
    parse(value.required(Value::text)?).ok_or_else(|| value.invalid("not a taint", remedy))
}
