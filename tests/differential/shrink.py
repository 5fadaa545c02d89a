"""Cuts a failing mix down to what makes it fail."""

# Parts that a manifest is still valid without, and lists whose entries can go one by one.
OPTIONAL = {
    *("limits", "weight", "startupTaints", "unschedulable", "containerStatuses", "volumeClaimTemplates"),
    *("nodeSelector", "affinity", "nodeAffinity", "podAffinity", "podAntiAffinity", "ports", "volumes"),
    *("topologySpreadConstraints", "minDomains", "nodeAffinityPolicy", "nodeTaintsPolicy", "tolerations"),
    *("matchLabelKeys", "mismatchLabelKeys", "namespaces", "namespaceSelector", "initContainers"),
    *("requiredDuringSchedulingIgnoredDuringExecution", "preferredDuringSchedulingIgnoredDuringExecution"),
}
MAY_EMPTY = {"objects", "requirements", "taints"}


def simpler(value, name):
    """Copies of a value, each with one part less."""
    if name == "replicas" and value > 1:
        yield value - 1
    elif isinstance(value, list):
        if name in MAY_EMPTY or len(value) > 1:
            yield from (value[:i] + value[i + 1 :] for i in reversed(range(len(value))))
        for i, entry in enumerate(value):
            yield from ([*value[:i], smaller, *value[i + 1 :]] for smaller in simpler(entry, None))
    elif isinstance(value, dict):
        for key, entry in value.items():
            if key in OPTIONAL:
                yield {k: v for k, v in value.items() if k != key}
            yield from (value | {key: smaller} for smaller in simpler(entry, key))


def shrink(mix, still_fails):
    position, shrunk = 0, False
    while True:
        candidates = [mix._replace(objects=objects) for objects in simpler(mix.objects, "objects")]
        if position >= len(candidates):
            if not shrunk:
                return mix
            position, shrunk = 0, False
        elif still_fails(candidates[position]):
            mix, shrunk = candidates[position], True
        else:
            position += 1
