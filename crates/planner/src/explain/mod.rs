//! Answers "why?" about one pod or one node of a finished [`Plan`].
//!
//! The plan is put back on a [`Fleet`] without the pods in question, and every other place is then asked whether it
//! would take them. The answers come from the planner's own tests, so they cannot disagree with it.

mod node;
mod obstacle;
mod pod;
mod trial;

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use tenon_model::Pod;

pub use node::{Excluded, NodeExplanation, Purchase, Rejection, explain_existing_node, explain_planned_node};
pub use obstacle::Obstacle;
pub use pod::{PodExplanation, Refusal, Whereabouts, explain_pod};

use crate::access::Scene;
use crate::fleet::Fleet;
use crate::market::Market;
use crate::setting::Setting;
use crate::{Plan, PlannedNode, Problem};

/// A problem in which some pods, bound or not, have been lifted from their place.
struct Replay {
    scene: Scene,
    group_of: FxHashMap<*const Pod, usize>,
    lifted: FxHashSet<*const Pod>,
}

impl Replay {
    fn new(problem: &Problem, lifted: &[Arc<Pod>]) -> Self {
        let pending: FxHashSet<_> = problem.pending.iter().map(Arc::as_ptr).collect();
        let bound = lifted.iter().filter(|pod| !pending.contains(&Arc::as_ptr(pod)));
        let movable: Vec<_> = problem.pending.iter().chain(bound).cloned().collect();
        let scene = Scene::new(Setting::new(problem, &movable, problem.options.clone()));
        let groups = scene.setting.groups.iter().enumerate();
        let group_of = groups.flat_map(|(index, group)| group.pods.iter().map(move |pod| (Arc::as_ptr(pod), index)));
        Self { group_of: group_of.collect(), scene, lifted: lifted.iter().map(Arc::as_ptr).collect() }
    }

    fn group(&self, pod: &Arc<Pod>) -> usize {
        self.group_of[&Arc::as_ptr(pod)]
    }

    /// The cluster as the plan leaves it, but for the lifted pods and any new node that holds only those.
    fn fleet(&self, plan: &Plan) -> Fleet<'_> {
        let mut fleet = Fleet::new(&self.scene);
        let Setting { hosts, market, .. } = &self.scene.setting;
        let staying = |pods: &[Arc<Pod>]| -> Vec<usize> {
            pods.iter().filter(|pod| !self.lifted.contains(&Arc::as_ptr(pod))).map(|pod| self.group(pod)).collect()
        };
        for placement in &plan.existing {
            let host = hosts.iter().position(|host| host.name == placement.host).expect("plans use existing hosts");
            staying(&placement.pods).into_iter().for_each(|group| fleet.place(group, host, 1));
        }
        for planned in &plan.nodes {
            let groups = staying(&planned.pods);
            if let Some(offer) = offer_of(market, planned).filter(|_| !groups.is_empty()) {
                let node = fleet.open(offer);
                groups.into_iter().for_each(|group| fleet.place(group, node, 1));
            }
        }
        fleet
    }
}

/// Lifting bound pods can change a pool's choices of custom labels, so the node's own is only preferred.
fn offer_of(market: &Market, node: &PlannedNode) -> Option<usize> {
    let same = (0..market.offers.len()).filter(|&offer| {
        market.offering(offer).price == node.offering.price
            && market.machine(offer).instance_type.name == node.instance_type.name
            && market.pool(offer).meta.name == node.pool.meta.name
            && market.offering(offer).labels == node.offering.labels
    });
    same.min_by_key(|&offer| market.variants[market.machine(offer).variant] != node.pool_labels)
}
