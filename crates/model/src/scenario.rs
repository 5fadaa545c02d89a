use std::f64::consts::TAU;
use std::fmt;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::{
    CapacityType, HourlyPrice, Kind, Labels, Meta, Name, Object, ObjectKey, Workload, WorkloadKind, format_duration,
    glob_matches, keys,
};

/// What happens to a simulated cluster, and for how long.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scenario {
    pub duration: Option<SignedDuration>,
    pub boot_time: Option<SignedDuration>,
    /// Percent off the on-demand price, in place of the catalog's spot prices.
    pub spot_discount: Option<u8>,
    /// As written, which need not be in order of time.
    pub events: Vec<ScenarioEvent>,
    pub daily_loads: Vec<DailyLoad>,
    pub trace: Option<Trace>,
}

/// A recorded workload.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Trace {
    /// When the recording began, if it says.
    pub start: Option<Timestamp>,
    pub length: SignedDuration,
    pub events: Vec<ScenarioEvent>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScenarioEvent {
    /// From the start.
    pub at: SignedDuration,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Scale { kind: WorkloadKind, key: ObjectKey, replicas: u32 },
    Apply(Manifest),
    Delete(ManifestKind, ObjectKey),
    Cloud(Box<CloudAction>),
}

/// Something that can be applied to a cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Manifest {
    Object(Object),
    Workload(Arc<Workload>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ManifestKind {
    Object(Kind),
    Workload(WorkloadKind),
}

/// Something that happens to a part of the cloud.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CloudAction {
    pub selector: OfferingSelector,
    pub effect: CloudEffect,
}

/// What has no `lasts` holds until the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CloudEffect {
    /// Only `remaining` more of these machines can run.
    Unavailable {
        remaining: u32,
        lasts: Option<SignedDuration>,
    },
    Price {
        change: Repricing,
        lasts: Option<SignedDuration>,
    },
    /// Machines are taken back, `notice` after a warning.
    Interrupt {
        share: Share,
        notice: SignedDuration,
    },
    /// Machines are lost without a warning.
    Fail {
        share: Share,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repricing {
    To(HourlyPrice),
    /// Millionths of the price so far.
    Times(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Share {
    Percent(u8),
    Count(u32),
}

/// An empty list matches everything. Types and zones are patterns, in which `*` stands for any text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OfferingSelector {
    pub instance_types: Vec<Name>,
    pub zones: Vec<Name>,
    pub capacity_types: Vec<CapacityType>,
}

/// A workload's replicas over each day: a cosine from `min` up to `max` and back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DailyLoad {
    pub kind: WorkloadKind,
    pub key: ObjectKey,
    pub min: u32,
    pub max: u32,
    /// From the start.
    pub peak_at: SignedDuration,
    /// How often the replicas are adjusted. Never zero.
    pub every: SignedDuration,
}

impl Scenario {
    /// All that is applied after the start.
    pub fn manifests_mut(&mut self) -> impl Iterator<Item = &mut Manifest> {
        let traced = self.trace.iter_mut().flat_map(|trace| &mut trace.events);
        self.events.iter_mut().chain(traced).filter_map(|event| match &mut event.action {
            Action::Apply(manifest) => Some(manifest),
            _ => None,
        })
    }
}

impl Manifest {
    pub fn kind(&self) -> ManifestKind {
        match self {
            Self::Object(object) => ManifestKind::Object(object.kind()),
            Self::Workload(workload) => ManifestKind::Workload(workload.kind),
        }
    }

    pub fn meta(&self) -> &Meta {
        match self {
            Self::Object(object) => object.meta(),
            Self::Workload(workload) => &workload.meta,
        }
    }
}

impl Repricing {
    pub const MILLION: u64 = 1_000_000;

    pub fn apply(self, price: HourlyPrice) -> HourlyPrice {
        // As high as a catalog's prices go, so that a fleet's total cannot overflow.
        const MOST_NANOS: u128 = 100_000_000_000_000;
        match self {
            Self::To(price) => price,
            Self::Times(factor) => {
                let nanos = u128::from(price.nanos()) * u128::from(factor) / u128::from(Self::MILLION);
                HourlyPrice::from_nanos(nanos.min(MOST_NANOS) as u64)
            }
        }
    }
}

impl Share {
    /// A percentage is rounded up.
    pub fn of(self, all: usize) -> usize {
        match self {
            Self::Percent(percent) => (all * usize::from(percent)).div_ceil(100),
            Self::Count(count) => all.min(count as usize),
        }
    }
}

impl OfferingSelector {
    /// `labels` are an offering's or a machine's.
    pub fn matches(&self, instance_type: &str, labels: &Labels) -> bool {
        let label = |key| labels.get(key).unwrap_or_default();
        let any = |patterns: &[Name], text| patterns.is_empty() || patterns.iter().any(|own| glob_matches(own, text));
        any(&self.instance_types, instance_type)
            && any(&self.zones, label(keys::ZONE))
            && (self.capacity_types.is_empty()
                || self.capacity_types.iter().any(|own| own.as_str() == label(keys::CAPACITY_TYPE)))
    }
}

impl DailyLoad {
    pub const DAY: SignedDuration = SignedDuration::from_hours(24);

    pub fn replicas_at(&self, time: SignedDuration) -> u32 {
        let height = (1.0 + (TAU * (time - self.peak_at).div_duration_f64(Self::DAY)).cos()) / 2.0;
        self.min + (f64::from(self.max - self.min) * height).round() as u32
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scale { key, replicas, .. } => write!(f, "{} to {replicas}", key.name),
            Self::Apply(manifest) => write!(f, "apply {}", manifest.meta().name),
            Self::Delete(_, key) => write!(f, "delete {}", key.name),
            Self::Cloud(action) => action.fmt(f),
        }
    }
}

impl fmt::Display for CloudAction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let selector = &self.selector;
        let span = |lasts: Option<_>| lasts.map(|own| format!(" for {}", format_duration(own))).unwrap_or_default();
        match self.effect {
            CloudEffect::Unavailable { remaining: 0, lasts } => write!(f, "{selector} sold out{}", span(lasts)),
            CloudEffect::Unavailable { remaining, lasts } => write!(f, "{remaining} {selector} left{}", span(lasts)),
            CloudEffect::Price { change, lasts } => write!(f, "{selector} at {change}{}", span(lasts)),
            CloudEffect::Interrupt { share, .. } => write!(f, "{share} {selector} interrupted"),
            CloudEffect::Fail { share } => write!(f, "{share} {selector} lost"),
        }
    }
}

impl fmt::Display for OfferingSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let capacity_types: Vec<_> = self.capacity_types.iter().map(|own| own.as_str()).collect();
        for words in [capacity_types.join("/"), self.instance_types.join("/")].iter().filter(|own| !own.is_empty()) {
            write!(f, "{words} ")?;
        }
        f.write_str("machines")?;
        if self.zones.is_empty() { Ok(()) } else { write!(f, " in {}", self.zones.join("/")) }
    }
}

impl fmt::Display for Repricing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::To(price) => price.fmt(f),
            Self::Times(factor) => write!(f, "{} times the price", *factor as f64 / Self::MILLION as f64),
        }
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Percent(100) => f.write_str("all"),
            Self::Percent(percent) => write!(f, "{percent}% of"),
            Self::Count(count) => write!(f, "{count} of the"),
        }
    }
}

impl fmt::Display for ManifestKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Object(Kind::Volume) => f.write_str("PersistentVolume"),
            Self::Object(Kind::VolumeClaim) => f.write_str("PersistentVolumeClaim"),
            Self::Object(kind) => write!(f, "{kind:?}"),
            Self::Workload(kind) => f.write_str(kind.as_str()),
        }
    }
}
