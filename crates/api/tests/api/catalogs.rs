use tenon_api::{embedded_catalog, export_catalog, parse_catalog};
use tenon_model::{CapacityType, Catalog, InstanceType};

use crate::{assert_mentions, read};

const KWOK: &str = r#"[{"Name": "demo.large", "architecture": "arm64", "resources": {"cpu": "2", "memory": "8192Mi"},
  "offerings": [{"price": 0.1, "Available": false, "Requirements": [
    {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["spot"]},
    {"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["z1", "z2"]}]}]}]"#;

#[test]
fn a_kwok_file_gives_kwoks_labels_and_overhead() {
    let catalog = parse_catalog(KWOK).unwrap();
    let demo = catalog.get("demo.large").unwrap();
    assert_eq!(format!("{:?}", demo.allocatable), r#"{"cpu": "1900m", "memory": "8182Mi", "pods": "110"}"#);
    let labels =
        ["cpu", "memory", "family", "size"].map(|key| demo.labels.get(&format!("karpenter.kwok.sh/instance-{key}")));
    assert_eq!(labels, ["2", "8Gi", "demo", "large"].map(Some));
    let offerings = demo.offerings.iter().map(|offering| (offering.zone(), offering.capacity_type, offering.available));
    assert_eq!(offerings.collect::<Vec<_>>(), [("z1", CapacityType::Spot, false), ("z2", CapacityType::Spot, false)]);
}

#[test]
fn reserved_offerings_carry_their_reservation() {
    let reserved =
        KWOK.replace("spot", "reserved").replace("\"Available\"", "\"ReservationCapacity\": 3, \"Available\"");
    let catalog = parse_catalog(reserved).unwrap();
    let offering = &catalog.types()[0].offerings[0];
    let reservation = offering.reservation.as_ref().unwrap();
    assert_eq!(reservation.capacity, 3);
    assert_eq!(offering.labels.get_name("karpenter.kwok.sh/reservation-id"), Some(&reservation.id));
}

#[test]
fn a_malformed_catalog_is_refused() {
    for (text, parts) in [
        (KWOK.replace("8192Mi", "8GB"), ["catalog:1:", "demo.large"]),
        (KWOK.replace("0.1", "-1"), ["catalog:2:", "not a price"]),
        (KWOK.replace("\"price\"", "\"cost\""), ["catalog:2:", "Price is missing"]),
        (KWOK.replace("spot", "cheap"), ["catalog:3:", "on-demand"]),
        (KWOK.repeat(2), ["demo.large", "listed twice"]),
        ("kind: Pod".into(), ["not an instance type", "JSON array"]),
        ("[]".into(), ["no instance types", "JSON array"]),
    ] {
        assert_mentions(&parse_catalog(text).unwrap_err().to_string(), &parts);
    }
}

#[test]
fn ec2_nodes_allocate_what_amazon_linux_leaves() {
    let catalog = embedded_catalog();
    for (name, pods, cpu, mebibytes) in
        [("m5.large", 29, 1930, 6903), ("c6g.4xlarge", 234, 15890, 27322), ("g5.xlarge", 58, 3920, 14162)]
    {
        let room = &catalog.get(name).unwrap().allocatable;
        assert_eq!((room.get("pods"), room.cpu(), room.memory() >> 20), (pods, cpu, mebibytes), "{name}");
        assert_eq!(room.get("ephemeral-storage"), 17 << 30);
    }
    for (name, resource, amount) in [
        ("g5.xlarge", "nvidia.com/gpu", 1),
        ("m5.large", "vpc.amazonaws.com/pod-eni", 9),
        ("inf2.xlarge", "aws.amazon.com/neuroncore", 2),
    ] {
        assert_eq!(catalog.get(name).unwrap().allocatable.get(resource), amount, "{name}");
    }
}

#[test]
fn ec2_names_give_category_and_generation() {
    let catalog = embedded_catalog();
    for (name, expected) in [
        ("c7i-flex.large", ["c", "7"]),
        ("inf2.xlarge", ["inf", "2"]),
        ("u-6tb1.56xlarge", ["u", "1"]),
        ("u7i-6tb.112xlarge", ["u", "7"]),
    ] {
        let labels = &catalog.get(name).unwrap().labels;
        let found = ["category", "generation"].map(|key| labels.get(&format!("karpenter.k8s.aws/instance-{key}")));
        assert_eq!(found, expected.map(Some), "{name}");
    }
}

#[test]
fn an_exported_catalog_reads_back_the_same_but_for_kwoks_labels() {
    let embedded = embedded_catalog();
    let mut some = Catalog::new(embedded.types().iter().step_by(40).cloned());
    some.estimate_note.clone_from(&embedded.estimate_note);
    let read_back = parse_catalog(serde_json::to_vec(&export_catalog(&some)).unwrap()).unwrap();
    assert_eq!((read_back.types().len(), &read_back.estimate_note), (some.types().len(), &some.estimate_note));
    for (after, before) in read_back.types().iter().zip(some.types()) {
        let labels = after.labels.iter().filter(|(key, _)| !key.starts_with("karpenter.kwok.sh/"));
        let labels = labels.map(|(key, value)| (key.clone(), value.clone())).collect();
        assert_eq!(InstanceType { labels, ..InstanceType::clone(after) }, **before);
    }
}

#[test]
fn the_default_pool_avoids_burstable_metal_and_old_types() {
    let (catalog, mut manifests) = (embedded_catalog(), read(""));
    manifests.ensure_pool(&catalog);
    assert_mentions(&manifests.warnings.concat(), &["default NodePool"]);
    let allows = |name| {
        let instance_type = catalog.get(name).unwrap();
        let labels = instance_type.labels.merged(&instance_type.offerings[0].labels);
        manifests.cluster.pools[0].template.spec.requirements.iter().all(|requirement| requirement.allows_node(&labels))
    };
    assert_eq!(["m5.large", "c7g.large", "g4dn.xlarge", "trn1.2xlarge"].map(allows), [true; 4]);
    assert_eq!(["t3.large", "m5.metal", "m4.large"].map(allows), [false; 3]);
}
