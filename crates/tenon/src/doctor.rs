//! `tenon doctor`.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::Serialize;
use tenon_control::{Control, Placement, Settings};
use tenon_kube::doctor::{Examination, Finding, Mode, Provider, Verdict, examine};
use tenon_model::{DefaultSpread, ObjectKey, Timestamp};

use crate::cluster::{ClusterArgs, block_on};
use crate::failure::Failure;
use crate::output::Format;
use crate::planning::{PlacementMode, scheduler_config};
use crate::run::FeatureGates;

const AS_FOR_RUN: &str = "Options of `tenon run` that change which permissions it needs";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    cluster: ClusterArgs,
    /// The provider that Tenon runs with [default: the one whose node classes the cluster uses]
    #[arg(long, value_parser = providers())]
    provider: Option<Provider>,
    /// Check this account's permissions, in place of the caller's
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = account)]
    service_account: Option<ObjectKey>,
    /// The gates that Tenon runs with, such as NodeOverlay=true
    #[arg(long, value_name = "GATES", default_value = "", hide_default_value = true)]
    feature_gates: FeatureGates,
    /// The Lease that Tenon contends for
    #[arg(long, value_name = "NAME", default_value = "karpenter-leader-election")]
    leader_election_name: String,
    /// Its namespace [default: that of Tenon's Deployment, the service account or the kubeconfig]
    #[arg(long, value_name = "NAMESPACE")]
    leader_election_namespace: Option<String>,
    /// How to print the findings
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,

    /// Tenon only reads
    #[arg(long, help_heading = AS_FOR_RUN)]
    shadow: bool,
    /// How pods get to their nodes
    #[arg(long, value_name = "MODE", default_value = "reserve", help_heading = AS_FOR_RUN)]
    placement: PlacementMode,
    /// kube-scheduler's default spread constraints, as inline YAML or JSON
    #[arg(long, value_name = "YAML", value_parser = scheduler_config, help_heading = AS_FOR_RUN)]
    scheduler_config: Option<DefaultSpread>,
    /// Tenon plays the kubelet of simulated nodes
    #[arg(long, conflicts_with = "shadow", help_heading = AS_FOR_RUN)]
    fake_kubelet: bool,
    /// Tenon follows kOps InstanceGroups
    #[arg(long, conflicts_with = "shadow", help_heading = AS_FOR_RUN)]
    instance_groups: bool,
    /// Where they are stored
    #[arg(long, value_name = "NAMESPACE", default_value = "kube-system", requires = "instance_groups", help_heading = AS_FOR_RUN)]
    instance_groups_namespace: String,
}

/// Fields may be added, never renamed.
#[derive(Serialize)]
struct Report {
    failures: usize,
    warnings: usize,
    findings: Vec<Finding>,
}

fn providers() -> impl TypedValueParser<Value = Provider> {
    let named = |name: String| Provider::ALL.into_iter().find(|own| own.as_str() == name).ok_or("no such provider");
    PossibleValuesParser::new(Provider::ALL.map(Provider::as_str)).try_map(named)
}

fn account(text: &str) -> Result<ObjectKey, &'static str> {
    match text.trim_start_matches("system:serviceaccount:").split(['/', ':']).collect::<Vec<_>>()[..] {
        [namespace, name] if !namespace.is_empty() && !name.is_empty() => Ok(ObjectKey::new(namespace, name)),
        _ => Err("write a namespace and a name, such as kube-system/tenon"),
    }
}

pub fn run(args: &Args) -> Result<(), Failure> {
    for (gate, reason) in &args.feature_gates.without_effect {
        crate::output::warn(&format!("--feature-gates {gate:?}: {reason}"));
    }
    let gates = args.feature_gates.gates;
    let default_spread = args.scheduler_config.clone().unwrap_or_default();
    let crds = tenon_api::crds::ALL.iter().map(|crd| serde_saphyr::from_str(crd).expect("Tenon's CRDs are YAML"));
    let asked = Examination {
        provider: args.provider,
        service_account: args.service_account.clone(),
        watched: Control::new(Settings { gates, default_spread, ..Settings::new("", "") }).watched_kinds().to_vec(),
        mode: Mode {
            is_shadow: args.shadow,
            reserves: Placement::from(args.placement) == Placement::Reserve,
            has_fake_kubelet: args.fake_kubelet,
            groups_namespace: args.instance_groups.then(|| args.instance_groups_namespace.clone()),
        },
        lease_name: args.leader_election_name.clone(),
        lease_namespace: args.leader_election_namespace.clone(),
        crds: crds.collect(),
        now: Timestamp::now(),
    };
    let findings = block_on(async { Ok(examine(&args.cluster.connect().await?, &asked).await?) })?;
    let count = |status| findings.iter().filter(|finding| finding.status == status).count();
    let report = Report { failures: count(Verdict::Failure), warnings: count(Verdict::Warning), findings };
    args.output.print(&report, || text(&report))?;
    match report.failures {
        0 => Ok(()),
        failures => Err(Failure::Failed(format!("{failures} of the checks failed"))),
    }
}

fn text(report: &Report) -> String {
    let mut lines = Vec::new();
    for Finding { check, status, message, remedy } in &report.findings {
        let status = match status {
            Verdict::Ok => "ok",
            Verdict::Warning => "WARN",
            Verdict::Failure => "FAIL",
        };
        lines.push(format!("{status:<4}  {check:<12}  {message}"));
        lines.extend(remedy.iter().map(|remedy| format!("{:20}help: {remedy}", "")));
    }
    lines.extend([String::new(), format!("Failures: {}. Warnings: {}.", report.failures, report.warnings)]);
    // Messages quote the cluster's objects, which must not steer the terminal.
    lines.iter().map(|line| line.replace(char::is_control, " ") + "\n").collect()
}
