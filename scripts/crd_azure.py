"""The CustomResourceDefinition of AKSNodeClass. scripts/crds.py writes it."""

from crd_schema import (
    AGE,
    Schema,
    array,
    checked,
    column,
    condition_column,
    conditions,
    definition,
    flag,
    int32,
    integer,
    mapping,
    record,
    text,
)

SIZE = r"^\d+([EPTGMK]i?)$"
SPAN = "^([0-9]+[smh])+$"
DNS_WORD = "[A-Za-z0-9]([A-Za-z0-9_-]{0,61}[A-Za-z0-9])?"
SUBNET = (
    r"(?i)^/subscriptions/[^/]+/resourceGroups/[-\w().]{0,89}[-\w()]"
    r"/providers/Microsoft\.Network/virtualNetworks/[^/]+/subnets/[^/]+$"
)
SOCKET_BUFFER = (212992, 134217728)
SYSCTL_RANGES = {
    "fsAioMaxNr": (65536, 6553500),
    "fsFileMax": (8192, 12000500),
    "fsInotifyMaxUserWatches": (781250, 2097152),
    "fsNrOpen": (8192, 20000500),
    "kernelThreadsMax": (20, 513785),
    "netCoreNetdevMaxBacklog": (1000, 3240000),
    "netCoreOptmemMax": (20480, 4194304),
    "netCoreRmemDefault": SOCKET_BUFFER,
    "netCoreRmemMax": SOCKET_BUFFER,
    "netCoreSomaxconn": (4096, 3240000),
    "netCoreWmemDefault": SOCKET_BUFFER,
    "netCoreWmemMax": SOCKET_BUFFER,
    "netIPv4NeighDefaultGcThresh1": (128, 80000),
    "netIPv4NeighDefaultGcThresh2": (512, 90000),
    "netIPv4NeighDefaultGcThresh3": (1024, 100000),
    "netIPv4TCPFinTimeout": (5, 120),
    "netIPv4TCPKeepaliveIntvl": (10, 90),
    "netIPv4TCPKeepaliveProbes": (1, 15),
    "netIPv4TCPKeepaliveTime": (30, 432000),
    "netIPv4TCPMaxSynBacklog": (128, 3240000),
    "netIPv4TCPMaxTwBuckets": (8000, 1440000),
    "netNetfilterNfConntrackBuckets": (65536, 524288),
    "netNetfilterNfConntrackMax": (131072, 2097152),
    "vmMaxMapCount": (65530, 262144),
    "vmSwappiness": (0, 100),
    "vmVfsCachePressure": (0, 100),
}


def ordered(low: str, sign: str, high: str) -> dict[str, str]:
    return {f"{low} must be {sign} {high}": f"!has(self.{low}) || !has(self.{high}) || self.{low} {sign} self.{high}"}


def kubelet() -> Schema:
    policies = ["restricted", "best-effort", "none", "single-numa-node"]
    settings = record(
        "Settings of the kubelet.",
        allowedUnsafeSysctls=array("Unsafe sysctls, or patterns of them, that pods may set.", {"type": "string"}),
        containerLogMaxFiles=int32("Log files kept for a container.", minimum=2, default=5),
        containerLogMaxSize=text("The size at which a log is rotated.", pattern=SIZE, default="50Mi"),
        cpuCFSQuota=flag("Whether CPU limits are enforced.") | {"default": True},
        cpuCFSQuotaPeriod=text("The period over which they are.", default="100ms"),
        cpuManagerPolicy=text("Whether pods get cores of their own.", enum=["none", "static"], default="none"),
        failSwapOn=flag("Whether the kubelet refuses to start with swap."),
        imageGCHighThresholdPercent=int32("Disk use at which images are removed.", minimum=0, maximum=100),
        imageGCLowThresholdPercent=int32("Disk use at which that stops.", minimum=0, maximum=100),
        podPidsLimit=integer("The most processes in a pod.", format="int64"),
        topologyManagerPolicy=text("How resources are aligned with NUMA nodes.", enum=policies, default="none"),
    )
    return checked(settings, ordered("imageGCLowThresholdPercent", "<", "imageGCHighThresholdPercent"))


def linux() -> Schema:
    numbers = {name: int32("That sysctl.", minimum=low, maximum=high) for name, (low, high) in SYSCTL_RANGES.items()}
    sysctls = record(
        "Kernel parameters.",
        **numbers,
        netIPv4IPLocalPortRange=text("The first and last port for outgoing connections.", pattern=r"^\d+ \d+$"),
        netIPv4TCPTwReuse=flag("Whether sockets in TIME-WAIT are reused."),
    )
    first, last = (f"int(self.netIPv4IPLocalPortRange.split(' ')[{end}])" for end in (0, 1))
    rules = {
        **ordered("netCoreRmemDefault", "<=", "netCoreRmemMax"),
        **ordered("netCoreWmemDefault", "<=", "netCoreWmemMax"),
        **ordered("netIPv4NeighDefaultGcThresh1", "<=", "netIPv4NeighDefaultGcThresh2"),
        **ordered("netIPv4NeighDefaultGcThresh2", "<=", "netIPv4NeighDefaultGcThresh3"),
        "the port range runs from one of 1024 to 60999 up to one of 32768 to 65535": (
            f"!has(self.netIPv4IPLocalPortRange) || ({first} >= 1024 && {first} <= 60999"
            f" && {last} >= 32768 && {last} <= 65535 && {first} <= {last})"
        ),
    }
    modes = ["always", "madvise", "never"]
    return record(
        "Settings of the operating system.",
        swapFileSize=text("The size of a swap file.", pattern=SIZE),
        sysctls=checked(sysctls, rules),
        transparentHugePageDefrag=text("When memory is compacted for them.", enum=[*modes, "defer", "defer+madvise"]),
        transparentHugePageEnabled=text("When huge pages are used.", enum=modes),
    )


def local_dns() -> Schema:
    fields = {
        "zone": text("The DNS zone.", minLength=1, maxLength=254, pattern=rf"^(\.|{DNS_WORD}(\.{DNS_WORD})*\.?)$"),
        "cacheDuration": text("How long answers are kept.", pattern=SPAN),
        "forwardDestination": text("Who answers.", enum=["ClusterCoreDNS", "VnetDNS"]),
        "forwardPolicy": text("How a server is picked.", enum=["Sequential", "RoundRobin", "Random"]),
        "maxConcurrent": int32("The most queries at once.", minimum=0),
        "protocol": text("How queries are forwarded.", enum=["PreferUDP", "ForceTCP"]),
        "queryLogging": text("What is logged.", enum=["Error", "Log"]),
        "serveStale": text("When an expired answer is given.", enum=["Verify", "Immediate", "Disable"]),
        "serveStaleDuration": text("For how long.", pattern=SPAN),
    }
    each = {
        "VnetDNS lacks cluster.local": "self.forwardDestination != 'VnetDNS' || !self.zone.endsWith('cluster.local')",
        "Verify cannot go with ForceTCP": "self.serveStale != 'Verify' || self.protocol != 'ForceTCP'",
    }
    override = checked(record("How one zone is served.", list(fields), **fields), each)
    by_zone = {"maxItems": 100, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["zone"]}
    both = {"give . and cluster.local": "self.exists(o, o.zone == '.') && self.exists(o, o.zone == 'cluster.local')"}
    inner = {
        "CoreDNS gets only cluster.local": (
            "self.all(o, o.forwardDestination != 'ClusterCoreDNS' || o.zone.endsWith('cluster.local'))"
        )
    }
    return record(
        "A DNS cache on each node.",
        ["kubeDNSOverrides", "mode", "vnetDNSOverrides"],
        mode=text("Whether it runs.", enum=["Preferred", "Required", "Disabled"]),
        kubeDNSOverrides=checked(array("For pods that use the cluster's DNS.", override, **by_zone), both),
        vnetDNSOverrides=checked(array("For the node, and pods that use its DNS.", override, **by_zone), both | inner),
    )


def spec() -> Schema:
    tags = checked(
        mapping("Tags for the machines. A change applies in place.", {"type": "string"}),
        {
            "a key has at most 512 characters, and a value 256": "self.all(k, size(k) <= 512 && size(self[k]) <= 256)",
            "a key cannot hold <, >, %, &, ? or a backslash": r"self.all(k, !k.matches('[<>%&?\\\\]'))",
        },
    )
    trusted = record("Trusted Launch.", secureBoot=flag("Boot only signed code."), vtpm=flag("Add a virtual TPM."))
    families = ["Ubuntu", "Ubuntu2204", "Ubuntu2404", "AzureLinux"]
    fields = record(
        "How the nodes are set up.",
        artifactStreaming=record("Starting containers before their images are pulled.", enabled=flag("Turns it on.")),
        fipsMode=text("Whether the image is FIPS-compliant.", enum=["FIPS", "Disabled"]),
        gpu=record(
            "For GPU sizes.", mode=text("Whether AKS adds the driver.", enum=["Driver", "None"], default="Driver")
        ),
        imageFamily=text("The operating system.", enum=families, default="Ubuntu"),
        kubelet=kubelet(),
        linuxOSConfig=linux(),
        localDNS=local_dns(),
        maxPods=int32("The most pods on a node.", minimum=10, maximum=250),
        osDiskSizeGB=int32("The size of the system disk.", minimum=30, maximum=2048, default=128),
        security=record("Protections.", encryptionAtHost=flag("Encrypt disks on the host."), trustedLaunch=trusted),
        tags=tags,
        vnetSubnetID=text("The subnet, if not the cluster's.", pattern=SUBNET),
    )
    is_trusted = " || ".join(f"self.?security.?trustedLaunch.?{one}.orValue(false)" for one in ("secureBoot", "vtpm"))
    rules = {
        "FIPS needs Ubuntu, AzureLinux without Trusted Launch, or Ubuntu2204 with it": (
            "self.?fipsMode.orValue('') != 'FIPS'"
            f" || self.imageFamily in ['Ubuntu', ({is_trusted}) ? 'Ubuntu2204' : 'AzureLinux']"
        ),
        "a swap file needs kubelet.failSwapOn: false": (
            "!self.?linuxOSConfig.?swapFileSize.hasValue() || !self.?kubelet.?failSwapOn.orValue(true)"
        ),
    }
    return checked(fields, rules)


def aks_node_class() -> Schema:
    values = array("Its operands.", {"type": "string"})
    requirement = record(
        "On a label.", ["key", "operator"], key=text("The label."), operator=text("How."), values=values
    )
    needs = array("What a size must meet.", requirement)
    image = record("One image.", ["id", "requirements"], id=text("Its ID."), requirements=needs)
    status = record(
        "What the spec was resolved to.",
        conditions=conditions(keyed=False),
        images=array("Written by Karpenter. Tenon leaves the image to AKS.", image),
        kubernetesVersion=text("The version that new nodes get."),
        localDNSState=text("Whether new nodes get the DNS cache.", enum=["Enabled", "Disabled"]),
    )
    schema = record("Settings for AKS nodes.", spec=spec(), status=status)
    columns = [condition_column("Ready"), AGE, column("ImageFamily", ".spec.imageFamily", wide=True)]
    crd = definition("karpenter.azure.com/v1beta1", "AKSNodeClass", schema, columns, short_names=["aksnc", "aksncs"])
    crd["spec"]["names"]["categories"].append("nap")
    return crd
