"""Drains and consolidation on a real control plane, with the real Eviction API."""

import signal

from live import CLAIMS, DEPLOYMENTS, EVENTS, NODES, POOLS, HeldKubelets, eventually, taint_keys

BUDGETS = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"
DISRUPTED = "karpenter.sh/disrupted"
TYPE = "node.kubernetes.io/instance-type"


def uids(items):
    return {item["metadata"]["uid"] for item in items}


def leaving(items):
    return [item for item in items if "deletionTimestamp" in item["metadata"]]


def start_with_one_large_node(live):
    live.add_pool()
    live.add_pending("web", 3, "1")
    tenon = live.start()
    live.await_running(3)
    live.await_settled()
    return tenon


def start_consolidating(live):
    """Leaves Tenon waiting for a small node, which will boot once the kubelets work again, to replace a large one."""
    tenon = start_with_one_large_node(live)
    live.cluster.call("PATCH", f"{DEPLOYMENTS}/web", {"spec": {"replicas": 1}})
    live.await_running(1)
    live.kubelets.working.clear()
    live.cluster.call("PATCH", f"{POOLS}/general", {"spec": {"disruption": {"consolidateAfter": "0s"}}})
    eventually(
        lambda: sorted(DISRUPTED in taint_keys(node) for node in live.items(NODES)) == [False, True],
        "the large node is tainted and its replacement is booting",
    )
    return tenon


def check_nothing_was_drained(live):
    assert not leaving(live.items(CLAIMS) + live.items(NODES) + live.pods("web"))


def check_consolidation_ends(live):
    def is_done():
        nodes = [(node["metadata"]["labels"][TYPE], taint_keys(node)) for node in live.items(NODES)]
        return nodes == [("demo.small", set())] and len(live.items(CLAIMS)) == 1

    eventually(is_done, "only an untainted small node is left")
    live.await_running(1)


def test_a_pod_disruption_budget_holds_a_drain_until_it_is_relaxed(live):
    start_with_one_large_node(live)
    spec = {"selector": {"matchLabels": {"app": "web"}}, "maxUnavailable": 0}
    live.cluster.call("POST", BUDGETS, {"metadata": {"name": "web"}, "spec": spec})
    eventually(lambda: live.items(BUDGETS)[0]["status"]["currentHealthy"] == 3, "the budget counts its pods")
    [claim], [node], pods = live.items(CLAIMS), live.items(NODES), live.pods("web")

    live.cluster.call("DELETE", f"{CLAIMS}/{claim['metadata']['name']}")
    eventually(
        lambda: any(
            e["reason"] == "FailedDraining" and "disruption budget" in e["message"] for e in live.items(EVENTS)
        ),
        "an event says what holds the drain",
    )
    assert uids(live.pods("web")) == uids(pods)
    assert not leaving(live.pods("web"))
    assert DISRUPTED in taint_keys(live.cluster.call("GET", f"{NODES}/{node['metadata']['name']}"))

    live.cluster.call("PATCH", f"{BUDGETS}/web", {"spec": {"maxUnavailable": 1}})
    eventually(lambda: not uids([claim, node]) & uids(live.items(CLAIMS) + live.items(NODES)), "the node is gone")
    live.await_running(3)
    assert not uids(live.pods("web")) & uids(pods)
    live.cluster.call("DELETE", f"{BUDGETS}/web")


def test_a_kill_in_mid_consolidation_drains_nothing_early_and_leaves_nothing_behind(live):
    killed = start_consolidating(live)
    eventually(lambda: len(killed.logged("launched nodeclaim")) == 2, "the replacement's launch is recorded")
    claims = uids(live.items(CLAIMS))
    killed.stop(signal.SIGKILL)
    restarted = live.start()
    restarted.await_ready()
    check_nothing_was_drained(live)
    live.kubelets.working.set()
    check_consolidation_ends(live)
    assert uids(live.items(CLAIMS)) < claims
    assert len(restarted.logged("disrupting node")) == 1
    assert not restarted.logged("created nodeclaim") + restarted.logged("launched nodeclaim")


def test_consolidation_outlasts_an_api_server_restart(live):
    tenon = start_consolidating(live)
    claims = uids(live.items(CLAIMS))
    live.cluster.restart_api_server()
    check_nothing_was_drained(live)
    live.kubelets = HeldKubelets(live.cluster)  # the restart ended their watches
    check_consolidation_ends(live)
    assert uids(live.items(CLAIMS)) < claims
    assert tenon.process.poll() is None
