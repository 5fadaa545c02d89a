//! Renders results, as text for people and as serializable values for programs.
//!
//! [`PlanReport`] is the stable form of a plan; [`plan_text`] and [`catalog_text`] write tables.

mod catalog;
mod plan;
mod plan_text;
mod text;

pub use catalog::catalog_text;
pub use plan::PlanReport;
pub use plan_text::plan_text;
