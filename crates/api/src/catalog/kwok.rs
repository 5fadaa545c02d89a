//! Reads KWOK's instance-types format, and the fields that [`super::export_catalog`] adds to it.

use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;
use tenon_model::{CapacityType, Catalog, InstanceType, Name, Offering, Reservation, Resources, keys};

use super::templates::unlisted;
use super::{KwokProvider, embedded_catalog};
use crate::azure::Listing;
use crate::decode::Decoder;
use crate::document::{self, Sink, Value};
use crate::error::{InputError, Result};
use crate::limits;
use crate::manifests::Foreign;

const RESERVED: [(&str, i64); 2] = [(keys::CPU, 100), (keys::MEMORY, 10 << 20)];
const DEFAULT_PODS: i64 = 110;
const RESERVATION_ID: &str = "karpenter.kwok.sh/reservation-id";

/// Reads a catalog file, or standard input for `-`.
pub fn read_catalog(path: &Path) -> Result<Catalog> {
    read_priced_catalog(path, &[])
}

/// Like [`read_catalog`], with saved pages of Azure's Retail Prices API for the output of `az vm list-skus`.
pub fn read_priced_catalog(path: &Path, prices: &[PathBuf]) -> Result<Catalog> {
    let mut azure = Listing::default();
    for path in prices {
        let remedy = "give what the Retail Prices API answered, as it is";
        document::read_path(path, &mut |entry, _| match azure.add(entry)? {
            true => Ok(()),
            false => Err(entry.invalid("not a price or a page of prices", remedy)),
        })?;
    }
    read(&document::name_of(path), azure, |sink| document::read_path(path, sink))
}

/// Reads a catalog that is already in memory.
pub fn parse_catalog(text: impl AsRef<[u8]>) -> Result<Catalog> {
    read("catalog", Listing::default(), |sink| document::read("catalog", text.as_ref(), sink))
}

fn read(file: &str, azure: Listing, parse: impl FnOnce(&mut Sink<'_>) -> Result<()>) -> Result<Catalog> {
    let mut reader = Reader { azure, ..Reader::default() };
    parse(&mut |entry, _| unlisted(entry)?.into_iter().try_for_each(|entry| reader.add(entry)))?;
    if !reader.azure.is_empty() {
        let mixed =
            || Err(InputError::new("Azure's sizes or prices are mixed with other types", "give one or the other"));
        let catalog = if reader.types.is_empty() { reader.azure.catalog() } else { mixed() };
        return catalog.map_err(|error| error.in_file(file, ""));
    }
    if reader.types.is_empty()
        && let Some(catalog) = reader.provider.catalog(&embedded_catalog())?.filter(|own| !own.types().is_empty())
    {
        return Ok(catalog);
    }
    if reader.types.is_empty() {
        return Err(InputError::new("the catalog lists no instance types", FORMAT_HINT).in_file(file, ""));
    }
    let mut catalog = Catalog::new(reader.types);
    catalog.estimate_note = reader.estimate_note;
    Ok(catalog)
}

const FORMAT_HINT: &str =
    "give a JSON array of instance types, as `tenon catalog -o json` writes, or the ConfigMap kwok-provider-templates";

#[derive(Default)]
struct Reader {
    azure: Listing,
    decoder: Decoder,
    provider: KwokProvider,
    types: Vec<InstanceType>,
    names: FxHashSet<Name>,
    offerings: usize,
    estimate_note: Option<String>,
}

impl Reader {
    fn add(&mut self, entry: Value<'_>) -> Result<()> {
        let kind = entry.get("kind").text().ok().flatten().unwrap_or_default();
        if self.provider.read(Foreign { api_version: "v1", kind, object: entry })? || self.azure.add(entry)? {
            return Ok(());
        }
        let field = entry.get_any_case("name");
        let Some(name) = field.nonempty().ok().flatten() else {
            return Err(entry.invalid("not an instance type, as it has no name", FORMAT_HINT));
        };
        if !self.names.insert(name.into()) {
            return Err(field.invalid("the type is listed twice", "list all its offerings in one entry"));
        }
        let instance_type =
            self.instance_type(name, entry).map_err(|error| error.about(format_args!("instance type {name:?}")))?;
        self.types.push(instance_type);
        if self.estimate_note.is_none() {
            self.estimate_note = entry.get("estimateNote").nonempty()?.map(str::to_owned);
        }
        Ok(())
    }

    fn instance_type(&mut self, name: &str, entry: Value<'_>) -> Result<InstanceType> {
        let resources = entry.get_any_case("resources");
        let (cpu, memory) = (resources.get(keys::CPU), resources.get(keys::MEMORY));
        let (cpu, memory) = (cpu.required(Value::text)?, memory.required(Value::text)?);
        let mut capacity = self.decoder.resources(resources)?;
        capacity.set(keys::PODS, capacity.find(keys::PODS).unwrap_or(DEFAULT_PODS));
        let allocatable = entry.get("allocatable").optional(|allocatable| self.decoder.resources(allocatable))?;

        let mut systems = self.decoder.names(entry.get_any_case("operatingSystems"))?;
        systems.sort();
        let (system, choice_of_systems) = match &systems[..] {
            [] => (Some("linux"), &[][..]),
            [only] => (Some(&**only), &[][..]),
            several => (None, several),
        };
        let memory = canonical_memory(memory, capacity.memory());
        let architecture = entry.get_any_case("architecture").nonempty()?.unwrap_or("amd64");
        let mut labels = vec![(keys::INSTANCE_TYPE, name), (keys::ARCH, architecture)];
        labels.extend(system.map(|system| (keys::OS, system)));
        let own_labels = self.decoder.labels(entry.get("labels"))?;
        labels.extend([
            ("karpenter.kwok.sh/instance-cpu", cpu),
            ("karpenter.kwok.sh/instance-memory", &memory),
            ("karpenter.kwok.sh/instance-family", family_of(name)),
            ("karpenter.kwok.sh/instance-size", size_of(name).unwrap_or(cpu)),
        ]);
        labels.extend(own_labels.iter().map(|(key, value)| (&**key, &**value)));
        let labels = self.decoder.interner.labels_of(labels);

        let (listed, mut offerings) = (entry.get_any_case("offerings"), Vec::new());
        if !listed.exists() && !entry.entries()?.any(|(key, _)| key.eq_ignore_ascii_case("offerings")) {
            return Err(listed.missing());
        }
        for offering in listed.items()? {
            self.add_offerings(offering, choice_of_systems, &mut offerings)?;
        }
        Ok(InstanceType {
            name: self.decoder.interner.name(name),
            labels,
            allocatable: allocatable.unwrap_or_else(|| less_reserved(&capacity)),
            capacity,
            attach_limits: self.decoder.resources(entry.get("attachLimits"))?,
            offerings,
        })
    }

    /// An entry that lists several zones, say, is an offering in each.
    fn add_offerings(&mut self, entry: Value<'_>, systems: &[Name], offerings: &mut Vec<Offering>) -> Result<()> {
        let price = entry.get_any_case("Price").required(Value::price)?;
        let available = entry.get_any_case("Available").bool()?.unwrap_or(true);
        let reserved = entry.get_any_case("ReservationCapacity").int()?;
        let mut choices = entry.get_any_case("Requirements").list(|requirement| self.choice(requirement))?;
        if !systems.is_empty() && !choices.iter().any(|(key, _)| **key == *keys::OS) {
            choices.push((keys::OS.into(), systems.to_vec()));
        }
        if !choices.iter().any(|(key, _)| **key == *keys::CAPACITY_TYPE) {
            choices.push((keys::CAPACITY_TYPE.into(), vec![CapacityType::OnDemand.as_str().into()]));
        }
        choices.retain(|(_, values)| !values.is_empty());
        let count = choices.iter().fold(1, |count: usize, (_, values)| count.saturating_mul(values.len()));
        self.offerings = self.offerings.saturating_add(count);
        if self.offerings > limits::OFFERINGS {
            let problem = format!("the catalog has more than the limit of {} offerings", limits::OFFERINGS);
            return Err(entry.invalid(problem, "leave out the types and zones that no NodePool allows"));
        }
        for mut combination in 0..count {
            let labels = choices.iter().map(|(key, values)| {
                let value = values[combination % values.len()].clone();
                combination /= values.len();
                (key.clone(), value)
            });
            let labels = self.decoder.interner.labels(labels.collect());
            let capacity_type = labels.get(keys::CAPACITY_TYPE).and_then(CapacityType::parse);
            let capacity_type = capacity_type.unwrap_or(CapacityType::OnDemand);
            let mut offering = Offering { labels, capacity_type, price, available, reservation: None };
            if let Some(capacity) = reserved.filter(|_| capacity_type == CapacityType::Reserved) {
                self.reserve(&mut offering, capacity);
            }
            offerings.push(offering);
        }
        Ok(())
    }

    /// A key and the values that the offering may give it. With none, the label is absent.
    fn choice(&mut self, requirement: Value<'_>) -> Result<(Name, Vec<Name>)> {
        let key = keys::canonical(requirement.get_any_case("key").required(Value::nonempty)?);
        let operator = requirement.get_any_case("operator").choice(&[("In", true), ("DoesNotExist", false)])?;
        let values = requirement.get_any_case("values");
        if key == keys::CAPACITY_TYPE {
            let known = CapacityType::ALL.map(|capacity_type| (capacity_type.as_str(), ()));
            values.items()?.try_for_each(|value| value.choice(&known).map(drop))?;
        }
        let names = self.decoder.names(values)?;
        if names.is_empty() && operator != Some(false) {
            return Err(values.missing());
        }
        Ok((self.decoder.interner.name(key), names))
    }

    /// Offerings that name the same reservation share it. One that names none is a reservation of its own.
    fn reserve(&self, offering: &mut Offering, capacity: u32) {
        let named = offering.labels.iter().find(|(key, _)| key.ends_with("reservation-id")).map(|(_, id)| id.clone());
        let id = named.unwrap_or_else(|| {
            let id = Name::from(format!("r-{}-{}", self.offerings, offering.zone()));
            offering.labels.insert(RESERVATION_ID, id.clone());
            id
        });
        offering.reservation = Some(Reservation { id, capacity });
    }
}

fn less_reserved(capacity: &Resources) -> Resources {
    let mut allocatable = capacity.clone();
    for (name, reserved) in RESERVED {
        allocatable.set(name, (capacity.get(name) - reserved).max(0));
    }
    allocatable
}

/// KWOK prints the quantity it parsed, so `8192Mi` gives the label `8Gi`.
fn canonical_memory(written: &str, bytes: i64) -> String {
    if written.ends_with('i') { Resources::format(keys::MEMORY, bytes) } else { written.to_owned() }
}

fn family_of(name: &str) -> &str {
    let first_character = name.chars().next().map_or(0, char::len_utf8);
    &name[..name.find(['.', '-']).unwrap_or(first_character)]
}

/// The suffix of a name in the style of EC2.
fn size_of(name: &str) -> Option<&str> {
    let (family, size) = name.split_once('.')?;
    let is_word = !family.is_empty() && family.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let is_size = matches!(size, "nano" | "micro" | "small" | "medium" | "large" | "metal")
        || size.trim_start_matches(|c: char| c.is_ascii_digit()) == "xlarge";
    (is_word && is_size).then_some(size)
}
