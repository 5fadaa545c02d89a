use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign};
use std::str::FromStr;

const NANOS_PER_DOLLAR: f64 = 1e9;
/// As cloud price lists count.
pub const HOURS_PER_MONTH: f64 = 730.0;
/// Far above any machine's price, and low enough that a fleet's total cannot overflow.
const MAX_DOLLARS: f64 = 100_000.0;

/// Billionths of a US dollar per hour. Integral, so sums ignore order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HourlyPrice(u64);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a price: write dollars per hour between 0 and {MAX_DOLLARS}, such as 0.05")]
pub struct PriceError(String);

impl HourlyPrice {
    pub const ZERO: Self = Self(0);

    pub const fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    pub fn from_dollars(dollars: f64) -> Result<Self, PriceError> {
        if (0.0..=MAX_DOLLARS).contains(&dollars) {
            Ok(Self((dollars * NANOS_PER_DOLLAR).round() as u64))
        } else {
            Err(PriceError(dollars.to_string()))
        }
    }

    pub const fn nanos(self) -> u64 {
        self.0
    }

    pub fn dollars(self) -> f64 {
        self.0 as f64 / NANOS_PER_DOLLAR
    }

    pub fn dollars_per_month(self) -> f64 {
        self.dollars() * HOURS_PER_MONTH
    }

    pub fn times(self, count: u32) -> Self {
        Self(self.0.saturating_mul(count.into()))
    }

    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl FromStr for HourlyPrice {
    type Err = PriceError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::from_dollars(text.parse().map_err(|_| PriceError(text.to_owned()))?)
    }
}

impl Add for HourlyPrice {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for HourlyPrice {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for HourlyPrice {
    fn sum<I: Iterator<Item = Self>>(prices: I) -> Self {
        prices.fold(Self::ZERO, Add::add)
    }
}

impl fmt::Display for HourlyPrice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "${:.4}/h", self.dollars())
    }
}
