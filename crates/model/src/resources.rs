use std::fmt;
use std::ops::{AddAssign, SubAssign};

use crate::{Name, Quantity, keys};

/// Amounts by resource name: millicores for CPU, bytes or whole units for the rest.
///
/// An absent resource reads as zero, but [`Resources::iter`] and equality tell it from an explicit zero, because a
/// limit of zero is a limit. Arithmetic saturates.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Resources(Vec<(Name, i64)>);

impl Resources {
    /// A quantity in the unit that `resource` is counted in.
    pub fn amount(resource: &str, quantity: Quantity) -> i64 {
        if resource == keys::CPU { quantity.millis() } else { quantity.whole() }
    }

    /// An amount as Kubernetes writes it, exactly: `3900m`, `8182Mi`, `58`.
    pub fn format(resource: &str, amount: i64) -> String {
        if resource == keys::CPU {
            return if amount % 1000 == 0 { (amount / 1000).to_string() } else { format!("{amount}m") };
        }
        let units = [("Ti", 40), ("Gi", 30), ("Mi", 20), ("Ki", 10)];
        match units.into_iter().find(|(_, bits)| amount % (1 << bits) == 0) {
            Some((unit, bits)) if amount != 0 && Self::is_bytes(resource) => format!("{}{unit}", amount >> bits),
            _ => amount.to_string(),
        }
    }

    pub fn is_bytes(resource: &str) -> bool {
        resource == keys::MEMORY || resource == keys::EPHEMERAL_STORAGE || resource.starts_with("hugepages-")
    }

    /// Whether a device plugin, not the kubelet, advertises the resource.
    pub fn is_extended(resource: &str) -> bool {
        resource.contains('/')
    }

    pub fn get(&self, resource: &str) -> i64 {
        self.find(resource).unwrap_or(0)
    }

    /// The amount, if the resource is named at all.
    pub fn find(&self, resource: &str) -> Option<i64> {
        self.0.iter().find(|(name, _)| **name == *resource).map(|(_, amount)| *amount)
    }

    pub fn cpu(&self) -> i64 {
        self.get(keys::CPU)
    }

    pub fn memory(&self) -> i64 {
        self.get(keys::MEMORY)
    }

    /// Of any maker.
    pub fn gpus(&self) -> i64 {
        self.iter().filter(|(name, _)| name.ends_with("/gpu")).fold(0, |sum, (_, count)| sum.saturating_add(count))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// In order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&Name, i64)> {
        self.0.iter().map(|(name, amount)| (name, *amount))
    }

    pub fn set(&mut self, resource: impl Into<Name>, amount: i64) {
        *self.entry(&resource.into()) = amount;
    }

    /// Adds `count` times `other`; a negative count subtracts.
    pub fn add_times(&mut self, other: &Resources, count: i64) {
        for (name, amount) in other.iter() {
            let own = self.entry(name);
            *own = own.saturating_add(amount.saturating_mul(count));
        }
    }

    /// Raises each amount to at least `other`'s.
    pub fn raise_to(&mut self, other: &Resources) {
        for (name, amount) in other.iter() {
            let own = self.entry(name);
            *own = amount.max(*own);
        }
    }

    pub fn fits_in(&self, room: &Resources) -> bool {
        self.iter().all(|(name, amount)| amount <= 0 || amount <= room.get(name))
    }

    fn entry(&mut self, resource: &Name) -> &mut i64 {
        let index = self.0.binary_search_by(|(name, _)| name.cmp(resource)).unwrap_or_else(|index| {
            self.0.insert(index, (resource.clone(), 0));
            index
        });
        &mut self.0[index].1
    }
}

impl AddAssign<&Resources> for Resources {
    fn add_assign(&mut self, other: &Resources) {
        self.add_times(other, 1);
    }
}

impl SubAssign<&Resources> for Resources {
    fn sub_assign(&mut self, other: &Resources) {
        self.add_times(other, -1);
    }
}

impl<N: Into<Name>> FromIterator<(N, i64)> for Resources {
    fn from_iter<I: IntoIterator<Item = (N, i64)>>(amounts: I) -> Self {
        let mut resources = Self::default();
        for (name, amount) in amounts {
            resources.set(name, amount);
        }
        resources
    }
}

impl fmt::Debug for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter().map(|(name, amount)| (name, Self::format(name, amount)))).finish()
    }
}
