//! PodDisruptionBudgets: the controller that keeps their status, and the Eviction API's use of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_control::protocol::{Target, WriteError};
use tenon_model::{Kind, Name, Object, ObjectKey, Pod, PodDisruptionBudget, PodPhase, SignedDuration};

use super::env::{Env, Event};
use super::store::{Delta, Store};

const REACTION_TIME: SignedDuration = SignedDuration::from_millis(50);

/// By namespace, then by name.
#[derive(Default)]
pub(super) struct PodBudgets(FxHashMap<Name, BTreeMap<Name, Tally>>);

struct Tally {
    budget: Arc<PodDisruptionBudget>,
    healthy: u32,
    /// How many of the selected pods each controller has, by its UID. Bare pods have an empty one.
    owners: BTreeMap<Name, u32>,
    /// As of the last sync.
    expected: u32,
    sync_is_due: bool,
}

fn is_healthy(pod: &Pod) -> bool {
    pod.is_active() && pod.status.ready == Some(true)
}

impl Tally {
    fn count(&mut self, pod: &Pod, change: i32) {
        if self.budget.selects(pod) {
            let owner = pod.meta.owners.first().map(|owner| owner.uid.clone()).unwrap_or_default();
            let owned = self.owners.entry(owner).or_default();
            *owned = owned.saturating_add_signed(change);
            self.healthy = self.healthy.saturating_add_signed(change * i32::from(is_healthy(pod)));
        }
    }

    /// Returns the sync to put on the agenda, unless one is there.
    fn request_sync(&mut self) -> Option<Event> {
        (!std::mem::replace(&mut self.sync_is_due, true)).then(|| Event::SyncPodBudget(self.budget.meta.key()))
    }

    fn allows(&self, pod: &Pod) -> bool {
        // A pod that is not Ready may go as long as the budget is met without it.
        let spare = u32::from(!is_healthy(pod));
        (!is_healthy(pod) && self.budget.always_allows_unhealthy)
            || self.budget.allows(self.healthy + spare, self.expected) > 0
    }
}

impl PodBudgets {
    pub fn observe(env: &mut Env, delta: &Delta) {
        let meta = delta.object.meta();
        let syncs: Vec<Event> = match &delta.object {
            Object::PodDisruptionBudget(budget) if delta.exists => {
                env.pod_budgets.track(&env.store, budget).request_sync().into_iter().collect()
            }
            Object::PodDisruptionBudget(_) => {
                env.pod_budgets.0.entry(meta.namespace.clone()).or_default().remove(&meta.name);
                return;
            }
            Object::Pod(pod) => {
                let recount = |tally: &mut Tally| {
                    let sides = [delta.pod_before().map(|old| (old, -1)), delta.exists.then_some((&**pod, 1))];
                    let concerned = sides.iter().flatten().any(|(pod, _)| tally.budget.selects(pod));
                    sides.into_iter().flatten().for_each(|(pod, change)| tally.count(pod, change));
                    concerned.then(|| tally.request_sync()).flatten()
                };
                let tallies = env.pod_budgets.0.get_mut(&meta.namespace).into_iter().flat_map(BTreeMap::values_mut);
                tallies.filter_map(recount).collect()
            }
            _ => return,
        };
        syncs.into_iter().for_each(|sync| env.after(REACTION_TIME, sync));
    }

    /// Writes the budget's status. `scale` gives the replicas of the controller with a UID.
    pub fn sync(&mut self, store: &mut Store, key: &ObjectKey, scale: impl Fn(&str) -> Option<u32>) {
        let Some(tally) = self.0.get_mut(&key.namespace).and_then(|tallies| tallies.get_mut(&key.name)) else { return };
        tally.sync_is_due = false;
        tally.owners.retain(|_, pods| *pods > 0);
        tally.expected = tally.owners.iter().map(|(owner, pods)| scale(owner).unwrap_or(*pods)).sum();
        let disruptions_allowed = Some(tally.budget.allows(tally.healthy, tally.expected));
        let budget = PodDisruptionBudget { disruptions_allowed, ..(*tally.budget).clone() };
        store.update(Object::PodDisruptionBudget(Arc::new(budget)));
    }

    /// Why the Eviction API would not delete the pod.
    pub fn refusal(&self, store: &Store, pod: &Target) -> Option<WriteError> {
        let pod = store.pod(&pod.key).filter(|pod| pod.is_active() && pod.status.phase != PodPhase::Pending)?;
        let mut tallies = self.0.get(&pod.meta.namespace)?.values().filter(|tally| tally.budget.selects(pod));
        let tally = tallies.next()?;
        if tallies.next().is_some() {
            return Some(WriteError::Unknown("the pod has more than one PodDisruptionBudget".into()));
        }
        (!tally.allows(pod)).then(|| WriteError::Throttled("it would violate the pod's disruption budget".into()))
    }

    fn track(&mut self, store: &Store, budget: &Arc<PodDisruptionBudget>) -> &mut Tally {
        let tallies = self.0.entry(budget.meta.namespace.clone()).or_default();
        let known = tallies.remove(&budget.meta.name).filter(|old| old.budget.selector == budget.selector);
        let mut tally = known.unwrap_or_else(|| {
            let owners = BTreeMap::new();
            let mut tally = Tally { budget: budget.clone(), healthy: 0, owners, expected: 0, sync_is_due: false };
            for object in store.list(Kind::Pod) {
                if let Object::Pod(pod) = object {
                    tally.count(&pod, 1);
                }
            }
            tally
        });
        tally.budget = budget.clone();
        tallies.entry(budget.meta.name.clone()).or_insert(tally)
    }
}
