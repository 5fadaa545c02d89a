#!/usr/bin/env python3
"""Times one consolidation search over clusters of growing size, and prints a Markdown table.

Each cluster is the plan for `constrained-N` under `pools-32cpu`, with two of every five pods left on their nodes.
The time is that of the whole `tenon plan --consolidate` command.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import inputs
import plans

COLUMNS = ["Nodes", "Pods", "Time", "Peak", "Nodes removed", "Nodes bought", "Evictions"]


def thinned(plan: inputs.Object, deployments: list[inputs.Object]) -> Iterator[inputs.Object]:
    templates = {deployment["metadata"]["name"]: deployment["spec"]["template"] for deployment in deployments}
    for node in plan["nodes"]:
        name, room = node["name"], node["allocatable"]
        metadata = {"name": name, "labels": node["labels"] | {"kubernetes.io/hostname": name}}
        status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
        yield {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status}
        for pod in (key.split("/")[1] for key in node["pods"]):
            owner, ordinal = pod.rsplit("-", 1)
            if int(ordinal) % 5 in (0, 2):
                metadata, spec = templates[owner]["metadata"] | {"name": pod}, templates[owner]["spec"]
                bound = {"spec": spec | {"nodeName": name}, "status": {"phase": "Running"}}
                yield {"apiVersion": "v1", "kind": "Pod", "metadata": metadata} | bound


def row(pods: int, work: Path, args: argparse.Namespace) -> list[str]:
    def command(name: str, objects: list[inputs.Object]) -> list[str]:
        (work / name).write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
        return [args.tenon, "plan", f"--catalog={work / 'catalog.json'}", f"--filename={work / name}", "--output=json"]

    inputs.write(work, [], args.seed, args.data)
    pools = inputs.consolidating(inputs.documents("pools-32cpu", inputs.catalog(args.data), args.seed, args.data))
    deployments = inputs.services(pods, args.seed, constrained=True)
    plan = plans.measure(command("pending.json", pools + deployments), work / "plan.json", 1).plan
    cluster = list(thinned(plan, deployments))
    search = plans.measure([*command("running.json", pools + cluster), "--consolidate"], work / "moves.json", args.runs)
    removed, bought = (sum(len(move[field]) for move in search.plan["moves"]) for field in ("remove", "nodes"))
    counts = [f"{count:,}" for count in (len(plan["nodes"]), len(cluster) - len(plan["nodes"]))]
    outcome = [f"{count:,}" for count in (removed, bought, search.plan["evictions"])]
    return [*counts, f"{search.seconds:.1f} s", f"{search.peak_mib:.0f} MiB", *outcome]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tenon", default=str(plans.BENCH.parent / "target/release/tenon"), help="the binary to run")
    parser.add_argument("--pods", type=inputs.positive, nargs="+", default=[14_000, 140_000], help="before thinning")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--runs", type=inputs.positive, default=1)
    parser.add_argument("--data", type=inputs.folder, metavar="DIR", help=inputs.DATA_HELP)
    args = parser.parse_args()
    plans.print_row(COLUMNS)
    plans.print_row(["---"] * len(COLUMNS))
    with tempfile.TemporaryDirectory() as work:
        for pods in args.pods:
            plans.print_row(row(pods, Path(work), args))


if __name__ == "__main__":
    main()
