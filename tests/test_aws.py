"""Classes and launches of `tenon run --provider aws`, on a real control plane and a fake AWS with faults."""

import base64
import email
import json
import signal
import subprocess
import threading

import pytest
import yaml

from aws_rig import wire
from aws_rig.fake import SPOT_PRICE, ZONES
from aws_rig.fixtures import ON_DEMAND, SPEC, template_of, want_node
from aws_rig.gateway import AwsError, Gateway
from aws_rig.site import CAPACITY_TYPE, CLASSES, NODE_MEMORY, TYPE, ZONE, one_of, reason_of
from live import CLAIMS, DEPLOYMENTS, NODES, conditions, eventually, workload
from shadow_rig import Shadow

RECORD = "tenon.dev/ec2-launch-v1"
EFA = "vpc.amazonaws.com/efa"
PARTITION = "karpenter.k8s.aws/placement-group-partition"
TENANCY = "karpenter.k8s.aws/instance-tenancy"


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
        ("kubelet", {"maxPods": "vcpus * 8"}, "ValidationSucceeded", "KubeletExpressionsDisabled"),
        ("kubelet", {"maxPods": "vcpus *"}, "ValidationSucceeded", "InvalidKubeletConfiguration"),
        ("userData", "#" * 17000, "ValidationSucceeded", "UserDataSizeLimitExceeded"),
    ]:
        site.change_class(**{field: value})
        assert conditions(site.await_condition(kind, reason))["Ready"] == "False"
        site.change_class(**{field: SPEC.get(field)})
    site.gateway.denied = {"RunInstances"}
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
        if target == "spot":
            return "InvalidFleetConfiguration"
        if override["InstanceType"] == "m5.large":
            return "InsufficientInstanceCapacity"
        return "InsufficientFreeAddressesInSubnet" if override["SubnetId"] == "subnet-a1" else None

    fake.refusal = refusal
    want_node(site, one_of(CAPACITY_TYPE, "spot", "on-demand"), one_of(ZONE, ZONES[0]))
    labels = site.await_claim()["metadata"]["labels"]
    assert (labels[TYPE], labels[CAPACITY_TYPE]) == ("m5a.large", "on-demand")
    assert [instance["SubnetId"] for instance in fake.instances] == ["subnet-a2"]
    tokens = [fleet["ClientToken"] for fleet in site.gateway.sent("CreateFleet")]
    assert len(set(tokens)) == len(tokens) == 3


def test_a_discounted_type_is_tried_in_every_zone_before_any_other(site, fake):
    overlays = "/apis/karpenter.sh/v1alpha1/nodeoverlays"
    spec = {"priceAdjustment": "-35%", "requirements": [one_of("karpenter.k8s.aws/instance-family", "m5a")]}
    overlay = {"apiVersion": "karpenter.sh/v1alpha1", "kind": "NodeOverlay", "metadata": {"name": "plan"}, "spec": spec}
    site.cluster.call("POST", overlays, overlay)
    try:
        fake.refusal = lambda override, _: "Unsupported" if override["AvailabilityZone"] == ZONES[0] else None
        want_node(site, env={"FEATURE_GATES": "NodeOverlay=true"})
        labels = site.await_claim()["metadata"]["labels"]
    finally:
        site.cluster.call("DELETE", f"{overlays}/plan")
    assert (labels[TYPE], labels[ZONE]) == ("m5a.large", ZONES[1])
    assert site.gateway.sent("CreateFleet")[0]["OnDemandOptions"] == {"AllocationStrategy": "prioritized"}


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


def test_a_refusal_after_a_lost_reply_does_not_bring_a_second_instance(site, fake):
    def lose_reply(handle, request):
        handle(**request)
        raise ConnectionError

    site.gateway.faults["CreateFleet"] = [lose_reply, *[AwsError("InvalidLaunchTemplateName.NotFoundException")] * 2]
    fake.hidden = True
    want_node(site)
    assert site.await_claim()["status"]["providerID"].endswith("/i-1") and len(fake.instances) == 1
    assert len({fleet["ClientToken"] for fleet in site.gateway.sent("CreateFleet")}) == 1


def test_expressions_give_each_type_its_own_template(site, fake):
    kubelet = {"maxPods": "vcpus * 8", "kubeReserved": {"cpu": "50m", "memory": "11 * max_pods + 255"}}
    types = one_of(TYPE, "m5.large", "m5.xlarge")
    want_node(site, ON_DEMAND, types, kubelet=kubelet, env={"AWS_FEATURE_GATES": "NodeClassCEL=true"})
    allocatable = site.await_claim()["status"]["allocatable"]
    assert (allocatable["pods"], allocatable["cpu"], allocatable["memory"]) == ("16", "1950m", f"{7577 - 432 - 100}Mi")
    told = {}
    for config in site.gateway.sent("CreateFleet")[0]["LaunchTemplateConfigs"]:
        user_data = fake.templates[config["LaunchTemplateSpecification"]["LaunchTemplateName"]]["UserData"]
        (part,) = email.message_from_bytes(base64.b64decode(user_data)).get_payload()
        own = yaml.safe_load(part.get_payload())["spec"]["kubelet"]["config"]
        told[config["Overrides"][0]["InstanceType"]] = (own["maxPods"], own["kubeReserved"])
    assert told == {
        "m5.large": (16, {"cpu": "50m", "memory": "432Mi"}),
        "m5.xlarge": (32, {"cpu": "50m", "memory": "608Mi"}),
    }
    site.change_class(kubelet={"maxPods": "8 / (vcpus - 4) + 20"})
    failed = site.await_condition("ValidationSucceeded", "InvalidKubeletConfiguration")
    assert "fails for m5.xlarge" in json.dumps(failed["status"])


def test_dedicated_nodes_spread_over_partitions(site, fake):
    site.add_class(SPEC | {"placementGroupSelector": {"name": "racks"}})
    site.add_pool(ON_DEMAND, one_of(TENANCY, "dedicated"))
    apart = {"topologyKey": PARTITION, "labelSelector": {"matchLabels": {"app": "web"}}}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    site.live.add_pending("web", 2, "100m", affinity=affinity)
    site.start()
    site.live.await_running(2)
    placements = {one["InstanceId"]: one["Placement"] for one in fake.instances}
    assert sorted((one["GroupId"], one["PartitionNumber"], one["Tenancy"]) for one in placements.values()) == [
        ("pg-2", 1, "dedicated"),
        ("pg-2", 2, "dedicated"),
    ]
    for node in (node["metadata"] for node in site.live.items(NODES)):
        partition = str(placements[node["name"]]["PartitionNumber"])
        assert (node["labels"][PARTITION], node["labels"][TENANCY]) == (partition, "dedicated")


def test_efas_are_attached_for_the_pods_that_ask_or_as_the_class_lists_them(site, fake):
    def launched(count):
        eventually(lambda: len(fake.instances) == count, "another instance is launched")
        claim = site.await_claim(lambda claim: claim.get("status", {}).get("providerID", "").endswith(f"/i-{count}"))
        fields = ("NetworkCardIndex", "DeviceIndex", "InterfaceType")
        interfaces = template_of(site)["LaunchTemplateData"]["NetworkInterfaces"]
        capacity = claim["status"]["capacity"]
        return [tuple(map(one.get, fields)) for one in interfaces], capacity.get(EFA, "0"), capacity["pods"]

    def ask_for_efa(name):
        resources = {"requests": {"cpu": "3"}, "limits": {EFA: "1"}}
        spec = {"containers": [{"name": "app", "image": "app", "resources": resources}]}
        site.cluster.call("POST", DEPLOYMENTS, workload(name, spec))

    site.booting = False
    want_node(site, ON_DEMAND, one_of(TYPE, "m5.xlarge"))
    assert launched(1) == ([(None, 0, None)], "0", "38")
    ask_for_efa("first")
    assert launched(2) == ([(0, 0, "efa"), (1, 1, "efa")], "2", "38")
    listed = [(0, 0, "interface"), (0, 1, "efa-only")]
    fields = ("networkCardIndex", "deviceIndex", "interfaceType")
    site.change_class(networkInterfaces=[dict(zip(fields, one, strict=True)) for one in listed])
    site.await_condition("Ready", "Ready")
    ask_for_efa("second")
    assert launched(3) == (listed, "1", "29")


def test_every_sample_loads_and_each_linux_one_places_online_boutique(tenon, shared):
    samples = sorted((shared / "samples/karpenter").glob("aws-*.yaml"))
    assert samples
    for sample in samples:
        command = [tenon, "plan", "-f", sample, "-f", shared / "samples/apps/online-boutique.yaml", "-o", "json"]
        plan = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        systems = {node["labels"]["kubernetes.io/os"] for node in plan["nodes"]}
        assert (systems, plan["unschedulable"]) == ({"windows" if "windows" in sample.name else "linux"}, []), sample


def test_a_shadow_prices_and_plans_with_calls_that_only_read(site):
    acting = want_node(site)
    claim = site.await_claim()["metadata"]["name"]
    site.live.await_running(1)
    site.live.await_settled()
    acting.stop(signal.SIGKILL)
    # Each of these would have an acting Tenon write: a class to adopt and give a profile, and a claim to tag.
    with_role = {key: value for key, value in SPEC.items() if key != "instanceProfile"} | {"role": "nodes"}
    envelope = {"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": "other"}}
    site.cluster.call("POST", CLASSES, envelope | {"spec": with_role})
    site.cluster.call("PATCH", f"{CLAIMS}/{claim}", {"metadata": {"annotations": {"karpenter.k8s.aws/tagged": None}}})
    site.gateway.calls.clear()

    shadow = Shadow(site.live, site.start, "aws", INTERRUPTION_QUEUE="queue")
    eventually(lambda: shadow.said("compared cost", "actual-cost") == [["0.1022"]], "the node and its disk are priced")
    site.live.add_pending("more", 1, "3")
    eventually(lambda: shadow.said("would buy", "cost") == [["0.2522"]], "the pod is planned for")
    site.cluster.call("DELETE", f"{CLASSES}/other")
    shadow.stop_and_check_that_it_only_read()
    assert shadow.said("no effect", "setting") == [["--interruption-queue"]]
    assert {service for service, *_ in site.gateway.calls} >= {"ec2", "pricing"}
    assert [
        call for call in site.gateway.calls if call[0] == "sqs" or not call[1].startswith(("Describe", "Get"))
    ] == []
