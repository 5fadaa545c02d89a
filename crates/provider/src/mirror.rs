use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_control::protocol::Change;
use tenon_model::Name;

/// The objects of one kind, by name.
pub struct Mirror<T> {
    objects: BTreeMap<Name, Arc<T>>,
    /// Those that the list in progress has yet to name.
    unlisted: BTreeSet<Name>,
    is_current: bool,
}

impl<T> Default for Mirror<T> {
    fn default() -> Self {
        Self { objects: BTreeMap::new(), unlisted: BTreeSet::new(), is_current: false }
    }
}

impl<T> Mirror<T> {
    pub fn get(&self, name: &str) -> Option<&Arc<T>> {
        self.objects.get(name)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<T>> {
        self.objects.values()
    }

    /// Whether an object that is not here is known not to exist.
    pub fn is_current(&self) -> bool {
        self.is_current
    }

    /// `object` is the one that the change is about, if any.
    pub fn apply(&mut self, change: &Change, object: Option<&Arc<T>>) {
        match change {
            Change::ListStarted(_) => {
                (self.unlisted, self.is_current) = (self.objects.keys().cloned().collect(), false)
            }
            Change::ListDone(_) => {
                self.objects.retain(|name, _| !self.unlisted.contains(name));
                (self.unlisted, self.is_current) = (BTreeSet::new(), true);
            }
            Change::Applied(applied) => {
                self.unlisted.remove(&applied.meta().name);
                self.objects.extend(object.map(|object| (applied.meta().name.clone(), object.clone())));
            }
            Change::Deleted(deleted) => drop(self.objects.remove(&deleted.meta().name)),
        }
    }
}
