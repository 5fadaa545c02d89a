"""Runs `tenon run` on a real control plane, and builds the objects that the end-to-end tests give it."""

import contextlib
import json
import signal
import subprocess
import threading
import urllib.error
import urllib.request
from pathlib import Path

from chart import Accounts
from cluster import MERGE_PATCH, Cluster, Kubelets, free_port, wait_until

CLAIMS = "/apis/karpenter.sh/v1/nodeclaims"
CLASSES = "/apis/karpenter.kwok.sh/v1alpha1/kwoknodeclasses"
DAEMON_SETS = "/apis/apps/v1/namespaces/default/daemonsets"
DEPLOYMENTS = "/apis/apps/v1/namespaces/default/deployments"
EVENTS = "/api/v1/namespaces/default/events"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/default/leases"
NODES = "/api/v1/nodes"
PODS = "/api/v1/namespaces/default/pods"
POOLS = "/apis/karpenter.sh/v1/nodepools"
REPLICA_SETS = "/apis/apps/v1/namespaces/default/replicasets"

RESERVED = "tenon.dev/reserved"
# Generous, because it is only ever reached by a test that fails.
PATIENCE = 60


def instance_type(name, cpu, price):
    requirements = [
        {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]},
        {"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["zone-a"]},
    ]
    return {
        "name": name,
        "architecture": "amd64",
        "operatingSystems": ["linux"],
        "resources": {"cpu": str(cpu), "memory": f"{cpu * 4}Gi", "pods": "30"},
        "offerings": [{"Price": price, "Available": True, "Requirements": requirements}],
    }


# Each has 100m less than its size for pods.
CATALOG = [instance_type("demo.small", 2, 0.11), instance_type("demo.large", 4, 0.2)]


def pod_spec(cpu, **fields):
    return {"containers": [{"name": "app", "image": "app", "resources": {"requests": {"cpu": cpu}}}], **fields}


def workload(name, spec, **fields):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": spec}
    return {"metadata": {"name": name}, "spec": {"selector": {"matchLabels": labels}, "template": template, **fields}}


def conditions(item):
    return {condition["type"]: condition["status"] for condition in item.get("status", {}).get("conditions", [])}


def taint_keys(node):
    return {taint["key"] for taint in node["spec"].get("taints", [])}


def reservations(pod):
    return [toleration["value"] for toleration in pod["spec"]["tolerations"] if toleration.get("key") == RESERVED]


def eventually(condition, what):
    assert wait_until(condition, PATIENCE, interval=0.05), f"timed out waiting until {what}"


class HeldKubelets(Kubelets):
    """Kubelets that do nothing while `working` is clear, so that a test decides how long nodes take to boot."""

    def __init__(self, cluster):
        self.working = threading.Event()
        self.working.set()
        super().__init__(cluster)

    def _send(self):
        while True:
            call = self._calls.get()
            self.working.wait()
            self.cluster.request(*call)


class Tenon:
    """One `tenon run` process. Unless it is given a kubeconfig, it acts as the chart's account for its settings."""

    def __init__(self, live, name, arguments, env):
        self.health_port, self.metrics_port = free_port(), free_port()
        settings = {
            "BATCH_IDLE_DURATION": "100ms",
            "DISABLE_LEADER_ELECTION": "true",
            "HEALTH_PROBE_PORT": str(self.health_port),
            "INSTANCE_TYPES_FILE_PATH": str(live.catalog),
            "METRICS_PORT": str(self.metrics_port),
            "PAGE_PORT": str(free_port()),
            "BIND_ADDRESS": "127.0.0.1",
            **env,
        }
        settings = {name: value for name, value in settings.items() if value is not None}
        if "KUBECONFIG" not in env and not any("-kubeconfig" in argument for argument in arguments):
            settings["KUBECONFIG"] = str(live.accounts.kubeconfig_for(arguments, settings))
        self.log = live.cluster.dir / f"{name}.log"
        self.log.write_text("")
        self.process = live.cluster.spawn(name, [live.binary, "run", "--provider=simulated", *arguments], settings)

    def get(self, path):
        """The status and body of a probe or of /metrics, or None if nothing listens."""
        port = self.metrics_port if path == "/metrics" else self.health_port
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(f"http://127.0.0.1:{port}{path}") as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return None

    def await_ready(self):
        eventually(lambda: self.get("/readyz") == (200, "ok"), "Tenon is ready")

    def lines(self):
        return [json.loads(line) for line in self.log.read_text().splitlines(keepends=True) if line.endswith("}\n")]

    def logged(self, text):
        return [line for line in self.lines() if text in line["message"]]

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(PATIENCE)


class Live:
    """A control plane with CRDs and kubelets, which `reset` makes ready for the next test."""

    def __init__(self, cluster: Cluster, binary: Path):
        self.cluster, self.binary = cluster, binary
        self.accounts = Accounts(cluster)
        self.kubelets = HeldKubelets(cluster)
        self.catalog = cluster.dir / "catalog.json"
        self.catalog.write_text(json.dumps(CATALOG))
        self.started: list[Tenon] = []

    def start(self, *arguments, **env):
        self.started.append(Tenon(self, f"tenon-{len(self.started)}", arguments, env))
        return self.started[-1]

    def command(self, *arguments):
        """The standard output of a Tenon command that must succeed on this cluster."""
        env = {"KUBECONFIG": str(self.cluster.kubeconfig)}
        done = subprocess.run([self.binary, *arguments], env=env, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def items(self, path):
        return self.cluster.items(path)

    def add_pool(self, *, delay="0s", metadata=None, **template):
        spec = {"nodeRegistrationDelay": delay}
        node_class = {"apiVersion": "karpenter.kwok.sh/v1alpha1", "kind": "KWOKNodeClass", "spec": spec}
        self.cluster.call("POST", CLASSES, {**node_class, "metadata": {"name": "default"}})
        reference = {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"}
        spec = {
            "template": {
                "metadata": metadata or {},
                "spec": {"nodeClassRef": reference, "requirements": [], **template},
            },
            "disruption": {"consolidateAfter": "Never"},
        }
        pool = {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "general"}, "spec": spec}
        self.cluster.call("POST", POOLS, pool)

    def add_pending(self, name, replicas, cpu, **fields):
        """Adds a Deployment, and waits until kube-scheduler has given up on its pods."""
        self.cluster.call("POST", DEPLOYMENTS, workload(name, pod_spec(cpu, **fields), replicas=replicas))
        eventually(
            lambda: [conditions(pod).get("PodScheduled") for pod in self.pods(name)] == ["False"] * replicas,
            f"the pods of {name} are unschedulable",
        )

    def pods(self, app):
        return self.items(f"{PODS}?labelSelector=app%3D{app}")

    def await_running(self, count):
        eventually(
            lambda: [pod["status"]["phase"] for pod in self.items(PODS)] == ["Running"] * count, f"{count} pods run"
        )

    def await_settled(self):
        def settled():
            claims, nodes = self.items(CLAIMS), self.items(NODES)
            ready = all(conditions(claim).get("Ready") == "True" for claim in claims)
            return ready and not any(RESERVED in taint_keys(node) for node in nodes)

        eventually(settled, "every claim is Ready and no node is reserved")

    def permit(self, user, rules):
        """Gives `user` these RBAC rules, and returns a kubeconfig that acts as that user."""
        rbac = "/apis/rbac.authorization.k8s.io/v1"
        self.cluster.call("POST", f"{rbac}/clusterroles", {"metadata": {"name": user}, "rules": rules})
        role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": user}
        binding = {"metadata": {"name": user}, "roleRef": role, "subjects": [{"kind": "User", "name": user}]}
        self.cluster.call("POST", f"{rbac}/clusterrolebindings", binding)
        config = json.loads(self.cluster.kubeconfig.read_text())
        config["users"][0]["user"]["as"] = user
        path = self.cluster.dir / f"{user}.kubeconfig"
        path.write_text(json.dumps(config))
        return path

    def reset(self):
        for tenon in self.started:
            tenon.stop(signal.SIGKILL)
            print(tenon.log.read_text())  # pytest shows this if the test failed
        self.started.clear()
        eventually(self._sweep, "the cluster is empty")
        self.kubelets.working.set()
        self.kubelets.nodes_launched = 0
        self.accounts.check_nothing_was_refused()

    def _sweep(self):
        """Deletes what a test made, and returns whether there was nothing."""
        empty = True
        for path in (DEPLOYMENTS, DAEMON_SETS, REPLICA_SETS, PODS, CLAIMS, NODES, POOLS, CLASSES, LEASES, EVENTS):
            items = self.items(path)
            empty &= not items or path == EVENTS
            for meta in (item["metadata"] for item in items if item["metadata"].get("finalizers")):
                self.cluster.request("PATCH", f"{path}/{meta['name']}", {"metadata": {"finalizers": None}}, MERGE_PATCH)
            if items:
                self.cluster.request("DELETE", path, {"gracePeriodSeconds": 0})
        return empty


@contextlib.contextmanager
def control_plane(directory, binary, crds=None, *, legacy=False):
    """A `Live` with the CRDs in a folder, or else with those that `tenon crds` prints."""
    with Cluster(directory) as cluster:
        live = Live(cluster, binary)
        if not crds:
            crds = directory / "crds.yaml"
            crds.write_text(live.command("crds", *["--legacy"] * legacy))
        cluster.install_crds(crds)
        yield live
        live.accounts.check_nothing_was_refused()
