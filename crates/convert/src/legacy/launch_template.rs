//! The output of `aws ec2 describe-launch-template-versions`, as the fields of a class.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value as Json, json};
use tenon_api::{InputError, Value};

use super::edit::{entries, is_empty, items, put, take, text};
use crate::Result;
use crate::notes::Notes;

const EBS_FIELDS: [(&str, &str); 8] = [
    ("DeleteOnTermination", "deleteOnTermination"),
    ("Encrypted", "encrypted"),
    ("Iops", "iops"),
    ("KmsKeyId", "kmsKeyID"),
    ("SnapshotId", "snapshotID"),
    ("Throughput", "throughput"),
    ("VolumeInitializationRate", "volumeInitializationRate"),
    ("VolumeType", "volumeType"),
];

const METADATA_FIELDS: [(&str, &str); 4] = [
    ("HttpEndpoint", "httpEndpoint"),
    ("HttpProtocolIpv6", "httpProtocolIPv6"),
    ("HttpPutResponseHopLimit", "httpPutResponseHopLimit"),
    ("HttpTokens", "httpTokens"),
];

/// The latest version of each, by name. That is the one that Karpenter launched.
#[derive(Default)]
pub struct LaunchTemplates(BTreeMap<String, (u64, Json)>);

impl LaunchTemplates {
    pub fn add(&mut self, versions: Value<'_>) -> Result<()> {
        for version in versions.items()? {
            let name = version.get("LaunchTemplateName").required(Value::nonempty)?;
            let number = version.get("VersionNumber").required(Value::int)?;
            let data = version.get("LaunchTemplateData");
            if !data.is_map() {
                return Err(data.invalid("expected the template's contents", "run the AWS command without --query"));
            }
            if self.0.get(name).is_none_or(|(latest, _)| *latest <= number) {
                self.0.insert(name.into(), (number, data.to_json()?));
            }
        }
        Ok(())
    }

    /// The spec of a class that launches the same machines, less its subnets.
    pub fn class_spec(&self, name: &str, subject: &str, notes: &mut Notes) -> Option<Result<Json>> {
        let (version, data) = self.0.get(name)?;
        let about = format!("version {version} of the launch template {name:?}");
        let mut rest = data.clone();
        let spec = class_spec(&mut rest).map_err(|error| error.about(&about));
        let mut unmapped = Vec::new();
        list_settings("", &rest, &mut unmapped);
        if !unmapped.is_empty() {
            let remedy = "set what you need in the user data, the image or the subnet";
            notes.add_for_cluster(subject, format!("left out {} of {about}; {remedy}", unmapped.join(", ")));
        }
        if data["MetadataOptions"]["HttpTokens"].is_null() {
            notes.add_for_cluster(subject, super::class::TOKENS_NOTE);
        }
        Some(spec)
    }
}

/// Takes from `data` all that it uses, so that the rest can be reported.
fn class_spec(data: &mut Json) -> Result<Json> {
    let mut spec = json!({"amiFamily": "Custom"});
    let image = take(data, "ImageId");
    spec["amiSelectorTerms"] = match text(&image).strip_prefix("resolve:ssm:") {
        Some(parameter) => json!([{"ssmParameter": parameter}]),
        None if image.is_string() => json!([{"id": image}]),
        None => return Err(InputError::new("it has no ImageId", "describe a version that nodes were launched from")),
    };
    let profile = take(data, "IamInstanceProfile");
    let in_arn = profile["Arn"].as_str().and_then(|arn| arn.rsplit('/').next());
    put(&mut spec, "instanceProfile", profile["Name"].as_str().or(in_arn).into());
    put(&mut spec, "detailedMonitoring", take(data, "Monitoring")["Enabled"].clone());
    put(&mut spec, "userData", user_data(&take(data, "UserData"))?.into());
    put(&mut spec, "tags", tags(data));
    put(&mut spec, "blockDeviceMappings", mappings(data).into());
    if let Some(options) = data.get_mut("MetadataOptions") {
        take(options, "State");
        put(&mut spec, "metadataOptions", renamed(options, &METADATA_FIELDS));
    }
    let mut ids = items(&take(data, "SecurityGroupIds")).to_vec();
    let mut interfaces = items_mut(data, "NetworkInterfaces");
    if let Some(primary) = interfaces.find(|own| own["DeviceIndex"].as_u64().unwrap_or(0) == 0) {
        ids.extend_from_slice(items(&take(primary, "Groups")));
        put(&mut spec, "associatePublicIPAddress", take(primary, "AssociatePublicIpAddress"));
        take(primary, "DeleteOnTermination");
    }
    let names = take(data, "SecurityGroups");
    let terms = ids.iter().map(|id| json!({"id": id})).chain(items(&names).iter().map(|name| json!({"name": name})));
    put(&mut spec, "securityGroupSelectorTerms", terms.collect());
    // The pool's requirements always overrode it.
    take(data, "InstanceType");
    Ok(spec)
}

fn items_mut<'a>(parent: &'a mut Json, field: &str) -> std::slice::IterMut<'a, Json> {
    parent.get_mut(field).and_then(Json::as_array_mut).map(|items| items.iter_mut()).unwrap_or_default()
}

fn renamed(old: &mut Json, fields: &[(&str, &str)]) -> Json {
    let mut new = json!({});
    fields.iter().for_each(|(from, to)| put(&mut new, to, take(old, from)));
    new
}

fn user_data(encoded: &Json) -> Result<Option<String>> {
    let decode = |encoded: &str| {
        let bytes = BASE64_STANDARD.decode(encoded.split_whitespace().collect::<String>()).ok();
        bytes.and_then(|bytes| String::from_utf8(bytes).ok()).ok_or_else(|| {
            InputError::new("its UserData is not text in base64", "if it is compressed, unpack it and encode it again")
        })
    };
    encoded.as_str().map(decode).transpose()
}

/// A class has one set of tags, for instances, their volumes and their interfaces.
fn tags(data: &mut Json) -> Json {
    let of_instance = items(&data["TagSpecifications"]).iter().filter(|set| set["ResourceType"] == "instance");
    let all: Vec<_> = of_instance.flat_map(|set| items(&set["Tags"])).cloned().collect();
    for set in items_mut(data, "TagSpecifications") {
        if items(&set["Tags"]).iter().all(|tag| all.contains(tag)) {
            set.take();
        }
    }
    all.iter().map(|tag| (text(&tag["Key"]), text(&tag["Value"]))).collect()
}

fn mappings(data: &mut Json) -> Vec<Json> {
    let mut all = Vec::new();
    for old in items_mut(data, "BlockDeviceMappings").filter(|old| old["Ebs"].is_object()) {
        let mut ebs = renamed(&mut old["Ebs"], &EBS_FIELDS);
        let size = take(&mut old["Ebs"], "VolumeSize").as_u64();
        put(&mut ebs, "volumeSize", size.map(|size| format!("{size}Gi")).into());
        all.push(json!({"deviceName": take(old, "DeviceName"), "ebs": ebs}));
    }
    // Only the image knows its root device, but these two names are reserved for one. Bottlerocket keeps pods' data
    // on its second disk.
    let on = |device: &str| all.iter().position(|mapping| mapping["deviceName"] == device);
    if let Some(root) = on("/dev/sda1").or(on("/dev/xvda").filter(|_| on("/dev/xvdb").is_none())) {
        all[root]["rootVolume"] = true.into();
    }
    all
}

/// The paths of the values that switch something on.
fn list_settings(path: &str, value: &Json, found: &mut Vec<String>) {
    match value {
        Json::Object(_) if path.starts_with("TagSpecifications[") => found.push(path.into()),
        Json::Object(_) => entries(value).for_each(|(key, value)| {
            let dot = if path.is_empty() { "" } else { "." };
            list_settings(&format!("{path}{dot}{}", key.escape_debug()), value, found);
        }),
        Json::Array(all) => {
            all.iter().enumerate().for_each(|(index, item)| list_settings(&format!("{path}[{index}]"), item, found));
        }
        _ if is_empty(value) || *value == false || *value == 0 || *value == "disabled" => {}
        _ => found.push(path.into()),
    }
}
