//! Recorded workloads. The content tells the format, not the file's name.

pub(crate) mod simkube;
mod tasks;

use std::path::Path;

use tenon_model::{SignedDuration, Trace};

use crate::error::{InputError, Result};
use crate::{document, limits};

/// Taints that a trace's pods tolerate: the one on SimKube's nodes, and the usual one on nodes with GPUs.
const KWOK_TAINT: &str = "kwok-provider";
const GPU: &str = "nvidia.com/gpu";
const LONGEST: SignedDuration = SignedDuration::from_hours(100 * 365 * 24);
const FORMATS: &str = "give a SimKube .sktrace file, or a CSV of tasks";

pub(crate) enum Recording {
    SimKube(simkube::Replay),
    Tasks(Trace),
}

/// Each warning with what it is about.
type Warnings = Vec<(&'static str, String)>;

pub(crate) fn read(path: &Path) -> Result<(Recording, Warnings)> {
    let bytes = document::read_bytes(path, limits::TRACE_BYTES)?;
    let (name, mut warnings) = (document::name_of(path), Warnings::new());
    let in_file = |error: InputError| error.in_file(&name, "");
    let claims_simkube = path.extension().is_some_and(|extension| extension == "sktrace");
    let recording = if let Some(error) = foreign(&bytes) {
        return Err(in_file(error));
    } else if simkube::is_message_pack(&bytes) || claims_simkube {
        Recording::SimKube(simkube::read(&bytes, &mut warnings).map_err(in_file)?)
    } else {
        let text =
            document::decode(&bytes).map_err(|_| in_file(InputError::new("not a trace: it is binary", FORMATS)))?;
        Recording::Tasks(tasks::read(&text, &mut warnings).map_err(|error| error.in_file(&name, &text))?)
    };
    Ok((recording, warnings))
}

fn foreign(bytes: &[u8]) -> Option<InputError> {
    let (what, remedy) = match bytes {
        [] => ("empty", FORMATS),
        [0x1f, 0x8b, ..] => ("compressed with gzip", "unpack it first"),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => ("compressed with zstd", "unpack it first"),
        [b'P', b'K', 3, 4, ..] => ("a zip archive or a spreadsheet's workbook", "unpack it, or save the sheet as CSV"),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => ("a spreadsheet's workbook", "save the sheet as CSV"),
        [0x89, b'P', b'N', b'G', ..] => ("a picture", FORMATS),
        _ if ["{", "[", "---", "apiVersion:"]
            .iter()
            .any(|own| bytes.trim_ascii_start().starts_with(own.as_bytes())) =>
        {
            ("JSON or YAML", "give manifests with -f; --trace takes a SimKube .sktrace file or a CSV of tasks")
        }
        _ => return None,
    };
    Some(InputError::new(format!("not a trace: the file is {what}"), remedy))
}
