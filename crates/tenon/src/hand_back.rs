//! `tenon hand-back`: clears what a Tenon that was killed leaves behind, and that Karpenter would not clear.

use serde_json::{Value as Json, json};
use tenon_control::SURGED_POD;
use tenon_kube::{Cluster, Resource, Verb};
use tenon_model::keys::RESERVED_TAINT;

use crate::cluster::{ClusterArgs, block_on};
use crate::failure::Failure;
use crate::output;

const DEPLOYMENT: Resource = Resource::new("apps/v1", "Deployment", "deployments");
/// Nodes change all the time, so a write may well meet a newer version. It is then tried again in the next round.
const ROUNDS: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    cluster: ClusterArgs,
    /// Say what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: &Args) -> Result<(), Failure> {
    block_on(async {
        let cluster = args.cluster.connect().await?;
        lift_reservations(&cluster, args.dry_run).await?;
        report_surges(&cluster).await
    })
}

async fn lift_reservations(cluster: &Cluster, dry_run: bool) -> Result<(), Failure> {
    for _ in 0..ROUNDS {
        let mut is_done = true;
        for node in cluster.objects(Resource::NODE, |text| text.contains(RESERVED_TAINT)).await? {
            let Some(patch) = without_reservation(&node) else { continue };
            let name = text(&node["metadata"]["name"]);
            match cluster.submit(Verb::Merge, Resource::NODE, &patch, dry_run).await {
                Ok(_) if dry_run => print_line(format!("node/{name}: would lose the taint {RESERVED_TAINT}"))?,
                Ok(_) => print_line(format!("node/{name}: removed the taint {RESERVED_TAINT}"))?,
                Err(failure) if failure.is(404) => {}
                Err(failure) if failure.is(409) => is_done = false,
                Err(failure) => {
                    let remedy = "use an account that may patch nodes, and run this again";
                    return Err(Failure::Failed(format!("cannot untaint node {name}: {failure}\nhelp: {remedy}")));
                }
            }
        }
        if is_done {
            return print_line(if dry_run { "dry run: nothing was changed" } else { "no node is reserved" }.into());
        }
    }
    Err(Failure::Failed("some reserved nodes keep changing\nhelp: stop Tenon, and run this again".into()))
}

/// A patch replaces the whole list, so it holds only for the version that was read.
fn without_reservation(node: &Json) -> Option<Json> {
    let taints = node["spec"]["taints"].as_array()?;
    let others: Vec<&Json> = taints.iter().filter(|taint| taint["key"] != RESERVED_TAINT).collect();
    let metadata = json!({"name": node["metadata"]["name"], "resourceVersion": node["metadata"]["resourceVersion"]});
    (others.len() < taints.len()).then(|| json!({"metadata": metadata, "spec": {"taints": others}}))
}

/// A surge is an ordinary rollout. Taking its annotation off would start another, so that is left to its owner.
async fn report_surges(cluster: &Cluster) -> Result<(), Failure> {
    for deployment in cluster.objects(DEPLOYMENT, |text| text.contains(SURGED_POD)).await? {
        let count = |field: &str| deployment["status"][field].as_u64().unwrap_or(0);
        let has_surged = deployment["spec"]["template"]["metadata"]["annotations"][SURGED_POD].is_string();
        if has_surged && count("replicas") > count("updatedReplicas") {
            let [namespace, name] = ["namespace", "name"].map(|field| text(&deployment["metadata"][field]));
            output::warn(&format!(
                "Deployment {namespace}/{name} is in a rollout, which may be a surge of Tenon's. It ends by itself once \
                 the new pod is Ready; to call it off: kubectl -n {namespace} rollout undo deployment {name}"
            ));
        }
    }
    Ok(())
}

fn text(value: &Json) -> &str {
    value.as_str().unwrap_or_default()
}

fn print_line(line: String) -> Result<(), Failure> {
    output::print_text(&(line + "\n"))
}
