//! What kube-scheduler's default spread constraints are made from: its configuration, and Services.

use tenon_model::{DefaultSpread, Labels, Service, SpreadConstraint, is_label_key};

use super::Decoder;
use crate::document::{self, Value};
use crate::error::Result;

/// Reads the value of `--scheduler-config`: YAML or JSON that holds `podTopologySpread.defaultConstraints`.
pub fn parse_scheduler_config(text: &str) -> Result<DefaultSpread> {
    let (mut decoder, mut defaults) = (Decoder { validates: true, ..Decoder::default() }, Vec::new());
    document::read("--scheduler-config", text.as_bytes(), &mut |config, _| {
        let plugin = config.only(&["podTopologySpread"])?.get("podTopologySpread").only(&["defaultConstraints"])?;
        for written in plugin.get("defaultConstraints").items()? {
            let constraint = decoder.default_constraint(written)?;
            if defaults
                .iter()
                .any(|own: &SpreadConstraint| (&own.key, own.required) == (&constraint.key, constraint.required))
            {
                return Err(written.invalid("repeats a topologyKey and whenUnsatisfiable", "keep one of the two"));
            }
            defaults.push(constraint);
        }
        Ok(())
    })?;
    Ok(DefaultSpread(defaults))
}

impl Decoder {
    pub(super) fn service(&mut self, object: Value<'_>) -> Result<Service> {
        Ok(Service { meta: self.meta(object)?, selector: self.labels(object.at("spec.selector"))? })
    }

    fn default_constraint(&mut self, written: Value<'_>) -> Result<SpreadConstraint> {
        if let Some(field) =
            ["labelSelector", "matchLabelKeys"].map(|name| written.get(name)).iter().find(|own| own.exists())
        {
            return Err(field.invalid("a default constraint selects each pod's own peers", "remove this field"));
        }
        written.get("whenUnsatisfiable").required(Value::text)?;
        let constraint = self.spread(written, &Labels::default())?;
        if !is_label_key(&constraint.key) {
            return Err(written
                .get("topologyKey")
                .invalid("not a label key", "write one such as topology.kubernetes.io/zone"));
        }
        Ok(constraint)
    }
}
