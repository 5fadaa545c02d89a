//! The options of the AWS provider, and what the commands need of it.

use std::time::Duration;

use tenon_api::InputError;
use tenon_aws::{Client, Settings};
use tenon_model::{Catalog, parse_duration};

use crate::cloud::CloudArgs;
use crate::cluster::block_on;
use crate::failure::Failure;
use crate::output;

#[derive(clap::Args)]
#[command(next_help_heading = "Options of --provider aws")]
pub struct AwsArgs {
    /// The API server's URL for nodes [default: from EKS]
    #[arg(long, env, value_name = "URL", value_parser = url)]
    cluster_endpoint: Option<String>,
    /// The API server's CA for nodes, as base64 of PEM [default: the one that Tenon trusts]
    #[arg(long, env, value_name = "BASE64")]
    cluster_ca_bundle: Option<String>,
    /// The SQS queue that receives interruption warnings
    #[arg(long, env, value_name = "NAME")]
    interruption_queue: Option<String>,
    /// Network interfaces that pods cannot use
    #[arg(long, env, value_name = "N", default_value = "0")]
    reserved_enis: u32,
    /// How often to look for new images
    #[arg(long, env, value_name = "DURATION", default_value = "1m", value_parser = interval)]
    ami_refresh_interval: Duration,
    /// How often to describe subnets. The shorter of the two intervals applies to both
    #[arg(long, env, value_name = "DURATION", default_value = "1m", value_parser = interval)]
    subnet_refresh_interval: Duration,
    /// Use the embedded on-demand prices, and call IAM only for a class with a role
    #[arg(long, env)]
    isolated_vpc: bool,
    /// Take the Kubernetes version from EKS
    #[arg(long, env)]
    eks_control_plane: bool,
    /// Do not probe IAM permissions with dry runs
    #[arg(long, env)]
    disable_dry_run: bool,
    /// Neither launch nor terminate in a zone that the EKS cluster is shifted away from
    #[arg(long, env)]
    enable_zonal_shift: bool,
    /// NodeClassCEL=true allows CEL expressions in an EC2NodeClass's kubelet settings
    #[arg(long, env, value_name = "GATES", default_value = "NodeClassCEL=false", value_parser = gates)]
    aws_feature_gates: Gates,
}

#[derive(Clone, Copy, Default)]
struct Gates {
    node_class_cel: bool,
}

impl AwsArgs {
    pub fn has_queue(&self) -> bool {
        self.interruption_queue.as_ref().is_some_and(|name| !name.is_empty())
    }

    pub fn settings(&self, cloud: &CloudArgs, reserved_capacity: bool) -> Result<Settings, InputError> {
        let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        let mut settings = Settings::new(cloud.cluster_name()?);
        settings.cluster_endpoint = given(&self.cluster_endpoint);
        settings.cluster_ca_bundle = given(&self.cluster_ca_bundle);
        settings.interruption_queue = given(&self.interruption_queue);
        settings.memory_overhead = cloud.vm_memory_overhead_percent;
        settings.reserved_enis = self.reserved_enis;
        settings.refresh_interval = self.ami_refresh_interval.min(self.subnet_refresh_interval);
        settings.isolated_vpc = self.isolated_vpc;
        settings.eks_control_plane = self.eks_control_plane;
        settings.disable_dry_run = self.disable_dry_run;
        settings.reserved_capacity = reserved_capacity;
        settings.kubelet_expressions = self.aws_feature_gates.node_class_cel;
        settings.zonal_shift = self.enable_zonal_shift;
        Ok(settings)
    }
}

pub async fn connect(region: Option<String>) -> Result<Client, Failure> {
    const HELP: &str = "check that `aws sts get-caller-identity` works in the same environment";
    let failed = |error: tenon_aws::Error| {
        Failure::Failed(format!("cannot use AWS: {}: {}\nhelp: {HELP}", error.code, error.message))
    };
    Client::connect(region).await.map_err(failed)
}

/// What EC2 sells in the region today.
pub fn catalog(region: Option<String>) -> Result<Catalog, Failure> {
    let (catalog, problems) = block_on(async {
        let listed = tenon_aws::live_catalog(&connect(region).await?).await;
        listed.map_err(|error| Failure::Failed(format!("cannot list instance types: {error}")))
    })?;
    problems.iter().for_each(|error| output::warn(&format!("some prices are estimates: {error}")));
    Ok(catalog)
}

fn url(text: &str) -> Result<String, &'static str> {
    let has_host = text.split_once("://").is_some_and(|(_, host)| !host.is_empty());
    if has_host || text.is_empty() { Ok(text.into()) } else { Err("write a URL, such as https://api.example.com") }
}

/// A gate of a later Karpenter does no harm while it is closed.
fn gates(text: &str) -> Result<Gates, String> {
    let mut gates = Gates::default();
    for gate in text.split(',').map(str::trim).filter(|gate| !gate.is_empty()) {
        let (name, value) = gate.split_once('=').unwrap_or((gate, ""));
        match (name.trim(), value.trim().to_lowercase().parse()) {
            ("NodeClassCEL", Ok(is_open)) => gates.node_class_cel = is_open,
            (_, Ok(false)) => {}
            _ => return Err(format!("{gate:?} is not supported; write NodeClassCEL=true or NodeClassCEL=false")),
        }
    }
    Ok(gates)
}

fn interval(text: &str) -> Result<Duration, String> {
    let interval = Duration::try_from(parse_duration(text).map_err(|error| error.remedy())?).ok();
    interval.filter(|interval| *interval >= Duration::from_mins(1)).ok_or_else(|| "write 1m or more".into())
}
