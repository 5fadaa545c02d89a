//! Tenon's controllers, as state machines: inputs and the time in, effects out.

pub mod cloud;
pub mod protocol;
mod settings;

use tenon_model::{Kind, Timestamp};

use protocol::{Effect, Input, OpId};
pub use settings::{Placement, Settings};

/// Names the offering that a claim was planned as: `TYPE/ZONE/CAPACITY-TYPE`. A cloud breaks price ties in its favour.
pub const PLANNED_OFFERING: &str = "tenon.dev/planned-offering";

pub struct Control {
    stopped: bool,
}

impl Control {
    pub fn new(settings: Settings) -> Self {
        Self { stopped: settings.serves(&Default::default()) }
    }

    pub fn watched_kinds(&self) -> &'static [Kind] {
        &[Kind::DaemonSet, Kind::Namespace, Kind::Node, Kind::NodeClaim, Kind::NodeClass, Kind::NodePool, Kind::Pod]
    }

    pub fn handle(&mut self, _now: Timestamp, input: Input) {
        self.stopped |= matches!(input, Input::Shutdown);
    }

    pub fn poll_effect(&mut self) -> Option<(OpId, Effect)> {
        None
    }

    pub fn next_wake(&self) -> Option<Timestamp> {
        None
    }

    pub fn is_synced(&self) -> bool {
        true
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped
    }
}
