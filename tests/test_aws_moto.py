"""`tenon run --provider aws` from a pending pod to an empty account, with moto for AWS."""

import base64
import email
import json
import subprocess

import pytest
import yaml

from aws_rig.fake import tags_of
from aws_rig.fixtures import WithoutPrices
from aws_rig.gateway import Gateway
from aws_rig.site import CAPACITY_TYPE, CLASS, CLASSES, TYPE, Site, one_of
from live import NODES, POOLS, eventually

# YAML 1.1 would read none of these as text unless it is quoted.
TAINTS = [
    {"key": f"taint-{index}", "value": value, "effect": "PreferNoSchedule"}
    for index, value in enumerate(["no", "0123", "1.5", "null"])
]


@pytest.fixture
def site(live, moto):
    ec2 = moto("ec2")

    def running():
        reply = ec2.describe_instances(Filters=[{"Name": "instance-state-name", "Values": ["running"]}])
        return [instance for reservation in reply["Reservations"] for instance in reservation["Instances"]]

    site = Site(live, Gateway(), running)
    site.gateway.fake, site.gateway.moto_port = WithoutPrices(), moto.port
    yield site
    site.close()


def test_the_live_catalog_describes_types_as_the_embedded_one_does(tenon, site):
    def types(*arguments):
        command = [tenon, "catalog", "--capacity-type", "on-demand", "-o", "json", *arguments]
        done = subprocess.run(command, env=site.gateway.environment(), capture_output=True, check=True)
        return {
            one["name"]: [one[part] for part in ("labels", "resources", "allocatable")]
            for one in json.loads(done.stdout)
        }

    live, embedded = types("--provider", "aws"), types()
    assert len(embedded) > 800
    assert [(live.get(name), entry) for name, entry in embedded.items() if live.get(name) != entry][:1] == []


def test_nodes_are_launched_interrupted_drifted_and_cleaned_up(site, moto):
    ec2, iam, sqs = moto("ec2"), moto("iam"), moto("sqs")
    role = iam.create_role(RoleName="node", AssumeRolePolicyDocument="{}")["Role"]["Arn"]
    moto("eks").create_cluster(
        name="demo", roleArn=role, resourcesVpcConfig={}, kubernetesNetworkConfig={"serviceIpv4Cidr": "10.100.0.0/16"}
    )
    queue = sqs.create_queue(QueueName="interruptions")["QueueUrl"]
    subnet = ec2.describe_subnets(Filters=[{"Name": "availability-zone", "Values": ["us-east-1a"]}])["Subnets"][0]
    ec2.create_tags(Resources=[subnet["SubnetId"]], Tags=[{"Key": "discovery", "Value": "demo"}])
    old, new, *_ = (image["ImageId"] for image in ec2.describe_images()["Images"] if image["Architecture"] == "x86_64")
    site.add_class(
        {
            "amiFamily": "AL2023",
            "amiSelectorTerms": [{"id": old}],
            "kubelet": {"maxPods": 20},
            "role": "node",
            "securityGroupSelectorTerms": [{"name": "default"}],
            "subnetSelectorTerms": [{"tags": {"discovery": "*"}}],
            "tags": {"team": "a & b"},
            "userData": "#!/bin/sh\necho hello",
        }
    )
    site.add_pool(
        one_of(CAPACITY_TYPE, "on-demand"), one_of(TYPE, "m5.large"), metadata={"labels": {"team": "a"}}, taints=TAINTS
    )
    site.live.add_pending("web", 1, "1")
    site.start(INTERRUPTION_QUEUE="interruptions")
    site.live.await_running(1)

    eventually(lambda: "Name" in tags_of(site.running()[0]), "the instance is named after its node")
    (first,), (claim,) = site.running(), site.claims()
    assert {key: value for key, value in tags_of(first).items() if not key.startswith("aws:")} == {
        "Name": first["InstanceId"],
        "eks:eks-cluster-name": "demo",
        "karpenter.k8s.aws/ec2nodeclass": "default",
        "karpenter.sh/nodeclaim": claim["metadata"]["name"],
        "karpenter.sh/nodepool": "general",
        "kubernetes.io/cluster/demo": "owned",
        "team": "a & b",
    }
    (profile,) = iam.list_instance_profiles()["InstanceProfiles"]
    template = site.gateway.sent("CreateLaunchTemplate")[-1]["LaunchTemplateData"]
    assert (template["IamInstanceProfile"]["Name"], profile["Roles"][0]["Arn"]) == (
        profile["InstanceProfileName"],
        role,
    )
    script, config = email.message_from_bytes(base64.b64decode(template["UserData"])).get_payload()
    assert (script.get_payload(), config.get_content_type()) == ("#!/bin/sh\necho hello", "application/node.eks.aws")
    spec = yaml.safe_load(config.get_payload())["spec"]
    assert spec["kubelet"]["config"] == {
        "maxPods": 20,
        "registerWithTaints": [{"key": "karpenter.sh/unregistered", "effect": "NoExecute"}, *TAINTS],
    }
    assert "team=a" in spec["kubelet"]["flags"][0] and spec["cluster"]["cidr"] == "10.100.0.0/16"

    def warning(instance):
        kind = "EC2 Spot Instance Interruption Warning"
        return json.dumps(
            {"version": "0", "source": "aws.ec2", "detail-type": kind, "detail": {"instance-id": instance}}
        )

    for body in ["not JSON", warning("i-foreign"), warning(first["InstanceId"]), warning(first["InstanceId"])]:
        sqs.send_message(QueueUrl=queue, MessageBody=body)
    eventually(lambda: [one["InstanceId"] != first["InstanceId"] for one in site.running()] == [True], "it is replaced")
    site.live.await_running(1)
    assert len(site.gateway.sent("DeleteMessage")) == 4

    site.change_class(amiSelectorTerms=[{"id": new}])
    site.await_drift("AMIDrift")

    # The control plane's garbage collector deletes the pool's claims.
    site.cluster.call("DELETE", f"{POOLS}/general")
    eventually(lambda: not site.running() and not site.live.items(NODES), "no instance or node is left")
    eventually(lambda: not ec2.describe_launch_templates()["LaunchTemplates"], "no template is left")
    site.cluster.call("DELETE", CLASS)
    eventually(lambda: not site.live.items(CLASSES), "the class is gone")
    assert iam.list_instance_profiles()["InstanceProfiles"] == []
