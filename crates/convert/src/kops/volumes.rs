//! A group's disks, with kOps's defaults.

use serde_json::{Value as Json, json};
use tenon_api::Value;

use super::{compact, text};
use crate::Result;

const ROOT_GIBIBYTES: u32 = 128;
const TYPES: [&str; 7] = ["standard", "io1", "io2", "gp2", "sc1", "st1", "gp3"];

pub struct Volumes {
    root: Json,
    others: Vec<Json>,
}

impl Volumes {
    pub fn read(spec: Value<'_>) -> Result<Self> {
        let size = spec.get("rootVolumeSize").int::<u32>()?.filter(|size| *size > 0).unwrap_or(ROOT_GIBIBYTES);
        let fields = [
            "rootVolumeType",
            "rootVolumeIops",
            "rootVolumeThroughput",
            "rootVolumeEncryption",
            "rootVolumeEncryptionKey",
        ];
        let root = ebs(size, true, fields.map(|field| spec.get(field)))?;
        Ok(Self { root, others: spec.get("volumes").list(other)? })
    }

    pub fn mappings(&self, root_device: &str) -> Vec<Json> {
        let root = json!({"deviceName": root_device, "ebs": self.root, "rootVolume": true});
        [root].into_iter().chain(self.others.iter().cloned()).collect()
    }

    pub fn has_other_at(&self, device: &str) -> bool {
        self.others.iter().any(|mapping| mapping["deviceName"] == device)
    }
}

fn other(volume: Value<'_>) -> Result<Json> {
    volume.only(&["deleteOnTermination", "device", "encrypted", "iops", "key", "size", "throughput", "type"])?;
    let size = volume.get("size").required(|size| size.int_within(1, 65_536))?;
    let is_deleted = volume.get("deleteOnTermination").bool()?.unwrap_or(true);
    let ebs = ebs(size, is_deleted, ["type", "iops", "throughput", "encrypted", "key"].map(|field| volume.get(field)))?;
    Ok(json!({"deviceName": volume.get("device").required(text)?, "ebs": ebs}))
}

fn ebs(gibibytes: u32, is_deleted: bool, [kind, iops, throughput, encrypted, key]: [Value<'_>; 5]) -> Result<Json> {
    let kind = kind.choice(&TYPES.map(|name| (name, name)))?.unwrap_or("gp3");
    let (iops, throughput) = (iops.int::<u32>()?.unwrap_or(0), throughput.int::<u32>()?.unwrap_or(0));
    let (iops, throughput) = match kind {
        "gp3" => (Some(iops.max(3000)), Some(throughput.max(125))),
        "io1" | "io2" => (Some(iops.max(100)), None),
        _ => (None, None),
    };
    let encrypted = encrypted.bool()?;
    Ok(compact(json!({
        "deleteOnTermination": is_deleted,
        "encrypted": encrypted.unwrap_or(true),
        "iops": iops,
        "kmsKeyID": text(key)?.filter(|_| encrypted == Some(true)),
        "throughput": throughput,
        "volumeSize": format!("{gibibytes}Gi"),
        "volumeType": kind,
    })))
}
