//! What the provider's tasks share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_api::ec2::asks_for_dedicated;
use tenon_control::protocol::Change;
use tenon_model::{CapacityType, Catalog, Kind, Name, Node, NodeClaim, NodeClass, NodePool, Object};
use tenon_provider::Mirror;
use tokio::time::Instant;

use crate::class::Resolved;
use crate::launch::{Attempt, KnownTemplate};
use crate::market::Market;
use crate::names::instance_id;
use crate::placement::Placement;
use crate::shift::Shifts;

/// Something that EC2 has run out of.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shortage {
    Offering { instance_type: Name, zone: Name, capacity_type: CapacityType, placement: Placement },
    Reservation(String),
    Spot,
    Subnet(String),
}

#[derive(Default)]
pub struct State {
    pub classes: Mirror<NodeClass>,
    pub pools: Mirror<NodePool>,
    pub claims: Mirror<NodeClaim>,
    pub nodes: Mirror<Node>,
    pub market: Option<Arc<Market>>,
    /// The classes that are Ready, by name.
    pub resolved: BTreeMap<Name, Arc<Resolved>>,
    /// As last announced.
    pub catalog: Option<Arc<Catalog>>,
    /// Until when each lasts.
    pub shortages: BTreeMap<Shortage, Instant>,
    /// `None` until AWS has been asked.
    pub shifts: Option<Shifts>,
    /// By the name of each zone that a subnet was ever seen in.
    pub zone_ids: BTreeMap<String, String>,
    /// How many launches have asked for each, so that partitions take turns.
    pub placements_asked: BTreeMap<Placement, u64>,
    /// The addresses that launches have taken from each subnet since it was described.
    pub addresses_taken: BTreeMap<String, i64>,
    /// The least memory that a real node has had, by instance type and image.
    pub memory_seen: BTreeMap<(Name, Name), i64>,
    /// By the claim's UID. The watch may not show the record on the claim yet.
    pub attempts: BTreeMap<Name, Attempt>,
    /// When each instance was launched, for as long as EC2 may deny that it exists.
    pub launched: BTreeMap<Name, Instant>,
    pub templates: BTreeMap<String, KnownTemplate>,
    /// Answers from AWS, and until when each holds.
    pub memos: BTreeMap<String, (Instant, Option<String>)>,
    pub warned: BTreeSet<String>,
}

impl State {
    pub fn observe(&mut self, change: &Change) {
        let (kind, object) = match change {
            Change::ListStarted(kind) | Change::ListDone(kind) => (*kind, None),
            Change::Applied(object) | Change::Deleted(object) => (object.kind(), Some(object)),
        };
        match (kind, object) {
            (_, Some(Object::NodeClass(class))) => self.classes.apply(change, Some(class)),
            (_, Some(Object::NodePool(pool))) => self.pools.apply(change, Some(pool)),
            (_, Some(Object::NodeClaim(claim))) => self.claims.apply(change, Some(claim)),
            (_, Some(Object::Node(node))) => self.nodes.apply(change, Some(node)),
            (Kind::NodeClass, _) => self.classes.apply(change, None),
            (Kind::NodePool, _) => self.pools.apply(change, None),
            (Kind::NodeClaim, _) => self.claims.apply(change, None),
            (Kind::Node, _) => self.nodes.apply(change, None),
            _ => {}
        }
    }

    /// The claims that name an EC2NodeClass.
    pub fn own_claims(&self) -> impl Iterator<Item = &Arc<NodeClaim>> {
        use tenon_api::ec2::KIND;
        // A claim without a group is an old Karpenter's, unless Tenon has taken it from Kaito.
        self.claims.all().filter(|claim| {
            (*claim.spec.class.kind == *KIND && !claim.spec.class.group.is_empty())
                || claim.meta.labels.get(tenon_model::kaito::SERVED_BY) == Some(KIND)
        })
    }

    pub fn claim_of(&self, instance: &str) -> Option<&Arc<NodeClaim>> {
        self.own_claims().find(|claim| claim.status.provider_id.as_deref().and_then(instance_id) == Some(instance))
    }

    /// The classes for which a pool asks for dedicated tenancy.
    pub fn dedicated_classes(&self) -> BTreeSet<Name> {
        let asking = self.pools.all().filter(|pool| asks_for_dedicated(pool, &pool.template.spec.class.name));
        asking.map(|pool| pool.template.spec.class.name.clone()).collect()
    }

    /// A zone whose ID is not known might be any.
    pub fn is_shifted(&self, zone: &str) -> bool {
        self.shifts.iter().flat_map(Shifts::keys).any(|id| self.zone_ids.get(zone).is_none_or(|own| own == id))
    }

    pub fn is_short_of(&self, shortage: &Shortage) -> bool {
        self.shortages.contains_key(shortage)
    }
}
