//! Evicts a terminating node's pods, tier by tier, and deletes those that would outlast its deadline.

use std::sync::Arc;

use tenon_model::{Kind, Node, ObjectKey, Pod, SignedDuration, Taint, TaintEffect, Timestamp, keys, parse_duration};

use super::terminate::deadline_of;
use crate::Control;
use crate::agenda::{Task, after};
use crate::outbox::Step;
use crate::protocol::{Notice, Severity, Target, Write};

pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
/// A pod that is still there this long after it should have ended has lost its kubelet.
const STUCK_AFTER: SignedDuration = SignedDuration::from_mins(1);

pub fn disrupted_taint() -> Taint {
    Taint::new(keys::DISRUPTED_TAINT, "", TaintEffect::NoSchedule)
}

/// When `karpenter.sh/do-not-disrupt` stops covering the pod. `Err` holds a value that means nothing.
pub fn protection_end(pod: &Pod) -> Result<Option<Timestamp>, &str> {
    match pod.meta.annotations.get(DO_NOT_DISRUPT).filter(|_| pod.is_active()) {
        None => Ok(None),
        Some("true") => Ok(Some(Timestamp::MAX)),
        Some(value) => {
            let period = parse_duration(value).ok().filter(SignedDuration::is_positive).ok_or(value)?;
            Ok(Some(pod.status.started.map_or(Timestamp::MAX, |started| after(started, period))))
        }
    }
}

pub fn is_protected(pod: &Pod, now: Timestamp) -> bool {
    protection_end(pod).is_ok_and(|end| end.is_some_and(|end| now < end))
}

fn misread_protection(pod: &Pod) -> Option<Notice> {
    let value = protection_end(pod).err()?;
    let message = format!("ignoring {DO_NOT_DISRUPT}: {value:?}; write \"true\" or a duration such as 30m");
    Some(Notice::new(Severity::Warning, message).about(Kind::Pod, &pod.meta).event("InvalidDoNotDisruptAnnotation"))
}

/// The others are neither evicted nor waited for.
pub fn is_drainable(pod: &Pod, now: Timestamp) -> bool {
    let is_stuck = pod.meta.deleted.is_some_and(|end| after(end, STUCK_AFTER) <= now);
    !pod.is_mirror() && !is_stuck && !pod.shape.tolerates(&disrupted_taint())
}

/// Ordinary pods go first, then ordinary daemons, critical pods and critical daemons.
fn tier(pod: &Pod) -> (bool, bool) {
    (
        matches!(pod.shape.priority_class.as_deref(), Some("system-cluster-critical" | "system-node-critical")),
        pod.is_daemon(),
    )
}

/// When the pod must be deleted to end by the deadline. `None` if it already will.
fn forced_at(pod: &Pod, deadline: Timestamp) -> Option<Timestamp> {
    match pod.meta.deleted {
        Some(end) => (end > deadline).then_some(Timestamp::MIN),
        None => Some(deadline.checked_sub(pod.shape.termination_grace).unwrap_or(Timestamp::MIN)),
    }
}

impl Control {
    /// Starts the evictions and deletions that are due. Returns whether no pod is left to wait for.
    pub(super) fn drain(&mut self, node: &Node, deadline: Option<Timestamp>) -> bool {
        let pods: Vec<Arc<Pod>> = self.awaited_pods(node).cloned().collect();
        let first_tier = pods.iter().map(|pod| tier(pod)).min();
        for pod in &pods {
            if deadline.and_then(|deadline| forced_at(pod, deadline)).is_some_and(|at| self.is_due(at)) {
                self.agenda.wake(Task::ForceDelete(pod.meta.key()));
            } else if pod.is_active() && Some(tier(pod)) == first_tier && self.may_evict(pod, node) {
                self.agenda.wake(Task::Evict(pod.meta.key()));
            }
            if let Some(end) = pod.meta.deleted {
                self.agenda.wake_at(self.task.clone(), after(end, STUCK_AFTER));
            }
        }
        pods.is_empty()
    }

    pub(crate) fn evict(&mut self, key: &ObjectKey) -> Step {
        self.await_lists()?;
        let Some((pod, node)) = self.draining_pod(key) else { return Ok(()) };
        let is_next = self.awaited_pods(node).all(|other| tier(other) >= tier(pod));
        if !is_next || !pod.is_active() || is_protected(pod, self.now) {
            return Ok(());
        }
        let notice =
            Notice::new(Severity::Info, "Evicted pod").about(Kind::Pod, &pod.meta).field("node", &node.meta.name);
        self.write(Write::Evict(Target::of(Kind::Pod, &pod.meta)), [notice.event("Evicted")])
    }

    pub(crate) fn force_delete(&mut self, key: &ObjectKey) -> Step {
        self.await_lists()?;
        let Some((pod, node)) = self.draining_pod(key) else { return Ok(()) };
        let deadline = self.cluster.claim_of(node).and_then(|claim| deadline_of(claim));
        let is_due = |deadline: &Timestamp| forced_at(pod, *deadline).is_some_and(|at| at <= self.now);
        let Some(deadline) = deadline.filter(is_due).filter(|_| !self.force_deleted.contains(&pod.meta.uid)) else {
            return Ok(());
        };
        // A grace of zero would drop the pod from the API while its containers may still run.
        let grace = deadline.duration_since(self.now).as_secs().clamp(1, u32::MAX.into()) as u32;
        let message = format!("Deleting the pod with {grace}s of grace, because its node terminates at {deadline}");
        let notice = Notice::new(Severity::Info, message).about(Kind::Pod, &pod.meta).event("Disrupted");
        self.write(Write::Delete { target: Target::of(Kind::Pod, &pod.meta), grace_seconds: Some(grace) }, [notice])
    }

    pub(crate) fn eviction_failed(&mut self, pod: &Target, cause: &str) {
        if let Some((_, node)) = self.draining_pod(&pod.key) {
            self.report_blocked_drain(&node.clone(), &format!("pod {} cannot be evicted: {cause}", pod.key));
        }
    }

    fn report_blocked_drain(&mut self, node: &Node, why: &str) {
        let notice = Notice::new(Severity::Warning, format!("Failed to drain node: {why}"));
        self.say_once(notice.about(Kind::Node, &node.meta).event("FailedDraining"));
    }

    fn may_evict(&mut self, pod: &Arc<Pod>, node: &Node) -> bool {
        match protection_end(pod) {
            Ok(None) => {}
            Ok(Some(end)) if end != Timestamp::MAX && self.is_due(end) => {
                self.review_demand(&pod.meta.key(), Some(pod))
            }
            Ok(Some(_)) => {
                self.report_blocked_drain(node, &format!("pod {} has the annotation {DO_NOT_DISRUPT}", pod.meta.key()));
                return false;
            }
            Err(_) => self.say_all_once(misread_protection(pod)),
        }
        true
    }

    /// Warns of annotations that protect nothing while there is still time to mend them, and says when others end.
    pub(crate) fn report_protections(&mut self, node: &str) {
        let annotated = self.cluster.pods_on(node).filter(|pod| pod.meta.annotations.contains(DO_NOT_DISRUPT));
        for pod in annotated.cloned().collect::<Vec<_>>() {
            self.say_all_once(misread_protection(&pod));
            let Some(end) = protection_end(&pod).ok().flatten().filter(|end| *end != Timestamp::MAX) else { continue };
            let (event, message) = match self.is_due(end) {
                true => ("DoNotDisruptGracePeriodElapsed", format!("{DO_NOT_DISRUPT} no longer protects the pod")),
                false => ("DoNotDisruptUntil", format!("{DO_NOT_DISRUPT} protects the pod until {end:.0}")),
            };
            self.say_all_once([Notice::new(Severity::Debug, message).about(Kind::Pod, &pod.meta).event(event)]);
        }
    }

    fn say_all_once(&mut self, notices: impl IntoIterator<Item = Notice>) {
        notices.into_iter().for_each(|notice| self.say_once_in(SignedDuration::from_hours(1), notice));
    }

    fn awaited_pods(&self, node: &Node) -> impl Iterator<Item = &Arc<Pod>> {
        self.cluster.pods_on(&node.meta.name).filter(|pod| !pod.is_terminal() && is_drainable(pod, self.now))
    }

    /// The pod and its node, if a drain is waiting for it. A retry may find another pod under the same name.
    fn draining_pod(&self, key: &ObjectKey) -> Option<(&Arc<Pod>, &Arc<Node>)> {
        let pod = self.cluster.pod(key).filter(|pod| !pod.is_terminal() && is_drainable(pod, self.now))?;
        let node = self.cluster.node(pod.node.as_ref()?)?;
        (node.meta.is_deleting() && super::has_finalizer(&node.meta) && self.settings.manages(&node.meta.labels))
            .then_some((pod, node))
    }
}
