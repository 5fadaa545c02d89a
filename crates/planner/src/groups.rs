//! Sorts pods into groups that no scheduling rule can tell apart, so that work follows shapes and not replicas.

use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use tenon_model::{AffinityTerm, Labels, Name, Pod, PodShape};

use crate::volumes::{Storage, VolumeNeeds};

pub struct Group {
    pub shape: Arc<PodShape>,
    pub namespace: Name,
    /// Only those that some selector reads.
    pub labels: Labels,
    pub volumes: VolumeNeeds,
    pub is_terminating: bool,
    /// Its pods that the planner may place, in order of name. The others stay where they are.
    pub pods: Vec<Arc<Pod>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    shape: usize,
    namespace: Name,
    labels: Labels,
    volumes: VolumeNeeds,
    is_terminating: bool,
}

/// Returns the groups, in an order that does not depend on the input's, and the group of each pod.
/// The first `movable` pods are those that the planner may place.
pub fn group(pods: &[&Arc<Pod>], movable: usize, storage: &Storage) -> (Vec<Group>, Vec<usize>) {
    let mut shapes: IndexSet<&Arc<PodShape>, FxBuildHasher> = IndexSet::default();
    let mut by_address = FxHashMap::default();
    let mut intern = |shape| *by_address.entry(Arc::as_ptr(shape)).or_insert_with(|| shapes.insert_full(shape).0);
    let shape_of: Vec<usize> = pods.iter().map(|&pod| intern(&pod.shape)).collect();
    let read: FxHashSet<&str> = shapes.iter().flat_map(|shape| selected_keys(shape)).collect();

    let mut keys: IndexSet<Key, FxBuildHasher> = IndexSet::default();
    let mut group_of: Vec<usize> = Vec::with_capacity(pods.len());
    for (index, pod) in pods.iter().enumerate() {
        let is_terminating = index >= movable && pod.meta.is_deleting();
        let repeats = index.checked_sub(1).filter(|&last| {
            let (other, key) = (pods[last], &keys[group_of[last]]);
            (key.shape, key.is_terminating) == (shape_of[index], is_terminating)
                && (&other.meta.namespace, &other.meta.labels, &other.volume_claims)
                    == (&pod.meta.namespace, &pod.meta.labels, &pod.volume_claims)
        });
        let group = repeats.map_or_else(
            || {
                let labels = pod.meta.labels.iter().filter(|(key, _)| read.contains(&***key));
                let key = Key {
                    shape: shape_of[index],
                    namespace: pod.meta.namespace.clone(),
                    labels: labels.map(|(key, value)| (key.clone(), value.clone())).collect(),
                    volumes: storage.needs(pod),
                    is_terminating,
                };
                keys.insert_full(key).0
            },
            |last| group_of[last],
        );
        group_of.push(group);
    }

    let mut order: Vec<usize> = (0..keys.len()).collect();
    order.sort_by_key(|&key| {
        let key = &keys[key];
        (&key.namespace, &key.labels, shapes[key.shape], &key.volumes, key.is_terminating)
    });
    let mut rank = vec![0; order.len()];
    order.iter().enumerate().for_each(|(position, &key)| rank[key] = position);
    group_of.iter_mut().for_each(|group| *group = rank[*group]);

    let from_key = |&key: &usize| {
        let Key { shape, namespace, labels, volumes, is_terminating } = keys[key].clone();
        Group { shape: shapes[shape].clone(), namespace, labels, volumes, is_terminating, pods: Vec::new() }
    };
    let mut groups: Vec<Group> = order.iter().map(from_key).collect();
    pods[..movable].iter().zip(&group_of).for_each(|(&pod, &group)| groups[group].pods.push(pod.clone()));
    for group in &mut groups {
        // Shorter names first, so that web-9 comes before web-10.
        group.pods.sort_by(|a, b| (a.meta.name.len(), &a.meta.name).cmp(&(b.meta.name.len(), &b.meta.name)));
    }
    (groups, group_of)
}

pub fn affinity_terms(shape: &PodShape) -> impl Iterator<Item = &AffinityTerm> {
    let preferred = shape.preferred_affinity.iter().chain(&shape.preferred_anti_affinity);
    shape.affinity.iter().chain(&shape.anti_affinity).chain(preferred.map(|weighted| &weighted.term))
}

/// The pod labels that the shape's rules read.
fn selected_keys(shape: &PodShape) -> impl Iterator<Item = &str> {
    let selectors =
        shape.spread.iter().map(|spread| &spread.selector).chain(affinity_terms(shape).map(|term| &term.selector));
    selectors.flatten().flat_map(|selector| selector.0.iter().map(|requirement| &*requirement.key))
}
