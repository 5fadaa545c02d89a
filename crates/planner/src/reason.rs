//! Why a pod gets no node, as data. Events, `plan` and `explain` all print the same words.

use std::fmt::{self, Display, Formatter};

use tenon_model::{HostPort, Name, Operator, Requirement, Resources, Taint, keys};

/// Longer lists are cut short.
const LISTED: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    NoPools,
    ResourceClaims,
    SchedulingGates,
    Volume {
        claim: Name,
        fault: VolumeFault,
    },
    /// One cause for each NodePool, the pool that came closest first.
    Pools(Vec<PoolCause>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum VolumeFault {
    ClaimMissing,
    ClaimDeleting,
    ClaimLost,
    VolumeMissing(Name),
    NotYetBound(Name),
    NoClass,
    ClassMissing(Name),
    BindsImmediately(Name),
    /// A `ReadWriteOncePod` claim that this other pod has.
    InUse(Name),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PoolCause {
    pub pool: Name,
    pub cause: Cause,
}

/// What asks for a node label.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    Selector,
    Affinity,
    Volume,
    Spread,
    PodAffinity,
}

/// The first test that leaves a pool without an offering for the pod.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    Static {
        replicas: u32,
    },
    /// The requirement that rules out the last instance type, unless the pool's custom labels are at odds.
    NoOfferings {
        requirement: Option<Requirement>,
    },
    Taint(Taint),
    /// `offered` are the label's values on the offerings that passed the earlier tests, `narrowed` if some did not.
    Label {
        requirement: Requirement,
        source: Source,
        offered: Vec<Name>,
        narrowed: bool,
    },
    NamesNode {
        source: Source,
    },
    DaemonsTooLarge {
        requests: Resources,
    },
    /// `capacity` and `room` are those of the type with most room, among those that have enough of `beside`.
    Size {
        resource: Name,
        needed: i64,
        capacity: i64,
        room: i64,
        beside: Vec<(Name, i64)>,
        narrowed: bool,
    },
    Attachments {
        driver: Name,
        needed: i64,
        limit: i64,
    },
    Unavailable {
        instance_types: Vec<Name>,
    },
    MinValues {
        key: Name,
        wanted: usize,
        found: usize,
    },
    DaemonPort {
        port: HostPort,
        daemon_set: Name,
    },
    DaemonAntiAffinity {
        daemon_set: Name,
    },
    /// `own` if the pod's anti-affinity selects others, and not theirs it.
    AntiAffinity {
        key: Name,
        domains: Vec<Name>,
        own: bool,
    },
    /// `matches` are the domains that hold a pod which it selects.
    Affinity {
        key: Name,
        matches: Vec<Name>,
        domains: Vec<Name>,
    },
    /// Its affinity selects pods, but none on a node that takes it.
    NoRoomBeside,
    Spread {
        key: Name,
        max_skew: u32,
        min_domains: u32,
        counts: Vec<(Name, u32)>,
        domains: Vec<Name>,
    },
    /// A node would add an empty domain, which strands pods with a spread constraint that are in the same plan.
    Unbalances,
    Limit {
        resource: Name,
        limit: i64,
        used: i64,
        needed: i64,
    },
    Reservation {
        id: Name,
        capacity: i64,
    },
}

impl Display for Reason {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoPools => f.write_str("no NodePool is ready"),
            Self::ResourceClaims => f.write_str(
                "unsupported: it has Dynamic Resource Allocation (DRA) claims; request the devices as extended resources instead",
            ),
            Self::SchedulingGates => f.write_str("it has scheduling gates; it gets a node once they are removed"),
            Self::Volume { claim, fault } => write!(f, "its PersistentVolumeClaim {claim} {fault}"),
            Self::Pools(causes) => f.write_str(&causes.iter().map(ToString::to_string).collect::<Vec<_>>().join(" | ")),
        }
    }
}

impl Display for VolumeFault {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::ClaimMissing => f.write_str("does not exist: create it"),
            Self::ClaimDeleting => f.write_str("is being deleted: create it again once it is gone"),
            Self::ClaimLost => f.write_str("has lost its volume: restore the volume or create the claim again"),
            Self::VolumeMissing(volume) => {
                write!(f, "names PersistentVolume {volume}, which is missing or being deleted")
            }
            Self::NotYetBound(volume) => write!(f, "names PersistentVolume {volume}, but is not bound to it yet"),
            Self::InUse(pod) => {
                write!(f, "is ReadWriteOncePod, and pod {pod} has it: give each pod a claim of its own")
            }
            Self::NoClass => f.write_str("is unbound and has no StorageClass: name one, or make one the default"),
            Self::ClassMissing(class) => write!(f, "is unbound and its StorageClass {class} does not exist: create it"),
            Self::BindsImmediately(class) => write!(
                f,
                "is waiting for a volume: StorageClass {class} binds at once, so check its provisioner or use WaitForFirstConsumer"
            ),
        }
    }
}

impl Display for Source {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Selector => "its node selector",
            Self::Affinity => "its node affinity",
            Self::Volume => "its volume",
            Self::Spread => "its topology spread",
            Self::PodAffinity => "its pod affinity",
        })
    }
}

impl Display for PoolCause {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let pool = format!("NodePool {}", self.pool);
        match &self.cause {
            Cause::Static { replicas } => {
                write!(f, "{pool} is static and does not grow for pods: raise its replicas from {replicas}")
            }
            Cause::NoOfferings { requirement: Some(requirement) } => {
                write!(
                    f,
                    "{pool} allows no instance type; its requirement for {} rules out the last: loosen it",
                    wanted(requirement)
                )
            }
            Cause::NoOfferings { requirement: None } => {
                write!(
                    f,
                    "{pool} allows no node: its requirements on a custom label contradict each other, or the catalog is empty"
                )
            }
            Cause::Taint(taint) => write!(f, "does not tolerate the taint {taint} of {pool}: add a toleration"),
            Cause::Label { requirement, source, .. } if *requirement.key == *keys::NODE_POOL => {
                write!(f, "needs {requirement} for {source}, which rules out {pool}: drop that to use this pool")
            }
            Cause::Label { requirement, source, offered, narrowed } => {
                write!(f, "needs {} for {source}; ", wanted(requirement))?;
                match (narrowed, offered.is_empty()) {
                    (false, true) => {
                        write!(f, "{pool} does not set that label: add it to the pool, or allow types that have it")
                    }
                    (false, false) if *source == Source::Volume => {
                        write!(f, "{pool} allows {}: widen the pool's requirements", list(offered))
                    }
                    (false, false) => {
                        write!(f, "{pool} allows {}: widen the pool's requirements or the pod's", list(offered))
                    }
                    (true, true) => {
                        write!(f, "no node of {pool} that meets its other requirements has that label: loosen them")
                    }
                    (true, false) => {
                        write!(f, "its other requirements leave only {} in {pool}: loosen them", list(offered))
                    }
                }
            }
            Cause::NamesNode { source } => {
                write!(
                    f,
                    "needs one particular node for {source}, and a new node of {pool} cannot be that one: make room there"
                )
            }
            Cause::DaemonsTooLarge { requests } => {
                let requests: Vec<String> = requests
                    .iter()
                    .filter(|(name, _)| ***name != *keys::PODS)
                    .map(|(name, own)| amount(name, own))
                    .collect();
                write!(
                    f,
                    "no type in {pool} holds even its DaemonSets, which need {}: allow larger types",
                    list(&requests)
                )
            }
            Cause::Size { resource, needed, capacity, room, beside, narrowed } => {
                write!(f, "needs {}; ", amount(resource, *needed))?;
                let beside: Vec<String> = beside.iter().map(|(name, own)| amount(name, *own)).collect();
                let matching = if *narrowed { " that matches it" } else { "" };
                let with = if beside.is_empty() { String::new() } else { format!(" with {}", list(&beside)) };
                if *capacity == 0 {
                    return write!(f, "no type in {pool}{matching}{with} has any: allow a type that does");
                }
                write!(f, "the largest type in {pool}{matching}{with} has {}", number(resource, *capacity))?;
                if room < capacity {
                    write!(f, ", of which {} is left for pods", number(resource, (*room).max(0)))?;
                }
                f.write_str(": request no more than that, or allow larger types")
            }
            Cause::Attachments { driver, needed, limit } => {
                write!(f, "mounts {needed} volumes of {driver}; a node of {pool} attaches at most {limit}: mount fewer")
            }
            Cause::Unavailable { instance_types } => {
                write!(
                    f,
                    "every offering in {pool} that holds it is unavailable ({}): allow more types or zones",
                    list(instance_types)
                )
            }
            Cause::MinValues { key, wanted, found } => write!(
                f,
                "{pool} has minValues {wanted} for {key}, but the types that hold the pod supply {found}: lower it to {found}, or allow more types"
            ),
            Cause::DaemonPort { port, daemon_set } => {
                write!(
                    f,
                    "needs host port {port}, which DaemonSet {daemon_set} holds on every node of {pool}: change either port"
                )
            }
            Cause::DaemonAntiAffinity { daemon_set } => {
                write!(
                    f,
                    "anti-affinity keeps it away from DaemonSet {daemon_set}, which runs on every node of {pool}: narrow the selector"
                )
            }
            Cause::AntiAffinity { key, domains, own } => {
                let whose = if *own { "its anti-affinity keeps" } else { "the anti-affinity of other pods keeps" };
                write!(
                    f,
                    "{whose} it out of every {} that {pool} allows it ({}): allow it another {}, in the pool or the pod",
                    label(key),
                    list(domains),
                    label(key)
                )
            }
            Cause::NoRoomBeside => write!(
                f,
                "its pod affinity needs the node of a matching pod; no such node takes it, and a new node of {pool} would hold no match: make room, or use a wider topologyKey"
            ),
            Cause::Affinity { matches, .. } if matches.is_empty() => {
                write!(
                    f,
                    "its pod affinity matches no running or planned pod, so no node of {pool} would help: start that pod, or correct the selector"
                )
            }
            Cause::Affinity { key, matches, domains } => write!(
                f,
                "its pod affinity needs {} {}; {pool} allows it only {}: widen the pool's requirements",
                label(key),
                list(matches),
                list(domains)
            ),
            Cause::Spread { key, max_skew, min_domains, counts, domains } => {
                let counts: Vec<String> = counts.iter().map(|(domain, count)| format!("{count} in {domain}")).collect();
                let (key, offered) = (label(key), list(domains));
                write!(
                    f,
                    "its topology spread over {key} (maxSkew {max_skew}) counts {}; {pool} allows it {offered}: ",
                    list(&counts)
                )?;
                if counts.len() < *min_domains as usize {
                    return write!(
                        f,
                        "lower minDomains from {min_domains} to {}, or add a {key} to the pool",
                        counts.len()
                    );
                }
                write!(f, "raise maxSkew, or let the pod into the emptiest {key}")
            }
            Cause::Unbalances => {
                write!(
                    f,
                    "a node of {pool} would add an empty domain and strand pods that are being spread; it gets one once they run"
                )
            }
            Cause::Limit { resource, limit, used, .. } if **resource == *keys::NODES => write!(
                f,
                "{pool} has reached its limit of {}: raise limits.nodes to {}",
                amount(resource, *limit),
                used.saturating_add(1)
            ),
            Cause::Limit { resource, limit, used, needed } => write!(
                f,
                "{pool} has used {} of its limit of {}, and the smallest node for the pod takes {}: raise limits.{resource} to {}",
                number(resource, *used),
                amount(resource, *limit),
                number(resource, *needed),
                Resources::format(resource, used.saturating_add(*needed))
            ),
            Cause::Reservation { id, capacity } => {
                write!(
                    f,
                    "reservation {id} of {pool} is used up ({capacity} of {capacity}): allow another capacity type"
                )
            }
        }
    }
}

pub fn label(key: &str) -> &str {
    match keys::canonical(key) {
        keys::ZONE => "zone",
        keys::INSTANCE_TYPE => "instance type",
        keys::CAPACITY_TYPE => "capacity type",
        keys::ARCH => "architecture",
        keys::HOSTNAME => "node",
        _ => key,
    }
}

pub fn wanted(requirement: &Requirement) -> String {
    let (key, values) = (&*requirement.key, &requirement.values);
    match requirement.operator {
        Operator::In if label(key) != key && values.len() == 1 => format!("{} {}", label(key), values[0]),
        Operator::In | Operator::NotIn if values.len() > LISTED => {
            format!("{key} {} {}", requirement.operator.as_str(), list(values))
        }
        Operator::Exists => format!("the label {key}"),
        _ => requirement.to_string(),
    }
}

fn list(items: &[impl AsRef<str>]) -> String {
    let shown: Vec<&str> = items.iter().take(LISTED).map(AsRef::as_ref).collect();
    match shown.split_last() {
        None => "none".into(),
        Some(_) if items.len() > LISTED => format!("{} and {} more", shown.join(", "), items.len() - LISTED),
        Some((only, [])) => (*only).into(),
        Some((last, rest)) => format!("{} and {last}", rest.join(", ")),
    }
}

/// Rounded down to mebibytes where the exact number of bytes would be hard to read.
pub fn number(resource: &str, amount: i64) -> String {
    const MIB: i64 = 1 << 20;
    if resource == keys::CPU {
        return (amount as f64 / 1000.0).to_string();
    }
    Resources::format(
        resource,
        if Resources::is_bytes(resource) && amount > 100 * MIB { amount / MIB * MIB } else { amount },
    )
}

pub fn amount(resource: &str, amount: i64) -> String {
    let number = number(resource, amount);
    match resource {
        keys::CPU => format!("{number} CPU{}", if amount == 1000 { "" } else { "s" }),
        keys::PODS | keys::NODES if amount == 1 => format!("1 {}", resource.trim_end_matches('s')),
        _ if Resources::is_bytes(resource) => format!("{number} of {resource}"),
        _ => format!("{number} {resource}"),
    }
}
