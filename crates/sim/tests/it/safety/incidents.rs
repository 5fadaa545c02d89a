//! What users and the cloud do to a cluster during a trial.

use std::sync::Arc;

use tenon_model::*;
use tenon_sim::Faults;

use super::judge::is_owned;
use super::past::DO_NOT_DISRUPT;
use super::trial::Trial;
use crate::fixtures::*;

/// Each describes what it did, or returns `None` if the cluster has nothing to do it to.
type Incident = fn(&mut Trial) -> Option<String>;

/// With their weights.
const INCIDENTS: [(usize, Incident); 14] = [
    (8, Trial::scale),
    (1, Trial::add_workload),
    (3, Trial::drift_pool),
    (2, Trial::change_disruption),
    (2, Trial::change_pod_budget),
    (2, Trial::annotate_node),
    (2, Trial::annotate_pod),
    (2, Trial::delete_machine),
    (1, Trial::resize_static_pool),
    (1, Trial::delete_pool),
    (5, Trial::upset_cloud),
    (1, Trial::lose_contact),
    (1, Trial::slow_registration),
    (3, Trial::restart),
];

impl Trial {
    pub fn populate(&mut self) {
        let dice = &mut self.dice;
        let mut objects =
            vec![Object::NodeClass(Arc::new(class())), Object::StorageClass(Arc::new(storage_class("disk")))];
        let mut pools: Vec<_> = ["red", "blue"][..dice.pick(&[1, 1, 2])].iter().map(|name| dice.pool(name)).collect();
        pools.extend(dice.percent(25).then(|| dice.static_pool("fixed")));
        objects.extend(pools.into_iter().map(|pool| Object::NodePool(Arc::new(pool))));
        objects.extend(dice.percent(50).then(|| Object::DaemonSet(Arc::new(dice.daemon_set()))));
        objects.extend(dice.percent(25).then(|| Object::Node(Arc::new(node("unmanaged", dice.pick(&ZONES), 2)))));
        objects.extend(dice.percent(25).then(|| dice.foreign_objects()).into_iter().flatten());
        objects.into_iter().for_each(|object| self.world.apply(object));
        for _ in 0..self.dice.random.u32(2..6) {
            let added = self.add_workload();
            self.note(added);
        }
    }

    pub fn strike(&mut self) {
        let deck: Vec<_> = INCIDENTS.iter().flat_map(|(weight, incident)| vec![*incident; *weight]).collect();
        let done = self.dice.pick(&deck)(self);
        self.note(done);
    }

    /// Ends the faults, and adds a pool in which every pod can run.
    pub fn calm_down(&mut self) {
        self.world.set_faults(Faults::default());
        self.world.apply(Object::NodeClass(Arc::new(class())));
        self.world.apply(Object::NodePool(Arc::new(self.dice.open_pool("spare"))));
        for node in self.world.nodes().iter().filter(|node| !node.is_ready() && !node.conditions.0.is_empty()) {
            self.set_readiness(node, ConditionStatus::True);
        }
        self.note(Some("ends the faults".into()));
    }

    /// Where nodes expire faster than they are replaced or drained, one is always leaving, and no moment is tidy.
    pub fn end_expiry(&mut self) {
        let expires = |spec: &ClaimSpec| spec.class == class_ref() && spec.expire_after != Lifetime::Unlimited;
        for pool in self.world.pools().into_iter().filter(|pool| expires(&pool.template.spec)) {
            let mut pool = Arc::unwrap_or_clone(pool);
            pool.template.spec.expire_after = Lifetime::Unlimited;
            self.note(Some(format!("ends expiry in pool {}", pool.meta.name)));
            self.world.apply(Object::NodePool(Arc::new(pool)));
        }
    }

    fn any<T: Clone>(&mut self, candidates: impl IntoIterator<Item = T>) -> Option<T> {
        let candidates: Vec<T> = candidates.into_iter().collect();
        (!candidates.is_empty()).then(|| self.dice.pick(&candidates))
    }

    /// Half the time, one that is in the middle of something.
    fn any_node(&mut self) -> Option<Arc<Node>> {
        let nodes = self.world.nodes().into_iter().filter(|node| is_owned(node));
        let busy = self.any(nodes.clone().filter(|node| !node.taints.is_empty())).filter(|_| self.dice.percent(50));
        busy.or_else(|| self.any(nodes))
    }

    fn edit_pool(&mut self, edit: impl FnOnce(&mut Self, &mut NodePool) -> Option<String>) -> Option<String> {
        let own = self.world.pools().into_iter().filter(|pool| pool.template.spec.class == class_ref());
        let mut pool = Arc::unwrap_or_clone(self.any(own)?);
        let done = format!("edits pool {}: {}", pool.meta.name.clone(), edit(self, &mut pool)?);
        self.world.apply(Object::NodePool(Arc::new(pool)));
        Some(done)
    }

    fn scale(&mut self) -> Option<String> {
        let (kind, name) = self.any(self.apps.clone())?;
        let replicas = if self.dice.percent(20) { 0 } else { self.dice.replicas() };
        self.world.scale(kind, &key(&name), replicas).then(|| format!("scales {name} to {replicas}"))
    }

    fn add_workload(&mut self) -> Option<String> {
        let name = format!("app{}", self.apps.len());
        let workload = self.dice.workload(&name);
        let done = format!("adds {:?} {name}: {}", workload.kind, super::trace::workload(&workload));
        if self.dice.percent(40) {
            self.world.apply(Object::PodDisruptionBudget(Arc::new(self.dice.pod_budget(&name, &name))));
        }
        self.apps.push((workload.kind, name));
        self.world.apply_workload(workload);
        Some(done)
    }

    fn drift_pool(&mut self) -> Option<String> {
        self.edit_pool(|trial, pool| {
            if pool.replicas.is_none() && trial.dice.percent(40) {
                pool.template.spec.requirements = trial.dice.requirements();
                return Some("new requirements".into());
            }
            pool.template.labels.insert("revision", trial.dice.random.u32(..3).to_string());
            Some("a new label".into())
        })
    }

    fn change_disruption(&mut self) -> Option<String> {
        self.edit_pool(|trial, pool| {
            pool.disruption = trial.dice.disruption();
            Some("a new policy and budgets".into())
        })
    }

    fn resize_static_pool(&mut self) -> Option<String> {
        self.edit_pool(|trial, pool| {
            *pool.replicas.as_mut()? = trial.dice.random.u32(..5);
            Some("a new size".into())
        })
    }

    fn delete_pool(&mut self) -> Option<String> {
        let pool = self.world.pools().into_iter().find(|pool| &*pool.meta.name == "blue")?;
        self.world.delete(Kind::NodePool, &pool.meta.key());
        Some("deletes pool blue".into())
    }

    fn change_pod_budget(&mut self) -> Option<String> {
        let (_, app) = self.any(self.apps.clone())?;
        let name = if self.dice.percent(15) { format!("{app}-second") } else { app.clone() };
        if self.dice.percent(30) {
            self.world.delete(Kind::PodDisruptionBudget, &key(&name));
            return Some(format!("deletes the PodDisruptionBudget {name}"));
        }
        self.world.apply(Object::PodDisruptionBudget(Arc::new(self.dice.pod_budget(&name, &app))));
        Some(format!("sets the PodDisruptionBudget {name}"))
    }

    fn annotate_node(&mut self) -> Option<String> {
        let node = self.any_node()?;
        Some(self.toggle_protection(Object::Node(node)))
    }

    fn annotate_pod(&mut self) -> Option<String> {
        let node = self.any_node()?;
        let pods = self.world.pods().into_iter().filter(|pod| pod.node.as_ref() == Some(&node.meta.name));
        let pod = self.any(pods)?;
        Some(self.toggle_protection(Object::Pod(pod)))
    }

    fn toggle_protection(&mut self, mut object: Object) -> String {
        let meta = object.meta_mut();
        let protects = !meta.annotations.contains(DO_NOT_DISRUPT);
        match protects {
            true => meta.annotations.insert(DO_NOT_DISRUPT, "true"),
            false => meta.annotations.remove(DO_NOT_DISRUPT),
        }
        let done = format!("sets do-not-disrupt on {} to {protects}", meta.name);
        self.world.apply(object);
        done
    }

    fn delete_machine(&mut self) -> Option<String> {
        let claims = self.world.claims().into_iter().filter(|claim| claim.spec.class == class_ref());
        let object =
            if self.dice.percent(50) { Object::NodeClaim(self.any(claims)?) } else { Object::Node(self.any_node()?) };
        self.world.delete(object.kind(), &object.meta().key());
        Some(format!("deletes {:?} {}", object.kind(), object.meta().name))
    }

    fn upset_cloud(&mut self) -> Option<String> {
        let action = Action::Cloud(Box::new(self.dice.cloud_action()));
        self.world.act(&action);
        Some(format!("has {action}"))
    }

    fn lose_contact(&mut self) -> Option<String> {
        let node = self.any_node().filter(|node| node.is_ready())?;
        self.set_readiness(&node, ConditionStatus::Unknown);
        Some(format!("cuts off {}", node.meta.name))
    }

    fn set_readiness(&mut self, node: &Node, status: ConditionStatus) {
        let mut node = node.clone();
        for ready in node.conditions.0.iter_mut().filter(|condition| &*condition.kind == "Ready") {
            (ready.status, ready.since) = (status, Some(self.world.now()));
        }
        self.world.apply(Object::Node(Arc::new(node)));
    }

    /// The longest delay makes replacements and registrations time out.
    fn slow_registration(&mut self) -> Option<String> {
        let registration_delay = secs(self.dice.pick(&[0, 30, 200, 1200]));
        self.world.apply(Object::NodeClass(Arc::new(NodeClass { registration_delay, ..class() })));
        Some(format!("makes new nodes take {registration_delay:#} to register"))
    }

    fn restart(&mut self) -> Option<String> {
        self.world.restart();
        Some("kills Tenon".into())
    }
}
