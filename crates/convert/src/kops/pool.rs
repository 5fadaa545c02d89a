//! A group's NodePool.

use serde_json::{Value as Json, json};
use tenon_api::ec2::{DEDICATED, TENANCY};
use tenon_model::{Taint, keys};

use super::group::Group;
use super::{Source, Texts, compact, controls};
use crate::Result;
use crate::notes::Notes;

pub fn spec(source: Source<'_>, notes: &mut Notes) -> Result<Json> {
    let (group, subject) = (source.group, source.subject());
    let (labels, refused): (Texts, Texts) = node_labels(source).into_iter().partition(|(key, _)| may_set(key));
    for key in refused.keys() {
        notes.add(&subject, format!("a NodePool cannot set the label {key:?}; use a domain of your own"));
    }
    let (startup_taints, taints) = taints(source);
    let is_missing = |key: &&String| !key.is_empty() && startup_taints.iter().all(|taint| taint["key"] != **key);
    for key in group.controls.startup_taints.iter().flatten().filter(is_missing) {
        notes.add(&subject, format!("the startup taint {key:?} is not one of its taints; add it to spec.taints"));
    }
    if group.max_size == Some(0) {
        notes.add(&subject, "maxSize is 0, so the pool launches nothing; raise or remove it");
    }
    let mut spec = compact(json!({
        "template": {
            "metadata": {"labels": labels},
            "spec": compact(json!({
                "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": group.name},
                "requirements": requirements(source, notes),
                "taints": taints,
                "startupTaints": startup_taints,
                // The machines of an autoscaling group never expired.
                "expireAfter": group.max_lifetime.map(controls::whole_seconds).or((!group.is_managed).then(|| "Never".into())),
            })),
        },
        "replicas": group.min_size,
        "limits": group.max_size.map(|size| json!({"nodes": size.to_string()})),
    }));
    if let Some(size) = group.min_size.filter(|size| group.max_size != Some(*size)) {
        notes.add(
            &subject,
            format!(
                "minSize fixes the pool's size at {size}, so it will not autoscale; remove minSize to follow demand"
            ),
        );
    }
    if !group.is_managed {
        let remedy = "once the pool works, set manager: Karpenter and remove the autoscaling group";
        notes.add_for_cluster(&subject, format!("its autoscaling group keeps running beside the pool; {remedy}"));
    }
    controls::apply(source, &mut spec, notes)?;
    Ok(spec)
}

pub fn node_labels(Source { cluster, group, .. }: Source<'_>) -> Texts {
    let mut labels = group.kubelet.over(&cluster.kubelet).labels;
    labels.insert("node-role.kubernetes.io/node".into(), String::new());
    labels.extend(group.labels.clone());
    labels
}

fn may_set(label: &str) -> bool {
    let domain = format!(".{}", label.split('/').next().unwrap_or_default());
    let is_reserved = domain.ends_with(".karpenter.sh") || domain.ends_with(".karpenter.k8s.aws");
    label == keys::CAPACITY_TYPE || (label != keys::HOSTNAME && !is_reserved)
}

fn requirements(source: Source<'_>, notes: &mut Notes) -> Vec<Json> {
    let group = source.group;
    let one_of = |key: &str, values: Json| json!({"key": key, "operator": "In", "values": values});
    let mut requirements = vec![one_of("kubernetes.io/os", json!(["linux"]))];
    if !group.instance_types.is_empty() {
        requirements.push(one_of("node.kubernetes.io/instance-type", json!(group.instance_types)));
    }
    requirements.push(one_of(keys::CAPACITY_TYPE, json!(group.capacity_types)));
    if group.is_dedicated {
        requirements.push(one_of(TENANCY, json!([DEDICATED])));
    }
    // On a cluster the image rules out other architectures. A plan cannot look it up.
    if source.options.for_planning && group.instance_types.is_empty() {
        let named = architecture(group);
        if named.is_none() {
            notes.add(&source.subject(), "its image is taken to be amd64; set machineType if it is not");
        }
        requirements.push(one_of("kubernetes.io/arch", json!([named.unwrap_or("amd64")])));
    }
    requirements
}

fn architecture(group: &Group) -> Option<&'static str> {
    let image = group.image.to_string();
    let words = [("arm64", "arm64"), ("aarch64", "arm64"), ("amd64", "amd64"), ("x86_64", "amd64")];
    words.into_iter().find(|(word, _)| image.contains(word)).map(|(_, architecture)| architecture)
}

/// Those that go once the node is up, and those that stay.
fn taints(source: Source<'_>) -> (Vec<Json>, Vec<Json>) {
    let of_kubelet = source.group.kubelet.over(&source.cluster.kubelet).taints.unwrap_or_default();
    let listed = source.control(|set| &set.startup_taints);
    let (mut passing, mut lasting, mut seen) = (Vec::new(), Vec::new(), Vec::<&Taint>::new());
    // The controller lifts `unregistered` itself. In a pool it would keep every pod off for good.
    for taint in
        source.group.taints.iter().chain(&of_kubelet).filter(|taint| &*taint.key != "karpenter.sh/unregistered")
    {
        if seen.iter().any(|other| other.key == taint.key && other.effect == taint.effect) {
            continue;
        }
        seen.push(taint);
        let (key, value) = (&*taint.key, Some(&*taint.value).filter(|value| !value.is_empty()));
        let is_passing = listed.is_some_and(|keys| keys.iter().any(|listed| listed == key));
        let taint = compact(json!({"key": key, "value": value, "effect": taint.effect.as_str()}));
        if is_passing { &mut passing } else { &mut lasting }.push(taint);
    }
    (passing, lasting)
}
