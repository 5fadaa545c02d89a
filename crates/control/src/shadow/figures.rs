//! What shadow mode has found so far, as plain data.

use std::ops::AddAssign;

use tenon_model::{HourlyPrice, Timestamp};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ShadowFigures {
    /// `None` until the cluster has been reviewed once.
    pub forecast: Option<Forecast>,
    pub purchases: Purchases,
}

/// The NodePools' nodes as they are, and an estimate of where Tenon's consolidation would take them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Forecast {
    /// When the cluster was as `actual` has it.
    pub as_of: Timestamp,
    /// Without the nodes that are already on their way out.
    pub actual: Bill,
    pub tenon: Bill,
    /// How many of today's nodes Tenon would remove, and how many pods run on those.
    pub removed_nodes: usize,
    pub moved_pods: usize,
    /// The nodes that the catalog has no price for. They count as free on both sides.
    pub unpriced_nodes: usize,
    /// False if the review stopped while moves were still being found, so that Tenon may save more.
    pub is_at_rest: bool,
}

/// What was bought for pending pods since the start, and an estimate of what Tenon would have bought for the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Purchases {
    pub pods: usize,
    pub actual: Bill,
    pub tenon: Bill,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bill {
    pub nodes: usize,
    pub cost: HourlyPrice,
}

impl AddAssign for Bill {
    fn add_assign(&mut self, other: Self) {
        *self = Self { nodes: self.nodes + other.nodes, cost: self.cost + other.cost };
    }
}

impl Bill {
    /// From each node's price. Also how many have none.
    pub(crate) fn of(prices: impl Iterator<Item = Option<HourlyPrice>>) -> (Self, usize) {
        let (mut bill, mut unpriced) = (Self::default(), 0);
        for price in prices {
            bill += Self { nodes: 1, cost: price.unwrap_or_default() };
            unpriced += usize::from(price.is_none());
        }
        (bill, unpriced)
    }

    /// In dollars an hour. Negative if this bill is the higher.
    pub fn saving_on(self, other: Self) -> f64 {
        other.cost.saturating_sub(self.cost).dollars() - self.cost.saturating_sub(other.cost).dollars()
    }
}

impl Forecast {
    /// In dollars an hour. Negative if Tenon would cost more.
    pub fn savings(&self) -> f64 {
        self.tenon.saving_on(self.actual)
    }
}

impl Purchases {
    /// In dollars an hour. Negative if Tenon's would have cost more.
    pub fn savings(&self) -> f64 {
        self.tenon.saving_on(self.actual)
    }
}
