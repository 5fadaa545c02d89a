//! Shadow mode: another autoscaler acts, and Tenon only says what it would have done.

mod figures;

use crate::Control;
pub use figures::{Bill, Forecast, Purchases, ShadowFigures};

#[derive(Default)]
pub struct Shadow {
    figures: ShadowFigures,
}

impl Control {
    /// `None` unless [`crate::Settings::shadow`] is set.
    pub fn shadow_figures(&self) -> Option<ShadowFigures> {
        self.settings.shadow.then_some(self.shadow.figures)
    }
}
