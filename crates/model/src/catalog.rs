use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::{HourlyPrice, Labels, Name, NodeGroups, Resources, keys};

/// In order of launch preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CapacityType {
    Reserved,
    Spot,
    OnDemand,
}

impl CapacityType {
    pub const ALL: [Self; 3] = [Self::Reserved, Self::Spot, Self::OnDemand];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Reserved => "reserved",
            Self::Spot => "spot",
            Self::OnDemand => "on-demand",
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|capacity_type| capacity_type.as_str() == text)
    }
}

/// Prepaid capacity. Nodes that draw on it carry its id in a label of their offering.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reservation {
    pub id: Name,
    /// How many instances it holds, running ones included.
    pub capacity: u32,
}

/// One way to buy an instance type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offering {
    /// The zone, the capacity type, and whatever else differs between a type's offerings.
    /// Offerings with equal labels should share them: a catalog has thousands.
    pub labels: Labels,
    pub capacity_type: CapacityType,
    pub price: HourlyPrice,
    pub available: bool,
    pub reservation: Option<Reservation>,
}

impl Offering {
    pub fn zone(&self) -> &str {
        self.labels.get(keys::ZONE).unwrap_or_default()
    }

    /// Dedicated instances carry a fee that no hourly price shows, so they are sold only to those who ask.
    pub fn is_on_request(&self) -> bool {
        self.labels.get(keys::TENANCY) == Some(keys::DEDICATED)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InstanceType {
    pub name: Name,
    /// The labels that all its offerings share, `node.kubernetes.io/instance-type` among them.
    pub labels: Labels,
    pub capacity: Resources,
    pub allocatable: Resources,
    /// How many volumes each CSI driver can attach, where the provider knows.
    pub attach_limits: Resources,
    pub offerings: Vec<Offering>,
}

impl InstanceType {
    /// The bytes of memory that the type is sold with, of which a node's capacity may be a little less.
    pub fn nominal_memory(&self) -> i64 {
        let mebibytes = ["karpenter.k8s.aws/instance-memory", "karpenter.azure.com/sku-memory"]
            .into_iter()
            .find_map(|key| self.labels.get(key)?.parse::<u32>().ok());
        mebibytes.map_or_else(|| self.capacity.memory(), |mebibytes| i64::from(mebibytes) << 20)
    }

    /// The offering that a node with these labels was bought from.
    pub fn offering_of(&self, node: &Labels) -> Option<&Offering> {
        self.offerings.iter().find(|offering| {
            offering.labels.iter().all(|(key, value)| node.get_name(key).is_none_or(|own| own == value))
        })
    }
}

/// The machines that a provider sells.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Catalog {
    /// Sorted by name.
    types: Vec<Arc<InstanceType>>,
    /// The label keys that the provider decides.
    provider_keys: BTreeSet<Name>,
    /// By the name of a node class, the types as its nodes have them.
    views: BTreeMap<Name, Arc<Catalog>>,
    /// Says where prices come from, if they are estimates.
    pub estimate_note: Option<String>,
    /// Set if the catalog was made from Cluster Autoscaler's node templates.
    pub node_groups: Option<NodeGroups>,
}

impl Catalog {
    pub fn new(types: impl IntoIterator<Item = impl Into<Arc<InstanceType>>>) -> Self {
        let mut types: Vec<Arc<InstanceType>> = types.into_iter().map(Into::into).collect();
        types.sort_by(|a, b| a.name.cmp(&b.name));
        let mut provider_keys = BTreeSet::new();
        for instance_type in &types {
            let offered = instance_type.offerings.iter().flat_map(|offering| offering.labels.iter());
            for (key, _) in instance_type.labels.iter().chain(offered) {
                if !provider_keys.contains(key) {
                    provider_keys.insert(key.clone());
                }
            }
        }
        Self { types, provider_keys, views: BTreeMap::new(), estimate_note: None, node_groups: None }
    }

    /// Says what the nodes of one class are, where its settings change their zones, sizes or prices.
    pub fn set_view(&mut self, class: Name, view: Catalog) {
        self.provider_keys.extend(view.provider_keys.iter().cloned());
        self.views.insert(class, Arc::new(view));
        // A label that any machine has is never one that a NodePool makes up.
        for view in self.views.values_mut().filter(|view| view.provider_keys != self.provider_keys) {
            Arc::make_mut(view).provider_keys.clone_from(&self.provider_keys);
        }
    }

    /// What can be bought for the node class of this name.
    pub fn of_class(&self, class: &str) -> &Catalog {
        self.views.get(class).map_or(self, Arc::as_ref)
    }

    /// What can be bought for the class of a node or claim with these labels.
    pub fn of_node(&self, labels: &Labels) -> &Catalog {
        let mut classes = labels.iter().filter(|(key, _)| key.starts_with("karpenter.") && key.ends_with("nodeclass"));
        classes.next().map_or(self, |(_, class)| self.of_class(class))
    }

    /// A copy with `change` made to every type, in every view.
    pub fn map_types(&self, change: &impl Fn(&Arc<InstanceType>) -> Arc<InstanceType>) -> Catalog {
        Catalog {
            types: self.types.iter().map(change).collect(),
            views: self.views.iter().map(|(class, view)| (class.clone(), Arc::new(view.map_types(change)))).collect(),
            provider_keys: self.provider_keys.clone(),
            estimate_note: self.estimate_note.clone(),
            node_groups: self.node_groups.clone(),
        }
    }

    pub fn types(&self) -> &[Arc<InstanceType>] {
        &self.types
    }

    pub fn get(&self, name: &str) -> Option<&Arc<InstanceType>> {
        self.types.binary_search_by(|candidate| (*candidate.name).cmp(name)).ok().map(|index| &self.types[index])
    }

    /// Whether the label comes from the machine, as opposed to a custom one that a NodePool makes up.
    pub fn decides(&self, key: &str) -> bool {
        keys::is_well_known(key)
            || self.provider_keys.contains(key)
            || key.split_once('/').is_some_and(|(domain, _)| keys::PROVIDER_DOMAINS.contains(&domain))
    }

    /// What a node with these labels costs.
    pub fn price_of(&self, node: &Labels) -> Option<HourlyPrice> {
        Some(self.of_node(node).get(node.get(keys::INSTANCE_TYPE)?)?.offering_of(node)?.price)
    }
}
