#!/usr/bin/env python3
"""Runs one autoscaler on a real control plane and prints what it cost, as JSON.

Scale-up: every pod is pending before the autoscaler starts; the phase ends when all run.
Consolidation (--consolidate): Deployments shrink to 40%, consolidation is switched on, and the
phase ends when all pods run and no node has come or gone for --quiet seconds.
Exit status 1 means that a phase did not finish in time.
"""

import argparse
import http.client
import json
import os
import re
import shlex
import shutil
import statistics
import string
import sys
import time
from collections.abc import Callable
from pathlib import Path

from cluster import CRDS, Cluster, Kubelets, Object, free_port, is_replica, wait_until
from inputs import DATA_HELP, folder, positive

DEPLOYMENTS = "/apis/apps/v1/deployments"
NODE_POOLS = "/apis/karpenter.sh/v1/nodepools"
NODE_CLAIMS = "/apis/karpenter.sh/v1/nodeclaims"
PASS_METRIC = "karpenter_scheduler_scheduling_duration_seconds"
UNITS = {"m": 1e-3, "": 1, "k": 1e3, "M": 1e6, "G": 1e9, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}


def quantity(text: str) -> float:
    digits = text.rstrip(string.ascii_letters)
    return float(digits) * UNITS[text[len(digits) :]]


def passes(metrics: str) -> tuple[int, float]:
    """How many timings of provisioning passes a Prometheus page holds, and their seconds in all."""

    def total(suffix: str) -> float:
        series = rf'^{PASS_METRIC}_{suffix}{{(?:[^}}]*,)?controller="provisioner"[^}}]*}} (\S+)'
        return sum(map(float, re.findall(series, metrics, re.MULTILINE)))

    return round(total("count")), total("sum")


class FirstPass:
    """Reads the autoscaler's own timing once, when its first NodeClaim appears; polling would slow it down."""

    def __init__(self, cluster: Cluster) -> None:
        self.port = free_port()
        self.seconds: float | None = None
        self._asked = False
        cluster.watch(NODE_CLAIMS, self._on_claim)

    def _on_claim(self, _event: str, _claim: Object) -> None:
        if self._asked:
            return
        self._asked = True
        try:
            connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
            connection.request("GET", "/metrics")
            count, seconds = passes(connection.getresponse().read().decode())
        except (OSError, http.client.HTTPException) as error:
            print(f"no first pass: the autoscaler's metrics are unreadable ({error})", file=sys.stderr)
            return
        # Karpenter records a pass twice: as a whole, and its solver alone. The mean is a little under the whole.
        if count in (1, 2):
            self.seconds = round(seconds / count, 3)
        else:
            print(f"no first pass: {PASS_METRIC} had {count} samples at the first NodeClaim", file=sys.stderr)


class Contest:
    def __init__(self, cluster: Cluster, args: argparse.Namespace) -> None:
        self.cluster, self.args = cluster, args
        self.kubelets = Kubelets(cluster)
        self.types = {t["name"]: t for t in json.loads(args.catalog.read_text())}
        cluster.install_crds(args.data / "crds/karpenter-v1.14" if args.data else CRDS)
        self.first_pass = FirstPass(cluster)
        for path in args.file:
            cluster.kubectl("create", "--validate=false", "-f", str(path))
        self.wanted = sum(d["spec"]["replicas"] for d in self.cluster.items(DEPLOYMENTS))
        if not self.wait(lambda: sum(map(self.rejected, self.pods())) == self.wanted):
            raise RuntimeError("the workload's pods never all became unschedulable")
        settings = {
            "INSTANCE_TYPES_FILE_PATH": str(args.catalog.resolve()),
            "DISABLE_LEADER_ELECTION": "true",
            "SYSTEM_NAMESPACE": "kube-system",
            "CPU_REQUESTS": "2000",
            "METRICS_PORT": str(self.first_pass.port),
            "HEALTH_PROBE_PORT": str(free_port()),
        }
        self.process = cluster.spawn("autoscaler", args.autoscaler, settings)

    def pods(self) -> list[Object]:
        return [p for p in list(self.kubelets.pods.values()) if is_replica(p)]

    @staticmethod
    def rejected(pod: Object) -> bool:
        return any(c.get("reason") == "Unschedulable" for c in pod["status"].get("conditions", []))

    def running(self) -> int:
        return sum(p["status"]["phase"] == "Running" for p in self.pods())

    def wait(self, condition: Callable[[], bool]) -> bool:
        return wait_until(condition, self.args.timeout, interval=0.25)

    def daemon_pods_pending(self) -> int:
        return sum(p["status"]["phase"] == "Pending" and not is_replica(p) for p in list(self.kubelets.pods.values()))

    def cost(self) -> float:
        total = 0.0
        for name, node in list(self.kubelets.nodes.items()):
            listed = self.types[node["metadata"]["labels"]["node.kubernetes.io/instance-type"]]
            for resource, reserved in [("cpu", "100m"), ("memory", "10Mi"), ("pods", "0")]:
                room = quantity(listed["resources"][resource]) - quantity(reserved)
                if quantity(node["status"]["allocatable"][resource]) > room + 1e-6:
                    raise RuntimeError(f"node {name} claims more {resource} than {listed['name']} has")
            total += listed["offerings"][0]["Price"]
        return round(total, 4)

    def figures(self, finished: bool, seconds: float) -> Object:
        if self.process.poll() is not None:
            raise RuntimeError(f"the autoscaler exited; see {self.cluster.dir}/autoscaler.log")
        proc = Path(f"/proc/{self.process.pid}")
        ticks = sum(map(int, (proc / "stat").read_text().rsplit(")", 1)[1].split()[11:13]))
        peak_kib = int((proc / "status").read_text().split("VmHWM:")[1].split()[0])
        return {
            "finished": finished,
            "seconds": round(seconds, 1),
            "pods": self.wanted,
            "running": self.running(),
            "nodes": len(self.kubelets.nodes),
            "nodesLaunched": self.kubelets.nodes_launched,
            "costPerHour": self.cost(),
            "evictions": self.kubelets.replicas_removed,
            "daemonPodsPending": self.daemon_pods_pending(),
            "cpuSeconds": round(ticks / os.sysconf("SC_CLK_TCK"), 2),
            "peakMiB": peak_kib // 1024,
        }

    def scale_up(self) -> Object:
        start = time.time()
        finished = self.wait(lambda: self.running() == self.wanted or self.process.poll() is not None)
        seconds = time.time() - start
        self.wait(lambda: time.time() - self.kubelets.last_change > 5)
        return self.figures(finished, seconds) | {"firstPassSeconds": self.first_pass.seconds}

    def consolidate(self) -> Object:
        self.wanted = 0
        for d in self.cluster.items(DEPLOYMENTS):
            replicas = max(1, round(d["spec"]["replicas"] * 0.4))
            self.wanted += replicas
            path = f"/apis/apps/v1/namespaces/{d['metadata']['namespace']}/deployments/{d['metadata']['name']}"
            self.cluster.call("PATCH", path, {"spec": {"replicas": replicas}})
        self.wait(lambda: len(self.pods()) == self.wanted)
        self.kubelets.replicas_removed = 0  # from here on, a pod that goes counts as evicted, however it went
        for pool in self.cluster.items(NODE_POOLS):
            self.cluster.call(
                "PATCH",
                f"{NODE_POOLS}/{pool['metadata']['name']}",
                {"spec": {"disruption": {"consolidateAfter": "0s"}}},
            )
        start = self.kubelets.last_change = time.time()
        finished = self.wait(
            lambda: time.time() - self.kubelets.last_change > self.args.quiet and self.running() == self.wanted
        )
        return self.figures(finished, self.kubelets.last_change - start)


def run(args: argparse.Namespace) -> Object:
    with Cluster() as cluster:
        contest = Contest(cluster, args)
        result = {"logs": str(cluster.dir), "scaleUp": contest.scale_up()}
        if args.consolidate:
            result["consolidation"] = contest.consolidate()
        return result


def medians(phases: list[Object]) -> Object:
    """The median of each figure, over the runs that have it. The phase counts as finished only if it always did."""
    result: Object = {}
    for name in phases[0]:
        values = [phase[name] for phase in phases if phase[name] is not None]
        result[name] = round(statistics.median(values), 4) if values else None
    return result | {"finished": all(phase["finished"] for phase in phases)}


def command(text: str) -> list[str]:
    words = shlex.split(text)
    if not words or not shutil.which(words[0]):
        raise argparse.ArgumentTypeError(f"{text!r} does not start with a program that can be run")
    return words


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--autoscaler", required=True, type=command, help="its command line")
    parser.add_argument("--catalog", required=True, type=Path)
    parser.add_argument("-f", "--file", required=True, type=Path, action="append")
    parser.add_argument("--consolidate", action="store_true")
    parser.add_argument("--timeout", type=float, default=600, help="seconds for each phase")
    parser.add_argument("--quiet", type=float, default=60)
    parser.add_argument("--runs", type=positive, default=1, help="report medians, each run on a fresh control plane")
    parser.add_argument("--data", type=folder, metavar="DIR", help=DATA_HELP)
    args = parser.parse_args()
    runs = []
    for number in range(1, args.runs + 1):
        try:
            runs.append(run(args))
        except (OSError, RuntimeError) as error:
            sys.exit(f"run {number} failed: {error}")
        print(f"run {number}: {json.dumps(runs[-1])}", file=sys.stderr)
    summary = {phase: medians([r[phase] for r in runs]) for phase in ("scaleUp", "consolidation") if phase in runs[0]}
    print(json.dumps({**summary, "runs": runs}))
    sys.exit(0 if all(phase["finished"] for phase in summary.values()) else 1)


if __name__ == "__main__":
    main()
