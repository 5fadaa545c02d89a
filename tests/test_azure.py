"""The Azure provider, on a real control plane, against a stand-in for Resource Manager."""

import json
import os
import signal
import subprocess
import time

import pytest

from azure_rig.fake import IMAGE, TOKEN, Fake, refusal
from azure_rig.market import GPU, LARGE, OTHER, SIZES, SMALL
from azure_rig.server import Reply, Server, certificate
from azure_rig.site import CLASS, REFERENCE, Site
from cluster import wait_until
from crd_cases import AKS_SPEC, CONDITION
from live import CLAIMS, EVENTS, LEASES, NODES, conditions, eventually
from shadow_rig import Shadow

TYPE, ZONE = "node.kubernetes.io/instance-type", "topology.kubernetes.io/zone"
CAPACITY_TYPE = "karpenter.sh/capacity-type"
ON_DEMAND = {"key": CAPACITY_TYPE, "operator": "In", "values": ["on-demand"]}
UNAVAILABLE = "all requested instance types were unavailable during launch"
OWNER = "tenon.dev_launched-for"
both_modes = pytest.mark.parametrize("mode", ["aksmachineapi", "agentpool"])


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return certificate(tmp_path_factory.mktemp("azure"))


@pytest.fixture
def fake(files):
    fake = Fake(files)
    yield fake
    fake.server.close()


@pytest.fixture
def elsewhere(files):
    """Another origin, which keeps the requests that it gets."""
    heard = []
    server = Server(files, lambda request: heard.append(request) or Reply(200, {"value": [], "Items": []}))
    yield server.url, heard
    server.close()


@pytest.fixture
def site(live, fake):
    site = Site(live, fake)
    yield site
    site.close()
    assert all(TOKEN not in tenon.log.read_text() for tenon in live.started)


def condition(item, kind):
    return next((one for one in item.get("status", {}).get("conditions", []) if one["type"] == kind), {})


def want_node(site, *requirements, cpu="1", env=None, **spec):
    site.add_class(**spec)
    site.add_pool(*requirements or [ON_DEMAND])
    site.live.add_pending("web", 1, cpu)
    return site.start(**env or {})


def export(tenon, fake, **env):
    command = [tenon, "catalog", "--provider=azure", "--region=eastus", "-o", "json"]
    return subprocess.run(command, env=fake.environment() | env, capture_output=True, text=True, check=False)


def prices_in(catalog):
    return {one["name"]: sorted({offer["Price"] for offer in one["offerings"]}) for one in json.loads(catalog)}


def test_the_catalog_is_read_through_paging_and_throttling(tenon, fake):
    asked = []

    def throttle(request, serve):
        if not request.path.endswith("/skus"):
            return serve()
        asked.append(time.monotonic())
        faults = {2: refusal(429, "TooManyRequests", **{"Retry-After": 1}), 4: refusal(503, "ServiceUnavailable")}
        return faults.get(len(asked)) or serve()

    fake.intercept = throttle
    done = export(tenon, fake)
    assert prices_in(done.stdout) == {name: [round(own[-1] * 0.3, 4), own[-1]] for name, own in SIZES.items()}
    assert len(asked) == 5 and asked[2] - asked[1] >= 1
    assert len(fake.sent("POST", "token")) == 1
    assert {"authorization" in request.headers for request in fake.sent("GET", "prices")} == {False}


def test_without_prices_the_catalog_says_that_it_guesses(tenon, fake):
    fake.intercept = lambda request, serve: refusal(403, "Blocked") if "prices" in request.path else serve()
    done = export(tenon, fake)
    assert "prices are guesses: Blocked" in done.stderr
    assert prices_in(done.stdout)[SMALL] < prices_in(done.stdout)[LARGE]


def test_a_page_on_another_origin_is_not_asked_for(tenon, fake, elsewhere):
    fake.link_base, heard = elsewhere
    done = export(tenon, fake)
    assert (done.returncode, heard) == (1, []) and "ForeignLink" in done.stderr


def test_a_refused_identity_is_explained(tenon, fake, tmp_path):
    (tmp_path / "token").write_text("stale-assertion")
    done = export(tenon, fake, AZURE_FEDERATED_TOKEN_FILE=str(tmp_path / "token"))
    assert done.returncode == 1 and "AADSTS700211" in done.stderr and "stale-assertion" not in done.stderr


@both_modes
def test_a_pod_gets_a_node_that_is_as_its_class_says_and_drifts(site, fake, mode):
    want_node(site, cpu="3", env={"PROVISION_MODE": mode}, **AKS_SPEC)
    claim = site.await_claim()
    site.live.await_running(1)
    ((path, instance),) = fake.instances().items()
    own, labels = instance["properties"], claim["metadata"]["labels"]
    assert (labels[TYPE], labels[CAPACITY_TYPE], labels["karpenter.azure.com/sku-cpu"]) == (LARGE, "on-demand", "4")
    assert [labels[ZONE]] == [f"eastus-{zone}" for zone in instance.get("zones", own.get("availabilityZones", []))] or (
        labels[ZONE] == "0" and "zones" not in instance and "availabilityZones" not in own
    )
    # AKS would refuse the whole edit.
    (node,) = site.live.items(NODES)
    reserved = [key for key in node["metadata"]["labels"] if key.startswith("kubernetes.azure.com/")]
    assert reserved == ["kubernetes.azure.com/agentpool"]
    kubernetes, system = own.get("kubernetes", own), own.get("operatingSystem", own)
    assert (kubernetes["maxPods"], system["osDiskSizeGB"], system["osSKU"]) == (40, 64, "Ubuntu2404")
    assert {
        "cpuCfsQuota": True,
        "containerLogMaxSizeMB": 50,
        "imageGcHighThreshold": 80,
        "podMaxPids": 100,
    }.items() <= (kubernetes["kubeletConfig"].items())
    assert system.get("linuxProfile", own)["linuxOSConfig"] == {
        "swapFileSizeMB": 1024,
        "sysctls": {"netIpv4TcpkeepaliveIntvl": 20, "netIpv4TcpTwReuse": True},
    }
    if mode == "agentpool":
        assert own["localDNSProfile"]["vnetDNSOverrides"]["."]["cacheDurationInSeconds"] == 3600

    def await_drift(reason):
        site.await_claim(lambda claim: condition(claim, "Drifted").get("reason") == reason, f"the drift is {reason}")

    site.cluster.call("PATCH", CLASS, {"spec": {"tags": {"team/name": "b"}}})
    eventually(lambda: fake.instances()[path]["properties"]["tags"]["team_name"] == "b", "the tag is updated")
    assert "Drifted" not in conditions(site.await_claim())
    if mode == "aksmachineapi":
        fake.resources[path]["properties"]["status"]["driftAction"] = "Recreate"
        await_drift("ClusterConfigDrift")
        fake.plant("tenon/machines/newer", tags={OWNER: "node-class"})
        fake.resources["tenon/machines/newer"]["properties"]["nodeImageVersion"] = IMAGE.replace(".07.", ".21.")
        await_drift("ImageDrift")
        fake.cluster["identityProfile"]["kubeletidentity"]["clientId"] = "kubelet-2"
        await_drift("KubeletIdentityDrift")
    fake.cluster["currentKubernetesVersion"] = "1.35.0"
    await_drift("K8sVersionDrift")
    site.cluster.call("PATCH", CLASS, {"spec": {"osDiskSizeGB": 100}})
    await_drift("NodeClassDrift")
    assert fake.created == [path]


@both_modes
def test_a_restart_and_a_lost_reply_launch_nothing_twice_and_deletion_leaves_nothing(site, fake, mode):
    def lose_reply(request, serve):
        before, reply = len(fake.created), serve()
        return reply if len(fake.created) == before else None

    fake.intercept, fake.is_stalled = lose_reply, True
    site.add_kaito_claim("ws1", GPU)
    first = site.start(PROVISION_MODE=mode)
    eventually(lambda: any(reply and reply.status == 412 for _, reply in fake.exchanges), "the request is repeated")
    first.stop(signal.SIGKILL)
    (path,) = fake.created
    looks = len(fake.sent("GET", f"{path}$"))
    site.start(PROVISION_MODE=mode)
    eventually(lambda: len(fake.sent("GET", f"{path}$")) > looks + 1, "the next process follows the operation")
    fake.is_stalled = False

    claim, own = site.await_claim(), fake.instances()[path]["properties"]
    system = own.get("operatingSystem", own)
    assert (system["osDiskSizeGB"], system["osSKU"], own.get("priority", "Regular")) == (87, "AzureLinux", "Regular")
    assert claim["status"]["capacity"]["nvidia.com/gpu"] == "1"
    (node,) = site.live.items(NODES)
    assert (node["metadata"]["labels"]["kaito.sh/workspace"], node["metadata"]["labels"][TYPE]) == ("phi", GPU)

    site.cluster.call("DELETE", f"{CLAIMS}/ws1")
    eventually(lambda: not site.live.items(CLAIMS), "the claim is gone")
    assert (fake.created, fake.instances(), site.live.items(NODES)) == ([path], {}, [])


@both_modes
def test_a_claim_that_is_deleted_in_mid_launch_leaks_nothing(site, fake, mode):
    fake.is_stalled = True
    site.add_kaito_claim("ws1", GPU)
    site.start(PROVISION_MODE=mode)
    eventually(lambda: fake.created, "the launch has begun")
    site.cluster.call("DELETE", f"{CLAIMS}/ws1")
    eventually(lambda: any(reply.status == 409 for _, reply in fake.exchanges), "Azure refuses to delete")
    fake.is_stalled = False
    eventually(lambda: not site.live.items(CLAIMS), "the claim is gone")
    assert (fake.instances(), fake.deleted) == ({}, fake.created)


@both_modes
def test_a_failed_operation_falls_back_to_other_zones_and_sizes(site, fake, mode, elsewhere):
    tried = []

    def fail(size, zones):
        tried.append((size, *(zones or ["any"])))
        if size != OTHER:
            return {"code": "ZonalAllocationFailed" if zones else "AllocationFailed", "message": "no room"}

    def link_elsewhere(request, serve):
        reply = serve()
        if mode == "agentpool" and request.method == "PUT":
            reply.headers["Azure-AsyncOperation"] = f"{elsewhere[0]}/operation"
        return reply

    fake.fail, fake.intercept = fail, link_elsewhere
    want_node(site, env={"PROVISION_MODE": mode})
    assert site.await_claim()["metadata"]["labels"][TYPE] == OTHER
    assert sorted(tried[:-1]) == [(SMALL, "1"), (SMALL, "2"), (SMALL, "any")]
    assert (len(fake.instances()), len(fake.deleted), elsewhere[1]) == (1, 3, [])


def test_kaito_is_told_of_missing_quota_and_unknown_sizes_and_gets_its_node_later(site, fake):
    message = "Operation results in exceeding approved standardESv5Family Cores quota. Current Limit: 0"

    def refuse(request, serve):
        is_short = request.method == "PUT" and OTHER in json.dumps(request.body)
        return refusal(400, "OperationNotAllowed", message) if is_short else serve()

    fake.intercept, fake.quota = refuse, {SIZES[GPU][0]: 10}
    causes = {
        "ws1": (GPU, "10 CPUs left"),
        "ws2": (OTHER, "Current Limit: 0"),
        "ws3": ("Standard_NX1", "no instance type"),
    }
    for name, (size, _) in causes.items():
        site.add_kaito_claim(name, size)
    site.start()
    eventually(
        lambda: [conditions(one).get("Launched") for one in site.live.items(CLAIMS)] == ["False"] * 3, "all fail"
    )
    for claim in site.live.items(CLAIMS):
        shown = condition(claim, "Launched")["message"]
        assert UNAVAILABLE in shown and causes[claim["metadata"]["name"]][1] in shown
    assert (fake.created, len(fake.sent("PUT", "/machines/"))) == ([], 1)
    fake.quota = {}
    assert site.await_claim()["metadata"]["name"] == "ws1"


def test_an_evicted_spot_machine_is_deleted_and_replaced(site, fake):
    want_node(site, ON_DEMAND | {"values": ["spot"]})
    site.await_claim()
    (path,) = fake.created
    assert fake.resources[path]["properties"]["priority"] == "Spot"
    fake.resources[path]["properties"]["status"]["vmState"] = "Deleted"
    eventually(lambda: len(fake.created) == 2 and list(fake.instances()) == fake.created[1:], "it is replaced")


def test_a_class_that_cannot_be_served_says_why(site):
    subnet = "/subscriptions/sub/resourceGroups/rg/providers/Microsoft.Network/virtualNetworks/v/subnets/none"
    site.add_class(vnetSubnetID=subnet, localDNS=AKS_SPEC["localDNS"] | {"mode": "Required"}, tags={OWNER: "me"})
    site.start()
    eventually(lambda: conditions(site.cluster.call("GET", CLASS)).get("Ready") == "False", "the class is not ready")
    reasons = [one["reason"] for one in site.cluster.call("GET", CLASS)["status"]["conditions"]]
    assert reasons == ["SubnetNotFound", "UnsupportedField", "TagValidationFailed", "UnhealthyDependents"]
    site.cluster.call("DELETE", CLASS)
    eventually(lambda: site.cluster.request("GET", CLASS)[0] == 404, "the class is let go")


def test_a_pool_of_another_provisioner_is_never_deleted(site, fake):
    labels = {"karpenter.sh/nodepool": "kaito", "kaito.sh/workspace": "phi"}
    site.add_kaito_claim("ws1", GPU)
    tenon = site.start(PROVISION_MODE="agentpool")
    claim = site.await_claim()
    fake.plant("ws1", vmSize=GPU, nodeLabels=labels)
    key = "tenon.dev/azure-resource-id"
    foreign = claim["metadata"]["annotations"][key].replace(fake.created[0], "ws1")
    site.cluster.call("PATCH", f"{CLAIMS}/ws1", {"metadata": {"annotations": {key: foreign}}})
    site.cluster.call("DELETE", f"{CLAIMS}/ws1")
    eventually(lambda: "Tenon leaves alone" in tenon.log.read_text(), "Tenon refuses")
    assert fake.sent("DELETE") == []


def test_a_node_that_karpenter_launched_is_not_expired_or_collected_and_the_user_is_told(site, fake):
    fake.plant("aksmanagedap", mode="Machines")
    fake.plant("aksmanagedap/machines/theirs", tags={"karpenter.sh_nodepool": "general"})
    metadata = {
        "name": "theirs",
        "labels": {"karpenter.sh/nodepool": "general"},
        "finalizers": ["karpenter.sh/termination"],
    }
    spec = {"nodeClassRef": REFERENCE, "requirements": [], "expireAfter": "1s"}
    site.cluster.call(
        "POST", CLAIMS, {"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": metadata, "spec": spec}
    )
    status = {
        "providerID": "azure:///theirs",
        "conditions": [CONDITION | {"type": kind} for kind in ("Launched", "Registered")],
    }
    theirs = site.cluster.call("PATCH", f"{CLAIMS}/theirs/status", {"status": status})
    want_node(site)
    site.live.await_running(1)
    events = f"{EVENTS}?fieldSelector=reason%3DInstanceNotOwned,involvedObject.name%3Dtheirs"
    eventually(lambda: site.live.items(events), "Tenon says that it cannot manage the node")
    assert (site.cluster.call("GET", f"{CLAIMS}/theirs"), fake.sent("DELETE")) == (theirs, [])


def test_beside_auto_provisioning_only_the_claims_that_it_ignores_are_served(site, fake):
    fake.cluster["nodeProvisioningProfile"] = {"mode": "Auto"}
    refused = site.start()
    assert refused.process.wait(30) == 2 and "--kaito-only" in refused.log.read_text()

    fake.plant("aksmanagedap", mode="Machines")
    fake.plant("aksmanagedap/machines/theirs", tags={"karpenter.sh_nodepool": "general"})
    site.add_kaito_claim("theirs", GPU, REFERENCE)
    site.add_kaito_claim("ws1", GPU)
    want_node(site, env={"KAITO_ONLY": "true", "DISABLE_LEADER_ELECTION": "false"})
    ready = site.cluster.call("PATCH", f"{CLASS}/status", {"status": {"conditions": [CONDITION]}})
    assert site.await_claim()["metadata"]["name"] == "ws1"
    audits = len(fake.sent("GET", "/machines$"))
    eventually(lambda: len(fake.sent("GET", "/machines$")) > audits + 1, "the machines have been audited")

    assert [lease["metadata"]["name"] for lease in site.live.items(LEASES)] == ["tenon-kaito"]
    theirs = site.cluster.call("GET", f"{CLAIMS}/theirs")
    assert "finalizers" not in theirs["metadata"] and "status" not in theirs
    assert "finalizers" not in ready["metadata"] and site.cluster.call("GET", CLASS) == ready
    assert len(site.live.items(CLAIMS)) == 2
    assert [request for request, _ in fake.exchanges if "aksmanagedap" in request.path] == []
    (path,) = fake.created
    assert not [tag for tag in fake.instances()[path]["properties"]["tags"] if tag.startswith("karpenter")]


@pytest.mark.skipif(not os.environ.get("TENON_SLOW"), reason="takes nine minutes: set TENON_SLOW=1")
def test_only_what_tenon_leaked_is_collected(site, fake):
    for name, tags in {"leaked": {OWNER: "node-class"}, "ws1": {}, "ap": {"karpenter.sh_nodepool": "general"}}.items():
        fake.plant(name, vmSize=SMALL, tags=tags)
    site.start(PROVISION_MODE="agentpool", AZURE_POLL_INTERVAL="1s")
    assert wait_until(lambda: "leaked" not in fake.instances(), 660, interval=2)
    assert fake.deleted == ["leaked"]


def test_a_shadow_weighs_anothers_machines_with_requests_that_only_read(site, fake):
    acting = want_node(site)
    claim = site.await_claim()
    site.live.await_running(1)
    site.live.await_settled()
    acting.stop(signal.SIGKILL)
    # As under AKS's own auto-provisioning, with a class that an acting Tenon would finalize and tag the machine for.
    fake.cluster["nodeProvisioningProfile"] = {"mode": "Auto"}
    marks = {key: None for key in claim["metadata"]["annotations"] if key.startswith("tenon.dev/")}
    site.cluster.call("PATCH", f"{CLAIMS}/{claim['metadata']['name']}", {"metadata": {"annotations": marks}})
    site.cluster.call("PATCH", CLASS, {"metadata": {"finalizers": None}, "spec": {"tags": {"team": "a"}}})
    fake.exchanges.clear()

    shadow = Shadow(site.live, site.start, "azure")
    eventually(lambda: shadow.said("compared cost", "actual-nodes", "unpriced-nodes") == [["1", "0"]], "it is priced")
    site.live.add_pending("more", 1, "1500m")
    eventually(lambda: shadow.said("would buy", "nodes") == [["1"]], "the pod is planned for")
    eventually(lambda: len(fake.sent("GET", "/usages")) > 1, "it is past the time for an audit")
    shadow.stop_and_check_that_it_only_read()
    others = {(request.method, request.path) for request, _ in fake.exchanges if request.method != "GET"}
    assert others == {("POST", "/tenant/oauth2/v2.0/token")}
