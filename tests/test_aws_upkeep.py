"""What `tenon run --provider aws` does about instances once they run, against a fake AWS."""

import base64
import json
import os
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from aws_rig.fake import ZONE_IDS, ZONES, tags_of
from aws_rig.fixtures import ON_DEMAND, RESERVATION, RESERVATION_ID, SPEC, template_of, want_node
from aws_rig.policy import Policy
from aws_rig.site import CAPACITY_TYPE, CLASS, TYPE, ZONE, one_of, reason_of
from cluster import wait_until
from live import CLAIMS, EVENTS, NODES, eventually

HASH = "karpenter.k8s.aws/ec2nodeclass-hash"
DEADLINE = "karpenter.sh/nodeclaim-termination-timestamp"
SMALL = one_of(TYPE, "m5.large")


def await_audit(site):
    """Waits for a whole round of the audit to pass."""
    for _ in range(2):
        before = len(site.gateway.sent("DescribeInstanceStatus"))
        site.look_again()
        eventually(lambda least=before + 3: len(site.gateway.sent("DescribeInstanceStatus")) >= least, "it has looked")


def is_deleting(claim):
    return "deletionTimestamp" in claim["metadata"]


def claim_of(site, instance):
    return site.await_claim(lambda claim: claim.get("status", {}).get("providerID", "").endswith(f"/{instance}"))


def delete_unregistered_claim(site):
    """With no node, nothing has to be drained first."""
    name = claim_of(site, "i-1")["metadata"]["name"]
    site.cluster.call("DELETE", f"{CLAIMS}/{name}")


def test_a_takeover_drifts_nothing_and_each_change_drifts_for_its_reason(site, fake):
    tenon = want_node(site, one_of(ZONE, ZONES[0]), ON_DEMAND)
    claim = site.await_claim()
    tenon.stop()
    stamp = {HASH: "123", f"{HASH}-version": "v6"}
    for path in (CLASS, f"{CLAIMS}/{claim['metadata']['name']}"):
        site.cluster.call("PATCH", path, {"metadata": {"annotations": stamp}})
    site.start()
    own = claim["metadata"]["annotations"][HASH]
    assert not reason_of(site.await_claim(lambda claim: claim["metadata"]["annotations"][HASH] == own), "Drifted")
    # A class that selects nothing is in error, which drifts nothing.
    for field in ("amiSelectorTerms", "securityGroupSelectorTerms", "subnetSelectorTerms"):
        site.change_class(**{field: [{"tags": {"no": "match"}}]}, amiFamily="AL2023")
        site.await_condition("Ready", "UnhealthyDependents")
        await_audit(site)
        assert not reason_of(site.claims()[0], "Drifted")
        site.change_class(**{field: SPEC[field]})
    # Each reason outranks the one before.
    fake.instances[0]["Placement"]["GroupId"] = "pg-1"
    site.look_again()
    site.await_drift("PlacementGroupDrift")
    site.change_class(subnetSelectorTerms=[{"id": "subnet-a2"}])
    site.await_drift("SubnetDrift")
    site.change_class(securityGroupSelectorTerms=[{"id": "sg-1"}, {"id": "sg-2"}])
    site.await_drift("SecurityGroupDrift")
    site.change_class(tags={"new": "tag"})
    site.await_drift("NodeClassDrift")


def test_a_reservation_is_used_first_and_its_node_is_relabelled_when_it_ends(site, fake):
    fake.reservations = [RESERVATION]
    want_node(site, one_of(CAPACITY_TYPE, "reserved", "on-demand"), capacityReservationSelectorTerms=[{"id": "cr-1"}])
    labels = site.await_claim()["metadata"]["labels"]
    assert (labels[CAPACITY_TYPE], labels[RESERVATION_ID], labels[TYPE]) == ("reserved", "cr-1", "m5.xlarge")
    assert site.cluster.call("GET", CLASS)["status"]["capacityReservations"][0]["state"] == "active"
    fake.reservations = []
    site.look_again()
    site.await_drift("CapacityReservationDrift")
    # EC2 may match an instance to an open reservation by itself, which does not make it reserved.
    fake.instances[0]["CapacityReservationSpecification"] = {"CapacityReservationPreference": "open"}
    site.look_again()
    site.await_claim(lambda claim: claim["metadata"]["labels"][CAPACITY_TYPE] == "on-demand", "it is relabelled")
    assert RESERVATION_ID not in site.live.items(NODES)[0]["metadata"]["labels"]
    site.await_drift(None)


def test_a_capacity_block_is_launched_as_one_and_left_before_it_ends(site, fake):
    block = RESERVATION | {"ReservationType": "capacity-block", "EndDate": datetime.now(UTC) + timedelta(hours=1)}
    fake.reservations = [block]
    want_node(site, one_of(CAPACITY_TYPE, "reserved"), capacityReservationSelectorTerms=[{"id": "cr-1"}])
    site.await_claim()
    (fleet,), market = (
        site.gateway.sent("CreateFleet"),
        template_of(site)["LaunchTemplateData"]["InstanceMarketOptions"],
    )
    assert fleet["TargetCapacitySpecification"]["DefaultTargetCapacityType"] == market["MarketType"] == "capacity-block"
    block["EndDate"] -= timedelta(minutes=21)
    site.look_again()
    site.await_claim(is_deleting, "it is deleted")


def test_each_kind_of_news_removes_only_its_own_instance(site, fake):
    site.booting = False
    want_node(site, ON_DEMAND, SMALL, pods=3, env={"INTERRUPTION_QUEUE": "news"})
    names = {instance: claim_of(site, instance)["metadata"]["name"] for instance in ("i-1", "i-2", "i-3")}
    kind = "EC2 Instance Rebalance Recommendation"
    fake.messages.put({"source": "aws.ec2", "detail-type": kind, "detail": {"instance-id": "i-1"}})
    eventually(lambda: "SpotRebalanceRecommendation" in json.dumps(site.live.items(EVENTS)), "there is an event")

    def status(instance, failed_for, event=None):
        check = {"Status": "failed", "ImpairedSince": datetime.now(UTC) - timedelta(seconds=failed_for)}
        events = [{"Code": "system-reboot", "Description": event}] if event else []
        return {"InstanceId": instance, "SystemStatus": {"Status": "impaired", "Details": [check]}, "Events": events}

    fake.statuses = [status("i-1", 0, "[Completed] reboot"), status("i-2", 0, "reboot"), status("i-3", 180)]
    site.look_again()

    def is_leaving(claim, instance, is_forced):
        metadata = claim["metadata"]
        has_deadline = DEADLINE in metadata.get("annotations", {})
        return metadata["name"] == names[instance] and is_deleting(claim) and has_deadline == is_forced

    site.await_claim(lambda own: is_leaving(own, "i-2", is_forced=False))
    site.await_claim(lambda own: is_leaving(own, "i-3", is_forced=True))
    eventually(lambda: len(site.gateway.sent("TerminateInstances")) == 2, "both are terminated")
    assert not is_deleting(claim_of(site, "i-1")) and fake.instance("i-1") in fake.running()


def test_an_id_that_ec2_has_forgotten_does_not_take_other_claims_with_it(site, fake):
    site.booting = False
    tenon = want_node(site, ON_DEMAND, SMALL, pods=2)
    stale, kept = (claim_of(site, instance)["metadata"]["name"] for instance in ("i-1", "i-2"))
    tenon.stop()
    old = {"type": "Launched", "status": "True", "reason": "Launched", "message": ""}
    status = {"conditions": [old | {"lastTransitionTime": f"{datetime.now(UTC) - timedelta(minutes=3):%FT%TZ}"}]}
    site.cluster.call("PATCH", f"{CLAIMS}/{stale}/status", {"status": status})
    fake.instance("i-1")["InstanceId"], fake.instances[0]["Tags"] = "i-other", []
    site.cluster.call("DELETE", f"{CLAIMS}/{stale}")
    site.start()
    eventually(lambda: stale not in [claim["metadata"]["name"] for claim in site.claims()], "its claim is gone")
    await_audit(site)
    assert not is_deleting(site.cluster.call("GET", f"{CLAIMS}/{kept}")) and not site.gateway.sent("TerminateInstances")


def test_an_instance_of_another_cluster_is_never_terminated(site, fake):
    site.booting = False
    tenon = want_node(site)
    claim_of(site, "i-1")
    tags = {"eks:eks-cluster-name": "other", "karpenter.sh/nodepool": "general"}
    fake.instances[0]["Tags"] = [{"Key": key, "Value": value} for key, value in tags.items()]
    delete_unregistered_claim(site)
    eventually(lambda: "i-1 lacks the tags" in tenon.log.read_text(), "Tenon has refused")
    assert not site.gateway.sent("TerminateInstances")


def test_a_class_that_is_being_deleted_launches_nothing_and_waits_for_its_claims(site, fake):
    want_node(site)
    site.await_claim()
    site.cluster.call("DELETE", CLASS)
    eventually(lambda: "WaitingOnNodeClaimTermination" in json.dumps(site.live.items(EVENTS)), "it says why it stays")
    spec = site.claims()[0]["spec"]
    late = {"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": {"name": "late"}, "spec": spec}
    site.cluster.call("POST", CLAIMS, late)
    eventually(lambda: len(site.claims()) == 1, "the late claim is deleted")
    assert len(site.gateway.sent("CreateFleet")) == len(fake.running()) == 1
    assert is_deleting(site.cluster.call("GET", CLASS))


def test_nothing_is_launched_or_terminated_in_a_shifted_zone(site, fake):
    site.booting = False
    first = want_node(site, env={"ENABLE_ZONAL_SHIFT": "true"})
    zone = claim_of(site, "i-1")["metadata"]["labels"][ZONE]
    first.stop()
    end = datetime.now(UTC).replace(microsecond=0) + timedelta(hours=1)
    fake.shifts = [{"awayFrom": ZONE_IDS[zone], "appliedStatus": "APPLIED", "expiryTime": end}]
    delete_unregistered_claim(site)
    second = site.start(ENABLE_ZONAL_SHIFT="true")
    eventually(lambda: f"until the zonal shift of {zone} ends" in second.log.read_text(), "Tenon has refused")
    claim_of(site, "i-2")
    assert zone not in json.dumps(site.gateway.sent("CreateFleet")[-1]) and len(fake.running()) == 2
    second.stop()
    fake.shifts = []
    site.start(ENABLE_ZONAL_SHIFT="true")
    eventually(lambda: fake.instance("i-1") not in fake.running(), "it is terminated")


@pytest.mark.skipif("TENON_SLOW" not in os.environ, reason="waits 11 minutes: set TENON_SLOW")
def test_only_a_leaked_instance_of_this_cluster_is_collected(site, fake):
    want_node(site)
    site.await_claim()
    # By then the search that follows a start is over.
    wait_until(lambda: False, 130)
    (own,) = fake.instances
    foreign = [tag | {"Value": "other"} if tag["Key"] == "eks:eks-cluster-name" else tag for tag in own["Tags"]]
    unpooled = [tag for tag in own["Tags"] if tag["Key"] != "karpenter.sh/nodepool"]
    for name, tags in [("i-leaked", own["Tags"]), ("i-foreign", foreign), ("i-unpooled", unpooled)]:
        fake.instances.append(own | {"InstanceId": name, "Tags": tags})
    site.look_again()
    assert wait_until(lambda: len(fake.running()) < 4, 600, interval=1)
    await_audit(site)
    assert site.gateway.sent("TerminateInstances") == [{"InstanceIds": ["i-leaked"]}]


def test_kops_objects_are_served_within_kops_policy(site, fake, shared):
    samples = shared / "samples/kops"
    policy = site.gateway.policy = Policy(json.loads((samples / "controller-iam-policy.json").read_text()), fake)
    site.gateway.denied = {"GetProducts", "DescribeInstanceStatus"}
    spec = next(yaml.safe_load_all((samples / "expected.yaml").read_text()))["spec"]
    spec["userData"] = (samples / "userdata-karpenter-nodes-default.txt").read_text()
    site.add_class(spec | SPEC | {"amiSelectorTerms": [{"id": "ami-1"}]})
    site.add_pool(one_of(CAPACITY_TYPE, "spot", "on-demand"), metadata={"labels": {"node-role.kubernetes.io/node": ""}})
    site.live.add_pending("web", 1, "1")
    tenon = site.start(CLUSTER_NAME="minimal.example.com", CLUSTER_ENDPOINT="https://api.internal")
    site.live.await_running(1)

    template, (fleet,) = template_of(site), site.gateway.sent("CreateFleet")
    assert base64.b64decode(template["LaunchTemplateData"]["UserData"]).decode() == spec["userData"]
    needed = spec["tags"] | {"kubernetes.io/cluster/minimal.example.com": "owned", "karpenter.sh/nodepool": "general"}
    specifications = [
        one for request in (fleet, template, template["LaunchTemplateData"]) for one in request["TagSpecifications"]
    ]
    assert len(specifications) == 6 and all(needed.items() <= tags_of(one).items() for one in specifications)

    # As `kops rolling-update` does.
    fake.TerminateInstances(["i-1"])
    site.look_again()
    eventually(lambda: [node["metadata"]["name"] for node in site.live.items(NODES)] == ["i-2"], "it is replaced")
    eventually(lambda: site.gateway.sent("DeleteLaunchTemplate"), "the template of the dry runs is deleted")
    site.cluster.call("DELETE", f"{CLAIMS}/{claim_of(site, 'i-2')['metadata']['name']}")
    eventually(lambda: site.gateway.sent("TerminateInstances"), "Tenon terminates one itself")
    resent = {"Resources": ["i-2"], "Tags": [{"Key": "KubernetesCluster", "Value": "minimal.example.com"}]}
    assert policy.refused("ec2", "CreateTags", resent) == [("CreateTags", "instance")], "the conditions are not heeded"
    assert [line["message"].split()[6] for line in tenon.logged("does not allow")] == [
        "GetProducts,",
        "DescribeInstanceStatus,",
    ]
