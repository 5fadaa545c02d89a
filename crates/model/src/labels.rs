use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::{Operator, Requirement};

/// Text that is cheap to clone: a name, a key or a value.
pub type Name = Arc<str>;

/// Whether Kubernetes accepts the text as the key of a label or taint.
pub fn is_label_key(key: &str) -> bool {
    let is_dns_label = |label: &str| is_word(label, "-") && !label.contains(|c: char| c.is_ascii_uppercase());
    let (domain, name) = key.split_once('/').map_or((None, key), |(domain, name)| (Some(domain), name));
    domain.is_none_or(|domain| domain.len() <= 253 && domain.split('.').all(is_dns_label))
        && !name.is_empty()
        && is_label_value(name)
}

/// Whether Kubernetes accepts the text as the value of a label or taint.
pub fn is_label_value(value: &str) -> bool {
    value.is_empty() || (value.len() <= 63 && is_word(value, "-_."))
}

/// Letters and digits, with any of `inner` between them.
fn is_word(text: &str, inner: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(is_plain) && text.ends_with(is_plain) && text.chars().all(|c| is_plain(c) || inner.contains(c))
}

/// Labels or annotations: a sorted map that is cheap to clone and share, and slow to change.
#[derive(Clone, Default, Eq, PartialOrd, Ord)]
pub struct Labels(Arc<[(Name, Name)]>);

/// Replicas share their labels, so most comparisons need not read them.
impl PartialEq for Labels {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0 == other.0
    }
}

impl Hash for Labels {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl Labels {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.get_name(key).map(|value| &**value)
    }

    /// Like [`Labels::get`], for callers that keep the value.
    pub fn get_name(&self, key: &str) -> Option<&Name> {
        const MOST_TO_SCAN: usize = 64;
        // A scan passes over most keys by their length, whereas a search reads the text of each that it visits.
        if self.0.len() <= MOST_TO_SCAN {
            return self.0.iter().find(|(candidate, _)| **candidate == *key).map(|(_, value)| value);
        }
        self.0.binary_search_by(|(candidate, _)| (**candidate).cmp(key)).ok().map(|index| &self.0[index].1)
    }

    pub fn contains(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a clone of these labels exists.
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Name, &Name)> {
        self.0.iter().map(|(key, value)| (key, value))
    }

    pub fn insert(&mut self, key: impl Into<Name>, value: impl Into<Name>) {
        *self = self.0.iter().cloned().chain([(key.into(), value.into())]).collect();
    }

    pub fn remove(&mut self, key: &str) {
        *self = self.0.iter().filter(|(candidate, _)| **candidate != *key).cloned().collect();
    }

    /// Both sets of labels; `overrides` wins where they share a key.
    pub fn merged(&self, overrides: &Labels) -> Labels {
        self.0.iter().chain(overrides.0.iter()).cloned().collect()
    }
}

/// The last value given for a key wins.
impl<K: Into<Name>, V: Into<Name>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut pairs: Vec<(Name, Name)> = pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        if pairs.is_empty() {
            return Self::default();
        }
        pairs.reverse();
        pairs.sort_by(|a, b| a.0.cmp(&b.0));
        pairs.dedup_by(|later, first| later.0 == first.0);
        Self(pairs.into())
    }
}

impl fmt::Debug for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

/// A Kubernetes label selector, with `matchLabels` written as `In` requirements. An empty one matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LabelSelector(pub Vec<Requirement>);

impl LabelSelector {
    /// Selects whatever carries all of `labels`.
    pub fn of(labels: &Labels) -> Self {
        Self(labels.iter().map(|(key, value)| Requirement::new(key.clone(), Operator::In, [value.clone()])).collect())
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| requirement.allows(labels.get(&requirement.key)))
    }
}

impl fmt::Display for LabelSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("any labels");
        }
        f.write_str(&self.0.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))
    }
}
