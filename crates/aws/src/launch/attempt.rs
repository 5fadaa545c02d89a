//! One CreateFleet request, in the form in which it is recorded on its claim before it is sent.

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use tenon_model::{HourlyPrice, NodeClaim, SignedDuration, Timestamp};

use crate::instances::VISIBLE_WITHIN;
use crate::names::{Tags, tag_specifications};
use crate::placement::Placement;

pub const RECORD: &str = "tenon.dev/ec2-launch-v1";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    /// The client token is the claim's UID and this number.
    pub number: u32,
    pub recorded: Timestamp,
    /// The fleet's `DefaultTargetCapacityType`.
    pub target: String,
    /// Follow the order of the overrides, because EC2 does not know the prices that decided it.
    pub prioritized: bool,
    pub context: Option<String>,
    pub tags: Tags,
    pub configs: Vec<Config>,
    pub reservation: Option<String>,
    #[serde(default)]
    pub placement: Placement,
    /// Of the class as it was then.
    pub class_hash: String,
    pub profile: String,
    /// EC2 has answered that this attempt launched nothing. After a restart it is asked again.
    #[serde(skip)]
    pub is_spent: bool,
    /// What EC2 ran out of. It outlasts the attempt, so that a claim that is kept goes on showing it.
    #[serde(skip)]
    pub shortage: Option<String>,
    /// The latest time at which it may have been sent without a clear answer.
    #[serde(skip)]
    pub unanswered: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Config {
    pub template: String,
    pub image: String,
    pub overrides: Vec<Override>,
}

/// Instance type, zone, subnet, and the price in billionths that ranks it. A tuple, as a record holds hundreds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Override(pub String, pub String, pub String, pub u64);

impl Attempt {
    /// Whoever recorded it may have gone on sending it `until` this process took over.
    pub fn recorded_on(claim: &NodeClaim, until: Timestamp) -> Option<Self> {
        let attempt: Self = serde_json::from_str(claim.meta.annotations.get(RECORD)?).ok()?;
        Some(Self { unanswered: Some(attempt.recorded.max(until)), ..attempt })
    }

    /// Whether it may have launched an instance that EC2 does not list yet.
    pub fn may_be_hidden(&self) -> bool {
        let limit = SignedDuration::try_from(VISIBLE_WITHIN).unwrap_or_default();
        !self.is_spent && self.unanswered.is_some_and(|at| Timestamp::now().duration_since(at) < limit)
    }

    pub fn overrides(&self) -> impl Iterator<Item = (&Config, &Override)> {
        self.configs.iter().flat_map(|config| config.overrides.iter().map(move |own| (config, own)))
    }

    /// Depends on the record alone, since EC2 refuses a token that comes back with other parameters.
    pub fn request(&self, uid: &str) -> Json {
        let config = |config: &Config| {
            let entry = |Override(instance_type, zone, subnet, price): &Override| {
                json!({
                    "AvailabilityZone": zone,
                    "ImageId": config.image,
                    "InstanceType": instance_type,
                    "Priority": self.prioritized.then(|| HourlyPrice::from_nanos(*price).dollars().to_string()),
                    "SubnetId": subnet,
                })
            };
            json!({
                "LaunchTemplateSpecification": {"LaunchTemplateName": config.template, "Version": "$Latest"},
                "Overrides": config.overrides.iter().map(entry).collect::<Json>(),
            })
        };
        let mut request = json!({
            "ClientToken": format!("{uid}-{}", self.number),
            "Context": self.context,
            "LaunchTemplateConfigs": self.configs.iter().map(config).collect::<Json>(),
            "TagSpecification": tag_specifications(&["instance", "volume", "fleet"], &self.tags),
            "TargetCapacitySpecification": {"DefaultTargetCapacityType": self.target, "TotalTargetCapacity": 1},
            "Type": "instant",
        });
        let (options, value) = match (&*self.target, self.prioritized) {
            ("spot", false) => ("SpotOptions", json!({"AllocationStrategy": "price-capacity-optimized"})),
            ("spot", true) => ("SpotOptions", json!({"AllocationStrategy": "capacity-optimized-prioritized"})),
            ("on-demand", false) => ("OnDemandOptions", json!({"AllocationStrategy": "lowest-price"})),
            ("on-demand", true) => ("OnDemandOptions", json!({"AllocationStrategy": "prioritized"})),
            ("reserved-capacity", _) => {
                ("ReservedCapacityOptions", json!({"ReservationType": ["interruptible-capacity-reservation"]}))
            }
            _ => return request,
        };
        request[options] = value;
        request
    }
}
