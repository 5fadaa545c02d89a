"""Microsoft Entra, Resource Manager and the Retail Prices API, as far as one AKS cluster needs them."""

import copy
import re
import threading
import time
from urllib.parse import urlencode

from . import market
from .server import Reply, Server

ASSERTION, TOKEN = "dummy-assertion", "dummy-bearer-token"
SUBSCRIPTION = "/subscriptions/sub"
CLUSTER = f"{SUBSCRIPTION}/resourceGroups/rg/providers/Microsoft.ContainerService/managedClusters/demo"
COMPUTE = f"{SUBSCRIPTION}/providers/Microsoft.Compute"
NODE_GROUP = "MC_rg_demo"
IMAGE = "AKSUbuntu-2204gen2containerd-202601.07.0"
PAGE = 2
OPERATION_SECONDS = 0.2


def refusal(status, code, message="", **headers):
    return Reply(status, {"error": {"code": code, "message": message}}, headers)


def vm_id(pool, machine=None):
    """Of a machine, or of the one instance of a pool."""
    compute = f"{SUBSCRIPTION}/resourceGroups/{NODE_GROUP}/providers/Microsoft.Compute"
    if machine:
        return f"{compute}/virtualMachines/aks-{pool}-{machine}-1234-vm"
    return f"{compute}/virtualMachineScaleSets/aks-{pool}-1234-vmss/virtualMachines/0"


class Fake:
    def __init__(self, files):
        self.lock = threading.RLock()
        self.cluster = {
            "currentKubernetesVersion": "1.34.1",
            "identityProfile": {"kubeletidentity": {"clientId": "kubelet-1"}},
            "networkProfile": {"networkPlugin": "azure", "networkPluginMode": "overlay"},
            "nodeResourceGroup": NODE_GROUP,
        }
        # Pools and machines, by their path below the cluster's agentPools.
        self.resources = {}
        self.operations = []
        # The CPUs left, by family.
        self.quota = {}
        # While this is set, no creation ends.
        self.is_stalled = False
        # Given the size and the zones of a new instance, returns the error that its creation ends with, if any.
        self.fail = lambda size, zones: None
        # Given a request and a function that serves it, returns the reply, or None to hang up.
        self.intercept = lambda request, serve: serve()
        self.exchanges, self.created, self.deleted = [], [], []
        self.files, self.server = files, Server(files, self._answer)
        self.link_base = self.url = self.server.url

    def environment(self):
        token_file = self.files[0].with_name("assertion")
        token_file.write_text(ASSERTION)
        endpoints = ["AZURE_AUTHORITY_HOST", "AZURE_RESOURCE_MANAGER_ENDPOINT", "AZURE_RETAIL_PRICES_ENDPOINT"]
        return dict.fromkeys(endpoints, self.url) | {
            "AZURE_CLIENT_ID": "client",
            "AZURE_FEDERATED_TOKEN_FILE": str(token_file),
            "AZURE_SUBSCRIPTION_ID": "sub",
            "AZURE_TENANT_ID": "tenant",
            "NO_PROXY": "127.0.0.1",
            "SSL_CERT_FILE": str(self.files[0]),
        }

    def instances(self):
        """The machines and the pools of one, by path."""
        with self.lock:
            self._advance()
            found = self.resources.items()
            return {path: copy.deepcopy(one) for path, one in found if one["properties"].get("mode") != "Machines"}

    def plant(self, path, **properties):
        """Adds something that exists already."""
        with self.lock:
            self._store(path, {"properties": properties})["provisioningState"] = "Succeeded"

    def sent(self, method, pattern=""):
        return [one for one, _ in self.exchanges if one.method == method and re.search(pattern, one.path)]

    def _answer(self, request):
        with self.lock:
            self._advance()
            reply = copy.deepcopy(self.intercept(request, lambda: self._route(request)))
            self.exchanges.append((request, reply))
            return reply

    def _route(self, request):
        path = request.path
        if path == "/tenant/oauth2/v2.0/token":
            if (request.body["client_assertion"], request.body["scope"]) != (ASSERTION, f"{self.url}/.default"):
                return Reply(401, {"error_codes": [700211], "error_description": "AADSTS700211: no such identity"})
            return Reply(
                200, {"access_token": TOKEN, "token_type": "Bearer", "expires_in": 3600, "ext_expires_in": 3600}
            )
        if path == "/api/retail/prices":
            return self._page(request, market.prices(), "Items", "NextPageLink")
        if request.headers.get("authorization") != f"Bearer {TOKEN}":
            return refusal(401, "AuthenticationFailed")
        if "api-version" not in request.query:
            return refusal(400, "MissingApiVersionParameter")
        if path == f"{COMPUTE}/skus":
            return self._page(request, market.skus())
        if path == f"{COMPUTE}/locations/{market.REGION}/usages":
            usages = [
                {"name": {"value": family}, "unit": "Count", "currentValue": 100 - left, "limit": 100}
                for family, left in self.quota.items()
            ]
            return self._page(request, usages)
        if path == CLUSTER:
            return Reply(200, {"id": CLUSTER, "name": "demo", "location": market.REGION, "properties": self.cluster})
        if path.startswith(f"{SUBSCRIPTION}/operations/"):
            return Reply(200, self.operations[int(path.rsplit("/", 1)[1])]["report"])
        if path.startswith(f"{CLUSTER}/agentPools"):
            return self._pools(request, path.removeprefix(f"{CLUSTER}/agentPools").strip("/"))
        return refusal(404, "ResourceNotFound")

    def _page(self, request, items, key="value", link="nextLink"):
        start = int(request.query.get("skip", 0))
        following = f"{self.link_base}{request.path}?{urlencode(request.query | {'skip': start + PAGE})}"
        return Reply(200, {key: items[start : start + PAGE], link: following if items[start + PAGE :] else None})

    def _pools(self, request, path):
        pool, *rest = path.split("/")
        if not pool:
            return self._page(request, [one for own, one in self.resources.items() if "/" not in own])
        if rest and pool not in self.resources:
            return refusal(404, "NotFound", "Agent Pool not found")
        if rest == ["machines"] and self.resources[pool]["properties"].get("mode") != "Machines":
            return self._page(request, [{"name": "vmss000000", "properties": {"resourceId": vm_id(pool)}}])
        if rest == ["machines"]:
            return self._page(request, [one for own, one in self.resources.items() if own.startswith(f"{path}/")])
        if rest == ["deleteMachines"]:
            (name,) = request.body["machineNames"]
            missing = refusal(400, "InvalidParameter", "Cannot find any valid machines to delete")
            return self._delete(f"{pool}/machines/{name}") or missing
        if request.method == "PUT":
            return self._put(request, path)
        if request.method == "DELETE":
            return self._delete(path) or Reply(204)
        return Reply(200, self.resources[path]) if path in self.resources else refusal(404, "NotFound")

    def _put(self, request, path):
        held, condition = self.resources.get(path), request.headers.get("if-match")
        if not re.fullmatch(r"[a-z][a-z0-9]{0,11}(/machines/[a-zA-Z0-9][-\w]{0,33})?", path):
            return refusal(400, "InvalidParameter", "bad name")
        if (held and "if-none-match" in request.headers) or (condition and condition != held["properties"]["eTag"]):
            return refusal(412, "PreconditionFailed")
        if held:
            held["properties"] |= {"tags": request.body["properties"]["tags"], "eTag": f"{condition}+"}
            return Reply(200, held)
        own = self._store(path, copy.deepcopy(request.body))
        size = own.get("hardware", own).get("vmSize")
        self.created += [path] if size else []
        error = size and self.fail(size, request.body.get("zones") or own.get("availabilityZones"))
        return Reply(201, self.resources[path], self._begin(path, "Creating", error))

    def _store(self, path, body):
        pool, _, machine = path.partition("/machines/")
        self.resources[path] = body | {"id": f"{CLUSTER}/agentPools/{path}", "name": machine or pool}
        body["properties"] |= {"eTag": "1", "nodeImageVersion": IMAGE, "status": {}}
        if machine:
            body["properties"] |= {"resourceId": vm_id(pool, machine), "status": {"vmState": "Running"}}
        return body["properties"]

    def _delete(self, path):
        if path not in self.resources:
            return None
        if self.resources[path]["properties"]["provisioningState"] == "Creating":
            return refusal(409, "OperationNotAllowed", "there is an in progress create node pool operation")
        self.deleted.append(path)
        return Reply(202, None, self._begin(path, "Deleting"))

    def _begin(self, path, state, error=None):
        self.resources[path]["properties"]["provisioningState"] = state
        due = time.monotonic() + OPERATION_SECONDS
        self.operations.append({"path": path, "due": due, "error": error, "report": {"status": "InProgress"}})
        url = f"{self.link_base}{SUBSCRIPTION}/operations/{len(self.operations) - 1}?api-version=2016-03-30"
        return {"Azure-AsyncOperation": url}

    def _advance(self):
        for operation in self.operations:
            if operation["report"]["status"] != "InProgress" or time.monotonic() < operation["due"]:
                continue
            own, error = self.resources[operation["path"]]["properties"], operation["error"]
            if own["provisioningState"] == "Deleting":
                del self.resources[operation["path"]]
            elif self.is_stalled and own.get("mode") != "Machines":
                continue
            own["provisioningState"] = operation["report"]["status"] = "Failed" if error else "Succeeded"
            if error:
                outer = {"code": "CreateVMFailed", "message": "see the details", "details": [error]}
                own["status"]["provisioningError"] = operation["report"]["error"] = outer
