//! The promise that a reservation never holds a node for long.

use std::collections::BTreeMap;

use tenon_control::protocol::{Change, Write};
use tenon_model::*;
use tenon_sim::Happening;

use super::judge::{Promise, Verdict, breach};
use crate::fixtures::{has_taint, secs};

const WHEN_READY: SignedDuration = SignedDuration::from_secs(30);
const WHEN_UNREADY: SignedDuration = SignedDuration::from_secs(305);
/// A request's timeout and the longest backoff, or a restart.
const RECOVERY: SignedDuration = SignedDuration::from_secs(20);

struct Hold {
    began: Timestamp,
    ready: Option<Timestamp>,
    /// The latest failure that may have kept Tenon from lifting it.
    hindered: Option<Timestamp>,
    claim: Name,
}

/// By the name of the node.
#[derive(Default)]
pub struct Reservations(BTreeMap<Name, Hold>);

impl Reservations {
    pub fn hear(&mut self, now: Timestamp, happening: &Happening) {
        match happening {
            Happening::Changed(Change::Applied(Object::Node(node))) if has_taint(node, keys::RESERVED_TAINT) => {
                let claim = node.meta.owner("NodeClaim").map(|owner| owner.name.clone()).unwrap_or_default();
                let new = Hold { began: now, ready: None, hindered: None, claim };
                let hold = self.0.entry(node.meta.name.clone()).or_insert(new);
                hold.ready = node.is_ready().then(|| hold.ready.unwrap_or(now));
            }
            Happening::Changed(Change::Applied(Object::Node(node)) | Change::Deleted(Object::Node(node))) => {
                self.0.remove(&node.meta.name);
            }
            Happening::Crashed => self.hinder(now, |_, _| true),
            Happening::WriteFailed(Write::EditNode(edit), _) => {
                self.hinder(now, |node, _| *node == edit.before.meta.name)
            }
            Happening::WriteFailed(Write::EditClaim(edit) | Write::EditClaimStatus(edit), _) => {
                self.hinder(now, |_, claim| *claim == edit.before.meta.name);
            }
            _ => {}
        }
    }

    pub fn check(&self, now: Timestamp, lag: SignedDuration) -> Verdict {
        let overdue = self.0.iter().find(|(_, hold)| hold.deadline(lag) < now);
        overdue.map_or(Ok(()), |(node, hold)| {
            let held = secs(now.duration_since(hold.ready.unwrap_or(hold.began)).as_secs());
            breach(Promise::ReservationsEnd, format!("{node} is still reserved after {held:#}"))
        })
    }

    fn hinder(&mut self, now: Timestamp, concerns: impl Fn(&Name, &Name) -> bool) {
        for (_, hold) in self.0.iter_mut().filter(|(node, hold)| concerns(node, &hold.claim)) {
            hold.hindered = Some(now);
        }
    }
}

impl Hold {
    /// Tenon may be waiting for the reply to an earlier write, and then for the watch.
    fn deadline(&self, lag: SignedDuration) -> Timestamp {
        let limit = self.ready.map_or(self.began + WHEN_UNREADY, |ready| ready + WHEN_READY);
        self.hindered.map_or(limit, |at| limit.max(at + RECOVERY + lag)) + lag
    }
}
