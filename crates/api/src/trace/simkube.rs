//! SimKube's `.sktrace`, version 2: one MessagePack map.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::sync::Arc;

use rmp_serde::decode::Error as DecodeError;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value as Json, json};
use tenon_model::{Manifest, Object, SignedDuration, Timestamp, format_duration, keys};

use super::{FORMATS, KWOK_TAINT, LONGEST, Warnings};
use crate::error::{InputError, Result};
use crate::limits;

const VERSION: u64 = 2;
const EXPORT_AGAIN: &str = "export it again with SimKube 2";

pub(crate) struct Replay {
    pub start: Option<Timestamp>,
    pub length: SignedDuration,
    pub changes: Vec<Change>,
}

/// One manifest that is applied or deleted.
pub(crate) struct Change {
    pub at: SignedDuration,
    pub deletes: bool,
    pub json: String,
    run_times: RunTimes,
}

/// Of an owner's pods, in the order in which they started.
type RunTimes = Arc<[Option<SignedDuration>]>;

#[derive(Deserialize)]
struct Header {
    version: Option<Json>,
    events: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct File {
    config: Config,
    events: Vec<Event>,
    /// By the owner's GVK and name, then by a hash of the pod's spec.
    #[serde(default)]
    pod_lifecycles: BTreeMap<(String, String), BTreeMap<u64, Vec<Lifecycle>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Config {
    #[serde(default)]
    tracked_objects: BTreeMap<String, Tracked>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Tracked {
    pod_spec_template_paths: Option<Vec<String>>,
    pod_spec_template_path: Option<String>,
}

#[derive(Deserialize)]
struct Event {
    ts: i64,
    applied_objs: Option<Vec<Json>>,
    deleted_objs: Option<Vec<Json>>,
}

#[derive(Clone, Copy, Deserialize)]
enum Lifecycle {
    Empty,
    Running(i64),
    Finished(i64, i64),
}

/// Whether the bytes begin as a map or an array does.
pub(super) fn is_message_pack(bytes: &[u8]) -> bool {
    matches!(bytes, [0x80..=0x9f, ..] | [0xdc..=0xdf, 0, ..])
}

pub(super) fn read(bytes: &[u8], warnings: &mut Warnings) -> Result<Replay> {
    check_version(bytes)?;
    let File { config, mut events, pod_lifecycles } = decode(bytes)?;
    let run_times: BTreeMap<_, _> = pod_lifecycles.into_iter().map(|(owner, pods)| (owner, run_times(pods))).collect();
    events.sort_by_key(|event| event.ts);
    let (first, last) = events.first().zip(events.last()).map_or((0, 0), |(first, last)| (first.ts, last.ts));
    if first < 0 || last > 10 * LONGEST.as_secs() || last - first > LONGEST.as_secs() {
        return Err(InputError::new(
            format!("the trace's times, {first} to {last}, are not Unix seconds"),
            EXPORT_AGAIN,
        ));
    }
    let mut changes = Vec::new();
    for Event { ts, applied_objs, deleted_objs } in events {
        let at = SignedDuration::from_secs(ts - first);
        for (deletes, objects) in [(false, applied_objs), (true, deleted_objs)] {
            for object in objects.into_iter().flatten().filter(|object| !config.tracks_owner_of(object)) {
                let identity = identity(&object).ok_or_else(|| nameless(at))?;
                let run_times = run_times.get(&identity).cloned().unwrap_or_default();
                for manifest in config.manifests(object, &identity, &run_times, warnings) {
                    changes.push(Change { at, deletes, json: manifest.to_string(), run_times: run_times.clone() });
                }
            }
        }
    }
    let start = Timestamp::from_second(first).ok().filter(|_| first > 0);
    Ok(Replay { start, length: SignedDuration::from_secs(last - first), changes })
}

fn check_version(bytes: &[u8]) -> Result<()> {
    match bytes {
        [0x94, 0x80..=0x9f, ..] => {
            return Err(InputError::new("the trace is in the old format of SimKube 1.1.1 and earlier", EXPORT_AGAIN));
        }
        [0x90..=0x9f | 0xdc | 0xdd, ..] => {
            let problem =
                "the file is a MessagePack array, as a trace in SimKube's old format is, but version 2 is a map";
            return Err(InputError::new(problem, EXPORT_AGAIN));
        }
        _ if !is_message_pack(bytes) => {
            return Err(InputError::new("not a SimKube trace: the file is not a MessagePack map", FORMATS));
        }
        _ => {}
    }
    match decode(bytes)? {
        Header { version: Some(version), .. } if version == VERSION => Ok(()),
        Header { version: Some(version), .. } => {
            let version: String = version.to_string().chars().take(20).collect();
            Err(InputError::new(format!("the trace has version {version}, and Tenon reads {VERSION}"), EXPORT_AGAIN))
        }
        Header { events: Some(_), .. } => Err(InputError::new("the trace has no version", EXPORT_AGAIN)),
        Header { .. } => Err(InputError::new("not a SimKube trace: the MessagePack has no version or events", FORMATS)),
    }
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let mut decoder = rmp_serde::Deserializer::from_read_ref(bytes);
    decoder.set_max_depth(limits::NESTING);
    T::deserialize(&mut decoder).map_err(|error| match error {
        DecodeError::InvalidMarkerRead(cause) | DecodeError::InvalidDataRead(cause)
            if cause.kind() == ErrorKind::UnexpectedEof =>
        {
            let problem = format!("the trace is truncated: it breaks off after {} bytes", bytes.len());
            InputError::new(problem, "copy or export it again")
        }
        error => {
            let cause: String = error.to_string().escape_debug().take(200).collect();
            InputError::new(format!("the file is damaged, or not a SimKube trace: {cause}"), EXPORT_AGAIN)
        }
    })
}

/// The hashes cannot be computed again, so all of an owner's pods make one list.
fn run_times(pods: BTreeMap<u64, Vec<Lifecycle>>) -> RunTimes {
    let mut lives: Vec<_> = pods.into_values().flatten().collect();
    lives.sort_by_key(|life| match life {
        Lifecycle::Running(start) | Lifecycle::Finished(start, _) => *start,
        Lifecycle::Empty => i64::MAX,
    });
    let run_time = |life| match life {
        Lifecycle::Finished(start, end) => {
            Some(SignedDuration::from_secs(i64::saturating_sub(end, start).clamp(0, LONGEST.as_secs())))
        }
        Lifecycle::Running(_) | Lifecycle::Empty => None,
    };
    lives.into_iter().map(run_time).collect()
}

/// Such as `apps/v1.Deployment`.
fn gvk_of(object: &Json) -> Option<String> {
    Some(format!("{}.{}", object["apiVersion"].as_str()?, object["kind"].as_str()?))
}

/// The GVK, and `namespace/name`.
fn identity(object: &Json) -> Option<(String, String)> {
    let name = object["metadata"]["name"].as_str()?;
    let name = object["metadata"]["namespace"].as_str().map_or_else(|| name.into(), |own| format!("{own}/{name}"));
    Some((gvk_of(object)?, name))
}

fn nameless(at: SignedDuration) -> InputError {
    InputError::new(
        format!("the event at {}s has an object without apiVersion, kind or name", at.as_secs()),
        EXPORT_AGAIN,
    )
}

impl Config {
    /// The owner's controller makes such an object again.
    fn tracks_owner_of(&self, object: &Json) -> bool {
        let mut owners = object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        owners.any(|owner| gvk_of(owner).is_some_and(|gvk| self.tracked_objects.contains_key(&gvk)))
    }

    /// The object as it is replayed or, for a custom kind, a stand-in for each of its pod templates.
    fn manifests(
        &self,
        object: Json,
        (gvk, name): &(String, String),
        run_times: &RunTimes,
        warnings: &mut Warnings,
    ) -> Vec<Json> {
        let is_custom = object["apiVersion"].as_str().is_some_and(|version| version.contains('.'));
        let tracked = self.tracked_objects.get(gvk).filter(|_| is_custom);
        let paths = tracked
            .iter()
            .flat_map(|own| own.pod_spec_template_paths.iter().flatten().chain(&own.pod_spec_template_path));
        let mut templates = Vec::new();
        paths.for_each(|path| find_templates(&object, path, None, &mut templates));
        if templates.is_empty() {
            return vec![as_replayed(object)];
        }
        let warning = "custom kinds run each pod template with the replicas beside it, or once";
        warnings.push((warning, format!("{gvk} {name}")));
        let ends = run_times.iter().any(Option::is_some);
        let stand_in = |(index, (template, replicas)): (usize, (&Json, Option<u64>))| {
            let own = |value: &Json| value.as_str().unwrap_or_default().to_lowercase();
            let name = format!("{}-{}-{index}", own(&object["metadata"]["name"]), own(&object["kind"]));
            let replicas = replicas.unwrap_or(1);
            as_replayed(json!({
                "apiVersion": if ends { "batch/v1" } else { "apps/v1" },
                "kind": if ends { "Job" } else { "ReplicaSet" },
                "metadata": {"namespace": object["metadata"]["namespace"], "name": name},
                "spec": {"replicas": replicas, "parallelism": replicas, "completions": replicas, "template": template},
            }))
        };
        templates.into_iter().enumerate().map(stand_in).collect()
    }
}

/// Follows a JSON pointer in which `*` stands for every item. `replicas` is the nearest such field on the way.
fn find_templates<'a>(value: &'a Json, path: &str, replicas: Option<u64>, found: &mut Vec<(&'a Json, Option<u64>)>) {
    let replicas = value["replicas"].as_u64().or(replicas);
    let Some(path) = path.strip_prefix('/') else {
        return found.extend(value["spec"].is_object().then_some((value, replicas)));
    };
    let (step, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
    let children = match (step, value) {
        ("*", Json::Array(items)) => items.iter().collect(),
        _ => Vec::from_iter(value.pointer(&format!("/{step}"))),
    };
    children.into_iter().for_each(|child| find_templates(child, rest, replicas, found));
}

/// Drops what tied the object to the cluster that it was recorded in, and lets its pods onto SimKube's nodes.
fn as_replayed(mut object: Json) -> Json {
    let of_pod = if object["kind"] == "Pod" { &["nodeName"][..] } else { &[] };
    let of_metadata =
        ["uid", "resourceVersion", "creationTimestamp", "deletionTimestamp", "ownerReferences", "finalizers"];
    for (place, keys) in [("", &["status"][..]), ("/metadata", &of_metadata[..]), ("/spec", of_pod)] {
        if let Some(Json::Object(fields)) = object.pointer_mut(place) {
            fields.retain(|key, _| !keys.contains(&key.as_str()));
        }
    }
    let place = match object["kind"].as_str() {
        Some("Pod") => "/spec",
        Some("CronJob") => "/spec/jobTemplate/spec/template/spec",
        _ => "/spec/template/spec",
    };
    if let Some(Json::Object(spec)) = object.pointer_mut(place) {
        let mut tolerations = spec.get("tolerations").and_then(Json::as_array).cloned().unwrap_or_default();
        tolerations.push(json!({"key": KWOK_TAINT, "operator": "Exists", "effect": "NoSchedule"}));
        spec.insert("tolerations".into(), tolerations.into());
    }
    object
}

impl Change {
    pub fn set_run_times(&self, manifest: &mut Manifest) {
        match (manifest, self.run_times.first()) {
            (Manifest::Object(pod @ Object::Pod(_)), Some(Some(run_time))) => {
                pod.meta_mut().annotations.insert(keys::RUN_TIME, format_duration(*run_time));
            }
            (Manifest::Workload(workload), Some(_)) => {
                Arc::make_mut(workload).pacing.run_times = self.run_times.clone()
            }
            _ => {}
        }
    }
}
