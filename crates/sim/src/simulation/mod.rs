//! Plays a Scenario in a [`World`].

mod setup;

use std::collections::BTreeMap;

use tenon_model::{
    Action, Kind, ObjectKey, Scenario, ScenarioEvent, SignedDuration, Snapshot, Timestamp, Workload, format_duration,
};

use crate::world::{Gauge, Ledger, World, WorldConfig};
pub use setup::SetupError;

/// How long a Scenario without a duration goes on after its last event.
const AFTERMATH: SignedDuration = SignedDuration::from_hours(1);

/// A cluster, and what is to happen to it.
#[derive(Clone, Debug)]
pub struct Simulation {
    config: WorldConfig,
    cluster: Snapshot,
    workloads: Vec<Workload>,
    /// For each of the cluster's pods, the index of its workload.
    pod_owners: Vec<Option<usize>>,
    /// In order of time.
    events: Vec<ScenarioEvent>,
    duration: SignedDuration,
    warnings: Vec<String>,
}

/// What came of a simulation.
#[derive(Debug)]
pub struct Run {
    pub start: Timestamp,
    pub duration: SignedDuration,
    pub ledger: Ledger,
    pub stages: Vec<Stage>,
    /// The pods that were not running at the end, by what the controllers last said of them.
    pub pending: BTreeMap<Option<String>, Vec<ObjectKey>>,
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
        scenario: Scenario,
    ) -> Result<Self, SetupError> {
        let Scenario { duration, boot_time, mut events } = scenario;
        setup::check_events(&events, &workloads)?;
        setup::check_run_times(&cluster, &workloads)?;
        let mut warnings = setup::prepare_jobs(&mut workloads)?;
        warnings.extend(setup::unpriced_nodes(&cluster, &config.catalog));
        setup::serve_pools(&mut cluster, &mut config.settings);
        setup::complete_statuses(&mut cluster);
        config.start = setup::time_of(&cluster).unwrap_or(config.start);
        config.timings.boot = boot_time.unwrap_or(config.timings.boot);
        config.keep_writes = false;

        events.sort_by_key(|event| event.at);
        let duration = duration.unwrap_or(events.last().map_or(AFTERMATH, |last| last.at + AFTERMATH));
        if let Some(late) = events.iter().find(|event| event.at > duration) {
            let (at, end) = (format_duration(late.at), format_duration(duration));
            warnings.push(format!("the Scenario ends at {end}, so its events from {at} on do not happen"));
        }
        events.retain(|event| event.at <= duration);
        Ok(Self { config, cluster, workloads, pod_owners, events, duration, warnings })
    }

    /// What was assumed or left out. The user must be told.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    pub fn run(&self) -> Run {
        let mut world = self.populated_world();
        let mut stages = Vec::new();
        let mut stage = Stage { at: SignedDuration::ZERO, actions: Vec::new(), gauge: Gauge::default() };
        for ScenarioEvent { at, action } in &self.events {
            if *at > stage.at {
                world.run_for(*at - stage.at);
                stages.push(Stage { gauge: world.ledger().gauge, ..stage });
                stage = Stage { at: *at, actions: Vec::new(), gauge: Gauge::default() };
            }
            match action {
                Action::Scale { kind, key, replicas } => world.scale(*kind, key, *replicas),
            };
            stage.actions.push(action.clone());
        }
        world.run_for(self.duration - stage.at);
        stages.push(Stage { gauge: world.ledger().gauge, ..stage });
        let pending = pending_by_reason(&world);
        Run { start: self.config.start, duration: self.duration, ledger: world.into_ledger(), stages, pending }
    }

    fn populated_world(&self) -> World {
        let mut world = World::new(self.config.clone());
        let owners: Vec<_> = self.workloads.iter().map(|workload| world.apply_workload(workload.clone())).collect();
        let mut pod_owners = self.pod_owners.iter();
        for mut object in self.cluster.objects() {
            if object.kind() == Kind::Pod
                && let Some(Some(index)) = pod_owners.next()
            {
                object.meta_mut().owners = vec![owners[*index].clone()];
            }
            world.apply(object);
        }
        world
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
