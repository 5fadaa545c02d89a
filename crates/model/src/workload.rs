use std::sync::Arc;

use crate::{Labels, Meta, Name, Pod, PodShape};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodTemplate {
    pub labels: Labels,
    pub annotations: Labels,
    pub shape: Arc<PodShape>,
    /// PersistentVolumeClaims that every replica mounts.
    pub volume_claims: Vec<Name>,
}

impl PodTemplate {
    /// A pending pod made from this template.
    pub fn pod(&self, namespace: Name, name: impl Into<Name>) -> Pod {
        let (labels, annotations) = (self.labels.clone(), self.annotations.clone());
        Pod {
            meta: Meta { labels, annotations, ..Meta::named(namespace, name) },
            shape: self.shape.clone(),
            volume_claims: self.volume_claims.clone(),
            ..Pod::default()
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DaemonSet {
    pub meta: Meta,
    /// Its shape includes the tolerations that the DaemonSet controller adds to every pod.
    pub template: PodTemplate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WorkloadKind {
    Deployment,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
    Job,
    CronJob,
}

impl WorkloadKind {
    pub const ALL: [Self; 6] =
        [Self::Deployment, Self::ReplicaSet, Self::ReplicationController, Self::StatefulSet, Self::Job, Self::CronJob];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Deployment => "Deployment",
            Self::ReplicaSet => "ReplicaSet",
            Self::ReplicationController => "ReplicationController",
            Self::StatefulSet => "StatefulSet",
            Self::Job => "Job",
            Self::CronJob => "CronJob",
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.as_str() == text)
    }
}

/// Anything that keeps a number of identical pods running.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Workload {
    pub kind: WorkloadKind,
    pub meta: Meta,
    /// How many pods run at once.
    pub replicas: u32,
    pub template: PodTemplate,
}
