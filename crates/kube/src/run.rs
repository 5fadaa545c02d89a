//! A replica's life: check the cluster, win the election, drive the controllers, hand over.

use std::net::IpAddr;
use std::pin::pin;
use std::time::Duration;

use futures::future::join_all;
use serde::de::IgnoredAny;
use tenon_control::Control;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::driver::{Driver, Ending};
use crate::lease::Lease;
use crate::observers::Observers;
use crate::{CloudLink, Cluster, Election, Error, InstanceGroups, PageOptions, RateLimit, Resource};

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
    /// Read the cluster while waiting for the Lease.
    pub warm_standby: bool,
    /// `None` listens on every address.
    pub bind_address: Option<IpAddr>,
    pub health_port: u16,
    pub metrics_port: u16,
    /// `None` serves no live page.
    pub page: Option<PageOptions>,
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
    let (observers, looks) = Observers::new(&cluster, &options);
    let _servers = observers.open_ports(&cluster, &options).await?;

    let mut stop = pin!(stop);
    tokio::select! {
        checked = check_cluster(&cluster, &control, &options) => checked?,
        () = &mut stop => return Ok(()),
    }
    tracing::info!(server = cluster.server(), version = env!("CARGO_PKG_VERSION"), "connected");

    let health = observers.health.clone();
    let mut driver = Driver::new(&cluster, control, &options, observers, looks);
    let Some(election) = &options.election else {
        driver.lead(&options, provider).await;
        return driver.run(stop).await.map(drop);
    };

    let mut lease = Lease::new(&cluster, election);
    if options.warm_standby {
        driver.watch();
    } else {
        health.record_cold_standby();
    }
    tokio::select! {
        acquired = driver.turn_until(lease.acquire()) => acquired?,
        () = &mut stop => {
            // Its last bid may have won.
            lease.release().await;
            return Ok(());
        }
    }

    // On another thread, so that one long turn of the controllers does not cost the Lease.
    let mut renewals = JoinSet::new();
    renewals.spawn(lease.clone().hold(health));
    let leading = async {
        driver.lead(&options, provider).await;
        driver.run(stop).await
    };
    let ending = tokio::select! {
        biased;
        Some(lost) = renewals.join_next() => return Err(lost?),
        ending = leading => ending?,
    };
    renewals.shutdown().await;
    // Otherwise the Lease is left to expire, which gives writes in flight the time to land before the next leader lists.
    if ending == Ending::Tidy {
        lease.release().await;
    }
    Ok(())
}

async fn check_cluster(cluster: &Cluster, control: &Control, options: &Options) -> Result<(), Error> {
    let check = |&kind| check_access(cluster, Resource::of(kind, options.class), Resource::is_optional(kind));
    join_all(control.watched_kinds().iter().map(check)).await.into_iter().collect::<Result<(), _>>()?;
    if let Some(groups) = &options.instance_groups {
        groups.check_access(cluster).await?;
    }
    Ok(())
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
