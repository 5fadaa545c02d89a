//! How the provider is set up.

use std::time::Duration;

/// What a claim gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProvisionMode {
    /// A machine in one shared pool.
    Machines,
    /// An agent pool of one node.
    AgentPools,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub resource_group: String,
    pub cluster_name: String,
    pub mode: ProvisionMode,
    /// The pool that holds the machines.
    pub machines_pool: String,
    /// Of the AKS API. `None` takes the one that the mode was written for.
    pub api_version: Option<String>,
    /// The share of a size's memory that its nodes are expected to lack.
    pub memory_overhead: f64,
    /// Between two looks at an operation. Instances are audited twelve times less often.
    pub poll_interval: Duration,
    /// AKS's own auto-provisioning runs too: write to no node class, and own only what was launched for Kaito.
    pub kaito_only: bool,
}

impl Settings {
    pub(crate) fn api_version(&self) -> &str {
        self.api_version.as_deref().unwrap_or(match self.mode {
            ProvisionMode::Machines => "2025-10-02-preview",
            ProvisionMode::AgentPools => "2025-10-01",
        })
    }
}
