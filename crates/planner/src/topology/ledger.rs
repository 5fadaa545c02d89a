//! The counts behind the rules between pods, and the tests that kube-scheduler makes on them.

use rustc_hash::FxHashMap;

use super::{Rule, Test, Topology};

/// Which domains a spread constraint takes its minimum over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strictness {
    /// Also those in which the pod could get a new node. This is what the constraint's author means.
    Intended,
    /// Only those that have a node, which is all that kube-scheduler sees.
    Actual,
}

/// Where a pod might go: on a node, or on one of some profile that is yet to be chosen.
#[derive(Clone, Copy)]
pub struct Spot {
    pub profile: usize,
    pub node: Option<usize>,
}

#[derive(Clone)]
pub struct Ledger<'a> {
    topology: &'a Topology,
    /// By scope and domain, how many nodes there are.
    nodes: Vec<Vec<u32>>,
    /// By counter and domain. A counter within nodes has one number here, its total.
    pods: Vec<Vec<u32>>,
    /// For each counter within nodes, the nodes on which it is not zero.
    on_node: Vec<FxHashMap<usize, u32>>,
}

impl<'a> Ledger<'a> {
    pub fn new(topology: &'a Topology) -> Self {
        let zeros =
            |scope: usize| vec![0; topology.scopes[scope].key.map_or(1, |key| topology.keys[key].domains.len())];
        Self {
            topology,
            nodes: (0..topology.scopes.len()).map(zeros).collect(),
            pods: topology.counters.iter().map(|counter| zeros(counter.scope)).collect(),
            on_node: vec![FxHashMap::default(); topology.counters.len()],
        }
    }

    /// A negative `change` takes nodes away.
    pub fn count_node(&mut self, profile: usize, change: i32) {
        for (&scope, nodes) in self.topology.scopes.iter().zip(&mut self.nodes) {
            if let Some(domain) = self.topology.profiles[profile].domain(scope) {
                adjust(&mut nodes[domain as usize], change);
            }
        }
    }

    /// A negative `change` takes pods away.
    pub fn count_pods(&mut self, group: usize, spot: Spot, change: i32) {
        for &counter in &self.topology.ties[group].counted_by {
            let Some(domain) = self.domain(counter, spot) else { continue };
            adjust(&mut self.pods[counter][domain as usize], change);
            if let Some(node) = spot.node.filter(|_| self.topology.is_per_node(counter)) {
                let count = self.on_node[counter].entry(node).or_default();
                adjust(count, change);
                if *count == 0 {
                    self.on_node[counter].remove(&node);
                }
            }
        }
    }

    /// The first required rule that keeps the group's next pod from the spot.
    pub fn objection(&self, group: usize, spot: Spot, strictness: Strictness) -> Option<&'a Rule> {
        let rules = &self.topology.ties[group].rules;
        rules.iter().find(|rule| rule.is_required() && self.excess(rules, rule, spot, strictness) > 0)
    }

    /// Whether one of the group's rules, required or not, speaks against the spot.
    pub fn objects(&self, group: usize, rule: &Rule, spot: Spot) -> bool {
        self.excess(&self.topology.ties[group].rules, rule, spot, Strictness::Intended) > 0
    }

    /// How badly the spot suits the preferences of the group's next pod.
    pub fn displeasure(&self, group: usize, spot: Spot) -> u64 {
        let rules = &self.topology.ties[group].rules;
        let weighted = |rule: &Rule| {
            Some(u64::from(rule.weight?) * u64::from(self.excess(rules, rule, spot, Strictness::Intended)))
        };
        rules.iter().filter_map(weighted).sum()
    }

    /// The scopes in which placing the group's next pod here counts on no domain being empty.
    pub fn reliances(&self, group: usize, spot: Spot) -> impl Iterator<Item = usize> {
        let relies = move |rule: &&Rule| {
            let count = self.count(rule.counter, spot).unwrap_or(0) + u32::from(rule.counts_self);
            rule.is_required() && matches!(rule.test, Test::Spread { max_skew, .. } if count > max_skew)
        };
        self.topology.ties[group].rules.iter().filter(relies).map(|rule| self.topology.counters[rule.counter].scope)
    }

    /// Whether a new node of the profile would be the first in one of the scope's domains.
    pub fn would_found(&self, scope: usize, profile: usize) -> bool {
        let own = self.topology.scopes[scope];
        let domain = self.topology.profiles[profile].domain(own);
        domain.is_some_and(|domain| own.key.is_none() || self.nodes[scope][domain as usize] == 0)
    }

    /// The domains of a counter that have nodes, with their counts.
    pub fn populated(&self, counter: usize) -> impl Iterator<Item = (usize, u32)> {
        let nodes = &self.nodes[self.topology.counters[counter].scope];
        self.pods[counter].iter().copied().enumerate().filter(|&(domain, _)| nodes[domain] > 0)
    }

    /// By how many pods the rule would be broken.
    fn excess(&self, rules: &[Rule], rule: &Rule, spot: Spot, strictness: Strictness) -> u32 {
        let count = self.count(rule.counter, spot);
        match (&rule.test, count) {
            (Test::Avoid(_), count) => count.unwrap_or(0),
            (Test::Join, Some(0)) => u32::from(!self.is_first(rules, rule)),
            (Test::Join, Some(_)) => 0,
            (Test::Spread { max_skew, min_domains, reachable }, Some(count)) => {
                let excess = (count + u32::from(rule.counts_self)).saturating_sub(*max_skew);
                if excess == 0 {
                    0
                } else {
                    excess.saturating_sub(self.minimum(rule.counter, *min_domains, reachable, strictness))
                }
            }
            (Test::Join | Test::Spread { .. }, None) => 1,
        }
    }

    /// Whether the pod selects itself and no other pod yet.
    fn is_first(&self, rules: &[Rule], rule: &Rule) -> bool {
        let is_empty = |rule: &Rule| self.pods[rule.counter].iter().all(|&count| count == 0);
        let mut required = rules.iter().filter(|other| other.is_required() && matches!(other.test, Test::Join));
        rule.counts_self && if rule.is_required() { required.all(is_empty) } else { is_empty(rule) }
    }

    fn minimum(&self, counter: usize, min_domains: u32, reachable: &[u32], strictness: Strictness) -> u32 {
        let nodes = &self.nodes[self.topology.counters[counter].scope];
        let reachable = if strictness == Strictness::Intended { reachable } else { &[] };
        if self.topology.is_per_node(counter) {
            let occupied = &self.on_node[counter];
            let has_empty_node = !reachable.is_empty() || nodes[0] < min_domains || occupied.len() < nodes[0] as usize;
            return if has_empty_node { 0 } else { occupied.values().copied().min().unwrap_or(0) };
        }
        let (mut domains, mut least) = (0, u32::MAX);
        for (domain, &count) in self.pods[counter].iter().enumerate() {
            if nodes[domain] > 0 || reachable.binary_search(&(domain as u32)).is_ok() {
                (domains, least) = (domains + 1, least.min(count));
            }
        }
        if domains < min_domains.max(1) { 0 } else { least }
    }

    fn domain(&self, counter: usize, spot: Spot) -> Option<u32> {
        self.topology.profiles[spot.profile].domain(self.topology.scope_of(counter))
    }

    /// `None` if the spot is in none of the counter's domains.
    fn count(&self, counter: usize, spot: Spot) -> Option<u32> {
        let domain = self.domain(counter, spot)?;
        let present = match (self.topology.is_per_node(counter), spot.node) {
            (false, _) => self.pods[counter][domain as usize],
            (true, node) => node.and_then(|node| self.on_node[counter].get(&node).copied()).unwrap_or(0),
        };
        let daemons = self.topology.profiles[spot.profile].daemons.iter().filter(|_| spot.node.is_none());
        Some(present + daemons.filter(|&&group| self.topology.ties[group].counted_by.contains(&counter)).count() as u32)
    }
}

fn adjust(count: &mut u32, change: i32) {
    *count = count.checked_add_signed(change).expect("only what was counted is taken away");
}
