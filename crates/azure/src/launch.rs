//! Gets a claim its instance, and never a second one.
//!
//! The instance's name follows from the claim's UID, and each turn begins by asking Azure what has that name. So it
//! makes no difference whether this process or an earlier one began the operation, or whether its reply was lost.

use std::collections::BTreeMap;
use std::time::Duration;

use azure_core::http::Url;
use http::Method;
use tenon_api::azure::{AksNodeClass, ImageFamily, KIND, labels};
use tenon_control::cloud::{CloudError, Instance};
use tenon_control::{Listing, planned_offering};
use tenon_model::{CapacityType, Catalog, Name, NodeClaim, NodeClass, Timestamp, kaito, keys};
use tenon_provider::{failure, is_repriced, suitable_offerings};
use tokio::time::{Instant, sleep};

use crate::backend::{CLAIM_UID_TAG, CLASS_HASH_TAG, FOR_CLASS, FOR_KAITO, IDENTITY_TAG, OWNER_TAG, Order, Vm};
use crate::client::text;
use crate::provider::Provider;
use crate::shortage::Shortage;
use crate::{Error, class};

/// Azure tells of a shortage only after it has taken the request, so success is reported once the node is there, or
/// after this long. That is within the controllers' patience.
const HOLD: Duration = Duration::from_mins(3);

struct Launch<'a> {
    provider: &'a Provider,
    claim: &'a NodeClaim,
    name: String,
    class: AksNodeClass,
    tags: BTreeMap<String, String>,
    started: Instant,
    /// Those that this launch has met.
    shortages: Vec<Shortage>,
    attempt: Option<Attempt>,
    pause: Duration,
}

/// A request that Azure has taken from this process.
struct Attempt {
    size: Name,
    zone: Option<String>,
    capacity_type: CapacityType,
    operation: Option<Url>,
}

impl Provider {
    pub async fn launch(&self, claim: &NodeClaim, class: &NodeClass) -> Result<Instance, CloudError> {
        let spec = spec_for(claim, class)?;
        self.validate(&spec).and(self.check_local_dns(&spec))?;
        let mut launch = Launch {
            provider: self,
            claim,
            name: self.backend().name_for(claim),
            tags: self.tags(claim, class, &spec),
            class: spec,
            started: Instant::now(),
            shortages: Vec::new(),
            attempt: None,
            pause: Duration::ZERO,
        };
        loop {
            launch.pause = self.settings.poll_interval;
            if let Some(instance) = launch.turn().await? {
                return Ok(instance);
            }
            sleep(launch.pause).await;
            let is_wanted = |now: &NodeClaim| now.meta.uid == claim.meta.uid && !now.meta.is_deleting();
            if self.state().claims.get(&claim.meta.name).is_some_and(|now| !is_wanted(now)) {
                return Err(failure("LaunchAbandoned", "the claim was deleted during its launch"));
            }
            if launch.started.elapsed() > HOLD + self.settings.poll_interval * 4 {
                return Err(failure("LaunchInProgress", format!("Azure is still working on {}", launch.name)));
            }
        }
    }

    fn tags(&self, claim: &NodeClaim, class: &NodeClass, spec: &AksNodeClass) -> BTreeMap<String, String> {
        let named = &claim.spec.class;
        let is_for_kaito = kaito::is_claim(&claim.meta) && (*named.kind != *KIND || named.group != class.group);
        let (hash, identity) = (class::hash(&class.spec), self.state().aks.kubelet_identity.clone());
        let own = [
            (OWNER_TAG, if is_for_kaito || self.settings.kaito_only { FOR_KAITO } else { FOR_CLASS }),
            (CLAIM_UID_TAG, &claim.meta.uid),
            (CLASS_HASH_TAG, &hash),
            (IDENTITY_TAG, &identity),
            ("compute.aks.billing", "linux"),
            // Under Karpenter's names, these two would have its Azure provider collect the machine.
            ("tenon.dev_nodeclaim", &claim.meta.name),
            ("tenon.dev_nodepool", claim.pool().unwrap_or_default()),
        ];
        class::user_tags(spec).into_iter().chain(own.map(|(key, value)| (key.into(), value.into()))).collect()
    }

    /// `None` if the error is not about capacity.
    pub fn note_shortage(&self, error: &Error, size: &str, zone: Option<&str>, kind: CapacityType) -> Option<Shortage> {
        let listing = self.state().listing.clone()?;
        Shortage::of(error, listing.size(size)?, zone, kind).inspect(|shortage| self.block(shortage.clone()))
    }
}

impl Launch<'_> {
    /// Takes one step. `None` asks for another after a pause.
    async fn turn(&mut self) -> Result<Option<Instance>, CloudError> {
        let provider = self.provider;
        let operation_error = self.poll_operation().await;
        let Some(vm) = provider.own_vm(&self.name).await? else {
            match (self.attempt.take(), operation_error) {
                (Some(attempt), Some(error)) => self.learn(error, &attempt)?,
                // The operation runs, and has yet to show its resource.
                (Some(attempt), None) if attempt.operation.is_some() => self.attempt = Some(attempt),
                _ => self.request().await?,
            }
            return Ok(None);
        };
        if vm.tag(CLAIM_UID_TAG) != Some(&self.claim.meta.uid) {
            return Err(failure("NameTaken", format!("{} belongs to another claim; replace this one", vm.name)));
        }
        if vm.is_deleting() {
            self.attempt = None;
            return Ok(None);
        }
        // A node may run pods, so one that has appeared is never given up here.
        if let Some(provider_id) = provider.node_of(&vm) {
            return Ok(Some(provider.describe(self.claim, &vm, provider_id)));
        }
        if vm.has_failed() || vm.is_vm_deleted || operation_error.is_some() {
            return self.give_up(&vm, operation_error).await.map(|()| None);
        }
        if !vm.has_succeeded() && self.is_held() {
            return Ok(None);
        }
        Ok(provider.provider_id(&vm).await?.map(|provider_id| provider.describe(self.claim, &vm, provider_id)))
    }

    /// A NodePool's claim has five minutes from its creation to launch, however often the launch is begun again.
    fn is_held(&self) -> bool {
        let created = self.claim.meta.created.filter(|_| !kaito::is_claim(&self.claim.meta));
        let age = created.and_then(|at| Duration::try_from(Timestamp::now().duration_since(at)).ok());
        age.unwrap_or_default().max(self.started.elapsed()) < HOLD
    }

    /// The operation's error, if it has failed. The resource itself tells of everything else.
    async fn poll_operation(&mut self) -> Option<Error> {
        let attempt = self.attempt.as_mut()?;
        let url = attempt.operation.take()?;
        let reply = match self.provider.client.call(Method::GET, &url, None, None).await {
            Ok(reply) => reply,
            Err(error) => {
                tracing::warn!(%error, name = self.name, "cannot follow an operation, and will watch its resource");
                return None;
            }
        };
        match text(&reply.body["status"]) {
            "Succeeded" => None,
            ended @ ("Failed" | "Canceled") => Error::of_detail(&reply.body["error"])
                .or_else(|| Some(Error::local("ProvisioningFailed", format!("the operation ended as {ended}")))),
            _ => {
                (attempt.operation, self.pause) = (Some(url), self.pause.max(reply.retry_after));
                None
            }
        }
    }

    /// Frees the name for the next offering.
    async fn give_up(&mut self, vm: &Vm, operation_error: Option<Error>) -> Result<(), CloudError> {
        self.attempt = None;
        let (size, zone, capacity_type) = (vm.size.as_str().into(), vm.zone.clone(), vm.capacity_type());
        let error = vm.error.clone().or(operation_error).unwrap_or_else(|| vm.failure());
        let learned = self.learn(error, &Attempt { size, zone, capacity_type, operation: None });
        self.provider.dispose_of(vm).await?;
        learned
    }

    /// Fails unless another offering might do better.
    fn learn(&mut self, error: Error, tried: &Attempt) -> Result<(), CloudError> {
        let shortage = self.provider.note_shortage(&error, &tried.size, tried.zone.as_deref(), tried.capacity_type);
        self.shortages.push(shortage.ok_or(error)?);
        Ok(())
    }

    async fn request(&mut self) -> Result<(), CloudError> {
        let backend = self.provider.backend();
        let Some(catalog) = self.provider.state().catalog.clone() else { return Ok(()) };
        let (size, offering) = self.choose(&catalog).map_err(CloudError::InsufficientCapacity)?;
        if !backend.prepare().await? {
            return Ok(());
        }
        let kubernetes_version = &self.provider.state().aks.kubernetes_version.clone();
        let order =
            Order { claim: self.claim, class: &self.class, size, offering, kubernetes_version, tags: &self.tags };
        let zone = labels::zone_number(offering.zone()).map(str::to_owned);
        let attempt = Attempt { size: size.name.clone(), zone, capacity_type: offering.capacity_type, operation: None };
        match backend.create(&self.name, &order).await {
            Ok(reply) => self.attempt = Some(Attempt { operation: reply.operation, ..attempt }),
            // An earlier request got through.
            Err(error) if error.is(412) || error.message.contains("in progress create node pool operation") => {}
            Err(error) => self.learn(error, &attempt)?,
        }
        Ok(())
    }

    /// The cheapest offering that suits the claim and is on sale, or why there is none.
    fn choose<'c>(&self, catalog: &'c Catalog) -> Result<Listing<'c>, String> {
        let (claim, state) = (self.claim, self.provider.state());
        // Kaito says nothing of the capacity type, and does not expect to be evicted.
        let may_be_spot =
            !kaito::is_claim(&claim.meta) || claim.spec.requirements.iter().any(|own| *own.key == *keys::CAPACITY_TYPE);
        let mut offers = suitable_offerings(catalog, claim);
        offers.retain(|(_, offering)| may_be_spot || offering.capacity_type != CapacityType::Spot);
        let planned = planned_offering(catalog, claim);
        offers.sort_by_key(|(_, offering)| {
            let is_other = planned.is_none_or(|planned| !std::ptr::eq(planned.1, *offering));
            (is_repriced(claim) && is_other, offering.price, is_other)
        });
        let obstacle = |(listed, offering): &Listing| {
            let size = state.listing.as_ref()?.size(&listed.name)?;
            let met = self.shortages.iter().find(|shortage| shortage.covers(size, offering));
            met.map(|shortage| shortage.cause.clone()).or_else(|| state.obstacle(size, offering))
        };
        offers.iter().find(|offer| obstacle(offer).is_none()).copied().ok_or_else(|| {
            let none = || format!("no size that suits the claim is open to the subscription in {}", state.aks.region);
            offers.first().and_then(obstacle).unwrap_or_else(none)
        })
    }
}

/// The class, with the disk and the image that a claim of Kaito's asks for.
fn spec_for(claim: &NodeClaim, class: &NodeClass) -> Result<AksNodeClass, CloudError> {
    let mut spec = AksNodeClass::parse(&class.spec).map_err(class::unsupported)?;
    if let Some(size) = kaito::disk_gib(claim) {
        let most = AksNodeClass::MOST_DISK;
        let too_large = || failure("DiskTooLarge", format!("a disk of {size} GiB is asked for, and AKS allows {most}"));
        let size = u32::try_from(size).ok().filter(|size| *size <= most).ok_or_else(too_large)?;
        spec.os_disk_size = Some(size.max(AksNodeClass::LEAST_DISK));
    }
    match kaito::image_family(claim).map_err(|message| failure("InvalidImageFamily", message))? {
        Some(kaito::ImageFamily::AzureLinux) => spec.image_family = ImageFamily::AzureLinux,
        Some(kaito::ImageFamily::Ubuntu) if spec.image_family == ImageFamily::AzureLinux => {
            spec.image_family = ImageFamily::Ubuntu;
        }
        _ => {}
    }
    Ok(spec)
}
