//! Small objects for tests to start from.

use std::ops::Range;
use std::sync::Arc;

use tenon_model::*;
use tenon_sim::{SimulatedCloud, World, WorldConfig};

pub const FINALIZER: &str = "karpenter.sh/termination";
pub const GIB: i64 = 1 << 30;
pub const ZONES: [&str; 3] = ["a", "b", "c"];

pub fn secs(seconds: i64) -> SignedDuration {
    SignedDuration::from_secs(seconds)
}

pub fn mins(minutes: i64) -> SignedDuration {
    SignedDuration::from_mins(minutes)
}

/// `TENON_SEEDS=N` tries more seeds than `quick`, and `TENON_SEED=N` replays one.
pub fn seeds(quick: u64) -> Range<u64> {
    let setting = |name: &str| std::env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    setting("TENON_SEED").map_or(0..setting("TENON_SEEDS").unwrap_or(quick), |seed| seed..seed + 1)
}

pub fn labels(pairs: &[(&str, &str)]) -> Labels {
    pairs.iter().copied().collect()
}

pub fn key(name: &str) -> ObjectKey {
    ObjectKey::new("default", name)
}

pub fn one_of(key: &str, values: &[&str]) -> Requirement {
    Requirement::new(key, Operator::In, values.iter().copied())
}

pub fn resources(millicores: i64, memory: i64, pods: i64) -> Resources {
    Resources::from_iter([(keys::CPU, millicores), (keys::MEMORY, memory), (keys::PODS, pods)])
}

pub fn offering(zone: &str, capacity_type: CapacityType, dollars: f64) -> Offering {
    Offering {
        labels: labels(&[(keys::ZONE, zone), (keys::CAPACITY_TYPE, capacity_type.as_str())]),
        capacity_type,
        price: HourlyPrice::from_dollars(dollars).unwrap(),
        available: true,
        reservation: None,
    }
}

/// On demand in every zone, with 4 GiB per CPU and no overhead.
pub fn instance_type(name: &str, cpus: i64, dollars: f64) -> InstanceType {
    let capacity = resources(cpus * 1000, cpus * 4 * GIB, 110);
    InstanceType {
        name: name.into(),
        labels: labels(&[(keys::INSTANCE_TYPE, name), (keys::ARCH, "amd64"), (keys::OS, "linux")]),
        allocatable: capacity.clone(),
        capacity,
        offerings: ZONES.map(|zone| offering(zone, CapacityType::OnDemand, dollars)).into(),
        ..InstanceType::default()
    }
}

/// 2, 4 and 8 CPUs; the larger are a little cheaper per CPU.
pub fn catalog() -> Arc<Catalog> {
    let types = [("small", 2, 0.10), ("medium", 4, 0.19), ("large", 8, 0.36)];
    Arc::new(Catalog::new(types.map(|(name, cpus, dollars)| instance_type(name, cpus, dollars))))
}

pub fn class_ref() -> ClassRef {
    ClassRef {
        group: SimulatedCloud::CLASS_GROUP.into(),
        kind: SimulatedCloud::CLASS_KIND.into(),
        name: "default".into(),
    }
}

pub fn class() -> NodeClass {
    let ClassRef { group, kind, name } = class_ref();
    NodeClass {
        meta: Meta::named("", name),
        group,
        kind,
        conditions: true_conditions(&["Ready"]),
        ..NodeClass::default()
    }
}

pub fn true_conditions(kinds: &[&str]) -> Conditions {
    let condition = |kind: &&str| Condition {
        kind: (*kind).into(),
        status: ConditionStatus::True,
        reason: (*kind).into(),
        message: "".into(),
        since: None,
        observed_generation: 1,
    };
    Conditions(kinds.iter().map(condition).collect())
}

/// A Ready node that Tenon does not manage.
pub fn node(name: &str, zone: &str, cpus: i64) -> Node {
    let capacity = resources(cpus * 1000, cpus * 4 * GIB, 110);
    Node {
        meta: Meta { labels: labels(&[(keys::HOSTNAME, name), (keys::ZONE, zone)]), ..Meta::named("", name) },
        allocatable: capacity.clone(),
        capacity,
        conditions: true_conditions(&["Ready"]),
        ..Node::default()
    }
}

pub fn has_taint(node: &Node, key: &str) -> bool {
    node.taints.iter().any(|taint| *taint.key == *key)
}

/// With 1 GiB per CPU.
pub fn shape(millicores: i64) -> PodShape {
    PodShape {
        requests: resources(millicores, millicores * GIB / 1000, 1),
        termination_grace: secs(30),
        ..PodShape::default()
    }
}

/// Its pods are labelled `app=NAME`.
pub fn template(app: &str, shape: PodShape) -> PodTemplate {
    PodTemplate { labels: labels(&[("app", app)]), shape: Arc::new(shape), ..PodTemplate::default() }
}

pub fn app_selector(app: &str) -> LabelSelector {
    LabelSelector(vec![one_of("app", &[app])])
}

pub fn spread(key: &str, app: &str) -> SpreadConstraint {
    SpreadConstraint {
        key: key.into(),
        max_skew: 1,
        min_domains: None,
        required: true,
        selector: Some(app_selector(app)),
        honor_node_affinity: true,
        honor_taints: false,
    }
}

pub fn affinity_term(key: &str, app: &str) -> AffinityTerm {
    AffinityTerm {
        key: key.into(),
        selector: Some(app_selector(app)),
        namespaces: Vec::new(),
        namespace_selector: None,
    }
}

pub fn deployment(name: &str, replicas: u32, shape: PodShape) -> Workload {
    Workload {
        kind: WorkloadKind::Deployment,
        meta: Meta::named("default", name),
        replicas,
        first_ordinal: 0,
        selector: app_selector(name),
        template: template(name, shape),
        pacing: Pacing::default(),
    }
}

/// Named after the app whose pods it selects.
pub fn pod_budget(app: &str, max_unavailable: u32) -> PodDisruptionBudget {
    PodDisruptionBudget {
        meta: Meta::named("default", app),
        selector: Some(app_selector(app)),
        max_unavailable: Some(Amount::Count(max_unavailable)),
        ..PodDisruptionBudget::default()
    }
}

pub fn daemon_set(name: &str, shape: PodShape) -> DaemonSet {
    DaemonSet { meta: Meta::named("kube-system", name), template: template(name, shape) }
}

pub fn storage_class(name: &str) -> StorageClass {
    StorageClass {
        meta: Meta::named("", name),
        driver: "disk".into(),
        waits_for_consumer: true,
        allowed_topologies: Vec::new(),
    }
}

pub fn volume_claim(name: &str, class: &str) -> VolumeClaim {
    VolumeClaim { meta: Meta::named("default", name), class: Some(class.into()), ..VolumeClaim::default() }
}

/// A cluster without NodePools, in which Tenon has nothing to do.
pub fn world_of(nodes: impl IntoIterator<Item = Node>) -> World {
    let mut world = World::new(WorldConfig::new(catalog()));
    nodes.into_iter().for_each(|node| world.apply(Object::Node(Arc::new(node))));
    world
}

/// The nodes of an app's active pods, sorted, with `-` for each unbound one.
pub fn whereabouts(world: &World, app: &str) -> String {
    let pods = world.pods();
    let own = pods.iter().filter(|pod| pod.meta.labels.get("app") == Some(app) && pod.is_active());
    let mut nodes: Vec<&str> = own.map(|pod| pod.node.as_deref().unwrap_or("-")).collect();
    nodes.sort_unstable();
    nodes.join(" ")
}
