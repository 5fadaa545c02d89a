//! A replica's life: check the cluster, win the election, drive the controllers, hand over.

use std::net::IpAddr;
use std::pin::pin;
use std::time::Duration;

use futures::future::join_all;
use serde::de::IgnoredAny;
use tenon_control::Control;
use tokio::time::{Instant, sleep};

use crate::driver::Driver;
use crate::lease::Lease;
use crate::observers::Observers;
use crate::{CloudLink, Cluster, Election, Error, InstanceGroups, RateLimit, Resource};

/// How long a CRD that was applied a moment ago may take to be served.
const CRD_PATIENCE: Duration = Duration::from_secs(3);

/// How to run against a cluster.
#[derive(Clone, Debug)]
pub struct Options {
    /// The provider's node class.
    pub class: Resource,
    pub rate_limit: RateLimit,
    /// `None` acts at once, without an election.
    pub election: Option<Election>,
    /// `None` listens on every address.
    pub bind_address: Option<IpAddr>,
    pub health_port: u16,
    pub metrics_port: u16,
    /// Play the kubelet of every simulated node.
    pub fake_kubelet: bool,
    pub instance_groups: Option<InstanceGroups>,
}

/// Serves the cluster until `stop` completes. `provider` is started once this replica leads.
pub async fn run<F: Future<Output = ()> + Send + 'static>(
    cluster: Cluster,
    control: Control,
    options: Options,
    provider: impl FnOnce(CloudLink) -> F,
    stop: impl Future<Output = ()>,
) -> Result<(), Error> {
    let (observers, looks) = Observers::new();
    let _servers = observers.open_ports(&options).await?;

    let mut stop = pin!(stop);
    let mut lease = options.election.as_ref().map(|election| Lease::new(cluster.clone(), election));
    let lead = async {
        let check = |&kind| check_access(&cluster, Resource::of(kind, options.class), Resource::is_optional(kind));
        join_all(control.watched_kinds().iter().map(check)).await.into_iter().collect::<Result<(), _>>()?;
        if let Some(groups) = &options.instance_groups {
            groups.check_access(&cluster).await?;
        }
        tracing::info!(server = cluster.server(), version = env!("CARGO_PKG_VERSION"), "connected");
        if let Some(lease) = &mut lease {
            observers.health.record_standby();
            lease.acquire().await;
        }
        Ok::<(), Error>(())
    };
    tokio::select! {
        led = lead => led?,
        () = &mut stop => return Ok(()),
    }

    let driving = Driver::start(&cluster, control, &options, observers, looks, provider).run(stop);
    let Some(mut lease) = lease else { return driving.await };
    let driven = tokio::select! {
        // A deposed leader must not get one more turn.
        biased;
        lost = lease.hold() => return Err(lost),
        driven = driving => driven,
    };
    lease.release().await;
    driven
}

/// Fails at the start for what no retry would mend: a missing CRD or permission.
async fn check_access(cluster: &Cluster, resource: Resource, is_optional: bool) -> Result<(), Error> {
    let deadline = Instant::now() + CRD_PATIENCE;
    let list = async |resource: Resource| cluster.get::<IgnoredAny>(&resource.empty_list()).await;
    while let Err(failure) = list(resource).await {
        match failure.code {
            Some(404) if is_optional => break,
            Some(404) if resource == Resource::NODE_CLAIM && list(Resource::BETA_NODE_CLAIM).await.is_ok() => break,
            Some(404) if Instant::now() < deadline => sleep(CRD_PATIENCE / 10).await,
            Some(401 | 403 | 404) => return Err(cluster.list_error(resource, failure)),
            // The server is busy or starting, and the watch will keep trying.
            _ => break,
        }
    }
    Ok(())
}
