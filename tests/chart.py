"""Renders the Helm chart, and gives each `tenon run` of the end-to-end tests the chart's account for its mode."""

import functools
import json
import subprocess
from pathlib import Path

import yaml

from cluster import MERGE_PATCH, Cluster, wait_until

CHART = Path(__file__).resolve().parent.parent / "charts/tenon"
LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
POLICIES = "/apis/admissionregistration.k8s.io/v1"
RBAC = "/apis/rbac.authorization.k8s.io/v1"
REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
PROBE = "policy-probe"
# Where the objects that make up an account go, in the order in which they are created.
COLLECTIONS = {
    "ServiceAccount": "/api/v1/namespaces/{namespace}/serviceaccounts",
    "Role": RBAC + "/namespaces/{namespace}/roles",
    "RoleBinding": RBAC + "/namespaces/{namespace}/rolebindings",
    "ClusterRole": f"{RBAC}/clusterroles",
    "ClusterRoleBinding": f"{RBAC}/clusterrolebindings",
    "ValidatingAdmissionPolicy": f"{POLICIES}/validatingadmissionpolicies",
    "ValidatingAdmissionPolicyBinding": f"{POLICIES}/validatingadmissionpolicybindings",
}
# What each provider cannot do without.
REQUIRED = {
    "simulated": {},
    "aws": {"settings": {"clusterName": "demo"}},
    "azure": {
        "azure": {"clientId": "client"},
        "settings": {"clusterName": "demo", "armResourceGroup": "rg", "azureSubscriptionId": "subscription"},
    },
}


def values_for(provider="simulated", settings=None, **values):
    """The least that the chart takes, and these."""
    least = {"image": {"repository": "tenon"}, "provider": provider, "lease": {"namespace": "default"}}
    required = REQUIRED.get(provider, {})
    return least | required | values | {"settings": required.get("settings", {}) | (settings or {})}


def helm(*arguments, values=None, kubeconfig="/dev/null"):
    command = ["helm", *arguments, f"--kubeconfig={kubeconfig}", *["--values=-"] * (values is not None)]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True, check=False)


def render(values, release="tenon", namespace="default"):
    return list(yaml.load_all(_render(json.dumps(values), release, namespace), LOADER))


@functools.cache
def _render(values, release, namespace):
    done = helm("template", release, CHART, f"--namespace={namespace}", values=json.loads(values))
    assert done.returncode == 0, done.stderr
    return done.stdout


def _as_variables(arguments):
    """Flags, under the names of their variables."""
    variables = {}
    for word, following in zip(arguments, [*arguments[1:], "-"], strict=False):
        if word.startswith("-"):
            name, _, value = word.lstrip("-").partition("=")
            variables[name.upper().replace("-", "_")] = value or ("true" if following.startswith("-") else following)
    return variables


def _deciding_values(given):
    """The values that grant what a `tenon run` with these variables needs."""

    def is_on(text):
        return text.strip().lower() in ("true", "t", "1")

    gates = dict(gate.strip().partition("=")[::2] for gate in given.get("FEATURE_GATES", "").split(","))
    settings = {
        "featureGates": {name: True for name in ("CapacityBuffer", "NodeOverlay") if is_on(gates.get(name, ""))},
        "placement": given.get("PLACEMENT"),
        "schedulerConfig": yaml.safe_load(given.get("SCHEDULER_CONFIG", "")),
        "instanceGroupsNamespace": given.get("INSTANCE_GROUPS_NAMESPACE"),
    }
    switches = {"fakeKubelet": "FAKE_KUBELET", "instanceGroups": "INSTANCE_GROUPS", "kaitoOnly": "KAITO_ONLY"}
    shadow = is_on(given.get("SHADOW", ""))
    settings |= {name: is_on(given.get(variable, "")) and not shadow for name, variable in switches.items()}
    lease = {
        "namespace": given.get("LEADER_ELECTION_NAMESPACE") or "default",
        "name": given.get("LEADER_ELECTION_NAME", ""),
    }
    settings = {name: value for name, value in settings.items() if value}
    return values_for(given.get("PROVIDER", "simulated"), settings, shadow=shadow, lease=lease)


class Accounts:
    """The chart's ServiceAccount, with its roles and admission policies, once for each mode that a test asks for."""

    def __init__(self, cluster: Cluster):
        self.cluster = cluster
        self._kubeconfigs = {}
        self._users = set()
        self._requests_seen = 0

    def kubeconfig_for(self, arguments, env):
        """For a `tenon run` with these flags and variables."""
        values = _deciding_values(env | _as_variables(arguments))
        mode = json.dumps(values, sort_keys=True)
        if mode not in self._kubeconfigs:
            name = f"tenon-{len(self._kubeconfigs)}"
            objects = render(values, name)
            for kind, path in COLLECTIONS.items():
                for item in (item for item in objects if item["kind"] == kind):
                    self.cluster.call("POST", path.format(**item["metadata"]), item)
            self._kubeconfigs[mode] = self.adopt("default", name, objects)
        return self._kubeconfigs[mode]

    def adopt(self, namespace, name, objects):
        """A kubeconfig with a token of an installed account, once the roles and policies in `objects` hold."""
        user = f"system:serviceaccount:{namespace}:{name}"
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
        token = self.cluster.call("POST", path, {"spec": {"expirationSeconds": 86400}})["status"]["token"]
        for role in (item for item in objects if item["kind"] in ("Role", "ClusterRole")):
            assert wait_until(functools.partial(self._is_granted, user, role), 60, 0.02), "a role has no effect"
        if any(item["kind"] == "ValidatingAdmissionPolicy" for item in objects):
            self._await_policies(token)
        self._users.add(user)
        config = json.loads(self.cluster.kubeconfig.read_text())
        config["users"][0]["user"] = {"token": token}
        kubeconfig = self.cluster.dir / f"{name}.{namespace}.kubeconfig"
        kubeconfig.write_text(json.dumps(config))
        return kubeconfig

    def check_nothing_was_refused(self):
        """Fails if RBAC or a policy has refused one of these accounts since the last check, even if Tenon coped."""
        requests = self.cluster.audited()
        new, self._requests_seen = requests[self._requests_seen :], len(requests)
        refused = {
            f"{one['verb']} {one['requestURI']}: {one['responseStatus'].get('message')}"
            for one in new
            if one["user"]["username"] in self._users
            and one.get("responseStatus", {}).get("code") == 403
            and PROBE not in one["requestURI"]
            and not self._was_premature(one)
        }
        assert not refused, "the chart (templates/_rights.tpl, _policies.tpl) does not allow:\n" + "\n".join(refused)

    def _was_premature(self, request):
        """An API server that has just started refuses everything until it has read the roles."""
        target = request.get("objectRef", {})
        asked = {key: target.get(key, "") for key in ("namespace", "resource", "subresource", "name")}
        asked |= {"group": target.get("apiGroup", ""), "verb": request["verb"]}
        is_by_roles = request["annotations"]["authorization.k8s.io/decision"] == "forbid"
        return is_by_roles and (not target or self._may(request["user"]["username"], asked))

    def _is_granted(self, user, role):
        rule = role["rules"][0]
        asked = {
            "namespace": role["metadata"].get("namespace", ""),
            "group": rule["apiGroups"][0],
            "resource": rule["resources"][0],
            "name": rule.get("resourceNames", [""])[0],
            "verb": rule["verbs"][0],
        }
        return self._may(user, asked)

    def _may(self, user, asked):
        review = {"spec": {"user": user, "resourceAttributes": asked}}
        return self.cluster.call("POST", REVIEWS, review)["status"]["allowed"]

    def _await_policies(self, token):
        """The API server loads new policies about once a second, and says nowhere that it has.

        So this tries what the last one forbids, on a Deployment that makes no pods.
        """
        deployments = "/apis/apps/v1/namespaces/kube-public/deployments"
        labels = {"app": PROBE}
        template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "app", "image": "app"}]}}
        spec = {"replicas": 0, "paused": True, "selector": {"matchLabels": labels}, "template": template}
        self.cluster.call("POST", deployments, {"metadata": {"name": PROBE}, "spec": spec})

        def is_refused():
            path, change = f"{deployments}/{PROBE}?dryRun=All", {"spec": {"replicas": 2}}
            return b"ValidatingAdmissionPolicy" in self.cluster.request("PATCH", path, change, MERGE_PATCH, token)[1]

        assert wait_until(is_refused, 60, 0.05), "the admission policy has no effect"
        self.cluster.call("DELETE", f"{deployments}/{PROBE}")
