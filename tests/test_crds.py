"""Tenon's CRDs on a real API server: against stated rules, and against Karpenter's when they are at hand."""

import json

import pytest
import yaml

import crds
from cluster import CRDS, Cluster
from crd_cases import ABSENT, EXAMPLES, NODE, RULES, pool

# Tried in every field, beside the values in RULES.
PROBES = [ABSENT, None, {}, []]
PROBES_BY_TYPE = {
    str: ["", "a b", "1", "a/b", "a" * 64, "a" * 317, "a" * 1025, 1],
    int: [-1, 0, 2**31, 1.5, "1"],
}


class Kind:
    """One installed CRD with its example stored. Submissions are dry runs: they return what would be stored or None."""

    def __init__(self, cluster, crd):
        spec = crd["spec"]
        self.cluster, self.definition = cluster, spec
        self.example = EXAMPLES[spec["names"]["kind"]]
        self.envelope = {"apiVersion": f"{spec['group']}/{spec['versions'][0]['name']}", "kind": spec["names"]["kind"]}
        namespace = "/namespaces/default" if spec["scope"] == "Namespaced" else ""
        self.url = f"/apis/{self.envelope['apiVersion']}{namespace}/{spec['names']['plural']}"
        self.stored = cluster.call("POST", self.url, self.envelope | self.example | {"metadata": {"name": "stored"}})

    def _submit(self, method, suffix, body):
        status, reply = self.cluster.request(method, f"{self.url}{suffix}?dryRun=All", self.envelope | body)
        assert status in (200, 201, 400, 422), reply
        return {key: json.loads(reply).get(key) for key in ("spec", "status")} if status < 300 else None

    def _changed(self, path, value):
        return changed(self.example, path.split("."), value)

    def write(self, path, value):
        """Sets one field the way it first gets a value: in a new object, or through the status subresource."""
        if path.startswith("status"):
            return self.update(path, value, "/status")
        return self._submit("POST", "", self._changed(path, value) | {"metadata": {"name": "new"}})

    def update(self, path, value, subresource=""):
        body = self._changed(path, value) | {"metadata": self.stored["metadata"]}
        return self._submit("PUT", f"/stored{subresource}", body)


def changed(document, steps, value):
    """A copy with one field replaced, or removed if `value` is ABSENT."""
    if not steps:
        return value
    copy = document.copy()
    step = int(steps[0]) if isinstance(document, list) else steps[0]
    copy[step] = changed(document[step], steps[1:], value) if steps[1:] else value
    if copy[step] is ABSENT:
        del copy[step]
    return copy


def fields(document, prefix=""):
    """Every path in a document, with its value."""
    children = document.items() if isinstance(document, dict) else enumerate(document)
    for step, value in children:
        yield f"{prefix}{step}", value
        if isinstance(value, dict | list):
            yield from fields(value, f"{prefix}{step}.")


def outline(schema):
    """A schema's fields, their types and how server-side apply merges them."""
    merging = [schema.get(f"x-kubernetes-{key}") for key in ("list-type", "list-map-keys", "map-type")]
    default = ["atomic", None, None] if schema.get("type") == "array" else [None, None, "granular"]
    nested = {key: schema[key] for key in ("items", "additionalProperties") if key in schema}
    return {
        "type": schema.get("type"),
        "merging": [given or implied for given, implied in zip(merging, default, strict=True)],
        "fields": {name: outline(child) for name, child in (nested | schema.get("properties", {})).items()},
    }


def install(cluster, folder, group_prefix=""):
    """Installs a folder's CRDs. A prefix lets two sets share one API server."""
    definitions = [yaml.safe_load(path.read_text()) for path in sorted(folder.glob("*.yaml"))]
    renamed = cluster.dir / f"{group_prefix}{folder.name}"
    renamed.mkdir()
    for crd in definitions:
        crd["spec"]["versions"] = [version for version in crd["spec"]["versions"] if version["storage"]]
        crd["spec"]["group"] = group_prefix + crd["spec"]["group"]
        crd["metadata"]["name"] = f"{crd['spec']['names']['plural']}.{crd['spec']['group']}"
        (renamed / f"{crd['metadata']['name']}.json").write_text(json.dumps(crd))
    cluster.install_crds(renamed)
    return {crd["spec"]["names"]["kind"]: Kind(cluster, crd) for crd in definitions}


@pytest.fixture(scope="module")
def api_server(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("crds"), api_only=True) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def ours(api_server):
    return install(api_server, CRDS)


@pytest.fixture(scope="module")
def upstream(shared, api_server):
    core, aws, azure = (
        install(api_server, shared / "data/crds" / one, "upstream.")
        for one in ("karpenter-v1.14", "aws-v1.14", "azure")
    )
    return core | aws | azure


def test_committed_crds_are_what_the_script_writes():
    assert {path.name: path.read_text() for path in CRDS.iterdir()} == crds.files()
    assert {path.name: path.read_text() for path in crds.LEGACY_OUTPUT.iterdir()} == crds.legacy_files()


@pytest.mark.parametrize("kind", RULES)
def test_values_are_accepted_and_rejected_as_stated(ours, kind):
    wrong = [
        f"{path} = {value!r} was {'rejected' if valid else 'accepted'}"
        for path, (accepted, rejected) in RULES[kind].items()
        for valid, values in [(True, accepted), (False, rejected)]
        for value in values
        if (ours[kind].write(path, value) is not None) != valid
    ]
    assert wrong == []


def test_omitted_fields_get_their_defaults(ours):
    bare = {"template": {"spec": {"nodeClassRef": NODE["nodeClassRef"], "requirements": []}}}
    spec = ours["NodePool"].write("spec", bare)["spec"]
    assert spec["template"]["spec"]["expireAfter"] == "720h"
    assert spec["disruption"] == {
        "consolidationPolicy": "WhenEmptyOrUnderutilized",
        "consolidateAfter": "0s",
        "budgets": [{"nodes": "10%"}],
    }
    assert ours["CapacityBuffer"].write("spec", {})["spec"] == {
        "provisioningStrategy": "buffer.x-k8s.io/active-capacity"
    }
    assert [(c["type"], c["status"]) for c in ours["KWOKNodeClass"].stored["status"]["conditions"]] == [
        ("Ready", "True")
    ]


@pytest.mark.parametrize(
    ("kind", "path", "value", "allowed"),
    [
        ("NodePool", "spec.template.spec.nodeClassRef.name", "other", True),
        ("NodePool", "spec.template.spec.nodeClassRef.kind", "EC2NodeClass", False),
        ("NodePool", "spec.template.spec.nodeClassRef.group", "karpenter.k8s.aws", False),
        ("NodePool", "spec", pool(replicas=1), False),
        ("NodeClaim", "spec.expireAfter", "1h", False),
    ],
)
def test_some_fields_are_fixed_at_creation(ours, kind, path, value, allowed):
    assert ours[kind].write(path, value) is not None
    assert (ours[kind].update(path, value) is not None) == allowed


@pytest.mark.parametrize("kind", EXAMPLES)
def test_names_and_fields_match_upstream(ours, upstream, kind):
    def surface(definition):
        (version,) = definition["versions"]
        return {
            "names": definition["names"],
            "scope": definition["scope"],
            "version": version["name"],
            "subresources": version["subresources"],
            "columns": [(c["name"], c.get("priority", 0)) for c in version.get("additionalPrinterColumns", [])],
            "schema": outline(version["schema"]["openAPIV3Schema"]),
        }

    assert surface(ours[kind].definition) == surface(upstream[kind].definition)


@pytest.mark.parametrize("kind", EXAMPLES)
def test_every_change_is_judged_and_defaulted_as_upstream_does(ours, upstream, kind):
    stated = [(path, value) for path, (good, bad) in RULES[kind].items() for value in good + bad]
    probed = [
        (path, value) for path, old in fields(EXAMPLES[kind]) for value in PROBES + PROBES_BY_TYPE.get(type(old), [])
    ]
    differences = [
        f"{submit.__name__} {path} = {value!r}: {mine}, but upstream {theirs}"
        for submit, changes in [(Kind.write, stated + probed), (Kind.update, stated)]
        for path, value in changes
        if (mine := submit(ours[kind], path, value)) != (theirs := submit(upstream[kind], path, value))
    ]
    assert differences == []
