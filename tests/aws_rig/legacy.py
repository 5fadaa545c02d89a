"""A cluster as Karpenter 0.31 leaves it, on moto, and a way to kill `tenon migrate` after a write."""

import contextlib
import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cluster import MERGE_PATCH
from live import CLAIMS, NODES, POOLS, eventually

from .fake import tags_of
from .fixtures import WithoutPrices
from .gateway import Gateway
from .site import CAPACITY_TYPE, CLASSES, TYPE, ZONE, node_of

OLD = "karpenter.sh/v1alpha5"
MACHINES, PROVISIONERS = f"/apis/{OLD}/machines", f"/apis/{OLD}/provisioners"
TEMPLATES = "/apis/karpenter.k8s.aws/v1alpha1/awsnodetemplates"
CONFIG_MAPS = "/api/v1/namespaces/default/configmaps"
OLD_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
PATHS = {"AWSNodeTemplate": TEMPLATES, "Machine": MACHINES, "Provisioner": PROVISIONERS}
FINALIZER, MANAGED_BY = "karpenter.sh/termination", "karpenter.sh/managed-by"
PROVISIONER_NAME = "karpenter.sh/provisioner-name"


def loose_crd(kind, path):
    """Stands in for Karpenter's own, and checks nothing."""
    _, _, group, version, plural = path.split("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = {"name": version, "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {"group": group, "scope": "Cluster", "names": {"kind": kind, "plural": plural}, "versions": [served]},
    }


def owned_by(owner):
    meta = {field: owner["metadata"][field] for field in ("name", "uid")}
    return [{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "blockOwnerDeletion": True, **meta}]


def tag_list(tags):
    return [{"Key": key, "Value": value} for key, value in tags.items()]


class Tripwire(Gateway):
    """Also stands before the API server. It shows `on_write` each write that has been made, before it replies."""

    def __init__(self, cluster, moto_port):
        super().__init__()
        self.fake, self.moto_port, self.on_write = WithoutPrices(), moto_port, lambda _: None
        wire = self

        class Relay(BaseHTTPRequestHandler):
            def do_GET(self):
                text = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
                body = json.loads(text) if text else None
                status, reply = cluster.request(self.command, self.path, body, self.headers["Content-Type"])
                if self.command != "GET" and status < 300 and "dryRun" not in self.path and not body.get("dryRun"):
                    wire.on_write(f"{self.command} {self.path.split('?')[0]}")
                with contextlib.suppress(ConnectionError):
                    self.send_response(status)
                    self.send_header("Content-Length", str(len(reply)))
                    self.end_headers()
                    self.wfile.write(reply)

            do_DELETE = do_PATCH = do_POST = do_GET

            def log_message(self, *_):
                pass

        self.relay = ThreadingHTTPServer(("127.0.0.1", 0), Relay)
        threading.Thread(target=self.relay.serve_forever, args=[0.05], daemon=True).start()
        config = json.loads(cluster.kubeconfig.read_text())
        config["clusters"][0]["cluster"] = {"server": f"http://127.0.0.1:{self.relay.server_port}"}
        self.kubeconfig = cluster.dir / "relay.kubeconfig"
        self.kubeconfig.write_text(json.dumps(config))

    def _answer(self, request, body):
        reply = super()._answer(request, body)
        if body.startswith((b"Action=CreateTags", b"Action=DeleteTags")) and b"DryRun" not in body:
            self.on_write(body.decode())
        return reply

    def close(self):
        self.relay.shutdown()
        self.relay.server_close()
        super().close()


class OldSite:
    def __init__(self, live, moto, folder):
        self.live, self.cluster, self.folder, self.name = live, live.cluster, folder, "demo"
        self.ec2, self.iam, self.gateway = moto("ec2"), moto("iam"), Tripwire(live.cluster, moto.port)
        self.subnet = self.ec2.describe_subnets()["Subnets"][0]["SubnetId"]

    def add(self, item):
        return self.cluster.call("POST", PATHS[item["kind"]], item)

    def launch(self, image, kind, tags):
        specification = {"ResourceType": "instance", "Tags": tag_list(tags)}
        return self.ec2.run_instances(
            ImageId=image,
            InstanceType=kind,
            MinCount=1,
            MaxCount=1,
            SubnetId=self.subnet,
            TagSpecifications=[specification],
        )["Instances"][0]

    def add_machine(self, provisioner, name, labels=None, status=None):
        labels = {PROVISIONER_NAME: provisioner["metadata"]["name"], **(labels or {})}
        meta = {"name": name, "labels": labels, "finalizers": [FINALIZER], "ownerReferences": owned_by(provisioner)}
        meta["annotations"] = {MANAGED_BY: self.name, "karpenter.sh/provisioner-hash": "123"}
        spec = {field: provisioner["spec"].get(field, []) for field in ("requirements", "startupTaints")}
        spec["machineTemplateRef"] = provisioner["spec"]["providerRef"]
        machine = self.add({"apiVersion": OLD, "kind": "Machine", "metadata": meta, "spec": spec})
        if status:
            kinds = ["MachineDrifted", "MachineInitialized", "MachineLaunched", "MachineRegistered", "Ready"]
            held = [{"type": kind, "status": "True", "lastTransitionTime": "2023-10-01T00:00:00Z"} for kind in kinds]
            self.cluster.call("PATCH", f"{MACHINES}/{name}/status", {"status": status | {"conditions": held}})
        return machine

    def add_node(self, provisioner, image, kind="m5.large", machine=None, annotations=None):
        """Returns its name, which is its instance's ID. Without a Machine, it is as before Karpenter 0.28."""
        owner = {PROVISIONER_NAME: provisioner["metadata"]["name"]}
        managed = {MANAGED_BY: self.name} if machine else {}
        instance = self.launch(image, kind, {f"kubernetes.io/cluster/{self.name}": "owned", **owner, **managed})
        node = node_of(instance)
        del node["spec"]["taints"]
        labels = {TYPE: kind, ZONE: instance["Placement"]["AvailabilityZone"], CAPACITY_TYPE: "on-demand", **owner}
        labels |= {"kubernetes.io/arch": "amd64", "kubernetes.io/os": "linux", **provisioner["spec"].get("labels", {})}
        status = {"providerID": node["spec"]["providerID"], "nodeName": instance["InstanceId"], **node["status"]}
        parent = self.add_machine(provisioner, machine, labels, status) if machine else provisioner
        node["metadata"]["labels"] |= labels | {"karpenter.sh/initialized": "true"}
        node["metadata"] |= {"annotations": annotations, "finalizers": [FINALIZER], "ownerReferences": owned_by(parent)}
        self.cluster.call("POST", NODES, node)
        return instance["InstanceId"]

    def instances(self):
        """The tags of each one that is running."""
        reply = self.ec2.describe_instances(Filters=[{"Name": "instance-state-name", "Values": ["running"]}])
        return {one["InstanceId"]: tags_of(one) for group in reply["Reservations"] for one in group["Instances"]}

    def by_name(self, path):
        return {item["metadata"]["name"]: item for item in self.live.items(path)}

    def migrate(self, *arguments, kills=lambda _: False):
        """Its exit status and all that it printed. `kills` is asked after each write."""
        env = self.gateway.environment() | {"KUBECONFIG": str(self.gateway.kubeconfig)}
        command = [self.live.binary, "migrate", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen(command, env=env, cwd=self.folder, **pipes) as process:
            self.gateway.on_write = lambda write: kills(write) and process.kill()
            output, _ = process.communicate()
        self.gateway.on_write = lambda _: None
        return process.returncode, output

    def start_tenon(self):
        own = {"CLUSTER_NAME": self.name, "INSTANCE_TYPES_FILE_PATH": "", "DISABLE_LEADER_ELECTION": "false"}
        own |= {"CLUSTER_ENDPOINT": "https://127.0.0.1", "LEADER_ELECTION_NAMESPACE": "kube-system"}
        return self.live.start("--provider=aws", **(self.gateway.environment() | own))

    def close(self):
        for tenon in self.live.started:
            tenon.process.kill()
        eventually(self._sweep, "the old objects are gone")
        if running := list(self.instances()):
            self.ec2.terminate_instances(InstanceIds=running)
        self.gateway.close()

    def _sweep(self):
        paths = (MACHINES, PROVISIONERS, TEMPLATES, CLAIMS, POOLS, CLASSES, OLD_LEASES, CONFIG_MAPS)
        found = [f"{path}/{name}" for path in paths for name in self.by_name(path) if not name.startswith("apiserver")]
        for path in found:
            self.cluster.request("PATCH", path, {"metadata": {"finalizers": None}}, MERGE_PATCH)
            self.cluster.request("DELETE", path)
        return not found
