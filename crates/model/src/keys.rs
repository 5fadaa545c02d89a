//! Label, annotation, taint and resource names that Kubernetes, Karpenter and Tenon define.

pub const ARCH: &str = "kubernetes.io/arch";
pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub const OS: &str = "kubernetes.io/os";
pub const REGION: &str = "topology.kubernetes.io/region";
pub const WINDOWS_BUILD: &str = "node.kubernetes.io/windows-build";
pub const ZONE: &str = "topology.kubernetes.io/zone";

pub const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
pub const INITIALIZED: &str = "karpenter.sh/initialized";
pub const NODE_POOL: &str = "karpenter.sh/nodepool";
pub const REGISTERED: &str = "karpenter.sh/registered";

pub const DISRUPTED_TAINT: &str = "karpenter.sh/disrupted";
/// In a simulation, a pod with this annotation succeeds that long after it starts.
pub const RUN_TIME: &str = "tenon.dev/run-time";
pub const UNREGISTERED_TAINT: &str = "karpenter.sh/unregistered";
/// Keeps a new node for the pods planned for it. The value is the NodeClaim's name.
pub const RESERVED_TAINT: &str = "tenon.dev/reserved";

pub const TENANCY: &str = "karpenter.k8s.aws/instance-tenancy";
pub const DEDICATED: &str = "dedicated";

pub const CPU: &str = "cpu";
pub const EPHEMERAL_STORAGE: &str = "ephemeral-storage";
pub const MEMORY: &str = "memory";
/// Counts machines in a NodePool's limits and status.
pub const NODES: &str = "nodes";
pub const PODS: &str = "pods";

/// Label domains that belong to Karpenter's providers. A NodePool cannot make up labels in them.
pub const PROVIDER_DOMAINS: [&str; 3] = ["karpenter.azure.com", "karpenter.k8s.aws", "karpenter.kwok.sh"];

/// Deprecated labels that nodes still carry, each beside the stable label whose value it repeats.
pub const ALIASES: [(&str, &str); 5] = [
    ("beta.kubernetes.io/arch", ARCH),
    ("beta.kubernetes.io/instance-type", INSTANCE_TYPE),
    ("beta.kubernetes.io/os", OS),
    ("failure-domain.beta.kubernetes.io/region", REGION),
    ("failure-domain.beta.kubernetes.io/zone", ZONE),
];

/// The stable label that `key` stands for, or `key` itself.
pub fn canonical(key: &str) -> &str {
    ALIASES.iter().find(|(alias, _)| *alias == key).map_or(key, |(_, stable)| stable)
}

/// Whether every provider decides this label, so that a NodePool can choose among its values but not invent one.
pub fn is_well_known(key: &str) -> bool {
    [ARCH, CAPACITY_TYPE, INSTANCE_TYPE, NODE_POOL, OS, REGION, WINDOWS_BUILD, ZONE].contains(&canonical(key))
}

/// Whether AKS sets this label on its nodes itself, and refuses an edit that adds or changes it.
pub fn is_reserved_by_aks(key: &str) -> bool {
    key.starts_with("kubernetes.azure.com/")
        || [ARCH, HOSTNAME, INSTANCE_TYPE, OS, REGION, ZONE].contains(&canonical(key))
        || ["accelerator", "agentpool", "storageprofile", "storagetier"].contains(&key)
}
