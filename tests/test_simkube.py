"""The nodes that SimKube needs, and `tenon run --scenario`, on a real control plane.

KWOK_COMMAND names a KWOK controller and its stages, to play the kubelets in place of the stand-ins.
"""

import json
import os
import shlex
from pathlib import Path

import pytest
import yaml

from live import CLAIMS, CLASSES, NODES, POOLS, eventually, taint_keys

EXAMPLE = Path(__file__).resolve().parent.parent / "examples/simkube"
TYPE = "node.kubernetes.io/instance-type"
# What SimKube adds to every pod.
VIRTUAL = {
    "nodeSelector": {"type": "virtual"},
    "tolerations": [{"key": "kwok-provider", "operator": "Exists", "effect": "NoSchedule"}],
}


@pytest.fixture
def simkube(live):
    pool, node_class = yaml.safe_load_all((EXAMPLE / "nodepool.yaml").read_text())
    live.cluster.call("POST", CLASSES, node_class)
    live.cluster.call("POST", POOLS, pool)
    command = shlex.split(os.environ.get("KWOK_COMMAND", ""))
    if not command:
        yield live
        return
    live.kubelets.working.clear()
    selector = "--manage-nodes-with-annotation-selector=kwok.x-k8s.io/node=fake"
    kwok = live.cluster.spawn("kwok", [*command, selector, f"--kubeconfig={live.cluster.kubeconfig}"])
    yield live
    kwok.terminate()
    kwok.wait()


def start_with(live, *events):
    path = live.cluster.dir / "scenario.json"
    path.write_text(json.dumps({"apiVersion": "tenon.dev/v1alpha1", "kind": "Scenario", "spec": {"events": events}}))
    return live.start(f"--scenario={path}")


def node_types(live):
    return [node["metadata"]["labels"][TYPE] for node in live.items(NODES)]


def test_virtual_pods_get_virtual_nodes_which_go_with_their_claims_when_deleted(simkube):
    simkube.add_pending("web", 3, "1", **VIRTUAL)
    simkube.start()
    simkube.await_running(3)
    simkube.await_settled()
    [node] = simkube.items(NODES)
    assert node["metadata"]["labels"]["type"] == "virtual"
    assert node["metadata"]["annotations"]["kwok.x-k8s.io/node"] == "fake"
    assert taint_keys(node) == {"kwok-provider"}
    assert (node["status"]["capacity"]["cpu"], node["status"]["allocatable"]["cpu"]) == ("4", "3900m")

    simkube.cluster.call("DELETE", "/apis/apps/v1/namespaces/default/deployments/web")
    eventually(lambda: not simkube.pods("web"), "the pods have gone")
    simkube.cluster.call("DELETE", f"{NODES}?labelSelector=type%3Dvirtual")
    eventually(lambda: not simkube.items(NODES) and not simkube.items(CLAIMS), "the nodes and their claims have gone")


@pytest.mark.parametrize("event", [{"unavailable": {}}, {"price": {"factor": 3}}])
def test_a_type_that_is_sold_out_or_dear_is_passed_over(simkube, event):
    [(name, fields)] = event.items()
    simkube.add_pending("web", 1, "1", **VIRTUAL)
    start_with(simkube, {"at": "0s", name: {"instanceTypes": ["*.small"], **fields}})
    simkube.await_running(1)
    assert node_types(simkube) == ["demo.large"]


@pytest.mark.parametrize("loss", ["interrupt", "failNodes"])
def test_a_machine_that_is_taken_away_is_replaced(simkube, loss):
    simkube.add_pending("web", 1, "1", **VIRTUAL)
    first = start_with(simkube, {"at": "1h", loss: {}})
    simkube.await_running(1)
    [old] = simkube.items(NODES)
    first.stop()

    # The clock starts anew with each process, so the machine is certain to be there.
    tenon = start_with(simkube, {"at": "0s", loss: {}}, {"at": "1m", "scale": {"name": "web", "replicas": 2}})

    def moved():
        nodes = [node["metadata"]["name"] for node in simkube.items(NODES)]
        pods = [(pod["spec"].get("nodeName"), pod["status"]["phase"]) for pod in simkube.pods("web")]
        return len(nodes) == 1 and nodes != [old["metadata"]["name"]] and pods == [(nodes[0], "Running")]

    eventually(moved, "the pod runs on a new node, and the old one has gone")
    assert [line["skipped"] for line in tenon.logged("not played live")] == ["1"]
