//! `/metrics`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use http::StatusCode;
use http::request::Parts;
use tenon_control::Control;
use tenon_control::protocol::WriteError;

use crate::observers::Observers;
use crate::serve::{Response, not_found, respond, whole};
use crate::write::Written;

pub(crate) async fn answer(observers: Observers, request: Parts) -> Response {
    if request.uri.path() != "/metrics" {
        return not_found();
    }
    let leading = observers.health.is_leading();
    let synced = observers.window.look(Control::is_synced).await == Some(true);
    let text = observers.metrics.figures().exposition(leading, synced);
    respond(StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", whole(text))
}

#[derive(Default)]
pub(crate) struct Metrics(Mutex<Figures>);

#[derive(Default)]
struct Figures {
    plans: u64,
    planning_time: Duration,
    writes: BTreeMap<&'static str, u64>,
}

impl Metrics {
    fn figures(&self) -> MutexGuard<'_, Figures> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn record_plan(&self, took: Duration) {
        let mut figures = self.figures();
        figures.plans += 1;
        figures.planning_time += took;
    }

    pub fn record_write(&self, written: &Written) {
        let result = match written {
            Ok(_) => "ok",
            Err(WriteError::NotFound) => "not_found",
            Err(WriteError::AlreadyExists | WriteError::Conflict) => "conflict",
            Err(WriteError::Refused(_)) => "refused",
            Err(WriteError::Throttled(_)) => "throttled",
            Err(WriteError::Unknown(_)) => "unknown",
        };
        *self.figures().writes.entry(result).or_default() += 1;
    }
}

impl Figures {
    /// In Prometheus's text format.
    fn exposition(&self, leading: bool, synced: bool) -> String {
        let mut text = String::new();
        let mut family = |name: &str, kind: &str, help: &str, samples: &[String]| {
            let samples: String = samples.iter().map(|sample| format!("{name}{sample}\n")).collect();
            // Writing to a String cannot fail.
            let _ = write!(text, "# HELP {name} {help}\n# TYPE {name} {kind}\n{samples}");
        };
        let flag = |on: bool| [format!(" {}", u8::from(on))];
        let version = format!("{{version=\"{}\"}} 1", env!("CARGO_PKG_VERSION"));
        family("karpenter_build_info", "gauge", "The running version.", &[version]);
        family("karpenter_cluster_state_synced", "gauge", "Whether every kind has been listed.", &flag(synced));
        family("tenon_leader", "gauge", "Whether this replica acts.", &flag(leading));
        let plans = [format!("_sum {}", self.planning_time.as_secs_f64()), format!("_count {}", self.plans)];
        family("tenon_plan_duration_seconds", "summary", "Time spent in the planner.", &plans);
        let writes: Vec<_> = self.writes.iter().map(|(result, n)| format!("{{result=\"{result}\"}} {n}")).collect();
        family("tenon_writes_total", "counter", "Writes to the API server, events aside.", &writes);
        text
    }
}
