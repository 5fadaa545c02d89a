#!/usr/bin/env python3
"""Measures the time and memory that `tenon run` takes to read a large cluster, and prints them as JSON.

A real control plane of this size needs a large machine, so a stand-in on loopback serves the lists. Its pods carry
environment variables, managed fields and statuses, as real ones do. It keeps watches silent and refuses writes.
"""

import argparse
import json
import resource
import subprocess
import tempfile
import threading
import time
import urllib.parse
import urllib.request
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from cluster import Object, free_port, wait_until

PODS_PER_NODE = 30
REPLICAS = 10
TIME = "2026-01-01T00:00:00Z"


def metadata(name: str, index: int, labels: Object) -> Object:
    fields: Object = {"f:spec": {f"f:field{i}": {} for i in range(60)}}
    managed = [{"manager": "kubelet", "operation": "Update", "time": TIME, "fieldsV1": fields}]
    stamps = {"uid": f"{index:036}", "resourceVersion": str(index + 1), "creationTimestamp": TIME}
    return {"name": name, "labels": labels, "managedFields": managed, **stamps}


def conditions(*kinds: str) -> list[Object]:
    return [{"type": kind, "status": "True", "lastTransitionTime": TIME} for kind in kinds]


def node(index: int) -> Object:
    labels = {f"example.com/label-{i}": "value" for i in range(30)} | {"kubernetes.io/hostname": f"node-{index}"}
    room = {"cpu": "32", "memory": "128Gi", "pods": "110"}
    return {
        "metadata": metadata(f"node-{index}", index, labels),
        "spec": {"providerID": f"metal://node-{index}"},
        "status": {"capacity": room, "allocatable": room, "conditions": conditions("Ready")},
    }


def pod(index: int) -> Object:
    app = index // REPLICAS
    labels = {"app": f"service-{app}", "team": f"team-{app % 100}", "pod-template-hash": f"{app:010}"}
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"service-{app}", "uid": f"r{app:035}"}
    container = {
        "name": "app",
        "env": [{"name": f"SETTING_{i}", "value": "x" * 30} for i in range(15)],
        "resources": {"requests": {"cpu": f"{100 + app % 700}m", "memory": f"{256 + app % 997}Mi"}},
    }
    tolerations = [
        {"key": f"node.kubernetes.io/{state}", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
        for state in ("not-ready", "unreachable")
    ]
    meta = metadata(f"service-{app}-{index:015}", index, labels)
    return {
        "metadata": meta | {"namespace": f"team-{app % 100}", "ownerReferences": [owner | {"controller": True}]},
        "spec": {"nodeName": f"node-{index // PODS_PER_NODE}", "containers": [container], "tolerations": tolerations},
        "status": {"phase": "Running", "startTime": TIME, "conditions": conditions("Ready", "PodScheduled")},
    }


def stand_in(pods: int) -> ThreadingHTTPServer:
    lists: dict[str, tuple[int, Callable[[int], Object]]] = {
        "/api/v1/pods": (pods, pod),
        "/api/v1/nodes": (-(-pods // PODS_PER_NODE), node),
    }

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            url = urllib.parse.urlsplit(self.path)
            query = dict(urllib.parse.parse_qsl(url.query))
            self.send_response(200)
            self.end_headers()
            if "watch" in query:
                time.sleep(int(query["timeoutSeconds"]))
                return
            # Tenon checks its access with a selector that matches nothing.
            count, make = (0, node) if "fieldSelector" in query else lists.get(url.path, (0, node))
            start = int(query.get("continue", 0))
            end = min(count, start + int(query.get("limit", count)))
            page = {"resourceVersion": str(pods), "continue": str(end) if end < count else ""}
            self.wfile.write(json.dumps({"metadata": page, "items": [make(i) for i in range(start, end)]}).encode())

        def log_message(self, *_: object) -> None:
            pass

    return ThreadingHTTPServer(("127.0.0.1", 0), Handler)


def is_ready(port: int) -> bool:
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}/readyz"):
            return True
    except OSError:
        return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tenon", type=Path, default=Path("target/release/tenon"))
    parser.add_argument("--pods", type=int, default=150_000)
    args = parser.parse_args()
    server, port = stand_in(args.pods), free_port()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    config = {
        "current-context": "large",
        "clusters": [{"name": "large", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}],
        "contexts": [{"name": "large", "context": {"cluster": "large"}}],
    }
    with tempfile.NamedTemporaryFile("w") as kubeconfig:
        json.dump(config, kubeconfig)
        kubeconfig.flush()
        flags = [f"--kubeconfig={kubeconfig.name}", "--disable-leader-election", "--log-output-paths=stderr"]
        flags += ["--bind-address=127.0.0.1", f"--health-probe-port={port}", "--metrics-port=0"]
        tenon = subprocess.Popen([args.tenon.resolve(), "run", "--provider=simulated", *flags], env={})
        try:
            if not wait_until(lambda: tenon.poll() is not None or is_ready(port), 600) or tenon.returncode is not None:
                raise SystemExit("Tenon did not become ready")
        finally:
            tenon.terminate()
            tenon.wait()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = round(usage.ru_utime + usage.ru_stime, 1)
    print(json.dumps({"pods": args.pods, "cpuSeconds": seconds, "peakMiB": usage.ru_maxrss // 1024}))


if __name__ == "__main__":
    main()
