//! Turns YAML and JSON into a stream of objects, each read through a [`Value`].
//!
//! Only one object is held at a time. The items of a List are handed over as they end, so a dump of a whole cluster,
//! which is a single document, takes no more memory than its largest item.

mod json;
mod scalar;
mod text;
mod tree;
mod value;
mod yaml;

use std::fs::File;
use std::io::Read;
use std::path::Path;

pub use json::parse_object;
pub(crate) use json::parse_object_in;
pub(crate) use tree::Tree;
pub use value::Value;
pub(crate) use value::closest;

use crate::error::{InputError, Result};
use crate::limits;
use json::Failure;
use text::Text;
pub(crate) use text::decode;
use tree::Builder;

/// Takes each object, and the List that it is an item of as far as that has been read.
pub(crate) type Sink<'s> = dyn FnMut(Value<'_>, Option<Value<'_>>) -> Result<()> + 's;

/// Passes every document of a source to `sink`, except that a List or an array is passed item by item.
pub(crate) fn read(name: &str, source: impl Read, sink: &mut Sink<'_>) -> Result<()> {
    let mut text = Text::new(source);
    let head = text.head().map_err(|error| error.in_file(name, ""))?;
    let mut builder = Builder::new(sink, text.unclaimed_bytes());
    let parsed = parse(&head, &mut text, &mut builder);
    // A failed read looks to the parser like the end of the text, so it explains whatever followed.
    text.failure().map_or(parsed, Err).map_err(|error| error.in_file(name, &head))
}

/// YAML can begin with a bracket too, which only shows when it fails to parse as JSON.
fn parse(head: &str, text: &mut Text<impl Read>, builder: &mut Builder<'_, '_>) -> Result<()> {
    let is_whole = text.is_finished();
    if !head.trim_start().starts_with(['{', '[']) {
        return if is_whole { yaml::parse_whole(head, builder) } else { yaml::parse_stream(head, text, builder) };
    }
    match json::parse(head, text, builder) {
        Err(Failure::Syntax(as_json)) if is_whole => {
            builder.start_over();
            // The parser that got further had the right idea of the format.
            yaml::parse_whole(head, builder).map_err(|as_yaml| {
                let yaml_got_further = as_yaml.position() > as_json.position() || builder.has_gone_further();
                if yaml_got_further { as_yaml } else { as_json }
            })
        }
        Err(Failure::Syntax(error) | Failure::Other(error)) => Err(error),
        Ok(()) => Ok(()),
    }
}

/// Like [`read`], for a file or, if the path is `-`, standard input.
pub(crate) fn read_path(path: &Path, sink: &mut Sink<'_>) -> Result<()> {
    let name = name_of(path);
    if path == Path::new("-") {
        return read(&name, std::io::stdin().lock(), sink);
    }
    let open = || {
        let file = File::open(path).map_err(unreadable)?;
        check_size(file.metadata().map_err(unreadable)?.len())?;
        Ok(file)
    };
    read(&name, open().map_err(|error: InputError| error.in_file(&name, ""))?, sink)
}

/// All of a file or, if the path is `-`, of standard input.
pub(crate) fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut read = |source: &mut dyn Read| source.take(limit + 1).read_to_end(&mut bytes);
    let length = if path == Path::new("-") {
        read(&mut std::io::stdin())
    } else {
        File::open(path).and_then(|mut file| read(&mut file))
    };
    let error = match length {
        Ok(length) if length as u64 <= limit => return Ok(bytes),
        Ok(_) => InputError::new(format!("the input is larger than the limit of {} MiB", limit >> 20), "split it up"),
        Err(error) => unreadable(error),
    };
    Err(error.in_file(&name_of(path), ""))
}

pub(crate) fn name_of(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { path.display().to_string() }
}

pub(crate) fn unreadable(error: std::io::Error) -> InputError {
    InputError::new(format!("cannot read the input: {error}"), "check the path and its permissions")
}

fn check_size(bytes: u64) -> Result<()> {
    if bytes <= limits::SOURCE_BYTES {
        return Ok(());
    }
    let message = format!("the input is larger than the limit of {} GiB", limits::SOURCE_BYTES >> 30);
    Err(InputError::new(message, "leave out the kinds that have no bearing on scheduling"))
}
