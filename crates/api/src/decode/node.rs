use tenon_model::{ClaimApi, ClaimStatus, Name, Node, NodeClaim, NodeClass, kaito};

use super::Decoder;
use crate::document::Value;
use crate::ec2;
use crate::error::Result;

impl Decoder {
    pub(super) fn node(&mut self, object: Value<'_>) -> Result<Node> {
        let capacity = self.resources(object.at("status.capacity"))?;
        let allocatable = object.at("status.allocatable").optional(|allocatable| self.resources(allocatable))?;
        Ok(Node {
            meta: self.cluster_meta(object)?,
            provider_id: object.at("spec.providerID").nonempty()?.map(Name::from),
            taints: self.taints(object.at("spec.taints"))?,
            cordoned: object.at("spec.unschedulable").flag()?,
            allocatable: allocatable.unwrap_or_else(|| capacity.clone()),
            capacity,
            conditions: self.conditions(object)?,
            phase: self.name(object.at("status.phase"))?,
        })
    }

    pub(super) fn claim(&mut self, object: Value<'_>) -> Result<NodeClaim> {
        let status = object.get("status");
        let version = object.get("apiVersion").text()?;
        let older = [ClaimApi::V1Beta1, ClaimApi::Machine].into_iter().find(|api| version == Some(api.api_version()));
        let mut claim = NodeClaim {
            meta: self.cluster_meta(object)?,
            api: older.unwrap_or_default(),
            os_disk: None,
            spec: self.claim_spec(object.get("spec"))?,
            requests: self.resources(object.at("spec.resources.requests"))?,
            status: ClaimStatus {
                provider_id: status.get("providerID").nonempty()?.map(Name::from),
                image_id: self.name(status.get("imageID"))?,
                node_name: self.name(status.get("nodeName"))?,
                capacity: self.resources(status.get("capacity"))?,
                allocatable: self.resources(status.get("allocatable"))?,
                conditions: self.conditions(object)?,
                last_pod_event: status.get("lastPodEventTime").timestamp()?,
            },
        };
        crate::legacy_claim::read_conditions(&mut claim);
        // Only a claim that was created as v1 has a group, however empty. On the others, `expireAfter` is a default.
        kaito::interpret(&mut claim, object.at("spec.nodeClassRef.group").exists());
        Ok(claim)
    }

    pub(super) fn node_class(&mut self, object: Value<'_>) -> Result<NodeClass> {
        let api_version = object.get("apiVersion").required(Value::text)?;
        let (kind, spec) = (self.required_name(object.get("kind"))?, object.get("spec"));
        if self.validates && *kind == *ec2::KIND {
            ec2::check_spec(spec)?;
        } else if self.validates && *kind == *crate::azure::KIND {
            crate::azure::check_spec(spec)?;
        }
        Ok(NodeClass {
            meta: self.cluster_meta(object)?,
            group: api_version.split('/').next().unwrap_or_default().into(),
            kind,
            spec: if spec.exists() { spec.to_json()?.to_string().into() } else { "{}".into() },
            conditions: self.conditions(object)?,
            registration_delay: object.at("spec.nodeRegistrationDelay").duration()?.unwrap_or_default(),
        })
    }
}
