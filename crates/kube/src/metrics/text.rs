//! Prometheus's text format, written in chunks.
//!
//! prometheus-client has no summaries, and builds the whole answer in memory: tens of megabytes on a large cluster.

use std::fmt::Write;

use bytes::Bytes;

const CHUNK: usize = 64 << 10;

pub(crate) type Label<'a> = (&'a str, &'a str);

/// An answer to a scrape. A family's samples must all follow its heading.
pub(crate) struct Text<'a> {
    chunk: String,
    family: String,
    /// Returns whether anyone is still reading. `None` once nobody is.
    send: Option<&'a mut dyn FnMut(Bytes) -> bool>,
}

impl<'a> Text<'a> {
    pub fn new(send: &'a mut dyn FnMut(Bytes) -> bool) -> Self {
        Self { chunk: String::new(), family: String::new(), send: Some(send) }
    }

    /// Begins a family. `kind` is its `TYPE`.
    pub fn family(&mut self, name: &str, kind: &str, help: &str) -> &mut Self {
        name.clone_into(&mut self.family);
        // Writing to a String cannot fail.
        let _ = write!(self.chunk, "# HELP {name} {help}\n# TYPE {name} {kind}\n");
        self
    }

    pub fn gauge(&mut self, name: &str, help: &str) -> &mut Self {
        self.family(name, "gauge", help)
    }

    pub fn counter(&mut self, name: &str, help: &str) -> &mut Self {
        self.family(name, "counter", help)
    }

    pub fn sample(&mut self, labels: &[Label], value: f64) {
        self.part("", labels, &[], value);
    }

    /// A sample with more labels, whose name may have a suffix such as `_sum`.
    pub fn part(&mut self, suffix: &str, labels: &[Label], more: &[Label], value: f64) {
        if self.send.is_none() {
            return;
        }
        self.chunk.extend([&self.family, suffix]);
        let mut separator = "{";
        for (name, value) in labels.iter().chain(more) {
            self.chunk.extend([separator, name, "=\""]);
            push_escaped(&mut self.chunk, value);
            separator = "\",";
        }
        self.chunk.push_str(if separator == "{" { " " } else { "\"} " });
        let _ = writeln!(self.chunk, "{value}");
        if self.chunk.len() >= CHUNK {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        let chunk = Bytes::copy_from_slice(self.chunk.as_bytes());
        self.chunk.clear();
        self.send.take_if(|send| !send(chunk));
    }
}

fn push_escaped(text: &mut String, value: &str) {
    match value.bytes().any(|byte| matches!(byte, b'\\' | b'"' | b'\n')) {
        true => text.push_str(&value.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n")),
        false => text.push_str(value),
    }
}

/// A Kubernetes label's key, or a part of it, as the name of a Prometheus label.
pub(crate) fn label_name(key: &str) -> String {
    key.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_").to_lowercase()
}

#[cfg(test)]
pub(super) fn written(write: impl FnOnce(&mut Text)) -> String {
    let mut all = Vec::new();
    let mut keep = |chunk: Bytes| {
        all.extend(chunk);
        true
    };
    let mut text = Text::new(&mut keep);
    write(&mut text);
    text.flush();
    String::from_utf8(all).unwrap()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_value_cannot_end_its_quotes_or_its_line() {
        let text = written(|text| text.gauge("g", "Help.").sample(&[("a", "x\"} 1\nfake{b=\"\\"), ("c", "")], 2.5));
        assert_eq!(text.lines().skip(2).collect::<Vec<_>>(), [r#"g{a="x\"} 1\nfake{b=\"\\",c=""} 2.5"#]);
    }

    #[test]
    fn a_long_answer_goes_out_in_chunks_until_the_reader_leaves() {
        let mut sizes = Vec::new();
        let mut send = |chunk: Bytes| {
            sizes.push(chunk.len() / CHUNK);
            sizes.len() < 3
        };
        let mut text = Text::new(&mut send);
        text.gauge("g", "Help.");
        (0..CHUNK).for_each(|_| text.sample(&[("name", "value")], 1.0));
        assert_eq!(sizes, [1, 1, 1]);
    }
}
