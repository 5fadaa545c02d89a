//! Takes commands from stage to stage. Nothing is evicted until every condition holds at one moment.

use std::sync::Arc;

use tenon_model::{Kind, Name, Node, NodeClaim, SignedDuration};

use super::Reason;
use super::command::{Command, Stage, has_reason, is_tainted};
use crate::Control;
use crate::agenda::{Task, after};
use crate::outbox::Step;
use crate::placement::Demand;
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
            Stage::Tainting => self.await_taints(command).map(|()| Stage::Booting),
            Stage::Booting => {
                if self.announce_boots(command) {
                    self.await_conditions(command)?;
                }
                command.deadline = after(self.now, command.patience);
                Ok(Stage::Launching)
            }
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
                self.note_wear(command);
                self.note_saving(command);
                command.removed.iter().for_each(|claim| self.agenda.wake(Task::Claim(claim.clone())));
                command.deadline = after(self.now, command.patience);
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

    fn note_wear(&mut self, command: &Command) {
        if command.reason == Reason::Underutilized {
            let evicted: Vec<_> = self.displaced_from(&command.removed).map(|demand| demand.pod.clone()).collect();
            self.disruptor.wear.record(&evicted, &self.cluster);
        }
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

    fn await_readiness(&mut self, command: &Command) -> Result<(), Halt> {
        self.await_conditions(command)?;
        self.await_surges(command)
    }

    /// Returns whether any replacement has yet to initialize.
    fn announce_boots(&mut self, command: &Command) -> bool {
        let mut is_booting = false;
        for name in &command.replacements {
            let claim = self.cluster.claim(name);
            is_booting |= claim.is_none_or(|claim| !claim.is_initialized());
            let Some(claim) = claim.filter(|claim| !claim.is_initialized() && !self.cluster.is_claim_leaving(claim))
            else {
                continue;
            };
            let (event, state) = match claim.is_launched() {
                true => ("DisruptionWaitingReadiness", "Waiting for it to initialize"),
                false => ("DisruptionLaunching", "Launching"),
            };
            let notice = Notice::new(Severity::Debug, format!("{state}, to replace nodes: {}", command.reason));
            self.say_once(notice.about(Kind::NodeClaim, &claim.meta).event(event));
        }
        is_booting
    }
}
