//! Reads one entry of DescribeInstanceTypes.

use serde_json::Value as Json;
use tenon_api::ec2::Interfaces;

use crate::client::wire::Reply;

/// What decides which classes can use a type, beyond its labels and resources.
#[derive(Clone, Debug, Default)]
pub struct Abilities {
    pub interfaces: Interfaces,
    /// How many interfaces each network card takes.
    pub cards: Vec<u32>,
    pub ipv6: bool,
    pub nested_virtualization: bool,
    pub placement_strategies: Vec<String>,
    pub spot: bool,
}

pub struct Shape {
    pub facts: Vec<(&'static str, String)>,
    pub abilities: Abilities,
}

/// `None` for a type that no Kubernetes image runs on.
pub fn read(entry: &Json) -> Option<Shape> {
    let architectures = [("x86_64", "amd64"), ("arm64", "arm64")];
    let (_, arch) = architectures.iter().find(|(name, _)| entry.lists("processorInfo.supportedArchitectures", name))?;
    let abilities = abilities(entry);
    let label = |value: &Json, path| value.text(path).to_lowercase().replace(' ', "-");
    let thousands = |amount: f64| if amount > 0.0 { format!("{:.0}", amount * 1000.0) } else { String::new() };
    let cards = entry.items("networkInfo.networkCards");
    let bandwidth = cards.iter().filter_map(|card| card.parsed::<f64>("baselineBandwidthInGbps")).sum();
    let copied = [
        ("name", "instanceType"),
        ("vcpu", "vCpuInfo.defaultVCpus"),
        ("memory_mib", "memoryInfo.sizeInMiB"),
        ("cpu_manufacturer", "processorInfo.manufacturer"),
        ("hypervisor", "hypervisor"),
        ("encryption_in_transit", "networkInfo.encryptionInTransitSupported"),
        ("efa", "networkInfo.efaInfo.maximumEfaInterfaces"),
        ("burstable", "burstablePerformanceSupported"),
    ];
    let mut facts: Vec<_> = copied.map(|(column, path)| (column, label(entry, path))).into();
    facts.extend([
        ("arch", (*arch).to_owned()),
        ("enis", abilities.interfaces.count.to_string()),
        ("ipv4_per_eni", abilities.interfaces.addresses.to_string()),
        ("clock_mhz", thousands(entry.parsed("processorInfo.sustainedClockSpeedInGhz").unwrap_or_default())),
        ("network_mbps", thousands(bandwidth)),
        ("nitro_enclaves", (entry.text("nitroEnclavesSupport") == "supported").to_string()),
    ]);
    if entry.text("instanceStorageInfo.nvmeSupport") != "unsupported" {
        facts.push(("local_nvme_gb", label(entry, "instanceStorageInfo.totalSizeInGB")));
    }
    if entry.text("ebsInfo.ebsOptimizedSupport") == "default" {
        facts.push(("ebs_mbps", label(entry, "ebsInfo.ebsOptimizedInfo.maximumBandwidthInMbps")));
    }
    if let [gpu] = entry.items("gpuInfo.gpus") {
        let columns = [
            ("gpu_name", "name"),
            ("gpu_manufacturer", "manufacturer"),
            ("gpu_count", "count"),
            ("gpu_memory_mib", "memoryInfo.sizeInMiB"),
        ];
        facts.extend(columns.map(|(column, path)| (column, label(gpu, path))));
    }
    let accelerator =
        match (entry.items("neuronInfo.neuronDevices"), entry.items("inferenceAcceleratorInfo.accelerators")) {
            ([neuron], _) => Some((neuron, "aws".to_owned())),
            ([], [other]) => Some((other, label(other, "manufacturer"))),
            _ => None,
        };
    if let Some((device, maker)) = accelerator {
        let cores =
            device.parsed::<u32>("count").unwrap_or(0).saturating_mul(device.parsed("coreInfo.count").unwrap_or(0));
        facts.extend([("accelerator_name", label(device, "name")), ("accelerator_count", label(device, "count"))]);
        facts.extend([("accelerator_manufacturer", maker), ("neuron_cores", cores.to_string())]);
    }
    Some(Shape { facts, abilities })
}

fn abilities(entry: &Json) -> Abilities {
    let network = entry.at("networkInfo");
    let most = |of: &Json| of.parsed::<u32>("maximumNetworkInterfaces").unwrap_or(0);
    let cards: Vec<u32> = network.items("networkCards").iter().map(most).collect();
    let default_card = cards.get(network.parsed::<usize>("defaultNetworkCardIndex").unwrap_or(0));
    let strategies = entry.items("placementGroupInfo.supportedStrategies").iter().filter_map(Json::as_str);
    Abilities {
        interfaces: Interfaces {
            count: default_card.copied().unwrap_or_else(|| most(network)).into(),
            addresses: network.parsed("ipv4AddressesPerInterface").unwrap_or(1),
        },
        cards,
        ipv6: network.text("ipv6Supported") == "true",
        nested_virtualization: entry.lists("processorInfo.supportedFeatures", "nested-virtualization"),
        placement_strategies: strategies.map(str::to_owned).collect(),
        spot: entry.lists("supportedUsageClasses", "spot"),
    }
}
