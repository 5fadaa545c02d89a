//! The parts that many kinds share.

use std::sync::Arc;

use tenon_model::{
    Condition, ConditionStatus, Conditions, Labels, Meta, Name, Owner, Resources, Taint, TaintEffect, Toleration,
};

use super::Decoder;
use crate::document::Value;
use crate::error::Result;
use crate::limits;

/// The domains of the annotations that matter on a pod. Others can be large, and differ between replicas.
const POD_ANNOTATION_DOMAINS: [&str; 5] = [
    "cluster-autoscaler.kubernetes.io",
    "cluster-autoscaler.kubernetes.io",
    "controller.kubernetes.io",
    "karpenter.sh",
    "tenon.dev",
];

impl Decoder {
    /// Text that other objects are likely to repeat. The empty string is absent.
    pub(crate) fn name(&mut self, value: Value<'_>) -> Result<Option<Name>> {
        Ok(value.nonempty()?.map(|text| self.interner.name(text)))
    }

    pub(crate) fn name_or_empty(&mut self, value: Value<'_>) -> Result<Name> {
        Ok(self.name(value)?.unwrap_or_default())
    }

    pub(crate) fn required_name(&mut self, value: Value<'_>) -> Result<Name> {
        value.required(|value| self.name(value))
    }

    pub(crate) fn names(&mut self, list: Value<'_>) -> Result<Vec<Name>> {
        list.list(|item| self.name_or_empty(item))
    }

    pub(crate) fn labels(&mut self, map: Value<'_>) -> Result<Labels> {
        self.labels_where(map, |_| true)
    }

    pub(super) fn pod_annotations(&mut self, map: Value<'_>) -> Result<Labels> {
        self.labels_where(map, |key| key.split_once('/').is_some_and(|(own, _)| POD_ANNOTATION_DOMAINS.contains(&own)))
    }

    fn labels_where(&mut self, map: Value<'_>, keep: impl Fn(&str) -> bool) -> Result<Labels> {
        let kept = map.entries()?.filter(|(key, _)| keep(key));
        let labels = kept.map(|(key, value)| Ok((self.interner.name(key), self.name_or_empty(value)?)));
        let labels = labels.collect::<Result<_>>()?;
        Ok(self.interner.labels(labels))
    }

    pub(crate) fn resources(&mut self, map: Value<'_>) -> Result<Resources> {
        if map.entries()?.nth(limits::RESOURCE_NAMES).is_some() {
            let problem = format!("more than the limit of {} resources", limits::RESOURCE_NAMES);
            return Err(map.invalid(problem, "check the indentation of what follows it"));
        }
        map.entries()?
            .map(|(name, value)| {
                Ok((self.interner.name(name), Resources::amount(name, value.quantity()?.unwrap_or_default())))
            })
            .collect()
    }

    /// The metadata of an object that lives in a namespace.
    pub fn meta(&mut self, object: Value<'_>) -> Result<Meta> {
        Ok(Meta { namespace: self.namespace_of(object)?, ..self.cluster_meta(object)? })
    }

    /// The metadata of a cluster-scoped object.
    pub fn cluster_meta(&mut self, object: Value<'_>) -> Result<Meta> {
        let is_copy = |key: &str| key == "kubectl.kubernetes.io/last-applied-configuration";
        let annotations = self.labels_where(object.at("metadata.annotations"), |key| !is_copy(key))?;
        Ok(Meta { annotations, ..self.bare_meta(object)? })
    }

    pub(crate) fn namespace_of(&mut self, object: Value<'_>) -> Result<Name> {
        Ok(self.interner.name(object.at("metadata.namespace").nonempty()?.unwrap_or("default")))
    }

    /// Without namespace and annotations.
    pub(super) fn bare_meta(&mut self, object: Value<'_>) -> Result<Meta> {
        let metadata = object.get("metadata");
        let name = metadata.get("name").nonempty()?.or(metadata.get("generateName").nonempty()?);
        Ok(Meta {
            name: name.ok_or_else(|| metadata.get("name").missing())?.into(),
            uid: metadata.get("uid").nonempty()?.map(Name::from).unwrap_or_default(),
            version: metadata.get("resourceVersion").text()?.and_then(|text| text.parse().ok()).unwrap_or(0),
            generation: metadata.get("generation").int()?.unwrap_or(0),
            labels: self.labels(metadata.get("labels"))?,
            finalizers: self.names(metadata.get("finalizers"))?,
            owners: self.owners(metadata.get("ownerReferences"))?,
            created: metadata.get("creationTimestamp").timestamp()?,
            deleted: metadata.get("deletionTimestamp").timestamp()?,
            ..Meta::default()
        })
    }

    fn owners(&mut self, list: Value<'_>) -> Result<Arc<[Owner]>> {
        let owners = list.list(|owner| self.owner(owner))?;
        Ok(self.interner.owners(owners))
    }

    fn owner(&mut self, owner: Value<'_>) -> Result<Owner> {
        Ok(Owner {
            api_version: self.name_or_empty(owner.get("apiVersion"))?,
            kind: self.name_or_empty(owner.get("kind"))?,
            name: self.name_or_empty(owner.get("name"))?,
            uid: self.name_or_empty(owner.get("uid"))?,
            controller: owner.get("controller").flag()?,
            block_deletion: owner.get("blockOwnerDeletion").flag()?,
        })
    }

    pub(super) fn conditions(&mut self, object: Value<'_>) -> Result<Conditions> {
        let conditions = object.at("status.conditions").list(|condition| {
            Ok(Condition {
                kind: self.name_or_empty(condition.get("type"))?,
                status: condition_status(condition),
                reason: self.name_or_empty(condition.get("reason"))?,
                message: self.name_or_empty(condition.get("message"))?,
                since: condition.get("lastTransitionTime").timestamp()?,
                observed_generation: condition.get("observedGeneration").int()?.unwrap_or(0),
            })
        });
        conditions.map(Conditions)
    }

    pub(crate) fn taints(&mut self, list: Value<'_>) -> Result<Vec<Taint>> {
        list.list(|taint| {
            self.known(taint, &["key", "value", "effect", "timeAdded"])?;
            Ok(Taint {
                key: self.required_name(taint.get("key"))?,
                value: self.name_or_empty(taint.get("value"))?,
                effect: taint.get("effect").required(taint_effect)?,
            })
        })
    }

    pub(crate) fn tolerations(&mut self, list: Value<'_>) -> Result<Vec<Toleration>> {
        list.list(|toleration| {
            self.known(toleration, &["key", "operator", "value", "effect", "tolerationSeconds"])?;
            let exists = match toleration.get("operator").choice(&[("Equal", false), ("Exists", true)]) {
                // A newer operator is taken to tolerate only its own value, so that the pod is not lost.
                Err(_) if !self.validates => false,
                operator => operator?.unwrap_or(false),
            };
            Ok(Toleration {
                key: self.name(toleration.get("key"))?,
                value: if exists { None } else { Some(self.name_or_empty(toleration.get("value"))?) },
                effect: taint_effect(toleration.get("effect"))?,
            })
        })
    }
}

pub(super) fn condition_status(condition: Value<'_>) -> ConditionStatus {
    match condition.get("status").text() {
        Ok(Some("True" | "true")) => ConditionStatus::True,
        Ok(Some("False" | "false")) => ConditionStatus::False,
        _ => ConditionStatus::Unknown,
    }
}

fn taint_effect(value: Value<'_>) -> Result<Option<TaintEffect>> {
    value.choice(&TaintEffect::ALL.map(|effect| (effect.as_str(), effect)))
}
