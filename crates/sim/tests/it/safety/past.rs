//! The cluster as it is, and as a lagging watch may still show it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use tenon_control::protocol::Change;
use tenon_model::*;

/// The recent states of one object. `None` stands for before its creation and after its removal.
pub struct Timeline<T> {
    states: VecDeque<(Timestamp, Option<Arc<T>>)>,
    /// Its current state, or else its final one.
    pub last: Arc<T>,
}

impl<T> Timeline<T> {
    pub fn exists(&self) -> bool {
        self.states.back().is_some_and(|(_, state)| state.is_some())
    }

    pub fn states(&self) -> impl Iterator<Item = &T> {
        self.states.iter().filter_map(|(_, state)| state.as_deref())
    }

    /// What the controllers must know by now.
    pub fn always(&self, holds: impl Fn(&T) -> bool) -> bool {
        self.states.iter().all(|(_, state)| state.as_deref().is_some_and(&holds))
    }

    /// What the controllers may believe.
    pub fn ever(&self, holds: impl Fn(&T) -> bool) -> bool {
        self.states().any(holds)
    }
}

/// By UID.
pub struct Table<T>(BTreeMap<Name, Timeline<T>>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> Table<T> {
    pub fn get(&self, uid: &str) -> Option<&Timeline<T>> {
        self.0.get(uid)
    }

    /// Those that have just gone included.
    pub fn all(&self) -> impl Iterator<Item = &Timeline<T>> {
        self.0.values()
    }

    pub fn existing(&self) -> impl Iterator<Item = &T> {
        self.all().filter(|timeline| timeline.exists()).map(|timeline| &*timeline.last)
    }

    fn record(&mut self, now: Timestamp, uid: &Name, object: &Arc<T>, exists: bool) {
        let unborn = || Timeline { states: [(Timestamp::MIN, None)].into(), last: object.clone() };
        let timeline = self.0.entry(uid.clone()).or_insert_with(unborn);
        timeline.states.push_back((now, exists.then(|| object.clone())));
        timeline.last = object.clone();
    }

    fn forget_before(&mut self, horizon: Timestamp) {
        self.0.retain(|_, Timeline { states, .. }| {
            while states.get(1).is_some_and(|(since, _)| *since <= horizon) {
                states.pop_front();
            }
            states.iter().any(|(_, state)| state.is_some())
        });
    }
}

#[derive(Default)]
pub struct Past {
    pub now: Timestamp,
    /// The oldest moment that the controllers may take for the present.
    pub horizon: Timestamp,
    pub pools: Table<NodePool>,
    pub claims: Table<NodeClaim>,
    pub nodes: Table<Node>,
    pub pods: Table<Pod>,
    pub pod_budgets: Table<PodDisruptionBudget>,
}

impl Past {
    pub fn record(&mut self, change: &Change) {
        let (Change::Applied(object) | Change::Deleted(object)) = change else { return };
        let (now, uid, exists) = (self.now, &object.meta().uid, matches!(change, Change::Applied(_)));
        match object {
            Object::NodePool(pool) => self.pools.record(now, uid, pool, exists),
            Object::NodeClaim(claim) => self.claims.record(now, uid, claim, exists),
            Object::Node(node) => self.nodes.record(now, uid, node, exists),
            Object::Pod(pod) => self.pods.record(now, uid, pod, exists),
            Object::PodDisruptionBudget(budget) => self.pod_budgets.record(now, uid, budget, exists),
            _ => {}
        }
    }

    pub fn forget_before(&mut self, horizon: Timestamp) {
        self.horizon = horizon;
        self.pools.forget_before(horizon);
        self.claims.forget_before(horizon);
        self.nodes.forget_before(horizon);
        self.pods.forget_before(horizon);
        self.pod_budgets.forget_before(horizon);
    }

    pub fn pool_of(&self, claim: &NodeClaim) -> Option<&Timeline<NodePool>> {
        self.pools.all().find(|pool| claim.pool() == Some(&pool.last.meta.name))
    }

    pub fn claims_in(&self, pool: &NodePool) -> impl Iterator<Item = &Timeline<NodeClaim>> {
        self.claims.all().filter(|claim| claim.last.pool() == Some(&pool.meta.name))
    }

    pub fn node_at(&self, provider_id: &Name) -> Option<&Timeline<Node>> {
        self.nodes.all().find(|node| node.last.provider_id.as_ref() == Some(provider_id))
    }

    pub fn node_of(&self, claim: &NodeClaim) -> Option<&Timeline<Node>> {
        self.node_at(claim.status.provider_id.as_ref()?)
    }

    pub fn claim_of(&self, node: &Node) -> Option<&Timeline<NodeClaim>> {
        self.claims.all().find(|claim| node.provider_id.is_some() && claim.last.status.provider_id == node.provider_id)
    }

    pub fn node_under(&self, pod: &Pod) -> Option<&Timeline<Node>> {
        self.nodes.all().find(|node| pod.node.as_ref() == Some(&node.last.meta.name))
    }

    /// The pods that the controllers must know to be running there.
    pub fn residents(&self, node: &Node) -> impl Iterator<Item = &Timeline<Pod>> {
        let resides = |pod: &Pod| pod.node.as_ref() == Some(&node.meta.name) && pod.is_active();
        self.pods.all().filter(move |pod| pod.always(resides))
    }

    /// Whether the controllers must know that the pod's `do-not-disrupt` is in force.
    pub fn is_protected(&self, pod: &Timeline<Pod>) -> bool {
        pod.always(|pod| match pod.meta.annotations.get(DO_NOT_DISRUPT) {
            None => false,
            Some(_) if !pod.is_active() => false,
            Some("true") => true,
            Some(period) => pod.status.started.is_none_or(|at| self.now < at + parse_duration(period).unwrap()),
        })
    }

    /// Whether the controllers must know that the Eviction API would refuse the pod.
    pub fn is_unevictable(&self, pod: &Timeline<Pod>) -> bool {
        let budgets: Vec<_> = self.pod_budgets.all().filter(|own| own.always(|own| own.selects(&pod.last))).collect();
        let is_spent =
            |budget: &&Timeline<PodDisruptionBudget>| budget.always(|own| own.disruptions_allowed == Some(0));
        pod.always(|pod| pod.status.ready == Some(true) && is_drained(pod))
            && (budgets.len() > 1 || budgets.iter().any(is_spent))
    }
}

pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
/// Such a pod is moved by a rollout, which needs no eviction.
pub const SURGE: &str = "tenon.dev/surge";

/// Whether a drain must evict the pod.
pub fn is_drained(pod: &Pod) -> bool {
    !pod.shape.tolerates(&Taint::new(keys::DISRUPTED_TAINT, "", TaintEffect::NoSchedule))
}

/// Why the claim's node has been picked for voluntary disruption, if it has.
pub fn disruption_reason(claim: &NodeClaim) -> Option<&str> {
    let condition = claim.status.conditions.get("DisruptionReason")?;
    (condition.status == ConditionStatus::True).then_some(&condition.reason)
}
