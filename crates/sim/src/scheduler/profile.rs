//! A pod's scheduling rules, resolved once for all the pods that share them.

use std::sync::Arc;

use tenon_model::{AffinityTerm, Name, PodShape, SpreadConstraint, keys};

use super::census::{Census, Clause, CohortId, Stance, TallyId};
use super::hosts::{Demand, Hosts};

/// The skews by which kube-scheduler spreads the pods of one owner that state no constraint.
const DEFAULT_SPREAD: [(&str, i64); 2] = [(keys::HOSTNAME, 3), (keys::ZONE, 5)];
/// What a bound pod's required affinity adds to the score of the pods that it selects.
const REQUIRED_AFFINITY_WEIGHT: i64 = 1;

pub(super) struct Profile {
    pub shape: Arc<PodShape>,
    pub demand: Demand,
    pub rules: usize,
    pub cohort: CohortId,
    pub family: Option<TallyId>,
    pub required_spread: Vec<Spread>,
    pub preferred_spread: Vec<Spread>,
    /// One pod must satisfy every affinity term, so these share a tally.
    pub affinity: Vec<Term>,
    pub anti_affinity: Vec<Term>,
    /// Negative weights repel.
    pub preferences: Vec<(Term, i64)>,
    /// What the pod does to later ones once it is bound.
    pub influences: Vec<(TallyId, usize)>,
}

#[derive(Clone, Copy)]
pub(super) struct Term {
    pub tally: TallyId,
    pub topology: usize,
}

pub(super) struct Spread {
    pub term: Term,
    pub per_host: bool,
    pub max_skew: i64,
    pub min_domains: usize,
    pub honor_node_affinity: bool,
    pub honor_taints: bool,
}

pub(super) struct Resolver<'a> {
    pub namespace: &'a Name,
    pub hosts: &'a mut Hosts,
    pub census: &'a mut Census,
}

impl Resolver<'_> {
    pub fn profile(mut self, shape: Arc<PodShape>, cohort: CohortId, family: Option<TallyId>) -> Profile {
        let mut spread = |required: bool| -> Vec<Spread> {
            shape.spread.iter().filter(|own| own.required == required).map(|own| self.spread(own)).collect()
        };
        let (required_spread, mut preferred_spread) = (spread(true), spread(false));
        if let Some(family) = family.filter(|_| shape.spread.is_empty()) {
            preferred_spread = DEFAULT_SPREAD.map(|(key, skew)| self.default_spread(family, key, skew)).into();
        }
        let anti_affinity: Vec<Term> = shape.anti_affinity.iter().map(|term| self.term(term)).collect();
        let attracted = shape.preferred_affinity.iter().map(|own| (&own.term, i64::from(own.weight)));
        let repelled = shape.preferred_anti_affinity.iter().map(|own| (&own.term, -i64::from(own.weight)));
        let preferences: Vec<_> = attracted.chain(repelled).map(|(term, weight)| (self.term(term), weight)).collect();

        let mut stances: Vec<_> = anti_affinity.iter().map(|term| (*term, Stance::Repel)).collect();
        stances.extend(preferences.iter().map(|(term, weight)| (*term, Stance::Score(*weight))));
        stances.extend(shape.affinity.iter().map(|term| (self.term(term), Stance::Score(REQUIRED_AFFINITY_WEIGHT))));
        let affinity = self.joint_terms(&shape.affinity);
        let Self { hosts, census, .. } = self;
        let influence =
            |(term, stance): (Term, Stance)| (term.tally, census.influence_of(term.tally, term.topology, stance));
        Profile {
            demand: hosts.demand(&shape.requests),
            rules: hosts.rules_of(&shape),
            shape,
            cohort,
            family,
            required_spread,
            preferred_spread,
            affinity,
            anti_affinity,
            preferences,
            influences: stances.into_iter().map(influence).collect(),
        }
    }

    fn term(&mut self, term: &AffinityTerm) -> Term {
        let tally = self.census.tally_of(vec![Clause::of_term(term, self.namespace)]);
        Term { tally, topology: self.hosts.topology_of(&term.key) }
    }

    fn joint_terms(&mut self, terms: &[AffinityTerm]) -> Vec<Term> {
        let clauses: Vec<Clause> = terms.iter().map(|term| Clause::of_term(term, self.namespace)).collect();
        let joint = |term: &AffinityTerm| Term {
            tally: self.census.tally_of(clauses.clone()),
            topology: self.hosts.topology_of(&term.key),
        };
        terms.iter().map(joint).collect()
    }

    fn spread(&mut self, constraint: &SpreadConstraint) -> Spread {
        // kube-scheduler counts no pod for an empty selector.
        let selector = constraint.selector.clone().filter(|selector| !selector.0.is_empty());
        let tally = self.census.tally_of(vec![Clause::within(self.namespace, selector)]);
        Spread {
            min_domains: constraint.min_domains.unwrap_or(1) as usize,
            honor_node_affinity: constraint.honor_node_affinity,
            honor_taints: constraint.honor_taints,
            ..self.default_spread(tally, &constraint.key, constraint.max_skew.into())
        }
    }

    fn default_spread(&mut self, tally: TallyId, key: &str, max_skew: i64) -> Spread {
        Spread {
            term: Term { tally, topology: self.hosts.topology_of(&key.into()) },
            per_host: key == keys::HOSTNAME,
            max_skew,
            min_domains: 1,
            honor_node_affinity: true,
            honor_taints: false,
        }
    }
}
