use crate::{Conditions, HourlyPrice, Meta, Requirement, Resources};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PriceChange {
    Replace(HourlyPrice),
    /// Billionths of a dollar per hour.
    Add(i64),
    /// Billionths of the price: `-10%` is -100,000,000.
    Scale(i64),
}

impl PriceChange {
    /// Never less than zero.
    pub fn apply(self, price: HourlyPrice) -> HourlyPrice {
        let nanos = i128::from(price.nanos());
        let changed = match self {
            Self::Replace(price) => return price,
            Self::Add(amount) => nanos + i128::from(amount),
            Self::Scale(share) => nanos + nanos * i128::from(share) / 1_000_000_000,
        };
        HourlyPrice::from_nanos(changed.clamp(0, i128::from(u64::MAX >> 20)) as u64)
    }
}

/// Corrects the catalog's price or capacity for the offerings that it selects.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeOverlay {
    pub meta: Meta,
    pub requirements: Vec<Requirement>,
    pub weight: i32,
    pub price: Option<PriceChange>,
    /// Extended resources to add.
    pub capacity: Resources,
    pub conditions: Conditions,
}
