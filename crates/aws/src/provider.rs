//! The provider's main loop, and what all its tasks need.

use std::fmt::Display;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tenon_control::cloud::{CloudError, CloudReply, CloudRequest};
use tenon_control::protocol::Change;
use tenon_kube::{CloudLink, Cluster, Herald, ToCloud};
use tenon_model::{Kind, Object, Timestamp};
pub(crate) use tenon_provider::{failure, rest};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::state::State;
use crate::{Client, Error, Settings};

pub(crate) struct Provider {
    pub aws: Client,
    pub cluster: Cluster,
    pub settings: Settings,
    pub herald: Herald,
    /// By then, any earlier process had stopped sending requests.
    pub started: Timestamp,
    pub wake_audit: Notify,
    pub wake_catalog: Notify,
    pub wake_classes: Notify,
    /// Held while a launch template is made, so that a burst of launches makes it once.
    pub making_template: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

/// Serves the controllers at the other end of `link` until they stop. With a read-only client, it only keeps them
/// supplied with the catalog.
pub async fn serve(mut aws: Client, cluster: Cluster, settings: Settings, mut link: CloudLink) {
    aws.fence = cluster.fence().clone();
    let (wake_audit, wake_catalog, wake_classes, making_template, state) = Default::default();
    let herald = link.herald();
    let provider = Arc::new(Provider {
        aws,
        cluster,
        settings,
        herald,
        started: Timestamp::now(),
        wake_audit,
        wake_catalog,
        wake_classes,
        making_template,
        state,
    });
    let (mut loops, mut requests, mut chores) = (JoinSet::new(), JoinSet::new(), JoinSet::new());
    loops.spawn(provider.clone().follow_market());
    loops.spawn(provider.clone().follow_classes());
    loops.spawn(provider.clone().follow_shortages());
    loops.spawn(provider.clone().audit_instances());
    let may_write = !provider.aws.is_read_only();
    if may_write {
        loops.spawn(provider.clone().sweep_templates());
        loops.spawn(provider.clone().sweep_profiles());
        if let Some(queue) = provider.settings.interruption_queue.clone() {
            loops.spawn(provider.clone().follow_queue(queue));
        }
    }
    if provider.settings.zonal_shift {
        loops.spawn(provider.clone().follow_shifts());
    }
    loop {
        tokio::select! {
            message = link.next() => match message {
                Some(ToCloud::Request(op, request)) => {
                    let provider = provider.clone();
                    requests.spawn(async move { (op, provider.answer(request).await) });
                }
                Some(ToCloud::Watch(change)) => {
                    provider.observe(&change);
                    if let Some(claim) = Provider::settled_launch(&change).filter(|_| may_write) {
                        chores.spawn(provider.clone().erase_attempt(claim));
                    }
                }
                None => return,
            },
            // A task ends early only by a panic. Returning makes the process exit, and start afresh.
            Some(answered) = requests.join_next() => match answered {
                Ok((op, reply)) => link.reply(op, reply),
                Err(_) => return,
            },
            Some(_) = chores.join_next() => {}
            _ = loops.join_next() => return,
        }
    }
}

impl From<Error> for CloudError {
    fn from(error: Error) -> Self {
        tenon_provider::coded_failure(&error.code, error.to_string())
    }
}

impl Provider {
    /// Whether it is yet to be learned which zones are shifted.
    pub fn awaits_shifts(&self) -> bool {
        self.settings.zonal_shift && self.state().shifts.is_none()
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn answer(&self, request: CloudRequest) -> CloudReply {
        let reply = match request {
            CloudRequest::Launch { claim, class } => self.launch(&claim, &class).await.map(CloudReply::Launched),
            CloudRequest::Terminate { provider_id } => self.terminate(&provider_id).await,
            CloudRequest::Find { claim } => self.find(&claim).await,
            CloudRequest::List => self.list().await,
        };
        reply.unwrap_or_else(CloudReply::Failed)
    }

    fn observe(&self, change: &Change) {
        let mut state = self.state();
        match change {
            Change::Applied(Object::NodeClass(class)) => {
                let version = |meta: &tenon_model::Meta| (meta.uid.clone(), meta.generation, meta.is_deleting());
                if state.classes.get(&class.meta.name).is_none_or(|old| version(&old.meta) != version(&class.meta)) {
                    self.wake_classes.notify_one();
                }
            }
            Change::Deleted(Object::NodeClass(_)) | Change::ListDone(Kind::NodeClass | Kind::NodeClaim) => {
                self.wake_classes.notify_one();
            }
            Change::Applied(Object::NodeClaim(claim))
                if claim.is_registered()
                    && state.claims.get(&claim.meta.name).is_some_and(|old| !old.is_registered()) =>
            {
                self.wake_audit.notify_one();
            }
            Change::Deleted(Object::NodeClaim(claim)) => {
                state.attempts.remove(&claim.meta.uid);
                if state.classes.get(&claim.spec.class.name).is_some_and(|class| class.meta.is_deleting()) {
                    self.wake_classes.notify_one();
                }
            }
            Change::Applied(Object::NodePool(_))
            | Change::Deleted(Object::NodePool(_))
            | Change::ListDone(Kind::NodePool) => {
                let earlier = state.dedicated_classes();
                state.observe(change);
                if state.dedicated_classes() != earlier {
                    self.wake_catalog.notify_one();
                }
                return;
            }
            _ => {}
        }
        state.observe(change);
    }

    /// What `fetch` last answered under this key, if that is younger than `lifetime`. Errors are not kept.
    pub async fn memo<E>(
        &self,
        key: String,
        lifetime: Duration,
        fetch: impl Future<Output = Result<Option<String>, E>>,
    ) -> Result<Option<String>, E> {
        let now = Instant::now();
        let kept = self.state().memos.get(&key).filter(|(until, _)| now < *until).cloned();
        if let Some((_, answer)) = kept {
            return Ok(answer);
        }
        let answer = fetch.await?;
        let memos = &mut self.state().memos;
        memos.retain(|_, (until, _)| now < *until);
        memos.insert(key, (now + lifetime, answer.clone()));
        Ok(answer)
    }

    /// Reports a call that Tenon can do without. A denial is reported once, as it will not mend by itself.
    pub fn degrade(&self, error: &Error, consequence: impl Display) {
        if !error.is_denied() {
            tracing::warn!(%error, "a call to AWS failed, so {consequence}");
        } else if self.state().warned.insert(error.action.clone()) {
            tracing::warn!(%error, "the IAM role does not allow {}, so {consequence}", error.action);
        }
    }
}
