//! The CustomResourceDefinitions of the kinds that Tenon serves.

/// One YAML document each.
pub const ALL: [&str; 6] = [
    include_str!("../crds/nodepools.yaml"),
    include_str!("../crds/nodeclaims.yaml"),
    include_str!("../crds/nodeoverlays.yaml"),
    include_str!("../crds/capacitybuffers.yaml"),
    include_str!("../crds/kwoknodeclasses.yaml"),
    include_str!("../crds/ec2nodeclasses.yaml"),
];
