//! On-demand and spot prices.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};
use tenon_model::{CapacityType, HourlyPrice, Timestamp};

use crate::client::Service;
use crate::client::wire::Reply;
use crate::{Client, Error};

pub struct Prices {
    /// By instance type.
    pub on_demand: BTreeMap<String, HourlyPrice>,
    pub is_estimate: bool,
    /// By instance type and zone. Until they are known, spot costs as much as on-demand.
    pub spot: Option<BTreeMap<(String, String), HourlyPrice>>,
}

impl Prices {
    pub fn embedded() -> Self {
        let catalog = tenon_api::embedded_catalog();
        let prices = catalog.types().iter().filter_map(|listed| {
            let offering = listed.offerings.iter().find(|offering| offering.capacity_type == CapacityType::OnDemand)?;
            Some((listed.name.to_string(), offering.price))
        });
        Self { on_demand: prices.collect(), is_estimate: true, spot: None }
    }

    /// Keeps the prices that cannot be had, and returns why.
    pub async fn refresh(&mut self, aws: &Client, is_isolated: bool) -> Vec<Error> {
        let has_price_list = !is_isolated && !aws.region().starts_with("us-gov-");
        let listed = async { if has_price_list { on_demand(aws).await.map(Some) } else { Ok(None) } };
        let (listed, spot) = tokio::join!(listed, spot(aws));
        let mut errors = Vec::new();
        match listed {
            Ok(Some(prices)) => (self.on_demand, self.is_estimate) = (prices, false),
            Ok(None) => {}
            Err(error) => errors.push(error),
        }
        match spot {
            Ok(prices) => self.spot = Some(prices),
            Err(error) => errors.push(error),
        }
        errors
    }
}

async fn on_demand(aws: &Client) -> Result<BTreeMap<String, HourlyPrice>, Error> {
    const ACTION: &str = "GetProducts";
    let currency = if aws.region().starts_with("cn-") { "CNY" } else { "USD" };
    let mut prices = BTreeMap::new();
    for (tenancy, family) in [("Shared", "Compute Instance"), ("Dedicated", "Compute Instance (bare metal)")] {
        let filters = [
            ("regionCode", aws.region()),
            ("operatingSystem", "Linux"),
            ("preInstalledSw", "NA"),
            ("capacitystatus", "Used"),
            ("marketoption", "OnDemand"),
            ("tenancy", tenancy),
            ("productFamily", family),
        ];
        let filters = filters.map(|(field, value)| json!({"Type": "TERM_MATCH", "Field": field, "Value": value}));
        let parameters = json!({"ServiceCode": "AmazonEC2", "Filters": filters, "MaxResults": 100});
        let read = |page: &Json| page.items("PriceList").iter().filter_map(|item| product(item, currency)).collect();
        prices.extend(aws.pages(Service::Pricing, ACTION, parameters, read).await?);
    }
    nonempty(ACTION, prices)
}

/// Each product is JSON within a string.
fn product(item: &Json, currency: &str) -> Option<(String, HourlyPrice)> {
    let product: Json = serde_json::from_str(item.as_str()?).ok()?;
    let terms = product.at("terms.OnDemand").as_object()?.values();
    let dimensions = terms.filter_map(|term| term["priceDimensions"].as_object()).flat_map(|all| all.values());
    let mut prices = dimensions.filter_map(|dimension| dimension["pricePerUnit"].parsed::<HourlyPrice>(currency));
    Some((product.nonempty("product.attributes.instanceType")?, prices.find(|price| *price > HourlyPrice::ZERO)?))
}

async fn spot(aws: &Client) -> Result<BTreeMap<(String, String), HourlyPrice>, Error> {
    const ACTION: &str = "DescribeSpotPriceHistory";
    let products = ["Linux/UNIX", "Linux/UNIX (Amazon VPC)"];
    let parameters =
        json!({"StartTime": format!("{:.0}", Timestamp::now()), "ProductDescription": products, "MaxResults": 1000});
    let entry = |item: &Json| {
        let key = (item.nonempty("instanceType")?, item.nonempty("availabilityZone")?);
        Some((item.parsed::<Timestamp>("timestamp"), key, item.parsed::<HourlyPrice>("spotPrice")?))
    };
    let read = |page: &Json| page.items("spotPriceHistorySet").iter().filter_map(entry).collect();
    let mut history = aws.pages(Service::Ec2, ACTION, parameters, read).await?;
    history.sort();
    nonempty(ACTION, history.into_iter().map(|(_, key, price)| (key, price)).collect())
}

/// An empty list would take everything off sale.
fn nonempty<K>(action: &str, prices: BTreeMap<K, HourlyPrice>) -> Result<BTreeMap<K, HourlyPrice>, Error> {
    if prices.is_empty() { Err(Error::local(action, "BadReply", "no prices are listed")) } else { Ok(prices) }
}
