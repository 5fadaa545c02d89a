use std::cell::Cell;
use std::fmt;
use std::io::{self, Read};
use std::rc::Rc;

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::Value;
use super::tree::{Builder, Form};
use crate::error::{InputError, Position, Result};

/// Whether the source is JSON values one after another, as opposed to YAML that begins with a bracket.
pub(super) fn is_json(head: &str, is_whole: bool) -> bool {
    let mut values = serde_json::Deserializer::from_str(head).into_iter::<IgnoredAny>();
    head.trim_start().starts_with(['{', '['])
        && values.find_map(Result::err).is_none_or(|error| error.is_eof() && !is_whole)
}

pub(super) fn parse(head: &str, rest: impl Iterator<Item = String>, builder: &mut Builder<'_, '_>) -> Result<()> {
    let token = Cell::default();
    let chunks = std::iter::once(head.to_owned()).chain(rest);
    let mut reader = serde_json::Deserializer::from_reader(Tracker::new(chunks, &token));
    let mut feed = Feed { builder, token: &token, failure: None };
    // `end` fails for as long as another value follows.
    while reader.end().is_err() {
        (&mut feed).deserialize(&mut reader).map_err(|error| feed.explain(&error))?;
    }
    Ok(())
}

/// Reads one object that no person wrote, so that errors need no position.
pub(crate) fn parse_object<T>(json: &[u8], mut read: impl FnMut(Value<'_>) -> Result<T>) -> Result<T> {
    let mut object = None;
    let mut sink = |value: Value<'_>, _: Option<Value<'_>>| read(value).map(|read| object = Some(read));
    let mut builder = Builder::new(&mut sink, Rc::default());
    let mut feed = Feed { builder: &mut builder, token: &Cell::default(), failure: None };
    (&mut feed).deserialize(&mut serde_json::Deserializer::from_slice(json)).map_err(|error| feed.explain(&error))?;
    object.ok_or_else(|| InputError::new("the JSON holds no object", "give one object"))
}

/// Serves text a byte at a time, as `serde_json` asks for it, and notes where the latest token began.
struct Tracker<'t, I> {
    chunks: I,
    bytes: std::vec::IntoIter<u8>,
    cursor: Position,
    token: &'t Cell<Position>,
    within: Within,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Within {
    Gap,
    Literal,
    String,
    Escape,
}

impl<'t, I> Tracker<'t, I> {
    fn new(chunks: I, token: &'t Cell<Position>) -> Self {
        Self {
            chunks,
            bytes: Vec::new().into_iter(),
            cursor: Position { line: 1, column: 0 },
            token,
            within: Within::Gap,
        }
    }

    #[inline]
    fn pass(&mut self, byte: u8) {
        let starts_character = byte & 0xc0 != 0x80;
        self.cursor.column = self.cursor.column.saturating_add(starts_character.into());
        self.within = match (self.within, byte) {
            (Within::String, b'"') => Within::Gap,
            (Within::String, b'\\') => Within::Escape,
            (Within::String | Within::Escape, _) => Within::String,
            (_, b'\n') => {
                self.cursor = Position { line: self.cursor.line.saturating_add(1), column: 0 };
                Within::Gap
            }
            (_, ..=b' ' | b',' | b':' | b']' | b'}') => Within::Gap,
            (Within::Literal, _) => Within::Literal,
            (Within::Gap, _) => {
                self.token.set(self.cursor);
                match byte {
                    b'"' => Within::String,
                    b'{' | b'[' => Within::Gap,
                    _ => Within::Literal,
                }
            }
        };
    }
}

impl<I: Iterator<Item = String>> Read for Tracker<'_, I> {
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(slot) = buffer.first_mut() else { return Ok(0) };
        loop {
            if let Some(byte) = self.bytes.next() {
                self.pass(byte);
                *slot = byte;
                return Ok(1);
            }
            let Some(chunk) = self.chunks.next() else { return Ok(0) };
            self.bytes = chunk.into_bytes().into_iter();
        }
    }
}

/// Passes what `serde_json` reads on to the builder.
struct Feed<'f, 'b, 's> {
    builder: &'f mut Builder<'b, 's>,
    token: &'f Cell<Position>,
    /// Kept here because serde's errors carry only text.
    failure: Option<InputError>,
}

impl Feed<'_, '_, '_> {
    fn step<E: de::Error>(&mut self, step: impl FnOnce(&mut Builder<'_, '_>, Position) -> Result<()>) -> Result<(), E> {
        step(self.builder, self.token.get()).map_err(|error| {
            self.failure = Some(error);
            E::custom("")
        })
    }

    fn scalar<E: de::Error>(&mut self, form: Form, text: &str) -> Result<(), E> {
        self.step(|builder, position| builder.scalar(form, text, position).and_then(|index| builder.finish(index)))
    }

    fn close<E: de::Error>(&mut self) -> Result<(), E> {
        self.step(|builder, _| builder.close(false).and_then(|index| builder.finish(index)))
    }

    fn explain(&mut self, error: &serde_json::Error) -> InputError {
        self.failure.take().unwrap_or_else(|| {
            let remedy = "check the commas, quotes and brackets, and that the file was not cut short";
            InputError::new(format!("not valid JSON: {error}"), remedy).at(self.token.get())
        })
    }
}

impl<'de> DeserializeSeed<'de> for &mut Feed<'_, '_, '_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Feed<'_, '_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.scalar(Form::Null, "")
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        self.scalar(Form::Plain, if value { "true" } else { "false" })
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.scalar(Form::Plain, &value.to_string())
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        self.scalar(Form::Plain, &value.to_string())
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        self.scalar(Form::Plain, &value.to_string())
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<(), E> {
        self.scalar(Form::Quoted, value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.step(|builder, position| builder.open(Form::List, position))?;
        while items.next_element_seed(&mut *self)?.is_some() {}
        self.close()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        self.step(|builder, position| builder.open(Form::Map, position))?;
        while entries.next_key_seed(&mut *self)?.is_some() {
            entries.next_value_seed(&mut *self)?;
        }
        self.close()
    }
}
