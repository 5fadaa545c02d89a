//! Reads the rules out of the groups' shapes.

use std::collections::BTreeMap;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;
use tenon_model::{AffinityTerm, HostPort, Name, Snapshot, SpreadConstraint, keys};

use super::census::Census;
use super::profile::{self, Filter};
use super::{Counter, Rule, Scope, Shunned, Test, Ties, Topology};
use crate::groups::Group;
use crate::hosts::Host;
use crate::market::Market;
use crate::supply::Daemon;

/// ScheduleAnyway constraints have no weight of their own. kube-scheduler rates them like the heaviest affinity.
const SPREAD_WEIGHT: u32 = 100;

struct Builder<'a> {
    groups: &'a [Group],
    census: Census<'a>,
    keys: IndexSet<Name, FxBuildHasher>,
    filters: IndexSet<Filter<'a>, FxBuildHasher>,
    scopes: IndexSet<Scope, FxBuildHasher>,
    /// A scope and the groups counted in it.
    counters: IndexSet<(usize, Vec<usize>), FxBuildHasher>,
    ties: Vec<Ties>,
}

impl Topology {
    pub fn new(
        groups: &[Group],
        cluster: &Snapshot,
        market: &Market,
        hosts: &[Host],
        daemons: &[Daemon],
        preferences: bool,
    ) -> Self {
        let (keys, filters, scopes, counters) = Default::default();
        let ties = groups.iter().map(|_| Ties::default()).collect();
        let mut builder =
            Builder { groups, census: Census::new(groups, cluster), keys, filters, scopes, counters, ties };
        for group in (0..groups.len()).filter(|&group| !groups[group].pods.is_empty()) {
            builder.add_own_rules(group, preferences);
        }
        builder.add_repulsion();
        builder.add_ports();
        builder.add_shared_volumes();

        let Builder { keys, filters, scopes, counters, mut ties, .. } = builder;
        let counters: Vec<Counter> = counters.into_iter().map(|(scope, groups)| Counter { scope, groups }).collect();
        for (index, counter) in counters.iter().enumerate() {
            counter.groups.iter().for_each(|&group| ties[group].counted_by.push(index));
        }
        let counted: Vec<&Daemon> = daemons.iter().filter(|daemon| !ties[daemon.group].counted_by.is_empty()).collect();
        let sorted = profile::sort(keys.into_iter(), &filters.into_iter().collect::<Vec<_>>(), &counted, market, hosts);
        Self {
            keys: sorted.keys,
            scopes: scopes.into_iter().collect(),
            counters,
            ties,
            profiles: sorted.profiles,
            profile_of_offer: sorted.of_offer,
            profile_of_host: sorted.of_host,
        }
    }
}

impl<'a> Builder<'a> {
    fn add_own_rules(&mut self, group: usize, preferences: bool) {
        let Group { shape, namespace, .. } = &self.groups[group];
        for spread in shape.spread.iter().filter(|spread| spread.required || preferences) {
            self.add_spread(group, spread);
        }
        // kube-scheduler looks for pods that match all the terms at once.
        let matches = shape.affinity.iter().map(|term| self.census.term(term, namespace));
        if let Some(matched) =
            matches.reduce(|all, one| all.into_iter().filter(|group| one.binary_search(group).is_ok()).collect())
        {
            for term in &shape.affinity {
                let counter = self.counter(&term.key, None, matched.clone());
                self.add_rule(group, counter, Test::Join, None);
            }
        }
        for term in &shape.anti_affinity {
            self.add_term(group, term, Test::Avoid(Shunned::Selected), None);
        }
        if preferences {
            for preferred in &shape.preferred_affinity {
                self.add_term(group, &preferred.term, Test::Join, Some(preferred.weight.unsigned_abs()));
            }
            for preferred in &shape.preferred_anti_affinity {
                self.add_term(
                    group,
                    &preferred.term,
                    Test::Avoid(Shunned::Selected),
                    Some(preferred.weight.unsigned_abs()),
                );
            }
        }
    }

    fn add_spread(&mut self, group: usize, spread: &SpreadConstraint) {
        let Group { shape, namespace, .. } = &self.groups[group];
        let selects = !(shape.node_selector.is_empty() && shape.node_affinity.is_empty());
        let peers = shape.spread.iter().filter(|other| other.required && spread.required);
        let filter = Filter {
            keys: peers.map(|other| &other.key).filter(|&key| *key != spread.key && **key != *keys::HOSTNAME).collect(),
            selection: (spread.honor_node_affinity && selects).then_some((&shape.node_selector, &shape.node_affinity)),
            tolerations: spread.honor_taints.then_some(&shape.tolerations),
        };
        let filter = (filter != Filter::default()).then(|| self.filters.insert_full(filter).0);
        let counter = self.counter(&spread.key, filter, self.census.spread(spread.selector.as_ref(), namespace));
        let test = Test::Spread {
            max_skew: spread.max_skew,
            min_domains: spread.min_domains.unwrap_or(1),
            reachable: Vec::new(),
        };
        self.add_rule(group, counter, test, (!spread.required).then_some(SPREAD_WEIGHT));
    }

    fn add_term(&mut self, group: usize, term: &AffinityTerm, test: Test, weight: Option<u32>) {
        let matched = self.census.term(term, &self.groups[group].namespace);
        if !matched.is_empty() {
            let counter = self.counter(&term.key, None, matched);
            self.add_rule(group, counter, test, weight);
        }
    }

    /// Required anti-affinity also keeps the pods that it selects away from the pods that have it.
    fn add_repulsion(&mut self) {
        let mut owners: IndexMap<(&Name, Vec<usize>), Vec<usize>, FxBuildHasher> = IndexMap::default();
        for (index, group) in self.groups.iter().enumerate() {
            for term in &group.shape.anti_affinity {
                owners.entry((&term.key, self.census.term(term, &group.namespace))).or_default().push(index);
            }
        }
        for ((key, selected), mut owners) in owners {
            owners.dedup();
            self.shun(key, owners, &selected, || Shunned::Selectors);
        }
    }

    fn add_ports(&mut self) {
        let mut holders: BTreeMap<&HostPort, Vec<usize>> = BTreeMap::new();
        for (index, group) in self.groups.iter().enumerate() {
            group.shape.host_ports.iter().for_each(|port| holders.entry(port).or_default().push(index));
        }
        let ports: Vec<(&HostPort, Vec<usize>)> = holders.into_iter().collect();
        for same_number in ports.chunk_by(|a, b| a.0.port == b.0.port) {
            for (port, users) in same_number {
                let clashing = same_number.iter().filter(|(other, _)| other.clashes_with(port));
                let mut rivals: Vec<usize> = clashing.flat_map(|(_, users)| users.iter().copied()).collect();
                rivals.sort_unstable();
                rivals.dedup();
                self.shun(&keys::HOSTNAME.into(), rivals, users, || Shunned::Port((*port).clone()));
            }
        }
    }

    /// Only a preference, since the volume may turn out to serve every zone.
    fn add_shared_volumes(&mut self) {
        let mut sharers: BTreeMap<(&Name, &Name), Vec<usize>> = BTreeMap::new();
        for (index, group) in self.groups.iter().enumerate() {
            group
                .volumes
                .zonal
                .iter()
                .for_each(|claim| sharers.entry((&group.namespace, claim)).or_default().push(index));
        }
        for groups in sharers.into_values() {
            let counter = self.counter(&keys::ZONE.into(), None, groups.clone());
            for group in groups.into_iter().filter(|&group| !self.groups[group].pods.is_empty()) {
                self.add_rule(group, counter, Test::Join, Some(Rule::HEAVIEST));
            }
        }
    }

    /// Keeps the pods of `groups` out of the domains that hold any of `rivals`.
    fn shun(&mut self, key: &Name, rivals: Vec<usize>, groups: &[usize], why: impl Fn() -> Shunned) {
        let movable: Vec<usize> = groups.iter().copied().filter(|&group| !self.groups[group].pods.is_empty()).collect();
        if movable.is_empty() {
            return;
        }
        let counter = self.counter(key, None, rivals);
        for group in movable {
            let repeats =
                |rule: &Rule| rule.counter == counter && rule.is_required() && matches!(rule.test, Test::Avoid(_));
            if !self.ties[group].rules.iter().any(repeats) {
                self.add_rule(group, counter, Test::Avoid(why()), None);
            }
        }
    }

    fn counter(&mut self, key: &Name, filter: Option<usize>, groups: Vec<usize>) -> usize {
        let key = (**key != *keys::HOSTNAME).then(|| self.keys.insert_full(key.clone()).0);
        let scope = self.scopes.insert_full(Scope { key, filter }).0;
        self.counters.insert_full((scope, groups)).0
    }

    fn add_rule(&mut self, group: usize, counter: usize, test: Test, weight: Option<u32>) {
        let counts_self = self.counters[counter].1.binary_search(&group).is_ok();
        self.ties[group].rules.push(Rule { counter, test, weight, counts_self });
    }
}
