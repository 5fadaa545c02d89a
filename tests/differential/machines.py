"""The instance types that mixes are planned on, and the Nodes that they become."""

from typing import NamedTuple

from inputs import GPU, HOST, ZONE, one_of

ARCH, TYPE = "kubernetes.io/arch", "node.kubernetes.io/instance-type"
POOL, CAPACITY_TYPE, CPUS = "karpenter.sh/nodepool", "karpenter.sh/capacity-type", "karpenter.kwok.sh/instance-cpu"
OLD_ZONE, OLD_ARCH = "failure-domain.beta.kubernetes.io/zone", "beta.kubernetes.io/arch"
ZONES = ["zone-a", "zone-b", "zone-c"]
CAPACITY_TYPES = {"on-demand": 1.0, "spot": 0.6}
DRIVER = "disk.example.com"


class Machine(NamedTuple):
    cpus: int
    gib: int
    pods: int
    price: float
    arch: str = "amd64"
    gpus: int = 0

    def capacity(self):
        basic = {"cpu": str(self.cpus), "memory": f"{self.gib}Gi", "pods": str(self.pods), "ephemeral-storage": "20Gi"}
        return basic | ({GPU: str(self.gpus)} if self.gpus else {})

    def allocatable(self):
        return self.capacity() | {"cpu": f"{self.cpus * 1000 - 100}m", "memory": f"{self.gib * 1024 - 10}Mi"}


MACHINES = {
    "c.large": Machine(2, 4, 8, 0.08),
    "r.large": Machine(2, 16, 8, 0.13),
    "a.xlarge": Machine(4, 8, 12, 0.14, arch="arm64"),
    "m.xlarge": Machine(4, 16, 12, 0.18),
    "m.2xlarge": Machine(8, 32, 20, 0.35),
    "g.2xlarge": Machine(8, 32, 20, 0.9, gpus=2),
}


def catalog(sold_out):
    """A KWOK instance-types file. `sold_out()` is asked about each offering."""
    return [
        {
            "name": name,
            "architecture": machine.arch,
            "operatingSystems": ["linux"],
            "resources": machine.capacity(),
            "offerings": [
                {
                    "Price": round(machine.price * share, 4),
                    "Available": not sold_out(),
                    "Requirements": [one_of(CAPACITY_TYPE, [capacity_type]), one_of(ZONE, [zone])],
                }
                for zone in ZONES
                for capacity_type, share in CAPACITY_TYPES.items()
            ],
        }
        for name, machine in MACHINES.items()
    ]


def machine_labels(instance_type, zone, capacity_type):
    machine = MACHINES[instance_type]
    return {
        TYPE: instance_type,
        CPUS: str(machine.cpus),
        CAPACITY_TYPE: capacity_type,
        "kubernetes.io/os": "linux",
        **dict.fromkeys([ARCH, OLD_ARCH], machine.arch),
        **dict.fromkeys([ZONE, OLD_ZONE], zone),
    }


def node(name, labels, taints):
    machine = MACHINES[labels[TYPE]]
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels | {HOST: name}},
        "spec": {"providerID": f"kwok://{name}", "taints": taints},
        "status": {
            "capacity": machine.capacity(),
            "allocatable": machine.allocatable(),
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def csi_node(name, attach_limit):
    driver = {"name": DRIVER, "nodeID": name, "allocatable": {"count": attach_limit}}
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "CSINode",
        "metadata": {"name": name},
        "spec": {"drivers": [driver]},
    }
