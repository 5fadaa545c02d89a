#!/usr/bin/env python3
"""Runs `tenon plan` on the benchmark's inputs, checks every plan, and prints a Markdown table.

Exit status 1 means that a plan is invalid or misses a cost target. Time and memory are reported, not judged.
"""

import argparse
import fnmatch
import hashlib
import json
import shutil
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import check
import inputs

BENCH = Path(__file__).resolve().parent
COLUMNS = ["Seed", "Pools", "Workload", "Bound", "Over bound", "Target", "Own bound", "Nodes", "Time", "Peak", "Result"]
LEAST_OWN_BOUND = 0.95  # Tenon's own bound, over check.py's


@dataclass(frozen=True)
class Case:
    pools: str
    workload: str
    target: float  # the most that a plan may cost, over the bound


CASES = [
    Case("pools", "services-200", 1.05),
    Case("pools", "services-1000", 1.02),
    Case("pools", "services-10000", 1.015),
    Case("pools", "services-100000", 1.015),
    Case("pools", "constrained-1000", 1.05),
    Case("pools", "constrained-10000", 1.03),
    Case("pools", "constrained-100000", 1.03),
    Case("pools", "varied-10000", 1.05),
    Case("pools", "varied-100000", 1.05),
    Case("pools-32cpu", "services-1000", 1.035),
    Case("pools-32cpu", "services-10000", 1.035),
    Case("pools", "openb-cpu", 1.075),
    Case("pools", "openb-all", 1.09),
]


@dataclass(frozen=True)
class Measured:
    plan: inputs.Object
    seconds: float
    peak_mib: float


def measure(command: list[str], output: Path, runs: int) -> Measured:
    """The median wall time and the highest peak memory of a command that must print the same plan every time."""
    seconds, peaks, plans = [], [], set()
    for _ in range(runs):
        launcher = [sys.executable, "-IS", str(BENCH / "measure.py"), str(output)]
        done = subprocess.run([*launcher, *command], capture_output=True, text=True, check=True)
        status, wall, peak_kib = done.stdout.split()
        if status != "0":
            raise check.InvalidPlan(f"{' '.join(command)} exited with {status}:\n{done.stderr}")
        seconds.append(float(wall))
        peaks.append(int(peak_kib) / 1024)
        plans.add(output.read_bytes())
    if len(plans) > 1:
        raise check.InvalidPlan("the same input gave different plans")
    try:
        return Measured(json.loads(plans.pop()), statistics.median(seconds), max(peaks))
    except ValueError as error:
        raise check.InvalidPlan(f"{output} is not JSON: {error}") from error


def cached_bound(cache: Path, sources: list[Path], workloads: check.Workloads, offers: check.Offers) -> float:
    """Keyed by the inputs and the code that reads them, so that an entry is never stale."""
    contents = b"".join(path.read_bytes() for path in [*sources, BENCH / "check.py", BENCH / "fractional.py"])
    entry = cache / hashlib.sha256(contents).hexdigest()
    if not entry.exists():
        cache.mkdir(exist_ok=True)
        entry.write_text(repr(check.lower_bound(workloads, offers)))
    return float(entry.read_text())


def verdict(cost: float, own_bound: float, bound: float, target: float) -> str:
    faults = {
        "over target": cost > target * bound,
        "own bound too low": own_bound < LEAST_OWN_BOUND * bound,
        "own bound above the cost": own_bound > cost * (1 + 1e-4),
    }
    return ", ".join(fault for fault, found in faults.items() if found) or "ok"


def judge(case: Case, folder: Path, args: argparse.Namespace) -> dict[str, str]:
    catalog, files = folder / "catalog.json", [folder / f"{name}.yaml" for name in (case.pools, case.workload)]
    workloads, offers = check.load(catalog, files)
    bound = cached_bound(args.inputs / "bounds", [catalog, *files], workloads, offers)
    row = {"Pools": case.pools, "Workload": case.workload, "Bound": f"{bound:.2f}", "Target": str(case.target)}
    command = [args.tenon, "plan", "--catalog", str(catalog), "-f", str(files[0]), "-f", str(files[1]), "-o", "json"]
    try:
        measured = measure(command, folder / f"plan-{case.pools}-{case.workload}.json", args.runs)
        cost = check.checked_cost(measured.plan, workloads, offers)
    except check.InvalidPlan as error:
        print(f"{case.pools}, {case.workload}: {error}", file=sys.stderr)
        return row | {"Result": "invalid"}
    own_bound = measured.plan["lowerBoundPerHour"]
    return row | {
        "Over bound": f"{cost / bound:.4f}",
        "Own bound": f"{own_bound / bound:.3f}",
        "Nodes": str(len(measured.plan["nodes"])),
        "Time": f"{measured.seconds * 1000:.0f} ms",
        "Peak": f"{measured.peak_mib:.0f} MiB",
        "Result": verdict(cost, own_bound, bound, case.target),
    }


def print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tenon", default=str(BENCH.parent / "target/release/tenon"), help="the binary to run")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    parser.add_argument("--only", nargs="+", default=["*"], metavar="GLOB", help="workloads, such as 'varied-*'")
    parser.add_argument("--runs", type=inputs.positive, default=3, help="timed runs of each plan")
    parser.add_argument("--data", type=inputs.folder, metavar="DIR", help=inputs.DATA_HELP)
    parser.add_argument("--inputs", type=Path, default=BENCH.parent / "target/bench", help="for inputs, bounds, plans")
    args = parser.parse_args()
    if not shutil.which(args.tenon):
        parser.error(f"cannot run {args.tenon}: run `cargo build --release`, or give --tenon")
    wanted = [case for case in CASES if any(fnmatch.fnmatch(case.workload, glob) for glob in args.only)]
    cases = [case for case in wanted if args.data or not case.workload.startswith("openb")]
    if cases != wanted:
        print("skipping the openb workloads, which need --data", file=sys.stderr)
    if not cases:
        parser.error(f"--only {' '.join(args.only)} leaves no workload to run")
    names = {name for case in cases for name in (case.pools, case.workload)}
    print_row(COLUMNS)
    print_row(["---"] * len(COLUMNS))
    results = set()
    for seed in args.seeds:
        folder = args.inputs / f"seed-{seed}"
        try:
            inputs.write(folder, names, seed, args.data)
        except OSError as error:
            parser.error(str(error))
        for case in cases:
            row = judge(case, folder, args) | {"Seed": str(seed)}
            print_row([row.get(column, "") for column in COLUMNS])
            results.add(row["Result"])
    sys.exit(0 if results == {"ok"} else 1)


if __name__ == "__main__":
    main()
