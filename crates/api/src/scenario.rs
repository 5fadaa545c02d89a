//! The Scenario kind, `tenon.dev/v1alpha1`.

use tenon_model::{Action, ObjectKey, Scenario, ScenarioEvent, WorkloadKind};

use crate::decode::pod_count;
use crate::document::Value;
use crate::error::Result;
use crate::manifests::Foreign;

const API_VERSION: &str = "tenon.dev/v1alpha1";
/// Kept for events that cannot be simulated yet.
const RESERVED_EVENTS: [&str; 6] = ["apply", "delete", "unavailable", "price", "interrupt", "failNodes"];

/// Reads the object into `scenario` if it is one, and says whether it was. Suits [`crate::Manifests::read_with`].
pub fn read_scenario(found: Foreign<'_>, scenario: &mut Option<Scenario>) -> Result<bool> {
    let Foreign { api_version, kind, object } = found;
    // Other projects have a Scenario too, each in a group with a dot in it.
    let is_ours = api_version.starts_with("tenon.dev") || (kind == "Scenario" && !api_version.contains('.'));
    if !is_ours {
        return Ok(false);
    }
    object.get("kind").choice(&[("Scenario", ())])?;
    if api_version != API_VERSION {
        return Err(object.get("apiVersion").invalid("not a version that Tenon reads", format!("write {API_VERSION}")));
    }
    if scenario.is_some() {
        return Err(object.get("kind").invalid("a second Scenario", "give only one, or merge their events"));
    }
    let spec = object.only(&["apiVersion", "kind", "metadata", "spec"])?.get("spec");
    spec.only(&["duration", "bootTime", "events"])?;
    *scenario = Some(Scenario {
        duration: spec.get("duration").duration()?,
        boot_time: spec.get("bootTime").duration()?,
        events: spec.get("events").list(event)?,
    });
    Ok(true)
}

fn event(event: Value<'_>) -> Result<ScenarioEvent> {
    if let Some((_, action)) = event.entries()?.find(|(key, _)| RESERVED_EVENTS.contains(key)) {
        return Err(action.bad_key("is not supported yet", "remove the event; only scale events can be simulated"));
    }
    let at = event.only(&["at", "scale"])?.get("at").required(Value::duration)?;
    Ok(ScenarioEvent { at, action: event.get("scale").required(|value| value.optional(scale))? })
}

fn scale(scale: Value<'_>) -> Result<Action> {
    scale.only(&["kind", "namespace", "name", "replicas"])?;
    let kinds = WorkloadKind::ALL.map(|kind| (kind.as_str(), kind));
    let namespace = scale.get("namespace").nonempty()?.unwrap_or("default");
    Ok(Action::Scale {
        kind: scale.get("kind").choice(&kinds)?.unwrap_or(WorkloadKind::Deployment),
        key: ObjectKey::new(namespace, scale.get("name").required(Value::nonempty)?),
        replicas: scale.get("replicas").required(pod_count)?,
    })
}
