//! What the cluster and EC2 hold now.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;
use tenon_aws::{Client, Ec2Instance, instance_id};
use tenon_kube::{Cluster, Resource};

use crate::Error;
use crate::object::{MACHINE, Object, POOL, PROVISIONER, PROVISIONER_NAME, TEMPLATE};

const SETTINGS: &str = "karpenter-global-settings";
const CONFIG_MAP: Resource = Resource::new("v1", "ConfigMap", "configmaps");
const WORKLOADS: [Resource; 4] = [
    Resource::new("apps/v1", "DaemonSet", "daemonsets"),
    Resource::new("apps/v1", "Deployment", "deployments"),
    Resource::new("apps/v1", "StatefulSet", "statefulsets"),
    Resource::new("batch/v1", "CronJob", "cronjobs"),
];

#[derive(Default)]
pub struct Survey {
    pub(crate) provisioners: Vec<Json>,
    pub(crate) templates: Vec<Json>,
    pub(crate) machines: Vec<Json>,
    /// The old controller's ConfigMap.
    pub(crate) settings: Vec<Json>,
    pub(crate) pools: Vec<Json>,
    pub(crate) classes: Vec<Json>,
    pub(crate) claims: Vec<Json>,
    pub(crate) nodes: Vec<Json>,
    /// The unfinished ones that mention Karpenter.
    pub(crate) pods: Vec<Json>,
    /// Those that mention Karpenter.
    pub(crate) workloads: Vec<Json>,
    /// The live ones that an old object names, or that any cluster's Provisioner launched. By ID.
    pub(crate) instances: BTreeMap<String, Ec2Instance>,
}

impl Survey {
    pub async fn take(cluster: &Cluster, aws: &Client) -> Result<Self, Error> {
        let all = |resource| cluster.objects(resource, |_| true);
        let old = async |resource| match all(resource).await {
            Err(tenon_kube::Error::MissingCrd { .. }) => Ok(Vec::new()),
            listed => listed,
        };
        let related = |resource| cluster.objects(resource, |text| text.contains("karpenter"));
        let mut survey = Self {
            provisioners: old(PROVISIONER).await?,
            templates: old(TEMPLATE).await?,
            machines: old(MACHINE).await?,
            settings: cluster.objects(CONFIG_MAP, |text| text.contains(SETTINGS)).await?,
            pools: all(POOL).await?,
            classes: all(Resource::EC2_NODE_CLASS).await?,
            claims: all(Resource::NODE_CLAIM).await?,
            nodes: all(Resource::NODE).await?,
            pods: related(Resource::POD).await?,
            ..Self::default()
        };
        survey.settings.retain(|map| map.name() == SETTINGS);
        survey.pods.retain(|pod| !["Succeeded", "Failed"].contains(&pod.text("/status/phase")));
        for resource in WORKLOADS {
            survey.workloads.extend(related(resource).await?);
        }

        let old_objects = survey.machines.iter().chain(survey.nodes.iter().filter(|node| is_old(node)));
        let ids: BTreeSet<_> = old_objects.filter_map(instance_of).collect();
        let mut instances = aws.instances_by_id(&Vec::from_iter(ids)).await?;
        instances.extend(aws.instances_with_tag(PROVISIONER_NAME).await?);
        instances.retain(|instance| !instance.is_ending());
        survey.instances = instances.into_iter().map(|instance| (instance.id.clone(), instance)).collect();
        Ok(survey)
    }

    /// As the old controller was told it.
    pub fn cluster_name(&self) -> Option<&str> {
        let names: BTreeSet<_> = self.settings.iter().map(|map| map.text("/data/aws.clusterName")).collect();
        names.first().copied().filter(|name| names.len() == 1 && !name.is_empty())
    }

    /// A replica that stands by holds no Lease, and nor does one that runs without leader election.
    pub fn check_old_controller_is_gone(&self) -> Result<(), Error> {
        match self.pods.iter().find(|pod| pod.label("app.kubernetes.io/name") == Some("karpenter")) {
            Some(pod) => Err(Error::new(
                format!("Karpenter still runs, as {}", pod.title()),
                "scale its Deployment to 0, and wait for its pods to go",
            )),
            None => Ok(()),
        }
    }
}

/// Whether the Node came from a Provisioner, by its own account.
pub fn is_old(node: &Json) -> bool {
    node.label(PROVISIONER_NAME).is_some() || !node.old_owners().is_empty()
}

/// Of a Node, a Machine or a NodeClaim.
pub fn provider_id(object: &Json) -> Option<&str> {
    let linked = object.annotation("karpenter.sh/linked").unwrap_or_default();
    [object.text("/spec/providerID"), object.text("/status/providerID"), linked].into_iter().find(|id| !id.is_empty())
}

pub fn instance_of(object: &Json) -> Option<&str> {
    instance_id(provider_id(object)?)
}
