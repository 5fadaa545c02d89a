//! What an InstanceGroup says.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};
use tenon_api::Value;
use tenon_model::{SignedDuration, Taint};

use super::controls::Controls;
use super::kubelet::{Kubelet, taint};
use super::volumes::Volumes;
use super::{Texts, compact, left_out, text, text_list, text_map};
use crate::Result;

const IMAGE_OWNERS: [(&[&str], &str); 6] = [
    (&["ubuntu"], "099720109477"),
    (&["amazon", "amazon.com"], "137112412989"),
    (&["debian", "debian11"], "136693071363"),
    (&["flatcar"], "075585003325"),
    (&["redhat", "redhat.com"], "309956199498"),
    (&["rocky", "rockylinux"], "792107900819"),
];

pub struct Group {
    pub name: String,
    pub cluster: Option<String>,
    /// By Karpenter, and not by an autoscaling group.
    pub is_managed: bool,
    pub controls: Controls,
    pub min_size: Option<u32>,
    pub max_size: Option<u32>,
    pub max_lifetime: Option<SignedDuration>,
    pub instance_types: BTreeSet<String>,
    pub capacity_types: &'static [&'static str],
    pub is_dedicated: bool,
    pub labels: Texts,
    pub taints: Vec<Taint>,
    pub kubelet: Kubelet,
    /// A selector term.
    pub image: Json,
    pub instance_profile: Option<String>,
    pub subnets: Vec<String>,
    pub security_group: Option<String>,
    pub more_security_groups: Vec<String>,
    pub wants_public_address: bool,
    pub volumes: Volumes,
    pub metadata_options: Json,
    pub detailed_monitoring: Option<bool>,
    pub cloud_labels: Texts,
    pub left_out: Vec<String>,
}

impl Group {
    pub fn read(name: &str, is_managed: bool, object: Value<'_>) -> Result<Self> {
        let spec = object.get("spec");
        let (min_size, max_size) = (spec.get("minSize").int::<u32>()?, spec.get("maxSize").int::<u32>()?);
        if min_size.zip(max_size).is_some_and(|(least, most)| least > most) {
            return Err(spec.get("minSize").invalid("more than maxSize", "lower minSize, or raise maxSize"));
        }
        let subnets = text_list(spec.get("subnets"))?;
        if subnets.is_empty() {
            return Err(spec.get("subnets").invalid("a group needs a subnet", "name one of the Cluster's subnets"));
        }
        let mut types = text_list(spec.at("mixedInstancesPolicy.instances"))?;
        types.extend(text(spec.get("machineType"))?);
        let types = types.iter().flat_map(|list| list.split(',')).map(str::trim).filter(|name| !name.is_empty());
        let metadata = spec.get("instanceMetadata").only(&["httpPutResponseHopLimit", "httpTokens"])?;
        let tokens = [("required", "required"), ("optional", "optional")];
        Ok(Self {
            name: name.into(),
            cluster: text(object.at("metadata.labels").get("kops.k8s.io/cluster"))?,
            is_managed,
            controls: Controls::read(object)?,
            // Zero is how an autoscaling group says that it follows demand.
            min_size: min_size.filter(|size| *size > 0),
            max_size,
            max_lifetime: spec.get("maxInstanceLifetime").duration()?.filter(|lifetime| lifetime.is_positive()),
            instance_types: types.map(str::to_owned).collect(),
            capacity_types: capacity_types(spec)?,
            is_dedicated: spec.get("tenancy").choice(&[("default", false), ("dedicated", true)])?.unwrap_or(false),
            labels: text_map(spec.get("nodeLabels"))?,
            taints: spec.get("taints").list(taint)?,
            kubelet: Kubelet::read(spec.get("kubelet"))?,
            image: image_term(spec.get("image"))?,
            instance_profile: spec.at("iam.profile").optional(profile_name)?,
            subnets,
            security_group: text(spec.get("securityGroupOverride"))?,
            more_security_groups: text_list(spec.get("additionalSecurityGroups"))?,
            wants_public_address: spec.get("associatePublicIp").bool()?.unwrap_or(true),
            volumes: Volumes::read(spec)?,
            metadata_options: compact(json!({
                "httpPutResponseHopLimit": metadata.get("httpPutResponseHopLimit").int_within::<u8>(1, 64)?,
                "httpTokens": metadata.get("httpTokens").choice(&tokens)?,
            })),
            detailed_monitoring: spec.get("detailedInstanceMonitoring").bool()?,
            cloud_labels: text_map(spec.get("cloudLabels"))?,
            left_out: left_out::list(spec)?,
        })
    }
}

fn capacity_types(spec: Value<'_>) -> Result<&'static [&'static str]> {
    let on_demand_share = spec.at("mixedInstancesPolicy.onDemandAboveBase").int_within::<u8>(0, 100)?;
    Ok(if spec.get("maxPrice").exists() || spec.get("spotDurationInMinutes").exists() {
        &["spot"]
    } else if on_demand_share.is_some_and(|percent| percent < 100) {
        &["on-demand", "spot"]
    } else {
        &["on-demand"]
    })
}

fn image_term(value: Value<'_>) -> Result<Json> {
    let image = value.required(Value::nonempty)?.trim();
    let invalid = || value.invalid("not an image", "write ami-…, ssm:PARAMETER, OWNER/NAME or NAME");
    if image.contains("://") || image == "ssm:" {
        return Err(invalid());
    }
    if let Some(parameter) = image.strip_prefix("ssm:") {
        return Ok(json!({"ssmParameter": parameter}));
    }
    if image.starts_with("ami-") {
        return Ok(json!({"id": image}));
    }
    let (owner, name) = image.split_once('/').unwrap_or(("self", image));
    if owner.is_empty() || name.is_empty() {
        return Err(invalid());
    }
    let account = IMAGE_OWNERS.iter().find(|(aliases, _)| aliases.contains(&owner));
    Ok(json!({"name": name, "owner": account.map_or(owner, |(_, account)| account)}))
}

fn profile_name(value: Value<'_>) -> Result<String> {
    let path = value.required(Value::text)?.split_once(":instance-profile/").map(|(_, path)| path);
    let name = path.and_then(|path| path.rsplit('/').next()).filter(|name| !name.is_empty());
    let invalid = || value.invalid("not an instance profile", "write arn:aws:iam::ACCOUNT:instance-profile/NAME");
    name.map(str::to_owned).ok_or_else(invalid)
}
