//! Voluntary disruption: removing and replacing nodes that are empty, drifted or underused.
//!
//! `assess` keeps each claim's conditions, and notes which are empty or drifted. When something relevant has changed,
//! `decide` takes a `survey` of the nodes that may go, and has the planner look for moves through an `inquiry`. Each
//! move becomes a `command`, which taints, waits for `consent` and deletes, while `landing` steers the evicted
//! pods' successors. Commands live in memory only: a taint that none accounts for is removed.

mod assess;
mod blocker;
mod budget;
mod command;
mod consent;
mod decide;
mod drift;
mod inquiry;
mod landing;
mod offline;
mod pace;
mod progress;
mod projection;
mod reporting;
mod shortage;
mod standing;
mod surge;
mod surplus;
mod survey;
mod tuning;
mod wear;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use tenon_model::{Name, ObjectKey, Timestamp};
use tenon_planner::Move;

pub use blocker::is_pinned;
use command::{Command, CommandId};
pub use command::{has_reason, is_tainted};
pub use drift::{DRIFTED, expiry_ahead_of};
pub use inquiry::{Findings, Inquiry};
pub use offline::{Outlook, Prospect, Removal};
use pace::{Pace, Strikes};
pub use projection::Projection;
pub use standing::Standings;
pub use surge::SURGED_POD;

/// Why nodes are removed, as budgets name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DisruptionReason {
    Empty,
    Drifted,
    Underutilized,
}

use DisruptionReason as Reason;

impl DisruptionReason {
    pub const ALL: [Self; 3] = [Self::Empty, Self::Drifted, Self::Underutilized];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::Drifted => "Drifted",
            Self::Underutilized => "Underutilized",
        }
    }
}

impl fmt::Display for DisruptionReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// What is known about a claim beyond its object.
#[derive(Default)]
struct Notes {
    /// Exact, whereas the claim's status skips events that follow each other closely.
    last_pod_event: Option<Timestamp>,
    nominated_until: Option<Timestamp>,
    rollbacks: u32,
    spared_until: Option<Timestamp>,
    /// Why the planner last found no replacement for it.
    not_replaced: Option<String>,
}

/// Consolidation moves that wait to be validated. They keep their nodes and their share of the budgets meanwhile.
struct Proposal {
    due: Timestamp,
    moves: Vec<Move>,
}

#[derive(Default)]
pub struct Disruptor {
    /// By claim.
    notes: BTreeMap<Name, Notes>,
    /// The claims that are empty and consolidatable, and since when.
    empty: BTreeMap<Name, Timestamp>,
    drifted: BTreeSet<Name>,
    /// What the cloud last said about an instance's drift, by provider ID.
    provider_drift: BTreeMap<Name, Option<Name>>,
    /// By [`Reason`].
    paces: [Pace; 3],
    /// By [`Reason`]: how many nodes only budgets could have kept from going, at the last look.
    eligible: [usize; 3],
    /// Drift has had its turn at the budgets, so consolidation is next.
    favours_consolidation: bool,
    /// How many pods have left nodes that were staying: a measure of how much the workload has changed.
    departures: usize,
    /// By pool.
    strikes: BTreeMap<Name, Strikes>,
    shortages: shortage::Shortages,
    wear: wear::Wear,
    findings: Option<Findings>,
    proposal: Option<Proposal>,
    commands: BTreeMap<CommandId, Command>,
    commands_issued: CommandId,
    /// By claim.
    holds: BTreeMap<Name, landing::Hold>,
    surges: BTreeMap<ObjectKey, surge::Surge>,
}

impl Disruptor {
    fn notes(&mut self, claim: &Name) -> &mut Notes {
        self.notes.entry(claim.clone()).or_default()
    }
}
