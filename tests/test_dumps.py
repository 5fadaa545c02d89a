"""What kubectl prints of a real cluster plans like the manifests that made it."""

import json
import subprocess

from cluster import wait_until

MANIFESTS = """
apiVersion: v1
kind: LimitRange
metadata: {name: defaults}
spec:
  limits: [{type: Container, default: {cpu: 300m, memory: 200Mi}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 5
  selector: &selector {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      initContainers: [{name: proxy, image: none, restartPolicy: Always}]
      containers: [{name: app, image: none, resources: {limits: {cpu: 1.5, memory: 1e9}}}]
      topologySpreadConstraints:
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: DoNotSchedule
        labelSelector: *selector
        matchLabelKeys: [pod-template-hash]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: logs}
spec:
  selector: {matchLabels: {app: logs}}
  template:
    metadata: {labels: {app: logs}}
    spec: {containers: [{name: app, image: none}]}
"""


def summary(tenon, text):
    result = subprocess.run([tenon, "plan", "--strict", "-o", "json", "-f", "-"], input=text, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    nodes = json.loads(result.stdout)["nodes"]
    return sorted((node["instanceType"], len(node["pods"]), sorted(node["requested"].items())) for node in nodes)


def test_a_dump_plans_like_its_manifests(cluster, tenon):
    expected = summary(tenon, MANIFESTS.encode())
    assert sum(pods for _, pods, _ in expected) == 5

    cluster.kubectl("apply", "-f", "-", stdin=MANIFESTS)
    assert wait_until(lambda: len(cluster.items("/api/v1/pods")) == 5, timeout=60)
    for kinds in ("all,limitranges", "pods,daemonsets,limitranges"):
        for output, encoding in (("yaml", "utf-8"), ("json", "utf-16")):
            dump = cluster.kubectl("get", kinds, "--all-namespaces", "--show-managed-fields", "-o", output)
            assert summary(tenon, dump.encode(encoding)) == expected, (kinds, output)
