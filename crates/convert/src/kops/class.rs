//! A group's EC2NodeClass.

use serde_json::{Value as Json, json};
use tenon_api::InputError;

use super::controls::ROOT_DEVICE;
use super::pool::node_labels;
use super::{Source, Texts, compact};
use crate::Result;
use crate::notes::Notes;

const USUAL_ROOT_DEVICE: &str = "/dev/xvda";
const NODE_TEMPLATE: &str = "k8s.io/cluster-autoscaler/node-template";
const FORBIDDEN_TAGS: [&str; 4] =
    ["eks:eks-cluster-name", "karpenter.sh/nodepool", "karpenter.sh/nodeclaim", "karpenter.k8s.aws/ec2nodeclass"];

pub fn spec(source: Source<'_>, notes: &mut Notes) -> Result<Json> {
    let (Source { cluster, group, .. }, subject) = (source, source.subject());
    group.left_out.iter().for_each(|note| notes.add(&subject, note));
    let (subnet_terms, is_public) = subnets(source)?;
    Ok(compact(json!({
        "amiFamily": "Custom",
        "amiSelectorTerms": [group.image],
        "associatePublicIPAddress": is_public && group.wants_public_address,
        "blockDeviceMappings": group.volumes.mappings(root_device(source, notes)?),
        "detailedMonitoring": group.detailed_monitoring,
        "instanceProfile": group.instance_profile.clone().unwrap_or_else(|| iam_name(format!("nodes.{}", cluster.name))),
        "kubelet": group.kubelet.over(&cluster.kubelet).to_json(|note| notes.add_for_cluster(&subject, note)),
        "metadataOptions": group.metadata_options,
        "securityGroupSelectorTerms": security_groups(source),
        "subnetSelectorTerms": subnet_terms,
        "tags": tags(source, notes),
        "userData": user_data(source)?,
    })))
}

fn user_data(Source { cluster, group, options }: Source<'_>) -> Result<Option<&str>> {
    let stored = || options.kops.stored_user_data.get(&(cluster.name.clone(), group.name.clone()));
    let script = options.kops.user_data.get(&group.name).or_else(stored).filter(|script| !script.trim().is_empty());
    if script.is_some() || options.for_planning {
        return Ok(script.map(String::as_str));
    }
    let (cluster, group) = (cluster.name.escape_debug(), group.name.escape_debug());
    let remedy = format!(
        "copy {cluster}/igconfig/node/{group}/nodeupscript.sh from the state store, and pass --user-data {group}=FILE \
         or --state-dir"
    );
    Err(InputError::new("there is no user data, without which a node cannot join", remedy))
}

fn root_device<'a>(source: Source<'a>, notes: &mut Notes) -> Result<&'a str> {
    let (own, shared) = (&source.group.controls.root_device, &source.cluster.controls.root_device);
    let named = own.as_deref().or(source.options.kops.root_device.as_deref()).or(shared.as_deref());
    if named.is_none() {
        let note = format!(
            "the image's root device is taken to be {USUAL_ROOT_DEVICE}, and a wrong name adds a second disk (Ubuntu's \
             is usually /dev/sda1); give RootDeviceName from `aws ec2 describe-images` as --root-device or {ROOT_DEVICE}"
        );
        notes.add_for_cluster(&source.subject(), note);
    }
    let device = named.unwrap_or(USUAL_ROOT_DEVICE);
    if source.group.volumes.has_other_at(device) {
        let remedy = format!("give that volume another device, or correct {ROOT_DEVICE}");
        return Err(InputError::new(format!("spec.volumes uses the root device {device:?}"), remedy));
    }
    Ok(device)
}

/// The terms, and whether the first subnet is public.
fn subnets(Source { cluster, group, options }: Source<'_>) -> Result<(Vec<Json>, bool)> {
    let (mut ids, mut is_public) = (Vec::new(), None);
    for name in &group.subnets {
        let subnet = cluster.subnets.get(name).ok_or_else(|| {
            let known = Vec::from_iter(cluster.subnets.keys().map(String::as_str)).join(", ");
            InputError::new(format!("the Cluster has no subnet {name:?}"), format!("use one of: {known}"))
        })?;
        is_public.get_or_insert(subnet.is_public);
        ids.extend(subnet.id.iter().map(|id| json!({"id": id})));
    }
    let terms = if cluster.tags_subnets || options.for_planning {
        let of_group = format!("kops.k8s.io/instance-group/{}", group.name);
        vec![json!({"tags": {"KubernetesCluster": cluster.name, of_group: "true"}})]
    } else if ids.len() == group.subnets.len() {
        ids
    } else {
        let remedy = "give each of the group's subnets its id in the Cluster";
        return Err(InputError::new("with DisableSubnetTags, no tag finds its subnets", remedy));
    };
    Ok((terms, is_public == Some(true)))
}

fn security_groups(Source { cluster, group, .. }: Source<'_>) -> Vec<Json> {
    let by_id = |id: &String| json!({"id": id});
    let by_tags = || json!({"tags": {"KubernetesCluster": cluster.name, "Name": format!("nodes.{}", cluster.name)}});
    let first = group.security_group.as_ref().map_or_else(by_tags, by_id);
    [first].into_iter().chain(group.more_security_groups.iter().map(by_id)).collect()
}

fn tags(source: Source<'_>, notes: &mut Notes) -> Texts {
    let Source { cluster, group, .. } = source;
    let mut tags = Texts::from([
        ("Name".into(), format!("{}.{}", group.name, cluster.name)),
        ("KubernetesCluster".into(), cluster.name.clone()),
    ]);
    tags.extend(cluster.cloud_labels.clone().into_iter().chain(group.cloud_labels.clone()));
    tags.extend(node_labels(source).into_iter().map(|(key, value)| (format!("{NODE_TEMPLATE}/label/{key}"), value)));
    for taint in &group.taints {
        tags.insert(
            format!("{NODE_TEMPLATE}/taint/{}", taint.key),
            format!("{}:{}", taint.value, taint.effect.as_str()),
        );
    }
    tags.extend([("k8s.io/role/node".into(), "1".into()), ("kops.k8s.io/instancegroup".into(), group.name.clone())]);
    tags.retain(|key, _| {
        let is_forbidden = key.starts_with("kubernetes.io/cluster") || FORBIDDEN_TAGS.contains(&key.as_str());
        if is_forbidden {
            let note = format!("the controller owns the tag {key:?}; remove it from cloudLabels");
            notes.add_for_cluster(&source.subject(), note);
        }
        !is_forbidden
    });
    tags
}

/// kOps ends a name that IAM would refuse with the first 30 bits of its FNV-1a hash, in base 32.
fn iam_name(name: String) -> String {
    const LONGEST: usize = 64;
    if name.len() <= LONGEST {
        return name;
    }
    let hash = name.bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    let digits = (0..6).filter_map(|place| char::from_digit((hash >> (27 - 5 * place)) & 31, 32));
    name.chars().take(LONGEST - 7).chain(['-']).chain(digits).collect()
}
