//! Leader election, by the rules of client-go, so that Tenon and Karpenter can contend for one Lease.
//!
//! Every write is conditional on the version that was read. Clocks are never compared between machines: a Lease has
//! expired once it has gone unchanged for its duration by this machine's clock.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tenon_model::{ObjectKey, Timestamp};
use tokio::time::{Instant, sleep, timeout_at};

use crate::cluster::{Failure, MERGE_PATCH, within};
use crate::health::Health;
use crate::{Cluster, Error, Fence, Resource};

/// A Tenon under this Lease serves only the claims that Karpenter ignores.
pub const KAITO_ONLY_LEASE: &str = "tenon-kaito";

const DURATION_SECONDS: u64 = 15;
/// A leader that could not renew for this long stops, five seconds before another may start.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY_PERIOD: Duration = Duration::from_secs(2);
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(5);

/// The Lease to contend for.
#[derive(Clone, Debug)]
pub struct Election {
    pub namespace: String,
    pub name: String,
}

#[derive(Clone)]
pub(crate) struct Lease {
    cluster: Cluster,
    /// Open only while the Lease is known to be held.
    fence: Fence,
    key: ObjectKey,
    identity: String,
    /// The spec as last read, and when it first read so.
    observed: (Value, Instant),
    /// When the last successful attempt began.
    renewed: Instant,
}

impl Lease {
    pub fn new(cluster: &Cluster, election: &Election) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "tenon".into());
        let identity = format!("{host}_{:016x}", RandomState::new().hash_one(std::process::id()));
        let key = ObjectKey::new(&*election.namespace, &*election.name);
        let (cluster, fence) = (cluster.unfenced(), cluster.fence().clone());
        fence.close();
        Self { cluster, fence, key, identity, observed: (Value::Null, Instant::now()), renewed: Instant::now() }
    }

    pub async fn acquire(&mut self) {
        tracing::info!(lease = %self.key, identity = self.identity, "waiting for leadership");
        while !self.attempt().await.unwrap_or(false) {
            sleep(RETRY_PERIOD).await;
        }
        self.fence.open_until(self.renewed + RENEW_DEADLINE);
        tracing::info!(lease = %self.key, "became leader");
    }

    /// Renews for as long as it can, and as long as the control loop turns: a stuck leader must make way.
    pub async fn hold(mut self, health: Arc<Health>) -> Error {
        let fence = self.fence.clone();
        loop {
            let deadline = self.renewed + RENEW_DEADLINE;
            let renewal = async {
                sleep(RETRY_PERIOD).await;
                if health.is_stuck() { Some(false) } else { self.attempt().await }
            };
            let is_lost = matches!(timeout_at(deadline, fence.guard(renewal)).await, Err(_) | Ok(Some(false)));
            if is_lost || !fence.extend(self.renewed + RENEW_DEADLINE) {
                fence.close();
                return if health.is_stuck() { Error::Stuck } else { Error::LostLeadership(self.key.to_string()) };
            }
        }
    }

    /// Lets a standby take over at once. Failing that, the Lease expires.
    pub async fn release(&self) {
        self.fence.close();
        let release = async {
            let lease: Value = self.cluster.get(&Resource::LEASE.object(&self.key)).await?;
            if lease["spec"]["holderIdentity"] == self.identity {
                self.update(&lease, json!({"holderIdentity": "", "leaseDurationSeconds": 1})).await?;
            }
            Ok(())
        };
        if let Err(error) = within(RETRY_PERIOD, release).await {
            tracing::warn!(lease = %self.key, %error, "could not release the lease");
        }
    }

    /// Whether this replica holds the Lease now, if that could be found out.
    async fn attempt(&mut self) -> Option<bool> {
        let started = Instant::now();
        match within(ATTEMPT_TIMEOUT, self.take_or_renew()).await {
            Ok(held) => {
                if held {
                    self.renewed = started;
                }
                return Some(held);
            }
            Err(failure) if failure.is(409) => {}
            Err(error) => tracing::error!(lease = %self.key, %error, "could not update the lease"),
        }
        None
    }

    async fn take_or_renew(&mut self) -> Result<bool, Failure> {
        let now = micro_time();
        let mut spec =
            json!({"holderIdentity": self.identity, "leaseDurationSeconds": DURATION_SECONDS, "renewTime": now});
        let lease: Value = match self.cluster.get(&Resource::LEASE.object(&self.key)).await {
            Err(failure) if failure.is(404) => {
                spec["acquireTime"] = now.into();
                let lease = json!({"metadata": {"name": self.key.name}, "spec": spec});
                return self.cluster.post(&Resource::LEASE.collection(&self.key.namespace), &lease).await.map(|_| true);
            }
            read => read?,
        };
        if lease["spec"]["holderIdentity"] != self.identity {
            if !self.is_free(&lease["spec"]) {
                return Ok(false);
            }
            spec["acquireTime"] = now.into();
            spec["leaseTransitions"] = (lease["spec"]["leaseTransitions"].as_i64().unwrap_or(0) + 1).into();
        }
        self.update(&lease, spec).await.map(|()| true)
    }

    fn is_free(&mut self, spec: &Value) -> bool {
        if self.observed.0 != *spec {
            self.observed = (spec.clone(), Instant::now());
        }
        let duration = Duration::from_secs(spec["leaseDurationSeconds"].as_u64().unwrap_or(DURATION_SECONDS));
        spec["holderIdentity"].as_str().is_none_or(str::is_empty) || self.observed.1.elapsed() >= duration
    }

    async fn update(&self, lease: &Value, spec: Value) -> Result<(), Failure> {
        let patch = json!({"metadata": {"resourceVersion": lease["metadata"]["resourceVersion"]}, "spec": spec});
        self.cluster.patch(&Resource::LEASE.object(&self.key), MERGE_PATCH, &patch).await.map(drop)
    }
}

/// The present, with the six decimals that a Lease demands.
pub(crate) fn micro_time() -> String {
    format!("{:.6}", Timestamp::now())
}
