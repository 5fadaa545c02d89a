//! The books: every machine and what it cost, how long pods waited, and how many were evicted.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_control::cloud::{CloudReply, CloudRequest};
use tenon_control::protocol::Write;
use tenon_model::{Catalog, HourlyPrice, Labels, Name, Node, Object, PodPhase, SignedDuration, Timestamp};

use super::store::{Delta, Store};

/// One machine, from launch to termination. One that was given as a Node counts from when it was given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    /// Of its NodeClaim, or of the Node if it was given as one.
    pub name: Name,
    pub labels: Labels,
    /// `None` if the catalog does not have it.
    pub price: Option<HourlyPrice>,
    pub launched: Timestamp,
    pub terminated: Option<Timestamp>,
}

#[derive(Debug)]
pub struct Ledger {
    /// In order of launch.
    pub leases: Vec<Lease>,
    /// From creation to running, for each pod that has started. DaemonSets' pods are left out, here and below.
    pub waits: Vec<SignedDuration>,
    pub evictions: u64,
    catalog: Arc<Catalog>,
    /// Indices into `leases`, by provider ID.
    by_id: FxHashMap<Name, usize>,
}

impl Ledger {
    pub(super) fn new(catalog: Arc<Catalog>) -> Self {
        Self { leases: Vec::new(), waits: Vec::new(), evictions: 0, catalog, by_id: FxHashMap::default() }
    }

    /// The price of the machines that are running.
    pub fn cost_per_hour(&self) -> HourlyPrice {
        self.leases.iter().filter(|lease| lease.terminated.is_none()).filter_map(|lease| lease.price).sum()
    }

    pub(super) fn observe(&mut self, now: Timestamp, delta: &Delta) {
        match &delta.object {
            Object::Node(node) if !delta.exists => self.close(now, id_of(node)),
            Object::Node(node) if delta.before.is_none() => {
                self.open(now, id_of(node), &node.meta.name, &node.meta.labels)
            }
            Object::Pod(pod) if pod.status.phase == PodPhase::Running && !pod.is_daemon() => {
                let waited = delta.pod_before().filter(|before| before.status.phase == PodPhase::Pending);
                self.waits.extend(waited.and_then(|pod| pod.meta.created).map(|created| now.duration_since(created)));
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

    fn open(&mut self, now: Timestamp, id: &Name, name: &Name, labels: &Labels) {
        self.by_id.entry(id.clone()).or_insert_with(|| {
            let price = self.catalog.price_of(labels);
            self.leases.push(Lease {
                name: name.clone(),
                labels: labels.clone(),
                price,
                launched: now,
                terminated: None,
            });
            self.leases.len() - 1
        });
    }

    fn close(&mut self, now: Timestamp, id: &Name) {
        if let Some(index) = self.by_id.remove(id) {
            self.leases[index].terminated = Some(now);
        }
    }
}

fn id_of(node: &Node) -> &Name {
    node.provider_id.as_ref().unwrap_or(&node.meta.name)
}
