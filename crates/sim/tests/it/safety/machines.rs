//! The promises about launches.

use std::collections::BTreeMap;
use std::ops::Range;

use tenon_control::cloud::Instance;
use tenon_model::*;

use super::judge::{Promise, Verdict, breach};
use super::past::Past;

#[derive(Default)]
pub struct Machines {
    /// By the name of the claim.
    launched: BTreeMap<Name, Instance>,
    /// When each claim was first picked for disruption.
    picked: BTreeMap<Name, Timestamp>,
    /// The spells in which each node was not Ready, by UID. One that has not ended ends at `Timestamp::MAX`.
    outages: BTreeMap<Name, Vec<Range<Timestamp>>>,
}

impl Machines {
    pub fn observe(&mut self, now: Timestamp, node: &Node) {
        let is_out = node.conditions.get("Ready").is_some_and(|ready| ready.status != ConditionStatus::True);
        let outages = self.outages.entry(node.meta.uid.clone()).or_default();
        match outages.last_mut().filter(|outage| outage.end == Timestamp::MAX) {
            Some(outage) if !is_out => outage.end = now,
            None if is_out => outages.push(now..Timestamp::MAX),
            _ => {}
        }
    }

    pub fn pick(&mut self, now: Timestamp, claim: &NodeClaim) {
        self.picked.entry(claim.meta.name.clone()).or_insert(now);
    }

    pub fn outages(&self, node: &Node) -> &[Range<Timestamp>] {
        self.outages.get(&node.meta.uid).map_or(&[], Vec::as_slice)
    }

    pub fn check_launch(&mut self, past: &Past, claim: &NodeClaim, instance: &Instance) -> Verdict {
        let name = &claim.meta.name;
        if let Some(earlier) = self.launched.insert(name.clone(), instance.clone()) {
            let how = format!("{name} got {} after {}", instance.provider_id, earlier.provider_id);
            return if earlier.provider_id == instance.provider_id {
                Ok(())
            } else {
                breach(Promise::OneInstancePerClaim, how)
            };
        }
        past.pool_of(claim).map_or(Ok(()), |pool| self.check_limits(past, &pool.last))
    }

    /// Whether the controllers may believe that the claim has never had a pod, in a pool that is over a limit.
    pub fn is_surplus(&self, past: &Past, claim: &NodeClaim, pool: &NodePool) -> bool {
        let members = past.claims_in(pool).filter(|own| own.ever(|own| !own.meta.is_deleting()));
        let machines: Vec<&Instance> = members.filter_map(|own| self.launched.get(&own.last.meta.name)).collect();
        claim.status.last_pod_event.is_none() && check_machines(pool, &machines).is_err()
    }

    /// A node's share of a limit may be spent again once it is picked, even if it then stays after all.
    pub fn check_limits(&self, past: &Past, pool: &NodePool) -> Verdict {
        let is_leaving = |own: &NodeClaim| {
            own.meta.is_deleting() || past.node_of(own).is_some_and(|node| node.last.meta.is_deleting())
        };
        let is_member = |own: &&NodeClaim| own.pool() == Some(&pool.meta.name) && !is_leaving(own);
        let members: Vec<&NodeClaim> = past.claims.existing().filter(is_member).collect();
        let newest = members.iter().filter_map(|own| own.meta.created).max();
        let counts = |name: &&Name| self.picked.get(*name).is_none_or(|picked| newest < Some(*picked));
        let names = members.iter().map(|own| &own.meta.name).filter(counts);
        let machines: Vec<&Instance> = names.filter_map(|name| self.launched.get(name)).collect();
        check_machines(pool, &machines)
    }
}

fn check_machines(pool: &NodePool, machines: &[&Instance]) -> Verdict {
    for (resource, limit) in pool.limits.iter() {
        let share = |machine: &&Instance| if **resource == *keys::NODES { 1 } else { machine.capacity.get(resource) };
        let used: i64 = machines.iter().map(share).sum();
        if used > limit {
            return breach(Promise::Limits, format!("{} has {used} of {resource}, over its {limit}", pool.meta.name));
        }
    }
    Ok(())
}
