//! A new node's NodeClaim requirements: its planned offering, and the dearer ones that could stand in for it.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use tenon_model::{CapacityType, Name, NodePool, Operator, Requirement, keys};

use crate::axes;
use crate::fleet::Fleet;
use crate::market::Mask;
use crate::supply::Draw;

/// The most that a NodeClaim lists.
const MOST_TYPES: usize = 600;

/// The values that a claim allows for each label of an offering.
type Places = BTreeMap<Name, BTreeSet<Name>>;

pub struct Claims<'f, 'a> {
    fleet: &'f Fleet<'a>,
    /// What each new node may draw from each quota beyond its plan, so that all can fall back at once.
    slack: Vec<i64>,
    price_ratio: Option<f64>,
    most_types: usize,
}

impl<'f, 'a> Claims<'f, 'a> {
    /// For nodes that replace others to save money, a fallback must have the planned capacity type and cost less than
    /// `price_ratio` times the planned price. A claim lists `most_types`, unless `minValues` take more.
    pub fn new(fleet: &'f Fleet<'a>, price_ratio: Option<f64>, most_types: Option<usize>) -> Self {
        let mut nodes = vec![0; fleet.quotas.len()];
        fleet
            .bought(0)
            .flat_map(|(_, offer)| fleet.setting().supply.draws(offer))
            .for_each(|draw| nodes[draw.quota] += 1);
        let slack = fleet.quotas.iter().zip(nodes).map(|(left, nodes)| left / i64::max(nodes, 1)).collect();
        Self { fleet, slack, price_ratio, most_types: most_types.unwrap_or(MOST_TYPES) }
    }

    /// The requirements, and whether they fall short of the pool's `minValues`.
    pub fn requirements(&self, node: usize, offer: usize) -> (Vec<Requirement>, bool) {
        let setting = self.fleet.setting();
        let (market, planned) = (&setting.market, setting.market.machine(offer));
        let holding = self.holding(node, offer);
        let within =
            |slack: &[i64]| market.mask(|other| holding.contains(other) && self.may_replace(other, offer, slack));
        let fallbacks = within(&self.slack);
        let places = self.places(offer, &fallbacks);

        let mut machines = self.machines(offer, &places, &fallbacks);
        machines.truncate(self.most_types);
        if setting.diversity.shortfall_of(planned.pool, || machines.iter().copied()).is_some() {
            // For minValues a node may count on more than its share of a limit, but never on more than is left.
            let all = [machines.clone(), self.machines(offer, &places, &within(&self.fleet.quotas))].concat();
            let mut needed = setting.diversity.enough(planned.pool, &all);
            needed.retain(|machine| !machines.contains(machine));
            machines.truncate(MOST_TYPES.saturating_sub(needed.len()).max(1));
            machines.extend(needed);
        }
        let is_relaxed = setting.diversity.shortfall_of(planned.pool, || machines.iter().copied()).is_some();

        let mut decided = places;
        let names = machines.iter().map(|&machine| market.machines[machine].instance_type.name.clone());
        decided.insert(keys::INSTANCE_TYPE.into(), names.collect());
        for (key, value) in market.variants[planned.variant].iter() {
            decided.entry(key.clone()).or_insert_with(|| BTreeSet::from([value.clone()]));
        }
        (combine(market.pool(offer), decided, is_relaxed), is_relaxed)
    }

    /// The offers with the same pool labels that hold the node's pods, and look the same to the rules on them.
    fn holding(&self, node: usize, offer: usize) -> Mask {
        let (scene, setting) = (self.fleet.scene, self.fleet.setting());
        let market = &setting.market;
        let mut mask = market.by_pool[market.machine(offer).pool].clone();
        for &(group, _) in &self.fleet.nodes[node].pods {
            let access = &scene.access[group];
            let rung = scene.rung_of(group, offer).map(|rung| &access.ladder[rung].mask);
            let cell = access.cells.iter().map(|cell| &cell.mask).find(|mask| mask.contains(offer));
            rung.into_iter().chain(cell).for_each(|own| mask.intersect_with(own));
        }
        let load = self.fleet.load(node, offer);
        let profile = &setting.topology.profile_of_offer;
        market.mask(|other| {
            mask.contains(other)
                && market.machine(other).variant == market.machine(offer).variant
                && axes::fits(&load, setting.supply.room(other))
                && (profile[other] == profile[offer] || !self.fleet.would_unbalance(profile[other]))
        })
    }

    /// A cloud launches the cheapest offering of the first capacity type that it can, which must be the planned one.
    fn may_replace(&self, other: usize, offer: usize, slack: &[i64]) -> bool {
        let setting = self.fleet.setting();
        let (own, planned) = (setting.market.offering(other), setting.market.offering(offer));
        let planned_draw =
            |quota| setting.supply.draws(offer).iter().find(|draw| draw.quota == quota).map(|draw| draw.amount);
        let is_within = |draw: &Draw| {
            planned_draw(draw.quota).is_some_and(|planned| draw.amount <= planned + slack[draw.quota].max(0))
        };
        own.price >= planned.price
            && own.capacity_type >= planned.capacity_type
            && (own.capacity_type == CapacityType::Reserved) == (planned.capacity_type == CapacityType::Reserved)
            && self.price_ratio.is_none_or(|ratio| {
                other == offer
                    || (own.capacity_type == planned.capacity_type
                        && own.price.dollars() < planned.price.dollars() * ratio)
            })
            && setting.supply.draws(other).iter().all(is_within)
    }

    /// The zones and capacity types in which the planned machine is a fallback, as far as they can be listed apart.
    fn places(&self, offer: usize, fallbacks: &Mask) -> Places {
        let market = &self.fleet.setting().market;
        let siblings: Vec<usize> = market
            .available
            .ones()
            .filter(|&other| market.offers[other].machine == market.offers[offer].machine)
            .collect();
        let own = market.offering(offer).labels.iter();
        let mut places: Places = own.map(|(key, value)| (key.clone(), BTreeSet::from([value.clone()]))).collect();
        for &sibling in siblings.iter().filter(|&&sibling| fallbacks.contains(sibling)) {
            let mut wider = places.clone();
            for (key, values) in &mut wider {
                values.extend(market.offering(sibling).labels.get_name(key).cloned());
            }
            if siblings.iter().all(|&other| fallbacks.contains(other) || !self.is_in(other, &wider)) {
                places = wider;
            }
        }
        places
    }

    fn is_in(&self, offer: usize, places: &Places) -> bool {
        let labels = &self.fleet.setting().market.offering(offer).labels;
        places.iter().all(|(key, values)| labels.get_name(key).is_some_and(|value| values.contains(value)))
    }

    /// The machines whose offers in `places` are all `allowed`: the planned one, and then the cheapest first.
    fn machines(&self, offer: usize, places: &Places, allowed: &Mask) -> Vec<usize> {
        let market = &self.fleet.setting().market;
        let mut inside = market.available.clone();
        for (key, values) in places {
            inside.intersect_with(&market.matching(&Requirement::new(
                key.clone(),
                Operator::In,
                values.iter().cloned(),
            )));
        }
        let mut verdicts: IndexMap<usize, bool, FxBuildHasher> =
            IndexMap::from_iter([(market.offers[offer].machine, true)]);
        for other in inside.ones().filter(|&other| market.offers[other].machine != market.offers[offer].machine) {
            *verdicts.entry(market.offers[other].machine).or_insert(true) &= allowed.contains(other);
        }
        verdicts.into_iter().filter(|&(_, verdict)| verdict).map(|(machine, _)| machine).collect()
    }
}

/// The `decided` values, and the pool's requirements on other keys.
fn combine(pool: &NodePool, decided: Places, is_relaxed: bool) -> Vec<Requirement> {
    let of_pool = || pool.template.spec.requirements.iter();
    let mut requirements: Vec<Requirement> = of_pool()
        .filter(|own| !decided.contains_key(keys::canonical(&own.key)))
        .map(|own| inclusive(own, is_relaxed))
        .collect();
    for (key, values) in decided {
        let wanted = of_pool().filter(|own| *keys::canonical(&own.key) == *key).filter_map(|own| own.min_values).max();
        let min_values = wanted.map(|wanted| wanted.min(values.len() as u32));
        requirements.push(Requirement { min_values, ..Requirement::new(key, Operator::In, values) });
    }
    requirements.sort();
    requirements
}

/// As Karpenter writes it on a claim: under its stable key, and with bounds that include their ends.
fn inclusive(requirement: &Requirement, is_relaxed: bool) -> Requirement {
    let key = keys::canonical(&requirement.key);
    let rewritten = match (requirement.operator, requirement.bound()) {
        (Operator::Gt, Some(bound)) => Requirement::new(key, Operator::Gte, [bound.saturating_add(1).to_string()]),
        (Operator::Lt, Some(bound)) if bound > 0 => Requirement::new(key, Operator::Lte, [(bound - 1).to_string()]),
        (operator, _) => Requirement::new(key, operator, requirement.values.iter().cloned()),
    };
    Requirement { min_values: requirement.min_values.filter(|_| !is_relaxed), ..rewritten }
}
