//! The options that the providers for real clouds share.

use tenon_api::InputError;

#[derive(clap::Args)]
#[command(next_help_heading = "Options of every real cloud")]
pub struct CloudArgs {
    /// The cluster that nodes join
    #[arg(long, env, value_name = "NAME")]
    cluster_name: Option<String>,
    /// The share of a type's memory that its nodes are expected to lack
    #[arg(long, env, value_name = "SHARE", default_value = "0.075", value_parser = share)]
    pub vm_memory_overhead_percent: f64,
}

impl CloudArgs {
    pub fn cluster_name(&self) -> Result<String, InputError> {
        let name = self.cluster_name.clone().filter(|name| !name.is_empty());
        name.ok_or_else(|| InputError::new("the cluster has no name", "set --cluster-name or CLUSTER_NAME"))
    }
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..1.0).contains(share)).ok_or("write a share below 1, such as 0.075")
}
