"""A live cluster whose nodes are the instances of a stand-in for AWS."""

import signal
import threading

from live import CLAIMS, NODES, POOLS, conditions, eventually

CLASSES = "/apis/karpenter.k8s.aws/v1/ec2nodeclasses"
CLASS = f"{CLASSES}/default"
TYPE, ZONE = "node.kubernetes.io/instance-type", "topology.kubernetes.io/zone"
CAPACITY_TYPE = "karpenter.sh/capacity-type"
NODE_MEMORY = "7600Mi"


def one_of(key, *values):
    return {"key": key, "operator": "In", "values": list(values)}


class Site:
    def __init__(self, live, gateway, running):
        """`running` lists the instances that are up, as DescribeInstances gives them. Each registers a Node once."""
        self.live, self.cluster, self.gateway, self.running = live, live.cluster, gateway, running
        self.booting = True
        self._closed = threading.Event()
        self._booter = threading.Thread(target=self._boot, daemon=True)
        self._booter.start()

    def start(self, **env):
        own = {"CLUSTER_NAME": "demo", "INSTANCE_TYPES_FILE_PATH": "", "LOG_LEVEL": "debug"}
        return self.live.start("--provider=aws", **(self.gateway.environment() | own | env))

    def add_class(self, spec):
        envelope = {"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": "default"}}
        self.cluster.call("POST", CLASSES, envelope | {"spec": spec})

    def change_class(self, **spec):
        self.cluster.call("PATCH", CLASS, {"spec": spec})

    def look_again(self):
        """Has Tenon resolve the class and audit the instances now, by a change that drifts nothing."""
        self.change_class(ipPrefixCount=self.cluster.call("GET", CLASS)["spec"].get("ipPrefixCount", 0) + 1)

    def add_pool(self, *requirements, metadata=None, budget="0", **template):
        """By default nothing is disrupted, so that a test can watch drift."""
        reference = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}
        template = {
            "metadata": metadata or {},
            "spec": {"nodeClassRef": reference, "requirements": requirements, **template},
        }
        spec = {"template": template, "disruption": {"consolidateAfter": "Never", "budgets": [{"nodes": budget}]}}
        pool = {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "general"}, "spec": spec}
        self.cluster.call("POST", POOLS, pool)

    def claims(self):
        return self.live.items(CLAIMS)

    def await_claim(self, holds=lambda claim: conditions(claim).get("Ready") == "True", what="a claim is Ready"):
        found = []
        eventually(lambda: found.extend(filter(holds, self.claims())) or found, what)
        return found[0]

    def await_drift(self, reason):
        self.await_claim(lambda claim: reason_of(claim, "Drifted") == reason, f"the drift is {reason}")

    def await_condition(self, kind, reason):
        def holds():
            node_class = self.cluster.call("GET", CLASS)
            seen = {one["observedGeneration"] for one in node_class.get("status", {}).get("conditions", [])}
            return seen == {node_class["metadata"]["generation"]} and reason_of(node_class, kind) == reason

        eventually(holds, f"{kind} has the reason {reason}")
        return self.cluster.call("GET", CLASS)

    def close(self):
        self._closed.set()
        self._booter.join()
        for tenon in self.live.started:
            tenon.stop(signal.SIGKILL)
        self.cluster.request("PATCH", CLASS, {"metadata": {"finalizers": None}}, "application/merge-patch+json")
        self.cluster.request("DELETE", CLASS)
        self.gateway.close()

    def _boot(self):
        booted = set()
        while not self._closed.wait(0.2):
            for instance in self.running() if self.booting and self.gateway.sent("CreateFleet") else []:
                if instance["InstanceId"] not in booted:
                    booted.add(instance["InstanceId"])
                    self.cluster.call("POST", NODES, node_of(instance))


def reason_of(item, kind):
    return next((one["reason"] for one in item.get("status", {}).get("conditions", []) if one["type"] == kind), None)


def node_of(instance):
    """As on kOps, it comes with the unregistered taint and none of Karpenter's labels."""
    name, zone = instance["InstanceId"], instance["Placement"]["AvailabilityZone"]
    resources = {
        "cpu": "4" if instance["InstanceType"].endswith("xlarge") else "2",
        "memory": NODE_MEMORY,
        "pods": "29",
    }
    return {
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
        "spec": {
            "providerID": f"aws:///{zone}/{name}",
            "taints": [{"key": "karpenter.sh/unregistered", "effect": "NoExecute"}],
        },
        "status": {"capacity": resources, "allocatable": resources},
    }
