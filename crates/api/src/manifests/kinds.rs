//! Which kinds are read from files. To add one, give it a row here and an arm in the reader.

use tenon_model::{Kind, WorkloadKind};

use crate::document::closest;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Use {
    Object(Kind),
    Workload(WorkloadKind),
    Autoscaler,
    LimitRange,
    PriorityClass,
    RuntimeClass,
}

/// API group, kind and use.
const KINDS: &[(&str, &str, Use)] = &[
    ("", "Pod", Use::Object(Kind::Pod)),
    ("apps", "Deployment", Use::Workload(WorkloadKind::Deployment)),
    ("apps", "ReplicaSet", Use::Workload(WorkloadKind::ReplicaSet)),
    ("apps", "StatefulSet", Use::Workload(WorkloadKind::StatefulSet)),
    ("apps", "DaemonSet", Use::Object(Kind::DaemonSet)),
    ("", "ReplicationController", Use::Workload(WorkloadKind::ReplicationController)),
    ("batch", "Job", Use::Workload(WorkloadKind::Job)),
    ("batch", "CronJob", Use::Workload(WorkloadKind::CronJob)),
    ("autoscaling", "HorizontalPodAutoscaler", Use::Autoscaler),
    ("", "LimitRange", Use::LimitRange),
    ("scheduling.k8s.io", "PriorityClass", Use::PriorityClass),
    ("node.k8s.io", "RuntimeClass", Use::RuntimeClass),
    ("", "Namespace", Use::Object(Kind::Namespace)),
    ("", "Service", Use::Object(Kind::Service)),
    ("policy", "PodDisruptionBudget", Use::Object(Kind::PodDisruptionBudget)),
    ("", "PodTemplate", Use::Object(Kind::PodTemplate)),
    ("autoscaling.x-k8s.io", "CapacityBuffer", Use::Object(Kind::CapacityBuffer)),
    ("", "Node", Use::Object(Kind::Node)),
    ("", "PersistentVolume", Use::Object(Kind::Volume)),
    ("", "PersistentVolumeClaim", Use::Object(Kind::VolumeClaim)),
    ("storage.k8s.io", "CSINode", Use::Object(Kind::CsiNode)),
    ("storage.k8s.io", "StorageClass", Use::Object(Kind::StorageClass)),
    ("storage.k8s.io", "VolumeAttachment", Use::Object(Kind::VolumeAttachment)),
    ("karpenter.sh", "NodeClaim", Use::Object(Kind::NodeClaim)),
    ("karpenter.sh", "NodeOverlay", Use::Object(Kind::NodeOverlay)),
    ("karpenter.sh", "NodePool", Use::Object(Kind::NodePool)),
    ("karpenter.azure.com", "AKSNodeClass", Use::Object(Kind::NodeClass)),
    ("karpenter.k8s.aws", "EC2NodeClass", Use::Object(Kind::NodeClass)),
    ("karpenter.kwok.sh", "KWOKNodeClass", Use::Object(Kind::NodeClass)),
];

pub(super) fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// Other projects reuse names such as Job and NodePool, but always in a group with a dot in it.
pub(super) fn use_of(api_version: &str, kind: &str) -> Option<Use> {
    let group = group_of(api_version);
    let row = KINDS.iter().find(|row| row.1 == kind && (row.0 == group || !group.contains('.')));
    row.map(|row| row.2)
}

/// The kind of the same group that `kind` looks like a misspelling of.
pub(super) fn meant_by(api_version: &str, kind: &str) -> Option<&'static str> {
    closest(kind, KINDS.iter().filter(|row| row.0 == group_of(api_version)).map(|row| row.1))
}
