//! Why a node stays, as data.

use std::fmt;

use tenon_model::{HourlyPrice, ObjectKey};

use crate::Reason;

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Kept {
    NotCandidate,
    UnknownPrice,
    Unmovable {
        pod: ObjectKey,
        reason: Reason,
    },
    NothingCheaper {
        price: HourlyPrice,
        replacement: HourlyPrice,
    },
    /// The saving does not pay for the evictions and for running old and new nodes side by side.
    NotWorthIt {
        saving: HourlyPrice,
        needed: HourlyPrice,
        evictions: usize,
    },
    BelowMinimum {
        saving: HourlyPrice,
        least: HourlyPrice,
    },
    Unbalanced {
        score: f64,
        least: f64,
    },
    SpotToSpotOff,
    TooFewSpotTypes {
        found: usize,
        needed: usize,
    },
    MinValues,
    WouldStrand,
}

impl fmt::Display for Kept {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotCandidate => f.write_str("it is not a candidate for consolidation"),
            Self::UnknownPrice => f.write_str("its price is unknown: the catalog has no offering with its type, zone and capacity type"),
            Self::Unmovable { pod, reason } => write!(f, "pod {pod} fits on no other node, and gets no new one: {reason}"),
            Self::NothingCheaper { price, replacement } => {
                write!(f, "it costs {price}, and new nodes for the pods that fit nowhere else would cost {replacement}")
            }
            Self::NotWorthIt { saving, needed, evictions } => {
                write!(f, "removing it would save {saving}, but evicting its {evictions} pods takes a saving of {needed} to be worth it")
            }
            Self::BelowMinimum { saving, least } => write!(f, "removing it would save {saving}, below its NodePool's minimum of {least}"),
            Self::Unbalanced { score, least } => {
                write!(f, "removing it scores {score:.2} in savings for disruption, and the Balanced policy needs {least}")
            }
            Self::SpotToSpotOff => f.write_str("only another spot node would be cheaper, and the feature gate SpotToSpotConsolidation is off"),
            Self::TooFewSpotTypes { found, needed } => {
                write!(f, "{found} cheaper spot types hold its pods, and replacing a spot node takes {needed}")
            }
            Self::MinValues => f.write_str("too few cheaper instance types hold its pods to meet the NodePool's minValues"),
            Self::WouldStrand => f.write_str(
                "its pods fit elsewhere only if each goes to its planned node, which kube-scheduler would miss with --placement off",
            ),
        }
    }
}
