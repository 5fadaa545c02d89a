//! Registers a claim's node, and watches it initialize.

use std::sync::Arc;

use tenon_model::{ConditionStatus, Kind, Node, NodeClaim, Owner, Resources, keys};

use super::{INITIALIZED, PREREQUISITES, REGISTERED, Sighting, add_finalizer, has_finalizer, owner};
use crate::Control;
use crate::conditions::{Editor, Failure};
use crate::outbox::Step;
use crate::placement::{SEATS, add_reservation, is_reserved, lift_reservation};
use crate::protocol::{Edit, Notice, Severity, Write};

const CONSISTENT: &str = "ConsistentStateFound";
const MULTIPLE_NODES: &str = "MultipleNodesFound";

fn is_registered(node: &Node) -> bool {
    node.meta.labels.contains(keys::REGISTERED) && has_finalizer(&node.meta)
}

fn register(claim: &NodeClaim, node: &mut Node) {
    add_finalizer(&mut node.meta);
    if !node.meta.owners.iter().any(|owner| owner.uid == claim.meta.uid) {
        node.meta
            .add_owner(Owner { api_version: claim.api.api_version().into(), ..owner(claim.api.kind(), &claim.meta) });
    }
    let is_on_aks = node.provider_id.as_ref().is_some_and(|id| id.starts_with("azure://"));
    let writable = claim.meta.labels.iter().filter(|(key, _)| !(is_on_aks && keys::is_reserved_by_aks(key)));
    node.meta.labels = node.meta.labels.merged(&writable.map(|(key, value)| (key.clone(), value.clone())).collect());
    node.meta.labels.insert(keys::REGISTERED, "true");
    node.meta.annotations = node.meta.annotations.merged(&claim.meta.annotations);
    node.meta.annotations.remove(SEATS);
    node.taints.retain(|taint| *taint.key != *keys::UNREGISTERED_TAINT);
    if node.meta.labels.get("karpenter.sh/do-not-sync-taints") != Some("true") {
        for taint in claim.spec.taints.iter().chain(&claim.spec.startup_taints) {
            if !node.taints.iter().any(|held| held.same_slot(taint)) {
                node.taints.push(taint.clone());
            }
        }
    }
}

/// The first thing that keeps the node from counting as initialized.
fn obstacle(claim: &NodeClaim, node: &Node) -> Option<Failure> {
    if node.meta.labels.contains(keys::INITIALIZED) {
        return None;
    }
    if !node.is_ready() {
        return Some(Failure::new("NodeNotReady", "Node status is NotReady"));
    }
    if let Some(taint) = node.taints.iter().find(|held| claim.spec.startup_taints.iter().any(|own| own.same_slot(held)))
    {
        return Some(Failure::new("StartupTaintsExist", format!("startup taint {taint} still exists")));
    }
    if let Some(taint) = node.taints.iter().find(|taint| taint.is_ephemeral()) {
        return Some(Failure::new("KnownEphemeralTaintsExist", format!("taint {taint} still exists")));
    }
    let (missing, _) = claim.requests.iter().find(|(name, amount)| *amount > 0 && node.allocatable.get(name) == 0)?;
    Some(Failure::new("ResourceNotRegistered", format!("resource {missing} was requested but is not allocatable")))
}

/// Whether the node has at least 90% of the capacity that was expected, of each resource that was requested.
fn check_consistency(claim: &NodeClaim, node: &Node) -> Result<(), Failure> {
    for (resource, _) in claim.requests.iter().filter(|(_, amount)| *amount > 0) {
        let (found, expected) = (node.capacity.get(resource), claim.status.capacity.get(resource));
        if i128::from(found) * 10 < i128::from(expected) * 9 {
            let [found, expected] = [found, expected].map(|amount| Resources::format(resource, amount));
            let message = format!("the node has {found} of {resource}, and {expected} was expected");
            return Err(Failure::new("ConsistencyCheckFailed", message));
        }
    }
    Ok(())
}

impl Control {
    pub(super) fn join(&mut self, claim: &Arc<NodeClaim>) -> Step {
        let machine = self.machine(&claim.meta.name);
        if machine.instance().is_some() {
            machine.sighting = Sighting::None;
        }
        let has_failed = claim.status.conditions.get(REGISTERED).is_some_and(|held| *held.reason == *MULTIPLE_NODES);
        if has_failed {
            return Ok(());
        }
        if let Some(node) = self.cluster.node_of(claim).cloned() {
            self.update_node(claim, &node)?;
        }
        let mut progressed = NodeClaim::clone(claim);
        self.note_progress(&mut progressed);
        let Some(edit) = Edit::between(claim, progressed) else { return Ok(()) };
        let notices = self.milestones(&edit);
        self.write(Write::EditClaimStatus(edit), notices)
    }

    /// Brings the conditions in line with the node. Those that are True stay so.
    pub(super) fn note_progress(&self, claim: &mut NodeClaim) {
        let nodes: Vec<_> = self.cluster.nodes_at(claim.status.provider_id.as_deref()).collect();
        let (was_registered, was_initialized) = (claim.is_registered(), claim.is_initialized());
        let node = nodes.first().filter(|node| nodes.len() == 1 && (was_registered || is_registered(node)));
        let not_found = Failure::new("NodeNotFound", "Node not registered with cluster");
        let obstacle = node.map_or(Some(not_found.clone()), |node| obstacle(claim, node)).filter(|_| !was_initialized);
        let consistency = node.filter(|_| obstacle.is_none()).map(|node| check_consistency(claim, node));

        let mut conditions = Editor::new(&mut claim.status.conditions, &claim.meta, self.now);
        conditions.start(&PREREQUISITES);
        match node {
            _ if was_registered => {}
            Some(node) => {
                conditions.set_true(REGISTERED);
                claim.status.node_name = Some(node.meta.name.clone());
            }
            None if nodes.len() > 1 => {
                conditions.set(
                    REGISTERED,
                    ConditionStatus::False,
                    MULTIPLE_NODES,
                    "several Nodes have its provider ID",
                );
            }
            None => conditions.set(REGISTERED, ConditionStatus::Unknown, &not_found.reason, &not_found.message),
        }
        match obstacle {
            Some(obstacle) => {
                conditions.set(INITIALIZED, ConditionStatus::Unknown, &obstacle.reason, &obstacle.message)
            }
            None => conditions.set_true(INITIALIZED),
        }
        if let Some(consistency) = consistency {
            conditions.set_result(CONSISTENT, consistency);
        }
        conditions.sum_up(&PREREQUISITES);
    }

    /// Registers the node, marks it initialized and opens it, with one write for as much of that as is due.
    fn update_node(&mut self, claim: &NodeClaim, node: &Arc<Node>) -> Step {
        let mut updated = Node::clone(node);
        let mut warning = None;
        if !claim.is_registered() && !is_registered(node) {
            if !node.taints.iter().any(|taint| *taint.key == *keys::UNREGISTERED_TAINT) {
                let message = format!("node {} came without the taint {}", node.meta.name, keys::UNREGISTERED_TAINT);
                let notice = Notice::new(Severity::Warning, message).about(Kind::NodeClaim, &claim.meta);
                warning = Some(notice.event("UnregisteredTaintMissing"));
            }
            register(claim, &mut updated);
            self.reserve(claim, &mut updated);
        }
        if !self.settings.manages(&updated.meta.labels) {
            updated.meta.labels = updated.meta.labels.merged(&self.settings.marks(&claim.spec.class));
        }
        if !claim.is_initialized() && obstacle(claim, &updated).is_none() {
            updated.meta.labels.insert(keys::INITIALIZED, "true");
        }
        if self.is_held(claim) {
            add_reservation(claim, &mut updated);
        } else if is_reserved(&updated) && !self.keeps_reservation(claim, &updated) {
            lift_reservation(&mut updated);
        }
        Edit::between(node, updated).map_or(Ok(()), |edit| self.write(Write::EditNode(edit), warning))
    }

    /// Credits the pool with what the claim has reached, and returns what to say once that is stored.
    fn milestones(&mut self, Edit { before, after }: &Edit<NodeClaim>) -> Vec<Notice> {
        let node = after.status.node_name.as_deref().unwrap_or_default();
        let notice =
            |severity, text: &str| Notice::new(severity, text).about(Kind::NodeClaim, &after.meta).field("node", node);
        let mut notices = Vec::new();
        if after.is_registered() && !before.is_registered() {
            self.record_registration(after, Ok(()));
            notices.push(notice(Severity::Info, "registered nodeclaim"));
        }
        if after.is_initialized() && !before.is_initialized() {
            self.record_working_node(after);
            notices.push(notice(Severity::Info, "initialized nodeclaim"));
        }
        let failed = after.status.conditions.get(CONSISTENT).filter(|found| found.status == ConditionStatus::False);
        if let Some(failed) = failed.filter(|failed| before.status.conditions.get(CONSISTENT) != Some(failed)) {
            notices.push(notice(Severity::Warning, &failed.message).event("FailedConsistencyCheck"));
        }
        notices
    }
}
