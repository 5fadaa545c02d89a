//! Renders results, as text for people and as serializable values for programs.
//!
//! [`PlanReport`] and [`SimulationReport`] are the stable forms; the functions that end in `_text` write tables,
//! and [`simulation_html`] a page. [`live_html`] and [`top_lines`] show a running Tenon.

mod catalog;
mod explain;
mod explain_text;
mod html;
mod live;
mod moves;
mod plan;
mod plan_text;
mod repack;
mod simulation;
mod simulation_text;
mod summary;
mod text;
mod workspaces;

pub use catalog::catalog_text;
pub use explain::{NodeReport, PodReport};
pub use explain_text::{node_text, pod_text};
pub use html::live::{live_asset, live_html};
pub use html::simulation_html;
pub use live::screen::{Line, Screen, Tone, top_lines};
pub use moves::{MovesReport, moves_text};
pub use plan::{PlanReport, named_nodes};
pub use plan_text::plan_text;
pub use repack::{RepackReport, repack_text};
pub use simulation::SimulationReport;
pub use simulation_text::simulation_text;
pub use text::printable;
pub use workspaces::{WithWorkspaces, add_workspace_nodes, total_text, workspaces_text};
