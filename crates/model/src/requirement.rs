use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use crate::{Labels, Name, keys};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    Gte,
    Lte,
}

impl Operator {
    const ALL: [Self; 8] =
        [Self::In, Self::NotIn, Self::Exists, Self::DoesNotExist, Self::Gt, Self::Lt, Self::Gte, Self::Lte];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::In => "In",
            Self::NotIn => "NotIn",
            Self::Exists => "Exists",
            Self::DoesNotExist => "DoesNotExist",
            Self::Gt => "Gt",
            Self::Lt => "Lt",
            Self::Gte => "Gte",
            Self::Lte => "Lte",
        }
    }

    pub fn is_bound(self) -> bool {
        matches!(self, Self::Gt | Self::Lt | Self::Gte | Self::Lte)
    }
}

impl FromStr for Operator {
    type Err = RequirementError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let known = Self::ALL.into_iter().find(|operator| operator.as_str() == text);
        known.ok_or_else(|| RequirementError::UnknownOperator(text.to_owned()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RequirementError {
    #[error("{0:?} is not an operator")]
    UnknownOperator(String),
    #[error("operator In has no values")]
    NoValues,
    #[error("operator {} takes one whole number that is not negative, not {values:?}", operator.as_str())]
    BadBound { operator: Operator, values: Vec<Name> },
    #[error("minValues is {min_values}, but only {listed} values are listed")]
    TooFewValues { min_values: u32, listed: usize },
}

impl RequirementError {
    pub fn remedy(&self) -> String {
        match self {
            Self::UnknownOperator(_) => format!("write one of {}", Operator::ALL.map(Operator::as_str).join(", ")),
            Self::NoValues => "list at least one value, or use Exists".into(),
            Self::BadBound { .. } => "write one number, as in values: [\"4\"]".into(),
            Self::TooFewValues { .. } => "list more values, or lower minValues".into(),
        }
    }
}

/// A condition on one label.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Requirement {
    pub key: Name,
    pub operator: Operator,
    /// Shared by the versions of a NodeClaim, which can list 600 instance types.
    pub values: Arc<[Name]>,
    /// How many distinct values of the key a NodeClaim's instance types must supply.
    pub min_values: Option<u32>,
}

impl Requirement {
    pub fn new<V: Into<Name>>(key: impl Into<Name>, operator: Operator, values: impl IntoIterator<Item = V>) -> Self {
        Self { key: key.into(), operator, values: values.into_iter().map(Into::into).collect(), min_values: None }
    }

    pub fn validate(&self) -> Result<(), RequirementError> {
        let listed = self.values.len();
        match (self.operator, self.min_values) {
            (Operator::In, _) if listed == 0 => Err(RequirementError::NoValues),
            (Operator::In, Some(min_values)) if listed < min_values as usize => {
                Err(RequirementError::TooFewValues { min_values, listed })
            }
            (operator, _) if operator.is_bound() && self.bound().is_none_or(|bound| bound < 0) => {
                Err(RequirementError::BadBound { operator, values: self.values.to_vec() })
            }
            _ => Ok(()),
        }
    }

    /// The operand of `Gt`, `Lt`, `Gte` or `Lte`.
    pub fn bound(&self) -> Option<i64> {
        match &*self.values {
            [value] => value.parse().ok(),
            _ => None,
        }
    }

    /// Whether it names dedicated tenancy, or rules out the default.
    pub fn asks_for_dedicated(&self) -> bool {
        *self.key == *keys::TENANCY && !self.values.is_empty() && self.allows(Some(keys::DEDICATED))
    }

    /// Whether a label with this value, or an absent one, satisfies the requirement.
    pub fn allows(&self, value: Option<&str>) -> bool {
        let listed = || value.is_some_and(|value| self.values.iter().any(|listed| **listed == *value));
        let compare = |holds: fn(&i64, &i64) -> bool| {
            value.and_then(|value| value.parse().ok()).zip(self.bound()).is_some_and(|(own, bound)| holds(&own, &bound))
        };
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => compare(i64::gt),
            Operator::Lt => compare(i64::lt),
            Operator::Gte => compare(i64::ge),
            Operator::Lte => compare(i64::le),
        }
    }

    /// Whether a node with these labels satisfies the requirement. A deprecated alias falls back to its stable label.
    pub fn allows_node(&self, labels: &Labels) -> bool {
        self.allows(labels.get(&self.key).or_else(|| labels.get(keys::canonical(&self.key))))
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.operator, &*self.values) {
            (Operator::In, [value]) => write!(f, "{}={value}", self.key),
            (Operator::Exists | Operator::DoesNotExist, _) => write!(f, "{} {}", self.key, self.operator.as_str()),
            (operator, [value]) if operator.is_bound() => write!(f, "{} {} {value}", self.key, operator.as_str()),
            (operator, values) => write!(f, "{} {} [{}]", self.key, operator.as_str(), values.join(", ")),
        }
    }
}
