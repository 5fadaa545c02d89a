//! Decodes a source to UTF-8 piece by piece, within the size limits.

use std::cell::Cell;
use std::io::Read;
use std::rc::Rc;

use encoding_rs::{Decoder, UTF_8, UTF_16BE, UTF_16LE};

use crate::error::{InputError, Result};
use crate::limits;

const CHUNK_BYTES: usize = 64 << 10;
/// A source up to this size is parsed in place, which is faster, and its errors can quote their line.
const HEAD_BYTES: usize = 16 << 20;

/// Yields the text in chunks. It ends early on a failure, which [`Text::failure`] then returns.
pub(super) struct Text<R> {
    source: R,
    decoder: Option<Decoder>,
    total_bytes: u64,
    unclaimed_bytes: Rc<Cell<usize>>,
    finished: bool,
    failure: Option<InputError>,
}

impl<R: Read> Text<R> {
    pub fn new(source: R) -> Self {
        Self { source, decoder: None, total_bytes: 0, unclaimed_bytes: Rc::default(), finished: false, failure: None }
    }

    pub fn head(&mut self) -> Result<String> {
        let mut head = String::new();
        while head.len() < HEAD_BYTES
            && let Some(chunk) = self.next()
        {
            head += &chunk;
        }
        self.failure().map_or(Ok(head), Err)
    }

    /// Counts the bytes read since an object last ended. Whoever sees one end resets it.
    pub fn unclaimed_bytes(&self) -> Rc<Cell<usize>> {
        self.unclaimed_bytes.clone()
    }

    pub fn is_finished(&self) -> bool {
        self.finished
    }

    pub fn failure(&mut self) -> Option<InputError> {
        self.failure.take()
    }

    fn read_chunk(&mut self) -> Result<String> {
        let mut bytes = Vec::with_capacity(CHUNK_BYTES);
        (&mut self.source).take(CHUNK_BYTES as u64).read_to_end(&mut bytes).map_err(super::unreadable)?;
        self.finished = bytes.len() < CHUNK_BYTES;
        self.total_bytes += bytes.len() as u64;
        super::check_size(self.total_bytes)?;

        let decoder = self.decoder.get_or_insert_with(|| decoder_for(&bytes));
        let mut chunk = String::with_capacity(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
        // Bytes of a legacy code page become U+FFFD. They can only be in comments and free text, which are not used.
        let _ = decoder.decode_to_string(&bytes, &mut chunk, self.finished);
        if chunk.contains('\0') {
            let remedy = "give YAML or JSON in UTF-8 or UTF-16; unpack it first if it is compressed";
            return Err(InputError::new("the input is not text", remedy));
        }
        self.unclaimed_bytes.update(|unclaimed| unclaimed + chunk.len());
        if self.unclaimed_bytes.get() > limits::OBJECT_BYTES {
            let message = format!("one object is larger than the limit of {} MiB", limits::OBJECT_BYTES >> 20);
            return Err(InputError::new(message, "separate objects with ---, or make them the items of a List"));
        }
        // Files that were joined with `cat` have byte order marks in the middle.
        Ok(if chunk.contains('\u{feff}') { chunk.replace('\u{feff}', "") } else { chunk })
    }
}

/// Decodes a whole source that need not be made of objects.
pub(crate) fn decode(bytes: &[u8]) -> Result<String> {
    let mut text = Text::new(bytes);
    let unclaimed = text.unclaimed_bytes();
    let whole = text.by_ref().inspect(|_| unclaimed.set(0)).collect();
    text.failure().map_or(Ok(whole), Err)
}

/// A byte order mark overrides the guess. Without one, UTF-16 shows in the zero byte of the first character.
fn decoder_for(start: &[u8]) -> Decoder {
    match start {
        [0, 1..=0x7f, ..] => UTF_16BE,
        [1..=0x7f, 0, ..] => UTF_16LE,
        _ => UTF_8,
    }
    .new_decoder()
}

impl<R: Read> Iterator for Text<R> {
    type Item = String;

    fn next(&mut self) -> Option<String> {
        if self.finished {
            return None;
        }
        self.read_chunk().map_err(|error| (self.finished, self.failure) = (true, Some(error))).ok()
    }
}
