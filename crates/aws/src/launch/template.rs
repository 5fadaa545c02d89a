//! Launch templates. Each is named after its content, made on demand, and deleted when idle.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use aws_smithy_types::base64;
use serde_json::{Value as Json, json};
use tenon_api::ec2::{Mapping, Reserved};
use tenon_model::{Labels, Taint, keys};
use tokio::time::{Instant, sleep};

use crate::Error;
use crate::class::{CapacityReservation, Image, Problem, Resolved};
use crate::client::wire::{Reply, filter};
use crate::names::{CLASS, CLUSTER_TAG, Tags, digest, pool_tag, tag_specifications};
use crate::placement::Placement;
use crate::provider::Provider;
use crate::userdata::Bootstrap;

const PREFIX: &str = "karpenter.k8s.aws/";
const IDLE_LIMIT: Duration = Duration::from_mins(1);
const SWEEP_INTERVAL: Duration = Duration::from_secs(5);
const DISCOVERY_INTERVAL: Duration = Duration::from_mins(10);

/// One that exists in EC2.
pub struct KnownTemplate {
    pool: String,
    last_used: Instant,
}

/// What differs between the templates of one class.
#[derive(Clone, Copy)]
pub struct Variant<'a> {
    pub image: &'a Image,
    pub mappings: &'a [Mapping],
    pub labels: &'a Labels,
    pub taints: &'a [Taint],
    pub max_pods: i64,
    pub reserved: &'a [Reserved],
    pub efa_count: i64,
    pub reservation: Option<&'a CapacityReservation>,
    pub placement: &'a Placement,
}

pub struct Template {
    pub name: String,
    pool: String,
    /// Of CreateLaunchTemplate.
    parameters: Json,
}

impl Template {
    pub fn new(class: &Resolved, variant: Variant, tags: &Tags, uses_reservations: bool) -> Result<Self, Problem> {
        let Variant { image, labels, taints, max_pods, reserved, reservation, .. } = variant;
        let spec = &class.spec;
        let user_data = Bootstrap {
            class: spec,
            cluster: &class.cluster,
            image_name: &image.name,
            labels,
            taints,
            max_pods,
            reserved,
        }
        .render()?;
        let metadata = |field: &str, default: Json| spec.metadata_options.get(field).cloned().unwrap_or(default);
        let market = reservation.and_then(|own| {
            own.is_block
                .then_some("capacity-block")
                .or(own.is_interruptible.then_some("interruptible-capacity-reservation"))
        });
        // Left open, an instance could use up a reservation without being labelled so.
        let preference = if reservation.is_some() {
            Some("capacity-reservations-only")
        } else {
            uses_reservations.then_some("none")
        };
        let data = json!({
            "BlockDeviceMapping": variant.mappings.iter().map(mapping).collect::<Json>(),
            "CapacityReservationSpecification": {
                "CapacityReservationPreference": preference,
                "CapacityReservationTarget": {"CapacityReservationId": reservation.map(|own| &own.id)},
            },
            "CpuOptions": {"NestedVirtualization": spec.cpu_options.get("nestedVirtualization")},
            "IamInstanceProfile": {"Name": class.profile},
            "ImageId": image.id,
            "InstanceMarketOptions": {"MarketType": market},
            "MetadataOptions": {
                "HttpEndpoint": metadata("httpEndpoint", "enabled".into()),
                "HttpProtocolIpv6": metadata("httpProtocolIPv6", "disabled".into()),
                "HttpPutResponseHopLimit": metadata("httpPutResponseHopLimit", 1.into()),
                "HttpTokens": metadata("httpTokens", "required".into()),
                // With tags in the metadata, EC2 refuses tag keys that hold a slash.
                "InstanceMetadataTags": "disabled",
            },
            "Monitoring": {"Enabled": spec.detailed_monitoring == Some(true)},
            "NetworkInterface": interfaces(class, variant.efa_count),
            "Placement": variant.placement.parameters(),
            "TagSpecification": tag_specifications(if is_spot(labels) { &["network-interface", "spot-instances-request"] } else { &["network-interface"] }, tags),
            "UserData": (!user_data.is_empty()).then(|| base64::encode(user_data)),
        });
        let name = format!("{PREFIX}{}", digest(&data.to_string()));
        let parameters = json!({
            "LaunchTemplateName": name,
            "LaunchTemplateData": data,
            "TagSpecification": tag_specifications(&["launch-template"], tags),
        });
        Ok(Self { name, pool: tags.get(keys::NODE_POOL).cloned().unwrap_or_default(), parameters })
    }
}

fn is_spot(labels: &Labels) -> bool {
    labels.get(keys::CAPACITY_TYPE) == Some("spot")
}

fn mapping(mapping: &Mapping) -> Json {
    let ebs = mapping.ebs.as_ref().map(|ebs| {
        json!({
            "DeleteOnTermination": ebs.delete_on_termination,
            "Encrypted": ebs.encrypted,
            "Iops": ebs.iops,
            "KmsKeyId": ebs.kms_key_id,
            "SnapshotId": ebs.snapshot_id,
            "Throughput": ebs.throughput,
            "VolumeInitializationRate": ebs.volume_initialization_rate,
            "VolumeSize": ebs.gibibytes(),
            "VolumeType": ebs.volume_type,
        })
    });
    json!({"DeviceName": mapping.device_name, "Ebs": ebs})
}

/// The class's own, or else an EFA on each of `efa_count` cards, or else one plain interface.
fn interfaces(class: &Resolved, efa_count: i64) -> Json {
    let spec = &class.spec;
    let groups: Vec<_> = class.security_groups.iter().map(|group| &group.id).collect();
    let interface = |card: u32, device: u32, kind: Option<&str>| {
        let (is_primary, has_address) = ((card, device) == (0, 0), kind != Some("efa-only"));
        let is_ipv6 = class.cluster.is_ipv6() && has_address;
        let timeout = |field: &str| spec.connection_tracking.get(field).filter(|_| has_address);
        json!({
            "AssociatePublicIpAddress": spec.associate_public_ip_address.filter(|_| is_primary),
            "ConnectionTrackingSpecification": {
                "TcpEstablishedTimeout": timeout("tcpEstablishedTimeout"),
                "UdpStreamTimeout": timeout("udpStreamTimeout"),
                "UdpTimeout": timeout("udpTimeout"),
            },
            "DeviceIndex": device,
            "InterfaceType": kind,
            "Ipv4PrefixCount": spec.ip_prefix_count.filter(|_| has_address && !is_ipv6),
            "Ipv6AddressCount": is_ipv6.then_some(1),
            "Ipv6PrefixCount": spec.ip_prefix_count.filter(|_| is_ipv6),
            "NetworkCardIndex": kind.map(|_| card),
            "PrimaryIpv6": (is_ipv6 && is_primary).then_some(true),
            "SecurityGroupId": groups,
        })
    };
    match (&spec.network_interfaces[..], efa_count) {
        ([], 0) => json!([interface(0, 0, None)]),
        ([], _) => (0..efa_count as u32).map(|card| interface(card, card.min(1), Some("efa"))).collect(),
        (own, _) => own
            .iter()
            .map(|own| interface(own.network_card_index, own.device_index, Some(&own.interface_type)))
            .collect(),
    }
}

impl Provider {
    pub(super) async fn ensure_template(&self, template: &Template) -> Result<(), Error> {
        let touch = || self.state().templates.get_mut(&template.name).map(|known| known.last_used = Instant::now());
        if touch().is_some() {
            return Ok(());
        }
        let _making = self.making_template.lock().await;
        if touch().is_some() {
            return Ok(());
        }
        match self.aws.ec2("CreateLaunchTemplate", &template.parameters).await {
            Err(error) if error.code != "InvalidLaunchTemplateName.AlreadyExistsException" => return Err(error),
            _ => tracing::debug!(name = template.name, "created launch template"),
        }
        let known = KnownTemplate { pool: template.pool.clone(), last_used: Instant::now() };
        self.state().templates.insert(template.name.clone(), known);
        Ok(())
    }

    pub async fn sweep_templates(self: Arc<Self>) {
        let mut next_discovery = Instant::now();
        loop {
            if next_discovery <= Instant::now() {
                next_discovery = Instant::now() + DISCOVERY_INTERVAL;
                if let Err(error) = self.discover_templates().await {
                    self.degrade(&error, "launch templates from earlier runs remain");
                }
            }
            for name in self.take_idle_templates() {
                if let Err(error) = self.delete_template(&name).await {
                    self.degrade(&error, "unused launch templates remain");
                }
            }
            sleep(SWEEP_INTERVAL).await;
        }
    }

    /// Those of a pool without claims go at once: the pool may have been deleted.
    fn take_idle_templates(&self) -> Vec<String> {
        let mut state = self.state();
        let pools: BTreeSet<String> = state.own_claims().map(|claim| pool_tag(claim).into()).collect();
        let limit = |known: &KnownTemplate| if pools.contains(&known.pool) { IDLE_LIMIT } else { SWEEP_INTERVAL };
        // In a burst, a launch may wait longer than that for its turn.
        let open = state.own_claims().filter(|claim| !claim.is_launched());
        let open = open.filter_map(|claim| state.attempts.get(&claim.meta.uid)).filter(|attempt| !attempt.is_spent);
        let awaited: BTreeSet<String> = open.flat_map(|own| &own.configs).map(|own| own.template.clone()).collect();
        let idle = (state.templates)
            .extract_if(.., |name, known| known.last_used.elapsed() > limit(known) && !awaited.contains(name));
        idle.map(|(name, _)| name).collect()
    }

    async fn discover_templates(&self) -> Result<(), Error> {
        for (name, mut tags) in self.list_templates().await? {
            let known =
                KnownTemplate { pool: tags.remove(keys::NODE_POOL).unwrap_or_default(), last_used: Instant::now() };
            self.state().templates.entry(name).or_insert(known);
        }
        Ok(())
    }

    pub async fn delete_templates_of(&self, class: &str) -> Result<(), Error> {
        for (name, tags) in self.list_templates().await? {
            if tags.get(CLASS).is_some_and(|own| own == class) {
                self.state().templates.remove(&name);
                self.delete_template(&name).await?;
            }
        }
        Ok(())
    }

    /// This cluster's, by name. What is listed here gets deleted, so the filter is not taken on trust.
    async fn list_templates(&self) -> Result<Vec<(String, Tags)>, Error> {
        let cluster = &self.settings.cluster_name;
        let parameters = json!({"Filter": [filter(&format!("tag:{CLUSTER_TAG}"), [&**cluster])], "MaxResults": 200});
        let listed = self.aws.ec2_all("DescribeLaunchTemplates", parameters, "launchTemplates").await?;
        let listed = listed.iter().map(|item| (item.text("launchTemplateName").to_owned(), item.tags()));
        Ok(listed.filter(|(name, tags)| name.starts_with(PREFIX) && tags.get(CLUSTER_TAG) == Some(cluster)).collect())
    }

    async fn delete_template(&self, name: &str) -> Result<(), Error> {
        match self.aws.ec2("DeleteLaunchTemplate", &json!({"LaunchTemplateName": name})).await {
            Err(error) if !is_missing_template(&error.code) => Err(error),
            _ => Ok(()),
        }
    }
}

pub fn is_missing_template(code: &str) -> bool {
    code.starts_with("InvalidLaunchTemplate") && code.contains("NotFound")
}

#[cfg(test)]
mod tests {
    use tenon_api::ec2::Ec2NodeClass;

    use super::*;
    use crate::client::wire::form;
    use crate::userdata::ClusterInfo;

    #[test]
    fn in_an_ipv6_cluster_each_interface_that_takes_addresses_gets_ipv6_ones() {
        let listed = |device, kind| json!({"networkCardIndex": 0, "deviceIndex": device, "interfaceType": kind});
        let spec = json!({"ipPrefixCount": 2, "networkInterfaces": [listed(0, "interface"), listed(1, "efa-only")]});
        let class = Resolved {
            spec: Ec2NodeClass::parse(&spec.to_string()).unwrap(),
            cluster: ClusterInfo { dns: Some("fd00::a".into()), ..ClusterInfo::default() },
            ..Resolved::default()
        };
        let sent = form("A", "1", &interfaces(&class, 0));
        let on_addresses = Vec::from_iter(sent.split('&').filter(|field| field.contains("Ipv")));
        assert_eq!(on_addresses, ["1.Ipv6AddressCount=1", "1.Ipv6PrefixCount=2", "1.PrimaryIpv6=true"]);
    }
}
