"""A live cluster whose nodes are the instances of the stand-in."""

import signal
import threading

from cluster import MERGE_PATCH
from live import CLAIMS, NODES, POOLS, conditions, eventually

from .fake import NODE_GROUP, vm_id
from .market import SIZES

CLASSES = "/apis/karpenter.azure.com/v1beta1/aksnodeclasses"
CLASS = f"{CLASSES}/default"
REFERENCE = {"group": "karpenter.azure.com", "kind": "AKSNodeClass", "name": "default"}


class Site:
    def __init__(self, live, fake):
        self.live, self.cluster, self.fake = live, live.cluster, fake
        self._closed = threading.Event()
        self._booter = threading.Thread(target=self._boot, daemon=True)
        self._booter.start()

    def environment(self, **env):
        own = {"ARM_RESOURCE_GROUP": "rg", "CLUSTER_NAME": "demo", "AZURE_POLL_INTERVAL": "50ms"}
        return self.fake.environment() | own | {"INSTANCE_TYPES_FILE_PATH": "", "LOG_LEVEL": "debug"} | env

    def start(self, **env):
        return self.live.start("--provider=azure", **self.environment(**env))

    def add_class(self, **spec):
        envelope = {"apiVersion": "karpenter.azure.com/v1beta1", "kind": "AKSNodeClass"}
        self.cluster.call("POST", CLASSES, envelope | {"metadata": {"name": "default"}, "spec": spec})

    def add_pool(self, *requirements):
        """Nothing is disrupted, so that a test can watch drift."""
        template = {"spec": {"nodeClassRef": REFERENCE, "requirements": requirements}}
        spec = {"template": template, "disruption": {"consolidateAfter": "Never", "budgets": [{"nodes": "0"}]}}
        pool = {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "general"}, "spec": spec}
        self.cluster.call("POST", POOLS, pool)

    def add_kaito_claim(self, name, size, reference=None):
        labels = {"karpenter.sh/nodepool": "kaito", "kaito.sh/workspace": "phi", "kaito.sh/workspacenamespace": "ml"}
        annotations = {"karpenter.sh/do-not-disrupt": "true", "kaito.sh/node-image-family": "azurelinux"}
        keys = ["node.kubernetes.io/instance-type", "karpenter.azure.com/sku-name"]
        spec = {
            "nodeClassRef": reference or {"group": "kaito.sh", "kind": "KaitoNodeClass", "name": "default"},
            "requirements": [{"key": key, "operator": "In", "values": [size]} for key in keys],
            "resources": {"requests": {"storage": "87Gi"}},
            "taints": [{"key": "sku", "value": "gpu", "effect": "NoSchedule"}],
        }
        metadata = {"name": name, "labels": labels, "annotations": annotations}
        claim = {"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": metadata, "spec": spec}
        self.cluster.call("POST", CLAIMS, claim)

    def await_claim(self, holds=lambda claim: conditions(claim).get("Ready") == "True", what="a claim is Ready"):
        found = []
        eventually(lambda: found.extend(filter(holds, self.live.items(CLAIMS))) or found, what)
        return found[0]

    def close(self):
        self._closed.set()
        self._booter.join()
        for tenon in self.live.started:
            tenon.stop(signal.SIGKILL)
        self.cluster.request("PATCH", CLASS, {"metadata": {"finalizers": None}}, MERGE_PATCH)
        self.cluster.request("DELETE", CLASS)

    def _boot(self):
        booted = set()
        while not self._closed.wait(0.1):
            for path, instance in self.fake.instances().items():
                is_up = path in self.fake.created and instance["properties"]["provisioningState"] == "Succeeded"
                if is_up and path not in booted:
                    booted.add(path)
                    self.cluster.call("POST", NODES, node_of(path, instance))


def node_of(path, instance):
    own = instance["properties"]
    zones = instance.get("zones", own.get("availabilityZones"))
    pool, _, machine = path.partition("/machines/")
    _, cpus, memory, gpus, _ = SIZES[own.get("hardware", own)["vmSize"]]
    kubernetes = own.get("kubernetes", own)
    resources = {"cpu": cpus, "memory": f"{memory - 1}Gi", "pods": kubernetes["maxPods"], "nvidia.com/gpu": gpus}
    taints = []
    for taint in kubernetes.get("nodeInitializationTaints", []) + kubernetes.get("nodeTaints", []):
        pair, effect = taint.split(":")
        taints.append({"key": pair.partition("=")[0], "value": pair.partition("=")[2], "effect": effect})
    labels = kubernetes.get("nodeLabels", {}) | {
        "kubernetes.azure.com/agentpool": pool,
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": own.get("hardware", own)["vmSize"],
        "topology.kubernetes.io/zone": f"eastus-{zones[0]}" if zones else "0",
    }
    provider_id = "azure://" + vm_id(pool, machine).replace(NODE_GROUP, NODE_GROUP.lower())
    return {
        "metadata": {"name": f"aks-{machine or pool}", "labels": labels},
        "spec": {"providerID": provider_id, "taints": taints},
        "status": {"capacity": resources, "allocatable": resources},
    }
