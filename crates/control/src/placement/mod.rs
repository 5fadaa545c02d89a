//! Seats: the room that a plan promised to each pod, from the plan until the pod is bound.
//!
//! Later plans count a seated pod as if it ran on its host, which is what keeps a node from being bought twice.

mod record;
mod reserve;
mod seating;

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_model::{Node, ObjectKey, Pod, Resources, SignedDuration, Timestamp, keys};

use crate::Control;
use crate::agenda::after;
use crate::disruption::is_pinned;
pub use record::{SEATS, encode_seats};
pub use reserve::{LONGEST_RESERVATION, Reservations, add_reservation, daemon_runs_on, is_reserved, lift_reservation};
pub use seating::{Class, Demand, Host, Seating};

/// How long a seat on an open host can be kept by kube-scheduler being busy with other seated pods.
const LONGEST_HOLD: SignedDuration = SignedDuration::from_mins(2);

impl Control {
    pub(crate) fn host_of(&self, node: &Node) -> Host {
        match self.cluster.claim_of(node).filter(|claim| self.settings.serves(claim)) {
            Some(claim) => Host::Claim(claim.meta.name.clone()),
            None => Host::Node(node.meta.name.clone()),
        }
    }

    /// Decides anew whether a pod needs room. `None` is a pod that is gone.
    pub(crate) fn review_demand(&mut self, key: &ObjectKey, pod: Option<&Arc<Pod>>) {
        match pod.filter(|pod| pod.is_provisionable() || self.is_displaced(pod)) {
            Some(pod) => {
                if self.seating.put(pod) {
                    self.find_seat(pod);
                }
            }
            None => {
                if let Some(host) = self.seating.vacate(key) {
                    self.agenda.wake(host.task());
                }
            }
        }
    }

    pub(crate) fn review_pods_on(&mut self, node: &Node) {
        for pod in self.cluster.pods_on(&node.meta.name).cloned().collect::<Vec<_>>() {
            self.review_demand(&pod.meta.key(), Some(&pod));
        }
    }

    pub(crate) fn seat(&mut self, pod: &ObjectKey, host: &Host) {
        if let Some(former) = self.seating.host_of(pod) {
            self.agenda.wake(former.task());
        }
        self.seating.seat(pod, host, self.now);
        self.agenda.wake(host.task());
    }

    pub(crate) fn unseat_all(&mut self, host: &Host) {
        if self.seating.clear(host) {
            self.join_batch();
        }
    }

    /// Ends a newly bound pod's seat, and makes up for a pod that landed where it had none.
    pub(crate) fn pod_bound(&mut self, pod: &Pod) {
        let Some(node) = pod.node.as_ref().and_then(|name| self.cluster.node(name)) else { return };
        let (key, landed) = (pod.meta.key(), self.host_of(node));
        let planned = self.seating.host_of(&key).cloned();
        if planned.as_ref() != Some(&landed) {
            let stand_in = self.seating.get(&key).and_then(|demand| self.displaced_peer(demand, &landed));
            if let Some((peer, planned)) = stand_in.zip(planned.as_ref()) {
                self.seat(&peer, planned);
            }
            self.check_room_on(&landed);
        }
        if planned.is_none() && self.inherit_seat(pod, Some(&landed)).is_some() {
            self.seating.last_bound = Some(self.now);
        }
        if let Some(planned) = planned {
            self.seating.remove(&key);
            self.seating.last_bound = Some(self.now);
            self.agenda.wake(planned.task());
        }
    }

    pub(crate) fn check_room_on(&mut self, host: &Host) {
        if let Some(bench) = self.seating.bench_mut(host) {
            bench.crowded = true;
            self.agenda.wake(host.task());
        }
    }

    /// Sends back to the planner the pods whose room was taken, or that kube-scheduler has had time to bind and has not.
    pub(crate) fn tend_seats(&mut self, host: &Host, is_open: bool) {
        let Some(bench) = self.seating.bench_mut(host) else { return };
        bench.open_since = is_open.then(|| bench.open_since.unwrap_or(self.now));
        let open_since = bench.open_since;
        let mut lost = if std::mem::take(&mut bench.crowded) { self.crowded_out(host) } else { Vec::new() };
        if let Some(open_since) = open_since {
            let lapsed = self.lapsed(host, open_since);
            self.count_peers_where_they_run(&lapsed);
            lost.extend(lapsed);
        }
        for pod in &lost {
            self.seating.unseat(pod);
            self.join_batch();
        }
        if is_open && self.seating.seated_on(host).next().is_none() && !self.disruptor.expects_pods_on(host) {
            self.seating.clear(host);
        }
    }

    /// A plan counts a displaced pod at its destination, and kube-scheduler counts it where it runs. If that keeps a
    /// peer pending, whom a PodDisruptionBudget in turn waits for, neither would ever move.
    fn count_peers_where_they_run(&mut self, refused: &[ObjectKey]) {
        let minds_peers = |pod: &Pod| !(pod.shape.spread.is_empty() && pod.shape.anti_affinity.is_empty());
        let refused = refused.iter().filter_map(|key| self.seating.get(key)).filter(|own| minds_peers(&own.pod));
        let classes: BTreeSet<_> = refused.map(|demand| demand.class).collect();
        let peers = classes.into_iter().flat_map(|class| self.seating.seated_of(class));
        let displaced: Vec<_> = peers.filter(|peer| peer.pod.node.is_some()).map(|peer| peer.pod.meta.key()).collect();
        for pod in displaced {
            self.seating.remove(&pod).into_iter().for_each(|host| self.agenda.wake(host.task()));
        }
    }

    fn is_displaced(&self, pod: &Pod) -> bool {
        let node = pod.node.as_ref().and_then(|name| self.cluster.node(name));
        node.is_some_and(|node| self.cluster.is_node_leaving(node))
            && pod.is_reschedulable()
            && !self.is_surging(pod)
            && (!is_pinned(&self.cluster, pod, self.now) || self.can_surge(pod))
    }

    /// The successor of an evicted pod has a seat already, and need not wait for a batch.
    fn find_seat(&mut self, pod: &Pod) {
        let inherited = if pod.is_provisionable() { self.inherit_seat(pod, None) } else { None };
        let Some(host) = inherited else { return self.join_batch() };
        self.seat(&pod.meta.key(), &host);
        self.check_room_on(&host);
    }

    /// The pod of the same class whose seat a stray has in effect taken: on that host, or else, under a spread
    /// constraint, in that domain. It gets the stray's seat in exchange.
    fn displaced_peer(&self, stray: &Demand, landed: &Host) -> Option<ObjectKey> {
        let planned = &stray.seat.as_ref()?.host;
        let on_host = self.seating.seated_on(landed).find(|peer| peer.class == stray.class && peer.is_waiting());
        let peer = on_host.or_else(|| {
            let spread =
                stray.pod.shape.spread.iter().find(|spread| spread.required && *spread.key != *keys::HOSTNAME)?;
            let domain_of = |host| self.label_of(host, &spread.key);
            let domain = domain_of(landed).filter(|domain| Some(*domain) != domain_of(planned))?;
            let is_there = |peer: &&Demand| {
                peer.seat.as_ref().and_then(|seat| self.label_of(&seat.host, &spread.key)) == Some(domain)
            };
            self.seating.seated_of(stray.class).filter(|peer| peer.is_waiting()).find(is_there)
        });
        peer.map(|peer| peer.pod.meta.key())
    }

    fn label_of(&self, host: &Host, key: &str) -> Option<&str> {
        match host {
            Host::Claim(name) => self.cluster.claim(name)?.meta.labels.get(key),
            Host::Node(name) => self.cluster.node(name)?.meta.labels.get(key),
        }
    }

    pub(crate) fn node_behind(&self, host: &Host) -> Option<&Arc<Node>> {
        match host {
            Host::Claim(name) => self.cluster.node_of(self.cluster.claim(name)?),
            Host::Node(name) => self.cluster.node(name),
        }
    }

    /// What the node has left of the resources that it reports so far.
    fn room_on(&self, node: &Node) -> Resources {
        let mut used = Resources::default();
        self.cluster.pods_on(&node.meta.name).filter(|pod| pod.is_active()).for_each(|pod| used += &pod.shape.requests);
        let reported = node.allocatable.iter().filter(|(_, amount)| *amount > 0);
        reported.map(|(resource, amount)| (resource.clone(), amount - used.get(resource))).collect()
    }

    /// Pods that are waiting to bind keep their seats before those that only may need them.
    fn crowded_out(&self, host: &Host) -> Vec<ObjectKey> {
        let Some(mut room) = self.node_behind(host).map(|node| self.room_on(node)) else { return Vec::new() };
        let mut seated: Vec<&Demand> = self.seating.seated_on(host).collect();
        seated.sort_by_key(|demand| !demand.is_waiting());
        seated.retain(|demand| {
            let reported = demand.pod.shape.requests.iter().filter(|(resource, _)| room.find(resource).is_some());
            let needs: Resources = reported.map(|(resource, amount)| (resource.clone(), amount)).collect();
            let fits = needs.fits_in(&room);
            if fits {
                room -= &needs;
            }
            !fits
        });
        seated.into_iter().map(|demand| demand.pod.meta.key()).collect()
    }

    fn lapsed(&mut self, host: &Host, open_since: Timestamp) -> Vec<ObjectKey> {
        let hold = self.settings.batch_max.saturating_mul(2).max(SignedDuration::from_secs(10));
        let busy_until = self.seating.last_bound.map_or(Timestamp::MIN, |at| after(at, hold));
        let deadline = |demand: &Demand| {
            let start = demand.seat.as_ref().map_or(open_since, |seat| seat.since.max(open_since));
            after(start, hold).max(busy_until.min(after(start, LONGEST_HOLD)))
        };
        let waiting = self.seating.seated_on(host).filter(|demand| demand.is_waiting());
        let (lapsed, held): (Vec<_>, Vec<_>) = waiting.partition(|demand| deadline(demand) <= self.now);
        if let Some(next) = held.into_iter().map(deadline).min() {
            self.agenda.wake_at(self.task.clone(), next);
        }
        lapsed.into_iter().map(|demand| demand.pod.meta.key()).collect()
    }
}
