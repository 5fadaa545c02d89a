//! The offerings that consolidation does without, because a replacement found them sold out.
//!
//! Provisioning tries such an offering again within minutes, since pods are waiting. A node is left alone for longer
//! than that after a failed move, so each retry would pick the same offering and never the next cheapest.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{Catalog, Name, SignedDuration, Timestamp};

use super::Disruptor;
use crate::agenda::{Backoff, after};
use crate::provision::offering_name;

/// At each step, longer than a node is left alone.
const AVOIDED_FOR: Backoff = Backoff { first: SignedDuration::from_mins(10), longest: SignedDuration::from_hours(2) };

/// By offering: how often it has failed, and until when it is avoided.
#[derive(Default)]
pub struct Shortages(BTreeMap<Name, (u32, Timestamp)>);

impl Shortages {
    /// The catalog without them, and when the first returns.
    pub fn withdraw(&self, catalog: Arc<Catalog>, now: Timestamp) -> (Arc<Catalog>, Option<Timestamp>) {
        let returns = self.0.values().map(|(_, until)| *until).filter(|until| now < *until).min();
        if returns.is_none() {
            return (catalog, None);
        }
        let reduced = catalog.map_types(&|listed| {
            let mut instance_type = listed.clone();
            for (index, offering) in listed.offerings.iter().enumerate() {
                if self.0.get(&offering_name((listed, offering))).is_some_and(|(_, until)| now < *until) {
                    Arc::make_mut(&mut instance_type).offerings[index].available = false;
                }
            }
            instance_type
        });
        (Arc::new(reduced), returns)
    }
}

impl Disruptor {
    pub fn note_shortage(&mut self, claim: &Name, offerings: &[Name], now: Timestamp) {
        if !self.is_replacement(claim) {
            return;
        }
        self.shortages.0.retain(|_, (_, until)| now < after(*until, AVOIDED_FOR.longest));
        for offering in offerings {
            let (failures, until) = self.shortages.0.entry(offering.clone()).or_insert((0, now));
            if *until <= now {
                *failures += 1;
                *until = after(now, AVOIDED_FOR.after(*failures));
            }
        }
    }
}
