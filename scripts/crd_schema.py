"""The parts that CustomResourceDefinitions are built from."""

from collections.abc import Sequence
from typing import Any

Schema = dict[str, Any]
DNS_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
NAME = "([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]"
QUALIFIED_NAME = rf"^({DNS_LABEL}(\.{DNS_LABEL})*/)?{NAME}$"
REASON = "[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?"


def text(description: str, **checks: Any) -> Schema:
    return {"description": description, "type": "string", **checks}


def integer(description: str, **checks: Any) -> Schema:
    return {"description": description, "type": "integer", **checks}


def flag(description: str) -> Schema:
    return {"description": description, "type": "boolean"}


def int32(description: str, **checks: int) -> Schema:
    return integer(description, format="int32", **checks)


def timestamp(description: str) -> Schema:
    return text(description, format="date-time")


def array(description: str, items: Schema, **checks: Any) -> Schema:
    return {"description": description, "type": "array", **checks, "items": items}


def mapping(description: str, values: Schema, **checks: Any) -> Schema:
    return {"description": description, "type": "object", **checks, "additionalProperties": values}


def record(description: str, required: Sequence[str] = (), /, **fields: Schema) -> Schema:
    needed = {"required": sorted(required)} if required else {}
    return {"description": description, "type": "object", **needed, "properties": fields}


def checked(schema: Schema, rules: dict[str, str]) -> Schema:
    """Adds CEL rules, given as message: expression."""
    return schema | {"x-kubernetes-validations": [{"rule": rule, "message": why} for why, rule in rules.items()]}


def conditions(*, keyed: bool = True, reason_optional: bool = False) -> Schema:
    condition = record(
        "One aspect of the object's state.",
        ["type", "status", "lastTransitionTime", *([] if reason_optional else ["reason", "message"])],
        type=text("The aspect, such as Ready.", maxLength=316, pattern=QUALIFIED_NAME),
        status=text("Whether it holds.", enum=["True", "False", "Unknown"]),
        reason=text("Why, in one word.", maxLength=1024, pattern=f"^({REASON}){'?' if reason_optional else ''}$"),
        message=text("Why, in a sentence.", maxLength=32768),
        lastTransitionTime=timestamp("When the status last changed."),
        observedGeneration=integer("The generation that was judged.", format="int64", minimum=0),
    )
    by_type = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]} if keyed else {}
    return array("What the controller last observed.", condition, **by_type)


def column(name: str, path: str, kind: str = "string", *, wide: bool = False) -> Schema:
    return {"name": name, "type": kind, "jsonPath": path, **({"priority": 1} if wide else {})}


def condition_column(name: str, *, wide: bool = False) -> Schema:
    return column(name, f'.status.conditions[?(@.type=="{name}")].status', wide=wide)


AGE = column("Age", ".metadata.creationTimestamp", "date")


def definition(
    api_version: str,
    kind: str,
    schema: Schema,
    columns: Sequence[Schema] = (),
    *,
    short_names: Sequence[str] = (),
    category: str = "karpenter",
    scope: str = "Cluster",
    scale: Schema | None = None,
) -> Schema:
    group, version = api_version.split("/")
    plural = kind.lower() + ("es" if kind.endswith("s") else "s")
    names = {"kind": kind, "listKind": f"{kind}List", "singular": kind.lower(), "plural": plural}
    envelope = {"apiVersion": {"type": "string"}, "kind": {"type": "string"}, "metadata": {"type": "object"}}
    served = {
        "name": version,
        "served": True,
        "storage": True,
        "subresources": {"status": {}, **({"scale": scale} if scale else {})},
        **({"additionalPrinterColumns": list(columns)} if columns else {}),
        "schema": {"openAPIV3Schema": schema | {"properties": envelope | schema["properties"]}},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": scope,
            "names": {**names, "categories": [category], **({"shortNames": list(short_names)} if short_names else {})},
            "versions": [served],
        },
    }
