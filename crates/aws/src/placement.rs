//! Where in a zone an instance runs.

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use tenon_api::ec2::{DEDICATED, TENANCY};
use tenon_model::Labels;

use crate::client::wire::Reply;

const GROUP: &str = "karpenter.k8s.aws/placement-group-id";
const PARTITION: &str = "karpenter.k8s.aws/placement-group-partition";

/// A launch template holds one, and a shortage in one says nothing about the others.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Placement {
    pub is_dedicated: bool,
    pub group: Option<String>,
    pub partition: Option<u32>,
}

impl Placement {
    /// Of an offering or a claim.
    pub fn of(labels: &Labels) -> Self {
        Self {
            is_dedicated: labels.get(TENANCY) == Some(DEDICATED),
            group: labels.get(GROUP).map(str::to_owned),
            partition: labels.get(PARTITION).and_then(|number| number.parse().ok()),
        }
    }

    /// Of an instance, as EC2 describes it.
    pub fn read(placement: &Json) -> Self {
        Self {
            is_dedicated: placement.text("tenancy") == DEDICATED,
            group: placement.nonempty("groupId"),
            partition: placement.parsed("partitionNumber"),
        }
    }

    /// The default tenancy is left to the instance type's own label.
    pub fn labels(&self) -> Labels {
        let labels = [
            (TENANCY, self.is_dedicated.then(|| DEDICATED.to_owned())),
            (GROUP, self.group.clone()),
            (PARTITION, self.partition.map(|number| number.to_string())),
        ];
        labels.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    }

    /// For a launch template.
    pub fn parameters(&self) -> Json {
        json!({
            "GroupId": self.group,
            "PartitionNumber": self.partition,
            "Tenancy": self.is_dedicated.then_some(DEDICATED),
        })
    }
}
