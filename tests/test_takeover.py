"""Taking a cluster over from Karpenter, and leaving it fit to be taken back. No Karpenter runs here."""

import signal
import subprocess

from aws_rig.fake import ZONES
from aws_rig.fixtures import ON_DEMAND, SPEC
from aws_rig.site import CLASS, node_of
from karpenter_states import FINALIZER, HASHES, READY, STATES, TEAM, TEMPLATE, condition, leave_machine, leave_pool
from live import CLAIMS, DEPLOYMENTS, LEASES, NODES, PODS, POOLS, RESERVED, conditions, eventually, pod_spec, taint_keys

CLASS_HASH = "karpenter.k8s.aws/ec2nodeclass-hash"


def by_name(items):
    return {item["metadata"]["name"]: item for item in items}


def settled_times(claim):
    found = claim.get("status", {}).get("conditions", [])
    return {one["type"]: one["lastTransitionTime"] for one in found if one["type"] in READY and one["status"] == "True"}


def test_what_karpenter_left_half_done_is_finished_and_no_node_is_replaced(live):
    pool = leave_pool(live)
    for state in STATES:
        leave_machine(live.cluster, pool, state)
    for state in ("ready", "abandoned", "draining"):
        spec = pod_spec("1", nodeName=f"kwok-{state}", tolerations=[TEAM])
        live.cluster.call("POST", PODS, {"metadata": {"name": state}, "spec": spec})
    held = {"holderIdentity": "karpenter-0_a162f0c0", "leaseDurationSeconds": 1, "leaseTransitions": 0}
    live.cluster.call("POST", LEASES, {"metadata": {"name": "karpenter-leader-election"}, "spec": held})
    before = by_name(live.items(CLAIMS))

    tenon = live.start(DISABLE_LEADER_ELECTION="false", LEADER_ELECTION_NAMESPACE="default")
    eventually(lambda: by_name(live.items(CLAIMS)).keys() == STATES.keys() - {"draining"}, "the drain has ended")
    live.await_settled()
    assert tenon.stop() == 0

    assert live.items(POOLS)[0]["metadata"]["annotations"] == HASHES
    assert by_name(live.items(PODS)).keys() == {"ready", "abandoned"}
    assert [line["NodeClaim"]["name"] for line in tenon.logged("launched nodeclaim")] == ["unlaunched"]
    claims, nodes = by_name(live.items(CLAIMS)), by_name(live.items(NODES))
    assert {claim["status"]["nodeName"] for claim in claims.values()} == nodes.keys()
    for state, claim in claims.items():
        node = nodes[claim["status"]["nodeName"]]
        assert not {"Drifted", "DisruptionReason"} & conditions(claim).keys(), state
        assert claim["metadata"]["annotations"].items() >= HASHES.items(), state
        assert settled_times(claim).items() >= settled_times(before[state]).items(), state
        assert state == "unlaunched" or node["spec"]["providerID"] == before[state]["status"]["providerID"]
        assert node["spec"]["taints"] == [TEAM], state
        assert claim["metadata"]["finalizers"] == node["metadata"]["finalizers"] == [FINALIZER], state


def test_hand_back_lifts_the_reservations_of_a_killed_tenon_and_names_an_unfinished_surge(live):
    live.add_pool(**TEMPLATE)
    # No scheduler binds this pod, so its node stays reserved.
    spec = pod_spec("1", tolerations=[TEAM], schedulerName="absent")
    live.cluster.call("POST", PODS, {"metadata": {"name": "web"}, "spec": spec})
    unschedulable = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    live.cluster.call("PATCH", f"{PODS}/web/status", {"status": {"conditions": [unschedulable]}})
    # A rollout of this one never ends.
    live.add_pending("stuck", 1, "1", nodeSelector={"never": "true"})
    tenon = live.start()
    eventually(lambda: any(RESERVED in taint_keys(node) for node in live.items(NODES)), "the node is reserved")
    tenon.stop(signal.SIGKILL)
    surged = {"spec": {"template": {"metadata": {"annotations": {"tenon.dev/surged-pod": "uid"}}}}}
    live.cluster.call("PATCH", f"{DEPLOYMENTS}/stuck", surged)
    eventually(lambda: live.cluster.call("GET", f"{DEPLOYMENTS}/stuck")["status"]["replicas"] == 2, "a rollout runs")
    [node] = live.items(NODES)
    name = node["metadata"]["name"]

    said = live.command("hand-back", "--dry-run").splitlines()
    assert said == [f"node/{name}: would lose the taint {RESERVED}", "dry run: nothing was changed"]
    assert taint_keys(live.items(NODES)[0]) == {"team", RESERVED}
    command = [live.binary, "hand-back", f"--kubeconfig={live.cluster.kubeconfig}"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout == f"node/{name}: removed the taint {RESERVED}\nno node is reserved\n"
    assert done.stderr.count("warning") == 1 and "rollout undo deployment stuck" in done.stderr
    [node], [claim], [pool] = live.items(NODES), live.items(CLAIMS), live.items(POOLS)
    assert node["spec"]["taints"] == [TEAM]
    assert pool["metadata"]["annotations"] == HASHES and claim["metadata"]["annotations"].items() >= HASHES.items()
    assert claim["metadata"]["finalizers"] == node["metadata"]["finalizers"] == [FINALIZER]


def test_an_ec2_instance_with_karpenters_tags_is_adopted_without_drift_and_can_be_terminated(site, fake):
    site.add_class(SPEC)
    site.add_pool(ON_DEMAND)
    stamp = {CLASS_HASH: "123", f"{CLASS_HASH}-version": "v6"}
    site.cluster.call("PATCH", CLASS, {"metadata": {"annotations": stamp}})
    owners = {"karpenter.sh/nodepool": "general", "karpenter.k8s.aws/ec2nodeclass": "default"}
    tags = owners | {"eks:eks-cluster-name": "demo", "kubernetes.io/cluster/demo": "owned"}
    instance = {
        "InstanceId": "i-1",
        "InstanceType": "m5.large",
        "ImageId": "ami-1",
        "SubnetId": "subnet-a1",
        "State": {"Name": "running"},
        "Placement": {"AvailabilityZone": ZONES[0]},
        "SecurityGroups": [{"GroupId": "sg-1"}],
        "Tags": [{"Key": key, "Value": value} for key, value in tags.items()],
    }
    fake.instances.append(instance)
    node = site.cluster.call("POST", NODES, node_of(instance))
    labels = owners | {
        "karpenter.sh/capacity-type": "on-demand",
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": "m5.large",
        "topology.kubernetes.io/zone": ZONES[0],
    }
    metadata = {"name": "theirs", "labels": labels, "annotations": stamp, "finalizers": [FINALIZER]}
    spec = site.cluster.call("GET", f"{POOLS}/general")["spec"]["template"]["spec"]
    site.cluster.call(
        "POST", CLAIMS, {"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": metadata, "spec": spec}
    )
    status = {"providerID": node["spec"]["providerID"], "imageID": "ami-1", "conditions": [condition("Launched")]}
    site.cluster.call("PATCH", f"{CLAIMS}/theirs/status", {"status": status})

    site.start()
    site.await_claim()
    site.await_condition("Ready", "Ready")
    site.look_again()
    site.await_claim(lambda claim: claim["metadata"]["annotations"][CLASS_HASH] != "123", "it has Tenon's hash")
    # Each audit ends with this call, and the second one compares the new hash.
    audits = len(site.gateway.sent("DescribeInstanceStatus"))
    eventually(
        lambda: site.look_again() or len(site.gateway.sent("DescribeInstanceStatus")) > audits + 6, "it is audited"
    )
    [claim], held = site.claims(), site.cluster.call("GET", CLASS)["metadata"]["annotations"]
    assert "Drifted" not in conditions(claim) and claim["metadata"]["annotations"].items() >= held.items()
    # A version that is not Karpenter's has it stamp the claims anew on its return, instead of replacing them.
    assert held[f"{CLASS_HASH}-version"] == "tenon-v1"
    site.cluster.call("DELETE", f"{CLAIMS}/theirs")
    eventually(lambda: not fake.running(), "the instance is terminated")
    assert site.gateway.sent("CreateFleet") == []
