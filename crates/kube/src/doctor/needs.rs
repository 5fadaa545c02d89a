//! Every right that `tenon run` uses. The chart grants the same list, and a test keeps the two equal.

use tenon_model::{Kind, ObjectKey};

use super::{Examination, NODE_POOL, Provider};
use crate::instance_groups::{GROUP, KOPS_CLUSTER, SECRET, USER_DATA_SECRET};
use crate::{KAITO_ONLY_LEASE, Resource};

/// The options of `tenon run` that add rights or take them away.
pub struct Mode {
    pub is_shadow: bool,
    /// `--placement reserve`.
    pub reserves: bool,
    pub has_fake_kubelet: bool,
    /// Set if Tenon follows kOps InstanceGroups.
    pub groups_namespace: Option<String>,
}

pub(super) struct Need {
    pub resource: Resource,
    pub subresource: &'static str,
    pub verbs: &'static [&'static str],
    /// Empty for all objects.
    pub within: ObjectKey,
    /// What is lost without it, if Tenon still works.
    pub otherwise: Option<&'static str>,
}

const READ: &[&str] = &["list", "watch"];
const NO_MACHINES: &str = "it cannot serve the Machines of an older Kaito";
const NO_OWNERS: &str = "it cannot name them as owners where the API server enforces owner references";

fn need(resource: Resource, subresource: &'static str, verbs: &'static [&'static str]) -> Need {
    Need { resource, subresource, verbs, within: ObjectKey::default(), otherwise: None }
}

impl Need {
    fn within(self, namespace: &str, name: &str) -> Self {
        Self { within: ObjectKey::new(namespace, name), ..self }
    }

    fn otherwise(self, loss: &'static str) -> Self {
        Self { otherwise: Some(loss), ..self }
    }
}

pub(super) fn needs(
    asked: &Examination,
    provider: Option<Provider>,
    lease: &ObjectKey,
    has_machines: bool,
) -> Vec<Need> {
    let mut needs = to_read(&asked.watched, provider, has_machines);
    if asked.mode.is_shadow {
        return needs;
    }
    needs.extend(to_serve_claims(provider, lease, has_machines));
    if *lease.name != *KAITO_ONLY_LEASE {
        needs.extend(to_run_pools(asked, provider));
    }
    if let Some(namespace) = &asked.mode.groups_namespace {
        needs.extend([
            need(KOPS_CLUSTER, "", &["list"]).within(namespace, ""),
            need(GROUP, "", &["list"]).within(namespace, ""),
            need(SECRET, "", &["get"]).within(namespace, USER_DATA_SECRET),
            need(NODE_POOL, "", &["create"]),
            need(Resource::EC2_NODE_CLASS, "", &["create"]),
        ]);
    }
    if asked.mode.has_fake_kubelet {
        needs.extend([
            need(Resource::NODE, "status", &["patch"]),
            need(Resource::POD, "status", &["patch"]),
            need(Resource::LEASE, "", &["create", "patch"]).within("kube-node-lease", ""),
        ]);
    }
    needs
}

fn to_read(watched: &[Kind], provider: Option<Provider>, has_machines: bool) -> Vec<Need> {
    let class = provider.map_or(NODE_POOL, Provider::class);
    let known = watched.iter().filter(|kind| **kind != Kind::NodeClass || provider.is_some());
    let mut needs = Vec::from_iter(known.map(|kind| need(Resource::of(*kind, class), "", READ)));
    if has_machines {
        needs.push(need(Resource::MACHINE, "", READ).otherwise(NO_MACHINES));
    }
    if provider == Some(Provider::Aws) {
        let dns = need(Resource::of(Kind::Service, class), "", &["get"]).within("kube-system", "kube-dns");
        needs.push(dns.otherwise("nodes are told no DNS address"));
    }
    needs
}

fn to_serve_claims(provider: Option<Provider>, lease: &ObjectKey, has_machines: bool) -> Vec<Need> {
    let mut needs = vec![
        need(Resource::NODE_CLAIM, "", &["patch", "delete"]),
        need(Resource::NODE_CLAIM, "status", &["patch"]),
        need(Resource::NODE_CLAIM, "finalizers", &["update"]).otherwise(NO_OWNERS),
        need(Resource::NODE, "", &["get", "patch", "delete"]),
        need(Resource::POD, "", &["get", "delete"]),
        need(Resource::POD, "eviction", &["create"]),
        need(Resource::EVENT, "", &["create"]).otherwise("it records no events"),
        need(Resource::LEASE, "", &["create"]).within(&lease.namespace, ""),
        need(Resource::LEASE, "", &["get", "patch"]).within(&lease.namespace, &lease.name),
    ];
    if has_machines {
        needs.push(need(Resource::MACHINE, "", &["patch", "delete"]).otherwise(NO_MACHINES));
        needs.push(need(Resource::MACHINE, "status", &["patch"]).otherwise(NO_MACHINES));
    }
    if provider == Some(Provider::Simulated) {
        needs.push(need(Resource::NODE, "", &["create"]));
    }
    needs
}

fn to_run_pools(asked: &Examination, provider: Option<Provider>) -> Vec<Need> {
    let of = |kind| Resource::of(kind, NODE_POOL);
    let mut needs = vec![
        need(Resource::NODE_CLAIM, "", &["create"]),
        need(NODE_POOL, "", &["patch"]),
        need(NODE_POOL, "status", &["patch"]),
        need(NODE_POOL, "finalizers", &["update"]).otherwise(NO_OWNERS),
        need(of(Kind::Deployment), "", &["get", "patch"]).otherwise("it ignores tenon.dev/surge"),
    ];
    if let Some(cloud) = provider.filter(|provider| *provider != Provider::Simulated) {
        needs.extend([need(cloud.class(), "", &["patch"]), need(cloud.class(), "status", &["patch"])]);
    }
    let gated = asked.watched.iter().filter(|kind| matches!(kind, Kind::NodeOverlay | Kind::CapacityBuffer));
    needs.extend(gated.map(|kind| need(of(*kind), "status", &["patch"])));
    if asked.mode.reserves {
        needs.push(need(Resource::POD, "", &["patch"]).otherwise("it falls back to --placement off"));
    }
    needs
}
