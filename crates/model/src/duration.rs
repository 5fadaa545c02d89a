use std::fmt;
use std::str::FromStr;

use jiff::SignedDuration;

const SECOND: i128 = 1_000_000_000;
const UNITS: [(&str, i128); 8] = [
    ("ns", 1),
    ("us", 1_000),
    ("µs", 1_000),
    ("μs", 1_000),
    ("ms", 1_000_000),
    ("s", SECOND),
    ("m", 60 * SECOND),
    ("h", 3600 * SECOND),
];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DurationError {
    #[error("{0:?} is not a duration")]
    Malformed(String),
    #[error("{0:?} is longer than 292 years")]
    TooLong(String),
}

impl DurationError {
    pub fn remedy(&self) -> String {
        match self {
            Self::Malformed(_) => "write numbers with the units h, m, s or ms, such as 45s or 1h30m (a day is 24h)",
            Self::TooLong(_) => "write a shorter duration",
        }
        .into()
    }
}

/// Reads a duration that is not negative, in Go's syntax: `90s`, `1h30m`, `1.5h`.
pub fn parse_duration(text: &str) -> Result<SignedDuration, DurationError> {
    let malformed = || DurationError::Malformed(text.to_owned());
    let too_long = || DurationError::TooLong(text.to_owned());
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = text.strip_prefix('+').unwrap_or(text);
    if rest == "0" {
        return Ok(SignedDuration::ZERO);
    }
    let mut total = 0i64;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c)).ok_or_else(malformed)?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let (_, nanos) = UNITS.into_iter().find(|(name, _)| *name == unit).ok_or_else(malformed)?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.len() + fraction.len() == 0 || fraction.contains('.') {
            return Err(malformed());
        }
        let digits = |text: &str| if text.is_empty() { Ok(0) } else { text.parse::<i64>().map_err(|_| too_long()) };
        let fraction = &fraction[..fraction.len().min(18)];
        let part = i128::from(digits(whole)?) * nanos
            + i128::from(digits(fraction)?) * nanos / 10i128.pow(fraction.len() as u32);
        total = i64::try_from(i128::from(total) + part).map_err(|_| too_long())?;
        rest = tail;
        if rest.is_empty() {
            return Ok(SignedDuration::from_nanos(total));
        }
    }
}

/// Writes a duration as [`parse_duration`] reads it, leaving out the units that are zero.
pub fn format_duration(duration: SignedDuration) -> String {
    let mut left = duration.as_nanos().max(0);
    let mut text = String::new();
    for (unit, nanos) in UNITS.into_iter().rev().filter(|(unit, _)| unit.is_ascii()) {
        if left >= nanos {
            text += &format!("{}{unit}", left / nanos);
            left %= nanos;
        }
    }
    if text.is_empty() { "0s".into() } else { text }
}

/// A duration, or `Never`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Lifetime {
    Limited(SignedDuration),
    #[default]
    Unlimited,
}

impl FromStr for Lifetime {
    type Err = DurationError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == "Never" { Ok(Self::Unlimited) } else { parse_duration(text).map(Self::Limited) }
    }
}

impl fmt::Display for Lifetime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Limited(duration) => f.write_str(&format_duration(*duration)),
            Self::Unlimited => f.write_str("Never"),
        }
    }
}
