//! The latest decisions. They are kept in memory only, and nothing is decided from them.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};
use tenon_model::{HourlyPrice, Name, NodeClaim, SignedDuration, Timestamp, keys};
use tenon_planner::{Move, PlannedNode};

use super::{Listed, Selection, clipped};
use crate::protocol::Notice;
use crate::provision::planned_offering;
use crate::{Control, DisruptionReason};

const MOST_KEPT: usize = 200;
const MOST_NAMED: usize = 10;
/// Like decisions that come this close together are one entry, so that no single plan fills the log.
const TOGETHER: SignedDuration = SignedDuration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Buy,
    Remove,
    Replace,
    /// Takes back a removal.
    Keep,
}

impl Action {
    /// As it is serialized.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Buy => "buy",
            Self::Remove => "remove",
            Self::Replace => "replace",
            Self::Keep => "keep",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Machines {
    pub count: usize,
    /// The first few.
    pub names: Vec<Name>,
    /// How many of each, as far as they are known.
    pub instance_types: BTreeMap<Name, usize>,
}

impl Machines {
    fn add(&mut self, machine: Subject) {
        self.count += 1;
        if self.names.len() < MOST_NAMED {
            self.names.push(machine.name);
        }
        machine.instance_type.into_iter().for_each(|name| *self.instance_types.entry(name).or_default() += 1);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Decision {
    /// Counts from 1 since the process started.
    pub id: u64,
    pub at: Timestamp,
    pub action: Action,
    /// Bought or kept.
    pub added: Machines,
    pub removed: Machines,
    /// How many it makes room for, or moves.
    pub pods: usize,
    pub reason: String,
    /// Of the machines whose price is known. Negative for a saving.
    pub cost_change_per_hour: f64,
}

/// What a node is bought for, other than to replace another.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Pods,
    Replicas,
}

struct Subject {
    name: Name,
    instance_type: Option<Name>,
    price: HourlyPrice,
}

impl Subject {
    fn planned(name: &Name, node: &PlannedNode) -> Self {
        Self { name: name.clone(), instance_type: Some(node.instance_type.name.clone()), price: node.offering.price }
    }
}

struct Entry {
    decision: Decision,
    added_price: HourlyPrice,
    removed_price: HourlyPrice,
}

impl Entry {
    fn add(&mut self, machine: Subject) {
        self.added_price += machine.price;
        self.decision.added.add(machine);
    }

    fn remove(&mut self, machine: Subject) {
        self.removed_price += machine.price;
        self.decision.removed.add(machine);
    }

    fn describe(&self) -> Decision {
        let (more, less) = (self.added_price, self.removed_price);
        let cost_change_per_hour = more.saturating_sub(less).dollars() - less.saturating_sub(more).dollars();
        Decision { cost_change_per_hour, ..self.decision.clone() }
    }
}

/// The newest first.
#[derive(Default)]
pub(crate) struct DecisionLog(VecDeque<Entry>);

impl DecisionLog {
    fn entry(&mut self, at: Timestamp, action: Action, reason: &str) -> &mut Entry {
        let last = self.0.front().map(|entry| &entry.decision);
        let is_same = |last: &Decision| {
            (last.action, &*last.reason) == (action, reason) && at.duration_since(last.at) <= TOGETHER
        };
        if !last.is_some_and(is_same) {
            let decision = Decision {
                id: last.map_or(1, |last| last.id + 1),
                at,
                action,
                added: Machines::default(),
                removed: Machines::default(),
                pods: 0,
                reason: clipped(reason),
                cost_change_per_hour: 0.0,
            };
            self.0.truncate(MOST_KEPT - 1);
            self.0.push_front(Entry { decision, added_price: HourlyPrice::ZERO, removed_price: HourlyPrice::ZERO });
        }
        &mut self.0[0]
    }

    pub(super) fn list(&self, selection: &Selection) -> Listed<Decision> {
        let is_selected = |entry: &&Entry| {
            let Decision { action, added, removed, reason, .. } = &entry.decision;
            let names = [added, removed].into_iter().flat_map(|own| own.names.iter().chain(own.instance_types.keys()));
            selection.admits(names.map(|name| &**name).chain([action.as_str(), reason]))
        };
        let forgotten = self.0.back().map_or(0, |oldest| oldest.decision.id as usize - 1);
        Listed { items: self.0.iter().filter(is_selected).map(Entry::describe).collect(), left_out: forgotten }
    }
}

impl Control {
    pub(crate) fn log_purchase(&mut self, claim: &Name, node: &PlannedNode, purpose: Purpose) {
        let reason = match purpose {
            Purpose::Pods => "the cheapest plan found for pods that had no room",
            Purpose::Replicas => "a static NodePool was short of its replicas",
        };
        let entry = self.decisions.entry(self.now, Action::Buy, reason);
        entry.add(Subject::planned(claim, node));
        entry.decision.pods += node.pods.len();
    }

    /// `replacements` names the move's new nodes.
    pub(crate) fn log_move(&mut self, reason: DisruptionReason, planned: &Move, replacements: &[Name]) {
        let claims = planned.removed.iter().filter_map(|host| self.cluster.claim(host.claim.as_ref()?));
        let removed: Vec<Subject> = claims.map(|claim| self.subject(claim)).collect();
        let action = if planned.nodes.is_empty() { Action::Remove } else { Action::Replace };
        let reason = match (reason, action) {
            (DisruptionReason::Empty, _) => "empty",
            (DisruptionReason::Drifted, _) => "drifted",
            (DisruptionReason::Underutilized, Action::Remove) => "underutilized: the pods fit on other nodes",
            (DisruptionReason::Underutilized, _) => "underutilized: the pods fit on cheaper nodes",
        };
        let entry = self.decisions.entry(self.now, action, reason);
        removed.into_iter().for_each(|machine| entry.remove(machine));
        replacements.iter().zip(&planned.nodes).for_each(|(name, node)| entry.add(Subject::planned(name, node)));
        entry.decision.pods += planned.evictions;
    }

    pub(crate) fn log_reprieve(&mut self, claim: &Name, why: &str) {
        let Some(machine) = self.cluster.claim(claim).map(|claim| self.subject(claim)) else { return };
        self.decisions.entry(self.now, Action::Keep, why).add(machine);
    }

    /// For a claim that goes outside any move.
    pub(crate) fn log_loss(&mut self, claim: &NodeClaim, why: &str) {
        let machine = self.subject(claim);
        self.decisions.entry(self.now, Action::Remove, why).remove(machine);
    }

    /// A claim was deleted. Its notice gives a reason unless a move or someone else decided that.
    pub(crate) fn log_deletion(&mut self, claim: &Name, notices: &[Notice]) {
        let fields = || notices.iter().flat_map(|notice| &notice.fields);
        let field = |name| fields().find(|(key, _)| *key == name).map(|(_, value)| value);
        let Some((reason, claim)) = field("reason").zip(self.cluster.claim(claim).cloned()) else { return };
        let reason = reason.replace('_', " ");
        self.log_loss(&claim, &field("detail").map_or(reason.clone(), |detail| format!("{reason}: {detail}")));
    }

    fn subject(&self, claim: &NodeClaim) -> Subject {
        let planned = || planned_offering(self.market.listed(), claim).map(|(own, _)| &own.name);
        Subject {
            name: claim.status.node_name.as_ref().unwrap_or(&claim.meta.name).clone(),
            instance_type: claim.meta.labels.get_name(keys::INSTANCE_TYPE).or_else(planned).cloned(),
            price: self.claim_price(claim).unwrap_or_default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_keeps_the_newest_and_counts_what_it_forgot() {
        let mut log = DecisionLog::default();
        for minute in 0..MOST_KEPT as i64 + 7 {
            log.entry(Timestamp::from_second(60 * minute).unwrap(), Action::Remove, "empty");
        }
        let listed = log.list(&Selection::default());
        assert_eq!((listed.items.len(), listed.left_out, listed.items[0].id), (MOST_KEPT, 7, MOST_KEPT as u64 + 7));
    }
}
