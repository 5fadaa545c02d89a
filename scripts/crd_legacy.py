"""The CustomResourceDefinitions that only Kaito needs, made from that of the v1 NodeClaim."""

import copy

from crd_schema import AGE, Schema, column, condition_column, definition, record, text


def _class_reference(description: str) -> Schema:
    return record(
        description,
        ["name"],
        apiVersion=text("Its API version, as older clients give it."),
        group=text("Its API group. Kaito's claims may leave it empty.", pattern="^[^/]*$"),
        kind=text("Its kind."),
        name=text("Its name.", minLength=1),
    )


def _schema_of(crd: Schema) -> Schema:
    schema: Schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    return schema


def node_claim_in_both_versions(node_claim: Schema) -> Schema:
    """Without a webhook, an object shows in both versions unchanged, so one schema has to cover the two."""
    crd = copy.deepcopy(node_claim)
    spec = _schema_of(crd)["properties"]["spec"]["properties"]
    spec["nodeClassRef"] = _class_reference(spec["nodeClassRef"]["description"])
    # Dropping it would lose the settings of any claim that an older Karpenter has stored.
    spec["kubelet"] = {
        "description": "Kubelet settings of a v1beta1 claim. Tenon takes them from the node class instead.",
        "type": "object",
        "x-kubernetes-preserve-unknown-fields": True,
    }
    versions = crd["spec"]["versions"]
    versions.append(versions[0] | {"name": "v1beta1", "storage": False})
    return crd


def machine(node_claim: Schema) -> Schema:
    newer = _schema_of(node_claim_in_both_versions(node_claim))["properties"]
    fields = {name: newer["spec"]["properties"][name] for name in ("requirements", "taints", "startupTaints")}
    # The rules for v1 would refuse karpenter.sh/provisioner-name.
    del fields["requirements"]["items"]["properties"]["key"]["x-kubernetes-validations"]
    spec = record(
        "The node that is wanted.",
        machineTemplateRef=_class_reference("Not read: Kaito names a template that does not exist."),
        kubelet=newer["spec"]["properties"]["kubelet"],
        resources=newer["spec"]["properties"]["resources"],
        **fields,
    )
    status = newer["status"]
    condition = status["properties"]["conditions"]["items"]
    condition["properties"]["severity"] = text("How much it matters that the condition does not hold.")
    condition["required"] = ["status", "type"]
    columns = [
        column("Type", r".metadata.labels.node\.kubernetes\.io/instance-type"),
        column("Node", ".status.nodeName"),
        condition_column("Ready"),
        AGE,
    ]
    schema = record("A request for one node, as Kaito made it up to 0.4.1.", spec=spec, status=status)
    return definition("karpenter.sh/v1alpha5", "Machine", schema, columns)


def kaito_node_class() -> Schema:
    schema = record(
        "The class that Kaito's claims name on Azure. It has no settings, and need not exist.",
        spec={"type": "object"},
        status={"type": "object"},
    )
    return definition("kaito.sh/v1alpha1", "KaitoNodeClass", schema)
