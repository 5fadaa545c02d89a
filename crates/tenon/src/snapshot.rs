//! `tenon snapshot`.

use std::io::{self, BufWriter};

use crate::cluster::ClusterArgs;
use crate::failure::Failure;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub fn run(args: &Args) -> Result<(), Failure> {
    args.cluster.snapshot(&mut BufWriter::new(io::stdout().lock()))
}
