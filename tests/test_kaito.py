"""Kaito's claims and pools, in each API that its releases use, on a real control plane."""

import json

import pytest
import yaml

from aws_rig.fixtures import SPEC, template_of
from aws_rig.site import TYPE, one_of
from live import CLAIMS, NODES, POOLS, conditions, control_plane, eventually, instance_type, taint_keys

BETA_CLAIMS = "/apis/karpenter.sh/v1beta1/nodeclaims"
MACHINES = "/apis/karpenter.sh/v1alpha5/machines"
PATHS = {"NodePool": "nodepools", "NodeClaim": "nodeclaims", "Machine": "machines"}
UNAVAILABLE = "all requested instance types were unavailable during launch"
GPU, GPU_COUNT, SKU = "nvidia.com/gpu", "karpenter.k8s.aws/instance-gpu-count", "karpenter.azure.com/sku-name"
GPU_TYPES = ["g5.2xlarge", "Standard_NC24ads_A100_v4", "Standard_NC6s_v3"]
TAINT = {"key": "sku", "value": "gpu", "effect": "NoSchedule"}
KAITO_CLASS = {"group": "kaito.sh", "kind": "KaitoNodeClass", "name": "default"}
EC2_CLASS = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}


def add_gpu_types(live):
    types = [instance_type(name, 8, 1.5) for name in GPU_TYPES]
    for entry in types:
        entry["resources"][GPU] = "1"
    live.catalog.write_text(json.dumps([*types, instance_type("cpu.only", 8, 0.4)]))


@pytest.fixture(scope="module")
def live_module(tmp_path_factory, tenon):
    with control_plane(tmp_path_factory.mktemp("cluster"), tenon, legacy=True) as running:
        add_gpu_types(running)
        yield running


def request(name, size, *requirements, version="v1", kind="NodeClaim", disk="storage", **spec):
    labels = {"kaito.sh/workspace": name, "kaito.sh/workspacenamespace": "default", "apps": "chat"}
    owner = {"karpenter.sh/provisioner-name": "default"} if kind == "Machine" else {"karpenter.sh/nodepool": "kaito"}
    required = [one_of(TYPE, size), *(one_of(key, value) for key, value in owner.items()), *requirements]
    return {
        "apiVersion": f"karpenter.sh/{version}",
        "kind": kind,
        "metadata": {"name": name, "labels": labels | owner, "annotations": {"karpenter.sh/do-not-disrupt": "true"}},
        "spec": {"requirements": required, "taints": [TAINT], "resources": {"requests": {disk: "150Gi"}}, **spec},
    }


def machine(name, size):
    gpu = one_of("kaito.sh/machine-type", "gpu")
    return request(name, size, gpu, version="v1alpha5", kind="Machine", machineTemplateRef={"name": name})


def beta_claim(name, size):
    reference = {"kind": "EC2NodeClass", "name": "default"}
    return request(name, size, version="v1beta1", disk="ephemeral-storage", nodeClassRef=reference)


def each_kind(size):
    return [
        request("own-class", size, nodeClassRef=EC2_CLASS),
        request("kaito-class", size, one_of(SKU, size), nodeClassRef=KAITO_CLASS),
        request("empty-group", size, disk="ephemeral-storage", nodeClassRef=EC2_CLASS | {"group": ""}),
        beta_claim("beta", size),
        machine("machine", size),
    ]


def create(live, item):
    """Returns its path."""
    collection = f"/apis/{item['apiVersion']}/{PATHS[item['kind']]}"
    live.cluster.call("POST", collection + "?fieldValidation=Strict", item)
    return f"{collection}/{item['metadata']['name']}"


def await_condition(live, path, kind, status):
    eventually(lambda: conditions(live.cluster.call("GET", path)).get(kind) == status, f"{path} has {kind}={status}")
    return live.cluster.call("GET", path)


def await_node(live, path):
    claim = await_condition(live, path, "Ready", "True")
    return live.cluster.call("GET", f"{NODES}/{claim['status']['nodeName']}")


def await_launch_failure(live, path):
    kind = "MachineLaunched" if path.startswith(MACHINES) else "Launched"
    found = await_condition(live, path, kind, "False")["status"]["conditions"]
    return next(one["message"] for one in found if one["type"] == kind)


def delete_all(live, paths):
    for path in paths:
        live.cluster.call("DELETE", path)
    eventually(lambda: {live.cluster.request("GET", path)[0] for path in paths} == {404}, "the claims are gone")
    assert live.items(NODES) == []


def test_each_kind_of_claim_gets_a_gpu_node_that_outlives_a_restart_and_is_cleaned_up(live):
    size = GPU_TYPES[0]
    has_gpus = {"key": GPU_COUNT, "operator": "Gt", "values": ["0"]}
    classless = request("classless", size, has_gpus, one_of(SKU, size), nodeClassRef={"group": "", "name": "default"})
    items = [*each_kind(size), classless]
    tenon = live.start()
    paths = [create(live, item) for item in items]
    nodes = {}
    for item, path in zip(items, paths, strict=True):
        node = nodes[item["metadata"]["name"]] = await_node(live, path)
        assert node["metadata"]["labels"].items() >= (item["metadata"]["labels"] | {TYPE: size}).items()
        assert TAINT in node["spec"]["taints"] and "karpenter.sh/unregistered" not in taint_keys(node)
        assert [node["status"]["capacity"][name] for name in (GPU, "ephemeral-storage")] == ["1", "150Gi"]
    assert nodes["classless"]["metadata"]["labels"].items() >= {GPU_COUNT: "1", SKU: size}.items()
    # With any other owner, Kubernetes would collect the Node.
    [owner] = nodes["machine"]["metadata"]["ownerReferences"]
    assert (owner["apiVersion"], owner["kind"]) == ("karpenter.sh/v1alpha5", "Machine")
    stages = {f"Machine{stage}": "True" for stage in ("Launched", "Registered", "Initialized")}
    assert conditions(live.items(MACHINES)[0]).items() >= stages.items()
    tenon.stop()
    live.start().await_ready()
    assert live.kubelets.nodes_launched == len(items)
    delete_all(live, paths)


def test_each_sample_becomes_ready_and_is_cleaned_up(live, shared):
    samples = [yaml.safe_load(path.read_text()) for path in sorted(shared.glob("samples/kaito/node*.yaml"))]
    live.start()
    paths = [create(live, sample) for sample in samples]
    pools = [path for path in paths if path.startswith(POOLS)]
    eventually(lambda: len(live.items(CLAIMS) + live.items(MACHINES)) == len(samples) > 0, "each pool has its claim")
    claims = [f"{path}/{one['metadata']['name']}" for path in (CLAIMS, MACHINES) for one in live.items(path)]
    assert {await_node(live, path)["status"]["capacity"][GPU] for path in claims} == {"1"}
    for path in pools:
        live.cluster.call("DELETE", path)
    delete_all(live, claims)


def test_a_claim_that_cannot_launch_says_why_in_the_words_that_kaito_knows(live):
    live.start()
    has_gpus = {"key": GPU_COUNT, "operator": "Gt", "values": ["0"]}
    unknown = create(live, request("unknown", "g9.huge", nodeClassRef=KAITO_CLASS))
    without_gpus = create(live, request("without-gpus", "cpu.only", has_gpus, nodeClassRef=EC2_CLASS))
    old = create(live, machine("old", "g9.huge"))
    assert await_launch_failure(live, unknown) == f"{UNAVAILABLE}: the provider has no instance type g9.huge"
    assert await_launch_failure(live, without_gpus).startswith(UNAVAILABLE)
    assert await_launch_failure(live, old) == UNAVAILABLE
    assert conditions(live.cluster.call("GET", old))["MachineInitialized"] == "False"
    delete_all(live, [unknown, without_gpus, old])


def test_what_belongs_to_another_provisioner_is_left_alone(live):
    others = [machine("old-machine", GPU_TYPES[0]), beta_claim("old-claim", GPU_TYPES[0])]
    for item in others:
        del item["metadata"]["labels"]["kaito.sh/workspace"]
    taken = request("taken", GPU_TYPES[0], nodeClassRef=KAITO_CLASS)
    taken["metadata"]["finalizers"] = ["karpenter.sh/termination"]
    paths = [create(live, item) for item in [*others, taken]]
    before = [live.cluster.call("GET", path) for path in paths]
    tenon = live.start()
    own = create(live, machine("own", GPU_TYPES[0]))
    await_node(live, own)
    assert ([live.cluster.call("GET", path) for path in paths], len(live.items(NODES))) == (before, 1)
    assert [line["NodeClaim"]["name"] for line in tenon.logged("another provisioner has taken it")] == ["taken"]
    delete_all(live, [own, paths[0]])


def test_aws_sizes_the_disk_for_each_kind_and_reports_what_is_missing(live, site, fake):
    fake.refusal = lambda override, target: "VcpuLimitExceeded" if override["InstanceType"] == "m5a.large" else None
    site.start()
    paths = [create(live, item) for item in each_kind("m5.large")]
    waiting = await_condition(live, paths[0], "Launched", "Unknown")
    assert "NodeClassNotFound" in {one["reason"] for one in waiting["status"]["conditions"]}
    site.add_class(SPEC)
    for node in [await_node(live, path) for path in paths]:
        assert node["metadata"]["labels"]["apps"] == "chat" and TAINT in node["spec"]["taints"]
    template = template_of(site)["LaunchTemplateData"]
    assert [mapping["Ebs"]["VolumeSize"] for mapping in template["BlockDeviceMappings"]] == [150]

    short = create(live, request("short", "m5a.large", nodeClassRef=EC2_CLASS))
    assert await_launch_failure(live, short).startswith(f"{UNAVAILABLE}: VcpuLimitExceeded")
    site.booting = False
    booting = create(live, machine("booting", "m5.large"))
    await_condition(live, booting, "MachineLaunched", "True")
    assert len(fake.running()) == len(paths) + 1
    delete_all(live, [*paths, short, booting])
    assert fake.running() == []


def found_apis(tenon):
    return [line["apis"] for line in tenon.logged("found these APIs")]


def test_apis_that_are_installed_later_are_found_and_served(tmp_path, tenon):
    with control_plane(tmp_path, tenon) as live:
        add_gpu_types(live)
        running = live.start()
        running.await_ready()
        assert found_apis(running) == ["karpenter.sh/v1 NodeClaim"]
        live.cluster.kubectl("apply", "-f", "-", stdin=live.command("crds", "--legacy"))
        eventually(lambda: {live.cluster.request("GET", path)[0] for path in (MACHINES, BETA_CLAIMS)} == {200}, "CRDs")
        for item in (machine("machine", GPU_TYPES[0]), beta_claim("beta", GPU_TYPES[0])):
            await_node(live, create(live, item))
        everything = (
            "karpenter.sh/v1 NodeClaim, karpenter.sh/v1beta1 NodeClaim, karpenter.sh/v1alpha5 Machine, "
            "kaito.sh/v1alpha1 KaitoNodeClass"
        )
        eventually(lambda: found_apis(running)[-1] == everything, "every API is logged")


def test_the_crds_of_older_releases_are_served_as_they_are(tmp_path, tenon, shared):
    """They lack v1 and drop some of the status, which must not be written again and again."""
    crds = tmp_path / "crds"
    crds.mkdir()
    for name in ("machines", "nodeclaims_v1beta1"):
        (crds / f"{name}.yaml").write_text((shared / f"data/crds/legacy/karpenter.sh_{name}.yaml").read_text())
    for name in ("karpenter.sh_nodepools.yaml", "karpenter.kwok.sh_kwoknodeclasses.yaml"):
        (crds / name).write_text((shared / "data/crds/karpenter-v1.14" / name).read_text())
    with control_plane(tmp_path, tenon, crds) as live:
        add_gpu_types(live)
        running = live.start()
        paths = [create(live, item) for item in (machine("machine", GPU_TYPES[0]), beta_claim("beta", GPU_TYPES[0]))]
        for path in paths:
            await_node(live, path)
        assert running.logged("the NodeClaim CRD has no v1")
        delete_all(live, paths)
        counts = [line for line in running.get("/metrics")[1].splitlines() if "writes_total{" in line]
        assert 0 < sum(float(line.split()[-1]) for line in counts) < 60
