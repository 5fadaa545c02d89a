//! Joins a region's sizes with its retail prices.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{CapacityType, Catalog, HourlyPrice, InstanceType, Labels, Name, Offering, keys};

use super::{AksNodeClass, Size, Sizing, labels};
use crate::document::{self, Value};
use crate::error::{InputError, Result};

/// Keeps a size that the price list lacks for the claims that can have no other.
pub(crate) const PLACEHOLDER_PRICE: HourlyPrice = HourlyPrice::from_nanos(999_000_000_000);

/// What `az vm list-skus` and the Retail Prices API have said.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    region: Option<String>,
    sizes: BTreeMap<Name, Size>,
    /// By region, size and capacity type.
    prices: BTreeMap<(String, Name, CapacityType), HourlyPrice>,
}

impl Listing {
    /// Adds the sizes and prices in some JSON.
    pub fn read(&mut self, source: &str, text: &str) -> Result<()> {
        document::read(source, text.as_bytes(), &mut |entry, _| self.add(entry).map(drop))
    }

    /// Returns whether the entry is a size, a price, or a page of either.
    pub(crate) fn add(&mut self, entry: Value<'_>) -> Result<bool> {
        if !entry.is_map() {
            return Ok(false);
        }
        if let Some(page) = [entry.get("Items"), entry.get("value")].into_iter().find(|page| page.exists()) {
            page.list(|item| self.add(item))?;
        } else if entry.get("armSkuName").exists() {
            self.add_price(entry)?;
        } else {
            match entry.get("resourceType").text()? {
                Some("virtualMachines") => self.add_size(entry)?,
                other => return Ok(other.is_some()),
            }
        }
        Ok(true)
    }

    fn add_size(&mut self, entry: Value<'_>) -> Result<()> {
        let place = entry.get("locations").items()?.next().ok_or_else(|| entry.get("locations").missing())?;
        let region = place.required(Value::nonempty)?.to_lowercase();
        let first = self.region.get_or_insert_with(|| region.clone());
        if *first != region {
            let problem = format!("earlier sizes are in {first}, and a catalog covers one region");
            return Err(place.invalid(problem, "pass --location to az vm list-skus"));
        }
        self.sizes.extend(Size::read(entry)?.map(|size| (size.name.clone(), size)));
        Ok(())
    }

    fn add_price(&mut self, entry: Value<'_>) -> Result<()> {
        let text = |field| entry.get(field).text().map(Option::unwrap_or_default);
        let product = text("productName")?;
        let is_other = product.ends_with(" Windows")
            || product.replace(' ', "").ends_with("CloudServices")
            || text("meterName")?.ends_with(" Low Priority")
            || !["", "Consumption"].contains(&text("type")?);
        if is_other {
            return Ok(());
        }
        if !["", "USD"].contains(&text("currencyCode")?) {
            return Err(entry.get("currencyCode").invalid("prices must be in dollars", "save the list in USD"));
        }
        let kind = if text("skuName")?.ends_with(" Spot") { CapacityType::Spot } else { CapacityType::OnDemand };
        let price = entry.get("retailPrice").required(Value::price)?;
        if price > HourlyPrice::ZERO {
            let region = entry.get("armRegionName").required(Value::text)?.to_lowercase();
            self.prices.insert((region, text("armSkuName")?.into(), kind), price);
        }
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.region.is_none() && self.prices.is_empty()
    }

    pub fn region(&self) -> &str {
        self.region.as_deref().unwrap_or_default()
    }

    pub fn size(&self, name: &str) -> Option<&Size> {
        self.sizes.get(name)
    }

    pub fn has_prices(&self) -> bool {
        self.prices.keys().any(|(region, ..)| region == self.region())
    }

    pub fn keep_prices_of(&mut self, earlier: &Self) {
        self.prices.clone_from(&earlier.prices);
    }

    /// With the sizes that nodes of a default class have.
    pub fn catalog(&self) -> Result<Catalog> {
        let class = AksNodeClass::default();
        let (sizing, has_prices, mut places) = (Sizing::new(&class), self.has_prices(), BTreeMap::new());
        let types = self.sizes.values().filter_map(|size| sizing.fit(&self.listed(size, has_prices, &mut places)));
        let mut catalog = Catalog::new(types);
        if catalog.types().is_empty() {
            let remedy = "give the output of `az vm list-skus --location REGION -o json`";
            return Err(InputError::new("no Azure size that AKS can use is listed", remedy));
        }
        let is_unpriced =
            |listed: &&Arc<InstanceType>| listed.offerings.iter().any(|own| own.price == PLACEHOLDER_PRICE);
        let unpriced: Vec<&str> = catalog.types().iter().filter(is_unpriced).map(|listed| &*listed.name).collect();
        catalog.estimate_note = match unpriced.first() {
            _ if !has_prices => {
                Some(format!("Azure prices for {} are missing, so these are guessed from the sizes", self.region()))
            }
            Some(first) => Some(format!(
                "the price list lacks {} of the sizes, such as {first}, which stand at $999 an hour; a page may be missing",
                unpriced.len()
            )),
            None => None,
        };
        Ok(catalog)
    }

    fn listed<'a>(
        &self,
        size: &'a Size,
        has_prices: bool,
        places: &mut BTreeMap<(Option<&'a str>, CapacityType), Labels>,
    ) -> InstanceType {
        let price = |kind| match has_prices {
            true => self.prices.get(&(self.region().to_owned(), size.name.clone(), kind)).copied(),
            false => Some(guess(size, kind)),
        };
        let on_demand = (CapacityType::OnDemand, price(CapacityType::OnDemand).unwrap_or(PLACEHOLDER_PRICE));
        let spot = price(CapacityType::Spot).filter(|_| size.has_spot).map(|price| (CapacityType::Spot, price));
        let mut offerings = Vec::new();
        for zone in size.zones.iter().map(|zone| Some(zone.as_str())).chain([None]) {
            for (capacity_type, price) in [on_demand].into_iter().chain(spot) {
                let place = places.entry((zone, capacity_type));
                let labels = place.or_insert_with(|| labels::of_offering(self.region(), zone, capacity_type)).clone();
                offerings.push(Offering { labels, capacity_type, price, available: true, reservation: None });
            }
        }
        let mut capacity = size.gpus.clone();
        capacity.set(keys::CPU, size.cpus * 1000);
        InstanceType { name: size.name.clone(), labels: size.labels.clone(), capacity, offerings, ..Default::default() }
    }
}

/// Good enough to rank sizes. With one price for all, the largest would always look best.
fn guess(size: &Size, kind: CapacityType) -> HourlyPrice {
    let micros = size.cpus * 32_000 + size.mebibytes * 4 + size.gpus.gpus() * 2_000_000;
    HourlyPrice::from_nanos(micros.unsigned_abs() * if kind == CapacityType::Spot { 400 } else { 1000 })
}
