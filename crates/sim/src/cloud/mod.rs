//! The simulated cloud, which behaves like Karpenter's KWOK provider.

mod kaito;
mod market;
mod node;
mod prices;
mod upsets;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_control::cloud::{CloudError, CloudReply, CloudRequest, Instance};
use tenon_control::protocol::{Change, Target, Write, WriteError};
use tenon_model::{Catalog, Kind, Name, Node, NodeClaim, NodeClass, Object, ObjectKey, SignedDuration, Timestamp};

use market::Market;
pub(crate) use node::provider_id_named;
pub use prices::with_spot_discount;
pub use upsets::Incident;
use upsets::Upsets;

const RETRY_AFTER: SignedDuration = SignedDuration::from_secs(1);

/// A cloud whose instances are Nodes with a `kwok://` provider ID.
///
/// It keeps nothing that it cannot rebuild from Nodes and NodeClaims, so it survives a restart. To drive it, pass
/// every watched change to [`observe`](Self::observe) before the controllers see it, and their requests to
/// [`answer`](Self::answer). After either, and at [`next_wake`](Self::next_wake), send what
/// [`poll_write`](Self::poll_write) returns, and report each outcome to [`write_done`](Self::write_done). If it was
/// given anything to [`upset`](Self::upset) it, first take what [`poll_incident`](Self::poll_incident) returns.
pub struct SimulatedCloud {
    market: Market,
    /// By provider ID.
    machines: BTreeMap<Name, Machine>,
    /// When to create or delete a machine's Node.
    due: BTreeSet<(Timestamp, Name)>,
    /// Machines whose Node the list in progress has not named yet.
    unlisted: BTreeSet<Name>,
    recovery: Option<Recovery>,
    upsets: Upsets,
    /// Added to each class's registration delay.
    boot_time: SignedDuration,
}

struct Machine {
    instance: Instance,
    node: NodeState,
    terminating: bool,
    fate: Fate,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Healthy,
    Warned,
    Failing,
    /// It is remembered only until its Node has been deleted.
    Lost,
}

impl Machine {
    fn new(instance: Instance, node: NodeState) -> Self {
        Self { instance, node, terminating: false, fate: Fate::Healthy }
    }

    fn instance(&self) -> Option<&Instance> {
        (self.fate != Fate::Lost).then_some(&self.instance)
    }
}

enum NodeState {
    Booting,
    /// A request to create it was sent, and may have taken effect.
    Requested,
    Present {
        uid: Name,
    },
    Deleting,
}

/// Gathers, from the first lists, the claims that an earlier process launched and that still await their Nodes.
#[derive(Default)]
struct Recovery {
    listed: BTreeSet<Kind>,
    claims: BTreeMap<Name, Arc<NodeClaim>>,
    classes: BTreeMap<Name, Arc<NodeClass>>,
}

impl SimulatedCloud {
    /// The API group of the node class that it serves.
    pub const CLASS_GROUP: &str = "karpenter.kwok.sh";
    pub const CLASS_KIND: &str = "KWOKNodeClass";

    pub fn new(catalog: Arc<Catalog>) -> Self {
        Self {
            market: Market::new(catalog.clone()),
            upsets: Upsets::new(catalog, 0),
            boot_time: SignedDuration::ZERO,
            machines: BTreeMap::new(),
            due: BTreeSet::new(),
            unlisted: BTreeSet::new(),
            recovery: Some(Recovery::default()),
        }
    }

    /// The seed decides which machines are interrupted or fail.
    pub fn with_seed(self, seed: u64) -> Self {
        Self { upsets: Upsets::new(self.catalog().clone(), seed), ..self }
    }

    /// Has each Node appear that much later, for a kubelet that reports Ready at once.
    pub fn with_boot_time(self, boot_time: SignedDuration) -> Self {
        Self { boot_time, ..self }
    }

    /// At today's prices.
    pub fn catalog(&self) -> &Arc<Catalog> {
        self.market.catalog()
    }

    /// Whether it has seen the first lists, and so knows every instance.
    pub fn has_recovered(&self) -> bool {
        self.recovery.is_none()
    }

    /// The instances that exist, in order of provider ID.
    pub fn instances(&self) -> impl Iterator<Item = &Instance> {
        self.machines.values().filter_map(Machine::instance)
    }

    pub fn answer(&mut self, now: Timestamp, request: &CloudRequest) -> CloudReply {
        match request {
            CloudRequest::Launch { claim, class } => self.launch(now, claim, class),
            CloudRequest::Terminate { provider_id } => self.terminate(now, provider_id),
            CloudRequest::Find { claim } => {
                let id = claim.status.provider_id.clone().unwrap_or_else(|| node::provider_id_for(claim));
                self.machines
                    .get(&id)
                    .and_then(Machine::instance)
                    .cloned()
                    .map_or(CloudReply::Gone, CloudReply::Launched)
            }
            CloudRequest::List => CloudReply::Listed(self.instances().map(|own| own.provider_id.clone()).collect()),
        }
    }

    pub fn observe(&mut self, now: Timestamp, change: &Change) {
        match change {
            Change::Applied(Object::Node(node)) => self.see_node(now, node),
            Change::Deleted(Object::Node(node)) => {
                if let Some(id) = node::provider_id_of(node) {
                    self.machines.remove(id);
                }
            }
            Change::ListStarted(Kind::Node) => {
                let joined =
                    |machine: &Machine| matches!(machine.node, NodeState::Present { .. } | NodeState::Deleting);
                self.unlisted = self.machines.iter().filter(|(_, own)| joined(own)).map(|(id, _)| id.clone()).collect();
            }
            Change::ListDone(Kind::Node) => {
                for id in std::mem::take(&mut self.unlisted) {
                    self.machines.remove(&id);
                }
            }
            _ => {}
        }
        if let Some(recovery) = self.recovery.take_if(|recovery| recovery.observe(change)) {
            self.resume(now, &recovery);
        }
    }

    /// The next Node to create or delete, if one is due.
    pub fn poll_write(&mut self, now: Timestamp) -> Option<Write> {
        while self.due.first()?.0 <= now {
            let (_, id) = self.due.pop_first()?;
            let Some(machine) = self.machines.get_mut(&id) else { continue };
            match &machine.node {
                NodeState::Booting | NodeState::Requested => {
                    machine.node = NodeState::Requested;
                    return Some(Write::CreateNode(Arc::new(node::node_of(&machine.instance))));
                }
                NodeState::Present { uid } if machine.terminating => {
                    let key = ObjectKey::cluster_scoped(node::name_in(&id));
                    let target = Target { kind: Kind::Node, key, uid: uid.clone() };
                    return Some(Write::Delete { target, grace_seconds: None });
                }
                NodeState::Present { .. } | NodeState::Deleting => {}
            }
        }
        None
    }

    pub fn write_done(&mut self, now: Timestamp, write: &Write, outcome: &Result<Option<Object>, WriteError>) {
        let id = match write {
            Write::CreateNode(node) => node::provider_id_named(&node.meta.name),
            Write::Delete { target, .. } => node::provider_id_named(&target.key.name),
            _ => return,
        };
        // A machine that is unknown by now has had its Node deleted since.
        let Some(machine) = self.machines.get_mut(&id) else { return };
        match (write, outcome) {
            (Write::Delete { .. }, Ok(_) | Err(WriteError::NotFound | WriteError::Conflict)) => {
                machine.node = NodeState::Deleting;
            }
            (_, Ok(Some(Object::Node(node)))) if matches!(machine.node, NodeState::Requested) => {
                self.see_node(now, node);
            }
            // The watch will bring the Node.
            (_, Ok(_) | Err(WriteError::AlreadyExists)) => {}
            (_, Err(_)) => self.schedule(now, RETRY_AFTER, id),
        }
    }

    pub fn next_wake(&self) -> Option<Timestamp> {
        self.due.first().map(|(at, _)| *at).into_iter().chain(self.upsets.next_time()).min()
    }

    fn launch(&mut self, now: Timestamp, claim: &NodeClaim, class: &NodeClass) -> CloudReply {
        let id = node::provider_id_for(claim);
        if let Some(machine) = self.machines.get(&id) {
            return CloudReply::Launched(machine.instance.clone());
        }
        self.market.release(|id| self.machines.get(id).and_then(Machine::instance).is_none());
        let running = self.machines.values().filter_map(Machine::instance).map(|instance| &instance.labels);
        let Some((instance_type, offering)) = self.market.cheapest(claim, running) else {
            let message = "no available offering meets the NodeClaim's requirements and requests";
            return CloudReply::Failed(CloudError::InsufficientCapacity(message.into()));
        };
        let instance = node::instance_for(claim, instance_type, offering);
        self.market.draw(&instance);
        self.boot(now, class.registration_delay, instance.clone());
        CloudReply::Launched(instance)
    }

    fn boot(&mut self, since: Timestamp, delay: SignedDuration, instance: Instance) {
        let id = instance.provider_id.clone();
        self.machines.insert(id.clone(), Machine::new(instance, NodeState::Booting));
        self.schedule(since, delay.saturating_add(self.boot_time), id);
    }

    /// An instance is gone only once its Node is on the way out, so that a restart cannot leave one behind.
    fn terminate(&mut self, now: Timestamp, id: &Name) -> CloudReply {
        let Some(machine) = self.machines.get_mut(id) else { return CloudReply::Gone };
        if matches!(machine.node, NodeState::Booting | NodeState::Deleting) {
            self.machines.remove(id);
            return CloudReply::Gone;
        }
        machine.terminating = true;
        if matches!(machine.node, NodeState::Present { .. }) {
            self.due.insert((now, id.clone()));
        }
        CloudReply::Terminating
    }

    fn see_node(&mut self, now: Timestamp, node: &Node) {
        let Some(id) = node::provider_id_of(node) else { return };
        self.unlisted.remove(id);
        let present = NodeState::Present { uid: node.meta.uid.clone() };
        match self.machines.get_mut(id) {
            Some(machine) if node.meta.is_deleting() => machine.node = NodeState::Deleting,
            Some(Machine { node: NodeState::Deleting, .. }) => {}
            Some(machine) => {
                machine.node = present;
                if machine.terminating {
                    self.due.insert((now, id.clone()));
                }
            }
            None if node.meta.is_deleting() => {}
            None => {
                let instance = node::instance_behind(id.clone(), &node.meta, &node.capacity, &node.allocatable);
                self.machines.insert(id.clone(), Machine::new(instance, present));
            }
        }
    }

    fn resume(&mut self, now: Timestamp, recovery: &Recovery) {
        for claim in recovery.claims.values().filter(|claim| !claim.is_registered() && !claim.meta.is_deleting()) {
            let status = &claim.status;
            let Some(id) = status.provider_id.as_ref().filter(|id| node::is_simulated(id)) else { continue };
            if !self.machines.contains_key(id) {
                let launched = status.conditions.get("Launched").and_then(|condition| condition.since);
                let delay = recovery.classes.get(&claim.spec.class.name).map(|class| class.registration_delay);
                let instance = node::instance_behind(id.clone(), &claim.meta, &status.capacity, &status.allocatable);
                self.boot(launched.unwrap_or(now), delay.unwrap_or_default(), instance);
            }
        }
    }

    fn schedule(&mut self, since: Timestamp, delay: SignedDuration, id: Name) {
        self.due.insert((since.checked_add(delay).unwrap_or(Timestamp::MAX), id));
    }
}

impl Recovery {
    /// Returns whether the lists that it needs are complete.
    fn observe(&mut self, change: &Change) -> bool {
        match change {
            Change::Applied(Object::NodeClaim(claim)) => {
                self.claims.insert(claim.meta.name.clone(), claim.clone());
            }
            Change::Deleted(Object::NodeClaim(claim)) => {
                self.claims.remove(&claim.meta.name);
            }
            Change::Applied(Object::NodeClass(class)) => {
                self.classes.insert(class.meta.name.clone(), class.clone());
            }
            Change::ListDone(kind) => {
                self.listed.insert(*kind);
            }
            _ => {}
        }
        [Kind::Node, Kind::NodeClaim, Kind::NodeClass].iter().all(|kind| self.listed.contains(kind))
    }
}
