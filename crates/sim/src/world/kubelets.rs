//! Kubelets: they boot nodes, and start and stop pods.

use std::sync::Arc;

use tenon_control::protocol::Target;
use tenon_model::{
    Catalog, Condition, ConditionStatus, Conditions, CsiNode, Kind, Meta, Name, Node, Object, Pod, PodPhase,
    SignedDuration, Taint, TaintEffect, Timestamp, keys, parse_duration,
};

use super::env::{Env, Event};
use super::store::{Delta, target};
use super::{Timings, owner_reference};

pub(super) struct Kubelets {
    pub timings: Timings,
    pub catalog: Arc<Catalog>,
}

pub(super) fn not_ready_taint() -> Taint {
    Taint::new("node.kubernetes.io/not-ready", "", TaintEffect::NoSchedule)
}

pub(crate) fn set_ready(conditions: &mut Conditions, since: Option<Timestamp>, observed_generation: i64) {
    let (kind, status) = (Name::from("Ready"), ConditionStatus::True);
    conditions.0.retain(|condition| condition.kind != kind);
    conditions.0.push(Condition { reason: kind.clone(), kind, status, message: "".into(), since, observed_generation });
}

impl Kubelets {
    pub fn observe(&self, env: &mut Env, delta: &Delta) {
        match &delta.object {
            Object::Node(node) if delta.exists => self.observe_node(env, delta.node_before(), node),
            Object::Node(node) => {
                for pod in env.store.pods_on(&node.meta.name) {
                    env.store.discard(&target(Kind::Pod, &pod.meta), Some(SignedDuration::ZERO));
                }
            }
            Object::Pod(pod) if delta.exists => {
                let stage = |pod: &Pod| (pod.node.is_some(), pod.status.phase, pod.meta.deleted);
                if delta.pod_before().is_none_or(|before| stage(before) != stage(pod)) {
                    self.tend(env, pod);
                }
            }
            _ => {}
        }
    }

    fn observe_node(&self, env: &mut Env, before: Option<&Node>, node: &Node) {
        if before.is_none() && node.conditions.get("Ready").is_none_or(|ready| ready.status == ConditionStatus::False) {
            env.after(self.timings.boot, Event::NodeBooted(target(Kind::Node, &node.meta)));
        }
        if node.is_ready() && !before.is_some_and(Node::is_ready) {
            env.store.pods_on(&node.meta.name).iter().for_each(|pod| self.tend(env, pod));
        }
        let can_set_up = |node: &Node| node.is_ready() && node.meta.owner("NodeClaim").is_some();
        if can_set_up(node) && !before.is_some_and(can_set_up) {
            env.after(self.timings.startup_taints, Event::NodeSetUp(target(Kind::Node, &node.meta)));
        }
    }

    /// Puts the pod's next step on the agenda.
    fn tend(&self, env: &mut Env, pod: &Pod) {
        let Some(node) = pod.node.as_ref().and_then(|name| env.store.node(name)) else { return };
        let (is_ready, own) = (node.is_ready(), target(Kind::Pod, &pod.meta));
        match (pod.meta.deleted, pod.status.phase) {
            _ if !is_ready => {}
            (Some(deadline), PodPhase::Running) => {
                env.at(deadline.min(env.in_time(self.timings.pod_shutdown)), Event::PodStopped(own));
            }
            (Some(_), _) => env.at(env.now(), Event::PodStopped(own)),
            (None, PodPhase::Pending) => env.after(self.timings.pod_start, Event::PodStarted(own)),
            (None, PodPhase::Running) => {
                let run_time = pod.meta.annotations.get(keys::RUN_TIME).and_then(|text| parse_duration(text).ok());
                let started = pod.status.started.unwrap_or(env.now());
                if let Some(end) = run_time.and_then(|run_time| started.checked_add(run_time).ok()) {
                    env.at(end, Event::PodFinished(own));
                }
            }
            (None, _) => {}
        }
    }

    pub fn boot(&self, env: &mut Env, node: &Target) {
        let Ok(Object::Node(node)) = env.store.find(node) else { return };
        let mut node = (**node).clone();
        node.taints.retain(|taint| taint.key != not_ready_taint().key);
        set_ready(&mut node.conditions, Some(env.now()), 0);
        let instance_type = node.meta.labels.get(keys::INSTANCE_TYPE).and_then(|name| self.catalog.get(name));
        if let Some(limits) = instance_type.map(|own| &own.attach_limits).filter(|limits| !limits.is_empty()) {
            let owners = [owner_reference("v1", "Node", &node.meta)].into();
            let meta = Meta { owners, ..Meta::named("", node.meta.name.clone()) };
            env.store.apply(Object::CsiNode(Arc::new(CsiNode { meta, attach_limits: limits.clone() })));
        }
        env.store.update(Object::Node(Arc::new(node)));
    }
}

/// Marks a node as Kubernetes does once its kubelet has stopped reporting.
pub(super) fn cut_off(env: &mut Env, name: &Name) {
    let Some(mut node) = env.store.node(name).map(|node| (**node).clone()) else { return };
    for ready in node.conditions.0.iter_mut().filter(|condition| *condition.kind == *"Ready") {
        (ready.status, ready.reason, ready.since) =
            (ConditionStatus::Unknown, "NodeStatusUnknown".into(), Some(env.now()));
    }
    node.taints.push(Taint::new("node.kubernetes.io/unreachable", "", TaintEffect::NoSchedule));
    env.store.update(Object::Node(Arc::new(node)));
}

/// Stands in for the agents that remove a NodePool's startup taints.
pub(super) fn lift_startup_taints(env: &mut Env, node: &Target) {
    let Ok(Object::Node(node)) = env.store.find(node) else { return };
    let Some(claim) = node.meta.owner("NodeClaim").and_then(|owner| env.store.claim(&owner.name)) else { return };
    let mut node = (**node).clone();
    node.taints.retain(|taint| !claim.spec.startup_taints.iter().any(|startup| startup.same_slot(taint)));
    env.store.update(Object::Node(Arc::new(node)));
}

pub(super) fn start_pod(env: &mut Env, pod: &Target) {
    let now = env.now();
    drop(env.store.edit_pod(pod, |pod| {
        if pod.status.phase == PodPhase::Pending && !pod.meta.is_deleting() {
            (pod.status.phase, pod.status.ready, pod.status.started) = (PodPhase::Running, Some(true), Some(now));
        }
    }));
}

pub(super) fn finish_pod(env: &mut Env, pod: &Target) {
    drop(env.store.edit_pod(pod, |pod| {
        if pod.is_active() {
            (pod.status.phase, pod.status.ready) = (PodPhase::Succeeded, Some(false));
        }
    }));
}
