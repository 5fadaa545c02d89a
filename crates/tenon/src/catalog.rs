//! `tenon catalog`.

use std::str::FromStr;

use tenon_api::export_catalog;
use tenon_model::{Catalog, HourlyPrice, InstanceType, Offering, Quantity, glob_matches, keys};
use tenon_report::catalog_text;

use crate::failure::Failure;
use crate::input::CatalogArgs;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// Only types with one of these names, in which * stands for anything: 'm7*.large'
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    catalog: CatalogArgs,
    /// Ask this cloud what it sells today
    #[arg(long, conflicts_with = "catalog")]
    provider: Option<Provider>,
    /// The provider's region [default: as AWS's tools find it, or for Azure, $LOCATION]
    #[arg(long, requires = "provider")]
    region: Option<String>,
    /// Only this architecture
    #[arg(long, value_parser = ["amd64", "arm64"])]
    arch: Option<String>,
    /// Only offerings in this zone
    #[arg(long)]
    zone: Option<String>,
    /// Only offerings of this capacity type
    #[arg(long, value_name = "TYPE", value_parser = ["on-demand", "spot", "reserved"])]
    capacity_type: Option<String>,
    /// Only offerings with this node label. May be repeated
    #[arg(short = 'l', long = "label", value_name = "KEY=VALUE", value_parser = label)]
    labels: Vec<(String, String)>,
    /// Only types with at least this many CPUs
    #[arg(long, value_name = "CPUS", value_parser = quantity)]
    min_cpu: Option<Quantity>,
    /// Only types with at most this many CPUs
    #[arg(long, value_name = "CPUS", value_parser = quantity)]
    max_cpu: Option<Quantity>,
    /// Only types with at least this much memory, such as 16Gi
    #[arg(long, value_name = "SIZE", value_parser = quantity)]
    min_memory: Option<Quantity>,
    /// Only types with at least this many GPUs
    #[arg(long, value_name = "GPUS")]
    min_gpus: Option<u32>,
    /// Only offerings up to this price, in dollars an hour
    #[arg(long, value_name = "DOLLARS")]
    max_price: Option<HourlyPrice>,
    /// How to print the catalog. --catalog reads json and yaml back
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: output::Format,
    #[cfg(feature = "azure")]
    #[command(flatten)]
    azure: crate::azure::AccountArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Provider {
    #[cfg(feature = "aws")]
    Aws,
    #[cfg(feature = "azure")]
    Azure,
}

pub fn run(args: &Args) -> Result<(), Failure> {
    let all = args.load()?;
    let mut catalog = Catalog::new(all.types().iter().filter_map(|instance_type| args.filter(instance_type)));
    catalog.estimate_note.clone_from(&all.estimate_note);
    if catalog.types().is_empty() {
        output::warn("no instance type passes the filters");
    }
    args.output.print(&export_catalog(&catalog), || catalog_text(&catalog))
}

impl Args {
    fn load(&self) -> Result<Catalog, Failure> {
        match self.provider {
            #[cfg(feature = "aws")]
            Some(Provider::Aws) => crate::aws::catalog(self.region.clone()),
            #[cfg(feature = "azure")]
            Some(Provider::Azure) => self.azure.catalog(self.region.clone()),
            None => Ok(self.catalog.load()?),
        }
    }

    /// The type with the offerings that pass, if any do.
    fn filter(&self, instance_type: &InstanceType) -> Option<InstanceType> {
        let InstanceType { name, capacity, labels, .. } = instance_type;
        let passes = (self.names.is_empty() || self.names.iter().any(|pattern| glob_matches(pattern, name)))
            && self.arch.as_deref().is_none_or(|arch| labels.get(keys::ARCH) == Some(arch))
            && self.min_cpu.is_none_or(|least| capacity.cpu() >= least.millis())
            && self.max_cpu.is_none_or(|most| capacity.cpu() <= most.millis())
            && self.min_memory.is_none_or(|least| instance_type.nominal_memory() >= least.whole())
            && self.min_gpus.is_none_or(|least| capacity.gpus() >= least.into());
        let mut kept = passes.then(|| instance_type.clone())?;
        kept.offerings.retain(|offering| self.allows(instance_type, offering));
        (!kept.offerings.is_empty()).then_some(kept)
    }

    fn allows(&self, instance_type: &InstanceType, offering: &Offering) -> bool {
        let label = |key| offering.labels.get(key).or_else(|| instance_type.labels.get(key));
        self.zone.as_deref().is_none_or(|zone| offering.zone() == zone)
            && self.capacity_type.as_deref().is_none_or(|wanted| offering.capacity_type.as_str() == wanted)
            && self.max_price.is_none_or(|most| offering.price <= most)
            && self.labels.iter().all(|(key, value)| label(key) == Some(value))
    }
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

fn quantity(text: &str) -> Result<Quantity, String> {
    Quantity::from_str(text).map_err(|error| format!("{error}; {}", error.remedy()))
}
