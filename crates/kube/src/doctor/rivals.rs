//! Whether another provisioner would serve the same claims or pods.

use serde_json::Value;
use tenon_model::ObjectKey;

use super::programs::{Program, Role};
use super::{Doctor, items, key_of, seconds_since, text};
use crate::resource::escape;
use crate::{Error, KAITO_ONLY_LEASE, Resource};

/// Four times a Lease's duration, which allows for clocks that differ.
const STALE_SECONDS: i64 = 60;

impl Doctor<'_> {
    /// The Lease that Tenon contends for.
    pub(super) fn lease(&self, programs: &[Program]) -> ObjectKey {
        let installed = programs.iter().filter(|own| own.role == Role::Tenon).find_map(Program::lease);
        let namespace = (self.asked.lease_namespace.as_deref())
            .or(installed.as_ref().map(|lease| &*lease.namespace))
            .or(self.asked.service_account.as_ref().map(|account| &*account.namespace));
        ObjectKey::new(namespace.unwrap_or(self.cluster.namespace()), &*self.asked.lease_name)
    }

    pub(super) async fn check_rivals(&mut self, programs: Option<&[Program]>, lease: &ObjectKey) -> Result<(), Error> {
        self.check = "provisioners";
        let mut explained = Vec::new();
        for program in programs.unwrap_or_default() {
            let ObjectKey { namespace, name } = &program.deployment;
            let (place, stop) =
                (&program.deployment, format!("kubectl -n {namespace} scale deployment {name} --replicas=0"));
            match (program.role, program.lease()) {
                (Role::Karpenter, _) if *lease.name == *KAITO_ONLY_LEASE => {}
                (Role::Karpenter, Some(own)) if own == *lease => self.warn(
                    format!("Karpenter ({place}) shares Lease {lease}, so only the one that holds it acts"),
                    format!("to hand over to Tenon: {stop}"),
                ),
                (Role::Karpenter, own) => {
                    let (under, share) = match &own {
                        Some(own) => (format!("under Lease {own}"), format!(", or {}", share(own))),
                        None => ("without a Lease".into(), String::new()),
                    };
                    let problem = format!("Karpenter ({place}) acts {under}, so it and Tenon would buy nodes twice");
                    self.fail(problem, format!("stop it with `{stop}`{share}"));
                    explained.extend(own);
                }
                (Role::GpuProvisioner, _) => self.fail(
                    format!("gpu-provisioner ({place}) serves Kaito's claims too, so each would get two machines"),
                    format!("stop it with `{stop}`"),
                ),
                (Role::ClusterAutoscaler, _) => self.warn(
                    format!("Cluster Autoscaler ({place}) also buys nodes for pending pods"),
                    format!("keep its node groups to other pods with taints, or stop it with `{stop}`"),
                ),
                (Role::Tenon | Role::KaitoWorkspaces | Role::KaitoRagEngines, _) => {}
            }
        }
        self.check_leases(lease, &explained).await?;
        self.ok_if_silent("no other provisioner was found");
        Ok(())
    }

    /// A provisioner that a cloud manages has no Deployment here, but it renews its Lease.
    async fn check_leases(&mut self, lease: &ObjectKey, explained: &[ObjectKey]) -> Result<(), Error> {
        let mut names = vec!["karpenter-leader-election", &*lease.name];
        names.dedup();
        names.retain(|name| *lease.name != *KAITO_ONLY_LEASE || *name == KAITO_ONLY_LEASE);
        for name in names {
            let path = format!("{}?fieldSelector=metadata.name%3D{}", Resource::LEASE.collection(""), escape(name));
            let found: Value = match self.cluster.get(&path).await {
                Ok(found) => found,
                Err(failure) => return self.unread(Resource::LEASE, failure),
            };
            for other in items(&found["items"]) {
                let (key, holder) = (key_of(other), text(&other["spec"]["holderIdentity"]));
                let is_fresh =
                    seconds_since(&other["spec"]["renewTime"], self.asked.now).is_some_and(|age| age < STALE_SECONDS);
                if !is_fresh || holder.is_empty() {
                    continue;
                }
                if key == *lease {
                    self.ok(format!("{holder} holds Lease {key}, and any other replica stands by"));
                } else if !explained.contains(&key) {
                    self.fail(
                        format!("{holder} holds Lease {key}, and would act beside a Tenon that holds {lease}"),
                        format!("stop it, or {}; if it is Tenon, give doctor those flags", share(&key)),
                    );
                }
            }
        }
        Ok(())
    }
}

fn share(ObjectKey { namespace, name }: &ObjectKey) -> String {
    format!("run Tenon with --leader-election-namespace {namespace} --leader-election-name {name}")
}
