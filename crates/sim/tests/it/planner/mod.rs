//! The planner's properties, over random problems, as the independent checker judges them.

mod apps;
mod checker;
mod describe;
mod exhaustive;
mod generate;
mod harness;
mod moves;
mod offers;

use std::collections::BTreeSet;
use std::sync::Arc;

use fastrand::Rng;
use tenon_model::*;
use tenon_planner::{Effort, Memo, Options, Plan, PlannedNode, Problem, plan};
use tenon_sim::check_plan;

use crate::fixtures::shape;
use generate::Size;
use harness::{Verdict, holds};
use offers::{Offer, host_names, offers, placement, plan_of};

fn fail(plan: &Plan, why: impl std::fmt::Display) -> Verdict {
    Err(format!("Plan:\n{}\n{why}", describe::plan(plan)))
}

fn left_out(plan: &Plan) -> impl Iterator<Item = &Arc<Pod>> {
    plan.unschedulable.iter().flat_map(|group| &group.pods)
}

#[test]
fn every_plan_passes_the_checker_and_costs_at_least_its_bound() {
    holds(Size::Full, 250, |problem| {
        [(Effort::Normal, false), (Effort::Quick, false), (Effort::Quick, true)].into_iter().try_for_each(
            |(effort, unsteered)| {
                let problem = &Problem { options: Options { unsteered, ..problem.options.clone() }, ..problem.clone() };
                let plan = plan(problem, effort);
                match check_plan(problem, &plan) {
                    Err(violation) => fail(&plan, format!("{violation} ({effort:?}, unsteered: {unsteered})")),
                    Ok(()) if plan.lower_bound > plan.cost => fail(&plan, "the bound is above the cost"),
                    Ok(()) => Ok(()),
                }
            },
        )
    });
}

#[test]
fn what_is_remembered_of_earlier_problems_changes_no_plan() {
    let edits: [fn(&mut Problem); 7] = [
        |_| {},
        |problem| problem.pending.truncate(1),
        |problem| problem.options.node_cost = HourlyPrice::from_nanos(500_000_000),
        |problem| problem.cluster.overlays.clear(),
        |problem| problem.catalog = Arc::new(Catalog::new(problem.catalog.types().iter().skip(1).cloned())),
        |problem| {
            problem.cluster.pools.iter_mut().for_each(|pool| Arc::make_mut(pool).template.spec.requirements.clear())
        },
        |problem| problem.cluster.pools.iter_mut().for_each(|pool| Arc::make_mut(pool).limits = Resources::default()),
    ];
    holds(Size::Full, 20, |problem| {
        let expected = describe::plan(&plan(&Problem { memo: Memo::default(), ..problem.clone() }, Effort::Quick));
        edits.iter().try_for_each(|edit| {
            let mut earlier = Problem { memo: Memo::default(), ..problem.clone() };
            edit(&mut earlier);
            plan(&earlier, Effort::Quick);
            let later = plan(&Problem { memo: earlier.memo, ..problem.clone() }, Effort::Quick);
            if describe::plan(&later) == expected { Ok(()) } else { fail(&later, format!("Afresh:\n{expected}")) }
        })
    });
}

#[test]
fn input_order_changes_neither_the_cost_nor_how_many_pods_are_placed() {
    holds(Size::Full, 100, |problem| {
        let (first, second) = (plan(problem, Effort::Normal), plan(&shuffled(problem), Effort::Normal));
        if (first.cost, left_out(&first).count()) == (second.cost, left_out(&second).count()) {
            return Ok(());
        }
        fail(&first, format!("Shuffled:\n{}", describe::plan(&second)))
    });
}

#[test]
fn a_pod_is_called_unschedulable_only_if_it_cannot_be_added() {
    holds(Size::Full, 100, |problem| {
        let (plan, offers) = (plan(problem, Effort::Normal), offers(problem));
        let mut tried = BTreeSet::new();
        for pod in left_out(&plan).filter(|pod| tried.insert((&pod.meta.labels, &pod.volume_claims))) {
            if let Some(better) =
                with_one_more(problem, &plan, &offers, pod).find(|own| check_plan(problem, own).is_ok())
            {
                return fail(&plan, format!("There is room for {}:\n{}", pod.meta.name, describe::plan(&better)));
            }
        }
        Ok(())
    });
}

#[test]
fn small_problems_match_an_exhaustive_search() {
    holds(Size::Tiny { hosts: 0 }, 100, is_optimal);
}

#[test]
fn small_problems_with_an_existing_node_match_an_exhaustive_search() {
    holds(Size::Tiny { hosts: 1 }, 50, is_optimal);
}

#[test]
fn any_machine_that_a_claim_allows_will_do_and_none_is_cheaper() {
    holds(Size::Full, 50, |problem| {
        let problem =
            &Problem { options: Options { claim_requirements: true, ..problem.options.clone() }, ..problem.clone() };
        let (plan, offers) = (plan(problem, Effort::Normal), offers(problem));
        (0..plan.nodes.len()).try_for_each(|index| {
            check_fallbacks(problem, &plan, index, &offers).or_else(|why| {
                let requirements: Vec<_> = plan.nodes[index].requirements.iter().map(ToString::to_string).collect();
                fail(&plan, format!("new-{index} requires {requirements:?}, but {why}"))
            })
        })
    });
}

#[test]
fn the_random_problems_reach_every_kind_of_outcome() {
    let plans: Vec<Plan> = (0..100).map(|seed| plan(&generate::problem(seed, Size::Full), Effort::Quick)).collect();
    let share = |holds: fn(&Plan) -> bool| plans.iter().filter(|plan| holds(plan)).count();
    assert!(share(|plan| plan.nodes.len() > 2) >= 30);
    assert!(share(|plan| !plan.existing.is_empty()) >= 15);
    assert!((15..=85).contains(&share(|plan| plan.unschedulable.is_empty())));
}

#[test]
fn the_searches_improve_on_a_plan_that_is_wasteful_and_leaves_a_pod_out() {
    let problem = checker::problem(vec![shape(500); 3]);
    let nodes = [0, 1].map(|pod| checker::small(&problem, "a", &[pod]));
    let (poor, offers) = (plan_of(&problem, nodes.into(), Vec::new()), offers(&problem));
    assert_eq!(exhaustive::cheaper_than(&problem, &poor).map(|best| best.cost.dollars()), Some(0.1));
    let additions = with_one_more(&problem, &poor, &offers, &problem.pending[2]);
    assert_eq!(additions.filter(|plan| check_plan(&problem, plan).is_ok()).count(), 2 + offers.len());
}

fn is_optimal(problem: &Problem) -> Verdict {
    let plan = plan(problem, Effort::Normal);
    exhaustive::cheaper_than(problem, &plan)
        .map_or(Ok(()), |best| fail(&plan, format!("Optimum:\n{}", describe::plan(&best))))
}

fn shuffled(problem: &Problem) -> Problem {
    let (mut problem, mut random) = (problem.clone(), Rng::with_seed(1));
    let mut objects: Vec<Object> = problem.cluster.objects().collect();
    let mut types = problem.catalog.types().to_vec();
    random.shuffle(&mut objects);
    random.shuffle(&mut problem.pending);
    random.shuffle(&mut problem.seats);
    types.iter_mut().for_each(|own| random.shuffle(&mut Arc::make_mut(own).offerings));
    Problem { cluster: objects.into_iter().collect(), catalog: Arc::new(Catalog::new(types)), ..problem }
}

/// The plan with the pod added to each existing node, each planned one, and each that could be bought.
fn with_one_more<'a>(
    problem: &'a Problem,
    plan: &'a Plan,
    offers: &'a [Offer],
    pod: &'a Arc<Pod>,
) -> impl Iterator<Item = Plan> {
    // The checker does not count instance types, so it would accept what strict minValues forbid.
    let is_open = |pool: &NodePool| {
        problem.options.relax_min_values || pool.template.spec.requirements.iter().all(|own| own.min_values.is_none())
    };
    let on_existing = host_names(problem).into_iter().map(|host| {
        plan_of(problem, plan.nodes.clone(), [&plan.existing[..], &[placement(&host, vec![pod.clone()])]].concat())
    });
    let on_planned = (0..plan.nodes.len()).filter(move |index| is_open(&plan.nodes[*index].pool)).map(|index| {
        let mut nodes = plan.nodes.clone();
        nodes[index].pods.push(pod.clone());
        nodes[index].requests += &pod.shape.requests;
        plan_of(problem, nodes, plan.existing.clone())
    });
    let on_new = offers.iter().filter(move |offer| is_open(&offer.pool) && offer.holds(&[], pod)).map(|offer| {
        plan_of(problem, [&plan.nodes[..], &[offer.node(vec![pod.clone()])]].concat(), plan.existing.clone())
    });
    on_existing.chain(on_planned).chain(on_new)
}

fn check_fallbacks(problem: &Problem, plan: &Plan, index: usize, offers: &[Offer]) -> Verdict {
    let node: &PlannedNode = &plan.nodes[index];
    let is_allowed = |offer: &&Offer| {
        node.pool_labels.iter().all(|(key, value)| offer.labels.get_name(key) == Some(value))
            && node.requirements.iter().all(|requirement| requirement.allows_node(&offer.labels))
    };
    let allowed: Vec<&Offer> = offers.iter().filter(is_allowed).collect();
    if !allowed
        .iter()
        .any(|offer| offer.instance_type.name == node.instance_type.name && offer.offering == node.offering)
    {
        return Err("that rules out the planned offering".into());
    }
    for requirement in node.pool.template.spec.requirements.iter().filter(|_| !node.min_values_relaxed) {
        let values: BTreeSet<_> = allowed.iter().filter_map(|offer| offer.labels.get(&requirement.key)).collect();
        if requirement.min_values.is_some_and(|least| values.len() < least as usize) {
            return Err(format!("that leaves too few values of {}", requirement.key));
        }
    }
    allowed.into_iter().try_for_each(|offer| {
        let mut nodes = plan.nodes.clone();
        nodes[index] = offer.node(node.pods.clone());
        let name = format!("{} {:?}", offer.instance_type.name, offer.offering.labels);
        match check_plan(problem, &plan_of(problem, nodes, plan.existing.clone())) {
            _ if offer.offering.price < node.offering.price => Err(format!("{name} is cheaper")),
            verdict => verdict.map_err(|violation| format!("with {name}, {violation}")),
        }
    })
}
