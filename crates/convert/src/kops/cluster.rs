//! What a Cluster says about its nodes.

use std::collections::BTreeMap;

use tenon_api::Value;

use super::controls::Controls;
use super::kubelet::Kubelet;
use super::{Texts, text, text_map};
use crate::Result;

pub struct Cluster {
    pub name: String,
    pub has_karpenter: bool,
    pub cloud_labels: Texts,
    pub kubelet: Kubelet,
    pub controls: Controls,
    pub subnets: BTreeMap<String, Subnet>,
    pub tags_subnets: bool,
    pub problems: Vec<&'static str>,
}

pub struct Subnet {
    pub id: Option<String>,
    pub is_public: bool,
}

impl Cluster {
    pub fn read(name: &str, object: Value<'_>) -> Result<Self> {
        const SUBNET_TYPES: [(&str, bool); 4] =
            [("Public", true), ("Utility", true), ("Private", false), ("DualStack", false)];
        let spec = object.get("spec");
        if spec.get("cloudProvider").required(Value::nonempty)? != "aws" {
            return Err(spec.get("cloudProvider").invalid("only clusters on AWS convert", "leave this Cluster out"));
        }
        let subnet = |subnet: Value<'_>| {
            let is_public = subnet.get("type").required(|kind| kind.choice(&SUBNET_TYPES))?;
            Ok((subnet.get("name").required(text)?, Subnet { id: text(subnet.get("id"))?, is_public }))
        };
        let mut problems = Vec::new();
        if !spec.at("iam.useServiceAccountExternalPermissions").flag()? {
            problems.push("kOps gives the controller no role; set iam.useServiceAccountExternalPermissions: true");
        }
        if spec.at("nodeTerminationHandler.enabled").flag()? {
            problems.push("kOps refuses Karpenter beside nodeTerminationHandler; set its enabled to false");
        }
        if spec.get("sshKeyName").nonempty()?.is_some() {
            problems
                .push("v1 cannot carry sshKeyName; log in with EC2 Instance Connect, or add the key with fileAssets");
        }
        Ok(Self {
            name: name.into(),
            has_karpenter: spec.at("karpenter.enabled").flag()?,
            cloud_labels: text_map(spec.get("cloudLabels"))?,
            kubelet: Kubelet::read(spec.get("kubelet"))?,
            controls: Controls::read(object)?,
            subnets: spec.get("subnets").list(subnet)?.into_iter().collect(),
            tags_subnets: !spec.get_any_case("DisableSubnetTags").flag()?,
            problems,
        })
    }
}
