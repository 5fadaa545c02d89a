//! What a pod's volumes ask of its node: a place, and attachments.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use tenon_model::{
    Catalog, InstanceType, Name, NodeSelectorTerm, ObjectKey, Operator, Pod, Requirement, Resources, Snapshot,
    StorageClass, Volume, VolumeAccess, VolumeClaim, keys,
};

use crate::VolumeFault;
use crate::axes::UNLIMITED;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VolumeNeeds {
    /// Each volume's alternatives.
    pub places: BTreeSet<Vec<NodeSelectorTerm>>,
    /// By driver, how many volumes only this pod mounts.
    pub own: Resources,
    /// The driver and claim of those that other pods mount too, and that a node attaches once.
    pub shared: BTreeSet<(Name, ObjectKey)>,
    /// Claims whose volume, once it is made, will tie the pods that share it to one zone.
    pub zonal: BTreeSet<Name>,
    pub fault: Option<(Name, VolumeFault)>,
}

pub struct Storage<'a> {
    claims: FxHashMap<(&'a str, &'a str), &'a VolumeClaim>,
    volumes: FxHashMap<&'a str, &'a Volume>,
    classes: FxHashMap<&'a str, &'a StorageClass>,
    default_class: Option<&'a StorageClass>,
    /// How many pods mount each claim, and the one that comes first: a bound one, else by name.
    users: FxHashMap<(&'a str, &'a str), (u32, &'a Pod)>,
    /// The least limit of each driver on any node.
    least_limits: IndexMap<Name, i64, FxBuildHasher>,
    limits_by_node: FxHashMap<&'a str, &'a Resources>,
    limits_by_type: FxHashMap<&'a str, &'a Resources>,
    /// The drivers that have a limit somewhere.
    pub drivers: Vec<Name>,
}

impl<'a> Storage<'a> {
    pub fn new(cluster: &'a Snapshot, catalog: &Catalog, pods: impl Iterator<Item = &'a Pod>) -> Self {
        let mut users = FxHashMap::default();
        for pod in pods {
            for claim in &pod.volume_claims {
                let (count, first) = users.entry((&*pod.meta.namespace, &**claim)).or_insert((0, pod));
                *count += 1;
                if (pod.node.is_none(), &pod.meta.name) < (first.node.is_none(), &first.meta.name) {
                    *first = pod;
                }
            }
        }
        let limits_by_node: FxHashMap<_, _> =
            cluster.csi_nodes.iter().map(|csi| (&*csi.meta.name, &csi.attach_limits)).collect();
        let mut limits_by_type: FxHashMap<&str, &Resources> = FxHashMap::default();
        for node in &cluster.nodes {
            let limits = limits_by_node.get(&*node.meta.name).filter(|limits| !limits.is_empty());
            if let Some((name, limits)) = node.meta.labels.get(keys::INSTANCE_TYPE).zip(limits) {
                limits_by_type.entry(name).and_modify(|least| *least = (*least).min(limits)).or_insert(limits);
            }
        }
        let mut least_limits = IndexMap::default();
        for (driver, limit) in cluster.csi_nodes.iter().flat_map(|csi| csi.attach_limits.iter()) {
            least_limits
                .entry(driver.clone())
                .and_modify(|least: &mut i64| *least = limit.min(*least))
                .or_insert(limit);
        }
        let listed = catalog.types().iter().flat_map(|listed| listed.attach_limits.iter().map(|(driver, _)| driver));
        let drivers: BTreeSet<&Name> =
            if users.is_empty() { BTreeSet::new() } else { least_limits.keys().chain(listed).collect() };
        let defaults = cluster.storage_classes.iter().filter(|class| class.is_default());
        Self {
            claims: cluster
                .volume_claims
                .iter()
                .map(|claim| ((&*claim.meta.namespace, &*claim.meta.name), &**claim))
                .collect(),
            volumes: cluster.volumes.iter().map(|volume| (&*volume.meta.name, &**volume)).collect(),
            classes: cluster.storage_classes.iter().map(|class| (&*class.meta.name, &**class)).collect(),
            default_class: defaults.max_by_key(|class| (class.meta.created, &class.meta.name)).map(|class| &**class),
            drivers: drivers.into_iter().cloned().collect(),
            users,
            least_limits,
            limits_by_node,
            limits_by_type,
        }
    }

    pub fn needs(&self, pod: &Pod) -> VolumeNeeds {
        let mut needs = VolumeNeeds::default();
        for name in pod.volume_claims.iter().collect::<BTreeSet<_>>() {
            let key = (&*pod.meta.namespace, &**name);
            let driver = match self.resolve(key, &mut needs.places) {
                Ok(driver) => driver.filter(|driver| self.drivers.contains(driver)),
                Err(fault) => {
                    needs.fault.get_or_insert((name.clone(), fault));
                    None
                }
            };
            let first = self.users.get(&key).filter(|(count, _)| *count > 1).map(|(_, first)| &first.meta.name);
            if let Some((first, claim)) = first.zip(self.claims.get(&key)) {
                if claim.access == VolumeAccess::OnePod && *first != pod.meta.name {
                    needs.fault.get_or_insert((name.clone(), VolumeFault::InUse(first.clone())));
                } else if claim.access == VolumeAccess::OneNode && claim.volume.is_none() {
                    needs.zonal.insert(name.clone());
                }
            }
            match driver {
                Some(driver) if first.is_some() => {
                    needs.shared.insert((driver.clone(), ObjectKey::new(pod.meta.namespace.clone(), name.clone())));
                }
                Some(driver) => needs.own.set(driver.clone(), needs.own.get(driver) + 1),
                None => {}
            }
        }
        needs.places.remove(&Vec::new());
        needs
    }

    /// Adds the claim's constraints to `places`, and returns its driver.
    fn resolve(
        &self,
        key: (&str, &str),
        places: &mut BTreeSet<Vec<NodeSelectorTerm>>,
    ) -> Result<Option<&'a Name>, VolumeFault> {
        let claim = *self.claims.get(&key).ok_or(VolumeFault::ClaimMissing)?;
        if claim.meta.is_deleting() {
            return Err(VolumeFault::ClaimDeleting);
        }
        if claim.lost {
            return Err(VolumeFault::ClaimLost);
        }
        if let Some(name) = &claim.volume {
            let volume = self.volumes.get(&**name).filter(|volume| !volume.meta.is_deleting());
            let volume = volume.ok_or_else(|| VolumeFault::VolumeMissing(name.clone()))?;
            if !claim.meta.annotations.contains(VolumeClaim::BIND_COMPLETED) {
                return Err(VolumeFault::NotYetBound(name.clone()));
            }
            places.insert(volume.node_affinity.clone());
            return Ok(volume.driver.as_ref());
        }
        let class = match &claim.class {
            None => self.default_class.ok_or(VolumeFault::NoClass)?,
            Some(name) if name.is_empty() => return Err(VolumeFault::NoClass),
            Some(name) => self.classes.get(&**name).ok_or_else(|| VolumeFault::ClassMissing(name.clone()))?,
        };
        if !class.waits_for_consumer {
            return Err(VolumeFault::BindsImmediately(class.meta.name.clone()));
        }
        places.insert(class.allowed_topologies.clone());
        if let Some(node) = claim.meta.annotations.get_name(VolumeClaim::SELECTED_NODE) {
            let fields = vec![Requirement::new("metadata.name", Operator::In, [node.clone()])];
            places.insert(vec![NodeSelectorTerm { expressions: Vec::new(), fields }]);
        }
        Ok(Some(&class.driver))
    }

    /// The limit that a node's CSINode states, if it has one for the driver.
    pub fn stated_limit(&self, node: &str, driver: &str) -> Option<i64> {
        self.limits_by_node.get(node)?.find(driver)
    }

    /// The limit to expect of a new node: that of its type's running nodes, else the catalog's, else the least seen.
    pub fn expected_limit(&self, instance_type: Option<&InstanceType>, driver: &str) -> i64 {
        let of_type = instance_type.and_then(|listed| {
            let seen = self.limits_by_type.get(&*listed.name).and_then(|limits| limits.find(driver));
            seen.or(listed.attach_limits.find(driver))
        });
        of_type.or(self.least_limits.get(driver).copied()).unwrap_or(UNLIMITED)
    }
}
