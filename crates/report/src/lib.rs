//! Renders results, as text for people and as serializable values for programs.
//!
//! [`PlanReport`] and [`SimulationReport`] are the stable forms; the functions that end in `_text` write tables.

mod catalog;
mod plan;
mod plan_text;
mod simulation;
mod simulation_text;
mod text;

pub use catalog::catalog_text;
pub use plan::PlanReport;
pub use plan_text::plan_text;
pub use simulation::SimulationReport;
pub use simulation_text::simulation_text;
