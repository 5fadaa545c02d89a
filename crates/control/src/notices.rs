//! Builds notices, and keeps them from repeating.

use std::collections::BTreeMap;

use tenon_model::{Kind, Meta, Name, SignedDuration, Timestamp};

use crate::Control;
use crate::agenda::after;
use crate::protocol::{Effect, Notice, Severity, Target};

pub const REPEAT_AFTER: SignedDuration = SignedDuration::from_mins(2);

impl Target {
    pub(crate) fn of(kind: Kind, meta: &Meta) -> Self {
        Self { kind, key: meta.key(), uid: meta.uid.clone() }
    }
}

impl Notice {
    pub fn new(severity: Severity, message: impl Into<String>) -> Self {
        Self { severity, message: message.into(), object: None, event: None, fields: Vec::new() }
    }

    pub fn about(self, kind: Kind, meta: &Meta) -> Self {
        Self { object: Some(Target::of(kind, meta)), ..self }
    }

    pub fn event(self, reason: &'static str) -> Self {
        Self { event: Some(reason), ..self }
    }

    pub(crate) fn field(mut self, name: &'static str, value: impl ToString) -> Self {
        self.fields.push((name, value.to_string()));
        self
    }
}

/// What was said lately, by the object's UID and the event's reason or the log line's message.
#[derive(Default)]
pub struct Said {
    until: BTreeMap<(Name, Name), Timestamp>,
    kept_by_last_sweep: usize,
}

impl Said {
    fn admit(&mut self, notice: &Notice, now: Timestamp, quiet: SignedDuration) -> bool {
        let uid = notice.object.as_ref().map(|object| object.uid.clone()).unwrap_or_default();
        let key = (uid, notice.event.unwrap_or(&notice.message).into());
        if self.until.get(&key).is_some_and(|until| now < *until) {
            return false;
        }
        if self.until.len() > 2 * self.kept_by_last_sweep {
            self.until.retain(|_, until| now < *until);
            self.kept_by_last_sweep = self.until.len();
        }
        self.until.insert(key, after(now, quiet));
        true
    }
}

impl Control {
    pub(crate) fn say(&mut self, mut notice: Notice) {
        if let Some(controller) = self.speaker() {
            notice = notice.field("controller", controller);
        }
        self.outbox.push(Effect::Notice(notice));
    }

    /// For what a task finds again each time it runs.
    pub(crate) fn say_once(&mut self, notice: Notice) {
        self.say_once_in(REPEAT_AFTER, notice);
    }

    pub(crate) fn say_once_in(&mut self, quiet: SignedDuration, notice: Notice) {
        if self.said.admit(&notice, self.now, quiet) {
            self.say(notice);
        }
    }
}
