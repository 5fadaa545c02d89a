//! Lowers Kubernetes objects to the model, keeping only the fields in use and applying the API server's defaults.

mod buffer;
mod common;
mod demand;
mod intern;
mod node;
mod pod;
mod pod_budget;
mod pool;
mod selector;
mod slips;
mod spread;
mod storage;
mod workload;

use std::sync::Arc;

pub(crate) use demand::{ContainerDefaults, Demand};
pub(crate) use pod::Unadmitted;
pub use spread::parse_scheduler_config;
pub(crate) use storage::EBS_DRIVER;
use tenon_model::{Kind, Namespace, Object, WorkloadKind};
pub(crate) use workload::pod_count;

use crate::document::{self, Tree, Value};
use crate::error::Result;
pub(crate) use intern::Interner;

/// Decodes objects so that those with equal labels or pod shapes share them. Keep one for as long as a watch runs.
#[derive(Debug, Default)]
pub struct Decoder {
    pub(crate) interner: Interner,
    /// No API server has checked the object, so refuse what it would refuse.
    pub(crate) validates: bool,
    /// Fields that were ignored and look like mistakes. Only gathered while validating.
    pub(crate) slips: Vec<String>,
    pub(crate) tree: Tree,
}

impl Decoder {
    /// Decodes one object as an API server sent it. Unknown fields are ignored.
    pub fn decode(&mut self, kind: Kind, json: &[u8]) -> Result<Object> {
        self.interner.sweep();
        let mut tree = std::mem::take(&mut self.tree);
        let object = document::parse_object_in(&mut tree, json, |object| self.object(kind, object));
        self.tree = tree;
        object
    }

    /// Refuses a generated object that would be refused in a file.
    pub fn check(kind: Kind, object: &serde_json::Value) -> Result<()> {
        Self { validates: true, ..Self::default() }.decode(kind, object.to_string().as_bytes()).map(drop)
    }

    /// Decodes an object of a known kind.
    pub fn object(&mut self, kind: Kind, object: Value<'_>) -> Result<Object> {
        Ok(match kind {
            Kind::Namespace => Object::Namespace(Arc::new(self.namespace(object)?)),
            Kind::StorageClass => Object::StorageClass(Arc::new(self.storage_class(object)?)),
            Kind::Volume => Object::Volume(Arc::new(self.volume(object)?)),
            Kind::VolumeClaim => Object::VolumeClaim(Arc::new(self.volume_claim(object)?)),
            Kind::NodeClass => Object::NodeClass(Arc::new(self.node_class(object)?)),
            Kind::NodeOverlay => Object::NodeOverlay(Arc::new(self.overlay(object)?)),
            Kind::NodePool => Object::NodePool(Arc::new(self.pool(object)?)),
            Kind::DaemonSet => Object::DaemonSet(Arc::new(self.daemon_set(object)?.0)),
            Kind::Service => Object::Service(Arc::new(self.service(object)?)),
            Kind::PodDisruptionBudget => Object::PodDisruptionBudget(Arc::new(self.pod_budget(object)?)),
            Kind::PodTemplate => Object::PodTemplate(Arc::new(self.stored_template(object)?.0)),
            Kind::Deployment => Object::Deployment(Arc::new(self.workload(WorkloadKind::Deployment, object)?.0)),
            Kind::ReplicaSet => Object::ReplicaSet(Arc::new(self.workload(WorkloadKind::ReplicaSet, object)?.0)),
            Kind::ReplicationController => {
                Object::ReplicationController(Arc::new(self.workload(WorkloadKind::ReplicationController, object)?.0))
            }
            Kind::StatefulSet => Object::StatefulSet(Arc::new(self.workload(WorkloadKind::StatefulSet, object)?.0)),
            Kind::CapacityBuffer => Object::CapacityBuffer(Arc::new(self.buffer(object)?)),
            Kind::NodeClaim => Object::NodeClaim(Arc::new(self.claim(object)?)),
            Kind::Node => Object::Node(Arc::new(self.node(object)?)),
            Kind::CsiNode => Object::CsiNode(Arc::new(self.csi_node(object)?)),
            Kind::VolumeAttachment => Object::VolumeAttachment(Arc::new(self.attachment(object)?)),
            Kind::Pod => Object::Pod(Arc::new(self.pod(object)?.0)),
        })
    }

    fn namespace(&mut self, object: Value<'_>) -> Result<Namespace> {
        let mut meta = self.cluster_meta(object)?;
        meta.labels.insert("kubernetes.io/metadata.name", meta.name.clone());
        Ok(Namespace { meta })
    }

    /// Like [`Value::only`], but an API server may know fields that are newer than Tenon.
    fn known<'a>(&self, value: Value<'a>, fields: &[&str]) -> Result<Value<'a>> {
        if self.validates { value.only(fields) } else { Ok(value) }
    }
}
