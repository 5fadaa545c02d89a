//! Which pods need room, and where each has been promised some.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;
use tenon_model::{Name, ObjectKey, Pod, Timestamp};

use crate::agenda::Task;
use crate::overview::WaitReason;

/// A machine with seats: one of the provider's claims, or any other node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Host {
    Claim(Name),
    Node(Name),
}

impl Host {
    pub fn task(&self) -> Task {
        match self {
            Self::Claim(name) => Task::Claim(name.clone()),
            Self::Node(name) => Task::Node(name.clone()),
        }
    }
}

/// Pods of one class are interchangeable to the scheduler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Class(u64);

impl Class {
    pub fn of(pod: &Pod) -> Self {
        Self(FxBuildHasher.hash_one((&pod.meta.namespace, &pod.meta.labels, &pod.shape, &pod.volume_claims)))
    }
}

/// A pod that needs room: it is pending, its node is leaving, or it stands for a CapacityBuffer.
pub struct Demand {
    pub pod: Arc<Pod>,
    pub class: Class,
    pub seat: Option<Seat>,
    /// Why the last plan had no room for it.
    pub refusal: Option<Name>,
    /// The kind of the refusal, while there is one.
    pub obstacle: WaitReason,
}

impl Demand {
    /// Whether kube-scheduler is trying to bind it.
    pub fn is_waiting(&self) -> bool {
        self.pod.is_provisionable()
    }

    /// Whether it stands for a CapacityBuffer. No real pod has a colon in its name.
    pub fn is_buffer(&self) -> bool {
        self.pod.meta.name.contains(':')
    }
}

pub struct Seat {
    pub host: Host,
    pub since: Timestamp,
}

/// One host's seats.
#[derive(Default)]
pub struct Bench {
    pods: BTreeSet<ObjectKey>,
    /// Seats whose pods went away.
    pub vacant: Vec<Class>,
    /// The host may have less room than its seats assume.
    pub crowded: bool,
    /// When the host began to take any pod.
    pub open_since: Option<Timestamp>,
}

#[derive(Default)]
pub struct Seating {
    demands: BTreeMap<ObjectKey, Demand>,
    unseated: BTreeSet<ObjectKey>,
    benches: BTreeMap<Host, Bench>,
    seated_by_class: BTreeMap<Class, BTreeSet<ObjectKey>>,
    /// When a pod with a seat was last bound.
    pub last_bound: Option<Timestamp>,
}

impl Seating {
    pub fn get(&self, key: &ObjectKey) -> Option<&Demand> {
        self.demands.get(key)
    }

    pub fn host_of(&self, key: &ObjectKey) -> Option<&Host> {
        Some(&self.demands.get(key)?.seat.as_ref()?.host)
    }

    /// Adds a pod, or takes its latest version. Returns whether it is new.
    pub fn put(&mut self, pod: &Arc<Pod>) -> bool {
        let key = pod.meta.key();
        if let Some(demand) = self.demands.get_mut(&key) {
            demand.pod = pod.clone();
            return false;
        }
        self.unseated.insert(key.clone());
        let (class, obstacle) = (Class::of(pod), WaitReason::Planning);
        self.demands.insert(key, Demand { pod: pod.clone(), class, seat: None, refusal: None, obstacle });
        true
    }

    /// Forgets a pod, and returns the host where it had a seat.
    pub fn remove(&mut self, key: &ObjectKey) -> Option<Host> {
        let host = self.unseat(key);
        self.demands.remove(key)?;
        self.unseated.remove(key);
        host
    }

    /// Like [`Seating::remove`], but keeps the seat for another pod of the same class.
    pub fn vacate(&mut self, key: &ObjectKey) -> Option<Host> {
        let class = self.demands.get(key)?.class;
        let host = self.remove(key)?;
        self.benches.get_mut(&host)?.vacant.push(class);
        Some(host)
    }

    pub fn seat(&mut self, key: &ObjectKey, host: &Host, now: Timestamp) {
        self.unseat(key);
        let Some(demand) = self.demands.get_mut(key) else { return };
        demand.seat = Some(Seat { host: host.clone(), since: now });
        demand.refusal = None;
        self.unseated.remove(key);
        self.seated_by_class.entry(demand.class).or_default().insert(key.clone());
        self.benches.entry(host.clone()).or_default().pods.insert(key.clone());
    }

    pub fn unseat(&mut self, key: &ObjectKey) -> Option<Host> {
        let demand = self.demands.get_mut(key)?;
        let host = demand.seat.take()?.host;
        self.unseated.insert(key.clone());
        self.benches.get_mut(&host)?.pods.remove(key);
        let peers = self.seated_by_class.get_mut(&demand.class)?;
        if peers.remove(key) && peers.is_empty() {
            self.seated_by_class.remove(&demand.class);
        }
        Some(host)
    }

    /// Unseats all of a host's pods and forgets it. Returns whether it had any.
    pub fn clear(&mut self, host: &Host) -> bool {
        let pods = self.benches.get(host).map(|bench| bench.pods.clone()).unwrap_or_default();
        pods.iter().for_each(|key| drop(self.unseat(key)));
        self.benches.remove(host);
        !pods.is_empty()
    }

    /// Records why a pod has no seat. Returns whether that is news.
    pub fn refuse(&mut self, key: &ObjectKey, reason: &Name, obstacle: WaitReason) -> bool {
        let Some(demand) = self.demands.get_mut(key) else { return false };
        demand.obstacle = obstacle;
        demand.refusal.replace(reason.clone()).as_ref() != Some(reason)
    }

    pub fn relent(&mut self, key: &ObjectKey) {
        self.demands.get_mut(key).into_iter().for_each(|demand| demand.refusal = None);
    }

    /// Pairs vacant seats with unseated pods of their class.
    pub fn take_vacancies(&mut self) -> Vec<(ObjectKey, Host)> {
        let mut pods: BTreeMap<Class, Vec<&ObjectKey>> = BTreeMap::new();
        for (key, demand) in self.unseated.iter().filter_map(|key| self.demands.get_key_value(key)) {
            pods.entry(demand.class).or_default().push(key);
        }
        let mut pairs = Vec::new();
        for (host, bench) in &mut self.benches {
            bench.vacant.retain(|class| {
                let heir = pods.get_mut(class).and_then(Vec::pop);
                pairs.extend(heir.map(|key| (key.clone(), host.clone())));
                heir.is_none()
            });
        }
        pairs
    }

    /// Uses up one of the host's vacant seats of this class, if it has any.
    pub fn take_vacancy(&mut self, host: &Host, class: Class) -> bool {
        let Some(bench) = self.benches.get_mut(host) else { return false };
        bench.vacant.iter().position(|own| *own == class).map(|index| bench.vacant.swap_remove(index)).is_some()
    }

    pub fn has_vacancy(&self, host: &Host, wanted: impl Fn(&Class) -> bool) -> bool {
        self.benches.get(host).is_some_and(|bench| bench.vacant.iter().any(wanted))
    }

    pub fn bench_mut(&mut self, host: &Host) -> Option<&mut Bench> {
        self.benches.get_mut(host)
    }

    /// The pods that kube-scheduler is trying to bind, with a seat or without.
    pub fn waiting(&self) -> impl Iterator<Item = &Demand> {
        self.demands.values().filter(|demand| demand.is_waiting() && !demand.is_buffer())
    }

    pub fn unseated(&self) -> impl Iterator<Item = &Demand> {
        self.look_up(Some(&self.unseated))
    }

    pub fn seated(&self) -> impl Iterator<Item = (&Demand, &Host)> {
        self.demands.values().filter_map(|demand| Some((demand, &demand.seat.as_ref()?.host)))
    }

    pub fn seated_on<'a>(&'a self, host: &Host) -> impl Iterator<Item = &'a Demand> + use<'a> {
        self.look_up(self.benches.get(host).map(|bench| &bench.pods))
    }

    pub fn seated_of(&self, class: Class) -> impl Iterator<Item = &Demand> {
        self.look_up(self.seated_by_class.get(&class))
    }

    /// One seated pod of each class that kube-scheduler is trying to bind.
    pub fn waiting_classes(&self) -> impl Iterator<Item = &Demand> {
        self.seated_by_class.keys().filter_map(|class| self.seated_of(*class).find(|demand| demand.is_waiting()))
    }

    fn look_up<'a>(&'a self, keys: Option<&'a BTreeSet<ObjectKey>>) -> impl Iterator<Item = &'a Demand> {
        keys.into_iter().flatten().filter_map(|key| self.demands.get(key))
    }
}
