//! NodePools: their template hash, their status, and whether they may launch.

mod hash;
mod health;
mod replicas;
mod validation;

use std::sync::Arc;

use tenon_model::{
    ClassRef, ConditionStatus, Kind, Labels, Meta, Name, NodeClaim, NodeClass, NodePool, Resources, SignedDuration,
    Timestamp, keys,
};

use crate::Control;
use crate::agenda::{Task, after};
use crate::conditions::{Editor, Failure, READY};
use crate::disruption::DRIFTED;
use crate::outbox::{Pending, Step};
use crate::protocol::{Edit, Notice, Severity, Write};
use hash::template_hash;
use health::{Breaker, Registrations};
pub use replicas::{static_node, static_size};
use validation::validate_template;

const HASH: &str = "karpenter.sh/nodepool-hash";
const HASH_VERSION: &str = "karpenter.sh/nodepool-hash-version";
const VERSION: &str = "v3";
/// Tenon's hash of the template that the pool's hash stands for, when an earlier controller computed another.
const ADOPTED_HASH: &str = "tenon.dev/adopted-template-hash";

const VALID: &str = "ValidationSucceeded";
const CLASS_READY: &str = "NodeClassReady";
const REGISTRATION_HEALTHY: &str = "NodeRegistrationHealthy";
const RECOUNT_AFTER: SignedDuration = SignedDuration::from_secs(5);

#[derive(Default)]
pub struct Memory {
    /// The pool's and its class's, when the registrations and the breaker were last reset.
    generations: (i64, i64),
    registrations: Registrations,
    breaker: Breaker,
    /// The hash annotation has been found right, or put right, at least once.
    hashed: bool,
    counted: Option<Timestamp>,
}

/// How many claims a pool may create.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Allowance {
    Any,
    /// Its breaker has tripped, and it may try again.
    One,
    /// For this reason.
    None(String),
}

pub fn hash_version(meta: &Meta) -> Option<&str> {
    meta.annotations.get(HASH_VERSION)
}

/// The hash annotations for the pool as it is now, and for its new claims.
pub fn hash_annotations(pool: &NodePool) -> Labels {
    let (computed, held) = (template_hash(&pool.template), &pool.meta.annotations);
    let adopted = held.get(HASH).filter(|_| held.get(ADOPTED_HASH) == Some(&format!("v1;{computed}")));
    Labels::from_iter([(HASH, adopted.unwrap_or(&computed)), (HASH_VERSION, VERSION)])
}

/// Whether the claim was made from another template than the pool's. `None` while the pool's hash is out of date.
pub fn has_other_template(claim: &NodeClaim, pool: &NodePool) -> Option<bool> {
    let hashes = claim.meta.annotations.get(HASH).zip(pool.meta.annotations.get(HASH));
    let are_comparable = hash_version(&pool.meta).is_some() && hash_version(&claim.meta) == hash_version(&pool.meta);
    match hashes.filter(|(own, wanted)| are_comparable && own != wanted) {
        Some((_, wanted)) => (hash_annotations(pool).get(HASH) == Some(wanted)).then_some(true),
        None => Some(false),
    }
}

impl Control {
    pub(crate) fn reconcile_pool(&mut self, name: &Name) -> Step {
        let served = self.cluster.pool(name).filter(|pool| self.settings.serves_pool(pool));
        let Some(pool) = served.filter(|_| self.market.is_open()).cloned() else { return Ok(()) };
        self.forget_failures_after_edit(&pool);
        self.report_bad_tuning(&pool);
        self.annotate_hash(&pool)?;
        self.update_pool_status(&pool)?;
        self.keep_replicas(&pool)
    }

    /// Wakes the pool that a claim or a node belongs to: a static one at once, others when their status is next due.
    pub(crate) fn recount_pool_of(&mut self, member: &Meta) {
        let Some(pool) = member.labels.get_name(keys::NODE_POOL) else { return };
        let is_dynamic = self.cluster.pool(pool).is_some_and(|pool| pool.replicas.is_none());
        let counted = self.pools.get(pool).and_then(|memory| memory.counted).filter(|_| is_dynamic);
        self.agenda.wake_at(Task::Pool(pool.clone()), counted.map_or(self.now, |at| after(at, RECOUNT_AFTER)));
    }

    pub(crate) fn ready_class(&self, class: &ClassRef) -> Result<&Arc<NodeClass>, Failure> {
        let failure = |reason, state| Failure::new(reason, format!("{} {} {state}", class.kind, class.name));
        let found = self.cluster.class(&class.name).ok_or_else(|| failure("NodeClassNotFound", "does not exist"))?;
        match found.conditions.get(READY) {
            _ if found.meta.is_deleting() => Err(failure("NodeClassTerminating", "is being deleted")),
            Some(ready) if ready.status == ConditionStatus::True => Ok(found),
            Some(ready) if ready.status == ConditionStatus::False => {
                Err(failure(&ready.reason, &format!("is not ready: {}", ready.message)))
            }
            _ => Err(failure("NodeClassReadinessUnknown", "has not reported whether it is ready")),
        }
    }

    /// A pool that is served although it names another provider's class does without one.
    fn check_class(&self, pool: &NodePool) -> Result<(), Failure> {
        let class = &pool.template.spec.class;
        if self.settings.is_own(class) { self.ready_class(class).map(drop) } else { Ok(()) }
    }

    /// Judges the pool itself rather than its status, which lags. Wakes the running task when a pause ends.
    pub(crate) fn allowance(&mut self, pool: &NodePool) -> Allowance {
        let class = &pool.template.spec.class;
        if !self.settings.serves_pool(pool) {
            return Allowance::None(format!(
                "its class is a {}, and Tenon serves {}",
                class.kind, self.settings.class_kind
            ));
        }
        if pool.meta.is_deleting() {
            return Allowance::None("it is being deleted".into());
        }
        if let Err(failure) = self.validate(pool).and_then(|()| self.check_class(pool)) {
            return Allowance::None(failure.message);
        }
        let breaker = self.pools.get(&pool.meta.name).map(|memory| &memory.breaker);
        let Some(breaker) = breaker.filter(|breaker| breaker.is_tripped()) else { return Allowance::Any };
        let paused = Allowance::None(format!("it is paused after failed launches ({})", breaker.cause));
        if let Some(until) = breaker.paused_until(self.now) {
            self.provisioner.retry_at(until);
            self.agenda.wake_at(Task::Provision, until);
            self.agenda.wake_at(self.task.clone(), until);
            return paused;
        }
        let is_trying = self.members_of(pool).any(|claim| !claim.is_initialized());
        if is_trying { paused } else { Allowance::One }
    }

    /// When the first of the pools that are paused may launch again.
    pub(crate) fn next_pool_retry(&self) -> Option<Timestamp> {
        self.pools.values().filter_map(|memory| memory.breaker.paused_until(self.now)).min()
    }

    /// The pool's claims that count against its limits, including those not yet created.
    pub(crate) fn members_of<'a>(&'a self, pool: &'a NodePool) -> impl Iterator<Item = &'a Arc<NodeClaim>> {
        let uncreated = self.provisioner.uncreated().filter(|claim| claim.pool() == Some(&pool.meta.name));
        self.cluster.claims_in(&pool.meta.name).filter(|claim| !self.cluster.is_claim_leaving(claim)).chain(uncreated)
    }

    /// The summed capacity of the pool's machines, and their number under `nodes`.
    pub(crate) fn usage(&self, pool: &NodePool) -> Resources {
        let always = [keys::CPU, keys::EPHEMERAL_STORAGE, keys::MEMORY, keys::PODS];
        let mut usage: Resources = always.into_iter().map(|resource| (resource, 0)).collect();
        let mut nodes = 0;
        for claim in self.members_of(pool) {
            nodes += 1;
            match self.cluster.node_of(claim).filter(|_| claim.is_initialized()) {
                Some(node) => usage += &node.capacity,
                None => usage += &self.as_expected(claim).status.capacity,
            }
        }
        usage.set(keys::NODES, nodes);
        usage
    }

    pub(crate) fn record_registration(&mut self, claim: &NodeClaim, outcome: Result<(), Failure>) {
        if let Some(memory) = self.memory_of(claim) {
            memory.registrations.record(outcome);
            self.recount_pool_of(&claim.meta);
        }
    }

    pub(crate) fn record_working_node(&mut self, claim: &NodeClaim) {
        if self.memory_of(claim).is_some_and(|memory| std::mem::take(&mut memory.breaker).is_tripped()) {
            self.recount_pool_of(&claim.meta);
            self.reconsider_unplaced();
        }
    }

    pub(crate) fn record_failed_launch(&mut self, claim: &NodeClaim, cause: &str) {
        let now = self.now;
        if let Some(memory) = self.memory_of(claim) {
            memory.breaker.fail(now, cause);
        }
    }

    fn memory_of(&mut self, claim: &NodeClaim) -> Option<&mut Memory> {
        self.pools.get_mut(claim.pool()?)
    }

    fn validate(&self, pool: &NodePool) -> Result<(), Failure> {
        validate_template(&pool.template, self.market.listed())
            .map_err(|message| Failure::new("NodePoolValidationFailed", message))
    }

    fn class_generation(&self, pool: &NodePool) -> i64 {
        self.cluster.class(&pool.template.spec.class.name).map_or(0, |class| class.meta.generation)
    }

    /// An edit to the pool or its class may have mended what made launches fail.
    fn forget_failures_after_edit(&mut self, pool: &NodePool) {
        let generations = (pool.meta.generation, self.class_generation(pool));
        let memory = self.pools.entry(pool.meta.name.clone()).or_default();
        if memory.generations != generations {
            let was_tripped = memory.breaker.is_tripped();
            *memory = Memory { generations, hashed: memory.hashed, ..Memory::default() };
            if was_tripped {
                self.reconsider_unplaced();
            }
        }
    }

    fn annotate_hash(&mut self, pool: &Arc<NodePool>) -> Step {
        let wanted = hash_annotations(pool);
        let held = &pool.meta.annotations;
        let memory = self.pools.entry(pool.meta.name.clone()).or_default();
        if held.merged(&wanted) == *held {
            memory.hashed = true;
            return Ok(());
        }
        let mut edited = NodePool::clone(pool);
        let observed = pool.status.conditions.get(VALID).map(|condition| condition.observed_generation);
        if hash_version(&pool.meta) != Some(VERSION) {
            self.migrate_claims(pool)?;
        } else if !memory.hashed && held.contains(HASH) && observed == Some(pool.meta.generation) {
            // The last controller saw this very template, so its hash is not stale: it was computed differently.
            edited.meta.annotations.insert(ADOPTED_HASH, format!("v1;{}", template_hash(&pool.template)));
            let message = "the NodePool's hash is not the one Tenon computes; keeping it until the template changes";
            let notice =
                Notice::new(Severity::Warning, message).about(Kind::NodePool, &pool.meta).event("HashMismatch");
            if let Some(edit) = Edit::between(pool, edited.clone()) {
                return self.write(Write::EditPool(edit), [notice]);
            }
        }
        edited.meta.annotations = held.merged(&wanted);
        edited.meta.annotations.remove(ADOPTED_HASH);
        self.edit(Write::EditPool, pool, edited)
    }

    /// Gives the claims of a pool with a foreign hash version the current hash, so that they do not seem drifted.
    fn migrate_claims(&mut self, pool: &NodePool) -> Step {
        let is_foreign = |claim: &&Arc<NodeClaim>| {
            hash_version(&claim.meta) != Some(VERSION) && !claim.meta.is_deleting() && self.settings.serves(claim)
        };
        let Some(claim) = self.cluster.claims_in(&pool.meta.name).find(is_foreign).cloned() else { return Ok(()) };
        let mut migrated = NodeClaim::clone(&claim);
        migrated.meta.annotations.insert(HASH_VERSION, VERSION);
        if claim.status.conditions.get(DRIFTED).is_none() {
            migrated.meta.annotations = migrated.meta.annotations.merged(&hash_annotations(pool));
        }
        self.edit(Write::EditClaim, &claim, migrated).and(Err(Pending))
    }

    fn update_pool_status(&mut self, pool: &Arc<NodePool>) -> Step {
        let mut edited = NodePool::clone(pool);
        let status = &mut edited.status;
        status.class_observed_generation = self.class_generation(pool);
        let is_judged = status.class_observed_generation == pool.status.class_observed_generation
            && (pool.status.conditions.get(REGISTRATION_HEALTHY))
                .is_some_and(|held| held.observed_generation == pool.meta.generation);
        let mut conditions = Editor::new(&mut status.conditions, &pool.meta, self.now);
        conditions.set_result(VALID, self.validate(pool));
        conditions.set_result(CLASS_READY, self.check_class(pool));
        conditions.sum_up(&[VALID, CLASS_READY]);

        let memory = self.pools.entry(pool.meta.name.clone()).or_default();
        match memory.registrations.verdict.clone() {
            Some(verdict) => conditions.set_result(REGISTRATION_HEALTHY, verdict),
            None if is_judged => {}
            None => conditions.set_awaiting(REGISTRATION_HEALTHY),
        }
        let counted = memory.counted;
        if counted.is_none_or(|at| self.has_elapsed(RECOUNT_AFTER, at)) {
            self.pools.entry(pool.meta.name.clone()).or_default().counted = Some(self.now);
            status.resources = self.usage(pool);
            status.nodes = Some(status.resources.get(keys::NODES));
        }
        self.edit(Write::EditPoolStatus, pool, edited)
    }
}
