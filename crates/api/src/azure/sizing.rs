//! What a node of a class has to offer.

use std::sync::Arc;

use tenon_model::{Catalog, InstanceType, Labels, NodeClass, keys};

use super::{AksNodeClass, ImageFamily, KIND, labels};

/// Turns the sizes that Azure lists into those of one class.
pub struct Sizing<'a> {
    pub class: &'a AksNodeClass,
    /// Follows from the cluster's network plugin.
    pub default_pods: u32,
    /// The share of a size's memory that its nodes lack.
    pub memory_overhead: f64,
}

impl<'a> Sizing<'a> {
    pub const LOCAL_DNS_CPUS: i64 = 4;

    /// For a cluster with an overlay network.
    pub fn new(class: &'a AksNodeClass) -> Self {
        Self { class, default_pods: 250, memory_overhead: 0.075 }
    }

    /// `None` if the class cannot run on the size.
    pub fn fit(&self, listed: &InstanceType) -> Option<InstanceType> {
        let mut fitted = self.runs_on(&listed.labels).then(|| listed.clone())?;
        let nominal = labels::number(&listed.labels, labels::MEMORY);
        let memory = (((nominal >> 10) << 30) as f64 * (1.0 - self.memory_overhead)) as i64 >> 20;
        let (cpu, pods) = (listed.capacity.cpu(), self.class.max_pods.unwrap_or(self.default_pods).into());
        fitted.capacity.set(keys::EPHEMERAL_STORAGE, i64::from(self.class.disk_size()) * 1_000_000_000);
        fitted.capacity.set(keys::MEMORY, memory << 20);
        fitted.capacity.set(keys::PODS, pods);
        fitted.allocatable = fitted.capacity.clone();
        fitted.allocatable.set(keys::CPU, cpu - tiered(cpu, &[(1000, 6), (1000, 4), (2000, 2), (i64::MAX, 1)]));
        fitted.allocatable.set(keys::MEMORY, (memory - reserved_mebibytes(nominal, pods)).max(0) << 20);

        let system = if self.class.image_family == ImageFamily::AzureLinux { "AzureLinux" } else { "Ubuntu" };
        let fips = self.class.is_fips().then_some(("kubernetes.azure.com/fips_enabled", "true"));
        fitted.labels = fitted.labels.merged(&fips.into_iter().chain([(labels::OS_SKU, system)]).collect());
        Some(fitted)
    }

    fn runs_on(&self, size: &Labels) -> bool {
        let (security, can) = (&self.class.security, |key| size.get(key) == Some("true"));
        (!security.encryption_at_host || can(labels::ENCRYPTION_AT_HOST))
            && (!(security.trusted_launch.secure_boot || security.trusted_launch.vtpm) || can(labels::TRUSTED_LAUNCH))
            && (!self.class.artifact_streaming.enabled || size.get(keys::ARCH) == Some("amd64"))
            && (self.class.local_dns_mode() != "Required" || labels::number(size, labels::CPU) >= Self::LOCAL_DNS_CPUS)
    }
}

/// Takes each tier's percentage of its part of the amount. A tier is its width and that percentage.
fn tiered(amount: i64, tiers: &[(i64, i64)]) -> i64 {
    let take = |(left, taken): (i64, i64), &(width, percent): &(i64, i64)| {
        (left - left.min(width), taken.saturating_add(left.min(width).saturating_mul(percent)))
    };
    tiers.iter().fold((amount, 0), take).1 / 100
}

/// With the eviction threshold. AKS has had two rules, and the larger figure never promises room that is not there.
fn reserved_mebibytes(nominal: i64, pods: i64) -> i64 {
    let by_size = tiered(nominal, &[(4 << 10, 25), (4 << 10, 20), (8 << 10, 10), (112 << 10, 6), (i64::MAX, 2)]) + 750;
    by_size.max((20 * pods + 50).min(nominal / 4) + 100)
}

/// Gives the catalog a view for each AKSNodeClass, and returns a warning for each that has no bearing.
pub(crate) fn with_class_views(catalog: &mut Catalog, classes: &[Arc<NodeClass>]) -> Vec<String> {
    let mut warnings = Vec::new();
    for class in classes.iter().filter(|class| *class.kind == *KIND) {
        match view(catalog, &class.spec) {
            Ok(view) => catalog.set_view(class.meta.name.clone(), view),
            Err(why) => {
                warnings.push(format!("{KIND} {} does not change node sizes: {why}", class.meta.name.escape_debug()));
            }
        }
    }
    warnings
}

fn view(catalog: &Catalog, spec: &str) -> Result<Catalog, String> {
    if !catalog.types().iter().all(|listed| listed.labels.contains(labels::MEMORY)) {
        return Err("the catalog is not one of Azure".into());
    }
    let class = AksNodeClass::parse(spec)?;
    let fit = |listed: &Arc<InstanceType>| {
        // An exported catalog has its own cluster's number.
        let default_pods = listed.capacity.get(keys::PODS).try_into().unwrap_or(u32::MAX);
        Sizing { default_pods, ..Sizing::new(&class) }.fit(listed)
    };
    Ok(Catalog::new(catalog.types().iter().filter_map(fit)))
}
