//! The options of `tenon simulate` that add a baseline, and that say how the runs are reported.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use tenon_api::{InputError, KwokProvider};
use tenon_model::{Catalog, NodeGroup, WorkspaceEstimate};
use tenon_report::{SimulationReport, WithWorkspaces, simulation_html, simulation_text, workspaces_text};
use tenon_sim::{Groups, Run, Simulation};

use crate::failure::Failure;
use crate::output::{self, Format};

#[derive(clap::Args)]
pub struct CompareArgs {
    /// Also run a model of another autoscaler, in the same world
    #[arg(long, value_name = "AUTOSCALER")]
    compare: Option<Rival>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Rival {
    ClusterAutoscaler,
}

impl CompareArgs {
    pub fn baseline(&self, simulation: &Simulation, provider: &KwokProvider) -> Result<Option<Simulation>, InputError> {
        let catalog = simulation.catalog();
        self.compare.map(|Rival::ClusterAutoscaler| Ok(simulation.baseline(groups(provider, catalog)?))).transpose()
    }
}

/// Templates among the manifests come first, then those that the catalog was made from.
fn groups(provider: &KwokProvider, catalog: &Catalog) -> Result<Groups, InputError> {
    let given = provider.node_groups(catalog)?;
    let templates = given.as_ref().or(catalog.node_groups.as_ref());
    templates.iter().flat_map(|templates| &templates.warnings).for_each(|warning| output::warn(warning));
    let Some(templates) = templates.filter(|templates| given.is_some() || !templates.groups.is_empty()) else {
        output::warn(
            "no node groups given; assuming default node groups for the model of Cluster Autoscaler: for each \
             NodePool, the cheapest types from 2 to 32 CPUs and any that larger pods need, in three zones",
        );
        return Ok(Groups::Default);
    };
    let differs = |group: &&NodeGroup| {
        catalog.get(group.instance_type()).is_none_or(|own| own.allocatable != group.template.allocatable)
    };
    let unlike: BTreeSet<&str> = templates.groups.iter().filter(differs).map(NodeGroup::instance_type).collect();
    if !unlike.is_empty() {
        output::warn(&format!(
            "the node templates of {unlike:?} are not sized as in Tenon's catalog; \
             give them as --catalog too, to hold both sides to the same machines"
        ));
    }
    Ok(Groups::Given(templates.groups.clone()))
}

#[derive(clap::Args)]
pub struct ReportArgs {
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    /// Also write a report with charts, as one page that works offline
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl ReportArgs {
    /// Finds a wrong path before the time is spent.
    pub fn check(&self) -> Result<(), InputError> {
        let Some(path) = &self.html else { return Ok(()) };
        let is_missing = |folder: &Path| !folder.as_os_str().is_empty() && !folder.is_dir();
        let (problem, remedy) = if path.is_dir() || path == Path::new("-") {
            ("it does not name a file", "name one, such as report.html")
        } else if path.parent().is_some_and(is_missing) {
            ("its folder does not exist", "create the folder, or name another")
        } else {
            return Ok(());
        };
        Err(InputError::new(format!("--html {}: {problem}", path.display()), remedy))
    }

    /// The result is printed even if the page cannot be written.
    pub fn write(&self, runs: &[Run], catalog: &Catalog, estimates: &[WorkspaceEstimate]) -> Result<(), Failure> {
        self.output.print(&WithWorkspaces::new(SimulationReport::new(runs, catalog), estimates), || {
            let of_kaito = (!estimates.is_empty()).then(|| workspaces_text(estimates, false) + "\n");
            of_kaito.unwrap_or_default() + &simulation_text(runs, catalog)
        })?;
        let Some(path) = &self.html else { return Ok(()) };
        fs::write(path, simulation_html(runs, catalog))
            .map_err(|error| Failure::Failed(format!("cannot write {}: {error}", path.display())))
    }
}
