//! The hash of a NodePool's template, version `v3`.
//!
//! It must equal Karpenter's bit for bit: a different hash under the same version marks every node as drifted.

use tenon_model::{Labels, Lifetime, NodeTemplate, SignedDuration, Taint};

pub fn template_hash(template: &NodeTemplate) -> String {
    let spec = &template.spec;
    let written = |field, is_empty: bool| !is_empty || template.written_empty.contains(&field);
    let labels = |field, labels: &Labels| written(field, labels.is_empty()).then(|| map(labels));
    let taints = |field, taints: &[Taint]| written(field, taints.is_empty()).then(|| list(taints));

    let meta =
        [("Labels", labels("labels", &template.labels)), ("Annotations", labels("annotations", &template.annotations))];
    let class =
        [("Kind", text(&spec.class.kind)), ("Name", text(&spec.class.name)), ("Group", text(&spec.class.group))];
    let grace = |grace: SignedDuration| record("Duration", [("Duration", (!grace.is_zero()).then(|| duration(grace)))]);
    let expiry = match spec.expire_after {
        Lifetime::Limited(limit) => Some(record("NillableDuration", [("Duration", Some(duration(limit)))])),
        Lifetime::Unlimited => None,
    };
    let spec = [
        ("Taints", taints("taints", &spec.taints)),
        ("StartupTaints", taints("startupTaints", &spec.startup_taints)),
        ("NodeClassRef", Some(record("NodeClassReference", class))),
        ("TerminationGracePeriod", spec.termination_grace.map(grace)),
        ("ExpireAfter", expiry),
    ];
    let meta = meta.iter().any(|(_, hash)| hash.is_some()).then(|| record("ObjectMeta", meta));
    record("NodeClaimTemplate", [("ObjectMeta", meta), ("Spec", Some(record("NodeClaimTemplateSpec", spec)))])
        .to_string()
}

/// FNV-1, which multiplies first.
fn fnv(bytes: impl IntoIterator<Item = u8>) -> u64 {
    bytes.into_iter().fold(0xcbf2_9ce4_8422_2325, |hash, byte| hash.wrapping_mul(0x100_0000_01b3) ^ u64::from(byte))
}

fn text(text: &str) -> Option<u64> {
    (!text.is_empty()).then(|| fnv(text.bytes()))
}

fn duration(duration: SignedDuration) -> u64 {
    fnv((duration.as_nanos() as i64).to_le_bytes())
}

fn pair(a: u64, b: u64) -> u64 {
    fnv(a.to_le_bytes().into_iter().chain(b.to_le_bytes()))
}

fn map(labels: &Labels) -> u64 {
    fnv(labels.iter().fold(0, |hash, (key, value)| hash ^ pair(fnv(key.bytes()), fnv(value.bytes()))).to_le_bytes())
}

fn list(taints: &[Taint]) -> u64 {
    taints.iter().fold(0, |hash, Taint { key, value, effect }| {
        hash ^ record("Taint", [("Key", text(key)), ("Value", text(value)), ("Effect", text(effect.as_str()))])
    })
}

fn record<const N: usize>(name: &str, fields: [(&str, Option<u64>); N]) -> u64 {
    let present = fields.into_iter().filter_map(|(field, value)| Some(pair(fnv(field.bytes()), value?)));
    present.fold(fnv(name.bytes()), |hash, field| fnv((hash ^ field).to_le_bytes()))
}

#[cfg(test)]
mod tests {
    use tenon_model::{ClassRef, Operator, Requirement, TaintEffect};

    use super::*;

    fn template([group, kind, name]: [&str; 3], expire_after: &str) -> NodeTemplate {
        let mut template = NodeTemplate::default();
        template.spec.class = ClassRef { group: group.into(), kind: kind.into(), name: name.into() };
        template.spec.expire_after = expire_after.parse().unwrap();
        template
    }

    fn monitoring(expire_after: &str) -> NodeTemplate {
        let mut template = template(["karpenter.k8s.aws", "EC2NodeClass", "monitoring"], expire_after);
        template.labels.insert("work_type", "monitoring");
        template.spec.taints.push(Taint::new("dedicated", "monitoring", TaintEffect::NoSchedule));
        template
    }

    #[test]
    fn hashes_equal_those_published_from_real_clusters() {
        let mut auto_mode = template(["eks.amazonaws.com", "NodeClass", "default"], "336h");
        auto_mode.spec.termination_grace = Some(SignedDuration::from_hours(24));
        assert_eq!(template_hash(&auto_mode), "4012513481623584108");
        auto_mode.spec.taints.push(Taint::new("CriticalAddonsOnly", "", TaintEffect::NoSchedule));
        assert_eq!(template_hash(&auto_mode), "4982684901400657622");
        assert_eq!(template_hash(&monitoring("720h")), "3585001658261092566");
    }

    #[test]
    fn units_taint_order_and_requirements_leave_the_hash_alone() {
        let (mut a, mut b) = (monitoring("720h"), monitoring("43200m"));
        let extra = Taint::new("extra", "", TaintEffect::NoExecute);
        a.spec.taints.push(extra.clone());
        b.spec.taints.insert(0, extra);
        b.spec.requirements.push(Requirement::new("team", Operator::In, ["a"]));
        assert_eq!(template_hash(&a), template_hash(&b));
    }

    #[test]
    fn a_field_written_empty_differs_from_an_absent_one() {
        let absent = monitoring("720h");
        for field in ["annotations", "startupTaints"] {
            let empty = NodeTemplate { written_empty: vec![field], ..absent.clone() };
            assert_ne!(template_hash(&empty), template_hash(&absent), "{field}");
        }
    }
}
