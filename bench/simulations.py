#!/usr/bin/env python3
"""Times `tenon simulate` on a day of a large cluster and on a long trace, and prints a Markdown table.

With --fidelity it simulates the scale-ups and consolidations of contest.py instead, and prints what they end at.
"""

import argparse
import json
import random
import resource
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import inputs
import plans

COLUMNS = ["Seed", "Input", "Simulated", "Time", "CPU", "Speed", "Peak", "Cost", "Evictions", "Pending at the end"]
FIDELITY_COLUMNS = ["Seed", "Pools", "Workload", "Phase", "Cost", "Nodes", "Evictions", "Pending at the end"]
OPENB = "workloads/openb_pod_list_default.csv"
# Pools, workload, and whether it then shrinks.
CONTESTS = [
    ("pools-32cpu", "services-1000", False),
    ("pools", "constrained-1000", False),
    ("pools-32cpu", "services-1000", True),
    ("pools-32cpu", "constrained-1000", True),
]


def scenario(name: str, spec: inputs.Object) -> inputs.Object:
    return {"apiVersion": "tenon.dev/v1alpha1", "kind": "Scenario", "metadata": {"name": name}, "spec": spec}


def day(deployments: list[inputs.Object], seed: int, every: str) -> inputs.Object:
    """A Scenario in which every Deployment swings around its size, each with a depth and a peak of its own."""
    dice = random.Random(seed)

    def load(deployment: inputs.Object) -> inputs.Object:
        replicas, swing = deployment["spec"]["replicas"], dice.uniform(0.1, 0.5)
        return {
            "name": deployment["metadata"]["name"],
            "min": round(replicas * (1 - swing)),
            "max": round(replicas * (1 + swing)),
            "peakAt": f"{dice.randrange(11 * 60, 17 * 60)}m",
            "every": every,
        }

    return scenario("day", {"duration": "24h", "dailyLoad": [load(deployment) for deployment in deployments]})


def shrink(pools: list[inputs.Object], deployments: list[inputs.Object]) -> inputs.Object:
    """A Scenario in which every Deployment shrinks to 40%, and consolidation is then switched on."""
    sizes = {own["metadata"]["name"]: max(1, round(own["spec"]["replicas"] * 0.4)) for own in deployments}
    events: list[inputs.Object] = [
        {"at": "10m", "scale": {"name": name, "replicas": replicas}} for name, replicas in sizes.items()
    ]
    events.append({"at": "15m", "apply": [pool for pool in inputs.consolidating(pools) if pool["kind"] == "NodePool"]})
    return scenario("shrink", {"events": events})


def input_arguments(work: Path, name: str, objects: list[inputs.Object]) -> list[str]:
    (work / f"{name}.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
    return [f"--catalog={work / 'catalog.json'}", f"--filename={work / name}.json"]


def command(arguments: list[str], seed: int, args: argparse.Namespace) -> list[str]:
    return [args.tenon, "simulate", *arguments, f"--seed={seed}", "--output=json"]


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cells(command: list[str], output: Path, runs: int) -> list[str]:
    before = cpu_seconds()
    measured = plans.measure(command, output, runs)
    cpu = (cpu_seconds() - before) / runs
    simulated, run = measured.plan["durationSeconds"], measured.plan["runs"][0]
    return [
        f"{simulated / 3600:,.0f} h",
        f"{measured.seconds:.1f} s",
        f"{cpu:.1f} s",
        f"{simulated / measured.seconds:,.0f}x",
        f"{measured.peak_mib:.0f} MiB",
        f"${run['totalCost']:,.0f}",
        f"{run['evictions']:,}",
        f"{run['pendingAtEnd']:,}",
    ]


def speed_rows(work: Path, seed: int, args: argparse.Namespace) -> Iterator[list[str]]:
    pools = inputs.consolidating(inputs.documents("pools", inputs.catalog(args.data), seed, args.data))
    deployments = inputs.services(args.pods, seed, constrained=True)
    objects = [*pools, *deployments, day(deployments, seed, args.every)]
    cases = {f"a day of constrained-{args.pods}": input_arguments(work, "day", objects)}
    if args.data:
        cases["openb"] = [f"--trace={args.data / OPENB}"]
    for name, arguments in cases.items():
        yield [name, *cells(command(arguments, seed, args), work / "result.json", args.runs)]


def fidelity_rows(work: Path, seed: int, args: argparse.Namespace) -> Iterator[list[str]]:
    types = inputs.catalog(args.data)
    for pools_name, workload, shrinks in CONTESTS:
        pools, deployments = (inputs.documents(name, types, seed, args.data) for name in (pools_name, workload))
        objects = [*pools, *deployments, *([shrink(pools, deployments)] if shrinks else [])]
        arguments = input_arguments(work, "contest", objects)
        run = plans.measure(command(arguments, seed, args), work / "result.json", 1).plan["runs"][0]
        nodes = sum(node.get("terminatedAt") is None for node in run["nodes"])
        figures = [f"{run['finalCostPerHour']:.2f}", *map(str, (nodes, run["evictions"], run["pendingAtEnd"]))]
        yield [pools_name, workload, "consolidation" if shrinks else "scale-up", *figures]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenon", default="target/release/tenon")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    parser.add_argument("--runs", type=inputs.positive, default=3)
    parser.add_argument("--pods", type=inputs.positive, default=10_000)
    parser.add_argument("--every", default="30m", help="how often each Deployment is scaled")
    parser.add_argument("--work", type=Path, default=Path("target/simulations"), help="where to write the inputs")
    parser.add_argument("--data", type=inputs.folder, metavar="DIR", help=f"{inputs.DATA_HELP}; adds the trace")
    parser.add_argument("--fidelity", action="store_true", help="simulate the runs of contest.py, and print costs")
    args = parser.parse_args()
    if not shutil.which(args.tenon):
        sys.exit(f"{args.tenon} does not exist: run `cargo build --release`, or pass --tenon")
    columns, rows = (FIDELITY_COLUMNS, fidelity_rows) if args.fidelity else (COLUMNS, speed_rows)
    plans.print_row(columns)
    plans.print_row(["---"] * len(columns))
    for seed in args.seeds:
        work = args.work / str(seed)
        inputs.write(work, [], seed, args.data)
        for row in rows(work, seed, args):
            plans.print_row([str(seed), *row])


if __name__ == "__main__":
    main()
