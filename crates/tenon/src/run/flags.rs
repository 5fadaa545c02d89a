//! Karpenter's flags and environment variables, and Tenon's own.

use std::ffi::{OsStr, OsString};
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::path::PathBuf;

use clap::builder::{BoolValueParser, BoolishValueParser, NonEmptyStringValueParser, TypedValueParser};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, Command, ValueEnum};
use tenon_model::SignedDuration;

use super::gates::FeatureGates;
use crate::cluster::ClusterArgs;
use crate::input::duration;
use crate::planning::PlanningArgs;

const KARPENTER: &str = "Karpenter's options";
const INERT: &str = "Karpenter's options that are accepted but have no effect";

#[derive(clap::Args)]
#[command(mut_args(as_karpenter_reads), args_override_self = true)]
pub struct Args {
    /// Where the machines come from
    #[arg(long, env)]
    pub provider: Provider,
    #[command(flatten)]
    pub cluster: ClusterArgs,
    #[command(flatten)]
    pub planning: PlanningArgs,
    /// Write nothing and take no Lease: only report what Tenon would buy and remove, beside another autoscaler
    #[arg(long, env)]
    pub shadow: bool,
    /// Make simulated nodes Ready and their pods run, where KWOK is not installed
    #[arg(long, env)]
    pub fake_kubelet: bool,
    /// A Scenario whose shortages, prices, interruptions and failures the simulated provider plays in real time
    #[arg(long, env, value_name = "FILE")]
    pub scenario: Option<PathBuf>,
    /// Where to serve probes and metrics [default: every address]
    #[arg(long, env, value_name = "IP")]
    pub bind_address: Option<IpAddr>,
    /// Serves the live page and `tenon top` [default: 8082, if it is free]
    #[arg(long, env, value_name = "PORT")]
    pub page_port: Option<u16>,
    /// Where to serve the live page, which has no login
    #[arg(long, env, value_name = "IP", default_value = "127.0.0.1")]
    pub page_address: IpAddr,
    /// Serve no live page
    #[arg(long, env)]
    pub disable_page: bool,
    /// Keep a NodePool and an EC2NodeClass in step with each kOps InstanceGroup that is stored in the cluster
    #[arg(long, env)]
    pub instance_groups: bool,
    /// Where the kOps Cluster, its InstanceGroups and the Secret tenon-user-data are
    #[arg(long, env, value_name = "NAMESPACE", default_value = "kube-system", value_parser = NonEmptyStringValueParser::new())]
    pub instance_groups_namespace: String,

    /// A KWOK instance-types file for the simulated provider [default: the embedded EC2 catalog]
    #[arg(long, env, visible_alias = "catalog", value_name = "FILE", help_heading = KARPENTER)]
    pub instance_types_file_path: Option<PathBuf>,
    /// Plan once no pod has gone pending for this long
    #[arg(long, env, value_name = "DURATION", default_value = "1s", value_parser = duration, help_heading = KARPENTER)]
    pub batch_idle_duration: SignedDuration,
    /// Plan at the latest this long after a pod went pending
    #[arg(long, env, value_name = "DURATION", default_value = "10s", value_parser = duration, help_heading = KARPENTER)]
    pub batch_max_duration: SignedDuration,
    /// Such as NodeRepair=true,ReservedCapacity=false
    #[arg(long, env, value_name = "GATES", default_value = "", hide_default_value = true, help_heading = KARPENTER)]
    pub feature_gates: FeatureGates,
    /// Writes per second to the API server
    #[arg(long, env, value_name = "N", default_value = "200", help_heading = KARPENTER)]
    pub kube_client_qps: NonZeroU32,
    /// Writes that may go at once after a lull
    #[arg(long, env, value_name = "N", default_value = "300", help_heading = KARPENTER)]
    pub kube_client_burst: NonZeroU32,
    /// Act at once, without holding the Lease
    #[arg(long, env, help_heading = KARPENTER)]
    pub disable_leader_election: bool,
    /// Read nothing while standing by. Unlike in Karpenter, this is off by default
    #[arg(long, env, help_heading = KARPENTER)]
    pub disable_controller_warmup: bool,
    /// The Lease to contend for [default: karpenter-leader-election, or with --kaito-only, tenon-kaito]
    #[arg(long, env, value_name = "NAME", help_heading = KARPENTER)]
    pub leader_election_name: Option<String>,
    /// The Lease's namespace [default: the pod's own, or the kubeconfig's]
    #[arg(long, env, value_name = "NAMESPACE", help_heading = KARPENTER)]
    pub leader_election_namespace: Option<String>,
    /// Serves /healthz and /readyz
    #[arg(long, env, value_name = "PORT", default_value = "8081", help_heading = KARPENTER)]
    pub health_probe_port: u16,
    /// Serves /metrics
    #[arg(long, env, value_name = "PORT", default_value = "8080", help_heading = KARPENTER)]
    pub metrics_port: u16,
    /// Drop the metrics on each pod, node, NodeClaim and NodePool, and the events on their conditions
    #[arg(long, env, help_heading = KARPENTER)]
    pub disable_cluster_state_observability: bool,
    /// The least severe lines to log
    #[arg(long, env, default_value = "info", help_heading = KARPENTER)]
    pub log_level: LogLevel,
    /// stdout, stderr or files, separated by commas
    #[arg(long, env, value_name = "PATHS", default_value = "stdout", value_delimiter = ',', help_heading = KARPENTER)]
    pub log_output_paths: Vec<String>,

    #[arg(long, env, value_name = "MILLICORES", allow_negative_numbers = true, help_heading = INERT)]
    cpu_requests: Option<i64>,
    #[arg(long, env, help_heading = INERT)]
    enable_profiling: bool,
    #[arg(long, env, default_value = "true", help_heading = INERT)]
    ignore_dra_requests: bool,
    #[arg(long, env, value_name = "NAME", help_heading = INERT)]
    karpenter_service: Option<String>,
    #[arg(long, env, value_name = "PATHS", default_value = "stderr", help_heading = INERT)]
    log_error_output_paths: String,
    #[arg(long, env, value_name = "BYTES", allow_negative_numbers = true, help_heading = INERT)]
    memory_limit: Option<i64>,

    #[cfg(any(feature = "aws", feature = "azure"))]
    #[command(flatten)]
    pub cloud: crate::cloud::CloudArgs,
    #[cfg(feature = "aws")]
    #[command(flatten)]
    pub aws: crate::aws::AwsArgs,
    #[cfg(feature = "azure")]
    #[command(flatten)]
    pub azure: crate::azure::AzureArgs,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Provider {
    /// Nodes with no machine behind them, for KWOKNodeClass
    Simulated,
    /// EC2 instances, for EC2NodeClass
    #[cfg(feature = "aws")]
    Aws,
    /// AKS machines or agent pools, for AKSNodeClass
    #[cfg(feature = "azure")]
    Azure,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum LogLevel {
    Debug,
    Info,
    Error,
}

impl Args {
    /// In a pod the default is Karpenter's, the pod's own namespace. Elsewhere it is seldom the right one.
    pub fn guesses_lease_namespace(&self) -> bool {
        let is_in_pod = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
        !self.disable_leader_election && self.leader_election_namespace.is_none() && !is_in_pod
    }

    /// The settings that were given but change nothing, each with the reason.
    pub fn without_effect(&self) -> Vec<(String, &'static str)> {
        let flags = [
            (self.cpu_requests.is_some(), "cpu-requests", "Tenon's concurrency is fixed"),
            (self.enable_profiling, "enable-profiling", "Tenon has no profiling endpoint"),
            (!self.ignore_dra_requests, "ignore-dra-requests", "pods with DRA claims are reported as unsupported"),
            (self.karpenter_service.is_some(), "karpenter-service", "Tenon has no webhook"),
            (self.log_error_output_paths != "stderr", "log-error-output-paths", "fatal errors go to stderr"),
            (self.memory_limit.is_some_and(|bytes| bytes > 0), "memory-limit", "Tenon has no garbage collector"),
        ];
        let flags = flags.into_iter().filter(|(given, ..)| *given).map(|(_, name, why)| (format!("--{name}"), why));
        let gates = self.feature_gates.without_effect.iter().map(|(name, why)| (format!("feature gate {name}"), *why));
        flags.chain(gates).collect()
    }
}

/// An empty variable counts as unset, and a boolean flag also takes `=true` or `=false`.
fn as_karpenter_reads(mut arg: Arg) -> Arg {
    if arg.get_env().and_then(std::env::var_os).is_some_and(|value| value.is_empty()) {
        arg = arg.env(None);
    }
    if !matches!(arg.get_action(), ArgAction::SetTrue) {
        return arg;
    }
    if arg.get_default_values().is_empty() {
        arg = arg.default_value("false");
    }
    let optional = arg.action(ArgAction::Set).num_args(0..=1).require_equals(true).default_missing_value("true");
    optional.value_parser(Switch).value_name("BOOL").hide_possible_values(true)
}

/// A flag takes `true` or `false`, and a variable also the likes of `1` and `0`.
#[derive(Clone)]
struct Switch;

impl TypedValueParser for Switch {
    type Value = bool;

    fn parse_ref(&self, command: &Command, arg: Option<&Arg>, value: &OsStr) -> Result<bool, clap::Error> {
        BoolValueParser::new().parse_ref(command, arg, value)
    }

    fn parse_ref_(
        &self,
        command: &Command,
        arg: Option<&Arg>,
        value: &OsStr,
        source: ValueSource,
    ) -> Result<bool, clap::Error> {
        match source {
            ValueSource::EnvVariable => BoolishValueParser::new().parse_ref(command, arg, value),
            _ => self.parse_ref(command, arg, value),
        }
    }
}

/// Gives the long flags of `tenon run` a second dash where they have one, as Go programs allow.
pub fn with_double_dashes(arguments: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let mut arguments: Vec<OsString> = arguments.into_iter().collect();
    if arguments.get(1).is_some_and(|command| command == "run") {
        for argument in &mut arguments[2..] {
            if let [b'-', b'a'..=b'z', b'a'..=b'z', ..] = argument.as_encoded_bytes() {
                *argument = [OsStr::new("-"), argument].into_iter().collect();
            }
        }
    }
    arguments
}
