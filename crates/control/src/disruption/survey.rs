//! Which nodes may go, and on what terms. The controllers and the offline commands both ask here.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_model::{ConsolidationPolicy, Name, Node, NodeClaim, NodePool, Pod, Timestamp, keys};
use tenon_planner::{Candidate, HostName, PoolTerms, Problem, Review};

use super::Reason;
use super::blocker::{Blocker, PodBudgets, annotation_blocker, is_pinned};
use super::budget::{self, Limit};
use super::command::{has_reason, is_tainted};
use super::drift::DRIFTED;
use super::tuning::minimum_saving;
use crate::Control;
use crate::conditions::since;
use crate::lifecycle::{DO_NOT_DISRUPT, INSTANCE_TERMINATING};
use crate::placement::Host;

/// An initialized node of a NodePool.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub claim: &'a Arc<NodeClaim>,
    pub node: &'a Arc<Node>,
    pub pool: &'a Arc<NodePool>,
}

impl Member<'_> {
    pub fn name(&self) -> HostName {
        HostName { node: Some(self.node.meta.name.clone()), claim: Some(self.claim.meta.name.clone()) }
    }
}

/// How a pool's nodes stand against its budgets.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub total: u32,
    /// Those that are not Ready, leaving, or spoken for.
    pub consuming: u32,
}

/// The nodes that may go for one reason, and why others may not.
#[derive(Default)]
pub struct Roll<'a> {
    pub eligible: Vec<Member<'a>>,
    pub blocked: Vec<(Member<'a>, Blocker)>,
    /// How many were eligible, budgets apart.
    pub candidates: usize,
    /// By pool: how many of the eligible may go.
    pub allowances: BTreeMap<Name, u32>,
    /// When a scheduled budget next stops limiting them.
    pub widens_at: Option<Timestamp>,
}

impl Roll<'_> {
    /// When the first of its blockers ends by itself.
    pub fn next_change(&self) -> Option<Timestamp> {
        self.blocked.iter().filter_map(|(_, blocker)| blocker.until()).chain(self.widens_at).min()
    }
}

pub struct Survey<'a> {
    control: &'a Control,
    pod_budgets: PodBudgets<'a>,
    /// The hosts that commands have yet to fill.
    destinations: BTreeSet<&'a Host>,
    /// The claims that are chosen to go, though no command has begun.
    pub spoken_for: BTreeSet<Name>,
}

impl<'a> Survey<'a> {
    pub fn new(control: &'a Control) -> Self {
        let state = &control.disruptor;
        let proposed = state.proposal.iter().flat_map(|proposal| &proposal.moves).flat_map(|planned| &planned.removed);
        Self {
            control,
            pod_budgets: PodBudgets::new(&control.cluster),
            destinations: state.commands.values().flat_map(|command| &command.destinations).collect(),
            spoken_for: proposed.filter_map(|host| host.claim.clone()).collect(),
        }
    }

    pub fn member(&self, claim: &Name) -> Result<Member<'a>, Blocker> {
        let Control { cluster, settings, .. } = self.control;
        let claim = cluster.claim(claim).ok_or(Blocker::Leaving)?;
        let is_served = |pool: &&Arc<NodePool>| settings.serves_pool(pool) && settings.serves(claim);
        let pool = cluster.pool_of(claim).filter(is_served).ok_or(Blocker::NoPool)?;
        let node = cluster.node_of(claim).filter(|_| claim.is_initialized()).ok_or(Blocker::Uninitialized)?;
        Ok(Member { claim, node, pool })
    }

    /// What keeps the node from going for this reason, budgets apart.
    pub fn blocker(&self, member: Member<'a>, reason: Reason) -> Option<Blocker> {
        if self.is_taken(member.claim, member.node) {
            return Some(Blocker::Leaving);
        }
        let by_policy = if reason == Reason::Drifted { None } else { self.policy_blocker(member, reason) };
        by_policy.or_else(|| self.promise(member, reason)).or_else(|| self.passing_blocker(member, reason))
    }

    /// What the node's owner, or those of its pods, have been promised.
    pub fn promise(&self, Member { claim, node, pool }: Member<'a>, reason: Reason) -> Option<Blocker> {
        if [&node.meta, &claim.meta].iter().any(|meta| meta.annotations.get(DO_NOT_DISRUPT) == Some("true")) {
            return Some(Blocker::NodeAnnotation);
        }
        if reason == Reason::Drifted && claim.spec.termination_grace.is_some() && self.control.is_outdated(claim, pool)
        {
            return None;
        }
        let pods = || self.control.cluster.pods_on(&node.meta.name);
        let by_budget = |pod: &'a Arc<Pod>| self.pod_budgets.blocker(pod).filter(|_| !self.control.can_surge(pod));
        let by_rollout = |pod: &Arc<Pod>| self.control.awaits_rollout(pod).then(|| Blocker::Rollout(pod.meta.key()));
        (pods().find_map(|pod| annotation_blocker(pod, self.control.now)))
            .or_else(|| pods().find_map(by_rollout))
            .or_else(|| pods().find_map(by_budget))
    }

    /// Why the reason for which a command took the node no longer holds.
    pub fn lapse(&self, member: Member<'a>, reason: Reason) -> Option<Blocker> {
        let (control, Member { claim, node, pool }) = (self.control, member);
        match reason {
            Reason::Drifted => (!control.is_drifted(claim, pool)).then_some(Blocker::NotDrifted),
            Reason::Empty if !control.is_empty(claim, node) => Some(Blocker::NotEmpty),
            // A move unsettles its own nodes, by its surges.
            _ => self.policy_blocker(member, reason).filter(|blocker| !matches!(blocker, Blocker::Settling(_))),
        }
    }

    pub fn tally(&self, pool: &NodePool) -> Tally {
        let cluster = &self.control.cluster;
        let mut tally = Tally::default();
        let members = cluster.claims_in(&pool.meta.name).filter(|claim| claim.is_initialized());
        for claim in members.filter(|claim| !claim.status.conditions.is_true(INSTANCE_TERMINATING)) {
            let Some(node) = cluster.node_of(claim) else { continue };
            let is_out = !node.is_ready() || self.is_taken(claim, node);
            tally = Tally { total: tally.total + 1, consuming: tally.consuming + u32::from(is_out) };
        }
        tally
    }

    pub fn limit(&self, pool: &NodePool, reason: Reason, tally: Tally) -> Limit {
        budget::limit(&pool.disruption.budgets, reason, tally.total, self.control.now)
    }

    /// How many more of the pool's nodes may go: at least one, or else why none may.
    pub fn allowance(&self, pool: &NodePool, reason: Reason) -> Result<u32, Blocker> {
        let tally = self.tally(pool);
        let limit = self.limit(pool, reason, tally);
        let left = limit.nodes.saturating_sub(tally.consuming);
        if left == 0 {
            return Err(Blocker::Budget { reason, limit, consuming: tally.consuming });
        }
        match reason == Reason::Drifted && pool.replicas.is_some() {
            true => self.headroom(pool).map(|headroom| headroom.min(left)),
            false => Ok(left),
        }
    }

    /// Sorts the nodes that call for removal for this reason. The eligible come in the order in which they should go.
    pub fn roll(&self, reason: Reason) -> Roll<'a> {
        let (control, state) = (self.control, &self.control.disruptor);
        let claims: Vec<&Name> = match reason {
            Reason::Empty => state.empty.keys().collect(),
            Reason::Drifted => state.drifted.iter().collect(),
            Reason::Underutilized => control.cluster.all::<NodeClaim>().map(|claim| &claim.meta.name).collect(),
        };
        let (mut roll, mut allowances) = (Roll::default(), BTreeMap::new());
        for member in claims.into_iter().filter_map(|claim| self.member(claim).ok()) {
            if reason != Reason::Drifted && control.is_empty(member.claim, member.node) != (reason == Reason::Empty) {
                continue;
            }
            let mut by_budget = || {
                allowances
                    .entry(&member.pool.meta.name)
                    .or_insert_with(|| self.allowance(member.pool, reason))
                    .clone()
                    .err()
            };
            let blocker = self.blocker(member, reason);
            roll.candidates += usize::from(blocker.is_none());
            match blocker.or_else(&mut by_budget) {
                Some(blocker) => roll.blocked.push((member, blocker)),
                None => roll.eligible.push(member),
            }
        }
        roll.allowances = allowances.into_iter().filter_map(|(pool, left)| Some((pool.clone(), left.ok()?))).collect();
        let pools = roll.allowances.keys().filter_map(|pool| control.cluster.pool(pool));
        let scheduled = pools.filter(|pool| pool.disruption.budgets.iter().any(|budget| budget.schedule.is_some()));
        roll.widens_at = scheduled.filter_map(|pool| self.limit(pool, reason, self.tally(pool)).until).min();
        roll.eligible.sort_by_cached_key(|member| self.rank(*member, reason));
        roll
    }

    /// The empty nodes that the budgets let go, longest empty first. They are spoken for from here on.
    pub fn choose_empty(&mut self) -> Roll<'a> {
        let mut roll = self.roll(Reason::Empty);
        roll.eligible.retain(|member| take_one(&mut roll.allowances, member));
        self.spoken_for.extend(roll.eligible.iter().map(|member| member.claim.meta.name.clone()));
        roll
    }

    /// Puts the roll to the planner. `problem` is the cluster as provisioning would see it.
    pub fn review(&self, mut problem: Problem, reason: Reason, roll: &Roll<'a>) -> Review {
        let candidates: Vec<Candidate> = roll.eligible.iter().map(|member| self.candidate(*member)).collect();
        let moving: BTreeSet<&Name> = roll.eligible.iter().map(|member| &member.claim.meta.name).collect();
        problem.seats.retain(|seat| !moving.contains(&seat.claim));
        let terms = |(name, &allowance): (&Name, &u32)| {
            Some((name.clone(), PoolTerms { allowance, ..price_terms(self.control.cluster.pool(name)?) }))
        };
        Review {
            problem,
            candidates,
            closed: self.closed(reason),
            terms: roll.allowances.iter().filter_map(terms).collect(),
            spot_to_spot: self.control.settings.gates.spot_to_spot_consolidation,
        }
    }

    /// The marks of a command that was lost or rolled back count until they are removed.
    fn is_taken(&self, claim: &NodeClaim, node: &Node) -> bool {
        self.control.cluster.is_claim_leaving(claim)
            || self.spoken_for.contains(&claim.meta.name)
            || is_tainted(node)
            || has_reason(claim)
    }

    fn policy_blocker(&self, Member { claim, pool, .. }: Member, reason: Reason) -> Option<Blocker> {
        if pool.replicas.is_some() {
            return Some(Blocker::StaticPool);
        }
        let Some(from) = self.control.consolidatable_from(claim, pool) else { return Some(Blocker::NeverConsolidated) };
        if reason == Reason::Underutilized {
            if pool.disruption.policy == ConsolidationPolicy::WhenEmpty {
                return Some(Blocker::OnlyWhenEmpty);
            }
            if let Err(why) = minimum_saving(pool) {
                return Some(Blocker::BadTuning(why));
            }
        }
        (self.control.now < from).then_some(Blocker::Settling(from))
    }

    fn passing_blocker(&self, Member { claim, node, pool }: Member, reason: Reason) -> Option<Blocker> {
        let (control, host) = (self.control, Host::Claim(claim.meta.name.clone()));
        if self.destinations.contains(&host) || control.seating.seated_on(&host).any(|demand| !demand.is_buffer()) {
            return Some(Blocker::Nominated(Timestamp::MAX));
        }
        let notes = control.disruptor.notes.get(&claim.meta.name);
        let ahead = |until: Option<Timestamp>| until.filter(|until| control.now < *until);
        let evicts = || control.cluster.pods_on(&node.meta.name).any(|pod| pod.is_reschedulable());
        let paused = control.paused_until(&pool.meta.name).filter(|_| reason != Reason::Drifted && evicts());
        (ahead(notes.and_then(|notes| notes.nominated_until)).map(Blocker::Nominated))
            .or(ahead(notes.and_then(|notes| notes.spared_until)).map(Blocker::RolledBack))
            .or(paused.map(Blocker::Paused))
    }

    /// How many replacements a static pool may launch. Its old nodes count against the limit until they are gone.
    fn headroom(&self, pool: &NodePool) -> Result<u32, Blocker> {
        let control = self.control;
        let members = control.members_of(pool).count();
        if !control.settings.allows_static(pool) || members > pool.replicas.unwrap_or(0) as usize {
            return Err(Blocker::StaticPool);
        }
        let leaving =
            control.cluster.claims_in(&pool.meta.name).filter(|claim| control.cluster.is_claim_leaving(claim));
        match pool.limits.find(keys::NODES).map_or(i64::MAX, |limit| limit - (members + leaving.count()) as i64) {
            ..=0 => Err(Blocker::NoHeadroom),
            room => Ok(room.try_into().unwrap_or(u32::MAX)),
        }
    }

    /// Drifted nodes without pods go first. Otherwise those go first that have waited longest.
    fn rank(&self, Member { claim, node, .. }: Member, reason: Reason) -> (bool, Option<Timestamp>) {
        match reason {
            Reason::Empty => (false, self.control.disruptor.empty.get(&claim.meta.name).copied()),
            Reason::Drifted => (
                self.control.cluster.pods_on(&node.meta.name).any(|pod| pod.is_reschedulable()),
                since(&claim.status.conditions, DRIFTED).or(Some(self.control.now)),
            ),
            Reason::Underutilized => (false, None),
        }
    }

    /// The pods that need a new place: the node's own, and those of CapacityBuffers that have room there.
    fn candidate(&self, Member { claim, node, .. }: Member) -> Candidate {
        let (control, name) = (self.control, &node.meta.name);
        // Only a deadline lets a node with pinned pods be a candidate at all.
        let stays = |pod: &Pod| {
            claim.spec.termination_grace.is_some()
                && is_pinned(&control.cluster, pod, control.now)
                && !control.can_surge(pod)
        };
        let own = control.cluster.pods_on(name).filter(|pod| pod.is_reschedulable() && !stays(pod));
        let mut pods = control.as_scheduled(own);
        let buffered = control.seating.seated_on(&Host::Claim(claim.meta.name.clone()));
        pods.extend(buffered.map(|demand| Arc::new(Pod { node: Some(name.clone()), ..Pod::clone(&demand.pod) })));
        Candidate { node: name.clone(), surcharge: control.disruptor.wear.surcharge(&pods, control.now), pods }
    }

    /// The nodes that are to go soon, and for consolidation those whose pods have not settled.
    fn closed(&self, reason: Reason) -> Vec<Name> {
        let control = self.control;
        let mut may_drift = BTreeMap::new();
        let mut is_closed = |member: &Member<'a>| {
            let Member { claim, pool, .. } = *member;
            let is_settling = || control.consolidatable_from(claim, pool).is_some_and(|from| control.now < from);
            let has_budget = || self.limit(pool, Reason::Drifted, self.tally(pool)).nodes > 0;
            self.spoken_for.contains(&claim.meta.name)
                || (reason == Reason::Underutilized && is_settling())
                || (control.disruptor.drifted.contains(&claim.meta.name)
                    && *may_drift.entry(&pool.meta.name).or_insert_with(has_budget)
                    && self.promise(*member, Reason::Drifted).is_none())
        };
        let members = control.cluster.all::<NodeClaim>().filter_map(|claim| self.member(&claim.meta.name).ok());
        members.filter(|member| is_closed(member)).map(|member| member.node.meta.name.clone()).collect()
    }
}

/// What the pool asks a move to save.
pub fn price_terms(pool: &NodePool) -> PoolTerms {
    let balanced = pool.disruption.policy == ConsolidationPolicy::Balanced;
    PoolTerms { allowance: 0, balanced, least_saving: minimum_saving(pool).unwrap_or_default() }
}

/// Charges the node to its pool's allowance, if any is left.
pub fn take_one(allowances: &mut BTreeMap<Name, u32>, member: &Member) -> bool {
    allowances.get_mut(&member.pool.meta.name).filter(|left| **left > 0).map(|left| *left -= 1).is_some()
}
