//! Follows one kind of object: list it page by page, watch from there, and list again when the watch falls behind.

use std::pin::pin;
use std::time::Duration;

use futures::AsyncBufReadExt;
use serde::Deserialize;
use serde_json::value::RawValue;
use tenon_control::protocol::{Change, Notice};
use tenon_model::{Kind, Object};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use crate::claims::Sight;
use crate::cluster::{Failure, PageMeta, within};
use crate::decode::Reader;
use crate::pace::{Pace, WAKE_UPS};
use crate::resource::escape;
use crate::{Cluster, Resource};

/// The API server ends a watch after this long. One that stays silent for longer has lost its connection.
const WATCH_SECONDS: u64 = 120;
const SILENCE_LIMIT: Duration = Duration::from_secs(WATCH_SECONDS + 10);
pub(crate) const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A read that takes longer than this has waited for the server, so no backlog is behind it.
const IDLE_READ: Duration = Duration::from_millis(1);
/// How often to look for the CRD of an optional kind.
const CRD_POLL: Duration = Duration::from_secs(30);

pub(crate) struct Watch {
    pub cluster: Cluster,
    pub kind: Kind,
    pub resource: Resource,
    pub reader: Reader,
    /// Bounded, so that a large list waits for the controllers and never piles up.
    pub changes: mpsc::Sender<Change>,
    /// Complaints are dropped while this is full.
    pub notices: mpsc::Sender<Notice>,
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
    pub async fn run(mut self) {
        let mut pause = FIRST_PAUSE;
        loop {
            self.send(Change::ListStarted(self.kind)).await;
            let version = match self.list().await {
                Ok(version) => Some(version),
                Err(failure) if failure.is(404) && Resource::is_optional(self.kind) => None,
                Err(failure) => {
                    self.back_off(&failure, &mut pause).await;
                    continue;
                }
            };
            pause = FIRST_PAUSE;
            self.send(Change::ListDone(self.kind)).await;
            match version {
                Some(version) => self.follow(version).await,
                None => self.await_crd().await,
            }
        }
    }

    /// Watches from `version`, until only a new list will do.
    pub async fn follow(&mut self, mut version: String) {
        let mut pause = FIRST_PAUSE;
        loop {
            let started = Instant::now();
            // The pause keeps a proxy that ends every watch at once from causing a storm of them.
            let (watched, ()) = tokio::join!(self.watch(&mut version), sleep(FIRST_PAUSE));
            if watched.is_ok() || started.elapsed() > LONGEST_PAUSE {
                pause = FIRST_PAUSE;
            }
            let Err(failure) = watched else { continue };
            self.back_off(&failure, &mut pause).await;
            // 410: the server no longer has our version. 504: it does not have it yet, as after a restore.
            if matches!(failure.code, Some(404 | 410 | 504)) {
                return;
            }
        }
    }

    pub async fn back_off(&self, failure: &Failure, pause: &mut Duration) {
        // 429 is also how a server that is still filling its cache says to come back.
        if matches!(failure.code, Some(410 | 429)) {
            tracing::debug!(resource = %self.resource, reason = %failure, "watch interrupted");
        } else {
            tracing::warn!(resource = %self.resource, error = %failure, "watch failed, retrying");
        }
        sleep(*pause).await;
        *pause = LONGEST_PAUSE.min(*pause * 2);
    }

    /// Asks quietly, because the controllers hold back while any kind is being listed.
    async fn await_crd(&self) {
        while self.cluster.page(self.resource, "").await.is_err() {
            sleep(CRD_POLL).await;
        }
    }

    /// Returns the version to watch from.
    pub async fn list(&mut self) -> Result<String, Failure> {
        self.reader.start_list();
        let mut token = String::new();
        loop {
            let page = self.cluster.page(self.resource, &token).await?;
            for item in page.items.unwrap_or_default() {
                self.apply(&item).await;
            }
            token = page.metadata.r#continue;
            if token.is_empty() {
                self.reader.end_list();
                return Ok(page.metadata.resource_version);
            }
        }
    }

    async fn watch(&mut self, version: &mut String) -> Result<(), Failure> {
        let query = format!("watch=1&allowWatchBookmarks=true&timeoutSeconds={WATCH_SECONDS}");
        let path = format!("{}?{query}&resourceVersion={}", self.resource.collection(""), escape(version));
        let mut stream = pin!(self.cluster.stream(&path).await?);
        let mut line = String::new();
        let mut wake_ups = Pace::new(WAKE_UPS, Instant::now());
        loop {
            line.clear();
            let asked = Instant::now();
            within(SILENCE_LIMIT, async { stream.read_line(&mut line).await.map_err(Failure::no_reply) }).await?;
            if !line.ends_with('\n') {
                return Ok(());
            }
            let was_idle = asked.elapsed() > IDLE_READ;
            let Event { r#type, object } = serde_json::from_str(&line)?;
            let read = match r#type {
                EventType::Added | EventType::Modified => self.apply(object).await,
                EventType::Deleted => self.delete(object).await,
                EventType::Bookmark => None,
                EventType::Error => return Err(kube::Error::Api(serde_json::from_str(object.get())?).into()),
            };
            *version = match read {
                Some(number) => number.to_string(),
                None => serde_json::from_str::<Versioned>(object.get())?.metadata.resource_version,
            };
            if was_idle && self.kind == Kind::Pod {
                wake_ups.keep().await;
            }
        }
    }

    /// One bad object never stops the others. Returns the version of a good one, which saves reading it twice.
    async fn apply(&mut self, json: &RawValue) -> Option<u64> {
        let read = self.reader.read(json.get());
        let version = read.as_ref().ok().and_then(version_of);
        let object = read.map(Some).unwrap_or_else(|unreadable| {
            let _ = self.notices.try_send(unreadable.notice);
            unreadable.stand_in
        });
        if let Some(object) = object {
            self.report(object, true).await;
        }
        version
    }

    async fn delete(&mut self, json: &RawValue) -> Option<u64> {
        let read = self.reader.read(json.get());
        let version = read.as_ref().ok().and_then(version_of);
        if let Some(object) = read.map_or_else(|unreadable| unreadable.stand_in, Some) {
            self.reader.forget(&object);
            self.report(object, false).await;
        }
        version
    }

    async fn report(&self, object: Object, exists: bool) {
        let sight = match &object {
            Object::NodeClaim(claim) => self.cluster.routes().admit(claim, exists),
            _ => Some(if exists { Sight::Present } else { Sight::Gone }),
        };
        match sight {
            Some(Sight::Present) => self.send(Change::Applied(object)).await,
            Some(Sight::Gone) => self.send(Change::Deleted(object)).await,
            None => {}
        }
    }

    pub async fn send(&self, change: Change) {
        // The driver drops the receiver only as it ends this task.
        let _ = self.changes.send(change).await;
    }
}

/// A version that is not a number was read as zero.
fn version_of(object: &Object) -> Option<u64> {
    Some(object.meta().version).filter(|version| *version > 0)
}
