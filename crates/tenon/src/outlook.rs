//! What disruption would do next, for `plan --consolidate` and `explain node`.

use tenon_control::Outlook;
use tenon_model::Timestamp;
use tenon_planner::{Plan, Problem};

use crate::output;
use crate::run::FeatureGates;

#[derive(clap::Args)]
pub struct OutlookArgs {
    /// The time at which to judge budget schedules, consolidateAfter and do-not-disrupt durations [default: now]
    #[arg(long, value_name = "RFC3339")]
    at: Option<Timestamp>,
    /// As for `tenon run`. Only SpotToSpotConsolidation bears on the answer
    #[arg(long, env = "FEATURE_GATES", value_name = "GATES", default_value = "", hide_default_value = true)]
    feature_gates: FeatureGates,
}

impl OutlookArgs {
    pub fn outlook(&self, problem: &Problem, plan: &Plan) -> Outlook {
        for (name, why) in &self.feature_gates.without_effect {
            output::warn(&format!("ignored the feature gate {name}: {why}"));
        }
        let spot_to_spot = self.feature_gates.gates.spot_to_spot_consolidation;
        let outlook = Outlook::new(problem, plan, spot_to_spot, self.at.unwrap_or_else(Timestamp::now));
        outlook.warnings().iter().for_each(|warning| output::warn(warning));
        outlook
    }
}
