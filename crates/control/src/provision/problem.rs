//! Describes the cluster to the planner.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use tenon_model::{Catalog, Kind, NodeClaim, NodePool, Object, ObjectKey, Pod, Resources, Snapshot, WorkloadKind};
use tenon_planner::{Options, Problem, Seat};

use super::market::{allowed_offerings, first_choice, planned_offering};
use crate::Control;
use crate::overlay::validate_overlay;
use crate::placement::{Class, Host};
use crate::pool::Allowance;

impl Control {
    /// The problem of finding room for `pending`, and a sentence for each pool that it leaves out.
    pub(crate) fn problem(&mut self, pending: Vec<Arc<Pod>>) -> (Problem, Vec<String>) {
        let (mut pools, mut left_out) = (Vec::new(), Vec::new());
        for pool in self.cluster.all::<NodePool>().cloned().collect::<Vec<_>>() {
            match self.allowance(&pool) {
                Allowance::Any | Allowance::One => pools.push(pool),
                Allowance::None(why) => left_out.push(format!("NodePool {} is not used: {why}", pool.meta.name)),
            }
        }
        let (catalog, shortage_ends) = self.market.on_sale(self.now);
        if let Some(at) = shortage_ends {
            self.provisioner.retry_at(at);
        }
        (Problem { pending, ..self.describe(pools, catalog) }, left_out)
    }

    /// The cluster and its seats, with these pools to buy from.
    pub(crate) fn describe(&self, pools: Vec<Arc<NodePool>>, catalog: Arc<Catalog>) -> Problem {
        let mut cluster = Snapshot { pools, ..self.snapshot() };
        let mut seats = Vec::new();
        for (demand, host) in self.seating.seated() {
            let pod = &demand.pod;
            match host {
                Host::Claim(claim) => seats.push(Seat { pod: pod.clone(), claim: claim.clone() }),
                Host::Node(node) => cluster.pods.push(Arc::new(Pod { node: Some(node.clone()), ..Pod::clone(pod) })),
            }
        }
        let options = Options {
            unsteered: !self.is_steering(),
            claim_requirements: true,
            skip_bound: true,
            ..self.settings.planner.clone()
        };
        Problem { cluster, catalog, pending: Vec::new(), seats, options, memo: self.provisioner.memo.clone() }
    }

    /// The pods with the spread constraints that kube-scheduler will hold them to.
    pub(crate) fn as_scheduled<'a>(&self, pods: impl Iterator<Item = &'a Arc<Pod>>) -> Vec<Arc<Pod>> {
        let (defaults, mut shapes) = (&self.settings.default_spread, BTreeMap::new());
        let spread = |pod: &Arc<Pod>| {
            let Pod { meta, shape, .. } = &**pod;
            if defaults.0.is_empty() {
                return pod.clone();
            }
            let owner = meta.owners.iter().filter(|owner| owner.controller).find_map(|owner| {
                self.cluster.workload(
                    WorkloadKind::parse(&owner.kind)?,
                    &ObjectKey::new(meta.namespace.clone(), owner.name.clone()),
                )
            });
            let peers = owner.map(|owner| &owner.selector);
            let apply = || defaults.apply(shape, (&meta.namespace, &meta.labels), peers, self.cluster.all());
            Arc::new(Pod {
                shape: shapes.entry((Class::of(pod), peers)).or_insert_with(apply).clone(),
                ..Pod::clone(pod)
            })
        };
        pods.map(spread).collect()
    }

    /// A claim that has not launched, filled in with what is expected of it.
    pub(crate) fn as_expected(&self, claim: &Arc<NodeClaim>) -> Arc<NodeClaim> {
        if claim.is_launched() {
            return claim.clone();
        }
        let mut expected = NodeClaim::clone(claim);
        let catalog = self.market.listed();
        if let Some(instance) = self.machines.get(&claim.meta.name).and_then(|machine| machine.instance()) {
            crate::lifecycle::describe_instance(&mut expected, instance);
        } else if let Some((planned, offering)) =
            planned_offering(catalog, claim).or_else(|| first_choice(allowed_offerings(catalog, claim)))
        {
            expected.meta.labels = planned.labels.merged(&offering.labels).merged(&claim.meta.labels);
            expected.status.allocatable = planned.allocatable.clone();
            // A NodeOverlay may have added resources.
            expected.status.allocatable.raise_to(&claim.requests);
            expected.status.capacity = self.capacity_at_stake(claim, &planned.capacity);
        }
        Arc::new(expected)
    }

    /// Until a claim has launched, a limit must leave room for the largest of its fallbacks.
    fn capacity_at_stake(&self, claim: &NodeClaim, planned: &Resources) -> Resources {
        let mut capacity = planned.clone();
        if self.cluster.pool_of(claim).is_some_and(|pool| !pool.limits.is_empty()) {
            allowed_offerings(self.market.listed(), claim).iter().for_each(|(own, _)| capacity.raise_to(&own.capacity));
        }
        capacity
    }

    /// Everything but the pools, with whatever is marked for deletion shown as deleting.
    fn snapshot(&self) -> Snapshot {
        // By address, since reading every pod's name costs as much as the rest of the snapshot.
        let seated = self.seating.seated().filter_map(|(demand, _)| self.cluster.pod(&demand.pod.meta.key()));
        let seated: FxHashSet<*const Pod> = seated.map(Arc::as_ptr).collect();
        let kinds = self.kinds.iter().filter(|kind| **kind != Kind::NodePool);
        let objects = kinds.flat_map(|kind| self.cluster.store.all(*kind)).filter_map(|object| {
            let (mut shown, is_leaving) = match object {
                Object::Pod(pod) if pod.node.is_none() || pod.is_terminal() || seated.contains(&Arc::as_ptr(pod)) => {
                    return None;
                }
                Object::NodeOverlay(overlay) if validate_overlay(overlay).is_err() => return None,
                Object::NodeClaim(claim) if !self.settings.serves(claim) => return None,
                // It may never launch, and pods that were seated on it would wait as long.
                Object::NodeClaim(claim) if !claim.is_launched() && self.outlasts_failures(claim) => return None,
                Object::NodeClaim(claim) => {
                    (Object::NodeClaim(self.as_expected(claim)), self.cluster.is_claim_leaving(claim))
                }
                Object::Node(node) => (object.clone(), self.cluster.is_node_leaving(node)),
                _ => (object.clone(), false),
            };
            if is_leaving && !shown.meta().is_deleting() {
                shown.meta_mut().deleted = Some(self.now);
            }
            Some(shown)
        });
        let uncreated = self.provisioner.uncreated().filter(|claim| !self.outlasts_failures(claim));
        objects.chain(uncreated.map(|claim| Object::NodeClaim(self.as_expected(claim)))).collect()
    }
}
