//! `tenon plan`.

use std::mem::ManuallyDrop;

use tenon_planner::{Effort, Problem};
use tenon_report::{PlanReport, plan_text};

use crate::failure::Failure;
use crate::input::{Input, InputArgs};
use crate::output;
use crate::planning::PlanningArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    /// How to print the plan
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    /// Exit with status 1 if any pod is unschedulable
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    planning: PlanningArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// A table, in which a large plan's nodes are grouped by type
    Table,
    /// A table with every node and every reason
    Wide,
    Json,
    Yaml,
}

pub fn run(args: &Args) -> Result<(), Failure> {
    let Input { mut manifests, catalog } = args.input.load(|_| Ok(false))?;
    if let Some(warning) = manifests.drop_unusable_pools() {
        output::warn(&warning);
    }
    let pending = manifests.pending_pods();
    let options = args.planning.options();
    // The process is about to end, which frees a large problem faster than dropping it would.
    let problem =
        ManuallyDrop::new(Problem { cluster: manifests.cluster, catalog, pending, options, ..Problem::default() });
    let plan = ManuallyDrop::new(tenon_planner::plan(&problem, Effort::Normal));
    match args.output {
        Format::Table => output::print_text(&plan_text(&plan, &problem.catalog, false)),
        Format::Wide => output::print_text(&plan_text(&plan, &problem.catalog, true)),
        Format::Json => output::print_json(&PlanReport::new(&plan, &problem.catalog)),
        Format::Yaml => output::print_yaml(&PlanReport::new(&plan, &problem.catalog)),
    }?;
    match plan.unschedulable.iter().map(|group| group.pods.len()).sum::<usize>() {
        left @ 1.. if args.strict => Err(Failure::Failed(format!("{left} of the pods cannot be scheduled (--strict)"))),
        _ => Ok(()),
    }
}
