//! `/metrics`: Karpenter's families under their own names, and Tenon's.
//!
//! What has happened is counted in a [`Registry`]. What is the case is never stored: each scrape takes a census, and
//! streams its gauges from that, so an object's series vanish with it.

mod conditions;
mod facts;
mod fleet;
mod machines;
mod operations;
mod process;
mod registry;
mod requests;
mod scrape;
mod shadow;
mod text;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tenon_control::Control;
use tenon_control::protocol::{Effect, Input, OpId, WriteError};
use tenon_model::Timestamp;
use tokio::sync::Semaphore;

use crate::Options;
use crate::write::Written;
use operations::Operations;
use registry::Family;
pub(crate) use registry::Registry;
pub(crate) use requests::Counted;
pub(crate) use scrape::answer;

/// The commit that was built, if the build was told.
pub const COMMIT: &str = match option_env!("TENON_COMMIT") {
    Some(commit) => commit,
    None => "unknown",
};

/// Karpenter's buckets for durations, in seconds.
const DURATIONS: [f64; 45] = [
    0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.25, 1.5,
    1.75, 2.0, 2.5, 3.0, 3.5, 4.0, 4.5, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 15.0, 20.0, 25.0, 30.0, 40.0, 50.0, 60.0, 120.0,
    150.0, 300.0, 450.0, 600.0,
];
/// Each holds a census, which is about 10 bytes for each pod and keeps the objects in it alive.
const MAX_SCRAPES: usize = 4;
/// The lower bound takes time to find, so plans do without it once nobody has scraped for this long.
const AUDIENCE_KEPT_FOR: Duration = Duration::from_mins(10);

const WRITES: Family = Family::counter("tenon_writes_total", "Writes to the API server, events aside.");

pub(crate) struct Metrics {
    registry: Arc<Registry>,
    context: Context,
    progress: Mutex<Progress>,
    scrapes: Arc<Semaphore>,
}

/// What stays the same for the life of the process.
struct Context {
    provider: &'static str,
    /// The Kubernetes label that names an object's node class, and the Prometheus label for it.
    class_key: String,
    class_label: String,
    lease: Option<String>,
}

#[derive(Default)]
struct Progress {
    operations: Operations,
    /// `None` unless this replica acts.
    lists: Option<Lists>,
    last_scrape: Option<Instant>,
}

#[derive(Clone, Copy)]
enum Lists {
    Current,
    ListingSince(Instant),
}

impl Metrics {
    /// `registry` is the one that counts the connection's requests.
    pub fn new(registry: Arc<Registry>, options: &Options) -> Self {
        let provider = match options.class.group() {
            "karpenter.k8s.aws" => "aws",
            "karpenter.azure.com" => "azure",
            _ => "kwok",
        };
        let class_key = format!("{}/{}", options.class.group(), options.class.kind().to_lowercase());
        let lease = options.election.as_ref().map(|election| election.name.clone());
        let context = Context { provider, class_label: text::label_name(&class_key), class_key, lease };
        Self { registry, context, progress: Mutex::default(), scrapes: Arc::new(Semaphore::new(MAX_SCRAPES)) }
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes in what the controllers have to report. Only a replica that acts reports on the cluster, so that a sum
    /// over all that are scraped counts nothing twice.
    pub fn record_turn(&self, control: &mut Control) {
        if !control.is_acting() {
            return;
        }
        control.take_facts().into_iter().for_each(|fact| facts::record(&self.registry, &self.context, fact));
        let lists = &mut self.progress().lists;
        if lists.is_none() {
            facts::start(&self.registry);
        }
        *lists = Some(match *lists {
            _ if control.is_current() => Lists::Current,
            Some(listing @ Lists::ListingSince(_)) => listing,
            Some(Lists::Current) | None => Lists::ListingSince(Instant::now()),
        });
    }

    /// Also has a plan come with its lower bound, if anyone will read that.
    pub fn record_effect(&self, op: OpId, effect: &mut Effect) {
        let mut progress = self.progress();
        if let Effect::Solve(problem, _) = effect
            && progress.last_scrape.is_some_and(|at| at.elapsed() < AUDIENCE_KEPT_FOR)
        {
            problem.options.skip_bound = false;
        }
        progress.operations.begin(op, effect);
    }

    pub fn record_input(&self, input: &Input) {
        if let Input::Done(op, outcome) = input {
            self.progress().operations.finish(*op, outcome, &self.registry, self.context.provider);
        }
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
        self.registry.count(WRITES, &[("result", result)]);
    }
}

fn seconds_since(start: Timestamp) -> f64 {
    Timestamp::now().duration_since(start).as_secs_f64().max(0.0)
}
