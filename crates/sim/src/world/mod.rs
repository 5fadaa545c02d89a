//! A cluster in virtual time, with the real controllers attached.
//!
//! Each part of Kubernetes sees every change to the [`store`], and reacts by changing it further or by putting an
//! event on the agenda. Nothing polls, so idle time costs nothing.

mod baseline;
mod daemons;
mod driver;
mod env;
mod faults;
mod history;
mod kubelets;
mod ledger;
mod pod_budgets;
mod queue;
mod script;
mod series;
mod store;
mod volumes;
mod workloads;
mod writes;

use std::sync::Arc;

use tenon_control::cloud::{CloudEvent, CloudReply, CloudRequest};
use tenon_control::protocol::{Change, Effect, Input, Notice, Write, WriteError};
use tenon_control::{Control, Settings};
use tenon_model::{
    Catalog, Kind, Meta, Node, NodeClaim, NodeGroup, NodePool, Object, ObjectKey, Owner, Pod, SignedDuration, Snapshot,
    Timestamp, Workload, WorkloadKind,
};

use crate::SimulatedCloud;
pub use baseline::Groups;
use baseline::{Baseline, Surroundings};
use daemons::Daemons;
use driver::Driver;
use env::{Env, Event};
pub use faults::Faults;
pub use history::Happening;
use kubelets::Kubelets;
pub(crate) use kubelets::set_ready;
pub use ledger::{Gauge, Lease, Ledger};
use pod_budgets::PodBudgets;
use queue::Queue;
pub use series::{Sample, Series};
use store::{Delta, target};
use workloads::Workloads;

/// Monday 5 January 2026, 00:00 UTC.
const DEFAULT_START: Timestamp = Timestamp::constant(1_767_571_200, 0);

/// How long things take on a node.
#[derive(Clone, Copy, Debug)]
pub struct Timings {
    /// From a Node's creation until it is Ready.
    pub boot: SignedDuration,
    /// From then until its startup taints are removed.
    pub startup_taints: SignedDuration,
    pub pod_start: SignedDuration,
    /// Cut short by the pod's grace period.
    pub pod_shutdown: SignedDuration,
}

impl Default for Timings {
    fn default() -> Self {
        let [boot, startup_taints, pod_start, pod_shutdown] = [45, 5, 1, 5].map(SignedDuration::from_secs);
        Self { boot, startup_taints, pod_start, pod_shutdown }
    }
}

#[derive(Clone, Debug)]
pub struct WorldConfig {
    pub catalog: Arc<Catalog>,
    pub settings: Settings,
    /// Decides pod names, kube-scheduler's choice among equal nodes, and faults.
    pub seed: u64,
    pub start: Timestamp,
    pub timings: Timings,
    pub faults: Faults,
    /// Keep the controllers' writes for [`World::writes`].
    pub keep_writes: bool,
    /// Runs the model of Cluster Autoscaler with these groups, in place of the controllers.
    pub baseline: Option<Groups>,
}

impl WorldConfig {
    pub fn new(catalog: Arc<Catalog>) -> Self {
        Self {
            catalog,
            settings: Settings::new(SimulatedCloud::CLASS_GROUP, SimulatedCloud::CLASS_KIND),
            seed: 0,
            start: DEFAULT_START,
            timings: Timings::default(),
            faults: Faults::default(),
            keep_writes: true,
            baseline: None,
        }
    }
}

/// Apply objects, let time pass, and inspect the result. The same configuration and calls give the same history.
pub struct World {
    env: Env,
    queue: Queue,
    kubelets: Kubelets,
    daemons: Daemons,
    workloads: Workloads,
    cloud: SimulatedCloud,
    cloud_wake: Option<Timestamp>,
    driver: Driver,
    baseline: Option<Baseline>,
    ledger: Ledger,
}

impl World {
    pub fn new(config: WorldConfig) -> Self {
        let WorldConfig { catalog, settings, seed, start, timings, faults, keep_writes, baseline } = config;
        let mut world = Self {
            env: Env::new(start, seed),
            queue: Queue::default(),
            kubelets: Kubelets { timings, catalog: catalog.clone() },
            daemons: Daemons::default(),
            workloads: Workloads::default(),
            cloud: SimulatedCloud::new(catalog.clone()).with_seed(seed),
            cloud_wake: None,
            driver: Driver::new(settings, faults, keep_writes),
            baseline: baseline.map(|groups| Baseline::new(groups, start)),
            ledger: Ledger::new(catalog, start),
        };
        if world.baseline.is_none() {
            world.driver.start(&mut world.env);
        }
        world
    }

    /// Creates the object or replaces it, status included. A NodePool keeps its status and annotations.
    pub fn apply(&mut self, object: Object) {
        self.env.store.apply(object);
        self.settle();
    }

    /// Deletes the object as `kubectl delete` would, if it exists.
    pub fn delete(&mut self, kind: Kind, key: &ObjectKey) {
        if let Some(object) = self.env.store.get(kind, key) {
            self.env.store.discard(&target(kind, object.meta()), None);
            self.settle();
        }
    }

    /// Returns its pods' owner reference. It adopts a pod that is applied with that.
    pub fn apply_workload(&mut self, workload: Workload) -> Owner {
        self.workloads.apply(&mut self.env, workload)
    }

    /// Returns whether there is such a workload.
    pub fn scale(&mut self, kind: WorkloadKind, key: &ObjectKey, replicas: u32) -> bool {
        self.workloads.scale(&mut self.env, &(kind, key.clone()), replicas)
    }

    pub fn run_for(&mut self, duration: SignedDuration) {
        self.run_until(duration, |_| false);
    }

    /// Runs until `done`, which is asked after every event, but for at most `limit`. Returns whether it was reached.
    pub fn run_until(&mut self, limit: SignedDuration, mut done: impl FnMut(&Self) -> bool) -> bool {
        let end = self.env.in_time(limit);
        while !done(self) {
            let next = self.env.next_time().filter(|next| *next <= end);
            self.ledger.pass_time(next.unwrap_or(end));
            if next.is_none() {
                self.env.store.now = end;
                return false;
            }
            self.step();
        }
        true
    }

    /// Kills the controllers, and starts them afresh two seconds later. Requests under way may or may not arrive.
    pub fn restart(&mut self) {
        self.driver.crash(&mut self.env);
    }

    /// Asks the controllers to shut down cleanly.
    pub fn shut_down(&mut self) {
        self.driver.deliver(&mut self.env, Input::Shutdown);
    }

    /// Passes on a notice from the cloud, such as an interruption warning.
    pub fn announce(&mut self, event: CloudEvent) {
        if let (Some(baseline), CloudEvent::Interruption { provider_id }) = (&mut self.baseline, &event) {
            baseline.interrupt(&mut self.env, provider_id);
        }
        self.driver.deliver(&mut self.env, Input::Cloud(event));
    }

    pub fn set_faults(&mut self, faults: Faults) {
        self.driver.faults = faults;
    }

    /// Shows `hook` each write of the controllers. It may fail the write, which then has no effect.
    pub fn intercept(&mut self, hook: impl FnMut(&Write) -> Option<WriteError> + 'static) {
        self.driver.write_hook = Some(Box::new(hook));
    }

    /// Shows `hook` each cloud request. It may answer in the cloud's place.
    pub fn intercept_cloud(&mut self, hook: impl FnMut(&CloudRequest) -> Option<CloudReply> + 'static) {
        self.driver.cloud_hook = Some(Box::new(hook));
    }

    /// Lets `hook` alter each input before the controllers see it, to show what a fault of theirs would do.
    pub fn corrupt_inputs(&mut self, hook: impl FnMut(&mut Input) + 'static) {
        self.driver.input_hook = Some(Box::new(hook));
    }

    /// Likewise for each effect, before it is sent.
    pub fn corrupt_effects(&mut self, hook: impl FnMut(&mut Effect) + 'static) {
        self.driver.effect_hook = Some(Box::new(hook));
    }

    /// What has happened since the last call. The first call starts the recording.
    pub fn take_history(&mut self) -> Vec<(Timestamp, Happening)> {
        self.env.history.replace(Vec::new()).unwrap_or_default()
    }

    /// See [`Control::take_facts`].
    pub fn take_facts(&mut self) -> Vec<tenon_control::Fact> {
        self.driver.control.as_mut().map(Control::take_facts).unwrap_or_default()
    }

    pub fn now(&self) -> Timestamp {
        self.env.now()
    }

    pub fn get(&self, kind: Kind, key: &ObjectKey) -> Option<&Object> {
        self.env.store.get(kind, key)
    }

    /// Every object of the given kinds, in order of namespace and name.
    pub fn snapshot(&self, kinds: &[Kind]) -> Snapshot {
        kinds.iter().flat_map(|kind| self.env.store.list(*kind)).collect()
    }

    pub fn pods(&self) -> Vec<Arc<Pod>> {
        self.snapshot(&[Kind::Pod]).pods
    }

    pub fn nodes(&self) -> Vec<Arc<Node>> {
        self.snapshot(&[Kind::Node]).nodes
    }

    pub fn claims(&self) -> Vec<Arc<NodeClaim>> {
        self.snapshot(&[Kind::NodeClaim]).claims
    }

    pub fn pools(&self) -> Vec<Arc<NodePool>> {
        self.snapshot(&[Kind::NodePool]).pools
    }

    pub fn cloud(&self) -> &SimulatedCloud {
        &self.cloud
    }

    /// `None` while the controllers are down.
    pub fn control(&self) -> Option<&Control> {
        self.driver.control.as_ref()
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    pub(crate) fn into_ledger(self) -> Ledger {
        self.ledger
    }

    /// What the autoscaler has said, but for most debug messages.
    pub fn notices(&self) -> &[(Timestamp, Notice)] {
        self.baseline.as_ref().map_or(&self.driver.notices, |baseline| &baseline.notices)
    }

    /// Those of the model of Cluster Autoscaler, if it runs here.
    pub fn node_groups(&self) -> Option<Vec<NodeGroup>> {
        self.baseline.as_ref().map(Baseline::groups)
    }

    /// The controllers' writes that took effect.
    pub fn writes(&self) -> &[(Timestamp, Write)] {
        self.driver.writes.as_deref().unwrap_or_default()
    }

    fn step(&mut self) {
        let env = &mut self.env;
        match env.advance() {
            Some(Event::Driver(event)) => self.driver.handle(env, &mut self.cloud, &mut self.ledger, event),
            Some(Event::Baseline(step)) => {
                let mut around = Surroundings { env, cloud: &mut self.cloud, ledger: &mut self.ledger };
                if let Some(baseline) = &mut self.baseline {
                    baseline.handle(&mut around, &mut self.queue.scheduler, step);
                }
            }
            Some(Event::CloudWake) => self.cloud_wake = None,
            Some(Event::Schedule) => self.queue.run(env),
            Some(Event::NodeBooted(node)) => self.kubelets.boot(env, &node),
            Some(Event::NodeSetUp(node)) => kubelets::lift_startup_taints(env, &node),
            Some(Event::PodStarted(pod)) => kubelets::start_pod(env, &pod),
            Some(Event::PodFinished(pod)) => kubelets::finish_pod(env, &pod),
            Some(Event::PodStopped(pod)) => env.store.discard(&pod, Some(SignedDuration::ZERO)),
            Some(Event::SyncDaemons(node)) => self.daemons.sync(env, &node),
            Some(Event::SyncPodBudget(key)) => {
                env.pod_budgets.sync(&mut env.store, &key, |owner| self.workloads.replicas_of(owner));
            }
            Some(Event::SyncWorkload(key)) => self.workloads.sync(env, &key),
            Some(Event::CronFired(key)) => self.workloads.fire(env, &key),
            None => {}
        }
        self.settle();
        // Like the real driver, let the controllers take in all that has arrived before they act.
        if self.env.next_time() != Some(self.now()) {
            self.driver.flush(&mut self.env);
        }
    }

    /// Shows every part the changes so far, and those that follow from them at once.
    fn settle(&mut self) {
        let now = self.now();
        loop {
            if let Some(delta) = self.env.store.next_delta() {
                self.broadcast(delta);
            } else if let Some(incident) = self.cloud.poll_incident(now) {
                self.suffer(incident);
            } else if let Some(write) = self.cloud.poll_write(now) {
                let outcome = self.env.store.perform(&write);
                self.cloud.write_done(now, &write, &outcome);
            } else {
                break;
            }
        }
        if let Some(wake) = self.cloud.next_wake().filter(|wake| self.cloud_wake.is_none_or(|set| *wake < set)) {
            self.cloud_wake = Some(wake);
            self.env.at(wake, Event::CloudWake);
        }
    }

    fn broadcast(&mut self, delta: Delta) {
        let env = &mut self.env;
        self.ledger.observe(env.now(), &delta);
        self.queue.observe(env, &delta);
        volumes::observe(env, &delta, self.queue.scheduler.storage(), self.cloud.catalog());
        self.kubelets.observe(env, &delta);
        self.daemons.observe(env, &delta);
        self.workloads.observe(env, &delta);
        PodBudgets::observe(env, &delta);
        self.baseline.iter_mut().for_each(|baseline| baseline.observe(env, &self.cloud, &delta));
        let kind = delta.object.kind();
        let change = if delta.exists { Change::Applied(delta.object) } else { Change::Deleted(delta.object) };
        env.record(|| Happening::Changed(change.clone()));
        self.cloud.observe(env.now(), &change);
        self.driver.observe(env, kind, change);
    }
}

fn owner_reference(api_version: &str, kind: &str, meta: &Meta) -> Owner {
    let (name, uid) = (meta.name.clone(), meta.uid.clone());
    Owner { api_version: api_version.into(), kind: kind.into(), name, uid, controller: true, block_deletion: true }
}
