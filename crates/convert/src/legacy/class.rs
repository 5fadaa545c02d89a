//! AWSNodeTemplates and v1beta1 EC2NodeClasses.

use serde_json::{Value as Json, json};
use tenon_api::InputError;
use tenon_model::Quantity;

use super::edit::{is_empty, put, put_default, remove_keys, take, text};
use super::metadata::{AWS_CLASS, AWS_GROUP};
use super::{Draft, Generation, selector};
use crate::Result;
use crate::notes::Notes;

const RESERVED_TAGS: [&str; 4] =
    ["eks:eks-cluster-name", "karpenter.sh/nodepool", "karpenter.sh/nodeclaim", "karpenter.k8s.aws/ec2nodeclass"];

pub const TOKENS_NOTE: &str = "metadataOptions.httpTokens now defaults to required; write optional if pods use IMDSv1";

pub fn draft(metadata: Json, subject: String, generation: Generation) -> Draft {
    Draft::new(&format!("{AWS_GROUP}/v1"), AWS_CLASS, metadata, subject, generation)
}

/// Brings a template to the form of v1beta1. A `launchTemplate` stays for now.
pub fn from_template(class: &mut Draft, mut spec: Json, notes: &mut Notes) -> Result<()> {
    for field in ["amiSelector", "securityGroupSelector", "subnetSelector"] {
        let terms = selector::terms(field, &take(&mut spec, field), &class.subject, notes)?;
        put(&mut spec, &format!("{field}Terms"), terms);
    }
    // They only name the type of an inline provider.
    take(&mut spec, "apiVersion");
    take(&mut spec, "kind");
    for field in ["instanceProfile", "launchTemplate"] {
        if spec[field] == "" {
            take(&mut spec, field);
        }
    }
    if !spec["amiSelectorTerms"].is_null() {
        let note = "v1 reads no requirements from an image's tags; if yours have any, give each image a pool with them";
        notes.add_for_cluster(&class.subject, note);
    }
    if spec["launchTemplate"].is_null() {
        put_default(&mut spec, "amiFamily", "AL2");
        if is_empty(&spec["metadataOptions"]) {
            spec["metadataOptions"] = default_metadata_options();
        } else if spec["metadataOptions"]["httpTokens"].is_null() {
            notes.add_for_cluster(&class.subject, TOKENS_NOTE);
        }
    }
    class.object["spec"] = spec;
    Ok(())
}

pub fn from_beta(class: &mut Draft, mut spec: Json) {
    spec["metadataOptions"] = super::edit::layered(&default_metadata_options(), &spec["metadataOptions"]);
    class.object["spec"] = spec;
}

/// v1 allows one hop, which shuts pods out.
fn default_metadata_options() -> Json {
    json!({"httpEndpoint": "enabled", "httpProtocolIPv6": "disabled", "httpPutResponseHopLimit": 2, "httpTokens": "required"})
}

/// The last step from v1beta1 to v1.
pub fn complete(class: &mut Draft, default_profile: Option<&str>, notes: &mut Notes) -> Result<()> {
    let (spec, subject) = (&mut class.object["spec"], &class.subject);
    choose_images(spec, subject, notes)?;
    for mapping in spec.get_mut("blockDeviceMappings").and_then(Json::as_array_mut).into_iter().flatten() {
        mapping.pointer_mut("/ebs/volumeSize").into_iter().for_each(round_size);
    }
    for tag in
        remove_keys(spec, "tags", |key| key.starts_with("kubernetes.io/cluster/") || RESERVED_TAGS.contains(&key))
    {
        notes.add_for_cluster(subject, format!("left out the tag {tag:?}, which only the controller may set in v1"));
    }
    if spec["role"].is_null() {
        put_default(spec, "instanceProfile", default_profile);
    }
    if notes.for_planning { Ok(()) } else { check_launchable(spec) }
}

fn choose_images(spec: &mut Json, subject: &str, notes: &mut Notes) -> Result<()> {
    let family = text(&spec["amiFamily"]).to_owned();
    match (family.as_str(), is_empty(&spec["amiSelectorTerms"])) {
        ("Ubuntu" | "Custom", true) if !notes.for_planning => {
            let remedy = "select the images: with amiSelector in a template, or amiSelectorTerms in a class";
            return Err(InputError::new(format!("v1 has no default image for the family {family}"), remedy));
        }
        ("Ubuntu", _) => {
            spec["amiFamily"] = "AL2".into();
            if is_empty(&spec["blockDeviceMappings"]) {
                let ebs = json!({"encrypted": true, "volumeSize": "20Gi", "volumeType": "gp3"});
                spec["blockDeviceMappings"] = json!([{"deviceName": "/dev/sda1", "ebs": ebs, "rootVolume": true}]);
            }
            notes.add_for_cluster(subject, "v1 has no family Ubuntu; AL2 starts the same images in the same way");
        }
        ("Custom", _) | (_, false) => {}
        (_, true) => {
            take(spec, "amiFamily");
            spec["amiSelectorTerms"] = json!([{"alias": format!("{}@latest", family.to_lowercase())}]);
        }
    }
    let note = match family.as_str() {
        "AL2" => "AL2 support ends at Kubernetes 1.33; move to AL2023 or Bottlerocket before then",
        "AL2023" if spec["userData"].is_string() => {
            "generated node settings now override those in userData; move yours to the class's kubelet and the pool"
        }
        "Custom" if !text(&spec["userData"]).contains(tenon_model::keys::UNREGISTERED_TAINT) => {
            "the user data must now have the kubelet register with the taint karpenter.sh/unregistered:NoExecute"
        }
        _ => return Ok(()),
    };
    notes.add_for_cluster(subject, note);
    Ok(())
}

/// v1 takes only whole numbers of large units. EC2 was always asked for whole gibibytes.
fn round_size(size: &mut Json) {
    let unit = text(size).trim_start_matches(|digit: char| digit.is_ascii_digit());
    if let Ok(bytes) = text(size).parse::<Quantity>()
        && !["Gi", "G", "Ti", "T"].contains(&unit)
    {
        *size = format!("{}Gi", bytes.whole().unsigned_abs().div_ceil(1 << 30)).into();
    }
}

fn check_launchable(spec: &Json) -> Result<()> {
    let (problem, remedy) = match (spec["role"].is_null(), spec["instanceProfile"].is_null()) {
        _ if is_empty(&spec["subnetSelectorTerms"]) => ("selects no subnets", "add a selector for them"),
        _ if is_empty(&spec["securityGroupSelectorTerms"]) => ("selects no security groups", "add a selector for them"),
        (false, false) => ("has both role and instanceProfile", "keep only one of them"),
        (true, true) => (
            "has no instanceProfile",
            "pass --instance-profile NAME, or add the ConfigMap karpenter-global-settings if it sets \
             aws.defaultInstanceProfile",
        ),
        _ => return Ok(()),
    };
    Err(InputError::new(problem, remedy))
}
