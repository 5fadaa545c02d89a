//! Pairs each instance with its Machine, its Node and its NodeClaim, and finds what does not pair up.

use std::collections::BTreeMap;

use serde_json::Value as Json;
use tenon_aws::{CLUSTER_TAG, Ec2Instance, instance_id};

use crate::object::{MANAGED_BY, MIGRATED, Object, PROVISIONER_NAME, named};
use crate::survey::{instance_of, is_old, provider_id};
use crate::{Plan, Survey};

/// An instance that is to have a NodeClaim.
pub struct Member<'a> {
    pub instance: &'a Ec2Instance,
    pub provider_id: &'a str,
    pub provisioner: &'a str,
    pub machine: Option<&'a Json>,
    pub node: Option<&'a Json>,
    /// From an earlier run.
    pub claim: Option<&'a Json>,
}

impl Member<'_> {
    /// The same in every run.
    pub fn claim_name(&self) -> String {
        let namesake = self.claim.or(self.machine).map(|object| object.name().to_owned());
        namesake.unwrap_or_else(|| format!("{}-{}", self.provisioner, self.instance.id))
    }
}

fn by_instance<'a>(objects: &'a [Json], id: impl Fn(&'a Json) -> Option<&'a str>) -> BTreeMap<&'a str, Vec<&'a Json>> {
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for (id, object) in objects.iter().filter_map(|object| Some((id(object)?, object))) {
        found.entry(id).or_default().push(object);
    }
    found
}

/// Another cluster's controller would collect an instance that was tagged with that cluster's name.
fn belongs_to(instance: &Ec2Instance, cluster: &str) -> bool {
    let named = |key: &str| instance.tags.get(key).map(|name| name == cluster);
    named(CLUSTER_TAG)
        .or(named(MANAGED_BY))
        .or(named("KubernetesCluster"))
        .unwrap_or_else(|| instance.tags.contains_key(&format!("kubernetes.io/cluster/{cluster}")))
}

pub fn members<'a>(survey: &'a Survey, cluster: &str, plan: &mut Plan) -> Vec<Member<'a>> {
    let (machines, nodes) = (by_instance(&survey.machines, instance_of), by_instance(&survey.nodes, instance_of));
    let claims =
        by_instance(&survey.claims, |claim| claim.annotation(MIGRATED).map_or(instance_of(claim), instance_id));
    let mut members = Vec::new();
    for (id, instance) in &survey.instances {
        let [machine, node, claim] = [&machines, &nodes, &claims].map(|all| all.get(&**id).map(|found| found[0]));
        let tag = instance.tags.get(PROVISIONER_NAME).map(String::as_str);
        let Some(known_by) = node.or(machine) else {
            if belongs_to(instance, cluster) && claim.is_none() {
                plan.warn(format!("instance {id} has neither a Machine nor a Node, so nothing will manage or end it"));
            }
            continue;
        };
        if machine.is_none() && claim.is_none() && tag.is_none() {
            plan.warn(format!("{} gets no NodeClaim: Karpenter did not launch its instance", known_by.title()));
            continue;
        }
        if !belongs_to(instance, cluster) {
            let problem = format!("the tags of instance {id} do not say that it belongs to the cluster {cluster:?}");
            plan.refuse(problem, "give --cluster-name the name that the old controller had");
        }
        if let Some([first, second, ..]) = nodes.get(&**id).map(Vec::as_slice) {
            let problem = format!("{} and {} are both instance {id}", first.title(), second.title());
            plan.refuse(problem, "remove the finalizer of the stale one, and delete it");
        }
        let label = [machine, node].into_iter().flatten().find_map(|object| object.label(PROVISIONER_NAME));
        let (provisioner, provider_id) = (label.or(tag).unwrap_or_default(), provider_id(known_by).unwrap_or_default());
        let member = Member { instance, provider_id, provisioner, machine, node, claim };
        if is_movable(&member, survey, plan) {
            members.push(member);
        }
    }
    report_lost_instances(survey, plan);
    members
}

fn is_movable(member: &Member<'_>, survey: &Survey, plan: &mut Plan) -> bool {
    let (id, name) = (&member.instance.id, member.claim_name());
    let provisioner = named(&survey.provisioners, member.provisioner);
    let leaving = [member.node, member.machine, provisioner].into_iter().flatten().find(|own| own.is_deleting());
    let (problem, remedy) = match (member.claim, leaving) {
        (Some(claim), _) => match instance_of(claim) {
            Some(other) if other != id => (
                format!("NodeClaim {name} was made for instance {id}, but a controller launched {other} for it"),
                "delete that NodeClaim while the controller runs",
            ),
            None if claim.is_deleting() => (format!("NodeClaim {name} is being deleted"), "remove its finalizer"),
            _ => return true,
        },
        (None, Some(leaving)) => {
            (format!("{} is being deleted", leaving.title()), "let the old controller finish, and then stop it")
        }
        (None, None) if provisioner.is_none() => (
            format!("instance {id} belongs to Provisioner {:?}, which does not exist", member.provisioner),
            "create that Provisioner again",
        ),
        (None, None) if named(&survey.claims, &name).is_some() => {
            (format!("NodeClaim {name} exists, and is not for instance {id}"), "delete it, unless it has an instance")
        }
        (None, None) => return true,
    };
    plan.refuse(problem, remedy);
    false
}

/// Credentials for the wrong account or region make every instance seem gone, which a Ready Node disproves.
fn report_lost_instances(survey: &Survey, plan: &mut Plan) {
    let is_lost = |object: &&Json| instance_of(object).is_none_or(|id| !survey.instances.contains_key(id));
    for node in survey.nodes.iter().filter(|node| is_old(node)).filter(is_lost) {
        match node.has_condition("Ready") {
            true => plan.refuse(
                format!("{} is Ready, but EC2 has no live instance {:?}", node.title(), node.text("/spec/providerID")),
                "set AWS_REGION and the credentials to those of the cluster's account",
            ),
            false => plan.warn(format!("{} gets no NodeClaim: its instance is gone", node.title())),
        }
    }
    for machine in survey.machines.iter().filter(is_lost) {
        plan.warn(format!("{} gets no NodeClaim: it has no live instance", machine.title()));
    }
}
