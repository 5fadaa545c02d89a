#!/usr/bin/env python3
"""Times `tenon simulate` on a day of a large cluster and on a long trace, and prints a Markdown table."""

import argparse
import json
import random
import resource
import shutil
import sys
from pathlib import Path

import inputs
import plans

COLUMNS = ["Seed", "Input", "Simulated", "Time", "CPU", "Speed", "Peak", "Cost", "Evictions", "Pending at the end"]
OPENB = "workloads/openb_pod_list_default.csv"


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

    spec = {"duration": "24h", "dailyLoad": [load(deployment) for deployment in deployments]}
    return {"apiVersion": "tenon.dev/v1alpha1", "kind": "Scenario", "metadata": {"name": "day"}, "spec": spec}


def day_arguments(work: Path, seed: int, args: argparse.Namespace) -> list[str]:
    workload = f"constrained-{args.pods}"
    inputs.write(work, ["pools", workload], seed, args.data)
    scenario = day(inputs.services(args.pods, seed, constrained=True), seed, args.every)
    (work / "day.json").write_text(json.dumps(scenario))
    files = [f"--filename={work / name}" for name in ("pools.yaml", f"{workload}.yaml", "day.json")]
    return [f"--catalog={work / 'catalog.json'}", *files]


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenon", default="target/release/tenon")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    parser.add_argument("--runs", type=inputs.positive, default=3)
    parser.add_argument("--pods", type=inputs.positive, default=10_000)
    parser.add_argument("--every", default="30m", help="how often each Deployment is scaled")
    parser.add_argument("--work", type=Path, default=Path("target/simulations"), help="where to write the inputs")
    parser.add_argument("--data", type=inputs.folder, metavar="DIR", help=f"{inputs.DATA_HELP}; adds the trace")
    args = parser.parse_args()
    if not shutil.which(args.tenon):
        sys.exit(f"{args.tenon} does not exist: run `cargo build --release`, or pass --tenon")
    print(f"| {' | '.join(COLUMNS)} |\n|{'---|' * len(COLUMNS)}")
    for seed in args.seeds:
        work = args.work / str(seed)
        cases = {f"a day of constrained-{args.pods}": day_arguments(work, seed, args)}
        if args.data:
            cases["openb"] = [f"--trace={args.data / OPENB}"]
        for name, arguments in cases.items():
            command = [args.tenon, "simulate", *arguments, f"--seed={seed}", "--output=json"]
            print(f"| {seed} | {name} | {' | '.join(cells(command, work / 'result.json', args.runs))} |", flush=True)


if __name__ == "__main__":
    main()
