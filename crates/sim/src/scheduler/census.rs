//! Counts, per node, the bound pods that each selector in use matches.
//!
//! Pods that no selector can tell apart form a cohort, and each distinct selector keeps a running tally. Binding a
//! pod then costs the tallies that it is in, not a pass over the cluster.

use rustc_hash::FxHashMap;
use tenon_model::{AffinityTerm, LabelSelector, Labels, Name, Operator, Pod};

use super::hosts::HostId;
use super::matching::selects;

const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

pub(super) type CohortId = usize;
pub(crate) type TallyId = usize;

/// Selects pods by namespace and labels.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Clause {
    namespaces: Vec<Name>,
    namespace_selector: Option<LabelSelector>,
    /// `None` selects nothing.
    selector: Option<LabelSelector>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Count {
    pub all: i64,
    /// Without terminating pods.
    pub live: i64,
}

/// What bound pods' own affinity terms do to the newcomers that those select.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stance {
    Repel,
    Score(i64),
}

pub(super) struct Influence {
    pub topology: usize,
    pub stance: Stance,
    /// How many pods on each host have the term.
    pub holders: FxHashMap<HostId, i64>,
}

#[derive(Default)]
pub(super) struct Tally {
    /// A pod must meet them all.
    clauses: Vec<Clause>,
    pub counts: FxHashMap<HostId, Count>,
    pub influences: Vec<Influence>,
}

struct Cohort {
    namespace: Name,
    labels: Labels,
    tallies: Vec<TallyId>,
    counts: FxHashMap<HostId, Count>,
}

/// `None` files what has no label to be found by.
type LabelIndex = FxHashMap<Option<(Name, Name)>, Vec<usize>>;

#[derive(Default)]
pub(super) struct Census {
    namespaces: FxHashMap<Name, Labels>,
    cohorts: Vec<Cohort>,
    cohort_ids: FxHashMap<(Name, Labels), CohortId>,
    cohorts_by_label: LabelIndex,
    tallies: Vec<Tally>,
    tally_ids: FxHashMap<Vec<Clause>, TallyId>,
    tallies_by_label: LabelIndex,
    /// Tallies of the pods that one controller owns, which are joined by hand.
    families: FxHashMap<(Name, Name, Name), TallyId>,
}

impl Clause {
    pub fn within(namespace: &Name, selector: Option<LabelSelector>) -> Self {
        Self { namespaces: vec![namespace.clone()], namespace_selector: None, selector }
    }

    pub fn of_term(term: &AffinityTerm, own_namespace: &Name) -> Self {
        let AffinityTerm { selector, namespaces, namespace_selector, .. } = term.clone();
        if namespaces.is_empty() && namespace_selector.is_none() {
            return Self::within(own_namespace, selector);
        }
        Self { namespaces, namespace_selector, selector }
    }
}

impl Tally {
    /// Labels of which every selected pod has one, or `[None]` if there are no such.
    fn anchors(&self) -> Vec<Option<(Name, Name)>> {
        let requirements = self.clauses.iter().flat_map(|clause| &clause.selector).flat_map(|selector| &selector.0);
        let mut anchors = match requirements.into_iter().find(|own| own.operator == Operator::In) {
            Some(list) => list.values.iter().map(|value| Some((list.key.clone(), value.clone()))).collect(),
            None => vec![None],
        };
        anchors.sort();
        anchors.dedup();
        anchors
    }
}

impl Census {
    pub fn tally(&self, id: TallyId) -> &Tally {
        &self.tallies[id]
    }

    pub fn tallies_of(&self, cohort: CohortId) -> &[TallyId] {
        &self.cohorts[cohort].tallies
    }

    pub fn cohort_of(&mut self, pod: &Pod) -> CohortId {
        let (namespace, labels) = (pod.meta.namespace.clone(), pod.meta.labels.clone());
        let id = *self.cohort_ids.entry((namespace.clone(), labels.clone())).or_insert(self.cohorts.len());
        if id == self.cohorts.len() {
            self.cohorts.push(Cohort { namespace, labels, tallies: Vec::new(), counts: FxHashMap::default() });
            for label in pod.meta.labels.iter().map(|(key, value)| Some((key.clone(), value.clone()))).chain([None]) {
                for tally in self.tallies_by_label.get(&label).cloned().unwrap_or_default() {
                    self.review(id, tally);
                }
                self.cohorts_by_label.entry(label).or_default().push(id);
            }
        }
        id
    }

    pub fn tally_of(&mut self, clauses: Vec<Clause>) -> TallyId {
        let id = *self.tally_ids.entry(clauses.clone()).or_insert(self.tallies.len());
        if id == self.tallies.len() {
            self.tallies.push(Tally { clauses, ..Tally::default() });
            for label in self.tallies[id].anchors() {
                for cohort in self.cohorts_by_label.get(&label).cloned().unwrap_or_default() {
                    self.review(cohort, id);
                }
                self.tallies_by_label.entry(label).or_default().push(id);
            }
        }
        id
    }

    /// The pods among which kube-scheduler spreads this one by default: those of the same owner.
    pub fn family_of(&mut self, pod: &Pod) -> Option<TallyId> {
        let owner =
            ["ReplicaSet", "StatefulSet", "ReplicationController"].iter().find_map(|kind| pod.meta.owner(kind))?;
        let family = (pod.meta.namespace.clone(), owner.kind.clone(), owner.name.clone());
        Some(*self.families.entry(family).or_insert_with(|| {
            self.tallies.push(Tally::default());
            self.tallies.len() - 1
        }))
    }

    /// An index into the tally's influences.
    pub fn influence_of(&mut self, tally: TallyId, topology: usize, stance: Stance) -> usize {
        let influences = &mut self.tallies[tally].influences;
        influences.iter().position(|own| (own.topology, own.stance) == (topology, stance)).unwrap_or_else(|| {
            influences.push(Influence { topology, stance, holders: FxHashMap::default() });
            influences.len() - 1
        })
    }

    pub fn count(&mut self, cohort: CohortId, family: Option<TallyId>, host: HostId, change: Count) {
        let cohort = &mut self.cohorts[cohort];
        add(&mut cohort.counts, host, change, 1);
        for &tally in cohort.tallies.iter().chain(&family) {
            add(&mut self.tallies[tally].counts, host, change, 1);
        }
    }

    pub fn hold(&mut self, (tally, influence): (TallyId, usize), host: HostId, change: i64) {
        let holders = &mut self.tallies[tally].influences[influence].holders;
        let count = holders.entry(host).or_default();
        *count += change;
        if *count == 0 {
            holders.remove(&host);
        }
    }

    pub fn set_namespace(&mut self, name: &Name, labels: &Labels) {
        self.namespaces.insert(name.clone(), labels.merged(&Labels::from_iter([(NAMESPACE_NAME, name.clone())])));
        let selects_namespaces = |tally: &Tally| tally.clauses.iter().any(|clause| clause.namespace_selector.is_some());
        let affected: Vec<TallyId> =
            (0..self.tallies.len()).filter(|id| selects_namespaces(&self.tallies[*id])).collect();
        for tally in affected {
            (0..self.cohorts.len()).for_each(|cohort| self.review(cohort, tally));
        }
    }

    /// Puts the cohort in the tally or takes it out, as the tally's clauses say.
    fn review(&mut self, cohort: CohortId, tally: TallyId) {
        let belongs = self.tallies[tally].clauses.iter().all(|clause| self.covers(clause, &self.cohorts[cohort]));
        let cohort = &mut self.cohorts[cohort];
        if belongs == cohort.tallies.contains(&tally) {
            return;
        }
        if belongs {
            cohort.tallies.push(tally);
        } else {
            cohort.tallies.retain(|own| *own != tally);
        }
        for (&host, &count) in &cohort.counts {
            add(&mut self.tallies[tally].counts, host, count, if belongs { 1 } else { -1 });
        }
    }

    fn covers(&self, clause: &Clause, Cohort { namespace, labels, .. }: &Cohort) -> bool {
        let selects_namespace = |selector| match self.namespaces.get(namespace) {
            Some(labels) => selects(selector, labels),
            None => selects(selector, &Labels::from_iter([(NAMESPACE_NAME, namespace.clone())])),
        };
        clause.selector.as_ref().is_some_and(|selector| selects(selector, labels))
            && (clause.namespaces.contains(namespace)
                || clause.namespace_selector.as_ref().is_some_and(selects_namespace))
    }
}

fn add(counts: &mut FxHashMap<HostId, Count>, host: HostId, change: Count, sign: i64) {
    let count = counts.entry(host).or_default();
    count.all += sign * change.all;
    count.live += sign * change.live;
    if count.all == 0 {
        counts.remove(&host);
    }
}
