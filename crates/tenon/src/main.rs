//! The `tenon` command. Each subcommand is a module with its `Args` and a `run` function.

mod catalog;
mod failure;
mod input;
mod output;
mod plan;
mod planning;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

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
    /// List, filter or export instance types and their prices
    Catalog(catalog::Args),
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Plan(args) => plan::run(&args),
        Command::Catalog(args) => catalog::run(&args),
    };
    outcome.map_or_else(failure::Failure::report, |()| ExitCode::SUCCESS)
}
