//! Reads the cluster, and the sizes, prices and quota of its region.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use serde_json::Value as Json;
use tenon_api::azure::Listing;
use tenon_model::Catalog;
use tokio::time::{Instant, sleep};

use crate::backend::Backend;
use crate::client::{Result, text};
use crate::provider::Provider;
use crate::{Client, Error, Settings};

const LISTING_LIFETIME: Duration = Duration::from_hours(12);

/// What Tenon needs to know of the managed cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AksCluster {
    pub(crate) region: String,
    pub(crate) node_resource_group: String,
    pub(crate) kubernetes_version: String,
    pub(crate) kubelet_identity: String,
    pub(crate) default_pods: u32,
    /// Whether AKS's own node auto-provisioning is on.
    pub is_auto_provisioned: bool,
}

impl AksCluster {
    pub async fn read(client: &Client, settings: &Settings) -> Result<Self> {
        let found = client.call(Method::GET, &Backend { client, settings }.cluster_url(&[]), None, None).await?.body;
        let (own, network) = (&found["properties"], &found["properties"]["networkProfile"]);
        let required = |value: &Json, what: &str| match text(value) {
            "" => Err(Error::local("BadReply", format!("the cluster has no {what}"))),
            stated => Ok(stated.to_owned()),
        };
        Ok(Self {
            region: required(&found["location"], "location")?.to_lowercase().replace(' ', ""),
            node_resource_group: text(&own["nodeResourceGroup"]).into(),
            kubernetes_version: required(&own["currentKubernetesVersion"], "Kubernetes version")?,
            kubelet_identity: text(&own["identityProfile"]["kubeletidentity"]["clientId"]).into(),
            default_pods: match (text(&network["networkPlugin"]), text(&network["networkPluginMode"])) {
                ("none", _) | ("azure", "overlay") => 250,
                ("azure", _) => 30,
                _ => 110,
            },
            is_auto_provisioned: own["nodeProvisioningProfile"]["mode"] == "Auto",
        })
    }
}

/// What the subscription can buy in the region today, and the error if prices could not be had.
pub async fn live_catalog(client: &Client, region: &str) -> Result<(Catalog, Option<Error>)> {
    let (listing, problem) = read_listing(client, region).await?;
    Ok((listing.catalog().map_err(bad_reply)?, problem))
}

async fn read_listing(client: &Client, region: &str) -> Result<(Listing, Option<Error>)> {
    let quoted = format!("'{}'", region.replace('\'', "''"));
    let mut url = client.url(&["providers", "Microsoft.Compute", "skus"], "2021-07-01");
    url.query_pairs_mut().append_pair("$filter", &format!("location eq {quoted}"));
    let filter = format!(
        "priceType eq 'Consumption' and currencyCode eq 'USD' and serviceFamily eq 'Compute' \
         and serviceName eq 'Virtual Machines' and armRegionName eq {quoted}"
    );
    let (sizes, prices) = tokio::join!(client.list(url), client.retail_prices(&filter));
    let mut listing = Listing::default();
    listing.read("Resource SKUs", &Json::from(sizes?).to_string()).map_err(bad_reply)?;
    listing.catalog().map_err(bad_reply)?;
    let mut priced = listing.clone();
    match prices.and_then(|prices| priced.read("Retail Prices", &Json::from(prices).to_string()).map_err(bad_reply)) {
        Ok(()) if priced.has_prices() => Ok((priced, None)),
        Ok(()) => Ok((listing, Some(Error::local("BadReply", format!("no price is listed for {region}"))))),
        Err(error) => Ok((listing, Some(error))),
    }
}

fn bad_reply(error: tenon_api::InputError) -> Error {
    Error::local("BadReply", error.to_string().lines().next().unwrap_or_default())
}

impl Provider {
    pub async fn follow_market(self: Arc<Self>) {
        let mut listing_due = Instant::now();
        loop {
            match AksCluster::read(&self.client, &self.settings).await {
                Ok(cluster) => self.state().aks = cluster,
                Err(error) => {
                    tracing::warn!(%error, "cannot read the AKS cluster");
                    // What was read at startup is old if this replica has stood by since.
                    if self.state().listing.is_none() {
                        sleep(self.settings.poll_interval).await;
                        continue;
                    }
                }
            }
            let region = self.state().aks.region.clone();
            // Quota comes first, so that the first catalog heeds it.
            match self.read_quota(&region).await {
                Ok(quota) => self.state().quota = quota,
                Err(error) => tracing::warn!(%error, "cannot read the quota, so launches may run into it"),
            }
            if listing_due <= Instant::now() {
                listing_due = Instant::now() + self.renew_listing(&region).await;
            }
            self.wake_classes.notify_one();
            let has_listing = self.state().listing.is_some();
            sleep(self.settings.poll_interval * if has_listing { 24 } else { 2 }).await;
        }
    }

    /// Returns when to do it again.
    async fn renew_listing(&self, region: &str) -> Duration {
        let (mut listing, problem) = match read_listing(&self.client, region).await {
            Ok(found) => found,
            Err(error) => {
                tracing::warn!(%error, "cannot list the sizes of virtual machines");
                return Duration::ZERO;
            }
        };
        let mut state = self.state();
        if let Some(error) = &problem {
            tracing::warn!(%error, "cannot read retail prices, so the last ones stand, or else guesses");
            state.listing.iter().for_each(|earlier| listing.keep_prices_of(earlier));
        }
        state.listing = Some(Arc::new(listing));
        if problem.is_some() { Duration::from_mins(15) } else { LISTING_LIFETIME }
    }

    /// The CPUs that are left, by family.
    async fn read_quota(&self, region: &str) -> Result<BTreeMap<String, i64>> {
        let url = self.client.url(&["providers", "Microsoft.Compute", "locations", region, "usages"], "2024-07-01");
        let left = |usage: &Json| {
            let left = usage["limit"].as_i64()?.saturating_sub(usage["currentValue"].as_i64()?);
            Some((text(&usage["name"]["value"]).to_lowercase(), left))
        };
        Ok(self.client.list(url).await?.iter().filter_map(left).collect())
    }
}
