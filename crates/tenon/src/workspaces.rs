//! The option that `plan` and `simulate` share for Kaito's objects.

use std::path::PathBuf;

use tenon_api::{InputError, Workspaces};
use tenon_model::{Catalog, Snapshot, WorkspaceEstimate};

use crate::output;

#[derive(clap::Args)]
pub struct WorkspaceArgs {
    /// Figures for the models of Kaito's Workspaces, in the format of its model_catalog.yaml, beside those built in
    #[arg(long, value_name = "FILE")]
    model_catalog: Option<PathBuf>,
}

impl WorkspaceArgs {
    pub fn reader(&self) -> Result<Workspaces, InputError> {
        Workspaces::new(self.model_catalog.as_deref())
    }
}

pub fn estimate_and_warn(
    workspaces: &Workspaces,
    catalog: &Catalog,
    cluster: &Snapshot,
) -> Result<Vec<WorkspaceEstimate>, InputError> {
    let (estimates, warnings) = workspaces.estimate(catalog, cluster)?;
    warnings.iter().for_each(|warning| output::warn(warning));
    Ok(estimates)
}
