#!/usr/bin/env python3
"""Checks a plan for an input written by inputs.py, and prints its cost beside a lower bound.

It knows only the constraints that inputs.py writes, and shares no code with the planner.
Without --plan it prints the bound alone. Exit status 1 means that the plan is invalid.
"""

import argparse
import json
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import yaml

from fractional import cheapest_fleet
from inputs import GPU, ZONES, Object

Resources = tuple[int, int, int, int]  # millicores, MiB, GPUs, pods
RESERVED = np.array([100, 10, 0, 0])  # what the KWOK catalog format keeps back from every node


@dataclass(frozen=True)
class Workload:
    replicas: int
    size: Resources
    tolerates_gpu: bool
    zone_spread: bool
    one_per_host: bool


@dataclass(frozen=True)
class Offer:
    price: float
    room: Resources  # what DaemonSets leave
    tainted: bool

    def takes(self, size: Resources, tolerates_gpu: bool) -> bool:
        return (tolerates_gpu or not self.tainted) and all(s <= r for s, r in zip(size, self.room, strict=True))


Workloads = dict[str, Workload]
Offers = dict[tuple[str, str], Offer]  # by NodePool and instance type


class InvalidPlan(Exception):
    pass


def size_of(pod: Object) -> Resources:
    resources = pod["containers"][0]["resources"]
    requests = resources["requests"]
    return int(requests["cpu"][:-1]), int(requests["memory"][:-2]), int(resources.get("limits", {}).get(GPU, 0)), 1


def allows(pool: Object, instance_type: Object) -> bool:
    labels = {
        "karpenter.kwok.sh/instance-family": instance_type["name"].split(".")[0],
        "karpenter.kwok.sh/instance-cpu": instance_type["resources"]["cpu"],
        "karpenter.sh/capacity-type": "on-demand",
    }
    return all(
        labels[r["key"]] in r["values"] if r["operator"] == "In" else int(labels[r["key"]]) < int(r["values"][0])
        for r in pool["requirements"]
    )


def load(catalog: Path, files: list[Path]) -> tuple[Workloads, Offers]:
    specs: dict[str, Object] = defaultdict(dict)
    for path in files:
        for document in yaml.load_all(path.read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            specs[document["kind"]][document["metadata"]["name"]] = document.get("spec")
    workloads = {}
    for name, spec in specs["Deployment"].items():
        pod = spec["template"]["spec"]
        workloads[name] = Workload(
            spec["replicas"], size_of(pod), "tolerations" in pod, "topologySpreadConstraints" in pod, "affinity" in pod
        )
    overhead = RESERVED + sum(np.array(size_of(d["template"]["spec"])) for d in specs["DaemonSet"].values())
    offers = {}
    for t in json.loads(catalog.read_text()):
        r = t["resources"]
        capacity = np.array([int(r["cpu"]) * 1000, int(r["memory"][:-2]), int(r.get(GPU, 0)), int(r["pods"])])
        for name, spec in specs["NodePool"].items():
            pool = spec["template"]["spec"]
            if allows(pool, t):
                room = tuple((capacity - overhead).tolist())
                offers[name, t["name"]] = Offer(t["offerings"][0]["Price"], room, bool(pool["taints"]))
    return workloads, offers


def undominated(offers: list[Offer]) -> list[Offer]:
    kept: list[Offer] = []
    for offer in sorted(offers, key=lambda o: o.price):
        if not any(k.takes(offer.room, offer.tainted) for k in kept):
            kept.append(offer)
    return kept


def lower_bound(workloads: Workloads, offers: Offers) -> float:
    """The cheapest fleet if nodes came in fractions and topology did not matter. No valid plan costs less."""
    demand: Counter[tuple[Resources, bool]] = Counter()
    for w in workloads.values():
        demand[w.size, w.tolerates_gpu] += w.replicas
    kept = undominated(list(offers.values()))
    kinds = [kind for kind in demand if any(offer.takes(*kind) for offer in kept)]
    if not kinds:
        return 0.0
    return cheapest_fleet(
        prices=np.array([offer.price for offer in kept]),
        rooms=np.array([offer.room for offer in kept]),
        sizes=np.array([size for size, _ in kinds]),
        demand=np.array([demand[kind] for kind in kinds]),
        takes=np.array([[offer.takes(*kind) for kind in kinds] for offer in kept]),
    )


def violations(plan: Object, workloads: Workloads, offers: Offers) -> list[str]:
    known = {f"default/{name}-{i}" for name, w in workloads.items() for i in range(w.replicas)}
    placed = Counter(pod for node in plan["nodes"] for pod in node["pods"])
    if unknown := [f"{pod} is not in the input" for pod in placed if pod not in known]:
        return unknown
    found = [f"{pod} is placed {count} times" for pod, count in placed.items() if count > 1]
    zones: dict[str, Counter[str]] = defaultdict(Counter)
    for node in plan["nodes"]:
        offer = offers.get((node["nodePool"], node["instanceType"]))
        if offer is None or node["zone"] not in ZONES:
            found.append(f"{node['name']}: its NodePool does not offer {node['instanceType']} in {node['zone']}")
            continue
        used = np.zeros(4, dtype=int)
        for name, count in Counter(pod.split("/")[1].rsplit("-", 1)[0] for pod in node["pods"]).items():
            w = workloads[name]
            used += count * np.array(w.size)
            zones[name][node["zone"]] += count
            if offer.tainted and not w.tolerates_gpu:
                found.append(f"{node['name']}: {name} does not tolerate its taint")
            if w.one_per_host and count > 1:
                found.append(f"{node['name']}: {count} pods of {name}, which allows one per host")
        if (used > offer.room).any():
            found.append(f"{node['name']}: pods need {used.tolist()}, it has {list(offer.room)}")
    for name, w in workloads.items():
        counts = [zones[name][zone] for zone in ZONES]
        if sum(counts) != (w.replicas if any(o.takes(w.size, w.tolerates_gpu) for o in offers.values()) else 0):
            found.append(f"{name}: {sum(counts)} of {w.replicas} pods placed")
        if w.zone_spread and max(counts) - min(counts) > 1:
            found.append(f"{name}: spread over zones as {counts}")
    return found


def checked_cost(plan: Object, workloads: Workloads, offers: Offers) -> float:
    """The hourly cost of a valid plan, by the catalog's prices."""
    if found := violations(plan, workloads, offers):
        raise InvalidPlan("\n".join([*found[:20], f"invalid plan: {len(found)} violations"]))
    cost = sum(offers[n["nodePool"], n["instanceType"]].price for n in plan["nodes"])
    if abs(cost - plan["costPerHour"]) > 1e-4 * cost:
        raise InvalidPlan(f"the plan says {plan['costPerHour']} an hour, but its nodes cost {cost:.4f}")
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--catalog", required=True, type=Path)
    parser.add_argument("-f", "--file", required=True, type=Path, action="append")
    parser.add_argument("--plan", type=argparse.FileType(), help="output of `tenon plan -o json`, or - for stdin")
    parser.add_argument("--shrunk", action="store_true", help="the workload as `contest.py --consolidate` leaves it")
    args = parser.parse_args()
    workloads, offers = load(args.catalog, args.file)
    if args.shrunk:
        workloads = {name: replace(w, replicas=max(1, round(w.replicas * 0.4))) for name, w in workloads.items()}
    bound = lower_bound(workloads, offers)
    result = {"pods": sum(w.replicas for w in workloads.values()), "bound": round(bound, 4)}
    if args.plan:
        plan = json.load(args.plan)
        try:
            cost = checked_cost(plan, workloads, offers)
        except InvalidPlan as error:
            sys.exit(str(error))
        result |= {"nodes": len(plan["nodes"]), "costPerHour": round(cost, 4), "overBound": round(cost / bound, 4)}
    print(json.dumps(result))


if __name__ == "__main__":
    main()
