"""What the modules that test against the fake or moto have in common."""

import sys

import botocore.session
import pytest
from botocore.config import Config

from cluster import free_port

from .fake import ZONES, Fake
from .gateway import AwsError, Gateway
from .site import CAPACITY_TYPE, Site, one_of

SPEC = {
    "amiSelectorTerms": [{"alias": "al2023@latest"}],
    "instanceProfile": "nodes",
    "securityGroupSelectorTerms": [{"name": "group-1"}],
    "subnetSelectorTerms": [{"tags": {"for": "nodes"}}],
}
ON_DEMAND = one_of(CAPACITY_TYPE, "on-demand")
RESERVATION_ID = "karpenter.k8s.aws/capacity-reservation-id"
RESERVATION = {
    "CapacityReservationId": "cr-1",
    "InstanceType": "m5.xlarge",
    "AvailabilityZone": ZONES[1],
    "AvailableInstanceCount": 1,
    "OwnerId": "123456789012",
    "InstanceMatchCriteria": "targeted",
}


class WithoutPrices:
    """moto has no Pricing API, and is slow to make up its spot prices."""

    def GetProducts(self, **_):
        raise AwsError("AccessDeniedException")

    def DescribeSpotPriceHistory(self, **_):
        raise AwsError("UnauthorizedOperation", 403)


@pytest.fixture(scope="module")
def moto(live_module):
    """Makes clients of a moto server, whose port is its `port`."""
    port = free_port()
    live_module.cluster.spawn("moto", [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)])

    def client(service):
        keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
        config = Config(proxies={}, retries={"max_attempts": 10})
        return botocore.session.get_session().create_client(
            service, "us-east-1", endpoint_url=f"http://127.0.0.1:{port}", config=config, **keys
        )

    client.port = port
    client("sqs").list_queues()  # retries until the server is up
    return client


@pytest.fixture
def fake():
    return Fake()


@pytest.fixture
def site(live, fake):
    site = Site(live, Gateway(), fake.running)
    site.gateway.fake = fake
    yield site
    site.close()


def want_node(site, *requirements, env=None, pods=1, **spec):
    """Starts Tenon with a class, a pool and pending pods, each of which needs a node of its own."""
    site.add_class(SPEC | spec)
    site.add_pool(*requirements or [ON_DEMAND])
    site.live.add_pending("web", pods, "1")
    return site.start(**env or {})


def template_of(site):
    """The first of the last fleet."""
    (config, *_) = site.gateway.sent("CreateFleet")[-1]["LaunchTemplateConfigs"]
    name = config["LaunchTemplateSpecification"]["LaunchTemplateName"]
    return next(one for one in site.gateway.sent("CreateLaunchTemplate") if one["LaunchTemplateName"] == name)
