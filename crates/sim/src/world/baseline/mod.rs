//! A model of Cluster Autoscaler 1.36 with its default flags, to compare Tenon with.
//!
//! It buys from the same cloud as the controllers do, and judges fit with the cluster's own scheduler. Like the
//! original it scans every ten seconds, but it skips the scans that could find nothing new.

mod defaults;
mod sandbox;
mod scale_down;
mod scale_up;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_control::protocol::{Notice, Severity, Target};
use tenon_model::{Kind, Labels, Name, Node, NodeGroup, Object, ObjectKey, Pod, SignedDuration, Timestamp, keys};

use super::env::{Env, Event};
use super::kubelets::not_ready_taint;
use super::ledger::{Ledger, id_of, measures};
use super::store::Delta;
use crate::SimulatedCloud;
use crate::scheduler::Scheduler;
use crate::scheduler::matching::with_aliases;
use defaults::Designer;
use sandbox::Sandbox;

const SCAN_INTERVAL: SignedDuration = SignedDuration::from_secs(10);
/// Pods of a lower priority neither bring a node nor keep one.
const EXPENDABLE_BELOW: i32 = -10;

/// Where the model's node groups come from.
#[derive(Clone, Debug)]
pub enum Groups {
    Given(Vec<NodeGroup>),
    /// Drawn from the NodePools, to suit the pods as they appear.
    Default,
}

pub(super) enum Step {
    Scan,
    /// Of the machine with this provider ID.
    Drain(Name),
    /// A step of its own, so that budgets have counted each eviction before the next.
    Evict(Target),
}

/// The parts of the world that the model acts on.
pub(super) struct Surroundings<'a> {
    pub env: &'a mut Env,
    pub cloud: &'a mut SimulatedCloud,
    pub ledger: &'a mut Ledger,
}

pub(super) struct Baseline {
    pub notices: Vec<(Timestamp, Notice)>,
    groups: Vec<Group>,
    designer: Option<Designer>,
    /// By provider ID.
    members: BTreeMap<Name, Member>,
    pending: BTreeMap<ObjectKey, Arc<Pod>>,
    /// The pending pods that have been told why they get no node.
    refused: BTreeSet<ObjectKey>,
    /// What each node's pods request, as [`measures`] counts it.
    requested: FxHashMap<Name, [i64; 3]>,
    removals_resume: Timestamp,
    /// Counts the changes to the cluster.
    changes: u64,
    start: Timestamp,
    /// The scans on the agenda.
    scans: BTreeSet<Timestamp>,
}

struct Group {
    spec: NodeGroup,
    /// Whether it has been brought to its desired size.
    started: bool,
    backoff: Option<scale_up::Backoff>,
}

/// A machine that the model manages.
#[derive(Default)]
struct Member {
    /// `None` for a NodePool's node that was there at the start and is like no group's.
    group: Option<usize>,
    node: Option<Arc<Node>>,
    /// When it was launched, until it is first Ready.
    booting_since: Option<Timestamp>,
    standing: scale_down::Standing,
}

impl Baseline {
    pub fn new(groups: Groups, start: Timestamp) -> Self {
        let (groups, designer) = match groups {
            Groups::Given(groups) => (groups, None),
            Groups::Default => (Vec::new(), Some(Designer::default())),
        };
        Self {
            notices: Vec::new(),
            groups: groups.into_iter().map(Group::new).collect(),
            designer,
            members: BTreeMap::new(),
            pending: BTreeMap::new(),
            refused: BTreeSet::new(),
            requested: FxHashMap::default(),
            removals_resume: start,
            changes: 0,
            start,
            scans: BTreeSet::new(),
        }
    }

    pub fn groups(&self) -> Vec<NodeGroup> {
        self.groups.iter().map(|group| group.spec.clone()).collect()
    }

    pub fn observe(&mut self, env: &mut Env, cloud: &SimulatedCloud, delta: &Delta) {
        match (&delta.object, &mut self.designer) {
            (Object::Pod(pod), _) => self.observe_pod(delta, pod),
            (Object::Node(node), _) => self.observe_node(env, delta, node),
            (Object::NodePool(pool), Some(designer)) => {
                designer.observe(pool, delta.exists, cloud.catalog(), &mut self.groups);
            }
            _ => {}
        }
        self.changes += 1;
        self.scan_after(env, env.now());
    }

    pub fn handle(&mut self, around: &mut Surroundings<'_>, scheduler: &mut Scheduler, step: Step) {
        match step {
            Step::Scan => self.scan(around, scheduler),
            Step::Drain(id) => self.drain(around.env, &id),
            Step::Evict(pod) => around.evict(pod),
        }
    }

    fn scan(&mut self, around: &mut Surroundings<'_>, scheduler: &mut Scheduler) {
        self.scans.remove(&around.env.now());
        self.fill_groups(around);
        self.abandon_late_machines(around);
        let mut sandbox = Sandbox::new(scheduler, &around.env.store);
        let unplaced = self.place_pending(&mut sandbox);
        if self.scale_up(around, &mut sandbox, &unplaced) {
            self.scan_after(around.env, around.env.now());
        } else {
            self.scale_down(around.env, &mut sandbox);
        }
    }

    /// Asks for the first scan that is later than `time`.
    fn scan_after(&mut self, env: &mut Env, time: Timestamp) {
        let scans = time.duration_since(self.start).as_secs() / SCAN_INTERVAL.as_secs() + 1;
        let at = later(self.start, SignedDuration::from_secs(scans * SCAN_INTERVAL.as_secs()));
        if self.scans.insert(at) {
            env.at(at, Event::Baseline(Step::Scan));
        }
    }

    /// Asks for the first scan that is no earlier than `time`, which lies ahead.
    fn scan_at(&mut self, env: &mut Env, time: Timestamp) {
        self.scan_after(env, later(time, SignedDuration::from_nanos(-1)).max(env.now()));
    }

    fn observe_pod(&mut self, delta: &Delta, pod: &Arc<Pod>) {
        for (pod, sign) in [(delta.pod_before(), -1), (delta.exists.then_some(&**pod), 1)] {
            if let Some(pod) = pod.filter(|pod| !pod.is_terminal() && pod.shape.priority >= EXPENDABLE_BELOW)
                && let Some(node) = &pod.node
            {
                let totals = self.requested.entry(node.clone()).or_default();
                for (total, amount) in totals.iter_mut().zip(measures(&pod.shape.requests)) {
                    *total = total.saturating_add(sign * amount);
                }
            }
        }
        let key = pod.meta.key();
        if delta.exists && pod.is_provisionable() && pod.shape.priority >= EXPENDABLE_BELOW {
            self.pending.insert(key, pod.clone());
        } else if self.pending.remove(&key).is_some() {
            self.refused.remove(&key);
        }
    }

    fn observe_node(&mut self, env: &mut Env, delta: &Delta, node: &Arc<Node>) {
        if !delta.exists {
            self.members.remove(id_of(node));
            return;
        }
        let Some(member) = self.members.get_mut(id_of(node)) else { return self.adopt(node) };
        member.booting_since.take_if(|_| node.is_ready());
        if let (None, Some(group)) = (member.node.replace(node.clone()), member.group) {
            env.store.update(Object::Node(Arc::new(registered(node, &self.groups[group].spec))));
        }
    }

    /// Takes on a node of the input if it is like a group's, or if Tenon would have been free to remove it.
    fn adopt(&mut self, node: &Arc<Node>) {
        let labels = &node.meta.labels;
        let is_like = |own: &Labels| {
            [keys::INSTANCE_TYPE, keys::ZONE, keys::NODE_POOL].iter().all(|key| own.get(key) == labels.get(key))
        };
        let is_static_home = |own: &NodeGroup| {
            own.min > 0 && labels.contains(keys::NODE_POOL) && own.labels().get(keys::NODE_POOL) == pool_of(node)
        };
        let group = self.groups.iter().position(|group| is_like(group.spec.labels()) || is_static_home(&group.spec));
        if group.is_some() || labels.contains(keys::NODE_POOL) {
            self.members.insert(id_of(node).clone(), Member { group, node: Some(node.clone()), ..Member::default() });
        }
    }

    /// The machines of each group, less those on their way out.
    fn sizes(&self) -> Vec<u32> {
        let mut sizes = vec![0; self.groups.len()];
        let staying = self.members.values().filter(|member| !member.standing.is_leaving());
        staying.filter_map(|member| member.group).for_each(|group| sizes[group] += 1);
        sizes
    }

    fn say(&mut self, now: Timestamp, event: &'static str, object: Target, message: String) {
        let (object, event) = (Some(object), Some(event));
        self.notices.push((now, Notice { severity: Severity::Info, message, object, event, fields: Vec::new() }));
    }
}

impl Group {
    fn new(spec: NodeGroup) -> Self {
        Self { spec, started: false, backoff: None }
    }

    /// Stands for the group in a notice.
    fn target(&self) -> Target {
        Target { kind: Kind::NodePool, key: ObjectKey::cluster_scoped(self.spec.name.clone()), uid: Name::default() }
    }
}

/// The cloud's Node as the group's launch template would have made it.
fn registered(node: &Node, group: &NodeGroup) -> Node {
    let Node { meta, taints, capacity, allocatable, .. } = group.template.clone();
    let mut node = Node { taints, capacity, allocatable, ..node.clone() };
    node.taints.push(not_ready_taint());
    node.meta.labels = with_aliases(&meta.labels);
    node.meta.labels.insert(keys::HOSTNAME, node.meta.name.clone());
    node
}

fn pool_of(node: &Node) -> Option<&str> {
    node.meta.labels.get(keys::NODE_POOL)
}

fn later(time: Timestamp, delay: SignedDuration) -> Timestamp {
    time.checked_add(delay).unwrap_or(Timestamp::MAX)
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
