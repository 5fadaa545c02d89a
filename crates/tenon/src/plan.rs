//! `tenon plan`.

use std::mem::ManuallyDrop;

use serde::Serialize;
use tenon_model::WorkspaceEstimate;
use tenon_planner::{Effort, Plan, Problem, Repack};
use tenon_report::{
    MovesReport, PlanReport, RepackReport, WithWorkspaces, add_workspace_nodes, moves_text, plan_text, repack_text,
    total_text, workspaces_text,
};

use crate::failure::Failure;
use crate::input::InputArgs;
use crate::outlook::OutlookArgs;
use crate::output;
use crate::planning::PlanningArgs;
use crate::workspaces::{WorkspaceArgs, estimate_and_warn};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    /// How to print the plan
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    /// Exit with status 1 if any pod is unschedulable, or a Workspace's model does not fit
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    repack: RepackArgs,
    /// Also list the nodes that Tenon would remove or replace now, with each move's saving and evictions
    #[arg(long, conflicts_with = "repack")]
    consolidate: bool,
    #[command(flatten)]
    outlook: OutlookArgs,
    #[command(flatten)]
    planning: PlanningArgs,
    #[command(flatten)]
    workspaces: WorkspaceArgs,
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

#[derive(clap::Args)]
pub struct RepackArgs {
    /// Plan the running pods afresh as well, to tell what the cluster would cost under Tenon
    #[arg(long, value_name = "NODES", num_args = 0..=1, require_equals = true, default_missing_value = "managed")]
    repack: Option<Replaced>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Replaced {
    /// The nodes of NodePools, or every node if none is in a NodePool yet
    Managed,
    /// Also the nodes that are in no NodePool
    All,
}

impl RepackArgs {
    pub fn is_asked(&self) -> bool {
        self.repack.is_some()
    }

    pub fn repack(&self, problem: &Problem) -> Option<Repack> {
        self.repack.map(|replaced| tenon_planner::repack(problem, replaced == Replaced::All, Effort::Normal))
    }
}

pub fn run(args: &Args) -> Result<(), Failure> {
    let mut workspaces = args.workspaces.reader()?;
    // Those modes are about the nodes that run. They warn of Kaito's objects as skipped.
    let reads_workspaces = !args.consolidate && !args.repack.is_asked();
    let problem = args.input.problem_with(&args.planning, |found| Ok(reads_workspaces && workspaces.read(found)?))?;
    // The process is about to end, which frees a large problem faster than dropping it would.
    let mut problem = ManuallyDrop::new(problem);
    if let Some(repack) = args.repack.repack(&problem) {
        let text = |in_full| plan_text(&repack.plan, &problem.catalog, in_full) + "\n" + &repack_text(&repack);
        return print(args, &repack.plan, text, || RepackReport::new(&repack));
    }
    let plan = ManuallyDrop::new(plan_and_warn(&mut problem));
    if args.consolidate {
        let outlook = args.outlook.outlook(&problem, &plan);
        let pending =
            |in_full| (!problem.pending.is_empty()).then(|| plan_text(&plan, &problem.catalog, in_full) + "\n");
        let text = |in_full| pending(in_full).unwrap_or_default() + &moves_text(&outlook, in_full);
        return print(args, &plan, text, || MovesReport::new(&plan, &problem.catalog, &outlook));
    }
    let estimates = estimate_and_warn(&workspaces, &problem.catalog, &problem.cluster)?;
    if !estimates.is_empty() {
        return print_with_workspaces(args, &problem, &plan, &estimates);
    }
    print(
        args,
        &plan,
        |in_full| plan_text(&plan, &problem.catalog, in_full),
        || PlanReport::new(&plan, &problem.catalog),
    )
}

fn print_with_workspaces(
    args: &Args,
    problem: &Problem,
    of_pods: &Plan,
    estimates: &[WorkspaceEstimate],
) -> Result<(), Failure> {
    let (mut plan, catalog) = (of_pods.clone(), &problem.catalog);
    add_workspace_nodes(&mut plan, estimates);
    let text = |in_full| {
        let has_more = !problem.pending.is_empty() || !of_pods.nodes.is_empty();
        let mut parts = Vec::from_iter(has_more.then(|| plan_text(of_pods, catalog, in_full)));
        parts.extend([workspaces_text(estimates, in_full), total_text(&plan, estimates, catalog)]);
        parts.join("\n")
    };
    print(args, &plan, text, || WithWorkspaces::new(PlanReport::new(&plan, catalog), estimates))?;
    match estimates.iter().filter(|estimate| !estimate.fits()).count() {
        left @ 1.. if args.strict => Err(Failure::Failed(format!("{left} of the models cannot be served (--strict)"))),
        _ => Ok(()),
    }
}

/// Plans as the controllers would, static pools included.
pub fn plan_and_warn(problem: &mut Problem) -> Plan {
    let (plan, warnings) = tenon_control::plan_offline(problem, Effort::Normal);
    warnings.iter().for_each(|warning| output::warn(warning));
    plan
}

fn print<R: Serialize>(
    args: &Args,
    plan: &Plan,
    text: impl Fn(bool) -> String,
    report: impl Fn() -> R,
) -> Result<(), Failure> {
    match args.output {
        Format::Table => output::print_text(&text(false)),
        Format::Wide => output::print_text(&text(true)),
        Format::Json => output::print_json(&report()),
        Format::Yaml => output::print_yaml(&report()),
    }?;
    match plan.unschedulable.iter().map(|group| group.pods.len()).sum::<usize>() {
        left @ 1.. if args.strict => Err(Failure::Failed(format!("{left} of the pods cannot be scheduled (--strict)"))),
        _ => Ok(()),
    }
}
