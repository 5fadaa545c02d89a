//! A move under way: how it begins and ends, and what it asks of the nodes that it removes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_model::{ConditionStatus, Kind, Name, Node, NodeClaim, SignedDuration, Timestamp};
use tenon_planner::{HostName, Move, PoolTerms};

use super::survey::price_terms;
use super::{Disruptor, Reason};
use crate::Control;
use crate::agenda::{Backoff, Task, after};
use crate::conditions::Editor;
use crate::facts::{Decision, Fact};
use crate::lifecycle::disrupted_taint;
use crate::outbox::Step;
use crate::placement::{Class, Host};
use crate::protocol::{Edit, Notice, Severity, Write};

pub const DISRUPTION_REASON: &str = "DisruptionReason";
const SHORTEST_TIMEOUT: SignedDuration = SignedDuration::from_mins(10);
/// Longer than a claim can take to launch, register and initialize before it is given up.
const LONGEST_TIMEOUT: SignedDuration = SignedDuration::from_hours(1);
const TIMEOUT_PER_NODE: SignedDuration = SignedDuration::from_millis(80);
const SPARED_FOR: Backoff = Backoff { first: SignedDuration::from_mins(1), longest: SignedDuration::from_hours(1) };

pub type CommandId = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Tainting,
    /// Until the replacements have initialized, which has timeouts of its own.
    Booting,
    /// Until every pod has a place on an initialized node.
    Launching,
    /// Since the holds were asked for.
    Holding(Timestamp),
    /// The claims are being deleted, and successors are steered. `evicted` is when the last pod left.
    Landing {
        since: Timestamp,
        evicted: Option<Timestamp>,
    },
    /// Until the nodes are gone.
    Draining,
}

pub struct Command {
    pub id: CommandId,
    pub reason: Reason,
    /// As it was issued. Nodes may drop out later.
    pub decision: Decision,
    pub stage: Stage,
    pub began: Timestamp,
    pub deadline: Timestamp,
    /// How long it may wait once its replacements are up, and again once it is committed.
    pub patience: SignedDuration,
    /// By pool: the terms on which it was found to pay.
    pub terms: BTreeMap<Name, PoolTerms>,
    /// Claims, like `replacements` and `holds`.
    pub removed: Vec<Name>,
    pub replacements: Vec<Name>,
    pub holds: Vec<Name>,
    /// The hosts that its pods are to land on. Emptied once they have.
    pub destinations: BTreeSet<Host>,
    /// Whether the planner found places for the pods, which must then keep them.
    pub is_planned: bool,
    /// Whether it has started a rollout, which no rollback would stop.
    pub has_surged: bool,
    pub classes: BTreeSet<Class>,
    /// The pools to pause if its pods end up needing a new node.
    pub answerable: BTreeSet<Name>,
}

impl Command {
    /// Whether it is past the point of rolling back.
    pub fn is_committed(&self) -> bool {
        matches!(self.stage, Stage::Landing { .. } | Stage::Draining)
    }
}

impl Disruptor {
    pub fn is_replacement(&self, claim: &Name) -> bool {
        self.commands.values().any(|command| command.replacements.contains(claim))
    }

    /// Whether the claim is a replacement that must not be created before the nodes that it replaces are tainted.
    pub fn withholds(&self, claim: &Name) -> bool {
        self.commands.values().any(|command| command.stage == Stage::Tainting && command.replacements.contains(claim))
    }
}

pub fn is_tainted(node: &Node) -> bool {
    let taint = disrupted_taint();
    node.taints.iter().any(|held| held.same_slot(&taint))
}

pub fn has_reason(claim: &NodeClaim) -> bool {
    claim.status.conditions.is_true(DISRUPTION_REASON)
}

fn claims_of(hosts: &[HostName]) -> Vec<Name> {
    hosts.iter().filter_map(|host| host.claim.clone()).collect()
}

fn announcement(reason: Reason, planned: &Move, replacements: &[Name]) -> Notice {
    let names: Vec<&str> = planned.removed.iter().map(HostName::as_str).collect();
    let types: Vec<&str> = planned.nodes.iter().map(|node| &*node.instance_type.name).collect();
    let notice = Notice::new(Severity::Info, "disrupting node(s)")
        .field("reason", reason.lowercase())
        .field("decision", if types.is_empty() { "delete" } else { "replace" })
        .field("nodes", names.join(","))
        .field("nodeclaims", claims_of(&planned.removed).join(","))
        .field("replacements", replacements.join(","))
        .field("instance-types", types.join(","))
        .field("pods", planned.evictions);
    if reason == Reason::Underutilized { notice.field("saving", planned.saving) } else { notice }
}

impl Control {
    /// Begins a move. Its nodes are marked and its pods seated in one go, so that no plan sees one without the other.
    pub(super) fn issue(&mut self, reason: Reason, planned: Move) {
        let removed = claims_of(&planned.removed);
        self.cluster.marked.extend(removed.iter().cloned());
        let mut usages = BTreeMap::new();
        if !planned.nodes.iter().all(|node| self.charge_pool(node, &mut usages)) {
            return removed.iter().for_each(|claim| _ = self.cluster.marked.remove(claim));
        }
        removed.iter().for_each(|claim| self.mark_changed(claim));
        let mut destinations = BTreeSet::new();
        for placement in &planned.existing {
            let Some(host) = self.staying_host(&placement.host) else { continue };
            placement.pods.iter().for_each(|pod| self.seat(&pod.meta.key(), &host));
            self.check_room_on(&host);
            destinations.insert(host);
        }
        let replacements: Vec<Name> = planned.nodes.iter().map(|node| self.order_claim(node)).collect();
        destinations.extend(replacements.iter().cloned().map(Host::Claim));
        let mut holds = claims_of(&planned.holds);
        holds.extend(replacements.iter().filter(|_| planned.evictions > 0).cloned());

        let claims = || removed.iter().filter_map(|claim| self.cluster.claim(claim));
        let pools = claims().filter_map(|claim| self.cluster.pool_of(claim)).filter(|_| reason != Reason::Drifted);
        let timeout = TIMEOUT_PER_NODE.saturating_mul(self.cluster.marked.len() as i32);
        self.disruptor.commands_issued += 1;
        let command = Command {
            id: self.disruptor.commands_issued,
            reason,
            decision: Decision { reason, removed: removed.len(), replacements: replacements.len() },
            stage: Stage::Tainting,
            began: self.now,
            deadline: after(self.now, LONGEST_TIMEOUT),
            patience: timeout.clamp(SHORTEST_TIMEOUT, LONGEST_TIMEOUT),
            terms: pools.clone().map(|pool| (pool.meta.name.clone(), price_terms(pool))).collect(),
            is_planned: reason != Reason::Empty && planned.nodes.iter().all(|node| node.pool.replicas.is_none()),
            has_surged: false,
            classes: self.displaced_from(&removed).map(|demand| demand.class).collect(),
            answerable: pools.map(|pool| pool.meta.name.clone()).collect(),
            removed,
            replacements,
            holds,
            destinations,
        };
        self.log_move(reason, &planned, &command.replacements);
        self.say(announcement(reason, &planned, &command.replacements));
        self.note(|_| Fact::Decided(command.decision));
        self.report_approval(&command, &planned);
        self.disruptor.commands.insert(command.id, command);
        self.disruptor.favours_consolidation |= reason == Reason::Drifted;
        self.agenda.wake(Task::Commands);
    }

    /// Gives up a command that has evicted nothing. Replacements that exist stay, until they are themselves removed.
    pub(super) fn roll_back(&mut self, command: &Command, why: &str) {
        self.note(|_| Fact::RolledBack(command.decision));
        for claim in command.replacements.iter().filter(|_| command.stage == Stage::Tainting) {
            self.cancel_order(claim);
        }
        command.removed.iter().for_each(|claim| self.spare(claim, why));
    }

    /// Taints and deletes a node as its command asks, or else removes what an earlier command left on it.
    pub(crate) fn follow_command(&mut self, claim: &Arc<NodeClaim>) -> Step {
        let name = &claim.meta.name;
        let commands = self.disruptor.commands.values().filter(|_| self.cluster.marked.contains(name));
        let orders = commands
            .filter(|command| command.removed.contains(name))
            .map(|own| (own.reason, own.is_committed().then_some(own.id)))
            .next();
        self.set_taint(claim, orders.is_some())?;
        if orders.is_some() != has_reason(claim) {
            let mut edited = NodeClaim::clone(claim);
            let mut conditions = Editor::new(&mut edited.status.conditions, &claim.meta, self.now);
            match orders {
                Some((reason, _)) => {
                    conditions.set(DISRUPTION_REASON, ConditionStatus::True, reason.as_str(), reason.as_str())
                }
                None => conditions.remove(DISRUPTION_REASON),
            }
            self.edit(Write::EditClaimStatus, claim, edited)?;
        }
        match orders {
            Some((_, Some(command))) => self.delete_for(claim, command),
            _ => Ok(()),
        }
    }

    pub(super) fn unmark(&mut self, claim: &Name) {
        if self.cluster.marked.remove(claim) {
            self.mark_changed(claim);
        }
    }

    /// The deletion may be retried for a while, so the conditions are checked before each attempt.
    fn delete_for(&mut self, claim: &NodeClaim, command: CommandId) -> Step {
        self.await_lists()?;
        let command = &self.disruptor.commands[&command];
        let reason = command.reason;
        if let Some(why) = self.last_objection(command, claim) {
            self.spare(&claim.meta.name, &why);
            return Ok(());
        }
        let notice = Notice::new(Severity::Debug, format!("Disrupting: {reason}")).event("DisruptionTerminating");
        let on_node = self.cluster.node_of(claim).map(|node| notice.clone().about(Kind::Node, &node.meta));
        self.delete(
            Kind::NodeClaim,
            &claim.meta,
            on_node.into_iter().chain([notice.about(Kind::NodeClaim, &claim.meta)]),
        )
    }

    fn set_taint(&mut self, claim: &NodeClaim, is_wanted: bool) -> Step {
        let Some(node) = self.cluster.node_of(claim).filter(|node| is_tainted(node) != is_wanted).cloned() else {
            return Ok(());
        };
        let (mut edited, taint) = (Node::clone(&node), disrupted_taint());
        edited.taints.retain(|held| !held.same_slot(&taint));
        edited.taints.extend(is_wanted.then_some(taint));
        let notice = Notice::new(Severity::Info, if is_wanted { "tainted node" } else { "untainted node" });
        let notice = notice.about(Kind::Node, &node.meta);
        self.write(Write::EditNode(Edit { before: node, after: Arc::new(edited) }), [notice])
    }

    /// Takes the node out of its command, and leaves it alone for longer each time.
    fn spare(&mut self, name: &Name, why: &str) {
        self.unmark(name);
        self.abandon_surges(name);
        let Some(claim) = self.cluster.claim(name).filter(|claim| !self.cluster.is_claim_leaving(claim)) else {
            return;
        };
        let notes = self.disruptor.notes(name);
        notes.rollbacks += 1;
        notes.spared_until = Some(after(self.now, SPARED_FOR.after(notes.rollbacks)));
        let notice = Notice::new(Severity::Warning, format!("Keeping the node after all: {why}"));
        let (notice, pool) = (notice.about(Kind::NodeClaim, &claim.meta), self.cluster.pool_of(claim).cloned());
        self.say(notice.event("DisruptionRolledBack"));
        self.log_reprieve(name, why);
        // The node counts against the limits again, which may leave no room for its replacements.
        if let Some(pool) = pool.filter(|pool| !pool.limits.is_empty()) {
            self.reassess_claims(Some(&pool.meta.name));
        }
    }

    fn mark_changed(&mut self, name: &Name) {
        let Some(claim) = self.cluster.claim(name).cloned() else { return };
        self.unseat_all(&Host::Claim(name.clone()));
        self.instance_changed(claim.status.provider_id.as_deref());
        self.reconsider_unplaced();
    }
}
