//! The options that name manifests and a catalog.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{panic, thread};

use tenon_api::{Foreign, InputError, Manifests, Reading, embedded_catalog, read_priced_catalog};
use tenon_convert::Converter;
use tenon_model::{Catalog, SignedDuration, WorkloadKind, parse_duration};
use tenon_planner::Problem;

use crate::cluster::ClusterArgs;
use crate::failure::Failure;
use crate::output;
use crate::planning::PlanningArgs;

#[derive(clap::Args)]
pub struct CatalogArgs {
    /// Instance types in KWOK's format, or the output of `az vm list-skus`, in place of the embedded EC2 catalog
    #[arg(long, value_name = "FILE")]
    catalog: Option<PathBuf>,
    /// Pages of Azure's Retail Prices API for the sizes in --catalog. May be repeated
    #[arg(long, value_name = "FILE", requires = "catalog")]
    retail_prices: Vec<PathBuf>,
}

impl CatalogArgs {
    pub fn load(&self) -> Result<Catalog, InputError> {
        self.catalog
            .as_deref()
            .map_or_else(|| Ok(embedded_catalog()), |path| read_priced_catalog(path, &self.retail_prices))
    }
}

#[derive(clap::Args)]
pub struct InputArgs {
    /// Manifests in YAML or JSON: a file, a folder, or - for standard input. May be repeated
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    files: Vec<PathBuf>,
    /// Start from a snapshot of the live cluster, to which any manifests are added. Nothing is written to the cluster
    #[arg(long)]
    from_cluster: bool,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    catalog: CatalogArgs,
}

pub struct Input {
    /// Has at least one NodePool.
    pub manifests: Manifests,
    pub catalog: Arc<Catalog>,
}

impl InputArgs {
    /// Reads everything and prints the warnings. `other` is offered the kinds that [`Manifests`] does not hold.
    pub fn load(&self, other: impl FnMut(Foreign<'_>) -> Result<bool, InputError>) -> Result<Input, Failure> {
        self.check_sources(None)?;
        self.load_with(Reading::default(), other)
    }

    /// Like [`InputArgs::load`], with the Scenario among the manifests, and a trace.
    pub fn load_timed(
        &self,
        trace: Option<&PathBuf>,
        other: impl FnMut(Foreign<'_>) -> Result<bool, InputError>,
    ) -> Result<Input, Failure> {
        self.check_sources(trace)?;
        self.load_with(
            Reading { reads_scenario: true, trace: trace.map(PathBuf::as_path), ..Reading::default() },
            other,
        )
    }

    fn load_with(
        &self,
        Reading { reads_scenario, trace, .. }: Reading<'_>,
        other: impl FnMut(Foreign<'_>) -> Result<bool, InputError>,
    ) -> Result<Input, Failure> {
        let mut snapshot = self.from_cluster.then(Vec::new);
        if let Some(text) = &mut snapshot {
            self.cluster.snapshot(text)?;
        }
        let (manifests, catalog) = thread::scope(|scope| {
            let catalog = scope.spawn(|| self.catalog.load());
            let mut converter = Converter::for_planning();
            let reading =
                Reading { snapshot, sources: &self.files, reads_scenario, trace, converter: Some(&mut converter) };
            let manifests = Manifests::read_from(reading, other);
            (manifests, catalog.join().unwrap_or_else(|payload| panic::resume_unwind(payload)))
        });
        let mut manifests = manifests?;
        let catalog = Arc::new(manifests.apply_classes(catalog?));
        manifests.ensure_pool(&catalog);
        manifests.warnings.iter().for_each(|warning| output::warn(warning));
        Ok(Input { manifests, catalog })
    }

    /// Everything, with the pods that need a node.
    pub fn problem(&self, planning: &PlanningArgs) -> Result<Problem, Failure> {
        self.problem_with(planning, |_| Ok(false))
    }

    /// Like [`InputArgs::problem`], with `other` as for [`InputArgs::load`].
    pub fn problem_with(
        &self,
        planning: &PlanningArgs,
        other: impl FnMut(Foreign<'_>) -> Result<bool, InputError>,
    ) -> Result<Problem, Failure> {
        let Input { mut manifests, catalog } = self.load(other)?;
        if let Some(warning) = manifests.drop_unusable_pools() {
            output::warn(&warning);
        }
        manifests.spread_by_default(&planning.default_spread());
        let (mut pending, (buffer_pods, skipped)) = (manifests.pending_pods(), manifests.buffer_pods());
        pending.extend(buffer_pods);
        skipped.iter().for_each(|warning| output::warn(warning));
        // Their strategies decide which pods can be moved by a surge.
        let deployments = manifests.workloads.into_iter().filter(|workload| workload.kind == WorkloadKind::Deployment);
        manifests.cluster.deployments.extend(deployments.map(Arc::new));
        let options = planning.options();
        Ok(Problem { cluster: manifests.cluster, catalog, pending, options, ..Problem::default() })
    }

    /// Reads the live cluster if no file is named.
    pub fn or_from_cluster(self) -> Self {
        Self { from_cluster: self.from_cluster || self.files.is_empty(), ..self }
    }

    fn check_sources(&self, trace: Option<&PathBuf>) -> Result<(), InputError> {
        if self.cluster.is_given() && !self.from_cluster {
            return Err(InputError::new("--kubeconfig is given, but no cluster is read", "add --from-cluster"));
        }
        if self.files.is_empty() && !self.from_cluster && trace.is_none() {
            return Err(InputError::new(
                "no manifests given",
                "name a file, a folder or - with -f, or pass --from-cluster",
            ));
        }
        if self.files.iter().chain(&self.catalog.catalog).chain(trace).filter(|path| *path == Path::new("-")).count()
            > 1
        {
            return Err(InputError::new("standard input is named twice", "give - only once"));
        }
        Ok(())
    }
}

/// Reads the value of an option.
pub fn duration(text: &str) -> Result<SignedDuration, String> {
    parse_duration(text).map_err(|error| error.remedy())
}
