"""What `tenon convert` prints, sent with kubectl to a real API server under strict validation."""

import json
import subprocess

import pytest
import yaml

from cluster import Cluster

# YAML 1.1 reads each of these as something else, or as other text, unless it is quoted.
AWKWARD = [
    "099720109477",
    "0755",
    "on",
    "N",
    "1e3",
    "1_000",
    "0x1F",
    "1:30",
    "~",
    "null",
    "2024-01-01",
    ".5",
    "=",
    "<<",
]
AWKWARD += ["", " padded ", "a: b", "a #b", "*", "- x", "word " * 40, "a\u0085b", "a\u2028b"]
SCRIPTS = ["#!/bin/sh\n\techo 'x'  \n\n", "  indented\n---\nmore", "a\r\nb\r\n", "\n", "x " * 90 + "\n" + "y" * 200]

# Each with the flags that it needs.
SAMPLES = {
    "legacy/v1alpha5-br-custom-userdata.yaml": [],
    "legacy/v1alpha5-inline-provider.yaml": ["--instance-profile", "nodes"],
    "legacy/v1alpha5-node-ttls.yaml": ["--instance-profile", "nodes"],
    "legacy/v1beta1-minValues-family.yaml": [],
    "legacy/v1beta1-node-ttls.yaml": [],
    "kaito/nodeclaim-v1alpha5-machine.yaml": [],
    "kaito/nodeclaim-v1beta1.yaml": [],
}
LAUNCH_TEMPLATE_SAMPLE = "legacy/v1alpha5-kops-launch-template.yaml"
GROUPS = ["karpenter-nodes-default", "karpenter-nodes-single-machinetype"]


@pytest.fixture(scope="module")
def api_server(tmp_path_factory, request):
    """With Karpenter's CRDs if they are at hand, and otherwise with Tenon's."""
    with Cluster(tmp_path_factory.mktemp("convert"), api_only=True) as cluster:
        try:
            shared = request.getfixturevalue("shared")
        except pytest.skip.Exception:
            cluster.install_crds()
        else:
            for folder in ("karpenter-v1.14", "aws-v1.14"):
                cluster.install_crds(shared / "data/crds" / folder)
        yield cluster


def run(tenon, *args, stdin=""):
    return subprocess.run([tenon, "convert", *args], input=stdin, text=True, capture_output=True, check=False)


def stored(api_server, tenon, *args, stdin=""):
    """The converted objects as the server would store them, by kind and name."""
    done = run(tenon, *args, stdin=stdin)
    assert done.returncode == 0, done.stderr
    assert run(tenon, "-f", "-", stdin=done.stdout).stdout == done.stdout
    flags = ["--dry-run=server", "--validate=strict", "-o", "json", "-f", "-"]
    text, objects = api_server.kubectl("create", *flags, stdin=done.stdout).strip(), []
    while text:
        one, end = json.JSONDecoder().raw_decode(text)
        objects += one.get("items", [one])
        text = text[end:].strip()
    return {(one["kind"], one["metadata"]["name"]): one for one in objects}


def template(name, **spec):
    selectors = {"subnetSelector": {"net": "a,b"}, "securityGroupSelector": {"aws-ids": "sg-1, sg-2"}}
    spec = {"instanceProfile": "nodes"} | selectors | spec
    return {
        "apiVersion": "karpenter.k8s.aws/v1alpha1",
        "kind": "AWSNodeTemplate",
        "metadata": {"name": name},
        "spec": spec,
    }


def test_text_stays_text(api_server, tenon):
    tags = {f"value-{index}": text for index, text in enumerate(AWKWARD)} | {text: "key" for text in AWKWARD if text}
    old = [template(f"t{index}", tags=tags, userData=script) for index, script in enumerate(SCRIPTS)]
    new = stored(api_server, tenon, "-f", "-", stdin=json.dumps(old))
    specs = [new["EC2NodeClass", f"t{index}"]["spec"] for index in range(len(SCRIPTS))]
    assert [spec["userData"] for spec in specs] == SCRIPTS
    assert specs[0]["tags"] == tags


def test_values_that_only_the_old_api_allowed_are_accepted(api_server, tenon):
    sizes = [21474836480, "1.5Ti", "2000Mi", "30G"]
    disks = [
        {"deviceName": f"/dev/xvd{'abcd'[index]}", "ebs": {"volumeSize": size}} for index, size in enumerate(sizes)
    ]
    provisioner = {"providerRef": {"name": "t"}, "weight": 0, "limits": {"resources": {"cpu": 0.5}}}
    provisioner["kubeletConfiguration"] = {"kubeReserved": {"cpu": 1}}
    old = [
        template("t", blockDeviceMappings=disks, tags={"kubernetes.io/cluster/c": "owned"}),
        {"apiVersion": "karpenter.sh/v1alpha5", "kind": "Provisioner", "metadata": {"name": "p"}, "spec": provisioner},
    ]
    new = stored(api_server, tenon, "-f", "-", stdin=json.dumps(old))
    disks = new["EC2NodeClass", "t"]["spec"]["blockDeviceMappings"]
    assert [disk["ebs"]["volumeSize"] for disk in disks] == ["20Gi", "1536Gi", "2Gi", "30G"]
    assert new["NodePool", "p"]["spec"]["template"]["spec"]["expireAfter"] == "Never"


@pytest.mark.parametrize("sample", SAMPLES)
def test_samples_are_accepted(api_server, tenon, shared, sample):
    new = stored(api_server, tenon, "-f", shared / "samples" / sample, *SAMPLES[sample])
    assert sorted(kind for kind, _ in new) == (["NodeClaim"] if "kaito" in sample else ["EC2NodeClass", "NodePool"])


def test_launch_template_sample_alone_says_what_is_missing(tenon, shared):
    done = run(tenon, "-f", shared / "samples" / LAUNCH_TEMPLATE_SAMPLE)
    assert (done.returncode, done.stdout) == (2, "")
    assert all(part in done.stderr for part in [*GROUPS, "amiSelectorTerms", "instanceProfile", "userData"])


def test_launch_template_sample_with_its_templates(api_server, tenon, shared):
    data = {"ImageId": "ami-1", "IamInstanceProfile": {"Name": "nodes"}, "SecurityGroupIds": ["sg-1"]}
    versions = [
        {"LaunchTemplateName": f"{group}.minimal.example.com", "VersionNumber": 1, "LaunchTemplateData": data}
        for group in GROUPS
    ]
    described = json.dumps({"LaunchTemplateVersions": versions})
    new = stored(api_server, tenon, "-f", shared / "samples" / LAUNCH_TEMPLATE_SAMPLE, "-f", "-", stdin=described)
    assert set(new) == {(kind, group) for kind in ("EC2NodeClass", "NodePool") for group in GROUPS}
    assert new["EC2NodeClass", GROUPS[0]]["spec"]["kubelet"]["maxPods"] == 50
    assert not any("labels" in one["metadata"] for one in new.values())


def test_launch_template_sample_with_its_instance_groups(api_server, tenon, shared):
    kops = shared / "samples/kops"
    args = ["-f", shared / "samples" / LAUNCH_TEMPLATE_SAMPLE, "-f", kops / "in-v1alpha2.yaml"]
    args += ["--root-device=/dev/xvda", *(f"--user-data={group}={kops}/userdata-{group}.txt" for group in GROUPS)]
    new = stored(api_server, tenon, *args)
    assert set(new) == {(kind, group) for kind in ("EC2NodeClass", "NodePool") for group in GROUPS}
    expected = yaml.safe_load_all((kops / "expected.yaml").read_text())
    for of_kops in (one for one in expected if one["kind"] == "EC2NodeClass"):
        group = of_kops["metadata"]["name"]
        node_class, pool = new["EC2NodeClass", group]["spec"], new["NodePool", group]["spec"]
        # kOps tagged the subnets differently then, so the old selector stays.
        assert set(node_class["subnetSelectorTerms"][0]["tags"].values()) == {"*"}
        del of_kops["spec"]["subnetSelectorTerms"]
        of_kops["spec"]["userData"] += "\n"  # as in the sample files
        assert {field: node_class[field] for field in of_kops["spec"]} == of_kops["spec"]
        # The Provisioner decides, not the group, whose minSize would make the pool static.
        assert "replicas" not in pool
        assert pool["template"]["spec"]["requirements"][0]["values"] == ["spot", "on-demand"]


def test_plan_takes_the_launch_template_sample_and_instance_groups_without_user_data(tenon, shared):
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": {"containers": [{"name": "app"}]}}
    for samples in (
        [LAUNCH_TEMPLATE_SAMPLE],
        ["kops/in-v1alpha2.yaml"],
        [LAUNCH_TEMPLATE_SAMPLE, "kops/in-v1alpha2.yaml"],
    ):
        command = [tenon, "plan", "-o", "json", "-f", "-", *(f"--filename={shared}/samples/{one}" for one in samples)]
        plan = json.loads(subprocess.check_output(command, input=json.dumps(pod), text=True))
        assert [node["nodePool"] in GROUPS for node in plan["nodes"] if node["pods"]] == [True], samples
