use tenon_model::{Amount, PodDisruptionBudget};

use super::Decoder;
use crate::document::Value;
use crate::error::Result;

const SPEC_FIELDS: [&str; 4] = ["selector", "minAvailable", "maxUnavailable", "unhealthyPodEvictionPolicy"];

impl Decoder {
    pub(super) fn pod_budget(&mut self, object: Value<'_>) -> Result<PodDisruptionBudget> {
        let spec = self.known(object.get("spec"), &SPEC_FIELDS)?;
        let (least, most) = (spec.get("minAvailable"), spec.get("maxUnavailable"));
        if least.exists() && most.exists() {
            return Err(most.invalid("minAvailable is set too", "keep either minAvailable or maxUnavailable"));
        }
        let policies = [("IfHealthyBudget", false), ("AlwaysAllow", true)];
        let always_allows_unhealthy = match spec.get("unhealthyPodEvictionPolicy").choice(&policies) {
            // Kubernetes asks that a policy from its future be taken to forbid.
            Err(_) if !self.validates => false,
            policy => policy?.unwrap_or(false),
        };
        // Templates and `kubectl create --dry-run` print a status of zeroes that no controller wrote.
        let allowed = object.at("status.disruptionsAllowed").int()?;
        Ok(PodDisruptionBudget {
            meta: self.meta(object)?,
            selector: self.label_selector(spec.get("selector"))?,
            min_available: amount(least)?,
            max_unavailable: amount(most)?,
            always_allows_unhealthy,
            disruptions_allowed: allowed.filter(|_| !self.validates || object.at("status.observedGeneration").exists()),
        })
    }
}

fn amount(value: Value<'_>) -> Result<Option<Amount>> {
    let invalid = || value.invalid("not a number of pods", "write a count such as 2, or a percentage up to 100%");
    value.text()?.map(|text| Amount::parse(text).ok_or_else(invalid)).transpose()
}
