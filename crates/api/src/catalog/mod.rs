//! Where catalogs come from: the embedded one, and files in KWOK's instance-types format.

pub(crate) mod ec2;
mod export;
mod kwok;
mod templates;

pub use ec2::embedded_catalog;
pub use export::export_catalog;
pub use kwok::{parse_catalog, read_catalog, read_priced_catalog};
pub use templates::KwokProvider;
pub(crate) use templates::is_bare_config;
use tenon_model::{
    Budget, CapacityType, Catalog, ClaimSpec, ClassRef, Disruption, Lifetime, Meta, NodePool, NodeTemplate, Operator,
    Requirement, SignedDuration, keys,
};

/// The NodePool for input that has none, and a description of it.
pub(crate) fn default_pool(catalog: &Catalog) -> (NodePool, &'static str) {
    let mut summary = "on-demand Linux nodes of any type in the catalog";
    let mut requirements = vec![
        Requirement::new(keys::CAPACITY_TYPE, Operator::In, [CapacityType::OnDemand.as_str()]),
        Requirement::new(keys::OS, Operator::In, ["linux"]),
    ];
    if catalog.types().iter().any(|instance_type| instance_type.labels.contains(ec2::HYPERVISOR)) {
        summary = "on-demand Linux nodes, amd64 or arm64, of any type that is not burstable, metal or very old";
        // Metal has no hypervisor and old types run on Xen.
        requirements.push(Requirement::new(ec2::HYPERVISOR, Operator::In, ["nitro"]));
        requirements.push(Requirement::new(ec2::CATEGORY, Operator::NotIn, ["t"]));
    }
    let class = ClassRef { group: "karpenter.kwok.sh".into(), kind: "KWOKNodeClass".into(), name: "default".into() };
    let pool = NodePool {
        meta: Meta::named("", "default"),
        template: NodeTemplate {
            spec: ClaimSpec { class, requirements, ..ClaimSpec::default() },
            ..Default::default()
        },
        disruption: Disruption {
            consolidate_after: Lifetime::Limited(SignedDuration::ZERO),
            budgets: vec![Budget { nodes: "10%".into(), ..Budget::default() }],
            ..Disruption::default()
        },
        ..NodePool::default()
    };
    (pool, summary)
}
