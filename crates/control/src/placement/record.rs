//! Keeps a claim's seats in an annotation, so that a restart finds them.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_model::{NodeClaim, ObjectKey, Pod, SignedDuration};

use super::Host;
use crate::Control;
use crate::conditions::since;
use crate::lifecycle::INITIALIZED;
use crate::outbox::Step;
use crate::protocol::Write;

/// `v1;NAMESPACE/POD,NAMESPACE/POD,...`. Pods that have been bound since may still be listed.
pub const SEATS: &str = "tenon.dev/seats";
const VERSION: &str = "v1;";
/// Half of what Kubernetes allows for all of an object's annotations. Pods beyond it are planned again after a restart.
const MAX_BYTES: usize = 128 * 1024;
/// Keeps the write that drops the annotation out of the rush of a scale-up.
const KEPT_FOR: SignedDuration = SignedDuration::from_mins(1);

pub fn encode_seats<'a>(pods: impl Iterator<Item = &'a Arc<Pod>>) -> String {
    let mut bytes = 0;
    let fits = |name: &String| {
        bytes += name.len() + 1;
        bytes <= MAX_BYTES
    };
    let names: Vec<String> = pods.map(|pod| pod.meta.key().to_string()).take_while(fits).collect();
    format!("{VERSION}{}", names.join(","))
}

fn recorded_seats(claim: &NodeClaim) -> impl Iterator<Item = (&str, &str)> {
    let names = claim.meta.annotations.get(SEATS).and_then(|value| value.strip_prefix(VERSION));
    names.unwrap_or_default().split(',').filter_map(|name| name.split_once('/'))
}

impl Control {
    /// A pod that moved may be listed on two claims. Its latest toleration tells which is right.
    pub(crate) fn restore_seats(&mut self, claim: &NodeClaim) {
        let host = Host::Claim(claim.meta.name.clone());
        for (namespace, name) in recorded_seats(claim) {
            let key = ObjectKey::new(namespace, name);
            let Some(demand) = self.seating.get(&key) else { continue };
            if demand.seat.is_none() || demand.pod.reserved_for.last() == Some(&claim.meta.name) {
                self.seating.seat(&key, &host, self.now);
            }
        }
        self.check_room_on(&host);
    }

    /// A waiting pod's seat on an open node is not worth a write: the pod is about to be bound.
    pub(crate) fn record_seats(&mut self, claim: &Arc<NodeClaim>, is_open: bool) -> Step {
        let host = Host::Claim(claim.meta.name.clone());
        let recorded = LazyCell::new(|| recorded_seats(claim).collect::<BTreeSet<_>>());
        let mut lasting = self.seating.seated_on(&host).filter(|demand| !(is_open && demand.is_waiting()));
        let is_behind = lasting.any(|demand| !recorded.contains(&(&demand.pod.meta.namespace, &demand.pod.meta.name)));
        drop(lasting);
        let is_spent =
            is_open && claim.meta.annotations.contains(SEATS) && self.seating.seated_on(&host).next().is_none();
        let initialized = since(&claim.status.conditions, INITIALIZED);

        let mut annotations = claim.meta.annotations.clone();
        if is_behind {
            annotations.insert(SEATS, encode_seats(self.seating.seated_on(&host).map(|demand| &demand.pod)));
        } else if is_spent && initialized.is_none_or(|at| self.has_elapsed(KEPT_FOR, at)) {
            annotations.remove(SEATS);
        } else {
            return Ok(());
        }
        let mut edited = NodeClaim::clone(claim);
        edited.meta.annotations = annotations;
        self.edit(Write::EditClaim, claim, edited)
    }
}
