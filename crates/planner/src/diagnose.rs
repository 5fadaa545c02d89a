//! Finds out why a group's pods have no place, by narrowing each pool's offers one test at a time.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use tenon_model::{Catalog, Name, NodeSelectorTerm, Operator, Requirement, keys};

use crate::fleet::Fleet;
use crate::groups::Group;
use crate::hosts::lets_in;
use crate::market::{self, Mask, intersection, selector_requirements};
use crate::setting::Setting;
use crate::supply::Quota;
use crate::topology::{Rule, Shunned, Spot, Strictness, Test};
use crate::{Cause, PoolCause, Reason, Source, axes};

/// What keeps the group off every node, whatever the pools offer.
pub fn obstacle(group: &Group) -> Option<Reason> {
    let volume = group.volumes.fault.clone().map(|(claim, fault)| Reason::Volume { claim, fault });
    (group.shape.has_resource_claims.then_some(Reason::ResourceClaims))
        .or(group.shape.has_scheduling_gates.then_some(Reason::SchedulingGates))
        .or(volume)
}

pub fn diagnose(fleet: &Fleet, catalog: &Catalog, group: usize) -> Reason {
    let setting = fleet.setting();
    if let Some(reason) = obstacle(&setting.groups[group]) {
        return reason;
    }
    let causes = by_pool(fleet, catalog, group, Some(Cause::Unbalances));
    if causes.is_empty() { Reason::NoPools } else { Reason::Pools(causes) }
}

/// The pools that could not buy a node for one more pod of the group.
pub fn refusing_pools(fleet: &Fleet, catalog: &Catalog, group: usize) -> Vec<PoolCause> {
    by_pool(fleet, catalog, group, None)
}

/// The closest pool first. `otherwise` is the cause for a pool that passes every test.
fn by_pool(fleet: &Fleet, catalog: &Catalog, group: usize, otherwise: Option<Cause>) -> Vec<PoolCause> {
    let setting = fleet.setting();
    let mut causes: Vec<(usize, PoolCause)> = (setting.market.pools.iter().enumerate().rev())
        .filter_map(|(pool, own)| {
            let mut funnel =
                Funnel { fleet, setting, group, pool, offers: setting.market.by_pool[pool].clone(), stage: 0 };
            let cause = funnel.run(catalog).err().or(otherwise.clone())?;
            Some((funnel.stage, PoolCause { pool: own.meta.name.clone(), cause }))
        })
        .collect();
    causes.sort_by_key(|&(stage, _)| Reverse(stage));
    causes.into_iter().map(|(_, cause)| cause).collect()
}

type Verdict = Result<(), Cause>;

struct Funnel<'f, 'a> {
    fleet: &'f Fleet<'a>,
    setting: &'a Setting,
    group: usize,
    pool: usize,
    /// Those that have passed every test so far.
    offers: Mask,
    stage: usize,
}

impl Funnel<'_, '_> {
    fn run(&mut self, catalog: &Catalog) -> Verdict {
        self.pool_itself(catalog)?;
        let tests =
            [Self::taints, Self::labels, Self::size, Self::availability, Self::min_values, Self::rules, Self::quotas];
        tests.into_iter().try_for_each(|test| {
            self.stage += 1;
            test(self)
        })
    }

    /// Keeps the offers that pass, unless that would leave none.
    fn keep(&mut self, passes: impl Fn(usize) -> bool) -> bool {
        let mut kept = self.setting.market.nothing();
        kept.extend(self.offers.ones().filter(|&offer| passes(offer)));
        let any = !kept.is_clear();
        if any {
            self.offers = kept;
        }
        any
    }

    fn is_narrowed(&self) -> bool {
        self.offers != self.setting.market.by_pool[self.pool]
    }

    fn first(&self) -> usize {
        self.offers.minimum().expect("a test that leaves no offer ends the search")
    }

    fn values(&self, key: &Name) -> Vec<Name> {
        let column = self.setting.market.column(key);
        self.offers.ones().filter_map(|offer| column.get(offer).cloned()).collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn pool_itself(&self, catalog: &Catalog) -> Verdict {
        let pool = &self.setting.market.pools[self.pool];
        if let Some(replicas) = pool.replicas {
            return Err(Cause::Static { replicas });
        }
        if !self.offers.is_clear() {
            return Ok(());
        }
        let demands = market::machine_requirements(pool, catalog);
        let leaves_none =
            |count: usize| {
                catalog.of_class(&pool.template.spec.class.name).types().iter().all(|listed| {
                    market::allowed_offerings(listed, &demands[..count], &pool.template.labels).is_empty()
                })
            };
        let culprit = (0..=demands.len()).find(|&count| leaves_none(count)).and_then(|count| count.checked_sub(1));
        Err(Cause::NoOfferings { requirement: culprit.map(|index| demands[index].clone()) })
    }

    fn taints(&mut self) -> Verdict {
        let tolerations = &self.setting.groups[self.group].shape.tolerations;
        let mut taints = self.setting.market.pools[self.pool].template.spec.taints.iter();
        taints.find(|taint| !lets_in(tolerations, taint)).map_or(Ok(()), |taint| Err(Cause::Taint(taint.clone())))
    }

    fn labels(&mut self) -> Verdict {
        let Group { shape, volumes, .. } = &self.setting.groups[self.group];
        selector_requirements(&shape.node_selector).try_for_each(|own| self.require(&own, Source::Selector))?;
        self.require_any(&shape.node_affinity, Source::Affinity)?;
        volumes.places.iter().try_for_each(|terms| self.require_any(terms, Source::Volume))
    }

    fn require(&mut self, requirement: &Requirement, source: Source) -> Verdict {
        let matching = self.setting.market.matching(requirement);
        if self.keep(|offer| matching.contains(offer)) {
            return Ok(());
        }
        if *requirement.key == *keys::HOSTNAME {
            return Err(Cause::NamesNode { source });
        }
        let pool_allows = !matching.is_disjoint(&self.setting.market.by_pool[self.pool]);
        if !pool_allows {
            self.offers = self.setting.market.by_pool[self.pool].clone();
        }
        Err(Cause::Label {
            requirement: requirement.clone(),
            source,
            offered: self.values(&requirement.key),
            narrowed: pool_allows,
        })
    }

    /// Blames the term with the fewest requirements that fail.
    fn require_any(&mut self, terms: &[NodeSelectorTerm], source: Source) -> Verdict {
        let market = &self.setting.market;
        let matching = market.matching_any(terms);
        if self.keep(|offer| matching.contains(offer)) {
            return Ok(());
        }
        let failures = |term: &&NodeSelectorTerm| {
            term.fields.len()
                + term.expressions.iter().filter(|own| market.matching(own).is_disjoint(&self.offers)).count()
        };
        let closest = terms.iter().min_by_key(failures).into_iter();
        closest.flat_map(|term| &term.expressions).try_for_each(|requirement| self.require(requirement, source))?;
        Err(Cause::NamesNode { source })
    }

    fn size(&mut self) -> Verdict {
        let Setting { market, supply, axes, .. } = self.setting;
        let narrowed = self.is_narrowed();
        if !self.keep(|offer| supply.viable.contains(offer)) {
            return Err(Cause::DaemonsTooLarge { requests: supply.crew(self.first()).requests.clone() });
        }
        let size = self.fleet.size(self.group, None);
        let mut order: Vec<usize> = (0..size.len()).filter(|&axis| size[axis] > 0).collect();
        // A resource that no type has enough of explains more than one that only rules out a combination.
        order.sort_by_key(|&axis| self.offers.ones().any(|offer| supply.room(offer)[axis] >= size[axis]));
        let mut beside = Vec::new();
        for axis in order {
            let (needed, before) = (size[axis], self.offers.count_ones(..));
            let resource = axes.resources.get(axis).cloned();
            if self.keep(|offer| supply.room(offer)[axis] >= needed) {
                beside.extend(
                    resource.filter(|_| self.offers.count_ones(..) < before).map(|resource| (resource, needed)),
                );
                continue;
            }
            let largest = self.offers.ones().max_by_key(|&offer| supply.room(offer)[axis]).unwrap_or(self.first());
            let room = supply.room(largest)[axis];
            return Err(match resource {
                Some(resource) => {
                    let capacity = market.machine(largest).instance_type.capacity.get(&resource);
                    Cause::Size { resource, needed, capacity, room, beside, narrowed }
                }
                None => Cause::Attachments {
                    driver: axes.drivers[axis - axes.resources.len()].clone(),
                    needed,
                    limit: room,
                },
            });
        }
        Ok(())
    }

    fn availability(&mut self) -> Verdict {
        let market = &self.setting.market;
        if self.keep(|offer| market.available.contains(offer)) {
            return Ok(());
        }
        Err(Cause::Unavailable { instance_types: self.values(&keys::INSTANCE_TYPE.into()) })
    }

    fn min_values(&mut self) -> Verdict {
        let Setting { market, supply, diversity, options, topology, .. } = self.setting;
        let size = self.fleet.size(self.group, None);
        let shortfall = |mask: &Mask| {
            diversity.shortfall(market, supply, self.pool, mask, &size).filter(|_| !options.relax_min_values)
        };
        let by_profile: Vec<_> =
            self.fleet.scene.profile_masks.iter().map(|mask| shortfall(&intersection(mask, &self.offers))).collect();
        if self.keep(|offer| by_profile[topology.profile_of_offer[offer]].is_none()) {
            return Ok(());
        }
        let closest = by_profile.into_iter().flatten().max_by_key(|shortfall| shortfall.found);
        closest.map_or(Ok(()), |own| Err(Cause::MinValues { key: own.key, wanted: own.wanted, found: own.found }))
    }

    fn rules(&mut self) -> Verdict {
        let topology = &self.setting.topology;
        let objection =
            |profile| self.fleet.ledger.objection(self.group, Spot { profile, node: None }, Strictness::Actual);
        let objections: Vec<Option<&Rule>> = (0..topology.profiles.len()).map(objection).collect();
        let of_offer = |offer: usize| objections[topology.profile_of_offer[offer]];
        // Rule by rule, so that the last one is blamed only for the offers that the others allow.
        for rule in &topology.ties[self.group].rules {
            if !self.keep(|offer| of_offer(offer).is_none_or(|own| !std::ptr::eq(own, rule))) {
                return Err(self.blame(rule));
            }
        }
        Ok(())
    }

    fn blame(&self, rule: &Rule) -> Cause {
        let topology = &self.setting.topology;
        let key = topology.scope_of(rule.counter).key.map(|key| &topology.keys[key]);
        let name: Name = key.map_or_else(|| keys::HOSTNAME.into(), |key| key.name.clone());
        let domains = self.values(&name);
        let populated = self.fleet.ledger.populated(rule.counter);
        let mut counts: Vec<(Name, u32)> =
            populated.filter_map(|(domain, count)| Some((key?.domains[domain].clone(), count))).collect();
        counts.sort();
        let crew = self.setting.supply.crew(self.first()).daemons.iter().map(|&daemon| &self.setting.daemons[daemon]);
        let daemon_set = crew
            .filter(|daemon| topology.counters[rule.counter].groups.contains(&daemon.group))
            .map(|daemon| Name::from(daemon.set.meta.key().to_string()))
            .next();
        let missing = |source| {
            let requirement = Requirement::new::<Name>(name.clone(), Operator::Exists, []);
            Cause::Label { requirement, source, offered: Vec::new(), narrowed: self.is_narrowed() }
        };
        match (&rule.test, daemon_set) {
            (Test::Avoid(Shunned::Port(port)), Some(daemon_set)) => {
                Cause::DaemonPort { port: port.clone(), daemon_set }
            }
            (Test::Avoid(_), Some(daemon_set)) => Cause::DaemonAntiAffinity { daemon_set },
            (Test::Avoid(shunned), None) => {
                Cause::AntiAffinity { key: name, domains, own: matches!(shunned, Shunned::Selected) }
            }
            (Test::Join, _) if domains.is_empty() => missing(Source::PodAffinity),
            (Test::Join, _)
                if key.is_none() && self.fleet.ledger.populated(rule.counter).any(|(_, count)| count > 0) =>
            {
                Cause::NoRoomBeside
            }
            (Test::Join, _) => {
                let matches = counts.into_iter().filter(|&(_, count)| count > 0).map(|(domain, _)| domain).collect();
                Cause::Affinity { key: name, matches, domains }
            }
            (Test::Spread { .. }, _) if domains.is_empty() => missing(Source::Spread),
            (&Test::Spread { max_skew, min_domains, .. }, _) => {
                Cause::Spread { key: name, max_skew, min_domains, counts, domains }
            }
        }
    }

    /// Blames the quota that the closest offer overdraws most.
    fn quotas(&mut self) -> Verdict {
        let (fleet, supply) = (self.fleet, &self.setting.supply);
        let size = fleet.size(self.group, None);
        if self.keep(|offer| axes::fits(&size, supply.room(offer)) && fleet.can_afford(offer, None)) {
            return Ok(());
        }
        let overdraft = |offer: usize| {
            let overdrawn = supply.draws(offer).iter().filter(|draw| draw.amount > fleet.quotas[draw.quota]);
            let share = |amount: i64, quota: usize| {
                i128::from(amount - fleet.quotas[quota]) * 1_000_000 / i128::from(supply.quotas[quota].max(1))
            };
            overdrawn.map(|draw| (share(draw.amount, draw.quota), draw.quota, draw.amount)).max()
        };
        let Some((_, quota, needed)) = self.offers.ones().filter_map(overdraft).min() else { return Ok(()) };
        let (kind, &limit) = supply.quotas.get_index(quota).expect("draws name quotas that exist");
        Err(match kind {
            Quota::Limit { resource, .. } => {
                Cause::Limit { resource: resource.clone(), limit, used: limit - fleet.quotas[quota], needed }
            }
            Quota::Reservation { id } => Cause::Reservation { id: id.clone(), capacity: limit },
        })
    }
}
