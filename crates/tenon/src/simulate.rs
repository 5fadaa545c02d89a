//! `tenon simulate`.

use tenon_api::{InputError, read_scenario};
use tenon_control::Gates;
use tenon_report::{SimulationReport, simulation_text};
use tenon_sim::{Simulation, WorldConfig};

use crate::failure::Failure;
use crate::input::{Input, InputArgs};
use crate::output::{self, Format};
use crate::planning::PlanningArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    /// Decides names, and kube-scheduler's choice among equal nodes. The same seed gives the same output
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    planning: PlanningArgs,
}

pub fn run(args: &Args) -> Result<(), Failure> {
    let mut scenario = None;
    let Input { mut manifests, catalog } = args.input.load(|found| read_scenario(found, &mut scenario))?;
    let mut config = WorldConfig { seed: args.seed, ..WorldConfig::new(catalog.clone()) };
    config.settings.seed = args.seed;
    config.settings.placement = args.planning.placement();
    config.settings.planner = args.planning.options();
    // The objects are in the user's files, so they are meant to count.
    config.settings.gates =
        Gates { capacity_buffer: true, node_overlay: true, static_capacity: true, ..Gates::default() };
    // Written into the pods, the defaults bind the simulated scheduler too.
    manifests.spread_by_default(&args.planning.default_spread());

    let owners = manifests.pod_owners();
    let simulation =
        Simulation::new(config, manifests.cluster, manifests.workloads, owners, scenario.unwrap_or_default())
            .map_err(|error| InputError::new(error.problem, error.remedy))?;
    simulation.warnings().iter().for_each(|warning| output::warn(warning));
    let run = simulation.run();
    args.output.print(&SimulationReport::new(&run, &catalog), || simulation_text(&run, &catalog))
}
