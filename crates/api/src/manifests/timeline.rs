//! What a Scenario and a trace apply later on. It is read with the other manifests, whose LimitRanges, PriorityClasses
//! and StorageClasses hold for it too.

use std::path::Path;
use std::sync::Arc;

use tenon_model::{
    Action, Kind, Manifest, ManifestKind, Object, ObjectKey, Scenario, ScenarioEvent, SignedDuration, Trace,
};

use super::Foreign;
use super::admission::{Admission, Ticket};
use super::kinds::{self, Use};
use super::reader::{Reader, not_a_manifest, subject};
use crate::document::{self, Value};
use crate::error::{InputError, Position, Result};
use crate::scenario::{self, Entry};
use crate::trace::{self, Recording, simkube};

#[derive(Default)]
pub(super) struct Timeline {
    scenario: Option<Scenario>,
    events: Vec<Draft>,
    /// Without its events.
    trace: Option<Trace>,
    traced: Vec<Draft>,
}

struct Draft {
    at: SignedDuration,
    action: Action,
    ticket: Option<Ticket>,
}

impl Timeline {
    pub fn finish(self, admission: &mut Admission) -> Scenario {
        let mut admit = |Draft { at, mut action, ticket }| {
            match (&mut action, ticket) {
                (Action::Apply(Manifest::Object(object)), Some(ticket)) => admission.admit_object(object, ticket),
                (Action::Apply(Manifest::Workload(workload)), Some(ticket)) => {
                    let workload = Arc::make_mut(workload);
                    admission.admit(&mut workload.template.shape, &workload.meta.namespace, ticket);
                }
                _ => {}
            }
            ScenarioEvent { at, action }
        };
        Scenario {
            events: self.events.into_iter().map(&mut admit).collect(),
            trace: self.trace.map(|trace| Trace { events: self.traced.into_iter().map(admit).collect(), ..trace }),
            ..self.scenario.unwrap_or_default()
        }
    }
}

impl Reader<'_> {
    pub fn add_scenario(&mut self, found: Foreign<'_>) -> Result<()> {
        let (scenario, entries) = scenario::read(found)?;
        if self.timeline.scenario.replace(scenario).is_some() {
            return Err(found.object.get("kind").invalid("a second Scenario", "give only one, or merge their events"));
        }
        for (at, entry) in entries {
            let drafts = match entry {
                Entry::Ready(action) => vec![Draft { at, action, ticket: None }],
                Entry::Apply(objects) => self.applications(at, objects)?,
            };
            self.timeline.events.extend(drafts);
        }
        Ok(())
    }

    pub fn add_trace(&mut self, path: &Path) -> Result<()> {
        let (recording, warnings) = trace::read(path)?;
        warnings.into_iter().for_each(|(warning, about)| self.warn(warning, about));
        self.timeline.trace = Some(match recording {
            Recording::Tasks(Trace { start, length, events }) => {
                let drafts = events.into_iter().map(|ScenarioEvent { at, action }| Draft { at, action, ticket: None });
                self.timeline.traced.extend(drafts);
                Trace { start, length, events: Vec::new() }
            }
            Recording::SimKube(simkube::Replay { start, length, changes }) => {
                for change in changes {
                    let in_place =
                        |error: InputError| error.at(Position::default()).in_file(&document::name_of(path), "");
                    self.add_traced(change).map_err(in_place)?;
                }
                Trace { start, length, events: Vec::new() }
            }
        });
        Ok(())
    }

    fn add_traced(&mut self, change: simkube::Change) -> Result<()> {
        // An API server has accepted them.
        self.decoder.validates = false;
        let drafts = document::parse_object(change.json.as_bytes(), |object| {
            let kind = object.get("kind").nonempty()?.unwrap_or_default();
            let about = format!("the event at {}s: {}", change.at.as_secs(), subject(kind, object));
            self.applications(change.at, object).map_err(|error| error.about(about))
        })?;
        for mut draft in drafts {
            match &mut draft.action {
                Action::Apply(manifest) if change.deletes => {
                    draft.action = Action::Delete(manifest.kind(), manifest.meta().key());
                }
                Action::Apply(manifest) => change.set_run_times(manifest),
                _ => {}
            }
            self.timeline.traced.push(draft);
        }
        Ok(())
    }

    /// `value` is an object, a List or an array.
    fn applications(&mut self, at: SignedDuration, value: Value<'_>) -> Result<Vec<Draft>> {
        let kind = if value.is_map() { value.get("kind").nonempty()? } else { None };
        let items = match kind {
            Some("List") => value.get("items").items()?,
            Some(kind) => return Ok(self.application(at, kind, value)?.into_iter().collect()),
            None if value.is_map() => return Err(not_a_manifest(value)),
            None => value.items().map_err(|_| value.invalid("expected manifests", "write them out in place"))?,
        };
        let drafts: Result<Vec<_>> = items.map(|item| self.applications(at, item)).collect();
        Ok(drafts?.into_iter().flatten().collect())
    }

    fn application(&mut self, at: SignedDuration, kind: &str, object: Value<'_>) -> Result<Option<Draft>> {
        let api_version = object.get("apiVersion").text()?.unwrap_or_default();
        let found = Foreign { api_version, kind, object };
        let (manifest, ticket) = match kinds::use_of(api_version, kind) {
            Some(Use::Object(kind)) => {
                let (object, ticket) = self.decode_object(kind, found)?;
                (Manifest::Object(object), ticket)
            }
            Some(Use::Workload(kind)) => {
                let (workload, ticket) = self.decode_workload(kind, object)?;
                (Manifest::Workload(Arc::new(workload)), Some(ticket))
            }
            Some(_) => {
                self.warn("skipped objects that only count at the start, when given with -f", subject(kind, object));
                return Ok(None);
            }
            None => return self.skip_foreign(found).map(|()| None),
        };
        Ok(Some(Draft { at, action: Action::Apply(manifest), ticket }))
    }
}

/// Reads `{apiVersion, kind, namespace, name}`.
pub(crate) fn deletion(value: Value<'_>) -> Result<Action> {
    let api_version = value.get("apiVersion").text()?.unwrap_or_default();
    let kind = match kinds::use_of(api_version, value.get("kind").nonempty()?.unwrap_or("Deployment")) {
        Some(Use::Object(kind)) => ManifestKind::Object(kind),
        Some(Use::Workload(kind)) => ManifestKind::Workload(kind),
        _ => {
            let remedy = "name a workload, a Pod, a NodePool or another kind that bears on scheduling";
            return Err(value.get("kind").invalid("not a kind that can be deleted", remedy));
        }
    };
    let namespace = if is_cluster_scoped(kind) { "" } else { value.get("namespace").nonempty()?.unwrap_or("default") };
    Ok(Action::Delete(kind, ObjectKey::new(namespace, value.get("name").required(Value::nonempty)?)))
}

fn is_cluster_scoped(kind: ManifestKind) -> bool {
    use Kind::*;
    let all =
        [Namespace, StorageClass, Volume, NodeClass, NodeOverlay, NodePool, NodeClaim, Node, CsiNode, VolumeAttachment];
    all.map(ManifestKind::Object).contains(&kind)
}

/// The claims that pods applied later on mount, and the classes that their claim templates name.
pub(super) fn storage_needs(scenario: &mut Scenario) -> super::storage::Needs {
    let mut needs = super::storage::Needs::default();
    let mut applied = Vec::new();
    for manifest in scenario.manifests_mut() {
        match manifest {
            Manifest::Workload(workload) => needs.add(&workload.meta, &workload.template),
            Manifest::Object(Object::DaemonSet(set)) => needs.add(&set.meta, &set.template),
            Manifest::Object(Object::Pod(pod)) => needs.mount(&pod.meta, &pod.volume_claims),
            Manifest::Object(Object::VolumeClaim(claim)) => applied.push(claim.clone()),
            Manifest::Object(_) => {}
        }
    }
    for claim in applied {
        needs.claims.remove(&claim.meta.key());
        needs.classes.insert(claim.class.clone());
    }
    needs
}
