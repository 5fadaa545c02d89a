#!/usr/bin/env python3
"""Measures how `tenon plan` reads dumps of clusters of growing size, as `kubectl get -A -o yaml|json` writes them.

Every pod is bound to a node, so the time is that of reading and not of planning.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

import yaml

REPLICAS = 20
PODS_PER_NODE = 30
TIME = "2026-01-05T10:00:00Z"

Manifest = dict[str, Any]


def fields_of(value: object) -> Manifest:
    """The tree of `f:` keys in which the API server records who set each field."""
    if isinstance(value, dict):
        return {f"f:{key}": fields_of(child) for key, child in value.items()}
    if isinstance(value, list):
        return {f'k:{{"index":{index}}}': fields_of(child) for index, child in enumerate(value)}
    return {}


def stored(api_version: str, kind: str, metadata: Manifest, spec: Manifest, status: Manifest) -> Manifest:
    managed = [
        {"fieldsType": "FieldsV1", "fieldsV1": fields_of(part), "manager": "kube", "operation": "Update", "time": TIME}
        for part in ({"spec": spec}, {"status": status})
    ]
    stamps = {"creationTimestamp": TIME, "resourceVersion": "1", "uid": f"uid-{metadata['name']}"}
    metadata = metadata | stamps | {"managedFields": managed}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec, "status": status}


def owned_by(kind: str, name: str) -> Manifest:
    return {"ownerReferences": [{"controller": True, "kind": kind, "name": name, "uid": f"uid-{name}"}]}


def prototypes() -> dict[str, Manifest]:
    """One object of each kind, in which APP, REPLICA and HOST stand for numbers."""
    resources = {"requests": {"cpu": "250m", "memory": "512Mi"}, "limits": {"memory": "512Mi"}}
    container = {
        "name": "app",
        "image": "registry.invalid/app:1.0",
        "env": [{"name": f"SETTING_{index}", "value": "some value"} for index in range(8)],
        "ports": [{"containerPort": 8080, "protocol": "TCP"}],
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}, "periodSeconds": 10},
        "resources": resources,
    }
    tolerations = [
        {"effect": "NoExecute", "key": f"node.kubernetes.io/{key}", "operator": "Exists", "tolerationSeconds": 300}
        for key in ("not-ready", "unreachable")
    ]
    labels = {"app": "app-APP"}
    pod_spec = {"containers": [container], "dnsPolicy": "ClusterFirst", "tolerations": tolerations}
    template = {"metadata": {"labels": labels}, "spec": pod_spec}
    spec = {"replicas": REPLICAS, "selector": {"matchLabels": labels}, "template": template}
    conditions = [
        {"lastTransitionTime": TIME, "status": "True", "type": kind}
        for kind in ("Ready", "Initialized", "ContainersReady", "PodScheduled")
    ]
    running = {"name": "app", "ready": True, "resources": resources, "state": {"running": {"startedAt": TIME}}}
    status = {"conditions": conditions, "containerStatuses": [running], "phase": "Running", "startTime": TIME}
    size = {"cpu": "16", "memory": "64Gi", "pods": "110"}
    set_meta = {"name": "app-APP-5d9c"} | owned_by("Deployment", "app-APP")
    pod_meta = {"name": "app-APP-5d9c-REPLICA", "labels": labels} | owned_by("ReplicaSet", "app-APP-5d9c")
    return {
        "Node": stored("v1", "Node", {"name": "node-HOST"}, {}, {"capacity": size, "conditions": conditions[:1]}),
        "Deployment": stored("apps/v1", "Deployment", {"name": "app-APP"}, spec, {}),
        "ReplicaSet": stored("apps/v1", "ReplicaSet", set_meta, spec, {}),
        "Pod": stored("v1", "Pod", pod_meta, pod_spec | {"nodeName": "node-HOST"}, status),
    }


def items(texts: dict[str, str], pods: int) -> Iterator[str]:
    for pod in range(pods):
        kinds = ["Node"] * (pod % PODS_PER_NODE == 0) + ["Deployment", "ReplicaSet"] * (pod % REPLICAS == 0) + ["Pod"]
        for kind in kinds:
            text = texts[kind].replace("APP", str(pod // REPLICAS)).replace("REPLICA", str(pod % REPLICAS))
            yield text.replace("HOST", str(pod // PODS_PER_NODE))


def write_yaml(out: TextIO, pods: int) -> None:
    # The trip through JSON keeps PyYAML from writing aliases, which kubectl never does.
    texts = {kind: yaml.safe_dump([json.loads(json.dumps(item))]) for kind, item in prototypes().items()}
    out.write("apiVersion: v1\nitems:\n")
    out.writelines(items(texts, pods))
    out.write("kind: List\n")


def write_json(out: TextIO, pods: int) -> None:
    texts = {kind: textwrap.indent(json.dumps(item, indent=4), " " * 8) for kind, item in prototypes().items()}
    out.write('{\n    "apiVersion": "v1",\n    "items": [')
    out.writelines(f"{',' if index else ''}\n{item}" for index, item in enumerate(items(texts, pods)))
    out.write('\n    ],\n    "kind": "List"\n}\n')


def measure(tenon: str, dump: Path) -> tuple[float, float]:
    """Wall seconds and peak MiB."""
    plan = dump.with_name("plan.json")
    command = [sys.executable, str(Path(__file__).with_name("measure.py")), str(plan), tenon, "plan", "-o", "json"]
    result = subprocess.run([*command, "-f", str(dump)], capture_output=True, text=True, check=True)
    status, seconds, kibibytes = result.stdout.split()
    if status != "0":
        sys.exit(result.stderr)
    if any(json.loads(plan.read_text())[part] for part in ("nodes", "existing", "unschedulable")):
        sys.exit("the plan places pods that were all running already")
    return float(seconds), int(kibibytes) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenon", default="target/release/tenon")
    parser.add_argument("--pods", type=int, nargs="+", default=[15_000, 150_000], help=f"multiples of {REPLICAS}")
    args = parser.parse_args()
    print("| Format | Pods | File | Time | Peak memory |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        dump = Path(folder, "dump")
        for name, write in (("YAML", write_yaml), ("JSON", write_json)):
            for pods in args.pods:
                with dump.open("w") as out:
                    write(out, pods)
                seconds, peak = measure(args.tenon, dump)
                print(f"| {name} | {pods:,} | {dump.stat().st_size >> 20:,} MiB | {seconds:.1f} s | {peak:.0f} MiB |")


if __name__ == "__main__":
    main()
