//! Plans each batch of pending pods, and at the end of their wave compares the plans with what was really bought.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_model::{Name, NodeClaim, Pod, Resources, SignedDuration, Timestamp};
use tenon_planner::{Plan, Unschedulable};

use super::wave::{Place, Wave, unbound};
use super::{Bill, dollars, list, offerings};
use crate::Control;
use crate::agenda::{Task, after};
use crate::outbox::Step;
use crate::overview::{Purpose, WaitReason};
use crate::protocol::{Notice, Severity};

/// Where some pod is always pending, no wave would end by itself.
const LONGEST_WAVE: SignedDuration = SignedDuration::from_mins(15);
/// Longer than a node takes to boot. A pod that has waited this long is one that the other is not serving.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_mins(10);
/// The watch on claims may be this far ahead of the one on pods.
const WATCH_LAG: SignedDuration = SignedDuration::from_secs(5);
const CHECK_INTERVAL: SignedDuration = SignedDuration::from_secs(1);

#[derive(Default)]
pub struct Memory {
    pub wave: Option<Wave>,
    /// The UIDs of pods that are still pending from a wave that has ended.
    counted: BTreeSet<Name>,
    /// The claims that no wave has been offered yet, and when each appeared.
    new_claims: Vec<(Name, Timestamp)>,
}

impl Control {
    pub(crate) fn shadow_pod(&mut self, pod: &Pod) {
        let memory = &mut self.shadow.buying;
        if !pod.is_provisionable() || memory.counted.contains(&pod.meta.uid) {
            return;
        }
        let is_refused = self.seating.get(&pod.meta.key()).is_some_and(|demand| demand.refusal.is_some());
        let place = if is_refused { Place::Refused } else { Place::Unplanned };
        memory.wave.get_or_insert_with(|| Wave::new(self.now)).join(pod, place, self.now);
        self.agenda.wake(Task::Provision);
    }

    pub(crate) fn shadow_new_claim(&mut self, claim: &NodeClaim) {
        if !claim.is_initialized() {
            self.shadow.buying.new_claims.push((claim.meta.name.clone(), self.now));
            self.agenda.wake(Task::Provision);
        }
    }

    pub(crate) fn is_placed_in_shadow(&self, pod: &Pod) -> bool {
        let Memory { wave, counted, .. } = &self.shadow.buying;
        counted.contains(&pod.meta.uid) || wave.as_ref().is_some_and(|wave| wave.has_placed(pod))
    }

    pub(super) fn follow_purchases(&mut self) -> Step {
        self.await_lists()?;
        self.sort_new_claims();
        if !self.market.is_open() {
            // Or it would grow for as long as the cloud is out of reach.
            self.shadow.buying.wave.take_if(|wave| after(wave.opened, LONGEST_WAVE) <= self.now);
            return Ok(());
        }
        if let Some(plan) = self.provisioner.take_plan() {
            self.note_plan(&plan);
        }
        if self.close_batch() {
            self.plan_batch();
        } else {
            self.check_wave();
        }
        Ok(())
    }

    /// Pods that Tenon had no place for outlive their wave, and either side may find one later.
    fn enrol_pending_pods(&mut self) {
        let pods: Vec<_> = self.seating.unseated().map(|demand| demand.pod.clone()).collect();
        pods.iter().for_each(|pod| self.shadow_pod(pod));
    }

    /// A claim does not say why it was made. With no pod pending, it was not for pods.
    fn sort_new_claims(&mut self) {
        if self.shadow.buying.new_claims.is_empty() {
            return;
        }
        if self.shadow.buying.wave.is_none() {
            self.enrol_pending_pods();
        }
        let cluster = &self.cluster;
        let has_pods = |claim: &NodeClaim| {
            cluster
                .node_of(claim)
                .is_some_and(|node| cluster.pods_on(&node.meta.name).any(|pod| pod.is_reschedulable()))
        };
        let is_in_doubt = !self.buffer_pods.is_empty()
            || cluster.all::<NodeClaim>().any(|claim| self.is_on_its_way_out(claim) && has_pods(claim));
        let Memory { wave, new_claims, .. } = &mut self.shadow.buying;
        let opened = wave.as_ref().map_or(self.now, |wave| wave.opened);
        new_claims.retain(|(_, appeared)| opened < after(*appeared, WATCH_LAG));
        let Some(wave) = wave else { return };
        for claim in new_claims.drain(..).filter_map(|(name, _)| cluster.claim(&name)) {
            if self.settings.serves(claim) && cluster.pool_of(claim).is_some_and(|pool| pool.replicas.is_none()) {
                wave.add_answer(claim, !is_in_doubt);
            }
        }
    }

    fn plan_batch(&mut self) {
        self.enrol_pending_pods();
        let Some(mut wave) = self.shadow.buying.wave.take() else { return };
        wave.catch_up(&self.cluster, self.now);
        let unplaced = wave.in_need(&self.cluster).filter(|(_, member)| !matches!(member.place, Place::On(_)));
        let pending: Vec<_> = unplaced.map(|(pod, _)| unbound(pod)).collect();
        if pending.is_empty() {
            self.run_again_in(CHECK_INTERVAL);
        } else {
            let (mut problem, pools_left_out) = self.problem(self.as_scheduled(pending.iter()));
            if self.seating.unseated().any(|demand| self.shadow.buying.counted.contains(&demand.pod.meta.uid)) {
                // The nodes that are booting were bought for the last wave's pods.
                let booting = problem.cluster.claims.iter_mut().filter(|claim| !claim.is_initialized());
                booting.for_each(|claim| Arc::make_mut(claim).status.allocatable = Resources::default());
            }
            wave.rewrite(&mut problem, &self.cluster);
            self.solve(problem, pools_left_out);
        }
        self.shadow.buying.wave = Some(wave);
    }

    fn note_plan(&mut self, plan: &Plan) {
        let Some(wave) = &mut self.shadow.buying.wave else { return };
        let names: Vec<_> = plan.nodes.iter().map(|node| wave.buy(node)).collect();
        plan.existing.iter().for_each(|placement| wave.settle(&placement.pods, &Place::On(placement.host.clone())));
        plan.unschedulable.iter().for_each(|refused| wave.settle(&refused.pods, &Place::Refused));
        names.iter().zip(&plan.nodes).for_each(|(name, node)| self.log_purchase(name, node, Purpose::Pods));
        let placed = plan.nodes.iter().map(|node| &node.pods).chain(plan.existing.iter().map(|own| &own.pods));
        placed.flatten().for_each(|pod| self.seating.relent(&pod.meta.key()));
        plan.unschedulable.iter().for_each(|refused| self.note_refusal(refused));
        if !plan.nodes.is_empty() {
            let notice = Notice::new(Severity::Info, "would buy node(s)")
                .field("pods", plan.nodes.iter().map(|node| node.pods.len()).sum::<usize>())
                .field("nodes", plan.nodes.len())
                .field("offerings", offerings(&plan.nodes))
                .field("cost", dollars(plan.cost));
            self.say(notice);
        }
    }

    fn note_refusal(&mut self, refused: &Unschedulable) {
        let reason = self.explain_refusal(refused);
        let mut pods: Vec<_> = refused.pods.iter().map(|pod| pod.meta.key()).collect();
        pods.retain(|pod| self.seating.refuse(pod, &reason, WaitReason::of(&refused.reason)));
        if !pods.is_empty() {
            let notice = Notice::new(Severity::Warning, "would not schedule pod(s)");
            self.say(notice.field("pods", list(pods)).field("error", reason));
        }
    }

    /// Ends the wave once its pods run and both sides have stopped buying.
    fn check_wave(&mut self) {
        let Some(mut wave) = self.shadow.buying.wave.take() else { return };
        let is_overdue = after(wave.opened, LONGEST_WAVE) <= self.now;
        let mut is_busy = self.provisioner.is_batching();
        if !is_busy || is_overdue {
            wave.catch_up(&self.cluster, self.now);
            let is_unplanned = wave.in_need(&self.cluster).any(|(_, member)| member.place == Place::Unplanned);
            if is_unplanned && !is_busy {
                self.join_batch();
            }
            is_busy = is_unplanned
                || wave.purchases().any(|claim| !claim.is_initialized())
                || wave.in_need(&self.cluster).any(|(pod, own)| pod.node.is_none() && own.place != Place::Refused);
        }
        wave.quiet_since = (!is_busy).then(|| wave.quiet_since.unwrap_or(self.now));
        if is_overdue || wave.quiet_since.is_some_and(|since| after(since, self.settings.batch_max) <= self.now) {
            return self.end_wave(&wave);
        }
        self.shadow.buying.wave = Some(wave);
        self.run_again_in(CHECK_INTERVAL);
    }

    fn end_wave(&mut self, wave: &Wave) {
        let is_planned = |place: &Place| matches!(place, Place::On(_));
        let waiting = || wave.in_need(&self.cluster).filter(|(pod, own)| pod.node.is_none() && is_planned(&own.place));
        let neglected = waiting().filter(|(_, member)| after(member.joined, LONGEST_WAIT) <= self.now).count();
        let refused =
            wave.in_need(&self.cluster).filter(|(pod, own)| pod.node.is_some() && own.place == Place::Refused).count();
        let pending = self.seating.unseated().map(|demand| &demand.pod.meta.uid);
        let earlier = pending.filter(|uid| self.shadow.buying.counted.contains(*uid));
        self.shadow.buying.counted = earlier.chain(waiting().map(|(_, member)| &member.uid)).cloned().collect();
        if wave.has_placeable_pods() {
            self.reconsider_disruption();
        }

        let prices = wave.purchases().map(|claim| self.price_by_labels(&self.as_expected(claim).meta.labels));
        let (actual, unpriced) = Bill::of(prices);
        if actual.nodes + wave.tenon.nodes == 0 {
            return;
        }
        let flaws = [
            (neglected, "pod(s) that Tenon had a place for are still pending"),
            (refused, "pod(s) that Tenon had no place for are running"),
            (unpriced, "node(s) have no price in the catalog"),
            (if wave.placed == 0 { actual.nodes } else { 0 }, "node(s) were bought for no pod that Tenon placed"),
        ];
        let notice = match flaws.iter().find(|(count, _)| *count > 0) {
            Some((count, flaw)) => {
                Notice::new(Severity::Warning, "could not compare purchases").field("error", format!("{count} {flaw}"))
            }
            None => {
                let totals = &mut self.shadow.figures.purchases;
                totals.pods += wave.placed;
                totals.actual += actual;
                totals.tenon += wave.tenon;
                let savings = format!("{:.4}", wave.tenon.saving_on(actual));
                Notice::new(Severity::Info, "compared purchases").field("estimated-savings", savings)
            }
        };
        let notice = notice
            .field("pods", wave.placed)
            .field("actual-nodes", actual.nodes)
            .field("actual-cost", dollars(actual.cost))
            .field("estimated-nodes", wave.tenon.nodes)
            .field("estimated-cost", dollars(wave.tenon.cost));
        self.say(notice);
    }
}
