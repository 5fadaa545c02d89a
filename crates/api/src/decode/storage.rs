use tenon_model::{
    CsiNode, Labels, Name, NodeSelectorTerm, Operator, Requirement, Resources, StorageClass, Volume, VolumeAccess,
    VolumeAttachment, VolumeClaim, keys,
};

use super::Decoder;
use crate::document::Value;
use crate::error::Result;

pub(crate) const EBS_DRIVER: &str = "ebs.csi.aws.com";

/// In-tree volume plugins: the field of a PersistentVolume, the provisioner, and the CSI driver that took over.
const MIGRATED: [(&str, &str, &str); 7] = [
    ("awsElasticBlockStore", "kubernetes.io/aws-ebs", EBS_DRIVER),
    ("azureDisk", "kubernetes.io/azure-disk", "disk.csi.azure.com"),
    ("azureFile", "kubernetes.io/azure-file", "file.csi.azure.com"),
    ("cinder", "kubernetes.io/cinder", "cinder.csi.openstack.org"),
    ("gcePersistentDisk", "kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    ("portworxVolume", "kubernetes.io/portworx-volume", "pxd.portworx.com"),
    ("vsphereVolume", "kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com"),
];

impl Decoder {
    pub(super) fn volume_claim(&mut self, object: Value<'_>) -> Result<VolumeClaim> {
        let modes: Vec<_> = object.at("spec.accessModes").items()?.map(Value::text).collect::<Result<_>>()?;
        Ok(VolumeClaim {
            access: match modes[..] {
                [Some("ReadWriteOncePod")] => VolumeAccess::OnePod,
                [Some("ReadWriteOnce")] => VolumeAccess::OneNode,
                _ => VolumeAccess::ManyNodes,
            },
            meta: self.meta(object)?,
            class: self.storage_class_of(object)?,
            volume: object.at("spec.volumeName").nonempty()?.map(Name::from),
            lost: object.at("status.phase").text()? == Some("Lost"),
        })
    }

    /// The class of a claim or claim template. The old annotation outranks the field.
    pub(super) fn storage_class_of(&mut self, claim: Value<'_>) -> Result<Option<Name>> {
        let annotated = claim.at("metadata.annotations").get("volume.beta.kubernetes.io/storage-class").text()?;
        Ok(annotated.or(claim.at("spec.storageClassName").text()?).map(|class| self.interner.name(class)))
    }

    pub(super) fn volume(&mut self, object: Value<'_>) -> Result<Volume> {
        let (meta, spec) = (self.cluster_meta(object)?, object.get("spec"));
        let migrated = MIGRATED.iter().find(|(field, ..)| spec.get(field).exists());
        let mut node_affinity = self.node_selector(spec.at("nodeAffinity.required"))?;
        let labelled = location_of(&meta.labels);
        if node_affinity.is_empty() && !labelled.is_empty() {
            node_affinity.push(NodeSelectorTerm::default());
        }
        node_affinity.iter_mut().for_each(|term| term.expressions.extend(labelled.iter().cloned()));
        Ok(Volume {
            meta,
            driver: self.name(spec.at("csi.driver"))?.or(migrated.map(|(.., driver)| self.interner.name(driver))),
            node_affinity,
        })
    }

    pub(super) fn storage_class(&mut self, object: Value<'_>) -> Result<StorageClass> {
        let provisioner = object.get("provisioner").required(Value::text)?;
        let migrated = MIGRATED.iter().find(|(_, in_tree, _)| *in_tree == provisioner);
        let waits = object.get("volumeBindingMode").choice(&[("Immediate", false), ("WaitForFirstConsumer", true)])?;
        let allowed_topologies = object.get("allowedTopologies").list(|term| {
            let expressions = term.get("matchLabelExpressions").list(|expression| {
                let key = self.required_name(expression.get("key"))?;
                Ok(Requirement::new(key, Operator::In, self.names(expression.get("values"))?))
            })?;
            Ok(NodeSelectorTerm { expressions, fields: Vec::new() })
        })?;
        Ok(StorageClass {
            meta: self.cluster_meta(object)?,
            driver: migrated.map_or(provisioner, |(.., driver)| driver).into(),
            waits_for_consumer: waits.unwrap_or(false),
            allowed_topologies,
        })
    }

    pub(super) fn csi_node(&mut self, object: Value<'_>) -> Result<CsiNode> {
        let mut attach_limits = Resources::default();
        for driver in object.at("spec.drivers").items()? {
            if let Some(count) = driver.at("allocatable.count").int()? {
                attach_limits.set(self.required_name(driver.get("name"))?, count);
            }
        }
        Ok(CsiNode { meta: self.cluster_meta(object)?, attach_limits })
    }

    pub(super) fn attachment(&mut self, object: Value<'_>) -> Result<VolumeAttachment> {
        Ok(VolumeAttachment {
            meta: self.bare_meta(object)?,
            node: self.name_or_empty(object.at("spec.nodeName"))?,
            volume: object.at("spec.source.persistentVolumeName").nonempty()?.map(Name::from),
        })
    }
}

/// What a volume's zone and region labels ask of a node. A volume in several zones joins them with `__`.
fn location_of(labels: &Labels) -> Vec<Requirement> {
    let located = labels.iter().map(|(key, value)| (keys::canonical(key), value));
    located
        .filter(|(key, value)| matches!(*key, keys::ZONE | keys::REGION) && !value.is_empty())
        .map(|(key, value)| Requirement::new(key, Operator::In, value.split("__")))
        .collect()
}
