use std::sync::Arc;

use crate::{DaemonSet, Meta, Node, NodeClaim, NodeClass, NodePool, Pod};

/// The kinds of object that Tenon follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    DaemonSet,
    Namespace,
    Node,
    NodeClaim,
    NodeClass,
    NodePool,
    Pod,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Object {
    DaemonSet(Arc<DaemonSet>),
    Namespace(Arc<Meta>),
    Node(Arc<Node>),
    NodeClaim(Arc<NodeClaim>),
    NodeClass(Arc<NodeClass>),
    NodePool(Arc<NodePool>),
    Pod(Arc<Pod>),
}

impl Object {
    pub fn kind(&self) -> Kind {
        match self {
            Self::DaemonSet(_) => Kind::DaemonSet,
            Self::Namespace(_) => Kind::Namespace,
            Self::Node(_) => Kind::Node,
            Self::NodeClaim(_) => Kind::NodeClaim,
            Self::NodeClass(_) => Kind::NodeClass,
            Self::NodePool(_) => Kind::NodePool,
            Self::Pod(_) => Kind::Pod,
        }
    }

    pub fn meta(&self) -> &Meta {
        match self {
            Self::DaemonSet(daemon_set) => &daemon_set.meta,
            Self::Namespace(meta) => meta,
            Self::Node(node) => &node.meta,
            Self::NodeClaim(claim) => &claim.meta,
            Self::NodeClass(class) => &class.meta,
            Self::NodePool(pool) => &pool.meta,
            Self::Pod(pod) => &pod.meta,
        }
    }
}
