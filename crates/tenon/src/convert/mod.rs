//! `tenon convert`: older objects in, v1 objects out.

mod kops;

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use serde_json::Value as Json;
use tenon_api::{InputError, read_objects};
use tenon_convert::{Conversion, Converter, Options};

use crate::failure::Failure;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// Objects in YAML or JSON, or the output of `aws ec2 describe-launch-template-versions`: a file, a folder, or -
    /// for standard input. May be repeated
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    options: OptionArgs,
}

#[derive(clap::Args)]
pub struct OptionArgs {
    /// The instance profile for templates that name none, in place of the setting aws.defaultInstanceProfile
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    instance_profile: Option<String>,
    #[command(flatten)]
    kops: kops::KopsArgs,
}

impl OptionArgs {
    pub fn load(&self) -> Result<Options, InputError> {
        Ok(Options { instance_profile: self.instance_profile.clone(), kops: self.kops.load()?, ..Options::default() })
    }
}

pub fn run(args: &Args) -> Result<(), Failure> {
    let (mut converter, mut other_kinds) = (Converter::new(args.options.load()?), BTreeSet::new());
    let mut warnings = read_objects(&args.files, |found| {
        let is_taken = converter.add(found)?;
        if !is_taken && !found.kind.is_empty() {
            other_kinds.insert(found.kind.escape_debug().to_string());
        }
        Ok(is_taken)
    })?;
    let Conversion { objects, warnings: of_conversion } = converter.finish()?;
    warnings.extend(of_conversion);
    if !other_kinds.is_empty() {
        let kinds = Vec::from_iter(other_kinds).join(", ");
        warnings.push(format!("only checked for retired names, and not printed: {kinds}"));
    }
    if objects.iter().any(|object| object["kind"] == "NodeClaim" && object["status"]["providerID"].is_string()) {
        let problem = "creating a NodeClaim drops its status, and so launches another machine";
        warnings.push(format!("{problem}; move running nodes with `tenon migrate`"));
    }
    if objects.is_empty() {
        warnings.push("found nothing to convert".into());
    }
    warnings.iter().for_each(|warning| output::warn(warning));
    output::print_text(&yaml(&objects)?)
}

/// One document each.
pub fn yaml(objects: &[Json]) -> Result<String, Failure> {
    let documents: Result<Vec<_>, _> = objects.iter().map(serde_saphyr::to_string).collect();
    Ok(documents.map_err(|error| Failure::Failed(format!("cannot write YAML: {error}")))?.join("---\n"))
}
