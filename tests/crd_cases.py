"""An object of each kind with every field set, and the values that each field must accept and reject."""

ABSENT = ...
NOW = "2025-01-02T03:04:05Z"
POOL, CAPACITY_TYPE, HOST = "karpenter.sh/nodepool", "karpenter.sh/capacity-type", "kubernetes.io/hostname"

CONDITION = {
    "type": "Ready",
    "status": "True",
    "reason": "Ready",
    "message": "",
    "lastTransitionTime": NOW,
    "observedGeneration": 1,
}
TAINT = {"key": "team", "value": "a", "effect": "NoSchedule", "timeAdded": NOW}
REQUIREMENT = {"key": "team", "operator": "In", "values": ["a", "b"]}
NODE = {
    "nodeClassRef": {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"},
    "requirements": [REQUIREMENT | {"minValues": 2}],
    "taints": [TAINT],
    "startupTaints": [TAINT],
    "expireAfter": "24h",
    "terminationGracePeriod": "1h",
}

EC2_SPEC = {
    "amiFamily": "AL2023",
    "amiSelectorTerms": [{"alias": "al2023@latest"}],
    "blockDeviceMappings": [
        {"deviceName": "/dev/xvda", "rootVolume": True, "ebs": {"volumeSize": "20Gi", "volumeType": "gp3"}}
    ],
    "capacityReservationSelectorTerms": [{"id": "cr-1"}],
    "connectionTracking": {"udpTimeout": 30},
    "kubelet": {"maxPods": 20},
    "metadataOptions": {"httpTokens": "optional"},
    "networkInterfaces": [{"networkCardIndex": 0, "deviceIndex": 0, "interfaceType": "interface"}],
    "placementGroupSelector": {"name": "a"},
    "role": "node",
    "securityGroupSelectorTerms": [{"name": "nodes"}],
    "subnetSelectorTerms": [{"tags": {"team": "a"}}],
    "tags": {"team": "a"},
}
PRIMARY = EC2_SPEC["networkInterfaces"][0]
EFAS = [{"networkCardIndex": 0, "deviceIndex": index, "interfaceType": "efa-only"} for index in (1, 2)]

DNS_ZONE = {
    "cacheDuration": "1h",
    "forwardPolicy": "Sequential",
    "maxConcurrent": 10,
    "protocol": "PreferUDP",
    "queryLogging": "Error",
    "serveStale": "Verify",
    "serveStaleDuration": "30s",
}
DNS_ZONES = [
    DNS_ZONE | {"zone": ".", "forwardDestination": "VnetDNS"},
    DNS_ZONE | {"zone": "cluster.local", "forwardDestination": "ClusterCoreDNS"},
]
AKS_SPEC = {
    "imageFamily": "Ubuntu2404",
    "kubelet": {"failSwapOn": False, "imageGCHighThresholdPercent": 80, "podPidsLimit": 100},
    "linuxOSConfig": {"swapFileSize": "1Gi", "sysctls": {"netIPv4TCPKeepaliveIntvl": 20, "netIPv4TCPTwReuse": True}},
    "localDNS": {"mode": "Preferred", "kubeDNSOverrides": DNS_ZONES, "vnetDNSOverrides": DNS_ZONES},
    "maxPods": 40,
    "osDiskSizeGB": 64,
    "security": {"encryptionAtHost": True, "trustedLaunch": {"vtpm": True}},
    "tags": {"team/name": "a"},
}

EXAMPLES = {
    "AKSNodeClass": {
        "spec": {key: AKS_SPEC[key] for key in AKS_SPEC if key != "localDNS"},
        "status": {"conditions": [CONDITION]},
    },
    "EC2NodeClass": {"spec": EC2_SPEC, "status": {"conditions": [CONDITION], "subnets": [{"id": "a", "zone": "b"}]}},
    "NodePool": {
        "spec": {
            "template": {"metadata": {"labels": {"team": "a"}, "annotations": {"note": "a"}}, "spec": NODE},
            "disruption": {
                "consolidationPolicy": "WhenEmpty",
                "consolidateAfter": "1m",
                "budgets": [{"nodes": "1", "reasons": ["Empty"], "schedule": "@daily", "duration": "1h"}],
            },
            "limits": {"cpu": "100"},
            "weight": 10,
        },
        "status": {"conditions": [CONDITION], "nodes": 1, "resources": {"cpu": "2"}, "nodeClassObservedGeneration": 1},
    },
    "NodeClaim": {
        "spec": NODE | {"resources": {"requests": {"cpu": "1"}}},
        "status": {
            "conditions": [CONDITION],
            "providerID": "kwok://a",
            "imageID": "image",
            "nodeName": "a",
            "capacity": {"cpu": "2"},
            "allocatable": {"cpu": "1900m"},
            "lastPodEventTime": NOW,
        },
    },
    "NodeOverlay": {
        "spec": {"requirements": [REQUIREMENT], "price": "1.5", "capacity": {"fuse": "1"}, "weight": 10},
        "status": {"conditions": [CONDITION]},
    },
    "CapacityBuffer": {
        "spec": {
            "scalableRef": {"apiGroup": "apps", "kind": "Deployment", "name": "web"},
            "replicas": 1,
            "percentage": 10,
            "limits": {"cpu": "4"},
            "provisioningStrategy": "other",
        },
        "status": {
            "conditions": [CONDITION],
            "podTemplateRef": {"name": "spare"},
            "podTemplateGeneration": 1,
            "replicas": 1,
            "provisioningStrategy": "other",
        },
    },
    "KWOKNodeClass": {"spec": {"nodeRegistrationDelay": "5s"}, "status": {"conditions": [CONDITION]}},
}


def requirement(operator, *values, **more):
    return {"key": "team", "operator": operator, **({"values": list(values)} if values else {}), **more}


def pool(**fields):
    return {"template": {"spec": NODE}, **fields}


def adjusted(*amounts):
    return [{"requirements": [], "priceAdjustment": amount} for amount in amounts]


# Each pair is (accepted, rejected).
QUANTITIES = ([1, "1", "1.5Gi", "100m", ".5", "1.", "-1", "+1e3", "1E"], ["6GB", "1gi", "1K", "", "1 Gi", "e3", 1.5])
DURATIONS = (["0s", "90m", "1h30m", "5s1h"], ["1d", "1.5h", "100ms", "-1h", "10", "", "never", 60])
FINITE_DURATIONS = (DURATIONS[0], [*DURATIONS[1], "Never"])
OPEN_DURATIONS = ([*DURATIONS[0], "Never"], DURATIONS[1])
NAMES = (["a", "A_b.c-9", "example.com/a"], ["", "-a", "a-", "a b", "Example.com/a", "a/b/c", "/a"])
RESERVED_KEYS = [HOST, "karpenter.sh/other", "sub.karpenter.sh/a", "notkarpenter.sh/a", "karpenter.sh"]
OPEN_KEYS = [CAPACITY_TYPE, "karpenter.k8s.aws/instance-cpu", "karpenter.shop/a", "a/karpenter.sh", "kubernetes.io/os"]
REQUIREMENTS = (
    [requirement("Exists"), requirement("DoesNotExist", "a"), requirement("Gt", "0"), requirement("In", "not a label")],
    [
        *(requirement(operator) for operator in ("In", "Gt", "Lt", "Gte", "Lte", "Equals")),
        *(requirement("Lte", *values) for values in (["-1"], ["a"], ["1.5"], ["1", "2"])),
        requirement("In", values=[]),
    ],
)
EMPTY_NOT_IN = [requirement("NotIn"), requirement("NotIn", values=[])]


def node_rules(at):
    return {
        f"{at}.nodeClassRef": ([], [ABSENT]),
        f"{at}.nodeClassRef.group": (["karpenter.k8s.aws"], ["", "karpenter.k8s.aws/v1", ABSENT]),
        f"{at}.nodeClassRef.name": (["other"], ["", ABSENT]),
        f"{at}.requirements": ([[], [REQUIREMENT] * 100], [ABSENT, [REQUIREMENT] * 101]),
        f"{at}.requirements.0": (
            [*REQUIREMENTS[0], *EMPTY_NOT_IN, requirement("Exists", minValues=50)],
            [*REQUIREMENTS[1], requirement("Exists", minValues=51)],
        ),
        f"{at}.requirements.0.minValues": ([1, ABSENT], [0, 3]),
        f"{at}.taints.0.key": NAMES,
        f"{at}.taints.0.value": ([*NAMES[0], ABSENT], NAMES[1]),
        f"{at}.startupTaints.0.effect": (["NoExecute", "PreferNoSchedule"], ["", "noschedule", ABSENT]),
        f"{at}.expireAfter": OPEN_DURATIONS,
        f"{at}.terminationGracePeriod": FINITE_DURATIONS,
    }


RULES = {
    "EC2NodeClass": {
        "spec.amiFamily": (["Custom", ABSENT], ["AL2", "Ubuntu"]),
        "spec.amiSelectorTerms": (
            [[{"id": "ami-1"}, {"name": "a", "owner": "self"}], [{"ssmParameter": "a"}], [{"alias": "al2023@v1"}]],
            [[], [{"owner": "self"}], [{"id": "ami-1", "name": "a"}], [{"alias": "al2023@v1"}, {"id": "ami-1"}]],
        ),
        "spec.amiSelectorTerms.0.alias": ([], ["al2023", "ubuntu@latest", "al2@latest"]),
        "spec.blockDeviceMappings.0.ebs.volumeSize": (["59000Gi", "64T", "1G"], [ABSENT, "59001Gi", "20Mi", "0Gi"]),
        "spec.instanceProfile": ([], ["beside-the-role"]),
        "spec.networkInterfaces": ([[PRIMARY, EFAS[0]]], [EFAS[:1], [PRIMARY, PRIMARY], [PRIMARY, *EFAS]]),
        "spec.placementGroupSelector.id": ([], ["pg-1"]),
        "spec.securityGroupSelectorTerms.0.id": ([], ["sg-1"]),
        "spec.tags": ([{"Name": ""}], [{POOL: "a"}, {"kubernetes.io/cluster/a": "owned"}, {"": "a"}]),
    },
    "NodePool": {
        **node_rules("spec.template.spec"),
        "spec": (
            [pool(replicas=0), pool(replicas=2, limits={}), pool(replicas=2, limits={"nodes": 3})],
            [
                ABSENT,
                pool(replicas=-1),
                pool(replicas=2, weight=1),
                pool(replicas=2, limits={"cpu": 1}),
                pool(replicas=2, limits={"cpu": 1, "nodes": 3}),
            ],
        ),
        "spec.template.spec.requirements.0.key": (NAMES[0] + OPEN_KEYS, [*NAMES[1], *RESERVED_KEYS, POOL, "a" * 317]),
        "spec.template.metadata.labels": (
            [{key: "a"} for key in [*OPEN_KEYS, "not a key"]],
            [*({key: "a"} for key in [*RESERVED_KEYS, POOL]), {f"k{i}": "" for i in range(101)}],
        ),
        "spec.template.metadata.labels.team": (["", "a" * 63], ["a" * 64, "a/b", "-a", 1]),
        "spec.weight": ([1, 100], [0, 101, "1"]),
        "spec.limits.cpu": QUANTITIES,
        "spec.disruption.consolidationPolicy": (["Balanced", "WhenEmptyOrUnderutilized"], ["WhenUnderutilized"]),
        "spec.disruption.consolidateAfter": OPEN_DURATIONS,
        "spec.disruption.budgets": ([[], [{}] * 50], [[{}] * 51]),
        "spec.disruption.budgets.0.nodes": (["0", "1000", "0%", "07%", "100%"], ["101%", "-1", "1.5%", "", 1]),
        "spec.disruption.budgets.0.reasons": ([[], ["Drifted", "Underutilized"]], [["Expired"], ["Empty", "Empty"]]),
        "spec.disruption.budgets.0.schedule": (
            ["0 9 * * mon-fri", "@midnight", "@dailyish", "a b c d e f"],
            ["* * * *", "@reboot", "", ABSENT],
        ),
        "spec.disruption.budgets.0.duration": (["10m", "1h30m", "1h0m0s"], ["30s", "1m1h", "1h30s", ABSENT]),
        "status.conditions": ([[]], [[CONDITION, CONDITION]]),
        "status.conditions.0.reason": (["A_b,c:9"], ["", "two words", "9a", "a:", ABSENT]),
    },
    "NodeClaim": {
        **node_rules("spec"),
        "spec.requirements.0.key": ([*NAMES[0], *OPEN_KEYS, POOL], NAMES[1] + RESERVED_KEYS),
        "spec.resources.requests.cpu": QUANTITIES,
        "status.conditions.0.reason": (["", ABSENT], ["two words"]),
        "status.conditions.0.status": (["False", "Unknown"], ["true", ABSENT]),
        "status.lastPodEventTime": ([ABSENT], ["yesterday"]),
    },
    "NodeOverlay": {
        "spec": (
            adjusted("+0.5", "-.5", "-250", "+250%", "+.5%", "-99.9%", "-100%"),
            adjusted("5", "5%", "-101%", "-100.0%", "-.5%", "+1.", ""),
        ),
        "spec.priceAdjustment": ([], ["+1"]),
        "spec.price": (["0", "12.25"], ["-1", "+1", ".5", "1.", "1%", 1]),
        "spec.requirements.0": (REQUIREMENTS[0], REQUIREMENTS[1] + EMPTY_NOT_IN),
        "spec.requirements.0.key": ([*OPEN_KEYS, POOL], RESERVED_KEYS),
        "spec.capacity": ([{"hugepages-2Mi": "1Gi"}], [{r: 1} for r in ("cpu", "memory", "pods", "ephemeral-storage")]),
        "spec.weight": ([1, 10000], [0, 10001]),
    },
    "CapacityBuffer": {
        "spec": (
            [{}, {"podTemplateRef": {"name": "a"}, "replicas": 0}, {"podTemplateRef": {"name": "a"}, "limits": {}}],
            [{"podTemplateRef": {"name": "a"}}, {"podTemplateRef": {"name": ""}, "replicas": 1}],
        ),
        "spec.podTemplateRef": ([], [{"name": "a"}]),
        "spec.percentage": ([0, 200], [-1]),
        "spec.limits.cpu": QUANTITIES,
    },
    "AKSNodeClass": {
        "spec": (
            [{"fipsMode": "FIPS"}, {"fipsMode": "FIPS", "imageFamily": "AzureLinux"}],
            [{"fipsMode": "FIPS", "imageFamily": family} for family in ("Ubuntu2204", "Ubuntu2404")],
        ),
        "spec.kubelet.failSwapOn": ([], [True, ABSENT]),
        "spec.kubelet.imageGCLowThresholdPercent": ([79], [80]),
        "spec.linuxOSConfig.sysctls.netIPv4IPLocalPortRange": (["1024 65535"], ["80 40000", "50000 40000", "2000"]),
        "spec.localDNS": (
            [AKS_SPEC["localDNS"]],
            [
                AKS_SPEC["localDNS"] | {"vnetDNSOverrides": zones}
                for zones in (DNS_ZONES[:1], [DNS_ZONES[1], DNS_ZONES[1] | {"zone": "."}])
            ],
        ),
        "spec.maxPods": ([10, 250], [9, 251]),
        "spec.tags": ([{"a/b": ""}], [{"a?": "b"}, {"a\\": "b"}, {"a": "b" * 257}]),
        "spec.vnetSubnetID": (
            ["/subscriptions/s/resourcegroups/g/providers/Microsoft.Network/virtualNetworks/v/subnets/n"],
            ["/subscriptions/s"],
        ),
    },
    "KWOKNodeClass": {
        "spec": ([ABSENT], []),
        "spec.nodeRegistrationDelay": FINITE_DURATIONS,
        "status.conditions": ([[CONDITION, CONDITION]], []),
    },
}
