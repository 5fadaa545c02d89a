//! Bottlerocket's TOML settings.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};
use toml::Table;

use super::{Bootstrap, kebab_case, plain};

pub fn merge(own: &str, node: &Bootstrap) -> Result<String, String> {
    let mut document: Table = own.parse().map_err(|error: toml::de::Error| {
        let before = error.span().and_then(|span| own.get(..span.start)).unwrap_or_default();
        format!("line {} is not TOML: {}", before.matches('\n').count() + 1, error.message())
    })?;
    let settings = table(&mut document, "settings")?;
    let kubernetes = table(settings, "kubernetes")?;
    for (key, value) in kubernetes_settings(node).into_iter().filter(|(_, value)| !value.is_null()) {
        kubernetes.insert(key, to_toml(value)?);
    }
    let labels = node.node_labels();
    table(kubernetes, "node-labels")?
        .extend(labels.iter().map(|(key, value)| (key.to_string(), value.to_string().into())));
    if node.class.stripes_local_disks() {
        let command = to_toml(mount_command(node.image_name))?;
        table(settings, "bootstrap-commands")?.insert("000-mount-instance-storage".into(), command);
    }
    toml::to_string(&document).map_err(|error| error.to_string())
}

fn table<'a>(parent: &'a mut Table, key: &str) -> Result<&'a mut Table, String> {
    parent.entry(key).or_insert(Table::new().into()).as_table_mut().ok_or_else(|| format!("{key} must be a table"))
}

fn to_toml(value: Json) -> Result<toml::Value, String> {
    toml::Value::try_from(value).map_err(|error| error.to_string())
}

/// Those that replace the user's.
fn kubernetes_settings(node: &Bootstrap) -> Vec<(String, Json)> {
    let mut taints: BTreeMap<_, Vec<String>> = BTreeMap::new();
    for taint in node.node_taints() {
        taints.entry(taint.key).or_default().push(format!("{}:{}", taint.value, taint.effect.as_str()));
    }
    let kubelet = node.kubelet().into_iter().map(|(field, value)| match &*field {
        "clusterDNS" => ("cluster-dns-ip".into(), json!(node.dns_address())),
        "cpuCFSQuota" => ("cpu-cfs-quota-enforced".into(), value),
        "imageGCHighThresholdPercent" | "imageGCLowThresholdPercent" => (kebab_case(&field), plain(&value).into()),
        _ => (kebab_case(&field), value),
    });
    let cluster = [
        ("api-server", json!(node.cluster.endpoint)),
        ("cluster-certificate", json!(node.cluster.ca_bundle)),
        ("cluster-name", json!(node.cluster.name)),
        ("node-taints", json!(taints)),
    ];
    kubelet.chain(cluster.map(|(key, value)| (key.to_owned(), value))).collect()
}

/// Releases before 1.46 must be told which folders to bind. An image's name holds its release, as in `-v1.45.0-`.
fn mount_command(image_name: &str) -> Json {
    let minor = image_name.split_once("-v1.").and_then(|(_, rest)| rest.split('.').next()?.parse::<u32>().ok());
    let mut bind = vec!["apiclient", "ephemeral-storage", "bind"];
    if minor.is_some_and(|minor| minor < 46) {
        bind.extend(["--dirs", "/var/lib/containerd", "/var/lib/kubelet", "/var/log/pods"]);
    }
    json!({"commands": [["apiclient", "ephemeral-storage", "init"], bind], "essential": true, "mode": "always"})
}
