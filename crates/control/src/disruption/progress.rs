//! Takes commands from stage to stage. Nothing is evicted until every condition holds at one moment.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{Kind, Name, Node, NodeClaim, NodePool, SignedDuration};

use super::Reason;
use super::blocker::Blocker;
use super::command::{Command, Stage, has_reason, is_tainted};
use super::survey::Survey;
use crate::Control;
use crate::agenda::{Task, after};
use crate::outbox::Step;
use crate::placement::{Demand, Host};
use crate::protocol::{Notice, Severity};

/// Gathers the changes of a busy cluster into one look at the commands.
const NUDGE_DELAY: SignedDuration = SignedDuration::from_millis(100);
const TAINT_TIMEOUT: SignedDuration = SignedDuration::from_mins(1);

/// Why a command does not go on to its next stage.
pub enum Halt {
    /// What for.
    Waiting(String),
    Failed(String),
    Finished,
}

impl Control {
    pub(crate) fn nudge_commands(&mut self) {
        if !self.disruptor.commands.is_empty() {
            self.agenda.wake_at(Task::Commands, after(self.now, NUDGE_DELAY));
        }
    }

    pub(crate) fn advance_commands(&mut self) -> Step {
        self.await_lists()?;
        for id in self.disruptor.commands.keys().copied().collect::<Vec<_>>() {
            let Some(mut command) = self.disruptor.commands.remove(&id) else { continue };
            let halt = loop {
                match self.next_stage(&mut command) {
                    Ok(stage) => command.stage = stage,
                    Err(halt) => break halt,
                }
            };
            match halt {
                Halt::Waiting(_) if !self.is_due(command.deadline) => {
                    self.disruptor.commands.insert(id, command);
                    continue;
                }
                Halt::Waiting(what) => self.roll_back(&command, &format!("timed out waiting for {what}")),
                Halt::Failed(why) => self.roll_back(&command, &why),
                Halt::Finished => {}
            }
            self.end_landing(&mut command);
            self.hasten_disruption();
        }
        Ok(())
    }

    /// The pods on these claims' nodes that need room elsewhere.
    pub(super) fn displaced_from<'a>(&'a self, claims: &'a [Name]) -> impl Iterator<Item = &'a Demand> {
        let pods = self.nodes_of(claims).flat_map(|node| self.cluster.pods_on(&node.meta.name));
        pods.filter_map(|pod| self.seating.get(&pod.meta.key()))
    }

    pub(super) fn nodes_of<'a>(&'a self, claims: &'a [Name]) -> impl Iterator<Item = &'a Arc<Node>> {
        claims.iter().filter_map(|claim| self.cluster.node_of(self.cluster.claim(claim)?))
    }

    fn next_stage(&mut self, command: &mut Command) -> Result<Stage, Halt> {
        self.drop_departed(command)?;
        match command.stage {
            Stage::Tainting => self.await_taints(command).map(|()| Stage::Launching),
            Stage::Launching => {
                self.await_readiness(command)?;
                self.take_holds(command).map(|()| Stage::Holding(self.now))
            }
            Stage::Holding(since) => {
                if let Err(halt) = self.await_readiness(command) {
                    self.release_holds(command);
                    command.stage = Stage::Launching;
                    return Err(halt);
                }
                self.await_holds(command, since)?;
                command.removed.iter().for_each(|claim| self.agenda.wake(Task::Claim(claim.clone())));
                command.deadline = after(self.now, command.deadline.duration_since(command.began));
                Ok(Stage::Landing { since, evicted: None })
            }
            Stage::Landing { .. } => {
                self.await_landing(command)?;
                self.end_landing(command);
                Ok(Stage::Draining)
            }
            Stage::Draining if command.removed.is_empty() && !self.awaits_successors(command) => Err(Halt::Finished),
            Stage::Draining => Err(Halt::Waiting("its deletion to be accepted".into())),
        }
    }

    /// Lets go of the nodes that were spared or have gone, and before the drain of those that others are deleting.
    fn drop_departed(&mut self, command: &mut Command) -> Result<(), Halt> {
        let is_committed = command.is_committed();
        let has_departed = |name: &mut Name| {
            let claim = self.cluster.claim(name).filter(|_| self.cluster.marked.contains(name));
            claim.is_none_or(|claim| !is_committed && self.cluster.is_claim_deleting(claim))
        };
        let departed: Vec<Name> = command.removed.extract_if(.., has_departed).collect();
        departed.iter().for_each(|claim| self.unmark(claim));
        if command.removed.is_empty() && !is_committed {
            // The pods of a node that someone else deleted still need the replacements.
            command.replacements.iter().for_each(|claim| self.agenda.wake(Task::Claim(claim.clone())));
            return Err(Halt::Finished);
        }
        Ok(())
    }

    fn await_taints(&mut self, command: &Command) -> Result<(), Halt> {
        let is_done = |claim: &Arc<NodeClaim>| {
            has_reason(claim) && self.cluster.node_of(claim).is_some_and(|node| is_tainted(node))
        };
        if command.removed.iter().filter_map(|claim| self.cluster.claim(claim)).all(is_done) {
            command.replacements.iter().for_each(|claim| self.agenda.wake(Task::Claim(claim.clone())));
            return Ok(());
        }
        match self.has_elapsed(TAINT_TIMEOUT, command.began) {
            true => Err(Halt::Failed("a node could not be tainted".into())),
            false => Err(Halt::Waiting("its taint".into())),
        }
    }

    /// A failure is reported as soon as it shows, whatever else the command is waiting for.
    fn await_readiness(&mut self, command: &Command) -> Result<(), Halt> {
        let checks = [self.await_replacements(command), self.await_seats(command), self.await_consent(command)];
        let halts = checks.into_iter().filter_map(Result::err);
        halts.min_by_key(|halt| matches!(halt, Halt::Waiting(_))).map_or(Ok(()), Err)?;
        self.await_budgets(command)?;
        self.await_surges(command)
    }

    fn await_replacements(&mut self, command: &Command) -> Result<(), Halt> {
        let mut outcome = Ok(());
        for name in &command.replacements {
            let is_ordered = || self.provisioner.uncreated().any(|claim| claim.meta.name == *name);
            match self.cluster.claim(name) {
                Some(_) if self.is_running(&Host::Claim(name.clone())) => continue,
                Some(claim) if !self.cluster.is_claim_leaving(claim) => {
                    let (event, state) = match claim.is_launched() {
                        true => ("DisruptionWaitingReadiness", "Waiting for it to initialize"),
                        false => ("DisruptionLaunching", "Launching"),
                    };
                    let notice = Notice::new(Severity::Debug, format!("{state}, to replace nodes: {}", command.reason));
                    self.say_once(notice.about(Kind::NodeClaim, &claim.meta).event(event));
                }
                None if is_ordered() => {}
                _ => return Err(Halt::Failed(format!("its replacement {name} is gone"))),
            }
            outcome = Err(Halt::Waiting(format!("its replacement {name}")));
        }
        outcome
    }

    /// A pod whose room was taken meanwhile has been planned again, like any pod of a leaving node.
    fn await_seats(&self, command: &Command) -> Result<(), Halt> {
        let mut outcome = Ok(());
        for demand in self.displaced_from(&command.removed).filter(|_| command.is_planned) {
            let pod = || demand.pod.meta.key();
            match (&demand.seat, &demand.refusal) {
                (Some(seat), _) if self.is_running(&seat.host) => {}
                (None, Some(why)) => return Err(Halt::Failed(format!("pod {} has no place: {why}", pod()))),
                _ if outcome.is_ok() => outcome = Err(Halt::Waiting(format!("a place for pod {}", pod()))),
                _ => {}
            }
        }
        outcome
    }

    fn is_running(&self, host: &Host) -> bool {
        let is_initialized = match host {
            Host::Claim(name) => self.cluster.claim(name).is_some_and(|claim| claim.is_initialized()),
            Host::Node(_) => true,
        };
        is_initialized
            && self.node_behind(host).is_some_and(|node| node.is_ready() && !self.cluster.is_node_leaving(node))
    }

    fn await_consent(&self, command: &Command) -> Result<(), Halt> {
        let (survey, mut outcome) = (Survey::new(self), Ok(()));
        for claim in &command.removed {
            let member = survey.member(claim).map_err(|blocker| Halt::Failed(blocker.to_string()))?;
            let node = &member.node.meta.name;
            if command.reason == Reason::Empty && !self.is_empty(member.claim, member.node) {
                return Err(Halt::Failed("a pod has arrived".into()));
            }
            match survey.promise(member, command.reason) {
                Some(blocker) if blocker.is_momentary() => {
                    outcome = Err(Halt::Waiting(format!("node {node}: {blocker}")))
                }
                Some(blocker) => return Err(Halt::Failed(format!("node {node} stays: {blocker}"))),
                None => {}
            }
        }
        outcome
    }

    /// Since the command began, a budget's window may have opened or other nodes may have failed.
    fn await_budgets(&self, command: &Command) -> Result<(), Halt> {
        let mut own = BTreeMap::new();
        for pool in command.removed.iter().filter_map(|claim| self.cluster.pool_of(self.cluster.claim(claim)?)) {
            own.entry(&pool.meta.name).or_insert((pool, 0)).1 += 1;
        }
        for (pool, count) in own.into_values() {
            if let Some(blocker) = self.overdraft(pool, command.reason) {
                let is_hopeless = matches!(&blocker, Blocker::Budget { limit, .. } if count > limit.nodes);
                let halt = if is_hopeless { Halt::Failed } else { Halt::Waiting };
                return Err(halt(blocker.to_string()));
            }
        }
        Ok(())
    }

    /// The budget that the pool's nodes exceed, apart from those that other commands can still give back.
    pub(super) fn overdraft(&self, pool: &NodePool, reason: super::Reason) -> Option<Blocker> {
        let mut survey = Survey::new(self);
        survey.spoken_for.clear();
        let is_intact = |claim: &&Name| {
            survey.member(claim).is_ok_and(|member| {
                member.pool.meta.name == pool.meta.name
                    && member.node.is_ready()
                    && !self.cluster.is_claim_deleting(member.claim)
            })
        };
        let others = self.disruptor.commands.values().filter(|other| !other.is_committed());
        let intact = others.flat_map(|other| &other.removed).filter(is_intact).count() as u32;
        let tally = survey.tally(pool);
        let (limit, consuming) = (survey.limit(pool, reason, tally), tally.consuming.saturating_sub(intact));
        (consuming > limit.nodes).then_some(Blocker::Budget { reason, limit, consuming })
    }
}
