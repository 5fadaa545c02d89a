//! What a node of a class has to offer, and what it costs with its volumes.

use std::sync::Arc;

use tenon_model::{Catalog, HourlyPrice, InstanceType, Labels, NodeClass, NodePool, Resources, keys};

use super::formula::{Machine, Reserved};
use super::kubelet::{Kubelet, KubeletError, Threshold};
use super::{ACCELERATOR_COUNT, AmiFamily, EFA, Ebs, Ec2NodeClass, GPU_COUNT, KIND, Mapping};
use super::{asks_for_dedicated, offer_dedicated};
use crate::catalog::ec2::{HYPERVISOR, embedded_catalog, embedded_interfaces};

const WINDOWS_PODS: i64 = 110;
/// Stands in for the volume of an image that the class says nothing about.
const UNKNOWN_VOLUME_GIB: i64 = 20;

/// The network interfaces that a type's default card takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interfaces {
    pub count: i64,
    /// IPv4 addresses on each.
    pub addresses: i64,
}

impl Interfaces {
    /// Each interface keeps one address for itself, and two pods use the host's network.
    pub(crate) fn pods(self, set_aside: i64) -> i64 {
        if self.count <= set_aside { 0 } else { (self.count - set_aside) * (self.addresses - 1) + 2 }
    }
}

/// Turns the types that EC2 lists into those of one class.
pub struct Sizing<'a> {
    class: &'a Ec2NodeClass,
    kubelet: Kubelet,
    reserved_enis: i64,
    volume_bytes: i64,
    volume_price: HourlyPrice,
}

impl<'a> Sizing<'a> {
    pub fn new(class: &'a Ec2NodeClass, reserved_enis: u32) -> Result<Self, KubeletError> {
        let mappings = class.mappings();
        Ok(Self {
            class,
            kubelet: class.kubelet_settings()?,
            reserved_enis: reserved_enis.into(),
            volume_bytes: data_volume(class.family(), &mappings),
            volume_price: volume_price(&mappings),
        })
    }

    /// Whether any setting is a CEL expression.
    pub fn has_formulas(&self) -> bool {
        self.kubelet.max_pods_formula.is_some() || !self.kubelet.reserved_formulas.is_empty()
    }

    /// Fails if an expression does, on a type that the class can run on.
    pub fn check(&self, listed: &InstanceType, interfaces: Option<Interfaces>) -> Result<(), KubeletError> {
        if self.has_formulas() && self.runs_on(listed) { self.reserved(listed, interfaces).map(drop) } else { Ok(()) }
    }

    /// What the expressions in `kubeReserved` and `systemReserved` come to.
    pub fn reserved(
        &self,
        listed: &InstanceType,
        interfaces: Option<Interfaces>,
    ) -> Result<Vec<Reserved>, KubeletError> {
        let machine = Machine { listed, interfaces, max_pods: self.pods(listed, interfaces)? };
        self.kubelet.reserved_formulas.iter().map(|formula| formula.reserved(machine)).collect()
    }

    /// `None` if the class cannot run on the type. Without `interfaces`, the listed number of pods stands.
    pub fn fit(&self, listed: &InstanceType, interfaces: Option<Interfaces>) -> Option<InstanceType> {
        let mut fitted = self.runs_on(listed).then(|| listed.clone())?;
        let family = self.class.family();
        let pods = self.pods(listed, interfaces).ok()?;
        fitted.capacity.set(keys::PODS, pods);
        fitted.capacity.set(keys::EPHEMERAL_STORAGE, self.local_bytes(listed).unwrap_or(self.volume_bytes));
        if !self.class.network_interfaces.is_empty() && listed.capacity.get(EFA) > 0 {
            fitted.capacity.set(EFA, self.efa_interfaces().count() as i64);
        }
        if let Some((_, build)) = family.windows() {
            let labels = Labels::from_iter([(keys::OS, "windows"), (keys::WINDOWS_BUILD, build)]);
            fitted.labels = fitted.labels.merged(&labels);
            let addresses = interfaces.map_or(0, |interfaces| interfaces.addresses - 1);
            fitted.capacity.set("vpc.amazonaws.com/PrivateIPv4Address", addresses);
        }
        // Amazon Linux reserves memory for as many pods as the interfaces allow, whatever maxPods says.
        let follows_max_pods = family == AmiFamily::Bottlerocket || family.windows().is_some();
        let reserved_for = if follows_max_pods { pods } else { listed.capacity.get(keys::PODS) };
        let mut kubelet = self.kubelet.clone();
        for Reserved { field, resource, amount } in self.reserved(listed, interfaces).ok()? {
            let amounts =
                if field == "kubeReserved" { &mut kubelet.kube_reserved } else { &mut kubelet.system_reserved };
            amounts.set(resource, amount);
        }
        fitted.allocatable = allocatable(&fitted.capacity, reserved_for, &kubelet);
        fitted.offerings.iter_mut().for_each(|offering| offering.price += self.volume_price);
        Some(fitted)
    }

    fn runs_on(&self, listed: &InstanceType) -> bool {
        let labels = &listed.labels;
        let is_plain = !labels.contains(GPU_COUNT) && !labels.contains(ACCELERATOR_COUNT);
        let has_image = match self.class.alias() {
            Some((AmiFamily::AL2023, _)) => !listed.name.starts_with("a1."),
            Some((family, _)) if family.windows().is_some() => is_plain,
            _ => true,
        };
        has_image
            && (self.class.family().windows().is_none() || labels.get(keys::ARCH) == Some("amd64"))
            && (self.class.connection_tracking.is_empty() || labels.get(HYPERVISOR) != Some("xen"))
            && self.efa_interfaces().count() as i64 <= listed.capacity.get(EFA)
    }

    /// The card of each.
    fn efa_interfaces(&self) -> impl Iterator<Item = u32> {
        self.class.network_interfaces.iter().filter(|own| own.is_efa_only()).map(|own| own.network_card_index)
    }

    fn pods(&self, listed: &InstanceType, interfaces: Option<Interfaces>) -> Result<i64, KubeletError> {
        let set_aside = self.reserved_enis + self.efa_interfaces().filter(|card| *card == 0).count() as i64;
        let by_network = match self.class.family().windows() {
            Some(_) => WINDOWS_PODS,
            None => interfaces.map_or(listed.capacity.get(keys::PODS), |interfaces| interfaces.pods(set_aside)),
        };
        let by_cores = self.kubelet.pods_per_core.map(|each| each.saturating_mul(listed.capacity.cpu() / 1000));
        let stated = match &self.kubelet.max_pods_formula {
            Some(formula) => formula.count(Machine { listed, interfaces, max_pods: by_network })?,
            None => self.kubelet.max_pods.unwrap_or(by_network),
        };
        Ok(stated.min(by_cores.unwrap_or(i64::MAX)))
    }

    fn local_bytes(&self, listed: &InstanceType) -> Option<i64> {
        let gigabytes: u32 = listed.labels.get("karpenter.k8s.aws/instance-local-nvme")?.parse().ok()?;
        self.class.stripes_local_disks().then(|| i64::from(gigabytes) * 1_000_000_000)
    }
}

/// The size of the volume that holds pods' data.
fn data_volume(family: AmiFamily, mappings: &[Mapping]) -> i64 {
    let size = |mapping: &Mapping| mapping.ebs.as_ref()?.volume_size;
    let default = family.default_volumes().last();
    let data = match default {
        Some((device, _)) => mappings.iter().find(|mapping| mapping.device_name.as_deref() == Some(device)),
        None => mappings.last(),
    };
    let stated = mappings.iter().find(|mapping| mapping.root_volume).and_then(size).or(data.and_then(size));
    stated.unwrap_or(default.map_or(UNKNOWN_VOLUME_GIB, |(_, gibibytes)| *gibibytes) << 30)
}

/// At the list prices of us-east-1.
fn volume_price(mappings: &[Mapping]) -> HourlyPrice {
    const HOURS_PER_MONTH: f64 = 730.0;
    let monthly = |ebs: &Ebs| {
        let beyond = |amount: Option<u32>, free| f64::from(amount.unwrap_or(0).saturating_sub(free));
        let (per_gibibyte, performance) = match ebs.volume_type.as_deref() {
            Some("gp3") | None => (0.08, beyond(ebs.iops, 3000) * 0.005 + beyond(ebs.throughput, 125) * 0.04),
            Some("io1" | "io2") => (0.125, beyond(ebs.iops, 0) * 0.065),
            Some("st1") => (0.045, 0.0),
            Some("sc1") => (0.015, 0.0),
            Some("standard") => (0.05, 0.0),
            Some(_) => (0.10, 0.0),
        };
        ebs.gibibytes().map_or(UNKNOWN_VOLUME_GIB as f64, |size| size as f64) * per_gibibyte + performance
    };
    let volumes = mappings.iter().filter_map(|mapping| mapping.ebs.as_ref());
    let dollars = if mappings.is_empty() { monthly(&Ebs::default()) } else { volumes.map(monthly).sum() };
    // Millionths, like EC2's own prices. The cap keeps sums of absurd sizes from overflowing.
    HourlyPrice::from_nanos((dollars / HOURS_PER_MONTH * 1e6).round().min(1e10) as u64 * 1000)
}

/// Capacity less what the kubelet reserves, for `pods` pods, and its eviction thresholds.
pub(crate) fn allocatable(capacity: &Resources, pods: i64, kubelet: &Kubelet) -> Resources {
    // The millicores from which a share applies, up to which, and the share in hundredths of a percent.
    const CPU_SHARES: [(i64, i64, i64); 4] =
        [(0, 1000, 600), (1000, 2000, 100), (2000, 4000, 50), (4000, i64::MAX, 25)];
    let cpu_share =
        |(from, to, share): &(i64, i64, i64)| (capacity.cpu().min(*to) - from).max(0).saturating_mul(*share);
    let left = |name: &str, amount: i64| {
        let (by_default, threshold) = match name {
            keys::CPU => (CPU_SHARES.iter().map(|share| cpu_share(share) / 10_000).sum(), Threshold::Bytes(0)),
            keys::MEMORY => (
                pods.saturating_mul(11 << 20).saturating_add(255 << 20),
                kubelet.memory_threshold.unwrap_or(Threshold::Bytes(100 << 20)),
            ),
            keys::EPHEMERAL_STORAGE => (1 << 30, kubelet.storage_threshold.unwrap_or(Threshold::Percent(10.0))),
            _ => return amount,
        };
        let reserved = kubelet.kube_reserved.find(name).unwrap_or(by_default);
        let overheads = [reserved, kubelet.system_reserved.get(name), threshold.of(amount)];
        overheads.into_iter().fold(amount, i64::saturating_sub).max(0)
    };
    capacity.iter().map(|(name, amount)| (name.clone(), left(name, amount))).collect()
}

/// Gives the catalog a view for each EC2NodeClass. Also returns a warning for each that is missing or has no bearing.
pub(crate) fn with_class_views(
    mut catalog: Catalog,
    classes: &[Arc<NodeClass>],
    pools: &[Arc<NodePool>],
) -> (Catalog, Vec<String>) {
    let mut warnings = Vec::new();
    let classes: Vec<_> = classes.iter().filter(|class| *class.kind == *KIND).collect();
    // A pool may come without any class. Beside other classes, a missing one is more likely a slip.
    for pool in pools.iter().filter(|_| !classes.is_empty()) {
        let named = &pool.template.spec.class;
        if *named.kind == *KIND && classes.iter().all(|class| class.meta.name != named.name) {
            let (pool, class) = (pool.meta.name.escape_debug(), named.name.escape_debug());
            warnings.push(format!("NodePool {pool} names {KIND} {class}, which is not given: default sizes apply"));
        }
    }
    for class in classes {
        let has_dedicated = pools.iter().any(|pool| asks_for_dedicated(pool, &class.meta.name));
        match view(&catalog, &class.spec, has_dedicated) {
            Ok(view) => catalog.set_view(class.meta.name.clone(), view),
            Err(why) => warnings
                .push(format!("{KIND} {} does not change node sizes or prices: {why}", class.meta.name.escape_debug())),
        }
    }
    (catalog, warnings)
}

fn view(catalog: &Catalog, spec: &str, has_dedicated: bool) -> Result<Catalog, String> {
    if !catalog.types().iter().all(|listed| listed.labels.contains("karpenter.k8s.aws/instance-cpu")) {
        return Err("the catalog is not one of EC2".into());
    }
    let class = Ec2NodeClass::parse(spec)?;
    let sizing = Sizing::new(&class, 0).map_err(|error| error.to_string())?;
    let known = embedded_interfaces();
    // A catalog file may state another number of pods than the interfaces give, and then that stands.
    let interfaces = |listed: &InstanceType| {
        known.get(&*listed.name).copied().filter(|own| own.pods(0) == listed.capacity.get(keys::PODS))
    };
    let mut types = Vec::new();
    for listed in catalog.types() {
        sizing.check(listed, interfaces(listed)).map_err(|error| error.to_string())?;
        let mut listed = InstanceType::clone(listed);
        if has_dedicated {
            offer_dedicated(&mut listed);
        }
        types.extend(sizing.fit(&listed, interfaces(&listed)));
    }
    Ok(Catalog::new(types))
}

/// Checks the kubelet settings, and tries their expressions on every embedded type.
pub(super) fn check_kubelet(class: &Ec2NodeClass) -> Result<(), KubeletError> {
    let sizing = Sizing::new(class, 0)?;
    if !sizing.has_formulas() {
        return Ok(());
    }
    let known = embedded_interfaces();
    embedded_catalog().types().iter().try_for_each(|listed| sizing.check(listed, known.get(&*listed.name).copied()))
}
