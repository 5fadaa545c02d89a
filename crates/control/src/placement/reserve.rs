//! `--placement reserve`: a taint on each new node, and a toleration on the pods that have seats there.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_model::{
    DaemonSet, Kind, Labels, Name, Node, NodeClaim, Object, ObjectKey, Resources, SignedDuration, Taint, TaintEffect,
    Timestamp, Toleration, keys,
};

use super::Host;
use super::seating::Class;
use crate::agenda::{Task, after};
use crate::conditions::{READY, since};
use crate::lifecycle::LAUNCHED;
use crate::outbox::{Operation, Step};
use crate::protocol::{Effect, Notice, Severity, Target, Write, WriteError};
use crate::{Control, Placement};

/// Leaves time for the write, so that the taint is on a Ready node for 30 s at most.
pub const LONGEST_RESERVATION: SignedDuration = SignedDuration::from_secs(28);
/// In case the node is waiting for a pod that the taint keeps away.
const HOLD_WHEN_UNREADY: SignedDuration = SignedDuration::from_mins(5);
/// Each toleration makes kube-scheduler try its pod, so a node that comes up at once gets this long to turn Ready first.
const HEAD_START: SignedDuration = SignedDuration::from_secs(5);
/// Few enough that the writes for claims and nodes never queue behind them.
const TOLERATIONS_IN_FLIGHT: usize = 32;
const LULL: SignedDuration = SignedDuration::from_millis(500);
const RETRY_AFTER: SignedDuration = SignedDuration::from_secs(1);
/// A refusal may pass: an API server that has just started refuses everything until it has read the RBAC rules.
const PAUSES: [SignedDuration; 3] =
    [SignedDuration::from_mins(1), SignedDuration::from_hours(1), SignedDuration::from_hours(24)];

#[derive(Default)]
pub struct Reservations {
    /// By round and arrival.
    queue: BTreeMap<(u32, u64), (ObjectKey, Name)>,
    /// The pods in the queue or in flight.
    outstanding: BTreeSet<ObjectKey>,
    /// How many pods of a class are queued for a zone. Taking zones in turn lets spread pods bind at the first try.
    rounds: BTreeMap<(Class, Option<Name>), u32>,
    arrivals: u64,
    resume_at: Option<Timestamp>,
    /// Refused patches since the last that was accepted, counting each pause once.
    refusals: u32,
    paused_until: Option<Timestamp>,
}

pub fn is_reserved(node: &Node) -> bool {
    node.taints.iter().any(|taint| *taint.key == *keys::RESERVED_TAINT)
}

pub fn add_reservation(claim: &NodeClaim, node: &mut Node) {
    if !is_reserved(node) {
        node.taints.push(reservation(&claim.meta.name));
    }
}

pub fn lift_reservation(node: &mut Node) {
    node.taints.retain(|taint| *taint.key != *keys::RESERVED_TAINT);
}

/// Whether the DaemonSet will have a pod on a new node with these labels and lasting taints, once that is initialized.
pub fn daemon_runs_on(daemon: &DaemonSet, labels: &Labels, taints: &[Taint]) -> bool {
    let labels = labels.merged(&Labels::from_iter([(keys::REGISTERED, "true"), (keys::INITIALIZED, "true")]));
    let shape = &daemon.template.shape;
    shape.selects_node("", &labels)
        && taints.iter().all(|taint| taint.effect == TaintEffect::PreferNoSchedule || shape.tolerates(taint))
}

fn reservation(claim: &Name) -> Taint {
    Taint::new(keys::RESERVED_TAINT, claim.clone(), TaintEffect::NoSchedule)
}

impl Control {
    pub(crate) fn is_steering(&self) -> bool {
        self.settings.placement == Placement::Reserve && !self.is_steering_paused() && !self.stopping
    }

    fn is_steering_paused(&self) -> bool {
        self.reservations.paused_until.is_some_and(|until| self.now < until)
    }

    pub(crate) fn reserved_nodes(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.cluster.all::<Node>().filter(|node| is_reserved(node) && self.settings.manages(&node.meta.labels))
    }

    pub(crate) fn wake_reserved_nodes(&mut self) {
        for node in self.reserved_nodes().cloned().collect::<Vec<_>>() {
            self.wake_node(&node);
        }
    }

    /// Taints a node that is being registered, if that helps its pods.
    pub(crate) fn reserve(&self, claim: &NodeClaim, node: &mut Node) {
        if self.is_reservable(claim, &node.meta.labels) {
            add_reservation(claim, node);
        }
    }

    pub(crate) fn keeps_reservation(&mut self, claim: &NodeClaim, node: &Node) -> bool {
        let deadline = self.reservation_deadline(claim, node);
        if !self.is_steering() || self.is_due(deadline) {
            return false;
        }
        if self.seating.seated_on(&Host::Claim(claim.meta.name.clone())).any(|demand| demand.is_waiting()) {
            return true;
        }
        let lingers = self.is_wave_binding() || self.is_daemon_room_at_risk(claim, node);
        if lingers {
            self.run_again_in(LULL);
        }
        lingers
    }

    /// Queues the tolerations that the claim's pods lack.
    pub(crate) fn offer_tolerations(&mut self, claim: &NodeClaim) {
        let node = self.cluster.node_of(claim).filter(|_| claim.is_registered());
        let is_reserving = node.map_or_else(|| self.is_reservable(claim, &claim.meta.labels), |node| is_reserved(node));
        let (is_ready, launched) =
            (node.is_some_and(|node| node.is_ready()), since(&claim.status.conditions, LAUNCHED));
        if !is_reserving || !(is_ready || launched.is_none_or(|at| self.has_elapsed(HEAD_START, at))) {
            return;
        }
        let (name, state) = (&claim.meta.name, &mut self.reservations);
        let taint = reservation(name);
        for demand in self.seating.seated_on(&Host::Claim(name.clone())).filter(|demand| demand.is_waiting()) {
            let pod = &demand.pod;
            if pod.reserved_for.contains(name)
                || pod.shape.tolerates(&taint)
                || !state.outstanding.insert(pod.meta.key())
            {
                continue;
            }
            let round =
                state.rounds.entry((demand.class, claim.meta.labels.get_name(keys::ZONE).cloned())).or_default();
            state.arrivals += 1;
            state.queue.insert((*round, state.arrivals), (pod.meta.key(), name.clone()));
            *round += u32::from(pod.shape.spread.iter().any(|spread| spread.required));
            self.agenda.wake(Task::Tolerations);
        }
    }

    pub(crate) fn send_tolerations(&mut self) -> Step {
        if self.reservations.resume_at.is_some_and(|at| !self.is_due(at)) {
            return Ok(());
        }
        while self.reservations.outstanding.len() - self.reservations.queue.len() < TOLERATIONS_IN_FLIGHT {
            let Some((_, (key, claim))) = self.reservations.queue.pop_first() else {
                self.reservations.rounds.clear();
                break;
            };
            let host = Host::Claim(claim.clone());
            let is_wanted = self.is_steering() && self.seating.host_of(&key) == Some(&host) && !self.is_open(&host);
            let Some(demand) = self.seating.get(&key).filter(|_| is_wanted) else {
                self.finish_toleration(&key);
                continue;
            };
            let pod = Target::of(Kind::Pod, &demand.pod.meta);
            let Taint { key, value, effect } = reservation(&claim);
            let toleration = Toleration { key: Some(key), value: Some(value), effect: Some(effect) };
            self.outbox
                .send(Effect::Write(Write::Tolerate { pod: pod.clone(), toleration }), Operation::Tolerate(pod, claim));
        }
        Ok(())
    }

    pub(crate) fn toleration_answered(
        &mut self,
        pod: &Target,
        claim: &Name,
        result: Result<Option<Object>, WriteError>,
    ) {
        self.agenda.wake(Task::Tolerations);
        match result {
            Ok(Some(written)) => {
                self.reservations.refusals = 0;
                let delta = self.cluster.store.overlay(written);
                self.take_in(delta);
                if self.seating.host_of(&pod.key) == Some(&Host::Claim(claim.clone())) {
                    self.reservations.outstanding.remove(&pod.key);
                    return;
                }
            }
            // The pod is gone, though the watch has yet to say so.
            Ok(None) | Err(WriteError::NotFound) => {
                if self.seating.get(&pod.key).is_some_and(|demand| demand.pod.meta.uid == pod.uid) {
                    self.review_demand(&pod.key, None);
                }
            }
            Err(WriteError::Refused(cause)) => self.pause_steering(&cause),
            Err(_) => self.reservations.resume_at = Some(after(self.now, RETRY_AFTER)),
        }
        self.finish_toleration(&pod.key);
    }

    /// Whether any pod that fits may be bound there now.
    pub(crate) fn is_open(&self, host: &Host) -> bool {
        let Host::Claim(name) = host else { return true };
        let claim = self.cluster.claim(name).filter(|claim| claim.is_initialized());
        claim.is_some_and(|claim| self.cluster.node_of(claim).is_none_or(|node| !is_reserved(node)))
    }

    /// Has the pod's present host see whether it still lacks a toleration.
    fn finish_toleration(&mut self, pod: &ObjectKey) {
        self.reservations.outstanding.remove(pod);
        if let Some(host) = self.seating.host_of(pod) {
            self.agenda.wake(host.task());
        }
    }

    fn pause_steering(&mut self, cause: &str) {
        if self.is_steering_paused() {
            return;
        }
        let state = &mut self.reservations;
        state.paused_until = Some(after(self.now, PAUSES[(state.refusals as usize).min(PAUSES.len() - 1)]));
        state.refusals += 1;
        if state.refusals == 1 {
            let message = "a pod could not be patched, so nodes are no longer reserved until a later try succeeds; \
                           grant `patch` on pods, or set --placement off";
            self.say(Notice::new(Severity::Warning, message).field("error", cause));
        }
        self.wake_reserved_nodes();
    }

    fn reservation_deadline(&mut self, claim: &NodeClaim, node: &Node) -> Timestamp {
        let (now, created) = (self.now, node.meta.created.unwrap_or(self.now));
        let machine = self.machine(&claim.meta.name);
        if node.is_ready() && machine.ready_since.is_none() {
            // The kubelet's clock may be off.
            machine.ready_since = Some(since(&node.conditions, READY).unwrap_or(now).max(created).min(now));
        }
        machine.ready_since.map_or(after(created, HOLD_WHEN_UNREADY), |ready| after(ready, LONGEST_RESERVATION))
    }

    /// Not if a DaemonSet that the taint keeps away may have to run before the node's pods can.
    fn is_reservable(&self, claim: &NodeClaim, labels: &Labels) -> bool {
        let host = Host::Claim(claim.meta.name.clone());
        let waiting = || self.seating.seated_on(&host).filter(|demand| demand.is_waiting()).map(|demand| &demand.pod);
        if !self.is_steering() || waiting().next().is_none() {
            return false;
        }
        let is_extended = |requests: &Resources| requests.iter().any(|(resource, _)| Resources::is_extended(resource));
        let needs_daemons = !claim.spec.startup_taints.is_empty()
            || is_extended(&claim.requests)
            || waiting().any(|pod| !pod.volume_claims.is_empty() || is_extended(&pod.shape.requests));
        // One that runs on unready nodes, such as a network plugin, may be what makes them ready.
        let unready = Taint::new("node.kubernetes.io/not-ready", "", TaintEffect::NoSchedule);
        !self
            .daemons_kept_away(claim, labels)
            .iter()
            .any(|daemon| needs_daemons || daemon.template.shape.tolerates(&unready))
    }

    fn daemons_kept_away(&self, claim: &NodeClaim, labels: &Labels) -> Vec<&Arc<DaemonSet>> {
        let taint = reservation(&claim.meta.name);
        let intolerant = self.cluster.daemon_sets().filter(|daemon| !daemon.template.shape.tolerates(&taint));
        intolerant.filter(|daemon| daemon_runs_on(daemon, labels, &claim.spec.taints)).collect()
    }

    /// Opening a node makes kube-scheduler retry every pod that is still waiting, which slows down binding them.
    fn is_wave_binding(&self) -> bool {
        let is_binding = self.seating.last_bound.is_some_and(|at| self.now < after(at, LULL));
        !self.reservations.outstanding.is_empty() || (is_binding && self.seating.waiting_classes().next().is_some())
    }

    /// Once the taint is gone, a pod that waits for another node would be bound here before the DaemonSets' pods exist.
    fn is_daemon_room_at_risk(&self, claim: &NodeClaim, node: &Node) -> bool {
        if self.daemons_kept_away(claim, &node.meta.labels).is_empty() {
            return false;
        }
        let room = self.room_on(node);
        self.seating
            .waiting_classes()
            .map(|demand| &demand.pod.shape)
            .any(|shape| shape.requests.fits_in(&room) && shape.selects_node(&node.meta.name, &node.meta.labels))
    }
}
