//! The gauges with series for each node and each pod.

use std::borrow::Cow;
use std::sync::Arc;

use tenon_control::Census;
use tenon_model::{Name, Node, Pod, PodPhase, Resources, keys};

use super::text::{Label, Text, label_name};
use super::{Context, seconds_since};

/// The labels that are well known under every provider.
const WELL_KNOWN: [Label; 8] = [
    ("arch", keys::ARCH),
    ("capacity_type", keys::CAPACITY_TYPE),
    ("instance_type", keys::INSTANCE_TYPE),
    ("nodepool", keys::NODE_POOL),
    ("zone", keys::ZONE),
    ("os", keys::OS),
    ("region", keys::REGION),
    ("windows_build", keys::WINDOWS_BUILD),
];
/// How many of them, from the first, pods take from their nodes.
const ON_PODS: usize = 5;
const ZONE_ID: &str = "topology.k8s.aws/zone-id";

struct Machine<'a> {
    node: &'a Node,
    is_managed: bool,
    pods: &'a [Arc<Pod>],
}

/// `census.pods` must be in order of their nodes.
pub(super) fn write(census: &Census, context: &Context, text: &mut Text) {
    let machines = census.nodes.iter().map(|(node, is_managed)| {
        let name = Some(&node.meta.name);
        let rest = &census.pods[census.pods.partition_point(|pod| pod.node.as_ref() < name)..];
        Machine { node, is_managed: *is_managed, pods: &rest[..rest.partition_point(|pod| pod.node.as_ref() == name)] }
    });
    write_nodes(&machines.collect::<Vec<_>>(), context, text);
    write_pods(census, text);
}

pub(super) fn write_resources(text: &mut Text, labels: &[Label], resources: &Resources) {
    for (name, amount) in resources.iter() {
        let unit = if **name == *keys::CPU { 1000.0 } else { 1.0 };
        text.part("", labels, &[("resource_type", &resource_type(name))], amount as f64 / unit);
    }
}

fn resource_type(name: &str) -> String {
    name.to_lowercase().replace('-', "_")
}

fn write_nodes(machines: &[Machine], context: &Context, text: &mut Text) {
    let mut by_resource = |name, help, resources: &mut dyn FnMut(&Machine) -> Resources| {
        text.gauge(&format!("karpenter_nodes_{name}"), help);
        for machine in machines {
            machine.with_labels(context, |labels| write_resources(text, labels, &resources(machine)));
        }
    };
    let (mut allocatable, mut requested) = (Resources::default(), Resources::default());
    by_resource("allocatable", "What a node has for pods.", &mut |own| {
        allocatable += &own.node.allocatable;
        own.node.allocatable.clone()
    });
    by_resource("system_overhead", "A node's capacity, less what it has for pods.", &mut |own| {
        let Node { capacity, allocatable, .. } = own.node;
        capacity.iter().map(|(name, amount)| (name.clone(), amount.saturating_sub(allocatable.get(name)))).collect()
    });
    by_resource("total_pod_requests", "Of all pods on a node, those of DaemonSets included.", &mut |own| {
        let requests = requests(own.pods());
        requested += &requests;
        requests
    });
    by_resource("total_pod_limits", "Of all pods on a node, those of DaemonSets included.", &mut |own| {
        limits(own.pods())
    });
    by_resource("total_daemon_requests", "Of the DaemonSets' pods on a node.", &mut |own| requests(own.daemons()));
    by_resource("total_daemon_limits", "Of the DaemonSets' pods on a node.", &mut |own| limits(own.daemons()));

    text.gauge("karpenter_nodes_current_lifetime_seconds", "A node's age.");
    for (machine, created) in machines.iter().filter_map(|own| Some((own, own.node.meta.created?))) {
        machine.with_labels(context, |labels| text.sample(labels, seconds_since(created)));
    }
    text.gauge("karpenter_cluster_utilization_percent", "What pods request of all that nodes have for them.");
    for (name, amount) in allocatable.iter().filter(|(_, amount)| *amount > 0) {
        text.sample(&[("resource_type", &resource_type(name))], 100.0 * requested.get(name) as f64 / amount as f64);
    }
}

fn requests<'a>(pods: impl Iterator<Item = &'a Pod>) -> Resources {
    let mut total = Resources::default();
    pods.for_each(|pod| total += &pod.shape.requests);
    total
}

/// Karpenter counts the pods here too.
fn limits<'a>(pods: impl Iterator<Item = &'a Pod>) -> Resources {
    let mut total = Resources::default();
    let count = pods.inspect(|pod| pod.limits.iter().for_each(|limits| total += &**limits)).count();
    if count > 0 {
        total.set(keys::PODS, count as i64);
    }
    total
}

impl Machine<'_> {
    fn pods(&self) -> impl Iterator<Item = &Pod> {
        self.pods.iter().map(Arc::as_ref).filter(|pod| !pod.is_terminal())
    }

    fn daemons(&self) -> impl Iterator<Item = &Pod> {
        self.pods().filter(|pod| pod.is_daemon())
    }

    fn with_labels(&self, context: &Context, write: impl FnOnce(&[Label])) {
        let Node { meta, phase, .. } = self.node;
        let own = [
            ("node_name", &*meta.name),
            ("phase", phase.as_deref().unwrap_or_default()),
            ("managed", flag(self.is_managed)),
        ];
        let mut labels: Vec<(Cow<str>, &str)> =
            own.into_iter().chain(well_known(Some(self.node))).map(|(name, value)| (name.into(), value)).collect();
        for (name, value) in meta.labels.iter().filter_map(|(key, value)| Some((provider_label(key, context)?, value)))
        {
            // Anyone who may label a node can choose the key, and one bad name would spoil the whole scrape.
            let is_taken = name == "resource_type" || labels.iter().any(|(taken, _)| *taken == name);
            if !is_taken && name.starts_with(|first: char| first.is_ascii_alphabetic()) {
                labels.push((name.into(), value));
            }
        }
        write(&labels.iter().map(|(name, value)| (&**name, *value)).collect::<Vec<_>>());
    }
}

fn well_known(node: Option<&Node>) -> [Label<'_>; 8] {
    WELL_KNOWN.map(|(name, key)| (name, node.and_then(|node| node.meta.labels.get(key)).unwrap_or_default()))
}

/// The name for a label that the provider makes well known.
fn provider_label(key: &str, context: &Context) -> Option<String> {
    let (domain, name) = key.split_once('/')?;
    let is_well_known = (keys::PROVIDER_DOMAINS.contains(&domain) && key != context.class_key) || key == ZONE_ID;
    is_well_known.then(|| label_name(name))
}

fn flag(value: bool) -> &'static str {
    if value { "true" } else { "false" }
}

fn write_pods(census: &Census, text: &mut Text) {
    let find = |name: &Name| census.nodes.binary_search_by(|(node, _)| node.meta.name.cmp(name)).ok();
    text.gauge("karpenter_pods_state", "1 for each pod.");
    for pods in census.pods.chunk_by(|a, b| a.node == b.node) {
        let host = pods[0].node.as_ref().and_then(find).map(|index| &*census.nodes[index].0);
        let mut shared = vec![
            ("node", pods[0].node.as_deref().unwrap_or_default()),
            ("scheduled", flag(pods[0].node.is_some())),
            ("managed", flag(host.is_some_and(|node| node.meta.labels.contains(keys::NODE_POOL)))),
        ];
        shared.extend(&well_known(host)[..ON_PODS]);
        for Pod { meta, status, .. } in pods.iter().map(Arc::as_ref) {
            let owner = meta.owners.first().map(|owner| {
                let kind = owner.kind.to_lowercase();
                format!("/apis/{}/namespaces/{}/{kind}s/{}", owner.api_version, meta.namespace, owner.name)
            });
            let own = [
                ("name", &*meta.name),
                ("namespace", &meta.namespace),
                ("owner", owner.as_deref().unwrap_or_default()),
                ("phase", phase_name(status.phase)),
                ("ready", flag(status.ready == Some(true))),
            ];
            text.part("", &own, &shared, 1.0);
        }
    }
}

fn phase_name(phase: PodPhase) -> &'static str {
    match phase {
        PodPhase::Pending => "Pending",
        PodPhase::Running => "Running",
        PodPhase::Succeeded => "Succeeded",
        PodPhase::Failed => "Failed",
        PodPhase::Unknown => "Unknown",
    }
}
