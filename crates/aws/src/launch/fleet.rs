//! Sends an attempt to EC2, and reads what came of it.

use serde_json::{Value as Json, json};
use tenon_control::cloud::CloudError;
use tenon_model::{CapacityType, NodeClaim, Timestamp};

use super::attempt::{Attempt, Override};
use super::template::is_missing_template;
use crate::client::wire::Reply;
use crate::instances::Ec2Instance;
use crate::provider::{Provider, failure};
use crate::state::Shortage;

const SOLD_OUT: [&str; 7] = [
    "InsufficientInstanceCapacity",
    "MaxFleetCountExceeded",
    "MaxSpotInstanceCountExceeded",
    "ReservationCapacityExceeded",
    "UnfulfillableCapacity",
    "Unsupported",
    "VcpuLimitExceeded",
];

/// The same code also reports a faulty template, which no other offering would mend.
fn is_absent_from_zone(entry: &Json) -> bool {
    entry.text("errorCode") == "InvalidFleetConfiguration"
        && entry.text("errorMessage").contains("not supported in your requested Availability Zone")
}

/// What came of a fleet.
pub enum Outcome {
    Launched(Box<Ec2Instance>),
    /// What it ran out of is blocked by now.
    Short(String),
    TemplateMissing(CloudError),
}

impl Provider {
    pub(super) async fn send(&self, claim: &NodeClaim, attempt: &Attempt) -> Result<Outcome, CloudError> {
        let keep = |attempt: Attempt| self.state().attempts.insert(claim.meta.uid.clone(), attempt);
        // Judged now, as it is the search just before this that has to be believed.
        let may_be_hidden = attempt.may_be_hidden();
        let reply = self.aws.ec2("CreateFleet", &attempt.request(&claim.meta.uid)).await;
        if reply.as_ref().err().is_none_or(crate::Error::may_have_acted) {
            keep(Attempt { unanswered: Some(Timestamp::now()), ..attempt.clone() });
        }
        let errors = match reply {
            Ok(reply) => match self.read_fleet(attempt, &reply) {
                (Some(instance), _) => return Ok(Outcome::Launched(Box::new(instance))),
                // The next try finds it by its tag.
                (None, _)
                    if reply.items("fleetInstanceSet").iter().any(|item| !item.items("instanceIds").is_empty()) =>
                {
                    return Err(failure("LaunchFailed", "CreateFleet did not say which type and zone it launched"));
                }
                (None, errors) => errors,
            },
            // A refusal says nothing about an earlier sending of the same request.
            Err(error) if error.is_refusal() && !error.may_have_acted() && !may_be_hidden => {
                let entry = json!({"errorCode": error.code, "errorMessage": error.message});
                vec![(self.note_shortage(attempt, &entry), entry)]
            }
            Err(error) => return Err(error.into()),
        };
        keep(Attempt { is_spent: true, ..attempt.clone() });
        let describe = |entry: &Json| format!("{}: {}", entry.text("errorCode"), entry.text("errorMessage"));
        let as_error = |entry: &Json| {
            CloudError::from(crate::Error::local("CreateFleet", entry.text("errorCode"), entry.text("errorMessage")))
        };
        if let Some((_, entry)) = errors.iter().find(|(_, entry)| is_missing_template(entry.text("errorCode"))) {
            self.state().templates.retain(|name, _| attempt.configs.iter().all(|config| config.template != *name));
            return Ok(Outcome::TemplateMissing(as_error(entry)));
        }
        match (errors.iter().find(|(is_shortage, _)| !is_shortage), errors.first()) {
            (Some((_, entry)), _) => Err(as_error(entry)),
            (None, Some((_, entry))) => {
                keep(Attempt { is_spent: true, shortage: Some(describe(entry)), ..attempt.clone() });
                Ok(Outcome::Short(describe(entry)))
            }
            (None, None) => Err(failure("LaunchFailed", "CreateFleet returned neither an instance nor an error")),
        }
    }

    /// The instance, and each error with whether it is a shortage. A fleet may return both.
    fn read_fleet(&self, attempt: &Attempt, reply: &Json) -> (Option<Ec2Instance>, Vec<(bool, Json)>) {
        let errors = reply.items("errorSet").iter().map(|entry| (self.note_shortage(attempt, entry), entry.clone()));
        let instance = reply.items("fleetInstanceSet").iter().find_map(|item| {
            let id = item.items("instanceIds").first()?.as_str()?;
            let instance_type =
                item.nonempty("instanceType").or(item.nonempty("launchTemplateAndOverrides.overrides.instanceType"))?;
            let picked = item.at("launchTemplateAndOverrides.overrides");
            let is_picked = |own: &Override| {
                own.0 == instance_type && (own.2 == picked.text("subnetId") || own.1 == picked.text("availabilityZone"))
            };
            let (config, Override(_, zone, ..)) = attempt.overrides().find(|(_, own)| is_picked(own))?;
            Some(Ec2Instance {
                id: id.into(),
                zone: zone.clone(),
                image: config.image.clone(),
                placement: attempt.placement.clone(),
                is_spot: attempt.target == "spot",
                reservation: attempt.reservation.clone(),
                instance_type,
                ..Ec2Instance::default()
            })
        });
        (instance, errors.collect())
    }

    /// Blocks what the error says has run out, and returns whether it says so.
    fn note_shortage(&self, attempt: &Attempt, entry: &Json) -> bool {
        let named = entry.at("launchTemplateAndOverrides.overrides");
        let is = |field, own: &str| named.nonempty(field).is_none_or(|named| named == own);
        let failed = attempt.overrides().map(|(_, own)| own);
        let failed =
            failed.filter(|own| is("instanceType", &own.0) && is("availabilityZone", &own.1) && is("subnetId", &own.2));
        let shortage =
            |Override(instance_type, zone, subnet, _): &Override| match (entry.text("errorCode"), &attempt.reservation)
            {
                ("AuthFailure.ServiceLinkedRoleCreationNotPermitted", _) if attempt.target == "spot" => {
                    Some(Shortage::Spot)
                }
                ("InsufficientFreeAddressesInSubnet", _) => Some(Shortage::Subnet(subnet.clone())),
                (code, _) if !SOLD_OUT.contains(&code) && !is_absent_from_zone(entry) => None,
                (_, Some(id)) => Some(Shortage::Reservation(id.clone())),
                (_, None) => Some(Shortage::Offering {
                    instance_type: instance_type.as_str().into(),
                    zone: zone.as_str().into(),
                    capacity_type: CapacityType::parse(&attempt.target)?,
                    placement: attempt.placement.clone(),
                }),
            };
        let shortages: Vec<_> = failed.filter_map(shortage).collect();
        shortages.iter().for_each(|shortage| self.block(shortage.clone()));
        !shortages.is_empty()
    }
}
