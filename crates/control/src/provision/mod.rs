//! Gathers pods into batches, has each batch planned, and acts on the plan.

mod apply;
mod claims;
mod market;
mod problem;

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{Catalog, Name, NodeClaim, SignedDuration, Timestamp};
use tenon_planner::{Effort, Memo, Plan, Problem};

use crate::Control;
use crate::agenda::{Task, after};
use crate::outbox::{Operation, Step};
use crate::protocol::{Effect, Notice, Severity};
pub use market::{Listing, Market, allowed_offerings, bought_offering, first_choice, offering_name, planned_offering};

/// How soon pods without room are planned again after a change that seldom helps them.
const RECONSIDER_AFTER: SignedDuration = SignedDuration::from_secs(10);

struct Batch {
    opened: Timestamp,
    last_joined: Timestamp,
}

#[derive(Default)]
pub struct Provisioner {
    batch: Option<Batch>,
    /// When to plan again for the pods without seats, if no batch comes first.
    retry: Option<Timestamp>,
    /// A plan that has come back, and is yet to be acted on.
    plan: Option<Plan>,
    /// Why the pass had to do without some pools.
    pools_left_out: Vec<String>,
    /// The last plan had nodes whose pods had changed by the time it was made.
    was_stale: bool,
    uncreated: BTreeMap<Name, Arc<NodeClaim>>,
    names_drawn: u64,
    memo: Memo,
    nominations: apply::Nominations,
}

impl Provisioner {
    /// Claims that have been ordered, and that neither a reply nor the watch has shown yet.
    pub fn uncreated(&self) -> impl Iterator<Item = &Arc<NodeClaim>> {
        self.uncreated.values()
    }

    pub fn has_ordered(&self, claim: &Name) -> bool {
        self.uncreated.contains_key(claim)
    }

    pub fn confirm_creation(&mut self, claim: &Name) {
        self.uncreated.remove(claim);
    }

    pub fn take_plan(&mut self) -> Option<Plan> {
        self.plan.take()
    }

    pub fn is_batching(&self) -> bool {
        self.batch.is_some()
    }

    /// Takes effect when [`Task::Provision`] next runs.
    pub fn retry_at(&mut self, at: Timestamp) {
        self.retry = Some(self.retry.map_or(at, |set| set.min(at)));
    }
}

impl Control {
    pub(crate) fn catalog_changed(&mut self, catalog: Arc<Catalog>) {
        self.market.list(catalog, self.settings.gates.reserved_capacity);
        self.agenda.wake(Task::Provision);
        self.review_overlays();
        self.wake_pools();
        self.reassess_claims(None);
        self.reconsider_unplaced();
    }

    /// Notes that one more pod needs a seat.
    pub(crate) fn join_batch(&mut self) {
        let now = self.now;
        self.provisioner.batch.get_or_insert(Batch { opened: now, last_joined: now }).last_joined = now;
        self.agenda.wake(Task::Provision);
    }

    /// Pods that were pending long before Tenon started need not wait for company.
    pub(crate) fn backdate_batch(&mut self) {
        let newest = self.seating.unseated().map(|demand| demand.pod.meta.created.unwrap_or(self.now)).max();
        if let Some((batch, newest)) = self.provisioner.batch.as_mut().zip(newest) {
            // Creation times are rounded down to the second.
            batch.last_joined = after(newest, SignedDuration::from_secs(1)).min(self.now);
        }
    }

    /// After a change that may well make room for the pods that have none.
    pub(crate) fn reconsider_unplaced(&mut self) {
        self.reconsider_in(self.settings.batch_idle);
    }

    pub(crate) fn reconsider_unplaced_later(&mut self) {
        self.reconsider_in(RECONSIDER_AFTER);
    }

    fn reconsider_in(&mut self, delay: SignedDuration) {
        if self.seating.unseated().next().is_some() {
            self.provisioner.retry_at(after(self.now, delay));
            self.agenda.wake(Task::Provision);
        }
    }

    pub(crate) fn solved(&mut self, plan: Plan) {
        self.provisioner.plan = Some(plan);
        self.agenda.succeed(Task::Provision);
    }

    pub(crate) fn provision(&mut self) -> Step {
        self.park_unless(self.may_buy())?;
        if let Some(plan) = self.provisioner.take_plan() {
            self.apply_plan(plan);
            self.nudge_commands();
            self.wake_buffers(None);
        }
        if self.close_batch() {
            self.start_pass();
        }
        Ok(())
    }

    /// Whether it is time to plan. If not, the running task will be woken when it is.
    pub(crate) fn close_batch(&mut self) -> bool {
        let closes = |batch: &Batch| {
            after(batch.last_joined, self.settings.batch_idle).min(after(batch.opened, self.settings.batch_max))
        };
        let due = self.provisioner.batch.as_ref().map(closes).or(self.provisioner.retry);
        let is_due = self.market.is_open() && due.is_some_and(|due| self.is_due(due));
        if is_due {
            (self.provisioner.batch, self.provisioner.retry) = (None, None);
        }
        is_due
    }

    fn start_pass(&mut self) {
        for (pod, host) in self.seating.take_vacancies() {
            self.seat(&pod, &host);
        }
        let pending = self.as_scheduled(self.seating.unseated().map(|demand| &demand.pod));
        if pending.is_empty() {
            return;
        }
        let new = self.seating.unseated().filter(|demand| demand.refusal.is_none()).count();
        if new > 0 {
            self.say(Notice::new(Severity::Info, "found provisionable pod(s)").field("pods", new));
        }
        let (problem, pools_left_out) = self.problem(pending);
        self.solve(problem, pools_left_out);
    }

    pub(crate) fn solve(&mut self, problem: Problem, pools_left_out: Vec<String>) {
        self.provisioner.pools_left_out = pools_left_out;
        self.agenda.begin_operation(Task::Provision);
        self.outbox.send(Effect::Solve(Box::new(problem), Effort::Normal), Operation::Solve);
    }
}
