//! Volume zones, StorageClass topologies and attach limits.

use super::*;

pub(super) const MOUNT: &str = "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]";
pub(super) const WAITS: &str = "volumeBindingMode: WaitForFirstConsumer";

pub(super) fn class(rest: &str) -> String {
    object("storage.k8s.io/v1", "StorageClass", &format!("metadata: {{name: fast}}, provisioner: disk, {rest}"))
}

pub(super) fn unbound(class: &str) -> String {
    object("v1", "PersistentVolumeClaim", &format!("metadata: {{name: data}}, spec: {{storageClassName: '{class}'}}"))
}

/// The claim `data`, of a class that does not exist, and its volume.
pub(super) fn bound(source: &str, requirement: &str) -> String {
    let metadata = "metadata: {name: data, annotations: {pv.kubernetes.io/bind-completed: 'yes'}}";
    let claim = format!("{metadata}, spec: {{storageClassName: gone, volumeName: pv}}, status: {{phase: Bound}}");
    let place =
        format!("nodeAffinity: {{required: {{nodeSelectorTerms: [{{matchExpressions: [{}]}}]}}}}", req(requirement));
    object("v1", "PersistentVolumeClaim", &claim)
        + &object("v1", "PersistentVolume", &format!("metadata: {{name: pv}}, spec: {{{source}, {place}}}"))
}

pub(super) fn stateful(replicas: u32, claims: &[&str]) -> String {
    let template = |name: &&str| format!("{{metadata: {{name: {name}}}, spec: {{storageClassName: fast}}}}");
    let templates = claims.iter().map(template).collect::<Vec<_>>().join(", ");
    workload("StatefulSet", "db", "10m", &format!("replicas: {replicas}, volumeClaimTemplates: [{templates}]"), "")
}

/// A node whose CSINode shows that the driver attaches two volumes.
pub(super) fn limit_of_two() -> String {
    let body = "metadata: {name: n1}, spec: {drivers: [{name: disk, nodeID: n1, allocatable: {count: 2}}]}";
    node("n1", "a", 4) + &object("storage.k8s.io/v1", "CSINode", body)
}

#[test]
fn bound_volume_pins_the_zone_even_if_its_class_is_gone() {
    let volume = bound("csi: {driver: disk}", "zone In c");
    assert_eq!(plan(&[pool(""), class(WAITS), volume, node("n1", "a", 4), app("db", 1, "1", MOUNT)]).by(ZONE), "c");
}

#[test]
fn unbound_claim_follows_its_classs_topologies() {
    let class =
        class(&format!("{WAITS}, allowedTopologies: [{{matchLabelExpressions: [{{key: {ZONE}, values: [b]}}]}}]"));
    assert_eq!(plan(&[pool(""), class, stateful(2, &["data"])]).pods_by(ZONE), "b=2");
}

#[test]
fn broken_claim_holds_up_only_its_own_pod() {
    assert_eq!(
        plan(&[pool(""), class(WAITS), unbound("gone"), app("db", 1, "1", MOUNT), app("web", 1, "1", "")]).types(),
        "small !"
    );
}

#[test]
fn local_volume_keeps_its_pod_on_its_node() {
    let volume = bound("local: {path: /data}", "kubernetes.io/hostname In n1");
    assert_eq!(plan(&[pool(""), volume, node("n1", "a", 1), app("db", 2, "1", MOUNT)]).types(), "n1 !");
}

#[test]
fn attach_limit_holds_on_existing_and_new_nodes() {
    assert_eq!(plan(&[pool(""), class(WAITS), limit_of_two(), stateful(5, &["data"])]).types(), "small small n1");
}

#[test]
fn shared_claim_is_attached_once() {
    let volume = bound("csi: {driver: disk}", "zone In a");
    assert_eq!(plan(&[pool(""), volume, limit_of_two(), app("web", 100, "10m", MOUNT)]).types(), "n1");
}
