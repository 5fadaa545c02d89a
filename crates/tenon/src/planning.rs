//! The options that steer the planner, the same for every command that plans.

use clap::ValueEnum;
use tenon_control::Placement;
use tenon_model::{DefaultSpread, HourlyPrice};
use tenon_planner::Options;

#[derive(clap::Args)]
pub struct PlanningArgs {
    /// A flat charge per node, such as a per-host licence, in dollars an hour. It is weighed, but not shown in costs
    #[arg(long, env = "NODE_COST", value_name = "DOLLARS", default_value = "0")]
    node_cost: HourlyPrice,
    /// Whether preferred affinities and ScheduleAnyway spread shape new nodes
    #[arg(long, env = "PREFERENCE_POLICY", value_name = "POLICY", default_value = "Respect", ignore_case = true)]
    preference_policy: PreferencePolicy,
    /// Whether a node is bought when too few instance types meet a NodePool's minValues
    #[arg(long, env = "MIN_VALUES_POLICY", value_name = "POLICY", default_value = "Strict", ignore_case = true)]
    min_values_policy: MinValuesPolicy,
    /// How pods get to the nodes that were planned for them
    #[arg(long, env = "PLACEMENT", value_name = "MODE", default_value = "reserve")]
    placement: PlacementMode,
    /// kube-scheduler's podTopologySpread.defaultConstraints, as inline YAML or JSON
    #[arg(long, env = "SCHEDULER_CONFIG", value_name = "YAML", value_parser = scheduler_config)]
    scheduler_config: Option<DefaultSpread>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "PascalCase")]
enum PreferencePolicy {
    Respect,
    Ignore,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "PascalCase")]
enum MinValuesPolicy {
    Strict,
    BestEffort,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum PlacementMode {
    /// Keep each new node for its pods with a taint, briefly
    Reserve,
    /// Leave pods to kube-scheduler, and plan for its choices
    Off,
}

impl From<PlacementMode> for Placement {
    fn from(mode: PlacementMode) -> Self {
        match mode {
            PlacementMode::Reserve => Self::Reserve,
            PlacementMode::Off => Self::Off,
        }
    }
}

impl PlanningArgs {
    pub fn placement(&self) -> Placement {
        self.placement.into()
    }

    pub fn default_spread(&self) -> DefaultSpread {
        self.scheduler_config.clone().unwrap_or_default()
    }

    pub fn options(&self) -> Options {
        Options {
            node_cost: self.node_cost,
            unsteered: self.placement() == Placement::Off,
            ignore_preferences: self.preference_policy == PreferencePolicy::Ignore,
            relax_min_values: self.min_values_policy == MinValuesPolicy::BestEffort,
            ..Options::default()
        }
    }
}

pub fn scheduler_config(text: &str) -> Result<DefaultSpread, String> {
    tenon_api::parse_scheduler_config(text).map_err(|error| error.to_string())
}
