//! Feeds JSON to the builder.
//!
//! `serde_json` can tell neither where a value stands nor, when it streams, go faster than a byte at a time. So it is
//! used only to undo escapes, and to pass over what nothing reads.

use std::borrow::Cow;
use std::rc::Rc;

use serde::de::IgnoredAny;

use super::Value;
use super::tree::{Builder, Form, Tree};
use crate::error::{InputError, Position, Result};

pub(super) enum Failure {
    /// The text is not JSON, though it may yet be YAML.
    Syntax(InputError),
    Other(InputError),
}

impl From<InputError> for Failure {
    fn from(error: InputError) -> Self {
        Self::Other(error)
    }
}

/// Reads any number of values, one after another.
pub(super) fn parse(
    head: &str,
    rest: &mut dyn Iterator<Item = String>,
    builder: &mut Builder<'_, '_>,
) -> Result<(), Failure> {
    Parser::new(head, rest).values(builder)
}

/// Reads one object that an API server sent. Its managed fields, often half of it, read as null.
pub fn parse_object<T>(json: &[u8], read: impl FnMut(Value<'_>) -> Result<T>) -> Result<T> {
    parse_object_in(&mut Tree::default(), json, read)
}

/// The same in the room that `tree` has. Allocating it anew for each event of a watch is slow in a large heap.
pub(crate) fn parse_object_in<T>(
    tree: &mut Tree,
    json: &[u8],
    mut read: impl FnMut(Value<'_>) -> Result<T>,
) -> Result<T> {
    let mut object = None;
    let mut sink = |value: Value<'_>, _: Option<Value<'_>>| read(value).map(|read| object = Some(read));
    let text = str::from_utf8(json).map_or_else(|_| String::from_utf8_lossy(json), Cow::Borrowed);
    let mut builder = Builder::new(&mut sink, Rc::default());
    tree.clear();
    builder.tree = std::mem::take(tree);
    let parsed =
        Parser { skips_managed_fields: true, ..Parser::new(&text, &mut std::iter::empty()) }.values(&mut builder);
    *tree = builder.tree;
    parsed.map_err(|(Failure::Syntax(error) | Failure::Other(error))| error)?;
    object.ok_or_else(|| InputError::new("the JSON holds no object", "give one object"))
}

struct Parser<'t> {
    /// What has been read of the source, less some that has been parsed.
    text: Cow<'t, str>,
    /// The index in `text` of the next byte to parse, and `cursor` its place in the source.
    at: usize,
    cursor: Position,
    rest: &'t mut dyn Iterator<Item = String>,
    /// Only where `text` is the whole source.
    skips_managed_fields: bool,
}

impl<'t> Parser<'t> {
    fn new(head: &'t str, rest: &'t mut dyn Iterator<Item = String>) -> Self {
        let cursor = Position { line: 1, column: 1 };
        Self { text: Cow::Borrowed(head), at: 0, rest, cursor, skips_managed_fields: false }
    }

    fn values(&mut self, builder: &mut Builder<'_, '_>) -> Result<(), Failure> {
        while self.peek().is_some() {
            self.value(builder)?;
        }
        Ok(())
    }

    /// Passes over a valid value that stands on one line. Any other is left for [`Parser::value`].
    fn skip_value(&mut self) -> bool {
        let ahead = &self.text[self.at..];
        let mut values = serde_json::Deserializer::from_str(ahead).into_iter::<IgnoredAny>();
        let skipped = values.next().and_then(Result::ok).map(|_| &ahead[..values.byte_offset()]);
        let size = skipped.filter(|text| !text.contains('\n')).map(|text| (text.len(), text.chars().count()));
        size.map(|(bytes, characters)| self.advance(bytes, characters)).is_some()
    }

    /// The builder limits how deep this recurses.
    fn value(&mut self, builder: &mut Builder<'_, '_>) -> Result<(), Failure> {
        let index = match self.peek() {
            Some(b'{') => self.collection(Form::Map, b'}', builder)?,
            Some(b'[') => self.collection(Form::List, b']', builder)?,
            Some(b'"') => self.string(builder)?,
            _ => self.literal(builder)?,
        };
        Ok(builder.finish(index)?)
    }

    fn collection(&mut self, form: Form, closer: u8, builder: &mut Builder<'_, '_>) -> Result<usize, Failure> {
        builder.open(form, self.cursor)?;
        self.advance(1, 1);
        let mut is_closed = self.take(closer);
        while !is_closed {
            if form == Form::Map {
                if self.peek() != Some(b'"') {
                    return Err(self.expected("a key in double quotes"));
                }
                self.string(builder)?;
                if !self.take(b':') {
                    return Err(self.expected("a colon"));
                }
            }
            if self.skips_managed_fields && form == Form::Map && builder.is_at_managed_fields() && self.skip_value() {
                builder.scalar(Form::Null, "", self.cursor)?;
            } else {
                self.value(builder)?;
            }
            is_closed = !self.take(b',');
            if is_closed && !self.take(closer) {
                return Err(self.expected("a comma or a closing bracket"));
            }
        }
        Ok(builder.close(false)?)
    }

    fn string(&mut self, builder: &mut Builder<'_, '_>) -> Result<usize, Failure> {
        let (mut length, mut has_escapes) = (1, false);
        loop {
            length = self.find(length, |byte| matches!(byte, b'"' | b'\\' | b'\n'));
            match self.text.as_bytes().get(self.at + length) {
                Some(b'"') => break,
                Some(b'\\') => (length, has_escapes) = (length + 2, true),
                _ => return Err(self.expected("a closing quote for this string")),
            }
        }
        let quoted = &self.text[self.at..=self.at + length];
        let index = if has_escapes {
            let text: String =
                serde_json::from_str(quoted).map_err(|_| self.expected("valid escapes in this string"))?;
            builder.scalar(Form::Quoted, &text, self.cursor)?
        } else {
            builder.scalar(Form::Quoted, &quoted[1..length], self.cursor)?
        };
        self.advance(length + 1, if quoted.is_ascii() { length + 1 } else { quoted.chars().count() });
        Ok(index)
    }

    fn literal(&mut self, builder: &mut Builder<'_, '_>) -> Result<usize, Failure> {
        let length = self.find(0, |byte| !byte.is_ascii_alphanumeric() && !matches!(byte, b'+' | b'-' | b'.'));
        let text = &self.text[self.at..self.at + length];
        let form = match text {
            "null" => Form::Null,
            "true" | "false" => Form::Plain,
            _ if text.parse::<f64>().is_ok() => Form::Plain,
            _ => return Err(self.expected("a value")),
        };
        let index = builder.scalar(form, text, self.cursor)?;
        self.advance(length, length);
        Ok(index)
    }

    /// Skips white space, and returns the byte after it.
    fn peek(&mut self) -> Option<u8> {
        loop {
            let spaces = self.find(0, |byte| !matches!(byte, b' ' | b'\t' | b'\r'));
            self.advance(spaces, spaces);
            let byte = *self.text.as_bytes().get(self.at)?;
            if byte != b'\n' {
                return Some(byte);
            }
            self.at += 1;
            self.cursor = Position { line: self.cursor.line.saturating_add(1), column: 1 };
        }
    }

    fn take(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.advance(is_next.into(), is_next.into());
        is_next
    }

    fn advance(&mut self, bytes: usize, characters: usize) {
        self.at += bytes;
        self.cursor.column = self.cursor.column.saturating_add(characters as u32);
    }

    /// How far ahead, but no nearer than `from`, the first byte that `stops` or else the end of the source is.
    #[inline]
    fn find(&mut self, mut from: usize, stops: impl Fn(u8) -> bool) -> usize {
        loop {
            let unseen = self.text.as_bytes().get(self.at + from..).unwrap_or_default();
            if let Some(distance) = unseen.iter().position(|byte| stops(*byte)) {
                return from + distance;
            }
            from += unseen.len();
            if !self.read_more() {
                return from;
            }
        }
    }

    #[cold]
    fn read_more(&mut self) -> bool {
        let Some(chunk) = self.rest.next() else { return false };
        if self.at > 0 {
            (self.text, self.at) = (Cow::Owned(self.text[self.at..].to_owned()), 0);
        }
        self.text.to_mut().push_str(&chunk);
        true
    }

    fn expected(&self, what: &str) -> Failure {
        let remedy = "check the commas, quotes and brackets, and that the file was not cut short";
        Failure::Syntax(InputError::new(format!("not valid JSON: expected {what}"), remedy).at(self.cursor))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_object_s_own_managed_fields_are_skipped() {
        let json = r#"{"metadata": {"managedFields": [{"k:{\"a\":\"]\"}": {}}], "labels": {"managedFields": "kept"}},
            "data": {"managedFields": "kept"}}"#;
        let read = parse_object(json.as_bytes(), |object| object.to_json()).unwrap();
        assert!(read["metadata"]["managedFields"].is_null());
        assert_eq!([&read["metadata"]["labels"]["managedFields"], &read["data"]["managedFields"]], ["kept"; 2]);
        assert!(parse_object(br#"{"metadata": {"managedFields": [{]}}"#, |_| Ok(())).is_err());
    }
}
