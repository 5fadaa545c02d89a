//! Where a pod runs or would go, and what keeps it from everywhere else.

use std::cmp::Reverse;
use std::slice;
use std::sync::Arc;

use tenon_model::{Name, Pod, keys};

use super::{Obstacle, Replay};
use crate::fleet::Fleet;
use crate::topology::Strictness;
use crate::{Plan, PoolCause, Problem, Reason, diagnose};

#[derive(Clone, Debug)]
pub struct PodExplanation {
    pub pod: Arc<Pod>,
    pub whereabouts: Whereabouts,
    /// The NodePools that could not buy a node for it, the closest first.
    pub pools: Vec<PoolCause>,
    /// The other existing nodes that would take it, once the rest of the plan is in place.
    pub takers: Vec<Name>,
    /// Those that would not, the commonest obstacle first.
    pub refusals: Vec<Refusal>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Whereabouts {
    Bound(Name),
    /// It fits on an existing or in-flight node.
    Existing(Name),
    /// An index into [`Plan::nodes`].
    Planned(usize),
    Unschedulable(Reason),
    /// It has no node and gets none: it is finished, terminating or a DaemonSet's.
    NotWaiting,
}

#[derive(Clone, Debug)]
pub struct Refusal {
    /// That of the first node, which came closest.
    pub obstacle: Obstacle,
    pub nodes: Vec<Name>,
}

/// `pod` must be one of the problem's, pending or in its cluster, and `plan` the problem's plan.
pub fn explain_pod(problem: &Problem, plan: &Plan, pod: &Arc<Pod>) -> PodExplanation {
    let whereabouts = whereabouts(plan, pod);
    let (pools, takers, refusals) = Default::default();
    let mut explanation = PodExplanation { pod: pod.clone(), whereabouts, pools, takers, refusals };
    if pod.is_reschedulable() && explanation.whereabouts != Whereabouts::NotWaiting {
        let replay = Replay::new(problem, slice::from_ref(pod));
        let (fleet, group) = (replay.fleet(plan), replay.group(pod));
        if diagnose::obstacle(&fleet.setting().groups[group]).is_none() {
            explanation.ask_pools(problem, plan, &fleet, group);
            explanation.ask_hosts(&fleet, group);
        }
    }
    explanation
}

fn whereabouts(plan: &Plan, pod: &Arc<Pod>) -> Whereabouts {
    let holds = |pods: &[Arc<Pod>]| pods.iter().any(|other| Arc::ptr_eq(other, pod));
    let placed = plan.existing.iter().find(|placement| holds(&placement.pods));
    let unplaced = plan.unschedulable.iter().find(|group| holds(&group.pods));
    (plan.nodes.iter().position(|node| holds(&node.pods)).map(Whereabouts::Planned))
        .or(placed.map(|placement| Whereabouts::Existing(placement.host.as_str().into())))
        .or(unplaced.map(|group| Whereabouts::Unschedulable(group.reason.clone())))
        .or(pod.node.clone().map(Whereabouts::Bound))
        .unwrap_or(Whereabouts::NotWaiting)
}

impl PodExplanation {
    fn ask_pools(&mut self, problem: &Problem, plan: &Plan, fleet: &Fleet, group: usize) {
        match &self.whereabouts {
            Whereabouts::Unschedulable(Reason::Pools(causes)) => self.pools = causes.clone(),
            &Whereabouts::Planned(node) => {
                let own = plan.nodes[node].labels.get_name(keys::NODE_POOL);
                self.pools = diagnose::refusing_pools(fleet, &problem.catalog, group);
                self.pools.retain(|cause| Some(&cause.pool) != own);
            }
            _ => {}
        }
    }

    fn ask_hosts(&mut self, fleet: &Fleet, group: usize) {
        let (own, strictness) = match &self.whereabouts {
            Whereabouts::Bound(node) | Whereabouts::Existing(node) => (Some(&**node), Strictness::Actual),
            Whereabouts::Planned(_) => (None, Strictness::Intended),
            Whereabouts::Unschedulable(_) | Whereabouts::NotWaiting => (None, Strictness::Actual),
        };
        let hosts = fleet.setting().hosts.iter().map(|host| host.name.as_str()).enumerate();
        let mut verdicts: Vec<(Name, Option<Obstacle>)> = hosts
            .filter(|&(_, name)| Some(name) != own)
            .map(|(host, name)| (name.into(), host_obstacle(fleet, group, host, strictness)))
            .collect();
        verdicts.sort_by_key(|(_, obstacle)| Reverse(obstacle.as_ref().map(Obstacle::nearness)));
        for (name, obstacle) in verdicts {
            let Some(obstacle) = obstacle else {
                self.takers.push(name);
                continue;
            };
            match self.refusals.iter_mut().find(|refusal| refusal.obstacle.is_like(&obstacle)) {
                Some(refusal) => refusal.nodes.push(name),
                None => self.refusals.push(Refusal { obstacle, nodes: vec![name] }),
            }
        }
        self.refusals.sort_by_key(|refusal| Reverse(refusal.nodes.len()));
    }
}

fn host_obstacle(fleet: &Fleet, group: usize, index: usize, strictness: Strictness) -> Option<Obstacle> {
    let setting = fleet.setting();
    let host = &setting.hosts[index];
    let objection = || fleet.ledger.objection(group, fleet.spot(index), strictness);
    (host.is_deleting.then_some(Obstacle::Deleting))
        .or_else(|| Obstacle::of_node(&setting.groups[group], host.name.as_str(), &host.labels, &host.taints))
        .or_else(|| Obstacle::of_room(setting, &fleet.size(group, Some(index)), &fleet.nodes[index].free))
        .or_else(|| Some(Obstacle::of_rule(&setting.topology, objection()?)))
}
