//! `tenon simulate`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{panic, thread};

use indicatif::{ProgressBar, ProgressStyle};
use tenon_api::{InputError, KwokProvider, Manifests, with_stand_ins};
use tenon_control::Gates;
use tenon_model::{Catalog, SignedDuration};
use tenon_sim::{Run, Simulation, WorldConfig};

use crate::compare::{CompareArgs, ReportArgs};
use crate::failure::Failure;
use crate::input::{Input, InputArgs, duration};
use crate::output;
use crate::planning::PlanningArgs;
use crate::variant::Variant;
use crate::workspaces::{WorkspaceArgs, estimate_and_warn};

/// A run that is over sooner shows no progress bar.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    /// A workload to replay: a SimKube .sktrace file, or a CSV of tasks
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// How long to simulate, in place of the Scenario's duration or the trace's length
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    duration: Option<SignedDuration>,
    /// Also run the workload under the NodePools in FILE. May be repeated
    #[arg(long = "variant", value_name = "NAME=FILE")]
    variants: Vec<Variant>,
    #[command(flatten)]
    compare: CompareArgs,
    #[command(flatten)]
    report: ReportArgs,
    /// Decides names, which machines are interrupted, and kube-scheduler's choice among equal nodes. The same seed
    /// gives the same output
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    planning: PlanningArgs,
    #[command(flatten)]
    workspaces: WorkspaceArgs,
}

pub fn run(args: &Args) -> Result<(), Failure> {
    Variant::check_names(&args.variants)?;
    args.report.check()?;
    let mut provider = KwokProvider::default();
    let mut workspaces = args.workspaces.reader()?;
    let Input { mut manifests, catalog } =
        args.input.load_timed(args.trace.as_ref(), |found| Ok(workspaces.read(found)? || provider.read(found)?))?;
    let estimates = estimate_and_warn(&workspaces, &catalog, &manifests.cluster)?;
    manifests.cluster.claims.extend(estimates.iter().flat_map(|own| &own.claims).cloned().map(Arc::new));
    manifests.scenario.duration = args.duration.or(manifests.scenario.duration);
    // Written into the pods, the defaults bind the simulated scheduler too.
    manifests.spread_by_default(&args.planning.default_spread());

    let config = args.config(with_stand_ins(catalog, &estimates));
    let mut variants = Vec::new();
    for variant in &args.variants {
        let varied = Manifests { cluster: variant.of(&manifests.cluster)?, ..manifests.clone() };
        variants.push(simulation(&config, varied)?.named(&variant.name));
    }
    let mut simulations = vec![simulation(&config, manifests)?];
    simulations.extend(args.compare.baseline(&simulations[0], &provider)?);
    if simulations.len() > 1 && estimates.iter().any(|own| !own.claims.is_empty()) {
        output::warn("Cluster Autoscaler does not serve Kaito's claims, so only Tenon's costs include their nodes");
    }
    simulations.extend(variants);
    simulations[0].warnings().iter().for_each(|warning| output::warn(warning));

    args.report.write(&run_all(&simulations), simulations[0].catalog(), &estimates)
}

impl Args {
    fn config(&self, catalog: Arc<Catalog>) -> WorldConfig {
        let mut config = WorldConfig { seed: self.seed, ..WorldConfig::new(catalog) };
        config.settings.seed = self.seed;
        config.settings.placement = self.planning.placement();
        config.settings.planner = self.planning.options();
        // The objects are in the user's files, so they are meant to count.
        config.settings.gates =
            Gates { capacity_buffer: true, node_overlay: true, static_capacity: true, ..Gates::default() };
        config
    }
}

fn simulation(config: &WorldConfig, manifests: Manifests) -> Result<Simulation, InputError> {
    let owners = manifests.pod_owners();
    Simulation::new(config.clone(), manifests.cluster, manifests.workloads, owners, manifests.scenario)
        .map_err(|error| InputError::new(error.problem, error.remedy))
}

/// Side by side, under one progress bar. The bar is drawn only if standard error is a terminal.
fn run_all(simulations: &[Simulation]) -> Vec<Run> {
    let millis = |time: SignedDuration| time.as_millis() as u64;
    let style = ProgressStyle::with_template("simulating {wide_bar} {percent:>3}%, {eta} left");
    let bar = ProgressBar::new(simulations.iter().map(|simulation| millis(simulation.duration())).sum())
        .with_style(style.expect("the template is valid"));
    let run = |simulation: &Simulation| {
        let mut unshown = SignedDuration::ZERO;
        simulation.run(|passed| {
            unshown += passed;
            if bar.elapsed() > PATIENCE {
                bar.inc(millis(std::mem::take(&mut unshown)));
            }
        })
    };
    let runs = thread::scope(|scope| {
        let threads: Vec<_> = simulations.iter().map(|simulation| scope.spawn(|| run(simulation))).collect();
        threads.into_iter().map(|own| own.join().unwrap_or_else(|payload| panic::resume_unwind(payload))).collect()
    });
    bar.finish_and_clear();
    runs
}
