"""Builds the cluster that a plan describes, and finds where kube-scheduler or the NodePools disagree with it."""

import copy
import random
from collections import Counter

from contest import quantity
from differential import machines
from differential.machines import CAPACITY_TYPE, POOL, ZONE
from differential.mixes import manifest, mount
from differential.rules import REQUIRED
from inputs import one_of

RESERVED = "tenon.dev/reserved"
ANY_RESERVATION = {"key": RESERVED, "operator": "Exists"}
CORDONED = {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}
ORDERS = 12  # how many orders of arrival to try before calling a plan impossible


class Disagreement(Exception):
    def __init__(self, kind, detail):
        super().__init__(f"{kind}: {detail}")
        self.kind = kind


def name_of(obj):
    return obj["metadata"]["name"]


def pod_from(owner, name):
    template = copy.deepcopy(owner["spec"]["template"])
    metadata = template["metadata"] | {"namespace": owner["metadata"]["namespace"]}
    return manifest("v1", "Pod", name, metadata, spec=template["spec"])


def expand(mix):
    """Does the workload controllers' job: returns the pending pods by name, and the claims that they lack."""
    pods, claims = {}, []
    present = {name_of(claim) for claim in mix.of_kind("PersistentVolumeClaim")}
    for workload in mix.of_kind("Deployment", "StatefulSet"):
        namespace = workload["metadata"]["namespace"]
        for ordinal in range(workload["spec"]["replicas"]):
            name = f"{name_of(workload)}-{ordinal}"
            pod = pods[f"{namespace}/{name}"] = pod_from(workload, name)
            volumes = pod["spec"].get("volumes", [])
            own = {f"{name_of(t)}-{name}": t["spec"] for t in workload["spec"].get("volumeClaimTemplates", [])}
            own |= {
                f"{name}-{v['name']}": v["ephemeral"]["volumeClaimTemplate"]["spec"]
                for v in volumes
                if "ephemeral" in v
            }
            pod["spec"]["volumes"] = [v for v in volumes if "ephemeral" not in v] + [
                mount(claim, claim) for claim in own
            ]
            claims += [
                manifest("v1", "PersistentVolumeClaim", claim, {"namespace": namespace}, spec=spec)
                for claim, spec in own.items()
                if claim not in present
            ]
    return pods, claims


def meets(requirement, labels):
    value, operands = labels.get(requirement["key"]), requirement.get("values", [])
    match requirement["operator"]:
        case "In" | "NotIn" as operator:
            return (value in operands) == (operator == "In")
        case "Exists" | "DoesNotExist" as operator:
            return (value is not None) == (operator == "Exists")
        case operator:
            return value is not None and (int(value) - int(operands[0])) * (1 if operator == "Gt" else -1) > 0


def add_resources(node, resources):
    for field in ("capacity", "allocatable"):
        node["status"][field] |= resources


def launch(mix, planned):
    """The Node for a planned one. The plan is trusted for nothing but its choices."""
    (template,) = (p["spec"]["template"] for p in mix.of_kind("NodePool") if name_of(p) == planned["nodePool"])
    instance_type, zone, capacity_type = planned["instanceType"], planned["zone"], planned["capacityType"]
    wanted = [one_of(CAPACITY_TYPE, [capacity_type]), one_of(ZONE, [zone])]
    offerings = (o for t in mix.catalog if t["name"] == instance_type for o in t["offerings"])
    if not any(o["Available"] and o["Requirements"] == wanted for o in offerings):
        raise Disagreement("not on offer", planned["name"])
    requirements = template["spec"]["requirements"]
    labels = {key: value for key, value in planned["labels"].items() if any(r["key"] == key for r in requirements)}
    labels |= template["metadata"]["labels"] | machines.machine_labels(instance_type, zone, capacity_type)
    if broken := [requirement for requirement in requirements if not meets(requirement, labels)]:
        raise Disagreement("outside its NodePool", f"{planned['name']} breaks {broken}")
    node = machines.node(planned["name"], labels | {POOL: planned["nodePool"]}, template["spec"].get("taints", []))
    for overlay in mix.of_kind("NodeOverlay"):
        if all(meets(requirement, labels) for requirement in overlay["spec"]["requirements"]):
            add_resources(node, overlay["spec"]["capacity"])
    return node


def check_limits(mix, launched):
    for pool in mix.of_kind("NodePool"):
        old, new = (
            [n for n in nodes if n["metadata"]["labels"].get(POOL) == name_of(pool)]
            for nodes in (mix.of_kind("Node"), launched)
        )
        for resource, limit in pool["spec"].get("limits", {}).items():
            used = sum(quantity((n["status"]["capacity"] | {"nodes": "1"})[resource]) for n in old + new)
            if new and used > quantity(limit):
                raise Disagreement("over a limit", f"{name_of(pool)} has {used:g} of {resource}, and allows {limit}")


def attach_limits(mix, launched):
    """CSINodes for the new nodes. A mix has one limit, which a plan can know only from an existing node."""
    limits = {c["spec"]["drivers"][0]["allocatable"]["count"] for c in mix.of_kind("CSINode")}
    return [machines.csi_node(name_of(node), limit) for node in launched for limit in limits]


def seat(host):
    return f"seats.example.com/{host}"


def reserved(node):
    node = copy.deepcopy(node)
    node["spec"]["taints"].append({"key": RESERVED, "value": name_of(node), "effect": "NoSchedule"})
    add_resources(node, {seat(name_of(node)): "100"})
    return node


def tolerating(pod, *tolerations):
    pod = copy.deepcopy(pod)
    pod["spec"].setdefault("tolerations", []).extend(tolerations)
    return pod


def steered(pod, host):
    """Steers by taint, as `--placement reserve` does.

    Taints would hide the other nodes from a spread that honours them, and some pods tolerate everything. Those pods
    ask for a resource that only their node has.
    """
    honours = any(c.get("nodeTaintsPolicy") == "Honor" for c in pod["spec"].get("topologySpreadConstraints", []))
    if not honours and all("key" in toleration for toleration in pod["spec"].get("tolerations", [])):
        return tolerating(pod, {"key": RESERVED, "value": host})
    pod = tolerating(pod, ANY_RESERVATION)
    pod["spec"]["containers"][0]["resources"].setdefault("limits", {})[seat(host)] = "1"
    return pod


def start_daemon(scheduler, daemon_set, host):
    pod = tolerating(pod_from(daemon_set, f"{name_of(daemon_set)}-{host}"), ANY_RESERVATION, CORDONED)
    affinity = pod["spec"].setdefault("affinity", {}).setdefault("nodeAffinity", {})
    for term in affinity.setdefault(REQUIRED, {"nodeSelectorTerms": [{}]})["nodeSelectorTerms"]:
        term["matchFields"] = [one_of("metadata.name", [host])]
    refusal = scheduler.offer(pod)
    # kube-scheduler tests these two first, and they are what keeps a DaemonSet off a node.
    if refusal and not any(words in refusal for words in ("untolerated taint", "node affinity/selector")):
        raise Disagreement("DaemonSet pod refused", f"{name_of(pod)}: {refusal}")


def offer_in_order(scheduler, groups):
    """Offers one group after another, and retries refused pods while any binds. Returns the last refusals by pod."""
    waiting, refusals = [], {}
    for group in groups:
        waiting = group + waiting
        while waiting:
            before = len(waiting)
            refusals = {name_of(pod): refusal for pod in waiting if (refusal := scheduler.offer(pod))}
            waiting = [pod for pod in waiting if name_of(pod) in refusals]
            if len(waiting) == before:
                break
    return refusals


def bind_all(scheduler, pods):
    """Spread and affinity depend on who comes first. Returns how many orders it took until every pod bound."""
    by_workload, rng = {}, random.Random(0)
    for pod in pods:
        by_workload.setdefault(name_of(pod).rsplit("-", 1)[0], []).append(pod)
    groups = list(by_workload.values())
    for attempt in range(1, ORDERS + 1):
        refusals = offer_in_order(scheduler, groups)
        placed = [pod for pod in pods if name_of(pod) not in refusals]
        scheduler.await_bound(placed)
        if not refusals:
            return attempt
        for pod in placed:
            scheduler.delete(pod)
        for shuffled in groups if attempt % 3 else [groups, *groups]:
            rng.shuffle(shuffled)
        groups.sort(key=lambda group: not any(name_of(pod) in refusals for pod in group))
    raise Disagreement("planned pod refused", "".join(f"\n  {name}: {why}" for name, why in refusals.items()))


def judge(scheduler, mix, plan):
    """Raises a Disagreement, or returns counts of what was checked."""
    pods, claims = expand(mix)
    seats = [(pod, node["name"]) for node in plan["nodes"] + plan["existing"] for pod in node["pods"]]
    answered = Counter([pod for pod, _ in seats] + [entry["pod"] for entry in plan["unschedulable"]])
    if answered != Counter(list(pods)):
        raise Disagreement("wrong pods", f"the plan has {sorted(answered.elements())}, the input {sorted(pods)}")
    launched = [launch(mix, planned) for planned in plan["nodes"]]
    check_limits(mix, launched)

    scheduler.clear()
    nodes = mix.of_kind("Node") + launched
    storage = mix.of_kind("StorageClass", "PersistentVolume", "PersistentVolumeClaim", "CSINode")
    for obj in [*storage, *claims, *attach_limits(mix, launched), *map(reserved, nodes), *mix.of_kind("Pod")]:
        scheduler.create(obj)
    scheduler.catch_up()
    for daemon_set in mix.of_kind("DaemonSet"):
        for node in nodes:
            start_daemon(scheduler, daemon_set, name_of(node))

    orders = bind_all(scheduler, [steered(pods[pod], host) for pod, host in seats])
    assert [(pod, scheduler.host(pods[pod])) for pod, _ in seats] == seats, "a pod was not steered to its node"
    for entry in plan["unschedulable"]:
        # To tolerate every reservation is to see them lifted.
        pod = tolerating(pods[entry["pod"]], ANY_RESERVATION)
        if scheduler.offer(pod) is None:
            scheduler.await_bound([pod])
            raise Disagreement(
                "unschedulable pod bound", f"{entry['pod']} on {scheduler.host(pod)} ({entry['reason']})"
            )
    return Counter(
        mixes=1, reordered=int(orders > 1), nodes=len(launched), bound=len(seats), refused=len(plan["unschedulable"])
    )
