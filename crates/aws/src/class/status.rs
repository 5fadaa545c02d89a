//! What resolving a class found, as its status.

use serde_json::{Value as Json, json};
use tenon_model::Requirement;
use tenon_provider::{Problem, Verdict};

use super::images::Image;
use super::select::{CapacityReservation, PlacementGroup, SecurityGroup, Subnet};
use crate::Error;

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self::unknown(error)
    }
}

pub struct Findings {
    pub images: Result<Vec<Image>, Problem>,
    pub subnets: Result<Vec<Subnet>, Problem>,
    pub security_groups: Result<Vec<SecurityGroup>, Problem>,
    pub profile: Result<String, Problem>,
    pub placement_group: Result<Option<PlacementGroup>, Problem>,
    pub reservations: Result<Vec<CapacityReservation>, Problem>,
}

impl Findings {
    pub fn verdicts(&self) -> Vec<Verdict> {
        let verdicts = [
            ("AMIsReady", self.images.as_ref().err()),
            ("SubnetsReady", self.subnets.as_ref().err()),
            ("SecurityGroupsReady", self.security_groups.as_ref().err()),
            ("InstanceProfileReady", self.profile.as_ref().err()),
            ("PlacementGroupReady", self.placement_group.as_ref().err()),
            ("CapacityReservationsReady", self.reservations.as_ref().err()),
        ];
        verdicts.map(|(kind, problem)| (kind, problem.cloned())).into()
    }

    /// All but the conditions.
    pub fn status(&self) -> Json {
        fn each<T>(found: &Result<Vec<T>, Problem>, write: impl Fn(&T) -> Json) -> Json {
            found.as_ref().map_or(Json::Null, |found| found.iter().map(write).collect())
        }
        json!({
            "amis": each(&self.images, image),
            "subnets": each(&self.subnets, |own| json!({"id": own.id, "zone": own.zone, "zoneID": own.zone_id})),
            "securityGroups": each(&self.security_groups, |own| json!({"id": own.id, "name": own.name})),
            "instanceProfile": self.profile.as_ref().ok(),
            "capacityReservations": each(&self.reservations, reservation),
        })
    }
}

fn image(image: &Image) -> Json {
    let requirement =
        |own: &Requirement| json!({"key": own.key, "operator": own.operator.as_str(), "values": own.values});
    let requirements: Json = image.requirements.iter().map(requirement).collect();
    json!({"id": image.id, "name": image.name, "deprecated": image.is_deprecated, "requirements": requirements})
}

fn reservation(own: &CapacityReservation) -> Json {
    json!({
        "id": own.id,
        "availabilityZone": own.zone,
        "endTime": own.end.map(|end| format!("{end:.0}")),
        "instanceMatchCriteria": own.match_criteria,
        "instanceType": own.instance_type,
        "interruptible": own.is_interruptible,
        "ownerID": own.owner,
        "reservationType": own.kind(),
        "state": if own.is_expiring { "expiring" } else { "active" },
    })
}
