"""kOps InstanceGroups: converted by `tenon convert`, priced by `tenon plan`, and followed by `tenon run`."""

import base64
import json
import subprocess

import pytest
import yaml

from live import CLAIMS, POOLS, conditions, control_plane, eventually, workload

CLASSES = "/apis/karpenter.k8s.aws/v1/ec2nodeclasses"
KOPS = "/apis/kops.k8s.io/v1alpha2/namespaces/kube-system"
GROUPS, SYSTEM = f"{KOPS}/instancegroups", "/api/v1/namespaces/kube-system"
SCRIPT = "#!/bin/bash\necho hunter2  \n"
BUDGETS = '[{nodes: 0, schedule: "0 9 * * mon-fri", duration: 8h, reasons: [Underutilized]}, {nodes: 20%}]'


def kops_object(kind, name, spec, annotations):
    metadata = {"name": name, "annotations": {f"tenon.dev/{key}": value for key, value in (annotations or {}).items()}}
    return {"apiVersion": "kops.k8s.io/v1alpha2", "kind": kind, "metadata": metadata, "spec": spec}


def kops_cluster(annotations=None, name="demo", **spec):
    usual = {
        "cloudProvider": "aws",
        "iam": {"useServiceAccountExternalPermissions": True, "legacy": False},
        "karpenter": {"enabled": True},
        "subnets": [{"name": "a", "type": "Private", "id": "subnet-a1"}],
    }
    return kops_object("Cluster", name, usual | spec, annotations)


def group(annotations=None, name="web", **spec):
    usual = {"manager": "Karpenter", "role": "Node", "image": "ami-1", "subnets": ["a"]}
    return kops_object("InstanceGroup", name, usual | spec, annotations)


def crd(kind):
    version = {"name": "v1alpha2", "served": True, "storage": True}
    version["schema"] = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    names = {"kind": kind, "plural": f"{kind.lower()}s"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{names['plural']}.kops.k8s.io",
            "annotations": {"api-approved.kubernetes.io": "unapproved"},
        },
        "spec": {"group": "kops.k8s.io", "scope": "Namespaced", "names": names, "versions": [version]},
    }


@pytest.fixture(scope="module")
def live_module(tmp_path_factory, tenon, request):
    """With the CRDs of Karpenter and kOps if they are at hand, and otherwise Tenon's and two that take anything."""
    crds, upstream = [crd("Cluster"), crd("InstanceGroup")], None
    directory = tmp_path_factory.mktemp("kops")
    try:
        folder = request.getfixturevalue("shared") / "data/crds"
    except pytest.skip.Exception:
        print("the shared folder is absent, so upstream's CRDs were skipped")
    else:
        upstream = directory / "upstream.yaml"
        upstream.write_text("\n---\n".join(file.read_text() for file in folder.glob("*-v1.14/*.yaml")))
        approval, crds = crds[0]["metadata"]["annotations"], []
        for file in folder.glob("kops/*.yaml"):
            crds.append(yaml.load(file.read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
            crds[-1]["metadata"]["annotations"] = approval
    (directory / "kops.json").write_text("".join(json.dumps(one) for one in crds))
    with control_plane(directory, tenon, upstream) as running:
        running.cluster.install_crds(directory / "kops.json")
        yield running


def run(tenon, *args, objects=()):
    stdin = objects if isinstance(objects, str) else yaml.safe_dump_all(objects)
    return subprocess.run([tenon, *args, "-f", "-"], input=stdin, text=True, capture_output=True, check=False)


@pytest.fixture
def user_data(tmp_path):
    (tmp_path / "script").write_text(SCRIPT)
    return f"--user-data=web={tmp_path / 'script'}"


@pytest.fixture
def accepted(tenon, live_module):
    """Converts, has the API server judge the result strictly, and gives the objects and the warnings."""

    def convert(*args, objects=()):
        done = run(tenon, "convert", *args, objects=objects)
        assert done.returncode == 0, done.stderr
        assert run(tenon, "convert", objects=done.stdout).stdout == done.stdout
        live_module.cluster.kubectl("create", "--dry-run=server", "--validate=strict", "-f", "-", stdin=done.stdout)
        return list(yaml.safe_load_all(done.stdout)), done.stderr

    return convert


@pytest.fixture
def specs(accepted, user_data):
    """The specs of the class and the pool of one group, and the warnings."""

    def convert(one, *args, cluster=None):
        (node_class, pool), warnings = accepted(user_data, *args, objects=[one, cluster or kops_cluster()])
        assert node_class["metadata"] == pool["metadata"] == {"name": "web"}
        return node_class["spec"], pool["spec"], warnings

    return convert


def sample_flags(shared):
    files = (shared / "samples/kops").glob("userdata-*.txt")
    flags = [f"--user-data={file.stem.removeprefix('userdata-')}={file}" for file in files]
    return ["-f", shared / "samples/kops/in-v1alpha2.yaml", *flags]


def test_the_sample_gives_what_kops_generates(accepted, shared):
    objects, warnings = accepted(*sample_flags(shared))
    for one in objects[:2]:
        one["spec"]["userData"] = one["spec"]["userData"].removesuffix("\n")
    expected = yaml.safe_load_all((shared / "samples/kops/expected.yaml").read_text())
    made, expected = ({(o["kind"], o["metadata"]["name"]): o["spec"] for o in side} for side in (objects, expected))
    assert made == expected
    assert not any("labels" in one["metadata"] for one in objects)
    assert "will not autoscale" in warnings and "second disk" in warnings


def test_groups_complete_the_launch_template_sample(accepted, shared):
    objects, _ = accepted(*sample_flags(shared), "-f", shared / "samples/legacy/v1alpha5-kops-launch-template.yaml")
    assert [one["kind"] for one in objects] == ["EC2NodeClass"] * 2 + ["NodePool"] * 2
    assert all("stand-in" in one["spec"]["userData"] for one in objects[:2])
    assert not any("replicas" in one["spec"] for one in objects[2:])


def test_controls_of_the_group_win_over_those_of_the_cluster(specs):
    own = {"budgets": BUDGETS, "consolidate-after": "5m", "weight": "7", "limits": "{cpu: 200}"}
    shared = {"consolidate-after": "1h", "consolidation-policy": "WhenEmpty", "expire-after": "Never"}
    cluster = kops_cluster(shared | {"termination-grace-period": "1.5h"}, rollingUpdate={"maxUnavailable": 2})
    _, pool, _ = specs(group(own, maxSize=9), cluster=cluster)
    quiet = {"nodes": "0", "schedule": "0 9 * * mon-fri", "duration": "8h", "reasons": ["Underutilized"]}
    budgets = [quiet, {"nodes": "20%"}, {"nodes": "2", "reasons": ["Drifted"]}]
    assert pool["disruption"] == {"consolidationPolicy": "WhenEmpty", "consolidateAfter": "5m", "budgets": budgets}
    assert (pool["weight"], pool["limits"]) == (7, {"cpu": "200", "nodes": "9"})
    assert pool["template"]["spec"]["expireAfter"] == "Never"
    assert pool["template"]["spec"]["terminationGracePeriod"].startswith("1h30m")


@pytest.mark.parametrize(
    ("rolling", "nodes"),
    [
        ({"maxUnavailable": "50%"}, "50%"),
        ({"maxUnavailable": 0, "maxSurge": 3}, "3"),
        ({"maxSurge": 2}, "2"),
        ({"drainAndTerminate": False}, "0"),
    ],
)
def test_rolling_update_sets_the_pace_of_drift_alone(specs, rolling, nodes):
    others = {"nodes": "10%", "reasons": ["Empty", "Underutilized"]}
    assert specs(group(rollingUpdate=rolling))[1]["disruption"]["budgets"] == [
        others,
        {"nodes": nodes, "reasons": ["Drifted"]},
    ]


def test_what_kops_leaves_out_is_carried_or_named(specs):
    kubelet = {
        "evictionHard": "memory.available<5%",
        "taints": ["boot:NoExecute", "karpenter.sh/unregistered:NoExecute"],
    }
    one = group(
        {"startup-taints": "boot, absent", "root-device": "/dev/sda1"},
        image="099720109477/ubuntu/images/x",
        minSize=0,
        taints=["team=a:NoSchedule"],
        volumes=[{"device": "/dev/xvdd", "size": 20, "type": "io2"}],
        instanceMetadata={"httpPutResponseHopLimit": 3},
        detailedInstanceMonitoring=True,
        rootVolumeEncryptionKey="key",
        cpuCredits="unlimited",
        maxPrice="0.1",
        nodeLabels={"karpenter.sh/nodepool": "x"},
        tenancy="dedicated",
        rootVolumSize=1,
        mixedInstancesPolicy={"instance": ["m5.large"]},
        maxSize=0,
    )
    node_class, pool, warnings = specs(one, cluster=kops_cluster(kubelet=kubelet, sshKeyName="admin"))
    root, other = node_class["blockDeviceMappings"]
    assert (root["deviceName"], root["ebs"]["encrypted"], "kmsKeyID" in root["ebs"]) == ("/dev/sda1", True, False)
    assert (other["ebs"]["iops"], other["ebs"]["volumeSize"]) == (100, "20Gi")
    assert node_class["amiSelectorTerms"] == [{"owner": "099720109477", "name": "ubuntu/images/x"}]
    assert node_class["kubelet"] == {"evictionHard": {"memory.available": "5%"}}
    assert node_class["metadataOptions"] == {"httpPutResponseHopLimit": 3} and node_class["detailedMonitoring"]
    assert node_class["userData"] == SCRIPT
    assert "replicas" not in pool and pool["template"]["metadata"]["labels"] == {"node-role.kubernetes.io/node": ""}
    assert pool["template"]["spec"]["taints"] == [{"key": "team", "value": "a", "effect": "NoSchedule"}]
    assert pool["template"]["spec"]["startupTaints"] == [{"key": "boot", "effect": "NoExecute"}]
    for named in ("cpuCredits", "maxPrice", "rootVolumSize", "rootVolumeEncryptionKey", "karpenter.sh/nodepool"):
        assert named in warnings
    for named in ('"mixedInstancesPolicy.instance"', 'startup taint "absent"', "sshKeyName", "maxSize is 0"):
        assert named in warnings
    assert "second disk" not in warnings and '"boot"' not in warnings


@pytest.mark.parametrize(
    ("one", "budgets", "said"),
    [
        (group({"budgets": "[{nodes: 5}]"}), ["5"], 'replaces the pool\'s budget of "0" for Drifted'),
        (group(rollingUpdate={"maxUnavailable": 5}), ["0", "5"], 'budget of "0" for Drifted stays'),
    ],
)
def test_a_pool_of_the_input_is_told_what_becomes_of_its_drift_budget(accepted, user_data, one, budgets, said):
    (_, pool), _ = accepted(user_data, objects=[kops_cluster(), group(rollingUpdate={"drainAndTerminate": False})])
    del pool["spec"]["disruption"]["budgets"][0]
    (pool,), warnings = accepted(objects=[pool, kops_cluster(), one])
    assert [budget["nodes"] for budget in pool["spec"]["disruption"]["budgets"]] == budgets and said in warnings


def test_a_long_profile_name_is_shortened(specs):
    cluster = kops_cluster(name="this.is.truly.a.really.really.long.cluster-name.minimal.example.com")
    assert (
        specs(group(), cluster=cluster)[0]["instanceProfile"]
        == "nodes.this.is.truly.a.really.really.long.cluster-name.min-h1jir9"
    )


def test_autoscaling_groups_convert_only_on_request(tenon, accepted, tmp_path):
    objects = [kops_cluster(), group(manager="CloudGroup"), group(name="control", manager="CloudGroup", role="Master")]
    done = run(tenon, "convert", objects=objects)
    assert (done.returncode, done.stdout) == (0, "") and "--all-groups" in done.stderr
    for cluster in ("demo", "other"):
        (tmp_path / cluster / "igconfig/node/web").mkdir(parents=True)
        (tmp_path / cluster / "igconfig/node/web/nodeupscript.sh").write_text(cluster)
    (node_class, pool), _ = accepted("--all-groups", "--state-dir", tmp_path, objects=objects)
    assert (node_class["spec"]["userData"], pool["spec"]["template"]["spec"]["expireAfter"]) == ("demo", "Never")


@pytest.mark.parametrize(
    ("bad", "said"),
    [
        (group({"budget": "[]"}), "tenon.dev/budgets"),
        (group({"budgets": "[{nodes: 1, schedule: '@daily'}]"}), "set both"),
        (group({"budgets": "[{nodes: 1, reason: [Empty]}]"}), "did you mean reasons"),
        (group({"budgets": "[]"}), "from 1 to 49"),
        (group({"limits": "{memory: 5GB}"}), "5GB"),
        (group({"expire-after": "30d"}), "standard input:"),
        (group({"weight": "5"}, minSize=1), "remove minSize"),
        (group(image="https://example.com/image"), "not an image"),
        (group(role="Master"), "role: Node"),
        (group(subnets=["b"]), 'no subnet "b"'),
        (group(taints=["a=b"]), "not a taint"),
        (group(name="api") | {"kind": "Instancegroup"}, "write Cluster or InstanceGroup"),
        (group(name="api"), "--user-data api=FILE"),
    ],
)
def test_a_bad_group_is_refused_with_a_remedy(tenon, user_data, bad, said):
    done = run(tenon, "convert", user_data, objects=[kops_cluster(), group(), bad])
    assert (done.returncode, done.stdout) == (2, "") and said in done.stderr


def test_plan_and_simulate_need_no_user_data(tenon, tmp_path):
    pods = {"containers": [{"name": "app", "image": "app", "resources": {"requests": {"cpu": "1"}}}]}
    deployment = {"apiVersion": "apps/v1", "kind": "Deployment", **workload("app", pods, replicas=3)}
    objects = [kops_cluster(), group(image="ubuntu/noble-amd64"), deployment]
    plan = json.loads(run(tenon, "plan", "-o", "json", objects=objects).stdout)
    assert {(node["nodePool"], node["labels"]["kubernetes.io/arch"]) for node in plan["nodes"]} == {("web", "amd64")}
    scenario = {"apiVersion": "tenon.dev/v1alpha1", "kind": "Scenario", "metadata": {"name": "s"}}
    scale = {"at": "10m", "scale": {"kind": "Deployment", "namespace": "default", "name": "app", "replicas": 0}}
    scenario["spec"] = {"duration": "1h", "events": [scale]}

    (tmp_path / "frozen.yaml").write_text(yaml.safe_dump_all([kops_cluster(), group({"budgets": "[{nodes: 0}]"})]))
    objects = [kops_cluster(), group({"budgets": "[{nodes: 100%}]"}), deployment, scenario]
    done = run(tenon, "simulate", "-o", "json", f"--variant=frozen={tmp_path / 'frozen.yaml'}", objects=objects)
    free, frozen = (one["finalCostPerHour"] for one in json.loads(done.stdout)["runs"])
    assert frozen > free == 0


def test_pools_follow_their_groups_and_never_lose_nodes_by_it(site):
    cluster, live = site.cluster, site.live

    def told(reason, text, path=SYSTEM):
        def is_told():
            return any(e["reason"] == reason and text in e["message"] for e in live.items(f"{path}/events"))

        eventually(is_told, f"an event says {text}")

    def pool(name="web"):
        return cluster.call("GET", f"{POOLS}/{name}")

    def hashes():
        both = [pool(), cluster.call("GET", f"{CLASSES}/web")]
        return [value for one in both for key, value in one["metadata"]["annotations"].items() if key.endswith("-hash")]

    def change(annotations=None, **spec):
        patch = kops_object("InstanceGroup", "web", spec, annotations)
        cluster.call("PATCH", f"{GROUPS}/web", patch)

    site.add_pool()
    foreign = pool("general")["spec"]
    cluster.call("POST", f"{KOPS}/clusters", kops_cluster({"root-device": "/dev/xvda"}, DisableSubnetTags=True))
    iam = {"profile": "arn:aws:iam::123456789012:instance-profile/nodes"}
    for name in ("web", "general", "bare"):
        cluster.call("POST", GROUPS, group(name=name, securityGroupOverride="sg-1", machineType="m5.xlarge", iam=iam))
    cluster.call("POST", GROUPS, group(name="refused", nodeLabels={"a": "b"}, taints=["-:NoSchedule"]))
    scripts = dict.fromkeys(["web", "general", "refused", "fixed"], SCRIPT)
    cluster.call("POST", f"{SYSTEM}/secrets", {"metadata": {"name": "tenon-user-data"}, "stringData": scripts})
    live.add_pending("web", 1, "1")
    settings = {"INSTANCE_GROUPS": "true", "DISABLE_LEADER_ELECTION": "false"}
    tenon = site.start(**settings)
    claim = site.await_claim()
    standby = site.start(**settings)
    launched = site.gateway.sent("CreateLaunchTemplate")[-1]["LaunchTemplateData"]
    assert base64.b64decode(launched["UserData"]).decode() == SCRIPT
    told("ConversionFailed", "under the key bare")
    told("SyncFailed", "NodePool general was not generated from this group")
    told("SyncFailed", "cannot write the NodePool refused")
    assert [one["metadata"]["name"] for one in live.items(CLASSES)] == ["web"] and pool("general")["spec"] == foreign

    before = hashes()
    change({"budgets": BUDGETS, "consolidate-after": "1h", "consolidation-policy": "WhenEmpty"})
    eventually(lambda: pool()["spec"]["disruption"]["consolidateAfter"] == "1h", "the pool has the new controls")
    good = pool()["spec"]
    change({"budgets": "none"})
    told("ConversionFailed", "not a list")
    change({"budgets": BUDGETS}, minSize=3, image="ami-2")
    told("SyncFailed", "cannot gain or lose a fixed size")
    cluster.call("DELETE", f"{GROUPS}/web")
    told("InstanceGroupGone", "kube-system/web", "/api/v1/namespaces/default")

    assert len(before) >= 2 and hashes() == before and pool()["spec"] == good
    assert cluster.call("GET", f"{CLASSES}/web")["spec"]["amiSelectorTerms"] == [{"id": "ami-1"}]
    (kept,) = live.items(CLAIMS)
    assert kept["metadata"]["uid"] == claim["metadata"]["uid"] and conditions(kept).get("Drifted") != "True"
    assert not site.gateway.sent("TerminateInstances")

    def sizes():
        return [one["spec"]["replicas"] for one in live.items(POOLS) if one["metadata"]["name"] == "fixed"]

    cluster.call("POST", GROUPS, group(name="fixed", minSize=2))
    eventually(lambda: sizes() == [2], "the pool has the group's size")
    cluster.call("PATCH", f"{GROUPS}/fixed", {"spec": {"minSize": 1}})
    eventually(lambda: sizes() == [1], "the pool has the new size")
    assert standby.logged("connected") and not standby.logged("under the key bare")
    assert len(tenon.logged("under the key bare")) == 1
    said = tenon.log.read_text() + json.dumps(live.items("/api/v1/events"))
    assert "hunter2" not in said and base64.b64encode(SCRIPT.encode()).decode() not in said
