//! Runs a property over many seeds, and shrinks the first problem that breaks it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use tenon_model::*;
use tenon_planner::Problem;

use super::describe;
use super::generate::{Size, problem};

pub type Verdict = Result<(), String>;

pub fn holds(size: Size, quick: u64, property: impl Fn(&Problem) -> Verdict) {
    let seeds = crate::fixtures::seeds(quick);
    let judge =
        |problem: &Problem| catch_unwind(AssertUnwindSafe(|| property(problem))).unwrap_or(Err("it panics".into()));
    let failing: Vec<u64> = seeds.clone().filter(|seed| judge(&problem(*seed, size)).is_err()).collect();
    if let Some(seed) = failing.first() {
        let small = shrink(problem(*seed, size), |problem| judge(problem).is_err());
        let (count, first) = (failing.len(), &failing[..failing.len().min(30)]);
        let (problem, why) = (describe::problem(&small), judge(&small).unwrap_err());
        panic!(
            "{count} of the seeds {seeds:?} fail: {first:?}\nTENON_SEED={seed} replays this one. Shrunk:\n{problem}\n{why}"
        );
    }
}

/// Each takes one thing out of the problem, and says whether there was an `index`th such thing.
const CUTS: [fn(&mut Problem, usize) -> bool; 11] = [
    |problem, index| remove(&mut problem.pending, index),
    remove_host,
    |problem, index| remove(&mut problem.cluster.pools, index),
    |problem, index| remove(&mut problem.cluster.daemon_sets, index),
    |problem, index| remove(&mut problem.cluster.pods, index),
    |problem, index| remove(&mut problem.seats, index),
    remove_type,
    remove_offering,
    remove_pod_rule,
    remove_pool_rule,
    |problem, index| {
        problem.options = Default::default();
        index == 0
    },
];

fn shrink(mut problem: Problem, fails: impl Fn(&Problem) -> bool) -> Problem {
    for cut in CUTS.repeat(3) {
        let mut index = 0;
        loop {
            let mut smaller = problem.clone();
            if !cut(&mut smaller, index) {
                break;
            }
            if describe::problem(&smaller) != describe::problem(&problem) && fails(&smaller) {
                problem = smaller;
            } else {
                index += 1;
            }
        }
    }
    problem
}

fn remove<T>(items: &mut Vec<T>, index: usize) -> bool {
    (index < items.len()).then(|| items.remove(index)).is_some()
}

fn remove_host(problem: &mut Problem, index: usize) -> bool {
    let Some(name) = super::offers::host_names(problem).get(index).cloned() else { return false };
    problem.cluster.nodes.retain(|node| node.meta.name != name);
    problem.cluster.claims.retain(|claim| claim.meta.name != name);
    problem.cluster.pods.retain(|pod| pod.node.as_ref() != Some(&name));
    problem.seats.retain(|seat| seat.claim != name);
    true
}

fn remove_type(problem: &mut Problem, index: usize) -> bool {
    let mut types = problem.catalog.types().to_vec();
    let found = remove(&mut types, index);
    problem.catalog = Arc::new(Catalog::new(types));
    found
}

fn remove_offering(problem: &mut Problem, index: usize) -> bool {
    let mut types = problem.catalog.types().to_vec();
    let mut offerings =
        types.iter().enumerate().flat_map(|(own, kind)| (0..kind.offerings.len()).map(move |nth| (own, nth)));
    let Some((own, nth)) = offerings.nth(index) else { return false };
    Arc::make_mut(&mut types[own]).offerings.remove(nth);
    problem.catalog = Arc::new(Catalog::new(types));
    true
}

fn remove_pod_rule(problem: &mut Problem, index: usize) -> bool {
    const RULES: [fn(&mut PodShape); 11] = [
        |shape| shape.node_selector = Labels::default(),
        |shape| shape.node_affinity.clear(),
        |shape| shape.preferred_node_affinity.clear(),
        |shape| shape.tolerations.clear(),
        |shape| shape.spread.retain(|spread| *spread.key == *keys::ZONE),
        |shape| shape.spread.retain(|spread| *spread.key != *keys::ZONE),
        |shape| shape.affinity.clear(),
        |shape| shape.preferred_affinity.clear(),
        |shape| shape.anti_affinity.clear(),
        |shape| shape.preferred_anti_affinity.clear(),
        |shape| shape.host_ports.clear(),
    ];
    let seated = problem.seats.iter_mut().map(|seat| &mut seat.pod);
    let pods: Vec<_> = problem.pending.iter_mut().chain(&mut problem.cluster.pods).chain(seated).collect();
    let Some(app) = pods.get(index / (RULES.len() + 1)).map(|pod| pod.meta.labels.clone()) else { return false };
    for pod in pods.into_iter().filter(|pod| pod.meta.labels == app).map(Arc::make_mut) {
        match RULES.get(index % (RULES.len() + 1)) {
            Some(clear) => clear(Arc::make_mut(&mut pod.shape)),
            None => pod.volume_claims.clear(),
        }
    }
    true
}

fn remove_pool_rule(problem: &mut Problem, index: usize) -> bool {
    const RULES: [fn(&mut NodePool); 5] = [
        |pool| pool.limits = Resources::default(),
        |pool| pool.weight = 0,
        |pool| pool.template.labels = Labels::default(),
        |pool| pool.template.spec.taints.clear(),
        |pool| pool.template.spec.requirements.clear(),
    ];
    problem
        .cluster
        .pools
        .get_mut(index / RULES.len())
        .map(|pool| RULES[index % RULES.len()](Arc::make_mut(pool)))
        .is_some()
}
