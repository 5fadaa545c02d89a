//! `tenon migrate`.

use std::path::PathBuf;

use tenon_api::{InputError, read_objects};
use tenon_convert::Converter;
use tenon_kube::Election;
use tenon_migrate::{Lock, Runner, Settings, Survey};
use tenon_model::Timestamp;

use crate::cluster::{ClusterArgs, block_on};
use crate::convert::OptionArgs;
use crate::failure::Failure;
use crate::output::{print_text, warn};

#[derive(clap::Args)]
pub struct Args {
    /// Take the steps, rather than only show them
    #[arg(long)]
    apply: bool,
    /// Where the old objects are saved first
    #[arg(long, value_name = "FOLDER", default_value = "tenon-migration")]
    save_to: PathBuf,
    /// The name that instances are tagged with [default: from the ConfigMap karpenter-global-settings]
    #[arg(long, env, value_name = "NAME")]
    cluster_name: Option<String>,
    /// Also move nodes that their Provisioner or template no longer allows, which Tenon will replace
    #[arg(long)]
    allow_drift: bool,
    /// What stands in for launch templates: InstanceGroups, or launch template versions. Repeatable
    #[arg(short, long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    conversion: OptionArgs,
    /// The controllers' Lease, which is looked for in every namespace
    #[arg(long, env, value_name = "NAME", default_value = "karpenter-leader-election")]
    leader_election_name: String,
    /// Where Tenon will keep its Lease, if not where Karpenter did [default: the kubeconfig's namespace]
    #[arg(long, env, value_name = "NAMESPACE")]
    leader_election_namespace: Option<String>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub fn run(args: &Args) -> Result<(), Failure> {
    let mut converter = Converter::new(args.conversion.load()?);
    if !args.files.is_empty() {
        read_objects(&args.files, |found| converter.add(found))?.iter().for_each(|warning| warn(warning));
    }
    block_on(migrate(args, converter))
}

async fn migrate(args: &Args, converter: Converter) -> Result<(), Failure> {
    let (cluster, aws) = (args.cluster.connect().await?, crate::aws::connect(None).await?);
    let namespace = args.leader_election_namespace.clone().unwrap_or_else(|| cluster.namespace().to_owned());
    let mut lock = Lock::read(&cluster, &Election { namespace, name: args.leader_election_name.clone() }).await?;
    let survey = Survey::take(&cluster, &aws).await?;
    let controllers = lock.check_is_free().and_then(|()| survey.check_old_controller_is_gone());

    let name = args.cluster_name.as_deref().filter(|name| !name.is_empty()).or(survey.cluster_name());
    let unnamed = || InputError::new("the cluster has no name", "set --cluster-name or CLUSTER_NAME");
    let cluster_name = name.ok_or_else(unnamed)?.to_owned();
    let settings = Settings { cluster_name, allow_drift: args.allow_drift, now: Timestamp::now() };
    let mut plan = tenon_migrate::plan(&survey, converter, &settings)?;
    plan.check_classes(&aws, &settings).await?;
    plan.warnings.iter().for_each(|warning| warn(warning));
    if !plan.obstacles.is_empty() {
        return Err(Failure::Failed(Vec::from_iter(plan.obstacles.iter().map(ToString::to_string)).join("\nerror: ")));
    }
    if plan.steps.is_empty() && !lock.is_left_over() {
        return print_text("Nothing is left to migrate.\n");
    }

    let (folder, count) = (args.save_to.display(), plan.steps.len());
    let show = |index: usize| print_text(&format!("{:>4}/{count} {}\n", index + 1, plan.steps[index]));
    let rehearsal = Runner::new(&cluster, &aws, &survey).rehearse(&plan.steps);
    if !args.apply {
        (0..count).try_for_each(show)?;
        rehearsal.await?;
        if let Err(error) = controllers {
            warn(&format!("--apply would refuse for now: {error}"));
        }
        return print_text(&format!(
            "Every step passed a dry run, and nothing was changed. --apply saves the old objects in {folder}, takes \
             the steps, and frees the Lease.\n"
        ));
    }

    controllers?;
    rehearsal.await?;
    tenon_migrate::save(&args.save_to, &survey, &plan)?;
    print_text(&format!("The old objects are saved in {folder}.\n"))?;
    lock.acquire().await?;
    let mut runner = Runner::new(&cluster, &aws, &survey);
    for (index, step) in plan.steps.iter().enumerate() {
        lock.keep().await?;
        show(index)?;
        runner.take(step).await.inspect_err(|_| warn("the Lease stays taken until a run of this command finishes"))?;
    }
    lock.release().await?;
    print_text(&format!("Done. Start Tenon with --provider aws --cluster-name {}.\n", settings.cluster_name))
}

impl From<tenon_migrate::Error> for Failure {
    fn from(error: tenon_migrate::Error) -> Self {
        Self::Failed(error.to_string())
    }
}
