//! What disruption tells of itself, for metrics and events. Nothing here changes a decision.

use tenon_model::{HourlyPrice, Kind, Name, NodeClaim, NodePool};
use tenon_planner::Move;

use super::command::{Command, DISRUPTION_REASON, has_reason};
use super::survey::Survey;
use super::{Disruptor, Reason};
use crate::Control;
use crate::facts::Fact;
use crate::protocol::{Notice, Severity};

impl Disruptor {
    /// By [`Reason`]. There is no look while nothing is empty or drifted, so the last one may have counted too many.
    pub fn eligible(&self) -> [usize; 3] {
        let [empty, drifted, underutilized] = self.eligible;
        [empty.min(self.empty.len()), drifted.min(self.drifted.len()), underutilized]
    }

    /// The reason of the command that ordered the claim.
    pub fn ordered_for(&self, claim: &Name) -> Option<Reason> {
        self.commands.values().find(|command| command.replacements.contains(claim)).map(|command| command.reason)
    }
}

impl Reason {
    /// The reason for which a command has marked the claim.
    pub(crate) fn of(claim: &NodeClaim) -> Option<Self> {
        let marked = claim.status.conditions.get(DISRUPTION_REASON).filter(|_| has_reason(claim))?;
        Self::ALL.into_iter().find(|reason| *reason.as_str() == *marked.reason)
    }

    /// As logs and metrics name it.
    pub fn lowercase(self) -> &'static str {
        match self {
            Self::Empty => "empty",
            Self::Drifted => "drifted",
            Self::Underutilized => "underutilized",
        }
    }
}

impl Control {
    /// By [`Reason`]: how many of the pool's nodes its budgets let go at one time.
    pub(crate) fn allowed_disruptions(&self, pool: &NodePool) -> [u32; 3] {
        let survey = Survey::new(self);
        let tally = survey.tally(pool);
        Reason::ALL.map(|reason| survey.limit(pool, reason, tally).nodes)
    }

    /// By what was bought, which a shortage may have made dearer than what was planned.
    pub(super) fn note_saving(&mut self, command: &Command) {
        if command.reason == Reason::Drifted {
            return;
        }
        self.note(|control| {
            let price = |claims: &[Name]| -> HourlyPrice {
                claims.iter().filter_map(|claim| control.claim_price(control.cluster.claim(claim)?)).sum()
            };
            Fact::Saved(command.reason, price(&command.removed).saturating_sub(price(&command.replacements)))
        });
    }

    /// For a move that a `Balanced` pool has weighed: on the node if it is alone, and otherwise on the pool.
    pub(super) fn report_approval(&mut self, command: &Command, planned: &Move) {
        const APPROVED: &str = "ConsolidationApproved";
        let weighed =
            command.terms.iter().filter(|(_, terms)| terms.balanced && command.reason == Reason::Underutilized);
        for pool in weighed.filter_map(|(pool, _)| self.cluster.pool(pool).cloned()).collect::<Vec<_>>() {
            let (nodes, saving, pods) = (planned.removed.len(), planned.saving, planned.evictions);
            let message = format!("Removing {nodes} node(s) saves {saving}, which is worth evicting {pods} pod(s)");
            match nodes {
                1 => self.tell_all(&planned.removed, APPROVED, &message),
                _ => self
                    .say_once(Notice::new(Severity::Debug, message).about(Kind::NodePool, &pool.meta).event(APPROVED)),
            }
        }
    }
}
