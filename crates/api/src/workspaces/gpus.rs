//! The GPUs of instance types. Kaito counts with the memory on the label, which is more than EC2's API reports.

use tenon_model::{InstanceType, glob_matches};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Gpus {
    /// Never zero.
    pub count: u32,
    pub gibibytes_each: f64,
    pub resource: &'static str,
}

pub(super) const NVIDIA: &str = "nvidia.com/gpu";

/// A pattern for names, the GiB of each GPU, and how many GPUs go with what stands for the `*`.
type Family = (&'static str, u32, &'static [(&'static str, u32)]);

const G_SIZES: &[(&str, u32)] = &[("", 1), ("2", 1), ("4", 1), ("8", 1), ("16", 1), ("12", 4), ("24", 4), ("48", 8)];

/// Those that Kaito 0.12 lists, by the resource that their devices are advertised as.
const LISTED: [(&str, &[Family]); 3] = [
    (
        NVIDIA,
        &[
            ("g5.*xlarge", 24, G_SIZES),
            ("g6.*xlarge", 24, G_SIZES),
            ("gr6.*xlarge", 24, &[("4", 1), ("8", 1)]),
            ("p4d.*xlarge", 40, &[("24", 8)]),
            ("p4de.*xlarge", 80, &[("24", 8)]),
            ("p5.*xlarge", 80, &[("48", 8)]),
            ("p5*.48xlarge", 141, &[("e", 8), ("en", 8)]),
            ("Standard_NV*ads_A10_v5", 24, &[("36", 1), ("72", 2)]),
            ("Standard_NC*ads_A100_v4", 80, &[("24", 1), ("48", 2), ("96", 4)]),
            ("Standard_ND*asr_A100_v4", 40, &[("96", 8)]),
            ("Standard_ND*amsr_A100_v4", 80, &[("96", 8)]),
            ("Standard_NC*_H100_v5", 94, &[("40ads", 1), ("C40ads", 1), ("80adis", 2)]),
            ("Standard_ND*isr_H100_v5", 80, &[("96", 8)]),
            ("Standard_ND*isr_H200_v5", 141, &[("96", 8)]),
        ],
    ),
    (
        "amd.com/gpu",
        &[
            ("g4ad.*xlarge", 8, &[("", 1), ("2", 1), ("4", 1), ("8", 2), ("16", 4)]),
            ("Standard_NG32*_V620_v1", 32, &[("ads", 1), ("adms", 1)]),
        ],
    ),
    (
        "aws.amazon.com/neuron",
        &[
            ("inf2.*xlarge", 32, &[("", 1), ("8", 1), ("24", 6), ("48", 12)]),
            ("trn1*xlarge", 32, &[(".2", 1), (".32", 16), ("n.32", 16)]),
        ],
    ),
];

/// Azure's V100 and T4 sizes, which Kaito admits without listing them.
const ADMITTED: &[Family] = &[
    ("Standard_NC*s_v3", 16, &[("6", 1), ("12", 2), ("24", 4), ("24r", 4)]),
    ("Standard_NC*as_T4_v3", 16, &[("4", 1), ("8", 1), ("16", 1), ("64", 4)]),
];

fn find(families: &[Family], name: &str, resource: &'static str) -> Option<Gpus> {
    families.iter().find_map(|(pattern, gibibytes, sizes)| {
        let (before, after) = pattern.split_once('*')?;
        let size = name.strip_prefix(before)?.strip_suffix(after)?;
        let (_, count) = sizes.iter().find(|(own, _)| *own == size)?;
        Some(Gpus { count: *count, gibibytes_each: f64::from(*gibibytes), resource })
    })
}

pub(super) fn listed(name: &str) -> Option<Gpus> {
    LISTED.iter().find_map(|(resource, families)| find(families, name, resource))
}

pub(super) fn is_admitted(name: &str) -> bool {
    listed(name).is_some() || ["Standard_N*", "Standard_D*"].iter().any(|pattern| glob_matches(pattern, name))
}

/// Kaito's figures, or else the catalog's.
pub(super) fn of(name: &str, sold: Option<&InstanceType>) -> Option<Gpus> {
    listed(name).or_else(|| find(ADMITTED, name, NVIDIA)).or_else(|| {
        let mebibytes: u32 = sold?.labels.get("karpenter.k8s.aws/instance-gpu-memory")?.parse().ok()?;
        let count = u32::try_from(sold?.capacity.get(NVIDIA)).ok().filter(|count| *count > 0)?;
        Some(Gpus { count, gibibytes_each: f64::from(mebibytes) / 1024.0, resource: NVIDIA })
    })
}
