//! Merges a Scenario's events, its load curves and a trace into one sequence.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_model::{
    Action, Catalog, DailyLoad, Kind, ManifestKind, ObjectKey, Scenario, ScenarioEvent, SignedDuration, Snapshot,
    Workload, format_duration,
};

use super::SetupError;

/// How long a Scenario without a duration goes on after its last event.
const AFTERMATH: SignedDuration = SignedDuration::from_hours(1);
const MOST_LOAD_STEPS: u128 = 10_000_000;

#[derive(Clone, Debug)]
pub(super) struct Script {
    /// In order of time.
    pub steps: Arc<[Step]>,
    pub duration: SignedDuration,
}

#[derive(Clone, Debug)]
pub(super) struct Step {
    pub at: SignedDuration,
    pub action: Action,
    /// Only the Scenario's own events are few enough to be shown.
    pub is_marked: bool,
}

impl Script {
    pub fn new(scenario: Scenario, warnings: &mut Vec<String>) -> Result<Self, SetupError> {
        let duration = duration_of(&scenario);
        if let Some(late) = scenario.events.iter().map(|event| event.at).filter(|at| *at > duration).min() {
            let (at, end) = (format_duration(late), format_duration(duration));
            warnings.push(format!("the simulation ends at {end}, so the Scenario's events from {at} on do not happen"));
        }
        if duration.is_zero() {
            warnings.push("the simulation ends as it starts; give it a length with --duration".into());
        }
        let adjustments = scenario.daily_loads.iter().map(|load| (duration.as_nanos() / load.every.as_nanos()) as u128);
        if adjustments.sum::<u128>() > MOST_LOAD_STEPS {
            let problem = format!("Scenario: spec.dailyLoad takes more than the limit of {MOST_LOAD_STEPS} steps");
            return Err(SetupError { problem, remedy: "lengthen `every`, or shorten the duration".into() });
        }
        let step = |is_marked| move |ScenarioEvent { at, action }| Step { at, action, is_marked };
        // What a trace applies at its last instant has no time to start, and would only count as pending.
        let traced = scenario.trace.into_iter().flat_map(|trace| trace.events).filter(|event| event.at < duration);
        let mut steps: Vec<_> = traced.map(step(false)).collect();
        steps.extend(scenario.events.into_iter().filter(|event| event.at <= duration).map(step(true)));
        let loads = scenario.daily_loads.iter().flat_map(|load| adjustments_of(load, duration));
        steps.extend(loads.map(step(false)));
        steps.sort_by_key(|step| step.at);
        Ok(Self { steps: steps.into(), duration })
    }
}

fn duration_of(Scenario { duration, trace, events, daily_loads, .. }: &Scenario) -> SignedDuration {
    let after_events = events.iter().map(|event| event.at).max().unwrap_or_default() + AFTERMATH;
    let unstated = if daily_loads.is_empty() { after_events } else { after_events.max(DailyLoad::DAY) };
    duration.or(trace.as_ref().map(|trace| trace.length)).unwrap_or(unstated)
}

fn adjustments_of(load: &DailyLoad, duration: SignedDuration) -> impl Iterator<Item = ScenarioEvent> {
    let times = std::iter::successors(Some(SignedDuration::ZERO), |at| at.checked_add(load.every));
    times.take_while(move |at| *at < duration).map(|at| {
        let action = Action::Scale { kind: load.kind, key: load.key.clone(), replicas: load.replicas_at(at) };
        ScenarioEvent { at, action }
    })
}

/// Refuses a Scenario that scales or deletes what is not in the input, and has not been applied by then.
pub(super) fn check_targets(scenario: &Scenario, cluster: &Snapshot, workloads: &[Workload]) -> Result<(), SetupError> {
    let of_cluster = cluster.objects().map(|object| (ManifestKind::Object(object.kind()), object.meta().key()));
    let of_workloads = workloads.iter().map(|own| (ManifestKind::Workload(own.kind), own.meta.key()));
    let mut known = Known(of_cluster.chain(of_workloads).collect());
    let traced = scenario.trace.iter().flat_map(|trace| &trace.events).map(|event| (event, false));
    let mut events: Vec<_> = traced.chain(scenario.events.iter().map(|event| (event, true))).collect();
    events.sort_by_key(|(event, _)| event.at);
    for (ScenarioEvent { at, action }, is_checked) in events {
        let doing = |verb| format!("the event at {} {verb}", format_duration(*at));
        match action {
            Action::Apply(manifest) => drop(known.0.insert((manifest.kind(), manifest.meta().key()))),
            _ if !is_checked => {}
            Action::Scale { kind, key, .. } => known.require(ManifestKind::Workload(*kind), key, || doing("scales"))?,
            // A workload's pods, and most namespaces, have no manifest.
            Action::Delete(ManifestKind::Object(Kind::Pod | Kind::Namespace), _) | Action::Cloud(_) => {}
            Action::Delete(kind, key) => known.require(*kind, key, || doing("deletes"))?,
        }
    }
    scenario.daily_loads.iter().enumerate().try_for_each(|(index, load)| {
        known.require(ManifestKind::Workload(load.kind), &load.key, || format!("spec.dailyLoad[{index}] scales"))
    })
}

struct Known(BTreeSet<(ManifestKind, ObjectKey)>);

impl Known {
    fn require(&self, kind: ManifestKind, key: &ObjectKey, doing: impl FnOnce() -> String) -> Result<(), SetupError> {
        if self.0.contains(&(kind, key.clone())) {
            return Ok(());
        }
        let remedy = match self.0.iter().rfind(|(_, other)| other.name == key.name) {
            Some((kind, key)) => format!("did you mean {kind} {:?}?", key.to_string()),
            None => "correct its name, or add its manifest with -f".into(),
        };
        let problem = format!("Scenario: {} {kind} {:?}, which is not in the input", doing(), key.to_string());
        Err(SetupError { problem, remedy })
    }
}

/// A warning for each of the Scenario's events that selects nothing in the catalog.
pub fn idle_selectors(scenario: &Scenario, catalog: &Catalog) -> Vec<String> {
    let warning = |ScenarioEvent { at, action }: &ScenarioEvent| {
        let Action::Cloud(action) = action else { return None };
        let mut offered =
            catalog.types().iter().flat_map(|own| own.offerings.iter().map(move |offering| (own, offering)));
        (!offered.any(|(own, offering)| action.selector.matches(&own.name, &offering.labels))).then(|| {
            let selector = action.selector.to_string();
            format!(
                "the event at {} does nothing: the catalog has no {}",
                format_duration(*at),
                selector.escape_debug()
            )
        })
    };
    scenario.events.iter().filter_map(warning).collect()
}
