use crate::{CONTAINERS, assert_mentions, object, read, workload};

fn mounting(claim: &str) -> String {
    format!("{CONTAINERS}, volumes: [{{name: data, persistentVolumeClaim: {{claimName: {claim}}}}}]")
}

fn class() -> String {
    object("storage.k8s.io/v1", "StorageClass", "name: gp2", "provisioner: kubernetes.io/aws-ebs")
}

#[test]
fn each_replica_mounts_claims_of_its_own() {
    let templates = "replicas: 2, ordinals: {start: 1}, volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: gp2}}],";
    let scratch = format!("{CONTAINERS}, volumes: [{{name: tmp, ephemeral: {{volumeClaimTemplate: {{spec: {{}}}}}}}}]");
    let existing = object("v1", "PersistentVolumeClaim", "name: data-web-1", "spec: {volumeName: disk}");
    let mut manifests = read(workload("StatefulSet", templates, &scratch) + &existing + &class());
    let pods = manifests.pending_pods();
    assert_eq!(pods[1].volume_claims, ["web-2-tmp".into(), "data-web-2".into()]);
    let claims = manifests.cluster.volume_claims.iter();
    let claims: Vec<_> =
        claims.map(|claim| (&*claim.meta.name, claim.class.as_deref(), claim.volume.as_deref())).collect();
    let expected = [
        ("data-web-1", None, Some("disk")),
        ("web-1-tmp", None, None),
        ("web-2-tmp", None, None),
        ("data-web-2", Some("gp2"), None),
    ];
    assert_eq!(claims, expected);
}

#[test]
fn a_chart_without_storage_gets_assumed_claims_and_classes() {
    let templates = "volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: fast}}],";
    let manifests = read(workload("StatefulSet", templates, &mounting("shared")));
    assert_eq!(&*manifests.cluster.volume_claims[0].meta.name, "shared");
    let classes = manifests.cluster.storage_classes.iter().map(|class| (class.is_default(), class.waits_for_consumer));
    assert_eq!(classes.collect::<Vec<_>>(), [(true, true), (false, true)]);
    assert_mentions(&manifests.warnings.concat(), &["default/shared", "no StorageClass given", "fast"]);
}

#[test]
fn nothing_is_assumed_for_described_storage_or_a_pending_pod() {
    let pod = object("v1", "Pod", "name: a", &format!("spec: {{{}}}", mounting("absent")));
    for text in [workload("Deployment", "", &mounting("absent")) + &class(), pod] {
        let manifests = read(text);
        assert!(manifests.cluster.volume_claims.is_empty() && manifests.warnings.is_empty(), "{manifests:?}");
    }
}

#[test]
fn in_tree_volumes_take_their_csi_driver_and_zone_labels() {
    let metadata = "name: disk, labels: {failure-domain.beta.kubernetes.io/zone: a__b}";
    let cluster =
        read(object("v1", "PersistentVolume", metadata, "spec: {awsElasticBlockStore: {}}") + &class()).cluster;
    assert_eq!(cluster.volumes[0].driver.as_deref(), Some("ebs.csi.aws.com"));
    assert_eq!(&*cluster.storage_classes[0].driver, "ebs.csi.aws.com");
    assert_eq!(cluster.volumes[0].node_affinity[0].expressions[0].to_string(), "topology.kubernetes.io/zone In [a, b]");
}

#[test]
fn only_drivers_with_a_count_have_an_attach_limit() {
    let drivers = "spec: {drivers: [{name: ebs, allocatable: {count: 25}}, {name: efs}]}";
    let node = &read(object("storage.k8s.io/v1", "CSINode", "name: node", drivers)).cluster.csi_nodes[0];
    assert_eq!((node.attach_limits.find("ebs"), node.attach_limits.find("efs")), (Some(25), None));
}
