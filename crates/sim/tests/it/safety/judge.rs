//! Reads a world's history and finds the promises that were broken. It shares no logic with the controllers.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use tenon_control::cloud::{CloudEvent, CloudReply, CloudRequest};
use tenon_control::protocol::{Change, Target, Write};
use tenon_model::*;
use tenon_sim::Happening;

use super::machines::Machines;
use super::past::{Past, disruption_reason};
use super::reservations::Reservations;
use crate::fixtures::{class_ref, secs};

/// The longest that a broken watch goes unnoticed, and more than a write's journey.
const BLIND_SPOT: SignedDuration = SignedDuration::from_millis(2100);
const REPAIR_AFTER: SignedDuration = SignedDuration::from_mins(10);
/// A repair that has been decided stands, and its deletion may have to be retried.
const REPAIR_RETRIES: SignedDuration = SignedDuration::from_mins(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    Budget,
    Policy,
    PodDisruptionBudget,
    DoNotDisrupt,
    NoDeletionBeforeTheDeadline,
    ReplacementFirst,
    DrainFirst,
    OwnNodesOnly,
    OneInstancePerClaim,
    Limits,
    ReservationsEnd,
    NoInstanceLeft,
    NoTaintLeft,
    NoFinalizerLeft,
    PodsRun,
    Rest,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Breach {
    pub promise: Promise,
    pub how: String,
}

pub type Verdict = Result<(), Breach>;

pub fn breach(promise: Promise, how: impl Into<String>) -> Verdict {
    Err(Breach { promise, how: how.into() })
}

pub struct Judge {
    pub past: Past,
    /// How old the controllers' view of others' changes may be.
    allowance: SignedDuration,
    is_repair_on: bool,
    /// The provider IDs that the cloud has warned about.
    pub interrupted: BTreeSet<Name>,
    /// The claims that this process has picked, each with those that are to replace it.
    pub replacements: BTreeMap<Name, BTreeSet<Name>>,
    /// The names of the claims whose node has been Ready and rid of its startup taints.
    pub came_up: BTreeSet<Name>,
    pub machines: Machines,
    reservations: Reservations,
}

impl Judge {
    pub fn new(lag: SignedDuration, is_repair_on: bool) -> Self {
        let (past, interrupted, replacements, came_up, machines, reservations) = Default::default();
        Self {
            past,
            allowance: lag + BLIND_SPOT,
            is_repair_on,
            interrupted,
            replacements,
            came_up,
            machines,
            reservations,
        }
    }

    pub fn hear(&mut self, now: Timestamp, happening: &Happening) -> Verdict {
        self.past.now = now;
        let overdue = self.reservations.check(now, self.allowance);
        self.reservations.hear(now, happening);
        if matches!(happening, Happening::Wrote(_) | Happening::CloudAnswered(..) | Happening::Said(_)) {
            self.catch_up(now);
        }
        let verdict = match happening {
            Happening::Changed(change) => {
                self.past.record(change);
                self.note_progress(change);
                Ok(())
            }
            Happening::Wrote(write) => self.check_ownership(write).and_then(|()| self.check_write(write)),
            Happening::CloudAnswered(CloudRequest::Launch { claim, .. }, CloudReply::Launched(instance)) => {
                self.machines.check_launch(&self.past, claim, instance)
            }
            Happening::CloudAnswered(CloudRequest::Terminate { provider_id }, _) => self.check_termination(provider_id),
            Happening::CloudAnnounced(CloudEvent::Interruption { provider_id }) => {
                self.interrupted.insert(provider_id.clone());
                Ok(())
            }
            Happening::Said(notice) if notice.message == "disrupting node(s)" => self.check_move(notice),
            Happening::Said(notice) if notice.event == Some("DisruptionRolledBack") => {
                notice.object.iter().for_each(|claim| drop(self.replacements.remove(&claim.key.name)));
                Ok(())
            }
            Happening::Crashed => {
                self.replacements.clear();
                Ok(())
            }
            _ => Ok(()),
        };
        verdict.and(overdue)
    }

    /// Lets time pass in which nothing happened.
    pub fn wait_until(&mut self, now: Timestamp) -> Verdict {
        self.catch_up(now);
        self.reservations.check(now, self.allowance)
    }

    fn catch_up(&mut self, now: Timestamp) {
        self.past.now = now;
        self.past.forget_before(now - self.allowance);
    }

    fn note_progress(&mut self, change: &Change) {
        let Change::Applied(Object::Node(node)) = change else { return };
        self.machines.observe(self.past.now, node);
        if let Some(claim) = self.past.claim_of(node).map(|claim| &claim.last)
            && node.is_ready()
            && node.meta.labels.contains(keys::REGISTERED)
            && !claim.spec.startup_taints.iter().any(|taint| node.taints.contains(taint))
        {
            self.came_up.insert(claim.meta.name.clone());
        }
    }

    fn check_write(&self, write: &Write) -> Verdict {
        match write {
            Write::EditNode(edit) if edit.after.meta.finalizers.len() < edit.before.meta.finalizers.len() => {
                edit.after.provider_id.as_ref().map_or(Ok(()), |id| self.check_termination(id))
            }
            Write::Surge { pod, .. } => self.check_unprotected(pod),
            Write::Evict(pod) => self.check_eviction(pod),
            Write::Delete { target, .. } if target.kind == Kind::Pod => self.check_pod_deletion(target),
            Write::Delete { target, .. } => {
                let by_node = || self.past.claim_of(&self.past.nodes.get(&target.uid)?.last);
                self.past.claims.get(&target.uid).or_else(by_node).map_or(Ok(()), |claim| self.check_removal(claim))
            }
            _ => Ok(()),
        }
    }

    fn check_ownership(&self, write: &Write) -> Verdict {
        let uid = match write {
            Write::EditClaim(edit) | Write::EditClaimStatus(edit) => &edit.before.meta.uid,
            Write::EditNode(edit) => &edit.before.meta.uid,
            Write::EditPool(edit) | Write::EditPoolStatus(edit) => &edit.before.meta.uid,
            Write::Evict(target) | Write::Surge { pod: target, .. } | Write::Delete { target, .. } => &target.uid,
            _ => return Ok(()),
        };
        let past = &self.past;
        let node = past.nodes.get(uid).or_else(|| past.node_under(&past.pods.get(uid)?.last)).map(|node| &node.last);
        let foreign = (node.filter(|node| !is_owned(node)).map(|node| &node.meta))
            .or(past.claims.get(uid).filter(|own| own.last.spec.class != class_ref()).map(|own| &own.last.meta))
            .or(past
                .pools
                .get(uid)
                .filter(|own| own.last.template.spec.class != class_ref())
                .map(|own| &own.last.meta));
        foreign.map_or(Ok(()), |meta| breach(Promise::OwnNodesOnly, format!("{} is not Tenon's", meta.name)))
    }

    fn check_unprotected(&self, target: &Target) -> Verdict {
        match self.past.pods.get(&target.uid).filter(|pod| self.past.is_protected(pod)) {
            Some(_) => breach(Promise::DoNotDisrupt, format!("pod {} was moved", target.key)),
            None => Ok(()),
        }
    }

    fn check_eviction(&self, target: &Target) -> Verdict {
        self.check_unprotected(target)?;
        let Some(pod) = self.past.pods.get(&target.uid) else { return Ok(()) };
        // Whether the node may go was judged when it was deleted.
        match self.past.node_under(&pod.last) {
            Some(node) if !node.last.meta.is_deleting() => {
                let how = format!("pod {} was evicted from {}, which is not deleted", target.key, node.last.meta.name);
                breach(Promise::ReplacementFirst, how)
            }
            _ => Ok(()),
        }
    }

    /// A deletion goes past PodDisruptionBudgets and `do-not-disrupt`, so only a deadline allows one.
    fn check_pod_deletion(&self, target: &Target) -> Verdict {
        let Some(pod) = self.past.pods.get(&target.uid).map(|pod| &pod.last) else { return Ok(()) };
        match self.past.node_under(pod) {
            Some(node) if !self.is_out_of_time(&node.last, pod.shape.termination_grace) && !pod.meta.is_deleting() => {
                breach(Promise::NoDeletionBeforeTheDeadline, format!("pod {} was deleted", target.key))
            }
            _ => Ok(()),
        }
    }

    fn check_termination(&self, provider_id: &Name) -> Verdict {
        let Some(node) = self.past.node_at(provider_id).filter(|node| node.exists()) else { return Ok(()) };
        let name = &node.last.meta.name;
        if !is_owned(&node.last) {
            return breach(Promise::OwnNodesOnly, format!("the instance of {name} was terminated"));
        }
        let is_running =
            |pod: &&Pod| pod.node.as_ref() == Some(name) && pod.is_active() && super::past::is_drained(pod);
        match self.past.pods.existing().find(is_running) {
            Some(pod) if node.always(Node::is_ready) => {
                breach(Promise::DrainFirst, format!("{name} was ended with pod {} on it", pod.meta.key()))
            }
            _ => Ok(()),
        }
    }

    /// Whether no more than `grace` is left before the node's deadline. Repair leaves no time at all.
    fn is_out_of_time(&self, node: &Node, grace: SignedDuration) -> bool {
        let Some(claim) = self.past.claim_of(node).map(|claim| &claim.last) else { return false };
        // The deadline is stored in whole seconds.
        let deadline = grace_start(claim).zip(claim.spec.termination_grace).map(|(at, period)| at + period - secs(1));
        self.needs_repair(node) || deadline.is_some_and(|deadline| deadline <= self.past.now + grace)
    }

    /// Whether the node was due for repair when its claim was deleted, or is now if it has not been.
    pub fn needs_repair(&self, node: &Node) -> bool {
        let at = self.past.claim_of(node).and_then(|claim| claim.last.meta.deleted).unwrap_or(self.past.now);
        let is_due = |outage: &Range<Timestamp>| {
            let due = outage.start + REPAIR_AFTER - secs(1);
            due <= at && due - self.allowance <= outage.end && at - self.allowance - REPAIR_RETRIES <= outage.end
        };
        self.is_repair_on && self.machines.outages(node).iter().any(is_due)
    }
}

/// For a node that leaves in its expiry window, the grace period starts no earlier than it would have expired.
fn grace_start(claim: &NodeClaim) -> Option<Timestamp> {
    let is_expiring = claim.status.conditions.get("Drifted").is_some_and(|drifted| &*drifted.reason == "Expiring");
    let deleted = claim.meta.deleted?;
    match claim.spec.expire_after {
        Lifetime::Limited(life) if is_expiring && disruption_reason(claim).is_some() => {
            Some(deleted.max(claim.meta.created? + life))
        }
        _ => Some(deleted),
    }
}

pub fn is_owned(node: &Node) -> bool {
    node.meta.labels.contains(&class_ref().label_key())
}
