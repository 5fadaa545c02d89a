//! Where kube-scheduler will put evicted pods. They come back one by one and bind at once, each to the emptiest node
//! that takes it, so a tight plan does not come true by itself.

use rustc_hash::FxHashMap;

use super::trial::{Bench, Trial};
use crate::fleet::Fleet;
use crate::topology::Strictness;
use crate::{HostName, solve};

/// No move reserves more running nodes than this.
const MOST_HOLDS: usize = 64;

/// The hosts to reserve for the trial: none if kube-scheduler will do well enough unaided, and `None` if it will not
/// and nothing may steer it. Pods should not land on the `doomed` hosts, which are to go next.
pub fn holds(bench: &mut Bench, trial: &Trial, doomed: &[usize]) -> Option<Vec<HostName>> {
    let placements: Vec<(usize, usize, u32)> = bench.placements(trial).collect();
    let offers: Vec<Option<usize>> =
        bench.fleet.nodes[trial.first_node..].iter().map(|node| node.offer.filter(|_| node.is_open)).collect();
    let mut groups: Vec<usize> = placements.iter().map(|&(group, ..)| group).collect();
    groups.sort_unstable();
    groups.dedup();
    let is_steered = !bench.fleet.setting().options.unsteered;

    bench.fleet.roll_back(trial.emptied);
    bench.fleet.reopen(&offers);

    let has_room = |&host: &usize| {
        bench.host(host).is_initialized && groups.iter().any(|&group| bench.fleet.has_room(group, host))
    };
    let mut roomy: Vec<usize> = (0..bench.standings.len()).filter(has_room).collect();
    let is_planned = |host: usize| placements.iter().any(|&(_, node, _)| node == host);
    roomy.sort_by_cached_key(|&host| (!is_planned(host), !doomed.contains(&host)));
    // More places could only help, so the nearest ones stand for all.
    roomy.truncate(MOST_HOLDS);
    let mut open = roomy.clone();
    open.extend(bench.fleet.bought(trial.first_node).map(|(node, _)| node).filter(|_| !is_steered));
    let seats = placements.iter().copied().filter(|&(_, node, _)| is_steered && node >= trial.first_node);
    let seats: Vec<(usize, usize, u32)> = seats.collect();
    let arrivals = arrivals(bench, trial);
    let is_unaided = arrivals.iter().all(|arrivals| lands(&mut bench.fleet, arrivals, &mut open, &seats));

    placements.into_iter().for_each(|(group, node, count)| bench.fleet.place(group, node, count as i32));
    if !is_steered {
        return is_unaided.then(Vec::new);
    }
    let is_needed = !is_unaided || roomy.iter().any(|host| doomed.contains(host));
    Some(
        roomy
            .into_iter()
            .filter(|&host| is_needed && bench.is_holdable(host))
            .map(|host| bench.host(host).name.clone())
            .collect(),
    )
}

/// The groups of the evicted pods, in two orders in which they might come back: node by node, and smallest first.
fn arrivals(bench: &Bench, trial: &Trial) -> [Vec<usize>; 2] {
    let by_node: Vec<usize> =
        trial.removed.iter().flat_map(|&host| bench.tenants(host)).map(|&(group, _)| group).collect();
    let mut by_size = by_node.clone();
    by_size.sort_by_key(|&group| &bench.fleet.setting().sizes[group]);
    [by_node, by_size]
}

/// Whether every pod finds an `open` node, or else one of the `seats` that are reserved for its group.
fn lands(fleet: &mut Fleet, arrivals: &[usize], open: &mut [usize], seats: &[(usize, usize, u32)]) -> bool {
    let mark = fleet.mark();
    let mut spare: FxHashMap<usize, Vec<(usize, u32)>> = FxHashMap::default();
    seats.iter().for_each(|&(group, node, count)| spare.entry(group).or_default().push((node, count)));
    let mut waiting = arrivals.to_vec();
    loop {
        let before = waiting.len();
        waiting.retain(|&group| {
            let mut seats = spare.get_mut(&group).into_iter().flatten().filter(|(_, count)| *count > 0);
            let mut take = |fleet: &mut Fleet| {
                seats
                    .find(|(node, _)| fleet.fill(group, *node, 1, Strictness::Actual) == 1)
                    .map(|(_, count)| *count -= 1)
            };
            !solve::bind(fleet, group, open) && take(fleet).is_none()
        });
        if waiting.is_empty() || waiting.len() == before {
            fleet.roll_back(mark);
            return waiting.is_empty();
        }
    }
}
