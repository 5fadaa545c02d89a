//! Chooses the nodes to remove. No method waits for another's validation or commands.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{Kind, Name, NodeClaim, NodePool, SignedDuration, Timestamp};
use tenon_planner::{HostName, Kept, Move};

use super::blocker::Blocker;
use super::inquiry::{Answer, Findings, Inquiry, Question};
use super::survey::{Member, Roll, Survey, take_one};
use super::wear::youth;
use super::{Proposal, Reason};
use crate::agenda::{Task, after};
use crate::outbox::{Operation, Pending, Step};
use crate::placement::{Host, SEATS};
use crate::pool::{Allowance, static_node};
use crate::protocol::{Effect, Notice, Severity};
use crate::{Control, notices};

/// A node must stay removable for this long before anything is done to it.
const VALIDATION: SignedDuration = SignedDuration::from_secs(15);
/// A search counts on the room of terminating pods that have no longer than this left.
const GONE_SOON: SignedDuration = SignedDuration::from_mins(1);
const REPEAT_AFTER: SignedDuration = SignedDuration::from_mins(15);
/// Young Jobs get cheaper to evict with nothing else changing.
const JOBS_AGE_IN: SignedDuration = SignedDuration::from_mins(10);
/// How long a search waits for the replacements of a command that was lost, rather than buying them again.
const SPARE_AWAITED_FOR: SignedDuration = SignedDuration::from_mins(10);

/// What a roll's blockers call for.
struct Remarks {
    notices: Vec<Notice>,
    next_change: Option<Timestamp>,
    candidates: usize,
}

impl Remarks {
    fn on(roll: &Roll) -> Self {
        let notice = |blocker: &Blocker| {
            Notice::new(Severity::Debug, format!("Not disrupted: {blocker}")).event("DisruptionBlocked")
        };
        let mut notices = Vec::new();
        for (Member { claim, node, pool }, blocker) in &roll.blocked {
            match blocker {
                Blocker::Budget { limit, .. } if limit.nodes == 0 => {
                    notices.push(notice(blocker).about(Kind::NodePool, &pool.meta));
                }
                _ if blocker.is_notable() => notices.extend([
                    notice(blocker).about(Kind::Node, &node.meta),
                    notice(blocker).about(Kind::NodeClaim, &claim.meta),
                ]),
                _ => {}
            }
        }
        Self { notices, next_change: roll.next_change(), candidates: roll.candidates }
    }
}

impl Control {
    pub(crate) fn disrupt(&mut self) -> Step {
        self.await_lists()?;
        self.act_on_findings();
        if !self.market.is_open() {
            return Ok(());
        }
        if self.take_turn(Reason::Empty) {
            self.remove_empty_nodes();
        }
        // While evicted pods are coming back, the room that they will take looks free.
        if self.disruptor.is_landing() {
            return Ok(());
        }
        self.validate_proposal()?;
        if self.disruptor.favours_consolidation {
            self.look_for_savings()?;
        }
        self.replace_drifted_nodes()?;
        self.look_for_savings()
    }

    pub(crate) fn inquiry_answered(&mut self, findings: Findings) {
        self.disruptor.findings = Some(findings);
        self.agenda.succeed(Task::Disrupt);
    }

    pub(crate) fn act_on_findings(&mut self) {
        if let Some(Findings(answer)) = self.disruptor.findings.take() {
            self.act_on(answer);
        }
    }

    /// Gives an event to both the node and its claim.
    pub(super) fn tell_of(&mut self, node: &str, event: &'static str, message: &str, quiet: SignedDuration) {
        let Some(node) = self.cluster.node(&node.into()) else { return };
        let notice = Notice::new(Severity::Debug, message).event(event);
        let on_claim = self.cluster.claim_of(node).map(|claim| notice.clone().about(Kind::NodeClaim, &claim.meta));
        let notices = on_claim.into_iter().chain([notice.about(Kind::Node, &node.meta)]);
        notices.for_each(|notice| self.say_once_in(quiet, notice));
    }

    fn remove_empty_nodes(&mut self) {
        let roll = Survey::new(self).choose_empty();
        let due = |member: &Member| after(self.disruptor.empty[&member.claim.meta.name], VALIDATION);
        let (ripe, waiting): (Vec<&Member>, Vec<&Member>) =
            roll.eligible.iter().partition(|member| due(member) <= self.now);
        let moves: Vec<Move> =
            ripe.into_iter().map(|member| Move { removed: vec![member.name()], ..Move::default() }).collect();
        let (next, remarks) = (waiting.into_iter().map(due).min(), Remarks::on(&roll));
        self.remark(Reason::Empty, remarks);
        next.into_iter().for_each(|at| self.look_again(Reason::Empty, at));
        moves.into_iter().for_each(|planned| self.issue(Reason::Empty, planned));
    }

    fn replace_drifted_nodes(&mut self) -> Step {
        if !self.take_turn(Reason::Drifted) {
            return Ok(());
        }
        self.replace_static_nodes();
        self.inquire(Reason::Drifted, Question::Replace)
    }

    /// Each gets a node from the pool's template, whatever its pods.
    fn replace_static_nodes(&mut self) {
        let is_static = |pool: &Arc<NodePool>| pool.replicas.is_some();
        if !self.cluster.all().any(is_static) {
            return;
        }
        let mut roll = Survey::new(self).roll(Reason::Drifted);
        roll.eligible.retain(|member| is_static(member.pool) && take_one(&mut roll.allowances, member));
        let chosen: Vec<_> = roll.eligible.iter().map(|member| (member.name(), member.pool.clone())).collect();
        let (catalog, shortage_ends) = self.market.on_sale(self.now);
        for (name, pool) in chosen {
            match static_node(&pool, &catalog).filter(|_| !matches!(self.allowance(&pool), Allowance::None(_))) {
                Some(node) => {
                    self.issue(Reason::Drifted, Move { removed: vec![name], nodes: vec![node], ..Move::default() })
                }
                None => shortage_ends.into_iter().for_each(|at| self.look_again(Reason::Drifted, at)),
            }
        }
    }

    fn spare_awaited_until(&self) -> Option<Timestamp> {
        let is_spare = |claim: &&Arc<NodeClaim>| {
            !claim.is_initialized()
                && !claim.meta.is_deleting()
                && claim.meta.annotations.contains(SEATS)
                && self.seating.seated_on(&Host::Claim(claim.meta.name.clone())).next().is_none()
        };
        let ends =
            self.cluster.all().filter(is_spare).filter_map(|claim| Some(after(claim.meta.created?, SPARE_AWAITED_FOR)));
        ends.filter(|end| self.now < *end).min()
    }

    fn look_for_savings(&mut self) -> Step {
        if self.disruptor.proposal.is_some() || !self.take_turn(Reason::Underutilized) {
            return Ok(());
        }
        self.disruptor.favours_consolidation = false;
        self.inquire(Reason::Underutilized, Question::Consolidate)
    }

    fn validate_proposal(&mut self) -> Step {
        if self.disruptor.proposal.as_ref().map(|proposal| proposal.due).is_none_or(|due| !self.is_due(due)) {
            return Ok(());
        }
        let moves = self.disruptor.proposal.take().map(|proposal| proposal.moves).unwrap_or_default();
        self.hasten(Reason::Underutilized);
        self.inquire(Reason::Underutilized, Question::Confirm(moves))
    }

    fn inquire(&mut self, reason: Reason, question: Question) -> Step {
        if let Some(until) = self.spare_awaited_until().filter(|_| !matches!(question, Question::Confirm(_))) {
            self.look_again(reason, until);
            return Ok(());
        }
        let pools: Vec<Arc<NodePool>> = self.cluster.all().cloned().collect();
        let usable: Vec<_> =
            pools.into_iter().filter(|pool| !matches!(self.allowance(pool), Allowance::None(_))).collect();
        let (catalog, shortage_ends) = self.market.on_sale(self.now);
        let (catalog, avoidance_ends) = match reason {
            Reason::Underutilized => self.disruptor.shortages.withdraw(catalog, self.now),
            _ => (catalog, None),
        };
        let reopens = [shortage_ends, avoidance_ends, self.next_pool_retry()].into_iter().flatten().min();

        let mut survey = Survey::new(self);
        // Empty nodes have the first call on the budgets, but a drifted node's pods may as well use them.
        let empty = if matches!(question, Question::Confirm(_)) { Roll::default() } else { survey.choose_empty() };
        let mut roll = survey.roll(reason);
        let remarks = Remarks::on(&roll);
        roll.eligible.retain(|member| member.pool.replicas.is_none());
        if reason == Reason::Drifted {
            let usable =
                empty.eligible.iter().filter(|member| !self.disruptor.drifted.contains(&member.claim.meta.name));
            usable.for_each(|member| _ = survey.spoken_for.remove(&member.claim.meta.name));
        }
        if let Question::Confirm(moves) = &question {
            let removed = moves.iter().flat_map(|proposed| &proposed.removed);
            survey.spoken_for.extend(removed.filter_map(|host| host.claim.clone()));
            roll.eligible.retain(|member| survey.spoken_for.contains(&member.claim.meta.name));
        }
        let is_moot = roll.eligible.is_empty() && !matches!(question, Question::Confirm(_));
        let review = (!is_moot).then(|| survey.review(self.describe(usable, catalog), reason, &roll));
        self.remark(reason, remarks);
        let Some(mut review) = review else { return Ok(()) };
        if matches!(question, Question::Consolidate) {
            // Validation finds out whether they did go in time.
            let soon = self.now..after(self.now, GONE_SOON);
            review
                .problem
                .cluster
                .pods
                .retain(|pod| pod.is_reschedulable() || pod.meta.deleted.is_none_or(|end| !soon.contains(&end)));
        }
        let mut pods = review.candidates.iter().flat_map(|candidate| &candidate.pods);
        if reason == Reason::Underutilized && pods.any(|pod| youth(pod, self.now).is_some()) {
            self.look_again(reason, after(self.now, JOBS_AGE_IN));
        }
        reopens.into_iter().for_each(|at| self.look_again(reason, at));
        self.agenda.begin_operation(Task::Disrupt);
        self.outbox.send(Effect::Inquire(Box::new(Inquiry { review, question })), Operation::Inquire);
        Err(Pending)
    }

    fn remark(&mut self, reason: Reason, remarks: Remarks) {
        self.disruptor.eligible[reason as usize] = remarks.candidates;
        remarks.notices.into_iter().for_each(|notice| self.say_once_in(REPEAT_AFTER, notice));
        remarks.next_change.into_iter().for_each(|at| self.look_again(reason, at));
    }

    fn act_on(&mut self, answer: Answer) {
        match answer {
            Answer::Replacements(outcomes) => {
                outcomes.into_iter().for_each(|(node, outcome)| self.replace(&node, outcome))
            }
            Answer::Projected(projection) => self.projected(*projection),
            Answer::Moves { moves, considered } if moves.is_empty() => {
                for (node, is_surcharged) in considered {
                    let extra = if is_surcharged { " (young Jobs and often moved pods count extra)" } else { "" };
                    let message = format!("No move that removes it pays{extra}; `tenon explain node {node}` says why");
                    self.tell_of(&node, "Unconsolidatable", &message, REPEAT_AFTER);
                }
            }
            Answer::Moves { moves, .. } => {
                for planned in &moves {
                    let message = format!("Part of a move that saves {}, if it still holds in 15s", planned.saving);
                    self.tell_all(&planned.removed, "ConsolidationCandidate", &message);
                }
                self.disruptor.proposal = Some(Proposal { due: after(self.now, VALIDATION), moves });
            }
            Answer::Confirmations(outcomes) => {
                for (proposed, confirmed) in outcomes {
                    let refusal = self.objection(Reason::Underutilized, &proposed).or_else(|| match &confirmed {
                        Some(planned) => self.objection(Reason::Underutilized, planned),
                        None => Some("the pods no longer fit as planned, or the move no longer pays".into()),
                    });
                    match (refusal, confirmed) {
                        (Some(why), _) => {
                            self.tell_all(&proposed.removed, "ConsolidationRejected", &format!("Move abandoned: {why}"))
                        }
                        (None, planned) => {
                            planned.into_iter().for_each(|planned| self.issue(Reason::Underutilized, planned))
                        }
                    }
                }
            }
        }
    }

    fn replace(&mut self, node: &Name, outcome: Result<Move, Kept>) {
        if let Some(claim) = self.cluster.node(node).and_then(|node| self.cluster.claim_of(node)) {
            self.disruptor.notes(&claim.meta.name).not_replaced = outcome.as_ref().err().map(Kept::to_string);
        }
        match outcome {
            Ok(planned) => {
                self.hasten(Reason::Drifted);
                if self.objection(Reason::Drifted, &planned).is_none() {
                    self.issue(Reason::Drifted, planned);
                }
            }
            Err(kept) => self.tell_of(node, "DisruptionBlocked", &format!("Not replaced: {kept}"), REPEAT_AFTER),
        }
    }

    /// Why the move cannot begin. The cluster has moved on since the planner saw it.
    fn objection(&self, reason: Reason, planned: &Move) -> Option<String> {
        let survey = Survey::new(self);
        let mut allowances = BTreeMap::new();
        for host in &planned.removed {
            let mut check = || {
                let member = survey.member(host.claim.as_ref().ok_or(Blocker::NoPool)?)?;
                survey.blocker(member, reason).map_or(Ok(()), Err)?;
                if !allowances.contains_key(&member.pool.meta.name) {
                    allowances.insert(member.pool.meta.name.clone(), survey.allowance(member.pool, reason)?);
                }
                Ok::<_, Blocker>(take_one(&mut allowances, &member))
            };
            match check() {
                Err(blocker) => return Some(format!("node {} stays: {blocker}", host.as_str())),
                Ok(false) => return Some("the disruption budget no longer covers it".into()),
                Ok(true) => {}
            }
            if reason == Reason::Drifted
                && host.claim.as_ref().is_none_or(|claim| !self.disruptor.drifted.contains(claim))
            {
                return Some(format!("node {} is no longer drifted", host.as_str()));
            }
        }
        let gone = planned.existing.iter().find(|placement| self.staying_host(&placement.host).is_none())?;
        Some(format!("node {}, which was to take pods, is leaving", gone.host.as_str()))
    }

    pub(super) fn tell_all(&mut self, hosts: &[HostName], event: &'static str, message: &str) {
        hosts.iter().for_each(|host| self.tell_of(host.as_str(), event, message, notices::REPEAT_AFTER));
    }
}
