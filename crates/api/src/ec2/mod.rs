//! The EC2NodeClass, and what it does to an instance type.

mod cel;
mod class;
mod formula;
mod kubelet;
mod sizing;
mod tenancy;

pub use class::{AmiFamily, Ebs, Ec2NodeClass, Mapping, NetworkInterface, SelectorTerm};
pub use formula::Reserved;
pub use kubelet::KubeletError;
pub use sizing::{Interfaces, Sizing};
pub use tenancy::{DEDICATED, TENANCY, asks_for_dedicated, offer_dedicated};

pub(crate) use class::check_spec;
pub(crate) use kubelet::Kubelet;
pub(crate) use sizing::{allocatable, with_class_views};

pub use crate::catalog::ec2::{instance_types, zone_labels};

pub const KIND: &str = "EC2NodeClass";
pub const ACCELERATOR_COUNT: &str = "karpenter.k8s.aws/instance-accelerator-count";
pub const EFA: &str = "vpc.amazonaws.com/efa";
pub const GPU_COUNT: &str = "karpenter.k8s.aws/instance-gpu-count";
