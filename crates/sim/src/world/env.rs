//! What every part of the world shares: the clock, the agenda, the API server and the dice.

use std::collections::BTreeMap;

use fastrand::Rng;
use tenon_control::protocol::Target;
use tenon_model::{Name, ObjectKey, SignedDuration, Timestamp};

use super::baseline;
use super::driver::DriverEvent;
use super::history::Happening;
use super::pod_budgets::PodBudgets;
use super::store::Store;
use super::workloads::WorkloadKey;

pub(super) enum Event {
    Driver(DriverEvent),
    Baseline(baseline::Step),
    CloudWake,
    Schedule,
    NodeBooted(Target),
    NodeSetUp(Target),
    PodStarted(Target),
    PodFinished(Target),
    PodStopped(Target),
    SyncDaemons(Name),
    SyncPodBudget(ObjectKey),
    SyncWorkload(WorkloadKey),
    CronFired(WorkloadKey),
}

pub(super) struct Env {
    pub store: Store,
    pub pod_budgets: PodBudgets,
    pub random: Rng,
    /// `None` unless it is being recorded.
    pub history: Option<Vec<(Timestamp, Happening)>>,
    /// Events of one instant keep the order in which they were added.
    agenda: BTreeMap<(Timestamp, u64), Event>,
    added: u64,
}

impl Env {
    pub fn new(start: Timestamp, seed: u64) -> Self {
        Self {
            store: Store::new(start),
            pod_budgets: PodBudgets::default(),
            random: Rng::with_seed(seed),
            history: None,
            agenda: BTreeMap::new(),
            added: 0,
        }
    }

    pub fn now(&self) -> Timestamp {
        self.store.now
    }

    pub fn in_time(&self, delay: SignedDuration) -> Timestamp {
        self.now().checked_add(delay).unwrap_or(Timestamp::MAX)
    }

    pub fn at(&mut self, time: Timestamp, event: Event) {
        self.added += 1;
        self.agenda.insert((time.max(self.now()), self.added), event);
    }

    pub fn after(&mut self, delay: SignedDuration, event: Event) {
        self.at(self.in_time(delay), event);
    }

    pub fn record(&mut self, happening: impl FnOnce() -> Happening) {
        if let Some(history) = &mut self.history {
            history.push((self.store.now, happening()));
        }
    }

    pub fn next_time(&self) -> Option<Timestamp> {
        self.agenda.first_key_value().map(|((time, _), _)| *time)
    }

    /// Moves the clock to the next event.
    pub fn advance(&mut self) -> Option<Event> {
        let ((time, _), event) = self.agenda.pop_first()?;
        self.store.now = time;
        Some(event)
    }

    /// `prefix-` and five random characters, as `generateName` gives.
    pub fn generate_pod_name(&mut self, namespace: &Name, prefix: &str) -> Name {
        const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
        loop {
            let suffix = (0..5).map(|_| char::from(ALPHABET[self.random.u32(..ALPHABET.len() as u32) as usize]));
            let key = ObjectKey::new(namespace.clone(), prefix.chars().chain(['-']).chain(suffix).collect::<String>());
            if self.store.pod(&key).is_none() {
                return key.name;
            }
        }
    }
}
