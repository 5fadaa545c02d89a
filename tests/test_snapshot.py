"""`tenon snapshot` and `--from-cluster` on a real control plane."""

import json

from live import DAEMON_SETS, NODES, PODS, eventually, pod_spec, workload

SECRET = "hunter2"
KINDS = "namespaces,nodes,pods,deployments,replicasets,daemonsets,nodepools,nodeclaims,kwoknodeclasses,pv,pvc,sc"


def plan(live, *arguments):
    return json.loads(live.command("plan", "--catalog", str(live.catalog), "-o", "json", *arguments))


def test_snapshot_gives_the_same_plan_as_the_whole_objects(live, tmp_path):
    taint = {"key": "team", "value": "shop", "effect": "NoSchedule"}
    apart = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "apart"}}}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    sidecar = {"name": "proxy", "image": "proxy", "restartPolicy": "Always", "resources": {"requests": {"cpu": "1"}}}
    live.add_pool(taints=[taint], metadata={"labels": {"team": "shop"}})
    live.cluster.call("POST", DAEMON_SETS, workload("agent", pod_spec("200m", tolerations=[taint])))
    live.add_pending("web", 2, "1", tolerations=[taint])
    tenon = live.start()
    live.await_running(2 + 1)
    live.await_settled()
    tenon.stop()
    live.add_pending("apart", 3, "2", tolerations=[taint], affinity=affinity, nodeSelector={"team": "shop"})
    live.add_pending("meshed", 2, "1", tolerations=[taint], initContainers=[sidecar])
    live.add_pending("intolerant", 1, "1")

    snapshot, dump = tmp_path / "snapshot.json", tmp_path / "dump.json"
    snapshot.write_text(live.command("snapshot"))
    dump.write_text(live.cluster.kubectl("get", KINDS, "-A", "-o", "json"))
    expected = plan(live, "-f", str(dump))
    assert sum(len(node["pods"]) for node in expected["nodes"]) == 5
    assert len(expected["unschedulable"]) == 1
    assert plan(live, "-f", str(snapshot)) == expected
    assert plan(live, "--from-cluster") == expected


def test_snapshot_leaves_secrets_behind_and_needs_only_list(live):
    container = {
        "name": "app",
        "image": f"user:{SECRET}@registry/app",
        "command": [SECRET],
        "args": [SECRET],
        "env": [{"name": "PASSWORD", "value": SECRET}],
    }
    probe = {
        "livenessProbe": {"exec": {"command": [SECRET]}},
        "lifecycle": {"preStop": {"exec": {"command": [SECRET]}}},
    }
    spec = {
        "containers": [container | probe],
        "initContainers": [container | {"name": "init"}],
        "volumes": [{"name": "keys", "csi": {"driver": "vault", "volumeAttributes": {"token": SECRET}}}],
    }
    deployment = {"apiVersion": "apps/v1", "kind": "Deployment", **workload("leaky", spec)}
    annotations = {"example.com/token": SECRET, "karpenter.sh/do-not-disrupt": "true"}
    deployment["spec"]["template"]["metadata"]["annotations"] = annotations
    live.cluster.kubectl("apply", "-f", "-", stdin=json.dumps(deployment))
    live.cluster.kubectl("create", "secret", "generic", SECRET)
    eventually(lambda: live.items(PODS), "the pod exists")

    reader = live.permit("lister", [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["list"]}])
    text = live.command("snapshot", f"--kubeconfig={reader}")
    assert SECRET not in text
    leaky = {item["kind"]: item for item in json.loads(text)["items"] if item["metadata"]["name"].startswith("leaky")}
    assert leaky.keys() == {"Deployment", "ReplicaSet", "Pod"}
    assert leaky["Pod"]["metadata"]["annotations"] == {"karpenter.sh/do-not-disrupt": "true"}


def test_lists_longer_than_a_page_are_read_whole(live):
    count = 520
    for index in range(count):
        live.cluster.call("POST", NODES, {"metadata": {"name": f"other-{index}"}})
    items = json.loads(live.command("snapshot"))["items"]
    assert len({item["metadata"]["name"] for item in items if item["kind"] == "Node"}) == count


def test_explain_and_repack_read_the_live_cluster(live):
    def explain(*subject):
        return json.loads(live.command("explain", *subject, "--catalog", str(live.catalog), "-o", "json"))

    live.add_pool()
    live.add_pending("web", 2, "1")
    tenon = live.start()
    live.await_running(2)
    live.await_settled()
    tenon.stop()

    pod = live.items(PODS)[0]
    name = f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"
    assert explain("pod", name)["node"] == pod["spec"]["nodeName"]
    node = explain("node", pod["spec"]["nodeName"])
    assert name in node["pods"]
    assert all(other["pricePerHour"] >= node["pricePerHour"] for other in node["runnersUp"])
    assert explain("node", node["nodeClaim"]) == node
    assert plan(live, "--repack", "--from-cluster")["repack"]["savingPerHour"] == 0
