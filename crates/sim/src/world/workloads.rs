//! The controllers that keep replicas running: ReplicaSets (a Deployment is one), StatefulSets, Jobs and CronJobs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_control::SURGED_POD;
use tenon_model::{
    Concurrency, Kind, Meta, Name, Object, ObjectKey, Owner, Pod, PodPhase, Schedule, SignedDuration, Timestamp,
    Workload, WorkloadKind, format_duration, keys,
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
    /// Those of its active pods that were made from an earlier template.
    outdated: BTreeSet<Name>,
    /// How many pods it has made, which picks the next one's run time.
    made: usize,
    /// How long a task's evicted pods have run.
    progress: SignedDuration,
    /// When a CronJob fires next. Events for other times are left over from an earlier schedule.
    next_run: Option<Timestamp>,
}

impl Workloads {
    /// Returns the owner reference of its pods. A changed template is rolled out.
    pub fn apply(&mut self, env: &mut Env, workload: Workload) -> Owner {
        let key = (workload.kind, workload.meta.key());
        let set = self.sets.entry(key.clone()).or_insert_with(|| {
            let meta = Meta { uid: env.store.new_uid(), ..workload.meta.clone() };
            self.owners.insert(meta.uid.clone(), key.clone());
            Set::new(workload.clone(), &meta)
        });
        if set.workload.template != workload.template {
            set.outdated = set.active.clone();
        }
        set.workload = workload;
        set.await_next_run(env);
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
        if let Object::Deployment(edited) = &delta.object
            && let Some(uid) = edited.template.annotations.get_name(SURGED_POD)
            && let Some(set) = self.sets.get(&(WorkloadKind::Deployment, edited.meta.key()))
            && set.workload.template.annotations.get_name(SURGED_POD) != Some(uid)
        {
            let mut restarted = set.workload.clone();
            restarted.template.annotations.insert(SURGED_POD, uid.clone());
            self.apply(env, restarted);
        }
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
        if has_ended {
            set.outdated.remove(&pod.meta.name);
        }
        if let Some(started) = pod.status.started.filter(|_| has_ended && set.workload.pacing.is_task) {
            set.progress += env.now().duration_since(started);
        }
        if has_ended || set.workload.kind == WorkloadKind::StatefulSet || !set.outdated.is_empty() {
            set.request_sync(env);
        }
    }

    pub fn sync(&mut self, env: &mut Env, key: &WorkloadKey) {
        let Some(set) = self.sets.get_mut(key) else { return };
        set.sync_is_due = false;
        match key.0 {
            WorkloadKind::StatefulSet => set.sync_ordinals(env),
            WorkloadKind::CronJob => {}
            WorkloadKind::Job if set.is_spent() => self.remove(env, key),
            WorkloadKind::Deployment if !set.outdated.is_empty() => set.roll_out(env),
            WorkloadKind::Job => set.sync_count(env, set.job_pods_wanted()),
            _ => set.sync_count(env, set.workload.replicas as usize),
        }
    }

    /// Starts a CronJob's next Job.
    pub fn fire(&mut self, env: &mut Env, key: &WorkloadKey) {
        let Some(set) = self.sets.get_mut(key).filter(|set| set.next_run == Some(env.now())) else { return };
        let (cron, running, made) = (set.workload.clone(), set.jobs.clone(), set.made);
        let pods = cron.pacing.completions.unwrap_or(cron.replicas) as usize;
        set.await_next_run(env);
        match cron.pacing.concurrency {
            Concurrency::Forbid if !running.is_empty() => return,
            Concurrency::Replace => running.into_iter().for_each(|job| self.remove(env, &(WorkloadKind::Job, job))),
            _ => {}
        }
        let meta = Meta::named(key.1.namespace.clone(), format!("{}-{}", key.1.name, env.now().as_second() / 60));
        let job = meta.key();
        self.apply(env, Workload { kind: WorkloadKind::Job, meta, ..cron });
        self.sets
            .entry((WorkloadKind::Job, job.clone()))
            .and_modify(|set| (set.parent, set.made) = (Some(key.1.clone()), made));
        self.sets.entry(key.clone()).and_modify(|set| {
            set.jobs.insert(job);
            set.made += pods;
        });
    }

    /// Deletes the workload with its pods, and a CronJob with its Jobs.
    pub fn remove(&mut self, env: &mut Env, key: &WorkloadKey) {
        let Some(set) = self.sets.remove(key) else { return };
        self.owners.remove(&set.owner.uid);
        env.store.collect_dependents(&set.owner.uid);
        for object in set.objects() {
            if let Some(stored) = env.store.get(object.kind(), &object.meta().key()) {
                env.store.discard(&target(stored.kind(), stored.meta()), None);
            }
        }
        set.jobs.into_iter().for_each(|job| self.remove(env, &(WorkloadKind::Job, job)));
        if let Some(cron) = set.parent.and_then(|parent| self.sets.get_mut(&(WorkloadKind::CronJob, parent))) {
            cron.jobs.remove(&key.1);
        }
    }

    pub fn remove_namespace(&mut self, env: &mut Env, namespace: &Name) {
        let keys: BTreeSet<_> = self.sets.keys().filter(|(_, key)| key.namespace == *namespace).cloned().collect();
        keys.iter().for_each(|key| self.remove(env, key));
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
        let (active, jobs, outdated, made, progress, next_run) = Default::default();
        Self {
            workload,
            owner,
            active,
            succeeded: 0,
            jobs,
            parent: None,
            sync_is_due: false,
            outdated,
            made,
            progress,
            next_run,
        }
    }

    fn publish(&self, store: &mut Store) {
        self.objects().into_iter().for_each(|object| store.apply(object));
    }

    /// What the controllers may watch of it. A Deployment has its one ReplicaSet.
    fn objects(&self) -> Vec<Object> {
        let named = |name: &Name| {
            let meta = Meta::named(self.workload.meta.namespace.clone(), name.clone());
            Arc::new(Workload { meta, ..self.workload.clone() })
        };
        let owner = || named(&self.owner.name);
        match self.workload.kind {
            WorkloadKind::Deployment => {
                vec![Object::Deployment(named(&self.workload.meta.name)), Object::ReplicaSet(owner())]
            }
            WorkloadKind::ReplicaSet => vec![Object::ReplicaSet(owner())],
            WorkloadKind::ReplicationController => vec![Object::ReplicationController(owner())],
            WorkloadKind::StatefulSet => vec![Object::StatefulSet(owner())],
            WorkloadKind::Job | WorkloadKind::CronJob => Vec::new(),
        }
    }

    fn await_next_run(&mut self, env: &mut Env) {
        let Workload { kind, meta, pacing, .. } = &self.workload;
        let text = pacing.schedule.as_deref().filter(|_| *kind == WorkloadKind::CronJob);
        self.next_run = text.and_then(Schedule::parse).and_then(|schedule| schedule.next_after(env.now()));
        if let Some(next) = self.next_run {
            env.at(next, Event::CronFired((*kind, meta.key())));
        }
    }

    /// Whether it is a Job that is done and that nothing will refer to again.
    fn is_spent(&self) -> bool {
        (self.parent.is_some() || self.workload.pacing.is_task) && self.active.is_empty() && self.job_pods_wanted() == 0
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

    fn add_pods(&mut self, env: &mut Env, count: usize) {
        for _ in 0..count {
            let name = env.generate_pod_name(&self.workload.meta.namespace, &self.owner.name);
            self.create_pod(env, name);
        }
    }

    /// One step of a rolling update with the default strategy: a quarter more pods, and a quarter fewer available.
    fn roll_out(&mut self, env: &mut Env) {
        let wanted = self.workload.replicas as usize;
        let is_up = |pod: &Pod| pod.status.phase == PodPhase::Running;
        let pods = self.most_expendable_first(&env.store);
        let mut spare = pods.iter().filter(|pod| is_up(pod)).count().saturating_sub(wanted - wanted / 4);
        for pod in pods.iter().filter(|pod| self.outdated.contains(&pod.meta.name)) {
            let Some(left) = spare.checked_sub(usize::from(is_up(pod))) else { break };
            spare = left;
            env.store.discard(&target(Kind::Pod, &pod.meta), None);
        }
        let missing = wanted.saturating_sub(self.active.len() - self.outdated.len());
        self.add_pods(env, missing.min((wanted + wanted.div_ceil(4)).saturating_sub(self.active.len())));
    }

    fn sync_count(&mut self, env: &mut Env, wanted: usize) {
        self.add_pods(env, wanted.saturating_sub(self.active.len()));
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
    fn sync_ordinals(&mut self, env: &mut Env) {
        let Workload { meta, replicas, first_ordinal, pacing, .. } = &self.workload;
        let ordinals = *first_ordinal..first_ordinal.saturating_add(*replicas);
        let (stem, is_ordered, mut all_run) = (meta.name.clone(), pacing.ordered, true);
        for name in ordinals.clone().map(|ordinal| Name::from(format!("{stem}-{ordinal}"))) {
            let pod = self.pod(&env.store, &name).cloned();
            match &pod {
                None => self.create_pod(env, name),
                Some(pod) if pod.is_terminal() => env.store.discard(&target(Kind::Pod, &pod.meta), None),
                Some(_) => {}
            }
            all_run &= pod.is_some_and(|pod| pod.is_active() && pod.status.phase == PodPhase::Running);
            if is_ordered && !all_run {
                return;
            }
        }
        let ordinal_of = |name: &Name| name.rsplit_once('-').and_then(|(_, ordinal)| ordinal.parse().ok());
        let surplus = self.active.iter().filter(|name| ordinal_of(name).is_none_or(|own| !ordinals.contains(&own)));
        let next_to_update = self.outdated.iter().max_by_key(|name| ordinal_of(name)).filter(|_| all_run);
        for name in surplus.chain(next_to_update) {
            if let Some(pod) = self.pod(&env.store, name) {
                env.store.discard(&target(Kind::Pod, &pod.meta), None);
            }
        }
    }

    fn create_pod(&mut self, env: &mut Env, name: Name) {
        let Workload { template, pacing, .. } = &self.workload;
        let mut pod = template.pod(self.workload.meta.namespace.clone(), name);
        pod.meta.add_owner(self.owner.clone());
        if let Some(run_time) = self.made.checked_rem(pacing.run_times.len()).and_then(|turn| pacing.run_times[turn]) {
            let left = (run_time - self.progress).max(SignedDuration::ZERO);
            pod.meta.annotations.insert(keys::RUN_TIME, format_duration(left));
        }
        self.made += 1;
        volumes::create_with_claims(&mut env.store, pod, template);
    }

    fn pod<'a>(&self, store: &'a Store, name: &Name) -> Option<&'a Arc<Pod>> {
        store.pod(&ObjectKey::new(self.workload.meta.namespace.clone(), name.clone()))
    }
}
