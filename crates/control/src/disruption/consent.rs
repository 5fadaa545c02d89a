//! The conditions for a step that cannot be undone. Each surge and each deletion checks them anew.

use std::collections::BTreeMap;

use tenon_model::{Name, NodeClaim, NodePool};

use super::Reason;
use super::blocker::Blocker;
use super::command::Command;
use super::progress::Halt;
use super::survey::{Survey, price_terms};
use crate::Control;
use crate::placement::Host;

impl Control {
    /// A failure is reported as soon as it shows, whatever else the command is waiting for.
    pub(super) fn await_conditions(&self, command: &Command) -> Result<(), Halt> {
        let survey = Survey::new(self);
        let consents = command.removed.iter().map(|claim| self.await_consent(&survey, command, claim));
        let checks = [self.await_replacements(command), self.await_seats(command, &command.removed)];
        let halts = checks.into_iter().chain(consents).filter_map(Result::err);
        halts.min_by_key(|halt| matches!(halt, Halt::Waiting(_))).map_or(Ok(()), Err)?;
        self.await_budgets(command)
    }

    /// Why a committed command must not delete this claim after all. Its other nodes may be draining already.
    pub(super) fn last_objection(&self, command: &Command, claim: &NodeClaim) -> Option<String> {
        let name = &claim.meta.name;
        let consent = match self.await_consent(&Survey::new(self), command, name) {
            // A PodDisruptionBudget holds the drain by itself, unless a grace period would carry the drain past it.
            Err(Halt::Waiting(_)) if claim.spec.termination_grace.is_none() => Ok(()),
            consent => consent,
        };
        let places = || self.await_replacements(command).and(self.await_seats(command, std::slice::from_ref(name)));
        match consent.and_then(|()| places()) {
            Err(Halt::Failed(why)) => Some(why),
            Err(Halt::Waiting(what)) => Some(format!("it would have to wait for {what}")),
            Ok(()) | Err(Halt::Finished) => Some(self.overdraft(self.cluster.pool_of(claim)?, command)?.to_string()),
        }
    }

    fn await_replacements(&self, command: &Command) -> Result<(), Halt> {
        let mut outcome = Ok(());
        for name in command.replacements.iter().filter(|name| !self.is_running(&Host::Claim(Name::clone(name)))) {
            let is_coming = match self.cluster.claim(name) {
                Some(claim) => !self.cluster.is_claim_leaving(claim),
                None => self.provisioner.uncreated().any(|claim| claim.meta.name == *name),
            };
            if !is_coming {
                return Err(Halt::Failed(format!("its replacement {name} is gone")));
            }
            outcome = Err(Halt::Waiting(format!("its replacement {name}")));
        }
        outcome
    }

    /// A pod whose room was taken meanwhile has been planned again, like any pod of a leaving node.
    fn await_seats(&self, command: &Command, claims: &[Name]) -> Result<(), Halt> {
        let mut outcome = Ok(());
        for demand in self.displaced_from(claims).filter(|_| command.is_planned) {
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

    fn await_consent(&self, survey: &Survey, command: &Command, claim: &Name) -> Result<(), Halt> {
        let member = survey.member(claim).map_err(|blocker| Halt::Failed(blocker.to_string()))?;
        let (node, pool) = (&member.node.meta.name, member.pool);
        match survey.lapse(member, command.reason).or_else(|| survey.promise(member, command.reason)) {
            Some(blocker) if !blocker.is_momentary() => Err(Halt::Failed(format!("node {node} stays: {blocker}"))),
            _ if command.reason == Reason::Underutilized
                && command.terms.get(&pool.meta.name) != Some(&price_terms(pool)) =>
            {
                Err(Halt::Failed(format!("NodePool {} has changed what a move must save", pool.meta.name)))
            }
            Some(blocker) => Err(Halt::Waiting(format!("node {node}: {blocker}"))),
            None => Ok(()),
        }
    }

    /// Since the command began, a budget's window may have opened or other nodes may have failed.
    fn await_budgets(&self, command: &Command) -> Result<(), Halt> {
        let mut own = BTreeMap::new();
        for pool in command.removed.iter().filter_map(|claim| self.cluster.pool_of(self.cluster.claim(claim)?)) {
            own.entry(&pool.meta.name).or_insert((pool, 0)).1 += 1;
        }
        for (pool, count) in own.into_values() {
            if let Some(blocker) = self.overdraft(pool, command) {
                let is_hopeless = matches!(&blocker, Blocker::Budget { limit, .. } if count > limit.nodes);
                let halt = if is_hopeless { Halt::Failed } else { Halt::Waiting };
                return Err(halt(blocker.to_string()));
            }
        }
        Ok(())
    }

    /// The budget that the pool's nodes exceed, apart from those that other commands can still give back.
    ///
    /// A surge cannot be given back. Commands that are past that point themselves overlook it, or they would wait for
    /// each other.
    fn overdraft(&self, pool: &NodePool, command: &Command) -> Option<Blocker> {
        let (mut survey, reason) = (Survey::new(self), command.reason);
        survey.spoken_for.clear();
        let is_intact = |claim: &&Name| {
            survey.member(claim).is_ok_and(|member| {
                member.pool.meta.name == pool.meta.name
                    && member.node.is_ready()
                    && !self.cluster.is_claim_deleting(member.claim)
            })
        };
        let has_begun = command.is_committed() || command.has_surged;
        let others = self.disruptor.commands.values().filter(|other| other.id != command.id && !other.is_committed());
        let yielding = others.filter(|other| has_begun || !self.has_surges(other));
        let intact = yielding.flat_map(|other| &other.removed).filter(is_intact).count() as u32;
        let tally = survey.tally(pool);
        let (limit, consuming) = (survey.limit(pool, reason, tally), tally.consuming.saturating_sub(intact));
        (consuming > limit.nodes).then_some(Blocker::Budget { reason, limit, consuming })
    }
}
