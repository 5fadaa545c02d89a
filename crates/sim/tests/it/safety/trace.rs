//! One line for each thing that happens, for whoever replays a seed.

use tenon_control::cloud::{CloudReply, CloudRequest};
use tenon_control::protocol::{Change, Severity, Write};
use tenon_model::*;
use tenon_sim::Happening;

use super::past::{DO_NOT_DISRUPT, Past};

/// `past` must not have the happening yet. Changes that leave an object's summary as it was are left out.
pub fn describe(past: &Past, happening: &Happening) -> Option<String> {
    Some(match happening {
        Happening::Changed(Change::Applied(object)) => {
            let summary = summary(object)
                .filter(|new| previous(past, object).and_then(|old| summary(&old)).as_ref() != Some(new))?;
            format!("state  {:?} {}: {summary}", object.kind(), object.meta().name)
        }
        Happening::Changed(Change::Deleted(object)) => {
            format!("state  {:?} {}: gone", object.kind(), object.meta().name)
        }
        Happening::Wrote(own) => format!("tenon  {}", write(own)),
        Happening::WriteFailed(own, error) => format!("fault  {}: {error:?}", write(own)),
        Happening::CloudAnswered(request, reply) => format!("cloud  {}", exchange(request, reply)),
        Happening::Said(notice) if notice.severity > Severity::Debug => {
            let subject = notice.object.as_ref().map(|target| &*target.key.name).unwrap_or_default();
            format!("log    {subject}: {} {:?}", notice.message, notice.fields)
        }
        Happening::WatchBroke(kind) => format!("fault  the watch of {kind:?} breaks"),
        Happening::Crashed => "fault  Tenon crashes".into(),
        Happening::Changed(_) | Happening::CloudAnnounced(_) | Happening::Said(_) => return None,
    })
}

pub fn workload(workload: &Workload) -> String {
    let PodTemplate { shape, annotations, claim_templates, .. } = &workload.template;
    let rules = [
        (!shape.spread.is_empty()).then(|| "zone spread".into()),
        (!shape.anti_affinity.is_empty()).then(|| "one per node".into()),
        shape.node_selector.get(keys::ZONE).map(|zone| format!("zone {zone}")),
        shape.priority_class.as_ref().map(ToString::to_string),
        (!claim_templates.is_empty()).then(|| "a volume each".into()),
    ];
    let size = format!("{} of {}m", workload.replicas, shape.requests.cpu());
    let annotations = annotations.iter().map(|(key, value)| format!("{key}={value}"));
    [size].into_iter().chain(rules.into_iter().flatten()).chain(annotations).collect::<Vec<_>>().join(", ")
}

fn previous(past: &Past, object: &Object) -> Option<Object> {
    let uid = &object.meta().uid;
    Some(match object {
        Object::NodePool(_) => Object::NodePool(past.pools.get(uid)?.last.clone()),
        Object::NodeClaim(_) => Object::NodeClaim(past.claims.get(uid)?.last.clone()),
        Object::Node(_) => Object::Node(past.nodes.get(uid)?.last.clone()),
        Object::Pod(_) => Object::Pod(past.pods.get(uid)?.last.clone()),
        _ => Object::PodDisruptionBudget(past.pod_budgets.get(uid)?.last.clone()),
    })
}

fn summary(object: &Object) -> Option<String> {
    let holding = |conditions: &Conditions| {
        let holding = conditions.0.iter().filter(|condition| condition.status == ConditionStatus::True);
        let name = |own: &Condition| {
            if own.kind == own.reason { own.kind.to_string() } else { format!("{}={}", own.kind, own.reason) }
        };
        holding.map(name).collect::<Vec<_>>()
    };
    let mut facts = match object {
        Object::NodePool(pool) => vec![pool_summary(pool)],
        Object::NodeClaim(claim) => holding(&claim.status.conditions),
        Object::Node(node) => {
            holding(&node.conditions).into_iter().chain(node.taints.iter().map(Taint::to_string)).collect()
        }
        Object::Pod(pod) => vec![format!("{:?} on {}", pod.status.phase, pod.node.as_deref().unwrap_or("no node"))],
        Object::PodDisruptionBudget(own) => {
            vec![format!(
                "min {:?} max {:?} allows {:?}",
                own.min_available, own.max_unavailable, own.disruptions_allowed
            )]
        }
        _ => return None,
    };
    let meta = object.meta();
    facts.extend(meta.annotations.contains(DO_NOT_DISRUPT).then(|| "do-not-disrupt".into()));
    facts.extend(meta.is_deleting().then(|| "deleting".into()));
    Some(facts.join(" "))
}

fn pool_summary(pool: &NodePool) -> String {
    let NodePool { template: NodeTemplate { spec, labels, .. }, disruption, limits, replicas, weight, .. } = pool;
    let requirements: Vec<_> = spec.requirements.iter().map(|requirement| &requirement.values).collect();
    let (expiry, grace) = (spec.expire_after, spec.termination_grace);
    format!(
        "{requirements:?} {labels:?} weight {weight} limits {limits:?} replicas {replicas:?} expiry {expiry} grace {grace:?} {disruption:?}"
    )
}

fn write(write: &Write) -> String {
    let (verb, name) = match write {
        Write::CreateClaim(claim) => ("creates", &claim.meta.name),
        Write::EditClaim(edit) => ("edits", &edit.after.meta.name),
        Write::EditClaimStatus(edit) => ("edits the status of", &edit.after.meta.name),
        Write::EditNode(edit) => ("edits", &edit.after.meta.name),
        Write::EditPool(edit) | Write::EditPoolStatus(edit) => ("edits pool", &edit.after.meta.name),
        Write::Tolerate { pod, .. } => ("gives a toleration to", &pod.key.name),
        Write::Evict(pod) => ("evicts", &pod.key.name),
        Write::Surge { pod, .. } => ("surges", &pod.key.name),
        Write::Delete { target, .. } => ("deletes", &target.key.name),
        other => return format!("{other:?}"),
    };
    format!("{verb} {name}")
}

fn exchange(request: &CloudRequest, reply: &CloudReply) -> String {
    let request = match request {
        CloudRequest::Launch { claim, .. } => format!("launch {}", claim.meta.name),
        CloudRequest::Find { claim } => format!("find {}", claim.meta.name),
        other => format!("{other:?}"),
    };
    match reply {
        CloudReply::Launched(instance) => {
            let offering = [keys::INSTANCE_TYPE, keys::ZONE, keys::CAPACITY_TYPE]
                .map(|key| instance.labels.get(key).unwrap_or("?"));
            format!("{request}: {} is {}", instance.provider_id, offering.join("/"))
        }
        other => format!("{request}: {other:?}"),
    }
}
