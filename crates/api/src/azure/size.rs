//! One entry of the Resource SKUs API.

use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{Labels, Name, Resources, keys};

use super::labels;
use crate::document::Value;
use crate::error::Result;

const LEAST_CPUS: i64 = 2;
const LEAST_MEBIBYTES: i64 = 3584;
/// The GPUs that AKS has drivers for: the word for each in a size's name, and its maker.
const GPUS: [(&str, &str); 10] = [
    ("a10", "nvidia"),
    ("a100", "nvidia"),
    ("h100", "nvidia"),
    ("h200", "nvidia"),
    ("m60", "nvidia"),
    ("mi300x", "amd"),
    ("t4", "nvidia"),
    ("v100", "nvidia"),
    ("v620", "amd"),
    ("v710", "amd"),
];

/// A virtual machine size that can be an AKS node.
#[derive(Clone, Debug)]
pub struct Size {
    pub name: Name,
    /// What its quota is counted under, in lower case.
    pub family: Name,
    pub cpus: i64,
    pub(super) mebibytes: i64,
    pub(super) gpus: Resources,
    pub(super) labels: Labels,
    pub(super) zones: BTreeSet<String>,
    pub(super) has_spot: bool,
}

/// `Standard_NC24ads_A100_v4` is the series `NCads_v4`, with the accelerator `A100`.
struct NameParts<'a> {
    series: String,
    accelerator: Option<&'a str>,
    version: &'a str,
}

impl<'a> NameParts<'a> {
    /// `None` for basic, promotional and constrained-CPU sizes.
    fn of(name: &'a str) -> Option<Self> {
        let name = name.strip_prefix("Standard_").filter(|name| !name.contains('-') && !name.ends_with("_Promo"))?;
        let mut words = name.split('_');
        let mut series: String = words.next()?.chars().filter(char::is_ascii_alphabetic).collect();
        let (versions, others): (Vec<_>, Vec<_>) = words.partition(|word| word.starts_with('v'));
        series.extend(versions.first().map(|version| format!("_{version}")));
        Some(Self { series, accelerator: others.first().copied(), version: versions.first().map_or("1", |v| &v[1..]) })
    }

    fn gpu(&self) -> Option<(&'static str, &'static str)> {
        let model = match self.series.as_str() {
            "NCs_v3" | "NCrs_v3" | "NDrs_v2" => "v100",
            "NDasr_v4" => "a100",
            "NVs_v3" => "m60",
            _ => self.accelerator?,
        };
        GPUS.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(model))
    }
}

struct Capabilities<'a>(BTreeMap<&'a str, Value<'a>>);

impl<'a> Capabilities<'a> {
    fn text(&self, name: &str) -> &'a str {
        self.0.get(name).and_then(|value| value.text().ok().flatten()).unwrap_or_default()
    }

    fn has(&self, name: &str) -> bool {
        self.text(name).eq_ignore_ascii_case("true")
    }

    /// Zero if it is absent.
    fn number(&self, name: &str, most: f64) -> Result<f64> {
        let Some(value) = self.0.get(name) else { return Ok(0.0) };
        let number = self.text(name).parse().ok().filter(|number| (0.0..=most).contains(number));
        number.ok_or_else(|| value.invalid(format!("{name} is not a number from 0 to {most}"), "save the list again"))
    }

    fn local_gigabytes(&self) -> Result<Option<i64>> {
        const MEBIBYTE: f64 = 1_048_576.0;
        let disks = [("NvmeDiskSizeInMiB", MEBIBYTE), ("CachedDiskBytes", 1.0), ("MaxResourceVolumeMB", MEBIBYTE)];
        for (name, unit) in disks.into_iter().filter(|_| self.has("EphemeralOSDiskSupported")) {
            let bytes = self.number(name, 1e16)? * unit;
            if bytes > 0.0 {
                return Ok(Some((bytes / 1e9) as i64));
            }
        }
        Ok(None)
    }
}

impl Size {
    /// `None` if the subscription may not use the size, or AKS cannot.
    pub(super) fn read(entry: Value<'_>) -> Result<Option<Self>> {
        let name = entry.get("name").required(Value::nonempty)?;
        let named =
            entry.get("capabilities").list(|one| Ok((one.get("name").required(Value::text)?, one.get("value"))));
        let has = Capabilities(named?.into_iter().collect());
        let (cpus, gpus) = (has.number("vCPUs", 1e5)? as i64, has.number("GPUs", 1e3)? as i64);
        let mebibytes = (has.number("MemoryGB", 1e6)? * 1024.0) as i64;
        let (Some(parts), Some(zones)) = (NameParts::of(name), open_zones(entry)?) else { return Ok(None) };
        let is_confidential = ["DC", "EC", "NCC"].iter().any(|start| parts.series.starts_with(start));
        let gpu = parts.gpu().filter(|_| gpus > 0);
        if is_confidential || cpus < LEAST_CPUS || mebibytes < LEAST_MEBIBYTES || (gpus > 0 && gpu.is_none()) {
            return Ok(None);
        }
        let is_arm = has.text("CpuArchitectureType").eq_ignore_ascii_case("arm64");
        let is_trusted = has.text("HyperVGenerations").contains("V2") && !has.has("TrustedLaunchDisabled");
        let flag = |name| has.has(name).to_string();
        let always = [
            (keys::ARCH, if is_arm { "arm64" } else { "amd64" }.to_owned()),
            (keys::INSTANCE_TYPE, name.into()),
            (keys::OS, "linux".into()),
            (labels::CPU, cpus.to_string()),
            (labels::ENCRYPTION_AT_HOST, flag("EncryptionAtHostSupported")),
            (labels::MEMORY, mebibytes.to_string()),
            (labels::TRUSTED_LAUNCH, is_trusted.to_string()),
            ("karpenter.azure.com/sku-family", parts.series.chars().take(1).collect()),
            ("karpenter.azure.com/sku-gpu-count", gpus.to_string()),
            ("karpenter.azure.com/sku-name", name.into()),
            ("karpenter.azure.com/sku-networking-accelerated", flag("AcceleratedNetworkingEnabled")),
            ("karpenter.azure.com/sku-series", parts.series.clone()),
            ("karpenter.azure.com/sku-storage-premium-capable", flag("PremiumIO")),
            ("karpenter.azure.com/sku-storage-ultra-ssd", flag("UltraSSDAvailable")),
            ("karpenter.azure.com/sku-version", parts.version.into()),
            ("kubernetes.azure.com/sku-cpu", cpus.to_string()),
            ("kubernetes.azure.com/sku-memory", mebibytes.to_string()),
        ];
        let sometimes = [
            has.local_gigabytes()?.map(|size| (labels::LOCAL_DISK, size.to_string())),
            gpu.map(|(model, _)| ("karpenter.azure.com/sku-gpu-name", model.into())),
            gpu.map(|(_, maker)| ("karpenter.azure.com/sku-gpu-manufacturer", maker.into())),
        ];
        Ok(Some(Self {
            name: name.into(),
            family: entry.get("family").text()?.unwrap_or(name).to_lowercase().into(),
            cpus,
            mebibytes,
            gpus: gpu.map(|(_, maker)| (format!("{maker}.com/gpu"), gpus)).into_iter().collect(),
            labels: always.into_iter().chain(sometimes.into_iter().flatten()).collect(),
            zones,
            has_spot: has.has("LowPriorityCapable"),
        }))
    }
}

/// `None` if the whole region is closed to the subscription.
fn open_zones(entry: Value<'_>) -> Result<Option<BTreeSet<String>>> {
    let listed = |zones: Value<'_>| zones.list(|zone| zone.required(Value::nonempty).map(str::to_owned));
    let mut zones: BTreeSet<_> =
        entry.get("locationInfo").list(|place| listed(place.get("zones")))?.into_iter().flatten().collect();
    for restriction in entry.get("restrictions").items()? {
        if restriction.get("type").text()? != Some("Zone") {
            return Ok(None);
        }
        let closed = listed(restriction.at("restrictionInfo.zones"))?;
        zones.retain(|zone| !closed.contains(zone));
    }
    Ok(Some(zones))
}
