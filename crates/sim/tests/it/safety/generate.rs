//! Random pools, workloads and faults. Every pod that they make can be scheduled in a pool with no limits.

use std::sync::Arc;

use fastrand::Rng;
use tenon_control::Placement;
use tenon_model::*;
use tenon_sim::{Faults, WorldConfig};

use super::past::{DO_NOT_DISRUPT, SURGE};
use crate::fixtures::*;

pub struct Dice {
    pub random: Rng,
    /// Nodes that expire never come to rest.
    pub with_expiry: bool,
}

impl Dice {
    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    pub fn percent(&mut self, chance: u32) -> bool {
        self.random.u32(..100) < chance
    }

    pub fn config(&mut self) -> WorldConfig {
        let types = [("small", 2, 0.10), ("medium", 4, 0.19), ("large", 8, 0.36), ("huge", 16, 0.80)];
        let catalog = Catalog::new(types.map(|(name, cpus, dollars)| {
            let mut own = instance_type(name, cpus, dollars);
            own.offerings.extend(
                ZONES.map(|zone| offering(zone, CapacityType::Spot, dollars * (0.3 + self.random.f64() / 2.0))),
            );
            own
        }));
        let mut config = WorldConfig::new(Arc::new(catalog));
        (config.seed, config.settings.seed) = (self.random.u64(..), self.random.u64(..));
        (config.faults, config.keep_writes) = (self.faults(), false);
        config.timings.boot = secs(self.pick(&[5, 45, 45, 120]));
        config.settings.placement = if self.percent(80) { Placement::Reserve } else { Placement::Off };
        let gates = &mut config.settings.gates;
        (gates.static_capacity, gates.node_repair) = (true, self.percent(50));
        gates.spot_to_spot_consolidation = self.percent(50);
        config
    }

    /// Each kind is left out of some runs, so that it cannot mask the others.
    fn faults(&mut self) -> Faults {
        let rough = Faults::ROUGH;
        let lag = secs(self.pick(&[0, 1, 2, 5, 10]));
        let [relist, conflict, lost_reply, throttle, crash] =
            [rough.relist, rough.conflict, rough.lost_reply, rough.throttle, rough.crash]
                .map(|chance| chance * self.pick(&[0.0, 1.0, 1.0, 3.0]));
        Faults { lag, relist, conflict, lost_reply, throttle, crash }
    }

    pub fn pool(&mut self, name: &str) -> NodePool {
        let mut pool = self.open_pool(name);
        pool.weight = self.pick(&[1, 1, 10]);
        if self.percent(35) {
            let (resource, limit) = self.pick(&[(keys::CPU, 12_000), (keys::CPU, 32_000), (keys::NODES, 4)]);
            pool.limits.set(resource, limit);
        }
        pool.template.spec.requirements = self.requirements();
        pool
    }

    /// With no limits and no requirements.
    pub fn open_pool(&mut self, name: &str) -> NodePool {
        let mut pool = NodePool { meta: Meta::named("", name), disruption: self.disruption(), ..NodePool::default() };
        for (key, value) in [("tenon.dev/expiry-window", "10m"), ("tenon.dev/minimum-saving", "0.05")] {
            if self.percent(25) {
                pool.meta.annotations.insert(key, value);
            }
        }
        let spec = &mut pool.template.spec;
        spec.class = class_ref();
        if self.percent(25) && self.with_expiry {
            spec.expire_after = Lifetime::Limited(mins(self.pick(&[20, 35, 50])));
        }
        spec.termination_grace = self.percent(35).then(|| secs(self.pick(&[20, 120, 600])));
        spec.startup_taints
            .extend(self.percent(15).then(|| Taint::new("example.com/setup", "", TaintEffect::NoSchedule)));
        pool
    }

    pub fn static_pool(&mut self, name: &str) -> NodePool {
        let mut pool = NodePool { replicas: Some(self.random.u32(1..4)), ..self.open_pool(name) };
        pool.template.spec.requirements = vec![one_of(keys::INSTANCE_TYPE, &["small", "medium"])];
        if self.percent(50) {
            pool.limits.set(keys::NODES, self.pick(&[3, 4]));
        }
        pool
    }

    pub fn requirements(&mut self) -> Vec<Requirement> {
        let types: [&[&str]; 4] = [&["small", "medium"], &["medium"], &["medium", "large"], &["large", "huge"]];
        let each = [
            (60, one_of(keys::CAPACITY_TYPE, &[self.pick(&["on-demand", "on-demand", "spot"])])),
            (60, one_of(keys::INSTANCE_TYPE, self.pick(&types))),
            (15, one_of(keys::ZONE, &ZONES[self.random.usize(1..3)..])),
        ];
        each.into_iter().filter(|(chance, _)| self.percent(*chance)).map(|(_, requirement)| requirement).collect()
    }

    pub fn disruption(&mut self) -> Disruption {
        use ConsolidationPolicy::*;
        let policy = self.pick(&[WhenEmpty, Balanced, WhenEmptyOrUnderutilized, WhenEmptyOrUnderutilized]);
        let wait = Lifetime::Limited(secs(self.pick(&[0, 0, 30, 300])));
        let consolidate_after = if self.percent(10) { Lifetime::Unlimited } else { wait };
        let budgets = (0..self.pick(&[0, 1, 1, 1, 2, 3])).map(|_| self.budget()).collect();
        Disruption { policy, consolidate_after, budgets }
    }

    fn budget(&mut self) -> Budget {
        let mut budget = Budget { nodes: self.pick(&["1", "2", "10%", "40%", "100%"]).into(), ..Budget::default() };
        if self.percent(30) {
            budget.reasons = vec![self.pick(&["Empty", "Drifted", "Underutilized"]).into()];
        }
        if self.percent(30) {
            budget.schedule = Some(format!("{} * * * *", self.random.u32(..60)).into());
            budget.duration = Some(mins(self.random.i64(1..30)));
        }
        if (budget.schedule.is_some() || !budget.reasons.is_empty()) && self.percent(50) {
            budget.nodes = "0".into();
        }
        budget
    }

    pub fn workload(&mut self, name: &str) -> Workload {
        let mut shape = shape(self.pick(&[250, 500, 900, 1500, 3000]));
        shape.termination_grace = secs(self.pick(&[1, 30, 30, 90]));
        let kind = self.pick(&[
            WorkloadKind::Deployment,
            WorkloadKind::Deployment,
            WorkloadKind::StatefulSet,
            WorkloadKind::Job,
        ]);
        match self.random.u32(..10) {
            // A volume could tie a pod to a zone that its spread forbids.
            0 | 1 if kind != WorkloadKind::StatefulSet => shape.spread = vec![spread(keys::ZONE, name)],
            2 => shape.anti_affinity = vec![affinity_term(keys::HOSTNAME, name)],
            3 => shape.node_selector = labels(&[(keys::ZONE, self.pick(&ZONES))]),
            4 => shape.priority_class = Some("system-cluster-critical".into()),
            _ => {}
        }
        let mut workload = Workload { kind, ..deployment(name, self.replicas(), shape) };
        let template = &mut workload.template;
        if self.percent(15) {
            template.annotations.insert(DO_NOT_DISRUPT, self.pick(&["true", "10m"]));
        }
        match kind {
            WorkloadKind::Deployment if self.percent(40) => template.annotations.insert(SURGE, "true"),
            WorkloadKind::Job => template.annotations.insert(keys::RUN_TIME, self.pick(&["2m", "15m"])),
            WorkloadKind::StatefulSet if self.percent(60) => {
                template.claim_templates =
                    vec![ClaimTemplate { name: "data".into(), class: Some("disk".into()), ephemeral: false }];
            }
            _ => {}
        }
        workload
    }

    pub fn replicas(&mut self) -> u32 {
        self.pick(&[1, 1, 2, 3, 4, 6, 9])
    }

    pub fn pod_budget(&mut self, name: &str, app: &str) -> PodDisruptionBudget {
        let (min_available, max_unavailable) = self.pick(&[
            (None, Some(Amount::Count(0))),
            (None, Some(Amount::Count(1))),
            (None, Some(Amount::Count(1))),
            (None, Some(Amount::Percent(34))),
            (Some(Amount::Count(2)), None),
            (Some(Amount::Percent(50)), None),
        ]);
        PodDisruptionBudget { meta: Meta::named("default", name), min_available, max_unavailable, ..pod_budget(app, 0) }
    }

    /// Whatever lasts is over before the end of a trial.
    pub fn cloud_action(&mut self) -> CloudAction {
        let (lasts, share) = (Some(mins(self.random.i64(1..15))), self.pick(&[Share::Count(1), Share::Percent(50)]));
        let shortage = CloudEffect::Unavailable { remaining: self.pick(&[0, 0, 1]), lasts };
        let change = Repricing::Times(Repricing::MILLION / 2 * self.pick(&[1, 4]));
        let effects = [
            shortage,
            shortage,
            CloudEffect::Price { change, lasts },
            CloudEffect::Interrupt { share, notice: mins(2) },
            CloudEffect::Fail { share },
        ];
        let selector = OfferingSelector {
            instance_types: Vec::from_iter(self.percent(40).then(|| self.pick(&["small", "medium", "large"]).into())),
            zones: Vec::from_iter(self.percent(30).then(|| self.pick(&ZONES).into())),
            capacity_types: Vec::from_iter(self.percent(30).then_some(CapacityType::Spot)),
        };
        CloudAction { selector, effect: self.pick(&effects) }
    }

    pub fn daemon_set(&mut self) -> DaemonSet {
        let tolerations = Vec::from_iter(self.percent(50).then(Toleration::default));
        daemon_set("agent", PodShape { tolerations, ..shape(100) })
    }

    /// Another provider's pool, claim and node, which look overdue for removal in every way.
    pub fn foreign_objects(&mut self) -> [Object; 3] {
        let mut pool = self.open_pool("foreign");
        let spec = &mut pool.template.spec;
        (spec.class.kind, spec.expire_after) = ("OtherNodeClass".into(), Lifetime::Limited(mins(1)));
        let mut node = node("foreign-1", self.pick(&ZONES), 4);
        node.provider_id = Some("kwok://foreign-1".into());
        node.meta.finalizers.push(FINALIZER.into());
        for (key, value) in [(keys::NODE_POOL, "foreign"), (keys::REGISTERED, "true"), (keys::INITIALIZED, "true")] {
            node.meta.labels.insert(key, value);
        }
        node.taints.extend(self.percent(30).then(|| Taint::new(keys::DISRUPTED_TAINT, "", TaintEffect::NoSchedule)));
        let conditions = true_conditions(&["Launched", "Registered", "Initialized", "Consolidatable", "Drifted"]);
        let status = ClaimStatus { provider_id: node.provider_id.clone(), conditions, ..ClaimStatus::default() };
        let claim = NodeClaim { meta: node.meta.clone(), spec: spec.clone(), status, ..NodeClaim::default() };
        [Object::NodePool(Arc::new(pool)), Object::NodeClaim(Arc::new(claim)), Object::Node(Arc::new(node))]
    }
}
