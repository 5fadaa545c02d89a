//! What a NodePool must satisfy beyond its schema.

use tenon_model::{
    CapacityType, Catalog, NodeTemplate, Operator, Requirement, Taint, is_label_key, is_label_value, keys,
};

/// Checks a NodePool's template. The error names the first fault and its remedy.
pub fn validate_template(template: &NodeTemplate, catalog: &Catalog) -> Result<(), String> {
    for (key, value) in template.labels.iter() {
        check_key(key, catalog).and_then(|()| check_value(value)).map_err(|fault| format!("label {key}: {fault}"))?;
    }
    for requirement in &template.spec.requirements {
        check_requirement(requirement, catalog).map_err(|fault| format!("requirement {}: {fault}", requirement.key))?;
    }
    let taints: Vec<&Taint> = template.spec.taints.iter().chain(&template.spec.startup_taints).collect();
    for (index, taint) in taints.iter().enumerate() {
        check_name(&taint.key)
            .and_then(|()| check_value(&taint.value))
            .map_err(|fault| format!("taint {taint}: {fault}"))?;
        if taints[..index].iter().any(|earlier| earlier.same_slot(taint)) {
            return Err(format!(
                "taint {taint}: its key and effect appear twice in taints and startupTaints; keep one"
            ));
        }
    }
    Ok(())
}

fn check_requirement(requirement: &Requirement, catalog: &Catalog) -> Result<(), String> {
    check_key(&requirement.key, catalog)?;
    requirement.validate().map_err(|error| format!("{error}; {}", error.remedy()))?;
    requirement.values.iter().try_for_each(|value| check_value(value))?;
    let lists_capacity_types = *requirement.key == *keys::CAPACITY_TYPE && requirement.operator == Operator::In;
    if lists_capacity_types && !requirement.values.iter().any(|value| CapacityType::parse(value).is_some()) {
        return Err("no value is a capacity type; write on-demand, spot or reserved".into());
    }
    Ok(())
}

fn check_key(key: &str, catalog: &Catalog) -> Result<(), String> {
    check_name(key)?;
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    let is_karpenters = domain == "karpenter.sh" || domain.ends_with(".karpenter.sh");
    if key == keys::HOSTNAME || key == keys::NODE_POOL || (is_karpenters && !catalog.decides(key)) {
        return Err("the key is restricted; remove it, or use a key in a domain of your own".into());
    }
    Ok(())
}

fn check_name(key: &str) -> Result<(), String> {
    let remedy = "write up to 63 letters, digits, '-', '_' or '.', after an optional domain and '/'";
    if is_label_key(key) { Ok(()) } else { Err(format!("the key is malformed; {remedy}")) }
}

fn check_value(value: &str) -> Result<(), String> {
    let remedy = "write up to 63 letters and digits, with '-', '_' or '.' between them";
    if is_label_value(value) { Ok(()) } else { Err(format!("{value:?} is not a label value; {remedy}")) }
}

#[cfg(test)]
mod tests {
    use tenon_model::TaintEffect;

    use super::*;

    fn fault(edit: impl FnOnce(&mut NodeTemplate)) -> String {
        let mut template = NodeTemplate::default();
        edit(&mut template);
        validate_template(&template, &Catalog::default()).err().unwrap_or_default()
    }

    #[test]
    fn restricted_and_malformed_labels_are_named() {
        for (key, value, expected) in [
            ("example.com/team", "a.b", ""),
            (keys::CAPACITY_TYPE, "spot", ""),
            (keys::HOSTNAME, "a", "restricted"),
            (keys::NODE_POOL, "a", "restricted"),
            ("x.karpenter.sh/own", "a", "restricted"),
            ("Example.com/team", "a", "malformed"),
            ("a/b/c", "a", "malformed"),
            ("team", "-a", "not a label value"),
        ] {
            let as_label = fault(|template| template.labels.insert(key, value));
            let required =
                fault(|template| template.spec.requirements.push(Requirement::new(key, Operator::In, [value])));
            for found in [as_label, required] {
                assert!(found.contains(expected) && found.is_empty() == expected.is_empty(), "{key}={value}: {found}");
            }
        }
    }

    #[test]
    fn a_pool_needs_a_real_capacity_type() {
        let cheap = Requirement::new(keys::CAPACITY_TYPE, Operator::In, ["cheap"]);
        assert!(fault(|template| template.spec.requirements.push(cheap)).contains("no value is a capacity type"));
    }

    #[test]
    fn a_taint_cannot_also_be_a_startup_taint() {
        let found = fault(|template| {
            template.spec.taints.push(Taint::new("a", "1", TaintEffect::NoSchedule));
            template.spec.startup_taints.push(Taint::new("a", "2", TaintEffect::NoSchedule));
        });
        assert!(found.contains("appear twice"), "{found}");
    }
}
