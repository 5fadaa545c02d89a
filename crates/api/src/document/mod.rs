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

pub(crate) use json::parse_object;
pub use value::Value;
pub(crate) use value::closest;

use crate::error::{InputError, Result};
use crate::limits;
use text::Text;
use tree::Builder;

/// Takes each object, and the List that it is an item of as far as that has been read.
pub(crate) type Sink<'s> = dyn FnMut(Value<'_>, Option<Value<'_>>) -> Result<()> + 's;

/// Passes every document of a source to `sink`, except that a List or an array is passed item by item.
pub(crate) fn read(name: &str, source: impl Read, sink: &mut Sink<'_>) -> Result<()> {
    let mut text = Text::new(source);
    let head = text.head().map_err(|error| error.in_file(name, ""))?;
    let mut builder = Builder::new(sink, text.unclaimed_bytes());
    let parsed = match (text.is_finished(), json::is_json(&head, text.is_finished())) {
        (_, true) => json::parse(&head, &mut text, &mut builder),
        (true, false) => yaml::parse_whole(&head, &mut builder),
        (false, false) => yaml::parse_stream(&head, &mut text, &mut builder),
    };
    // A failed read looks to the parser like the end of the text, so it explains whatever followed.
    text.failure().map_or(parsed, Err).map_err(|error| error.in_file(name, &head))
}

/// Like [`read`], for a file or, if the path is `-`, standard input.
pub(crate) fn read_path(path: &Path, sink: &mut Sink<'_>) -> Result<()> {
    if path == Path::new("-") {
        return read("standard input", std::io::stdin().lock(), sink);
    }
    let name = path.display().to_string();
    let open = || {
        let file = File::open(path).map_err(unreadable)?;
        check_size(file.metadata().map_err(unreadable)?.len())?;
        Ok(file)
    };
    read(&name, open().map_err(|error: InputError| error.in_file(&name, ""))?, sink)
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
