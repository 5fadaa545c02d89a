//! The controllers that keep replicas running: ReplicaSets (a Deployment is one), StatefulSets, Jobs and CronJobs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{
    Concurrency, Kind, Meta, Name, Object, ObjectKey, Owner, Pod, PodPhase, Schedule, SignedDuration, Workload,
    WorkloadKind,
};

use super::env::{Env, Event};
use super::store::{Delta, Store, target};
use super::{owner_reference, volumes};

const REACTION_TIME: SignedDuration = SignedDuration::from_millis(10);
const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

pub(super) type WorkloadKey = (WorkloadKind, ObjectKey);

#[derive(Default)]
pub(super) struct Workloads {
    sets: FxHashMap<WorkloadKey, Set>,
    /// By the UID that pods name as their owner's.
    owners: FxHashMap<Name, WorkloadKey>,
}

struct Set {
    workload: Workload,
    owner: Owner,
    /// Its pods that have neither ended nor been deleted.
    active: BTreeSet<Name>,
    succeeded: u32,
    /// A CronJob's running Jobs.
    jobs: BTreeSet<ObjectKey>,
    /// The CronJob that started this Job.
    parent: Option<ObjectKey>,
    sync_is_due: bool,
}

impl Workloads {
    /// Returns the owner reference of its pods. A changed template applies to new pods only.
    pub fn apply(&mut self, env: &mut Env, workload: Workload) -> Owner {
        let key = (workload.kind, workload.meta.key());
        let set = self.sets.entry(key.clone()).or_insert_with(|| {
            let meta = Meta { uid: env.store.new_uid(), ..workload.meta.clone() };
            self.owners.insert(meta.uid.clone(), key.clone());
            await_next_run(env, &workload);
            Set::new(workload.clone(), &meta)
        });
        set.workload = workload;
        set.publish(&mut env.store);
        set.request_sync(env);
        set.owner.clone()
    }

    pub fn scale(&mut self, env: &mut Env, key: &WorkloadKey, replicas: u32) -> bool {
        let Some(set) = self.sets.get_mut(key) else { return false };
        set.workload.replicas = replicas;
        set.publish(&mut env.store);
        set.request_sync(env);
        true
    }

    /// Of the workload that pods name with this UID.
    pub fn replicas_of(&self, owner: &str) -> Option<u32> {
        Some(self.sets.get(self.owners.get(owner)?)?.workload.replicas)
    }

    pub fn observe(&mut self, env: &mut Env, delta: &Delta) {
        let Object::Pod(pod) = &delta.object else { return };
        let key = pod.meta.owners.iter().find_map(|owner| self.owners.get(&owner.uid));
        let Some(set) = key.and_then(|key| self.sets.get_mut(key)) else { return };
        let has_ended = if delta.exists && pod.is_active() {
            set.active.insert(pod.meta.name.clone());
            false
        } else {
            set.active.remove(&pod.meta.name)
        };
        set.succeeded += u32::from(has_ended && pod.status.phase == PodPhase::Succeeded);
        if has_ended || set.workload.kind == WorkloadKind::StatefulSet {
            set.request_sync(env);
        }
    }

    pub fn sync(&mut self, env: &mut Env, key: &WorkloadKey) {
        let Some(set) = self.sets.get_mut(key) else { return };
        set.sync_is_due = false;
        match key.0 {
            WorkloadKind::StatefulSet => set.sync_ordinals(env),
            WorkloadKind::CronJob => {}
            WorkloadKind::Job if set.parent.is_some() && set.active.is_empty() && set.job_pods_wanted() == 0 => {
                self.remove_job(env, &key.1);
            }
            WorkloadKind::Job => set.sync_count(env, set.job_pods_wanted()),
            _ => set.sync_count(env, set.workload.replicas as usize),
        }
    }

    /// Starts a CronJob's next Job.
    pub fn fire(&mut self, env: &mut Env, key: &WorkloadKey) {
        let Some(set) = self.sets.get(key) else { return };
        let (cron, running) = (set.workload.clone(), set.jobs.clone());
        await_next_run(env, &cron);
        match cron.pacing.concurrency {
            Concurrency::Forbid if !running.is_empty() => return,
            Concurrency::Replace => running.iter().for_each(|job| self.remove_job(env, job)),
            _ => {}
        }
        let meta = Meta::named(key.1.namespace.clone(), format!("{}-{}", key.1.name, env.now().as_second() / 60));
        let job = meta.key();
        self.apply(env, Workload { kind: WorkloadKind::Job, meta, ..cron });
        self.sets.entry((WorkloadKind::Job, job.clone())).and_modify(|set| set.parent = Some(key.1.clone()));
        self.sets.entry(key.clone()).and_modify(|set| set.jobs.extend([job]));
    }

    fn remove_job(&mut self, env: &mut Env, job: &ObjectKey) {
        let Some(set) = self.sets.remove(&(WorkloadKind::Job, job.clone())) else { return };
        self.owners.remove(&set.owner.uid);
        env.store.collect_dependents(&set.owner.uid);
        if let Some(cron) = set.parent.and_then(|parent| self.sets.get_mut(&(WorkloadKind::CronJob, parent))) {
            cron.jobs.remove(job);
        }
    }
}

fn await_next_run(env: &mut Env, workload: &Workload) {
    let text = workload.pacing.schedule.as_deref().filter(|_| workload.kind == WorkloadKind::CronJob);
    if let Some(next) = text.and_then(Schedule::parse).and_then(|schedule| schedule.next_after(env.now())) {
        env.at(next, Event::CronFired((workload.kind, workload.meta.key())));
    }
}

impl Set {
    fn new(workload: Workload, meta: &Meta) -> Self {
        let owner = match workload.kind {
            WorkloadKind::Deployment => {
                let revision = &meta.uid[meta.uid.len() - 6..];
                Owner {
                    name: format!("{}-{revision}", meta.name).into(),
                    ..owner_reference("apps/v1", "ReplicaSet", meta)
                }
            }
            WorkloadKind::Job | WorkloadKind::CronJob => owner_reference("batch/v1", "Job", meta),
            WorkloadKind::ReplicationController => owner_reference("v1", workload.kind.as_str(), meta),
            kind => owner_reference("apps/v1", kind.as_str(), meta),
        };
        let (active, jobs) = Default::default();
        Self { workload, owner, active, succeeded: 0, jobs, parent: None, sync_is_due: false }
    }

    /// Stores the objects that the controllers may watch. A Deployment has its one ReplicaSet.
    fn publish(&self, store: &mut Store) {
        let named = |name: &Name| {
            let meta = Meta::named(self.workload.meta.namespace.clone(), name.clone());
            Arc::new(Workload { meta, ..self.workload.clone() })
        };
        let owner = named(&self.owner.name);
        match self.workload.kind {
            WorkloadKind::Deployment => {
                store.apply(Object::Deployment(named(&self.workload.meta.name)));
                store.apply(Object::ReplicaSet(owner));
            }
            WorkloadKind::ReplicaSet => store.apply(Object::ReplicaSet(owner)),
            WorkloadKind::ReplicationController => store.apply(Object::ReplicationController(owner)),
            WorkloadKind::StatefulSet => store.apply(Object::StatefulSet(owner)),
            WorkloadKind::Job | WorkloadKind::CronJob => {}
        }
    }

    fn request_sync(&mut self, env: &mut Env) {
        if !std::mem::replace(&mut self.sync_is_due, true) {
            env.after(REACTION_TIME, Event::SyncWorkload((self.workload.kind, self.workload.meta.key())));
        }
    }

    fn job_pods_wanted(&self) -> usize {
        match self.workload.pacing.completions {
            Some(completions) => completions.saturating_sub(self.succeeded).min(self.workload.replicas) as usize,
            // After the first success, the others run out and none is replaced.
            None if self.succeeded > 0 => self.active.len(),
            None => self.workload.replicas as usize,
        }
    }

    fn sync_count(&self, env: &mut Env, wanted: usize) {
        for _ in self.active.len()..wanted {
            let name = env.generate_pod_name(&self.workload.meta.namespace, &self.owner.name);
            self.create_pod(env, name);
        }
        if self.active.len() > wanted {
            for pod in self.most_expendable_first(&env.store).iter().take(self.active.len() - wanted) {
                env.store.discard(&target(Kind::Pod, &pod.meta), None);
            }
        }
    }

    /// The order in which a ReplicaSet gives up pods.
    fn most_expendable_first(&self, store: &Store) -> Vec<Arc<Pod>> {
        let mut pods: Vec<Arc<Pod>> = self.active.iter().filter_map(|name| self.pod(store, name).cloned()).collect();
        let mut siblings: BTreeMap<Option<Name>, usize> = BTreeMap::new();
        pods.iter().for_each(|pod| *siblings.entry(pod.node.clone()).or_default() += 1);
        pods.sort_by_cached_key(|pod| {
            let cost: i32 = pod.meta.annotations.get(DELETION_COST).and_then(|text| text.parse().ok()).unwrap_or(0);
            let progress = (pod.node.is_some(), pod.status.phase == PodPhase::Running, pod.status.ready == Some(true));
            (progress, cost, Reverse(siblings[&pod.node]), Reverse(pod.status.started))
        });
        pods
    }

    /// A StatefulSet's pod returns under its own name, once the old one is gone.
    fn sync_ordinals(&self, env: &mut Env) {
        let Workload { meta, replicas, first_ordinal, pacing, .. } = &self.workload;
        let ordinals = *first_ordinal..first_ordinal.saturating_add(*replicas);
        for name in ordinals.clone().map(|ordinal| Name::from(format!("{}-{ordinal}", meta.name))) {
            let pod = self.pod(&env.store, &name).cloned();
            match &pod {
                None => self.create_pod(env, name),
                Some(pod) if pod.is_terminal() => env.store.discard(&target(Kind::Pod, &pod.meta), None),
                Some(_) => {}
            }
            if pacing.ordered && !pod.is_some_and(|pod| pod.is_active() && pod.status.phase == PodPhase::Running) {
                return;
            }
        }
        let ordinal_of = |name: &Name| name.rsplit_once('-').and_then(|(_, ordinal)| ordinal.parse().ok());
        for name in self.active.iter().filter(|name| ordinal_of(name).is_none_or(|own| !ordinals.contains(&own))) {
            if let Some(pod) = self.pod(&env.store, name) {
                env.store.discard(&target(Kind::Pod, &pod.meta), None);
            }
        }
    }

    fn create_pod(&self, env: &mut Env, name: Name) {
        let template = &self.workload.template;
        let mut pod = template.pod(self.workload.meta.namespace.clone(), name);
        pod.meta.owners.push(self.owner.clone());
        volumes::create_with_claims(&mut env.store, pod, template);
    }

    fn pod<'a>(&self, store: &'a Store, name: &Name) -> Option<&'a Arc<Pod>> {
        store.pod(&ObjectKey::new(self.workload.meta.namespace.clone(), name.clone()))
    }
}
