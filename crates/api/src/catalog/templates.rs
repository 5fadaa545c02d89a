//! The ConfigMaps of Cluster Autoscaler's KWOK provider, as node groups and as a catalog.

use std::collections::BTreeMap;

use tenon_model::{
    CapacityType, Catalog, HourlyPrice, InstanceType, Labels, Meta, Name, Node, NodeGroup, NodeGroups, Offering, keys,
};

use crate::decode::Decoder;
use crate::document::{self, Value};
use crate::error::{InputError, Result};
use crate::manifests::Foreign;

const CONFIG_MAP: &str = "kwok-provider-config";
const TEMPLATES_MAP: &str = "kwok-provider-templates";
const GROUP_ANNOTATIONS: &str = "cluster-autoscaler.kwok.nodegroup/";
const PRICE_ANNOTATION: &str = "tenon.dev/price-per-hour";
const DEFAULT_MAX: u32 = 200;
const DEFAULT_PODS: i64 = 110;

/// Gathers the provider's configuration and node templates from among other objects.
#[derive(Debug, Default)]
pub struct KwokProvider {
    config: Option<ConfigSource>,
    /// `data.templates`, by the name of its ConfigMap. It is parsed later, so that errors give lines within it.
    templates: BTreeMap<String, String>,
}

#[derive(Debug)]
enum ConfigSource {
    Text(String),
    Parsed(Config),
}

#[derive(Clone, Debug, Default)]
struct Config {
    /// Without one, each template is a group.
    grouping: Option<Grouping>,
    templates_map: Option<String>,
}

#[derive(Clone, Debug)]
enum Grouping {
    Label(String),
    Annotation(String),
}

/// A template as a group of its own.
struct Template {
    group: NodeGroup,
    /// The labels as written, without the catalog's.
    written: Labels,
}

impl KwokProvider {
    /// Keeps the object if it is the provider's, and says whether it was. Suits [`crate::Manifests::read_with`].
    pub fn read(&mut self, Foreign { kind, object, .. }: Foreign<'_>) -> Result<bool> {
        if is_bare_config(object) {
            self.config = Some(ConfigSource::Parsed(Config::read(object)?));
            return Ok(true);
        }
        if kind != "ConfigMap" {
            return Ok(false);
        }
        let (name, templates) = (object.at("metadata.name").text()?.unwrap_or_default(), object.at("data.templates"));
        if name == CONFIG_MAP {
            self.config = Some(ConfigSource::Text(object.at("data.config").required(Value::text)?.into()));
        } else if name == TEMPLATES_MAP || templates.exists() {
            self.templates.insert(name.into(), templates.required(Value::text)?.into());
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// The node groups, priced from `prices` by instance type. `None` if the provider's objects were not given.
    pub fn node_groups(&self, prices: &Catalog) -> Result<Option<NodeGroups>> {
        Ok(self.parse(prices)?.map(|(config, templates)| config.group(templates)))
    }

    /// A catalog that sells each template, whether or not it is in a group.
    pub(super) fn catalog(&self, prices: &Catalog) -> Result<Option<Catalog>> {
        let Some((config, templates)) = self.parse(prices)? else {
            let Some(name) = self.templates.keys().next() else { return Ok(None) };
            let problem = format!("the node templates are in ConfigMap {name:?}, not in {TEMPLATES_MAP:?}");
            return Err(InputError::new(problem, format!("rename it, or add a {CONFIG_MAP} that names it")));
        };
        let mut types = BTreeMap::<&str, InstanceType>::new();
        for Template { group, written } in &templates {
            let name = group.instance_type();
            let instance_type = types.entry(name).or_insert_with(|| InstanceType {
                name: name.into(),
                labels: group.labels().clone(),
                capacity: group.template.capacity.clone(),
                allocatable: group.template.allocatable.clone(),
                ..InstanceType::default()
            });
            if instance_type.allocatable != group.template.allocatable {
                let problem = format!("two node templates of instance type {name:?} differ in what is allocatable");
                return Err(InputError::new(problem, "make them alike, or give one another type's name"));
            }
            // Templates of one type may differ in any label, so those go with the offering.
            let labels = without(&written.merged(&group.offering.labels), |key| key == keys::INSTANCE_TYPE);
            instance_type.labels = without(&instance_type.labels, |key| labels.contains(key) && !is_platform(key));
            instance_type.offerings.push(Offering { labels, ..group.offering.clone() });
        }
        let mut catalog = Catalog::new(types.into_values());
        catalog.estimate_note = prices.estimate_note.clone();
        catalog.node_groups = Some(config.group(templates));
        Ok(Some(catalog))
    }

    fn parse(&self, prices: &Catalog) -> Result<Option<(Config, Vec<Template>)>> {
        let config = self.config()?;
        let name = config.templates_map.as_deref().unwrap_or(TEMPLATES_MAP);
        let Some(text) = self.templates.get(name) else {
            let problem = format!("the KWOK provider's configuration is given, but not the ConfigMap {name:?}");
            let missing = InputError::new(problem, "add it, with the Nodes under data.templates");
            return if self.config.is_some() { Err(missing) } else { Ok(None) };
        };
        let (mut decoder, mut templates) = (Decoder::default(), Vec::new());
        document::read(&format!("data.templates of ConfigMap {name:?}"), text.as_bytes(), &mut |object, _| {
            for node in unlisted(object)? {
                templates.push(Template::read(&mut decoder, node, prices)?);
            }
            Ok(())
        })?;
        Ok(Some((config, templates)))
    }

    fn config(&self) -> Result<Config> {
        let mut config = Config::default();
        match &self.config {
            Some(ConfigSource::Text(text)) => {
                document::read(&format!("data.config of ConfigMap {CONFIG_MAP:?}"), text.as_bytes(), &mut |own, _| {
                    Config::read(own).map(|own| config = own)
                })?;
            }
            Some(ConfigSource::Parsed(parsed)) => config = parsed.clone(),
            None => {}
        }
        Ok(config)
    }
}

/// The items of a List that have not been passed on one by one, or else the object itself.
pub(super) fn unlisted(object: Value<'_>) -> Result<Vec<Value<'_>>> {
    let is_list = object.get("kind").text().is_ok_and(|kind| kind.is_some_and(|kind| kind.ends_with("List")));
    if is_list { object.get("items").list(Ok) } else { Ok(vec![object]) }
}

/// The provider's configuration outside a ConfigMap, as its samples have it. It has no kind.
pub(crate) fn is_bare_config(object: Value<'_>) -> bool {
    object.is_map() && !object.get("kind").exists() && object.get("readNodesFrom").exists()
}

impl Config {
    fn read(config: Value<'_>) -> Result<Self> {
        let (source, groups) = (config.get("readNodesFrom"), config.get("nodegroups"));
        if source.choice(&[("configmap", false), ("cluster", true)])? == Some(true) {
            let remedy = format!("write configmap, and put the cluster's Nodes in the ConfigMap {TEMPLATES_MAP}");
            return Err(source.invalid("templates are not read from a cluster", remedy));
        }
        let by = |field| groups.get(field).nonempty();
        let grouping = match (by("fromNodeLabelKey")?, by("fromNodeAnnotationKey")?) {
            (Some(key), None) => Grouping::Label(key.into()),
            (None, Some(key)) => Grouping::Annotation(key.into()),
            _ => {
                let remedy = "give exactly one of fromNodeLabelKey and fromNodeAnnotationKey";
                return Err(groups.invalid("does not say how to group nodes", remedy));
            }
        };
        Ok(Self { grouping: Some(grouping), templates_map: config.at("configmap.name").nonempty()?.map(Into::into) })
    }

    /// The first template with each value of the key is that group's.
    fn group(&self, templates: Vec<Template>) -> NodeGroups {
        let (mut groups, mut values, mut skipped) = (Vec::new(), Vec::new(), 0);
        for Template { mut group, written } in templates {
            let annotations = std::mem::take(&mut group.template.meta.annotations);
            let value = match &self.grouping {
                Some(Grouping::Label(key)) => written.get_name(key).cloned(),
                Some(Grouping::Annotation(key)) => annotations.get_name(key).cloned(),
                None => Some(format!("{}-{}", group.instance_type(), groups.len() + 1).into()),
            };
            skipped += usize::from(value.is_none());
            if let Some(value) = value.filter(|value| !values.contains(value)) {
                group.name = annotations.get_name(&format!("{GROUP_ANNOTATIONS}name")).unwrap_or(&value).clone();
                values.push(value);
                groups.push(group);
            }
        }
        let key = match &self.grouping {
            Some(Grouping::Label(key)) => format!("the label {key:?}"),
            Some(Grouping::Annotation(key)) => format!("the annotation {key:?}"),
            None => "a Node".into(),
        };
        let warning = match (groups.len(), skipped) {
            (0, _) => Some(format!("Cluster Autoscaler's templates make zero node groups: no template has {key}")),
            (_, 0) => None,
            _ => Some(format!("node templates without {key} are in no node group: {skipped} skipped")),
        };
        NodeGroups { groups, warnings: warning.into_iter().collect() }
    }
}

impl Template {
    fn read(decoder: &mut Decoder, object: Value<'_>, prices: &Catalog) -> Result<Self> {
        object.get("kind").choice(&[("Node", ())])?;
        let written = decoder.labels(object.at("metadata.labels"))?;
        let written = written.iter().map(|(key, value)| (keys::canonical(key), value.clone())).collect();
        let written = without(&written, |key| key == keys::HOSTNAME);
        let Some(name) = written.get(keys::INSTANCE_TYPE) else {
            let remedy = format!("add the label {}, by which the node is priced", keys::INSTANCE_TYPE);
            return Err(object.at("metadata.labels").invalid("names no instance type", remedy));
        };
        let known = prices.get(name).map(AsRef::as_ref);
        let offering = offering(object, &written, known)?;
        let platform = Labels::from_iter([(keys::ARCH, "amd64"), (keys::OS, "linux")]);
        let inherited = known.map(|known| without(&known.labels, |key| key == keys::REGION)).unwrap_or_default();
        let meta = Meta {
            labels: platform.merged(&inherited).merged(&offering.labels).merged(&written),
            annotations: decoder.labels(object.at("metadata.annotations"))?,
            ..Meta::default()
        };
        let template = Node { meta, taints: decoder.taints(object.at("spec.taints"))?, ..sized(decoder, object)? };
        let [min, desired, max] = sizes(object.at("metadata.annotations"))?;
        let group = NodeGroup { name: Name::default(), min, max, desired, priority: 0, template, offering };
        Ok(Self { group, written })
    }
}

/// A Node with the template's capacity and allocatable, either of which stands in for the other.
fn sized(decoder: &mut Decoder, object: Value<'_>) -> Result<Node> {
    let capacity = decoder.resources(object.at("status.capacity"))?;
    let allocatable = decoder.resources(object.at("status.allocatable"))?;
    let mut allocatable = if allocatable.is_empty() { capacity.clone() } else { allocatable };
    if allocatable.cpu() == 0 || allocatable.memory() == 0 {
        let remedy = "give cpu and memory under status.capacity and status.allocatable";
        return Err(object.get("status").invalid("the node has no CPU or no memory", remedy));
    }
    allocatable.set(keys::PODS, allocatable.find(keys::PODS).unwrap_or(DEFAULT_PODS));
    let mut node = Node { capacity, allocatable, ..Node::default() };
    node.capacity.raise_to(&node.allocatable);
    Ok(node)
}

/// The least, first and greatest size of a group.
fn sizes(annotations: Value<'_>) -> Result<[u32; 3]> {
    let count = |name: &str, default: u32| -> Result<u32> {
        let found = annotations.entries()?.find(|(key, _)| key.strip_prefix(GROUP_ANNOTATIONS) == Some(name));
        let Some((_, value)) = found else { return Ok(default) };
        let count = value.required(Value::text)?.parse().ok();
        count.ok_or_else(|| value.invalid("not a number of nodes", "write a whole number, such as \"3\""))
    };
    let sizes @ [min, desired, max] =
        [count("min-count", 0)?, count("desired-count", 0)?, count("max-count", DEFAULT_MAX)?];
    if !sizes.is_sorted() {
        let problem = format!("desired-count {desired} is not between min-count {min} and max-count {max}");
        return Err(annotations.invalid(problem, format!("set {GROUP_ANNOTATIONS}desired-count within them")));
    }
    Ok(sizes)
}

/// A zone that the catalog lacks gets the price of another.
fn offering(object: Value<'_>, labels: &Labels, known: Option<&InstanceType>) -> Result<Offering> {
    let on_eks = labels.get("eks.amazonaws.com/capacityType").filter(|own| *own == "SPOT").map(|_| CapacityType::Spot);
    let capacity_type = labels.get(keys::CAPACITY_TYPE).and_then(CapacityType::parse).or(on_eks);
    let (capacity_type, zone) = (capacity_type.unwrap_or(CapacityType::OnDemand), labels.get(keys::ZONE));
    let alike = || known.iter().flat_map(|known| &known.offerings).filter(|own| own.capacity_type == capacity_type);
    let exact = alike().find(|own| zone.is_none_or(|zone| zone == own.zone()));

    let stated = object.at("metadata.annotations").get(PRICE_ANNOTATION);
    let parse = |text: &str| text.parse::<HourlyPrice>().map_err(|_| stated.invalid("not a price", "write \"0.05\""));
    let listed = exact.or_else(|| alike().next()).map(|own| own.price);
    let Some(price) = listed.or(stated.text()?.map(parse).transpose()?) else {
        let problem = format!("the catalog has no {} price for this instance type", capacity_type.as_str());
        let remedy = format!("name a type that it has, or annotate the Node with {PRICE_ANNOTATION}: \"0.05\"");
        return Err(object.at("metadata.labels").get(keys::INSTANCE_TYPE).invalid(problem, remedy));
    };
    let zone = zone.or(exact.and_then(|own| own.labels.get(keys::ZONE))).map(|zone| (keys::ZONE, zone));
    let labels = zone.into_iter().chain([(keys::CAPACITY_TYPE, capacity_type.as_str())]).collect();
    Ok(Offering { labels, capacity_type, price, available: true, reservation: None })
}

fn is_platform(key: &str) -> bool {
    key == keys::ARCH || key == keys::OS
}

fn without(labels: &Labels, is_dropped: impl Fn(&str) -> bool) -> Labels {
    labels.iter().filter(|(key, _)| !is_dropped(key)).map(|(key, value)| (key.clone(), value.clone())).collect()
}
