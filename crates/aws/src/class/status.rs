//! What resolving a class found, as its status.

use serde_json::{Value as Json, json};
use tenon_api::ec2::KubeletError;
use tenon_model::{ConditionStatus, NodeClass, Requirement, Timestamp};

use super::images::Image;
use super::select::{CapacityReservation, PlacementGroup, SecurityGroup, Subnet};
use crate::Error;

/// Why a condition is not True.
#[derive(Clone, Debug)]
pub struct Problem {
    /// `Unknown` if AWS or the API server could not be asked.
    pub status: ConditionStatus,
    pub reason: String,
    pub message: String,
}

impl Problem {
    pub fn new(reason: impl Into<String>, message: impl ToString) -> Self {
        Self { status: ConditionStatus::False, reason: reason.into(), message: message.to_string() }
    }

    pub fn unknown(message: impl ToString) -> Self {
        Self { status: ConditionStatus::Unknown, ..Self::new("RequestFailed", message) }
    }

    pub fn unless_any<T>(found: Vec<T>, reason: &str, message: &str) -> Result<Vec<T>, Self> {
        if found.is_empty() { Err(Self::new(reason, message)) } else { Ok(found) }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self::unknown(error)
    }
}

impl From<KubeletError> for Problem {
    fn from(error: KubeletError) -> Self {
        Self::new(error.reason, &error)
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

/// A condition's type, and its problem unless it is True.
pub type Verdict = (&'static str, Option<Problem>);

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

/// The verdicts, and `Ready` to sum them up.
pub fn conditions(class: &NodeClass, verdicts: &[Verdict]) -> Json {
    let first = verdicts.iter().find_map(|(kind, problem)| Some((kind, problem.as_ref()?)));
    let ready = first.map(|(kind, problem)| Problem {
        status: problem.status,
        reason: if problem.status == ConditionStatus::False { "UnhealthyDependents" } else { "ReconcilingDependents" }
            .into(),
        message: format!("{kind}={}: {}", problem.status.as_str(), problem.message),
    });
    let condition = |(kind, problem): &Verdict| {
        let (status, reason, message) = problem
            .as_ref()
            .map_or((ConditionStatus::True, *kind, ""), |own| (own.status, &*own.reason, &*own.message));
        let since = class.conditions.get(kind).filter(|held| held.status == status).and_then(|held| held.since);
        json!({
            "type": kind,
            "status": status.as_str(),
            "reason": reason,
            "message": message,
            "lastTransitionTime": format!("{:.0}", since.unwrap_or_else(Timestamp::now)),
            "observedGeneration": class.meta.generation,
        })
    };
    verdicts.iter().chain([&("Ready", ready)]).map(condition).collect()
}
