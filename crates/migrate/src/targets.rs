//! The v1 objects that the cluster lacks, as the converter makes them.

use serde_json::{Value as Json, json};
use tenon_api::InputError;
use tenon_convert::Converter;

use crate::members::Member;
use crate::object::{MIGRATED, OLD_VERSION, Object, PROVISIONER_NAME, class_of, named};
use crate::{Plan, Survey};

/// A tool that found its own mark on an object that it did not make would prune it, and with a NodePool go its nodes.
const OWNERSHIP_MARKS: [&str; 7] = [
    "addon.kops.k8s.io/",
    "app.kubernetes.io/instance",
    "app.kubernetes.io/managed-by",
    "applyset.kubernetes.io/",
    "argocd.argoproj.io/",
    "k8s-addon",
    "kubectl.kubernetes.io/last-applied-configuration",
];

#[derive(Default)]
pub struct Targets {
    pub classes: Vec<Json>,
    pub pools: Vec<Json>,
    pub claims: Vec<Json>,
}

pub fn targets(
    survey: &Survey,
    members: &[Member<'_>],
    mut converter: Converter,
    plan: &mut Plan,
) -> Result<Targets, InputError> {
    let mut targets = Targets::default();
    if is_all_made(survey, members) {
        return Ok(targets);
    }
    let old = [&survey.settings, &survey.templates, &survey.provisioners, &survey.workloads, &survey.pods];
    for object in old.into_iter().flatten() {
        converter.add_json(object)?;
    }
    for member in members.iter().filter(|member| member.claim.is_none()) {
        converter.add_json(&member.machine.cloned().unwrap_or_else(|| machine_for(member, survey)))?;
    }
    let conversion = converter.finish()?;
    plan.warnings.extend(conversion.warnings);
    for mut object in conversion.objects {
        for map in ["/metadata/labels", "/metadata/annotations"] {
            if let Some(Json::Object(map)) = object.pointer_mut(map) {
                map.retain(|key, _| !OWNERSHIP_MARKS.iter().any(|mark| key.starts_with(mark)));
            }
        }
        object["metadata"]["annotations"][MIGRATED] = "true".into();
        match object.text("/kind") {
            "EC2NodeClass" => targets.classes.push(object),
            "NodePool" if named(&survey.provisioners, object.name()).is_some() => targets.pools.push(object),
            "NodeClaim" => targets.claims.push(object),
            _ => plan.warn(format!("{} is no part of a migration; apply it yourself", object.title())),
        }
    }
    // A pool's class is then the last object made, which is how `is_all_made` can tell.
    targets.classes.sort_by_key(|class| targets.pools.iter().any(|pool| class_of(pool) == class.name()));
    Ok(targets)
}

/// Once some of the old objects are deleted, the rest may convert differently, so they must not be converted again.
fn is_all_made(survey: &Survey, members: &[Member<'_>]) -> bool {
    let is_made = |object: &Json| object.annotation(MIGRATED).is_some();
    let is_whole = |pool: &Json| is_made(pool) && named(&survey.classes, class_of(pool)).is_some_and(is_made);
    (survey.templates.is_empty() || survey.pools.iter().any(is_made))
        && survey.provisioners.iter().all(|old| named(&survey.pools, old.name()).is_some_and(is_whole))
        && members.iter().all(|member| member.claim.is_some())
}

/// Karpenter made no Machines before 0.28.
fn machine_for(member: &Member<'_>, survey: &Survey) -> Json {
    let provisioner = named(&survey.provisioners, member.provisioner).map_or(&Json::Null, |found| &found["spec"]);
    let mut labels = provisioner["labels"].clone();
    labels[PROVISIONER_NAME] = member.provisioner.into();
    let inherited = ["requirements", "startupTaints", "taints"].map(|field| (field, provisioner[field].clone()));
    json!({
        "apiVersion": OLD_VERSION,
        "kind": "Machine",
        "metadata": {"name": member.claim_name(), "labels": labels},
        "spec": Json::from_iter(inherited.into_iter().filter(|(_, value)| !value.is_null())),
        "status": {"providerID": member.provider_id},
    })
}

/// Whether `held` says all that `wanted` does. The API server adds defaults.
pub fn includes(held: &Json, wanted: &Json) -> bool {
    match (held, wanted) {
        (_, Json::Object(fields)) => fields.iter().all(|(name, field)| includes(&held[name], field)),
        (Json::Array(held), Json::Array(wanted)) => {
            held.len() == wanted.len() && held.iter().zip(wanted).all(|(held, wanted)| includes(held, wanted))
        }
        _ => held == wanted,
    }
}
