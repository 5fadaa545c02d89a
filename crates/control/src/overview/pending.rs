//! The pods that kube-scheduler has given up on, with replicas grouped.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use tenon_model::{Name, Pod, Timestamp};
use tenon_planner::{Cause, Reason};

use super::{Fullness, Listed, Selection, clipped};
use crate::Control;
use crate::placement::{Demand, Host};

/// Why a pod is not running yet. The first three pass by themselves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WaitReason {
    Planning,
    NodeStarting,
    Binding,
    NoPool,
    Taint,
    Requirements,
    TooLarge,
    Topology,
    Volume,
    Limit,
    NoCapacity,
    Unsupported,
}

impl WaitReason {
    pub const ALL: [Self; 12] = [
        Self::Planning,
        Self::NodeStarting,
        Self::Binding,
        Self::NoPool,
        Self::Taint,
        Self::Requirements,
        Self::TooLarge,
        Self::Topology,
        Self::Volume,
        Self::Limit,
        Self::NoCapacity,
        Self::Unsupported,
    ];

    /// As it is serialized.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Planning => "planning",
            Self::NodeStarting => "node_starting",
            Self::Binding => "binding",
            Self::NoPool => "no_pool",
            Self::Taint => "taint",
            Self::Requirements => "requirements",
            Self::TooLarge => "too_large",
            Self::Topology => "topology",
            Self::Volume => "volume",
            Self::Limit => "limit",
            Self::NoCapacity => "no_capacity",
            Self::Unsupported => "unsupported",
        }
    }

    /// Whether the last plan had no node for the pod.
    pub fn is_stuck(self) -> bool {
        !matches!(self, Self::Planning | Self::NodeStarting | Self::Binding)
    }

    /// Goes by the pool that came closest.
    pub(crate) fn of(reason: &Reason) -> Self {
        let closest = match reason {
            Reason::NoPools => None,
            Reason::Pools(causes) => causes.first(),
            Reason::Volume { .. } => return Self::Volume,
            _ => return Self::Unsupported,
        };
        match closest.map(|own| &own.cause) {
            None | Some(Cause::Static { .. } | Cause::NoOfferings { .. }) => Self::NoPool,
            Some(Cause::Taint(_)) => Self::Taint,
            Some(Cause::Size { .. } | Cause::DaemonsTooLarge { .. }) => Self::TooLarge,
            Some(Cause::Attachments { .. }) => Self::Volume,
            Some(Cause::Limit { .. }) => Self::Limit,
            Some(Cause::Unavailable { .. } | Cause::Reservation { .. }) => Self::NoCapacity,
            Some(
                Cause::DaemonPort { .. }
                | Cause::DaemonAntiAffinity { .. }
                | Cause::AntiAffinity { .. }
                | Cause::Affinity { .. }
                | Cause::NoRoomBeside
                | Cause::Spread { .. }
                | Cause::Unbalances,
            ) => Self::Topology,
            Some(_) => Self::Requirements,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Waiting {
    pub reason: WaitReason,
    pub pods: usize,
}

/// Pods of one owner and size that wait for the same reason.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PendingGroup {
    pub namespace: Name,
    /// Such as `Deployment/web`.
    pub owner: Option<String>,
    /// The first by name.
    pub pod: Name,
    pub pods: usize,
    /// What each requests: millicores, bytes and devices.
    pub cpu: i64,
    pub memory: i64,
    pub gpus: i64,
    /// When the oldest was created.
    pub since: Option<Timestamp>,
    pub reason: WaitReason,
    pub message: String,
}

struct Group<'a> {
    first: &'a Demand,
    reason: WaitReason,
    pods: usize,
    since: Option<Timestamp>,
}

#[derive(Default)]
pub(super) struct Queue<'a> {
    groups: Vec<Group<'a>>,
    is_shadow: bool,
    /// What the pods that have a seat on each host request.
    pub promised: FxHashMap<&'a Host, Fullness>,
}

impl Control {
    /// How many pods wait for each reason that holds for any. Cheaper than a whole overview.
    pub fn pods_waiting(&self) -> Vec<Waiting> {
        self.queue().by_reason()
    }

    pub(super) fn queue(&self) -> Queue<'_> {
        let mut queue = Queue { is_shadow: self.settings.shadow, ..Queue::default() };
        let (mut places, mut readiness) = (FxHashMap::default(), FxHashMap::default());
        for demand in self.seating.waiting() {
            let Pod { meta, shape, .. } = &*demand.pod;
            let reason = match &demand.seat {
                Some(seat) => {
                    queue.promised.entry(&seat.host).or_default().request(&shape.requests);
                    let is_ready = || self.node_behind(&seat.host).is_some_and(|node| node.is_ready());
                    match *readiness.entry(&seat.host).or_insert_with(is_ready) {
                        true => WaitReason::Binding,
                        false => WaitReason::NodeStarting,
                    }
                }
                None if demand.refusal.is_some() => demand.obstacle,
                None if self.is_placed_in_shadow(&demand.pod) => WaitReason::NodeStarting,
                None => WaitReason::Planning,
            };
            let owner = meta.owners.iter().find(|owner| owner.controller).map(|owner| &owner.uid);
            let key = (&meta.namespace, owner, &shape.requests, reason, &demand.refusal);
            let place = *places.entry(key).or_insert_with(|| {
                queue.groups.push(Group { first: demand, reason, pods: 0, since: None });
                queue.groups.len() - 1
            });
            let group = &mut queue.groups[place];
            group.pods += 1;
            group.since = group.since.into_iter().chain(meta.created).min();
        }
        queue
    }
}

impl Queue<'_> {
    pub fn by_reason(&self) -> Vec<Waiting> {
        let mut counts = WaitReason::ALL.map(|reason| Waiting { reason, pods: 0 });
        self.groups.iter().for_each(|group| counts[group.reason as usize].pods += group.pods);
        counts.into_iter().filter(|own| own.pods > 0).collect()
    }

    pub fn list(&self, selection: &Selection) -> Listed<PendingGroup> {
        let is_selected = |group: &&Group| {
            let meta = &group.first.pod.meta;
            let owners = meta.owners.iter().map(|owner| &*owner.name);
            selection.admits([&*meta.namespace, &*meta.name, group.reason.as_str()].into_iter().chain(owners))
        };
        let mut groups: Vec<&Group> = self.groups.iter().filter(is_selected).collect();
        groups.sort_by_key(|group| Reverse((group.reason.is_stuck(), group.pods)));
        Listed::first_of(groups, |group| group.describe(self.is_shadow))
    }
}

impl Group<'_> {
    fn describe(&self, is_shadow: bool) -> PendingGroup {
        let Pod { meta, shape, .. } = &*self.first.pod;
        let message = match (&self.first.refusal, self.reason) {
            (Some(refusal), _) => refusal,
            (None, WaitReason::NodeStarting) if is_shadow => {
                "Tenon would have a node for it; the other autoscaler acts"
            }
            (None, WaitReason::NodeStarting) => "has room on a node that is starting",
            (None, WaitReason::Binding) => "has room on a node that is Ready, and waits for kube-scheduler",
            (None, _) => "waits for the next plan",
        };
        PendingGroup {
            namespace: meta.namespace.clone(),
            owner: owner_of(&self.first.pod),
            pod: meta.name.clone(),
            pods: self.pods,
            cpu: shape.requests.cpu(),
            memory: shape.requests.memory(),
            gpus: shape.requests.gpus(),
            since: self.since,
            reason: self.reason,
            message: clipped(message),
        }
    }
}

/// People know a ReplicaSet by the name of its Deployment, which is its own less the template's hash.
fn owner_of(pod: &Pod) -> Option<String> {
    let owner = pod.meta.owners.iter().find(|owner| owner.controller)?;
    let hash = pod.meta.labels.get("pod-template-hash").filter(|_| &*owner.kind == "ReplicaSet");
    Some(clipped(&match hash.and_then(|hash| owner.name.strip_suffix(hash)?.strip_suffix('-')) {
        Some(deployment) => format!("Deployment/{deployment}"),
        None => format!("{}/{}", owner.kind, owner.name),
    }))
}
