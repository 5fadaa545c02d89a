//! Which of a neighbourhood's nodes should go, as far as a linear program over sizes and prices can tell.

use std::rc::Rc;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use tenon_model::HourlyPrice;

use super::trial::Bench;
use super::verdict;
use crate::market::Mask;
use crate::pack::{Item, Lot, Occupied, kept_shares};
use crate::supply::Draw;

/// For each of the `members`, from 0 to 1, how much it deserves to stay. `hosts` may take pods.
pub fn merits(bench: &Bench, members: &[usize], hosts: &[usize]) -> Vec<f64> {
    let (fleet, scene, setting) = (&bench.fleet, bench.fleet.scene, bench.fleet.setting());
    let nodes: Vec<usize> =
        members.iter().chain(hosts.iter().filter(|host| !members.contains(host))).copied().collect();
    let first = setting.market.offers.len();

    let mut counts: IndexMap<usize, u32, FxBuildHasher> = IndexMap::default();
    members
        .iter()
        .flat_map(|&host| &fleet.nodes[host].pods)
        .for_each(|&(group, count)| *counts.entry(group).or_default() += count);
    let mut masks = FxHashMap::default();
    let lots = counts.iter().map(|(&group, &count)| {
        let access = &scene.access[group];
        let offers = access.ladder.first().map_or(&access.offers, |rung| &rung.mask);
        let mask = masks.entry((Rc::as_ptr(offers), Rc::as_ptr(&access.hosts))).or_insert_with(|| {
            let is_open = |&node: &usize| hosts.contains(&nodes[node]) && access.hosts.contains(nodes[node]);
            Rc::new(offers.ones().chain((0..nodes.len()).filter(is_open).map(|node| first + node)).collect::<Mask>())
        });
        Lot { size: &setting.sizes[group], count, mask: mask.clone(), rules: &access.host_rules, last_chance: true }
    });
    let lots: Vec<Lot> = lots.collect();

    let draws: Vec<Draw> = (0..nodes.len()).map(|quota| Draw { quota, amount: 1 }).collect();
    let rooms: Vec<Vec<i64>> = nodes.iter().map(|&host| fleet.room_left(host)).collect();
    let occupied = nodes.iter().enumerate().map(|(index, &host)| {
        let mut node = Occupied {
            item: Item {
                offer: first + index,
                cost: 0,
                room: &rooms[index],
                draws: &draws[index..=index],
                is_running: true,
            },
            aboard: Vec::new(),
        };
        if index < members.len() {
            let price = bench.standings[host].price.unwrap_or_default() + setting.options.node_cost;
            node.item.cost =
                price.saturating_sub(HourlyPrice::from_dollars(verdict::toll(bench, host)).unwrap_or(price)).nanos();
            node.aboard.extend(
                fleet.nodes[host].pods.iter().filter_map(|(group, count)| Some((counts.get_index_of(group)?, *count))),
            );
        }
        node
    });
    let item = |&offer: &usize| Item { draws: &[], ..setting.diversity.item(&setting.market, &setting.supply, offer) };
    let items: Vec<Item> = scene.worthwhile_offers().iter().map(item).collect();
    let mut shares = kept_shares(&items, &occupied.collect::<Vec<_>>(), &lots);
    shares.truncate(members.len());
    shares
}
