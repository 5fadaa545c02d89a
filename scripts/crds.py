#!/usr/bin/env python3
"""Writes the CustomResourceDefinitions in crates/api and the chart, whose kinds share most of their parts.

They must accept, reject and default exactly what Karpenter 1.14's do, oddities included, so that either set can
replace the other under stored objects. tests/test_crds.py holds them to that.
"""

from pathlib import Path
from typing import Any

import yaml

from crd_aws import ec2_node_class
from crd_azure import aks_node_class
from crd_legacy import kaito_node_class, machine, node_claim_in_both_versions
from crd_schema import (
    AGE,
    NAME,
    QUALIFIED_NAME,
    Schema,
    array,
    checked,
    column,
    condition_column,
    conditions,
    definition,
    integer,
    mapping,
    record,
    text,
    timestamp,
)

OUTPUT = Path(__file__).resolve().parent.parent / "crates/api/crds"
LEGACY_OUTPUT = OUTPUT.with_name("legacy-crds")
# Neither a crate nor a chart can be packaged with files from outside its folder.
CHART_FILES = OUTPUT.parents[2] / "charts/tenon/files"


NUMBER = r"([0-9]+(\.[0-9]*)?|\.[0-9]+)"
QUANTITY = f"^[+-]?{NUMBER}([KMGTPE]i|[numkMGTPE]|[eE][+-]?{NUMBER})?$"
DURATION = "^([0-9]+[hms])+$"
DURATION_OR_NEVER = "^(Never|([0-9]+[hms])+)$"
CAPACITY_TYPE, NODE_POOL = "karpenter.sh/capacity-type", "karpenter.sh/nodepool"


def quantities(description: str) -> Schema:
    either = [{"type": "integer"}, {"type": "string"}]
    return mapping(description, {"x-kubernetes-int-or-string": True, "anyOf": either, "pattern": QUANTITY})


def label_key_rules(allowed: list[str], *, of_map: bool = False) -> dict[str, str]:
    rules = {
        f"labels under karpenter.sh are reserved, apart from {' and '.join(allowed)}": (
            f"!KEY.matches('^[^/]*karpenter[.]sh(/|$)') || KEY in {allowed}"
        ),
        "kubernetes.io/hostname is reserved: a node has no name until it is launched": (
            "KEY != 'kubernetes.io/hostname'"
        ),
    }
    if of_map:
        return {why: f"self.all(key, {rule.replace('KEY', 'key')})" for why, rule in rules.items()}
    return {why: rule.replace("KEY", "self") for why, rule in rules.items()}


def requirements(description: str, allowed: list[str], *, overlay: bool = False) -> Schema:
    comparisons = ["Gt", "Lt", "Gte", "Lte"]
    need_values = ["In", "NotIn"] if overlay else ["In"]
    fields = {
        "key": checked(text("The node label.", maxLength=316, pattern=QUALIFIED_NAME), label_key_rules(allowed)),
        "operator": text("How to test the label.", enum=["In", "NotIn", "Exists", "DoesNotExist", *comparisons]),
        "values": array("The set for In and NotIn, or the one integer to compare with.", {"type": "string"}),
    }
    count = "(has(self.values) ? size(self.values) : 0)"
    rules = {
        f"list at least one value for {' or '.join(need_values)}": f"!(self.operator in {need_values}) || {count} > 0",
        "Gt, Lt, Gte and Lte take exactly one value, an integer of 0 or more": (
            f"!(self.operator in {comparisons}) || ({count} == 1 && int(self.values[0]) >= 0)"
        ),
    }
    if not overlay:
        fields["minValues"] = integer("How many values of the label a launch must keep open.", minimum=1, maximum=50)
        rules["minValues cannot exceed the number of values"] = (
            f"self.operator != 'In' || !has(self.minValues) || self.minValues <= {count}"
        )
    requirement = record("A test of one node label.", ["key", "operator"], **fields)
    return array(description, checked(requirement, rules), maxItems=100)


def taints(description: str) -> Schema:
    taint = record(
        "Keeps off the pods that do not tolerate it.",
        ["key", "effect"],
        key=text("The taint's key.", pattern=QUALIFIED_NAME),
        value=text("The taint's value; leave it out for none.", pattern=QUALIFIED_NAME),
        effect=text("What happens to such pods.", enum=["NoSchedule", "PreferNoSchedule", "NoExecute"]),
        timeAdded=timestamp("When the taint was applied."),
    )
    return array(description, taint)


def node_spec(description: str, allowed_labels: list[str]) -> Schema:
    """What a NodeClaim's spec and a NodePool's template have in common."""
    return record(
        description,
        ["nodeClassRef", "requirements"],
        nodeClassRef=record(
            "The object that holds the cloud's settings for the node.",
            ["group", "kind", "name"],
            group=text("Its API group, without a version.", minLength=1, pattern="^[^/]*$"),
            kind=text("Its kind.", minLength=1),
            name=text("Its name.", minLength=1),
        ),
        requirements=requirements("Tests that the node's labels must all pass.", allowed_labels),
        taints=taints("Taints that stay on the node."),
        startupTaints=taints("Taints that an agent lifts once the node is set up. Pods need not tolerate them."),
        expireAfter=text("The node's lifetime, or Never.", default="720h", pattern=DURATION_OR_NEVER),
        terminationGracePeriod=text("How long a drain may last before pods are removed by force.", pattern=DURATION),
    )


def label_column(name: str, key: str, *, wide: bool = False) -> Schema:
    return column(name, ".metadata.labels." + key.replace(".", r"\."), wide=wide)


def disruption() -> Schema:
    reason = {"type": "string", "enum": ["Underutilized", "Empty", "Drifted"]}
    budget = record(
        "A cap on the nodes that are disrupted at once.",
        ["nodes"],
        nodes=text("A count, or a percentage of the pool.", default="10%", pattern="^([0-9]+|([0-9]{1,2}|100)%)$"),
        reasons=array("The reasons it caps; all if left out.", reason, maxItems=50) | {"x-kubernetes-list-type": "set"},
        schedule=text(
            "When the cap starts to apply, as a cron line in UTC. Without one it always applies.",
            pattern=r"^@(hourly|daily|midnight|weekly|monthly|yearly|annually)|(.+\s){4}.+$",
        ),
        duration=text("How long it then applies, in hours and minutes.", pattern="^[0-9]+(h|m|h[0-9]+m)(0s)?$"),
    )
    paired = {"give both schedule and duration, or neither": "has(self.duration) == has(self.schedule)"}
    return record(
        "When the pool's nodes may be removed or replaced.",
        consolidationPolicy=text(
            "Which nodes consolidation may take.",
            default="WhenEmptyOrUnderutilized",
            enum=["WhenEmpty", "WhenEmptyOrUnderutilized", "Balanced"],
        ),
        consolidateAfter=text(
            "How long after a pod came or went a node is left alone, or Never.", default="0s", pattern=DURATION_OR_NEVER
        ),
        budgets=array(
            "The strictest active budget wins.", checked(budget, paired), default=[{"nodes": "10%"}], maxItems=50
        ),
    ) | {"default": {"consolidateAfter": "0s"}}


def node_template() -> Schema:
    spec = node_spec("The spec that the pool's NodeClaims start from.", [CAPACITY_TYPE])
    fixed = {
        f"a NodePool cannot move to a node class of another {field}": f"oldSelf.{field} == self.{field}"
        for field in ("group", "kind")
    }
    spec["properties"]["nodeClassRef"] = checked(spec["properties"]["nodeClassRef"], fixed)
    value = {"type": "string", "maxLength": 63, "pattern": f"^({NAME})?$"}
    labels = mapping("Labels for every node.", value, maxProperties=100) | {"x-kubernetes-map-type": "atomic"}
    metadata = record(
        "What the pool's NodeClaims and nodes carry.",
        labels=checked(labels, label_key_rules([CAPACITY_TYPE], of_map=True)),
        annotations=mapping("Annotations for every node.", {"type": "string"}),
    )
    return record("The nodes that the pool may launch.", ["spec"], metadata=metadata, spec=spec)


def node_pool() -> Schema:
    spec = record(
        "What the pool launches, and how much of it.",
        ["template"],
        template=node_template(),
        disruption=disruption(),
        limits=quantities("The most capacity that the pool's nodes may add up to, by resource."),
        weight=integer("Heavier pools are used first.", format="int32", minimum=1, maximum=100),
        replicas=integer("Makes the pool static: it keeps this many nodes.", format="int64", minimum=0),
    )
    rules = {
        "replicas cannot be added or removed; create another NodePool": "has(oldSelf.replicas) == has(self.replicas)",
        "a NodePool with replicas can limit nothing but nodes": (
            "!(has(self.replicas) && has(self.limits)) || size(self.limits) == ('nodes' in self.limits ? 1 : 0)"
        ),
        "a NodePool with replicas takes no weight": "!(has(self.replicas) && has(self.weight))",
    }
    status = record(
        "What the pool holds.",
        conditions=conditions(),
        nodes=integer("The number of its nodes.", format="int64", default=0),
        resources=quantities("Their capacity, added up."),
        nodeClassObservedGeneration=integer("The node class's generation when it was last read.", format="int64"),
    )
    columns = [
        column("NodeClass", ".spec.template.spec.nodeClassRef.name"),
        column("Nodes", ".status.nodes"),
        condition_column("Ready"),
        AGE,
        column("Weight", ".spec.weight", "integer", wide=True),
        column("CPU", ".status.resources.cpu", wide=True),
        column("Memory", ".status.resources.memory", wide=True),
    ]
    schema = record(
        "A set of nodes that the autoscaler may launch.", ["spec"], spec=checked(spec, rules), status=status
    )
    scale = {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.nodes"}
    return definition("karpenter.sh/v1", "NodePool", schema, columns, scale=scale)


def node_claim() -> Schema:
    spec = node_spec("The node that is wanted.", [CAPACITY_TYPE, NODE_POOL])
    spec["properties"]["resources"] = record("The room it needs.", requests=quantities("The least, by resource."))
    spec = checked(spec, {"a NodeClaim's spec cannot change; delete it and create another": "oldSelf == self"})
    status = record(
        "The machine that answers the claim.",
        conditions=conditions(reason_optional=True),
        providerID=text("The cloud's id for the machine."),
        imageID=text("The image that it booted."),
        nodeName=text("Its Node, once registered."),
        capacity=quantities("All its resources."),
        allocatable=quantities("The resources that pods may use."),
        lastPodEventTime=timestamp("When a pod last came or went."),
    )
    columns = [
        label_column("Type", "node.kubernetes.io/instance-type"),
        label_column("Capacity", CAPACITY_TYPE),
        label_column("Zone", "topology.kubernetes.io/zone"),
        column("Node", ".status.nodeName"),
        condition_column("Ready"),
        AGE,
        column("ImageID", ".status.imageID", wide=True),
        column("ID", ".status.providerID", wide=True),
        label_column("NodePool", NODE_POOL, wide=True),
        column("NodeClass", ".spec.nodeClassRef.name", wide=True),
        condition_column("Drifted", wide=True),
    ]
    schema = record("A request for one node. Deleting it removes the machine.", ["spec"], spec=spec, status=status)
    return definition("karpenter.sh/v1", "NodeClaim", schema, columns)


def node_overlay() -> Schema:
    built_in = "!['cpu', 'memory', 'pods', 'ephemeral-storage'].exists(name, name in self)"
    spec = record(
        "Which instance types to correct, and how.",
        ["requirements"],
        requirements=requirements("Selects the offerings to correct.", [CAPACITY_TYPE, NODE_POOL], overlay=True),
        price=text("The hourly price to use instead.", pattern=r"^\d+(\.\d+)?$"),
        priceAdjustment=text(
            "A signed amount or percentage to add to the price, such as +0.5 or -20%.",
            pattern=r"^(\+\d*\.?\d+%?|-\d*\.?\d+|-(100|\d{1,2}(\.\d+)?)%)$",
        ),
        capacity=checked(
            quantities("Extended resources that these nodes also have."),
            {"an overlay cannot set cpu, memory, pods or ephemeral-storage": built_in},
        ),
        weight=integer("The heavier of two overlays wins.", format="int32", minimum=1, maximum=10000),
    )
    spec = checked(spec, {"give price or priceAdjustment, not both": "!(has(self.price) && has(self.priceAdjustment))"})
    status = record("Whether the overlay is in force.", conditions=conditions())
    schema = record("A correction to the prices or resources of instance types.", ["spec"], spec=spec, status=status)
    columns = [condition_column("Ready"), AGE, column("Weight", ".spec.weight", "integer", wide=True)]
    return definition("karpenter.sh/v1alpha1", "NodeOverlay", schema, columns, short_names=["overlays"])


def capacity_buffer() -> Schema:
    template = record("The PodTemplate that shapes one unit.", ["name"], name=text("Its name.", minLength=1))
    spec = record(
        "The shape and number of the spare units.",
        podTemplateRef=template,
        scalableRef=record(
            "The workload whose pods shape one unit.",
            ["kind", "name"],
            apiGroup=text("Its API group."),
            kind=text("Its kind.", minLength=1),
            name=text("Its name.", minLength=1),
        ),
        replicas=integer("The number of units.", format="int32", minimum=0),
        percentage=integer("The number of units, as a share of the workload's replicas.", format="int32", minimum=0),
        limits=quantities("The most that all units may request, by resource."),
        provisioningStrategy=text("How the room is kept.", default="buffer.x-k8s.io/active-capacity"),
    )
    rules = {
        "a template needs replicas or limits": "has(self.replicas) || has(self.limits) || !has(self.podTemplateRef)",
        "give podTemplateRef or scalableRef, not both": "!has(self.scalableRef) || !has(self.podTemplateRef)",
    }
    status = record(
        "What the spec was resolved to.",
        conditions=conditions(),
        podTemplateRef=template,
        podTemplateGeneration=integer("The PodTemplate's generation when it was last read.", format="int64"),
        replicas=integer("The number of units.", format="int32"),
        provisioningStrategy=text("The strategy in use."),
    )
    columns = [
        column("Strategy", ".spec.provisioningStrategy"),
        column("PodTemplate", ".status.podTemplateRef.name"),
        column("Replicas", ".status.replicas", "integer"),
        *(column(f"Conditions{f.title()}", f".status.conditions[*].{f}") for f in ("type", "status", "reason")),
        AGE,
    ]
    schema = record("Spare room for pods yet to come.", ["spec"], spec=checked(spec, rules), status=status)
    return definition(
        "autoscaling.x-k8s.io/v1beta1",
        "CapacityBuffer",
        schema,
        columns,
        short_names=["cb"],
        category="autoscaling",
        scope="Namespaced",
    )


def kwok_node_class() -> Schema:
    delay = text("How long after its launch a node appears.", pattern=DURATION)
    ready = {
        "type": "Ready",
        "status": "True",
        "reason": "Ready",
        "message": "",
        "lastTransitionTime": "2024-01-01T01:01:01Z",
    }
    status = record("Ready from the start, as there is nothing to resolve.", conditions=conditions(keyed=False))
    schema = record(
        "Settings for simulated nodes.",
        spec=record("How the nodes behave.", nodeRegistrationDelay=delay),
        status=status | {"default": {"conditions": [ready]}},
    )
    return definition("karpenter.kwok.sh/v1alpha1", "KWOKNodeClass", schema, short_names=["kwoknc", "kwokncs"])


class Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def render(*definitions: Schema) -> dict[str, str]:
    """The text of each file, by name."""
    return {
        f"{crd['spec']['names']['plural']}.yaml": "# Written by scripts/crds.py.\n"
        + yaml.dump(crd, Dumper=Dumper, sort_keys=False, width=120)
        for crd in definitions
    }


def files() -> dict[str, str]:
    return render(
        node_pool(),
        node_claim(),
        node_overlay(),
        capacity_buffer(),
        kwok_node_class(),
        ec2_node_class(),
        aks_node_class(),
    )


def legacy_files() -> dict[str, str]:
    return render(node_claim_in_both_versions(node_claim()), machine(node_claim()), kaito_node_class())


if __name__ == "__main__":
    for folder, written in [(OUTPUT, files()), (LEGACY_OUTPUT, legacy_files())]:
        for name, content in written.items():
            (folder / name).write_text(content)
            (CHART_FILES / folder.name / name).write_text(content)
