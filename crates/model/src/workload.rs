use std::sync::Arc;

use crate::{LabelSelector, Labels, Meta, Name, Pod, PodShape, SignedDuration, VolumeClaim};

/// Gives each pod a PersistentVolumeClaim of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClaimTemplate {
    pub name: Name,
    /// As in [`VolumeClaim::class`].
    pub class: Option<Name>,
    /// A generic ephemeral volume, as opposed to a StatefulSet's claim template.
    pub ephemeral: bool,
}

impl ClaimTemplate {
    pub fn claim_name(&self, pod: &str) -> Name {
        if self.ephemeral { format!("{pod}-{}", self.name) } else { format!("{}-{pod}", self.name) }.into()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodTemplate {
    pub labels: Labels,
    pub annotations: Labels,
    pub shape: Arc<PodShape>,
    /// PersistentVolumeClaims that every replica mounts.
    pub volume_claims: Vec<Name>,
    pub claim_templates: Vec<ClaimTemplate>,
}

impl PodTemplate {
    /// A pending pod made from this template.
    pub fn pod(&self, namespace: Name, name: impl Into<Name>) -> Pod {
        let (labels, annotations) = (self.labels.clone(), self.annotations.clone());
        let meta = Meta { labels, annotations, ..Meta::named(namespace, name) };
        let own_claims = self.claim_templates.iter().map(|template| template.claim_name(&meta.name));
        let volume_claims = self.volume_claims.iter().cloned().chain(own_claims).collect();
        Pod { meta, shape: self.shape.clone(), volume_claims, ..Pod::default() }
    }

    /// The unbound claims that `pod` gets from the claim templates, unless they exist already.
    pub fn claims_of(&self, pod: &Pod) -> impl Iterator<Item = VolumeClaim> {
        self.claim_templates.iter().map(|template| VolumeClaim {
            meta: Meta::named(pod.meta.namespace.clone(), template.claim_name(&pod.meta.name)),
            class: template.class.clone(),
            ..VolumeClaim::default()
        })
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
    /// The number in the name of a StatefulSet's first pod.
    pub first_ordinal: u32,
    pub selector: LabelSelector,
    pub template: PodTemplate,
    pub pacing: Pacing,
}

impl Workload {
    /// Why a rollout of this Deployment would not move a lone pod by starting the new one first.
    pub fn surge_obstacle(&self) -> Option<&'static str> {
        match self.pacing.rollout {
            _ if self.replicas != 1 => Some("does not have exactly one replica"),
            Rollout::AddsFirst => None,
            Rollout::RemovesFirst => {
                Some("needs the strategy RollingUpdate, with maxSurge above 0 and maxUnavailable below 1")
            }
            Rollout::Paused => Some("is paused"),
        }
    }
}

/// What a new template does to a Deployment of one replica.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rollout {
    #[default]
    AddsFirst,
    RemovesFirst,
    Paused,
}

/// When a workload's pods start.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pacing {
    /// A StatefulSet starts each pod only once the one before it is ready.
    pub ordered: bool,
    pub rollout: Rollout,
    /// How many more of a Job's pods must succeed.
    pub completions: Option<u32>,
    /// A CronJob's schedule, as written.
    pub schedule: Option<Name>,
    pub time_zone: Option<Name>,
    pub concurrency: Concurrency,
    /// How long its pods run, in turn, as a trace recorded it. `None` is until deleted.
    pub run_times: Arc<[Option<SignedDuration>]>,
    /// A Job whose next pod takes up the work where an evicted one left off, and which goes once it is done.
    pub is_task: bool,
}

/// What a CronJob does while its last Job is still running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Concurrency {
    #[default]
    Allow,
    Forbid,
    Replace,
}
