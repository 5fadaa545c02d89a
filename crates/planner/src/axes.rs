//! Resources as plain vectors, with one axis for each resource that some pod asks for.

use std::collections::BTreeSet;

use tenon_model::{Name, Resources, keys};

/// The room on an axis that has no limit. Low enough that sums do not overflow.
pub const UNLIMITED: i64 = i64::MAX >> 16;

pub struct Axes {
    pub resources: Vec<Name>,
    /// CSI drivers with an attach limit. Their axes count volumes, and follow those of the resources.
    pub drivers: Vec<Name>,
}

impl Axes {
    pub fn new<'a>(requests: impl Iterator<Item = &'a Resources>, drivers: Vec<Name>) -> Self {
        let pods = Name::from(keys::PODS);
        let mut resources = BTreeSet::from([&pods]);
        for request in requests {
            resources.extend(request.iter().filter(|&(_, amount)| amount > 0).map(|(name, _)| name));
        }
        Self { resources: resources.into_iter().cloned().collect(), drivers }
    }

    pub fn len(&self) -> usize {
        self.resources.len() + self.drivers.len()
    }

    pub fn of_driver(&self, driver: &str) -> Option<usize> {
        Some(self.resources.len() + self.drivers.iter().position(|name| **name == *driver)?)
    }

    pub fn vector(&self, resources: &Resources, volumes: impl Fn(&str) -> i64) -> Vec<i64> {
        let amounts = self.resources.iter().map(|name| resources.get(name));
        amounts.chain(self.drivers.iter().map(|driver| volumes(driver))).collect()
    }
}

/// As in kube-scheduler, an axis that the pod does not ask for is no obstacle, even if it is overdrawn.
pub fn fits(size: &[i64], room: &[i64]) -> bool {
    size.iter().zip(room).all(|(&size, &room)| size <= room.max(0))
}

/// How many times `size` fits into `room`.
pub fn times(size: &[i64], room: &[i64]) -> u32 {
    if !fits(size, room) {
        return 0;
    }
    let per_axis = size.iter().zip(room).filter(|&(&size, _)| size > 0).map(|(size, room)| room / size);
    per_axis.min().and_then(|times| times.try_into().ok()).unwrap_or(u32::MAX)
}

/// Adds `count` times `size`; a negative count subtracts.
pub fn add(sum: &mut [i64], size: &[i64], count: impl Into<i64>) {
    let count = count.into();
    sum.iter_mut().zip(size).for_each(|(sum, size)| *sum = sum.saturating_add(size.saturating_mul(count)));
}
