#!/usr/bin/env python3
"""Measures the memory and CPU time of `tenon run` on a large cluster and on a tenth of it, and prints them as JSON.

The API server and etcd are real. The objects go straight into etcd, which is many times faster than creating them. With
150,000 pods this needs about 16 GiB of memory. Exit status 1 means that a target was missed.
"""

import argparse
import base64
import itertools
import json
import os
import re
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from cluster import Cluster, Object, background, free_port, wait_until
from inputs import positive
from large_objects import LargeCluster

MOST_MIB = 300
MOST_TIMES_A_TENTH = 12
PATIENCE = 900
# Tenon's pages, as lists are counted in them.
PAGE_SIZE = 250
ETCD_FOLDERS = {
    "Node": "minions",
    "KWOKNodeClass": "karpenter.kwok.sh/kwoknodeclasses",
    "NodeClaim": "karpenter.sh/nodeclaims",
    "NodePool": "karpenter.sh/nodepools",
}
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def key_of(item: Object) -> str:
    folder, meta = ETCD_FOLDERS.get(item["kind"], item["kind"].lower() + "s"), item["metadata"]
    return encoded("/".join(filter(None, ["/registry", folder, meta.get("namespace"), meta["name"]])))


def put(item: Object) -> Object:
    return {"requestPut": {"key": key_of(item), "value": encoded(json.dumps(item, separators=(",", ":")))}}


def delete(item: Object) -> Object:
    return {"requestDeleteRange": {"key": key_of(item)}}


def store(cluster: Cluster, operations: Iterable[Object]) -> None:
    rest = iter(operations)
    while batch := list(itertools.islice(rest, 50)):
        DIRECT.open(f"{cluster.etcd}/v3/kv/txn", json.dumps({"success": batch}).encode()).close()


def await_that(condition: Callable[[], object], what: str, interval: float = 1) -> None:
    if not wait_until(condition, PATIENCE, interval):
        raise RuntimeError(f"timed out waiting until {what}")


class Tenon:
    def __init__(self, cluster: Cluster, binary: Path) -> None:
        self.cluster, self.health, self.metrics, self.page = cluster, free_port(), free_port(), free_port()
        flags = ["--provider=simulated", "--disable-leader-election", "--bind-address=127.0.0.1"]
        flags += [f"--health-probe-port={self.health}", f"--metrics-port={self.metrics}"]
        self.process = cluster.spawn("tenon", [binary.resolve(), "run", *flags], {"PAGE_PORT": str(self.page)})
        self.proc = Path(f"/proc/{self.process.pid}")
        self.cpu_before = 0.0
        self.was_unhealthy = False
        background(self._probe)

    def _probe(self) -> None:
        while self.process.poll() is None:
            try:
                DIRECT.open(f"http://127.0.0.1:{self.health}/healthz").close()
            except OSError as error:
                self.was_unhealthy |= isinstance(error, urllib.error.HTTPError)
            time.sleep(1)

    def lines(self, port: int, path: str) -> Iterator[bytes]:
        if self.process.poll() is not None:
            raise RuntimeError(f"Tenon exited; see {self.cluster.dir}/tenon.log")
        with DIRECT.open(f"http://127.0.0.1:{port}{path}") as reply:
            yield from reply

    def is_ready(self) -> bool:
        try:
            return list(self.lines(self.health, "/readyz")) == [b"ok"]
        except OSError:
            return False

    def pods_held(self) -> int:
        return sum(line.startswith(b"karpenter_pods_state{") for line in self.lines(self.metrics, "/metrics"))

    def cpu_seconds(self) -> float:
        ticks = sum(map(int, (self.proc / "stat").read_text().rsplit(")", 1)[1].split()[11:13]))
        return ticks / os.sysconf("SC_CLK_TCK")

    def has_logged(self, message: str) -> bool:
        return f'"message":"{message}' in (self.cluster.dir / "tenon.log").read_text()

    def end_phase(self, name: str) -> Object:
        """The figures since the last call."""
        if self.was_unhealthy:
            raise RuntimeError(f"/healthz failed by the end of the phase {name!r}")
        status, cpu = (self.proc / "status").read_text(), self.cpu_seconds()
        peak, held = (int(status.split(field)[1].split()[0]) // 1024 for field in ("VmHWM:", "VmRSS:"))
        figures = {"phase": name, "peakMiB": peak, "endMiB": held, "cpuSeconds": round(cpu - self.cpu_before, 1)}
        (self.proc / "clear_refs").write_text("5")  # resets the peak
        self.cpu_before = cpu
        print(json.dumps(figures), file=sys.stderr)
        return figures


def pod_pages_served(cluster: Cluster) -> int:
    series = r'^apiserver_request_total{code="200".*resource="pods".*verb="LIST".*} (\d+)$'
    return sum(map(int, re.findall(series, cluster.request("GET", "/metrics")[1].decode(), re.MULTILINE)))


def phases(cluster: Cluster, tenon: Tenon, large: LargeCluster, pods: int) -> Iterator[Object]:
    await_that(tenon.is_ready, "Tenon is ready", interval=0.1)
    yield tenon.end_phase("first list")

    await_that(lambda: tenon.has_logged("disrupting node"), "Tenon has searched every node for a consolidation")
    yield tenon.end_phase("consolidation")

    if (held := tenon.pods_held()) < pods:
        raise RuntimeError(f"Tenon reports {held} pods of {pods}")
    list(tenon.lines(tenon.page, "/"))
    yield tenon.end_phase("scrape and live page")

    store(cluster, (operation for old, new in large.rollout() for operation in (put(new), delete(old))))
    store(cluster, map(put, large.burst()))
    await_that(lambda: tenon.has_logged("found provisionable pod"), "Tenon has planned for the pending pods")
    time.sleep(15)
    yield tenon.end_phase("rollout and scale-up")

    cluster.restart_api_server(PATIENCE)
    await_that(lambda: pod_pages_served(cluster) >= pods // PAGE_SIZE, "Tenon has listed again", interval=3)
    time.sleep(15)
    yield tenon.end_phase("relist")


def measure(binary: Path, pods: int, seed: int) -> Object:
    large = LargeCluster(pods, seed)
    with Cluster(api_only=True) as cluster:
        print(f"{pods} pods; logs in {cluster.dir}", file=sys.stderr)
        cluster.install_crds()
        store(cluster, map(put, large.objects()))
        await_that(lambda: cluster.request("GET", "/api/v1/pods?limit=1")[0] == 200, "the API server has caught up")
        page = cluster.request("GET", "/api/v1/namespaces/team-1/pods?limit=100")[1]
        figures = list(phases(cluster, Tenon(cluster, binary), large, pods))
    size = {"pods": pods, "nodes": large.nodes, "bytesPerPod": len(page) // len(json.loads(page)["items"])}
    return size | {"peakMiB": max(phase["peakMiB"] for phase in figures), "phases": figures}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tenon", type=Path, default=Path("target/release/tenon"))
    parser.add_argument("--pods", type=positive, default=150_000, help="a multiple of 300")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    if args.pods % 300:
        parser.error(f"--pods {args.pods} is not a multiple of 300")
    try:
        tenth, whole = (measure(args.tenon, pods, args.seed) for pods in (args.pods // 10, args.pods))
    except (OSError, RuntimeError) as error:
        sys.exit(f"failed: {error}")
    times = whole["peakMiB"] / tenth["peakMiB"]
    print(json.dumps({"whole": whole, "tenth": tenth, "timesATenth": round(times, 1)}))
    sys.exit(whole["peakMiB"] > MOST_MIB or times > MOST_TIMES_A_TENTH)


if __name__ == "__main__":
    main()
