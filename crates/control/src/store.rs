//! The watched objects, with the controllers' own writes laid over them until the watch catches up.

use std::collections::BTreeMap;

use tenon_model::{Kind, Name, Object, ObjectKey};

/// One object before and after a change. At least one side is set, and both are the same incarnation.
pub struct Delta {
    pub old: Option<Object>,
    pub new: Option<Object>,
}

#[derive(Default)]
struct Table {
    objects: BTreeMap<ObjectKey, Held>,
    is_listing: bool,
    listed_once: bool,
}

struct Held {
    object: Object,
    mark: Mark,
}

/// Where an object stands with the list in progress. It is kept in place, so that a list takes no memory of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mark {
    /// Also when no list runs.
    Named,
    Unnamed,
    /// Unnamed, and at a version that a write has given it since the list began.
    Rewritten,
}

pub struct Store {
    tables: BTreeMap<Kind, Table>,
}

impl Store {
    pub fn new(kinds: &[Kind]) -> Self {
        Self { tables: kinds.iter().map(|kind| (*kind, Table::default())).collect() }
    }

    /// Whether every kind has been listed, and none is being listed again.
    pub fn is_current(&self) -> bool {
        self.is_current_in(Kind::ALL)
    }

    /// Whether every kind has been listed, and none of `kinds` is being listed again.
    pub fn is_current_in(&self, kinds: &[Kind]) -> bool {
        self.tables.iter().all(|(kind, table)| table.listed_once && (!table.is_listing || !kinds.contains(kind)))
    }

    pub fn get(&self, kind: Kind, key: &ObjectKey) -> Option<&Object> {
        self.tables.get(&kind)?.objects.get(key).map(|held| &held.object)
    }

    /// In order of namespace and name.
    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Object> {
        self.tables.get(&kind).into_iter().flat_map(|table| table.objects.values()).map(|held| &held.object)
    }

    pub fn in_namespace<'a>(&'a self, kind: Kind, namespace: &Name) -> impl Iterator<Item = &'a Object> + use<'a> {
        let table = self.tables.get(&kind).filter(|table| !table.objects.is_empty());
        let objects = table.map(|table| {
            let (namespace, first) = (namespace.clone(), ObjectKey::new(namespace.clone(), Name::default()));
            table.objects.range(first..).take_while(move |(key, _)| key.namespace == namespace)
        });
        objects.into_iter().flatten().map(|(_, held)| &held.object)
    }

    pub fn count(&self, kind: Kind) -> usize {
        self.tables.get(&kind).map_or(0, |table| table.objects.len())
    }

    pub fn start_list(&mut self, kind: Kind) {
        let Some(table) = self.tables.get_mut(&kind) else { return };
        table.is_listing = true;
        table.objects.values_mut().for_each(|held| held.mark = Mark::Unnamed);
    }

    pub fn finish_list(&mut self, kind: Kind) -> Vec<Delta> {
        let Some(table) = self.tables.get_mut(&kind) else { return Vec::new() };
        (table.listed_once, table.is_listing) = (true, false);
        let gone = table.objects.extract_if(.., |_, held| held.mark != Mark::Named);
        gone.map(|(_, old)| Delta { old: Some(old.object), new: None }).collect()
    }

    /// Takes in an object from a watch or a list, unless one of the controllers' writes has already superseded it.
    pub fn observe(&mut self, object: Object) -> Vec<Delta> {
        let Some(table) = self.tables.get_mut(&object.kind()) else { return Vec::new() };
        let (key, version) = (object.meta().key(), object.meta().version);
        if let Some(held) = table.objects.get_mut(&key) {
            // Versions go backwards when etcd is restored, so a list overrules all that came before it.
            let overruled = std::mem::replace(&mut held.mark, Mark::Named) == Mark::Unnamed;
            let held = held.object.meta();
            if (version == held.version && held.uid == object.meta().uid) || (version < held.version && !overruled) {
                return Vec::new();
            }
        }
        match table.objects.insert(key, Held { object: object.clone(), mark: Mark::Named }).map(|old| old.object) {
            Some(old) if old.meta().uid != object.meta().uid => {
                vec![Delta { old: Some(old), new: None }, Delta { old: None, new: Some(object) }]
            }
            old => vec![Delta { old, new: Some(object) }],
        }
    }

    /// Swaps a node or claim that came as the reply to a write for the watch's equal copy, which others hold too.
    pub fn share(&mut self, object: &Object) -> Option<Delta> {
        let table =
            self.tables.get_mut(&object.kind()).filter(|_| matches!(object.kind(), Kind::Node | Kind::NodeClaim))?;
        let held = &mut table.objects.get_mut(&object.meta().key()).filter(|held| held.object == *object)?.object;
        Some(Delta { old: Some(std::mem::replace(held, object.clone())), new: Some(object.clone()) })
    }

    pub fn remove(&mut self, object: &Object) -> Option<Delta> {
        let objects = &mut self.tables.get_mut(&object.kind())?.objects;
        let key = object.meta().key();
        let is_same = objects.get(&key)?.object.meta().uid == object.meta().uid;
        is_same.then(|| Delta { old: objects.remove(&key).map(|old| old.object), new: None })
    }

    /// Records the result of an edit. It never adds an object: the watch may have reported it deleted meanwhile.
    pub fn overlay(&mut self, object: Object) -> Option<Delta> {
        let Held { object: held, mark } = self.tables.get_mut(&object.kind())?.objects.get_mut(&object.meta().key())?;
        let supersedes = held.meta().uid == object.meta().uid && held.meta().version <= object.meta().version;
        if supersedes && *mark == Mark::Unnamed && held.meta().version < object.meta().version {
            *mark = Mark::Rewritten;
        }
        supersedes.then(|| Delta { old: Some(std::mem::replace(held, object.clone())), new: Some(object) })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tenon_model::{Meta, Node};

    use super::*;

    fn node(name: &str, version: u64) -> Object {
        let meta = Meta { uid: name.into(), version, ..Meta::named("", name) };
        Object::Node(Arc::new(Node { meta, ..Node::default() }))
    }

    fn versions(store: &Store) -> Vec<u64> {
        store.all(Kind::Node).map(|object| object.meta().version).collect()
    }

    #[test]
    fn a_lagging_watch_does_not_undo_a_write() {
        let mut store = Store::new(&[Kind::Node]);
        store.observe(node("a", 1));
        store.overlay(node("a", 5));
        assert!(store.observe(node("a", 3)).is_empty());
        assert_eq!(versions(&store), [5]);
    }

    #[test]
    fn a_late_reply_does_not_bring_back_a_deleted_object() {
        let mut store = Store::new(&[Kind::Node]);
        store.observe(node("a", 1));
        store.remove(&node("a", 3));
        assert!(store.overlay(node("a", 2)).is_none());
    }

    #[test]
    fn a_list_drops_what_it_omits_and_overrules_all_but_writes_made_meanwhile() {
        let mut store = Store::new(&[Kind::Node]);
        for name in ["gone", "restored", "written"] {
            store.observe(node(name, 10));
        }
        store.start_list(Kind::Node);
        store.overlay(node("written", 12));
        store.observe(node("restored", 4));
        store.observe(node("written", 10));
        assert!(!store.is_current());
        assert_eq!(store.finish_list(Kind::Node).len(), 1);
        assert_eq!(versions(&store), [4, 12]);
        assert!(store.is_current());
    }
}
