//! Finds the groups that a selector matches without trying them all.

use rustc_hash::FxHashMap;
use tenon_model::{AffinityTerm, LabelSelector, Labels, Name, Operator, Snapshot};

use crate::groups::Group;

const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

pub struct Census<'a> {
    groups: &'a [Group],
    by_label: FxHashMap<(&'a str, &'a str), Vec<usize>>,
    namespaces: FxHashMap<&'a str, Labels>,
}

impl<'a> Census<'a> {
    pub fn new(groups: &'a [Group], cluster: &Snapshot) -> Self {
        let stated: FxHashMap<&str, &Labels> =
            cluster.namespaces.iter().map(|namespace| (&*namespace.meta.name, &namespace.meta.labels)).collect();
        let (mut by_label, mut namespaces): (FxHashMap<_, Vec<usize>>, FxHashMap<_, _>) = Default::default();
        for (index, group) in groups.iter().enumerate() {
            group.labels.iter().for_each(|(key, value)| by_label.entry((&**key, &**value)).or_default().push(index));
            namespaces.entry(&*group.namespace).or_insert_with(|| {
                let mut labels = stated.get(&*group.namespace).map_or_else(Labels::default, |&labels| labels.clone());
                labels.insert(NAMESPACE_NAME, group.namespace.clone());
                labels
            });
        }
        Self { groups, by_label, namespaces }
    }

    /// The groups that a spread constraint counts, in order.
    pub fn spread(&self, selector: Option<&LabelSelector>, namespace: &Name) -> Vec<usize> {
        // kube-scheduler counts nothing for an empty selector.
        let mut matched = self.matching(selector.filter(|selector| !selector.0.is_empty()));
        matched.retain(|&group| self.groups[group].namespace == *namespace && !self.groups[group].is_terminating);
        matched
    }

    /// The groups that a term of a pod in `namespace` selects, in order.
    pub fn term(&self, term: &AffinityTerm, namespace: &Name) -> Vec<usize> {
        let covers = |other: &Name| match &term.namespace_selector {
            None if term.namespaces.is_empty() => other == namespace,
            selector => {
                term.namespaces.contains(other)
                    || selector.as_ref().is_some_and(|selector| selector.matches(&self.namespaces[&**other]))
            }
        };
        let mut matched = self.matching(term.selector.as_ref());
        matched.retain(|&group| covers(&self.groups[group].namespace));
        matched
    }

    fn matching(&self, selector: Option<&LabelSelector>) -> Vec<usize> {
        let Some(selector) = selector else { return Vec::new() };
        let lists = selector.0.iter().filter(|requirement| requirement.operator == Operator::In).map(|requirement| {
            let listed =
                requirement.values.iter().filter_map(|value| self.by_label.get(&(&*requirement.key, &**value)));
            listed.collect::<Vec<_>>()
        });
        let mut candidates: Vec<usize> =
            match lists.min_by_key(|lists| lists.iter().map(|list| list.len()).sum::<usize>()) {
                Some(lists) => lists.into_iter().flatten().copied().collect(),
                None => (0..self.groups.len()).collect(),
            };
        candidates.retain(|&group| selector.matches(&self.groups[group].labels));
        candidates.sort_unstable();
        candidates.dedup();
        candidates
    }
}
