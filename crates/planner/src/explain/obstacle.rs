//! What keeps a pod off one particular node or offering.

use std::fmt::{self, Display, Formatter};

use tenon_model::{HostPort, Labels, Name, NodeSelectorTerm, Requirement, Taint, keys};

use crate::Source;
use crate::groups::Group;
use crate::hosts::lets_in;
use crate::market::selector_requirements;
use crate::reason::{amount, label, number, wanted};
use crate::setting::Setting;
use crate::topology::{Rule, Shunned, Test, Topology};

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Obstacle {
    Deleting,
    TooSmall {
        resource: Name,
        needed: i64,
        room: i64,
    },
    Attachments {
        driver: Name,
        needed: i64,
        room: i64,
    },
    Taint(Taint),
    Label {
        requirement: Requirement,
        source: Source,
    },
    NamesNode {
        source: Source,
    },
    /// The pod gets no node at all: see its [`crate::Reason`].
    Unplaceable,
    Unavailable,
    MinValues,
    Port(HostPort),
    AntiAffinity {
        key: Name,
        own: bool,
    },
    Affinity {
        key: Name,
    },
    Spread {
        key: Name,
        max_skew: u32,
    },
    Unbalances,
    Limit {
        resource: Name,
    },
    Reservation {
        id: Name,
    },
    LighterPool,
    Preference,
}

impl Obstacle {
    /// The first taint, selector or volume of the group that rules out a node.
    pub(super) fn of_node(group: &Group, name: &str, labels: &Labels, taints: &[Taint]) -> Option<Self> {
        let Group { shape, volumes, .. } = group;
        if let Some(taint) = taints.iter().find(|taint| !lets_in(&shape.tolerations, taint)) {
            return Some(Self::Taint(taint.clone()));
        }
        if let Some(requirement) = selector_requirements(&shape.node_selector).find(|own| !own.allows_node(labels)) {
            return Some(Self::Label { requirement, source: Source::Selector });
        }
        let of_terms = |terms: &[NodeSelectorTerm], source| {
            if terms.iter().any(|term| term.matches(name, labels)) {
                return None;
            }
            let unmet = |term: &NodeSelectorTerm| -> Vec<Requirement> {
                term.expressions.iter().filter(|own| !own.allows_node(labels)).cloned().collect()
            };
            let closest = terms.iter().map(unmet).min_by_key(Vec::len)?.into_iter().next();
            Some(closest.map_or(Self::NamesNode { source }, |requirement| Self::Label { requirement, source }))
        };
        of_terms(&shape.node_affinity, Source::Affinity)
            .or_else(|| volumes.places.iter().find_map(|terms| of_terms(terms, Source::Volume)))
    }

    /// The axis on which `room` falls furthest short of `size`.
    pub(super) fn of_room(setting: &Setting, size: &[i64], room: &[i64]) -> Option<Self> {
        let short = (0..size.len()).filter(|&axis| size[axis] > room[axis].max(0));
        let axis = short.min_by_key(|&axis| share(room[axis], size[axis]))?;
        let (axes, needed, room) = (&setting.axes, size[axis], room[axis].max(0));
        Some(match axes.resources.get(axis) {
            Some(resource) => Self::TooSmall { resource: resource.clone(), needed, room },
            None => Self::Attachments { driver: axes.drivers[axis - axes.resources.len()].clone(), needed, room },
        })
    }

    pub(super) fn of_rule(topology: &Topology, rule: &Rule) -> Self {
        let key = topology.scope_of(rule.counter).key;
        let key = key.map_or_else(|| keys::HOSTNAME.into(), |key| topology.keys[key].name.clone());
        match &rule.test {
            Test::Avoid(Shunned::Port(port)) => Self::Port(port.clone()),
            Test::Avoid(shunned) => Self::AntiAffinity { key, own: matches!(shunned, Shunned::Selected) },
            Test::Join => Self::Affinity { key },
            &Test::Spread { max_skew, .. } => Self::Spread { key, max_skew },
        }
    }

    /// The words for a node's whole load, where [`Display`] has those for one pod.
    pub fn of_load(&self) -> impl Display {
        OfLoad(self)
    }

    /// Whether both are the same complaint, whatever the room.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::TooSmall { resource: a, .. }, Self::TooSmall { resource: b, .. })
            | (Self::Attachments { driver: a, .. }, Self::Attachments { driver: b, .. }) => a == b,
            _ => self == other,
        }
    }

    /// How near the place came, in millionths. Only a lack of room has degrees.
    pub(super) fn nearness(&self) -> i128 {
        match *self {
            Self::TooSmall { needed, room, .. } | Self::Attachments { needed, room, .. } => share(room, needed),
            _ => share(1, 1),
        }
    }
}

fn share(part: i64, whole: i64) -> i128 {
    i128::from(part.max(0)) * 1_000_000 / i128::from(whole)
}

struct OfLoad<'a>(&'a Obstacle);

impl Display for OfLoad<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.0 {
            Obstacle::TooSmall { resource, needed, room } => {
                write!(
                    f,
                    "the pods need {}, and it has room for {}",
                    amount(resource, *needed),
                    number(resource, *room)
                )
            }
            Obstacle::Attachments { driver, needed, room } => {
                write!(f, "the pods mount {needed} volumes of {driver}, and it attaches {room}")
            }
            other => other.fmt(f),
        }
    }
}

impl Display for Obstacle {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Deleting => f.write_str("being deleted"),
            Self::TooSmall { resource, needed, room } => {
                write!(f, "needs {}, with room for {} at most", amount(resource, *needed), number(resource, *room))
            }
            Self::Attachments { driver, needed, room } => {
                write!(f, "needs {needed} more of {driver}'s attachments, with room for {room} at most")
            }
            Self::Taint(taint) => write!(f, "does not tolerate the taint {taint}"),
            Self::Label { requirement, source } => write!(f, "needs {} for {source}", wanted(requirement)),
            Self::NamesNode { source } => write!(f, "needs one particular node for {source}"),
            Self::Unplaceable => f.write_str("can get no new node"),
            Self::Unavailable => f.write_str("the provider has none available"),
            Self::MinValues => f.write_str("too few types hold it for the NodePool's minValues"),
            Self::Port(port) => write!(f, "needs host port {port}, which is taken"),
            Self::AntiAffinity { key, own: true } => {
                write!(f, "its anti-affinity selects a pod in that {}", label(key))
            }
            Self::AntiAffinity { key, own: false } => write!(f, "a pod in that {} has anti-affinity to it", label(key)),
            Self::Affinity { key } => write!(f, "its pod affinity matches no pod in that {}", label(key)),
            Self::Spread { key, max_skew } => {
                write!(f, "would break its topology spread over {} (maxSkew {max_skew})", label(key))
            }
            Self::Unbalances => f.write_str("it would add an empty domain and strand pods that are being spread"),
            Self::Limit { resource } => write!(f, "it would exceed the NodePool's limits.{resource}"),
            Self::Reservation { id } => write!(f, "reservation {id} is used up"),
            Self::LighterPool => f.write_str("a NodePool of higher weight comes first"),
            Self::Preference => f.write_str("it meets fewer preferences"),
        }
    }
}
