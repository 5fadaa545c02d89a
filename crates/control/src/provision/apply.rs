//! Acts on a plan. The cluster has moved on since it was made, so each part is checked against what it touches.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{Kind, Name, NodePool, Pod, Resources, SignedDuration, Timestamp, keys};
use tenon_planner::{Cause, HostName, Placement, Plan, PlannedNode, PoolCause, Reason, Unschedulable};

use crate::Control;
use crate::agenda::{Task, after};
use crate::outbox::Step;
use crate::overview::{Purpose, WaitReason};
use crate::placement::{Demand, Host};
use crate::pool::Allowance;
use crate::protocol::{Notice, Severity};

/// The API server drops events after an hour.
const REPEAT_REASONS_AFTER: SignedDuration = SignedDuration::from_mins(50);
const REPEAT_EMPTY_POOL_AFTER: SignedDuration = SignedDuration::from_mins(1);
const NOMINATION_INTERVAL: SignedDuration = SignedDuration::from_millis(200);
const NOMINATION_BURST: i32 = 10;

/// Limits the rate of `Nominated` events.
#[derive(Default)]
pub struct Nominations {
    paid_until: Timestamp,
}

impl Nominations {
    fn admit(&mut self, now: Timestamp) -> bool {
        let admitted = self.paid_until < after(now, NOMINATION_INTERVAL * NOMINATION_BURST);
        if admitted {
            self.paid_until = after(self.paid_until.max(now), NOMINATION_INTERVAL);
        }
        admitted
    }
}

fn failed_scheduling(demand: &Demand) -> Option<Notice> {
    let reason = demand.refusal.as_deref().filter(|_| !demand.pod.meta.uid.is_empty())?;
    Some(Notice::new(Severity::Warning, reason).about(Kind::Pod, &demand.pod.meta).event("FailedScheduling"))
}

impl Control {
    /// Pods in the parts that no longer hold are planned again at once.
    pub(super) fn apply_plan(&mut self, plan: Plan) {
        let mut is_stale = false;
        for placement in &plan.existing {
            is_stale |= !self.apply_placement(placement);
        }
        let mut usages = BTreeMap::new();
        for mut node in plan.nodes {
            let planned = node.pods.len();
            node.pods.retain(|pod| self.is_unseated(pod));
            // A node sized for pods that have gone is too large, but steady churn must not hold up the rest for ever.
            let is_wanted = node.pods.len() == planned || (self.provisioner.was_stale && !node.pods.is_empty());
            if is_wanted && self.charge_pool(&node, &mut usages) {
                self.note_purchase(&node.pods);
                let claim = self.order_claim(&node);
                self.log_purchase(&claim, &node, Purpose::Pods);
            } else {
                is_stale = true;
            }
        }
        plan.unschedulable.iter().for_each(|unschedulable| self.report(unschedulable));
        self.provisioner.was_stale = is_stale;
        if is_stale {
            self.reconsider_unplaced();
        }
    }

    /// Seats pods that a plan placed.
    pub(super) fn nominate(&mut self, pods: &[Arc<Pod>], host: &Host) {
        let destination = match (self.node_behind(host), host) {
            (Some(node), _) => format!("node/{}", node.meta.name),
            (None, Host::Claim(name) | Host::Node(name)) => format!("nodeclaim/{name}"),
        };
        if pods.iter().any(|pod| pod.is_provisionable()) {
            self.note_nomination(host);
        }
        for pod in pods {
            self.seat(&pod.meta.key(), host);
            if pod.is_provisionable() && self.provisioner.nominations.admit(self.now) {
                let notice = Notice::new(Severity::Debug, format!("Pod should schedule on: {destination}"));
                self.say_once(notice.about(Kind::Pod, &pod.meta).event("Nominated"));
            }
        }
    }

    pub(crate) fn repeat_reasons(&mut self) -> Step {
        for notice in self.seating.unseated().filter_map(failed_scheduling).collect::<Vec<_>>() {
            self.say(notice);
            self.run_again_in(REPEAT_REASONS_AFTER);
        }
        Ok(())
    }

    fn is_unseated(&self, pod: &Pod) -> bool {
        self.seating
            .get(&pod.meta.key())
            .is_some_and(|demand| demand.seat.is_none() && demand.pod.meta.uid == pod.meta.uid)
    }

    fn apply_placement(&mut self, placement: &Placement) -> bool {
        let Some(host) = self.staying_host(&placement.host) else { return false };
        let pods: Vec<_> = placement.pods.iter().filter(|pod| self.is_unseated(pod)).cloned().collect();
        self.nominate(&pods, &host);
        if let Some(bench) = self.seating.bench_mut(&host) {
            // The planner took vacant seats for free room.
            bench.vacant.clear();
        }
        self.check_room_on(&host);
        true
    }

    pub(crate) fn staying_host(&self, name: &HostName) -> Option<Host> {
        if let Some(claim) = &name.claim {
            let is_staying = self.cluster.claim(claim).is_some_and(|claim| !self.cluster.is_claim_leaving(claim));
            return (is_staying || self.provisioner.uncreated.contains_key(claim)).then(|| Host::Claim(claim.clone()));
        }
        let node = self.cluster.node(name.node.as_ref()?).filter(|node| !self.cluster.is_node_leaving(node))?;
        Some(self.host_of(node))
    }

    /// Adds the node to its pool's usage, if the pool is still the one that was planned with and has room for it.
    pub(crate) fn charge_pool(&mut self, node: &PlannedNode, usages: &mut BTreeMap<Name, Resources>) -> bool {
        let is_same =
            |pool: &&Arc<NodePool>| pool.meta.uid == node.pool.meta.uid && pool.template == node.pool.template;
        let Some(pool) = self.cluster.pool(&node.pool.meta.name).filter(is_same).cloned() else { return false };
        if matches!(self.allowance(&pool), Allowance::None(_)) {
            return false;
        }
        if pool.limits.is_empty() {
            return true;
        }
        let usage = usages.entry(pool.meta.name.clone()).or_insert_with(|| self.usage(&pool));
        let mut cost = node.instance_type.capacity.clone();
        cost.set(keys::NODES, 1);
        let fits = pool
            .limits
            .iter()
            .all(|(resource, limit)| cost.get(resource) == 0 || usage.get(resource) + cost.get(resource) <= limit);
        if fits {
            *usage += &cost;
        }
        fits
    }

    pub(crate) fn report_empty_pool(&mut self, pool: &NodePool) {
        let notice = Notice::new(Severity::Warning, "no instance type on sale meets the NodePool's requirements");
        let notice = notice.about(Kind::NodePool, &pool.meta).event("NoCompatibleInstanceTypes");
        self.say_once_in(REPEAT_EMPTY_POOL_AFTER, notice);
    }

    pub(crate) fn explain_refusal(&self, unschedulable: &Unschedulable) -> Name {
        let mut sentences = vec![unschedulable.reason.to_string()];
        sentences.extend(self.provisioner.pools_left_out.iter().cloned());
        sentences.join("; ").into()
    }

    fn report(&mut self, unschedulable: &Unschedulable) {
        if let Reason::Pools(causes) = &unschedulable.reason {
            let is_empty = |own: &&PoolCause| matches!(own.cause, Cause::NoOfferings { .. });
            for empty in causes.iter().filter(is_empty) {
                let Some(pool) = self.cluster.pool(&empty.pool).cloned() else { continue };
                self.report_empty_pool(&pool);
            }
        }
        let reason = self.explain_refusal(unschedulable);
        for pod in &unschedulable.pods {
            let key = pod.meta.key();
            if self.is_unseated(pod) && self.seating.refuse(&key, &reason, WaitReason::of(&unschedulable.reason)) {
                self.seating.get(&key).and_then(failed_scheduling).into_iter().for_each(|notice| self.say(notice));
                self.agenda.wake_at(Task::Reminders, after(self.now, REPEAT_REASONS_AFTER));
            }
        }
    }
}
