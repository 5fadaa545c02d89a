//! The cluster as a plan changes it. Every change is journalled, so that a trial can be taken back.

use std::borrow::Cow;

use crate::access::Scene;
use crate::axes;
use crate::market::Mask;
use crate::setting::Setting;
use crate::supply::Draw;
use crate::topology::{Ledger, Spot, Strictness};

/// A host, at the same index as in [`Setting::hosts`], or a new node.
#[derive(Clone)]
pub struct Node {
    /// Set for a new node.
    pub offer: Option<usize>,
    pub profile: usize,
    pub free: Vec<i64>,
    /// The groups that the plan puts here, and how many pods of each.
    pub pods: Vec<(usize, u32)>,
    pub is_open: bool,
    /// Shared volumes, and how many pods here mount each.
    volumes: Vec<(usize, u32)>,
}

#[derive(Clone, Copy)]
pub enum Change {
    Opened,
    Closed {
        node: usize,
    },
    Resized {
        node: usize,
        from: usize,
    },
    Placed {
        group: usize,
        node: usize,
        count: i32,
    },
    /// Counted in a cell's domains, on a node that is yet to be chosen.
    Promised {
        group: usize,
        cell: usize,
        count: u32,
    },
    Relied {
        scope: usize,
    },
}

impl Change {
    /// The group, node and count, if pods were placed.
    pub fn placement(&self) -> Option<(usize, usize, u32)> {
        match *self {
            Self::Placed { group, node, count } => Some((group, node, count.try_into().ok()?)),
            _ => None,
        }
    }
}

/// A point to roll back to.
#[derive(Clone, Copy)]
pub struct Mark(usize);

#[derive(Clone)]
pub struct Fleet<'a> {
    pub scene: &'a Scene,
    pub nodes: Vec<Node>,
    pub ledger: Ledger<'a>,
    /// What is left of each quota.
    pub quotas: Vec<i64>,
    /// For each group, how many pods have no place yet.
    pub left: Vec<u32>,
    /// For each scope, how many placements hold only while none of its domains is empty.
    reliances: Vec<u32>,
    journal: Vec<Change>,
}

impl<'a> Fleet<'a> {
    pub fn new(scene: &'a Scene) -> Self {
        let setting = &scene.setting;
        let mut fleet = Self {
            scene,
            nodes: Vec::new(),
            ledger: Ledger::new(&setting.topology),
            quotas: setting.supply.quotas.values().copied().collect(),
            left: setting.groups.iter().map(|group| group.pods.len() as u32).collect(),
            reliances: vec![0; setting.topology.scopes.len()],
            journal: Vec::new(),
        };
        for (index, host) in setting.hosts.iter().enumerate() {
            fleet.push(None, setting.topology.profile_of_host[index], &setting.host_rooms[index], !host.is_deleting);
            fleet.draw(&setting.supply.draws_of_host(&setting.market, host), 1);
            // Even a node that is being deleted is a domain to kube-scheduler.
            fleet.ledger.count_node(fleet.nodes[index].profile, 1);
        }
        setting.residents.iter().for_each(|&(host, group)| fleet.occupy(group, host, 1));
        setting.expected_daemons.iter().for_each(|&(host, group)| fleet.ledger.count_pods(group, fleet.spot(host), 1));
        fleet
    }

    pub fn setting(&self) -> &'a Setting {
        &self.scene.setting
    }

    pub fn spot(&self, node: usize) -> Spot {
        Spot { profile: self.nodes[node].profile, node: Some(node) }
    }

    /// The new nodes from `first` on, each with its offer.
    pub fn bought(&self, first: usize) -> impl DoubleEndedIterator<Item = (usize, usize)> {
        let nodes = self.nodes.iter().enumerate().skip(first.max(self.setting().hosts.len()));
        nodes.filter(|(_, node)| node.is_open).filter_map(|(index, node)| Some((index, node.offer?)))
    }

    /// What the pods on a new node take.
    pub fn load(&self, node: usize, offer: usize) -> Vec<i64> {
        self.setting().supply.room(offer).iter().zip(&self.nodes[node].free).map(|(room, free)| room - free).collect()
    }

    /// The node's free room, with nothing overdrawn.
    pub fn room_left(&self, node: usize) -> Vec<i64> {
        self.nodes[node].free.iter().map(|&free| free.max(0)).collect()
    }

    /// What one more pod of the group would take on the node, or on an empty one.
    pub fn size(&self, group: usize, node: Option<usize>) -> Cow<'a, [i64]> {
        let mut size = Cow::from(&self.setting().sizes[group]);
        for &(volume, axis) in &self.setting().shared_volumes[group] {
            if node.is_none_or(|node| !self.nodes[node].volumes.iter().any(|&(own, _)| own == volume)) {
                size.to_mut()[axis] += 1;
            }
        }
        size
    }

    /// Whether the node is open to the group and has room for one of its pods. Rules between pods are left aside.
    pub fn has_room(&self, group: usize, index: usize) -> bool {
        let (node, access) = (&self.nodes[index], &self.scene.access[group]);
        axes::fits(&self.setting().sizes[group], &node.free)
            && node.is_open
            && node.offer.map_or_else(|| access.hosts.contains(index), |offer| access.offers.contains(offer))
            && axes::fits(&self.size(group, Some(index)), &node.free)
    }

    /// Places up to `wanted` pods on the node, as far as kube-scheduler would allow. Returns how many.
    pub fn fill(&mut self, group: usize, node: usize, wanted: u32, strictness: Strictness) -> u32 {
        let setting = self.setting();
        let one_by_one = !setting.topology.ties[group].rules.is_empty() || !setting.shared_volumes[group].is_empty();
        let (wanted, mut placed) = (wanted.min(self.left[group]), 0);
        while placed < wanted
            && self.has_room(group, node)
            && self.ledger.objection(group, self.spot(node), strictness).is_none()
        {
            let count =
                if one_by_one { 1 } else { wanted.min(axes::times(&setting.sizes[group], &self.nodes[node].free)) };
            for scope in self.ledger.reliances(group, self.spot(node)) {
                self.reliances[scope] += 1;
                self.journal.push(Change::Relied { scope });
            }
            self.place(group, node, count as i32);
            placed += count;
        }
        placed
    }

    /// Makes placements, each a group, a node and a count, and retries those that others unblock. Returns whether all
    /// were made.
    pub fn fill_all(&mut self, mut placements: Vec<(usize, usize, u32)>, strictness: Strictness) -> bool {
        let mut is_moving = true;
        while std::mem::take(&mut is_moving) {
            placements.retain_mut(|(group, node, count)| {
                let placed = self.fill(*group, *node, *count, strictness);
                is_moving |= placed > 0;
                *count -= placed;
                *count > 0
            });
        }
        placements.is_empty()
    }

    /// Places pods without any check. A negative count takes them off again.
    pub fn place(&mut self, group: usize, node: usize, count: i32) {
        self.apply(Change::Placed { group, node, count });
    }

    pub fn promise(&mut self, group: usize, cell: usize, count: u32) {
        self.apply(Change::Promised { group, cell, count });
    }

    pub fn open(&mut self, offer: usize) -> usize {
        let setting = self.setting();
        self.push(Some(offer), setting.topology.profile_of_offer[offer], setting.supply.room(offer), true);
        self.count_node(self.nodes.len() - 1, 1);
        self.journal.push(Change::Opened);
        self.nodes.len() - 1
    }

    /// Opens a node for each offer. `None` takes up a number, so that the nodes after it keep theirs.
    pub fn reopen(&mut self, offers: &[Option<usize>]) {
        for offer in offers {
            let node = self.open(offer.unwrap_or_default());
            if offer.is_none() {
                self.close(node);
            }
        }
    }

    /// The node must hold none of the plan's pods.
    pub fn close(&mut self, node: usize) {
        self.apply(Change::Closed { node });
    }

    /// Makes a new node another offer of the same profile.
    pub fn resize(&mut self, node: usize, offer: usize) {
        let from = self.swap_offer(node, offer);
        self.journal.push(Change::Resized { node, from });
    }

    /// Whether a node of the profile would add an empty domain where placed pods count on there being none.
    pub fn would_unbalance(&self, profile: usize) -> bool {
        self.reliances.iter().enumerate().any(|(scope, &count)| count > 0 && self.ledger.would_found(scope, profile))
    }

    /// Whether the quotas allow the offer, once they have got back what `instead_of` draws.
    pub fn can_afford(&self, offer: usize, instead_of: Option<usize>) -> bool {
        let supply = &self.setting().supply;
        let refunds = instead_of.map_or(&[][..], |offer| supply.draws(offer));
        let refund = |quota| refunds.iter().find(|refund| refund.quota == quota).map_or(0, |refund| refund.amount);
        supply.draws(offer).iter().all(|draw| draw.amount <= self.quotas[draw.quota] + refund(draw.quota))
    }

    /// The offers of a new node's profile that its pods like as well as its own.
    pub fn alternatives(&self, node: usize, offer: usize) -> Mask {
        let mut mask = self.scene.profile_masks[self.nodes[node].profile].clone();
        for &(group, _) in &self.nodes[node].pods {
            let rung = self.scene.rung_of(group, offer).expect("pods go only on offers of their ladder");
            mask.intersect_with(&self.scene.access[group].ladder[rung].mask);
        }
        mask
    }

    pub fn mark(&self) -> Mark {
        Mark(self.journal.len())
    }

    pub fn changes_since(&self, mark: Mark) -> &[Change] {
        &self.journal[mark.0..]
    }

    pub fn roll_back(&mut self, mark: Mark) {
        while self.journal.len() > mark.0 {
            let change = self.journal.pop().expect("the journal is longer than the mark");
            self.enact(change, -1);
        }
    }

    fn apply(&mut self, change: Change) {
        self.enact(change, 1);
        self.journal.push(change);
    }

    /// A `sign` of -1 undoes the change. Openings, resizings and reliances are only ever undone here.
    fn enact(&mut self, change: Change, sign: i32) {
        match change {
            Change::Opened => {
                self.count_node(self.nodes.len() - 1, -1);
                self.nodes.pop();
            }
            Change::Closed { node } => {
                self.count_node(node, -sign);
                self.nodes[node].is_open = sign < 0;
            }
            Change::Resized { node, from } => _ = self.swap_offer(node, from),
            Change::Placed { group, node, count } => {
                self.occupy(group, node, sign * count);
                add_count(&mut self.nodes[node].pods, group, sign * count);
                self.left[group] = self.left[group].wrapping_add_signed(-sign * count);
            }
            Change::Promised { group, cell, count } => {
                let spot = Spot { profile: self.scene.access[group].cells[cell].profiles[0], node: None };
                self.ledger.count_pods(group, spot, sign * count as i32);
                self.left[group] = self.left[group].wrapping_add_signed(-sign * count as i32);
            }
            Change::Relied { scope } => self.reliances[scope] -= 1,
        }
    }

    fn push(&mut self, offer: Option<usize>, profile: usize, room: &[i64], is_open: bool) {
        self.nodes.push(Node { offer, profile, free: room.to_vec(), pods: Vec::new(), is_open, volumes: Vec::new() });
    }

    fn occupy(&mut self, group: usize, index: usize, count: i32) {
        let setting = self.setting();
        self.ledger.count_pods(group, self.spot(index), count);
        let node = &mut self.nodes[index];
        axes::add(&mut node.free, &setting.sizes[group], -count);
        for &(volume, axis) in &setting.shared_volumes[group] {
            let before = node.volumes.len() as i64;
            add_count(&mut node.volumes, volume, count);
            node.free[axis] -= node.volumes.len() as i64 - before;
        }
    }

    fn count_node(&mut self, node: usize, sign: i32) {
        let (setting, spot) = (self.setting(), self.spot(node));
        self.ledger.count_node(spot.profile, sign);
        for &daemon in &setting.topology.profiles[spot.profile].daemons {
            self.ledger.count_pods(daemon, spot, sign);
        }
        match self.nodes[node].offer {
            Some(offer) => self.draw(setting.supply.draws(offer), sign),
            None => self.draw(&setting.supply.draws_of_host(&setting.market, &setting.hosts[node]), sign),
        }
    }

    fn swap_offer(&mut self, node: usize, offer: usize) -> usize {
        let supply = &self.setting().supply;
        let from = self.nodes[node].offer.replace(offer).expect("only new nodes change their offer");
        for (offer, sign) in [(from, -1), (offer, 1)] {
            axes::add(&mut self.nodes[node].free, supply.room(offer), sign);
            self.draw(supply.draws(offer), sign);
        }
        from
    }

    fn draw(&mut self, draws: &[Draw], sign: i32) {
        for draw in draws {
            self.quotas[draw.quota] = self.quotas[draw.quota].saturating_sub(draw.amount.saturating_mul(sign.into()));
        }
    }
}

/// Keeps no entry at zero.
fn add_count(counts: &mut Vec<(usize, u32)>, key: usize, change: i32) {
    let index = counts.iter().rposition(|&(own, _)| own == key).unwrap_or_else(|| {
        counts.push((key, 0));
        counts.len() - 1
    });
    counts[index].1 = counts[index].1.wrapping_add_signed(change);
    if counts[index].1 == 0 {
        counts.remove(index);
    }
}
