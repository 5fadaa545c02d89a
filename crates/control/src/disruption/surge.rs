//! Moves the only pod of a Deployment by a rollout, so that its successor is Ready before it goes.
//!
//! A rollout needs no undoing: the Deployment controller finishes it whatever becomes of the command or of Tenon.

use std::sync::Arc;

use tenon_model::{Kind, Name, ObjectKey, Pod, VolumeAccess, VolumeClaim, WorkloadKind, keys};

use super::command::Command;
use super::progress::Halt;
use crate::Control;
use crate::agenda::Task;
use crate::lifecycle::{disrupted_taint, is_protected};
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
    /// Its command has ended, and the rollout has not even made a pod.
    Fruitless,
}

/// A Deployment names its ReplicaSet after itself and the hash of the template.
fn deployment_of(pod: &Pod) -> Option<ObjectKey> {
    let (name, _) = pod.meta.owner("ReplicaSet")?.name.rsplit_once('-')?;
    Some(ObjectKey::new(pod.meta.namespace.clone(), name))
}

fn asks_for_surge(pod: &Pod) -> bool {
    pod.meta.annotations.get(SURGE) == Some("true") && pod.is_active()
}

impl Control {
    /// Whether the pod is to be moved by a surge, as far as pods alone can tell.
    pub(crate) fn can_surge(&self, pod: &Pod) -> bool {
        let is_sibling = |other: &Arc<Pod>| {
            other.is_active() && other.meta.uid != pod.meta.uid && other.meta.owners == pod.meta.owners
        };
        asks_for_surge(pod)
            && !is_protected(pod, self.now)
            && match self.surge_of(pod) {
                Some(_) => self.is_surging(pod),
                None => {
                    deployment_of(pod).is_some()
                        && self.clash_with_successor(pod).is_none()
                        && !self.has_successor(pod)
                        && !self.cluster.in_namespace(&pod.meta.namespace).any(is_sibling)
                }
            }
    }

    /// Its successor needs the room instead.
    pub(crate) fn is_surging(&self, pod: &Pod) -> bool {
        matches!(self.surge_of(pod), Some(State::Wanted | State::Started))
    }

    /// Whether an earlier command began a rollout that has yet to replace the pod. Another could only wait for it too.
    pub(super) fn awaits_rollout(&self, pod: &Pod) -> bool {
        asks_for_surge(pod) && self.surge_of(pod).map_or_else(|| self.has_successor(pod), |own| own == State::Fruitless)
    }

    /// Whether the command has started a rollout, or is about to.
    pub(super) fn has_surges(&self, command: &Command) -> bool {
        command.has_surged
            || (!self.disruptor.surges.is_empty() && self.pods_leaving(command).any(|pod| self.is_surging(pod)))
    }

    /// The write may be retried for a while, so the command's conditions are checked before each attempt.
    pub(crate) fn start_surge(&mut self, key: &ObjectKey) -> Step {
        self.await_lists()?;
        let pod = self.cluster.pod(key).filter(|pod| self.surge_of(pod) == Some(State::Wanted));
        let Some((pod, deployment)) = pod.and_then(|pod| Some((pod.clone(), deployment_of(pod)?))) else {
            return Ok(());
        };
        let command = self.command_moving(&pod);
        if !self.can_surge(&pod) || command.is_none_or(|command| self.await_conditions(command).is_err()) {
            self.set_surge(&pod, None);
            return Ok(());
        }
        let notice = Notice::new(Severity::Info, format!("Rolling out Deployment {deployment} to move this pod"));
        let notice = notice.about(Kind::Pod, &pod.meta).event("Surging");
        self.write(Write::Surge { deployment, pod: Target::of(Kind::Pod, &pod.meta) }, [notice])
    }

    /// After a refusal the pod is evicted like any other, if its PodDisruptionBudget allows.
    pub(crate) fn surge_answered(&mut self, target: &Target, refusal: Option<&str>) {
        let Some(pod) = self.cluster.pod(&target.key).filter(|pod| pod.meta.uid == target.uid).cloned() else { return };
        let command = self.command_moving(&pod).map(|command| command.id);
        let state = match (refusal, command.and_then(|id| self.disruptor.commands.get_mut(&id))) {
            (Some(_), _) => Some(State::Refused),
            (None, Some(command)) => {
                command.has_surged = true;
                Some(State::Started)
            }
            // Once its command has ended, the successor alone stands for the rollout.
            (None, None) => None,
        };
        self.set_surge(&pod, state);
        if let Some(why) = refusal {
            let notice = Notice::new(Severity::Warning, format!("Ignoring {SURGE}: {why}"));
            self.say(notice.about(Kind::Pod, &pod.meta).event("SurgeRefused"));
        }
    }

    pub(crate) fn forget_surge(&mut self, pod: &ObjectKey) {
        self.disruptor.surges.remove(pod);
    }

    pub(super) fn await_surges(&mut self, command: &Command) -> Result<(), Halt> {
        let asking: Vec<Arc<Pod>> = self.pods_leaving(command).filter(|pod| asks_for_surge(pod)).cloned().collect();
        for pod in &asking {
            if self.surge_of(pod).is_some() {
                continue;
            }
            if let Some(why) = self.clash_with_successor(pod) {
                self.surge_answered(&Target::of(Kind::Pod, &pod.meta), Some(&why));
            } else if self.can_surge(pod) {
                self.set_surge(pod, Some(State::Wanted));
                self.agenda.wake(Task::Surge(pod.meta.key()));
            }
        }
        let surging = asking.iter().find(|pod| self.can_surge(pod));
        surging.map_or(Ok(()), |pod| Err(Halt::Waiting(format!("the successor of pod {}", pod.meta.key()))))
    }

    /// For a node that stays after all. From here on a successor stands for its rollout, as it does after a restart.
    pub(super) fn abandon_surges(&mut self, claim: &Name) {
        let pods = self.nodes_of(std::slice::from_ref(claim)).flat_map(|node| self.cluster.pods_on(&node.meta.name));
        for pod in pods.filter(|pod| self.is_surging(pod)).cloned().collect::<Vec<_>>() {
            let is_fruitless = self.surge_of(&pod) == Some(State::Started) && !self.has_successor(&pod);
            self.set_surge(&pod, is_fruitless.then_some(State::Fruitless));
        }
    }

    /// Where nothing is written, the Deployments that are known tell which surges would be refused.
    pub(super) fn foresee_refusals(&mut self) {
        let is_refused = |pod: &&Arc<Pod>| {
            let deployment = deployment_of(pod).and_then(|key| self.cluster.workload(WorkloadKind::Deployment, &key));
            deployment.is_some_and(|deployment| deployment.surge_obstacle().is_some())
        };
        for pod in self.cluster.all::<Pod>().filter(|pod| asks_for_surge(pod)).filter(is_refused) {
            self.disruptor.surges.insert(pod.meta.key(), Surge { uid: pod.meta.uid.clone(), state: State::Refused });
        }
    }

    fn command_moving(&self, pod: &Pod) -> Option<&Command> {
        let claim = &self.cluster.claim_of(self.cluster.node(pod.node.as_ref()?)?)?.meta.name;
        self.disruptor.commands.values().find(|command| command.removed.contains(claim))
    }

    fn pods_leaving<'a>(&'a self, command: &'a Command) -> impl Iterator<Item = &'a Arc<Pod>> {
        self.nodes_of(&command.removed).flat_map(|node| self.cluster.pods_on(&node.meta.name))
    }

    fn has_successor(&self, pod: &Pod) -> bool {
        let mut others = self.cluster.in_namespace::<Pod>(&pod.meta.namespace);
        others.any(|other| other.is_active() && other.meta.annotations.get_name(SURGED_POD) == Some(&pod.meta.uid))
    }

    /// Why the successor could not run at the planned place while the pod still runs.
    fn clash_with_successor(&self, pod: &Pod) -> Option<String> {
        if let Some(volume) = self.exclusive_volume(pod) {
            return Some(format!("PersistentVolumeClaim {volume} cannot be mounted on two nodes at once"));
        }
        if pod.shape.tolerates(&disrupted_taint()) {
            return Some(format!(
                "it tolerates {}, so its successor could start on the same node",
                keys::DISRUPTED_TAINT
            ));
        }
        let mut wide = pod.shape.anti_affinity.iter().filter(|term| *term.key != *keys::HOSTNAME);
        let term = wide.find(|term| term.selector.as_ref().is_some_and(|own| own.matches(&pod.meta.labels)))?;
        Some(format!("its anti-affinity allows no second pod in the same {}", term.key))
    }

    /// A volume that the successor would wait for in vain. An ephemeral one belongs to the pod, and is made anew.
    fn exclusive_volume(&self, pod: &Pod) -> Option<Name> {
        let keys = pod.volume_claims.iter().map(|name| ObjectKey::new(pod.meta.namespace.clone(), name.clone()));
        let mut claims = keys.filter_map(|key| self.cluster.get::<VolumeClaim>(&key));
        let found = claims.find(|claim| claim.access != VolumeAccess::ManyNodes && claim.meta.owner("Pod").is_none());
        found.map(|claim| claim.meta.name.clone())
    }

    fn surge_of(&self, pod: &Pod) -> Option<State> {
        self.disruptor.surges.get(&pod.meta.key()).filter(|surge| surge.uid == pod.meta.uid).map(|surge| surge.state)
    }

    fn set_surge(&mut self, pod: &Arc<Pod>, state: Option<State>) {
        match state {
            Some(state) => {
                drop(self.disruptor.surges.insert(pod.meta.key(), Surge { uid: pod.meta.uid.clone(), state }))
            }
            None => self.forget_surge(&pod.meta.key()),
        }
        self.review_demand(&pod.meta.key(), Some(pod));
        self.nudge_commands();
    }
}
