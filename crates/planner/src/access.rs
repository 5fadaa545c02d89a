//! Where each group may go, and in what order it would like to.

use std::cell::{OnceCell, RefCell};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use fixedbitset::FixedBitSet;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use tenon_model::{Labels, NodeSelectorTerm, Toleration};

use crate::axes;
use crate::groups::Group;
use crate::hosts::lets_in;
use crate::market::{Mask, intersection};
use crate::pack::{HostRules, Item, unrivalled};
use crate::setting::Setting;
use crate::topology::{Scope, Test};

/// Lower is better: first the pools without a PreferNoSchedule taint that the pod minds, then the heavier ones.
pub type Tier = (bool, Reverse<i32>);

/// Offers that a group likes equally well.
pub struct Rung {
    pub tier: Tier,
    /// How many other rungs the group itself prefers, whatever it costs other pods.
    pub rank: usize,
    pub mask: Rc<Mask>,
}

/// Offers that look the same to the rules that bear on a group: those of one zone, say.
pub struct Cell {
    /// Never empty.
    pub profiles: Vec<usize>,
    pub mask: Rc<Mask>,
}

#[derive(Default)]
pub struct Access {
    pub hosts: Rc<FixedBitSet>,
    /// The offers that its selectors, tolerations and volumes allow, whatever their size.
    pub offers: Rc<Mask>,
    /// The same offers, best first. Each rung has one that is large enough.
    pub ladder: Vec<Rung>,
    pub cells: Rc<[Cell]>,
    pub host_rules: HostRules,
    /// The pools whose `minValues` even one of its pods falls short of.
    pub undiverse_pools: Vec<usize>,
}

/// Shares equal masks, so that their addresses tell them apart.
#[derive(Default)]
pub struct Masks {
    all: RefCell<FxHashSet<Rc<Mask>>>,
    intersections: RefCell<FxHashMap<[*const Mask; 2], Rc<Mask>>>,
}

impl Masks {
    fn share(&self, mask: Mask) -> Rc<Mask> {
        let known = self.all.borrow().get(&mask).cloned();
        known.unwrap_or_else(|| {
            let mask = Rc::new(mask);
            self.all.borrow_mut().insert(mask.clone());
            mask
        })
    }

    /// Both must have come from here.
    pub fn both(&self, a: &Rc<Mask>, b: &Rc<Mask>) -> Rc<Mask> {
        let mut known = self.intersections.borrow_mut();
        known.entry([Rc::as_ptr(a), Rc::as_ptr(b)]).or_insert_with(|| self.share(intersection(a, b))).clone()
    }
}

/// A [`Setting`], and each group's access to it.
pub struct Scene {
    pub setting: Setting,
    pub access: Vec<Access>,
    pub masks: Masks,
    /// The offers of each profile.
    pub profile_masks: Vec<Mask>,
    worthwhile: OnceCell<Vec<usize>>,
}

/// What follows from a pod's selectors, tolerations and volumes alone.
struct Reach {
    hosts: Rc<FixedBitSet>,
    offers: Rc<Mask>,
    tiers: Vec<(Tier, Rc<Mask>)>,
}

type ReachKey<'a> = (&'a Labels, &'a [NodeSelectorTerm], &'a [Toleration], &'a BTreeSet<Vec<NodeSelectorTerm>>);

impl Scene {
    pub fn new(setting: Setting) -> Self {
        let mut profile_masks = vec![setting.market.nothing(); setting.topology.profiles.len()];
        for (offer, &profile) in setting.topology.profile_of_offer.iter().enumerate() {
            profile_masks[profile].insert(offer);
        }
        let mut scene =
            Self { setting, access: Vec::new(), masks: Masks::default(), profile_masks, worthwhile: OnceCell::new() };
        scene.access = scene.survey();
        scene.find_reachable_domains();
        scene.avoid_hazards();
        scene
    }

    /// The cheapest offer in the mask that holds one pod of the group.
    pub fn cheapest_for(&self, group: usize, mask: &Mask) -> Option<usize> {
        let mut size = std::borrow::Cow::from(&self.setting.sizes[group]);
        self.setting.shared_volumes[group].iter().for_each(|&(_, axis)| size.to_mut()[axis] += 1);
        mask.ones().find(|&offer| axes::fits(&size, self.setting.supply.room(offer)))
    }

    pub fn is_placeable(&self, group: usize) -> bool {
        !self.access[group].cells.is_empty()
    }

    pub fn cell_of(&self, group: usize, profile: usize) -> usize {
        self.access[group]
            .cells
            .iter()
            .position(|cell| cell.profiles.contains(&profile))
            .expect("cells cover all profiles")
    }

    /// The available offers that no cheaper one can stand in for, whatever pods are packed. Cheapest first.
    pub fn worthwhile_offers(&self) -> &[usize] {
        self.worthwhile.get_or_init(|| {
            let Setting { market, supply, diversity, axes, .. } = &self.setting;
            let items: Vec<Item> = market.available.ones().map(|offer| diversity.item(market, supply, offer)).collect();
            let of_group = self.access.iter().flat_map(|access| {
                access.ladder.iter().map(|rung| &rung.mask).chain(access.cells.iter().map(|cell| &cell.mask))
            });
            let masks: IndexMap<_, _, FxBuildHasher> = of_group.map(|mask| (Rc::as_ptr(mask), mask)).collect();
            let masks: Vec<&Mask> = masks.into_values().map(|mask| &**mask).collect();
            unrivalled(&items, &masks, &vec![i64::MAX; axes.len()]).iter().map(|item| item.offer).collect()
        })
    }

    /// The index of the group's best rung that has the offer.
    pub fn rung_of(&self, group: usize, offer: usize) -> Option<usize> {
        self.access[group].ladder.iter().position(|rung| rung.mask.contains(offer))
    }

    fn survey(&self) -> Vec<Access> {
        let (mut reaches, mut cells): (FxHashMap<ReachKey, Reach>, FxHashMap<_, Rc<[Cell]>>) = Default::default();
        let topology = &self.setting.topology;
        let access = self.setting.groups.iter().enumerate().map(|(index, group)| {
            if group.pods.is_empty() || crate::diagnose::obstacle(group).is_some() {
                return Access::default();
            }
            let shape = &group.shape;
            let key = (&shape.node_selector, &shape.node_affinity[..], &shape.tolerations[..], &group.volumes.places);
            let reach = reaches.entry(key).or_insert_with(|| self.reach(group));
            let scopes: BTreeSet<Scope> =
                topology.counters_of(index).map(|counter| topology.scope_of(counter)).collect();
            let undiverse_pools = self.undiverse_pools(index, &reach.offers);
            let allowed = self.without_pools(
                &reach.offers,
                if self.setting.options.relax_min_values { &[] } else { &undiverse_pools },
            );
            Access {
                hosts: reach.hosts.clone(),
                ladder: self.ladder(index, &reach.tiers, &allowed),
                offers: allowed,
                cells: cells.entry(scopes).or_insert_with_key(|scopes| self.cells(scopes)).clone(),
                host_rules: self.host_rules(index),
                undiverse_pools,
            }
        });
        access.collect()
    }

    fn reach(&self, group: &Group) -> Reach {
        let Setting { market, supply, hosts, options, .. } = &self.setting;
        let Group { shape, volumes, .. } = group;
        let mut offers = market.selected(&shape.node_selector, &shape.node_affinity);
        offers.intersect_with(&market.with_taints(|taint| lets_in(&shape.tolerations, taint)));
        offers.intersect_with(&market.available);
        offers.intersect_with(&supply.viable);
        volumes.places.iter().for_each(|terms| offers.intersect_with(&market.matching_any(terms)));

        let mut tiers: BTreeMap<Tier, Mask> = BTreeMap::new();
        for (pool, own) in market.pools.iter().zip(&market.by_pool) {
            let minds =
                !options.ignore_preferences && !pool.template.spec.taints.iter().all(|taint| shape.tolerates(taint));
            tiers.entry((minds, Reverse(pool.weight))).or_insert_with(|| market.nothing()).union_with(own);
        }
        let mut usable = FixedBitSet::with_capacity(hosts.len());
        usable.extend((0..hosts.len()).filter(|&host| {
            let host = &hosts[host];
            !host.is_deleting
                && host.is_tolerated(&shape.tolerations)
                && host.is_selected(shape)
                && volumes.places.iter().all(|terms| host.matches_any(terms))
        }));
        let tiers = tiers.into_iter().map(|(tier, mask)| (tier, self.masks.share(mask))).collect();
        Reach { hosts: Rc::new(usable), offers: self.masks.share(offers), tiers }
    }

    fn undiverse_pools(&self, group: usize, offers: &Mask) -> Vec<usize> {
        let Setting { market, supply, diversity, sizes, .. } = &self.setting;
        (0..market.pools.len())
            .filter(|&pool| diversity.shortfall(market, supply, pool, offers, &sizes[group]).is_some())
            .collect()
    }

    fn without_pools(&self, offers: &Rc<Mask>, pools: &[usize]) -> Rc<Mask> {
        pools.iter().fold(offers.clone(), |offers, &pool| {
            let mut rest = (*offers).clone();
            rest.difference_with(&self.setting.market.by_pool[pool]);
            self.masks.share(rest)
        })
    }

    /// Within each tier, first the offers that meet all the preferred terms that can be met, heaviest first.
    fn ladder(&self, group: usize, tiers: &[(Tier, Rc<Mask>)], offers: &Rc<Mask>) -> Vec<Rung> {
        let Setting { market, groups, options, .. } = &self.setting;
        let mut preferred: Vec<_> =
            groups[group].shape.preferred_node_affinity.iter().filter(|_| !options.ignore_preferences).collect();
        preferred.sort_by_key(|weighted| Reverse(weighted.weight));
        let preferred: Vec<Rc<Mask>> =
            preferred.iter().map(|weighted| self.masks.share(market.matching_term(&weighted.term))).collect();
        let mut ladder = Vec::new();
        for (tier, mask) in tiers {
            let mut narrowing: Vec<Rc<Mask>> = Vec::new();
            for wish in [mask].into_iter().chain(&preferred) {
                let narrower = self.masks.both(narrowing.last().unwrap_or(offers), wish);
                if self.cheapest_for(group, &narrower).is_some() {
                    narrowing.push(narrower);
                } else if narrowing.is_empty() {
                    break;
                }
            }
            narrowing.dedup();
            for mask in narrowing.into_iter().rev() {
                ladder.push(Rung { tier: *tier, rank: ladder.len(), mask });
            }
        }
        ladder
    }

    fn cells(&self, scopes: &BTreeSet<Scope>) -> Rc<[Cell]> {
        let mut cells: IndexMap<_, (Vec<usize>, Mask), FxBuildHasher> = IndexMap::default();
        for (index, (profile, offers)) in self.setting.topology.profiles.iter().zip(&self.profile_masks).enumerate() {
            let domains: Vec<Option<u32>> = scopes.iter().map(|&scope| profile.domain(scope)).collect();
            let daemons = (!scopes.is_empty()).then_some(&profile.daemons);
            let (profiles, mask) =
                cells.entry((domains, daemons)).or_insert_with(|| (Vec::new(), self.setting.market.nothing()));
            profiles.push(index);
            mask.union_with(offers);
        }
        cells.into_values().map(|(profiles, mask)| Cell { profiles, mask: self.masks.share(mask) }).collect()
    }

    /// On a new node preferences count like requirements; whatever that leaves out is placed one pod at a time.
    fn host_rules(&self, group: usize) -> HostRules {
        let topology = &self.setting.topology;
        let caps = topology.node_rules(group).filter_map(|rule| match rule.test {
            Test::Avoid(_) => Some((rule.counter, u32::from(rule.counts_self))),
            Test::Spread { max_skew, .. } => Some((rule.counter, max_skew)),
            Test::Join => None,
        });
        let adds = topology.ties[group].counted_by.iter().copied().filter(|&counter| topology.is_per_node(counter));
        HostRules { adds: adds.collect(), caps: caps.collect() }
    }

    fn find_reachable_domains(&mut self) {
        for group in 0..self.access.len() {
            if !self.setting.topology.ties[group].rules.iter().any(|rule| matches!(rule.test, Test::Spread { .. })) {
                continue;
            }
            let access = &self.access[group];
            let open = |cell: &&Cell| self.cheapest_for(group, &self.masks.both(&access.offers, &cell.mask)).is_some();
            let profiles: Vec<usize> = access.cells.iter().filter(open).map(|cell| cell.profiles[0]).collect();
            self.setting.topology.set_reachable(group, &profiles);
        }
    }

    /// A node in a domain that some spread pods can never enter holds their minimum at zero and strands them.
    /// Other pods therefore try every other offer first.
    fn avoid_hazards(&mut self) {
        let Setting { topology, groups, market, .. } = &self.setting;
        let mut strandable: FxHashSet<(Scope, &[u32])> = FxHashSet::default();
        for (ties, group) in topology.ties.iter().zip(groups) {
            for rule in ties.rules.iter().filter(|rule| rule.is_required() && !topology.is_per_node(rule.counter)) {
                if let Test::Spread { max_skew, reachable, .. } = &rule.test
                    && !reachable.is_empty()
                    && (group.pods.len() > *max_skew as usize * reachable.len()
                        || topology.counters[rule.counter].groups.len() > 1)
                {
                    strandable.insert((topology.scope_of(rule.counter), reachable));
                }
            }
        }
        let mut safe = market.everything();
        for (scope, reachable) in strandable {
            let present: FxHashSet<u32> = topology
                .profile_of_host
                .iter()
                .filter_map(|&profile| topology.profiles[profile].domain(scope))
                .collect();
            for (profile, mask) in topology.profiles.iter().zip(&self.profile_masks) {
                if profile
                    .domain(scope)
                    .is_some_and(|domain| !reachable.contains(&domain) && !present.contains(&domain))
                {
                    safe.difference_with(mask);
                }
            }
        }
        if safe.is_full() {
            return;
        }
        let safe = self.masks.share(safe);
        for group in 0..self.access.len() {
            let narrow = |rung: &Rung| Rung { mask: self.masks.both(&rung.mask, &safe), ..*rung };
            let ladder = self.access[group].ladder.iter().map(narrow);
            let mut ladder: Vec<Rung> = ladder.filter(|rung| self.cheapest_for(group, &rung.mask).is_some()).collect();
            let rest = std::mem::take(&mut self.access[group].ladder).into_iter();
            let rest: Vec<Rung> = rest.filter(|rung| !ladder.iter().any(|kept| kept.mask == rung.mask)).collect();
            ladder.extend(rest);
            self.access[group].ladder = ladder;
        }
    }
}
