//! The filters that depend on other pods: topology spread, affinity and anti-affinity.

use rustc_hash::{FxHashMap, FxHashSet};

use super::census::Stance;
use super::hosts::{Domain, HostId};
use super::profile::{Spread, Term};
use super::{Attempt, Misfit};

/// The domains that are open to one pod at one moment.
pub(super) struct Openings {
    /// Per required constraint: its matching pods by domain, and the most that a domain may already hold.
    spread: Vec<(FxHashMap<Domain, i64>, i64)>,
    /// Per affinity term, the domains that hold a match. `None` lets the first pod of a group go anywhere.
    attractive: Option<Vec<FxHashSet<Domain>>>,
    /// By topology.
    closed: Vec<(usize, FxHashSet<Domain>, Misfit)>,
}

impl Attempt<'_> {
    pub(super) fn openings(&self) -> Openings {
        let Self { profile, census, .. } = self;
        let own_tallies = census.tallies_of(profile.cohort);
        let matches = |term: &Term| self.domains_of(term.topology, census.tally(term.tally).counts.keys());

        let attractive: Vec<_> = profile.affinity.iter().map(matches).collect();
        let founds_group = attractive.iter().all(FxHashSet::is_empty)
            && profile.affinity.iter().all(|term| own_tallies.contains(&term.tally));

        let avoided = profile.anti_affinity.iter().map(|term| (term.topology, matches(term), Misfit::AntiAffinity));
        let influences = own_tallies.iter().flat_map(|tally| &census.tally(*tally).influences);
        let repelling = influences
            .filter(|own| own.stance == Stance::Repel)
            .map(|own| (own.topology, self.domains_of(own.topology, own.holders.keys()), Misfit::OthersAntiAffinity));
        Openings {
            spread: profile.required_spread.iter().map(|spread| self.spread_ceiling(spread)).collect(),
            attractive: (!founds_group).then_some(attractive),
            closed: avoided.chain(repelling).collect(),
        }
    }

    pub(super) fn check_openings(&self, openings: &Openings, host: HostId) -> Result<(), Misfit> {
        for (topology, domains, misfit) in &openings.closed {
            if self.hosts.domain(*topology, host).is_some_and(|domain| domains.contains(&domain)) {
                return Err(*misfit);
            }
        }
        for (spread, (counts, ceiling)) in self.profile.required_spread.iter().zip(&openings.spread) {
            let domain = self.hosts.domain(spread.term.topology, host).ok_or(Misfit::Spread)?;
            if counts.get(&domain).copied().unwrap_or(0) > *ceiling {
                return Err(Misfit::Spread);
            }
        }
        for (index, term) in self.profile.affinity.iter().enumerate() {
            let domain = self.hosts.domain(term.topology, host).ok_or(Misfit::Affinity)?;
            if openings.attractive.as_ref().is_some_and(|domains| !domains[index].contains(&domain)) {
                return Err(Misfit::Affinity);
            }
        }
        Ok(())
    }

    /// The host's domain, if it counts for a constraint. It must carry the key of each of `peers`.
    pub(super) fn counted_domain(&self, spread: &Spread, peers: &[Spread], host: HostId) -> Option<Domain> {
        let counts = (!spread.honor_node_affinity || self.welcomes[host].selected)
            && (!spread.honor_taints || self.hosts.get(host).is_some_and(|own| self.tolerates(host, own)))
            && peers.iter().all(|peer| self.hosts.domain(peer.term.topology, host).is_some());
        self.hosts.domain(spread.term.topology, host).filter(|_| counts)
    }

    /// The constraint's matching pods, in the domains that have any.
    pub(super) fn spread_counts(&self, spread: &Spread, peers: &[Spread]) -> FxHashMap<Domain, i64> {
        let mut counts = FxHashMap::default();
        for (host, count) in &self.census.tally(spread.term.tally).counts {
            if let Some(domain) = self.counted_domain(spread, peers, *host) {
                *counts.entry(domain).or_default() += count.live;
            }
        }
        counts
    }

    fn spread_ceiling(&self, spread: &Spread) -> (FxHashMap<Domain, i64>, i64) {
        let peers = &self.profile.required_spread;
        let counts = self.spread_counts(spread, peers);
        let mut domains = self.hosts.iter().filter_map(|(host, _)| self.counted_domain(spread, peers, host));
        let all_held = counts.len() >= spread.min_domains && domains.all(|domain| counts.contains_key(&domain));
        let least = counts.values().copied().min().filter(|_| all_held).unwrap_or(0);
        let own = i64::from(self.census.tallies_of(self.profile.cohort).contains(&spread.term.tally));
        (counts, least + spread.max_skew - own)
    }

    fn domains_of<'h>(&self, topology: usize, hosts: impl Iterator<Item = &'h HostId>) -> FxHashSet<Domain> {
        hosts.filter_map(|host| self.hosts.domain(topology, *host)).collect()
    }
}
