"""The states in which Karpenter v1.13 with its KWOK provider was seen to leave its objects, cut down."""

from datetime import UTC, datetime

from live import CLAIMS, NODES, POOLS

FINALIZER = "karpenter.sh/termination"
DISRUPTED = {"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}
UNREGISTERED = {"key": "karpenter.sh/unregistered", "effect": "NoExecute"}
TEAM = {"key": "team", "value": "shop", "effect": "NoSchedule"}
# The template of a pool, and the hash that Karpenter gave it.
TEMPLATE = {
    "metadata": {"labels": {"team": "shop"}, "annotations": {"note": "kept"}},
    "taints": [TEAM],
    "terminationGracePeriod": "1h",
}
HASHES = {"karpenter.sh/nodepool-hash": "1699659028853954609", "karpenter.sh/nodepool-hash-version": "v3"}

READY = ["Launched", "Registered", "Initialized", "Ready"]
# By state: the claim's conditions that are true, and its Node's taints, or None if there is no Node.
STATES = {
    "unlaunched": ([], None),
    "booting": (READY[:1], None),
    "unregistered": (READY[:1], [UNREGISTERED]),
    "uninitialized": (READY[:2], [TEAM]),
    "ready": (READY, [TEAM]),
    # Its replacement was still booting. Only Karpenter's memory knew of the move.
    "abandoned": ([*READY, "DisruptionReason"], [TEAM, DISRUPTED]),
    "draining": (READY, [TEAM, DISRUPTED]),
}
POOL_LABELS = {"karpenter.sh/nodepool": "general", "karpenter.kwok.sh/kwoknodeclass": "default", "team": "shop"}
LAUNCH_LABELS = {
    "karpenter.sh/capacity-type": "on-demand",
    "kubernetes.io/arch": "amd64",
    "kubernetes.io/os": "linux",
    "node.kubernetes.io/instance-type": "demo.small",
    "topology.kubernetes.io/zone": "zone-a",
}
# The KWOK provider gives the claim's requests as the capacity.
RESOURCES = {"capacity": {"cpu": "1", "pods": "1"}, "allocatable": {"cpu": "1900m", "memory": "8182Mi", "pods": "30"}}


def owned_by(item):
    names = {field: item["metadata"][field] for field in ("name", "uid")}
    return [{"apiVersion": "karpenter.sh/v1", "kind": item["kind"], **names, "blockOwnerDeletion": True}]


def condition(kind, status="True", reason=None):
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    times = {"lastTransitionTime": now, "observedGeneration": 1}
    return {"type": kind, "status": status, "reason": reason or kind, "message": "", **times}


def leave_pool(live):
    live.add_pool(**TEMPLATE)
    return live.cluster.call("PATCH", f"{POOLS}/general", {"metadata": {"annotations": HASHES}})


def leave_machine(cluster, pool, state):
    """Creates a claim that is named after its state, and its Node."""
    true, taints = STATES[state]
    node_name, path = f"kwok-{state}", f"{CLAIMS}/{state}"
    labels = POOL_LABELS | (LAUNCH_LABELS | {"kubernetes.io/hostname": state} if true else {})
    shared = {"labels": labels, "annotations": HASHES | {"note": "kept"}}
    types = {"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["demo.large", "demo.small"]}
    spec = pool["spec"]["template"]["spec"] | {
        "requirements": [types],
        "resources": {"requests": RESOURCES["capacity"]},
    }
    metadata = {"name": state, **shared, "ownerReferences": owned_by(pool), "finalizers": [FINALIZER] if true else []}
    claim = cluster.call(
        "POST", CLAIMS, {"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": metadata, "spec": spec}
    )
    if not true:
        return

    conditions = [condition(kind) for kind in true]
    conditions += [condition(kind, "Unknown", "AwaitingReconciliation") for kind in READY if kind not in true]
    conditions += [condition("Drained", "Unknown", "Draining")] * (state == "draining")
    status = {"providerID": f"kwok://{node_name}", "conditions": conditions, **RESOURCES}
    metadata = {"name": node_name, **shared}
    if "Registered" in true:
        status["nodeName"] = node_name
        steps = {f"karpenter.sh/{step.lower()}": "true" for step in ("Registered", "Initialized") if step in true}
        metadata |= {"labels": labels | steps, "ownerReferences": owned_by(claim), "finalizers": [FINALIZER]}
    cluster.call("PATCH", f"{path}/status", {"status": status})
    if taints is not None:
        spec = {"providerID": status["providerID"], "taints": taints}
        cluster.call("POST", NODES, {"metadata": metadata, "spec": spec, "status": RESOURCES})
    if state == "draining":
        cluster.call("DELETE", path)
        cluster.call("DELETE", f"{NODES}/{node_name}")
