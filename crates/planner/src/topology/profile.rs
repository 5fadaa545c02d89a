//! Sorts offers and hosts into profiles: nodes that no rule between pods can tell apart.

use std::collections::BTreeSet;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use tenon_model::{Labels, Name, NodeSelectorTerm, Operator, Requirement, Toleration, keys};

use super::{Key, Scope};
use crate::hosts::{Host, lets_in};
use crate::market::{Market, Mask, selector_requirements};
use crate::supply::Daemon;

/// The nodes that a spread constraint looks at.
#[derive(Default, PartialEq, Eq, Hash)]
pub struct Filter<'a> {
    /// The keys of the pod's other constraints, which a node must have too.
    pub keys: BTreeSet<&'a Name>,
    pub selection: Option<(&'a Labels, &'a [NodeSelectorTerm])>,
    pub tolerations: Option<&'a [Toleration]>,
}

impl Filter<'_> {
    fn offers(&self, market: &Market) -> Mask {
        let mut mask =
            self.selection.map_or_else(|| market.everything(), |(selector, terms)| market.selected(selector, terms));
        if let Some(tolerations) = self.tolerations {
            mask.intersect_with(&market.with_taints(|taint| lets_in(tolerations, taint)));
        }
        for &key in &self.keys {
            mask.intersect_with(&market.matching(&Requirement::new::<Name>(key.clone(), Operator::Exists, [])));
        }
        mask
    }

    fn passes(&self, host: &Host) -> bool {
        self.keys.iter().all(|key| label(host, key).is_some())
            && self.tolerations.is_none_or(|tolerations| host.is_tolerated(tolerations))
            && self.selection.is_none_or(|(selector, terms)| {
                host.matches_any(terms)
                    && selector_requirements(selector).all(|wanted| wanted.allows_node(&host.labels))
            })
    }
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Profile {
    /// For each topology key.
    domains: Vec<Option<u32>>,
    /// For each filter.
    passes: Vec<bool>,
    /// The groups of the DaemonSet pods that a new node brings, if some counter counts them.
    pub daemons: Vec<usize>,
}

impl Profile {
    /// `None` if the scope leaves such a node out. Where each node is its own domain, the number is always zero.
    pub fn domain(&self, scope: Scope) -> Option<u32> {
        let passes = scope.filter.is_none_or(|filter| self.passes[filter]);
        passes.then(|| scope.key.map_or(Some(0), |key| self.domains[key]))?
    }
}

pub struct Sorted {
    pub keys: Vec<Key>,
    pub profiles: Vec<Profile>,
    pub of_offer: Vec<usize>,
    pub of_host: Vec<usize>,
}

pub fn sort(
    keys: impl Iterator<Item = Name>,
    filters: &[Filter],
    daemons: &[&Daemon],
    market: &Market,
    hosts: &[Host],
) -> Sorted {
    let columns: Vec<_> = keys.map(|key| (market.column(&key), key)).collect();
    let mut keys: Vec<Key> =
        columns.iter().map(|(column, name)| Key { name: name.clone(), domains: column.values.clone() }).collect();
    let masks: Vec<Mask> = filters.iter().map(|filter| filter.offers(market)).collect();
    let mut profiles: IndexSet<Profile, FxBuildHasher> = IndexSet::default();

    let mut profile = Profile::default();
    let of_offer = (0..market.offers.len()).map(|offer| {
        profile.domains.splice(.., columns.iter().map(|(column, _)| column.of_offer[offer]));
        profile.passes.splice(.., masks.iter().map(|mask| mask.contains(offer)));
        profile
            .daemons
            .splice(.., daemons.iter().filter(|daemon| daemon.offers.contains(offer)).map(|daemon| daemon.group));
        profiles.get_index_of(&profile).unwrap_or_else(|| profiles.insert_full(profile.clone()).0)
    });
    let of_offer = of_offer.collect();

    let of_host = hosts.iter().map(|host| {
        let domain = |key: &mut Key| Some(key.domains.insert_full(label(host, &key.name)?.clone()).0 as u32);
        let domains = keys.iter_mut().map(domain).collect();
        let passes = filters.iter().map(|filter| filter.passes(host)).collect();
        profiles.insert_full(Profile { domains, passes, daemons: Vec::new() }).0
    });
    let of_host = of_host.collect();
    Sorted { keys, profiles: profiles.into_iter().collect(), of_offer, of_host }
}

fn label<'a>(host: &'a Host, key: &str) -> Option<&'a Name> {
    host.labels.get_name(key).or_else(|| host.labels.get_name(keys::canonical(key)))
}
