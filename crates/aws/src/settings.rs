use std::time::Duration;

use tenon_control::RepairPolicy;
use tenon_model::{ConditionStatus, SignedDuration};

/// How to serve one cluster.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    pub cluster_name: String,
    /// `None` asks EKS, if a class needs it.
    pub cluster_endpoint: Option<String>,
    /// Base64 of PEM. `None` takes the one that Tenon itself trusts.
    pub cluster_ca_bundle: Option<String>,
    /// Take the cluster's version from EKS, not from the API server.
    pub eks_control_plane: bool,
    /// The name of an SQS queue.
    pub interruption_queue: Option<String>,
    /// The Pricing API and IAM are out of reach.
    pub isolated_vpc: bool,
    /// Do not probe permissions.
    pub disable_dry_run: bool,
    /// The share of a type's memory that its nodes lack, until a real one shows otherwise.
    pub memory_overhead: f64,
    /// Network interfaces that pods cannot use.
    pub reserved_enis: u32,
    /// Whether capacity reservations are used.
    pub reserved_capacity: bool,
    /// Whether kubelet settings may be CEL expressions.
    pub kubelet_expressions: bool,
    /// Whether to heed the zonal shifts of the EKS cluster.
    pub zonal_shift: bool,
    /// How often each class is resolved again.
    pub refresh_interval: Duration,
}

impl Settings {
    /// Karpenter's defaults.
    pub fn new(cluster_name: impl Into<String>) -> Self {
        Self {
            cluster_name: cluster_name.into(),
            cluster_endpoint: None,
            cluster_ca_bundle: None,
            eks_control_plane: false,
            interruption_queue: None,
            isolated_vpc: false,
            disable_dry_run: false,
            memory_overhead: 0.075,
            reserved_enis: 0,
            reserved_capacity: true,
            kubelet_expressions: false,
            zonal_shift: false,
            refresh_interval: Duration::from_mins(1),
        }
    }
}

/// For the kubelet's condition and those of the EKS node monitoring agent.
pub fn repair_policies() -> Vec<RepairPolicy> {
    let policies = [
        ("Ready", ConditionStatus::False, 30),
        ("Ready", ConditionStatus::Unknown, 30),
        ("AcceleratedHardwareReady", ConditionStatus::False, 10),
        ("ContainerRuntimeReady", ConditionStatus::False, 30),
        ("KernelReady", ConditionStatus::False, 30),
        ("NetworkingReady", ConditionStatus::False, 30),
        ("StorageReady", ConditionStatus::False, 30),
    ];
    let policy = |(condition, status, minutes): (&str, _, _)| RepairPolicy {
        condition: condition.into(),
        status,
        toleration: SignedDuration::from_mins(minutes),
    };
    policies.map(policy).into()
}
