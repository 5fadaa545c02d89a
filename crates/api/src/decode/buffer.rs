use tenon_model::{BufferSource, BufferStatus, CapacityBuffer, StoredTemplate};

use super::{Decoder, Unadmitted};
use crate::document::Value;
use crate::error::Result;

const SPEC_FIELDS: [&str; 6] =
    ["podTemplateRef", "scalableRef", "replicas", "percentage", "limits", "provisioningStrategy"];

impl Decoder {
    pub(super) fn buffer(&mut self, object: Value<'_>) -> Result<CapacityBuffer> {
        let spec = self.known(object.get("spec"), &SPEC_FIELDS)?;
        let (template, scalable) = (spec.get("podTemplateRef"), spec.get("scalableRef"));
        if template.exists() && scalable.exists() {
            return Err(scalable.invalid("podTemplateRef is set too", "keep either podTemplateRef or scalableRef"));
        }
        let template = template.optional(|own| Ok(BufferSource::Template(self.required_name(own.get("name"))?)))?;
        let scalable = scalable.optional(|own| {
            let kind = self.required_name(own.get("kind"))?;
            Ok(BufferSource::Scalable { kind, name: self.required_name(own.get("name"))? })
        })?;
        let status = BufferStatus {
            replicas: object.at("status.replicas").int()?,
            template: self.name(object.at("status.podTemplateRef.name"))?,
            conditions: self.conditions(object)?,
        };
        Ok(CapacityBuffer {
            meta: self.meta(object)?,
            source: template.or(scalable),
            replicas: spec.get("replicas").int()?,
            percentage: spec.get("percentage").int()?,
            limits: self.resources(spec.get("limits"))?,
            strategy: self.name(spec.get("provisioningStrategy"))?,
            status,
        })
    }

    pub(crate) fn stored_template(&mut self, object: Value<'_>) -> Result<(StoredTemplate, Unadmitted)> {
        let (template, unadmitted) = self.template(object.get("template"), |_| {})?;
        Ok((StoredTemplate { meta: self.meta(object)?, template }, unadmitted))
    }
}
