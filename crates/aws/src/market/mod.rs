//! What EC2 sells in the region, whatever the node class.

mod prices;
mod shape;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value as Json, json};
use tenon_api::ec2::{Interfaces, instance_types, zone_labels};
use tenon_model::{CapacityType, Catalog, InstanceType, Labels, Name, Offering};
use tokio::time::sleep;

use crate::client::Service;
use crate::client::wire::Reply;
use crate::provider::Provider;
use crate::{Client, Error};
use prices::Prices;
pub(crate) use shape::Abilities;

const REFRESH: Duration = Duration::from_hours(12);
const RETRY: Duration = Duration::from_mins(5);
/// Nothing can be planned before the first list.
const FIRST_RETRY: Duration = Duration::from_secs(5);

pub(crate) struct Market {
    pub catalog: Catalog,
    /// For each type in the catalog.
    pub abilities: BTreeMap<Name, Abilities>,
}

impl Market {
    pub fn interfaces(&self, listed: &InstanceType) -> Option<Interfaces> {
        self.abilities.get(&listed.name).map(|abilities| abilities.interfaces)
    }
}

/// The region's instance types at today's prices, and why any prices are the embedded ones.
pub async fn live_catalog(aws: &Client) -> Result<(Catalog, Vec<Error>), Error> {
    let (market, errors) = survey(aws, &mut Prices::embedded(), false).await?;
    let on_sale = market.catalog.types().iter().filter_map(|listed| {
        let mut listed = InstanceType::clone(listed);
        listed.offerings.retain(|offering| offering.available);
        (!listed.offerings.is_empty()).then_some(listed)
    });
    let mut catalog = Catalog::new(on_sale);
    catalog.estimate_note.clone_from(&market.catalog.estimate_note);
    Ok((catalog, errors))
}

impl Provider {
    pub async fn follow_market(self: Arc<Self>) {
        let mut prices = Prices::embedded();
        loop {
            let pause = match survey(&self.aws, &mut prices, self.settings.isolated_vpc).await {
                Ok((market, errors)) => {
                    errors.iter().for_each(|error| self.degrade(error, "the last known or embedded prices apply"));
                    tracing::info!(count = market.catalog.types().len(), "discovered instance types");
                    self.state().market = Some(Arc::new(market));
                    self.wake_classes.notify_one();
                    if errors.iter().all(Error::is_denied) { REFRESH } else { RETRY }
                }
                Err(error) => {
                    tracing::error!(%error, "cannot list instance types, and will try again");
                    if self.state().market.is_some() { RETRY } else { FIRST_RETRY }
                }
            };
            sleep(pause).await;
        }
    }
}

async fn survey(aws: &Client, prices: &mut Prices, is_isolated: bool) -> Result<(Market, Vec<Error>), Error> {
    const ACTION: &str = "DescribeInstanceTypes";
    let read = |page: &Json| page.items("instanceTypeSet").iter().filter_map(shape::read).collect();
    let shapes = aws.pages(Service::Ec2, ACTION, json!({"MaxResults": 100}), read);
    let (shapes, zones) = tokio::try_join!(shapes, zones(aws))?;
    if shapes.is_empty() || zones.is_empty() {
        return Err(Error::local(ACTION, "BadReply", "no instance type is on offer"));
    }
    let errors = prices.refresh(aws, is_isolated).await;

    let (facts, abilities): (Vec<_>, Vec<_>) = shapes.into_iter().map(|shape| (shape.facts, shape.abilities)).unzip();
    let mut types = instance_types(aws.region(), facts);
    let mut labels = BTreeMap::new();
    for (listed, abilities) in types.iter_mut().zip(&abilities) {
        listed.offerings = offerings(listed, abilities, zones.get(&*listed.name), prices, &mut labels);
    }
    let abilities = types.iter().map(|listed| listed.name.clone()).zip(abilities).collect();
    let mut catalog = Catalog::new(types.into_iter().filter(|listed| !listed.offerings.is_empty()));
    let notes = [
        prices.is_estimate.then_some("on-demand prices are the embedded estimates for us-east-1"),
        prices.spot.is_none().then_some("spot is priced as on-demand"),
    ];
    let notes: Vec<_> = notes.into_iter().flatten().collect();
    catalog.estimate_note = (!notes.is_empty()).then(|| notes.join(", and "));
    Ok((Market { catalog, abilities }, errors))
}

/// By instance type.
async fn zones(aws: &Client) -> Result<BTreeMap<String, BTreeSet<String>>, Error> {
    let parameters = json!({"LocationType": "availability-zone", "MaxResults": 1000});
    let mut zones: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for offering in aws.ec2_all("DescribeInstanceTypeOfferings", parameters, "instanceTypeOfferingSet").await? {
        zones.entry(offering.text("instanceType").into()).or_default().insert(offering.text("location").into());
    }
    Ok(zones)
}

/// What has no price is not on sale, but stays listed: a node whose offering is not listed counts as drifted.
fn offerings<'z>(
    listed: &InstanceType,
    abilities: &Abilities,
    zones: Option<&'z BTreeSet<String>>,
    prices: &Prices,
    shared: &mut BTreeMap<(&'z str, CapacityType), Labels>,
) -> Vec<Offering> {
    let on_demand = prices.on_demand.get(&*listed.name).copied();
    let mut offerings = Vec::new();
    for zone in zones.into_iter().flatten() {
        let spot =
            prices.spot.as_ref().map_or(on_demand, |spot| spot.get(&(listed.name.to_string(), zone.clone())).copied());
        for (capacity_type, price) in
            [(CapacityType::OnDemand, on_demand), (CapacityType::Spot, spot.filter(|_| abilities.spot))]
        {
            let (available, price) = (price.is_some(), price.or(on_demand).unwrap_or_default());
            let labels =
                shared.entry((zone.as_str(), capacity_type)).or_insert_with(|| zone_labels(zone, None, capacity_type));
            offerings.push(Offering { labels: labels.clone(), capacity_type, price, available, reservation: None });
        }
    }
    offerings
}
