"""A small AWS, for what moto lacks or gets wrong. Methods are named after actions, and take what boto3's do."""

import contextlib
import json
import queue
import threading
from datetime import UTC, datetime

from . import wire
from .gateway import AwsError

ZONES = ["us-east-1a", "us-east-1b"]
MESSAGES = {"InvalidFleetConfiguration": "The instance type is not supported in your requested Availability Zone."}
PRICES = {"m5.large": 0.1, "m5a.large": 0.11, "m5.xlarge": 0.25}
ZONE_IDS = dict(zip(ZONES, ["use1-az6", "use1-az1"], strict=True))
CLUSTER_ARN = "arn:aws:eks:us-east-1:123456789012:cluster/demo"
SPOT_PRICE = 0.03
ALIAS = "/aws/service/eks/optimized-ami/1.34/amazon-linux-2023/x86_64/standard/recommended/image_id"


def tags_of(item):
    return {tag["Key"]: tag["Value"] for tag in item.get("Tags", [])}


def tagged(specifications, resource):
    return next(one["Tags"] for one in specifications if one["ResourceType"] == resource)


def paged(name, items, token):
    """An empty page first, and then one item a page."""
    index = int(token or 0)
    return {name: items[max(index - 1, 0) : index]} | ({"NextToken": str(index + 1)} if index < len(items) else {})


def selected(items, filters, **fields):
    def value(item, name):
        return tags_of(item).get(name[4:]) if name.startswith("tag:") else item[fields[name.replace("-", "_")]]

    return [item for item in items if all(value(item, one["Name"]) in one["Values"] for one in filters)]


def shape(name):
    """The largest has two network cards, each of which takes an EFA."""
    size = 2 if name.endswith("xlarge") else 1
    network = {
        "NetworkCards": [{"MaximumNetworkInterfaces": 2 + size}] * size,
        "Ipv4AddressesPerInterface": 10,
        "Ipv6Supported": True,
    }
    return {
        "InstanceType": name,
        "Hypervisor": "nitro",
        "SupportedUsageClasses": ["on-demand", "spot"],
        "ProcessorInfo": {"SupportedArchitectures": ["x86_64"]},
        "VCpuInfo": {"DefaultVCpus": 2 * size},
        "MemoryInfo": {"SizeInMiB": 8192 * size},
        "NetworkInfo": network | ({"EfaInfo": {"MaximumEfaInterfaces": 2}} if size == 2 else {}),
        "PlacementGroupInfo": {"SupportedStrategies": ["partition", "spread"]},
    }


class Fake:
    def __init__(self):
        subnets = [("subnet-a1", ZONES[0], 900), ("subnet-a2", ZONES[0], 100), ("subnet-b1", ZONES[1], 500)]
        self.subnets = [
            {
                "SubnetId": name,
                "AvailabilityZone": zone,
                "AvailabilityZoneId": ZONE_IDS[zone],
                "AvailableIpAddressCount": free,
                "Tags": [{"Key": "for", "Value": "nodes"}],
            }
            for name, zone, free in subnets
        ]
        self.groups = [{"GroupId": f"sg-{number}", "GroupName": f"group-{number}"} for number in (1, 2)]
        self.images = [
            {"ImageId": f"ami-{number}", "Architecture": "x86_64", "State": "available"} for number in (1, 2)
        ]
        self.instances, self.templates, self.fleets = [], {}, {}
        self.reservations, self.statuses, self.shifts = [], [], []
        self.placement_groups = {
            "apart": {"GroupId": "pg-1", "Strategy": "spread"},
            "racks": {"GroupId": "pg-2", "Strategy": "partition", "PartitionCount": 2},
        }
        self.messages = queue.Queue()
        self.hidden = False  # eventual consistency: no instance is listed
        self.refusal = lambda override, target: None  # the error code that an override of a fleet meets
        self.lock = threading.Lock()

    def running(self):
        return [instance for instance in self.instances if instance["State"]["Name"] == "running"]

    def instance(self, name):
        return next(one for one in self.instances if one["InstanceId"] == name)

    def GetManagedResource(self, resourceIdentifier):
        assert resourceIdentifier == CLUSTER_ARN
        return {"zonalShifts": self.shifts}

    def GetQueueUrl(self, QueueName):
        return {"QueueUrl": f"https://sqs.test/{QueueName}"}

    def ReceiveMessage(self, **_):
        with contextlib.suppress(queue.Empty):
            return {"Messages": [{"Body": json.dumps(self.messages.get(timeout=2)), "ReceiptHandle": "receipt"}]}
        return {}

    def DeleteMessage(self, **_):
        return {}

    def AssumeRoleWithWebIdentity(self, **_):
        keys = {"AccessKeyId": wire.KEY, "SecretAccessKey": wire.SECRET, "SessionToken": wire.TOKEN}
        return {"Credentials": keys | {"Expiration": datetime(2999, 1, 1, tzinfo=UTC)}}

    def DescribeInstanceTypes(self, NextToken=None, **_):
        return paged("InstanceTypes", [shape(name) for name in PRICES], NextToken)

    def DescribeInstanceTypeOfferings(self, **_):
        return {
            "InstanceTypeOfferings": [{"InstanceType": name, "Location": zone} for name in PRICES for zone in ZONES]
        }

    def GetProducts(self, NextToken=None, **_):
        def product(name, price):
            rates = {"free": {"pricePerUnit": {"USD": "0.0000"}}, "paid": {"pricePerUnit": {"USD": str(price)}}}
            terms = {"OnDemand": {"sku": {"priceDimensions": rates}}}
            return json.dumps({"product": {"attributes": {"instanceType": name}}, "terms": terms})

        return paged("PriceList", [product(*entry) for entry in PRICES.items()], NextToken)

    def DescribeSpotPriceHistory(self, **_):
        history = [(SPOT_PRICE, datetime(2025, 1, 2, tzinfo=UTC)), (9, datetime(2025, 1, 1, tzinfo=UTC))]
        entry = {"InstanceType": "m5.large", "AvailabilityZone": ZONES[0]}
        return {"SpotPriceHistory": [entry | {"SpotPrice": str(price), "Timestamp": time} for price, time in history]}

    def GetParameter(self, Name):
        if Name != ALIAS:
            raise AwsError("ParameterNotFound")
        return {"Parameter": {"Value": "ami-1"}}

    def DescribeCluster(self, name):
        network = {"serviceIpv4Cidr": "10.100.0.0/16"}
        return {"cluster": {"arn": CLUSTER_ARN, "endpoint": "https://eks.test", "kubernetesNetworkConfig": network}}

    def DescribeSubnets(self, Filters, NextToken=None, **_):
        return paged("Subnets", selected(self.subnets, Filters, subnet_id="SubnetId"), NextToken)

    def DescribeSecurityGroups(self, Filters, **_):
        return {"SecurityGroups": selected(self.groups, Filters, group_id="GroupId", group_name="GroupName")}

    def DescribeImages(self, Filters, **_):
        return {"Images": selected(self.images, Filters, image_id="ImageId", state="State")}

    def DescribeCapacityReservations(self, CapacityReservationIds, **_):
        return {
            "CapacityReservations": [
                one for one in self.reservations if one["CapacityReservationId"] in CapacityReservationIds
            ]
        }

    def DescribePlacementGroups(self, GroupNames):
        if GroupNames[0] not in self.placement_groups:
            raise AwsError("InvalidPlacementGroup.Unknown")
        return {"PlacementGroups": [self.placement_groups[GroupNames[0]] | {"State": "available"}]}

    def GetInstanceProfile(self, InstanceProfileName):
        if InstanceProfileName != "nodes":
            raise AwsError("NoSuchEntity", 404)
        return {"InstanceProfile": {"InstanceProfileName": "nodes"}}

    def ListInstanceProfiles(self, **_):
        return {"InstanceProfiles": []}

    def CreateLaunchTemplate(self, LaunchTemplateName, LaunchTemplateData, TagSpecifications):
        if LaunchTemplateName in self.templates:
            raise AwsError("InvalidLaunchTemplateName.AlreadyExistsException")
        self.templates[LaunchTemplateName] = LaunchTemplateData | {"Tags": tagged(TagSpecifications, "launch-template")}
        return {}

    def DescribeLaunchTemplates(self, Filters, **_):
        listed = [{"LaunchTemplateName": name, "Tags": data["Tags"]} for name, data in list(self.templates.items())]
        return {"LaunchTemplates": selected(listed, Filters)}

    def DeleteLaunchTemplate(self, LaunchTemplateName):
        if not self.templates.pop(LaunchTemplateName, None):
            raise AwsError("InvalidLaunchTemplateName.NotFoundException")
        return {}

    def CreateFleet(self, **request):
        with self.lock:
            if request["ClientToken"] not in self.fleets:
                self.fleets[request["ClientToken"]] = (request, self._fleet(request))
            first, reply = self.fleets[request["ClientToken"]]
        assert request == first, "a client token came back with other parameters"
        return reply

    def _fleet(self, request):
        target, errors = request["TargetCapacitySpecification"]["DefaultTargetCapacityType"], []
        configs = request["LaunchTemplateConfigs"]
        choices = [
            (one, config["LaunchTemplateSpecification"]["LaunchTemplateName"])
            for config in configs
            for one in config["Overrides"]
        ]
        if any(name not in self.templates for _, name in choices):
            raise AwsError("InvalidLaunchTemplateName.NotFoundException")
        for override, name in sorted(
            choices, key=lambda one: float(one[0].get("Priority", PRICES[one[0]["InstanceType"]]))
        ):
            named = {"LaunchTemplateAndOverrides": {"Overrides": override}}
            if code := self.refusal(override, target):
                errors.append(named | {"ErrorCode": code, "ErrorMessage": MESSAGES.get(code, "none left")})
                continue
            instance = self._launch(
                self.templates[name], override, target, tagged(request["TagSpecifications"], "instance")
            )
            return {
                "Errors": errors,
                "Instances": [named | {"InstanceIds": [instance], "InstanceType": override["InstanceType"]}],
            }
        return {"Errors": errors, "Instances": []}

    def _launch(self, template, override, target, tags):
        reservation = template.get("CapacityReservationSpecification", {})
        instance = {
            "InstanceId": f"i-{len(self.instances) + 1}",
            "State": {"Name": "running"},
            **{field: override[field] for field in ("InstanceType", "ImageId", "SubnetId")},
            "Placement": {"AvailabilityZone": override["AvailabilityZone"], **template.get("Placement", {})},
            "SecurityGroups": [{"GroupId": group} for group in template["NetworkInterfaces"][0]["Groups"]],
            "CapacityReservationSpecification": reservation,
            **reservation.get("CapacityReservationTarget", {}),
            **({"InstanceLifecycle": "spot"} if target == "spot" else {}),
            "Tags": list(tags),
        }
        self.instances.append(instance)
        return instance["InstanceId"]

    def DescribeInstances(self, Filters, **_):
        found = [] if self.hidden else selected(self.instances, Filters, instance_id="InstanceId")
        return json.loads(json.dumps({"Reservations": [{"Instances": [instance]} for instance in found]}))

    def DescribeInstanceStatus(self, **_):
        return {"InstanceStatuses": list(self.statuses)}

    def CreateTags(self, Resources, Tags):
        assert {tag["Key"] for tag in Tags} <= {"Name", "karpenter.sh/nodeclaim"}, (
            "IAM policies allow no other later tag"
        )
        self.instance(*Resources)["Tags"] += Tags
        return {}

    def TerminateInstances(self, InstanceIds):
        self.instance(*InstanceIds)["State"] = {"Name": "terminated"}
        return {}
