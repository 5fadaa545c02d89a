//! Checks a simulation's input, and fills in what a running cluster has and manifests lack.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_control::Settings;
use tenon_model::{
    Action, Catalog, Meta, Name, NodeClass, ObjectKey, PodPhase, ScenarioEvent, Schedule, Snapshot, Timestamp,
    Workload, WorkloadKind, parse_duration,
};

use crate::world::{RUN_TIME, set_ready};

/// Without some end, a CronJob's pods would pile up.
const CRON_RUN_TIME: &str = "5m";

/// Input that cannot be simulated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SetupError {
    pub problem: String,
    pub remedy: String,
}

pub(super) fn check_events(events: &[ScenarioEvent], workloads: &[Workload]) -> Result<(), SetupError> {
    let known: BTreeSet<_> = workloads.iter().map(|workload| (workload.kind, workload.meta.key())).collect();
    for (index, ScenarioEvent { action: Action::Scale { kind, key, .. }, .. }) in events.iter().enumerate() {
        if !known.contains(&(*kind, key.clone())) {
            let remedy = match known.iter().find(|(_, other)| other.name == key.name) {
                Some((kind, key)) => format!("did you mean {}?", describe(*kind, key)),
                None => "correct its name, or add its manifest with -f".into(),
            };
            let workload = describe(*kind, key);
            let problem = format!("Scenario: spec.events[{index}] scales {workload}, which is not in the input");
            return Err(SetupError { problem, remedy });
        }
    }
    Ok(())
}

pub(super) fn check_run_times(cluster: &Snapshot, workloads: &[Workload]) -> Result<(), SetupError> {
    let of_pods = cluster.pods.iter().map(|pod| ("Pod", &pod.meta, &pod.meta.annotations));
    let of_workloads = workloads.iter().map(|own| (own.kind.as_str(), &own.meta, &own.template.annotations));
    for (kind, meta, annotations) in of_pods.chain(of_workloads) {
        if let Some(Err(error)) = annotations.get(RUN_TIME).map(parse_duration) {
            let problem = format!("{kind} {:?}: annotation {RUN_TIME}: {error}", meta.key().to_string());
            return Err(SetupError { problem, remedy: error.remedy() });
        }
    }
    Ok(())
}

/// Returns warnings. A manifest does not say how long a Job takes.
pub(super) fn prepare_jobs(workloads: &mut [Workload]) -> Result<Vec<String>, SetupError> {
    let (mut endless, mut assumed, mut zoned) = (Vec::new(), Vec::new(), Vec::new());
    for Workload { kind, meta, template, pacing, .. } in workloads.iter_mut().filter(|own| own.replicas > 0) {
        let is_timed = template.annotations.contains(RUN_TIME);
        if *kind == WorkloadKind::Job && !is_timed {
            endless.push(meta.key());
        }
        if *kind != WorkloadKind::CronJob {
            continue;
        }
        let schedule = pacing.schedule.as_deref().unwrap_or_default();
        if Schedule::parse(schedule).is_none() {
            return Err(SetupError {
                problem: format!("{}: cannot simulate the schedule {schedule:?}", describe(*kind, &meta.key())),
                remedy: "write five fields, such as \"*/10 * * * *\", or a name such as @hourly".into(),
            });
        }
        if !is_timed {
            template.annotations.insert(RUN_TIME, CRON_RUN_TIME);
            assumed.push(meta.key());
        }
        if pacing.time_zone.as_deref().is_some_and(|zone| !["UTC", "Etc/UTC"].contains(&zone)) {
            zoned.push(meta.key());
        }
    }
    let warnings = [
        about(&endless, &format!("Jobs whose pods have no {RUN_TIME} annotation run until the end")),
        about(&assumed, &format!("CronJobs whose pods have no {RUN_TIME} annotation run for {CRON_RUN_TIME}")),
        about(&zoned, "CronJobs fire in UTC, whatever their timeZone"),
    ];
    Ok(warnings.into_iter().flatten().collect())
}

pub(super) fn unpriced_nodes(cluster: &Snapshot, catalog: &Catalog) -> Option<String> {
    let unpriced = cluster.nodes.iter().filter(|node| catalog.price_of(&node.meta.labels).is_none());
    let names: Vec<_> = unpriced.map(|node| node.meta.key()).collect();
    about(&names, "Nodes that the catalog has no price for count as free")
}

/// Lets the simulated cloud stand in for whichever provider the pools name, with every class present and Ready.
pub(super) fn serve_pools(cluster: &mut Snapshot, settings: &mut Settings) {
    let Some(first) = cluster.pools.first().map(|pool| pool.template.spec.class.clone()) else { return };
    let mut missing: BTreeSet<Name> = BTreeSet::new();
    for pool in &mut cluster.pools {
        let class = &mut Arc::make_mut(pool).template.spec.class;
        (class.group, class.kind) = (first.group.clone(), first.kind.clone());
        missing.insert(class.name.clone());
    }
    missing.retain(|name| cluster.classes.iter().all(|class| class.meta.name != *name));
    let assumed = missing.into_iter().map(|name| NodeClass { meta: Meta::named("", name), ..NodeClass::default() });
    cluster.classes.extend(assumed.map(Arc::new));
    for class in cluster.classes.iter_mut().map(Arc::make_mut) {
        (class.group, class.kind) = (first.group.clone(), first.kind.clone());
        set_ready(&mut class.conditions, None, class.meta.generation.max(1));
    }
    (settings.class_group, settings.class_kind) = (first.group, first.kind);
}

/// Nodes and bound pods that were written without a status are up. Waiting counts from the start.
pub(super) fn complete_statuses(cluster: &mut Snapshot) {
    for node in cluster.nodes.iter_mut().filter(|node| node.conditions.get("Ready").is_none()) {
        set_ready(&mut Arc::make_mut(node).conditions, None, 0);
    }
    for pod in cluster.pods.iter_mut().filter(|pod| pod.status.phase == PodPhase::Pending).map(Arc::make_mut) {
        if pod.node.is_some() && pod.meta.created.is_none() {
            (pod.status.phase, pod.status.ready) = (PodPhase::Running, Some(true));
        }
        pod.meta.created = None;
    }
}

/// When a dump of a cluster was taken, as near as its objects tell. Its nodes must be as old as they really are.
pub(super) fn time_of(cluster: &Snapshot) -> Option<Timestamp> {
    cluster.objects().filter_map(|object| object.meta().created).max()
}

fn describe(kind: WorkloadKind, key: &ObjectKey) -> String {
    format!("{} {:?}", kind.as_str(), key.to_string())
}

fn about(subjects: &[ObjectKey], statement: &str) -> Option<String> {
    let first = subjects.first()?.to_string();
    let others = if subjects.len() > 1 { format!(" and {} more", subjects.len() - 1) } else { String::new() };
    Some(format!("{statement}: {}{others}", first.escape_debug()))
}
