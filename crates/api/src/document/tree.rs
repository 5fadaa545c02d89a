//! One object as a flat array of nodes, and the builder that both parsers feed.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use super::{Sink, Value};
use crate::error::{InputError, Position, Result};
use crate::limits;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Null,
    /// Written without quotes, so it may stand for a number or a boolean.
    Plain,
    Quoted,
    /// Followed by its keys and values in turn. Of equal keys the last counts.
    Map,
    List,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Node {
    pub form: Form,
    /// How many nodes it spans, itself included. Zero while it is open: it then spans all that follow.
    size: u32,
    text_start: u32,
    text_end: u32,
    pub position: Position,
}

#[derive(Debug, Default)]
pub(crate) struct Tree {
    pub(super) nodes: Vec<Node>,
    text: String,
}

impl Tree {
    pub fn root(&self) -> Value<'_> {
        Value::new(self, 0)
    }

    /// Keeps the room.
    pub(super) fn clear(&mut self) {
        self.nodes.clear();
        self.text.clear();
    }

    pub(super) fn text(&self, index: usize) -> &str {
        let node = &self.nodes[index];
        &self.text[node.text_start as usize..node.text_end as usize]
    }

    /// The index after the node and all that it holds.
    pub(super) fn end(&self, index: usize) -> usize {
        match self.nodes[index].size {
            0 => self.nodes.len(),
            size => index + size as usize,
        }
    }

    pub(super) fn children(&self, index: usize) -> impl Iterator<Item = usize> {
        let (mut next, end) = (index + 1, self.end(index));
        std::iter::from_fn(move || {
            let child = next;
            (child < end).then(|| {
                next = self.end(child);
                child
            })
        })
    }

    /// The keys and values of a map.
    pub(super) fn pairs(&self, index: usize) -> impl Iterator<Item = (usize, usize)> {
        let mut children = self.children(index);
        std::iter::from_fn(move || Some((children.next()?, children.next()?)))
    }

    /// The memory that it takes.
    pub(super) fn bytes(&self) -> usize {
        self.nodes.len() * size_of::<Node>() + self.text.len()
    }

    pub(super) fn copy_of(&self, index: usize) -> Tree {
        let mut copy = Tree::default();
        copy.append(self, index..self.end(index));
        copy
    }

    fn push(&mut self, form: Form, size: u32, text: &str, position: Position) {
        let text_start = self.text.len() as u32;
        self.text.push_str(text);
        self.nodes.push(Node { form, size, text_start, text_end: self.text.len() as u32, position });
    }

    fn append(&mut self, other: &Tree, nodes: Range<usize>) {
        for index in nodes {
            let Node { form, size, position, .. } = other.nodes[index];
            self.push(form, size, other.text(index), position);
        }
    }

    fn truncate(&mut self, index: usize) {
        self.text.truncate(self.nodes[index].text_start as usize);
        self.nodes.truncate(index);
    }

    fn is_merge_key(&self, index: usize) -> bool {
        self.nodes[index].form == Form::Plain && self.text(index) == "<<"
    }

    /// Replaces the `<<` entries of the last map with what they name, placed so that the map's own entries win.
    fn merge(&mut self, index: usize) -> Result<()> {
        let map = self.copy_of(index);
        let (merges, own): (Vec<_>, Vec<_>) = map.pairs(0).partition(|(key, _)| map.is_merge_key(*key));
        self.truncate(index + 1);
        for (_, value) in merges {
            let sources = if map.nodes[value].form == Form::List { map.children(value).collect() } else { vec![value] };
            for source in sources.into_iter().rev() {
                if map.nodes[source].form != Form::Map {
                    let error = InputError::new("<< can only merge maps", "give it the alias of a map");
                    return Err(error.at(map.nodes[value - 1].position));
                }
                self.append(&map, source + 1..map.end(source));
            }
        }
        own.into_iter().for_each(|(key, value)| self.append(&map, key..map.end(value)));
        Ok(())
    }
}

pub(super) struct Builder<'b, 's> {
    pub tree: Tree,
    /// The maps and lists that have not ended, outermost first.
    open: Vec<usize>,
    sink: &'b mut Sink<'s>,
    unclaimed_bytes: Rc<Cell<usize>>,
    objects: usize,
    /// How many objects the sink took before the builder started over.
    already_taken: usize,
}

impl<'b, 's> Builder<'b, 's> {
    pub fn new(sink: &'b mut Sink<'s>, unclaimed_bytes: Rc<Cell<usize>>) -> Self {
        Self { tree: Tree::default(), open: Vec::new(), sink, unclaimed_bytes, objects: 0, already_taken: 0 }
    }

    /// Prepares for the same text from another parser. The sink sees no object twice.
    pub fn start_over(&mut self) {
        self.already_taken = self.objects;
        (self.tree, self.open, self.objects) = Default::default();
    }

    /// Whether the last scalar is the key of `metadata.managedFields`.
    pub fn is_at_managed_fields(&self) -> bool {
        let tree = &self.tree;
        matches!(self.open[..], [_, metadata]
            if tree.text(tree.nodes.len() - 1) == "managedFields" && tree.text(metadata - 1) == "metadata")
    }

    pub fn has_gone_further(&self) -> bool {
        self.objects > self.already_taken
    }

    /// Adds a scalar, and returns its index for [`Builder::finish`].
    pub fn scalar(&mut self, form: Form, text: &str, position: Position) -> Result<usize> {
        self.tree.push(form, 1, text, position);
        self.check_size(position)?;
        Ok(self.tree.nodes.len() - 1)
    }

    /// Adds what an alias stands for, and returns its index for [`Builder::finish`].
    pub fn copy(&mut self, anchored: &Tree, position: Position) -> Result<usize> {
        let index = self.tree.nodes.len();
        self.tree.append(anchored, 0..anchored.nodes.len());
        self.check_size(position)?;
        Ok(index)
    }

    pub fn open(&mut self, form: Form, position: Position) -> Result<()> {
        if self.open.len() == limits::NESTING {
            return Err(too_deep().at(position));
        }
        self.open.push(self.tree.nodes.len());
        self.tree.push(form, 0, "", position);
        self.check_size(position)
    }

    /// Ends the innermost map or list, and returns its index for [`Builder::finish`].
    pub fn close(&mut self, may_merge: bool) -> Result<usize> {
        let index = self.open.pop().expect("parsers close only what they opened");
        let tree = &mut self.tree;
        if may_merge && tree.nodes[index].form == Form::Map && tree.pairs(index).any(|(key, _)| tree.is_merge_key(key))
        {
            tree.merge(index)?;
        }
        tree.nodes[index].size = (tree.nodes.len() - index) as u32;
        Ok(index)
    }

    /// Hands the value that was just completed to the sink and forgets it, if it is an object.
    pub fn finish(&mut self, index: usize) -> Result<()> {
        let (tree, form) = (&self.tree, self.tree.nodes[index].form);
        let list = match self.open[..] {
            [] => None,
            [root] if tree.nodes[root].form == Form::List => None,
            [_, items] if self.is_list_item(items, index) => Some(tree.root()),
            _ => return Ok(()),
        };
        self.objects += 1;
        if self.objects > limits::OBJECTS {
            let message = format!("the input holds more than the limit of {} objects", limits::OBJECTS);
            return Err(InputError::new(message, "leave out the kinds that have no bearing on scheduling"));
        }
        let is_emptied_array = index == 0 && form == Form::List;
        if form != Form::Null && !is_emptied_array && self.has_gone_further() {
            (self.sink)(Value::new(tree, index), list)?;
        }
        self.tree.truncate(index);
        self.unclaimed_bytes.set(0);
        Ok(())
    }

    /// `kubectl` writes a List's kind after its items, which then name their own. The API server does the reverse.
    fn is_list_item(&self, items: usize, index: usize) -> bool {
        let tree = &self.tree;
        let kind_of = |index| Value::new(tree, index).get("kind").text().ok().flatten();
        tree.nodes[items].form == Form::List
            && tree.text(items - 1) == "items"
            && kind_of(0).map_or_else(|| kind_of(index).is_some(), |kind| kind.ends_with("List"))
    }

    fn check_size(&self, position: Position) -> Result<()> {
        if self.tree.nodes.len() <= limits::OBJECT_VALUES && self.tree.text.len() <= 2 * limits::OBJECT_BYTES {
            return Ok(());
        }
        let (values, mebibytes) = (limits::OBJECT_VALUES, limits::OBJECT_BYTES >> 20);
        let message = format!("one object is larger than the limit of {values} values or {mebibytes} MiB");
        Err(InputError::new(message, "split it up, and check that its aliases do not multiply").at(position))
    }
}

pub(super) fn too_deep() -> InputError {
    let message = format!("values are nested deeper than the limit of {} levels", limits::NESTING);
    InputError::new(message, "check the brackets and the indentation")
}
