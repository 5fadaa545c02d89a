//! `--feature-gates`.

use std::str::FromStr;

use tenon_control::Gates;

#[derive(Clone, Debug, Default)]
pub struct FeatureGates {
    pub gates: Gates,
    /// The names that were given in vain, each with the reason. Karpenter too lets unknown ones pass.
    pub without_effect: Vec<(String, &'static str)>,
}

impl FromStr for FeatureGates {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut parsed = Self::default();
        for entry in text.split(',').filter(|entry| !entry.trim().is_empty()) {
            let (name, value) = entry.split_once('=').unwrap_or((entry, ""));
            let on = match &*value.trim().to_lowercase() {
                "true" | "t" | "1" => true,
                "false" | "f" | "0" => false,
                _ => return Err(format!("write {name}=true or {name}=false")),
            };
            parsed.set(name.trim(), on);
        }
        Ok(parsed)
    }
}

impl FeatureGates {
    fn set(&mut self, name: &str, on: bool) {
        let gates = &mut self.gates;
        match name {
            "CapacityBuffer" => gates.capacity_buffer = on,
            "NodeOverlay" => gates.node_overlay = on,
            "NodeRepair" => gates.node_repair = on,
            "ReservedCapacity" => gates.reserved_capacity = on,
            "SpotToSpotConsolidation" => gates.spot_to_spot_consolidation = on,
            "StaticCapacity" => gates.static_capacity = on,
            _ => self.without_effect.push((name.to_owned(), "no gate has this name")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gates_that_are_not_named_keep_their_defaults() {
        let parsed: FeatureGates = "NodeRepair=true, Novel=false,".parse().unwrap();
        assert_eq!(parsed.gates, Gates { node_repair: true, ..Gates::default() });
        assert_eq!(parsed.without_effect, [("Novel".to_owned(), "no gate has this name")]);
    }
}
