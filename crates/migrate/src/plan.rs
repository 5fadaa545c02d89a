//! The steps that are still to do, in an order that is safe to stop at any point.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value as Json, json};
use tenon_api::{InputError, embedded_catalog};
use tenon_aws::{CLAIM_TAG, CLASS, CLUSTER_TAG, Tags};
use tenon_convert::Converter;
use tenon_kube::{Resource, Verb};
use tenon_model::{Timestamp, keys};

use crate::claim::{self, Expiries};
use crate::members::{Member, members};
use crate::object::{
    DO_NOT_DISRUPT, FINALIZER, MACHINE, MANAGED_BY, MIGRATED, Object, POOL, PROVISIONER, PROVISIONER_NAME, TEMPLATE,
    class_of, named, owner,
};
use crate::reach::Intake;
use crate::step::{Action, Step};
use crate::targets::{Targets, includes, targets};
use crate::{Error, Survey};

const MOST_TAGS: usize = 50;
const INSTANCES_PER_CALL: usize = 500;

pub struct Settings {
    pub cluster_name: String,
    /// Move nodes that their NodePool or its class rules out, although they will be replaced.
    pub allow_drift: bool,
    pub now: Timestamp,
}

#[derive(Default)]
pub struct Plan {
    pub steps: Vec<Step>,
    pub warnings: Vec<String>,
    /// No step may be taken while there is one.
    pub obstacles: Vec<Error>,
    /// The IDs of the instances that move.
    pub(crate) instances: Vec<String>,
    /// By class, for [`Plan::check_classes`].
    pub(crate) intakes: BTreeMap<String, Intake>,
}

/// A member with its NodeClaim, which may be yet to be created.
type Move<'a> = (&'a Member<'a>, Json);

/// `converter` already holds the user's files.
pub fn plan(survey: &Survey, converter: Converter, settings: &Settings) -> Result<Plan, InputError> {
    let mut plan = Plan::default();
    let members = members(survey, &settings.cluster_name, &mut plan);
    let targets = targets(survey, &members, converter, &mut plan)?;
    let moves = plan.claims(survey, &members, &targets, settings);
    plan.instances = members.iter().map(|member| member.instance.id.clone()).collect();

    plan.protect(Resource::POD, &survey.pods, "karpenter.sh/do-not-evict");
    plan.protect(Resource::NODE, &survey.nodes, "karpenter.sh/do-not-consolidate");
    moves.iter().for_each(|(member, claim)| plan.retag(member, claim, &settings.cluster_name));
    plan.create(POOL, &targets.pools, &survey.pools);
    moves.iter().for_each(|(member, claim)| plan.hand_over(member, claim, settings.now));
    // Without a class, no controller can launch an instance for a claim whose status is yet to be written.
    plan.create(Resource::EC2_NODE_CLASS, &targets.classes, &survey.classes);
    plan.release_other_nodes(survey, &members);

    // Should the old controller come back, it ends an instance that has the first tag and no Machine, or a Machine and
    // not the second tag, or the second tag and no Provisioner. This order passes through none of those states.
    plan.untag(&members, MANAGED_BY);
    plan.delete(MACHINE, &survey.machines);
    plan.untag(&members, PROVISIONER_NAME);
    plan.delete(PROVISIONER, &survey.provisioners);
    plan.delete(TEMPLATE, &survey.templates);
    Ok(plan)
}

impl Plan {
    pub(crate) fn warn(&mut self, warning: String) {
        self.warnings.push(warning);
    }

    pub(crate) fn refuse(&mut self, problem: String, remedy: &str) {
        self.obstacles.push(Error::new(problem, remedy));
    }

    pub(crate) fn foresee_drift(&mut self, problem: String, remedy: &str, settings: &Settings) {
        match settings.allow_drift {
            true => self.warn(problem),
            false => self.refuse(problem, &format!("{remedy}, or pass --allow-drift")),
        }
    }

    fn submit(&mut self, words: String, verb: Verb, resource: Resource, body: Json) {
        self.steps.push(Step { words, action: Action::Submit { verb, resource, body } });
    }

    fn claims<'a>(
        &mut self,
        survey: &Survey,
        members: &'a [Member<'a>],
        targets: &Targets,
        settings: &Settings,
    ) -> Vec<Move<'a>> {
        let catalog = LazyCell::new(embedded_catalog);
        let (mut expiries, mut moves) = (Expiries::new(settings.now), Vec::new());
        let mut outlived = BTreeSet::new();
        for member in members {
            if let Some(claim) = member.claim {
                moves.push((member, claim.clone()));
                continue;
            }
            let pool = named(&survey.pools, member.provisioner).or(named(&targets.pools, member.provisioner));
            let Some((converted, pool)) = named(&targets.claims, &member.claim_name()).zip(pool) else {
                let problem = format!("the conversion gave no NodeClaim and NodePool for {}", member.instance.id);
                self.refuse(problem, "report this as a bug");
                continue;
            };
            let mut claim = claim::adopt(converted, member, pool, &catalog);
            if claim::outlives_pool(&claim, pool) && outlived.insert(pool.name()) {
                self.warn(format!(
                    "the moved nodes of {} keep their later expiry; new ones get the pool's",
                    pool.title()
                ));
            }
            expiries.shorten(&mut claim, member);
            let peers = || members.iter().filter(|peer| peer.provisioner == member.provisioner).count() as u64;
            if let Some(replicas) = pool["spec"]["replicas"].as_u64().filter(|replicas| *replicas < peers()) {
                let problem =
                    format!("{} keeps only {replicas} nodes, so {} may be removed", pool.title(), member.instance.id);
                self.refuse(problem, "raise its replicas");
            }
            let title = member.node.unwrap_or(&claim).title();
            if let Some(requirement) = claim::unmet_requirement(&claim, pool) {
                let problem = format!("{title} would drift: {} requires {requirement}", pool.title());
                self.foresee_drift(problem, "widen the Provisioner's requirements", settings);
            }
            match named(&survey.classes, class_of(pool)).or(named(&targets.classes, class_of(pool))) {
                Some(class) => {
                    let empty = || Intake { class: class.clone(), nodes: Vec::new() };
                    let intake = self.intakes.entry(class.name().into()).or_insert_with(empty);
                    intake.nodes.push((title.clone(), claim::labels_of(&claim).collect()));
                }
                None => self.refuse(
                    format!("{title} would belong to the class {:?}, which does not exist", class_of(pool)),
                    "create the AWSNodeTemplate that its Provisioner names",
                ),
            }
            if member.node.is_some_and(|node| node["spec"]["unschedulable"] == true) {
                self.warn(format!("{title} is cordoned and stays so; uncordon it if the old controller did that"));
            }
            moves.push((member, claim));
        }
        if let count @ 1.. = expiries.reprieves {
            self.warn(format!("nodes at or near their expiry: {count}; they expire from an hour on, 10 minutes apart"));
        }
        let selects =
            |set: &&Json| set["spec"]["template"]["spec"].to_string().contains(&format!("{:?}", keys::NODE_POOL));
        let daemon_sets = survey.workloads.iter().filter(|workload| workload["kind"] == "DaemonSet");
        for set in daemon_sets.filter(selects).filter(|_| !targets.claims.is_empty()) {
            self.warn(format!("{} may start or stop pods when nodes get the label {}", set.title(), keys::NODE_POOL));
        }
        moves
    }

    /// v1 heeds only the new annotation.
    fn protect(&mut self, resource: Resource, objects: &[Json], old: &str) {
        let is_exposed = |own: &&Json| own.annotation(old) == Some("true") && own.annotation(DO_NOT_DISRUPT).is_none();
        for object in objects.iter().filter(is_exposed) {
            let mut patch = object.address();
            patch["metadata"]["annotations"] = json!({DO_NOT_DISRUPT: "true"});
            self.submit(format!("annotate {} with {DO_NOT_DISRUPT}", object.title()), Verb::Merge, resource, patch);
        }
    }

    fn retag(&mut self, member: &Member<'_>, claim: &Json, cluster: &str) {
        let (instance, held) = (member.instance.id.clone(), &member.instance.tags);
        let wanted = [
            (CLAIM_TAG, claim.name()),
            (CLASS, claim.text("/spec/nodeClassRef/name")),
            (CLUSTER_TAG, cluster),
            (keys::NODE_POOL, claim.label(keys::NODE_POOL).unwrap_or(member.provisioner)),
        ];
        let missing = wanted.into_iter().filter(|(key, value)| held.get(*key).is_none_or(|own| own != value));
        let tags: Tags = missing.map(|(key, value)| (key.into(), value.into())).collect();
        // A dry run does not check this.
        let kept = held.keys().filter(|key| !key.starts_with("aws:") && !tags.contains_key(*key)).count();
        if kept + tags.len() > MOST_TAGS {
            let problem = format!("instance {instance} needs {} more tags, and EC2 allows {MOST_TAGS}", tags.len());
            self.refuse(problem, "remove some of its tags");
        }
        if !tags.is_empty() {
            let words = format!("tag instance {instance} for {}", claim.title());
            self.steps.push(Step { words, action: Action::Tag { instance, tags } });
        }
    }

    fn create(&mut self, resource: Resource, wanted: &[Json], existing: &[Json]) {
        for object in wanted {
            let title = object.title();
            let Some(held) = named(existing, object.name()) else {
                self.submit(format!("create {title}"), Verb::Create, resource, object.clone());
                continue;
            };
            match (held.annotation(MIGRATED).is_some(), includes(&held["spec"], &object["spec"])) {
                _ if held.is_deleting() => self.refuse(format!("{title} is being deleted"), "wait until it is gone"),
                (true, true) => {}
                (true, false) => self.warn(format!("{title} differs from what the old objects give, and is kept")),
                (false, true) => {
                    let mut patch = held.address();
                    patch["metadata"]["annotations"] = json!({MIGRATED: "true"});
                    self.submit(format!("take {title} as it is"), Verb::Merge, resource, patch);
                }
                (false, false) => self.refuse(
                    format!("{title} exists, and differs from what the old objects give"),
                    &format!("to move the nodes to it as it is, annotate it with {MIGRATED}=true"),
                ),
            }
        }
    }

    fn hand_over(&mut self, member: &Member<'_>, claim: &Json, now: Timestamp) {
        let title = claim.title();
        if member.claim.is_none() {
            self.submit(format!("create {title}"), Verb::Create, Resource::NODE_CLAIM, claim.clone());
        }
        if !claim.has_condition("Launched") {
            let mut patch = claim.address();
            patch["status"] = claim::status(member, now);
            let words = format!("record instance {} in {title}", member.instance.id);
            self.submit(words, Verb::MergeStatus, Resource::NODE_CLAIM, patch);
        }
        let Some(node) = member.node else { return };
        let owners = node.list("/metadata/ownerReferences");
        let is_owned = member.claim.is_some() && owners.iter().any(|owner| owner["uid"] == claim["metadata"]["uid"]);
        if is_owned && node.old_owners().is_empty() {
            return;
        }
        // The old labels stay, for the pods that select them. Being registered keeps startup taints from coming back.
        let mut patch = disown(node, [owner("NodeClaim", claim.name())]);
        patch["metadata"]["finalizers"] = json!([FINALIZER]);
        patch["metadata"]["labels"] = json!({
            CLASS: claim.text("/spec/nodeClassRef/name"),
            keys::NODE_POOL: claim.label(keys::NODE_POOL),
            keys::REGISTERED: "true",
        });
        self.submit(format!("hand {} to {title}", node.title()), Verb::MergeLists, Resource::NODE, patch);
    }

    /// Kubernetes would delete them with their owners, and no controller would then remove their finalizer.
    fn release_other_nodes(&mut self, survey: &Survey, members: &[Member<'_>]) {
        let stays = |node: &&Json| members.iter().filter_map(|member| member.node).all(|own| !std::ptr::eq(own, *node));
        for node in survey.nodes.iter().filter(|node| !node.old_owners().is_empty()).filter(stays) {
            let mut patch = disown(node, []);
            patch["metadata"]["$deleteFromPrimitiveList/finalizers"] = json!([FINALIZER]);
            self.submit(format!("free {} from its old owner", node.title()), Verb::MergeLists, Resource::NODE, patch);
        }
    }

    fn untag(&mut self, members: &[Member<'_>], key: &'static str) {
        let tagged = members.iter().map(|member| member.instance).filter(|instance| instance.tags.contains_key(key));
        for instances in Vec::from_iter(tagged.map(|instance| instance.id.clone())).chunks(INSTANCES_PER_CALL) {
            let words = match instances {
                [only] => format!("remove the tag {key} from instance {only}"),
                _ => format!("remove the tag {key} from {} instances", instances.len()),
            };
            self.steps.push(Step { words, action: Action::Untag { instances: instances.to_vec(), key } });
        }
    }

    /// The finalizer goes first: on a deleted Machine, it would tell the old controller to end the instance.
    fn delete(&mut self, resource: Resource, objects: &[Json]) {
        for object in objects {
            if object.has_finalizer() {
                let mut patch = object.address();
                let others = object.list("/metadata/finalizers").iter().filter(|own| *own != FINALIZER);
                patch["metadata"]["finalizers"] = others.cloned().collect();
                self.submit(format!("remove the finalizer of {}", object.title()), Verb::Merge, resource, patch);
            }
            if !object.is_deleting() {
                self.submit(format!("delete {}", object.title()), Verb::Delete, resource, object.address());
            }
        }
    }
}

/// A patch that puts `owners` in the place of the Node's old ones, in one write.
fn disown(node: &Json, owners: impl IntoIterator<Item = Json>) -> Json {
    let removals = node.old_owners().into_iter().map(|owner| json!({"$patch": "delete", "uid": owner["uid"]}));
    let mut patch = node.address();
    patch["metadata"]["ownerReferences"] = removals.chain(owners).collect();
    patch
}
