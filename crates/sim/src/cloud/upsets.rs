//! What a Scenario does to the cloud: shortages, changes of price, interruptions and failures.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use tenon_control::cloud::CloudEvent;
use tenon_model::{
    Catalog, CloudAction, CloudEffect, Name, OfferingSelector, Repricing, Share, SignedDuration, Timestamp, keys,
};

use super::{Fate, Machine, SimulatedCloud, node, prices};

/// What the cloud did of its own accord.
#[derive(Clone, Debug)]
pub enum Incident {
    Began(CloudAction),
    /// To be passed on to the controllers. A shortage never is: they find it by a launch that fails.
    Announced(CloudEvent),
    /// The instance is gone, with whatever ran on it. Its Node is about to be deleted.
    Lost {
        provider_id: Name,
        node: Name,
    },
}

enum Step {
    Begin(CloudAction),
    /// Of the shortage or the price with this number.
    End(u64),
    Reprice,
    Warn(Name),
    Lose(Name),
}

pub(super) struct Upsets {
    /// Steps of one instant keep the order in which they were added.
    agenda: BTreeMap<(Timestamp, u64), Step>,
    added: u64,
    listed: Arc<Catalog>,
    prices: BTreeMap<u64, (OfferingSelector, Repricing)>,
    random: Rng,
}

impl Upsets {
    pub fn new(listed: Arc<Catalog>, seed: u64) -> Self {
        Self { agenda: BTreeMap::new(), added: 0, listed, prices: BTreeMap::new(), random: Rng::with_seed(seed) }
    }

    pub fn next_time(&self) -> Option<Timestamp> {
        self.agenda.first_key_value().map(|((time, _), _)| *time)
    }

    fn add(&mut self, since: Timestamp, delay: SignedDuration, step: Step) {
        self.added += 1;
        self.agenda.insert((since.checked_add(delay).unwrap_or(Timestamp::MAX), self.added), step);
    }

    fn end_after(&mut self, now: Timestamp, lasts: Option<SignedDuration>, number: u64) {
        if let Some(lasts) = lasts {
            self.add(now, lasts, Step::End(number));
        }
    }
}

impl SimulatedCloud {
    /// Has the action happen `delay` after `since`.
    pub fn upset(&mut self, since: Timestamp, delay: SignedDuration, action: CloudAction) {
        self.upsets.add(since, delay, Step::Begin(action));
    }

    /// The next thing that has happened by now.
    pub fn poll_incident(&mut self, now: Timestamp) -> Option<Incident> {
        while self.upsets.next_time()? <= now {
            let ((_, number), step) = self.upsets.agenda.pop_first()?;
            let incident = match step {
                Step::Begin(action) => Some(self.begin(now, number, action)),
                Step::End(number) => {
                    self.market.end_shortage(number);
                    self.upsets.prices.remove(&number).map(|_| self.reprice())
                }
                Step::Reprice => Some(self.reprice()),
                Step::Warn(provider_id) => Some(Incident::Announced(CloudEvent::Interruption { provider_id })),
                Step::Lose(provider_id) => self.lose(now, provider_id),
            };
            if incident.is_some() {
                return incident;
            }
        }
        None
    }

    fn begin(&mut self, now: Timestamp, number: u64, action: CloudAction) -> Incident {
        let selector = &action.selector;
        match action.effect {
            CloudEffect::Unavailable { remaining, lasts } => {
                self.market.begin_shortage(number, selector.clone(), remaining);
                self.upsets.end_after(now, lasts, number);
            }
            CloudEffect::Price { change, lasts } => {
                self.upsets.prices.insert(number, (selector.clone(), change));
                self.upsets.add(now, SignedDuration::ZERO, Step::Reprice);
                self.upsets.end_after(now, lasts, number);
            }
            CloudEffect::Interrupt { share, notice } => {
                for id in self.doom(selector, share, Fate::Warned) {
                    self.upsets.add(now, SignedDuration::ZERO, Step::Warn(id.clone()));
                    self.upsets.add(now, notice, Step::Lose(id));
                }
            }
            CloudEffect::Fail { share } => {
                for id in self.doom(selector, share, Fate::Failing) {
                    self.upsets.add(now, SignedDuration::ZERO, Step::Lose(id));
                }
            }
        }
        Incident::Began(action)
    }

    /// Draws that share of the machines that match, among those that have no such fate yet.
    fn doom(&mut self, selector: &OfferingSelector, share: Share, fate: Fate) -> Vec<Name> {
        let matches = |machine: &&mut Machine| {
            let labels = &machine.instance.labels;
            machine.fate < fate && selector.matches(labels.get(keys::INSTANCE_TYPE).unwrap_or_default(), labels)
        };
        let mut drawn: Vec<_> = self.machines.values_mut().filter(matches).collect();
        // Drawing from a `u32` range gives the same on every platform.
        for last in (1..drawn.len()).rev() {
            drawn.swap(last, self.upsets.random.u32(..=last as u32) as usize);
        }
        drawn.truncate(share.of(drawn.len()));
        drawn.iter_mut().for_each(|machine| machine.fate = fate);
        drawn.iter().map(|machine| machine.instance.provider_id.clone()).collect()
    }

    fn reprice(&mut self) -> Incident {
        let changes = self.upsets.prices.values().map(|(selector, change)| (selector, *change));
        let catalog = Arc::new(prices::repriced(&self.upsets.listed, changes));
        self.market.relist(catalog.clone());
        Incident::Announced(CloudEvent::Catalog(catalog))
    }

    /// Deletes the Node, as a cloud's node controller does once its instance is gone.
    fn lose(&mut self, now: Timestamp, provider_id: Name) -> Option<Incident> {
        self.machines.get_mut(&provider_id).filter(|machine| machine.fate != Fate::Lost)?.fate = Fate::Lost;
        self.terminate(now, &provider_id);
        Some(Incident::Lost { node: node::name_in(&provider_id).into(), provider_id })
    }
}
