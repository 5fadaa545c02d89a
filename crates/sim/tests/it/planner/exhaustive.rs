//! Tries every way of placing a few pods.

use std::cmp::Reverse;
use std::sync::Arc;

use tenon_model::*;
use tenon_planner::{Plan, Problem};
use tenon_sim::{Violation, check_plan};

use super::offers::{Offer, host_names, offers, placement, plan_of};

struct Search<'a> {
    problem: &'a Problem,
    /// Has an empty node for every offer, so that no plan saves by keeping a zone out of a pod's spread.
    with_all_domains: Problem,
    /// Cheapest first.
    offers: &'a [Offer],
    existing: Vec<(Name, Vec<Arc<Pod>>)>,
    nodes: Vec<(&'a Offer, Vec<Arc<Pod>>)>,
    ceiling: HourlyPrice,
    best: Option<Plan>,
}

/// The cheapest valid plan for the pods that `plan` places, if it costs less.
pub fn cheaper_than(problem: &Problem, plan: &Plan) -> Option<Plan> {
    let mut offers = offers(problem);
    offers.sort_by_key(|offer| offer.offering.price);
    let mut with_all_domains = problem.clone();
    for (index, offer) in offers.iter().enumerate() {
        let (_, mut node) = offer.launched(&format!("domain{index}"), true, true);
        node.meta.labels.remove(keys::NODE_POOL);
        node.meta.labels.remove(keys::INSTANCE_TYPE);
        with_all_domains.cluster.nodes.push(Arc::new(node));
    }
    let existing = host_names(problem).into_iter().map(|name| (name, Vec::new())).collect();
    let mut search = Search {
        problem,
        with_all_domains,
        offers: &offers,
        existing,
        nodes: Vec::new(),
        ceiling: plan.cost,
        best: None,
    };
    let placed = plan.nodes.iter().flat_map(|node| &node.pods).chain(plan.existing.iter().flat_map(|own| &own.pods));
    let mut pods: Vec<_> = placed.cloned().collect();
    pods.sort_by_key(|pod| Reverse(pod.shape.requests.cpu()));
    search.place(&pods, HourlyPrice::ZERO);
    search.best
}

impl Search<'_> {
    fn place(&mut self, pods: &[Arc<Pod>], cost: HourlyPrice) {
        if cost + self.least_outlay(pods) >= self.ceiling {
            return;
        }
        let plan = self.plan();
        let verdict = check_plan(self.problem, &plan);
        let Some((pod, rest)) = pods.split_first() else {
            if verdict.is_ok() && check_plan(&self.with_all_domains, &plan).is_ok() {
                (self.ceiling, self.best) = (cost, Some(plan));
            }
            return;
        };
        // More pods can mend an order, but nothing else.
        if verdict.is_err_and(|violation| !matches!(violation, Violation::NoOrder { .. })) {
            return;
        }
        for index in 0..self.existing.len() {
            self.existing[index].1.push(pod.clone());
            self.place(rest, cost);
            self.existing[index].1.pop();
        }
        for index in 0..self.nodes.len() {
            let (offer, own) = &mut self.nodes[index];
            if offer.holds(own, pod) {
                own.push(pod.clone());
                self.place(rest, cost);
                self.nodes[index].1.pop();
            }
        }
        for offer in self.offers.iter().filter(|offer| offer.holds(&[], pod)) {
            self.nodes.push((offer, vec![pod.clone()]));
            self.place(rest, cost + offer.offering.price);
            self.nodes.pop();
        }
    }

    /// A pod that fits on no node so far needs another.
    fn least_outlay(&self, pods: &[Arc<Pod>]) -> HourlyPrice {
        let is_homeless =
            |pod: &&Arc<Pod>| self.existing.is_empty() && !self.nodes.iter().any(|(offer, own)| offer.holds(own, pod));
        let cheapest =
            |pod: &Arc<Pod>| self.offers.iter().find(|offer| offer.holds(&[], pod)).map(|offer| offer.offering.price);
        pods.iter().filter(is_homeless).filter_map(cheapest).max().unwrap_or_default()
    }

    fn plan(&self) -> Plan {
        let nodes = self.nodes.iter().map(|(offer, pods)| offer.node(pods.clone()));
        let existing = self.existing.iter().map(|(host, pods)| placement(host, pods.clone()));
        plan_of(self.problem, nodes.collect(), existing.collect())
    }
}
