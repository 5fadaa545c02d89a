"""What the churn benchmark runs on: a stand-in for EC2 that counts its instances, and supervised replicas of Tenon."""

import contextlib
import http.client
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from cluster import Cluster, Object, free_port

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
from aws_rig.fake import Fake, tags_of
from aws_rig.gateway import Gateway

NODES = "/api/v1/nodes"
PODS = "/api/v1/namespaces/default/pods"
LEASE = "/apis/coordination.k8s.io/v1/namespaces/default/leases/karpenter-leader-election"
UNREGISTERED = "karpenter.sh/unregistered"
BOOT_SECONDS = 3
# EC2 too stops listing an instance some time after its end.
LISTED_SECONDS = 60
SAMPLE_SECONDS = 10
# A replica rightly ends with one of these when the API server is away, and its pod is then restarted.
EXCUSES = ("lost the leader election", "cannot reach the cluster")


class Repeated:
    """Calls `step` every second until stopped, through outages of the API server."""

    def __init__(self, step: Callable[[], None]) -> None:
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, args=[step], daemon=True)
        self._thread.start()

    def _run(self, step: Callable[[], None]) -> None:
        while not self._stopped.wait(1):
            with contextlib.suppress(OSError, RuntimeError, http.client.HTTPException):
                step()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()


@dataclass
class Launch:
    claim: str
    pool: str
    seen: float
    has_node: bool = False
    ended: float | None = None


class Cloud:
    """EC2, and its instances' kubelets. They poll, because a restart of the API server ends every watch."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self.ec2, self.gateway = cluster, Fake(), Gateway()
        self.gateway.fake = self.ec2
        self.launches: dict[str, Launch] = {}
        self.loop = Repeated(self._step)

    def running(self) -> set[str]:
        return {instance["InstanceId"] for instance in self.ec2.running()}

    def _step(self) -> None:
        now = time.monotonic()
        self.gateway.calls.clear()
        for instance in list(self.ec2.instances):
            if (name := instance["InstanceId"]) not in self.launches:
                tags = tags_of(instance)
                self.launches[name] = Launch(tags["karpenter.sh/nodeclaim"], tags["karpenter.sh/nodepool"], now)
        for instance in self.ec2.instances[: len(self.launches)]:
            self._tend(instance, self.launches[instance["InstanceId"]], now)
        for pod in self.cluster.items(f"{PODS}?fieldSelector=status.phase%3DPending,spec.nodeName!%3D"):
            ready = [{"type": kind, "status": "True"} for kind in ("PodScheduled", "Ready")]
            status = {"status": {"phase": "Running", "conditions": ready}}
            self.cluster.call("PATCH", f"{PODS}/{pod['metadata']['name']}/status", status)

    def _tend(self, instance: Object, launch: Launch, now: float) -> None:
        path = f"{NODES}/{instance['InstanceId']}"
        if instance["State"]["Name"] == "running":
            if not launch.has_node and now - launch.seen >= BOOT_SECONDS:
                launch.has_node = self.cluster.request("POST", NODES, node_of(instance))[0] in (201, 409)
        elif launch.ended is None:
            # A Node that never registered is the cloud controller's to remove. Any other is Tenon's.
            if UNREGISTERED.encode() in self.cluster.request("GET", path)[1]:
                self.cluster.request("DELETE", path)
            launch.ended = now
        elif now - launch.ended > LISTED_SECONDS:
            instance["Tags"] = []


def node_of(instance: Object) -> Object:
    name, is_large = instance["InstanceId"], instance["InstanceType"].endswith("xlarge")
    capacity = (
        {"cpu": "4", "memory": "15200Mi", "pods": "58"} if is_large else {"cpu": "2", "memory": "7600Mi", "pods": "29"}
    )
    return {
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
        "spec": {
            "providerID": f"aws:///{instance['Placement']['AvailabilityZone']}/{name}",
            "taints": [{"key": UNREGISTERED, "effect": "NoExecute"}],
        },
        "status": {
            "capacity": capacity,
            "allocatable": capacity | {"cpu": "3920m" if is_large else "1930m"},
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


@dataclass
class Sample:
    seconds: float
    # Without the mapped binary, whose pages come and go with the machine's other work.
    mib: float
    files: int
    threads: int


@dataclass
class Replica:
    name: str
    process: subprocess.Popen[bytes]
    log: Path
    metrics_port: int
    # The exit statuses that the benchmark has asked for.
    expected: set[int] = field(default_factory=set)
    samples: dict[str, list[Sample]] = field(default_factory=lambda: {"standby": [], "leader": []})
    sampled: float = 0
    has_led: bool = False

    def sample(self, now: float) -> None:
        self.sampled = now
        self.has_led = self.has_led or "became leader" in self.log.read_text()
        proc = Path(f"/proc/{self.process.pid}")
        status = dict(line.split(":", 1) for line in (proc / "status").read_text().splitlines())
        if "RssAnon" in status:
            mib, files = int(status["RssAnon"].split()[0]) / 1024, len(list((proc / "fd").iterdir()))
            self.samples["leader" if self.has_led else "standby"].append(
                Sample(now, mib, files, int(status["Threads"]))
            )

    def scrape(self) -> None:
        """As Prometheus would, since serving metrics could leak too."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.metrics_port, timeout=2)) as connection:
            connection.request("GET", "/metrics")
            connection.getresponse().read()

    def crash(self) -> str | None:
        """What is wrong with the way in which it ended, if anything."""
        status = self.process.poll()
        if status is None or status in self.expected:
            return None
        is_excused = status == 1 and any(excuse in self.log.read_text() for excuse in EXCUSES)
        return None if is_excused else f"{self.name} ended with status {status}; see {self.log}"


class Replicas:
    """Keeps two running, as a Deployment would."""

    def __init__(self, cluster: Cluster, binary: Path, env: dict[str, str]) -> None:
        self.cluster, self.binary, self.env = cluster, binary, env
        self.all: list[Replica] = []
        self.loop = Repeated(self._step)

    def alive(self) -> list[Replica]:
        return [replica for replica in self.all if replica.process.poll() is None]

    def leader(self) -> Replica | None:
        status, lease = self.cluster.request("GET", LEASE)
        holders = (one for one in self.alive() if status == 200 and f'"{one.name}_'.encode() in lease)
        return next(holders, None)

    def close(self) -> None:
        self.loop.stop()
        for replica in self.alive():
            replica.expected.add(-9)
            replica.process.kill()
            replica.process.wait()

    def _step(self) -> None:
        alive, now = self.alive(), time.monotonic()
        if len(alive) < 2:
            self._start(f"tenon-{len(self.all)}")
        for replica in alive:
            if now - replica.sampled >= SAMPLE_SECONDS:
                replica.sample(now)
                replica.scrape()

    def _start(self, name: str) -> None:
        ports = {"HEALTH_PROBE_PORT": str(free_port()), "METRICS_PORT": str(free_port()), "BIND_ADDRESS": "127.0.0.1"}
        env = (
            self.env
            | ports
            | {"PAGE_PORT": str(free_port()), "HOSTNAME": name, "CLUSTER_NAME": "demo", "INTERRUPTION_QUEUE": "demo"}
        )
        # While the API server restarts, a replica's end must not pass for a failure of the control plane.
        process = self.cluster.spawn(name, [self.binary, "run", "--provider=aws"], env, may_end=True)
        self.all.append(Replica(name, process, self.cluster.dir / f"{name}.log", int(ports["METRICS_PORT"])))
