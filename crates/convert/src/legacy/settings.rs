//! The ConfigMap karpenter-global-settings, which v1 replaces with fields and flags.

use serde_json::Value as Json;
use tenon_api::{Foreign, Value, parse_object};

use super::schema::TEXTS;
use crate::Result;
use crate::notes::Notes;

const SUBJECT: &str = "ConfigMap karpenter-global-settings";

/// The settings that are now environment variables of the controller.
const VARIABLES: [(&str, &str); 9] = [
    ("aws.clusterCABundle", "CLUSTER_CA_BUNDLE"),
    ("aws.clusterEndpoint", "CLUSTER_ENDPOINT"),
    ("aws.clusterName", "CLUSTER_NAME"),
    ("aws.interruptionQueueName", "INTERRUPTION_QUEUE"),
    ("aws.isolatedVPC", "ISOLATED_VPC"),
    ("aws.reservedENIs", "RESERVED_ENIS"),
    ("aws.vmMemoryOverheadPercent", "VM_MEMORY_OVERHEAD_PERCENT"),
    ("batchIdleDuration", "BATCH_IDLE_DURATION"),
    ("batchMaxDuration", "BATCH_MAX_DURATION"),
];

#[derive(Default)]
pub struct Settings {
    pub instance_profile: Option<String>,
    pub tags: Json,
    pub drift_was_on: bool,
    /// For pools that set none.
    pub max_pods: Option<u32>,
}

impl Settings {
    pub fn are_in(found: Foreign<'_>) -> bool {
        found.kind == "ConfigMap" && found.object.at("metadata.name").text() == Ok(Some("karpenter-global-settings"))
    }

    pub fn read(data: Value<'_>, notes: &mut Notes) -> Result<Self> {
        let (mut settings, mut variables) = (Self::default(), Vec::new());
        for (key, value) in data.entries()? {
            let Some(text) = value.nonempty()? else { continue };
            let mut left_out = |remedy| notes.add_for_cluster(SUBJECT, format!("{key:?} has no equivalent; {remedy}"));
            match key {
                "aws.defaultInstanceProfile" => settings.instance_profile = Some(text.into()),
                "aws.enableENILimitedPodDensity" => settings.max_pods = (!value.flag()?).then_some(110),
                "featureGates.driftEnabled" => settings.drift_was_on = value.flag()?,
                "aws.tags" => {
                    let tags = parse_object(text.as_bytes(), |tags| TEXTS.read(tags));
                    let remedy = r#"write a JSON object, such as {"team": "shop"}"#;
                    let tags = tags.map_err(|_| value.invalid("not a set of tags", remedy))?;
                    settings.tags = super::edit::layered(&settings.tags, &tags);
                }
                "aws.enablePodENI" => left_out("v1 always offers vpc.amazonaws.com/pod-eni"),
                "aws.assumeRoleARN" | "aws.assumeRoleDuration" => left_out("give the controller that role itself"),
                "aws.nodeNameConvention" => left_out("the subnet's settings decide a node's name"),
                _ => match (key.strip_prefix("aws.tags."), VARIABLES.iter().find(|(old, _)| *old == key)) {
                    (Some(tag), _) => settings.tags[tag] = text.into(),
                    (_, Some((old, new))) => variables.push(format!("{old} as {new}")),
                    _ => left_out("check its spelling, or see `tenon run --help`"),
                },
            }
        }
        if !variables.is_empty() {
            notes
                .add_for_cluster(SUBJECT, format!("v1 does not read it; give the controller {}", variables.join(", ")));
        }
        Ok(settings)
    }
}
