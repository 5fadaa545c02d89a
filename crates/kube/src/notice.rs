//! Tells the user what the controllers have to say, in the log and as Kubernetes events.

use serde_json::{Map, Value, json};
use tenon_api::encode;
use tenon_control::protocol::{Notice, Severity};
use tenon_model::{ObjectKey, Timestamp};

use crate::{Cluster, Resource};

/// The log field that holds a JSON object of further fields, since `tracing` fixes field names at compile time.
pub const LOG_DETAILS: &str = "details";

/// The source that Karpenter's users filter events by.
const SOURCE: &str = "karpenter";

pub(crate) fn log(notice: &Notice, class: Resource) {
    // Log pipelines written for Karpenter look for this message, with the reason under `error`.
    let is_unschedulable = notice.event == Some("FailedScheduling");
    let message = if is_unschedulable { "could not schedule pod" } else { &notice.message };
    let details = || {
        let mut fields: Map<_, _> = notice.fields.iter().map(|(key, value)| (key.to_string(), json!(value))).collect();
        if let Some(object) = &notice.object {
            let mut name = json!({"name": object.key.name});
            if !object.key.namespace.is_empty() {
                name["namespace"] = json!(object.key.namespace);
            }
            fields.insert(Resource::of(object.kind, class).kind.into(), name);
        }
        if is_unschedulable {
            fields.insert("error".into(), json!(notice.message));
        }
        Value::from(fields).to_string()
    };
    match notice.severity {
        Severity::Debug => tracing::debug!({ LOG_DETAILS } = details(), "{message}"),
        Severity::Info => tracing::info!({ LOG_DETAILS } = details(), "{message}"),
        Severity::Warning => tracing::warn!({ LOG_DETAILS } = details(), "{message}"),
        Severity::Error => tracing::error!({ LOG_DETAILS } = details(), "{message}"),
    }
}

/// Events are a courtesy: one that fails is logged and not sent again.
pub(crate) async fn publish(cluster: &Cluster, notice: &Notice, class: Resource) {
    let (Some(object), Some(reason), false) = (&notice.object, notice.event, cluster.is_read_only()) else { return };
    let about = (cluster.locate(Resource::of(object.kind, class), &object.uid), &object.key, json!(object.uid));
    post_event(cluster, about, notice.severity, reason, &notice.message).await;
}

/// The object is given by its resource, key and UID.
pub(crate) async fn post_event(
    cluster: &Cluster,
    (resource, key, uid): (Resource, &ObjectKey, Value),
    severity: Severity,
    reason: &str,
    message: &str,
) {
    let now = encode::time(Timestamp::now());
    let event = json!({
        "metadata": {"generateName": format!("{}-", key.name)},
        "involvedObject": {
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "namespace": key.namespace,
            "name": key.name,
            "uid": uid,
        },
        "type": if severity >= Severity::Warning { "Warning" } else { "Normal" },
        "reason": reason,
        "message": message,
        "source": {"component": SOURCE},
        "reportingComponent": SOURCE,
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    });
    let namespace = if key.namespace.is_empty() { "default" } else { &key.namespace };
    if let Err(error) = cluster.post(&Resource::EVENT.collection(namespace), &event).await {
        tracing::warn!(reason, object = %key, %error, "could not publish an event");
    }
}
