//! EC2NodeClasses in `plan` and `simulate`.

use serde_json::{Value, json};

use crate::tenon;

/// A pool of one type with a class of the same name, and a pod that needs that pool.
fn pool(name: &str, instance_type: &str, spec: &Value) -> String {
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": name});
    let requirements = json!([
        {"key": "node.kubernetes.io/instance-type", "operator": "In", "values": [instance_type]},
        {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]},
    ]);
    let template = json!({"spec": {"nodeClassRef": class, "requirements": requirements}});
    let pod = json!({"nodeSelector": {"karpenter.sh/nodepool": name}, "containers": [{"name": "app"}]});
    let objects = [
        ("karpenter.k8s.aws/v1", "EC2NodeClass", spec.clone()),
        ("karpenter.sh/v1", "NodePool", json!({"template": template})),
        ("v1", "Pod", pod),
    ];
    let document =
        |(api, kind, spec)| format!("---\napiVersion: {api}\nkind: {kind}\nmetadata: {{name: {name}}}\nspec: {spec}\n");
    objects.map(document).concat()
}

fn node(instance_type: &str, alias: &str, mut spec: Value) -> Value {
    spec["amiSelectorTerms"] = json!([{"alias": format!("{alias}@latest")}]);
    tenon("plan -f - -o json", &pool("a", instance_type, &spec)).json()["nodes"][0].clone()
}

#[test]
fn allocatable_follows_the_family_and_its_kubelet_settings() {
    let many_pods = json!({"maxPods": 110});
    let reserved = json!({
        "podsPerCore": 4,
        "kubeReserved": {"cpu": "200m"},
        "systemReserved": {"cpu": "100m", "memory": "1Gi"},
        "evictionHard": {"memory.available": "100%", "nodefs.available": "5%"},
        "evictionSoft": {"memory.available": "2Gi"},
    });
    let formulas = json!({
        "maxPods": "min(250, (default_enis - 1) * (ips_per_eni - 1) * 2 + 2)",
        "kubeReserved": {"cpu": "vcpus * 31", "memory": "11 * max_pods + 255"},
        "systemReserved": {"memory": "max(100, memory_mib / 64)", "ephemeral-storage": "vcpus + 1"},
    });
    for (instance_type, alias, kubelet, expected) in [
        ("m5.large", "al2023", json!({}), ["29", "1930m", "6903Mi", "17Gi"]),
        ("c6g.4xlarge", "al2023", json!({}), ["234", "15890m", "27322Mi", "17Gi"]),
        ("g5.xlarge", "bottlerocket", many_pods.clone(), ["110", "3920m", "13590Mi", "17Gi"]),
        ("g5.xlarge", "al2023", many_pods, ["110", "3920m", "14162Mi", "17Gi"]),
        ("m5.large", "windows2022", json!({}), ["110", "1930m", "6012Mi", "44Gi"]),
        ("m5.large", "al2023", reserved, ["8", "1700m", "5979Mi", "18Gi"]),
        // 62m is rounded up to 70m, and 673Mi to 688Mi.
        ("m5.large", "al2023", formulas, ["38", "1930m", "6661Mi", "14Gi"]),
    ] {
        let node = node(instance_type, alias, json!({"kubelet": kubelet}));
        let found = ["pods", "cpu", "memory", "ephemeral-storage"].map(|name| node["allocatable"][name].clone());
        assert_eq!(found, expected, "{instance_type} on {alias}");
    }
}

#[test]
fn storage_is_the_local_disks_or_the_root_volume_or_the_data_device() {
    let disk = |device: &str, size: &str, root: bool| json!({"deviceName": device, "ebs": {"volumeSize": size}, "rootVolume": root});
    let disks =
        |root| json!({"blockDeviceMappings": [disk("/dev/xvda", "10Gi", root), disk("/dev/xvdb", "100Gi", false)]});
    for (alias, spec, expected) in [
        ("al2023", disks(false), "8Gi"),
        ("bottlerocket", disks(false), "89Gi"),
        ("bottlerocket", disks(true), "8Gi"),
        ("al2023", json!({"instanceStorePolicy": "RAID0"}), "66426258176"),
    ] {
        assert_eq!(node("m5d.large", alias, spec)["allocatable"]["ephemeral-storage"], expected, "{alias}");
    }
}

#[test]
fn each_class_pays_for_its_own_volumes_in_plan_and_simulate() {
    let sized = |size: &str| json!({"amiFamily": "AL2023", "blockDeviceMappings": [{"ebs": {"volumeSize": size}}]});
    let input = pool("a", "m5.large", &sized("73Gi")) + &pool("b", "m5.large", &sized("730Gi"));
    let plan = tenon("plan -f - -o json", &input).json();
    let price = |pool: &str| {
        plan["nodes"].as_array().unwrap().iter().find(|node| node["nodePool"] == pool).unwrap()["pricePerHour"].clone()
    };
    assert_eq!([price("a"), price("b")], [0.104, 0.176]);
    assert_eq!(tenon("simulate -f - -o json", &input).json()["runs"][0]["finalCostPerHour"], 0.28);
}

#[test]
fn dedicated_tenancy_is_bought_only_for_a_pool_that_needs_it() {
    const TENANCY: &str = "karpenter.k8s.aws/instance-tenancy";
    for (values, tenancy, price) in
        [(json!(["dedicated"]), "dedicated", 0.107792), (json!(["dedicated", "default"]), "default", 0.098192)]
    {
        let requirement = json!({"key": TENANCY, "operator": "In", "values": values});
        let input = pool("a", "m5.large", &json!({"amiFamily": "AL2023"}))
            .replace(r#""requirements":["#, &format!(r#""requirements":[{requirement},"#));
        let node = tenon("plan -f - -o json", &input).json()["nodes"][0].clone();
        assert_eq!((&node["labels"][TENANCY], &node["pricePerHour"]), (&json!(tenancy), &json!(price)));
        let run = tenon("simulate -f - -o json", &input).json()["runs"][0].clone();
        assert_eq!((&run["finalCostPerHour"], &run["pendingAtEnd"]), (&json!(price), &json!(0)));
    }
}

#[test]
fn a_pool_that_names_none_of_the_given_classes_is_warned_of() {
    let input = pool("a", "m5.large", &json!({})).replacen("name: a", "name: b", 1);
    let run = tenon("plan -f -", &input);
    assert!(run.status == Some(0) && run.stderr.contains("EC2NodeClass a, which is not given"), "{}", run.stderr);
}

#[test]
fn windows_runs_only_on_amd64() {
    let labels = node("m5.large", "windows2022", json!({}))["labels"].clone();
    assert_eq!([&labels["kubernetes.io/os"], &labels["node.kubernetes.io/windows-build"]], ["windows", "10.0.20348"]);
    assert_eq!(node("m6g.large", "windows2022", json!({})), Value::Null);
}

#[test]
fn a_class_that_cannot_be_served_is_refused_by_field() {
    for (spec, expected) in [
        (json!({"metadataOptions": {"httpToken": "optional"}}), "did you mean httpTokens?"),
        (json!({"kublet": {}}), "did you mean kubelet?"),
        (json!({"kubelet": {"maxPods": "cpus * 8"}}), "cpus is not one of the variables"),
        (json!({"kubelet": {"kubeReserved": {"cpu": "100 / (vcpus - 2)"}}}), "cpu fails for c1.medium"),
        (json!({"kubelet": {"kubeReserved": {"memory": "-1Gi"}}}), "negative"),
        (json!({"amiFamily": "Bottlerocket", "kubelet": {"podsPerCore": 2}}), "spec.kubelet.podsPerCore"),
        (json!({"blockDeviceMappings": [{"ebs": {"volumeSize": "20GB"}}]}), "20Gi (binary)"),
        (json!({"amiSelectorTerms": [{"alias": "ubuntu@latest"}]}), "not an alias"),
    ] {
        let run = tenon("plan -f -", &pool("a", "m5.large", &spec));
        assert!(run.status == Some(2) && run.stderr.contains(expected), "{spec}: {}", run.stderr);
    }
}

#[test]
fn a_pool_gets_no_dedicated_instance_because_another_pool_of_its_class_asks() {
    const TENANCY: &str = "karpenter.k8s.aws/instance-tenancy";
    let asking = json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "own-hardware"},
        "spec": {"template": {"spec": {
            "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "a"},
            "requirements": [{"key": TENANCY, "operator": "In", "values": ["dedicated"]}],
            "taints": [{"key": "own-hardware", "effect": "NoSchedule"}]}}}});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "picky"},
        "spec": {"nodeSelector": {TENANCY: "dedicated"}, "containers": [{"name": "main"}]}});
    let input = format!("{}---\n{asking}\n---\n{pod}\n", pool("a", "m5.large", &json!({"amiFamily": "AL2023"})));
    let plan = tenon("plan -f - -o json", &input).json();
    assert_eq!(plan["unschedulable"][0]["pod"], "default/picky");
}
