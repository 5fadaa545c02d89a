//! What keeps a node from being disrupted, and the part that its pods play in that.

use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{Labels, Name, ObjectKey, Pod, PodDisruptionBudget, Timestamp};

use super::Reason;
use super::budget::Limit;
use crate::cluster::Cluster;
use crate::lifecycle::{DO_NOT_DISRUPT, disrupted_taint, is_protected, protection_end};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Blocker {
    NoPool,
    Uninitialized,
    Leaving,
    /// Until [`Timestamp::MAX`] while pods have seats there.
    Nominated(Timestamp),
    RolledBack(Timestamp),
    NodeAnnotation,
    ProtectedPod {
        pod: ObjectKey,
        until: Timestamp,
    },
    PodBudget {
        pod: ObjectKey,
        budget: Name,
    },
    SeveralPodBudgets {
        pod: ObjectKey,
        budgets: Vec<Name>,
    },
    Rollout(ObjectKey),
    NotDrifted,
    NotEmpty,
    StaticPool,
    NeverConsolidated,
    Settling(Timestamp),
    OnlyWhenEmpty,
    BadTuning(String),
    Paused(Timestamp),
    Budget {
        reason: Reason,
        limit: Limit,
        consuming: u32,
    },
    NoHeadroom,
}

impl Blocker {
    /// When it ends by itself.
    pub fn until(&self) -> Option<Timestamp> {
        let until = match self {
            Self::Nominated(until) | Self::RolledBack(until) | Self::Settling(until) | Self::Paused(until) => *until,
            Self::ProtectedPod { until, .. } => *until,
            Self::Budget { limit, .. } => limit.until?,
            _ => return None,
        };
        (until != Timestamp::MAX).then_some(until)
    }

    /// Whether it is likely to pass soon, and until then is enforced by the Eviction API itself.
    pub fn is_momentary(&self) -> bool {
        matches!(self, Self::PodBudget { .. })
    }

    /// Whether it is worth an event. The others pass quickly, or follow plainly from the pool's settings.
    pub fn is_notable(&self) -> bool {
        matches!(
            self,
            Self::NodeAnnotation
                | Self::ProtectedPod { .. }
                | Self::PodBudget { .. }
                | Self::SeveralPodBudgets { .. }
                | Self::Rollout(_)
                | Self::NoHeadroom
        )
    }
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoPool => write!(f, "it belongs to no NodePool that Tenon manages"),
            Self::Uninitialized => write!(f, "it is not initialized yet"),
            Self::Leaving => write!(f, "it is already being removed"),
            Self::Nominated(_) => write!(f, "it has been chosen for pods that need a node"),
            Self::RolledBack(_) => write!(f, "it is left alone after an attempt to remove it failed"),
            Self::NodeAnnotation => write!(f, "it has the annotation {DO_NOT_DISRUPT}"),
            Self::ProtectedPod { pod, .. } => write!(f, "pod {pod} has the annotation {DO_NOT_DISRUPT}"),
            Self::PodBudget { pod, budget } => {
                write!(f, "PodDisruptionBudget {budget} allows no eviction of pod {pod}")
            }
            Self::SeveralPodBudgets { pod, budgets } => {
                let budgets = budgets.join(", ");
                write!(f, "pod {pod} matches several PodDisruptionBudgets ({budgets}), so Kubernetes will not evict it")
            }
            Self::Rollout(pod) => write!(
                f,
                "the rollout that is to move pod {pod} has not finished; see to its Deployment, or delete the pod"
            ),
            Self::NotDrifted => write!(f, "it is no longer drifted"),
            Self::NotEmpty => write!(f, "a pod has arrived"),
            Self::StaticPool => write!(f, "its NodePool keeps a fixed number of replicas"),
            Self::NeverConsolidated => write!(f, "its NodePool has consolidateAfter: Never"),
            Self::Settling(_) => write!(f, "its pods have changed within its NodePool's consolidateAfter"),
            Self::OnlyWhenEmpty => write!(f, "it runs pods, and its NodePool has consolidationPolicy: WhenEmpty"),
            Self::BadTuning(why) => write!(f, "its NodePool's {why}"),
            Self::Paused(_) => write!(f, "its NodePool's last move left pods that needed a new node"),
            Self::Budget { reason, limit: Limit { nodes: 0, source, .. }, .. } => {
                write!(f, "the NodePool's disruption budget ({source}) lets no node go as {reason}")
            }
            Self::Budget { limit: Limit { nodes, source, .. }, consuming, .. } => write!(
                f,
                "the NodePool's disruption budget ({source}) allows {nodes} at a time, with {consuming} leaving or not Ready"
            ),
            Self::NoHeadroom => write!(f, "its NodePool's limits.nodes leaves no room for a replacement"),
        }?;
        self.until().map_or(Ok(()), |until| write!(f, ", until {until:.0}"))
    }
}

/// The pods that a drain would put to the Eviction API.
fn is_evictable(pod: &Pod) -> bool {
    pod.is_active() && !pod.is_mirror() && !pod.shape.tolerates(&disrupted_taint())
}

fn budgets_of<'a>(cluster: &'a Cluster, pod: &Pod) -> Vec<&'a Arc<PodDisruptionBudget>> {
    cluster.in_namespace::<PodDisruptionBudget>(&pod.meta.namespace).filter(|budget| budget.selects(pod)).collect()
}

fn lets_unhealthy_go(budget: &PodDisruptionBudget, pod: &Pod) -> bool {
    budget.always_allows_unhealthy && pod.status.ready == Some(false)
}

/// Whether no drain can evict the pod as things stand, so that no room is to be bought for it.
pub fn is_pinned(cluster: &Cluster, pod: &Pod, now: Timestamp) -> bool {
    is_protected(pod, now)
        || is_evictable(pod)
            && match budgets_of(cluster, pod)[..] {
                [] => false,
                [budget] => budget.never_allows() && !lets_unhealthy_go(budget, pod),
                _ => true,
            }
}

pub fn annotation_blocker(pod: &Pod, now: Timestamp) -> Option<Blocker> {
    let until = protection_end(pod).ok()?.filter(|end| now < *end)?;
    Some(Blocker::ProtectedPod { pod: pod.meta.key(), until })
}

/// Each budget that selects a pod, and whether it allows an eviction now.
type Matches<'a> = Rc<[(&'a Arc<PodDisruptionBudget>, bool)]>;

/// Matches pods to PodDisruptionBudgets, once for all replicas.
pub struct PodBudgets<'a> {
    cluster: &'a Cluster,
    known: RefCell<FxHashMap<(&'a str, &'a Labels), Matches<'a>>>,
}

impl<'a> PodBudgets<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, known: RefCell::default() }
    }

    pub fn blocker(&self, pod: &'a Pod) -> Option<Blocker> {
        self.cluster.in_namespace::<PodDisruptionBudget>(&pod.meta.namespace).next().filter(|_| is_evictable(pod))?;
        let find = || budgets_of(self.cluster, pod).into_iter().map(|budget| (budget, self.allows(budget))).collect();
        let matches =
            self.known.borrow_mut().entry((&pod.meta.namespace, &pod.meta.labels)).or_insert_with(find).clone();
        match *matches {
            [] | [(_, true)] => None,
            [(budget, false)] if lets_unhealthy_go(budget, pod) => None,
            [(budget, false)] => Some(Blocker::PodBudget { pod: pod.meta.key(), budget: budget.meta.name.clone() }),
            _ => {
                let budgets = matches.iter().map(|(budget, _)| budget.meta.name.clone()).collect();
                Some(Blocker::SeveralPodBudgets { pod: pod.meta.key(), budgets })
            }
        }
    }

    /// A budget without a status is worked out from the pods.
    fn allows(&self, budget: &PodDisruptionBudget) -> bool {
        let from_pods = || {
            let pods = self.cluster.in_namespace::<Pod>(&budget.meta.namespace);
            let selected: Vec<_> = pods.filter(|pod| pod.is_active() && budget.selects(pod)).collect();
            let healthy = selected.iter().filter(|pod| pod.node.is_some() && pod.status.ready != Some(false));
            budget.allows(healthy.count() as u32, selected.len() as u32)
        };
        budget.disruptions_allowed.unwrap_or_else(from_pods) > 0
    }
}
