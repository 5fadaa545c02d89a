use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;

use crate::{Labels, Name};

/// Identifies an object within its kind. The namespace is empty for cluster-scoped kinds.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKey {
    pub namespace: Name,
    pub name: Name,
}

impl ObjectKey {
    pub fn new(namespace: impl Into<Name>, name: impl Into<Name>) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub fn cluster_scoped(name: impl Into<Name>) -> Self {
        Self { namespace: Name::default(), name: name.into() }
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace.is_empty() { f.write_str(&self.name) } else { write!(f, "{}/{}", self.namespace, self.name) }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Owner {
    pub api_version: Name,
    pub kind: Name,
    pub name: Name,
    pub uid: Name,
    pub controller: bool,
    pub block_deletion: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Meta {
    pub namespace: Name,
    pub name: Name,
    /// Empty for an object that no API server has stored.
    pub uid: Name,
    /// The resource version; zero for an object that no API server has stored.
    pub version: u64,
    pub generation: i64,
    pub labels: Labels,
    pub annotations: Labels,
    pub finalizers: Vec<Name>,
    /// Replicas share them.
    pub owners: Arc<[Owner]>,
    pub created: Option<Timestamp>,
    pub deleted: Option<Timestamp>,
}

impl Meta {
    pub fn named(namespace: impl Into<Name>, name: impl Into<Name>) -> Self {
        Self { namespace: namespace.into(), name: name.into(), ..Self::default() }
    }

    pub fn key(&self) -> ObjectKey {
        ObjectKey::new(self.namespace.clone(), self.name.clone())
    }

    pub fn is_deleting(&self) -> bool {
        self.deleted.is_some()
    }

    pub fn add_owner(&mut self, owner: Owner) {
        self.owners = self.owners.iter().cloned().chain([owner]).collect();
    }

    pub fn owner(&self, kind: &str) -> Option<&Owner> {
        self.owners.iter().find(|owner| *owner.kind == *kind)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConditionStatus {
    True,
    False,
    Unknown,
}

impl ConditionStatus {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::True => "True",
            Self::False => "False",
            Self::Unknown => "Unknown",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Condition {
    /// The condition's `type`.
    pub kind: Name,
    pub status: ConditionStatus,
    pub reason: Name,
    pub message: Name,
    /// `lastTransitionTime`.
    pub since: Option<Timestamp>,
    pub observed_generation: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Conditions(pub Vec<Condition>);

impl Conditions {
    pub fn get(&self, kind: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| *condition.kind == *kind)
    }

    pub fn is_true(&self, kind: &str) -> bool {
        self.get(kind).is_some_and(|condition| condition.status == ConditionStatus::True)
    }
}
