"""Seeded mixes of NodePools, nodes, running pods, DaemonSets, volumes and pending workloads."""

import json
from typing import NamedTuple

import yaml

from differential import machines
from differential.machines import CAPACITY_TYPES, DRIVER, MACHINES, OLD_ZONE, POOL, TYPE, ZONE, ZONES
from differential.rules import (
    APPS,
    CUSTOM_LABELS,
    DAEMON_PORT,
    DEVICE,
    FREQUENCIES,
    MACHINE_LABELS,
    NAMESPACES,
    OVERHEAD,
    Dice,
    Rules,
    container,
    requirement,
    taint,
)
from inputs import one_of

# What every mix may refer to.
FIXTURES = [
    *(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": n, "labels": labels}}
        for n, labels in NAMESPACES.items()
    ),
    {
        "apiVersion": "node.k8s.io/v1",
        "kind": "RuntimeClass",
        "metadata": {"name": "sandbox"},
        "handler": "sandbox",
        "overhead": {"podFixed": OVERHEAD},
    },
]
NODE_CLASS = {"apiVersion": "karpenter.kwok.sh/v1alpha1", "kind": "KWOKNodeClass", "metadata": {"name": "default"}}
BIND_COMPLETED = {"pv.kubernetes.io/bind-completed": "yes"}


class Mix(NamedTuple):
    catalog: list
    objects: list

    def of_kind(self, *kinds):
        return [o for o in self.objects if o["kind"] in kinds]

    def write(self, folder):
        """Returns the arguments that make `tenon plan` read it."""
        folder.mkdir(exist_ok=True)
        (folder / "catalog.json").write_text(json.dumps(self.catalog))
        # The trip through JSON unshares objects, which YAML would write as aliases.
        plain = json.loads(json.dumps([*self.objects, *FIXTURES, NODE_CLASS]))
        (folder / "mix.yaml").write_text(yaml.safe_dump_all(plain, sort_keys=False))
        return ["--catalog", folder / "catalog.json", "-f", folder / "mix.yaml"]


def manifest(api_version, kind, name, metadata=None, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **(metadata or {})}, **fields}


def claim_spec(storage_class):
    return {
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
        "storageClassName": storage_class,
    }


def volume(name, zones):
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "csi": {"driver": DRIVER, "volumeHandle": name},
    }
    if zones:
        spec["nodeAffinity"] = {
            "required": {"nodeSelectorTerms": [{"matchExpressions": [one_of(ZONE, [z])]} for z in zones]}
        }
    return manifest("v1", "PersistentVolume", name, spec=spec)


def mount(name, claim):
    return {"name": name, "persistentVolumeClaim": {"claimName": claim}}


class Generator:
    def __init__(self, seed):
        self.dice = Dice(seed)
        self.objects, self.hosts = [], []
        # Mixes range from a few rules on each pod to many.
        self.density = self.dice.choice([0.5, 1, 1, 1.4])
        self.has_storage = self.dice.chance(0.35)
        self.attach_limit = self.dice.randint(1, 3)

    def add(self, *args, **fields):
        self.objects.append(manifest(*args, **fields))
        return self.objects[-1]

    def custom_labels(self, probability):
        return {key: self.dice.choice(values) for key, values in CUSTOM_LABELS.items() if self.dice.chance(probability)}

    def pod_metadata(self):
        labels = {"app": self.dice.choice(APPS), "revision": self.dice.choice(["1", "2"])}
        return {"namespace": self.dice.choice(["default"] * 6 + list(NAMESPACES)), "labels": labels}

    def pool(self, name, is_general):
        """A general pool is seldom closed to a pod, so that most mixes have much to place."""
        dice = self.dice
        labels = self.custom_labels(0.25)
        keys = [key for key in MACHINE_LABELS if dice.chance(0.2)]
        keys += [key for key in CUSTOM_LABELS if key not in labels and dice.chance(0.5)]
        node = {
            "nodeClassRef": {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"},
            "requirements": [requirement(dice, key) for key in keys],
            **dice.optional(0.1 if is_general else 0.4, taints=[taint(dice)]),
            **dice.optional(0.25, startupTaints=[{"key": "booting", "effect": "NoSchedule"}]),
        }
        limits = dice.choice(
            [{"cpu": str(dice.randint(4, 24))}, {"memory": "48Gi"}, {"nodes": str(dice.randint(1, 5))}]
        )
        spec = {"template": {"metadata": {"labels": labels}, "spec": node}}
        static = dice.optional(0 if is_general else 0.15, replicas=dice.randint(1, 3))
        spec |= static or dice.optional(0.25, weight=dice.randint(1, 100), limits=limits)
        return self.add("karpenter.sh/v1", "NodePool", name, spec=spec)

    def node(self, name, pools):
        dice = self.dice
        instance_type = dice.choice(list(MACHINES))
        labels = machines.machine_labels(instance_type, dice.choice(ZONES), dice.choice(list(CAPACITY_TYPES)))
        labels |= self.custom_labels(0.5)
        if dice.chance(0.5):
            labels[POOL] = dice.choice(pools)
            labels |= {
                "karpenter.sh/registered": "true",
                "karpenter.sh/initialized": "true",
                "karpenter.kwok.sh/kwoknodeclass": "default",
            }
        elif dice.chance(0.15):
            del labels[ZONE], labels[OLD_ZONE]
        node = machines.node(name, labels, [taint(dice)] if dice.chance(0.25) else [])
        if dice.chance(0.1):
            node["spec"]["unschedulable"] = True
            node["spec"]["taints"].append({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"})
        self.objects.append(node)
        self.hosts.append(name)
        if self.has_storage:
            self.objects.append(machines.csi_node(name, self.attach_limit))
        for index in range(dice.randint(0, 3)):
            # Small enough to leave room for every DaemonSet.
            self.running_pod(f"on-{name}-{index}", name, dice.randint(50, MACHINES[instance_type].cpus * 150))

    def running_pod(self, name, host, millicpu):
        dice, metadata = self.dice, self.pod_metadata()
        resizing = dice.chance(0.15)
        spec = {"nodeName": host, "containers": [container("app", 10 if resizing else millicpu, 256)]}
        status = {"phase": "Succeeded" if dice.chance(0.1) else "Running"}
        if resizing:
            status["containerStatuses"] = [container("app", millicpu, 256)]
        if dice.chance(0.3):
            Rules(dice, metadata["labels"], spec, self.hosts).pod_anti_affinity()
        if dice.chance(0.15):
            spec["containers"][0]["ports"] = [{"containerPort": 8080, "hostPort": 8080}]
        if self.has_storage and dice.chance(0.3):
            spec["volumes"] = [mount("data", self.bound_claim(name, metadata["namespace"]))]
        self.add("v1", "Pod", name, metadata, spec=spec, status=status)

    def daemon_set(self, name, holds_port):
        dice, labels = self.dice, {"daemon": name}
        spec = {"containers": [container("agent", dice.choice([50, 150, 300]), dice.choice([64, 700]))]}
        rules = Rules(dice, labels, spec, hosts=[])
        for rule, frequency in [(Rules.node_selector, 0.25), (Rules.node_affinity, 0.25), (Rules.tolerations, 0.6)]:
            if dice.chance(frequency):
                rule(rules)
        if holds_port:
            spec["containers"][0]["ports"] = [{"containerPort": DAEMON_PORT, "hostPort": DAEMON_PORT}]
        template = {"metadata": {"labels": labels}, "spec": spec}
        self.add(
            "apps/v1",
            "DaemonSet",
            name,
            {"namespace": "kube-system"},
            spec={"selector": {"matchLabels": labels}, "template": template},
        )

    def storage_classes(self):
        topologies = [{"matchLabelExpressions": [{"key": ZONE, "values": [zone]}]} for zone in self.dice.some(ZONES)]
        for name, fields in [
            ("anywhere", {}),
            ("zonal", {"allowedTopologies": topologies}),
            ("immediate", {"volumeBindingMode": "Immediate"}),
        ]:
            fields = {"provisioner": DRIVER, "volumeBindingMode": "WaitForFirstConsumer"} | fields
            self.add("storage.k8s.io/v1", "StorageClass", name, **fields)

    def bound_claim(self, name, namespace):
        self.objects.append(volume(name, self.dice.some(ZONES) if self.dice.chance(0.8) else []))
        metadata = {"namespace": namespace, "annotations": BIND_COMPLETED}
        self.add("v1", "PersistentVolumeClaim", name, metadata, spec=claim_spec("retired") | {"volumeName": name})
        return name

    def workload(self, name):
        dice, metadata = self.dice, self.pod_metadata()
        namespace, labels = metadata["namespace"], metadata["labels"] | {"workload": name}
        pod = {
            "containers": [
                container("app", dice.choice([100, 250, 500, 900, 1700, 3000]), dice.choice([128, 1024, 3000, 7000]))
            ]
        }
        rules = Rules(dice, labels, pod, self.hosts)
        for rule, frequency in FREQUENCIES.items():
            if dice.chance(frequency * self.density):
                rule(rules)
        template = {"metadata": {"labels": labels}, "spec": pod}
        spec = {"replicas": dice.randint(1, 7), "selector": {"matchLabels": {"workload": name}}, "template": template}
        if self.has_storage and dice.chance(0.6):
            self.volumes(name, namespace, spec)
        kind = "StatefulSet" if "volumeClaimTemplates" in spec else "Deployment"
        self.add("apps/v1", kind, name, {"namespace": namespace}, spec=spec)

    def volumes(self, name, namespace, spec):
        dice, mounts = self.dice, spec["template"]["spec"].setdefault("volumes", [])
        claim = claim_spec(dice.choice(["anywhere", "zonal"] * 12 + ["immediate", "missing"]))
        for source in dice.some(["shared", "template", "ephemeral"]):
            if source == "shared":
                mounts.append(mount(source, self.bound_claim(name, namespace) if dice.chance(0.95) else "missing"))
            elif source == "ephemeral":
                mounts.append({"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim}}})
            else:
                spec["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claim}]
                for ordinal in range(dice.randint(0, spec["replicas"])):
                    self.bound_claim(f"data-{name}-{ordinal}", namespace)

    def mix(self):
        dice = self.dice
        pools = [self.pool(f"pool{i}", is_general=i == 0)["metadata"]["name"] for i in range(dice.randint(1, 3))]
        if dice.chance(0.5):
            overlay = {"requirements": [one_of(TYPE, dice.some(MACHINES, 4))], "capacity": {DEVICE: "2"}}
            self.add("karpenter.sh/v1alpha1", "NodeOverlay", "devices", spec=overlay)
        if self.has_storage:
            self.storage_classes()
        for index in range(dice.choice([0, 0, 1, 2, 3, 4])):
            self.node(f"old{index}", pools)
        for index in range(dice.randint(0, 2)):
            self.daemon_set(f"daemon{index}", holds_port=index == 0 and dice.chance(0.5))
        for index in range(dice.randint(2, 6)):
            self.workload(f"w{index}")
        return Mix(machines.catalog(lambda: dice.chance(0.15)), self.objects)


def generate(seed):
    return Generator(seed).mix()
