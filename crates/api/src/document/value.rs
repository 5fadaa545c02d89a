use std::fmt::{self, Write};

use super::tree::{Form, Tree};
use crate::error::{InputError, Result};

/// A place in an object, which may be empty. Its errors name the field, the value and the line.
///
/// [`Value::get`] never fails, so that calls chain; a value of the wrong shape on the way is reported by the read at
/// the end. Reads give `None`, or nothing to iterate over, for a field that is absent or null.
///
/// ```
/// # use tenon_api::{InputError, Value};
/// fn replicas(object: Value<'_>) -> Result<u32, InputError> {
///     Ok(object.get("spec").get("replicas").int()?.unwrap_or(1))
/// }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Value<'a> {
    tree: &'a Tree,
    /// Where the object begins. Paths in messages start there.
    root: usize,
    /// The value, or else the nearest thing around it.
    index: usize,
    state: State<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State<'a> {
    Found,
    Missing(&'a str),
    /// A field was asked of something that has none.
    NotAMap,
}

impl<'a> Value<'a> {
    pub(super) fn new(tree: &'a Tree, index: usize) -> Self {
        Self { tree, root: index, index, state: State::Found }
    }

    pub fn get(self, key: &'a str) -> Self {
        self.find(key, |candidate| candidate == key)
    }

    /// Like [`Value::get`], for formats that Go reads without regard to case.
    pub fn get_any_case(self, key: &'a str) -> Self {
        self.find(key, |candidate| candidate.eq_ignore_ascii_case(key))
    }

    /// Follows keys separated by dots.
    pub fn at(self, path: &'a str) -> Self {
        path.split('.').fold(self, Self::get)
    }

    fn find(self, key: &'a str, matches: impl Fn(&str) -> bool) -> Self {
        match (self.state, self.tree.nodes[self.index].form) {
            (State::Found, Form::Map) => {
                let found = self.tree.pairs(self.index).filter(|(key, _)| matches(self.tree.text(*key))).last();
                found.map_or(Self { state: State::Missing(key), ..self }, |(_, value)| self.child(value))
            }
            (State::Found, Form::Null) => Self { state: State::Missing(key), ..self },
            (State::Found, _) => Self { state: State::NotAMap, ..self },
            _ => self,
        }
    }

    fn child(self, index: usize) -> Self {
        Self { index, state: State::Found, ..self }
    }

    pub(super) fn form(self) -> Result<Form> {
        match self.state {
            State::Found => Ok(self.tree.nodes[self.index].form),
            State::Missing(_) => Ok(Form::Null),
            State::NotAMap => Err(self.not_a_map()),
        }
    }

    /// Whether anything but null is written here.
    pub fn exists(self) -> bool {
        !matches!(self.form(), Ok(Form::Null))
    }

    pub fn is_map(self) -> bool {
        self.state == State::Found && self.tree.nodes[self.index].form == Form::Map
    }

    /// Reads the value if it exists.
    pub fn optional<T>(self, read: impl FnOnce(Self) -> Result<T>) -> Result<Option<T>> {
        self.exists().then(|| read(self)).transpose()
    }

    /// Reads a value that must exist: `value.required(Value::int)`.
    pub fn required<T>(self, read: impl FnOnce(Self) -> Result<Option<T>>) -> Result<T> {
        read(self)?.ok_or_else(|| self.missing())
    }

    /// Any single value as it is written, also a number or a boolean.
    pub fn text(self) -> Result<Option<&'a str>> {
        match self.form()? {
            Form::Null => Ok(None),
            Form::Plain | Form::Quoted => Ok(Some(self.tree.text(self.index))),
            Form::Map | Form::List => {
                Err(self.invalid("expected a single value", "write one value; render a template before reading it"))
            }
        }
    }

    pub fn items(self) -> Result<impl Iterator<Item = Self>> {
        let children = match self.form()? {
            Form::Null => None,
            Form::List => Some(self.tree.children(self.index)),
            _ => return Err(self.invalid("expected a list", "begin each item with \"- \", or write [a, b]")),
        };
        Ok(children.into_iter().flatten().map(move |index| self.child(index)))
    }

    /// Reads every item of a list.
    pub fn list<T>(self, mut read: impl FnMut(Self) -> Result<T>) -> Result<Vec<T>> {
        // Collecting would leave spare room in lists that are kept for as long as their objects.
        let mut list = Vec::with_capacity(self.items()?.count());
        for item in self.items()? {
            list.push(read(item)?);
        }
        Ok(list)
    }

    /// The keys and values of a map. Of equal keys the last counts.
    pub fn entries(self) -> Result<impl Iterator<Item = (&'a str, Self)>> {
        let pairs = match self.form()? {
            Form::Null => None,
            Form::Map => Some(self.tree.pairs(self.index)),
            _ => return Err(self.not_a_map()),
        };
        Ok(pairs.into_iter().flatten().map(move |(key, value)| (self.tree.text(key), self.child(value))))
    }

    /// Every key and single value at any depth.
    pub fn words(self) -> impl Iterator<Item = &'a str> {
        let end = if self.state == State::Found { self.tree.end(self.index) } else { self.index };
        (self.index..end).map(move |index| self.tree.text(index)).filter(|text| !text.is_empty())
    }

    /// Fails on the first field of a map that is not among `known`, and suggests the one that was meant.
    pub fn only(self, known: &[&str]) -> Result<Self> {
        let Some((key, value)) = self.entries()?.find(|(key, _)| !known.contains(key)) else { return Ok(self) };
        let remedy = match closest(key, known.iter().copied()) {
            Some(meant) => format!("did you mean {meant}?"),
            None => format!("check its indentation, or remove it; the fields here are {}", known.join(", ")),
        };
        Err(value.bad_key("is not a known field", remedy))
    }

    /// An error about this value.
    pub fn invalid(self, problem: impl fmt::Display, remedy: impl Into<String>) -> InputError {
        const LONGEST: usize = 80;
        let node = self.tree.nodes[self.index];
        let shown = match (self.state, node.form) {
            (State::Missing(_), _) => " is missing".to_owned(),
            (_, Form::Map | Form::List) => String::new(),
            (_, Form::Null) => " is empty".to_owned(),
            _ => format!(" is {:?}", self.tree.text(self.index).chars().take(LONGEST).collect::<String>()),
        };
        let problem: String = problem.to_string().chars().take(4 * LONGEST).collect();
        InputError::new(format!("{}{shown}: {problem}", self.path()), remedy).at(node.position)
    }

    /// An error about the key that this value stands under.
    pub(crate) fn bad_key(self, problem: &str, remedy: impl Into<String>) -> InputError {
        InputError::new(format!("{} {problem}", self.path()), remedy).at(self.tree.nodes[self.index - 1].position)
    }

    /// The error for a value that must exist.
    pub fn missing(self) -> InputError {
        let position = self.tree.nodes[self.index].position;
        let State::Missing(key) = self.state else {
            return InputError::new(format!("{} is empty", self.path()), "give it a value").at(position);
        };
        let siblings = self.child(self.index).entries().into_iter().flatten().map(|(key, _)| key);
        let remedy = match closest(key, siblings) {
            Some(written) => format!("is {written:?} meant to be {key}?"),
            None => format!("add {key}, or check its indentation"),
        };
        InputError::new(format!("{} is missing", self.path()), remedy).at(position)
    }

    fn not_a_map(self) -> InputError {
        self.invalid("expected a map", "write \"key: value\" lines, with a space after each colon and no dash")
    }

    /// Such as `spec.containers[0].name`.
    pub(crate) fn path(self) -> String {
        let (tree, mut path, mut parent) = (self.tree, String::new(), self.root);
        while let Some((nth, child)) =
            tree.children(parent).enumerate().find(|(_, child)| (*child..tree.end(*child)).contains(&self.index))
        {
            let _ = match tree.nodes[parent].form {
                Form::Map => write!(path, ".{}", tree.text(child - 1).escape_debug()),
                _ => write!(path, "[{nth}]"),
            };
            parent = child;
        }
        if let State::Missing(key) = self.state {
            path = format!("{path}.{key}");
        }
        if path.is_empty() { "the document".into() } else { path.trim_start_matches('.').into() }
    }
}

/// The candidate that `word` looks like a misspelling of.
pub(crate) fn closest<'c>(word: &str, candidates: impl IntoIterator<Item = &'c str>) -> Option<&'c str> {
    let allowed = if word.len() > 5 { 2 } else { 1 };
    let initial = |text: &str| text.bytes().next().map(|byte| byte.to_ascii_lowercase());
    let near = candidates
        .into_iter()
        .filter(|candidate| initial(candidate) == initial(word) && candidate.len().abs_diff(word.len()) <= allowed);
    near.map(|candidate| (strsim::osa_distance(&word.to_lowercase(), &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min()
        .map(|(_, candidate)| candidate)
}
