//! Random problems: a catalog, pools and a cluster. The pods come from [`super::apps`].

use std::sync::Arc;

use fastrand::Rng;
use tenon_model::*;
use tenon_planner::{Options, Problem, Seat};

use super::apps::App;
use super::offers::{Offer, offers};
use crate::fixtures::*;

pub const CPUS: &str = "karpenter.kwok.sh/instance-cpu";
pub const GPU: &str = "example.com/gpu";
pub const TEAM: &str = "team";
pub const TEAMS: [&str; 2] = ["red", "blue"];
pub const TAINT: &str = "dedicated";

#[derive(Clone, Copy, PartialEq)]
pub enum Size {
    /// Small enough to search exhaustively, and with price as the only aim.
    Tiny {
        hosts: usize,
    },
    Full,
}

pub struct Generator {
    pub random: Rng,
    pub is_tiny: bool,
    pub zones: &'static [&'static str],
    /// Scales every chance, so that some problems have few rules and some many.
    richness: f64,
}

pub fn problem(seed: u64, size: Size) -> Problem {
    let mut random = Rng::with_seed(seed);
    let (zones, richness) = (&ZONES[..random.usize(2..=3)], 0.4 + 1.2 * random.f64());
    let mut generator = Generator { random, is_tiny: size != Size::Full, zones, richness };
    let hosts = match size {
        Size::Tiny { hosts } => hosts,
        Size::Full => generator.pick(&[0, 0, 1, 2, 4]),
    };
    generator.problem(hosts)
}

impl Generator {
    pub fn maybe(&mut self, chance: f64) -> bool {
        self.random.f64() < chance * self.richness
    }

    /// For what makes a plan better in other ways than price.
    pub fn maybe_in_full(&mut self, chance: f64) -> bool {
        !self.is_tiny && self.maybe(chance)
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    /// At least one.
    pub fn some_zones(&mut self) -> Requirement {
        let mut zones = self.zones.to_vec();
        self.random.shuffle(&mut zones);
        one_of(keys::ZONE, &zones[..self.random.usize(1..=2)])
    }

    fn up_to(&mut self, tiny: usize, full: usize) -> std::ops::Range<usize> {
        0..self.random.usize(1..=if self.is_tiny { tiny } else { full })
    }

    fn problem(&mut self, hosts: usize) -> Problem {
        let types: Vec<_> = self.up_to(2, 7).chain([9]).map(|index| self.instance_type(index)).collect();
        let mut problem =
            Problem { catalog: Arc::new(Catalog::new(types)), options: self.options(), ..Problem::default() };
        problem.cluster.pools = self.up_to(2, 3).map(|index| Arc::new(self.pool(index))).collect();
        let daemons = 0..self.random.usize(..=2);
        problem.cluster.daemon_sets = daemons.map(|index| Arc::new(self.daemon_set(index))).collect();
        let meta = Meta { labels: labels(&[("tier", "shared")]), ..Meta::named("", "other") };
        let namespaces = [meta, Meta::named("", "default")].map(|mut meta| {
            meta.labels.insert("kubernetes.io/metadata.name", meta.name.clone());
            Arc::new(Namespace { meta })
        });
        problem.cluster.namespaces = namespaces.into();

        let names = self.up_to(3, 6);
        let mut apps: Vec<App> =
            names.clone().map(|index| self.app(index, names.len(), &mut problem.cluster)).collect();
        let offers = offers(&problem);
        for index in 0..hosts.min(offers.len()) {
            let offer = self.pick(&offers);
            self.add_host(&format!("host{index}"), &offer, &mut apps, &mut problem);
        }
        for app in &mut apps {
            for _ in self.up_to(3, 9) {
                problem.pending.push(Arc::new(self.replica(app, None, &mut problem.cluster)));
            }
        }
        problem.pending.truncate(if self.is_tiny { 6 } else { usize::MAX });
        problem
    }

    fn options(&mut self) -> Options {
        Options {
            node_cost: HourlyPrice::from_nanos(if self.maybe_in_full(0.1) { 30_000_000 } else { 0 }),
            unsteered: self.maybe_in_full(0.15),
            ignore_preferences: self.maybe(0.1),
            relax_min_values: self.maybe(0.3),
            ..Options::default()
        }
    }

    fn instance_type(&mut self, index: usize) -> InstanceType {
        let (cpus, gibs_per_cpu) = (self.pick(&[2, 2, 4, 4, 8, 16]), self.pick(&[2, 4, 8]));
        let mut own = instance_type(&format!("t{index}"), cpus, 0.0);
        own.capacity = resources(cpus * 1000, cpus * gibs_per_cpu * GIB, self.pick(&[5, 12, 110]));
        let mut dollars = cpus as f64 * (0.03 + 0.004 * gibs_per_cpu as f64) * self.pick(&[0.8, 0.9, 1.0, 1.0, 1.15]);
        if self.maybe(0.15) {
            own.capacity.set(GPU, self.pick(&[1, 4]));
            dollars += 0.5;
        }
        own.allocatable = own.capacity.clone();
        own.allocatable -= &resources(100, GIB / 4, 0);
        own.labels = own
            .labels
            .merged(&labels(&[(CPUS, &cpus.to_string()), (keys::ARCH, self.pick(&["amd64", "amd64", "arm64"]))]));
        own.attach_limits.set("disk", self.pick(&[2, 3, 25]));
        own.offerings.clear();
        let has_spot = self.maybe(if self.is_tiny { 0.15 } else { 0.5 });
        for zone in self.zones {
            own.offerings
                .push(Offering { available: !self.maybe(0.1), ..offering(zone, CapacityType::OnDemand, dollars) });
            if has_spot && !self.maybe(0.2) {
                own.offerings.push(offering(zone, CapacityType::Spot, dollars * self.pick(&[0.4, 0.5, 0.7])));
            }
        }
        if self.maybe(0.1) {
            let reservation = Reservation { id: format!("r{index}").into(), capacity: self.random.u32(1..=2) };
            let mut reserved = offering(self.pick(self.zones), CapacityType::Reserved, dollars / 100.0);
            reserved.labels.insert("karpenter.kwok.sh/reservation-id", reservation.id.clone());
            own.offerings.push(Offering { reservation: Some(reservation), ..reserved });
        }
        own
    }

    fn pool(&mut self, index: usize) -> NodePool {
        let mut template = NodeTemplate::default();
        template.spec.class = class_ref();
        let choices = [
            (0.25, self.some_zones()),
            (0.3, one_of(keys::CAPACITY_TYPE, &["on-demand", self.pick(&["spot", "reserved"])])),
            (0.1, Requirement::new(keys::ARCH, Operator::NotIn, ["arm64"])),
            (
                0.2,
                Requirement::new(CPUS, self.pick(&[Operator::Gt, Operator::Lt, Operator::Gte, Operator::Lte]), ["4"]),
            ),
        ];
        template
            .spec
            .requirements
            .extend(choices.into_iter().filter(|(chance, _)| self.maybe(*chance)).map(|(_, own)| own));
        if self.maybe_in_full(0.12) {
            let exists = Requirement::new(keys::INSTANCE_TYPE, Operator::Exists, [""; 0]);
            template.spec.requirements.push(Requirement { min_values: Some(2), ..exists });
        }
        if self.maybe(0.25) {
            template.labels.insert(TEAM, self.pick(&TEAMS));
        } else if self.maybe(0.2) {
            template.spec.requirements.push(one_of(TEAM, &TEAMS));
        }
        if index > 0 && self.maybe(0.4) {
            template.spec.taints.push(Taint::new(
                TAINT,
                "yes",
                self.pick(&[TaintEffect::NoSchedule, TaintEffect::NoExecute]),
            ));
        } else if self.maybe_in_full(0.1) {
            template.spec.taints.push(Taint::new(TAINT, "yes", TaintEffect::PreferNoSchedule));
        }
        if self.maybe(0.15) {
            template.spec.startup_taints.push(Taint::new("starting", "", TaintEffect::NoSchedule));
        }
        let limits = [
            (keys::CPU, self.pick(&[4, 10, 24]) * 1000),
            (keys::MEMORY, 64 * GIB),
            (keys::NODES, self.pick(&[1, 2, 5])),
        ];
        NodePool {
            meta: Meta::named("", format!("pool{index}")),
            template,
            weight: if self.maybe_in_full(0.4) { self.pick(&[10, 20]) } else { 0 },
            limits: limits.into_iter().filter(|_| self.maybe(0.12)).collect(),
            ..NodePool::default()
        }
    }

    fn daemon_set(&mut self, index: usize) -> DaemonSet {
        let mut own = shape(self.pick(&[50, 200, 400]));
        if self.maybe(0.6) {
            own.tolerations.push(Toleration::default());
        }
        if self.maybe(0.35) {
            own.node_affinity.push(self.node_term());
        }
        if self.maybe(0.15) {
            own.host_ports.push(HostPort { port: 80 + index as u16, protocol: Protocol::Tcp, ip: None });
        }
        daemon_set(&format!("daemon{index}"), own)
    }

    /// A node in any stage of its life, with pods running or seated on it.
    fn add_host(&mut self, name: &str, offer: &Offer, apps: &mut [App], problem: &mut Problem) {
        let (has_claim, has_node, is_up) = self.pick(&[
            (false, true, true),
            (true, true, true),
            (true, true, true),
            (true, true, false),
            (true, false, false),
        ]);
        let (mut claim, mut node) = offer.launched(name, has_node, is_up);
        if !has_claim {
            node.meta.labels.remove(keys::NODE_POOL);
            node.meta.labels.remove(&class_ref().label_key());
        }
        if is_up && self.maybe(0.1) {
            node.cordoned = true;
        } else if is_up && self.maybe(0.1) {
            (claim.meta.deleted, node.meta.deleted) = (Some(Timestamp::UNIX_EPOCH), Some(Timestamp::UNIX_EPOCH));
            node.taints.push(Taint::new(keys::DISRUPTED_TAINT, "", TaintEffect::NoSchedule));
        }
        let mut load = offer.node(Vec::new());
        for set in load.daemon_sets.iter().filter(|_| is_up && self.random.bool()) {
            let mut pod = set.template.pod(set.meta.namespace.clone(), format!("{}-{name}", set.meta.name));
            pod.meta.add_owner(Owner { kind: "DaemonSet".into(), name: set.meta.name.clone(), ..Owner::default() });
            problem.cluster.pods.push(Arc::new(Pod { node: Some(name.into()), ..pod }));
        }
        for _ in 0..self.random.usize(..=3) {
            let app = &mut apps[self.random.usize(..apps.len())];
            let mut pod = self.replica(app, Some(offer.offering.zone()), &mut problem.cluster);
            if !offer.holds(&load.pods, &pod) {
                continue;
            }
            load.pods.push(Arc::new(pod.clone()));
            if is_up {
                pod.meta.deleted = self.maybe(0.08).then_some(Timestamp::UNIX_EPOCH);
                pod.status.phase = if self.maybe(0.05) { PodPhase::Succeeded } else { PodPhase::Running };
                problem.cluster.pods.push(Arc::new(Pod { node: Some(name.into()), ..pod }));
            } else {
                problem.seats.push(Seat { pod: Arc::new(pod), claim: name.into() });
            }
        }
        let csi_node =
            CsiNode { meta: Meta::named("", name), attach_limits: offer.instance_type.attach_limits.clone() };
        problem.cluster.csi_nodes.extend(is_up.then(|| Arc::new(csi_node)));
        problem.cluster.claims.extend(has_claim.then(|| Arc::new(claim)));
        problem.cluster.nodes.extend(has_node.then(|| Arc::new(node)));
    }
}
