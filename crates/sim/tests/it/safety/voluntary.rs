//! The promises about nodes that Tenon removes of its own accord.

use std::sync::Arc;

use tenon_control::protocol::Notice;
use tenon_model::*;

use super::judge::{Judge, Promise, Verdict, breach};
use super::past::{DO_NOT_DISRUPT, SURGE, Timeline, disruption_reason};

impl Judge {
    /// The log tells when a move was decided, which its writes cannot, and which claims are its replacements.
    pub fn check_move(&mut self, announcement: &Notice) -> Verdict {
        let field = |name| &announcement.fields.iter().find(|(key, _)| *key == name).expect(name).1;
        let reason = ["Empty", "Drifted", "Underutilized"]
            .into_iter()
            .find(|own| own.eq_ignore_ascii_case(field("reason")))
            .unwrap();
        let is_named = |node: &&Node| field("nodes").split(',').any(|name| *name == *node.meta.name);
        let nodes = self.past.nodes.existing().filter(is_named);
        let claims: Vec<_> = nodes.filter_map(|node| Some(self.past.claim_of(node)?.last.clone())).collect();
        for claim in &claims {
            let replacements = field("replacements").split_terminator(',').map(Name::from);
            self.machines.pick(self.past.now, claim);
            self.replacements.insert(claim.meta.name.clone(), replacements.collect());
        }
        claims.iter().try_for_each(|claim| self.check_choice(claim, reason, &claims))
    }

    /// The pool's policy and budgets must allow the whole move, and nothing on the node may forbid it.
    fn check_choice(&self, claim: &NodeClaim, reason: &str, moved: &[Arc<NodeClaim>]) -> Verdict {
        let Some(node) = self.past.pool_of(claim).and(self.past.node_of(claim)) else { return Ok(()) };
        let name = &claim.meta.name;
        self.check_policy(claim, reason)?;
        let is_picked = |own: &NodeClaim| {
            disruption_reason(own).is_some() || moved.iter().any(|other| other.meta.uid == own.meta.uid)
        };
        self.check_budget(claim, reason, is_picked)?;
        let held = self
            .past
            .residents(&node.last)
            .find(|pod| self.past.is_unevictable(pod) && !pod.last.meta.annotations.contains(SURGE));
        if let Some(pod) = held.filter(|_| !overrides_pods(claim, reason)) {
            return breach(
                Promise::PodDisruptionBudget,
                format!("{name} was picked with {} on it", pod.last.meta.key()),
            );
        }
        self.check_protection(claim, node, reason)
    }

    /// A claim or its node has been deleted, which cannot be undone.
    pub fn check_removal(&self, claim: &Timeline<NodeClaim>) -> Verdict {
        let Some(node) = self.past.node_of(&claim.last).filter(|node| !self.is_forced_out(claim, node)) else {
            return Ok(());
        };
        let name = &claim.last.meta.name;
        let Some(reason) = disruption_reason(&claim.last) else {
            return breach(Promise::Budget, format!("{name} was deleted with no cause, and outside any budget"));
        };
        self.check_policy(&claim.last, reason)?;
        self.check_budget(&claim.last, reason, |own| disruption_reason(own).is_some() && own.meta.is_deleting())?;
        self.check_protection(&claim.last, node, reason)?;
        match self.replacements.get(name).into_iter().flatten().find(|own| !self.came_up.contains(*own)) {
            Some(late) => breach(Promise::ReplacementFirst, format!("{name} was deleted before {late} came up")),
            None => Ok(()),
        }
    }

    fn check_policy(&self, claim: &NodeClaim, reason: &str) -> Verdict {
        let is_surplus = |pool: &NodePool| reason == "Empty" && self.machines.is_surplus(&self.past, claim, pool);
        match self.past.pool_of(claim) {
            Some(pool) if !pool.ever(|pool| permits(&pool.disruption, reason) || is_surplus(pool)) => {
                breach(Promise::Policy, format!("{} is removed as {reason}", claim.meta.name))
            }
            _ => Ok(()),
        }
    }

    fn check_protection(&self, claim: &NodeClaim, node: &Timeline<Node>, reason: &str) -> Verdict {
        let name = &claim.meta.name;
        if node.always(|node| node.meta.annotations.get(DO_NOT_DISRUPT) == Some("true")) {
            return breach(Promise::DoNotDisrupt, format!("the node of {name} has the annotation"));
        }
        match self.past.residents(&node.last).find(|pod| self.past.is_protected(pod)) {
            Some(pod) if !overrides_pods(claim, reason) => {
                breach(Promise::DoNotDisrupt, format!("{name} is disrupted with {} on it", pod.last.meta.key()))
            }
            _ => Ok(()),
        }
    }

    /// The causes that heed no budget.
    fn is_forced_out(&self, claim: &Timeline<NodeClaim>, node: &Timeline<Node>) -> bool {
        let NodeClaim { meta, spec, status, .. } = &*claim.last;
        let has_expired = matches!((spec.expire_after, meta.created), (Lifetime::Limited(life), Some(at)) if at + life <= self.past.now);
        let is_surplus = self.past.pool_of(&claim.last).is_some_and(|pool| {
            let members = self.past.claims_in(&pool.last).filter(|own| own.ever(|own| !own.meta.is_deleting())).count();
            pool.ever(|pool| pool.replicas.is_some_and(|replicas| members > replicas as usize))
        });
        meta.is_deleting()
            || node.last.meta.is_deleting()
            || !node.exists()
            || !claim.always(NodeClaim::is_initialized)
            || has_expired
            || status.provider_id.as_ref().is_some_and(|id| self.interrupted.contains(id))
            || self.needs_repair(&node.last)
            || (is_surplus && !self.replacements.contains_key(&meta.name))
    }

    /// The smallest budget that applies, taking the most generous reading of each recent change.
    fn most_allowed(&self, pool: &Timeline<NodePool>, reason: &str) -> usize {
        let total = self.past.claims_in(&pool.last).filter(|claim| claim.ever(counts_in_budgets)).count();
        let applies = |budget: &&Budget| {
            (budget.reasons.is_empty() || budget.reasons.iter().any(|own| **own == *reason))
                && [self.past.horizon, self.past.now].into_iter().all(|time| is_active(budget, time))
        };
        let size = |budget: &Budget| match budget.nodes.strip_suffix('%') {
            Some(percent) => (total * percent.parse::<usize>().unwrap()).div_ceil(100),
            None => budget.nodes.parse().unwrap(),
        };
        let smallest = |pool: &NodePool| pool.disruption.budgets.iter().filter(applies).map(size).min();
        pool.states().map(|pool| smallest(pool).unwrap_or(usize::MAX)).max().unwrap_or(usize::MAX)
    }

    /// `is_voluntary` picks out Tenon's own doing, which counts at once. All else gets the allowance for lag.
    fn check_budget(&self, claim: &NodeClaim, reason: &str, is_voluntary: impl Fn(&NodeClaim) -> bool) -> Verdict {
        let Some(pool) = self.past.pool_of(claim).filter(|pool| pool.exists()) else { return Ok(()) };
        let is_disrupted = |other: &&Timeline<NodeClaim>| {
            let Some(node) = self.past.node_of(&other.last).filter(|node| node.exists()) else { return false };
            other.exists()
                && other.last.meta.uid != claim.meta.uid
                && counts_in_budgets(&other.last)
                && (is_voluntary(&other.last)
                    || other.always(|other| other.is_initialized() && other.meta.is_deleting())
                    || (other.always(NodeClaim::is_initialized)
                        && node.always(|node| node.meta.is_deleting() || !node.is_ready())))
        };
        let others: Vec<_> =
            self.past.claims_in(&pool.last).filter(is_disrupted).map(|own| &own.last.meta.name).collect();
        match self.most_allowed(pool, reason) {
            allowed if others.len() < allowed => Ok(()),
            allowed => {
                let how = format!("{} is {reason}, with {allowed} allowed and {others:?} under way", claim.meta.name);
                breach(Promise::Budget, how)
            }
        }
    }
}

fn counts_in_budgets(claim: &NodeClaim) -> bool {
    claim.is_initialized() && !claim.status.conditions.is_true("InstanceTerminating")
}

fn permits(disruption: &Disruption, reason: &str) -> bool {
    let consolidates = disruption.consolidate_after != Lifetime::Unlimited;
    match reason {
        "Empty" => consolidates,
        "Underutilized" => consolidates && disruption.policy != ConsolidationPolicy::WhenEmpty,
        _ => true,
    }
}

/// A drifted node with a `terminationGracePeriod` goes whatever its pods ask for.
fn overrides_pods(claim: &NodeClaim, reason: &str) -> bool {
    reason == "Drifted" && claim.spec.termination_grace.is_some()
}

/// The generated schedules are all hourly, so that this needs no cron library.
fn is_active(budget: &Budget, time: Timestamp) -> bool {
    let Some((schedule, duration)) = budget.schedule.as_ref().zip(budget.duration) else { return true };
    let minute: i64 = schedule.strip_suffix(" * * * *").unwrap().parse().unwrap();
    (time.as_second() - minute * 60).rem_euclid(3600) < duration.as_secs()
}
