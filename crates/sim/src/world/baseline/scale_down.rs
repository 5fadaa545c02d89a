//! Finds the nodes that are not needed, and removes those that have stayed so.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use tenon_control::protocol::{Target, Write};
use tenon_model::{
    Kind, Name, Node, Object, Pod, PodDisruptionBudget, SignedDuration, Taint, TaintEffect, Timestamp, format_duration,
};

use super::sandbox::Sandbox;
use super::{Baseline, EXPENDABLE_BELOW, Member, Step, Surroundings, counted, later};
use crate::scheduler::{Candidate, HostId};
use crate::world::env::{Env, Event};
use crate::world::ledger::measures;
use crate::world::store::{Store, target};

const UTILIZATION_THRESHOLD: f64 = 0.5;
const UNNEEDED_TIME: SignedDuration = SignedDuration::from_mins(10);
const UNREADY_TIME: SignedDuration = SignedDuration::from_mins(20);
const RECHECK_AFTER: SignedDuration = SignedDuration::from_mins(5);
const PAUSE_AFTER_FAILURE: SignedDuration = SignedDuration::from_mins(3);
const SYSTEM_POD_TIME: SignedDuration = SignedDuration::from_hours(1);
/// From tainting a node to the first eviction, and between looks at its pods.
const DRAIN_STEP: SignedDuration = SignedDuration::from_secs(5);
const DRAIN_TIME: SignedDuration = SignedDuration::from_secs(600);
const MOST_REMOVALS: usize = 10;

const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
const CANDIDATE_TAINT: &str = "DeletionCandidateOfClusterAutoscaler";
const DELETION_TAINT: &str = "ToBeDeletedByClusterAutoscaler";
const STANDARD_CONTROLLERS: [&str; 4] = ["Job", "ReplicaSet", "ReplicationController", "StatefulSet"];

#[derive(Clone, Copy, Default)]
pub(super) enum Standing {
    #[default]
    Needed,
    Unneeded {
        since: Timestamp,
    },
    /// Underused, but its pods could not be moved when the cluster had seen that many `changes`.
    Unremovable {
        until: Timestamp,
        changes: u64,
    },
    Leaving {
        since: Timestamp,
        is_empty: bool,
    },
}

impl Standing {
    pub fn is_leaving(self) -> bool {
        matches!(self, Self::Leaving { .. })
    }
}

struct Underused {
    id: Name,
    node: Arc<Node>,
    host: HostId,
    utilization: f64,
    /// Those that would have to move.
    pods: Vec<Arc<Pod>>,
}

/// Why a node stays.
struct Obstacle {
    reason: String,
    /// When it lapses by itself.
    until: Option<Timestamp>,
}

/// Each PodDisruptionBudget, with the evictions that it has left.
struct Allowances(Vec<(Arc<PodDisruptionBudget>, u32)>);

impl Baseline {
    pub(super) fn scale_down(&mut self, env: &mut Env, sandbox: &mut Sandbox<'_>) {
        let (now, mut allowances) = (env.now(), Allowances::new(&env.store));
        let (mut doomed, mut unneeded) = (FxHashSet::default(), Vec::new());
        for own in self.underused(env, sandbox) {
            let standing = match allowances.take(&own.pods, now).and_then(|()| rehome(sandbox, &own, &doomed)) {
                Ok(()) => match self.members[&own.id].standing {
                    standing @ Standing::Unneeded { .. } => standing,
                    _ => Standing::Unneeded { since: now },
                },
                Err(Obstacle { reason, until }) => {
                    self.say(now, "ScaleDownBlocked", target(Kind::Node, &own.node.meta), reason);
                    until.into_iter().for_each(|until| self.scan_at(env, until.max(later(now, RECHECK_AFTER))));
                    Standing::Unremovable { until: later(now, RECHECK_AFTER), changes: self.changes }
                }
            };
            self.set_standing(env, &own.id, standing);
            if let Standing::Unneeded { since } = standing {
                doomed.insert(own.host);
                unneeded.push((own, since));
            }
        }
        unneeded.iter().for_each(|(own, since)| self.remove_if_due(env, own, *since));
    }

    /// Evicts the node's pods, and deletes it once they are gone.
    pub(super) fn drain(&mut self, env: &mut Env, id: &Name) {
        let Some(Member { node: Some(node), standing: Standing::Leaving { since, .. }, .. }) = self.members.get(id)
        else {
            return;
        };
        let (node_target, now) = (target(Kind::Node, &node.meta), env.now());
        let mut pods = env.store.pods_on(&node.meta.name);
        pods.retain(|pod| !pod.is_daemon() && !pod.is_mirror() && !pod.is_terminal());
        let is_overdue = later(*since, DRAIN_TIME) < now;
        // No kubelet is left to confirm that the pods of an unready node have stopped.
        if pods.is_empty() || (!pods.iter().any(|pod| pod.is_active()) && (is_overdue || !node.is_ready())) {
            return env.store.discard(&node_target, None);
        }
        if is_overdue {
            self.say(now, "ScaleDownBlocked", node_target, "its pods could not be evicted within 10m".into());
            self.removals_resume = self.removals_resume.max(later(now, PAUSE_AFTER_FAILURE));
            return self.set_standing(env, id, Standing::Needed);
        }
        for pod in pods.iter().filter(|pod| pod.is_active()) {
            env.at(now, Event::Baseline(Step::Evict(target(Kind::Pod, &pod.meta))));
        }
        env.after(DRAIN_STEP, Event::Baseline(Step::Drain(id.clone())));
    }

    /// Drains a node that the cloud is about to take back, as the handler that runs beside Cluster Autoscaler does.
    pub fn interrupt(&mut self, env: &mut Env, id: &Name) {
        if self.members.get(id).is_some_and(|member| !member.standing.is_leaving()) {
            self.remove(env, id, true, "the cloud is taking it back".into());
        }
    }

    /// The nodes to try removing: the empty ones first, then those that were found unneeded before.
    fn underused(&mut self, env: &mut Env, sandbox: &Sandbox<'_>) -> Vec<Underused> {
        let (mut underused, mut needed, mut rechecks) = (Vec::new(), Vec::new(), Vec::new());
        let sizes = self.sizes();
        for (id, member) in &self.members {
            let Some(node) = member.node.as_ref().filter(|_| member.booting_since.is_none()) else { continue };
            let Some(host) = sandbox.host(node) else { continue };
            let utilization = self.utilization(node, sandbox.guests(host));
            let stays = utilization > UTILIZATION_THRESHOLD
                || node.meta.annotations.get(SCALE_DOWN_DISABLED) == Some("true")
                || member.group.is_some_and(|group| sizes[group] <= self.groups[group].spec.min);
            match member.standing {
                Standing::Leaving { .. } => {}
                Standing::Unremovable { until, changes } if env.now() < until => {
                    rechecks.extend((changes != self.changes).then_some(until));
                }
                Standing::Needed if stays => {}
                _ if stays => needed.push(id.clone()),
                _ => {
                    let mut pods = env.store.pods_on(&node.meta.name);
                    pods.retain(|pod| pod.is_reschedulable() && pod.shape.priority >= EXPENDABLE_BELOW);
                    underused.push(Underused { id: id.clone(), node: node.clone(), host, utilization, pods });
                }
            }
        }
        needed.iter().for_each(|id| self.set_standing(env, id, Standing::Needed));
        rechecks.into_iter().for_each(|time| self.scan_at(env, time));
        let is_new = |own: &Underused| !matches!(self.members[&own.id].standing, Standing::Unneeded { .. });
        underused.sort_by_cached_key(|own| (!own.pods.is_empty(), is_new(own)));
        underused
    }

    /// The larger share of CPU and memory, or on a node with GPUs their share alone.
    fn utilization(&self, node: &Node, guests: &[Candidate]) -> f64 {
        let (requested, room) = (self.requested.get(&node.meta.name), measures(&node.allocatable));
        let share = |index: usize| {
            let coming: f64 = guests.iter().map(|own| measures(&own.pod.shape.requests)[index] as f64).sum();
            (requested.map_or(0.0, |requested| requested[index] as f64) + coming) / room[index].max(1) as f64
        };
        if node.allocatable.gpus() > 0 { share(2) } else { share(0).max(share(1)) }
    }

    fn remove_if_due(&mut self, env: &mut Env, own: &Underused, since: Timestamp) {
        let wait = if own.node.is_ready() { UNNEEDED_TIME } else { UNREADY_TIME };
        let due = later(since, wait).max(self.removals_resume);
        if env.now() < due {
            return self.scan_at(env, due);
        }
        // The end of a removal is a change, and so brings the scan that starts the next.
        let leaving = self.members.values().filter_map(|member| match member.standing {
            Standing::Leaving { is_empty, .. } => Some(is_empty),
            _ => None,
        });
        let leaving: Vec<bool> = leaving.collect();
        let is_empty = own.pods.is_empty();
        let at_minimum = |group: usize| self.sizes()[group] <= self.groups[group].spec.min;
        if leaving.len() >= MOST_REMOVALS
            || (!is_empty && leaving.contains(&false))
            || self.members[&own.id].group.is_some_and(at_minimum)
        {
            return;
        }
        let state = match own.pods.len() {
            0 => "it is empty".into(),
            pods => format!("{:.0}% used, with room elsewhere for {}", 100.0 * own.utilization, counted(pods, "pod")),
        };
        let why = format!("unneeded for {}: {state}", format_duration(env.now().duration_since(since)));
        self.remove(env, &own.id, is_empty, why);
    }

    fn remove(&mut self, env: &mut Env, id: &Name, is_empty: bool, why: String) {
        let Some(node) = &self.members[id].node else { return };
        self.say(env.now(), "ScaleDown", target(Kind::Node, &node.meta), why);
        self.set_standing(env, id, Standing::Leaving { since: env.now(), is_empty });
        env.after(DRAIN_STEP, Event::Baseline(Step::Drain(id.clone())));
    }

    /// Also taints the node to match, which steers kube-scheduler away from it.
    fn set_standing(&mut self, env: &mut Env, id: &Name, standing: Standing) {
        let Some(member) = self.members.get_mut(id) else { return };
        member.standing = standing;
        let wanted = match standing {
            Standing::Unneeded { .. } => Some((CANDIDATE_TAINT, TaintEffect::PreferNoSchedule)),
            Standing::Leaving { .. } => Some((DELETION_TAINT, TaintEffect::NoSchedule)),
            Standing::Needed | Standing::Unremovable { .. } => None,
        };
        let Some(node) = member.node.as_ref().and_then(|node| env.store.node(&node.meta.name)) else { return };
        let is_ours = |taint: &Taint| [CANDIDATE_TAINT, DELETION_TAINT].contains(&&*taint.key);
        if node.taints.iter().find(|taint| is_ours(taint)).map(|taint| (&*taint.key, taint.effect)) != wanted {
            let mut node = (**node).clone();
            node.taints.retain(|taint| !is_ours(taint));
            node.taints.extend(wanted.map(|(key, effect)| Taint::new(key, "", effect)));
            env.store.update(Object::Node(Arc::new(node)));
        }
    }
}

impl Surroundings<'_> {
    /// An eviction that a budget refuses is left for the drain's next step.
    pub(super) fn evict(&mut self, pod: Target) {
        if self.env.pod_budgets.refusal(&self.env.store, &pod).is_none() {
            let eviction = Write::Evict(pod);
            self.ledger.before_write(&self.env.store, &eviction);
            drop(self.env.store.perform(&eviction));
        }
    }
}

/// Moves the node's pods, and those that earlier moves put there, to nodes that stay. On failure nothing moves.
fn rehome(sandbox: &mut Sandbox<'_>, own: &Underused, doomed: &FxHashSet<HostId>) -> Result<(), Obstacle> {
    let mark = sandbox.mark();
    let mut pods: Vec<Candidate> = own.pods.iter().map(|pod| sandbox.candidate(pod)).collect();
    pods.extend_from_slice(sandbox.guests(own.host));
    pods.iter().for_each(|pod| sandbox.lift(pod));
    for pod in &pods {
        let others = sandbox.hosts().filter(|host| *host != own.host && !doomed.contains(host));
        let Some(host) = sandbox.first_fit(pod, others) else {
            sandbox.undo(mark);
            return Err(Obstacle { reason: "underused, but its pods fit on no other node".into(), until: None });
        };
        sandbox.place(pod, host);
    }
    Ok(())
}

impl Allowances {
    fn new(store: &Store) -> Self {
        let budgets = store.list(Kind::PodDisruptionBudget).into_iter().filter_map(|object| match object {
            Object::PodDisruptionBudget(budget) => Some((budget.clone(), budget.disruptions_allowed.unwrap_or(0))),
            _ => None,
        });
        Self(budgets.collect())
    }

    /// Charges the pods' evictions to their budgets, unless one of the pods may not be evicted.
    fn take(&mut self, pods: &[Arc<Pod>], now: Timestamp) -> Result<(), Obstacle> {
        pods.iter().try_for_each(|pod| self.check(pod, now))?;
        for (budget, left) in &mut self.0 {
            *left = left.saturating_sub(pods.iter().filter(|pod| budget.selects(pod)).count() as u32);
        }
        Ok(())
    }

    fn check(&self, pod: &Pod, now: Timestamp) -> Result<(), Obstacle> {
        let blocks = |what: &str, until| Err(Obstacle { reason: format!("pod {} {what}", pod.meta.key()), until });
        let budgets = || self.0.iter().filter(|(budget, _)| budget.selects(pod));
        let protected_until = later(pod.meta.created.unwrap_or(now), SYSTEM_POD_TIME);
        match pod.meta.annotations.get(SAFE_TO_EVICT) {
            _ if budgets().any(|(_, left)| *left == 0) => blocks("has no disruption budget left", None),
            Some("true") => Ok(()),
            Some("false") => blocks("is marked as not safe to evict", None),
            _ if !STANDARD_CONTROLLERS.iter().any(|kind| pod.meta.owner(kind).is_some()) => {
                blocks("has no controller", None)
            }
            _ if pod.shape.has_local_storage => blocks("uses local storage", None),
            _ if &*pod.meta.namespace == "kube-system" && budgets().next().is_none() && now < protected_until => {
                blocks("is a system pod without a disruption budget", Some(protected_until))
            }
            _ => Ok(()),
        }
    }
}
