//! The status of NodeOverlays, and the prices of machines under them. The planner applies them to its plans.

use std::sync::Arc;

use tenon_model::{HourlyPrice, Labels, Name, NodeClaim, NodeOverlay, NodePool, keys};
use tenon_planner::{Overlays, judge_overlays};

use crate::Control;
use crate::agenda::Task;
use crate::conditions::{Editor, Failure};
use crate::outbox::Step;
use crate::protocol::Write;
use crate::provision::planned_offering;

const VALID: &str = "ValidationSucceeded";

/// The checks that the schema cannot make. An overlay that fails them is not applied.
pub fn validate_overlay(overlay: &NodeOverlay) -> Result<(), Failure> {
    let failure = |message| Failure::new("RuntimeValidation", message);
    for requirement in &overlay.requirements {
        requirement.validate().map_err(|error| failure(format!("{}: {error}; {}", requirement.key, error.remedy())))?;
    }
    let is_standard = |name: &Name| [keys::CPU, keys::MEMORY, keys::PODS, keys::EPHEMERAL_STORAGE].contains(&&**name);
    match overlay.capacity.iter().find(|(name, _)| is_standard(name)) {
        Some((name, _)) => Err(failure(format!("capacity cannot change {name}; list only extended resources"))),
        None => Ok(()),
    }
}

impl Control {
    /// What a machine with these labels costs, if the catalog knows.
    pub(crate) fn price_by_labels(&self, labels: &Labels) -> Option<HourlyPrice> {
        let overlays = self.overlays.get_or_init(|| {
            let valid = self.cluster.all::<NodeOverlay>().filter(|overlay| validate_overlay(overlay).is_ok());
            let pools: Vec<Arc<NodePool>> = self.cluster.all().cloned().collect();
            Overlays::new(&valid.cloned().collect::<Vec<_>>(), &pools, self.market.listed())
        });
        overlays.price_of(self.market.listed(), labels)
    }

    /// Until the claim has launched, that of the offering that was planned.
    pub(crate) fn claim_price(&self, claim: &NodeClaim) -> Option<HourlyPrice> {
        if claim.is_launched() {
            return self.price_by_labels(&claim.meta.labels);
        }
        let (planned, offering) = planned_offering(self.market.listed(), claim)?;
        self.price_by_labels(&planned.labels.merged(&offering.labels).merged(&claim.meta.labels))
    }

    /// After a change to the overlays, the pools or the catalog.
    pub(crate) fn review_overlays(&mut self) {
        self.overlays.take();
        self.agenda.wake(Task::Overlays);
    }

    pub(crate) fn reconcile_overlays(&mut self) -> Step {
        let overlays: Vec<Arc<NodeOverlay>> = self.cluster.all().cloned().collect();
        if overlays.is_empty() || !self.market.is_open() {
            return Ok(());
        }
        let valid: Vec<_> = overlays.iter().filter(|overlay| validate_overlay(overlay).is_ok()).cloned().collect();
        let pools: Vec<Arc<NodePool>> = self.cluster.all().cloned().collect();
        let conflicts = judge_overlays(&valid, &pools, self.market.listed());
        for overlay in &overlays {
            let conflict = conflicts.iter().find(|conflict| conflict.dropped == overlay.meta.name).map(|conflict| {
                let message =
                    format!("NodeOverlay {} sets the same price or resource; give one a higher weight", conflict.kept);
                Failure::new("Conflict", message)
            });
            let mut edited = NodeOverlay::clone(overlay);
            let mut conditions = Editor::new(&mut edited.conditions, &overlay.meta, self.now);
            conditions.set_result(VALID, validate_overlay(overlay).and(conflict.map_or(Ok(()), Err)));
            conditions.sum_up(&[VALID]);
            self.edit(Write::EditOverlayStatus, overlay, edited)?;
        }
        Ok(())
    }
}
