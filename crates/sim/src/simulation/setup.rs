//! Checks a simulation's input, and fills in what a running cluster has and manifests lack.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_control::Settings;
use tenon_model::keys::RUN_TIME;
use tenon_model::{
    Catalog, Kind, Manifest, Meta, Name, NodeClass, Object, ObjectKey, PodPhase, Scenario, Schedule, Snapshot,
    Timestamp, Workload, WorkloadKind, parse_duration,
};

use crate::cloud::provider_id_named;
use crate::world::set_ready;

/// Without some end, a CronJob's pods would pile up.
const CRON_RUN_TIME: &str = "5m";

/// Input that cannot be simulated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SetupError {
    pub problem: String,
    pub remedy: String,
}

/// Readies the input and all that is applied later alike. Returns warnings.
pub(super) fn prepare(
    cluster: &mut Snapshot,
    workloads: &mut [Workload],
    scenario: &mut Scenario,
    settings: &mut Settings,
) -> Result<Vec<String>, SetupError> {
    let (mut workloads, mut later): (Vec<_>, Vec<_>) = (workloads.iter_mut().collect(), Vec::new());
    for manifest in scenario.manifests_mut() {
        match manifest {
            Manifest::Workload(workload) => workloads.push(Arc::make_mut(workload)),
            Manifest::Object(object) => later.push(object),
        }
    }
    let mut objects: Vec<_> = cluster.objects().collect();
    let given = objects.len();
    let mut all: Vec<_> = objects.iter_mut().chain(later).collect();
    check_run_times(&all, &workloads)?;
    let assumed = serve_pools(&mut all, given, settings);
    all.into_iter().for_each(complete_status);
    *cluster = objects.into_iter().chain(assumed).collect();
    adopt_machines(cluster);
    prepare_jobs(workloads)
}

fn check_run_times(objects: &[&mut Object], workloads: &[&mut Workload]) -> Result<(), SetupError> {
    let pods = objects.iter().filter(|object| object.kind() == Kind::Pod);
    let of_pods = pods.map(|pod| ("Pod", pod.meta(), &pod.meta().annotations));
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
fn prepare_jobs(workloads: Vec<&mut Workload>) -> Result<Vec<String>, SetupError> {
    let (mut endless, mut assumed, mut zoned) = (Vec::new(), Vec::new(), Vec::new());
    for Workload { kind, meta, template, pacing, .. } in workloads.into_iter().filter(|own| own.replicas > 0) {
        let is_timed = template.annotations.contains(RUN_TIME) || !pacing.run_times.is_empty();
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

/// Lets the simulated cloud stand in for whichever provider the pools name, with every class Ready. Returns the classes
/// that the pools name and that are not among the first `given` objects.
fn serve_pools(objects: &mut [&mut Object], given: usize, settings: &mut Settings) -> Vec<Object> {
    let classes_named = objects.iter().filter_map(|object| match object {
        Object::NodePool(pool) => Some(pool.template.spec.class.clone()),
        _ => None,
    });
    let named: Vec<_> = classes_named.collect();
    let Some(served) = named.first() else { return Vec::new() };
    let mut missing: BTreeSet<&Name> = named.iter().map(|class| &class.name).collect();
    for class in objects[..given].iter().filter(|object| object.kind() == Kind::NodeClass) {
        missing.remove(&class.meta().name);
    }
    let assume = |name: &Name| NodeClass { meta: Meta::named("", name.clone()), ..NodeClass::default() };
    let mut assumed: Vec<_> = missing.into_iter().map(|name| Object::NodeClass(Arc::new(assume(name)))).collect();
    for object in objects.iter_mut().map(|object| &mut **object).chain(&mut assumed) {
        match object {
            Object::NodePool(pool) => {
                let class = &mut Arc::make_mut(pool).template.spec.class;
                (class.group, class.kind) = (served.group.clone(), served.kind.clone());
            }
            Object::NodeClass(class) => {
                let class = Arc::make_mut(class);
                (class.group, class.kind) = (served.group.clone(), served.kind.clone());
                set_ready(&mut class.conditions, None, class.meta.generation.max(1));
            }
            _ => {}
        }
    }
    (settings.class_group, settings.class_kind) = (served.group.clone(), served.kind.clone());
    assumed
}

/// Nodes and bound pods that were written without a status are up. Waiting counts from when a pod is applied.
fn complete_status(object: &mut Object) {
    match object {
        Object::Node(node) if node.conditions.get("Ready").is_none() => {
            set_ready(&mut Arc::make_mut(node).conditions, None, 0);
        }
        Object::Pod(pod) if pod.status.phase == PodPhase::Pending => {
            let pod = Arc::make_mut(pod);
            if pod.node.is_some() && pod.meta.created.is_none() {
                (pod.status.phase, pod.status.ready) = (PodPhase::Running, Some(true));
            }
            pod.meta.created = None;
        }
        _ => {}
    }
}

/// Makes the machines behind a dump's NodeClaims the simulated cloud's own, so that it can interrupt them.
fn adopt_machines(cluster: &mut Snapshot) {
    let mut nodes: BTreeMap<_, _> =
        cluster.nodes.iter_mut().filter_map(|node| Some((node.provider_id.clone()?, node))).collect();
    for claim in &mut cluster.claims {
        if let Some(node) = claim.status.provider_id.as_ref().and_then(|id| nodes.remove(id)) {
            let id = Some(provider_id_named(&node.meta.name));
            (Arc::make_mut(node).provider_id, Arc::make_mut(claim).status.provider_id) = (id.clone(), id);
        }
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
