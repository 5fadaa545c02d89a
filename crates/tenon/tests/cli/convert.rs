//! `tenon convert` for the kinds of older Karpenter releases. `tests/test_convert.py` shows the results to an API server.

use serde_json::{Value, json};

use crate::{items, tenon};

const SELECTORS: &str = "subnetSelector: {net: a}, securityGroupSelector: {net: a}";
const BETA_SELECTORS: &str = "role: r, subnetSelectorTerms: [{id: subnet-1}], securityGroupSelectorTerms: [{id: sg-1}]";
const POD_SPEC: &str = "containers: [{name: app, resources: {requests: {cpu: 100m}}}]";

fn object(api_version: &str, kind: &str, name: &str, spec: &str) -> String {
    format!("---\napiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: {name}}}\nspec: {{{spec}}}\n")
}

fn provisioner(name: &str, spec: &str) -> String {
    object("karpenter.sh/v1alpha5", "Provisioner", name, &format!("providerRef: {{name: shared}}, {spec}"))
}

fn bare_template(spec: &str) -> String {
    object("karpenter.k8s.aws/v1alpha1", "AWSNodeTemplate", "shared", spec)
}

fn template(spec: &str) -> String {
    bare_template(&format!("instanceProfile: nodes, {SELECTORS}, {spec}"))
}

fn beta_pool(name: &str, node: &str, spec: &str) -> String {
    let spec = format!("template: {{spec: {{nodeClassRef: {{name: shared}}, {node}}}}}, {spec}");
    object("karpenter.sh/v1beta1", "NodePool", name, &spec)
}

fn beta_class(spec: &str) -> String {
    object("karpenter.k8s.aws/v1beta1", "EC2NodeClass", "shared", &format!("{BETA_SELECTORS}, {spec}"))
}

fn deployment(name: &str, replicas: u32, metadata: &str, spec: &str) -> String {
    let spec = format!("replicas: {replicas}, template: {{metadata: {{{metadata}}}, spec: {{{POD_SPEC}, {spec}}}}}");
    object("apps/v1", "Deployment", name, &spec)
}

fn settings(data: &str) -> String {
    format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: karpenter-global-settings}}\ndata: {{{data}}}\n")
}

struct Converted {
    objects: Vec<Value>,
    warnings: String,
}

impl Converted {
    #[track_caller]
    fn get(&self, kind: &str, name: &str) -> &Value {
        let found = self.objects.iter().find(|own| own["kind"] == kind && own["metadata"]["name"] == name);
        found.unwrap_or_else(|| panic!("no {kind} {name} in {:?}", self.objects))
    }

    fn pool(&self, name: &str) -> &Value {
        &self.get("NodePool", name)["spec"]
    }

    fn node(&self, pool: &str) -> &Value {
        &self.pool(pool)["template"]["spec"]
    }

    fn class(&self, name: &str) -> &Value {
        &self.get("EC2NodeClass", name)["spec"]
    }

    fn class_of(&self, pool: &str) -> &Value {
        self.class(self.node(pool)["nodeClassRef"]["name"].as_str().unwrap())
    }

    #[track_caller]
    fn warns(&self, parts: &[&str]) {
        let has_all = |line: &str| parts.iter().all(|part| line.contains(part));
        assert!(self.warnings.lines().any(has_all), "{parts:?} not in {}", self.warnings);
    }
}

/// Also checks that converting the result changes nothing.
#[track_caller]
fn convert_with(flags: &str, input: &str) -> Converted {
    let first = tenon(format!("convert -f - {flags}").trim_end(), input);
    assert_eq!(first.status, Some(0), "{}", first.stderr);
    assert_eq!(tenon("convert -f -", &first.stdout).stdout, first.stdout);
    Converted { objects: serde_saphyr::from_multiple(&first.stdout).unwrap(), warnings: first.stderr }
}

#[track_caller]
fn convert(input: &str) -> Converted {
    convert_with("", input)
}

#[track_caller]
fn assert_refused(input: &str, parts: &[&str]) {
    let outcome = tenon("convert -f -", input);
    assert_eq!((outcome.status, outcome.stdout.as_str()), (Some(2), ""), "{}", outcome.stderr);
    assert!(parts.iter().all(|part| outcome.stderr.contains(part)), "{parts:?} not in {}", outcome.stderr);
}

#[test]
fn lifetimes_and_consolidation_keep_their_old_meaning() {
    for (spec, expiry, policy, delay) in [
        ("", "Never", "WhenEmpty", "Never"),
        ("ttlSecondsAfterEmpty: 0", "Never", "WhenEmpty", "0s"),
        ("ttlSecondsAfterEmpty: 30, consolidation: {enabled: false}", "Never", "WhenEmpty", "30s"),
        ("consolidation: {enabled: true}, ttlSecondsUntilExpired: 90", "90s", "WhenEmptyOrUnderutilized", "0s"),
    ] {
        let result = convert(&(provisioner("a", spec) + &template("")));
        let disruption = &result.pool("a")["disruption"];
        let actual =
            [&result.node("a")["expireAfter"], &disruption["consolidationPolicy"], &disruption["consolidateAfter"]];
        assert_eq!(actual, [expiry, policy, delay], "{spec}");
    }
}

#[test]
fn default_requirements_fill_only_the_gaps() {
    let keys = |spec| {
        let result = convert(&provisioner("a", spec));
        let all = items(&result.node("a")["requirements"]).iter();
        all.map(|own| format!("{} {} {}", own["key"], own["operator"], own["values"]).replace('"', ""))
            .collect::<Vec<_>>()
    };
    let defaults = [
        "kubernetes.io/os In [linux]",
        "kubernetes.io/arch In [amd64]",
        "karpenter.sh/capacity-type In [on-demand]",
        "karpenter.k8s.aws/instance-category In [c,m,r]",
        "karpenter.k8s.aws/instance-generation Gt [2]",
    ];
    assert_eq!(keys(""), defaults);
    let own = "requirements: [{key: beta.kubernetes.io/arch, operator: In, values: [arm64]}, \
               {key: karpenter.k8s.aws/instance-family, operator: In, values: [t4g]}]";
    assert_eq!(keys(own)[2..], [defaults[0], defaults[2]]);
}

#[test]
fn a_provisioners_other_fields_move() {
    let spec = "labels: {team: on}, annotations: {karpenter.sh/do-not-consolidate: 'true'}, weight: 0, \
                limits: {resources: {cpu: 0.5, nvidia.com/gpu: 2}}, taints: [{key: a, effect: NoSchedule}], \
                kubeletConfiguration: {containerRuntime: dockerd}, \
                requirements: [{key: karpenter.k8s.aws/instance-pods, operator: Gt, values: [20]}]";
    let result = convert(&(provisioner("a", spec) + &template("")));
    let metadata = json!({"labels": {"team": "on"}, "annotations": {"karpenter.sh/do-not-disrupt": "true"}});
    assert_eq!(result.pool("a")["template"]["metadata"], metadata);
    assert_eq!(result.pool("a")["limits"], json!({"cpu": "0.5", "nvidia.com/gpu": 2}));
    assert_eq!(result.node("a")["taints"], json!([{"key": "a", "effect": "NoSchedule"}]));
    assert_eq!((result.pool("a").get("weight"), result.class("shared").get("kubelet")), (None, None));
    assert_eq!(items(&result.node("a")["requirements"]).len(), 5);
    result.warns(&["Provisioner a", "containerRuntime", "dockerd"]);
    result.warns(&["Provisioner a", "instance-pods", "maxPods"]);
}

#[test]
fn pools_that_differ_in_kubelet_settings_get_a_class_each() {
    let pods = |name, count| provisioner(name, &format!("kubeletConfiguration: {{maxPods: {count}}}"));
    let result =
        convert(&(pods("a", 20) + &pods("b", 30) + &pods("c", 20) + &provisioner("plain", "") + &template("")));
    let limits = ["a", "b", "c", "plain"].map(|pool| result.class_of(pool)["kubelet"]["maxPods"].as_u64());
    assert_eq!(limits, [Some(20), Some(30), Some(20), None]);
    assert_eq!(result.node("plain")["nodeClassRef"]["name"], "shared");
    assert_eq!(result.objects.len(), 4 + 3);
    assert_eq!(convert(&(pods("a", 20) + &template(""))).class("shared")["kubelet"], json!({"maxPods": 20}));
    assert_refused(&pods("a", 20), &["Provisioner a", "kubelet settings", "\"shared\"", "another -f"]);
}

#[test]
fn an_inline_provider_becomes_a_class_with_a_name_of_its_own() {
    let spec = format!("provider: {{amiFamily: Bottlerocket, {SELECTORS}}}");
    let inline = object("karpenter.sh/v1alpha5", "Provisioner", "shared", &spec);
    let result = convert_with("--instance-profile given", &(inline + &template("")));
    assert_eq!(result.class_of("shared")["amiSelectorTerms"], json!([{"alias": "bottlerocket@latest"}]));
    assert_eq!(result.class_of("shared")["instanceProfile"], "given");
    assert_eq!(result.class("shared")["amiSelectorTerms"], json!([{"alias": "al2@latest"}]));
    assert_eq!(result.class("shared")["instanceProfile"], "nodes");
    assert_eq!(result.class("shared")["metadataOptions"]["httpPutResponseHopLimit"], 2);
}

#[test]
fn lists_in_selectors_become_terms() {
    let result = convert(&bare_template(
        "instanceProfile: p, securityGroupSelector: {'aws::ids': 'sg-1, sg-2', team: x}, \
         subnetSelector: {Name: 'a,b', net: '*'}, amiSelector: {'aws::name': base, 'aws::owners': 'self, 099720109477'}",
    ));
    let class = result.class("shared");
    assert_eq!(class["securityGroupSelectorTerms"], json!([{"id": "sg-1"}, {"id": "sg-2"}]));
    let subnets = ["a", "b"].map(|name| json!({"tags": {"Name": name, "net": "*"}}));
    assert_eq!(class["subnetSelectorTerms"], json!(subnets));
    assert_eq!(
        class["amiSelectorTerms"],
        json!(["self", "099720109477"].map(|owner| json!({"name": "base", "owner": owner})))
    );
    assert_eq!(class["amiFamily"], "AL2");
    result.warns(&["securityGroupSelector", "team"]);
    result.warns(&["image's tags"]);
}

#[test]
fn ubuntu_and_custom_need_their_images_named() {
    let result = convert(&template("amiFamily: Ubuntu, amiSelector: {aws-ids: ami-1}"));
    let disk = &result.class("shared")["blockDeviceMappings"][0];
    assert_eq!([&result.class("shared")["amiFamily"], &disk["deviceName"]], ["AL2", "/dev/sda1"]);
    convert(&template("amiFamily: Custom, amiSelector: {aws-ids: ami-1}")).warns(&["karpenter.sh/unregistered"]);
    assert_refused(&template("amiFamily: Ubuntu"), &["AWSNodeTemplate shared", "Ubuntu", "amiSelector"]);
    assert_refused(&beta_class("amiFamily: Custom"), &["EC2NodeClass shared", "Custom", "amiSelectorTerms"]);
}

#[test]
fn global_settings_are_folded_in_and_a_profile_is_never_invented() {
    let old = provisioner("a", "")
        + &bare_template(&format!("{SELECTORS}, tags: {{team: own, kubernetes.io/cluster/c: owned}}"));
    assert_refused(&old, &["AWSNodeTemplate shared", "--instance-profile", "karpenter-global-settings"]);
    let data = r#"aws.defaultInstanceProfile: global, aws.tags: '{"team": "all", "env": "prod"}', aws.clusterName: c,
                  aws.enableENILimitedPodDensity: 'false', featureGates.driftEnabled: 'true', aws.novel: x"#;
    let result = convert(&(old.clone() + &settings(data)));
    assert_eq!(result.class("shared")["instanceProfile"], "global");
    assert_eq!(result.class("shared")["tags"], json!({"team": "own", "env": "prod"}));
    assert_eq!(result.class("shared")["kubelet"], json!({"maxPods": 110}));
    assert_eq!(result.pool("a")["disruption"]["budgets"], json!([{"nodes": "10%"}]));
    for part in ["CLUSTER_NAME", "aws.novel", "kubernetes.io/cluster/c"] {
        result.warns(&[part]);
    }
    let without_drift = convert_with("--instance-profile p", &old);
    assert_eq!(without_drift.pool("a")["disruption"]["budgets"][1], json!({"nodes": "0", "reasons": ["Drifted"]}));
}

#[test]
fn beta_defaults_are_written_out() {
    let timed =
        "disruption: {consolidationPolicy: WhenEmpty, consolidateAfter: 1m, expireAfter: 9h, budgets: [{nodes: 3}]}";
    let pools = beta_pool("a", "kubelet: {kubeReserved: {cpu: 1}}", "")
        + &beta_pool("b", "", timed)
        + &beta_pool("off", "", "disruption: {consolidateAfter: Never}");
    let result = convert(&(pools + &beta_class("amiFamily: AL2023, metadataOptions: {httpTokens: optional}")));
    let at_once = json!({"consolidationPolicy": "WhenEmptyOrUnderutilized", "consolidateAfter": "0s"});
    assert_eq!(result.pool("a")["disruption"], at_once);
    let when_empty = json!({"consolidationPolicy": "WhenEmpty", "consolidateAfter": "1m", "budgets": [{"nodes": "3"}]});
    assert_eq!(result.pool("b")["disruption"], when_empty);
    assert_eq!(result.pool("off")["disruption"]["consolidateAfter"], "Never");
    assert_eq!(["a", "b"].map(|pool| &result.node(pool)["expireAfter"]), ["720h", "9h"]);
    assert_eq!(
        result.node("b")["nodeClassRef"],
        json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "shared"})
    );
    assert_eq!(result.class_of("a")["kubelet"], json!({"kubeReserved": {"cpu": "1"}}));
    let options = &result.class("shared")["metadataOptions"];
    assert_eq!((&options["httpPutResponseHopLimit"], &options["httpTokens"]), (&json!(2), &json!("optional")));
}

const MACHINE: &str = "---
apiVersion: karpenter.sh/v1alpha5
kind: Machine
metadata:
  name: b-x1
  uid: u-1
  labels: {karpenter.sh/provisioner-name: b}
  annotations: {karpenter.sh/provisioner-hash: '1', karpenter.k8s.aws/nodetemplate-hash: '2', own: kept}
spec:
  machineTemplateRef: {name: shared}
  requirements: [{key: karpenter.sh/provisioner-name, operator: In, values: [b]}]
status:
  providerID: aws:///us-east-1a/i-1
  conditions:
  - {type: MachineLaunched, status: 'True', severity: Info, lastTransitionTime: '2024-01-01T00:00:00Z'}
  - {type: MachineEmpty, status: 'True'}
";

#[test]
fn a_machine_follows_its_provisioner() {
    let owner = provisioner("b", "ttlSecondsUntilExpired: 60, kubeletConfiguration: {maxPods: 9}");
    let result = convert(&(MACHINE.to_owned() + &provisioner("a", "") + &owner + &template("")));
    let claim = result.get("NodeClaim", "b-x1");
    let metadata = json!({"name": "b-x1", "labels": {"karpenter.sh/nodepool": "b"}, "annotations": {"own": "kept"}});
    assert_eq!(claim["metadata"], metadata);
    assert_eq!([&claim["spec"]["expireAfter"], &claim["spec"]["nodeClassRef"]["name"]], ["60s", "shared-b"]);
    assert_eq!(claim["spec"]["requirements"][0]["key"], "karpenter.sh/nodepool");
    let conditions: Vec<_> = items(&claim["status"]["conditions"]).iter().map(|own| &own["type"]).collect();
    assert_eq!(conditions, ["Launched"]);
    result.warns(&["tenon migrate"]);
}

#[test]
fn a_machine_without_a_provisioner_or_template_converts_with_a_warning() {
    let spec = "machineTemplateRef: {name: ws1}, resources: {requests: {storage: '0'}}, \
                requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [Standard_NC6s_v3]}]";
    let result = convert(&object("karpenter.sh/v1alpha5", "Machine", "ws1", spec));
    let claim = &result.get("NodeClaim", "ws1")["spec"];
    assert_eq!([&claim["expireAfter"], &claim["nodeClassRef"]["kind"]], ["Never", "AKSNodeClass"]);
    result.warns(&["Machine ws1", "AKSNodeClass \"ws1\" is not in the input"]);
}

#[test]
fn a_launch_template_must_be_described() {
    let old = bare_template("launchTemplate: gpu, subnetSelector: {net: a}, tags: {own: x}");
    assert_refused(&old, &["\"gpu\"", "securityGroupSelectorTerms", "userData", "describe-launch-template-versions"]);
    let data = json!({
        "ImageId": "ami-2", "UserData": "IyEvYmluL3NoCg==", "KeyName": "admin", "EbsOptimized": false,
        "IamInstanceProfile": {"Arn": "arn:aws:iam::000000000000:instance-profile/path/nodes"},
        "NetworkInterfaces": [{"DeviceIndex": 0, "Groups": ["sg-1"], "AssociatePublicIpAddress": false}],
        "BlockDeviceMappings": [{"DeviceName": "/dev/sda1", "Ebs": {"VolumeSize": 128, "KmsKeyId": "k"}}],
        "MetadataOptions": {"HttpTokens": "optional", "State": "applied"},
        "TagSpecifications": [{"ResourceType": "instance", "Tags": [{"Key": "team", "Value": "1"}]}],
    });
    let version =
        |number, data| json!({"LaunchTemplateName": "gpu", "VersionNumber": number, "LaunchTemplateData": data});
    let described = json!({"LaunchTemplateVersions": [version(2, data), version(1, json!({"ImageId": "ami-1"}))]});
    let result = convert(&format!("{old}---\n{described}\n"));
    let expected = json!({
        "amiFamily": "Custom", "amiSelectorTerms": [{"id": "ami-2"}], "userData": "#!/bin/sh\n",
        "instanceProfile": "nodes", "associatePublicIPAddress": false, "metadataOptions": {"httpTokens": "optional"},
        "subnetSelectorTerms": [{"tags": {"net": "a"}}], "securityGroupSelectorTerms": [{"id": "sg-1"}],
        "blockDeviceMappings": [{"deviceName": "/dev/sda1", "rootVolume": true, "ebs": {"volumeSize": "128Gi", "kmsKeyID": "k"}}],
        "tags": {"own": "x", "team": "1"},
    });
    assert_eq!(*result.class("shared"), expected);
    result.warns(&["left out KeyName of version 2"]);
}

#[test]
fn workloads_that_use_retired_names_are_flagged() {
    let both = "annotations: {karpenter.sh/do-not-evict: 'true', karpenter.sh/do-not-disrupt: 'true'}";
    let result = convert(
        &(deployment("guarded", 1, "annotations: {karpenter.sh/do-not-evict: 'true'}", "")
            + &deployment("pinned", 1, "", "nodeSelector: {karpenter.sh/provisioner-name: a}")
            + &deployment("tolerant", 1, "", "tolerations: [{key: karpenter.sh/disruption, operator: Exists}]")
            + &deployment("prepared", 1, both, "")),
    );
    result.warns(&["Deployment guarded", "karpenter.sh/do-not-disrupt"]);
    result.warns(&["Deployment pinned", "karpenter.sh/nodepool"]);
    result.warns(&["Deployment tolerant", "karpenter.sh/disrupted"]);
    assert!(result.objects.is_empty() && !result.warnings.contains("prepared"), "{}", result.warnings);
}

#[test]
fn v1_passes_through_but_for_the_kubelet_annotation() {
    let reference = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "c"});
    let class = json!({"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": "c"},
                       "spec": {"kubelet": {"podsPerCore": 2}, "tags": {}}});
    let mut pool = json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "a", "uid": "1"},
                          "spec": {"template": {"spec": {"nodeClassRef": reference, "requirements": []}}}});
    let result = convert(&format!("{class}{pool}"));
    assert_eq!((result.objects, result.warnings.as_str()), (vec![class.clone(), pool.clone()], ""));
    pool["metadata"]["annotations"]["compatibility.karpenter.sh/v1beta1-kubelet-conversion"] =
        r#"{"maxPods":7}"#.into();
    let result = convert(&format!("{class}{pool}"));
    assert_eq!(result.class_of("a")["kubelet"], json!({"maxPods": 7}));
    assert_eq!(result.get("NodePool", "a")["metadata"].get("annotations"), None);
}

#[test]
fn bad_input_is_named_with_a_remedy() {
    let cases: [(String, &[&str]); 9] = [
        (provisioner("a", "ttlSecondAfterEmpty: 1"), &["standard input:5:", "did you mean ttlSecondsAfterEmpty?"]),
        (provisioner("a", "ttlSecondsAfterEmpty: -1"), &["\"-1\"", "zero or more"]),
        (provisioner("a", "ttlSecondsAfterEmpty: 1, consolidation: {enabled: true}"), &["keep only one"]),
        (provisioner("a", "provider: {}"), &["providerRef is set too"]),
        (provisioner("a", "").replace("v1alpha5", "v1alpha4"), &["v1alpha4", "Tenon converts"]),
        (provisioner("a", "") + &beta_pool("a", "", ""), &["same kind and name as Provisioner a"]),
        (beta_pool("a", "", "disruption: {budgets: [{nodes: many}]}"), &["NodePool a", "\"many\""]),
        (template("amiSelector: {'aws::owners': self}"), &["only owners"]),
        (bare_template("instanceProfile: p"), &["selects no subnets"]),
    ];
    cases.iter().for_each(|(input, parts)| assert_refused(input, parts));
}

#[test]
fn plan_explain_and_simulate_take_old_kinds_as_they_take_the_converted_ones() {
    let web = deployment("web", 12, "", "");
    let alpha = provisioner("a", "kubeletConfiguration: {maxPods: 4}") + &bare_template(SELECTORS);
    let beta = beta_pool("a", "kubelet: {maxPods: 4}", "") + &beta_class("amiFamily: AL2023");
    for old in [alpha, beta] {
        let new = tenon("convert -f - --instance-profile p", &old).stdout;
        let plan = tenon("plan -f - -o json", &(old.clone() + &web)).json();
        assert_eq!(items(&plan["nodes"]).len(), 3);
        assert_eq!(plan, tenon("plan -f - -o json", &(new + &web)).json());
        let simulation = tenon("simulate -f - --duration 10m -o json", &(old.clone() + &web)).json();
        assert_eq!(items(&simulation["runs"][0]["nodes"]).len(), 3);
        let explanation = tenon("explain pod default/web-0 -f -", &(old + &web));
        assert!(explanation.stdout.contains("a-"), "{explanation:?}");
    }
}

#[test]
fn a_dump_of_an_old_cluster_is_priced_with_its_nodes_in_their_pools() {
    let labels = json!({"karpenter.sh/provisioner-name": "b", "node.kubernetes.io/instance-type": "m5.4xlarge",
                        "topology.kubernetes.io/zone": "us-east-1a", "karpenter.sh/capacity-type": "on-demand"});
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n", "labels": labels},
                      "spec": {"providerID": "aws:///us-east-1a/i-1"}});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": {"nodeName": "n", "containers": [{"name": "a"}]},
                     "metadata": {"name": "p", "annotations": {"karpenter.sh/do-not-evict": "true"}}});
    let outcome = tenon("plan -f - --repack", &format!("{}---\n{node}\n---\n{pod}\n", provisioner("b", "")));
    let has_node_today = |line: &str| line.split_whitespace().take(2).eq(["b", "1"]);
    assert!(outcome.stdout.lines().any(has_node_today), "{outcome:?}");
    assert!(outcome.stderr.contains("Pod p: karpenter.sh/do-not-evict"), "{outcome:?}");
}
