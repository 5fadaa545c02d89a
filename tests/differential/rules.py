"""Random scheduling rules for pods. The vocabulary is small, so that rules meet and conflict often."""

import random

from differential.machines import (
    ARCH,
    CAPACITY_TYPE,
    CAPACITY_TYPES,
    CPUS,
    MACHINES,
    OLD_ARCH,
    OLD_ZONE,
    POOL,
    TYPE,
    ZONE,
    ZONES,
)
from inputs import GPU, HOST

TEAM, RACK, TIER = "example.com/team", "example.com/rack", "example.com/tier"
CUSTOM_LABELS = {TEAM: ["red", "blue"], RACK: ["r1", "r2", "r3"], TIER: ["1", "2", "3"]}
MACHINE_LABELS = {
    ZONE: ZONES,
    ARCH: ["amd64", "arm64"],
    CAPACITY_TYPE: list(CAPACITY_TYPES),
    TYPE: list(MACHINES),
    CPUS: ["2", "4", "8"],
}
NODE_LABELS = (
    CUSTOM_LABELS | MACHINE_LABELS | {OLD_ZONE: ZONES, OLD_ARCH: MACHINE_LABELS[ARCH], POOL: ["pool0", "pool1"]}
)
TOPOLOGY_KEYS = [*[ZONE] * 5, *[HOST] * 4, RACK, RACK, CAPACITY_TYPE, ARCH, TYPE, OLD_ZONE]
NAMESPACES = {"default": {}, "shop": {"env": "prod"}, "lab": {"env": "test"}}
APPS = ["a", "b", "c", "d"]
DAEMON_PORT = 9100
DEVICE = "example.com/device"  # only a NodeOverlay provides it
OVERHEAD = {"cpu": "250m", "memory": "128Mi"}
REQUIRED, PREFERRED = (
    "requiredDuringSchedulingIgnoredDuringExecution",
    "preferredDuringSchedulingIgnoredDuringExecution",
)


class Dice(random.Random):
    def chance(self, probability):
        return self.random() < probability

    def some(self, values, most=2):
        return self.sample(list(values), self.randint(1, min(most, len(values))))

    def few(self, make):
        return [make() for _ in range(self.choice([1, 1, 1, 2]))]

    def optional(self, probability, **fields):
        """Each of the fields, with that probability."""
        return {name: value for name, value in fields.items() if self.chance(probability)}


def container(name, millicpu, mib):
    requests = {"cpu": f"{millicpu}m", "memory": f"{mib}Mi"}
    return {"name": name, "image": "registry.invalid/pause", "resources": {"requests": requests}}


def requirement(dice, key):
    values = NODE_LABELS[key]
    operators = ["In", "In", "In", "NotIn", "NotIn", "Exists"]
    operators += ["DoesNotExist"] * (key in CUSTOM_LABELS) + ["Gt", "Lt"] * 2 * (key in (CPUS, TIER))
    operator = dice.choice(operators)
    operands = {"In": dice.some(values, 3), "NotIn": [dice.choice(values)], "Gt": [values[0]], "Lt": [values[-1]]}
    return {"key": key, "operator": operator} | ({"values": operands[operator]} if operator in operands else {})


def taint(dice):
    effect = dice.choice(["NoSchedule", "NoSchedule", "NoExecute", "PreferNoSchedule"])
    return {"key": "dedicated", "value": dice.choice(["batch", "web"]), "effect": effect}


class Rules:
    """Each method adds one kind of rule to a pod's spec."""

    def __init__(self, dice, labels, spec, hosts):
        self.dice, self.labels, self.spec, self.hosts = dice, labels, spec, hosts

    def _affinity(self, kind):
        return self.spec.setdefault("affinity", {}).setdefault(kind, {})

    def _node_term(self):
        if self.hosts and self.dice.chance(0.1):
            by_name = {"operator": self.dice.choice(["In", "NotIn"]), "values": [self.dice.choice(self.hosts)]}
            field, key = self.dice.choice([("matchFields", "metadata.name"), ("matchExpressions", HOST)])
            return {field: [{"key": key, **by_name}]}
        return {"matchExpressions": self.dice.few(lambda: requirement(self.dice, self.dice.choice(list(NODE_LABELS))))}

    def _selector(self, own):
        """Selects the pod's own app with probability `own`."""
        if self.dice.chance(0.03):
            return {}
        app = self.labels["app"] if self.dice.chance(own) else self.dice.choice(APPS)
        selector = {"matchLabels": {"app": app}}
        if self.dice.chance(0.15):
            selector = {"matchExpressions": [{"key": "app", "operator": "In", "values": [app, self.dice.choice(APPS)]}]}
        return {"labelSelector": selector} | self.dice.optional(0.15, matchLabelKeys=["revision", "absent"])

    def _pod_term(self):
        term = {"topologyKey": self.dice.choice(TOPOLOGY_KEYS), **self._selector(own=0.55)}
        if list(term) == ["topologyKey", "labelSelector"]:
            term |= self.dice.optional(0.07, mismatchLabelKeys=["revision"])
        chosen = self.dice.choice([{}, {"matchLabels": {"env": "prod"}}])
        return term | self.dice.optional(0.15, namespaces=self.dice.some(NAMESPACES), namespaceSelector=chosen)

    def node_selector(self):
        key = self.dice.choice(list(NODE_LABELS))
        self.spec["nodeSelector"] = {key: self.dice.choice(NODE_LABELS[key])}

    def node_affinity(self):
        self._affinity("nodeAffinity")[REQUIRED] = {"nodeSelectorTerms": self.dice.few(self._node_term)}

    def pod_affinity(self):
        self._affinity("podAffinity")[REQUIRED] = self.dice.few(self._pod_term)

    def pod_anti_affinity(self):
        self._affinity("podAntiAffinity")[REQUIRED] = self.dice.few(self._pod_term)

    def preference(self):
        kind = self.dice.choice(["nodeAffinity", "podAffinity", "podAntiAffinity"])
        field, make = ("preference", self._node_term) if kind == "nodeAffinity" else ("podAffinityTerm", self._pod_term)
        self._affinity(kind)[PREFERRED] = self.dice.few(lambda: {"weight": self.dice.randint(1, 100), field: make()})

    def spread(self):
        dice = self.dice
        constraints = self.spec["topologySpreadConstraints"] = []
        for key in dict.fromkeys(dice.few(lambda: dice.choice(TOPOLOGY_KEYS))):
            hard = dice.chance(0.85)
            constraints.append(
                {
                    "topologyKey": key,
                    "maxSkew": dice.choice([1, 1, 1, 2, 3]),
                    "whenUnsatisfiable": "DoNotSchedule" if hard else "ScheduleAnyway",
                    **self._selector(own=0.85),
                    **dice.optional(0.2 * hard, minDomains=dice.randint(2, 4)),
                    **dice.optional(0.2, nodeAffinityPolicy="Ignore", nodeTaintsPolicy="Honor"),
                }
            )

    def tolerations(self):
        exact = taint(self.dice)
        by_key = {"key": "dedicated", "operator": "Exists"}
        choices = [exact, by_key, by_key, by_key | {"effect": exact["effect"]}, {"operator": "Exists"}]
        self.spec["tolerations"] = [self.dice.choice(choices)]

    def init_containers(self):
        self.spec["initContainers"] = [
            container(f"init{i}", self.dice.choice([200, 900, 2500]), self.dice.choice([100, 3000]))
            | self.dice.optional(0.5, restartPolicy="Always")
            for i in range(self.dice.randint(1, 3))
        ]

    def host_port(self):
        number = self.dice.choice([8080, 8080, 8443, DAEMON_PORT])
        port = {"containerPort": number, "hostPort": number}
        port |= self.dice.optional(0.25, protocol="UDP", hostIP=self.dice.choice(["0.0.0.0", "10.0.0.1", "10.0.0.2"]))
        if self.dice.chance(0.15):
            self.spec["hostNetwork"] = True
            del port["hostPort"]
        sidecars = [c for c in self.spec.get("initContainers", []) if "restartPolicy" in c]
        self.dice.choice(self.spec["containers"] + sidecars)["ports"] = [port]

    def other_resources(self):
        resources = self.spec["containers"][0]["resources"]
        match self.dice.choice(["gpu", "device", "disk", "limits only", "pod level", "overhead"]):
            case "gpu":
                resources["limits"] = {GPU: self.dice.choice(["1", "1", "2", "3"])}
            case "device":
                resources["limits"] = {DEVICE: "1"}
            case "disk":
                resources["requests"]["ephemeral-storage"] = self.dice.choice(["7Gi", "11Gi"])
            case "limits only":
                resources["limits"] = resources.pop("requests")
            case "pod level" if "initContainers" not in self.spec:
                self.spec["resources"] = {"requests": {"cpu": "3500m"}}
            case "overhead":
                self.spec |= {"runtimeClassName": "sandbox", "overhead": OVERHEAD}


# How often a pending pod has each rule, in the order in which they are added.
FREQUENCIES = {
    Rules.node_selector: 0.15,
    Rules.node_affinity: 0.25,
    Rules.pod_affinity: 0.17,
    Rules.pod_anti_affinity: 0.3,
    Rules.preference: 0.2,
    Rules.spread: 0.5,
    Rules.tolerations: 0.6,
    Rules.init_containers: 0.15,
    Rules.host_port: 0.15,
    Rules.other_resources: 0.25,
}
