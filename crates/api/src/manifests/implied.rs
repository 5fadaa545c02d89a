//! What a cluster would add to the manifests' pods: the pods of CapacityBuffers, and default spread constraints.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{
    BufferError, CapacityBuffer, DefaultSpread, LabelSelector, Manifest, Meta, Pod, Workload, WorkloadKind,
};

use super::Manifests;
use crate::limits;

/// kube-scheduler takes a pod's peers from any owner but a Job.
fn peers_of(workload: &Workload) -> Option<&LabelSelector> {
    (!matches!(workload.kind, WorkloadKind::Job | WorkloadKind::CronJob)).then_some(&workload.selector)
}

impl Manifests {
    /// The pods that stand for the CapacityBuffers, and a warning for each buffer that has none.
    pub fn buffer_pods(&self) -> (Vec<Arc<Pod>>, Vec<String>) {
        let (mut pods, mut warnings) = (Vec::new(), Vec::new());
        for buffer in self.cluster.buffers.iter().filter(|buffer| !buffer.meta.is_deleting()) {
            match self.pods_of(buffer) {
                Ok(own) if (pods.len() + own.len()) as u64 <= limits::PODS => pods.extend(own),
                Ok(_) => warnings
                    .push(format!("skipped CapacityBuffer {}: the buffers have too many pods", buffer.meta.key())),
                Err(error) => warnings.push(format!("skipped CapacityBuffer {}: {error}", buffer.meta.key())),
            }
        }
        (pods, warnings)
    }

    /// Gives the workloads and unbound pods that state no spread constraints the default ones.
    pub fn spread_by_default(&mut self, defaults: &DefaultSpread) {
        if defaults.0.is_empty() {
            return;
        }
        let (owners, mut shapes) = (self.pod_owners(), FxHashMap::default());
        let services = &self.cluster.services;
        for (pod, owner) in self.cluster.pods.iter_mut().zip(owners).filter(|(pod, _)| pod.node.is_none()) {
            let Pod { meta: Meta { namespace, labels, .. }, shape, .. } = Arc::make_mut(pod);
            let peers = owner.and_then(|index| peers_of(&self.workloads[index]));
            let spread = shapes.entry((shape.clone(), namespace.clone(), labels.clone(), owner));
            *shape = spread.or_insert_with(|| defaults.apply(shape, (namespace, labels), peers, services)).clone();
        }
        let later = self.scenario.manifests_mut().filter_map(|manifest| match manifest {
            Manifest::Workload(workload) => Some(Arc::make_mut(workload)),
            Manifest::Object(_) => None,
        });
        for workload in self.workloads.iter_mut().chain(later) {
            let (template, namespace) = (&workload.template, &workload.meta.namespace);
            workload.template.shape =
                defaults.apply(&template.shape, (namespace, &template.labels), peers_of(workload), services);
        }
    }

    fn pods_of(&self, buffer: &CapacityBuffer) -> Result<Vec<Arc<Pod>>, BufferError> {
        let is = |meta: &Meta, name: &str| meta.namespace == buffer.meta.namespace && *meta.name == *name;
        buffer.pods(
            |name| self.cluster.templates.iter().find(|own| is(&own.meta, name)).map(|own| &own.template),
            |kind, name| {
                let workload = self.workloads.iter().find(|own| own.kind == kind && is(&own.meta, name))?;
                Some((&workload.template, workload.replicas))
            },
        )
    }
}
