use std::borrow::Borrow;
use std::hash::Hash;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use tenon_model::{Labels, Name, Owner, PodShape, Resources};

/// Makes equal names, lists, owners, labels and shapes share their memory.
#[derive(Debug, Default)]
pub(crate) struct Interner {
    names: FxHashSet<Name>,
    lists: FxHashSet<Arc<[Name]>>,
    owners: FxHashSet<Arc<[Owner]>>,
    labels: FxHashSet<Labels>,
    shapes: FxHashSet<Arc<PodShape>>,
    limits: FxHashSet<Arc<Resources>>,
    len_after_sweep: usize,
}

impl Interner {
    pub fn name(&mut self, text: &str) -> Name {
        self.names.get(text).cloned().unwrap_or_else(|| {
            let name = Name::from(text);
            self.names.insert(name.clone());
            name
        })
    }

    pub fn list(&mut self, names: Vec<Name>) -> Arc<[Name]> {
        shared(&mut self.lists, names)
    }

    pub fn owners(&mut self, owners: Vec<Owner>) -> Arc<[Owner]> {
        shared(&mut self.owners, owners)
    }

    pub fn labels(&mut self, labels: Labels) -> Labels {
        self.labels.get(&labels).cloned().unwrap_or_else(|| {
            self.labels.insert(labels.clone());
            labels
        })
    }

    pub fn labels_of<'t>(&mut self, pairs: impl IntoIterator<Item = (&'t str, &'t str)>) -> Labels {
        let labels = pairs.into_iter().map(|(key, value)| (self.name(key), self.name(value))).collect();
        self.labels(labels)
    }

    pub fn shape(&mut self, shape: PodShape) -> Arc<PodShape> {
        shared(&mut self.shapes, shape)
    }

    pub fn limits(&mut self, limits: Resources) -> Option<Arc<Resources>> {
        (!limits.is_empty()).then(|| shared(&mut self.limits, limits))
    }

    /// Forgets what nothing else holds. It acts once the tables have doubled, so its cost per entry is constant.
    pub fn sweep(&mut self) {
        const SMALL: usize = 1024;
        if self.len() < 2 * self.len_after_sweep + SMALL {
            return;
        }
        // Shapes hold lists and labels, and all hold names.
        self.shapes.retain(|shape| Arc::strong_count(shape) > 1);
        self.limits.retain(|limits| Arc::strong_count(limits) > 1);
        self.lists.retain(|list| Arc::strong_count(list) > 1);
        self.owners.retain(|owners| Arc::strong_count(owners) > 1);
        self.labels.retain(Labels::is_shared);
        self.names.retain(|name| Arc::strong_count(name) > 1);
        self.len_after_sweep = self.len();
    }

    fn len(&self) -> usize {
        self.names.len()
            + self.lists.len()
            + self.owners.len()
            + self.labels.len()
            + self.shapes.len()
            + self.limits.len()
    }
}

fn shared<T: Eq + Hash + ?Sized>(table: &mut FxHashSet<Arc<T>>, value: impl Borrow<T> + Into<Arc<T>>) -> Arc<T> {
    table.get(value.borrow()).cloned().unwrap_or_else(|| {
        let value = value.into();
        table.insert(value.clone());
        value
    })
}
