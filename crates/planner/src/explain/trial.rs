//! Asks whether another offer would hold a node's pods.

use std::collections::BTreeSet;
use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use tenon_model::{ObjectKey, Pod, keys};

use super::{Obstacle, Replay};
use crate::fleet::Fleet;
use crate::supply::Quota;
use crate::topology::Strictness;
use crate::{axes, diagnose};

pub struct Failure {
    /// How many tests the offer passed first.
    pub stage: usize,
    pub obstacle: Obstacle,
    pub group: Option<usize>,
}

/// An obstacle, and the group whose it is, if it is not the node's as a whole.
type Verdict<T = ()> = Result<T, (Obstacle, Option<usize>)>;

/// Tries one set of pods on one offer after another.
pub struct Trial<'a> {
    pub fleet: Fleet<'a>,
    /// The groups, and how many pods of each.
    pub counts: Vec<(usize, u32)>,
    pub examples: FxHashMap<usize, ObjectKey>,
    load: Vec<i64>,
    /// What [`Trial::seat`] found for each profile.
    seatings: FxHashMap<usize, Verdict<u64>>,
}

impl<'a> Trial<'a> {
    pub(super) fn new(replay: &Replay, fleet: Fleet<'a>, pods: &[Arc<Pod>]) -> Self {
        let setting = fleet.setting();
        let (mut counts, mut examples) = (IndexMap::<usize, u32, FxBuildHasher>::default(), FxHashMap::default());
        let (mut load, mut shared) = (vec![0; setting.axes.len()], BTreeSet::<(usize, usize)>::new());
        for pod in pods {
            let group = replay.group(pod);
            *counts.entry(group).or_default() += 1;
            examples.entry(group).or_insert_with(|| pod.meta.key());
            axes::add(&mut load, &setting.sizes[group], 1);
            shared.extend(&setting.shared_volumes[group]);
        }
        shared.into_iter().for_each(|(_, axis)| load[axis] += 1);
        Self { fleet, counts: counts.into_iter().collect(), examples, load, seatings: FxHashMap::default() }
    }

    /// The offer must also be liked as well as `rival`. A taint rules out a whole pool, and says least. Size comes
    /// next, so that any other rule is blamed only for a type that would otherwise do.
    pub fn judge(&mut self, offer: usize, rival: Option<usize>) -> Result<(), Failure> {
        let failed = |stage| move |(obstacle, group)| Failure { stage, obstacle, group };
        let access = self.access(offer);
        if matches!(access, Err((Obstacle::Taint(_), _))) {
            return access.map_err(failed(0));
        }
        self.size(offer).map_err(failed(1))?;
        access.map_err(failed(2))?;
        self.seating(offer).map_err(failed(3))?;
        self.quotas(offer).map_err(failed(4))?;
        rival.map_or(Ok(()), |rival| self.liking(offer, rival)).map_err(failed(5))
    }

    fn size(&self, offer: usize) -> Verdict {
        let setting = self.fleet.setting();
        if let Some(obstacle) = Obstacle::of_room(setting, &self.load, setting.supply.room(offer)) {
            return Err((obstacle, None));
        }
        let allocatable = &setting.market.machine(offer).instance_type.allocatable;
        let mut daemons = setting.supply.crew(offer).requests.iter();
        daemons.find(|&(name, needed)| needed > allocatable.get(name).max(0)).map_or(Ok(()), |(name, needed)| {
            Err((Obstacle::TooSmall { resource: name.clone(), needed, room: allocatable.get(name) }, None))
        })
    }

    fn access(&self, offer: usize) -> Verdict {
        let (scene, setting) = (self.fleet.scene, self.fleet.setting());
        let is_barred = |&&(group, _): &&(usize, u32)| !scene.access[group].offers.contains(offer);
        let Some(&(group, _)) = self.counts.iter().find(is_barred) else { return Ok(()) };
        let (market, own) = (&setting.market, &setting.groups[group]);
        let labels = market
            .labels(offer)
            .merged(&[(keys::REGISTERED, "true"), (keys::INITIALIZED, "true")].into_iter().collect());
        Err(match Obstacle::of_node(own, "", &labels, &market.pool(offer).template.spec.taints) {
            Some(obstacle) => (obstacle, Some(group)),
            None if diagnose::obstacle(own).is_some() => (Obstacle::Unplaceable, Some(group)),
            None if !market.available.contains(offer) => (Obstacle::Unavailable, None),
            None => (Obstacle::MinValues, Some(group)),
        })
    }

    fn seating(&mut self, offer: usize) -> Verdict<u64> {
        let profile = self.fleet.setting().topology.profile_of_offer[offer];
        if !self.seatings.contains_key(&profile) {
            let mark = self.fleet.mark();
            let verdict = self.seat(offer);
            self.fleet.roll_back(mark);
            self.seatings.insert(profile, verdict);
        }
        self.seatings[&profile].clone()
    }

    /// Places the pods on a new node in any order that the rules between pods allow, and sums their displeasure.
    fn seat(&mut self, offer: usize) -> Verdict<u64> {
        let node = self.fleet.open(offer);
        let (spot, mut left, mut displeasure) = (self.fleet.spot(node), self.counts.clone(), 0);
        while let Some(&(first, _)) = left.first() {
            let objection = |group| self.fleet.ledger.objection(group, spot, Strictness::Actual);
            let Some(next) = left.iter().position(|&(group, _)| objection(group).is_none()) else {
                let rule = objection(first).expect("every group that is left has an objection");
                return Err((Obstacle::of_rule(&self.fleet.setting().topology, rule), Some(first)));
            };
            displeasure += self.fleet.ledger.displeasure(left[next].0, spot);
            self.fleet.place(left[next].0, node, 1);
            left[next].1 -= 1;
            left.retain(|&(_, count)| count > 0);
        }
        Ok(displeasure)
    }

    fn quotas(&self, offer: usize) -> Verdict {
        let supply = &self.fleet.setting().supply;
        let overdrawn = supply.draws(offer).iter().find(|draw| draw.amount > self.fleet.quotas[draw.quota]);
        match overdrawn.and_then(|draw| supply.quotas.get_index(draw.quota)) {
            Some((Quota::Limit { resource, .. }, _)) => Err((Obstacle::Limit { resource: resource.clone() }, None)),
            Some((Quota::Reservation { id }, _)) => Err((Obstacle::Reservation { id: id.clone() }, None)),
            None => Ok(()),
        }
    }

    fn liking(&mut self, offer: usize, rival: usize) -> Verdict {
        let (scene, market) = (self.fleet.scene, &self.fleet.setting().market);
        let is_worse = |group| scene.rung_of(group, rival).is_some_and(|rung| scene.rung_of(group, offer) > Some(rung));
        if let Some(&(group, _)) = self.counts.iter().find(|&&(group, _)| is_worse(group)) {
            let has_preferences = !scene.setting.groups[group].shape.preferred_node_affinity.is_empty();
            let has_taints = !market.pool(offer).template.spec.taints.is_empty();
            return Err(if market.pool(offer).weight < market.pool(rival).weight {
                (Obstacle::LighterPool, None)
            } else if has_preferences || has_taints {
                (Obstacle::Preference, Some(group))
            } else {
                (Obstacle::Unbalances, None)
            });
        }
        let displeasure = self.seating(offer)?;
        if self.seating(rival).is_ok_and(|least| least < displeasure) {
            Err((Obstacle::Preference, None))
        } else {
            Ok(())
        }
    }
}
