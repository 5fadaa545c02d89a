"""The Helm chart, installed on a real API server."""

import datetime
import json
import os
import re
import shlex
import subprocess
import urllib.request

import pytest
import yaml

from chart import CHART, LOADER, Accounts, helm, render, values_for
from cluster import MERGE_PATCH, STRATEGIC_PATCH, Cluster, free_port
from live import DEPLOYMENTS, PODS, eventually, pod_spec, workload

ROOT = CHART.parent.parent
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
JSON_PATCH = "application/json-patch+json"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/{}/leases"
SPREAD = {"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "ScheduleAnyway"}
READS_MOST = {
    "featureGates": {"CapacityBuffer": True, "NodeOverlay": True},
    "schedulerConfig": {"podTopologySpread": {"defaultConstraints": [SPREAD]}},
}
MODES = {
    "simulated": values_for(settings={"fakeKubelet": True, **READS_MOST}),
    "aws": values_for("aws", lease={"namespace": "karpenter", "name": "other"}),
    "kops": values_for("aws", {"instanceGroups": True, "instanceGroupsNamespace": "kops", "placement": "off"}),
    "azure": values_for("azure"),
    "kaito-only": values_for("azure", {"kaitoOnly": True}),
    "shadow": values_for("aws", READS_MOST, shadow=True),
}


def only(objects, kind):
    [item] = [item for item in objects if item["kind"] == kind]
    return item


def pod_of(objects):
    return only(objects, "Deployment")["spec"]["template"]


def variables(objects):
    return {variable["name"]: variable["value"] for variable in pod_of(objects)["spec"]["containers"][0]["env"]}


def crds_of(tenon, *flags):
    printed = subprocess.run([tenon, "crds", *flags], capture_output=True, text=True, check=True).stdout
    return list(yaml.load_all(printed, LOADER))


def specs(objects):
    return {item["metadata"]["name"]: item["spec"] for item in objects if item["kind"] == "CustomResourceDefinition"}


def test_the_chart_passes_lint_and_has_the_binarys_version(tenon):
    done = helm("lint", "--strict", CHART, values=values_for("aws", serviceMonitor={"enabled": True}))
    assert done.returncode == 0, done.stdout
    version = subprocess.run([tenon, "--version"], capture_output=True, text=True, check=True).stdout.split()[1]
    assert pod_of(render(values_for()))["spec"]["containers"][0]["image"] == f"tenon:{version}"


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ({}, "provider is not set"),
        (values_for("gcp"), "'/provider'"),
        (values_for(image={}), "No image is published"),
        (values_for(lease={}), "both buy nodes unless they share one Lease"),
        (values_for(replicaz=2), "replicaz"),
        (values_for(settings={"featureGates": {"nodeRepair": True}}), "nodeRepair"),
        (values_for(settings={"batchMaxDuration": "10"}), "batchMaxDuration"),
        (values_for("aws", {"clusterName": ""}), "settings.clusterName is not set"),
        (values_for("aws", {"kaitoOnly": True}), "settings.kaitoOnly is not for provider aws"),
        (values_for("azure", aws={"region": "us-east-1"}), "aws.region is not for provider azure"),
        (values_for("azure", azure={}), "azure.clientId is not set"),
        (values_for("azure", {"kaitoOnly": True}, lease={"name": "karpenter-leader-election"}), "leave lease.name"),
        (values_for(settings={"fakeKubelet": True}, shadow=True), "not for a shadow"),
        (values_for(shadow=True, replicas=2), "leave replicas unset"),
        (values_for(ports={"page": 8080}), "two of the ports are equal"),
        (values_for(extraArgs=["-leader-election-name", "mine"]), "use lease.name"),
        (values_for(extraArgs=["--shadow=false"], shadow=True), "use shadow"),
        (values_for(extraEnv=[{"name": "DISABLE_LEADER_ELECTION", "value": "true"}]), "must elect a leader"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_values_are_named(values, said):
    done = helm("template", CHART, values=values)
    assert done.returncode == 1 and said in done.stderr, done.stderr


def test_every_setting_is_a_variable_of_tenon_run(tenon):
    schema = json.loads((CHART / "values.schema.json").read_text())["properties"]["settings"]["properties"]
    usage = subprocess.run([tenon, "run", "--help"], env={}, capture_output=True, text=True, check=True).stdout
    names = {re.sub("(?=[A-Z])", "_", name).upper() for name in schema}
    names |= {name for values in MODES.values() for name in variables(render(values))}
    assert names - set(re.findall(r"\[env: (\w+)=", usage)) == set()


def test_cloud_identities_and_settings_reach_the_pod():
    role, text = "arn:aws:iam::123456789012:role/tenon", 'a "b": {c}\n# d'
    settings = {"clusterName": text, "isolatedVpc": True, "kubeClientQps": 1000000, "nodeCost": 0.01}
    aws = render(values_for("aws", settings, aws={"roleArn": role, "region": "eu-west-1"}))
    assert only(aws, "ServiceAccount")["metadata"]["annotations"] == {"eks.amazonaws.com/role-arn": role}
    expected = {"CLUSTER_NAME": text, "ISOLATED_VPC": "true", "KUBE_CLIENT_QPS": "1000000", "NODE_COST": "0.01"}
    assert variables(aws).items() >= (expected | {"AWS_REGION": "eu-west-1"}).items()

    azure = render(MODES["azure"])
    assert only(azure, "ServiceAccount")["metadata"]["annotations"] == {"azure.workload.identity/client-id": "client"}
    assert pod_of(azure)["metadata"]["labels"]["azure.workload.identity/use"] == "true"


def test_no_name_is_karpenters_even_in_a_release_of_that_name():
    objects = render(values_for("aws", serviceMonitor={"enabled": True}), release="karpenter")
    assert all("tenon" in item["metadata"]["name"] for item in objects)


@pytest.mark.parametrize("legacy", [False, True])
def test_the_crds_are_those_that_tenon_prints(tenon, legacy):
    objects = render(values_for(crds={"install": True, "legacy": legacy}))
    assert specs(objects) == specs(crds_of(tenon, *["--legacy"] * legacy)), "run scripts/crds.py"
    assert specs(render(values_for())) == {}


class Site:
    """An API server that had one CRD of its own, with the chart installed in a namespace that is `restricted`."""

    def __init__(self, cluster, binary):
        self.cluster, self.binary = cluster, binary
        for name in ("tenon", "karpenter", "kops"):
            labels = {"pod-security.kubernetes.io/enforce": "restricted"}
            cluster.call("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
        [pools] = [crd for crd in crds_of(binary) if crd["metadata"]["name"] == "nodepools.karpenter.sh"]
        pools["spec"]["names"]["shortNames"] = ["theirs"]
        cluster.call("POST", CRDS, pools)

        ports = {"metrics": free_port(), "health": free_port(), "page": free_port()}
        self.values = values_for(
            settings={"fakeKubelet": True, **READS_MOST},
            lease={"namespace": "karpenter"},
            crds={"install": True, "legacy": True},
            ports=ports,
            extraArgs=["--bind-address=127.0.0.1"],
        )
        self.notes = self.succeed("install", "tenon", CHART, values=self.values)
        self.objects = list(yaml.load_all(self.succeed("get", "manifest", "tenon"), LOADER))
        self.accounts = Accounts(cluster)
        self.kubeconfig = self.accounts.adopt("tenon", "tenon", self.objects)
        self.token = json.loads(self.kubeconfig.read_text())["users"][0]["user"]["token"]
        eventually(cluster.crds_served, "the CRDs are served")

    def helm(self, *arguments, values=None):
        return helm(*arguments, "--namespace=tenon", values=values, kubeconfig=self.cluster.kubeconfig)

    def succeed(self, *arguments, values=None):
        done = self.helm(*arguments, values=values)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def doctor(self, notes):
        """What the command in a release's notes finds about permissions."""
        [command] = re.findall(r"^ +tenon (doctor .*)", notes, re.MULTILINE)
        command = [self.binary, *shlex.split(command), "-o", "json", f"--kubeconfig={self.cluster.kubeconfig}"]
        done = subprocess.run(command, env={}, capture_output=True, text=True, check=False)
        assert done.stdout, done.stderr
        return [finding for finding in json.loads(done.stdout)["findings"] if finding["check"] == "permissions"]

    def refusal(self, path, patch, style=MERGE_PATCH):
        """Why the account may not make this change, or None if it may. Nothing is stored."""
        status, reply = self.cluster.request("PATCH", f"{path}?dryRun=All", patch, style, self.token)
        assert status in (200, 403), reply
        return None if status == 200 else json.loads(reply)["message"]


@pytest.fixture(scope="module")
def site(tmp_path_factory, tenon):
    with Cluster(tmp_path_factory.mktemp("cluster"), api_only=True) as cluster:
        yield Site(cluster, tenon)


def test_the_rendered_container_starts_and_takes_the_lease(site):
    [container] = pod_of(site.objects)["spec"]["containers"]
    env = variables(site.objects) | {"KUBECONFIG": str(site.kubeconfig)}
    process = site.cluster.spawn("tenon", [site.binary, *container["args"]], env)
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}

    def get(port, path):
        assert process.poll() is None, (site.cluster.dir / "tenon.log").read_text()
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(f"http://127.0.0.1:{ports[port]}{path}") as reply:
                return reply.read().decode()
        except OSError:
            return ""

    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        eventually(lambda probe=probe: get(**container[probe]["httpGet"]), f"the {probe} succeeds")
    [scraped] = only(site.objects, "Service")["spec"]["ports"]
    eventually(lambda: "\ntenon_leader 1\n" in get(scraped["targetPort"], "/metrics"), "Tenon leads")
    [lease] = site.cluster.items(LEASES.format("karpenter"))
    assert lease["metadata"]["name"] == "karpenter-leader-election"
    process.terminate()
    assert process.wait(60) == 0
    site.accounts.check_nothing_was_refused()


def test_the_pod_is_admitted_as_restricted_and_keeps_off_tenons_nodes(site):
    cluster, pods, template = site.cluster, "/api/v1/namespaces/tenon/pods", pod_of(site.objects)
    assert b"violates PodSecurity" in cluster.request("POST", pods, {"metadata": {"name": "a"}, "spec": pod_spec(1)})[1]
    assert template["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"]
    for name, labels in {"one": {}, "two": {}, "bought": {"karpenter.sh/nodepool": "general"}}.items():
        labels |= {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}
        status = {"allocatable": {"cpu": "8", "memory": "8Gi", "pods": "9"}}
        cluster.call("POST", "/api/v1/nodes", {"metadata": {"name": name, "labels": labels}, "status": status})
    for name in ("a", "b", "c"):
        cluster.call("POST", pods, template | {"metadata": template["metadata"] | {"name": name}})
    cluster.start_scheduler()
    eventually(lambda: all(pod["status"].get("conditions") for pod in cluster.items(pods)), "each pod was tried")
    assert sorted(pod["spec"].get("nodeName", "") for pod in cluster.items(pods)) == ["", "one", "two"]


def rights(rule, namespace):
    return {
        (namespace, group, resource, name, verb)
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for name in rule.get("resourceNames", [""])
        for verb in rule["verbs"]
    }


@pytest.mark.parametrize("mode", MODES)
def test_the_chart_grants_exactly_the_rights_on_tenons_own_list(site, mode):
    """An account that does not exist lacks every right, so doctor's remedies spell out the whole list."""
    values = MODES[mode] | {"lease": MODES[mode]["lease"] | {"check": False}}
    release = json.loads(site.succeed("install", mode, CHART, "--dry-run=client", "-o", "json", values=values))
    needed, granted = set(), set()
    for finding in site.doctor(release["info"]["notes"]):
        if remedy := re.fullmatch(r"add to its (?:ClusterRole|Role in (\S+)): (.*)", finding["remedy"]):
            needed |= rights(yaml.safe_load(remedy[2]), remedy[1])
    for role in yaml.load_all(release["manifest"], LOADER):
        for rule in role.get("rules", []):
            granted |= rights(rule, role["metadata"].get("namespace"))
    assert granted == needed
    assert ({verb for *_, verb in granted} <= {"get", "list", "watch"}) == (mode == "shadow")


def test_doctor_passes_the_installed_account(site):
    assert [finding["status"] for finding in site.doctor(site.notes)] == ["ok"]


def test_the_account_may_add_its_toleration_to_a_pod_and_nothing_else(site):
    theirs = {"key": "theirs", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5}
    spec = pod_spec("1", tolerations=[theirs], schedulingGates=[{"name": "held"}])
    metadata = {"name": "web", "labels": {"app": "web"}, "finalizers": ["example.com/kept"]}
    site.cluster.call("POST", PODS, {"metadata": metadata, "spec": spec})
    pod, ours = f"{PODS}/web", {"key": "tenon.dev/reserved", "operator": "Equal", "value": "a", "effect": "NoSchedule"}

    def edit(op, path, value=None):
        return {"op": op, "path": path, "value": value}

    reserve = edit("add", "/spec/tolerations/-", ours)
    assert site.refusal(pod, [reserve], JSON_PATCH) is None
    for change, said in [
        (edit("add", "/spec/tolerations/-", {"operator": "Exists"}), "only add the toleration"),
        (edit("add", "/spec/tolerations/-", ours | {"key": "gpu"}), "only add the toleration"),
        (edit("add", "/spec/tolerations/-", ours | {"effect": "NoExecute"}), "only add the toleration"),
        (edit("add", "/spec/tolerations/-", ours | {"operator": "Exists", "value": ""}), "only add the toleration"),
        (edit("replace", "/spec/tolerations/0/tolerationSeconds", 1), "only add the toleration"),
        (edit("replace", "/spec/containers/0/image", "other"), "nothing in a pod's spec"),
        (edit("add", "/spec/activeDeadlineSeconds", 1), "nothing in a pod's spec"),
        (edit("remove", "/spec/schedulingGates"), "nothing in a pod's spec"),
        (edit("replace", "/metadata/labels/app", "other"), "a pod's metadata"),
        (edit("add", "/metadata/annotations", {"a": "b"}), "a pod's metadata"),
        (edit("remove", "/metadata/finalizers"), "a pod's metadata"),
    ]:
        assert said in (site.refusal(pod, [reserve, change], JSON_PATCH) or "allowed"), change

    assert site.refusal(f"{pod}/status", {"status": {"phase": "Running"}}) is None
    assert "a pod's metadata" in site.refusal(f"{pod}/status", {"metadata": {"labels": {"app": "other"}}})
    site.cluster.call("PATCH", pod, {"metadata": {"labels": {"app": "others-are-not-confined"}}})


def test_the_account_may_restart_a_deployment_that_asks_for_it_and_nothing_else(site):
    for name, replicas, surge in [("lone", 1, "true"), ("pair", 2, "true"), ("unwilling", 1, "false")]:
        deployment = workload(name, pod_spec("1"), replicas=replicas)
        deployment["spec"]["template"]["metadata"]["annotations"] = {"tenon.dev/surge": surge}
        site.cluster.call("POST", DEPLOYMENTS, deployment)
    site.cluster.call("POST", DEPLOYMENTS, workload("plain", pod_spec("1")))

    def template(**fields):
        return {"spec": {"template": fields}}

    surge = template(metadata={"annotations": {"tenon.dev/surged-pod": "uid"}})
    assert site.refusal(f"{DEPLOYMENTS}/lone", surge) is None
    for name in ("pair", "unwilling", "plain"):
        assert "may restart only" in site.refusal(f"{DEPLOYMENTS}/{name}", surge)
    for change in [
        {"metadata": {"labels": {"a": "b"}}},
        {"spec": {"replicas": 0}},
        template(metadata={"annotations": {"a": "b"}}),
        template(metadata={"annotations": None}),
        template(metadata={"labels": {"a": "b"}}),
        template(spec={"containers": [{"name": "app", "image": "other"}]}),
    ]:
        assert "may change nothing" in (site.refusal(f"{DEPLOYMENTS}/lone", change, STRATEGIC_PATCH) or ""), change


def test_an_autoscaler_under_another_lease_stops_the_installation(site):
    cluster, deployments = site.cluster, "/apis/apps/v1/namespaces/kops/deployments"

    def objection(**values):
        return site.helm("upgrade", "tenon", CHART, "--dry-run=server", values=site.values | values).stderr

    def run_karpenter(replicas=1, **fields):
        spec = {"containers": [{"name": "controller", "image": "example.com/karpenter/controller:1", **fields}]}
        cluster.request("DELETE", f"{deployments}/karpenter")
        cluster.call("POST", deployments, workload("karpenter", spec, replicas=replicas))

    assert "tenon/tenon acts under karpenter/karpenter-leader-election" in objection(lease={"namespace": "tenon"})
    run_karpenter()
    assert "kops/karpenter acts under kops/karpenter-leader-election" in objection()
    assert objection(lease={"namespace": "karpenter", "check": False}) == ""
    assert objection(shadow=True, settings={}) == ""
    shared_lease = [{"name": "LEADER_ELECTION_NAMESPACE", "value": "karpenter"}]
    run_karpenter(env=shared_lease)
    assert objection() == ""
    run_karpenter(env=shared_lease, args=["-leader-election-name", "theirs"])
    assert "acts under karpenter/theirs" in objection()
    run_karpenter(replicas=0)

    now = datetime.datetime.now(datetime.UTC).isoformat(timespec="microseconds")
    held = {"metadata": {"name": "karpenter-leader-election"}, "spec": {"holderIdentity": "managed", "renewTime": now}}
    cluster.call("POST", LEASES.format("kops"), held)
    assert "managed holds kops/karpenter-leader-election" in objection()
    long_ago = {"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}}
    cluster.call("PATCH", LEASES.format("kops") + "/karpenter-leader-election", long_ago)
    assert objection() == ""


def test_the_manuals_commands_work(tmp_path):
    page = (ROOT / "docs/install.md").read_text().partition("## The chart")[2]
    shadow, act, trial, remove = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    [example] = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    assert variables(render(yaml.safe_load(example)))["PLACEMENT"] == "off"

    with Cluster(tmp_path, api_only=True) as cluster:
        env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "KUBECONFIG": str(cluster.kubeconfig)}
        env |= {"REGISTRY": "example.com", "ROLE": "arn:aws:iam::123456789012:role/tenon"}

        def pods_after(commands):
            subprocess.run(["bash", "-ec", commands], cwd=ROOT, env=env, check=True)
            deployments = cluster.items("/apis/apps/v1/deployments")
            return [(item["spec"]["replicas"], "SHADOW" in json.dumps(item["spec"])) for item in deployments]

        steps = [pods_after(commands) for commands in (shadow, act, remove, trial)]
        assert steps == [[(1, True)], [(2, False)], [], [(1, False)]]


def test_crds_of_others_are_untouched_and_none_goes_with_the_release(site):
    """Uninstalls the module's release, so it comes last."""
    assert "those are left as they are" in site.notes
    site.succeed("upgrade", "tenon", CHART, values=site.values)
    assert specs(yaml.load_all(site.succeed("get", "manifest", "tenon"), LOADER)) == specs(site.objects)
    site.succeed("uninstall", "tenon")
    assert site.cluster.items("/apis/apps/v1/namespaces/tenon/deployments") == []
    left = {crd["metadata"]["name"]: crd for crd in site.cluster.items(CRDS)}
    assert left.keys() == specs(crds_of(site.binary, "--legacy")).keys()
    assert not any("deletionTimestamp" in crd["metadata"] for crd in left.values())
    pools = left["nodepools.karpenter.sh"]
    assert pools["spec"]["names"]["shortNames"] == ["theirs"] and "annotations" not in pools["metadata"]
