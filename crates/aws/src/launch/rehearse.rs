//! Finds out, before any pod waits for it, whether a class could launch.

use std::time::Duration;

use serde_json::json;
use tenon_model::{Labels, keys};

use super::attempt::{Attempt, Config, Override};
use super::template::{Template, Variant, is_missing_template};
use crate::Error;
use crate::class::{Problem, Resolved};
use crate::names::tag_specifications;
use crate::provider::Provider;

const PASSED_FOR: Duration = Duration::from_mins(30);
/// IAM policies ask for the NodePool tag, whatever its value.
const STAND_IN_POOL: &str = "tenon-validation";

impl Provider {
    pub async fn rehearse_launch(&self, class: &Resolved) -> Result<(), Problem> {
        let (Some(image), Some(subnet)) = (class.images.first(), class.subnets.first()) else { return Ok(()) };
        let mut tags = self.tags(&class.meta.name, &class.spec);
        tags.insert(keys::NODE_POOL.into(), STAND_IN_POOL.into());
        let placement = &class.placements()[0];
        let variant = Variant {
            mappings: &class.spec.mappings(),
            image,
            labels: &Labels::default(),
            taints: &[],
            max_pods: 110,
            reserved: &[],
            efa_count: 0,
            reservation: None,
            placement,
        };
        let template = Template::new(class, variant, &tags, self.settings.reserved_capacity)?;
        if self.settings.disable_dry_run || self.aws.is_read_only() {
            return Ok(());
        }
        let is_arm = image.requirements.iter().any(|own| own.values.iter().any(|value| &**value == "arm64"));
        let instance_type = if is_arm { "m6g.large" } else { "m5.large" };
        let groups: Vec<_> = class.security_groups.iter().map(|group| &group.id).collect();
        let run = json!({
            "InstanceType": instance_type,
            "LaunchTemplate": {"LaunchTemplateName": template.name},
            "MaxCount": 1,
            "MinCount": 1,
            "NetworkInterface": [{"DeviceIndex": 0, "SubnetId": subnet.id, "SecurityGroupId": groups}],
            "TagSpecification": tag_specifications(&["instance", "volume", "network-interface"], &tags),
        });
        let overrides = vec![Override(instance_type.into(), subnet.zone.clone(), subnet.id.clone(), 0)];
        let configs = vec![Config { template: template.name.clone(), image: image.id.clone(), overrides }];
        let mut fleet = Attempt { target: "on-demand".into(), tags, configs, ..Attempt::default() }.request("");
        fleet["ClientToken"].take();

        let probe = async {
            self.ensure_template(&template).await.map_err(problem)?;
            for (action, mut parameters) in [("CreateFleet", fleet), ("RunInstances", run)] {
                parameters["DryRun"] = true.into();
                // Any other refusal is about the stand-in type or a profile that is new, and not about permissions.
                match self.aws.ec2(action, &parameters).await {
                    Err(error) if error.is_denied() || !error.is_refusal() || is_missing_template(&error.code) => {
                        return Err(problem(error));
                    }
                    _ => {}
                }
            }
            Ok(None)
        };
        self.memo(format!("rehearsal {}", template.name), PASSED_FOR, probe).await.map(drop)
    }
}

fn problem(error: Error) -> Problem {
    if error.is_denied() { Problem::new(format!("{}AuthCheckFailed", error.action), error) } else { error.into() }
}
