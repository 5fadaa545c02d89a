//! The labels of AKS nodes.

use tenon_model::{CapacityType, Labels, keys};

pub const CLUSTER: &str = "kubernetes.azure.com/cluster";
pub const CPU: &str = "karpenter.azure.com/sku-cpu";
pub const ENCRYPTION_AT_HOST: &str = "tenon.dev/encryption-at-host-capable";
/// In GB. Absent where the operating system cannot live on the local disk.
pub const LOCAL_DISK: &str = "karpenter.azure.com/sku-storage-ephemeralos-maxsize";
/// In MiB.
pub const MEMORY: &str = "karpenter.azure.com/sku-memory";
pub const MODE: &str = "kubernetes.azure.com/mode";
pub const OS_SKU: &str = "kubernetes.azure.com/os-sku";
pub const TRUSTED_LAUNCH: &str = "tenon.dev/trusted-launch-capable";

/// The zone label of a machine that Azure places anywhere in the region.
const REGIONAL: &str = "0";

/// `zone` is a number, as Azure has it, or `None` for regional placement.
pub fn of_offering(region: &str, zone: Option<&str>, capacity_type: CapacityType) -> Labels {
    let priority = if capacity_type == CapacityType::Spot { "spot" } else { "regular" };
    let label = zone.map_or(REGIONAL.into(), |zone| format!("{region}-{zone}"));
    Labels::from_iter([
        (keys::CAPACITY_TYPE, capacity_type.as_str()),
        (keys::REGION, region),
        (keys::ZONE, &label),
        ("karpenter.azure.com/placement-scope", if zone.is_some() { "zonal" } else { "regional" }),
        ("kubernetes.azure.com/priority", priority),
        ("kubernetes.azure.com/scalesetpriority", priority),
        ("topology.disk.csi.azure.com/zone", if zone.is_some() { &label } else { "" }),
    ])
}

/// The number that Azure has for the zone with this label.
pub fn zone_number(label: &str) -> Option<&str> {
    label.rsplit_once('-').map(|(_, number)| number)
}

/// Zero if the label is absent.
pub fn number(labels: &Labels, key: &str) -> i64 {
    labels.get(key).and_then(|text| text.parse::<u32>().ok()).map_or(0, i64::from)
}
