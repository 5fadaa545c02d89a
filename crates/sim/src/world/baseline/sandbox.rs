//! Tries out nodes and placements on the cluster's scheduler, and undoes them afterwards.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{DaemonSet, Kind, Meta, Node, Object, Pod};

use crate::scheduler::matching::{daemon_belongs, labels_of};
use crate::scheduler::{Candidate, HostId, Scheduler};
use crate::world::store::Store;

/// Leaves the scheduler as it found it when dropped.
pub(super) struct Sandbox<'a> {
    scheduler: &'a mut Scheduler,
    daemon_sets: Vec<Arc<DaemonSet>>,
    journal: Vec<Entry>,
    /// The pods that were put on each host here, in order.
    guests: FxHashMap<HostId, Vec<Candidate>>,
}

enum Entry {
    Added(HostId),
    Lifted(Candidate, HostId),
    Placed(Candidate, HostId),
}

/// A state to return to.
#[derive(Clone, Copy)]
pub(super) struct Mark(usize);

impl<'a> Sandbox<'a> {
    pub fn new(scheduler: &'a mut Scheduler, store: &Store) -> Self {
        let daemon_sets = store.list(Kind::DaemonSet).into_iter().filter_map(|object| match object {
            Object::DaemonSet(set) => Some(set),
            _ => None,
        });
        Self { scheduler, daemon_sets: daemon_sets.collect(), journal: Vec::new(), guests: FxHashMap::default() }
    }

    pub fn candidate(&mut self, pod: &Arc<Pod>) -> Candidate {
        self.scheduler.candidate(pod)
    }

    pub fn host(&self, node: &Node) -> Option<HostId> {
        self.scheduler.host(&node.meta.name)
    }

    pub fn hosts(&self) -> Range<HostId> {
        self.scheduler.host_ids()
    }

    pub fn guests(&self, host: HostId) -> &[Candidate] {
        self.guests.get(&host).map_or(&[], Vec::as_slice)
    }

    /// Adds a Ready node like `template`, with its DaemonSets' pods.
    pub fn add_node(&mut self, template: &Node) -> HostId {
        // No real node's name has a space in it.
        let name = format!("trial {}", self.journal.len());
        let meta = Meta { labels: template.meta.labels.clone(), ..Meta::named("", name.as_str()) };
        let node = Node { meta, ..template.clone() };
        let host = self.scheduler.set_node(&node);
        self.journal.push(Entry::Added(host));
        if !self.daemon_sets.is_empty() {
            let labels = labels_of(&node);
            let belongs = |set: &&Arc<DaemonSet>| daemon_belongs(&set.template.shape, &name, &labels, &node.taints);
            for set in self.daemon_sets.iter().filter(belongs) {
                let pod = set.template.pod(set.meta.namespace.clone(), format!("{} {name}", set.meta.name));
                let candidate = self.scheduler.candidate(&Arc::new(pod));
                self.scheduler.bind(&candidate, host);
            }
        }
        host
    }

    /// Whether a new node like `template` would take the pod, whatever runs elsewhere.
    pub fn holds(&mut self, template: &Node, pod: &Candidate) -> bool {
        if !pod.pod.shape.requests.fits_in(&template.allocatable) {
            return false;
        }
        let mark = self.mark();
        let host = self.add_node(template);
        let holds = self.scheduler.check_node(pod, host).is_ok();
        self.undo(mark);
        holds
    }

    pub fn first_fit(&mut self, pod: &Candidate, hosts: impl Iterator<Item = HostId>) -> Option<HostId> {
        self.scheduler.first_fit(pod, hosts)
    }

    /// Takes the pod off its host.
    pub fn lift(&mut self, pod: &Candidate) {
        let host = self.scheduler.release(&pod.pod.meta.key());
        self.journal.extend(host.map(|host| Entry::Lifted(pod.clone(), host)));
    }

    /// The pod must be on no host.
    pub fn place(&mut self, pod: &Candidate, host: HostId) {
        self.scheduler.bind(pod, host);
        self.guests.entry(host).or_default().push(pod.clone());
        self.journal.push(Entry::Placed(pod.clone(), host));
    }

    pub fn mark(&self) -> Mark {
        Mark(self.journal.len())
    }

    pub fn undo(&mut self, Mark(length): Mark) {
        for entry in self.journal.drain(length..).rev() {
            match entry {
                Entry::Added(host) => self.scheduler.remove_node(host),
                Entry::Lifted(pod, host) => self.scheduler.bind(&pod, host),
                Entry::Placed(pod, host) => {
                    self.scheduler.release(&pod.pod.meta.key());
                    self.guests.entry(host).or_default().pop();
                }
            }
        }
    }
}

impl Drop for Sandbox<'_> {
    fn drop(&mut self) {
        self.undo(Mark(0));
    }
}
