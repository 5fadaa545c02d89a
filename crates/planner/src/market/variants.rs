//! The choices that a NodePool leaves open for its custom labels, narrowed to those that some pod can tell apart.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;
use tenon_model::{Catalog, Labels, Name, NodePool, Operator, Requirement};

/// Beyond this many combinations, only those that some pod asks for are offered.
const ALL_COMBINATIONS: usize = 64;

/// What pods ask of node labels.
#[derive(Default)]
pub struct Wishes {
    /// Requirements that some pod wants met together.
    pub terms: BTreeSet<Vec<Requirement>>,
    /// Topology keys, with the values that existing nodes have.
    pub topologies: BTreeMap<Name, BTreeSet<Name>>,
}

/// A key and the values worth trying, the default first. `None` leaves the label out.
type Choice<'a> = (&'a Name, Vec<Option<Name>>);

/// The sets of labels that the pool's nodes may get; none if its requirements contradict each other.
pub fn of(pool: &NodePool, catalog: &Catalog, wishes: &Wishes) -> Vec<Labels> {
    let fixed = super::pool_labels(pool);
    let mut by_key: BTreeMap<&Name, Vec<&Requirement>> = BTreeMap::new();
    for requirement in pool.template.spec.requirements.iter().filter(|requirement| !catalog.decides(&requirement.key)) {
        by_key.entry(&requirement.key).or_default().push(requirement);
    }
    let choices: Vec<Choice> =
        by_key.into_iter().map(|(key, allowed)| (key, values(key, &allowed, fixed.get_name(key), wishes))).collect();
    let labels = |picks: &Vec<usize>| {
        let chosen = choices
            .iter()
            .zip(picks)
            .filter_map(|((key, values), &pick)| Some(((*key).clone(), values[pick].clone()?)));
        fixed.merged(&chosen.collect())
    };
    combinations(&choices, wishes).iter().map(labels).collect()
}

fn values(key: &Name, allowed: &[&Requirement], fixed: Option<&Name>, wishes: &Wishes) -> Vec<Option<Name>> {
    let wished: Vec<&Requirement> = wishes.terms.iter().flatten().filter(|wish| wish.key == *key).collect();
    let domains = wishes.topologies.get(key);
    let mut values: Vec<Option<Name>> = match (fixed, allowed.iter().find(|own| own.operator == Operator::In)) {
        (Some(value), _) => vec![Some(value.clone())],
        (None, Some(listed)) => listed.values.iter().cloned().map(Some).collect(),
        (None, None) => {
            let mentioned = || allowed.iter().chain(&wished);
            let named: BTreeSet<&Name> =
                mentioned().flat_map(|any| &*any.values).chain(domains.into_iter().flatten()).collect();
            let number = |number: i64| Name::from(number.to_string());
            let fresh = (0..).map(number).find(|value| !named.contains(value));
            let edges = mentioned().filter(|any| any.operator.is_bound()).filter_map(|any| any.bound());
            let beside =
                edges.flat_map(|edge| [edge.saturating_add(1), edge.saturating_sub(1)]).filter(|&edge| edge >= 0);
            fresh
                .into_iter()
                .chain(named.iter().map(|&name| name.clone()))
                .chain(beside.map(number))
                .map(Some)
                .chain([None])
                .collect()
        }
    };
    values.retain(|value| allowed.iter().all(|own| own.allows(value.as_deref())));
    let mut seen = FxHashSet::default();
    values.retain(|value| {
        let verdicts: Vec<bool> = wished.iter().map(|wish| wish.allows(value.as_deref())).collect();
        seen.insert((verdicts, domains.and(value.clone())))
    });
    values
}

/// Each combination picks one value of each choice.
fn combinations(choices: &[Choice], wishes: &Wishes) -> BTreeSet<Vec<usize>> {
    let with = |picks: &Vec<usize>, choice: usize| {
        let picks = picks.clone();
        (0..choices[choice].1.len()).map(move |pick| {
            let mut picks = picks.clone();
            picks[choice] = pick;
            picks
        })
    };
    let mut all = BTreeSet::from([vec![0; choices.len()]]);
    let total = choices.iter().fold(1_usize, |total, (_, values)| total.saturating_mul(values.len()));
    if total > ALL_COMBINATIONS {
        all.extend(wishes.terms.iter().filter_map(|term| {
            let meets = |key: &Name, value: &Option<Name>| {
                term.iter().all(|wish| wish.key != *key || wish.allows(value.as_deref()))
            };
            choices
                .iter()
                .map(|(key, values)| values.iter().position(|value| meets(key, value)))
                .collect::<Option<Vec<_>>>()
        }));
    }
    for (index, (key, _)) in choices.iter().enumerate() {
        if total <= ALL_COMBINATIONS || wishes.topologies.contains_key(*key) {
            all = all.iter().flat_map(|picks| with(picks, index)).collect();
        }
    }
    all
}
