//! Makes a converted Machine into the NodeClaim of an instance that already runs.

use serde_json::{Value as Json, json};
use tenon_aws::{ACCEPTED_DRIFT, ACCEPTED_DRIFT_PENDING, CLASS};
use tenon_model::{Catalog, Labels, Requirement, SignedDuration, Timestamp, keys, parse_duration};

use crate::members::Member;
use crate::object::{FINALIZER, MIGRATED, Object, class_of, owner};

/// v1 drains an expired node at once, with no replacement and no budget. So none expires sooner than this.
const LEAST_LIFE: SignedDuration = SignedDuration::from_hours(1);
/// Between the nodes that get that reprieve.
const REPRIEVE_GAP: SignedDuration = SignedDuration::from_mins(10);

pub fn adopt(converted: &Json, member: &Member<'_>, pool: &Json, catalog: &Catalog) -> Json {
    let labels = labels(converted, member, pool, catalog);
    let mut annotations = converted["metadata"]["annotations"].clone();
    annotations[MIGRATED] = member.provider_id.into();
    annotations[ACCEPTED_DRIFT] = ACCEPTED_DRIFT_PENDING.into();
    // A controller stamps a pool's claims only when it first sees the pool.
    for key in ["karpenter.sh/nodepool-hash", "karpenter.sh/nodepool-hash-version"] {
        if let Some(value) = pool.annotation(key) {
            annotations[key] = value.into();
        }
    }
    let mut spec = converted["spec"].clone();
    let template = &pool["spec"]["template"]["spec"];
    spec["nodeClassRef"] = template["nodeClassRef"].clone();
    // An InstanceGroup's controls, or an edit, may have given the pool other terms than its Provisioner had.
    if !outlives_pool(converted, pool) && template["expireAfter"].is_string() {
        spec["expireAfter"] = template["expireAfter"].clone();
    }
    if template["terminationGracePeriod"].is_string() {
        spec["terminationGracePeriod"] = template["terminationGracePeriod"].clone();
    }
    let metadata = json!({
        "name": converted.name(),
        "labels": Json::from_iter(labels.iter().map(|(key, value)| (&**key, &**value))),
        "annotations": annotations,
        "finalizers": [FINALIZER],
        "ownerReferences": [owner("NodePool", pool.name())],
    });
    json!({"apiVersion": converted["apiVersion"], "kind": "NodeClaim", "metadata": metadata, "spec": spec})
}

/// Such a claim keeps its own expiry, as the pool's could end every old node at once.
pub fn outlives_pool(claim: &Json, pool: &Json) -> bool {
    let life = |text: &str| parse_duration(text).unwrap_or(SignedDuration::MAX);
    life(claim.text("/spec/expireAfter")) > life(pool.text("/spec/template/spec/expireAfter"))
}

pub fn labels_of(object: &Json) -> impl Iterator<Item = (&str, &str)> {
    let labels = object["metadata"]["labels"].as_object().into_iter().flatten();
    labels.filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)))
}

fn requirements(pool: &Json) -> impl Iterator<Item = Requirement> {
    pool.list("/spec/template/spec/requirements").iter().filter_map(|own| {
        let values = own.list("/values").iter().filter_map(Json::as_str);
        Some(Requirement::new(own.text("/key"), own.text("/operator").parse().ok()?, values))
    })
}

/// Drift is judged by a claim's labels, and an old Machine may lack some that its pool now requires.
fn labels(converted: &Json, member: &Member<'_>, pool: &Json, catalog: &Catalog) -> Labels {
    let instance = member.instance;
    let of_type = catalog.get(&instance.instance_type).map(|listed| listed.labels.clone()).unwrap_or_default();
    let of_instance = [
        (keys::CAPACITY_TYPE, instance.capacity_type().as_str()),
        (keys::INSTANCE_TYPE, &instance.instance_type),
        (keys::ZONE, &instance.zone),
    ];
    let required: Vec<_> = requirements(pool).map(|requirement| requirement.key).collect();
    let matters = |key: &str| keys::is_well_known(key) || required.iter().any(|own| **own == *key);
    let of_node = member.node.into_iter().flat_map(labels_of).filter(|(key, _)| matters(key));
    let owners = [(keys::NODE_POOL, pool.name()), (CLASS, class_of(pool))];
    of_type.merged(&of_instance.into_iter().chain(labels_of(converted)).chain(of_node).chain(owners).collect())
}

/// The first of the pool's requirements that the claim does not meet.
pub fn unmet_requirement(claim: &Json, pool: &Json) -> Option<Requirement> {
    let labels = labels_of(claim).collect();
    requirements(pool).find(|requirement| !requirement.allows_node(&labels))
}

/// Hands out what is left of each node's life. Counting afresh would have them all expire in the same minute.
pub struct Expiries {
    now: Timestamp,
    pub reprieves: i32,
}

impl Expiries {
    pub fn new(now: Timestamp) -> Self {
        Self { now, reprieves: 0 }
    }

    pub fn shorten(&mut self, claim: &mut Json, member: &Member<'_>) {
        let Ok(life) = parse_duration(claim.text("/spec/expireAfter")) else { return };
        let born = [member.machine, member.node].into_iter().flatten().filter_map(Object::created).min();
        let age = born.map_or(SignedDuration::ZERO, |born| self.now.duration_since(born));
        claim["spec"]["expireAfter"] = format!("{}s", self.left(life, age).as_secs()).into();
    }

    fn left(&mut self, life: SignedDuration, age: SignedDuration) -> SignedDuration {
        let left = life - age.max(SignedDuration::ZERO);
        if left >= LEAST_LIFE {
            return left;
        }
        self.reprieves += 1;
        LEAST_LIFE + REPRIEVE_GAP * (self.reprieves - 1)
    }
}

/// Every condition dates from now, so that no timeout or `consolidateAfter` has run out before a controller starts.
pub fn status(member: &Member<'_>, now: Timestamp) -> Json {
    let is_initialized = member.node.is_some_and(|node| node.label(keys::INITIALIZED).is_some());
    let reached = [
        ("Launched", true),
        ("Registered", member.node.is_some()),
        ("Initialized", is_initialized),
        ("Ready", is_initialized),
    ];
    let conditions = reached.into_iter().filter(|(_, holds)| *holds).map(|(kind, _)| {
        let since = format!("{now:.0}");
        json!({"type": kind, "status": "True", "reason": kind, "message": "", "lastTransitionTime": since, "observedGeneration": 1})
    });
    let sized = member.node.or(member.machine).map_or(&Json::Null, |object| &object["status"]);
    json!({
        "providerID": member.provider_id,
        "imageID": member.instance.image,
        "nodeName": member.node.map(Object::name),
        "capacity": sized["capacity"],
        "allocatable": sized["allocatable"],
        "conditions": Json::from_iter(conditions),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nodes_keep_their_expiry_and_those_that_are_due_go_one_by_one() {
        let mut expiries = Expiries::new(Timestamp::UNIX_EPOCH);
        let mut left = |age| expiries.left(SignedDuration::from_mins(600), SignedDuration::from_mins(age)).as_mins();
        assert_eq!([100, 540, 590, -5, 600, 9000].map(&mut left), [500, 60, 60, 600, 70, 80]);
    }
}
