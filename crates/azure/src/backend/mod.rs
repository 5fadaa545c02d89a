//! One interface to the two ways of getting a node from AKS: a machine, or an agent pool of one.

mod order;
mod tuning;

use std::collections::BTreeMap;

use azure_core::http::Url;
use http::Method;
use serde_json::{Value as Json, json};
use tenon_model::{CapacityType, Name, NodeClaim};
use tenon_provider::digest;

use crate::client::{Reply, Result, text};
use crate::{Client, Error, ProvisionMode, Settings};
pub use order::Order;

/// The proof that Tenon made a resource. The value is [`FOR_KAITO`] or [`FOR_CLASS`].
pub const OWNER_TAG: &str = "tenon.dev_launched-for";
/// A claim of Kaito's that AKS's own auto-provisioning ignores.
pub const FOR_KAITO: &str = "kaito";
pub const FOR_CLASS: &str = "node-class";
pub const CLAIM_UID_TAG: &str = "tenon.dev_nodeclaim-uid";
pub const CLASS_HASH_TAG: &str = "tenon.dev_class-hash";
pub const IDENTITY_TAG: &str = "tenon.dev_kubelet-identity";

/// A machine, or an agent pool.
#[derive(Clone, Debug, Default)]
pub struct Vm {
    pub name: String,
    /// Of the machine or the pool itself.
    pub resource_id: String,
    /// Known only once Azure has named the virtual machine.
    pub provider_id: Option<Name>,
    pub state: String,
    pub error: Option<Error>,
    pub size: String,
    pub zone: Option<String>,
    pub is_spot: bool,
    pub disk_size: Option<i64>,
    pub os_sku: Option<String>,
    pub image: String,
    pub kubernetes_version: String,
    pub tags: BTreeMap<String, String>,
    /// By a spot eviction or by hand. The resource outlives it.
    pub is_vm_deleted: bool,
    pub needs_recreating: bool,
}

impl Vm {
    pub fn tag(&self, key: &str) -> Option<&str> {
        self.tags.get(key).map(String::as_str)
    }

    pub fn capacity_type(&self) -> CapacityType {
        if self.is_spot { CapacityType::Spot } else { CapacityType::OnDemand }
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.state.as_str(), "Failed" | "Canceled")
    }

    pub fn is_deleting(&self) -> bool {
        self.state == "Deleting"
    }

    pub fn has_succeeded(&self) -> bool {
        self.state == "Succeeded"
    }

    pub fn failure(&self) -> Error {
        self.error.clone().unwrap_or_else(|| Error::local("ProvisioningFailed", format!("{} failed", self.name)))
    }
}

#[derive(Clone, Copy)]
pub struct Backend<'a> {
    pub client: &'a Client,
    pub settings: &'a Settings,
}

impl Backend<'_> {
    /// The same for every launch of a claim, so that a repeat meets what the first one made.
    pub fn name_for(self, claim: &NodeClaim) -> String {
        let hash = format!("{:016x}", digest(&claim.meta.uid));
        match self.settings.mode {
            ProvisionMode::AgentPools => format!("t{}", &hash[..11]),
            ProvisionMode::Machines => {
                let start: String = claim.meta.name.replace('.', "-").chars().take(25).collect();
                format!("{}-{}", start.trim_end_matches('-'), &hash[..8])
            }
        }
    }

    /// The name in a [`Vm::resource_id`], if that is of this cluster and mode.
    pub fn name_in(self, resource_id: &str) -> Option<String> {
        let (_, name) = resource_id.rsplit_once('/')?;
        (self.resource_id(name) == resource_id).then(|| name.into())
    }

    fn resource_id(self, name: &str) -> String {
        self.collection(Some(name)).path().into()
    }

    pub fn cluster_url(self, rest: &[&str]) -> Url {
        let Settings { resource_group: group, cluster_name: name, .. } = self.settings;
        let cluster = ["resourceGroups", group, "providers", "Microsoft.ContainerService", "managedClusters", name];
        self.client.url(&[&cluster, rest].concat(), self.settings.api_version())
    }

    /// The URL of all instances, or of one.
    fn collection(self, name: Option<&str>) -> Url {
        let start: &[&str] = match self.settings.mode {
            ProvisionMode::Machines => &["agentPools", &self.settings.machines_pool, "machines"],
            ProvisionMode::AgentPools => &["agentPools"],
        };
        self.cluster_url(&[start, name.as_slice()].concat())
    }

    /// Makes the pool that holds the machines, unless it exists. Returns whether it can take them yet.
    pub async fn prepare(self) -> Result<bool> {
        if self.settings.mode == ProvisionMode::AgentPools {
            return Ok(true);
        }
        let name = &self.settings.machines_pool;
        let url = self.cluster_url(&["agentPools", name]);
        let pool = match self.client.get(&url).await? {
            Some(pool) => pool,
            None => match self.client.create(&url, &json!({"properties": {"mode": "Machines"}})).await {
                Err(error) if error.is(412) => return Ok(false),
                reply => reply?.body,
            },
        };
        let refuse = |code, why| Err(Error::local(code, format!("the agent pool {name} {why}")));
        match (text(&pool["properties"]["mode"]), text(&pool["properties"]["provisioningState"])) {
            ("Machines", "Failed" | "Canceled") => refuse("MachinesPoolFailed", "has failed; delete or repair it"),
            ("Machines", state) => Ok(!matches!(state, "Creating" | "Deleting")),
            _ => refuse("NotAMachinesPool", "is not for machines; name another with --aks-machines-pool-name"),
        }
    }

    pub async fn create(self, name: &str, order: &Order<'_>) -> Result<Reply> {
        let body = match self.settings.mode {
            ProvisionMode::Machines => order.machine(),
            ProvisionMode::AgentPools => order.agent_pool(),
        };
        self.client.create(&self.collection(Some(name)), &body).await
    }

    pub async fn get(self, name: &str) -> Result<Option<Vm>> {
        Ok(self.client.get(&self.collection(Some(name))).await?.map(|found| self.read(name, &found)))
    }

    /// Everybody's.
    pub async fn list(self) -> Result<Vec<Vm>> {
        match self.client.list(self.collection(None)).await {
            Err(error) if error.is_not_found() => Ok(Vec::new()),
            listed => Ok(listed?.iter().map(|found| self.read(text(&found["name"]), found)).collect()),
        }
    }

    /// An agent pool tells of its virtual machine only when asked.
    pub async fn provider_id(self, vm: &Vm) -> Result<Option<Name>> {
        if self.settings.mode == ProvisionMode::Machines {
            return Ok(vm.provider_id.clone());
        }
        match self.client.list(self.cluster_url(&["agentPools", &vm.name, "machines"])).await {
            Err(error) if error.is_not_found() => Ok(None),
            listed => Ok(listed?.iter().find_map(|machine| provider_id(&machine["properties"]["resourceId"]))),
        }
    }

    /// Starts the deletion.
    pub async fn delete(self, name: &str) -> Result<()> {
        let started = match self.settings.mode {
            ProvisionMode::Machines => {
                let url = self.cluster_url(&["agentPools", &self.settings.machines_pool, "deleteMachines"]);
                self.client.call(Method::POST, &url, Some(&json!({"machineNames": [name]})), None).await
            }
            ProvisionMode::AgentPools => {
                self.client.call(Method::DELETE, &self.collection(Some(name)), None, None).await
            }
        };
        match started {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    /// Adds or changes these tags, and leaves all else as it is.
    pub async fn tag(self, name: &str, tags: &BTreeMap<String, String>) -> Result<()> {
        let url = self.collection(Some(name));
        let Some(mut body) = self.client.get(&url).await? else { return Ok(()) };
        let etag = body["properties"]["eTag"].as_str().unwrap_or("*").to_owned();
        if let Some(held) = body.pointer_mut("/properties/tags").and_then(Json::as_object_mut) {
            held.extend(tags.iter().map(|(key, value)| (key.clone(), json!(value))));
        }
        self.client.update(&url, &body, &etag).await.map(drop)
    }

    fn read(self, name: &str, found: &Json) -> Vm {
        let (own, status) = (&found["properties"], &found["properties"]["status"]);
        let (hardware, system, kubernetes, zones, priority) = match self.settings.mode {
            ProvisionMode::Machines => {
                (&own["hardware"], &own["operatingSystem"], &own["kubernetes"], &found["zones"], &own["priority"])
            }
            ProvisionMode::AgentPools => (own, own, own, &own["availabilityZones"], &own["scaleSetPriority"]),
        };
        let tags = own["tags"].as_object().into_iter().flatten();
        Vm {
            name: name.into(),
            resource_id: self.resource_id(name),
            provider_id: provider_id(&own["resourceId"]),
            state: text(&own["provisioningState"]).into(),
            error: Error::of_detail(&status["provisioningError"]),
            size: text(&hardware["vmSize"]).into(),
            zone: zones[0].as_str().map(str::to_owned),
            is_spot: priority == "Spot",
            disk_size: system["osDiskSizeGB"].as_i64(),
            os_sku: system["osSKU"].as_str().map(str::to_owned),
            image: text(&own["nodeImageVersion"]).into(),
            kubernetes_version: text(&kubernetes["orchestratorVersion"]).into(),
            tags: tags.map(|(key, value)| (key.clone(), text(value).into())).collect(),
            is_vm_deleted: status["vmState"] == "Deleted",
            needs_recreating: status["driftAction"] == "Recreate",
        }
    }
}

/// As the node will have it: with its resource group in lower case.
fn provider_id(resource_id: &Json) -> Option<Name> {
    let mut parts: Vec<_> = text(resource_id).split('/').map(str::to_owned).collect();
    *parts.get_mut(3)? = "resourceGroups".into();
    parts.get_mut(4)?.make_ascii_lowercase();
    Some(format!("azure://{}", parts.join("/")).into())
}
