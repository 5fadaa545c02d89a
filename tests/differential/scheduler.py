"""Asks a real kube-scheduler about one pod at a time."""

import threading

from cluster import MERGE_PATCH
from differential.machines import ZONE, machine_labels, node
from differential.mixes import BIND_COMPLETED, FIXTURES, manifest, volume
from differential.rules import container

SELECTED_NODE = "volume.kubernetes.io/selected-node"
PATIENCE = 60  # seconds; only a broken control plane uses them up


def collection(obj):
    api = "/api/v1" if obj["apiVersion"] == "v1" else f"/apis/{obj['apiVersion']}"
    namespace = f"/namespaces/{obj['metadata']['namespace']}" if "namespace" in obj["metadata"] else ""
    kind = obj["kind"].lower()
    return f"{api}{namespace}/{kind}{'es' if kind.endswith('s') else 's'}"


def url(obj):
    return f"{collection(obj)}/{obj['metadata']['name']}"


class Scheduler:
    """No controllers run, so nothing changes between questions. This class stands in for the volume provisioner."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.created = {}  # by URL
        self.seen = {}  # pods and claims as last watched, by UID
        self.changed = threading.Condition()
        cluster.start_scheduler()
        for fixture in FIXTURES:
            if fixture["metadata"]["name"] != "default":
                cluster.call("POST", collection(fixture), fixture)
        for resource in ("pods", "persistentvolumeclaims"):
            cluster.watch(f"/api/v1/{resource}", self._on_change)

    def _on_change(self, event, obj):
        with self.changed:
            self.seen[obj["metadata"]["uid"]] = obj
            if event == "DELETED":
                del self.seen[obj["metadata"]["uid"]]
            self.changed.notify_all()

    def _await(self, condition):
        with self.changed:
            if not self.changed.wait_for(condition, PATIENCE):
                raise TimeoutError(f"kube-scheduler gave no answer; see {self.cluster.dir}/scheduler.log")

    def _latest(self, obj):
        stored = self.created[url(obj)]
        return self.seen.get(stored["metadata"]["uid"], stored)

    def create(self, obj):
        self.created[url(obj)] = self.cluster.call("POST", collection(obj), obj)
        if obj["kind"] == "Pod" and "status" in obj:
            self.cluster.call("PATCH", f"{url(obj)}/status", {"status": obj["status"]})

    def delete(self, obj):
        if self.created.pop(url(obj))["metadata"].get("finalizers"):
            self.cluster.request("PATCH", url(obj), {"metadata": {"finalizers": None}}, MERGE_PATCH)
        self.cluster.call("DELETE", url(obj), {"gracePeriodSeconds": 0})

    def clear(self):
        for obj in reversed(list(self.created.values())):
            self.delete(obj)

    def catch_up(self):
        """Returns once kube-scheduler has seen every node created so far."""
        last = node("last", machine_labels("c.large", "none", "none"), [])
        spec = {"containers": [container("app", 1, 1)], "nodeSelector": {ZONE: "none"}}
        probe = manifest("v1", "Pod", "probe", {"namespace": "kube-system"}, spec=spec)
        self.create(last)
        self.create(probe)
        self.await_bound([probe])
        self.delete(probe)
        self.delete(last)
        while self.offer(probe) is None:
            self.delete(probe)

    def offer(self, pod):
        """Returns why kube-scheduler refuses the pod, which is then deleted, or None once it has chosen a node."""
        unbound = self._unbound_claims(pod)
        self.create(pod)
        self._await(lambda: self._refusal(pod) or self.host(pod) or (unbound and all(map(self._selected, unbound))))
        if refusal := self._refusal(pod):
            self.delete(pod)
            return refusal
        for claim in unbound:
            self._provision(claim)
        return None

    def host(self, pod):
        return self._latest(pod)["spec"].get("nodeName")

    def await_bound(self, pods):
        """kube-scheduler binds a pod up to a second after its volumes were made."""
        self._await(lambda: all(map(self.host, pods)))

    def _refusal(self, pod):
        conditions = self._latest(pod)["status"].get("conditions", [])
        return next((c["message"].split(" preemption:")[0] for c in conditions if c["status"] == "False"), None)

    def _unbound_claims(self, pod):
        folder = f"/api/v1/namespaces/{pod['metadata']['namespace']}/persistentvolumeclaims"
        urls = [f"{folder}/{v['persistentVolumeClaim']['claimName']}" for v in pod["spec"].get("volumes", [])]
        return [self.created[u] for u in urls if u in self.created and "volumeName" not in self.created[u]["spec"]]

    def _selected(self, claim):
        return self._latest(claim)["metadata"].get("annotations", {}).get(SELECTED_NODE)

    def _provision(self, claim):
        name = claim["metadata"]["name"]
        self.create(volume(name, zones=[]))
        binding = {"metadata": {"annotations": BIND_COMPLETED}, "spec": {"volumeName": name}}
        self.created[url(claim)] = self.cluster.call("PATCH", url(claim), binding)
