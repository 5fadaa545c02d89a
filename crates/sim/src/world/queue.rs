//! kube-scheduler's queue: it binds pending pods, and tries the unschedulable ones again when that could help.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{Kind, Node, Object, ObjectKey, Pod, SignedDuration};

use super::env::{Env, Event};
use super::store::{Delta, target};
use crate::scheduler::{Candidate, HostId, Misfit, ProfileId, Scheduler};

/// Changes this close together are scheduled in one pass.
const PASS_DELAY: SignedDuration = SignedDuration::from_millis(100);

/// Priority, then arrival.
type Position = (Reverse<i32>, u64);

struct Waiting {
    candidate: Candidate,
    /// Why its last attempt failed, unless it has changed since.
    misfit: Option<Misfit>,
}

#[derive(Default)]
pub(super) struct Queue {
    pub scheduler: Scheduler,
    waiting: BTreeMap<Position, Waiting>,
    positions: FxHashMap<ObjectKey, Position>,
    arrivals: u64,
    /// Hosts that have changed or lost a pod since the last pass.
    opened: BTreeSet<HostId>,
    pass_is_due: bool,
}

impl Queue {
    pub fn observe(&mut self, env: &mut Env, delta: &Delta) {
        let matters = match &delta.object {
            Object::Pod(pod) => self.observe_pod(delta, pod),
            Object::Node(node) => self.observe_node(env, delta, node),
            Object::NodeClaim(_) | Object::NodePool(_) | Object::VolumeAttachment(_) => false,
            object => {
                self.scheduler.update(object, delta.exists);
                let is_affected = |pod: &Pod| object.kind() == Kind::Namespace || !pod.volume_claims.is_empty();
                self.waiting
                    .values_mut()
                    .filter(|own| is_affected(&own.candidate.pod))
                    .for_each(|own| own.misfit = None);
                true
            }
        };
        if matters && !self.pass_is_due && !self.waiting.is_empty() {
            self.pass_is_due = true;
            env.after(PASS_DELAY, Event::Schedule);
        }
    }

    fn observe_node(&mut self, env: &Env, delta: &Delta, node: &Node) -> bool {
        if !delta.exists {
            if let Some(host) = self.scheduler.host(&node.meta.name) {
                self.scheduler.remove_node(host);
            }
            return true;
        }
        let is_alike = |old: &Node| {
            (&old.meta.labels, &old.taints, old.cordoned, &old.allocatable)
                == (&node.meta.labels, &node.taints, node.cordoned, &node.allocatable)
        };
        if delta.node_before().is_some_and(is_alike) {
            return false;
        }
        let host = self.scheduler.set_node(node);
        self.opened.insert(host);
        if delta.before.is_none() {
            for pod in env.store.pods_on(&node.meta.name).iter().filter(|pod| !pod.is_terminal()) {
                let candidate = self.scheduler.candidate(pod);
                self.scheduler.bind(&candidate, host);
            }
        }
        true
    }

    fn observe_pod(&mut self, delta: &Delta, pod: &Arc<Pod>) -> bool {
        let is_alike = |old: &Pod| {
            (&old.node, old.is_terminal(), old.meta.is_deleting(), &old.reserved_for)
                == (&pod.node, pod.is_terminal(), pod.meta.is_deleting(), &pod.reserved_for)
                && old.meta.labels == pod.meta.labels
                && old.shape == pod.shape
        };
        if delta.exists && delta.pod_before().is_some_and(is_alike) {
            return false;
        }
        let key = pod.meta.key();
        let position = self.positions.remove(&key).inspect(|position| drop(self.waiting.remove(position)));
        if !delta.exists || pod.is_terminal() {
            self.opened.extend(self.scheduler.release(&key));
        } else if let Some(node) = &pod.node {
            if let Some(host) = self.scheduler.host(node) {
                let candidate = self.scheduler.candidate(pod);
                self.scheduler.bind(&candidate, host);
            }
        } else if !pod.shape.has_scheduling_gates {
            self.arrivals += 1;
            let position = position.unwrap_or((Reverse(pod.shape.priority), self.arrivals));
            self.positions.insert(key, position);
            self.waiting.insert(position, Waiting { candidate: self.scheduler.candidate(pod), misfit: None });
        }
        true
    }

    /// One pass over the queue. A pod that binds brings on another pass, since it may let others follow.
    pub fn run(&mut self, env: &mut Env) {
        self.pass_is_due = false;
        let opened = take(&mut self.opened);
        let mut failed: FxHashMap<ProfileId, Misfit> = FxHashMap::default();
        for Waiting { candidate, misfit } in self.waiting.values_mut() {
            let stands = |misfit: Misfit| {
                !misfit.is_topological()
                    && opened.iter().all(|host| self.scheduler.check_node(candidate, *host).is_err())
            };
            if misfit.is_some_and(stands) {
                continue;
            }
            let like_its_profile = candidate.is_typical();
            let outcome = match failed.get(&candidate.profile).filter(|_| like_its_profile) {
                Some(misfit) => Err(*misfit),
                None => self.scheduler.select(candidate, &mut env.random),
            };
            match outcome {
                Ok(host) => bind(&mut self.scheduler, env, candidate, host),
                Err(own) => {
                    if like_its_profile {
                        failed.insert(candidate.profile, own);
                    }
                    if misfit.replace(own).is_none() {
                        let pod = target(Kind::Pod, &candidate.pod.meta);
                        drop(env.store.edit_pod(&pod, |pod| pod.status.unschedulable = true));
                    }
                }
            }
        }
    }
}

fn bind(scheduler: &mut Scheduler, env: &mut Env, candidate: &Candidate, host: HostId) {
    for object in scheduler.provision_volumes(&candidate.pod, host) {
        env.store.apply(object);
    }
    scheduler.bind(candidate, host);
    drop(env.store.edit_pod(&target(Kind::Pod, &candidate.pod.meta), |pod| {
        pod.node = scheduler.name_of(host).cloned();
        // As when a bound pod is read from an API server.
        pod.shape = scheduler.unpinned_shape(candidate).clone();
        (pod.status.unschedulable, pod.status.nominated_node) = (false, None);
    }));
}
