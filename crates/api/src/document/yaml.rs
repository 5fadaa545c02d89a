use granit_parser::{BorrowedInput, ErrorKind, Event, Marker, Options, Parser, ScalarStyle, ScanError, Tag};
use rustc_hash::FxHashMap;

use super::tree::{Builder, Form, Tree, too_deep};
use crate::error::{InputError, Position, Result};
use crate::limits;

pub(super) fn parse_whole(text: &str, builder: &mut Builder<'_, '_>) -> Result<()> {
    parse(Parser::new_from_str_with_options(text, options()), builder)
}

pub(super) fn parse_stream(
    head: &str,
    rest: impl Iterator<Item = String>,
    builder: &mut Builder<'_, '_>,
) -> Result<()> {
    let chars = head.chars().chain(rest.flat_map(|chunk| chunk.chars().collect::<Vec<_>>()));
    parse(Parser::new_from_iter_with_options(chars, options()), builder)
}

fn options() -> Options {
    granit_parser::options! { emit_comments: false }
}

fn parse<'t>(parser: Parser<'t, impl BorrowedInput<'t>>, builder: &mut Builder<'_, '_>) -> Result<()> {
    let mut anchors = Anchors::default();
    // The anchor of each open map and list; zero is none.
    let mut open = Vec::new();
    let mut has_merge_keys = false;
    for event in parser {
        let (event, span) = event.map_err(|error| syntax_error(&error))?;
        let position = position_of(&span.start);
        let (index, anchor) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                has_merge_keys |= text == "<<";
                (builder.scalar(form_of(&text, style, tag.as_deref()), &text, position)?, anchor)
            }
            Event::MappingStart(_, anchor, _) | Event::SequenceStart(_, anchor, _) => {
                open.push(anchor);
                builder
                    .open(if matches!(event, Event::MappingStart(..)) { Form::Map } else { Form::List }, position)?;
                continue;
            }
            Event::MappingEnd | Event::SequenceEnd => (builder.close(has_merge_keys)?, open.pop().unwrap_or_default()),
            Event::Alias(anchor) => {
                let anchored = anchors.expand(anchor, span.start.index()).map_err(|error| error.at(position))?;
                (builder.copy(anchored, position)?, 0)
            }
            Event::DocumentEnd => {
                anchors.forget();
                continue;
            }
            _ => continue,
        };
        if anchor != 0 {
            anchors.define(anchor, builder.tree.copy_of(index)).map_err(|error| error.at(position))?;
        }
        builder.finish(index)?;
    }
    Ok(())
}

fn form_of(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Form {
    match text {
        _ if style != ScalarStyle::Plain || tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str")) => Form::Quoted,
        "" | "~" | "null" | "Null" | "NULL" => Form::Null,
        _ => Form::Plain,
    }
}

fn position_of(marker: &Marker) -> Position {
    Position { line: marker.line() as u32, column: marker.col() as u32 + 1 }
}

fn syntax_error(error: &ScanError) -> InputError {
    if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) {
        return too_deep().at(position_of(error.marker()));
    }
    let remedy = "check the indentation (spaces, not tabs), quotes and brackets here and just above; \
                  render a Helm chart with `helm template` first";
    InputError::new(format!("not valid YAML or JSON: {}", error.info()), remedy).at(position_of(error.marker()))
}

/// The anchored values of the current document, and the account that keeps aliases from multiplying.
#[derive(Default)]
struct Anchors {
    values: FxHashMap<usize, Tree>,
    held_bytes: usize,
    expanded_bytes: usize,
}

impl Anchors {
    fn define(&mut self, anchor: usize, value: Tree) -> Result<()> {
        self.held_bytes += value.bytes() + size_of::<Tree>();
        self.values.insert(anchor, value);
        if self.held_bytes > limits::ALIAS_BYTES { Err(Self::past_limit()) } else { Ok(()) }
    }

    fn expand(&mut self, anchor: usize, chars_read: usize) -> Result<&Tree> {
        let recursive = || InputError::new("an alias stands inside the value that it names", "remove the alias");
        let value = self.values.get(&anchor).ok_or_else(recursive)?;
        self.expanded_bytes += value.bytes();
        let allowed = limits::ALIAS_BYTES + limits::ALIAS_GROWTH * chars_read;
        if self.expanded_bytes > allowed { Err(Self::past_limit()) } else { Ok(value) }
    }

    fn forget(&mut self) {
        (self.values, self.held_bytes) = Default::default();
    }

    fn past_limit() -> InputError {
        let message = format!("anchors and aliases expand past the limit of {} MiB", limits::ALIAS_BYTES >> 20);
        InputError::new(message, "write the values out, or use fewer aliases within anchored values")
    }
}
