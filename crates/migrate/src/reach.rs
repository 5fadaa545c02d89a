//! Checks that each class could launch the nodes that it is to take over. Otherwise they drift an hour on.

use serde_json::Value as Json;
use tenon_api::ec2::Ec2NodeClass;
use tenon_aws::Client;
use tenon_model::Labels;

use crate::object::Object;
use crate::{Error, Plan, Settings};

/// A class, and the title and labels of each node that is yet to move to it.
pub struct Intake {
    pub class: Json,
    pub nodes: Vec<(String, Labels)>,
}

impl Plan {
    /// Adds to the warnings and obstacles.
    pub async fn check_classes(&mut self, aws: &Client, settings: &Settings) -> Result<(), Error> {
        for Intake { class, nodes } in std::mem::take(&mut self.intakes).into_values() {
            let title = class.title();
            let unusable = |error| Error::new(format!("Tenon cannot serve {title}: {error}"), "correct that field");
            let spec = Ec2NodeClass::parse(&class["spec"].to_string()).map_err(unusable)?;
            let reach = aws.reach(&spec).await?;
            for (node, labels) in nodes {
                if let Some(lack) = reach.lack(&labels) {
                    let problem = format!("{node} would drift: {title} selects no {lack}");
                    self.foresee_drift(problem, "correct the selector, or the group's image", settings);
                }
            }
        }
        Ok(())
    }
}
