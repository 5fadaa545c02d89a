#!/usr/bin/env python3
"""Writes the benchmark's catalog (KWOK instance-types JSON), NodePools and seeded workloads to a folder."""

import argparse
import copy
import csv
import json
import random
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import yaml

OWN_CATALOG = Path(__file__).resolve().parent.parent / "crates/api/data/ec2.csv"
ZONES = ["us-east-1a", "us-east-1b", "us-east-1c"]
ZONE, HOST = "topology.kubernetes.io/zone", "kubernetes.io/hostname"
GPU = "nvidia.com/gpu"
DATA_HELP = "a folder of third-party data to use instead of Tenon's own (see bench/README.md)"

Object = dict[str, Any]


def one_of(key: str, values: list[str]) -> Object:
    return {"key": key, "operator": "In", "values": values}


def read_csv(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(line for line in path.read_text().splitlines() if not line.startswith("#")))


def catalog_rows(data: Path | None) -> Iterator[dict[str, str]]:
    if data:
        yield from read_csv(data / "catalog/ec2-us-east-1.csv")
        return
    for row in read_csv(OWN_CATALOG):
        yield row | {
            "max_pods": str(int(row["enis"]) * (int(row["ipv4_per_eni"]) - 1) + 2),
            "gpus": row["gpu_count"],
            "gpu_maker": row["gpu_manufacturer"],
            "on_demand_usd_per_hour": row["usd_per_hour"],
        }


def catalog(data: Path | None) -> list[Object]:
    """Every type on demand in all three zones, so that the bound need not know about zones."""
    types = []
    for row in catalog_rows(data):
        resources = {
            "cpu": row["vcpu"],
            "memory": f"{row['memory_mib']}Mi",
            "pods": row["max_pods"],
            "ephemeral-storage": "100Gi",
        }
        if row["gpu_maker"] == "nvidia" and int(row["gpus"] or 0):
            resources[GPU] = row["gpus"]
        offerings = [
            {
                "Price": float(row["on_demand_usd_per_hour"]),
                "Available": True,
                "Requirements": [one_of("karpenter.sh/capacity-type", ["on-demand"]), one_of(ZONE, [zone])],
            }
            for zone in ZONES
        ]
        types.append(
            {
                "name": row["name"],
                "architecture": row["arch"],
                "operatingSystems": ["linux"],
                "resources": resources,
                "offerings": offerings,
            }
        )
    return types


def pools(types: list[Object], max_cpu: int | None) -> list[Object]:
    """A general pool (amd64 c, m and r families from generation 5) and a tainted GPU pool."""
    cap = [{"key": "karpenter.kwok.sh/instance-cpu", "operator": "Lt", "values": [str(max_cpu + 1)]}] if max_cpu else []

    def pool(name: str, keep: Callable[[Object], object], sizes: list[Object], taints: list[Object]) -> Object:
        families = sorted({t["name"].split(".")[0] for t in types if t["architecture"] == "amd64" and keep(t)})
        spec = {
            "nodeClassRef": {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"},
            "requirements": [
                one_of("karpenter.kwok.sh/instance-family", families),
                one_of("karpenter.sh/capacity-type", ["on-demand"]),
                *sizes,
            ],
            "taints": taints,
            "expireAfter": "Never",
        }
        disruption = {
            "consolidationPolicy": "WhenEmptyOrUnderutilized",
            "consolidateAfter": "Never",
            "budgets": [{"nodes": "100%"}],
        }
        return {
            "apiVersion": "karpenter.sh/v1",
            "kind": "NodePool",
            "metadata": {"name": name},
            "spec": {"template": {"spec": spec}, "disruption": disruption},
        }

    return [
        {"apiVersion": "karpenter.kwok.sh/v1alpha1", "kind": "KWOKNodeClass", "metadata": {"name": "default"}},
        pool("general", lambda t: re.match(r"[cmr][5-9][a-z]*\.", t["name"]), cap, []),
        pool("gpu", lambda t: GPU in t["resources"], [], [{"key": GPU, "effect": "NoSchedule"}]),
    ]


def consolidating(pools: list[Object]) -> list[Object]:
    """The same objects, with the NodePools' `consolidateAfter` at its default."""
    pools = copy.deepcopy(pools)
    for pool in (pool for pool in pools if pool["kind"] == "NodePool"):
        pool["spec"]["disruption"]["consolidateAfter"] = "0s"
    return pools


def workload(kind: str, name: str, millicpu: int, mib: int, extra: Object, replicas: int | None = None) -> Object:
    container = {
        "name": "app",
        "image": "registry.invalid/pause",
        "resources": {"requests": {"cpu": f"{millicpu}m", "memory": f"{mib}Mi"}},
    }
    spec: Object = {
        "selector": {"matchLabels": {"app": name}},
        "template": {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container], **extra}},
    }
    if replicas is not None:
        spec["replicas"] = replicas
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def daemonsets() -> list[Object]:
    everywhere = {"tolerations": [{"operator": "Exists"}]}
    return [
        workload("DaemonSet", name, cpu, mib, everywhere)
        for name, cpu, mib in [("proxy", 100, 64), ("cni", 50, 128), ("logs", 100, 256)]
    ]


def services(pods: int, seed: int, constrained: bool) -> list[Object]:
    """About one Deployment per 20 pods; if constrained, half spread over zones and a fifth one per host."""
    rng = random.Random(seed)
    result: list[Object] = []
    while pods:
        name = f"svc-{len(result)}"
        replicas = min(pods, 200, max(2, int(rng.lognormvariate(2.4, 1.1))))
        millicpu = rng.choice([100, 200, 250, 250, 500, 500, 750, 1000, 1000, 1500, 2000, 3000, 4000])
        mib = int(millicpu * rng.choice([0.5, 1, 2, 2, 4, 4, 8, 12]) * 1.024)
        selector = {"matchLabels": {"app": name}}
        extra: Object = {}
        spread, apart = rng.random() < 0.5, rng.random() < 0.2
        if constrained and spread:
            extra["topologySpreadConstraints"] = [
                {"maxSkew": 1, "topologyKey": ZONE, "labelSelector": selector, "whenUnsatisfiable": "DoNotSchedule"}
            ]
        if constrained and apart and replicas <= 20:
            extra["affinity"] = {
                "podAntiAffinity": {
                    "requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": HOST, "labelSelector": selector}]
                }
            }
        result.append(workload("Deployment", name, millicpu, mib, extra, replicas))
        pods -= replicas
    return result


def varied(pods: int, seed: int) -> list[Object]:
    """The constrained workload with a size of its own for every Deployment, as a vertical autoscaler leaves it."""
    rng, result = random.Random(seed), services(pods, seed, constrained=True)
    for deployment in result:
        requests = deployment["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]
        for name, unit in [("cpu", "m"), ("memory", "Mi")]:
            requests[name] = f"{int(int(requests[name].removesuffix(unit)) * rng.uniform(0.7, 1.3))}{unit}"
    return result


def openb(data: Path, gpus: bool) -> list[Object]:
    """The trace's tasks all at once, one Deployment per distinct size; without `gpus`, only those that need none."""
    rows = read_csv(data / "workloads/openb_pod_list_default.csv")
    sizes = Counter((int(r["cpu_milli"]), int(r["memory_mib"]), int(r["num_gpu"])) for r in rows)
    result: list[Object] = []
    for (millicpu, mib, count), replicas in sizes.items():
        if count and not gpus:
            continue
        extra = {"tolerations": [{"key": GPU, "operator": "Exists"}]} if count else {}
        result.append(workload("Deployment", f"task-{len(result)}", millicpu, mib, extra, replicas))
        if count:
            result[-1]["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] = {GPU: str(count)}
    return result


def documents(name: str, types: list[Object], seed: int, data: Path | None) -> list[Object]:
    match name.split("-"):
        case ["pools"]:
            return pools(types, None) + daemonsets()
        case ["pools", "32cpu"]:
            return pools(types, 32) + daemonsets()
        case ["services" | "constrained" as kind, pods]:
            return services(int(pods), seed, constrained=kind == "constrained")
        case ["varied", pods]:
            return varied(int(pods), seed)
        case ["openb", "cpu" | "all" as tasks] if data:
            return openb(data, gpus=tasks == "all")
    raise ValueError(f"no input is called {name}")


def write(out: Path, names: Iterable[str], seed: int, data: Path | None) -> None:
    """Writes catalog.json, and `<name>.yaml` for each name."""
    types = catalog(data)
    out.mkdir(parents=True, exist_ok=True)
    (out / "catalog.json").write_text(json.dumps(types))
    for name in names:
        # The trip through JSON unshares objects, which YAML would write as aliases.
        plain = json.loads(json.dumps(documents(name, types, seed, data)))
        (out / f"{name}.yaml").write_text(yaml.dump_all(plain, Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper)))


def folder(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a folder")
    return Path(text)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is less than 1")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--pods", type=positive, nargs="+", default=[200, 1000, 10_000, 100_000])
    parser.add_argument("--data", type=folder, metavar="DIR", help=DATA_HELP)
    args = parser.parse_args()
    names = ["pools", "pools-32cpu", *(["openb-cpu", "openb-all"] if args.data else [])]
    names += [f"{kind}-{pods}" for pods in args.pods for kind in ("services", "constrained", "varied")]
    try:
        write(args.out, names, args.seed, args.data)
    except OSError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
