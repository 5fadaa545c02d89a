"""`tenon migrate` on a real control plane, with moto for AWS. The old controller itself does not run."""

import json
import os
import re
import signal
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import yaml

from aws_rig.fixtures import WithoutPrices
from aws_rig.legacy import (
    CONFIG_MAPS,
    FINALIZER,
    MACHINES,
    MANAGED_BY,
    OLD,
    OLD_LEASES,
    PATHS,
    PROVISIONER_NAME,
    PROVISIONERS,
    TEMPLATES,
    OldSite,
    loose_crd,
    owned_by,
    tag_list,
)
from aws_rig.site import CLASSES, TYPE, ZONE, one_of, reason_of
from live import CLAIMS, DAEMON_SETS, DEPLOYMENTS, NODES, PODS, POOLS, conditions, eventually, pod_spec, workload

ROOT = Path(__file__).resolve().parent.parent
LEASE = "karpenter-leader-election"
ACCEPTED, DO_NOT_DISRUPT = "tenon.dev/accepted-drift", "karpenter.sh/do-not-disrupt"
MONTH = 30 * 24 * 3600


@pytest.fixture(scope="module")
def images(live_module, moto, tmp_path_factory):
    """Three image IDs. Also installs the old CRDs: Karpenter's own, if the shared folder has them."""
    theirs, folder = Path(os.environ.get("TENON_SHARED") or ROOT.parent / "shared"), tmp_path_factory.mktemp("crds")
    for kind, path in PATHS.items():
        real = next(theirs.glob(f"data/crds/legacy/*_{kind.lower()}s.yaml"), None)
        (folder / f"{kind}.yaml").write_text(real.read_text() if real else json.dumps(loose_crd(kind, path)))
    live_module.cluster.install_crds(folder)
    moto("iam").create_instance_profile(InstanceProfileName="nodes")
    return [one["ImageId"] for one in moto("ec2").describe_images()["Images"] if one["Architecture"] == "x86_64"][:3]


@pytest.fixture
def old(live, moto, images, tmp_path):
    site = OldSite(live, moto, tmp_path)
    yield site
    site.close()


def add_provisioner(old, name, **spec):
    meta = {"name": name, "labels": {"app.kubernetes.io/instance": "gitops"}}
    spec = {"providerRef": {"name": "shared"}, **spec}
    return old.add({"apiVersion": OLD, "kind": "Provisioner", "metadata": meta, "spec": spec})


def add_template(old, image):
    settings = {"aws.clusterName": old.name, "aws.defaultInstanceProfile": "nodes"}
    old.cluster.call("POST", CONFIG_MAPS, {"metadata": {"name": "karpenter-global-settings"}, "data": settings})
    spec = {
        "amiFamily": "Bottlerocket",
        "amiSelector": {"aws::ids": image},
        "securityGroupSelector": {"aws::ids": old.ec2.describe_security_groups()["SecurityGroups"][0]["GroupId"]},
        "subnetSelector": {"aws::ids": old.subnet},
    }
    envelope = {"apiVersion": "karpenter.k8s.aws/v1alpha1", "kind": "AWSNodeTemplate", "metadata": {"name": "shared"}}
    old.add(envelope | {"spec": spec})


def hold_lease(old, ago, seconds):
    renewed = (datetime.now(UTC) - timedelta(seconds=ago)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    spec = {"holderIdentity": "karpenter-abc", "leaseDurationSeconds": seconds, "renewTime": renewed}
    old.cluster.request("DELETE", f"{OLD_LEASES}/{LEASE}")
    old.cluster.call("POST", OLD_LEASES, {"metadata": {"name": LEASE}, "spec": spec})


def add_app(old, provisioner, annotations=None):
    app = workload(provisioner, pod_spec("1", nodeSelector={PROVISIONER_NAME: provisioner}), replicas=1)
    app["spec"]["template"]["metadata"]["annotations"] = annotations
    old.cluster.call("POST", DEPLOYMENTS, app)


def living(old):
    """All that a migration must not end or replace."""
    items = [item["metadata"] for path in (NODES, PODS) for item in old.live.items(path)]
    return {*old.instances(), *(meta["uid"] for meta in items if "deletionTimestamp" not in meta)}


def check_is_safe_to_stop(old):
    """Neither controller, nor Kubernetes' garbage collector, would take a machine from this state."""
    machines, provisioners, claims = old.live.items(MACHINES), old.by_name(PROVISIONERS), old.live.items(CLAIMS)
    with_machine = {machine.get("status", {}).get("nodeName") for machine in machines}
    instances = {name: tags for name, tags in old.instances().items() if "kubernetes.io/cluster/other" not in tags}
    for name, tags in instances.items():
        assert MANAGED_BY not in tags or name in with_machine
        assert name not in with_machine or PROVISIONER_NAME in tags
        assert PROVISIONER_NAME not in tags or tags[PROVISIONER_NAME] in provisioners
    assert {claim["metadata"]["name"] for claim in claims} <= {
        t.get("karpenter.sh/nodeclaim") for t in instances.values()
    }
    assert all("status" in claim for claim in claims) or not old.live.items(CLASSES)
    everything = [*machines, *provisioners.values(), *claims, *old.live.items(POOLS), *old.live.items(NODES)]
    metas = [item["metadata"] for item in everything]
    assert not any("deletionTimestamp" in meta for meta in metas)
    assert {owner["uid"] for meta in metas for owner in meta.get("ownerReferences", [])} <= {m["uid"] for m in metas}


def migrate_one_write_at_a_time(old):
    """Returns a Tenon that was started far too early, while a claim had no status, and had to wait for the Lease."""
    status, preview = old.migrate()
    steps, writes, tenon = len(re.findall(r"^ *\d+/\d+ ", preview, re.MULTILINE)), [], None
    assert status == 0 and steps > 20, preview
    machines = set(old.by_name(MACHINES))

    def is_progress(write):
        """Every run takes the Leases again, but only the first creates one."""
        is_new = "/leases" not in write or write.startswith("POST")
        writes.extend([write] * is_new)
        return is_new

    while (outcome := old.migrate("--apply", kills=is_progress))[0] == -signal.SIGKILL:
        assert len(writes) <= steps + 1
        assert {path.stem for path in old.folder.glob("tenon-migration/machines/*")} == machines
        check_is_safe_to_stop(old)
        if not tenon and old.live.items(CLAIMS):
            tenon = old.start_tenon()
        assert old.by_name(OLD_LEASES)[LEASE]["spec"]["holderIdentity"] == "tenon-migrate"
    assert (outcome[0], len(writes)) == (0, steps + 1), outcome[1]
    return tenon


def await_takeover(old, count):
    def is_taken(claim):
        notes = claim["metadata"]["annotations"]
        stamped = {"karpenter.sh/nodepool-hash", "karpenter.k8s.aws/ec2nodeclass-hash"} <= set(notes)
        return stamped and notes.get(ACCEPTED) != "pending" and conditions(claim).get("ConsistentStateFound") == "True"

    eventually(lambda: [is_taken(claim) for claim in old.live.items(CLAIMS)] == [True] * count, "Tenon has the claims")
    eventually(lambda: {conditions(pool).get("Ready") for pool in old.live.items(POOLS)} == {"True"}, "pools are Ready")


def check_only_a_new_image_drifts(old, pool, image):
    """Waiting for that drift also gives Tenon the time to find any other."""
    assert not any("Drifted" in conditions(claim) for claim in old.live.items(CLAIMS))
    edited = old.cluster.call("PATCH", f"{POOLS}/{pool}", {"spec": {"disruption": {"budgets": [{"nodes": "0"}]}}})
    node_class = edited["spec"]["template"]["spec"]["nodeClassRef"]["name"]
    old.cluster.call("PATCH", f"{CLASSES}/{node_class}", {"spec": {"amiSelectorTerms": [{"id": image}]}})

    def drifted():
        found = [(one["metadata"]["labels"], reason_of(one, "Drifted")) for one in old.live.items(CLAIMS)]
        return [(labels["karpenter.sh/nodepool"], reason) for labels, reason in found if reason]

    eventually(drifted, "a node drifts")
    assert drifted() == [(pool, "AMIDrift")]
    assert old.gateway.sent("CreateFleet") + old.gateway.sent("TerminateInstances") == []


def test_nothing_is_written_without_apply_or_while_anything_is_amiss(old, images):
    add_template(old, images[0])
    provisioner = add_provisioner(old, "general")
    node = old.add_node(provisioner, images[0], machine="general-a")
    eventually(lambda: conditions(old.by_name(NODES)[node]), "the node is Ready")
    writes = []

    def expect(status, text, *arguments):
        code, output = old.migrate(*arguments, kills=writes.append)
        assert (code, text in output, writes, list(old.folder.iterdir())) == (status, True, [], []), output

    hold_lease(old, ago=0, seconds=600)
    expect(0, f"hand Node {node} to NodeClaim general-a")
    expect(1, "is held by karpenter-abc", "--apply")
    hold_lease(old, ago=600, seconds=1)

    standby = {"metadata": {"name": "old", "labels": {"app.kubernetes.io/name": "karpenter"}}, "spec": pod_spec("99")}
    old.cluster.call("POST", PODS, standby)
    expect(1, "Karpenter still runs, as Pod default/old", "--apply")
    old.cluster.call("DELETE", f"{PODS}/old")

    expect(1, 'do not say that it belongs to the cluster "other"', "--apply", "--cluster-name=other")
    expect(1, "cannot save /dev/null/x", "--apply", "--save-to=/dev/null/x")

    for action in ("CreateTags", "DeleteTags"):
        old.gateway.fake, old.gateway.denied = type("Denying", (WithoutPrices,), {action: None})(), {action}
        expect(1, f"{action}: UnauthorizedOperation", "--apply")
    old.gateway.fake = WithoutPrices()
    reader = old.live.permit("reader", [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["list", "create"]}])
    expect(1, "a dry run failed to record instance", "--apply", f"--kubeconfig={reader}")

    zone = old.by_name(NODES)[node]["metadata"]["labels"][ZONE]
    elsewhere = next(one for one in old.ec2.describe_subnets()["Subnets"] if one["AvailabilityZone"] != zone)
    arm = old.ec2.describe_images(Filters=[{"Name": "architecture", "Values": ["arm64"]}])["Images"][0]
    for selector, right, wrong, lack in [
        ("subnetSelector", old.subnet, elsewhere["SubnetId"], f"subnet in {zone}"),
        ("amiSelector", images[0], arm["ImageId"], "image for amd64"),
    ]:
        old.cluster.call("PATCH", f"{TEMPLATES}/shared", {"spec": {selector: {"aws::ids": wrong}}})
        expect(1, f"Node {node} would drift: EC2NodeClass shared selects no {lack}", "--apply")
        old.cluster.call("PATCH", f"{TEMPLATES}/shared", {"spec": {selector: {"aws::ids": right}}})

    old.cluster.call("PATCH", f"{PROVISIONERS}/general", {"spec": {"providerRef": {"name": "gone"}}})
    expect(1, 'the class "gone", which does not exist', "--apply")
    old.cluster.call("PATCH", f"{PROVISIONERS}/general", {"spec": {"providerRef": {"name": "shared"}}})

    old.cluster.call("PATCH", f"{PROVISIONERS}/general", {"spec": {"requirements": [one_of(TYPE, "c5.large")]}})
    expect(1, f"Node {node} would drift", "--apply")
    expect(0, f"warning: Node {node} would drift", "--allow-drift")

    old.cluster.call("DELETE", f"{MACHINES}/general-a")
    expect(1, "Machine general-a is being deleted", "--apply")
    old.ec2.terminate_instances(InstanceIds=[node])
    expect(1, "is Ready, but EC2 has no live instance", "--apply")


def test_killed_after_every_write_it_moves_the_nodes_and_loses_nothing(old, images):
    stale, current, next_image = images
    add_template(old, current)
    starting = [{"key": "starting", "effect": "NoSchedule"}]
    general = add_provisioner(
        old, "general", labels={"team": "a"}, startupTaints=starting, ttlSecondsUntilExpired=MONTH
    )
    batch = add_provisioner(old, "batch", consolidation={"enabled": True}, kubeletConfiguration={"maxPods": 20})
    pinned = old.add_node(general, stale, machine="general-a", annotations={"karpenter.sh/do-not-consolidate": "true"})
    bare, busy = old.add_node(general, current), old.add_node(batch, stale, "m5.xlarge", machine="batch-a")
    old.add_machine(general, "general-unlaunched")
    foreign_tags = {"kubernetes.io/cluster/other": "owned", MANAGED_BY: "other", PROVISIONER_NAME: "general"}
    foreign = old.launch(stale, "m5.large", foreign_tags)["InstanceId"]
    add_app(old, "general")
    add_app(old, "batch", {"karpenter.sh/do-not-evict": "true"})
    old.cluster.call(
        "POST", DAEMON_SETS, workload("agent", pod_spec("10m", nodeSelector={PROVISIONER_NAME: "general"}))
    )
    old.cluster.call("POST", CONFIG_MAPS, {"metadata": {"name": "canary", "ownerReferences": owned_by(general)}})
    old.live.await_running(4)
    hold_lease(old, ago=600, seconds=1)
    before = living(old)

    tenon = migrate_one_write_at_a_time(old)
    await_takeover(old, 3)
    assert old.migrate("--apply") == (0, "Nothing is left to migrate.\n")
    assert [old.live.items(path) for path in (MACHINES, PROVISIONERS, TEMPLATES)] == [[], [], []]
    claims, nodes, instances = old.by_name(CLAIMS), old.by_name(NODES), old.instances()
    assert instances[foreign] == foreign_tags and len(old.live.items(CLASSES)) == 2
    for node, name in [(pinned, "general-a"), (bare, f"general-{bare}"), (busy, "batch-a")]:
        claim, meta = claims[name], nodes[node]["metadata"]
        assert (
            claim["status"]["providerID"] == nodes[node]["spec"]["providerID"] and "taints" not in nodes[node]["spec"]
        )
        assert (meta["ownerReferences"], meta["finalizers"]) == (owned_by(claim), [FINALIZER])
        assert instances[node]["karpenter.k8s.aws/ec2nodeclass"] == claim["spec"]["nodeClassRef"]["name"]
        assert instances[node]["eks:eks-cluster-name"] == "demo" and PROVISIONER_NAME not in instances[node]
    assert MONTH - 600 < int(claims["general-a"]["spec"]["expireAfter"].removesuffix("s")) < MONTH
    assert claims["batch-a"]["spec"]["expireAfter"] == "Never"
    assert f"AMIDrift={current}" in claims["general-a"]["metadata"]["annotations"][ACCEPTED]
    assert all(DO_NOT_DISRUPT in one["metadata"]["annotations"] for one in (nodes[pinned], *old.live.pods("batch")))
    assert not any("app.kubernetes.io/instance" in one["metadata"].get("labels", {}) for one in old.live.items(POOLS))
    check_only_a_new_image_drifts(old, "batch", next_image)
    eventually(lambda: "canary" not in old.by_name(CONFIG_MAPS), "what a Provisioner still owned is collected")
    assert living(old) == before

    tenon.stop()
    way_back = (ROOT / "docs/migrate.md").read_text().split("## The way back")[1].split("```sh")[1].split("```")[0]
    env = {"PATH": os.environ["PATH"], "HOME": str(old.folder), "KUBECONFIG": str(old.cluster.kubeconfig)}
    subprocess.run(["sh", "-ec", way_back], cwd=old.folder, env=env, check=True)
    for request in old.folder.glob("tenon-migration/tags/*.json"):
        old.ec2.create_tags(**json.loads(request.read_text()))
    assert old.by_name(PROVISIONERS)["general"]["spec"] == general["spec"] and old.live.items(TEMPLATES)
    assert [old.instances()[node][PROVISIONER_NAME] for node in (bare, busy)] == ["general", "batch"]
    assert old.live.items(CLAIMS) == [] and living(old) == before
    check_is_safe_to_stop(old)


def test_kops_launch_templates_give_way_to_their_instance_groups(old, images, shared):
    old.name, (stale, current, next_image) = "minimal.example.com", images
    kinds = {"karpenter-nodes-default": "c5.large", "karpenter-nodes-single-machinetype": "t2.medium"}
    old.cluster.kubectl("create", "-f", str(shared / "samples/legacy/v1alpha5-kops-launch-template.yaml"))
    groups = old.folder / "groups.yaml"
    sample = re.sub("image: .*", f"image: {current}", (shared / "samples/kops/in-v1alpha2.yaml").read_text())
    objects = {one["metadata"]["name"]: one for one in yaml.safe_load_all(sample) if one}
    for name, life in zip(kinds, ["Never", "1h"], strict=True):
        controls = {"tenon.dev/expire-after": life, "tenon.dev/termination-grace-period": "48h"}
        objects[name]["metadata"]["annotations"] = controls
        old.cluster.call("PATCH", f"{PROVISIONERS}/{name}", {"spec": {"ttlSecondsUntilExpired": MONTH}})
    groups.write_text(yaml.safe_dump_all(objects.values()))
    tags = {"KubernetesCluster": old.name, f"kubernetes.io/cluster/{old.name}": "owned", "Name": f"nodes.{old.name}"}
    group = old.ec2.create_security_group(GroupName="nodes", Description="nodes")["GroupId"]
    tags |= {f"kops.k8s.io/instance-group/{name}": "true" for name in kinds}
    old.ec2.create_tags(Resources=[old.subnet, group], Tags=tag_list(tags))
    old.iam.create_instance_profile(InstanceProfileName=f"nodes.{old.name}")
    for name, provisioner in old.by_name(PROVISIONERS).items():
        old.add_node(provisioner, stale, kinds[name], machine=f"{name}-a")
        add_app(old, name)
    old.live.await_running(2)
    before, command = living(old), [f"--cluster-name={old.name}", "--leader-election-namespace=kube-system"]

    status, output = old.migrate("--apply", *command)
    assert status == 2 and "uses the launch template" in output and not old.live.items(POOLS), output
    scripts = [f"--user-data={name}={shared}/samples/kops/userdata-{name}.txt" for name in kinds]
    status, output = old.migrate("--apply", *command, "-f", str(groups), "--root-device=/dev/xvda", *scripts)
    assert status == 0 and output.count("keep their later expiry") == 1, output
    spared, kept = (old.by_name(CLAIMS)[f"{name}-a"]["spec"] for name in kinds)
    assert (spared["expireAfter"], spared["terminationGracePeriod"]) == ("Never", "48h")
    assert MONTH - 600 < int(kept["expireAfter"].removesuffix("s")) <= MONTH
    old.start_tenon()
    await_takeover(old, 2)
    made = [item for path in (CLASSES, POOLS, CLAIMS) for item in old.live.items(path)]
    assert len(made) == 6 and not any("k8s-addon" in item["metadata"].get("labels", {}) for item in made)
    check_only_a_new_image_drifts(old, "karpenter-nodes-default", next_image)
    assert living(old) == before
