//! Terminates instances that have lost their claims.
//!
//! The finalizer keeps that from happening in the normal course, so the cloud is listed only at startup, after a claim
//! or a node went some other way, and when the provider has seen a stray.

use std::collections::BTreeMap;

use tenon_model::{Name, Node, NodeClaim, SignedDuration, Timestamp, keys};

use super::Machine;
use crate::Control;
use crate::agenda::{Task, after};
use crate::cloud::{CloudReply, CloudRequest};
use crate::outbox::Step;
use crate::protocol::{Notice, Severity};

const LIST_AFTER: SignedDuration = SignedDuration::from_mins(2);
/// Longer than the launch timeout, so that any claim that the instance was for has stored its ID or is gone.
const LEAKED_AFTER: SignedDuration = SignedDuration::from_mins(6);

#[derive(Default)]
pub struct Collector {
    next_list: Option<Timestamp>,
    /// When each instance without a claim was first listed.
    suspects: BTreeMap<Name, Timestamp>,
    overdue: Vec<Name>,
}

impl Control {
    pub(crate) fn look_for_leaked_instances(&mut self) {
        self.collector.next_list.get_or_insert(after(self.now, LIST_AFTER));
        self.agenda.wake(Task::CollectInstances);
    }

    pub(crate) fn claim_vanished(&mut self, claim: &NodeClaim) {
        let was_terminated = self.machines.remove(&claim.meta.name).as_ref().is_some_and(Machine::is_gone);
        // A launch whose outcome was unknown may still take effect after the cloud has found nothing.
        if self.settings.serves(claim) && !(was_terminated && claim.is_launched()) {
            self.look_for_leaked_instances();
        }
    }

    pub(crate) fn collect_instances(&mut self) -> Step {
        self.await_lists()?;
        while let Some(provider_id) = self.collector.overdue.pop() {
            if self.is_unclaimed(&provider_id) {
                let notice = Notice::new(Severity::Warning, "terminating an instance that has no NodeClaim");
                self.say(notice.field("provider-id", &provider_id));
                return self.ask_cloud(CloudRequest::Terminate { provider_id });
            }
        }
        if !self.collector.next_list.is_some_and(|at| self.is_due(at)) {
            return Ok(());
        }
        self.collector.next_list = None;
        self.ask_cloud(CloudRequest::List)
    }

    pub(crate) fn collector_answered(&mut self, reply: CloudReply) {
        match reply {
            CloudReply::Listed(instances) => {
                let first_listed = |id: &Name| self.collector.suspects.get(id).copied().unwrap_or(self.now);
                let unclaimed = instances.iter().filter(|id| self.is_unclaimed(id));
                let suspects: BTreeMap<_, _> = unclaimed.map(|id| (id.clone(), first_listed(id))).collect();
                let overdue = suspects.iter().filter(|(_, since)| after(**since, LEAKED_AFTER) <= self.now);
                self.collector.overdue = overdue.map(|(id, _)| id.clone()).collect();
                self.collector.suspects = suspects;
                if self.collector.suspects.is_empty() {
                    return;
                }
            }
            CloudReply::Failed(error) => {
                let notice = Notice::new(Severity::Error, "collecting instances failed, and will be retried");
                self.say_once(notice.field("error", super::launch::failure_of(error).message));
            }
            CloudReply::Launched(_) | CloudReply::Terminating | CloudReply::Gone => {}
        }
        self.look_for_leaked_instances();
    }

    /// A node that was ever registered may run pods, so its instance is safe until the node is deleted and drained.
    fn is_unclaimed(&self, provider_id: &str) -> bool {
        // Only the taint tells: a node with custom user data has none of Karpenter's labels until it is registered.
        let never_joined = |node: &Node| node.taints.iter().any(|taint| *taint.key == *keys::UNREGISTERED_TAINT);
        self.cluster.claims_at(Some(provider_id)).next().is_none()
            && self.cluster.nodes_at(Some(provider_id)).all(|node| never_joined(node))
    }
}
