"""Surge for single-replica Deployments on a real control plane."""

from cluster import MERGE_PATCH
from live import DEPLOYMENTS, NODES, POOLS, eventually, pod_spec, workload


def test_a_lone_replica_moves_by_rollout_unless_its_strategy_forbids(live):
    live.add_pool()
    for name, strategy in [("rolling", "RollingUpdate"), ("recreated", "Recreate")]:
        deployment = workload(name, pod_spec("500m"), replicas=1, strategy={"type": strategy})
        deployment["spec"]["template"]["metadata"]["annotations"] = {"tenon.dev/surge": "true"}
        live.cluster.call("POST", DEPLOYMENTS, deployment)
    tenon = live.start()
    live.await_running(2)
    old = live.pods("rolling")[0]["metadata"]["uid"]

    drift = {"spec": {"template": {"metadata": {"labels": {"revision": "2"}}}}}
    live.cluster.request("PATCH", f"{POOLS}/general", drift, MERGE_PATCH)
    eventually(lambda: tenon.logged("disrupting node"), "the node is disrupted")
    eventually(
        lambda: {node["metadata"]["labels"].get("revision") for node in live.items(NODES)} == {"2"}, "it is replaced"
    )
    live.await_running(2)

    surged = {
        item["metadata"]["name"]: item["spec"]["template"]["metadata"]["annotations"].get("tenon.dev/surged-pod")
        for item in live.items(DEPLOYMENTS)
    }
    assert surged == {"rolling": old, "recreated": None}
    assert tenon.logged("needs the strategy RollingUpdate")
    assert len(tenon.logged("Evicted pod")) == 1
