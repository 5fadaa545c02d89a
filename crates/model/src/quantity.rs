use std::str::FromStr;

const NANO: u128 = 1_000_000_000;
const BINARY_UNITS: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL_UNITS: [(&str, i32); 10] =
    [("n", -9), ("u", -6), ("m", -3), ("", 0), ("k", 3), ("M", 6), ("G", 9), ("T", 12), ("P", 15), ("E", 18)];

/// A Kubernetes quantity that is not negative, in billionths. Like Kubernetes, it rounds up and saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity(u128);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuantityError {
    #[error("{0:?} is not a quantity")]
    NotANumber(String),
    #[error("{unit:?} is not a Kubernetes unit")]
    UnknownUnit { number: String, unit: String },
    #[error("{0:?} is negative")]
    Negative(String),
}

impl QuantityError {
    pub fn remedy(&self) -> String {
        match self {
            Self::UnknownUnit { number, unit } => {
                let initial = unit.trim().chars().next().map(|letter| letter.to_ascii_uppercase());
                match initial {
                    _ if scale_of(unit.trim()).is_some() => format!("write {number}{} without spaces", unit.trim()),
                    Some('K') => format!("write {number}k (decimal) or {number}Ki (binary)"),
                    Some(letter @ ('M' | 'G' | 'T' | 'P' | 'E')) => {
                        format!("write {number}{letter} (decimal) or {number}{letter}i (binary)")
                    }
                    _ => "use no unit, or one of m, k, M, G, T, Ki, Mi, Gi and Ti".into(),
                }
            }
            Self::NotANumber(_) => "write a number with an optional unit, such as 2, 500m or 4Gi".into(),
            Self::Negative(_) => "write zero or more".into(),
        }
    }
}

impl Quantity {
    pub fn whole(self) -> i64 {
        i64::try_from(self.0.div_ceil(NANO)).unwrap_or(i64::MAX)
    }

    pub fn millis(self) -> i64 {
        i64::try_from(self.0.div_ceil(NANO / 1000)).unwrap_or(i64::MAX)
    }
}

/// The powers of ten and of 1024 that a suffix stands for.
fn scale_of(unit: &str) -> Option<(i32, u32)> {
    if let Some(index) = BINARY_UNITS.iter().position(|binary| *binary == unit) {
        return Some((0, index as u32 + 1));
    }
    let named = DECIMAL_UNITS.iter().find(|(name, _)| *name == unit).map(|(_, power)| *power);
    named.or_else(|| unit.strip_prefix(['e', 'E'])?.parse().ok()).map(|power| (power, 0))
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
        let (number, unit) = unsigned.split_at(end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.len() + fraction.len() == 0 || fraction.contains('.') {
            return Err(QuantityError::NotANumber(text.to_owned()));
        }
        let (tens, kibis) = scale_of(unit)
            .ok_or_else(|| QuantityError::UnknownUnit { number: number.to_owned(), unit: unit.to_owned() })?;

        // Keep as many digits as leave room for the binary unit; any that follow only round up.
        let most = (u128::MAX >> (10 * kibis)) / 10 - 1;
        let (mut digits, mut exponent, mut inexact) = (0u128, 9 + i64::from(tens) - fraction.len() as i64, false);
        for digit in whole.bytes().chain(fraction.bytes()).map(|byte| u128::from(byte - b'0')) {
            if digits < most {
                digits = digits * 10 + digit;
            } else {
                exponent += 1;
                inexact |= digit > 0;
            }
        }
        let digits = (digits + u128::from(inexact)) << (10 * kibis);
        if digits > 0 && text.starts_with('-') {
            return Err(QuantityError::Negative(text.to_owned()));
        }
        let power = 10u128.saturating_pow(u32::try_from(exponent.unsigned_abs()).unwrap_or(u32::MAX));
        let nanos = if exponent >= 0 { digits.saturating_mul(power) } else { digits.div_ceil(power) };
        Ok(Self(nanos.min(i64::MAX as u128 * NANO)))
    }
}
