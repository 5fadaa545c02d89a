"""`tenon run --provider simulated` on a real control plane."""

import signal
import threading

import pytest

from live import (
    CLAIMS,
    DAEMON_SETS,
    EVENTS,
    LEASES,
    NODES,
    PATIENCE,
    PODS,
    POOLS,
    RESERVED,
    conditions,
    control_plane,
    eventually,
    pod_spec,
    reservations,
    taint_keys,
    workload,
)

HASH = "karpenter.sh/nodepool-hash"
TYPE = "node.kubernetes.io/instance-type"


def add_tight_workload(live):
    """Nine pods that fill three large nodes exactly, and only if each node gets one of each size."""
    for name, cpu in [("big", "2"), ("medium", "1200m"), ("little", "700m")]:
        live.add_pending(name, 3, cpu)


def node_types(live):
    return sorted(node["metadata"]["labels"][TYPE] for node in live.items(NODES))


def await_reserved(live, nodes, pods):
    eventually(
        lambda: (
            [RESERVED in taint_keys(node) for node in live.items(NODES)] == [True] * nodes
            and sum(bool(reservations(pod)) for pod in live.items(PODS)) == pods
        ),
        "the nodes are reserved for their pods",
    )


def check_first_node(live):
    taint = {"key": "team", "value": "shop", "effect": "NoSchedule"}
    live.add_pool(metadata={"labels": {"team": "shop"}, "annotations": {"note": "kept"}}, taints=[taint])
    live.add_pending("web", 3, "1", tolerations=[taint])
    tenon = live.start()
    live.await_running(3)
    live.await_settled()
    eventually(lambda: live.items(POOLS)[0]["status"].get("nodes") == 1, "the pool counts its node")

    [pool], [claim], [node] = live.items(POOLS), live.items(CLAIMS), live.items(NODES)
    labels = {
        TYPE: "demo.large",
        "team": "shop",
        "karpenter.sh/nodepool": "general",
        "karpenter.sh/capacity-type": "on-demand",
        "karpenter.kwok.sh/kwoknodeclass": "default",
        "topology.kubernetes.io/zone": "zone-a",
    }
    annotations = {"note": "kept", HASH: pool["metadata"]["annotations"][HASH], f"{HASH}-version": "v3"}
    for item, owner in [(claim, pool), (node, claim)]:
        assert item["metadata"]["labels"].items() >= labels.items()
        assert item["metadata"]["annotations"].items() >= annotations.items()
        assert item["metadata"]["finalizers"] == ["karpenter.sh/termination"]
        assert [reference["uid"] for reference in item["metadata"]["ownerReferences"]] == [owner["metadata"]["uid"]]
        assert item["spec"]["taints"] == [taint]
        assert item["status"]["allocatable"]["cpu"] == "3900m"
    assert all(node["metadata"]["labels"][f"karpenter.sh/{step}"] == "true" for step in ("registered", "initialized"))
    assert all(conditions(claim)[step] == "True" for step in ("Launched", "Registered", "Initialized"))
    assert claim["status"]["nodeName"] == node["metadata"]["name"]
    assert claim["status"]["providerID"] == node["spec"]["providerID"]
    assert conditions(pool)["Ready"] == "True"
    assert pool["status"]["resources"].items() >= {"cpu": "4", "memory": "16Gi", "nodes": "1"}.items()

    [created] = tenon.logged("created nodeclaim")
    assert (created["level"], created["NodeClaim"]) == ("INFO", {"name": claim["metadata"]["name"]})
    assert [line for line in tenon.lines() if line["level"] in ("WARN", "ERROR")] == []
    assert tenon.get("/healthz") == tenon.get("/readyz") == (200, "ok")
    assert "\nkarpenter_cluster_state_synced 1\n" in tenon.get("/metrics")[1]
    assert tenon.stop() == 0


def test_pending_pods_get_a_node_that_looks_like_karpenters(live):
    check_first_node(live)


def test_reserving_makes_the_scheduler_follow_a_tight_plan(live):
    live.add_pool()
    add_tight_workload(live)
    before = [pod["spec"]["tolerations"] for pod in live.items(PODS)]
    live.start()
    live.await_running(9)
    live.await_settled()
    assert node_types(live) == ["demo.large"] * 3
    assert [pod["spec"]["tolerations"][:-1] for pod in live.items(PODS)] == before


def test_placement_off_writes_nothing_to_pods(live):
    live.add_pool()
    add_tight_workload(live)
    live.start("--placement=off")
    live.await_running(9)
    assert not any(reservations(pod) for pod in live.items(PODS))


def test_nodes_that_boot_slowly_are_bought_once(live):
    live.add_pool(delay="2s")
    add_tight_workload(live)
    live.kubelets.working.clear()
    live.start()
    await_reserved(live, nodes=3, pods=9)
    assert all(conditions(claim).get("Initialized") != "True" for claim in live.items(CLAIMS))
    live.kubelets.working.set()
    live.await_running(9)
    live.await_settled()
    assert len(live.items(CLAIMS)) == live.kubelets.nodes_launched == 3


def test_daemon_set_that_tolerates_nothing_gets_its_room_on_every_node(live):
    live.add_pool()
    live.cluster.call("POST", DAEMON_SETS, workload("agent", pod_spec("900m")))
    live.add_pending("web", 6, "1")
    live.start()
    live.await_running(6 + 2)
    assert node_types(live) == ["demo.large"] * 2


def test_refused_pod_patch_falls_back_and_says_so_once(live):
    everything = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch", "create", "delete"]}
    patch = {"apiGroups": ["*"], "resources": ["nodes", "nodeclaims", "nodepools", "*/status"], "verbs": ["patch"]}
    kubeconfig = live.permit("no-pod-patch", [everything, patch])
    live.add_pool()
    add_tight_workload(live)
    tenon = live.start(f"--kubeconfig={kubeconfig}")
    live.await_running(9)
    live.await_settled()
    assert not any(reservations(pod) for pod in live.items(PODS))
    [complaint] = [line for line in tenon.lines() if line["level"] in ("WARN", "ERROR")]
    assert "placement" in str(complaint)


def test_sigterm_lifts_reservations_and_keeps_the_fields_of_others(live):
    theirs = {"key": "theirs", "effect": "NoSchedule", "timeAdded": "2026-01-02T03:04:05Z"}
    live.add_pool()
    live.add_pending("web", 1, "1")
    live.kubelets.working.clear()
    tenon = live.start()
    eventually(lambda: any(RESERVED in taint_keys(node) for node in live.items(NODES)), "the node is reserved")
    [node] = live.items(NODES)
    patch = [
        {"op": "add", "path": "/spec/taints/-", "value": theirs},
        {"op": "add", "path": "/metadata/annotations/note", "value": "theirs"},
    ]
    path = f"{NODES}/{node['metadata']['name']}"
    assert live.cluster.request("PATCH", path, patch, "application/json-patch+json")[0] == 200
    assert tenon.stop() == 0
    [node] = live.items(NODES)
    assert node["spec"]["taints"] == [theirs]
    assert node["metadata"]["annotations"]["note"] == "theirs"


KILL_POINTS = {
    "claim created": (CLAIMS, lambda claim: True),
    "claim launched": (CLAIMS, lambda claim: conditions(claim).get("Launched") == "True"),
    "node created": (NODES, lambda node: True),
    "node registered": (NODES, lambda node: "karpenter.sh/registered" in node["metadata"].get("labels", {})),
    "pod tolerated": (PODS, reservations),
}


@pytest.mark.parametrize("point", KILL_POINTS)
def test_kill_during_a_scale_up_launches_nothing_twice(live, point):
    path, reached = KILL_POINTS[point]
    live.add_pool()
    live.add_pending("web", 9, "1200m")
    seen = threading.Event()
    live.cluster.watch(path, lambda event, item: event != "DELETED" and reached(item) and seen.set())
    # Slow writes keep the steps apart, so that the kill falls between them.
    first = live.start("--kube-client-qps=25", "--kube-client-burst=1")
    assert seen.wait(PATIENCE)
    first.stop(signal.SIGKILL)
    live.start()
    live.await_running(9)
    live.await_settled()
    assert node_types(live) == ["demo.large"] * 3
    assert len(live.items(CLAIMS)) == live.kubelets.nodes_launched == 3


def test_deleting_a_claim_or_a_node_removes_both_and_the_pods_run_again(live):
    live.add_pool()
    live.add_pending("web", 2, "3")
    live.start()
    live.await_running(2)
    live.await_settled()
    first, second = live.items(CLAIMS)
    live.cluster.call("DELETE", f"{CLAIMS}/{first['metadata']['name']}")
    live.cluster.call("DELETE", f"{NODES}/{second['status']['nodeName']}")
    old = {name for claim in (first, second) for name in (claim["metadata"]["name"], claim["status"]["nodeName"])}
    eventually(
        lambda: not old & {item["metadata"]["name"] for item in live.items(CLAIMS) + live.items(NODES)},
        "both claims and both nodes are gone",
    )
    live.await_running(2)
    assert not old & {pod["spec"]["nodeName"] for pod in live.items(PODS)}


def test_unschedulable_pod_gets_an_event_with_the_reason(live):
    live.add_pool()
    live.add_pending("huge", 1, "64")
    tenon = live.start()
    query = f"{EVENTS}?fieldSelector=source%3Dkarpenter,reason%3DFailedScheduling"
    eventually(lambda: live.items(query), "Tenon explains the pod")
    [event], [pod] = live.items(query), live.items(PODS)
    assert (event["type"], event["involvedObject"]["uid"]) == ("Warning", pod["metadata"]["uid"])
    assert "64" in event["message"]
    assert [line["error"] for line in tenon.logged("could not schedule pod")] == [event["message"]]
    assert live.items(CLAIMS) == []


def test_unreadable_pool_gets_an_event_and_its_last_readable_version_serves(live):
    live.add_pool()
    live.start()
    eventually(lambda: conditions(live.items(POOLS)[0]).get("Ready") == "True", "the pool is Ready")
    live.cluster.call("PATCH", f"{POOLS}/general", {"spec": {"template": {"spec": {"expireAfter": "9999999h"}}}})
    query = f"{EVENTS}?fieldSelector=reason%3DUnreadable"
    eventually(lambda: live.items(query), "Tenon complains")
    assert "9999999h" in live.items(query)[0]["message"]
    live.add_pending("web", 1, "1")
    live.await_running(1)


def test_fake_kubelet_serves_simulated_nodes_and_no_others(live):
    live.kubelets.working.clear()
    live.cluster.call("POST", NODES, {"metadata": {"name": "real"}, "spec": {"providerID": "metal://real"}})
    stranger = {"metadata": {"name": "stranger"}, "spec": pod_spec("1", nodeName="real")}
    live.cluster.call("POST", PODS, stranger)
    live.add_pool()
    live.add_pending("web", 2, "1")
    live.start("--fake-kubelet")
    eventually(lambda: [conditions(pod).get("Ready") for pod in live.pods("web")] == ["True"] * 2, "the pods are Ready")
    live.await_settled()
    live.cluster.kubectl("scale", "deployment/web", "--replicas=0")
    eventually(lambda: not live.pods("web"), "the deleted pods are gone")
    assert conditions(live.cluster.call("GET", f"{NODES}/real")) == {}
    assert live.cluster.call("GET", f"{PODS}/stranger")["status"]["phase"] == "Pending"


def test_standby_waits_for_karpenters_lease_and_stops_when_it_loses_it(live):
    lease = f"{LEASES}/karpenter-leader-election"
    held = {"holderIdentity": "karpenter-0", "leaseDurationSeconds": 3600}
    live.cluster.call("POST", LEASES, {"metadata": {"name": "karpenter-leader-election"}, "spec": held})
    live.add_pool()
    tenon = live.start(DISABLE_LEADER_ELECTION="false")
    tenon.await_ready()
    live.add_pending("web", 1, "1")
    assert "\ntenon_leader 0\n" in tenon.get("/metrics")[1]
    assert live.items(CLAIMS) == []

    live.cluster.call("PATCH", lease, {"spec": {"leaseDurationSeconds": 1}})
    live.await_running(1)
    assert live.cluster.call("GET", lease)["spec"]["leaseTransitions"] == 1

    live.cluster.call("PATCH", lease, {"spec": held})
    assert tenon.process.wait(PATIENCE) == 1
    assert "lost the leader election" in tenon.log.read_text()


def test_leader_frees_the_lease_on_shutdown(live):
    tenon = live.start(DISABLE_LEADER_ELECTION="false")
    eventually(lambda: tenon.logged("became leader"), "Tenon leads")
    assert live.items(LEASES)[0]["spec"]["holderIdentity"]
    assert tenon.stop() == 0
    assert live.items(LEASES)[0]["spec"]["holderIdentity"] == ""


def test_flags_are_read_as_karpenter_reads_them(live):
    flags = ["-log-level", "info", "--enable-profiling=true", "--disable-leader-election"]
    env = {"LOG_LEVEL": "error", "DISABLE_LEADER_ELECTION": "false", "MEMORY_LIMIT": "", "FEATURE_GATES": "Novel=true"}
    tenon = live.start(*flags, **env)
    tenon.await_ready()
    assert [line["setting"] for line in tenon.logged("no effect")] == ["--enable-profiling", "feature gate Novel"]
    assert live.items(LEASES) == []


def test_missing_permission_is_named(live):
    tenon = live.start(f"--kubeconfig={live.permit('nobody', [])}")
    assert tenon.process.wait(PATIENCE) == 1
    assert "not permitted to read" in tenon.log.read_text()


def test_works_with_upstreams_crds(tenon, shared, tmp_path):
    with control_plane(tmp_path, tenon, shared / "data/crds/karpenter-v1.14") as live:
        check_first_node(live)


def test_carries_on_after_the_api_server_restarts(tenon, tmp_path):
    with control_plane(tmp_path, tenon) as live:
        live.add_pool()
        running = live.start("--fake-kubelet")
        running.await_ready()
        live.cluster.restart_api_server()
        live.add_pending("web", 3, "1")
        live.await_running(3)
        assert running.logged("watch failed")
        assert len(live.items(CLAIMS)) == 1
