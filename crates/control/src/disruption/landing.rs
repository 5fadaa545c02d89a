//! Gets the successors of evicted pods to the places that were planned for them.
//!
//! An evicted pod leaves its seat vacant. Held nodes carry the reservation taint, so its successor goes pending, takes
//! a vacant seat of its class, and is given the toleration like any pod on a reserved node.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_model::{Name, NodeClaim, Pod, SignedDuration, Timestamp};

use super::Disruptor;
use super::command::{Command, CommandId, Stage};
use super::progress::Halt;
use crate::Control;
use crate::agenda::{Task, after};
use crate::placement::{Class, Host, LONGEST_RESERVATION, is_reserved};

/// A command shares a hold that is younger than this. Otherwise too little of it would be left.
const SHARED_WITHIN: SignedDuration = SignedDuration::from_secs(8);
/// A hold is an aid, so a node that cannot be tainted delays a drain no longer than this.
const TAINT_PATIENCE: SignedDuration = SignedDuration::from_secs(5);
/// Successors that have not appeared after this long a silence are not coming.
const SILENCE: SignedDuration = SignedDuration::from_secs(5);

pub struct Hold {
    since: Timestamp,
    commands: BTreeSet<CommandId>,
}

impl Disruptor {
    pub fn is_landing(&self) -> bool {
        self.landings().next().is_some()
    }

    /// Whether successors are on their way to the host, which must then keep its vacant seats.
    pub fn expects_pods_on(&self, host: &Host) -> bool {
        self.landings().any(|command| command.destinations.contains(host))
    }

    pub fn holds(&self, claim: &Name) -> bool {
        self.holds.contains_key(claim)
    }

    fn landings(&self) -> impl Iterator<Item = &Command> {
        let is_landing =
            |command: &&Command| matches!(command.stage, Stage::Landing { .. }) && !command.classes.is_empty();
        self.commands.values().filter(is_landing)
    }
}

impl Control {
    /// Whether the claim's node should carry the reservation taint for a command's sake.
    pub(crate) fn is_held(&mut self, claim: &NodeClaim) -> bool {
        let since = self.disruptor.holds.get(&claim.meta.name).map(|hold| hold.since);
        self.is_steering() && since.is_some_and(|since| !self.has_elapsed(LONGEST_RESERVATION, since))
    }

    /// Uses up a vacant seat that the pod, as a successor, is entitled to: one on `preferred` if there is any.
    pub(crate) fn inherit_seat(&mut self, pod: &Pod, preferred: Option<&Host>) -> Option<Host> {
        self.disruptor.landings().next()?;
        let class = Class::of(pod);
        let commands = self.disruptor.landings().filter(|command| command.classes.contains(&class));
        let hosts = commands.flat_map(|command| &command.destinations);
        let host = preferred.into_iter().chain(hosts).find(|host| self.seating.take_vacancy(host, class))?.clone();
        self.nudge_commands();
        Some(host)
    }

    /// Provisioning is buying a node for these pods. If a move sent them off, it has missed.
    pub(crate) fn note_purchase(&mut self, pods: &[Arc<Pod>]) {
        if self.disruptor.commands.is_empty() {
            return;
        }
        let classes: BTreeSet<Class> =
            pods.iter().filter_map(|pod| Some(self.seating.get(&pod.meta.key())?.class)).collect();
        let missed = self.disruptor.commands.values_mut().filter(|command| !command.classes.is_disjoint(&classes));
        let pools: BTreeSet<Name> = missed.flat_map(|command| std::mem::take(&mut command.answerable)).collect();
        pools.iter().for_each(|pool| self.strike(pool));
    }

    pub(super) fn take_holds(&mut self, command: &Command) -> Result<(), Halt> {
        if !self.is_steering() {
            return Ok(());
        }
        let is_taken = |claim: &&Name| match self.disruptor.holds.get(*claim) {
            Some(hold) => after(hold.since, SHARED_WITHIN) < self.now,
            None => self.nodes_of(std::slice::from_ref(claim)).any(|node| is_reserved(node)),
        };
        if let Some(claim) = command.holds.iter().find(is_taken) {
            return Err(Halt::Waiting(format!("the reservation of {claim} to end")));
        }
        for claim in &command.holds {
            let new = || Hold { since: self.now, commands: BTreeSet::new() };
            self.disruptor.holds.entry(claim.clone()).or_insert_with(new).commands.insert(command.id);
            self.agenda.wake(Task::Claim(claim.clone()));
        }
        Ok(())
    }

    pub(super) fn await_holds(&mut self, command: &Command, since: Timestamp) -> Result<(), Halt> {
        let are_in_place =
            self.nodes_of(&command.holds).all(|node| is_reserved(node) || self.cluster.is_node_leaving(node));
        match are_in_place || !self.is_steering() || self.has_elapsed(TAINT_PATIENCE, since) {
            true => Ok(()),
            false => Err(Halt::Waiting("its destinations to be reserved".into())),
        }
    }

    pub(super) fn await_landing(&mut self, command: &mut Command) -> Result<(), Halt> {
        let is_evicting = self.displaced_from(&command.removed).next().is_some();
        let Stage::Landing { since, evicted } = &mut command.stage else { return Ok(()) };
        if self.has_elapsed(LONGEST_RESERVATION, *since) {
            return Ok(());
        }
        let waiting = Err(Halt::Waiting("its pods to come back".into()));
        if is_evicting {
            return waiting;
        }
        let last_sign = (*evicted.get_or_insert(self.now)).max(self.seating.last_bound.unwrap_or(Timestamp::MIN));
        let hosts = || command.destinations.iter();
        if hosts().any(|host| {
            self.seating.seated_on(host).any(|demand| demand.is_waiting() && command.classes.contains(&demand.class))
        }) {
            return waiting;
        }
        let has_vacancies = hosts().any(|host| self.seating.has_vacancy(host, |class| command.classes.contains(class)));
        if has_vacancies && !self.has_elapsed(SILENCE, last_sign) { waiting } else { Ok(()) }
    }

    /// Whether pods like the command's are pending, and may yet be bought a node.
    pub(super) fn awaits_successors(&self, command: &Command) -> bool {
        let unseated = self
            .seating
            .unseated()
            .filter(|demand| demand.refusal.is_none() && command.classes.contains(&demand.class));
        let mut pods = unseated.chain(command.classes.iter().flat_map(|class| self.seating.seated_of(*class)));
        !command.answerable.is_empty() && pods.any(|demand| demand.is_waiting())
    }

    pub(super) fn end_landing(&mut self, command: &mut Command) {
        self.release_holds(command);
        std::mem::take(&mut command.destinations).iter().for_each(|host| self.agenda.wake(host.task()));
        self.agenda.wake(Task::Disrupt);
    }

    pub(super) fn release_holds(&mut self, command: &Command) {
        for claim in &command.holds {
            let Some(hold) = self.disruptor.holds.get_mut(claim) else { continue };
            if hold.commands.remove(&command.id) && hold.commands.is_empty() {
                self.disruptor.holds.remove(claim);
                self.agenda.wake(Task::Claim(claim.clone()));
            }
        }
    }
}
