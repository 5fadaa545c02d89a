"""Static pools, CapacityBuffers and NodeOverlays on a real control plane."""

from cluster import MERGE_PATCH
from live import NODES, POOLS, conditions, eventually, pod_spec

BUFFERS = "/apis/autoscaling.x-k8s.io/v1beta1/namespaces/default/capacitybuffers"
OVERLAYS = "/apis/karpenter.sh/v1alpha1/nodeoverlays"
TEMPLATES = "/api/v1/namespaces/default/podtemplates"


def add(live, path, kind, name, **fields):
    api_version = "/".join(path.split("/")[2:4]) if path.startswith("/apis") else "v1"
    live.cluster.call("POST", path, {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields})


def test_gated_objects_get_their_nodes_and_statuses(live):
    live.add_pool()
    template = live.items(POOLS)[0]["spec"]["template"]
    template["spec"]["taints"] = [{"key": "fixed", "effect": "NoSchedule"}]
    add(live, POOLS, "NodePool", "fixed", spec={"replicas": 2, "template": template})
    add(live, TEMPLATES, "PodTemplate", "unit", template={"spec": pod_spec("1")})
    add(live, BUFFERS, "CapacityBuffer", "spare", spec={"podTemplateRef": {"name": "unit"}, "replicas": 1})
    for name in "ab":
        add(live, OVERLAYS, "NodeOverlay", name, spec={"requirements": [], "priceAdjustment": "-10%"})
    live.start("--feature-gates=StaticCapacity=true,CapacityBuffer=true,NodeOverlay=true")

    def pools():
        return sorted(node["metadata"]["labels"]["karpenter.sh/nodepool"] for node in live.items(NODES))

    eventually(lambda: conditions(live.items(BUFFERS)[0]).get("Provisioning") == "True", "the buffer has its room")
    eventually(lambda: pools() == ["fixed", "fixed", "general"], "each pool has its nodes")
    assert [conditions(overlay)["ValidationSucceeded"] for overlay in live.items(OVERLAYS)] == ["False", "True"]

    live.cluster.request("PATCH", f"{POOLS}/fixed", {"spec": {"replicas": 1}}, MERGE_PATCH)
    live.cluster.request("DELETE", f"{TEMPLATES}/unit")
    eventually(lambda: conditions(live.items(BUFFERS)[0])["ReadyForProvisioning"] == "False", "the template is missed")
    eventually(lambda: pools() == ["fixed", "general"], "the static pool has shrunk")
