"""Judges calls by an IAM policy, with its resources and its conditions on tags."""

from fnmatch import fnmatchcase

from .fake import tags_of

OPERATORS = {
    "Null": lambda value, wanted: (value is None) == (wanted == "true"),
    "StringEquals": lambda value, wanted: value == wanted,
    "StringLike": lambda value, wanted: value is not None and fnmatchcase(value, wanted),
}


def listed(value):
    return [value] if isinstance(value, str) else value


def keyed(prefix, item):
    return {f"aws:{prefix}/{key}": value for key, value in tags_of(item).items()}


class Policy:
    def __init__(self, document, fake):
        assert all(statement["Effect"] == "Allow" for statement in document["Statement"])
        self.statements, self.fake = document["Statement"], fake

    def refused(self, service, action, parameters):
        """The actions and kinds of resource that the call needs, and the policy does not allow."""
        needs = self._needs(action, parameters)
        return [(name, kind) for name, kind, context in needs if not self._allows(f"{service}:{name}", kind, context)]

    def _allows(self, action, kind, context):
        return any(
            action in listed(statement["Action"])
            and any(arn == "*" or arn.endswith(f":{kind}/*") for arn in listed(statement["Resource"]))
            and all(
                any(OPERATORS[operator](context.get(key), one) for one in listed(wanted))
                for operator, keys in statement.get("Condition", {}).items()
                for key, wanted in keys.items()
            )
            for statement in self.statements
        )

    def _needs(self, action, parameters):
        if action in ("CreateFleet", "RunInstances"):
            yield from self._launch(action, parameters)
        elif action == "CreateLaunchTemplate":
            yield from self._create(action, ["launch-template"], parameters["TagSpecifications"])
        elif action == "DeleteLaunchTemplate":
            yield action, "launch-template", keyed("ResourceTag", self.fake.templates[parameters["LaunchTemplateName"]])
        elif action in ("CreateTags", "TerminateInstances"):
            for name in parameters.get("Resources") or parameters["InstanceIds"]:
                yield (
                    action,
                    "instance",
                    keyed("ResourceTag", self.fake.instance(name)) | keyed("RequestTag", parameters),
                )
        else:
            yield action, "*", {}

    def _launch(self, action, parameters):
        kinds = ["instance", "network-interface", "volume"]
        if action == "RunInstances":
            named = [parameters["LaunchTemplate"]]
        else:
            named = [config["LaunchTemplateSpecification"] for config in parameters["LaunchTemplateConfigs"]]
            is_spot = parameters["TargetCapacitySpecification"]["DefaultTargetCapacityType"] == "spot"
            kinds += ["fleet", "spot-instances-request"] if is_spot else ["fleet"]
        for template in (self.fake.templates[one["LaunchTemplateName"]] for one in named):
            yield action, "launch-template", keyed("ResourceTag", template)
            yield from self._create(action, kinds, template["TagSpecifications"] + parameters["TagSpecifications"])

    def _create(self, action, kinds, specifications):
        by_kind = {one["ResourceType"]: one for one in specifications}
        for kind in kinds:
            context = keyed("RequestTag", by_kind.get(kind, {}))
            yield action, kind, context
            yield "CreateTags", kind, context | {"ec2:CreateAction": action}
