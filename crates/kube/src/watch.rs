//! Follows one kind of object: list it page by page, watch from there, and list again when the watch falls behind.

use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures::AsyncBufReadExt;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tenon_control::protocol::Change;
use tenon_model::{Kind, Object};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use crate::cluster::{Failure, PageMeta, within};
use crate::resource::escape;
use crate::{Cluster, Resource};

/// The API server ends a watch after this long. One that stays silent for longer has lost its connection.
const WATCH_SECONDS: u64 = 120;
const SILENCE_LIMIT: Duration = Duration::from_secs(WATCH_SECONDS + 10);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// How often to look for the CRD of an optional kind.
const CRD_POLL: Duration = Duration::from_secs(30);

/// One decoder for watches and replies alike, so that all copies of a pod share its shape.
#[derive(Clone, Default)]
pub(crate) struct SharedDecoder(Arc<Mutex<tenon_api::Decoder>>);

impl SharedDecoder {
    pub fn decode(&self, kind: Kind, json: &str) -> Result<Object, String> {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .decode(kind, json.as_bytes())
            .map_err(|error| error.to_string())
    }
}

pub(crate) struct Watch {
    pub cluster: Cluster,
    pub kind: Kind,
    pub resource: Resource,
    pub decoder: SharedDecoder,
    /// Bounded, so that a large list waits for the controllers and never piles up.
    pub changes: mpsc::Sender<Change>,
}

#[derive(Deserialize)]
struct Event<'a> {
    r#type: EventType,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum EventType {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

#[derive(Deserialize)]
struct Versioned {
    metadata: PageMeta,
}

impl Watch {
    /// Never returns: every failure is retried.
    pub async fn run(self) {
        let mut version = None;
        let mut pause = FIRST_PAUSE;
        loop {
            let started = Instant::now();
            let Err(failure) = self.advance(&mut version).await else {
                pause = FIRST_PAUSE;
                continue;
            };
            if started.elapsed() > LONGEST_PAUSE {
                pause = FIRST_PAUSE;
            }
            // 410: the server no longer has our version. 504: it does not have it yet, as after a restore.
            if matches!(failure.code, Some(404 | 410 | 504)) {
                version = None;
            }
            // 429 is also how a server that is still filling its cache says to come back.
            if matches!(failure.code, Some(410 | 429)) {
                tracing::debug!(resource = %self.resource, reason = %failure, "watch interrupted");
            } else {
                tracing::warn!(resource = %self.resource, error = %failure, "watch failed, retrying");
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn advance(&self, version: &mut Option<String>) -> Result<(), Failure> {
        if let Some(version) = version {
            let (watched, ()) = tokio::join!(self.watch(version), sleep(FIRST_PAUSE));
            return watched;
        }
        self.send(Change::ListStarted(self.kind)).await;
        match self.list().await {
            Ok(listed) => *version = Some(listed),
            Err(failure) if failure.is(404) && Resource::is_optional(self.kind) => {}
            Err(failure) => return Err(failure),
        }
        self.send(Change::ListDone(self.kind)).await;
        if version.is_none() {
            self.await_crd().await;
        }
        Ok(())
    }

    /// Asks quietly, because the controllers hold back while any kind is being listed.
    async fn await_crd(&self) {
        while self.cluster.page(self.resource, "").await.is_err() {
            sleep(CRD_POLL).await;
        }
    }

    /// Returns the version to watch from.
    async fn list(&self) -> Result<String, Failure> {
        let mut token = String::new();
        loop {
            let page = self.cluster.page(self.resource, &token).await?;
            for item in page.items.unwrap_or_default() {
                self.forward(&item, Change::Applied).await;
            }
            token = page.metadata.r#continue;
            if token.is_empty() {
                return Ok(page.metadata.resource_version);
            }
        }
    }

    async fn watch(&self, version: &mut String) -> Result<(), Failure> {
        let query = format!("watch=1&allowWatchBookmarks=true&timeoutSeconds={WATCH_SECONDS}");
        let path = format!("{}?{query}&resourceVersion={}", self.resource.collection(""), escape(version));
        let mut stream = pin!(self.cluster.stream(&path).await?);
        let mut line = String::new();
        loop {
            line.clear();
            within(SILENCE_LIMIT, async { stream.read_line(&mut line).await.map_err(Failure::no_reply) }).await?;
            if !line.ends_with('\n') {
                return Ok(());
            }
            let Event { r#type, object } = serde_json::from_str(&line)?;
            let seen = match r#type {
                EventType::Added | EventType::Modified => self.forward(object, Change::Applied).await,
                EventType::Deleted => self.forward(object, Change::Deleted).await,
                EventType::Bookmark => None,
                EventType::Error => return Err(kube::Error::Api(serde_json::from_str(object.get())?).into()),
            };
            *version = match seen {
                Some(number) => number.to_string(),
                None => serde_json::from_str::<Versioned>(object.get())?.metadata.resource_version,
            };
        }
    }

    /// Returns the object's version, if it could be read. One bad object never stops the others.
    async fn forward(&self, json: &RawValue, change: fn(Object) -> Change) -> Option<u64> {
        match self.decoder.decode(self.kind, json.get()) {
            Ok(object) => {
                let version = object.meta().version;
                self.send(change(object)).await;
                Some(version)
            }
            Err(error) => {
                let object: Value = serde_json::from_str(json.get()).unwrap_or_default();
                let [namespace, name] = ["namespace", "name"].map(|field| object["metadata"][field].as_str());
                tracing::error!(resource = %self.resource, namespace, name, error, "ignoring an unreadable object");
                None
            }
        }
    }

    async fn send(&self, change: Change) {
        // The driver drops the receiver only as it ends this task.
        let _ = self.changes.send(change).await;
    }
}
