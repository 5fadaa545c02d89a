//! Lets objects of other APIs stand in for those that Tenon reads.

use std::path::PathBuf;

use super::reader::Reader;
use super::{Foreign, Manifests, Reading};
use crate::document::parse_object;
use crate::error::Result;

/// Sees every object first, and in the end gives others in place of those that it took.
pub trait Convert {
    /// Says whether it took the object. A document that names no kind comes with an empty one.
    fn offer(&mut self, found: Foreign<'_>) -> Result<bool>;

    /// The objects, and what the user must be told about them.
    fn converted(&mut self) -> Result<(Vec<serde_json::Value>, Vec<String>)>;
}

impl Reader<'_> {
    pub fn offer_to_converter(&mut self, found: Foreign<'_>) -> Result<bool> {
        self.converter.as_mut().map_or(Ok(false), |converter| converter.offer(found))
    }

    /// Returns the converter's warnings.
    pub fn add_converted(&mut self) -> Result<Vec<String>> {
        let Some(converter) = self.converter.take() else { return Ok(Vec::new()) };
        let (objects, warnings) = converter.converted()?;
        for object in objects {
            parse_object(object.to_string().as_bytes(), |object| self.add(object, None, None))?;
        }
        Ok(warnings)
    }
}

/// Shows each object in files, folders or standard input to `visit`, decodes none, and returns the warnings.
/// A document without a kind is an error unless `visit` returns true for it.
pub fn read_objects(sources: &[PathBuf], visit: impl FnMut(Foreign<'_>) -> Result<bool>) -> Result<Vec<String>> {
    let mut visitor = Visitor(visit);
    let reading = Reading { sources, converter: Some(&mut visitor), ..Reading::default() };
    Ok(Manifests::read_from(reading, |_| Ok(false))?.warnings)
}

struct Visitor<F>(F);

impl<F: FnMut(Foreign<'_>) -> Result<bool>> Convert for Visitor<F> {
    fn offer(&mut self, found: Foreign<'_>) -> Result<bool> {
        Ok((self.0)(found)? || !found.kind.is_empty())
    }

    fn converted(&mut self) -> Result<(Vec<serde_json::Value>, Vec<String>)> {
        Ok(Default::default())
    }
}
