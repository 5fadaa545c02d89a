//! Rules between pods, all reduced to counters: spread, affinity, anti-affinity and host ports.
//!
//! A counter counts certain pods in each domain of a topology key. A rule tests a counter in the domain that a pod is
//! about to enter. [`Topology`] holds the rules, and a [`Ledger`] the counts.

mod build;
mod census;
mod ledger;
mod profile;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use tenon_model::{HostPort, Name};

pub use ledger::{Ledger, Spot, Strictness};
pub use profile::Profile;

pub struct Topology {
    /// The topology keys in use, but for the hostname.
    pub keys: Vec<Key>,
    pub scopes: Vec<Scope>,
    pub counters: Vec<Counter>,
    /// For each group.
    pub ties: Vec<Ties>,
    pub profiles: Vec<Profile>,
    pub profile_of_offer: Vec<usize>,
    pub profile_of_host: Vec<usize>,
}

pub struct Key {
    pub name: Name,
    pub domains: IndexSet<Name, FxBuildHasher>,
}

/// A division of some nodes into domains.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Scope {
    /// An index into [`Topology::keys`], or `None` if each node is a domain.
    pub key: Option<usize>,
    /// Which nodes count, as an index into [`Profile::passes`]; all of them if `None`.
    pub filter: Option<usize>,
}

pub struct Counter {
    pub scope: usize,
    /// The groups that it counts.
    pub groups: Vec<usize>,
}

#[derive(Default)]
pub struct Ties {
    pub rules: Vec<Rule>,
    /// The counters that count the group.
    pub counted_by: Vec<usize>,
}

pub struct Rule {
    pub counter: usize,
    pub test: Test,
    /// Set if the rule is only a preference.
    pub weight: Option<u32>,
    /// The counter counts the pod that the rule belongs to.
    pub counts_self: bool,
}

pub enum Test {
    /// The domain must hold no counted pod.
    Avoid(Shunned),
    /// The domain must hold a counted pod, unless this one is the first of them.
    Join,
    Spread {
        max_skew: u32,
        min_domains: u32,
        /// The domains in which the pod could get a new node.
        reachable: Vec<u32>,
    },
}

pub enum Shunned {
    /// Pods that its own anti-affinity selects.
    Selected,
    /// Pods whose anti-affinity selects it.
    Selectors,
    Port(HostPort),
}

impl Rule {
    /// The weight of a preference that gives way only to requirements.
    pub const HEAVIEST: u32 = 1 << 20;

    pub fn is_required(&self) -> bool {
        self.weight.is_none()
    }
}

impl Topology {
    pub fn scope_of(&self, counter: usize) -> Scope {
        self.scopes[self.counters[counter].scope]
    }

    pub fn is_per_node(&self, counter: usize) -> bool {
        self.scope_of(counter).key.is_none()
    }

    /// The counters that the group's rules test or that count it.
    pub fn counters_of(&self, group: usize) -> impl Iterator<Item = usize> {
        let ties = &self.ties[group];
        ties.rules.iter().map(|rule| rule.counter).chain(ties.counted_by.iter().copied())
    }

    /// Records the profiles of which the group could get a new node.
    pub fn set_reachable(&mut self, group: usize, profiles: &[usize]) {
        for rule in &mut self.ties[group].rules {
            if let Test::Spread { reachable, .. } = &mut rule.test {
                let scope = self.scopes[self.counters[rule.counter].scope];
                reachable.extend(profiles.iter().filter_map(|&profile| self.profiles[profile].domain(scope)));
                reachable.sort_unstable();
                reachable.dedup();
            }
        }
    }

    /// The group's rules within one node.
    pub fn node_rules(&self, group: usize) -> impl Iterator<Item = &Rule> {
        self.ties[group].rules.iter().filter(|rule| self.is_per_node(rule.counter))
    }
}
