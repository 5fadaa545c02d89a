//! Makes NodeClaims out of planned nodes.

use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;
use tenon_model::{ClaimSpec, Kind, Labels, Meta, Name, NodeClaim, NodePool, Object, Requirement, keys};
use tenon_planner::PlannedNode;

use super::market::offering_name;
use crate::agenda::Task;
use crate::lifecycle::{FINALIZER, owner};
use crate::outbox::Step;
use crate::placement::{Host, SEATS, encode_seats};
use crate::pool::hash_annotations;
use crate::protocol::{Notice, Severity, Write};
use crate::{Control, PLANNED_OFFERING};

/// Kubernetes' own for generated names: no vowels, so that it spells nothing.
const SUFFIX_ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
const SUFFIX_LENGTH: u32 = 5;
/// A claim's name must fit in a label or taint value, which holds 63 characters.
const MAX_PREFIX: usize = 57;

fn claim_in(pool: &NodePool, name: Name, labels: &Labels, requirements: &[Requirement]) -> NodeClaim {
    let mut labels = labels.clone();
    labels.insert(keys::NODE_POOL, pool.meta.name.clone());
    let meta = Meta {
        labels,
        annotations: pool.template.annotations.merged(&hash_annotations(pool)),
        finalizers: vec![FINALIZER.into()],
        owners: [owner("NodePool", &pool.meta)].into(),
        ..Meta::named("", name)
    };
    let spec = ClaimSpec { requirements: requirements.to_vec(), ..pool.template.spec.clone() };
    NodeClaim { meta, spec, ..NodeClaim::default() }
}

fn claim_for(name: Name, node: &PlannedNode) -> NodeClaim {
    let notes = [
        ("karpenter.sh/nodeclaim-min-values-relaxed", Some(node.min_values_relaxed.to_string())),
        ("karpenter.sh/price-overlay-applied", node.price_overlaid.then(|| "true".into())),
        ("karpenter.sh/capacity-overlay-applied", node.capacity_overlaid.then(|| "true".into())),
        (PLANNED_OFFERING, Some(offering_name((&node.instance_type, &node.offering)).to_string())),
        (SEATS, (!node.pods.is_empty()).then(|| encode_seats(node.pods.iter()))),
    ];
    let notes: Labels = notes.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
    let mut claim = claim_in(&node.pool, name, &node.pool_labels, &node.requirements);
    claim.meta.annotations = claim.meta.annotations.merged(&notes);
    NodeClaim { requests: node.requests.clone(), ..claim }
}

impl Control {
    /// Orders a claim for the node, and seats its pods there. From now on it counts in every plan and limit.
    pub(crate) fn order_claim(&mut self, node: &PlannedNode) -> Name {
        let name = self.unused_name(&node.pool.meta.name);
        self.order(claim_for(name.clone(), node));
        self.nominate(&node.pods, &Host::Claim(name.clone()));
        name
    }

    /// Orders a claim that nothing on sale meets.
    pub(crate) fn order_unplanned_claim(&mut self, pool: &NodePool, labels: &Labels, requirements: &[Requirement]) {
        let name = self.unused_name(&pool.meta.name);
        self.order(claim_in(pool, name, labels, requirements));
    }

    fn order(&mut self, mut claim: NodeClaim) {
        claim.meta.labels = claim.meta.labels.merged(&self.settings.marks(&claim.spec.class));
        self.agenda.wake(Task::Claim(claim.meta.name.clone()));
        self.provisioner.uncreated.insert(claim.meta.name.clone(), Arc::new(claim));
    }

    /// The name is fixed, so a create whose outcome is unknown can be sent again.
    pub(crate) fn create_claim(&mut self, name: &Name) -> Step {
        let Some(claim) = self.provisioner.uncreated.get(name).filter(|_| !self.disruptor.withholds(name)).cloned()
        else {
            return Ok(());
        };
        let notice = Notice::new(Severity::Info, "created nodeclaim")
            .about(Kind::NodeClaim, &claim.meta)
            .field("nodepool", claim.pool().unwrap_or_default())
            .field("offering", claim.meta.annotations.get(PLANNED_OFFERING).unwrap_or_default())
            .field("pods", self.seating.seated_on(&Host::Claim(name.clone())).count());
        self.write(Write::CreateClaim(claim), [notice])
    }

    /// Takes back an order that has not been sent.
    pub(crate) fn cancel_order(&mut self, name: &Name) {
        if let Some(claim) = self.provisioner.uncreated.remove(name) {
            self.log_loss(&claim, "the move that it was for was given up");
        }
        self.unseat_all(&Host::Claim(name.clone()));
    }

    pub(crate) fn claim_created(&mut self, name: &Name, reply: Option<Object>) {
        // If the watch was first, it may also have reported the claim deleted.
        if let Some(claim) = reply.filter(|_| self.provisioner.uncreated.contains_key(name)) {
            let deltas = self.cluster.store.observe(claim);
            self.take_in(deltas);
        }
    }

    pub(crate) fn claim_refused(&mut self, claim: &NodeClaim, cause: &str) {
        if self.provisioner.uncreated.remove(&claim.meta.name).is_none() {
            return;
        }
        let cause = format!("the API server refused a NodeClaim: {cause}");
        self.unseat_all(&Host::Claim(claim.meta.name.clone()));
        self.record_failed_launch(claim, &cause);
        self.log_loss(claim, &cause);
        self.agenda.wake(Task::Commands);
        self.recount_pool_of(&claim.meta);
        if let Some(pool) = self.cluster.pool_of(claim) {
            self.say_once(Notice::new(Severity::Error, cause).about(Kind::NodePool, &pool.meta).event("FailedCreate"));
        }
    }

    /// The time goes into the name so that a restart with the same seed does not repeat old ones.
    fn unused_name(&mut self, pool: &str) -> Name {
        let prefix = pool.get(..MAX_PREFIX).unwrap_or(pool).trim_end_matches(['.', '-']);
        loop {
            self.provisioner.names_drawn += 1;
            let draw =
                FxBuildHasher.hash_one((self.settings.seed, self.now.as_millisecond(), self.provisioner.names_drawn));
            let base = SUFFIX_ALPHABET.len() as u64;
            let letter = |place| char::from(SUFFIX_ALPHABET[(draw / base.pow(place) % base) as usize]);
            let name: Name = format!("{prefix}-{}", (0..SUFFIX_LENGTH).map(letter).collect::<String>()).into();
            if self.cluster.claim(&name).is_none() && !self.provisioner.uncreated.contains_key(&name) {
                return name;
            }
        }
    }
}
