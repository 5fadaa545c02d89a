//! Whether the cluster has the API that its release of Kaito asks for nodes through.

use serde_json::Value;
use tenon_model::ObjectKey;

use super::crds::{INSTALL, schema_of, version_of};
use super::programs::{Program, Role};
use super::{Doctor, NODE_POOL, Provider, cause, condition, items, key_of, seconds_since, text};
use crate::resource::escape;
use crate::{Error, Resource};

const WORKSPACE: Resource = Resource::new("kaito.sh/v1alpha1", "Workspace", "workspaces");
const NEWER_WORKSPACE: Resource = Resource::new("kaito.sh/v1beta1", "Workspace", "workspaces");
const INSTALL_LEGACY: &str = "tenon crds --legacy | kubectl apply --server-side --force-conflicts -f -";
/// A provisioner that runs has written a condition long before.
const UNSERVED_SECONDS: i64 = 60;

impl Doctor<'_> {
    pub(super) async fn check_kaito(
        &mut self,
        programs: Option<&[Program]>,
        provider: Option<Provider>,
    ) -> Result<(), Error> {
        self.check = "kaito";
        let is_kaito = |own: &&Program| matches!(own.role, Role::KaitoWorkspaces | Role::KaitoRagEngines);
        let controllers: Vec<_> = programs.unwrap_or_default().iter().filter(is_kaito).collect();
        for controller in &controllers {
            self.check_controller(controller, provider).await?;
        }
        let resource = if self.serves(NEWER_WORKSPACE).await? { NEWER_WORKSPACE } else { WORKSPACE };
        let workspaces = self.list(resource).await?.unwrap_or_default();
        if programs.is_some() && controllers.is_empty() && !workspaces.is_empty() {
            self.warn(
                "there are Workspaces, but no Deployment runs an image of Kaito's, so its release is not checked",
                "install Kaito or scale it up; for one that runs elsewhere, see docs/kaito.md for what it needs",
            );
        }
        workspaces.iter().for_each(|workspace| self.check_workspace(workspace));
        if !controllers.is_empty() || !workspaces.is_empty() {
            for resource in [Resource::NODE_CLAIM, Resource::MACHINE] {
                let claims = self.list(resource).await?.unwrap_or_default();
                claims.iter().for_each(|claim| self.check_claim(resource.kind, claim));
            }
        }
        if programs.is_some() {
            self.ok_if_silent("Kaito was not found");
        }
        Ok(())
    }

    async fn check_controller(&mut self, kaito: &Program, provider: Option<Provider>) -> Result<(), Error> {
        let who = match kaito.release {
            Some([major, minor, patch]) => format!("Kaito {major}.{minor}.{patch} ({})", kaito.deployment),
            None => format!("Kaito ({}, taken to be a recent release)", kaito.deployment),
        };
        let is_before = |release| kaito.release.is_some_and(|own| own < release);
        let mode = kaito.flag("node-provisioner").filter(|_| kaito.role == Role::KaitoWorkspaces);
        if mode == Some("byo") || kaito.has_gate("disableNodeAutoProvisioning") {
            self.ok(format!("{who} asks for no nodes"));
            return Ok(());
        }
        let (asks_through, install) = match mode {
            Some("karpenter") => (NODE_POOL, INSTALL),
            _ if is_before([0, 4, 2]) && kaito.has_gate("Karpenter") => (Resource::BETA_NODE_CLAIM, INSTALL_LEGACY),
            _ if is_before([0, 4, 2]) => (Resource::MACHINE, INSTALL_LEGACY),
            _ if is_before([0, 7, 0]) => (Resource::NODE_CLAIM, INSTALL_LEGACY),
            _ => (Resource::NODE_CLAIM, INSTALL),
        };
        let (api, before) = (format!("{} {}s", asks_through.api_version, asks_through.kind), self.findings.len());
        if !self.serves(asks_through).await? {
            self.fail(format!("{who} asks for nodes through {api}, which the cluster lacks"), install);
        } else if asks_through == NODE_POOL {
            self.check_pool_mode(&who, kaito, provider).await?;
        } else if asks_through == Resource::NODE_CLAIM
            && is_before([0, 7, 0])
            && self.crd(asks_through).await?.is_some_and(|crd| needs_class_group(&crd))
        {
            self.fail(format!("{who} leaves nodeClassRef.group empty, which the NodeClaim CRD rejects"), install);
        }
        let is_on_aws = provider == Some(Provider::Aws) && kaito.variable("CLOUD_PROVIDER") == Some("aws");
        if is_on_aws && asks_through != NODE_POOL {
            let class = self.get(Resource::EC2_NODE_CLASS, &ObjectKey::cluster_scoped("default")).await?;
            if class == Some(Value::Null) {
                let problem = format!("{who} names EC2NodeClass default in its claims, which does not exist");
                self.fail(problem, "create it: Kaito does not");
            }
        }
        if self.findings.len() == before {
            self.ok(format!("{who} asks for nodes through {api}, which the cluster serves"));
        }
        Ok(())
    }

    async fn check_pool_mode(&mut self, who: &str, kaito: &Program, provider: Option<Provider>) -> Result<(), Error> {
        let azure = Provider::Azure.class();
        let group = kaito.flag("karpenter-node-class-group").unwrap_or(azure.group());
        let version = kaito.flag("karpenter-node-class-version").unwrap_or("v1beta1");
        let plural = kaito.flag("karpenter-node-class-resource-name").unwrap_or(azure.plural);
        let is_served = self.cluster.discovers(&format!("{}/{}", escape(group), escape(version)), plural).await;
        let other_class = provider.map(Provider::class).filter(|own| own.group() != group || own.plural != plural);
        let flags = other_class.map(|class| {
            let version = class.api_version.rsplit('/').next().unwrap_or_default();
            let values =
                [("group", class.group()), ("version", version), ("kind", class.kind), ("resource-name", class.plural)];
            let flags = values.map(|(name, value)| format!("--karpenter-node-class-{name}={value}"));
            format!("start Kaito with {}", flags.join(" "))
        });
        if !is_served.map_err(|failure| self.cluster.list_error(NODE_POOL, failure))? {
            let problem = format!("{who} cannot start without {plural}.{group} at {version}, which the cluster lacks");
            self.fail(problem, flags.unwrap_or(INSTALL.into()));
        } else if let Some(flags) = flags {
            self.fail(
                format!("{who} waits for its {plural}.{group} to be Ready, which is not the provider's class"),
                flags,
            );
        }
        Ok(())
    }

    fn check_workspace(&mut self, workspace: &Value) {
        let steps = ["NodeClaimReady", "MachineReady", "NodesReady", "ResourceReady"].into_iter();
        if let Some(waiting) = steps.filter_map(|kind| condition(workspace, kind)).find(|own| own["status"] != "True") {
            self.warn(
                format!("Workspace {} waits for nodes: {}", key_of(workspace), cause(waiting)),
                "a launch takes minutes; if this stays, mend the other findings, and read Tenon's log",
            );
        }
    }

    fn check_claim(&mut self, kind: &str, claim: &Value) {
        let labels = &claim["metadata"]["labels"];
        let Some(owner) = labels.get("kaito.sh/workspace").or(labels.get("kaito.sh/ragengine")) else { return };
        let subject = format!("{kind} {} of {}", key_of(claim), text(owner));
        let age = seconds_since(&claim["metadata"]["creationTimestamp"], self.asked.now).unwrap_or(0);
        match condition(claim, "Launched").or(condition(claim, "MachineLaunched")) {
            Some(launched) if launched["status"] == "False" => self.warn(
                format!("{subject} cannot launch: {}", cause(launched)),
                "check the instance type and its quota, or choose another; `tenon plan` lists those that fit",
            ),
            None if age > UNSERVED_SECONDS => self.fail(
                format!("{subject} has waited {age} seconds, and no provisioner has taken it up"),
                "start `tenon run`, and check that it holds the Lease",
            ),
            _ => {}
        }
    }
}

/// Tenon's CRD says so with a length, and Karpenter's with a rule.
fn needs_class_group(crd: &Value) -> bool {
    let Some(version) = version_of(crd, Resource::NODE_CLAIM) else { return false };
    let class = &schema_of(version)["properties"]["spec"]["properties"]["nodeClassRef"];
    let group = &class["properties"]["group"];
    group["minLength"].as_u64().is_some_and(|least| least > 0)
        || items(&group["x-kubernetes-validations"]).iter().any(|own| own["rule"] == "self != ''")
}
