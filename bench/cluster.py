"""A real Kubernetes control plane on loopback, with a stand-in for the kubelets.

The benchmark and the end-to-end tests both run on it.
"""

import contextlib
import http.client
import json
import os
import queue
import secrets
import shutil
import socket
import ssl
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

# No kubelet sends heartbeats, so the node lifecycle controller stays off.
CONTROLLERS = "deployment,replicaset,statefulset,daemonset,job,disruption,podgc,garbagecollector,namespace"
JSON = "application/json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
MERGE_PATCH = "application/merge-patch+json"
CRDS = Path(__file__).resolve().parent.parent / "crates/api/crds"
PROGRAMS = ["etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl"]
# Variables through which a child could find, or be configured for, a cluster other than this one.
FOREIGN_SETTINGS = ("KUBE", "ETCD_", "AWS_")
# What service accounts ask for. The control plane and the tests themselves act as admin.
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}],
}

Object = dict[str, Any]


def free_port() -> int:
    """A port below Linux's ephemeral range, so that no outgoing connection takes it before its server does."""
    while True:
        port = 10_000 + secrets.randbelow(22_000)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def wait_until(condition: Callable[[], object], timeout: float, interval: float = 0.1) -> bool:
    """Whether `condition` came true within `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(interval)
    return True


class Cluster:
    """etcd, kube-apiserver, kube-scheduler and kube-controller-manager, found on PATH.

    Logs go to `directory` and outlive the cluster. `api_only` leaves out the scheduler and the controllers.
    """

    def __init__(self, directory: Path | None = None, *, api_only: bool = False) -> None:
        if missing := [program for program in PROGRAMS if not shutil.which(program)]:
            raise RuntimeError(f"not on PATH: {', '.join(missing)}; run this through scripts/with-tools")
        self.dir = directory or Path(tempfile.mkdtemp(prefix="cluster-"))
        self.api_only = api_only
        self.kubeconfig = self.dir / "kubeconfig"
        self.port = free_port()
        self.token = secrets.token_hex(16)
        self.processes: list[subprocess.Popen[bytes]] = []
        self.local = threading.local()

    def __enter__(self) -> Self:
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for process in reversed(self.processes):
            process.kill()
            process.wait()
        shutil.rmtree(self.dir / "etcd", ignore_errors=True)

    def spawn(
        self, name: str, command: Sequence[str | Path], env: Mapping[str, str] | None = None, *, may_end: bool = False
    ) -> subprocess.Popen[bytes]:
        """Starts a program that sees only this cluster and ends with it. Its output is added to `<name>.log`.

        One that `may_end` is the caller's to watch and to stop.
        """
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(FOREIGN_SETTINGS)}
        environment = {**inherited, "KUBECONFIG": str(self.kubeconfig), **(env or {})}
        with open(self.dir / f"{name}.log", "a") as log:
            process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
        if not may_end:
            self.processes.append(process)
        return process

    def _start(self) -> None:
        self.etcd = self._start_etcd()
        self._start_api_server(self.etcd)
        self._write_kubeconfig()
        self._await_ready()
        if not self.api_only:
            self.start_scheduler()
            self._start_component("controller-manager", f"--controllers={CONTROLLERS}")

    def start_scheduler(self) -> None:
        self._start_component("scheduler")

    def _start_component(self, name: str, *flags: str) -> None:
        common = [f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
        self.spawn(name, [f"kube-{name}", *common, "--kube-api-qps=1000", "--kube-api-burst=2000", *flags])

    def _start_etcd(self) -> str:
        client, peer = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}"
        flags = [
            f"--data-dir={self.dir}/etcd",
            f"--listen-client-urls={client}",
            f"--advertise-client-urls={client}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",
            f"--quota-backend-bytes={8 << 30}",
        ]
        self.spawn("etcd", ["etcd", *flags])
        return client

    def _start_api_server(self, etcd: str) -> None:
        (self.dir / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        (self.dir / "audit-policy.json").write_text(json.dumps(AUDIT_POLICY))
        # The server writes this key for its own certificate before it needs one to sign tokens with.
        key = self.dir / "certs/apiserver.key"
        flags = [
            f"--etcd-servers={etcd}",
            f"--cert-dir={self.dir}/certs",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",
            f"--token-auth-file={self.dir}/tokens.csv",
            "--authorization-mode=RBAC",
            f"--audit-policy-file={self.dir}/audit-policy.json",
            f"--audit-log-path={self.dir}/audit.log",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-account-issuer=https://localhost",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--allow-privileged",
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
        ]
        self.api_server_command = ["kube-apiserver", *flags]
        self.api_server = self.spawn("apiserver", self.api_server_command)

    def restart_api_server(self, timeout: float = 120) -> None:
        """Kills the API server and starts another on the same data. This ends every `watch`."""
        self.api_server.kill()
        self.api_server.wait()
        # Programs that were stopped on purpose, as this one, are no sign of a failed start.
        self.processes = [process for process in self.processes if process.poll() is None]
        self.api_server = self.spawn("apiserver", self.api_server_command)
        self._await_ready(timeout)

    def _await_ready(self, timeout: float = 120) -> None:
        if not wait_until(self._ready, timeout):
            raise RuntimeError(f"kube-apiserver did not become ready; see {self.dir}/apiserver.log")

    def _write_kubeconfig(self) -> None:
        server = {
            "server": f"https://127.0.0.1:{self.port}",
            "certificate-authority": f"{self.dir}/certs/apiserver.crt",
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "admin", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
        }
        self.kubeconfig.write_text(json.dumps(config))

    def _ready(self) -> bool:
        if any(process.poll() is not None for process in self.processes):
            raise RuntimeError(f"the control plane exited while starting; see the logs in {self.dir}")
        try:
            return all(self.request("GET", path)[0] == 200 for path in ("/readyz", "/api/v1/namespaces/default"))
        except OSError:
            return False

    def _connect(self) -> http.client.HTTPSConnection:
        trust = ssl.create_default_context(cafile=self.dir / "certs/apiserver.crt")
        return http.client.HTTPSConnection("127.0.0.1", self.port, context=trust)

    def request(
        self, method: str, path: str, body: object = None, content_type: str = JSON, token: str | None = None
    ) -> tuple[int, bytes]:
        """Asks as admin, or as whoever has `token`."""
        headers = {"Authorization": f"Bearer {token or self.token}", "Content-Type": content_type}
        if kept := getattr(self.local, "connection", None):
            self.local.connection = None
            with contextlib.suppress(OSError):  # the server closes connections that sit idle
                return self._exchange(kept, method, path, body, headers)
        return self._exchange(self._connect(), method, path, body, headers)

    def _exchange(
        self, connection: http.client.HTTPSConnection, method: str, path: str, body: object, headers: dict[str, str]
    ) -> tuple[int, bytes]:
        connection.request(method, path, None if body is None else json.dumps(body), headers)
        reply = connection.getresponse()
        result = reply.status, reply.read()
        self.local.connection = connection
        return result

    def call(self, method: str, path: str, body: object = None) -> Object:
        """A request that must succeed. PATCH sends a merge patch."""
        status, reply = self.request(method, path, body, MERGE_PATCH if method == "PATCH" else JSON)
        if status >= 300:
            raise RuntimeError(f"{method} {path}: {status} {reply.decode()[:2000]}")
        result: Object = json.loads(reply)
        return result

    def items(self, path: str) -> list[Object]:
        return list(self.call("GET", path)["items"])

    def audited(self) -> list[Object]:
        """The audit event of each request that a service account has made."""
        lines = (self.dir / "audit.log").read_text().splitlines(keepends=True)
        return [json.loads(line) for line in lines if line.endswith("}\n")]

    def install_crds(self, folder: Path = CRDS) -> None:
        self.kubectl("create", "-f", str(folder))
        if not wait_until(self.crds_served, timeout=60):
            raise RuntimeError(f"the CRDs in {folder} are not served; see {self.dir}/apiserver.log")

    def crds_served(self) -> bool:
        """An established kind still answers lists and watches with 429 until the first request has filled its cache."""
        specs = [crd["spec"] for crd in self.items("/apis/apiextensions.k8s.io/v1/customresourcedefinitions")]
        paths = [
            f"/apis/{s['group']}/{v['name']}/{s['names']['plural']}"
            for s in specs
            for v in s["versions"]
            if v["served"]
        ]
        return {self.request("GET", f"{path}?resourceVersion=0")[0] for path in paths} == {200}

    def kubectl(self, *args: str, stdin: str | None = None) -> str:
        command = ["kubectl", f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.dir}/kubectl", *args]
        done = subprocess.run(command, input=stdin, text=True, capture_output=True, check=False)
        if done.returncode:
            raise RuntimeError(f"kubectl {' '.join(args)}: {done.stderr[-2000:]}")
        return done.stdout

    def watch(self, path: str, handle: Callable[[str, Object], None]) -> None:
        """Calls `handle(event type, object)` from a background thread until the cluster stops."""

        def follow() -> None:
            version = "0"
            while True:
                connection = self._connect()
                connection.request(
                    "GET",
                    f"{path}?watch=1&resourceVersion={version}",
                    headers={"Authorization": f"Bearer {self.token}"},
                )
                reply = connection.getresponse()
                if reply.status != http.HTTPStatus.OK:
                    raise RuntimeError(f"watch of {path}: {reply.status} {reply.read().decode()[:2000]}")
                for line in reply:
                    if not line.endswith(b"\n"):
                        break  # cut off in mid-event
                    event = json.loads(line)
                    if event["type"] == "ERROR":
                        raise RuntimeError(f"watch of {path} lost events: {event['object']}")
                    version = event["object"]["metadata"]["resourceVersion"]
                    handle(event["type"], event["object"])

        background(follow)


def background(work: Callable[[], None]) -> None:
    def run() -> None:
        with contextlib.suppress(OSError, http.client.HTTPException):  # the control plane was stopped
            work()

    threading.Thread(target=run, daemon=True).start()


def is_replica(pod: Object) -> bool:
    return any(owner["kind"] == "ReplicaSet" for owner in pod["metadata"].get("ownerReferences", []))


class Kubelets:
    """Does for every node what KWOK does: nodes turn Ready, bound pods run, deleted pods go."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.nodes: dict[str, Object] = {}
        self.pods: dict[str, Object] = {}
        self.nodes_launched = 0
        self.replicas_removed = 0
        self.last_change = time.time()
        self._done: set[tuple[str, str]] = set()
        self._calls: queue.Queue[tuple[str, str, Object, str]] = queue.Queue()
        cluster.watch("/api/v1/nodes", self._on_node)
        cluster.watch("/api/v1/pods", self._on_pod)
        for _ in range(4):
            background(self._send)

    def _send(self) -> None:
        while True:
            self.cluster.request(*self._calls.get())

    def _first(self, what: str, meta: Object) -> bool:
        new = (what, meta["uid"]) not in self._done
        self._done.add((what, meta["uid"]))
        return new

    def _on_node(self, event: str, node: Object) -> None:
        meta = node["metadata"]
        if event == "DELETED":
            self.nodes.pop(meta["name"], None)
            self.last_change = time.time()
            return
        self.nodes[meta["name"]] = node
        if self._first("ready", meta):
            self.nodes_launched += 1
            self.last_change = time.time()
            ready = {"type": "Ready", "status": "True", "lastTransitionTime": meta["creationTimestamp"]}
            self._calls.put(
                ("PATCH", f"/api/v1/nodes/{meta['name']}/status", {"status": {"conditions": [ready]}}, MERGE_PATCH)
            )

    def _on_pod(self, event: str, pod: Object) -> None:
        meta = pod["metadata"]
        path = f"/api/v1/namespaces/{meta['namespace']}/pods/{meta['name']}"
        if event == "DELETED":
            self.replicas_removed += is_replica(pod)
            self.pods.pop(meta["uid"], None)
            return
        self.pods[meta["uid"]] = pod
        if "deletionTimestamp" in meta:
            if self._first("removed", meta):
                self._calls.put(
                    ("DELETE", path, {"gracePeriodSeconds": 0, "preconditions": {"uid": meta["uid"]}}, JSON)
                )
        elif pod["spec"].get("nodeName") and self._first("running", meta):
            conditions = [{"type": t, "status": "True"} for t in ("Initialized", "ContainersReady", "Ready")]
            self._calls.put(
                ("PATCH", f"{path}/status", {"status": {"phase": "Running", "conditions": conditions}}, STRATEGIC_PATCH)
            )
