//! A wave: pods that went pending at about the same time, and what each autoscaler buys for them.
//!
//! Within a wave, Tenon sees the cluster without the other's new nodes, and with those that it would have bought
//! itself. Whatever runs on the other's new nodes must have a place on Tenon's side too.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_model::{Name, NodeClaim, ObjectKey, Pod, Resources, Timestamp, keys};
use tenon_planner::{HostName, PlannedNode, Problem, Seat};

use super::{Bill, imagined_name};
use crate::cluster::Cluster;
use crate::offline::stand_in;

pub struct Wave {
    pub opened: Timestamp,
    /// Since when neither side has had anything left to do.
    pub quiet_since: Option<Timestamp>,
    /// How many pods Tenon has found a place for.
    pub placed: usize,
    pub tenon: Bill,
    members: BTreeMap<ObjectKey, Member>,
    stand_ins: BTreeMap<Name, Arc<NodeClaim>>,
    /// The claims that the other autoscaler has made since the wave opened.
    answers: BTreeMap<Name, Answer>,
}

pub struct Member {
    pub uid: Name,
    pub joined: Timestamp,
    pub place: Place,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Place {
    Unplanned,
    Refused,
    On(HostName),
}

struct Answer {
    claim: Arc<NodeClaim>,
    /// False while it may be a replacement, or for a CapacityBuffer.
    is_for_pods: bool,
}

impl Wave {
    pub fn new(opened: Timestamp) -> Self {
        let (members, stand_ins, answers) = Default::default();
        Self { opened, quiet_since: None, placed: 0, tenon: Bill::default(), members, stand_ins, answers }
    }

    /// A pod joins once, however long it waits.
    pub fn join(&mut self, pod: &Pod, place: Place, now: Timestamp) {
        if self.member(pod).is_none() {
            self.members.insert(pod.meta.key(), Member { uid: pod.meta.uid.clone(), joined: now, place });
        }
    }

    pub fn add_answer(&mut self, claim: &Arc<NodeClaim>, is_for_pods: bool) {
        self.answers.insert(claim.meta.name.clone(), Answer { claim: claim.clone(), is_for_pods });
    }

    /// What the other autoscaler bought for the pods, as last seen.
    pub fn purchases(&self) -> impl Iterator<Item = &Arc<NodeClaim>> {
        self.answers.values().filter(|answer| answer.is_for_pods).map(|answer| &answer.claim)
    }

    /// Takes in what has become of the other's claims, and the pods that have landed on them without ever waiting.
    pub fn catch_up(&mut self, cluster: &Cluster, now: Timestamp) {
        let mut answers = std::mem::take(&mut self.answers);
        answers.retain(|name, answer| {
            // A claim that went before it had a working node was a failed attempt.
            let Some(claim) = cluster.claim(name) else { return answer.claim.is_initialized() };
            answer.claim = claim.clone();
            let residents = || cluster.node_of(claim).into_iter().flat_map(|node| cluster.pods_on(&node.meta.name));
            answer.is_for_pods = answer.is_for_pods || self.mostly_fills(claim, residents());
            for pod in residents().filter(|pod| answer.is_for_pods && pod.is_active() && pod.is_reschedulable()) {
                self.join(pod, Place::Unplanned, now);
            }
            true
        });
        self.answers = answers;
    }

    /// The members that would need a place if the other autoscaler had bought nothing.
    pub fn in_need<'a>(&'a self, cluster: &'a Cluster) -> impl Iterator<Item = (&'a Arc<Pod>, &'a Member)> {
        let hidden = self.hidden_nodes(cluster);
        self.members.iter().filter_map(move |(key, member)| {
            let pod = cluster.pod(key).filter(|pod| pod.meta.uid == member.uid && pod.is_active())?;
            pod.node.as_ref().is_none_or(|node| hidden.contains(node)).then_some((pod, member))
        })
    }

    /// Puts what Tenon would have bought so far in the place of what the other did.
    pub fn rewrite(&self, problem: &mut Problem, cluster: &Cluster) {
        let (snapshot, hidden) = (&mut problem.cluster, self.hidden_nodes(cluster));
        snapshot.claims.retain(|claim| !self.answers.contains_key(&claim.meta.name));
        snapshot.nodes.retain(|node| !hidden.contains(&node.meta.name));
        snapshot.pods.retain(|pod| pod.node.as_ref().is_none_or(|node| !hidden.contains(node)));
        for (pod, member) in self.in_need(cluster) {
            let Place::On(host) = &member.place else { continue };
            match &host.claim {
                Some(claim) => problem.seats.push(Seat { pod: unbound(pod), claim: claim.clone() }),
                None => snapshot.pods.push(Arc::new(Pod { node: host.node.clone(), ..Pod::clone(pod) })),
            }
        }
        // A node whose pods have all gone might have gone too, so its room is not counted on.
        let in_use: BTreeSet<&Name> = problem.seats.iter().map(|seat| &seat.claim).collect();
        snapshot.claims.extend(in_use.into_iter().filter_map(|name| self.stand_ins.get(name).cloned()));
    }

    pub fn buy(&mut self, node: &PlannedNode) -> Name {
        self.tenon += Bill { nodes: 1, cost: node.offering.price };
        let name: Name = imagined_name(node, self.tenon.nodes);
        self.stand_ins.insert(name.clone(), Arc::new(stand_in(&name, node)));
        self.settle(&node.pods, &Place::On(HostName { node: None, claim: Some(name.clone()) }));
        name
    }

    pub fn settle(&mut self, pods: &[Arc<Pod>], place: &Place) {
        for pod in pods {
            if let Some(member) = self.members.get_mut(&pod.meta.key()).filter(|own| own.uid == pod.meta.uid) {
                member.place = place.clone();
                self.placed += usize::from(matches!(place, Place::On(_)));
            }
        }
    }

    pub fn has_placed(&self, pod: &Pod) -> bool {
        self.member(pod).is_some_and(|member| matches!(member.place, Place::On(_)))
    }

    pub fn has_placeable_pods(&self) -> bool {
        self.members.values().any(|member| member.place != Place::Refused)
    }

    fn member(&self, pod: &Pod) -> Option<&Member> {
        self.members.get(&pod.meta.key()).filter(|member| member.uid == pod.meta.uid)
    }

    fn hidden_nodes<'a>(&self, cluster: &'a Cluster) -> BTreeSet<&'a Name> {
        let nodes = self.answers.keys().filter_map(|name| cluster.node_of(cluster.claim(name)?));
        nodes.map(|node| &node.meta.name).collect()
    }

    /// Whether pods that had to wait make up most of what the claim was sized for.
    fn mostly_fills<'a>(&self, claim: &NodeClaim, residents: impl Iterator<Item = &'a Arc<Pod>>) -> bool {
        let (mut sized_for, mut waited) = (claim.requests.clone(), Resources::default());
        for pod in residents {
            if pod.is_daemon() {
                sized_for -= &pod.shape.requests;
            } else if self.member(pod).is_some() {
                waited += &pod.shape.requests;
            }
        }
        let measure = if sized_for.get(keys::CPU) > 0 { keys::CPU } else { keys::PODS };
        waited.get(measure) > sized_for.get(measure).max(0) / 2
    }
}

pub fn unbound(pod: &Arc<Pod>) -> Arc<Pod> {
    if pod.node.is_none() { pod.clone() } else { Arc::new(Pod { node: None, ..Pod::clone(pod) }) }
}
