//! Reports on each AKSNodeClass, and keeps it until its last claim is gone.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value as Json, json};
use tenon_api::azure::{AksNodeClass, KIND};
use tenon_kube::Resource;
use tenon_model::{ConditionStatus, Name, NodeClass};
use tenon_provider::{Problem, Verdict, canonical, conditions, digest, rest};

use crate::ProvisionMode;
use crate::provider::Provider;

const FINALIZER: &str = "karpenter.azure.com/termination";

/// Covers the settings whose change drifts a node.
pub fn hash(spec: &str) -> String {
    let mut spec: serde_json::Map<String, Json> = serde_json::from_str(spec).unwrap_or_default();
    spec.remove("tags");
    digest(&canonical(&spec.into())).to_string()
}

impl Provider {
    /// Also renews the catalog, so that shortages end.
    pub async fn follow_classes(self: Arc<Self>) {
        loop {
            // The controllers must have a class's sizes before they see it Ready.
            let classes: Vec<_> = self.state().classes.all().cloned().collect();
            self.announce_catalog();
            let may_report = self.state().catalog.is_some() && !self.settings.kaito_only && !self.client.is_read_only();
            let mut is_settled = true;
            for class in if may_report { &classes[..] } else { &[] } {
                let outcome =
                    if class.meta.is_deleting() { self.finalize(class).await } else { self.report(class).await };
                if let Err(error) = outcome {
                    tracing::warn!(
                        AKSNodeClass = &*class.meta.name,
                        error,
                        "cannot update a class, and will try again"
                    );
                    is_settled = false;
                }
            }
            rest(&self.wake_classes, self.settings.poll_interval * if is_settled { 12 } else { 1 }).await;
        }
    }

    async fn report(&self, class: &NodeClass) -> Result<(), String> {
        if !class.meta.finalizers.iter().any(|own| **own == *FINALIZER) {
            self.set_finalizers(class, [&class.meta.finalizers[..], &[FINALIZER.into()]].concat()).await?;
        }
        let spec = AksNodeClass::parse(&class.spec);
        let verdicts: Vec<Verdict> = match &spec {
            Ok(spec) => vec![
                ("SubnetsReady", self.check_subnet(spec).await.err()),
                ("LocalDNSReady", self.check_local_dns(spec).err()),
                ("ValidationSucceeded", self.validate(spec).err()),
            ],
            Err(error) => vec![("ValidationSucceeded", Some(unsupported(error)))],
        };
        let outage = verdicts
            .iter()
            .filter_map(|(_, problem)| problem.as_ref())
            .find(|problem| problem.status == ConditionStatus::Unknown);
        let was_judged =
            class.conditions.get("Ready").is_some_and(|own| own.observed_generation == class.meta.generation);
        // An outage at Azure says nothing about the class, so what was known of it stands.
        if let Some(outage) = outage.filter(|_| was_judged) {
            return Err(outage.message.clone());
        }
        let has_dns = spec.is_ok_and(|spec| spec.local_dns_mode() != "Disabled");
        let has_dns = has_dns && self.settings.mode == ProvisionMode::AgentPools;
        let status = json!({
            "conditions": conditions(class, &verdicts),
            "kubernetesVersion": self.state().aks.kubernetes_version,
            "localDNSState": if has_dns { "Enabled" } else { "Disabled" },
        });
        if self.state().statuses.get(&class.meta.uid) != Some(&status) {
            self.cluster.patch_status(Resource::AKS_NODE_CLASS, &class.meta, &status).await?;
            self.state().statuses.insert(class.meta.uid.clone(), status);
        }
        Ok(())
    }

    async fn check_subnet(&self, spec: &AksNodeClass) -> Result<(), Problem> {
        let Some(subnet) = &spec.subnet else { return Ok(()) };
        match self.client.get(&self.client.url_of(subnet.split('/').skip(1), "2024-05-01")).await {
            Ok(Some(_)) => Ok(()),
            // It is the cluster's identity that joins the subnet, and Tenon's need not see it.
            Err(error) if error.is(403) => Ok(()),
            Err(error) if !error.is(404) => Err(Problem::unknown(error)),
            _ => Err(Problem::new("SubnetNotFound", format!("{subnet} does not exist; correct vnetSubnetID"))),
        }
    }

    pub fn check_local_dns(&self, spec: &AksNodeClass) -> Result<(), Problem> {
        match (spec.local_dns_mode(), self.settings.mode) {
            ("Required", ProvisionMode::Machines) => Err(unsupported("localDNS needs --provision-mode agentpool")),
            _ => Ok(()),
        }
    }

    pub fn validate(&self, spec: &AksNodeClass) -> Result<(), Problem> {
        if spec.artifact_streaming.enabled && self.settings.mode == ProvisionMode::AgentPools {
            return Err(unsupported("artifactStreaming needs --provision-mode aksmachineapi"));
        }
        let is_reserved = |key: &&String| {
            ["compute.aks.billing", "karpenter.", "tenon.dev_"].iter().any(|own| key.to_lowercase().starts_with(own))
        };
        let reserved = user_tags(spec).keys().find(is_reserved).cloned();
        reserved.map_or(Ok(()), |key| Err(Problem::new("TagValidationFailed", format!("remove the tag {key}"))))
    }

    async fn finalize(&self, class: &NodeClass) -> Result<(), String> {
        let is_unused = {
            let state = self.state();
            let mut named = state.claims.all().map(|claim| &claim.spec.class);
            state.claims.is_current() && !named.any(|own| *own.kind == *KIND && own.name == class.meta.name)
        };
        let mut others = class.meta.finalizers.clone();
        others.retain(|own| **own != *FINALIZER);
        if is_unused && others != class.meta.finalizers {
            self.set_finalizers(class, others).await?;
        }
        Ok(())
    }

    async fn set_finalizers(&self, class: &NodeClass, all: Vec<Name>) -> Result<(), String> {
        let metadata = json!({"finalizers": all, "resourceVersion": class.meta.version.to_string()});
        self.cluster.patch_metadata(Resource::AKS_NODE_CLASS, &class.meta, metadata).await
    }
}

pub fn unsupported(why: impl std::fmt::Display) -> Problem {
    Problem::new("UnsupportedField", format!("Tenon cannot serve this AKSNodeClass: {why}"))
}

/// Azure allows no slash in a tag's name.
pub fn user_tags(spec: &AksNodeClass) -> BTreeMap<String, String> {
    spec.tags.iter().map(|(key, value)| (key.replace('/', "_"), value.clone())).collect()
}
