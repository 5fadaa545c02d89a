//! The books: every machine and what it cost, how long pods waited, and how many were evicted.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_control::cloud::{CloudReply, CloudRequest};
use tenon_control::protocol::Write;
use tenon_model::{
    Catalog, HourlyPrice, Labels, Name, Node, Object, Pod, PodPhase, Resources, SignedDuration, Timestamp,
};

use super::series::Series;
use super::store::{Delta, Store};

/// A pod that is deleted sooner may only have been waiting for a node to boot.
const STARVED_AFTER: SignedDuration = SignedDuration::from_mins(5);

/// One machine, from launch to termination. One that was given as a Node counts from when it was given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    /// Of its NodeClaim, or of the Node if it was given as one.
    pub name: Name,
    pub labels: Labels,
    /// The latest. Zero if the catalog does not have it.
    pub price: HourlyPrice,
    /// Each with the time until which it held.
    pub earlier_prices: Vec<(HourlyPrice, Timestamp)>,
    pub launched: Timestamp,
    pub terminated: Option<Timestamp>,
}

/// The cluster at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Gauge {
    /// Launched and not yet terminated.
    pub machines: usize,
    pub cost: HourlyPrice,
    /// Without DaemonSets' pods.
    pub running: i64,
    pub pending: i64,
    /// Millicores, bytes of memory and GPUs that bound pods request.
    pub requested: [i64; 3],
    /// The same of the Nodes.
    pub allocatable: [i64; 3],
}

#[derive(Debug)]
pub struct Ledger {
    /// In order of launch.
    pub leases: Vec<Lease>,
    /// From creation to running, for each pod that has started. DaemonSets' pods are left out, here and below.
    pub waits: Vec<SignedDuration>,
    /// How long each pod had waited that was deleted while pending, if that was five minutes or more.
    pub starved: Vec<SignedDuration>,
    pub evictions: u64,
    pub gauge: Gauge,
    pub series: Series,
    catalog: Arc<Catalog>,
    /// The open leases, by provider ID.
    by_id: FxHashMap<Name, usize>,
}

impl Lease {
    /// Billionths of a dollar, if it is held no later than `end`.
    pub fn cost_until(&self, end: Timestamp) -> i128 {
        const MILLIS_PER_HOUR: i128 = 3_600_000;
        let (mut since, last) = (self.launched, (self.price, self.terminated.unwrap_or(end)));
        let spell = |(price, until): &(HourlyPrice, Timestamp)| {
            i128::from(price.nanos()) * until.duration_since(std::mem::replace(&mut since, *until)).as_millis()
        };
        self.earlier_prices.iter().chain([&last]).map(spell).sum::<i128>() / MILLIS_PER_HOUR
    }
}

impl Gauge {
    pub(crate) fn is_pending(pod: &Pod) -> bool {
        pod.status.phase == PodPhase::Pending && pod.is_active()
    }

    fn count(&mut self, object: &Object, sign: i64) {
        let (totals, resources) = match object {
            Object::Node(node) => (&mut self.allocatable, &node.allocatable),
            Object::Pod(pod) => {
                if !pod.is_daemon() {
                    self.running += sign * i64::from(pod.status.phase == PodPhase::Running && pod.is_active());
                    self.pending += sign * i64::from(Self::is_pending(pod));
                }
                if pod.node.is_none() || pod.is_terminal() {
                    return;
                }
                (&mut self.requested, &pod.shape.requests)
            }
            _ => return,
        };
        for (total, amount) in totals.iter_mut().zip(measures(resources)) {
            *total = total.saturating_add(sign * amount);
        }
    }
}

impl Ledger {
    pub(super) fn new(catalog: Arc<Catalog>, start: Timestamp) -> Self {
        let (leases, waits, starved, gauge, by_id) = Default::default();
        Self { leases, waits, starved, evictions: 0, gauge, series: Series::new(start), catalog, by_id }
    }

    /// To be called before the clock moves to `time`.
    pub(super) fn pass_time(&mut self, time: Timestamp) {
        self.series.record(time, &self.gauge, self.evictions);
    }

    pub(super) fn observe(&mut self, now: Timestamp, delta: &Delta) {
        delta.before.iter().for_each(|before| self.gauge.count(before, -1));
        self.gauge.count(&delta.object, delta.exists.into());
        match &delta.object {
            Object::Node(node) if !delta.exists => self.close(now, id_of(node)),
            Object::Node(node) if delta.before.is_none() => {
                self.open(now, id_of(node), &node.meta.name, &node.meta.labels)
            }
            Object::Pod(pod) if pod.status.phase == PodPhase::Running && !pod.is_daemon() => {
                let waited = delta.pod_before().filter(|before| before.status.phase == PodPhase::Pending);
                self.waits.extend(waited.and_then(|pod| pod.meta.created).map(|created| now.duration_since(created)));
            }
            Object::Pod(pod) if !(pod.is_daemon() || delta.exists && Gauge::is_pending(pod)) => {
                let since = delta.pod_before().filter(|before| Gauge::is_pending(before)).and(pod.meta.created);
                self.starved.extend(since.map(|at| now.duration_since(at)).filter(|wait| *wait >= STARVED_AFTER));
            }
            _ => {}
        }
    }

    pub(super) fn after_request(&mut self, now: Timestamp, request: &CloudRequest, reply: &CloudReply) {
        match (request, reply) {
            (CloudRequest::Launch { claim, .. }, CloudReply::Launched(instance)) => {
                self.open(now, &instance.provider_id, &claim.meta.name, &instance.labels);
            }
            (CloudRequest::Terminate { provider_id }, CloudReply::Gone) => self.close(now, provider_id),
            _ => {}
        }
    }

    pub(super) fn before_write(&mut self, store: &Store, write: &Write) {
        if let Write::Evict(target) | Write::Delete { target, .. } = write
            && let Ok(Object::Pod(pod)) = store.find(target)
        {
            self.evictions += u64::from(pod.is_active() && !pod.is_daemon());
        }
    }

    /// Running machines are billed at the new prices from now on.
    pub(super) fn reprice(&mut self, now: Timestamp, catalog: Arc<Catalog>) {
        for lease in self.leases.iter_mut().filter(|lease| lease.terminated.is_none()) {
            let price = catalog.price_of(&lease.labels).unwrap_or_default();
            if price != lease.price {
                self.gauge.cost = self.gauge.cost.saturating_sub(lease.price) + price;
                lease.earlier_prices.push((std::mem::replace(&mut lease.price, price), now));
            }
        }
        self.catalog = catalog;
    }

    fn open(&mut self, now: Timestamp, id: &Name, name: &Name, labels: &Labels) {
        self.by_id.entry(id.clone()).or_insert_with(|| {
            let price = self.catalog.price_of(labels).unwrap_or_default();
            self.gauge.machines += 1;
            self.gauge.cost += price;
            self.leases.push(Lease {
                name: name.clone(),
                labels: labels.clone(),
                price,
                earlier_prices: Vec::new(),
                launched: now,
                terminated: None,
            });
            self.leases.len() - 1
        });
    }

    pub(super) fn close(&mut self, now: Timestamp, id: &Name) {
        if let Some(lease) = self.by_id.remove(id).map(|index| &mut self.leases[index]) {
            lease.terminated = Some(now);
            self.gauge.machines -= 1;
            self.gauge.cost = self.gauge.cost.saturating_sub(lease.price);
        }
    }
}

pub(super) fn measures(resources: &Resources) -> [i64; 3] {
    [resources.cpu(), resources.memory(), resources.gpus()]
}

pub(super) fn id_of(node: &Node) -> &Name {
    node.provider_id.as_ref().unwrap_or(&node.meta.name)
}
