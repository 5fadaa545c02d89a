//! CapacityBuffers. A buffer's pods exist only here, and keep their seats until real pods take the room.

use std::sync::Arc;

use tenon_model::{BufferError, BufferSource, CapacityBuffer, ConditionStatus, Object, ObjectKey, Pod, StoredTemplate};

use crate::Control;
use crate::agenda::Task;
use crate::conditions::Editor;
use crate::outbox::Step;
use crate::protocol::Write;

const RESOLVED: &str = "ReadyForProvisioning";
const PROVISIONING: &str = "Provisioning";

type Resolved = Result<Vec<Arc<Pod>>, BufferError>;

impl Control {
    pub(crate) fn reconcile_buffer(&mut self, key: &ObjectKey) -> Step {
        let Some((buffer, resolved)) = self.renew_buffer_pods(key) else { return Ok(()) };
        let mut edited = CapacityBuffer::clone(&buffer);
        edited.status.replicas = resolved.as_ref().ok().map(|pods| pods.len() as u32);
        if let (Some(BufferSource::Template(name)), Ok(_)) = (&buffer.source, &resolved) {
            edited.status.template = Some(name.clone());
        }
        let mut conditions = Editor::new(&mut edited.status.conditions, &buffer.meta, self.now);
        match &resolved {
            Ok(pods) => {
                conditions.set(RESOLVED, ConditionStatus::True, "Resolved", "");
                if let Some((status, reason, message)) = self.progress_of(pods) {
                    conditions.set(PROVISIONING, status, reason, &message);
                }
            }
            Err(error) => {
                let reason = match error {
                    BufferError::TemplateNotFound(_) => "PodTemplateNotFound",
                    BufferError::ScalableNotFound { .. } => "ScalableRefNotFound",
                    _ => "ResolutionFailed",
                };
                conditions.set(RESOLVED, ConditionStatus::False, reason, &error.to_string());
                conditions.set(PROVISIONING, ConditionStatus::False, "NotReadyForProvisioning", "");
            }
        }
        self.edit(Write::EditBufferStatus, &buffer, edited)
    }

    /// `None` if the buffer is gone.
    pub(crate) fn renew_buffer_pods(&mut self, key: &ObjectKey) -> Option<(Arc<CapacityBuffer>, Resolved)> {
        let buffer = self.cluster.get::<CapacityBuffer>(key).filter(|own| !own.meta.is_deleting());
        let found = buffer.map(|buffer| (buffer.clone(), self.resolve(buffer)));
        self.replace_buffer_pods(key, found.as_ref().and_then(|(_, pods)| pods.clone().ok()).unwrap_or_default());
        found
    }

    /// Wakes every buffer, or those that may take their shape from the given object.
    pub(crate) fn wake_buffers(&mut self, source: Option<&Object>) {
        for buffer in self.cluster.all::<CapacityBuffer>() {
            let is_shaped_by = |object: &Object| match &buffer.source {
                Some(BufferSource::Template(name) | BufferSource::Scalable { name, .. }) => {
                    (&buffer.meta.namespace, name) == (&object.meta().namespace, &object.meta().name)
                }
                None => false,
            };
            if source.is_none_or(is_shaped_by) {
                self.agenda.wake(Task::Buffer(buffer.meta.key()));
            }
        }
    }

    fn resolve(&self, buffer: &CapacityBuffer) -> Resolved {
        let key = |name: &str| ObjectKey::new(buffer.meta.namespace.clone(), name);
        buffer.pods(
            |name| self.cluster.get::<StoredTemplate>(&key(name)).map(|stored| &stored.template),
            |kind, name| {
                self.cluster.workload(kind, &key(name)).map(|workload| (&workload.template, workload.replicas))
            },
        )
    }

    /// Pods that have not changed keep their seats.
    fn replace_buffer_pods(&mut self, buffer: &ObjectKey, pods: Vec<Arc<Pod>>) {
        let former = self.buffer_pods.remove(buffer).unwrap_or_default();
        for (_, stale) in former.iter().enumerate().filter(|(index, pod)| pods.get(*index) != Some(pod)) {
            if let Some(host) = self.seating.remove(&stale.meta.key()) {
                self.agenda.wake(host.task());
                self.reconsider_unplaced();
            }
        }
        for pod in &pods {
            if self.seating.put(pod) {
                self.join_batch();
            }
        }
        if !pods.is_empty() {
            self.buffer_pods.insert(buffer.clone(), pods);
        }
    }

    /// `None` while some of the pods have yet to be planned.
    fn progress_of(&self, pods: &[Arc<Pod>]) -> Option<(ConditionStatus, &'static str, String)> {
        let mut shortfall = None;
        for demand in pods.iter().filter_map(|pod| self.seating.get(&pod.meta.key())) {
            match (&demand.seat, &demand.refusal) {
                (Some(seat), _) if self.is_open(&seat.host) => {}
                (Some(_), _) => shortfall = shortfall.or(Some("nodes are on their way")),
                (None, Some(refusal)) => shortfall = Some(refusal),
                (None, None) => return None,
            }
        }
        Some(match shortfall {
            _ if pods.is_empty() => (ConditionStatus::False, "BufferEmpty", String::new()),
            Some(why) => (ConditionStatus::False, "RequiresNewCapacity", why.into()),
            None => (ConditionStatus::True, "FitsExistingCapacity", String::new()),
        })
    }
}
