//! The status of NodeOverlays. The planner applies them.

use std::sync::Arc;

use tenon_model::{Name, NodeOverlay, NodePool, keys};
use tenon_planner::judge_overlays;

use crate::Control;
use crate::conditions::{Editor, Failure};
use crate::outbox::Step;
use crate::protocol::Write;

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
