//! Results go to standard output, and warnings to standard error.

use std::io::{self, BufWriter, Write};

use serde::Serialize;

use crate::failure::Failure;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
    Yaml,
}

impl Format {
    pub fn print(self, value: &impl Serialize, table: impl FnOnce() -> String) -> Result<(), Failure> {
        match self {
            Self::Table => print_text(&table()),
            Self::Json => print_json(value),
            Self::Yaml => print_yaml(value),
        }
    }
}

pub fn print_text(text: &str) -> Result<(), Failure> {
    print(|out| out.write_all(text.as_bytes()))
}

/// JSON must escape the C0 controls only, but terminals obey the C1 controls too.
pub fn print_json_for_terminal(value: &impl Serialize) -> Result<(), Failure> {
    let json =
        serde_json::to_string_pretty(value).map_err(|error| Failure::Failed(format!("cannot write JSON: {error}")))?;
    let escape = |text: String, control: char| text.replace(control, &format!("\\u{:04x}", u32::from(control)));
    print_text(&(('\u{7f}'..='\u{9f}').fold(json, escape) + "\n"))
}

pub fn print_json(value: &impl Serialize) -> Result<(), Failure> {
    print(|out| {
        serde_json::to_writer_pretty(&mut *out, value)?;
        writeln!(out)
    })
}

pub fn print_yaml(value: &impl Serialize) -> Result<(), Failure> {
    let text = serde_saphyr::to_string(value);
    print_text(&text.map_err(|error| Failure::Failed(format!("cannot write YAML: {error}")))?)
}

pub fn warn(warning: &str) {
    // A warning that cannot be shown is no reason to withhold the result.
    let _ = writeln!(io::stderr(), "warning: {warning}");
}

fn print(write: impl FnOnce(&mut BufWriter<io::StdoutLock<'_>>) -> io::Result<()>) -> Result<(), Failure> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        // A reader such as `head` has seen all that it wants.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::Failed(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}
