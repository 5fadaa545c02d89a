//! The `tenon` command. Each subcommand is a module with its `Args` and a `run` function.

#[cfg(feature = "aws")]
mod aws;
#[cfg(feature = "azure")]
mod azure;
mod catalog;
#[cfg(any(feature = "aws", feature = "azure"))]
mod cloud;
mod cluster;
mod compare;
mod convert;
mod doctor;
mod explain;
mod failure;
mod hand_back;
mod input;
#[cfg(feature = "aws")]
mod migrate;
mod outlook;
mod output;
mod plan;
mod planning;
mod run;
mod simulate;
mod snapshot;
mod top;
mod variant;
mod workspaces;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// glibc's allocator keeps what one thread has freed from the others, so a relist would add to the planner's peak.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A Kubernetes node autoscaler that speaks Karpenter's API.
#[derive(Parser)]
#[command(name = "tenon", version, after_help = "Exit status: 0 done, 1 failed, 2 bad usage or input.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Find the cheapest nodes for the pods in some manifests
    Plan(plan::Args),
    /// Say why a pod goes where it does, or why a node has its type and price
    #[command(subcommand)]
    Explain(explain::Subject),
    /// Run the autoscaler on some manifests in virtual time
    Simulate(simulate::Args),
    /// List, filter or export instance types and their prices
    Catalog(catalog::Args),
    /// Print v1 objects for those of an older Karpenter, or for kOps InstanceGroups
    Convert(convert::Args),
    /// Move the running nodes of Karpenter 0.31 or older to NodePools, without replacing them
    #[cfg(feature = "aws")]
    Migrate(migrate::Args),
    /// Autoscale a live cluster
    Run(Box<run::Args>),
    /// Watch the nodes, pending pods and decisions of a running Tenon
    Top(top::Args),
    /// Clear the taints that a Tenon which was killed has left, before or after Karpenter takes the cluster back
    HandBack(hand_back::Args),
    /// Check that a live cluster is fit for Tenon and Kaito. Changes nothing
    Doctor(doctor::Args),
    /// Print the CustomResourceDefinitions that `run` needs
    Crds {
        /// Add what Kaito's releases use: Machines, v1beta1 NodeClaims, an empty class group and KaitoNodeClass
        #[arg(long)]
        legacy: bool,
    },
    /// Print what Tenon needs from a live cluster, without its secrets
    Snapshot(snapshot::Args),
    /// Print a script that makes a shell complete Tenon's commands and options
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    let outcome = match Cli::parse_from(run::with_double_dashes(std::env::args_os())).command {
        Command::Plan(args) => plan::run(&args),
        Command::Explain(subject) => explain::run(subject),
        Command::Simulate(args) => simulate::run(&args),
        Command::Catalog(args) => catalog::run(&args),
        Command::Convert(args) => convert::run(&args),
        #[cfg(feature = "aws")]
        Command::Migrate(args) => migrate::run(&args),
        Command::HandBack(args) => hand_back::run(&args),
        Command::Doctor(args) => doctor::run(&args),
        Command::Run(args) => run::run(&args),
        Command::Top(args) => top::run(&args),
        Command::Crds { legacy: true } => output::print_text(&tenon_api::crds::with_legacy().join("---\n")),
        Command::Crds { legacy: false } => output::print_text(&tenon_api::crds::ALL.join("---\n")),
        Command::Snapshot(args) => snapshot::run(&args),
        Command::Completions { shell } => output::print_text(&completions(shell)),
    };
    outcome.map_or_else(failure::Failure::report, |()| ExitCode::SUCCESS)
}

/// Written to memory first, as the generator panics on a closed pipe.
fn completions(shell: clap_complete::Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "tenon", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}
