"""The objects of a large cluster, as full as a real one's: managed fields, environment, probes, statuses and images."""

import json
import random
import uuid
from collections.abc import Iterator
from dataclasses import dataclass

from inputs import HOST, ZONE, ZONES, Object, catalog_rows, one_of

PODS_PER_NODE = 30
DAEMONS = ["kube-proxy", "cni", "logs"]
NAMESPACES = [f"team-{number}" for number in range(100)]
# Workloads have 10 replicas on average.
REPLICAS = [1, 1, 2, 2, 3, 3, 5, 10, 20, 53]
INSTANCE_TYPE = "m5.4xlarge"
CLASS = {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"}
DISKS = "ebs.csi.aws.com"
TIME = "2026-01-01T00:00:00Z"


def uid(name: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, name))


def owned_fields(value: object) -> Object:
    """The `fieldsV1` of a manager that set all of `value`."""
    if isinstance(value, dict):
        return {f"f:{key}": owned_fields(own) for key, own in value.items()}
    items = [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
    keys = [next(({key: item[key]} for key in ("name", "type", "uid") if key in item), None) for item in items]
    return {
        f"k:{json.dumps(key)}": {".": {}} | owned_fields(item) for key, item in zip(keys, items, strict=True) if key
    }


def stored(api_version: str, kind: str, name: str, meta: Object, **parts: object) -> Object:
    managed = [
        {"manager": f"owner-of-{part}", "operation": "Update", "apiVersion": api_version, "time": TIME}
        | {"fieldsType": "FieldsV1", "fieldsV1": {f"f:{part}": owned_fields(value)}}
        for part, value in {"metadata": meta, **parts}.items()
    ]
    stamps = {"name": name, "uid": uid(kind + name), "creationTimestamp": TIME, "generation": 1}
    return {"apiVersion": api_version, "kind": kind, "metadata": meta | stamps | {"managedFields": managed}, **parts}


def owner(api_version: str, kind: str, name: str) -> list[Object]:
    return [{"apiVersion": api_version, "kind": kind, "name": name, "uid": uid(kind + name), "controller": True}]


def conditions(status: str, *kinds: str) -> list[Object]:
    return [
        {"type": kind, "status": status, "reason": kind, "message": "", "lastTransitionTime": TIME} for kind in kinds
    ]


def node_name(index: int) -> str:
    return f"ip-10-{index // 256}-{index % 256}-7.ec2.internal"


def machine(index: int, fallbacks: list[str]) -> Iterator[Object]:
    """A Node, its CSINode, and its NodeClaim, which lists as many instance types as Karpenter's do."""
    name, claim = node_name(index), f"general-{index:05}"
    labels = {f"example.com/instance-trait-{number}": f"value-{number}" for number in range(20)} | {
        "karpenter.kwok.sh/kwoknodeclass": "default",
        "karpenter.sh/capacity-type": "on-demand",
        "karpenter.sh/nodepool": "general",
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": INSTANCE_TYPE,
        ZONE: ZONES[index % len(ZONES)],
    }
    capacity = {"cpu": "16", "memory": "64Gi", "pods": "234", "ephemeral-storage": "100Gi", "hugepages-2Mi": "0"}
    room = {"capacity": capacity, "allocatable": capacity | {"cpu": "15890m", "memory": "58Gi"}}
    identity, finalizers = {"providerID": f"kwok://{name}"}, ["karpenter.sh/termination"]
    requirements = [one_of("node.kubernetes.io/instance-type", fallbacks), one_of(ZONE, ZONES)]
    ready = conditions("True", "Launched", "Registered", "Initialized", "Consolidatable", "Ready")
    yield stored(
        "karpenter.sh/v1",
        "NodeClaim",
        claim,
        {
            "labels": labels,
            "finalizers": finalizers,
            "ownerReferences": owner("karpenter.sh/v1", "NodePool", "general"),
        },
        spec={"nodeClassRef": CLASS, "requirements": requirements, "expireAfter": "Never"},
        status={"nodeName": name, "conditions": [own | {"observedGeneration": 1} for own in ready]} | identity | room,
    )
    meta = {
        "labels": labels | {HOST: name, "karpenter.sh/registered": "true", "karpenter.sh/initialized": "true"},
        "annotations": {"csi.volume.kubernetes.io/nodeid": json.dumps({DISKS: f"i-{index:017x}"})},
        "finalizers": finalizers,
        "ownerReferences": owner("karpenter.sh/v1", "NodeClaim", claim),
    }
    images = [{"names": [f"images.example/app-{n}@sha256:{n:064}"], "sizeBytes": 10**8} for n in range(50)]
    health = conditions("False", "MemoryPressure", "DiskPressure", "PIDPressure") + conditions("True", "Ready")
    yield stored("v1", "Node", name, meta, spec=identity, status=room | {"conditions": health, "images": images})
    driver = {"name": DISKS, "nodeID": f"i-{index:017x}", "allocatable": {"count": 25}}
    yield stored("storage.k8s.io/v1", "CSINode", name, {}, spec={"drivers": [driver]})


def pod_spec(app: str, millicpu: int, mib: int) -> Object:
    container = {
        "name": "app",
        "image": f"images.example/{app}:1.0.0",
        "env": [{"name": f"SETTING_{number}", "value": f"{app}-{number:020}"} for number in range(15)],
        "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}, "periodSeconds": 10},
        "resources": {"requests": {"cpu": f"{millicpu}m", "memory": f"{mib}Mi"}, "limits": {"memory": f"{mib}Mi"}},
        "volumeMounts": [{"name": "token", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}],
    }
    token = {"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}
    tolerations = [
        {"key": f"node.kubernetes.io/{state}", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
        for state in ("not-ready", "unreachable")
    ]
    return {"containers": [container], "volumes": [token], "tolerations": tolerations}


@dataclass
class Workload:
    kind: str
    namespace: str
    name: str
    spec: Object

    def pod(self, number: int, node: str | None) -> Object:
        """Running on `node`, or else unschedulable."""
        name, spec = f"{self.name}-7d9f8c6b5d-{number:05}", dict(self.spec)
        labels = {"app": self.name, "team": self.namespace, "pod-template-hash": uid(self.name)[:8]}
        if self.kind == "StatefulSet":
            labels["statefulset.kubernetes.io/pod-name"] = name
            spec["volumes"] = [*spec["volumes"], {"name": "data", "persistentVolumeClaim": {"claimName": name}}]
        meta: Object = {"namespace": self.namespace, "labels": labels, "annotations": {"example.com/sum": uid(name)}}
        meta["ownerReferences"] = owner("apps/v1", self.kind, self.name)
        if not node:
            rejected = [own | {"reason": "Unschedulable"} for own in conditions("False", "PodScheduled")]
            return stored("v1", "Pod", name, meta, spec=spec, status={"phase": "Pending", "conditions": rejected})
        image = spec["containers"][0]["image"]
        container = {"name": "app", "ready": True, "restartCount": 0, "state": {"running": {"startedAt": TIME}}}
        container |= {"image": image, "imageID": f"{image}@sha256:{0:064}", "containerID": f"containerd://{uid(name)}"}
        status: Object = {"phase": "Running", "startTime": TIME, "podIP": "10.1.2.3", "containerStatuses": [container]}
        status["conditions"] = conditions("True", "Initialized", "Ready", "ContainersReady", "PodScheduled")
        return stored("v1", "Pod", name, meta, spec=spec | {"nodeName": node}, status=status)


def disk(pod: Object, node: int) -> Iterator[Object]:
    name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
    volume, bound = f"pvc-{uid(name)}", {"phase": "Bound"}
    yield stored(
        "v1", "PersistentVolumeClaim", name, {"namespace": namespace}, spec={"volumeName": volume}, status=bound
    )
    zone = {"required": {"nodeSelectorTerms": [{"matchExpressions": [one_of(ZONE, [ZONES[node % len(ZONES)]])]}]}}
    spec: Object = {"csi": {"driver": DISKS, "volumeHandle": volume}, "nodeAffinity": zone}
    yield stored("v1", "PersistentVolume", volume, {}, spec=spec, status=bound)
    spec = {"attacher": DISKS, "nodeName": node_name(node), "source": {"persistentVolumeName": volume}}
    yield stored("storage.k8s.io/v1", "VolumeAttachment", f"csi-{uid(volume)}", {}, spec=spec)


def workload(number: int, rng: random.Random) -> Workload:
    """One in twenty is a StatefulSet, and three in ten spread over zones."""
    name = f"service-{number}"
    spec = pod_spec(name, rng.randrange(50, 900, 10), rng.randrange(128, 3072, 64))
    if rng.random() < 0.3:
        rule = {"maxSkew": 2, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
        spec["topologySpreadConstraints"] = [rule | {"labelSelector": {"matchLabels": {"app": name}}}]
    return Workload("StatefulSet" if number % 20 == 0 else "ReplicaSet", rng.choice(NAMESPACES), name, spec)


class LargeCluster:
    """Nodes that are about three quarters full, with 30 pods each."""

    def __init__(self, pods: int, seed: int) -> None:
        self.rng = random.Random(seed)
        self.nodes = pods // PODS_PER_NODE
        self.workloads: list[Workload] = []
        # Each replica's workload, number and node.
        self.replicas: list[tuple[Workload, int, int]] = []
        wanted = self.nodes * (PODS_PER_NODE - len(DAEMONS))
        while len(self.replicas) < wanted:
            self.workloads.append(workload(len(self.workloads), self.rng))
            for number in range(min(self.rng.choice(REPLICAS), wanted - len(self.replicas))):
                self.replicas.append((self.workloads[-1], number, len(self.replicas) % self.nodes))

    def objects(self) -> Iterator[Object]:
        yield from (stored("v1", "Namespace", name, {}, status={"phase": "Active"}) for name in NAMESPACES)
        yield stored("karpenter.kwok.sh/v1alpha1", "KWOKNodeClass", "default", {}, spec={})
        template = {"spec": {"nodeClassRef": CLASS, "requirements": [], "expireAfter": "Never"}}
        spec: Object = {"template": template, "disruption": {"consolidateAfter": "0s"}}
        yield stored("karpenter.sh/v1", "NodePool", "general", {}, spec=spec)
        larger = [row["name"] for row in catalog_rows(None) if int(row["vcpu"]) >= 16]
        for index in range(self.nodes):
            yield from machine(index, sorted({INSTANCE_TYPE, *self.rng.sample(larger, self.rng.randrange(50, 400))}))
        for name in DAEMONS:
            daemon = Workload("DaemonSet", "kube-system", name, pod_spec(name, 50, 128))
            spec = {"selector": {"matchLabels": {"app": name}}}
            spec["template"] = {"metadata": {"labels": {"app": name}}, "spec": daemon.spec}
            yield stored("apps/v1", "DaemonSet", name, {"namespace": daemon.namespace}, spec=spec)
            yield from (daemon.pod(index, node_name(index)) for index in range(self.nodes))
        for own in self.workloads[::3]:
            spec = {"maxUnavailable": 1, "selector": {"matchLabels": {"app": own.name}}}
            status = {"disruptionsAllowed": 1, "observedGeneration": 1}
            meta = {"namespace": own.namespace}
            yield stored("policy/v1", "PodDisruptionBudget", own.name, meta, spec=spec, status=status)
        for own, number, node in self.replicas:
            pod = own.pod(number, node_name(node))
            if own.kind == "StatefulSet":
                yield from disk(pod, node)
            yield pod

    def rollout(self) -> Iterator[tuple[Object, Object]]:
        """A fifth of the stateless replicas, each with the pod that replaces it."""
        for own, number, node in self.replicas[::5]:
            if own.kind == "ReplicaSet":
                yield own.pod(number, node_name(node)), own.pod(number + 1000, node_name(node))

    def burst(self) -> Iterator[Object]:
        """One pending pod for every five nodes."""
        stateless = [own for own in self.workloads if own.kind == "ReplicaSet"]
        yield from (self.rng.choice(stateless).pod(2000 + number, None) for number in range(self.nodes // 5))
