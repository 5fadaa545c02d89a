//! Typed reads. Unquoted values follow YAML 1.1, as they do in `kubectl`.

use tenon_model::{HourlyPrice, Lifetime, Quantity, SignedDuration, Timestamp, parse_duration};

use super::Value;
use super::tree::Form;
use crate::error::Result;

impl<'a> Value<'a> {
    fn parse<T>(self, parse: impl FnOnce(&'a str) -> Result<T>) -> Result<Option<T>> {
        self.text()?.map(parse).transpose()
    }

    /// Text, with the empty string taken as absent, as Kubernetes does.
    pub fn nonempty(self) -> Result<Option<&'a str>> {
        Ok(self.text()?.filter(|text| !text.is_empty()))
    }

    pub fn bool(self) -> Result<Option<bool>> {
        self.parse(|text| match text.to_ascii_lowercase().as_str() {
            "true" | "yes" | "y" | "on" => Ok(true),
            "false" | "no" | "n" | "off" => Ok(false),
            _ => Err(self.invalid("expected a boolean", "write true or false")),
        })
    }

    /// A boolean that is false when absent.
    pub fn flag(self) -> Result<bool> {
        Ok(self.bool()? == Some(true))
    }

    pub fn int<T: TryFrom<i64>>(self) -> Result<Option<T>> {
        self.parse(|text| {
            let number = if self.form()? == Form::Plain { yaml_int(text) } else { text.parse().ok() };
            let number = number
                .or_else(|| text.parse().ok().filter(|float: &f64| float.fract() == 0.0).map(|float| float as i64))
                .ok_or_else(|| self.invalid("expected a whole number", "write digits only, such as 3"))?;
            let remedy = if number < 0 { "write zero or more" } else { "write a smaller number" };
            T::try_from(number).map_err(|_| self.invalid("the number is out of range", remedy))
        })
    }

    pub fn int_within<T: TryFrom<i64>>(self, least: i64, most: i64) -> Result<Option<T>> {
        if self.int::<i64>()?.is_some_and(|number| !(least..=most).contains(&number)) {
            return Err(self.invalid("the number is out of range", format!("write a number from {least} to {most}")));
        }
        self.int()
    }

    pub fn float(self) -> Result<Option<f64>> {
        self.parse(|text| {
            let number = text.parse().ok().filter(|number: &f64| number.is_finite());
            number.ok_or_else(|| self.invalid("expected a number", "write digits and a decimal point, such as 0.25"))
        })
    }

    /// Dollars per hour.
    pub fn price(self) -> Result<Option<HourlyPrice>> {
        self.parse(|text| text.parse().map_err(|_| self.invalid("not a price", "write dollars per hour, such as 0.05")))
    }

    pub fn quantity(self) -> Result<Option<Quantity>> {
        self.parse(|text| {
            let is_plain = self.form()? == Form::Plain;
            let is_decimal = !text.starts_with('0') && !text.contains('_');
            let number = if is_plain && !is_decimal { yaml_int(text) } else { None };
            let parsed = number.map_or_else(|| text.trim().parse::<Quantity>(), |number| number.to_string().parse());
            parsed.map_err(|error| self.invalid(&error, error.remedy()))
        })
    }

    pub fn duration(self) -> Result<Option<SignedDuration>> {
        self.parse(|text| parse_duration(text).map_err(|error| self.invalid(&error, error.remedy())))
    }

    /// A duration, or `Never`.
    pub fn lifetime(self) -> Result<Option<Lifetime>> {
        self.parse(|text| {
            text.parse::<Lifetime>().map_err(|error| self.invalid(&error, format!("{}, or Never", error.remedy())))
        })
    }

    pub fn timestamp(self) -> Result<Option<Timestamp>> {
        let invalid = |_| self.invalid("not a time", "write it as in 2026-01-31T09:30:00Z");
        self.nonempty()?.map(|text| text.parse().map_err(invalid)).transpose()
    }

    /// As `kubectl` would send it, less the fields that are null.
    pub fn to_json(self) -> Result<serde_json::Value> {
        let text = || self.text().map(Option::unwrap_or_default);
        Ok(match self.form()? {
            Form::Null => serde_json::Value::Null,
            Form::Map => {
                let fields = self.entries()?.filter(|(_, value)| value.exists());
                fields.map(|(key, value)| Ok((key, value.to_json()?))).collect::<Result<_>>()?
            }
            Form::List => self.list(Self::to_json)?.into(),
            Form::Quoted => text()?.into(),
            Form::Plain => match (self.bool(), yaml_int(text()?), self.float()) {
                (Ok(Some(flag)), ..) => flag.into(),
                (_, Some(number), _) => number.into(),
                (.., Ok(Some(number))) => number.into(),
                _ => text()?.into(),
            },
        })
    }

    /// One of a fixed set of words. The empty string is absent.
    pub fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(text) = self.nonempty()? else { return Ok(None) };
        match choices.iter().find(|(word, _)| *word == text) {
            Some((_, choice)) => Ok(Some(*choice)),
            None => {
                let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
                Err(self.invalid("not a known value", format!("write one of {}", words.join(", "))))
            }
        }
    }
}

/// Also reads `1_000`, `0x1f`, `0b11`, `0o17` and `017`.
fn yaml_int(text: &str) -> Option<i64> {
    let digits = text.replace('_', "");
    let prefixed = [("0x", 16), ("0b", 2), ("0o", 8), ("0", 8)]
        .into_iter()
        .find_map(|(prefix, radix)| i64::from_str_radix(digits.strip_prefix(prefix)?, radix).ok());
    prefixed.or_else(|| digits.parse().ok())
}
