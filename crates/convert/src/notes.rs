//! Warnings, each said once for all the objects that it is about.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

pub const SHOWN: usize = 10;

#[derive(Default)]
pub struct Notes {
    pub for_planning: bool,
    subjects: BTreeMap<String, BTreeSet<String>>,
}

impl Notes {
    pub fn add(&mut self, subject: &str, note: impl Into<String>) {
        self.subjects.entry(note.into()).or_default().insert(subject.into());
    }

    /// For what has no bearing on a plan or a simulation.
    pub fn add_for_cluster(&mut self, subject: &str, note: impl Into<String>) {
        if !self.for_planning {
            self.add(subject, note);
        }
    }

    pub fn into_warnings(self) -> Vec<String> {
        let lines = self.subjects.iter().map(|(note, subjects)| format!("{}: {note}", some_of(subjects, SHOWN)));
        BTreeSet::from_iter(lines).into_iter().collect()
    }
}

pub fn some_of(subjects: &BTreeSet<String>, most: usize) -> String {
    let shown = subjects.iter().take(most).map(String::as_str).collect::<Vec<_>>().join(", ");
    match subjects.len().saturating_sub(most) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// Such as `Provisioner default`.
pub fn subject(object: &Json) -> String {
    let [kind, name] = [&object["kind"], &object["metadata"]["name"]].map(|text| text.as_str().unwrap_or_default());
    format!("{} {}", kind.escape_debug(), name.escape_debug())
}
