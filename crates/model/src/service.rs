use std::sync::Arc;

use crate::{LabelSelector, Labels, Meta, PodShape, SpreadConstraint};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Service {
    pub meta: Meta,
    pub selector: Labels,
}

/// The spread constraints that kube-scheduler is configured to give pods that state none. They have no selectors.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DefaultSpread(pub Vec<SpreadConstraint>);

impl DefaultSpread {
    /// The shape that kube-scheduler goes by, for a pod with these labels in this namespace.
    ///
    /// Its peers are the pods that its Services and `owner` all select, where `owner` is the selector of its
    /// ReplicaSet, StatefulSet or ReplicationController. A pod with neither is not spread.
    pub fn apply<'a>(
        &self,
        shape: &Arc<PodShape>,
        (namespace, labels): (&str, &Labels),
        owner: Option<&LabelSelector>,
        services: impl IntoIterator<Item = &'a Arc<Service>>,
    ) -> Arc<PodShape> {
        if self.0.is_empty() || !shape.spread.is_empty() {
            return shape.clone();
        }
        let selectors = services.into_iter().filter(|service| *service.meta.namespace == *namespace);
        let selectors = selectors.map(|service| LabelSelector::of(&service.selector)).filter(|own| own.matches(labels));
        let mut peers: Vec<_> = selectors.chain(owner.cloned()).flat_map(|selector| selector.0).collect();
        if peers.is_empty() {
            return shape.clone();
        }
        peers.sort();
        peers.dedup();
        let over_peers = |default: &SpreadConstraint| SpreadConstraint {
            selector: Some(LabelSelector(peers.clone())),
            ..default.clone()
        };
        Arc::new(PodShape { spread: self.0.iter().map(over_peers).collect(), ..PodShape::clone(shape) })
    }
}
