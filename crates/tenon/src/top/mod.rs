//! `tenon top`.

mod source;
mod terminal;

use std::io::{self, IsTerminal};
use std::time::Duration;

use tenon_control::overview::{LONGEST_FILTER, NodeOrder, Selection};
use tenon_report::top_lines;

use crate::cluster::block_on;
use crate::failure::Failure;
use crate::input::duration;
use crate::output::{Format, print_json_for_terminal};
use source::Source;

const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
    /// Where the live page is served
    #[arg(long, env = "TENON_URL", default_value = "http://127.0.0.1:8082")]
    url: Source,
    /// Print once and exit, as when the output is not a terminal
    #[arg(long)]
    once: bool,
    /// How often to refresh
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = interval)]
    interval: Duration,
    /// List only the nodes, pods and decisions that contain all these words
    #[arg(long, value_name = "WORDS", default_value = "", hide_default_value = true, value_parser = filter)]
    filter: String,
    /// The order of the nodes: price, emptiest, newest or name
    #[arg(long, value_name = "ORDER", default_value = "price")]
    sort: NodeOrder,
    /// How to print. JSON and YAML are printed once
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

pub fn run(args: &Args) -> Result<(), Failure> {
    let selection = Selection { filter: args.filter.clone(), order: args.sort };
    let can_redraw = io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb");
    block_on(async {
        let status = args.url.fetch(&selection).await?;
        match args.output {
            Format::Table if can_redraw && !args.once => {
                terminal::follow(&args.url, selection, status, args.interval).await
            }
            Format::Json => print_json_for_terminal(&status),
            format => {
                format.print(&status, || top_lines(&status, None).into_iter().map(|line| line.text + "\n").collect())
            }
        }
    })
}

fn interval(text: &str) -> Result<Duration, String> {
    let interval = Duration::try_from(duration(text)?).ok().filter(|interval| *interval >= SHORTEST_INTERVAL);
    interval.ok_or_else(|| format!("use {SHORTEST_INTERVAL:?} or more"))
}

fn filter(text: &str) -> Result<String, String> {
    let fits = text.chars().count() <= LONGEST_FILTER;
    fits.then(|| text.into()).ok_or_else(|| format!("use at most {LONGEST_FILTER} characters"))
}
