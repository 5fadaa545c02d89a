//! Finds, lists and terminates instances, and only Tenon's own.

use std::collections::BTreeSet;

use tenon_api::azure::labels;
use tenon_control::cloud::{CloudError, CloudReply, Instance};
use tenon_model::{Labels, Name, NodeClaim, keys};
use tenon_provider::failure;

use crate::ProvisionMode;
use crate::backend::{CLAIM_UID_TAG, FOR_CLASS, FOR_KAITO, OWNER_TAG, Vm};
use crate::client::Result;
use crate::provider::Provider;

/// On a claim: its machine or agent pool.
pub const RESOURCE_ANNOTATION: &str = "tenon.dev/azure-resource-id";

impl Provider {
    pub fn owns(&self, vm: &Vm) -> bool {
        vm.tag(OWNER_TAG) == Some(FOR_KAITO) || (vm.tag(OWNER_TAG) == Some(FOR_CLASS) && !self.settings.kaito_only)
    }

    /// `None` if the claim was launched by another provisioner, in another mode or for another cluster.
    pub fn name_of(&self, claim: &NodeClaim) -> Option<String> {
        match claim.meta.annotations.get(RESOURCE_ANNOTATION) {
            Some(resource_id) => self.backend().name_in(resource_id),
            None => claim.status.provider_id.is_none().then(|| self.backend().name_for(claim)),
        }
    }

    /// Fails if the name is taken by something that is not Tenon's.
    pub async fn own_vm(&self, name: &str) -> Result<Option<Vm>, CloudError> {
        match self.backend().get(name).await? {
            Some(vm) if !self.owns(&vm) => Err(not_owned(&vm.resource_id)),
            found => Ok(found),
        }
    }

    /// The provider ID of the instance's node, if that has appeared.
    pub fn node_of(&self, vm: &Vm) -> Option<Name> {
        let state = self.state();
        let node = state.nodes.all().find(|node| match self.settings.mode {
            ProvisionMode::Machines => vm.provider_id.is_some() && node.provider_id == vm.provider_id,
            ProvisionMode::AgentPools => node.meta.labels.get("kubernetes.azure.com/agentpool") == Some(&vm.name),
        });
        node?.provider_id.clone()
    }

    pub async fn provider_id(&self, vm: &Vm) -> Result<Option<Name>> {
        match self.node_of(vm) {
            None => self.backend().provider_id(vm).await,
            known => Ok(known),
        }
    }

    /// What to terminate the instance by, even if it never got a virtual machine.
    async fn handle(&self, vm: &Vm) -> Result<Name> {
        let id = self.provider_id(vm).await?.unwrap_or_else(|| format!("azure://{}", vm.resource_id).into());
        self.state().names.insert(id.clone(), vm.name.clone());
        Ok(id)
    }

    /// With the labels and resources of its size, as far as the catalog has it.
    pub fn describe(&self, claim: &NodeClaim, vm: &Vm, provider_id: Name) -> Instance {
        let mut state = self.state();
        state.names.insert(provider_id.clone(), vm.name.clone());
        let catalog = state.catalog.clone().unwrap_or_default();
        let listed = catalog.of_class(&claim.spec.class.name).get(&vm.size).or(catalog.get(&vm.size));
        let mut listed = listed.map(|listed| (**listed).clone()).unwrap_or_default();
        listed.labels.insert(keys::INSTANCE_TYPE, vm.size.as_str());
        if let Some(system) = vm.os_sku.as_deref() {
            listed.labels.insert(labels::OS_SKU, if system.starts_with("Ubuntu") { "Ubuntu" } else { "AzureLinux" });
        }
        for resources in [&mut listed.capacity, &mut listed.allocatable] {
            vm.disk_size.iter().for_each(|size| resources.set(keys::EPHEMERAL_STORAGE, size * 1_000_000_000));
        }
        Instance {
            provider_id,
            image_id: (!vm.image.is_empty()).then(|| vm.image.as_str().into()),
            labels: listed.labels.merged(&labels::of_offering(
                &state.aks.region,
                vm.zone.as_deref(),
                vm.capacity_type(),
            )),
            annotations: Labels::from_iter([(RESOURCE_ANNOTATION, vm.resource_id.as_str())]),
            capacity: listed.capacity,
            allocatable: listed.allocatable,
        }
    }

    pub async fn find(&self, claim: &NodeClaim) -> Result<CloudReply, CloudError> {
        let name = self.name_of(claim).ok_or_else(|| not_owned(&format!("the instance of {}", claim.meta.name)))?;
        let Some(vm) = self.own_vm(&name).await? else { return Ok(CloudReply::Gone) };
        if vm.is_vm_deleted {
            // Nothing is asked about an instance that is gone, so what is left of it must go now.
            self.dispose_of(&vm).await?;
            return Ok(CloudReply::Gone);
        }
        Ok(CloudReply::Launched(self.describe(claim, &vm, self.handle(&vm).await?)))
    }

    pub async fn terminate(&self, provider_id: &Name) -> Result<CloudReply, CloudError> {
        let name = {
            let state = self.state();
            let claim = state.claims.all().find(|claim| claim.status.provider_id.as_ref() == Some(provider_id));
            claim.map_or_else(|| state.names.get(provider_id).cloned(), |claim| self.name_of(claim))
        };
        let Some(vm) = self.own_vm(&name.ok_or_else(|| not_owned(provider_id))?).await? else {
            return Ok(CloudReply::Gone);
        };
        // A claim can be edited or copied, so the one that the instance was made for has the last word.
        let keeps = |claim: &NodeClaim| vm.tag(CLAIM_UID_TAG) == Some(&claim.meta.uid) && !claim.meta.is_deleting();
        if let Some(keeper) = self.state().claims.all().find(|claim| keeps(claim)) {
            return Err(failure("InstanceInUse", format!("{} belongs to the claim {}", vm.name, keeper.meta.name)));
        }
        self.dispose_of(&vm).await?;
        Ok(CloudReply::Terminating)
    }

    /// AKS refuses while another operation runs on the instance, so the caller must look again.
    pub async fn dispose_of(&self, vm: &Vm) -> Result<()> {
        if vm.is_deleting() {
            return Ok(());
        }
        match self.backend().delete(&vm.name).await {
            Err(error) if error.is(409) && !vm.has_succeeded() && !vm.has_failed() => Ok(()),
            outcome => outcome,
        }
    }

    /// Those of Tenon's that no claim is for. A launch in progress has a claim, though not yet a provider ID.
    pub fn strays<'a>(&self, vms: &'a [Vm]) -> Vec<&'a Vm> {
        let state = self.state();
        let claimed: BTreeSet<_> = state.claims.all().filter_map(|claim| self.name_of(claim)).collect();
        let is_stray = |vm: &&Vm| self.owns(vm) && !vm.is_deleting() && !claimed.contains(&vm.name);
        vms.iter().filter(is_stray).filter(|_| state.claims.is_current()).collect()
    }

    pub async fn list(&self) -> Result<CloudReply, CloudError> {
        let (vms, mut listed) = (self.backend().list().await?, Vec::new());
        for vm in self.strays(&vms) {
            listed.push(self.handle(vm).await?);
        }
        Ok(CloudReply::Listed(listed))
    }
}

fn not_owned(what: &str) -> CloudError {
    let remedy = "delete it in Azure, and then remove the claim's finalizer";
    failure("InstanceNotOwned", format!("Tenon leaves alone what it did not launch in this mode; {remedy}: {what}"))
}
