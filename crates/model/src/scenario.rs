use std::fmt;

use jiff::SignedDuration;

use crate::{ObjectKey, WorkloadKind};

/// What happens to a simulated cluster, and for how long.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scenario {
    pub duration: Option<SignedDuration>,
    pub boot_time: Option<SignedDuration>,
    /// As written, which need not be in order of time.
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
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scale { key, replicas, .. } => write!(f, "{} to {replicas}", key.name),
        }
    }
}
