//! A model of kube-scheduler 1.34 with its default profile, less preemption and image locality.
//!
//! It shares no fit logic with the planner, which makes it the planner's independent checker.

mod census;
mod hosts;
pub(crate) mod matching;
mod profile;
mod score;
mod storage;
mod topology;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use rustc_hash::{FxHashMap, FxHashSet};
use tenon_model::{Name, Node, Object, ObjectKey, Pod, PodShape};

pub(crate) use census::TallyId;
use census::{Census, CohortId, Count};
pub(crate) use hosts::HostId;
use hosts::{Host, Hosts, Welcome};
use profile::{Profile, Resolver};
pub(crate) use storage::{Storage, claims_of};

/// Why kube-scheduler would not put a pod on a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Misfit {
    NoSuchNode,
    Gated,
    Taint,
    NodeAffinity,
    Resources,
    HostPort,
    UnusableVolume,
    VolumeTopology,
    AttachLimit,
    Spread,
    Affinity,
    AntiAffinity,
    OthersAntiAffinity,
}

impl Misfit {
    /// Whether a change on another node could cure it.
    pub(crate) fn is_topological(self) -> bool {
        matches!(self, Self::Spread | Self::Affinity | Self::AntiAffinity | Self::OthersAntiAffinity)
    }
}

impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoSuchNode => "there is no such node",
            Self::Gated => "the pod has scheduling gates or resource claims",
            Self::Taint => "the node has a taint that the pod does not tolerate",
            Self::NodeAffinity => "the node does not match the pod's selector or affinity",
            Self::Resources => "the node has too little room",
            Self::HostPort => "a host port is taken",
            Self::UnusableVolume => "a volume claim is missing or cannot be bound",
            Self::VolumeTopology => "a volume cannot be reached from the node",
            Self::AttachLimit => "the node cannot attach more volumes",
            Self::Spread => "a topology spread constraint forbids it",
            Self::Affinity => "the pod's affinity is not met",
            Self::AntiAffinity => "the pod's anti-affinity forbids it",
            Self::OthersAntiAffinity => "another pod's anti-affinity forbids it",
        })
    }
}

pub(crate) type ProfileId = usize;

/// A pod with its rules resolved.
#[derive(Clone)]
pub(crate) struct Candidate {
    pub pod: Arc<Pod>,
    /// Pods with one profile differ only in their volumes and reservations.
    pub profile: ProfileId,
    /// The one node that a DaemonSet's pod is for.
    pin: Option<Name>,
}

impl Candidate {
    /// Whether its profile alone decides where it fits.
    pub fn is_typical(&self) -> bool {
        self.pin.is_none() && self.pod.volume_claims.is_empty() && self.pod.reserved_for.is_empty()
    }
}

#[derive(Default)]
pub(crate) struct Scheduler {
    hosts: Hosts,
    census: Census,
    storage: Storage,
    profiles: Vec<Profile>,
    profile_ids: FxHashMap<(CohortId, Option<TallyId>, Arc<PodShape>), ProfileId>,
    bound: FxHashMap<ObjectKey, (Candidate, HostId)>,
    residents: FxHashMap<HostId, FxHashSet<ObjectKey>>,
    /// Where the next search for feasible nodes starts.
    cursor: HostId,
}

/// One pod's view of the cluster.
struct Attempt<'a> {
    pod: &'a Pod,
    pin: Option<HostId>,
    profile: &'a Profile,
    welcomes: &'a [Welcome],
    hosts: &'a Hosts,
    census: &'a Census,
    storage: &'a Storage,
}

impl Scheduler {
    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    pub fn host(&self, node: &str) -> Option<HostId> {
        self.hosts.find(node)
    }

    /// Not all of them are in use.
    pub fn host_ids(&self) -> Range<HostId> {
        0..self.hosts.slot_count()
    }

    pub fn name_of(&self, host: HostId) -> Option<&Name> {
        self.hosts.get(host).map(|host| &host.name)
    }

    pub fn set_node(&mut self, node: &Node) -> HostId {
        self.hosts.set(node)
    }

    pub fn remove_node(&mut self, host: HostId) {
        for pod in self.residents.remove(&host).unwrap_or_default() {
            self.release(&pod);
        }
        self.hosts.remove(host);
    }

    /// Takes in the new state, or the deletion, of a Namespace or an object that concerns volumes.
    pub fn update(&mut self, object: &Object, exists: bool) {
        match object {
            Object::Namespace(namespace) => self.census.set_namespace(&namespace.meta.name, &namespace.meta.labels),
            _ => self.storage.update(object, exists),
        }
    }

    pub fn candidate(&mut self, pod: &Arc<Pod>) -> Candidate {
        let (cohort, family) = (self.census.cohort_of(pod), self.census.family_of(pod));
        // Without their pins, a DaemonSet's pods share one profile.
        let pin = matching::pinned_node(pod).cloned();
        let shape = match pin {
            Some(_) => Arc::new(PodShape { node_affinity: Vec::new(), ..(*pod.shape).clone() }),
            None => pod.shape.clone(),
        };
        let profile = *self.profile_ids.entry((cohort, family, shape.clone())).or_insert_with(|| {
            let resolver =
                Resolver { namespace: &pod.meta.namespace, hosts: &mut self.hosts, census: &mut self.census };
            self.profiles.push(resolver.profile(shape, cohort, family));
            self.profiles.len() - 1
        });
        Candidate { pod: pod.clone(), profile, pin }
    }

    pub fn unpinned_shape(&self, candidate: &Candidate) -> &Arc<PodShape> {
        &self.profiles[candidate.profile].shape
    }

    /// Counts the pod on the host, whether it fits or not, in place of any pod of that name.
    pub fn bind(&mut self, candidate: &Candidate, host: HostId) {
        let key = candidate.pod.meta.key();
        self.release(&key);
        self.charge(candidate, host, 1);
        self.residents.entry(host).or_default().insert(key.clone());
        self.bound.insert(key, (candidate.clone(), host));
    }

    /// Returns the host that the pod was on.
    pub fn release(&mut self, pod: &ObjectKey) -> Option<HostId> {
        let (candidate, host) = self.bound.remove(pod)?;
        self.residents.entry(host).or_default().remove(pod);
        self.charge(&candidate, host, -1);
        Some(host)
    }

    /// Gives the pod's unbound claims volumes that the host can reach, and returns the objects that changed.
    pub fn provision_volumes(&mut self, pod: &Pod, host: HostId) -> Vec<Object> {
        let Some(host) = self.hosts.get(host) else { return Vec::new() };
        let provisioned = claims_of(pod).filter_map(|claim| self.storage.provision(&claim, &host.labels));
        let objects: Vec<Object> = provisioned.flatten().collect();
        objects.iter().for_each(|object| self.storage.update(object, true));
        objects
    }

    /// The filters that look at this node alone.
    pub fn check_node(&mut self, candidate: &Candidate, host: HostId) -> Result<(), Misfit> {
        self.attempt(candidate).check_node(host)
    }

    /// The first of these hosts that passes every filter.
    pub fn first_fit(&mut self, candidate: &Candidate, hosts: impl Iterator<Item = HostId>) -> Option<HostId> {
        let (attempt, mut openings) = (self.attempt(candidate), None);
        let mut hosts = hosts.filter(|host| attempt.check_node(*host).is_ok());
        hosts.find(|host| attempt.check_openings(openings.get_or_insert_with(|| attempt.openings()), *host).is_ok())
    }

    /// The best node, by lot among equals. The error is a topological misfit if any node had only that.
    pub fn select(&mut self, candidate: &Candidate, random: &mut Rng) -> Result<HostId, Misfit> {
        let (cursor, slots, wanted) = (self.cursor, self.hosts.slot_count(), nodes_to_score(self.hosts.count()));
        let attempt = self.attempt(candidate);
        let (mut feasible, mut openings, mut misfit, mut last) = (Vec::new(), None, Misfit::NoSuchNode, cursor);
        let order = match attempt.pin {
            Some(host) => (host..host.saturating_add(1)).chain(0..0),
            None => (cursor..slots).chain(0..cursor),
        };
        for host in order.filter(|host| attempt.check_node(*host).is_ok()) {
            match attempt.check_openings(openings.get_or_insert_with(|| attempt.openings()), host) {
                Ok(()) => feasible.push(host),
                Err(own) => misfit = own,
            }
            if feasible.len() == wanted {
                last = host + 1;
                break;
            }
        }
        let scores = attempt.scores(&feasible);
        let top = scores.iter().max().ok_or(misfit)?;
        let best: Vec<HostId> =
            feasible.iter().zip(&scores).filter(|(_, own)| *own == top).map(|(id, _)| *id).collect();
        self.cursor = last;
        Ok(best[random.u32(..best.len() as u32) as usize])
    }

    /// The filters that look at pods on other nodes too. Anti-affinity is reported before the others.
    pub fn check_topology(&mut self, candidate: &Candidate, host: HostId) -> Result<(), Misfit> {
        let attempt = self.attempt(candidate);
        attempt.check_openings(&attempt.openings(), host)
    }

    /// The tallies that the pod's required spread and affinity read.
    pub fn tallies_read_by(&self, candidate: &Candidate) -> Vec<TallyId> {
        let profile = &self.profiles[candidate.profile];
        let spread = profile.required_spread.iter().map(|spread| &spread.term);
        spread.chain(&profile.affinity).map(|term| term.tally).collect()
    }

    pub fn tallies_counting(&self, candidate: &Candidate) -> &[TallyId] {
        self.census.tallies_of(self.profiles[candidate.profile].cohort)
    }

    fn attempt<'a>(&'a mut self, candidate: &'a Candidate) -> Attempt<'a> {
        let profile = &self.profiles[candidate.profile];
        self.hosts.refresh(profile.rules);
        let Self { hosts, census, storage, .. } = &*self;
        let pin = candidate.pin.as_ref().map(|node| hosts.find(node).unwrap_or(HostId::MAX));
        Attempt { pod: &candidate.pod, pin, profile, welcomes: hosts.welcomes(profile.rules), hosts, census, storage }
    }

    fn charge(&mut self, Candidate { pod, profile, .. }: &Candidate, host: HostId, sign: i64) {
        let profile = &self.profiles[*profile];
        self.hosts.charge(host, &profile.demand, &profile.shape.host_ports, sign);
        self.storage.mount(pod, host, sign);
        let change = Count { all: sign, live: if pod.meta.is_deleting() { 0 } else { sign } };
        self.census.count(profile.cohort, profile.family, host, change);
        profile.influences.iter().for_each(|influence| self.census.hold(*influence, host, sign));
    }
}

impl Attempt<'_> {
    fn check_node(&self, id: HostId) -> Result<(), Misfit> {
        let (host, shape) = (self.hosts.get(id).ok_or(Misfit::NoSuchNode)?, &self.profile.shape);
        let is_taken = |port| host.ports.iter().any(|taken| matching::ports_clash(port, taken));
        if shape.has_scheduling_gates || shape.has_resource_claims {
            Err(Misfit::Gated)
        } else if !self.welcomes[id].selected || self.pin.is_some_and(|pin| pin != id) {
            Err(Misfit::NodeAffinity)
        } else if !self.tolerates(id, host) {
            Err(Misfit::Taint)
        } else if !host.has_room_for(&self.profile.demand) {
            Err(Misfit::Resources)
        } else if shape.host_ports.iter().any(is_taken) {
            Err(Misfit::HostPort)
        } else if self.pod.volume_claims.is_empty() {
            Ok(())
        } else {
            self.storage.check(self.pod, id, host)
        }
    }

    fn tolerates(&self, id: HostId, host: &Host) -> bool {
        let invited = || host.reservation.as_ref().is_some_and(|taint| self.pod.reserved_for.contains(&taint.value));
        self.welcomes[id].tolerated && (self.welcomes[id].unreserved || invited())
    }
}

/// In a large cluster kube-scheduler stops looking once it has found this many feasible nodes.
fn nodes_to_score(nodes: usize) -> usize {
    let percent = 50usize.saturating_sub(nodes / 125).max(5);
    (nodes * percent / 100).max(100)
}
