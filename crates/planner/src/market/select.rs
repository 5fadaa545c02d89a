//! Turns selectors and tolerations into sets of offers.

use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use tenon_model::{Labels, Name, NodeSelectorTerm, Operator, Requirement, Taint, keys};

use super::{Market, Mask};

/// Stands for the name of a node that does not exist yet. No selector can name it.
const UNBORN: &str = "(new node)";

/// One label's value on every offer.
pub struct Column {
    pub values: IndexSet<Name, FxBuildHasher>,
    /// Indexes into `values`.
    pub of_offer: Vec<Option<u32>>,
}

impl Column {
    pub fn get(&self, offer: usize) -> Option<&Name> {
        self.of_offer[offer].map(|value| &self.values[value as usize])
    }
}

impl Market {
    /// The label's values as they are once a node is initialized.
    pub fn column(&self, key: &Name) -> Arc<Column> {
        self.column_or(key, || self.read_column(key))
    }

    fn read_column(&self, key: &str) -> Column {
        let stable = keys::canonical(key);
        let implied: Option<Name> = match key {
            keys::HOSTNAME => Some(UNBORN.into()),
            keys::REGISTERED | keys::INITIALIZED => Some("true".into()),
            _ => None,
        };
        let mut values = IndexSet::default();
        let mut intern =
            |value: &Name| values.get_index_of(value).unwrap_or_else(|| values.insert_full(value.clone()).0) as u32;
        let of_machine: Vec<Option<&Name>> = (self.machines.iter())
            .map(|machine| {
                let own = &self.variants[machine.variant];
                machine
                    .instance_type
                    .labels
                    .get_name(stable)
                    .or(own.get_name(stable))
                    .or(own.get_name(key))
                    .or(implied.as_ref())
            })
            .collect();
        let of_offer = (0..self.offers.len())
            .map(|offer| {
                self.offering(offer).labels.get_name(stable).or(of_machine[self.offers[offer].machine]).map(&mut intern)
            })
            .collect();
        Column { values, of_offer }
    }

    pub fn matching(&self, requirement: &Requirement) -> Rc<Mask> {
        if let Some(mask) = self.matches.borrow().get(requirement) {
            return mask.clone();
        }
        let column = self.column(&requirement.key);
        let allowed: Vec<bool> = column.values.iter().map(|value| requirement.allows(Some(value))).collect();
        let absent = requirement.allows(None);
        let mask = Rc::new(self.mask(|offer| column.of_offer[offer].map_or(absent, |value| allowed[value as usize])));
        self.matches.borrow_mut().insert(requirement.clone(), mask.clone());
        mask
    }

    pub fn matching_term(&self, term: &NodeSelectorTerm) -> Mask {
        let is_empty = term.expressions.is_empty() && term.fields.is_empty();
        if is_empty || !term.fields.iter().all(|field| field.allows(Some(UNBORN))) {
            return self.nothing();
        }
        let mut mask = self.everything();
        term.expressions.iter().for_each(|requirement| mask.intersect_with(&self.matching(requirement)));
        mask
    }

    /// The offers that match one of the terms; all of them if there are no terms.
    pub fn matching_any(&self, terms: &[NodeSelectorTerm]) -> Mask {
        let mut mask = if terms.is_empty() { self.everything() } else { self.nothing() };
        terms.iter().for_each(|term| mask.union_with(&self.matching_term(term)));
        mask
    }

    /// The offers that a node selector and required node affinity allow.
    pub fn selected(&self, selector: &Labels, affinity: &[NodeSelectorTerm]) -> Mask {
        let mut mask = self.matching_any(affinity);
        selector_requirements(selector).for_each(|requirement| mask.intersect_with(&self.matching(&requirement)));
        mask
    }

    /// The offers of the pools whose taints are all `bearable`.
    pub fn with_taints(&self, bearable: impl Fn(&Taint) -> bool) -> Mask {
        let mut mask = self.nothing();
        for (pool, offers) in self.pools.iter().zip(&self.by_pool) {
            if pool.template.spec.taints.iter().all(&bearable) {
                mask.union_with(offers);
            }
        }
        mask
    }
}

pub fn selector_requirements(selector: &Labels) -> impl Iterator<Item = Requirement> {
    selector.iter().map(|(key, value)| Requirement::new(key.clone(), Operator::In, [value.clone()]))
}
