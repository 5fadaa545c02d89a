"""`tenon doctor` against a real API server."""

import copy
import datetime
import json
import subprocess

import pytest

from cluster import Cluster
from live import CLAIMS, CLASSES, DEPLOYMENTS, POOLS, eventually

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
CLAIM_CRD = f"{CRDS}/nodeclaims.karpenter.sh"
RBAC = "/apis/rbac.authorization.k8s.io/v1"
KAITO = "registry.example/kaito/workspace"
KWOK = {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"}


class Clinic:
    """A healthy cluster, and what a test has added to it."""

    def __init__(self, cluster, binary):
        self.cluster, self.binary, self.added = cluster, binary, []

    def run(self, *arguments, kubeconfig=None):
        command = [self.binary, *arguments]
        env = {"KUBECONFIG": str(kubeconfig or self.cluster.kubeconfig)}
        return subprocess.run(command, env=env, capture_output=True, text=True, check=False)

    def findings(self, status, *arguments, **options):
        """Each finding of that status, as its message and its remedy."""
        done = self.run("doctor", "-o", "json", *arguments, **options)
        assert done.stdout, done.stderr
        report = json.loads(done.stdout)
        assert done.returncode == (1 if report["failures"] else 0)
        assert all(("remedy" in own) == (own["status"] != "ok") for own in report["findings"])
        return [f"{own['message']} | {own.get('remedy')}" for own in report["findings"] if own["status"] == status]

    def add(self, path, name, **fields):
        self.cluster.call("POST", path, {"metadata": {"name": name}, **fields})
        self.added.append(f"{path}/{name}")

    def add_pool(self, name, class_ref):
        template = {"spec": {"nodeClassRef": class_ref, "requirements": []}}
        self.add(POOLS, name, apiVersion="karpenter.sh/v1", kind="NodePool", spec={"template": template})

    def deploy(self, image, *args, replicas=1):
        labels = {"app": "controller"}
        template = {
            "metadata": {"labels": labels},
            "spec": {"containers": [{"name": "a", "image": image, "args": args}]},
        }
        spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
        self.add(DEPLOYMENTS, "controller", spec=spec)

    def grant(self, subject, rules):
        name = subject["name"]
        self.add(f"{RBAC}/clusterroles", name, rules=rules)
        role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name}
        self.add(f"{RBAC}/clusterrolebindings", name, roleRef=role, subjects=[subject])

    def acting_as(self, user):
        config = json.loads(self.cluster.kubeconfig.read_text())
        config["users"][0]["user"]["as"] = user
        path = self.cluster.dir / f"{user}.kubeconfig"
        path.write_text(json.dumps(config))
        return path


@pytest.fixture(scope="module")
def healthy(tmp_path_factory, tenon):
    with Cluster(tmp_path_factory.mktemp("cluster"), api_only=True) as cluster:
        clinic = Clinic(cluster, tenon)
        clinic.without_crds = clinic.findings("failure", "--provider=simulated")
        (cluster.dir / "crds.yaml").write_text(clinic.run("crds").stdout)
        cluster.install_crds(cluster.dir / "crds.yaml")
        clinic.add(CLASSES, "default", apiVersion="karpenter.kwok.sh/v1alpha1", kind="KWOKNodeClass")
        clinic.add_pool("general", KWOK)
        clinic.added.clear()
        yield clinic


@pytest.fixture
def clinic(healthy):
    claim_crd = healthy.cluster.call("GET", CLAIM_CRD)["spec"]
    yield healthy
    while healthy.added:
        healthy.cluster.call("DELETE", healthy.added.pop())
    healthy.cluster.call("PATCH", CLAIM_CRD, {"spec": claim_crd})


def one_with(findings, *parts):
    assert len(findings) == 1 and all(part in findings[0] for part in parts), findings


def test_missing_crds_fail_with_the_command_that_installs_them(clinic):
    assert len(clinic.without_crds) == 3
    assert all("tenon crds |" in finding for finding in clinic.without_crds)


def test_a_healthy_cluster_passes_for_someone_who_may_only_read(clinic):
    everything = {"apiGroups": ["*"], "resources": ["*"]}
    reviews = {"apiGroups": ["authorization.k8s.io"], "resources": ["subjectaccessreviews"], "verbs": ["create"]}
    clinic.add("/api/v1/namespaces/default/serviceaccounts", "tenon")
    clinic.grant({"kind": "ServiceAccount", "namespace": "default", "name": "tenon"}, [{**everything, "verbs": ["*"]}])
    clinic.grant({"kind": "User", "name": "reader"}, [{**everything, "verbs": ["get", "list"]}, reviews])
    reader = clinic.acting_as("reader")

    def passes():
        return (
            "Failures: 0. Warnings: 0."
            in clinic.run("doctor", "--service-account=default/tenon", kubeconfig=reader).stdout
        )

    eventually(passes, "the roles take effect")
    assert any(
        "the caller may not create pods/eviction" in own for own in clinic.findings("failure", kubeconfig=reader)
    )


def test_the_remedies_for_permissions_suffice(clinic):
    account = "--service-account=default/bare"
    assert "ServiceAccount default/bare does not exist" in clinic.findings("failure", account)[0]
    clinic.add("/api/v1/namespaces/default/serviceaccounts", "bare")
    warnings = clinic.findings("warning", account)
    assert any("may not patch pods, so it falls back" in warning for warning in warnings)
    rules = ", ".join(own[own.index("{") :] for own in clinic.findings("failure", account) + warnings)
    role = f"apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {{name: a}}\nrules: [{rules}]"
    parsed = json.loads(clinic.cluster.kubectl("create", "--dry-run=client", "-ojson", "-f-", stdin=role))
    clinic.grant({"kind": "ServiceAccount", "namespace": "default", "name": "bare"}, parsed["rules"])
    eventually(lambda: "Failures: 0. Warnings: 0." in clinic.run("doctor", account).stdout, "the role takes effect")


def test_what_cannot_be_read_never_passes_for_healthy(clinic):
    nobody = {"kubeconfig": clinic.acting_as("nobody")}
    assert clinic.findings("ok", "--provider=simulated", **nobody) == []
    assert any("could not check deployments.apps" in own for own in clinic.findings("warning", **nobody))


def test_an_older_claim_crd_that_prunes_fields_fails(clinic):
    versions = copy.deepcopy(clinic.cluster.call("GET", CLAIM_CRD)["spec"]["versions"])
    del versions[0]["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"]["lastPodEventTime"]
    clinic.cluster.call("PATCH", CLAIM_CRD, {"spec": {"versions": versions}})
    one_with(clinic.findings("failure"), "prunes status.lastPodEventTime", "Kaito's chart", "tenon crds")
    clinic.cluster.kubectl("apply", "--server-side", "--force-conflicts", "-f-", stdin=clinic.run("crds").stdout)
    assert clinic.findings("failure") == []


def test_karpenters_own_claim_crd_passes_but_refuses_an_empty_group(clinic, shared):
    path = shared / "data/crds/karpenter-v1.14/karpenter.sh_nodeclaims.yaml"
    upstream = json.loads(clinic.cluster.kubectl("create", "--dry-run=client", "-ojson", "-f", str(path)))
    clinic.cluster.call("PATCH", CLAIM_CRD, {"spec": upstream["spec"]})
    clinic.deploy(f"{KAITO}:0.5.0")
    one_with(clinic.findings("failure") + clinic.findings("warning"), "nodeClassRef.group empty")


def test_pools_need_a_ready_class_of_the_provider(clinic):
    clinic.add_pool("orphan", {**KWOK, "name": "gone"})
    clinic.add_pool("foreign", {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"})
    one_with(clinic.findings("warning"), "several providers", "--provider")
    one_with(clinic.findings("failure", "--provider=simulated"), "NodePool orphan names KWOKNodeClass gone")
    one_with(clinic.findings("warning", "--provider=simulated"), "NodePool foreign", "ignores it")


def test_a_class_that_is_not_ready_fails_and_its_message_stays_text(clinic):
    clinic.add(CLASSES, "sick", apiVersion="karpenter.kwok.sh/v1alpha1", kind="KWOKNodeClass")
    ready = {"type": "Ready", "status": "False", "reason": "No", "message": "no \x1b[2Jsubnet"}
    status = {"conditions": [{**ready, "lastTransitionTime": "2026-01-01T00:00:00Z"}]}
    clinic.cluster.call("PATCH", f"{CLASSES}/sick/status", {"status": status})
    done = clinic.run("doctor")
    assert done.returncode == 1 and "sick is not Ready: no  [2Jsubnet" in done.stdout


@pytest.mark.parametrize(
    ("image", "args", "failure"),
    [
        ("registry.example/karpenter/controller:1.8.0", [], None),
        ("registry.example/karpenter/controller:1.8.0", ["--leader-election-name", "own"], "Lease default/own"),
        ("registry.example/karpenter/controller@sha256:0", ["-disable-leader-election"], "without a Lease"),
        ("registry.example/gpu-provisioner:0.3.5", [], "two machines"),
        (f"{KAITO}:0.3.2", [], "v1alpha5 Machines, which the cluster lacks | tenon crds --legacy"),
        (f"{KAITO}:v0.4.1", ["--feature-gates=Karpenter=true"], "v1beta1 NodeClaims, which the cluster lacks"),
        (f"{KAITO}:0.6.0", [], "nodeClassRef.group empty"),
        (f"{KAITO}:0.12.0", [], None),
        (f"{KAITO}:0.12.0", ["--node-provisioner=karpenter"], "--karpenter-node-class-kind=KWOKNodeClass"),
    ],
)
def test_other_controllers_are_judged_by_release_and_flags(clinic, image, args, failure):
    clinic.deploy(image, *args)
    if failure:
        one_with(clinic.findings("failure"), failure)
        clinic.cluster.call("PATCH", f"{DEPLOYMENTS}/controller", {"spec": {"replicas": 0}})
    assert clinic.findings("failure") == []


def test_a_provisioner_outside_the_cluster_shows_by_its_lease(clinic):
    leases, name = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases", "karpenter-leader-election"
    now = datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    clinic.add(leases, name, spec={"holderIdentity": "managed", "renewTime": now})
    one_with(clinic.findings("failure"), "managed holds Lease kube-system/", "--leader-election-namespace kube-system")
    assert clinic.findings("failure", "--leader-election-namespace=kube-system") == []
    passed = clinic.findings("ok", "--leader-election-namespace=kube-system")
    one_with([finding for finding in passed if "holds Lease" in finding], "managed holds Lease kube-system/")
    clinic.cluster.call("PATCH", f"{leases}/{name}", {"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}})
    assert clinic.findings("failure") == []


def test_a_claim_of_kaitos_that_cannot_launch_is_shown_with_its_cause(clinic):
    clinic.deploy(f"{KAITO}:0.12.0")
    metadata = {"name": "ws1", "labels": {"kaito.sh/workspace": "chat"}}
    spec = {"nodeClassRef": KWOK, "requirements": []}
    clinic.add(CLAIMS, "ws1", apiVersion="karpenter.sh/v1", kind="NodeClaim", metadata=metadata, spec=spec)
    launched = {"type": "Launched", "status": "False", "reason": "Quota", "message": "no quota"}
    status = {"conditions": [{**launched, "lastTransitionTime": "2026-01-01T00:00:00Z"}]}
    clinic.cluster.call("PATCH", f"{CLAIMS}/ws1/status", {"status": status})
    one_with(clinic.findings("warning"), "NodeClaim ws1 of chat cannot launch: no quota")


def test_a_conversion_webhook_that_is_gone_fails(clinic):
    service = {"namespace": "karpenter", "name": "karpenter"}
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": {"service": service}}
    path = f"{CRDS}/nodepools.karpenter.sh"
    clinic.cluster.call("PATCH", path, {"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}})
    failures = clinic.findings("failure")
    clinic.cluster.call("PATCH", path, {"spec": {"conversion": {"strategy": "None", "webhook": None}}})
    one_with(failures, "Service karpenter/karpenter, which does not exist")


def test_a_workspace_that_waits_is_shown_even_without_its_controller(clinic):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": "v1beta1", "served": True, "storage": True, "schema": schema}]
    names = {"kind": "Workspace", "plural": "workspaces"}
    spec = {"group": "kaito.sh", "scope": "Namespaced", "names": names, "versions": versions}
    clinic.add(CRDS, "workspaces.kaito.sh", spec=spec)
    path = "/apis/kaito.sh/v1beta1/namespaces/default/workspaces"
    eventually(lambda: clinic.cluster.request("GET", path)[0] == 200, "Workspaces are served")
    status = {"conditions": [{"type": "NodeClaimReady", "status": "False", "message": "no claim is Ready"}]}
    clinic.add(path, "chat", apiVersion="kaito.sh/v1beta1", kind="Workspace", status=status)
    absent, waiting = clinic.findings("warning")
    assert "no Deployment runs" in absent and "default/chat waits for nodes: no claim is Ready" in waiting
