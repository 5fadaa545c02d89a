//! Plays a Scenario in a [`World`].

mod baseline;
mod decisions;
mod script;
mod setup;

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{
    Action, Catalog, Kind, NodeGroup, ObjectKey, Scenario, SignedDuration, Snapshot, Timestamp, Workload,
};

use crate::with_spot_discount;
use crate::world::{Gauge, Ledger, World, WorldConfig};
pub use decisions::{Decision, Verb};
pub use script::idle_selectors;
use script::{Script, Step};
pub use setup::SetupError;

/// How often a run reports its progress.
const PROGRESS_REPORTS: i32 = 1000;

/// A cluster, and what is to happen to it.
#[derive(Clone, Debug)]
pub struct Simulation {
    name: String,
    config: WorldConfig,
    cluster: Snapshot,
    workloads: Vec<Workload>,
    /// For each of the cluster's pods, the index of its workload.
    pod_owners: Vec<Option<usize>>,
    script: Script,
    warnings: Vec<String>,
}

/// What came of a simulation.
#[derive(Debug)]
pub struct Run {
    /// Its autoscaler's, unless it is a variant.
    pub name: String,
    /// Set if the autoscaler was the model of Cluster Autoscaler.
    pub node_groups: Option<Vec<NodeGroup>>,
    pub decisions: Vec<Decision>,
    pub start: Timestamp,
    pub duration: SignedDuration,
    pub ledger: Ledger,
    pub stages: Vec<Stage>,
    /// The pods that were not running at the end, by what the controllers last said of them.
    pub pending: BTreeMap<Option<String>, Vec<ObjectKey>>,
}

impl Run {
    pub fn autoscaler(&self) -> &'static str {
        if self.node_groups.is_some() { baseline::NAME } else { "tenon" }
    }
}

/// The time from the start, or from the events of one instant, to the next events.
#[derive(Debug)]
pub struct Stage {
    pub at: SignedDuration,
    pub actions: Vec<Action>,
    /// At its end.
    pub gauge: Gauge,
}

impl Simulation {
    /// `pod_owners` gives, for each of the cluster's pods, the index of the workload that it belongs to.
    pub fn new(
        mut config: WorldConfig,
        mut cluster: Snapshot,
        mut workloads: Vec<Workload>,
        pod_owners: Vec<Option<usize>>,
        mut scenario: Scenario,
    ) -> Result<Self, SetupError> {
        if let Some(percent) = scenario.spot_discount {
            config.catalog = Arc::new(with_spot_discount(&config.catalog, percent));
        }
        script::check_targets(&scenario, &cluster, &workloads)?;
        let mut warnings = setup::prepare(&mut cluster, &mut workloads, &mut scenario, &mut config.settings)?;
        warnings.extend(setup::unpriced_nodes(&cluster, &config.catalog));
        warnings.extend(idle_selectors(&scenario, &config.catalog));
        let recorded = scenario.trace.as_ref().and_then(|trace| trace.start);
        config.start = setup::time_of(&cluster).or(recorded).unwrap_or(config.start);
        config.timings.boot = scenario.boot_time.unwrap_or(config.timings.boot);
        config.keep_writes = false;
        let script = Script::new(scenario, &mut warnings)?;
        Ok(Self { name: "tenon".into(), config, cluster, workloads, pod_owners, script, warnings })
    }

    pub fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    /// What was assumed or left out. The user must be told.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// At the start, with the Scenario's spot discount.
    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.config.catalog
    }

    pub fn duration(&self) -> SignedDuration {
        self.script.duration
    }

    /// Tells `progress`, now and then, how much more virtual time has passed.
    pub fn run(&self, progress: impl FnMut(SignedDuration)) -> Run {
        let (mut world, duration) = (self.populated_world(), self.duration());
        let stride = (duration / PROGRESS_REPORTS).max(SignedDuration::from_secs(1));
        let mut clock = Clock { elapsed: SignedDuration::ZERO, stride, progress };
        let mut stages = Vec::new();
        let mut stage = Stage { at: SignedDuration::ZERO, actions: Vec::new(), gauge: Gauge::default() };
        for Step { at, action, is_marked } in self.script.steps.iter() {
            clock.advance(&mut world, *at);
            if *is_marked && *at > stage.at {
                stages.push(Stage { gauge: world.ledger().gauge, ..stage });
                stage = Stage { at: *at, actions: Vec::new(), gauge: Gauge::default() };
            }
            world.act(action);
            stage.actions.extend(is_marked.then(|| action.clone()));
        }
        clock.advance(&mut world, duration);
        stages.push(Stage { gauge: world.ledger().gauge, ..stage });
        let pending = pending_by_reason(&world);
        Run {
            name: self.name.clone(),
            node_groups: world.node_groups(),
            decisions: decisions::decisions(world.notices(), self.config.start),
            start: self.config.start,
            duration,
            ledger: world.into_ledger(),
            stages,
            pending,
        }
    }

    fn populated_world(&self) -> World {
        let mut world = World::new(self.config.clone());
        let owners: Vec<_> = self.workloads.iter().map(|workload| world.apply_workload(workload.clone())).collect();
        let mut pod_owners = self.pod_owners.iter();
        for mut object in self.cluster.objects() {
            if object.kind() == Kind::Pod
                && let Some(Some(index)) = pod_owners.next()
            {
                object.meta_mut().owners = [owners[*index].clone()].into();
            }
            world.apply(object);
        }
        world
    }
}

struct Clock<F> {
    elapsed: SignedDuration,
    stride: SignedDuration,
    progress: F,
}

impl<F: FnMut(SignedDuration)> Clock<F> {
    fn advance(&mut self, world: &mut World, to: SignedDuration) {
        while self.elapsed < to {
            let stride = self.stride.min(to - self.elapsed);
            world.run_for(stride);
            self.elapsed += stride;
            (self.progress)(stride);
        }
    }
}

fn pending_by_reason(world: &World) -> BTreeMap<Option<String>, Vec<ObjectKey>> {
    let failures = world.notices().iter().filter(|(_, notice)| notice.event == Some("FailedScheduling"));
    let reasons: BTreeMap<_, _> =
        failures.filter_map(|(_, notice)| Some((&notice.object.as_ref()?.uid, &notice.message))).collect();
    let mut pending = BTreeMap::<_, Vec<_>>::new();
    for pod in world.pods().iter().filter(|pod| Gauge::is_pending(pod)) {
        let reason = reasons.get(&pod.meta.uid).filter(|_| pod.node.is_none());
        pending.entry(reason.map(|reason| (*reason).clone())).or_default().push(pod.meta.key());
    }
    pending
}
