//! Moves the only pod of a Deployment by a rollout, so that its successor is Ready before it goes.
//!
//! A rollout needs no undoing: the Deployment controller finishes it whatever becomes of the command or of Tenon.

use std::sync::Arc;

use tenon_model::{Kind, Name, ObjectKey, Pod};

use super::command::Command;
use super::progress::Halt;
use crate::Control;
use crate::agenda::Task;
use crate::lifecycle::is_protected;
use crate::outbox::Step;
use crate::protocol::{Notice, Severity, Target, Write};

/// On a pod template: asks for a surge.
const SURGE: &str = "tenon.dev/surge";
/// On a pod template: the UID of the pod that the last surge replaced. Changing it is what starts the rollout.
pub const SURGED_POD: &str = "tenon.dev/surged-pod";

pub struct Surge {
    uid: Name,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Wanted,
    Started,
    Refused,
}

/// A Deployment names its ReplicaSet after itself and the hash of the template.
fn deployment_of(pod: &Pod) -> Option<ObjectKey> {
    let (name, _) = pod.meta.owner("ReplicaSet")?.name.rsplit_once('-')?;
    Some(ObjectKey::new(pod.meta.namespace.clone(), name))
}

impl Control {
    /// Whether the pod is to be moved by a surge, as far as pods alone can tell.
    pub(crate) fn can_surge(&self, pod: &Pod) -> bool {
        let is_sibling = |other: &Arc<Pod>| {
            other.is_active() && other.meta.uid != pod.meta.uid && other.meta.owners == pod.meta.owners
        };
        pod.meta.annotations.get(SURGE) == Some("true")
            && pod.is_active()
            && !is_protected(pod, self.now)
            && match self.surge_of(pod) {
                Some(state) => state != State::Refused,
                None => deployment_of(pod).is_some() && !self.cluster.in_namespace(&pod.meta.namespace).any(is_sibling),
            }
    }

    /// Its successor needs the room instead.
    pub(crate) fn is_surging(&self, pod: &Pod) -> bool {
        self.surge_of(pod).is_some_and(|state| state != State::Refused)
    }

    pub(crate) fn start_surge(&mut self, key: &ObjectKey) -> Step {
        let pod = self.cluster.pod(key).filter(|pod| self.surge_of(pod) == Some(State::Wanted) && self.can_surge(pod));
        let Some((pod, deployment)) = pod.and_then(|pod| Some((pod, deployment_of(pod)?))) else { return Ok(()) };
        let notice = Notice::new(Severity::Info, format!("Rolling out Deployment {deployment} to move this pod"));
        let notice = notice.about(Kind::Pod, &pod.meta).event("Surging");
        self.write(Write::Surge { deployment, pod: Target::of(Kind::Pod, &pod.meta) }, [notice])
    }

    /// After a refusal the pod is evicted like any other, if its PodDisruptionBudget allows.
    pub(crate) fn surge_answered(&mut self, target: &Target, refusal: Option<&str>) {
        let Some(pod) = self.cluster.pod(&target.key).filter(|pod| pod.meta.uid == target.uid).cloned() else { return };
        self.set_surge(&pod, if refusal.is_some() { State::Refused } else { State::Started });
        if let Some(why) = refusal {
            let notice = Notice::new(Severity::Warning, format!("Ignoring {SURGE}: {why}"));
            self.say(notice.about(Kind::Pod, &pod.meta).event("SurgeRefused"));
        }
    }

    pub(crate) fn forget_surge(&mut self, pod: &ObjectKey) {
        self.disruptor.surges.remove(pod);
    }

    pub(super) fn await_surges(&mut self, command: &Command) -> Result<(), Halt> {
        let pods = self.nodes_of(&command.removed).flat_map(|node| self.cluster.pods_on(&node.meta.name));
        let surging: Vec<Arc<Pod>> = pods.filter(|pod| self.can_surge(pod)).cloned().collect();
        for pod in &surging {
            if self.surge_of(pod).is_none() {
                self.set_surge(pod, State::Wanted);
                self.agenda.wake(Task::Surge(pod.meta.key()));
            }
        }
        surging.first().map_or(Ok(()), |pod| Err(Halt::Waiting(format!("the successor of pod {}", pod.meta.key()))))
    }

    fn surge_of(&self, pod: &Pod) -> Option<State> {
        self.disruptor.surges.get(&pod.meta.key()).filter(|surge| surge.uid == pod.meta.uid).map(|surge| surge.state)
    }

    fn set_surge(&mut self, pod: &Arc<Pod>, state: State) {
        self.disruptor.surges.insert(pod.meta.key(), Surge { uid: pod.meta.uid.clone(), state });
        self.review_demand(&pod.meta.key(), Some(pod));
        self.nudge_commands();
    }
}
