//! `tenon explain`.

use tenon_api::InputError;
use tenon_model::ObjectKey;
use tenon_planner::{Plan, Problem, explain_existing_node, explain_planned_node, explain_pod};
use tenon_report::{NodeReport, PodReport, named_nodes, node_text, pod_text};

use crate::failure::Failure;
use crate::input::InputArgs;
use crate::outlook::OutlookArgs;
use crate::output::Format;
use crate::plan::{RepackArgs, plan_and_warn};
use crate::planning::PlanningArgs;

const SUGGESTIONS: usize = 3;

#[derive(clap::Subcommand)]
pub enum Subject {
    /// Where a pod runs or would go, or why it cannot be scheduled
    Pod {
        /// NAMESPACE/NAME, or a name in --namespace
        name: String,
        /// The namespace of a name that has none
        #[arg(short, long, default_value = "default")]
        namespace: String,
        #[command(flatten)]
        args: Args,
    },
    /// Why a node has its type and price, and why it is still there
    Node {
        /// A Node, a NodeClaim, or a new node as `tenon plan` names it
        name: String,
        #[command(flatten)]
        outlook: OutlookArgs,
        #[command(flatten)]
        args: Args,
    },
}

#[derive(clap::Args)]
#[command(after_help = "Without -f, the live cluster is read.")]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    /// How to print the answer
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    #[command(flatten)]
    repack: RepackArgs,
    #[command(flatten)]
    planning: PlanningArgs,
}

pub fn run(subject: Subject) -> Result<(), Failure> {
    match subject {
        Subject::Pod { name, namespace, args } => {
            let (namespace, name) = name.split_once('/').unwrap_or((&namespace, &name));
            pod(&ObjectKey::new(namespace, name), args)
        }
        Subject::Node { name, outlook, args } => node(&name, &outlook, args),
    }
}

impl Args {
    fn plan(self) -> Result<(Problem, Plan), Failure> {
        let mut problem = self.input.or_from_cluster().problem(&self.planning)?;
        Ok(match self.repack.repack(&problem) {
            Some(repack) => (repack.problem, repack.plan),
            None => {
                let plan = plan_and_warn(&mut problem);
                (problem, plan)
            }
        })
    }
}

fn pod(key: &ObjectKey, args: Args) -> Result<(), Failure> {
    let output = args.output;
    let (problem, plan) = args.plan()?;
    let pods = || problem.pending.iter().chain(&problem.cluster.pods);
    let Some(pod) = pods().find(|pod| pod.meta.key() == *key) else {
        let known = pods().map(|pod| (pod.meta.name.to_string(), pod.meta.key().to_string()));
        let otherwise = "the input has no pods; a workload's are named NAME-0, NAME-1 and so on";
        return Err(unknown(format!("there is no pod {:?}", key.to_string()), &key.name, known, otherwise));
    };
    let report = PodReport::new(&explain_pod(&problem, &plan, pod), &plan);
    output.print(&report, || pod_text(&report))
}

fn node(name: &str, outlook: &OutlookArgs, args: Args) -> Result<(), Failure> {
    let (output, is_todays) = (args.output, !args.repack.is_asked());
    let (problem, plan) = args.plan()?;
    let planned = || named_nodes(&plan).map(|(name, _)| name);
    let explanation = explain_existing_node(&problem, &plan, name)
        .or_else(|| Some(explain_planned_node(&problem, &plan, planned().position(|own| own == name)?)));
    let Some(explanation) = explanation else {
        let nodes = problem.cluster.nodes.iter().map(|node| &node.meta.name);
        let existing = nodes.chain(problem.cluster.claims.iter().map(|claim| &claim.meta.name));
        let known = planned().chain(existing.map(ToString::to_string)).map(|name| (name.clone(), name));
        let message = format!("there is no Node, NodeClaim or planned node {name:?}");
        return Err(unknown(message, name, known, "the input has no nodes, and the plan adds none"));
    };
    let prospect =
        explanation.host.as_ref().filter(|_| is_todays).and_then(|_| outlook.outlook(&problem, &plan).prospect(name));
    let report = NodeReport::new(name, &explanation, prospect.as_ref());
    output.print(&report, || node_text(&report))
}

/// Suggests the closest of the `known` names, each given as it is compared and as it is typed.
fn unknown(message: String, name: &str, known: impl Iterator<Item = (String, String)>, otherwise: &str) -> Failure {
    let distance = |own: &str| (!own.starts_with(name), strsim::levenshtein(own, name));
    let mut ranked: Vec<_> = known.map(|(own, typed)| (distance(&own), typed.escape_debug().to_string())).collect();
    ranked.sort_unstable();
    ranked.dedup();
    let closest: Vec<&str> = ranked.iter().take(SUGGESTIONS).map(|(_, typed)| &**typed).collect();
    let remedy =
        if closest.is_empty() { otherwise.into() } else { format!("the closest names: {}", closest.join(", ")) };
    InputError::new(message, remedy).into()
}
