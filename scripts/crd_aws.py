"""The CustomResourceDefinition of EC2NodeClass. scripts/crds.py writes it."""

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
    timestamp,
)

WINDOWS = ["Windows2019", "Windows2022", "Windows2025"]
FAMILIES = ["AL2", "AL2023", "Bottlerocket", *WINDOWS]
ENABLED = ["enabled", "disabled"]
MATCH_CRITERIA = ["open", "targeted"]
ACCOUNT, RESERVATION = "^[0-9]{12}$", "^cr-[0-9a-z]+$"
UP_TO_9999 = "[1-9][0-9]{0,3}"
VOLUME_SIZE = (
    f"^(({UP_TO_9999}|[1-4][0-9]{{4}}|5[0-8][0-9]{{3}}|59000)Gi|({UP_TO_9999}|[1-5][0-9]{{4}}|6[0-3][0-9]{{3}}|64000)G"
    "|([1-9]|[1-5][0-7]|58)?Ti|([1-9]|[1-5][0-9]|6[0-4])?T)$"
)


def any_of(*fields: str) -> str:
    return "(" + " || ".join(f"has(term.{field})" for field in fields) + ")"


def terms(what: str, rules: dict[str, str], /, *, least: int = 1, **fields: Schema) -> Schema:
    tags = mapping("Tags that it must have. The value * stands for any.", {"type": "string"}, maxProperties=20)
    tags = checked(tags, {"a tag needs a key and a value": "self.all(key, key != '' && self[key] != '')"})
    term = record("Selects what meets all its fields.", **fields, tags=tags)
    return checked(array(f"Selects {what}: whatever any term selects.", term, minItems=least, maxItems=30), rules)


def id_alone(*others: str) -> dict[str, str]:
    """As in Karpenter, a list is refused only if all its terms break the rule."""
    return {f"id cannot go with {' or '.join(others)}": f"self.exists(term, !(has(term.id) && {any_of(*others)}))"}


def needs(*fields: str) -> dict[str, str]:
    return {f"each term needs one of {', '.join(fields)}": f"self.all(term, {any_of(*fields)})"}


def image_terms() -> Schema:
    aliases, windows = [family.lower() for family in FAMILIES], [family.lower() for family in WINDOWS]
    alias_rules = {
        f"write FAMILY@VERSION, with one of {', '.join(aliases)}": f"self.matches('^({'|'.join(aliases)})@.+$')",
        "Windows takes only latest": f"!(self.split('@')[0] in {windows}) || self.split('@')[1] == 'latest'",
    }
    details = any_of("tags", "name", "owner")
    rules = needs("alias", "id", "name", "ssmParameter", "tags") | {
        "id and alias cannot go with tags, name or owner": f"self.all(term, !({any_of('id', 'alias')} && {details}))",
        "id cannot go with alias": "self.all(term, !(has(term.id) && has(term.alias)))",
        "an alias must be the only term": "size(self) == 1 || self.all(term, !has(term.alias))",
    }
    return terms(
        "images",
        rules,
        alias=checked(text("An EKS image, such as al2023@latest.", maxLength=30), alias_rules),
        id=text("The image's ID.", pattern="ami-[0-9a-z]+"),
        name=text("The image's name, in which * stands for anything."),
        owner=text("An account, self or amazon. With a name, the default is self and amazon."),
        ssmParameter=text("An SSM parameter that holds the image's ID."),
    )


def selectors() -> dict[str, Schema]:
    name_alone = {"name cannot go with id or tags": f"self.exists(term, !(has(term.name) && {any_of('id', 'tags')}))"}
    group = record(
        "The placement group to launch into.",
        id=text("Its ID.", pattern="^pg-[0-9a-z]+$"),
        name=text("Its name.", minLength=1),
    )
    return {
        "amiSelectorTerms": image_terms(),
        "subnetSelectorTerms": terms(
            "subnets", needs("id", "tags") | id_alone("tags"), id=text("The subnet's ID.", pattern="subnet-[0-9a-z]+")
        ),
        "securityGroupSelectorTerms": terms(
            "security groups",
            needs("id", "name", "tags") | id_alone("name", "tags") | name_alone,
            id=text("The group's ID.", pattern="sg-[0-9a-z]+"),
            name=text("The group's name."),
        ),
        "capacityReservationSelectorTerms": terms(
            "capacity reservations",
            needs("id", "instanceMatchCriteria", "tags") | id_alone("instanceMatchCriteria", "ownerID", "tags"),
            least=0,
            id=text("The reservation's ID.", pattern=RESERVATION),
            instanceMatchCriteria=text("Which launches it accepts.", enum=MATCH_CRITERIA),
            ownerID=text("The account that owns it.", pattern=ACCOUNT),
        ),
        "placementGroupSelector": checked(group, {"give either id or name": "has(self.id) != has(self.name)"}),
    }


def volumes() -> Schema:
    ebs = record(
        "The volume.",
        deleteOnTermination=flag("Whether it goes with the instance."),
        encrypted=flag("Whether it is encrypted."),
        iops=integer("Operations per second.", format="int64"),
        kmsKeyID=text("The key to encrypt it with."),
        snapshotID=text("The snapshot to fill it from."),
        throughput=integer("MiB per second.", format="int64"),
        volumeInitializationRate=int32("MiB per second at which the snapshot is read.", minimum=100, maximum=300),
        volumeSize=text("In Gi, G, Ti or T, rounded up to whole Gi.", pattern=VOLUME_SIZE),
        volumeType=text("Its type.", enum=["standard", "io1", "io2", "gp2", "gp3", "sc1", "st1"]),
    )
    rules = {
        "give volumeSize or snapshotID": "has(self.volumeSize) || has(self.snapshotID)",
        "volumeInitializationRate needs snapshotID": (
            "!has(self.volumeInitializationRate) || (has(self.snapshotID) && size(self.snapshotID) > 0)"
        ),
    }
    device = record(
        "One device.",
        deviceName=text("Such as /dev/xvda."),
        ebs=checked(ebs, rules),
        rootVolume=flag("Whether it holds the kubelet's data."),
    )
    one_root = {"only one can be the root volume": "size(self.filter(one, has(one.rootVolume) && one.rootVolume)) < 2"}
    return checked(array("Replaces the family's volumes.", device, maxItems=50), one_root)


def network() -> dict[str, Schema]:
    interface = record(
        "One interface.",
        ["deviceIndex", "interfaceType", "networkCardIndex"],
        deviceIndex=int32("Its place on the card.", minimum=0),
        interfaceType=text("Its type.", enum=["interface", "efa-only"]),
        networkCardIndex=int32("Its card.", minimum=0),
    )
    primary = "a.networkCardIndex == 0 && a.deviceIndex == 0 && a.interfaceType == 'interface'"
    clash = "a.deviceIndex == b.deviceIndex || (a.interfaceType == 'efa-only' && b.interfaceType == 'efa-only')"
    rules = {
        "device 0 of card 0 must be listed, with the type interface": f"size(self) == 0 || self.exists(a, {primary})",
        "a card takes each device once, and one efa-only interface": (
            f"self.all(a, self.exists_one(b, a.networkCardIndex == b.networkCardIndex && ({clash})))"
        ),
    }
    timeouts = {
        "tcpEstablishedTimeout": int32("For established TCP connections.", minimum=60, maximum=432000),
        "udpStreamTimeout": int32("For UDP streams.", minimum=60, maximum=180),
        "udpTimeout": int32("For other UDP flows.", minimum=30, maximum=60),
    }
    tracking = record("Seconds for which idle connections are tracked.", **timeouts)
    return {
        "associatePublicIPAddress": flag("Whether instances get a public address. The default is the subnet's."),
        "connectionTracking": checked(tracking, {"set a timeout": " || ".join(f"has(self.{one})" for one in timeouts)}),
        "ipPrefixCount": int32("Address prefixes to assign to each interface.", minimum=0),
        "networkInterfaces": checked(array("Replaces the one default interface.", interface, maxItems=150), rules),
    }


def metadata_options() -> Schema:
    fields = {
        "httpEndpoint": text("Whether it answers.", enum=ENABLED, default="enabled"),
        "httpProtocolIPv6": text("Whether it answers over IPv6.", enum=ENABLED, default="disabled"),
        "httpPutResponseHopLimit": integer("How far tokens travel.", format="int64", minimum=1, maximum=64, default=1),
        "httpTokens": text("Whether it needs a session token.", enum=["required", "optional"], default="required"),
    }
    return record("The instance metadata service.", **fields) | {
        "default": {k: v["default"] for k, v in fields.items()}
    }


def spec() -> Schema:
    anything = {"x-kubernetes-preserve-unknown-fields": True}
    own_tags = [
        "",
        "eks:eks-cluster-name",
        "karpenter.k8s.aws/ec2nodeclass",
        "karpenter.sh/nodeclaim",
        "karpenter.sh/nodepool",
    ]
    tag_rules = {
        f"a key cannot be empty, start with kubernetes.io/cluster, or be one of {', '.join(own_tags[1:])}": (
            f"self.all(key, !(key in {own_tags}) && !key.startsWith('kubernetes.io/cluster'))"
        )
    }
    fields = record(
        "How instances are launched.",
        ["amiSelectorTerms", "securityGroupSelectorTerms", "subnetSelectorTerms"],
        **selectors(),
        **network(),
        amiFamily=text("How the image is bootstrapped. The default is the alias's.", enum=[*FAMILIES, "Custom"]),
        blockDeviceMappings=volumes(),
        context=text("Passed to CreateFleet."),
        cpuOptions=record("The processor.", nestedVirtualization=text("Whether guests can run.", enum=ENABLED)),
        detailedMonitoring=flag("Whether CloudWatch gets metrics every minute."),
        instanceProfile=text("An existing instance profile for the nodes.", minLength=1),
        instanceStorePolicy=text("Makes local disks back ephemeral storage.", enum=["RAID0"]),
        kubelet=mapping("Fields of the kubelet's configuration.", anything) | anything,
        metadataOptions=metadata_options(),
        role=text("The nodes' IAM role, for which an instance profile is made.", minLength=1),
        tags=checked(mapping("Tags for everything that is launched.", {"type": "string"}), tag_rules),
        userData=text("Merged with what the family needs to join the cluster."),
    )
    agrees = " && ".join(f"(!term.alias.startsWith('{one.lower()}@') || self.amiFamily == '{one}')" for one in FAMILIES)
    rules = {
        "give either role or instanceProfile": "has(self.role) != has(self.instanceProfile)",
        "give amiFamily or an alias": "has(self.amiFamily) || self.amiSelectorTerms.exists(term, has(term.alias))",
        "amiFamily must be the alias's, or Custom": (
            f"!has(self.amiFamily) || self.amiFamily == 'Custom' "
            f"|| self.amiSelectorTerms.all(term, !has(term.alias) || ({agrees}))"
        ),
    }
    return checked(fields, rules)


def status() -> Schema:
    identifier, name, zone = text("Its ID."), text("Its name."), text("Its zone.")
    requirement = record(
        "A test of one label.",
        ["key", "operator"],
        key=text("The label."),
        operator=text("How to test it."),
        values=array("What to test it against.", {"type": "string"}),
    )
    image = record(
        "An image.",
        ["id", "requirements"],
        id=identifier,
        name=name,
        deprecated=flag("Whether its owner has deprecated it."),
        requirements=array("The instance types that take it.", requirement),
    )
    reservation = record(
        "A capacity reservation.",
        ["availabilityZone", "id", "instanceMatchCriteria", "instanceType", "ownerID"],
        availabilityZone=zone,
        endTime=timestamp("When it ends."),
        id=text("Its ID.", pattern=RESERVATION),
        instanceMatchCriteria=text("Which launches it accepts.", enum=MATCH_CRITERIA),
        instanceType=text("What it holds."),
        interruptible=flag("Whether its owner can take it back."),
        ownerID=text("The account that owns it.", pattern=ACCOUNT),
        reservationType=text("Its kind.", enum=["default", "capacity-block"], default="default"),
        state=text("Whether its end is near.", enum=["active", "expiring"], default="active"),
    )
    subnet = record("A subnet.", ["id", "zone"], id=identifier, zone=zone, zoneID=text("Its zone's ID."))
    return record(
        "What the spec was resolved to.",
        amis=array("The newest first.", image),
        capacityReservations=array("Those that are active.", reservation),
        conditions=conditions(keyed=False),
        instanceProfile=text("The instance profile in use."),
        securityGroups=array("By ID.", record("A security group.", ["id"], id=identifier, name=name)),
        subnets=array("Those with the most free addresses first.", subnet),
    )


def ec2_node_class() -> Schema:
    schema = record("Settings for nodes on EC2.", spec=spec(), status=status())
    columns = [condition_column("Ready"), AGE, column("Role", ".spec.role", wide=True)]
    return definition("karpenter.k8s.aws/v1", "EC2NodeClass", schema, columns, short_names=["ec2nc", "ec2ncs"])
