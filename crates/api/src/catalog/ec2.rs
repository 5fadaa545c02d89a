//! The embedded EC2 catalog, with the labels and allocatable resources of an Amazon Linux 2023 node.

use rustc_hash::FxHashMap;
use tenon_model::{CapacityType, Catalog, HourlyPrice, InstanceType, Labels, Offering, Resources, keys};

use crate::decode::{EBS_DRIVER, Interner};
use crate::ec2::{ACCELERATOR_COUNT, EFA, GPU_COUNT, Interfaces, Kubelet, TENANCY, allocatable};

pub(super) const CATEGORY: &str = "karpenter.k8s.aws/instance-category";
pub(crate) const HYPERVISOR: &str = "karpenter.k8s.aws/instance-hypervisor";

const DATA: &str = include_str!("../../data/ec2.csv");
/// Real discounts vary by type, zone and hour.
const SPOT_DISCOUNT_PERCENT: u64 = 60;
const ROOT_VOLUME_GIB: i64 = 20;
/// For the zones `a` to `f`. Each AWS account has a mapping of its own, so this one is only an example.
const ZONE_IDS: [&str; 6] = ["use1-az6", "use1-az1", "use1-az2", "use1-az4", "use1-az3", "use1-az5"];

/// Labels that repeat a column. An empty cell leaves the label out.
const COLUMN_LABELS: [(&str, &str); 19] = [
    ("name", keys::INSTANCE_TYPE),
    ("arch", keys::ARCH),
    ("vcpu", "karpenter.k8s.aws/instance-cpu"),
    ("memory_mib", "karpenter.k8s.aws/instance-memory"),
    ("cpu_manufacturer", "karpenter.k8s.aws/instance-cpu-manufacturer"),
    ("clock_mhz", "karpenter.k8s.aws/instance-cpu-sustained-clock-speed-mhz"),
    ("hypervisor", HYPERVISOR),
    ("encryption_in_transit", "karpenter.k8s.aws/instance-encryption-in-transit-supported"),
    ("nitro_enclaves", "karpenter.k8s.aws/nitro-sandbox"),
    ("local_nvme_gb", "karpenter.k8s.aws/instance-local-nvme"),
    ("ebs_mbps", "karpenter.k8s.aws/instance-ebs-bandwidth"),
    ("network_mbps", "karpenter.k8s.aws/instance-network-bandwidth"),
    ("gpu_name", "karpenter.k8s.aws/instance-gpu-name"),
    ("gpu_manufacturer", "karpenter.k8s.aws/instance-gpu-manufacturer"),
    ("gpu_count", GPU_COUNT),
    ("gpu_memory_mib", "karpenter.k8s.aws/instance-gpu-memory"),
    ("accelerator_name", "karpenter.k8s.aws/instance-accelerator-name"),
    ("accelerator_manufacturer", "karpenter.k8s.aws/instance-accelerator-manufacturer"),
    ("accelerator_count", ACCELERATOR_COUNT),
];

/// EC2's instance types in one region, at dated on-demand prices and an estimated spot discount.
pub fn embedded_catalog() -> Catalog {
    let header = |name| DATA.lines().find_map(|line| line.strip_prefix(name)).expect("ec2.csv has its headers");
    let (region, date) = (header("# region: "), header("# prices: "));
    let (columns, lines) = table();
    let mut interner = Interner::default();
    let markets = markets(region);
    let mut catalog = Catalog::new(lines.map(|cells| {
        let row = Row { columns: &columns, cells };
        InstanceType { offerings: row.offerings(&markets), ..row.instance_type(region, &mut interner) }
    }));
    catalog.estimate_note = Some(format!(
        "prices are estimates: EC2 {region} on-demand rates of {date}, and spot at {SPOT_DISCOUNT_PERCENT}% off"
    ));
    catalog
}

/// Types without offerings, each made of facts that are named like the columns of the embedded catalog.
pub fn instance_types(
    region: &str,
    shapes: impl IntoIterator<Item = Vec<(&'static str, String)>>,
) -> Vec<InstanceType> {
    let mut interner = Interner::default();
    let build = |facts: Vec<(&str, String)>| {
        let columns = facts.iter().map(|(column, _)| *column).zip(0..).collect();
        let cells = facts.iter().map(|(_, cell)| cell.as_str()).collect();
        Row { columns: &columns, cells }.instance_type(region, &mut interner)
    };
    shapes.into_iter().map(build).collect()
}

/// The labels of an offering.
pub fn zone_labels(zone: &str, zone_id: Option<&str>, capacity_type: CapacityType) -> Labels {
    let labels = [
        (keys::CAPACITY_TYPE, capacity_type.as_str()),
        (keys::ZONE, zone),
        // Volumes of the EBS driver name their zone by a label of its own.
        ("topology.ebs.csi.aws.com/zone", zone),
    ];
    labels.into_iter().chain(zone_id.map(|id| ("topology.k8s.aws/zone-id", id))).collect()
}

pub(crate) fn embedded_interfaces() -> FxHashMap<&'static str, Interfaces> {
    let (columns, lines) = table();
    lines.map(|cells| (cells[columns["name"]], Row { columns: &columns, cells }.interfaces())).collect()
}

/// The index of each column, and the rows.
fn table() -> (FxHashMap<&'static str, usize>, impl Iterator<Item = Vec<&'static str>>) {
    let mut lines = DATA.lines().filter(|line| !line.starts_with('#')).map(|line| line.split(',').collect::<Vec<_>>());
    (lines.next().expect("ec2.csv names its columns").into_iter().zip(0..).collect(), lines)
}

struct Row<'a> {
    columns: &'a FxHashMap<&'a str, usize>,
    cells: Vec<&'a str>,
}

impl Row<'_> {
    fn text(&self, column: &str) -> &str {
        self.columns.get(column).map_or("", |&index| self.cells[index])
    }

    /// Zero for an empty cell.
    fn number(&self, column: &str) -> i64 {
        self.text(column).parse().unwrap_or(0)
    }

    fn is(&self, column: &str) -> bool {
        self.text(column) == "true"
    }

    fn interfaces(&self) -> Interfaces {
        Interfaces { count: self.number("enis"), addresses: self.number("ipv4_per_eni") }
    }

    fn instance_type(&self, region: &str, interner: &mut Interner) -> InstanceType {
        let capacity = self.capacity();
        InstanceType {
            name: self.text("name").into(),
            labels: self.labels(region, interner),
            allocatable: allocatable(&capacity, capacity.get(keys::PODS), &Kubelet::default()),
            capacity,
            attach_limits: Resources::from_iter([(EBS_DRIVER, self.ebs_volumes())]),
            offerings: Vec::new(),
        }
    }

    fn labels(&self, region: &str, interner: &mut Interner) -> Labels {
        let (family, size) = self.text("name").split_once('.').unwrap_or_default();
        let (category, generation) = category_and_generation(family);
        let derived = [
            (keys::OS, "linux"),
            (keys::REGION, region),
            (CATEGORY, category),
            ("karpenter.k8s.aws/instance-generation", generation),
            ("karpenter.k8s.aws/instance-family", family),
            ("karpenter.k8s.aws/instance-size", size),
            ("karpenter.k8s.aws/instance-capability-flex", if family.contains("-flex") { "true" } else { "false" }),
            (TENANCY, "default"),
        ];
        let all = COLUMN_LABELS.into_iter().map(|(column, key)| (key, self.text(column))).chain(derived);
        interner.labels_of(all.filter(|(_, value)| !value.is_empty()))
    }

    fn capacity(&self) -> Resources {
        // Graviton reserves 64 MiB, and the hypervisor and kernel about 7.5% of the rest.
        let mebibytes = self.number("memory_mib") - if self.text("arch") == "arm64" { 64 } else { 0 };
        let gpu = match self.text("gpu_manufacturer") {
            "amd" => "amd.com/gpu",
            "habana" => "habana.ai/gaudi",
            _ => "nvidia.com/gpu",
        };
        let neurons = if self.number("neuron_cores") > 0 { self.number("accelerator_count") } else { 0 };
        let amounts = [
            (keys::CPU, self.number("vcpu") * 1000),
            (keys::MEMORY, (mebibytes * 925 / 1000) << 20),
            (keys::PODS, self.interfaces().pods(0)),
            (keys::EPHEMERAL_STORAGE, ROOT_VOLUME_GIB << 30),
            (gpu, self.number("gpu_count")),
            ("aws.amazon.com/neuron", neurons),
            ("aws.amazon.com/neuroncore", self.number("neuron_cores")),
            (EFA, self.number("efa")),
            ("vpc.amazonaws.com/pod-eni", self.branch_interfaces()),
        ];
        amounts.into_iter().filter(|(_, amount)| *amount > 0).collect()
    }

    /// EC2's API does not tell. These are the numbers that the general families have at each size.
    fn branch_interfaces(&self) -> i64 {
        match self.number("vcpu") {
            _ if self.is("burstable") || self.text("hypervisor") == "xen" => 0,
            1 => 4,
            2..4 => 9,
            4..8 => 18,
            8..16 => 38,
            _ if self.number("enis") < 15 => 54,
            _ => 107,
        }
    }

    /// A low estimate. Before the seventh generation, Nitro shares 28 slots between volumes and other devices.
    fn ebs_volumes(&self) -> i64 {
        let (_, generation) = category_and_generation(self.text("name"));
        match self.text("hypervisor") {
            "xen" => 39,
            _ if generation.parse().is_ok_and(|generation: u32| generation >= 7) => 31,
            _ => 25 - self.number("gpu_count") - self.number("accelerator_count"),
        }
    }

    fn offerings(&self, markets: &[Market]) -> Vec<Offering> {
        let on_demand: HourlyPrice = self.text("usd_per_hour").parse().expect("ec2.csv has a price in every row");
        let spot = HourlyPrice::from_nanos(on_demand.nanos() * (100 - SPOT_DISCOUNT_PERCENT) / 100);
        let (zones, spot) = (self.text("zones"), self.is("spot").then_some(spot));
        let offering = |Market { zone_letter, capacity_type, labels }: &Market| {
            let price = if *capacity_type == CapacityType::Spot { spot? } else { on_demand };
            let (labels, capacity_type) = (zones.contains(*zone_letter).then(|| labels.clone())?, *capacity_type);
            Some(Offering { labels, capacity_type, price, available: true, reservation: None })
        };
        markets.iter().filter_map(offering).collect()
    }
}

/// A capacity type in a zone.
struct Market {
    zone_letter: char,
    capacity_type: CapacityType,
    labels: Labels,
}

fn markets(region: &str) -> Vec<Market> {
    let mut markets = Vec::new();
    for capacity_type in [CapacityType::OnDemand, CapacityType::Spot] {
        for (zone_letter, id) in ('a'..).zip(ZONE_IDS) {
            let labels = zone_labels(&format!("{region}{zone_letter}"), Some(id), capacity_type);
            markets.push(Market { zone_letter, capacity_type, labels });
        }
    }
    markets
}

/// The leading letters, and the digits after them or after a memory size: `u-6tb1` is category `u`, generation 1.
fn category_and_generation(family: &str) -> (&str, &str) {
    let (category, rest) = family.split_at(family.find(|c: char| !c.is_ascii_lowercase()).unwrap_or(family.len()));
    let rest = rest.strip_prefix('-').and_then(|rest| rest.split_once("tb")).map_or(rest, |(_, rest)| rest);
    (category, &rest[..rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len())])
}
