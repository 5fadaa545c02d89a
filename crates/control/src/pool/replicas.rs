//! Static pools, which keep a fixed number of nodes whatever the pods.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_model::{
    Catalog, ClaimSpec, Kind, Labels, Lifetime, Meta, Name, NodeClaim, NodePool, Operator, Requirement, Resources,
    SignedDuration, kaito, keys,
};
use tenon_planner::{PlannedNode, eviction_cost};

use super::Allowance;
use crate::Control;
use crate::lifecycle::{DO_NOT_DISRUPT, is_protected};
use crate::outbox::Step;
use crate::overview::Purpose;
use crate::protocol::{Notice, Severity};
use crate::provision::{allowed_offerings, first_choice};

/// How many nodes the pool keeps, if it is static.
pub fn static_size(pool: &NodePool) -> Option<usize> {
    let limit = pool.limits.find(keys::NODES).map_or(usize::MAX, |limit| limit.try_into().unwrap_or(0));
    Some(limit.min(pool.replicas? as usize))
}

/// The node that a static pool would launch next, if any is on sale.
pub fn static_node(pool: &Arc<NodePool>, catalog: &Catalog) -> Option<PlannedNode> {
    let claim = static_claim(pool, catalog);
    let (instance_type, offering) =
        first_choice(allowed_offerings(catalog.of_class(&pool.template.spec.class.name), &claim))?;
    let pool_labels = claim.meta.labels;
    Some(PlannedNode {
        pool: pool.clone(),
        instance_type: instance_type.clone(),
        offering: offering.clone(),
        labels: instance_type.labels.merged(&offering.labels).merged(&pool_labels),
        pool_labels,
        pods: Vec::new(),
        daemon_sets: Vec::new(),
        requests: Resources::default(),
        requirements: claim.spec.requirements,
        min_values_relaxed: false,
        price_overlaid: false,
        capacity_overlaid: false,
    })
}

/// The labels and requirements of a static pool's next claim.
fn static_claim(pool: &NodePool, catalog: &Catalog) -> NodeClaim {
    let template = &pool.template;
    let mut pool_labels = custom_labels(&template.spec.requirements, catalog).merged(&template.labels);
    pool_labels.insert(keys::NODE_POOL, pool.meta.name.clone());
    let labelled = pool_labels.iter().map(|(key, value)| Requirement::new(key.clone(), Operator::In, [value.clone()]));
    let requirements = template.spec.requirements.iter().cloned().chain(labelled).collect();
    let meta = Meta { labels: pool_labels, ..Meta::default() };
    let mut claim =
        NodeClaim { meta, spec: ClaimSpec { requirements, ..ClaimSpec::default() }, ..NodeClaim::default() };
    kaito::add_required_labels(&mut claim);
    claim
}

/// An allowed value for each key that the requirements make up.
fn custom_labels(requirements: &[Requirement], catalog: &Catalog) -> Labels {
    let keys: BTreeSet<&Name> = requirements.iter().map(|own| &own.key).filter(|key| !catalog.decides(key)).collect();
    let label = |key: &Name| {
        let on_key = || requirements.iter().filter(|requirement| requirement.key == *key);
        let listed = on_key().flat_map(|requirement| &*requirement.values).map(ToString::to_string);
        let least =
            on_key().filter(|own| matches!(own.operator, Operator::Gt | Operator::Gte)).filter_map(Requirement::bound);
        let least = least.max().unwrap_or(0);
        let numbers = (0..=listed.clone().count() as i64).map(|step| least.saturating_add(step).to_string());
        let value = listed.chain(numbers).find(|value| on_key().all(|requirement| requirement.allows(Some(value))))?;
        Some((key.clone(), value))
    };
    keys.into_iter().filter_map(label).collect()
}

impl Control {
    pub(super) fn keep_replicas(&mut self, pool: &Arc<NodePool>) -> Step {
        let Some((size, replicas)) = static_size(pool).zip(pool.replicas) else { return Ok(()) };
        if !self.settings.allows_static(pool) {
            let message = "the NodePool sets replicas, so it launches nothing without the feature gate StaticCapacity";
            let notice = Notice::new(Severity::Warning, message).about(Kind::NodePool, &pool.meta);
            self.say_once_in(SignedDuration::from_hours(1), notice.event("FeatureGateOff"));
            return Ok(());
        }
        self.await_lists()?;
        let members = self.members_of(pool).count();
        if members > replicas as usize {
            return self.shrink(pool);
        }
        if members < size {
            self.grow(pool, size - members);
        }
        Ok(())
    }

    fn grow(&mut self, pool: &Arc<NodePool>, missing: usize) {
        let count = match self.allowance(pool) {
            Allowance::Any => missing,
            Allowance::One => 1,
            Allowance::None(_) => return,
        };
        let (catalog, shortage_ends) = self.market.on_sale(self.now);
        if let Some(node) = static_node(pool, &catalog) {
            return (0..count).for_each(|_| {
                let claim = self.order_claim(&node);
                self.log_purchase(&claim, &node, Purpose::Replicas);
            });
        }
        // A Workspace shows the conditions of its claims and nothing of its pool, so it needs a claim that fails.
        if kaito::is_pooled(&pool.template.labels) {
            let NodeClaim { meta, spec, .. } = static_claim(pool, &catalog);
            return (0..count).for_each(|_| self.order_unplanned_claim(pool, &meta.labels, &spec.requirements));
        }
        self.report_empty_pool(pool);
        if let Some(at) = shortage_ends {
            self.agenda.wake_at(self.task.clone(), at);
        }
    }

    /// Deletes the claim that will be missed least. Those still being created count once they exist.
    fn shrink(&mut self, pool: &NodePool) -> Step {
        if self.provisioner.uncreated().any(|claim| claim.pool() == Some(&pool.meta.name)) {
            return Ok(());
        }
        let removable = self.members_of(pool).filter(|claim| !self.settings.is_foreign(claim));
        let ranked = removable.map(|claim| (self.value_of(claim), claim));
        let least = ranked.min_by(|(a, _), (b, _)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        let Some(claim) = least.map(|(_, claim)| claim.clone()) else { return Ok(()) };
        let notice = Notice::new(Severity::Info, "deleting nodeclaim").about(Kind::NodeClaim, &claim.meta);
        self.delete(Kind::NodeClaim, &claim.meta, [notice.field("reason", "scaled_down")])
    }

    /// Whether the claim is launched, protected and occupied, and then what evicting its pods would cost.
    fn value_of(&self, claim: &NodeClaim) -> ([bool; 3], f64) {
        let node = self.cluster.node_of(claim);
        let pods = || node.into_iter().flat_map(|node| self.cluster.pods_on(&node.meta.name));
        let is_protected = pods().any(|pod| is_protected(pod, self.now))
            || node.is_some_and(|node| node.meta.annotations.get(DO_NOT_DISRUPT) == Some("true"));
        let life_left = match (claim.spec.expire_after, claim.meta.created) {
            (Lifetime::Limited(limit), Some(created)) if limit.is_positive() => {
                (1.0 - self.now.duration_since(created).div_duration_f64(limit)).clamp(0.0, 1.0)
            }
            _ => 1.0,
        };
        let cost = pods().map(|pod| eviction_cost(pod)).sum::<f64>() * life_left;
        ([claim.is_launched(), is_protected, pods().any(|pod| pod.is_reschedulable())], cost)
    }
}
