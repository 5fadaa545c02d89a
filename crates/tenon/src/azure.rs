//! The options of the Azure provider, and what the commands need of it.

use std::time::Duration;

use tenon_api::InputError;
use tenon_azure::{AksCluster, Client, Endpoints, ProvisionMode, Settings};
use tenon_model::{Catalog, parse_duration};

use crate::cloud::CloudArgs;
use crate::cluster::block_on;
use crate::failure::Failure;
use crate::output;

const HEADING: &str = "Options of --provider azure";
/// Holds the machines of AKS's own node auto-provisioning.
const MANAGED_POOL: &str = "aksmanagedap";

#[derive(clap::Args)]
#[command(next_help_heading = HEADING)]
pub struct AccountArgs {
    /// The subscription that pays [default: $ARM_SUBSCRIPTION_ID]
    #[arg(long, env, value_name = "ID")]
    azure_subscription_id: Option<String>,
    /// Resource Manager's URL, for a cloud other than the public one
    #[arg(long, env, value_name = "URL", default_value = "https://management.azure.com")]
    azure_resource_manager_endpoint: String,
    /// The URL of the Retail Prices API
    #[arg(long, env, value_name = "URL", default_value = "https://prices.azure.com")]
    azure_retail_prices_endpoint: String,
}

#[derive(clap::Args)]
#[command(next_help_heading = HEADING)]
pub struct AzureArgs {
    #[command(flatten)]
    account: AccountArgs,
    /// The resource group of the cluster
    #[arg(long, env, value_name = "NAME")]
    arm_resource_group: Option<String>,
    /// What each claim gets
    #[arg(long, env, value_name = "MODE", default_value = "aksmachineapi")]
    provision_mode: Mode,
    /// The agent pool that holds the machines. Tenon creates it
    #[arg(long, env, value_name = "NAME", default_value = "tenon", value_parser = pool_name)]
    aks_machines_pool_name: String,
    /// The version of the AKS API [default: 2025-10-02-preview for machines, 2025-10-01 for agent pools]
    #[arg(long, env, value_name = "VERSION")]
    aks_api_version: Option<String>,
    /// How often to look at an operation. Instances are listed every 12 intervals, and quota every 24
    #[arg(long, env, value_name = "DURATION", default_value = "5s", value_parser = interval)]
    azure_poll_interval: Duration,
    /// Serve only those of Kaito's claims that AKS's own node auto-provisioning ignores
    #[arg(long, env)]
    pub kaito_only: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
#[value(rename_all = "lower")]
enum Mode {
    /// An AKS machine. The API is in preview
    AksMachineApi,
    /// An agent pool of one node
    AgentPool,
}

impl AccountArgs {
    async fn connect(&self) -> Result<Client, Failure> {
        let subscription = given(self.azure_subscription_id.clone(), "ARM_SUBSCRIPTION_ID").ok_or_else(|| {
            InputError::new("no subscription is named", "set --azure-subscription-id or AZURE_SUBSCRIPTION_ID")
        })?;
        let endpoints = Endpoints {
            resource_manager: self.azure_resource_manager_endpoint.clone(),
            retail_prices: self.azure_retail_prices_endpoint.clone(),
        };
        let help = "workload identity must set AZURE_CLIENT_ID, AZURE_TENANT_ID and AZURE_FEDERATED_TOKEN_FILE";
        Client::connect(&endpoints, &subscription).await.map_err(|error| match error.code.as_str() {
            "BadEndpoint" => InputError::new(error.message, "write one such as https://management.azure.com").into(),
            _ => Failure::Failed(format!("cannot sign in to Azure: {}\nhelp: {help}", error.message)),
        })
    }

    /// What the subscription can buy in the region today.
    pub fn catalog(&self, region: Option<String>) -> Result<Catalog, Failure> {
        let unnamed = || InputError::new("no region is named", "pass --region, such as eastus");
        let region = given(region, "LOCATION").ok_or_else(unnamed)?;
        let (catalog, problem) = block_on(async {
            let listed = tenon_azure::live_catalog(&self.connect().await?, &region).await;
            listed.map_err(|error| Failure::Failed(format!("cannot list the sizes in {region}: {error}")))
        })?;
        problem.iter().for_each(|error| output::warn(&format!("prices are guesses: {error}")));
        Ok(catalog)
    }
}

impl AzureArgs {
    pub fn settings(&self, cloud: &CloudArgs) -> Result<Settings, InputError> {
        let unnamed =
            || InputError::new("no resource group is named", "set --arm-resource-group or ARM_RESOURCE_GROUP");
        Ok(Settings {
            resource_group: self.arm_resource_group.clone().filter(|name| !name.is_empty()).ok_or_else(unnamed)?,
            cluster_name: cloud.cluster_name()?,
            mode: match self.provision_mode {
                Mode::AksMachineApi => ProvisionMode::Machines,
                Mode::AgentPool => ProvisionMode::AgentPools,
            },
            machines_pool: self.aks_machines_pool_name.clone(),
            api_version: self.aks_api_version.clone(),
            memory_overhead: cloud.vm_memory_overhead_percent,
            poll_interval: self.azure_poll_interval,
            kaito_only: self.kaito_only,
        })
    }

    /// Fails at the start for what no retry would mend.
    pub async fn connect(&self, settings: &Settings, shadow: bool) -> Result<(Client, AksCluster), Failure> {
        let (client, name) = (self.account.connect().await?, &settings.cluster_name);
        let help = "check the cluster's name and resource group, and the identity's role";
        let unread = |error| Failure::Failed(format!("cannot read the AKS cluster {name}: {error}\nhelp: {help}"));
        let aks = AksCluster::read(&client, settings).await.map_err(unread)?;
        if shadow {
            return Ok((client.read_only(), aks));
        }
        if aks.is_auto_provisioned && !settings.kaito_only {
            let problem = format!("node auto-provisioning is on in {name}, and would serve the same claims");
            return Err(InputError::new(problem, "pass --kaito-only, or turn it off").into());
        }
        Ok((client, aks))
    }
}

fn given(flag: Option<String>, variable: &str) -> Option<String> {
    flag.into_iter().chain(std::env::var(variable)).find(|text| !text.is_empty())
}

fn pool_name(text: &str) -> Result<String, &'static str> {
    let is_valid = text.len() <= 12
        && text.starts_with(|c: char| c.is_ascii_lowercase())
        && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit());
    match text {
        MANAGED_POOL => Err("that pool is AKS's own; name another"),
        _ if is_valid => Ok(text.into()),
        _ => Err("write up to 12 small letters and digits, beginning with a letter"),
    }
}

fn interval(text: &str) -> Result<Duration, String> {
    let interval = Duration::try_from(parse_duration(text).map_err(|error| error.remedy())?).ok();
    let allowed = Duration::from_millis(50)..=Duration::from_secs(20);
    interval.filter(|interval| allowed.contains(interval)).ok_or_else(|| "write 50ms to 20s".into())
}
