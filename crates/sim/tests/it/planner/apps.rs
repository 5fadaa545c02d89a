//! Random pods, with every kind of rule.

use std::sync::Arc;

use tenon_model::*;

use super::generate::{CPUS, GPU, Generator, TAINT, TEAM, TEAMS};
use crate::fixtures::*;

/// Makes replicas.
pub struct App {
    name: String,
    namespace: Name,
    template: PodTemplate,
    /// The StorageClass of the claim that each replica has to itself.
    own_volume: Option<String>,
    replicas: usize,
}

impl Generator {
    pub fn app(&mut self, index: usize, apps: usize, cluster: &mut Snapshot) -> App {
        let name = format!("app{index}");
        let mut shape = PodShape { requests: self.requests(), ..PodShape::default() };
        self.add_node_rules(&mut shape);
        self.add_pod_rules(&mut shape, &name, apps);
        let mut template = template(&name, shape);
        template.labels.insert("half", (index % 2).to_string());
        let namespace = Name::from(if self.maybe(0.15) { "other" } else { "default" });
        let mut app = App { name: name.clone(), namespace, template, own_volume: None, replicas: 0 };
        if self.maybe(0.2) {
            let terms = self.maybe(0.4).then(|| term(self.some_zones()));
            cluster.push(Object::StorageClass(Arc::new(StorageClass {
                allowed_topologies: terms.into_iter().collect(),
                ..storage_class(&name)
            })));
            app.own_volume = Some(name);
        } else if self.maybe(0.05) {
            let zone = self.pick(self.zones);
            add_claim(cluster, &app.namespace, &name, "shared", Some(zone));
            app.template.volume_claims.push(name.into());
        }
        app
    }

    /// `zone` is where it already runs.
    pub fn replica(&mut self, app: &mut App, zone: Option<&str>, cluster: &mut Snapshot) -> Pod {
        let name = format!("{}-{}", app.name, app.replicas);
        app.replicas += 1;
        let mut pod = app.template.pod(app.namespace.clone(), &*name);
        if let Some(class) = &app.own_volume {
            let zone = zone.or_else(|| self.maybe(0.3).then(|| self.pick(self.zones)));
            add_claim(cluster, &app.namespace, &name, class, zone);
            pod.volume_claims.push(name.into());
        }
        pod
    }

    pub fn node_term(&mut self) -> NodeSelectorTerm {
        let choices = [
            self.some_zones(),
            self.some_zones(),
            Requirement { operator: Operator::NotIn, ..one_of(keys::ZONE, &[self.pick(self.zones)]) },
            one_of(self.pick(&[keys::ARCH, "beta.kubernetes.io/arch"]), &[self.pick(&["amd64", "arm64"])]),
            one_of(keys::CAPACITY_TYPE, &[self.pick(&["on-demand", "spot"])]),
            Requirement::new(CPUS, self.pick(&[Operator::Gt, Operator::Lt]), [self.pick(&["3", "7"])]),
            Requirement::new(TEAM, self.pick(&[Operator::In, Operator::NotIn]), [self.pick(&TEAMS)]),
            Requirement::new(TEAM, self.pick(&[Operator::Exists, Operator::DoesNotExist]), [""; 0]),
        ];
        let mut own = term(self.pick(&choices));
        own.expressions.extend(self.maybe(0.2).then(|| self.pick(&choices)));
        own
    }

    fn requests(&mut self) -> Resources {
        let millicores = self.pick(&[0, 100, 250, 500, 700, 1000, 1000, 1500, 1800, 3000, 6000]);
        let mut requests = resources(millicores, self.pick(&[1, 2, 4, 8, 12, 24]) * GIB / 4, 1);
        if self.maybe(0.05) {
            requests.set(GPU, 1);
        }
        requests
    }

    fn add_node_rules(&mut self, shape: &mut PodShape) {
        if self.maybe(0.12) {
            let choices = [(keys::ZONE, self.pick(self.zones)), (TEAM, self.pick(&TEAMS)), (keys::ARCH, "amd64")];
            shape.node_selector = labels(&[self.pick(&choices)]);
        }
        while shape.node_affinity.len() < 2 && self.maybe(0.2) {
            shape.node_affinity.push(self.node_term());
        }
        if self.maybe_in_full(0.12) {
            shape.preferred_node_affinity.push(Weighted { weight: 10, term: self.node_term() });
        }
        if self.maybe(0.35) {
            let value = self.pick(&[None, Some("yes".into())]);
            shape.tolerations.push(Toleration { key: Some(TAINT.into()), value, effect: None });
        }
        if self.maybe(0.1) {
            let ip = self.pick(&[None, None, Some("127.0.0.1".into()), Some("127.0.0.2".into())]);
            let protocol = self.pick(&[Protocol::Tcp, Protocol::Tcp, Protocol::Udp]);
            shape.host_ports.push(HostPort { port: self.pick(&[80, 443]), protocol, ip });
        }
    }

    fn add_pod_rules(&mut self, shape: &mut PodShape, own: &str, apps: usize) {
        for (chance, key) in [(0.3, keys::ZONE), (0.12, keys::HOSTNAME), (0.04, keys::CAPACITY_TYPE), (0.03, TEAM)] {
            if self.maybe(chance) {
                let required = !self.maybe_in_full(0.2);
                shape.spread.push(SpreadConstraint {
                    key: key.into(),
                    max_skew: self.pick(&[1, 1, 1, 2, 3]),
                    min_domains: (required && self.maybe(0.15)).then(|| self.pick(&[2, 3])),
                    required,
                    selector: self.selector(own, apps, 0.15),
                    honor_node_affinity: !self.maybe(0.15),
                    honor_taints: self.maybe(0.15),
                });
            }
        }
        shape.affinity.extend(self.maybe(0.1).then(|| self.affinity_term(own, apps, 0.7)));
        shape.affinity.extend(self.maybe(0.015).then(|| self.affinity_term(own, apps, 0.7)));
        shape.anti_affinity.extend(self.maybe(0.2).then(|| self.affinity_term(own, apps, 0.35)));
        for preferred in [&mut shape.preferred_affinity, &mut shape.preferred_anti_affinity] {
            preferred.extend(
                self.maybe_in_full(0.08).then(|| Weighted { weight: 10, term: self.affinity_term(own, apps, 0.5) }),
            );
        }
    }

    fn affinity_term(&mut self, own: &str, apps: usize, others: f64) -> AffinityTerm {
        let shared = LabelSelector(vec![one_of("tier", &["shared"])]);
        AffinityTerm {
            key: self.pick(&[keys::HOSTNAME, keys::HOSTNAME, keys::HOSTNAME, keys::ZONE, keys::ZONE, TEAM]).into(),
            selector: self.selector(own, apps, others),
            namespaces: self.maybe(0.1).then(|| self.pick(&["default", "other"]).into()).into_iter().collect(),
            namespace_selector: self.maybe(0.1).then(|| self.pick(&[LabelSelector::default(), shared])),
        }
    }

    /// `others` is the chance that it selects more or other pods than the app's own.
    fn selector(&mut self, own: &str, apps: usize, others: f64) -> Option<LabelSelector> {
        if self.random.f64() >= others {
            return Some(app_selector(own));
        }
        let other = app_selector(&format!("app{}", self.random.usize(..apps)));
        let half = LabelSelector(vec![one_of("half", &[self.pick(&["0", "1"])])]);
        (!self.maybe(0.03)).then(|| self.pick(&[other.clone(), other, half]))
    }
}

fn term(requirement: Requirement) -> NodeSelectorTerm {
    NodeSelectorTerm { expressions: vec![requirement], fields: Vec::new() }
}

/// With a zone, the claim is bound to a volume there.
fn add_claim(cluster: &mut Snapshot, namespace: &Name, name: &str, class: &str, zone: Option<&str>) {
    let mut claim = VolumeClaim { meta: Meta::named(namespace.clone(), name), ..volume_claim(name, class) };
    if let Some(zone) = zone {
        claim.volume = Some(name.into());
        claim.meta.annotations.insert(VolumeClaim::BIND_COMPLETED, "yes");
        let node_affinity = vec![term(one_of(keys::ZONE, &[zone]))];
        cluster.volumes.push(Arc::new(Volume {
            meta: Meta::named("", name),
            driver: Some("disk".into()),
            node_affinity,
        }));
    }
    cluster.volume_claims.push(Arc::new(claim));
}
