//! One JSON object per line, with the fields that Karpenter's log pipelines expect.

use std::fmt;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};

use serde_json::{Map, Value};
use tenon_kube::{COMMIT, LOG_DETAILS};
use tenon_model::Timestamp;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

pub type Sink = Box<dyn Write + Send>;

/// Opens `stdout`, `stderr` or a file to append to.
pub fn open(path: &str) -> io::Result<Sink> {
    Ok(match path {
        "stdout" => Box::new(io::stdout()),
        "stderr" => Box::new(io::stderr()),
        file => Box::new(OpenOptions::new().create(true).append(true).open(file)?),
    })
}

/// Libraries stay silent: Tenon reports their failures itself, and their debug output can quote whole objects.
pub fn start(level: Level, sinks: Vec<Sink>) {
    tracing_subscriber::registry()
        .with(Targets::new().with_target("tenon", level))
        .with(Lines { sinks: Mutex::new(sinks), names_callers: level == Level::DEBUG })
        .init();
}

struct Lines {
    sinks: Mutex<Vec<Sink>>,
    names_callers: bool,
}

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        fields.0.insert("commit".into(), COMMIT.into());
        if let Some((file, line)) = event.metadata().file().zip(event.metadata().line()).filter(|_| self.names_callers)
        {
            fields.0.insert("caller".into(), format!("{file}:{line}").into());
        }
        let (level, time) = (event.metadata().level(), Timestamp::now());
        let message = fields.0.remove("message").unwrap_or_default();
        let rest: String = fields.0.into_iter().map(|(key, value)| format!(",{}:{value}", Value::from(key))).collect();
        let head = format!(r#""level":"{level}","time":"{time:.3}","logger":"controller","message":{message}"#);
        let line = format!("{{{head}{rest}}}\n");
        for sink in self.sinks.lock().unwrap_or_else(PoisonError::into_inner).iter_mut() {
            // A full disk or a closed pipe must not stop the autoscaler.
            let _ = sink.write_all(line.as_bytes());
        }
    }
}

#[derive(Default)]
struct Fields(Map<String, Value>);

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        if field.name() == LOG_DETAILS {
            self.0.extend(serde_json::from_str::<Map<_, _>>(value).unwrap_or_default());
        } else {
            self.0.insert(field.name().into(), value.into());
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.0.insert(field.name().into(), format!("{value:?}").into());
    }
}
