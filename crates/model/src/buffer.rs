use std::sync::Arc;

use crate::{Conditions, Meta, Name, Pod, PodTemplate, Resources, WorkloadKind};

/// Its pods are held in memory, so their number is bounded.
const MAX_PODS: u64 = 100_000;

/// A `PodTemplate` object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoredTemplate {
    pub meta: Meta,
    pub template: PodTemplate,
}

/// What shapes a buffer's pods, in the buffer's namespace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BufferSource {
    Template(Name),
    Scalable { kind: Name, name: Name },
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BufferStatus {
    pub replicas: Option<u32>,
    /// `podTemplateRef.name`.
    pub template: Option<Name>,
    pub conditions: Conditions,
}

/// Spare room, kept for pods that do not exist yet.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CapacityBuffer {
    pub meta: Meta,
    pub source: Option<BufferSource>,
    pub replicas: Option<u32>,
    /// Of the workload's replicas.
    pub percentage: Option<u32>,
    /// Caps on what its pods request together.
    pub limits: Resources,
    pub strategy: Option<Name>,
    pub status: BufferStatus,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BufferError {
    #[error("its namespace has no PodTemplate {0}")]
    TemplateNotFound(Name),
    #[error("its namespace has no {kind} {name}")]
    ScalableNotFound { kind: Name, name: Name },
    #[error("it has no shape; set podTemplateRef, or scalableRef to a Deployment, StatefulSet or ReplicaSet")]
    NoShape,
    #[error("it has no size; set replicas, percentage, or limits on a resource that its pods request")]
    NoSize,
    #[error("it asks for {0} pods; the most is {MAX_PODS}")]
    TooLarge(u64),
    #[error("provisioningStrategy {0:?} is not supported; write {active} or leave it out", active = CapacityBuffer::ACTIVE)]
    UnknownStrategy(Name),
}

impl CapacityBuffer {
    const ACTIVE: &str = "buffer.x-k8s.io/active-capacity";

    /// The pods that stand for the buffer, named `buffer:NAME-0` and on, which no real pod can be.
    ///
    /// The two functions look in the buffer's namespace; `workload` also gives the workload's replicas.
    pub fn pods<'a>(
        &self,
        template: impl FnOnce(&Name) -> Option<&'a PodTemplate>,
        workload: impl FnOnce(WorkloadKind, &Name) -> Option<(&'a PodTemplate, u32)>,
    ) -> Result<Vec<Arc<Pod>>, BufferError> {
        if let Some(strategy) = self.strategy.clone().filter(|strategy| **strategy != *Self::ACTIVE) {
            return Err(BufferError::UnknownStrategy(strategy));
        }
        let (template, replicas) = match self.source.as_ref().ok_or(BufferError::NoShape)? {
            BufferSource::Template(name) => (template(name).ok_or(BufferError::TemplateNotFound(name.clone()))?, 0),
            BufferSource::Scalable { kind, name } => {
                let scalable = [WorkloadKind::Deployment, WorkloadKind::ReplicaSet, WorkloadKind::StatefulSet];
                let known =
                    WorkloadKind::parse(kind).filter(|kind| scalable.contains(kind)).ok_or(BufferError::NoShape)?;
                workload(known, name).ok_or(BufferError::ScalableNotFound { kind: kind.clone(), name: name.clone() })?
            }
        };
        let pod = |index| {
            let pod = template.pod(self.meta.namespace.clone(), format!("buffer:{}-{index}", self.meta.name));
            Arc::new(Pod { volume_claims: Vec::new(), ..pod })
        };
        Ok((0..self.count(&template.shape.requests, replicas)?).map(pod).collect())
    }

    fn count(&self, requests: &Resources, workload_replicas: u32) -> Result<u64, BufferError> {
        let share = self.percentage.map(|share| (u64::from(share) * u64::from(workload_replicas)).div_ceil(100));
        let wanted = self.replicas.map(u64::from).max(share);
        let fitting = self.limits.iter().filter_map(|(name, limit)| limit.checked_div(requests.get(name)));
        match fitting.map(|count| count.max(0) as u64).chain(wanted).min().ok_or(BufferError::NoSize)? {
            count if count > MAX_PODS => Err(BufferError::TooLarge(count)),
            count => Ok(count),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn count_is_the_larger_of_replicas_and_percentage_within_limits() {
        let cpus = |count: i64| Resources::from_iter([("cpu", count * 1000)]);
        for (replicas, percentage, limit, expected) in [
            (Some(2), None, None, Ok(2)),
            (Some(2), Some(25), None, Ok(3)),
            (Some(5), Some(25), None, Ok(5)),
            (Some(5), None, Some(7), Ok(3)),
            (None, None, Some(9), Ok(4)),
            (None, None, None, Err(BufferError::NoSize)),
            (Some(u32::MAX), None, None, Err(BufferError::TooLarge(u32::MAX.into()))),
        ] {
            let limits = limit.map(cpus).unwrap_or_default();
            let buffer = CapacityBuffer { replicas, percentage, limits, ..CapacityBuffer::default() };
            assert_eq!(buffer.count(&cpus(2), 10), expected, "{buffer:?}");
        }
    }
}
