use std::sync::Arc;

use crate::{
    CapacityBuffer, Conditions, CsiNode, DaemonSet, Meta, Node, NodeClaim, NodeClass, NodeOverlay, NodePool, Pod,
    PodDisruptionBudget, Service, StorageClass, StoredTemplate, Volume, VolumeAttachment, VolumeClaim, Workload,
};

/// Declares [`Kind`], [`Object`] and [`Snapshot`] from one list, so that they cannot fall out of step.
macro_rules! kinds {
    ($($kind:ident($type:ty) in $field:ident),* $(,)?) => {
        /// The kinds of object that Tenon follows. Each comes after the kinds that it refers to.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind {
            $($kind),*
        }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$kind),*];
        }

        #[derive(Clone, Debug, PartialEq, Eq)]
        pub enum Object {
            $($kind(Arc<$type>)),*
        }

        impl Object {
            pub fn kind(&self) -> Kind {
                match self {
                    $(Self::$kind(_) => Kind::$kind),*
                }
            }

            pub fn meta(&self) -> &Meta {
                match self {
                    $(Self::$kind(object) => &object.meta),*
                }
            }

            /// Copies the object first if it is shared.
            pub fn meta_mut(&mut self) -> &mut Meta {
                match self {
                    $(Self::$kind(object) => &mut Arc::make_mut(object).meta),*
                }
            }
        }

        /// A cluster's objects at one moment, in any order.
        #[derive(Clone, Debug, Default)]
        pub struct Snapshot {
            $(pub $field: Vec<Arc<$type>>),*
        }

        impl Snapshot {
            pub fn push(&mut self, object: Object) {
                match object {
                    $(Object::$kind(object) => self.$field.push(object)),*
                }
            }

            /// In the order of [`Kind::ALL`].
            pub fn objects(&self) -> impl Iterator<Item = Object> {
                std::iter::empty()$(.chain(self.$field.iter().cloned().map(Object::$kind)))*
            }
        }
    };
}

kinds! {
    Namespace(Namespace) in namespaces,
    StorageClass(StorageClass) in storage_classes,
    Volume(Volume) in volumes,
    VolumeClaim(VolumeClaim) in volume_claims,
    NodeClass(NodeClass) in classes,
    NodeOverlay(NodeOverlay) in overlays,
    NodePool(NodePool) in pools,
    DaemonSet(DaemonSet) in daemon_sets,
    Service(Service) in services,
    PodDisruptionBudget(PodDisruptionBudget) in pod_budgets,
    PodTemplate(StoredTemplate) in templates,
    Deployment(Workload) in deployments,
    ReplicaSet(Workload) in replica_sets,
    ReplicationController(Workload) in replication_controllers,
    StatefulSet(Workload) in stateful_sets,
    CapacityBuffer(CapacityBuffer) in buffers,
    NodeClaim(NodeClaim) in claims,
    Node(Node) in nodes,
    CsiNode(CsiNode) in csi_nodes,
    VolumeAttachment(VolumeAttachment) in attachments,
    Pod(Pod) in pods,
}

impl Object {
    /// Those of a claim, a node or a pool.
    pub fn conditions(&self) -> Option<&Conditions> {
        match self {
            Self::Node(node) => Some(&node.conditions),
            Self::NodeClaim(claim) => Some(&claim.status.conditions),
            Self::NodePool(pool) => Some(&pool.status.conditions),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Namespace {
    pub meta: Meta,
}

impl FromIterator<Object> for Snapshot {
    fn from_iter<I: IntoIterator<Item = Object>>(objects: I) -> Self {
        let mut snapshot = Self::default();
        objects.into_iter().for_each(|object| snapshot.push(object));
        snapshot
    }
}
