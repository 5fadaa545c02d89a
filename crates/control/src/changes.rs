//! Turns each change to an object into the tasks that it concerns.

use std::sync::Arc;

use tenon_model::{Kind, Node, NodeClaim, NodePool, Object, Pod, PodDisruptionBudget, VolumeAttachment, keys};

use crate::Control;
use crate::agenda::Task;
use crate::cluster::Stored;
use crate::lifecycle::DO_NOT_DISRUPT;
use crate::placement::{Host, is_reserved};
use crate::pool::hash_version;
use crate::protocol::Change;
use crate::store::Delta;

/// One object before and after a change.
struct Sides<'a, T> {
    old: Option<&'a Arc<T>>,
    new: Option<&'a Arc<T>>,
}

impl<'a, T: Stored> Sides<'a, T> {
    fn of(delta: &'a Delta) -> Self {
        Self { old: delta.old.as_ref().and_then(T::within), new: delta.new.as_ref().and_then(T::within) }
    }

    fn differ_in<V: PartialEq>(&self, view: impl Fn(&'a T) -> V) -> bool {
        self.old.map(|old| view(old)) != self.new.map(|new| view(new))
    }
}

impl Control {
    pub(crate) fn watch(&mut self, change: Change) {
        let store = &mut self.cluster.store;
        match change {
            Change::ListStarted(kind) => store.start_list(kind),
            Change::Applied(object) => {
                if let Some(swap) = store.share(&object) {
                    self.cluster.index(&swap);
                }
                let deltas = self.cluster.store.observe(object);
                self.take_in(deltas);
            }
            Change::Deleted(object) => {
                let delta = store.remove(&object);
                self.take_in(delta);
            }
            Change::ListDone(kind) => {
                let deltas = store.finish_list(kind);
                self.take_in(deltas);
                self.resume();
            }
        }
    }

    /// Takes up the work that waited for the lists, if those that it needs have ended.
    pub(crate) fn resume(&mut self) {
        self.catching_up &= !self.cluster.store.is_current();
        if self.may_buy() && !self.standing_by {
            self.agenda.unpark_all();
            self.start();
        }
    }

    pub(crate) fn take_in(&mut self, deltas: impl IntoIterator<Item = Delta>) {
        for delta in deltas {
            self.cluster.index(&delta);
            if self.synced {
                self.note_change(&delta);
                self.route(&delta);
            }
        }
    }

    /// Treats every object as new, the first time that all are known.
    fn start(&mut self) {
        if std::mem::replace(&mut self.synced, true) {
            return;
        }
        for kind in self.kinds.clone() {
            let objects: Vec<Object> = self.cluster.store.all(kind).cloned().collect();
            objects.into_iter().for_each(|object| self.route(&Delta { old: None, new: Some(object) }));
        }
        self.backdate_batch();
        self.look_for_leaked_instances();
    }

    fn route(&mut self, delta: &Delta) {
        let Some(object) = delta.new.as_ref().or(delta.old.as_ref()) else { return };
        match object {
            Object::Pod(pod) => self.pod_changed(pod, &Sides::of(delta)),
            Object::Node(node) => self.node_changed(node, &Sides::of(delta)),
            Object::NodeClaim(claim) => self.claim_changed(claim, &Sides::of(delta)),
            Object::NodePool(pool) => self.pool_changed(pool, &Sides::of(delta)),
            Object::NodeClass(_) => {
                self.wake_pools();
                self.wake_kept_claims();
                self.hasten_disruption();
                self.reconsider_unplaced();
            }
            Object::VolumeAttachment(attachment) => self.attachment_changed(attachment),
            Object::NodeOverlay(_) => {
                self.review_overlays();
                self.reconsider_unplaced();
                self.hasten_disruption();
            }
            Object::PodDisruptionBudget(_) => {
                let sides = Sides::<PodDisruptionBudget>::of(delta);
                if sides
                    .differ_in(|own| (own.disruptions_allowed == Some(0), &own.selector, own.always_allows_unhealthy))
                {
                    self.reconsider_disruption();
                }
            }
            Object::CapacityBuffer(buffer) => self.agenda.wake(Task::Buffer(buffer.meta.key())),
            Object::PodTemplate(_) | Object::Deployment(_) | Object::ReplicaSet(_) | Object::StatefulSet(_) => {
                self.wake_buffers(Some(object));
            }
            _ => {
                self.reconsider_unplaced_later();
                self.reconsider_disruption();
            }
        }
    }

    fn pod_changed(&mut self, pod: &Pod, sides: &Sides<Pod>) {
        let key = pod.meta.key();
        if let Some(bound) = sides.new.filter(|_| sides.differ_in(|pod| &pod.node)) {
            self.pod_bound(bound);
        }
        self.review_demand(&key, sides.new);
        if let Some(pod) = sides.new.filter(|_| self.settings.shadow) {
            self.shadow_pod(pod);
        }
        if sides.new.is_none() {
            self.force_deleted.remove(&pod.meta.uid);
            self.forget_surge(&key);
        }
        let Some(node) = pod.node.as_ref().and_then(|name| self.cluster.node(name)).cloned() else { return };
        if self.cluster.is_node_leaving(&node) {
            self.wake_node(&node);
        }
        if sides.differ_in(|pod| (&pod.node, pod.is_active(), &pod.meta.labels, &pod.shape.requests)) {
            self.reconsider_unplaced_later();
        }
        self.tenant_changed(pod, &node, sides);
    }

    fn tenant_changed(&mut self, pod: &Pod, node: &Node, sides: &Sides<Pod>) {
        let [was, is] =
            [sides.old, sides.new].map(|side| side.is_some_and(|pod| pod.node.is_some() && pod.is_active()));
        if was != is {
            // A list shows pods that were bound long ago.
            let earlier = pod.status.started.or(pod.meta.created).filter(|at| sides.old.is_none() && *at < self.now);
            self.note_pod_event(pod, node, earlier.unwrap_or(self.now));
        } else if sides.differ_in(|pod| (pod.is_reschedulable(), &pod.meta.annotations)) {
            self.wake_node(node);
        } else if !sides.differ_in(|pod| (&pod.meta.labels, &pod.shape.requests, pod.status.ready == Some(false))) {
            return;
        }
        if was && !is && !self.cluster.is_node_leaving(node) {
            self.note_departure();
        }
        self.reconsider_disruption();
    }

    fn node_changed(&mut self, node: &Arc<Node>, sides: &Sides<Node>) {
        self.wake_node(node);
        if sides.differ_in(|node| (&node.provider_id, node.meta.is_deleting())) {
            self.agenda.wake(Task::Node(node.meta.name.clone()));
            self.instance_changed(node.provider_id.as_deref());
            self.review_pods_on(node);
        }
        if sides.differ_in(|node| (&node.meta.labels, &node.taints, &node.allocatable, node.cordoned)) {
            self.reconsider_unplaced_later();
        }
        if sides
            .differ_in(|node| (&node.meta.labels, &node.meta.annotations, &node.taints, node.cordoned, node.is_ready()))
        {
            self.reconsider_disruption();
        }
        if let Some((old, new)) = sides.old.zip(sides.new) {
            self.check_barriers(old, new);
        }
        if sides.differ_in(|node| &node.capacity) {
            self.recount_pool_of(&node.meta);
        }
        if sides.new.is_none() && node.meta.labels.contains(keys::REGISTERED) && self.cluster.claim_of(node).is_none() {
            self.look_for_leaked_instances();
        }
    }

    /// Seats on an open node end when it is cordoned or gains a taint, and buffers care when a node opens.
    fn check_barriers(&mut self, old: &Node, new: &Node) {
        let host = self.host_of(new);
        let is_barred = (new.cordoned && !old.cordoned) || new.taints.iter().any(|taint| !old.taints.contains(taint));
        if is_barred && self.is_open(&host) {
            self.unseat_all(&host);
        }
        if is_reserved(old) && !is_reserved(new) {
            self.wake_buffers(None);
        }
    }

    fn claim_changed(&mut self, claim: &Arc<NodeClaim>, sides: &Sides<NodeClaim>) {
        let name = &claim.meta.name;
        self.agenda.wake(Task::Claim(name.clone()));
        self.provisioner.confirm_creation(name);
        if self.settings.shadow && sides.old.is_none() {
            self.shadow_new_claim(claim);
        }
        if sides.new.is_none() {
            self.claim_vanished(claim);
            self.forget_disruption_of(claim);
            self.unseat_all(&Host::Claim(name.clone()));
        }
        if sides.differ_in(|claim| (&claim.status.provider_id, claim.meta.is_deleting(), claim.is_registered())) {
            self.instance_changed(claim.status.provider_id.as_deref());
            self.recount_pool_of(&claim.meta);
            self.reconsider_unplaced();
        }
        if sides.differ_in(|claim| claim.meta.is_deleting()) {
            self.agenda.wake(Task::Commands);
        }
        if sides.differ_in(|claim| (&claim.status.conditions, claim.meta.annotations.get(DO_NOT_DISRUPT))) {
            self.reconsider_disruption();
        }
        if sides.differ_in(NodeClaim::is_initialized) {
            self.wake_buffers(None);
        }
        if let Some(pool) = claim.meta.labels.get_name(keys::NODE_POOL)
            && sides.differ_in(|claim| hash_version(&claim.meta))
        {
            self.agenda.wake(Task::Pool(pool.clone()));
        }
    }

    /// Wakes all that shares a provider ID, after a claim or a node with it came, went or began to go.
    pub(crate) fn instance_changed(&mut self, provider_id: Option<&str>) {
        for claim in self.cluster.claims_at(provider_id).cloned().collect::<Vec<_>>() {
            self.agenda.wake(Task::Claim(claim.meta.name.clone()));
            self.recount_pool_of(&claim.meta);
        }
        for node in self.cluster.nodes_at(provider_id).cloned().collect::<Vec<_>>() {
            self.agenda.wake(Task::Node(node.meta.name.clone()));
            self.review_pods_on(&node);
        }
    }

    fn pool_changed(&mut self, pool: &NodePool, sides: &Sides<NodePool>) {
        self.agenda.wake(Task::Pool(pool.meta.name.clone()));
        if sides.new.is_none() {
            self.pools.remove(&pool.meta.name);
        }
        if sides.differ_in(|pool| (&pool.template, &pool.limits, pool.weight, pool.replicas, pool.meta.is_deleting())) {
            self.review_overlays();
            self.reconsider_unplaced();
        }
        if sides.differ_in(|pool| {
            (&pool.template, &pool.disruption, &pool.meta.annotations, &pool.limits, pool.weight, pool.replicas)
        }) {
            self.forgive_strikes(&pool.meta.name);
            self.reassess_claims(Some(&pool.meta.name));
        }
    }

    pub(crate) fn wake_claims_at(&mut self, provider_id: &str) {
        for claim in self.cluster.claims_at(Some(provider_id)) {
            self.agenda.wake(Task::Claim(claim.meta.name.clone()));
        }
    }

    fn attachment_changed(&mut self, attachment: &VolumeAttachment) {
        if let Some(node) = self.cluster.node(&attachment.node).filter(|node| node.meta.is_deleting()).cloned() {
            self.wake_node(&node);
        }
    }

    pub(crate) fn wake_node(&mut self, node: &Node) {
        self.agenda.wake(self.host_of(node).task());
    }

    pub(crate) fn wake_pools(&mut self) {
        for pool in self.cluster.store.all(Kind::NodePool) {
            self.agenda.wake(Task::Pool(pool.meta().name.clone()));
        }
    }
}
