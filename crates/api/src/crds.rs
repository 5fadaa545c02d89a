//! The CustomResourceDefinitions of the kinds that Tenon serves.

const NODE_CLAIMS: &str = include_str!("../crds/nodeclaims.yaml");

/// One YAML document each.
pub const ALL: [&str; 7] = [
    include_str!("../crds/nodepools.yaml"),
    NODE_CLAIMS,
    include_str!("../crds/nodeoverlays.yaml"),
    include_str!("../crds/capacitybuffers.yaml"),
    include_str!("../crds/kwoknodeclasses.yaml"),
    include_str!("../crds/ec2nodeclasses.yaml"),
    include_str!("../crds/aksnodeclasses.yaml"),
];

/// [`ALL`], with the APIs that Kaito's releases use, and a NodeClaim that is loose enough for them.
pub fn with_legacy() -> Vec<&'static str> {
    let legacy = [
        include_str!("../legacy-crds/nodeclaims.yaml"),
        include_str!("../legacy-crds/machines.yaml"),
        include_str!("../legacy-crds/kaitonodeclasses.yaml"),
    ];
    ALL.into_iter().filter(|crd| *crd != NODE_CLAIMS).chain(legacy).collect()
}
