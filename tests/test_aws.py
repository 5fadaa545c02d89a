"""`tenon run --provider aws` on a real control plane, against a fake AWS with faults."""

import base64
import json
import signal
import subprocess
import threading
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from aws_rig import wire
from aws_rig.fake import SPOT_PRICE, ZONES, Fake, tags_of
from aws_rig.gateway import AwsError, Gateway
from aws_rig.site import CAPACITY_TYPE, CLASS, NODE_MEMORY, TYPE, ZONE, Site, one_of, reason_of
from live import CLAIMS, NODES, conditions, eventually

SPEC = {
    "amiSelectorTerms": [{"alias": "al2023@latest"}],
    "instanceProfile": "nodes",
    "securityGroupSelectorTerms": [{"name": "group-1"}],
    "subnetSelectorTerms": [{"tags": {"for": "nodes"}}],
}
ON_DEMAND = one_of(CAPACITY_TYPE, "on-demand")
RECORD = "tenon.dev/ec2-launch-v1"
HASH = "karpenter.k8s.aws/ec2nodeclass-hash"
RESERVATION_ID = "karpenter.k8s.aws/capacity-reservation-id"
RESERVATION = {
    "CapacityReservationId": "cr-1",
    "InstanceType": "m5.xlarge",
    "AvailabilityZone": ZONES[1],
    "AvailableInstanceCount": 1,
    "OwnerId": "123456789012",
    "InstanceMatchCriteria": "targeted",
}


@pytest.fixture
def fake():
    return Fake()


@pytest.fixture
def site(live, fake):
    site = Site(live, Gateway(), fake.running)
    site.gateway.fake = fake
    yield site
    site.close()


def want_node(site, *requirements, **spec):
    """Starts Tenon with a class, a pool and a pending pod."""
    site.add_class(SPEC | spec)
    site.add_pool(*requirements or [ON_DEMAND])
    site.live.add_pending("web", 1, "1")
    return site.start()


def template_of(site):
    (config, *_) = site.gateway.sent("CreateFleet")[-1]["LaunchTemplateConfigs"]
    name = config["LaunchTemplateSpecification"]["LaunchTemplateName"]
    return next(one for one in site.gateway.sent("CreateLaunchTemplate") if one["LaunchTemplateName"] == name)


def test_catalog_is_read_through_empty_pages_and_throttling(tenon, fake):
    gateway = Gateway()
    gateway.fake = fake
    gateway.faults["DescribeInstanceTypes"] = [None, AwsError("RequestLimitExceeded", 503)]
    gateway.faults["GetProducts"] = [AwsError("ThrottlingException")]
    command = [tenon, "catalog", "--provider", "aws", "--region", "us-east-1", "-o", "json"]
    done = subprocess.run(command, env=gateway.environment(), capture_output=True, text=True, check=False)
    gateway.close()
    assert (done.returncode, done.stderr) == (0, "")
    types = {entry["name"]: entry for entry in json.loads(done.stdout)}
    prices = {name: sorted(offering["Price"] for offering in entry["offerings"]) for name, entry in types.items()}
    assert prices == {"m5.large": [SPOT_PRICE, 0.1, 0.1], "m5a.large": [0.11, 0.11], "m5.xlarge": [0.25, 0.25]}
    assert types["m5.large"]["allocatable"]["memory"] == "6903Mi"


@pytest.mark.parametrize("source", ["AssumeRoleWithWebIdentity", "Credentials"], ids=["IRSA", "Pod Identity"])
def test_a_pods_credentials_are_kept_until_aws_says_that_they_expired(tenon, fake, tmp_path, source):
    gateway, token = Gateway(), tmp_path / "token"
    gateway.fake = fake
    gateway.faults["GetProducts"] = [AwsError("ExpiredTokenException")]
    token.write_text("dummy-token")
    env = {
        name: value for name, value in gateway.environment().items() if value not in (wire.KEY, wire.SECRET, wire.TOKEN)
    }
    if source == "Credentials":
        env["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = f"{gateway.url}/pod-identity"
        env["AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"] = str(token)
    else:
        env |= {"AWS_ROLE_ARN": "arn:aws:iam::123456789012:role/tenon", "AWS_WEB_IDENTITY_TOKEN_FILE": str(token)}
    done = subprocess.run([tenon, "catalog", "--provider", "aws"], env=env, capture_output=True, text=True, check=False)
    gateway.close()
    assert (done.returncode, done.stderr) == (0, "")
    assert ["dummy-token" in request.values() for request in gateway.sent(source)] == [True, True]


def test_each_fault_in_a_class_is_named_in_its_status(site):
    site.add_class(SPEC)
    site.start()
    status = site.await_condition("Ready", "Ready")["status"]
    assert [subnet["id"] for subnet in status["subnets"]] == ["subnet-a1", "subnet-b1", "subnet-a2"]
    assert ([image["id"] for image in status["amis"]], status["instanceProfile"]) == (["ami-1"], "nodes")
    for field, value, kind, reason in [
        ("amiSelectorTerms", [{"alias": "al2@latest"}], "AMIsReady", "UnsupportedAlias"),
        ("amiSelectorTerms", [{"alias": "al2023@v0"}], "AMIsReady", "AMINotFound"),
        ("subnetSelectorTerms", [{"id": "subnet-0"}], "SubnetsReady", "SubnetsNotFound"),
        ("securityGroupSelectorTerms", [{"id": "sg-0"}], "SecurityGroupsReady", "SecurityGroupsNotFound"),
        ("placementGroupSelector", {"name": "none"}, "PlacementGroupReady", "PlacementGroupNotFound"),
        ("instanceProfile", "none", "ValidationSucceeded", "InstanceProfileNotFound"),
        ("kubelet", {"maxPods": "vcpus * 8"}, "ValidationSucceeded", "InvalidKubeletConfiguration"),
        ("userData", "#" * 17000, "ValidationSucceeded", "UserDataSizeLimitExceeded"),
    ]:
        site.change_class(**{field: value})
        assert conditions(site.await_condition(kind, reason))["Ready"] == "False"
        site.change_class(**{field: SPEC.get(field)})
    site.gateway.allowed = {f"{service}:{action}" for service, action, _ in site.gateway.calls} - {"ec2:RunInstances"}
    site.change_class(detailedMonitoring=True)
    site.await_condition("ValidationSucceeded", "RunInstancesAuthCheckFailed")


def test_class_settings_reach_the_template_and_the_fleet(site):
    ebs = {
        "volumeSize": "100G",
        "snapshotID": "snap-1",
        "volumeInitializationRate": 100,
        "kmsKeyID": "key",
        "iops": 4000,
    }
    tenon = want_node(
        site,
        associatePublicIPAddress=False,
        blockDeviceMappings=[{"deviceName": "/dev/xvda", "ebs": ebs}],
        connectionTracking={"udpTimeout": 40},
        context="ctx",
        cpuOptions={"nestedVirtualization": "disabled"},
        ipPrefixCount=2,
        placementGroupSelector={"name": "apart"},
        userData="echo hunter2",
    )
    claim = site.await_claim(
        lambda claim: "karpenter.k8s.aws/tagged" in claim["metadata"]["annotations"], "it is tagged"
    )
    data, (fleet,) = template_of(site)["LaunchTemplateData"], site.gateway.sent("CreateFleet")
    assert data["BlockDeviceMappings"][0]["Ebs"] == {
        "VolumeSize": 94,
        "SnapshotId": "snap-1",
        "VolumeInitializationRate": 100,
        "KmsKeyId": "key",
        "Iops": 4000,
    }
    assert data["NetworkInterfaces"] == [
        {
            "AssociatePublicIpAddress": False,
            "ConnectionTrackingSpecification": {"UdpTimeout": 40},
            "DeviceIndex": 0,
            "Groups": ["sg-1"],
            "Ipv4PrefixCount": 2,
        }
    ]
    assert (data["Placement"], data["MetadataOptions"]["HttpTokens"]) == ({"GroupId": "pg-1"}, "required")
    assert (fleet["Context"], fleet["OnDemandOptions"]) == ("ctx", {"AllocationStrategy": "lowest-price"})
    assert claim["metadata"]["labels"]["karpenter.k8s.aws/placement-group-id"] == "pg-1"
    assert RECORD not in claim["metadata"]["annotations"] and not reason_of(claim, "Drifted")
    assert not any(secret in tenon.log.read_text() for secret in ("hunter2", wire.SECRET, wire.TOKEN))

    # The next node of the type is expected to have the memory that this one turned out to have.
    assert claim["status"]["capacity"]["memory"] == "7577Mi"
    site.live.add_pending("more", 1, "1500m")
    site.await_claim(
        lambda claim: claim.get("status", {}).get("capacity", {}).get("memory") == NODE_MEMORY, "it learns"
    )


def test_shortages_fall_back_to_other_subnets_types_and_capacity_types(site, fake):
    def refusal(override, target):
        if target == "spot" or override["InstanceType"] == "m5.large":
            return "InsufficientInstanceCapacity"
        return "InsufficientFreeAddressesInSubnet" if override["SubnetId"] == "subnet-a1" else None

    fake.refusal = refusal
    want_node(site, one_of(CAPACITY_TYPE, "spot", "on-demand"), one_of(ZONE, ZONES[0]))
    labels = site.await_claim()["metadata"]["labels"]
    assert (labels[TYPE], labels[CAPACITY_TYPE]) == ("m5a.large", "on-demand")
    assert [instance["SubnetId"] for instance in fake.instances] == ["subnet-a2"]
    tokens = [fleet["ClientToken"] for fleet in site.gateway.sent("CreateFleet")]
    assert len(set(tokens)) == len(tokens) == 3


def test_offerings_that_failed_beside_a_launch_are_not_asked_for_again(site, fake):
    fake.refusal = lambda override, _: (
        "InsufficientInstanceCapacity" if override["InstanceType"] == "m5.large" else None
    )
    want_node(site)
    site.await_claim()
    site.live.add_pending("more", 1, "1500m")
    site.live.await_running(2)
    first, second = (json.dumps(fleet["LaunchTemplateConfigs"]) for fleet in site.gateway.sent("CreateFleet"))
    assert "m5.large" in first and "m5.large" not in second


def test_a_template_that_vanished_is_made_again(site, fake):
    site.gateway.faults["CreateFleet"] = [lambda handle, request: fake.templates.clear() or handle(**request)]
    tenon = want_node(site)
    site.await_claim()
    assert (len(site.gateway.sent("CreateFleet")), len(fake.instances), tenon.logged("cloud failed")) == (2, 1, [])


@pytest.mark.parametrize("hidden", [False, True])
def test_a_crash_in_mid_launch_leaks_nothing(site, fake, hidden):
    launched, records = threading.Event(), []

    def crash(handle, request):
        records.append(json.loads(site.claims()[0]["metadata"]["annotations"][RECORD]))
        handle(**request)
        site.live.started[0].stop(signal.SIGKILL)
        launched.set()
        raise ConnectionError

    site.gateway.faults["CreateFleet"] = [crash]
    fake.hidden = hidden
    want_node(site)
    eventually(launched.is_set, "the fleet is launched")
    # Were the request made afresh, it would name other subnets.
    fake.subnets[1]["AvailableIpAddressCount"] = 5000
    site.start()
    claim = site.await_claim()
    assert claim["status"]["providerID"].endswith("/i-1") and len(fake.instances) == 1
    token = f"{claim['metadata']['uid']}-{records[0]['number']}"
    assert [fleet["ClientToken"] for fleet in site.gateway.sent("CreateFleet")] == [token] * (2 if hidden else 1)


def test_a_fresh_instance_that_ec2_does_not_list_yet_is_waited_for(site, fake):
    site.booting, fake.hidden = False, True
    tenon = want_node(site)
    name = site.await_claim(lambda claim: conditions(claim).get("Launched") == "True")["metadata"]["name"]
    site.cluster.call("DELETE", f"{CLAIMS}/{name}")
    eventually(lambda: "does not list the new instance" in tenon.log.read_text(), "Tenon has looked for it")
    assert name in [claim["metadata"]["name"] for claim in site.claims()]
    fake.hidden = False
    eventually(lambda: fake.instances[0]["State"]["Name"] == "terminated", "it is terminated")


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
    # Each reason outranks the one before.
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
    del fake.instances[0]["CapacityReservationId"]
    site.change_class(ipPrefixCount=1)
    site.await_claim(lambda claim: claim["metadata"]["labels"][CAPACITY_TYPE] == "on-demand", "it is relabelled")
    assert RESERVATION_ID not in site.live.items(NODES)[0]["metadata"]["labels"]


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
    site.change_class(ipPrefixCount=1)
    site.await_claim(lambda claim: "deletionTimestamp" in claim["metadata"], "it is deleted")


def test_an_instance_that_fails_its_status_checks_is_deleted_without_grace(site, fake):
    check = {"Status": "failed", "ImpairedSince": datetime.now(UTC) - timedelta(minutes=3)}
    fake.statuses = [{"InstanceId": "i-1", "SystemStatus": {"Status": "impaired", "Details": [check]}}]
    want_node(site)
    claim = site.await_claim(lambda claim: "deletionTimestamp" in claim["metadata"], "it is deleted")
    assert "karpenter.sh/nodeclaim-termination-timestamp" in claim["metadata"]["annotations"]


def test_kops_objects_are_served_within_kops_policy(site, fake, shared):
    samples = shared / "samples/kops"
    statements = json.loads((samples / "controller-iam-policy.json").read_text())["Statement"]
    allowed = {
        action
        for one in statements
        for action in ([one["Action"]] if isinstance(one["Action"], str) else one["Action"])
    }
    site.gateway.allowed = allowed - {"pricing:GetProducts", "ec2:DescribeInstanceStatus"}
    spec = next(yaml.safe_load_all((samples / "expected.yaml").read_text()))["spec"]
    spec["userData"] = (samples / "userdata-karpenter-nodes-default.txt").read_text()
    site.add_class(spec | SPEC | {"amiSelectorTerms": [{"id": "ami-1"}]})
    site.add_pool(ON_DEMAND, metadata={"labels": {"node-role.kubernetes.io/node": ""}})
    site.live.add_pending("web", 1, "1")
    tenon = site.start(CLUSTER_NAME="minimal.example.com", CLUSTER_ENDPOINT="https://api.internal")
    site.live.await_running(1)

    template, (fleet,) = template_of(site), site.gateway.sent("CreateFleet")
    assert base64.b64decode(template["LaunchTemplateData"]["UserData"]).decode() == spec["userData"]
    needed = spec["tags"] | {"kubernetes.io/cluster/minimal.example.com": "owned", "karpenter.sh/nodepool": "general"}
    specifications = [
        one for request in (fleet, template, template["LaunchTemplateData"]) for one in request["TagSpecifications"]
    ]
    assert len(specifications) == 5 and all(needed.items() <= tags_of(one).items() for one in specifications)

    # As `kops rolling-update` does.
    fake.TerminateInstances(["i-1"])
    site.change_class(ipPrefixCount=1)
    eventually(lambda: [node["metadata"]["name"] for node in site.live.items(NODES)] == ["i-2"], "it is replaced")
    assert {f"{service}:{action}" for service, action, _ in site.gateway.calls} <= allowed
    assert [line["message"].split()[6] for line in tenon.logged("does not allow")] == [
        "GetProducts,",
        "DescribeInstanceStatus,",
    ]


def test_every_sample_loads_and_each_linux_one_places_online_boutique(tenon, shared):
    samples = sorted((shared / "samples/karpenter").glob("aws-*.yaml"))
    assert samples
    for sample in samples:
        command = [tenon, "plan", "-f", sample, "-f", shared / "samples/apps/online-boutique.yaml", "-o", "json"]
        plan = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        systems = {node["labels"]["kubernetes.io/os"] for node in plan["nodes"]}
        assert (systems, plan["unschedulable"]) == ({"windows" if "windows" in sample.name else "linux"}, []), sample
