//! Picks what an autoscaler decided, and why, out of all that it said.

use rustc_hash::{FxHashMap, FxHashSet};
use tenon_control::protocol::{Notice, Severity};
use tenon_model::{Name, SignedDuration, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    /// From the start.
    pub at: SignedDuration,
    pub verb: Verb,
    /// The node, node group or pod that it concerns.
    pub subject: String,
    /// How many more subjects got the same verdict at the same moment.
    pub others: usize,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Verb {
    Launch,
    Remove,
    Keep,
    Shortage,
    Pending,
    Warning,
}

impl Verb {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Launch => "launch",
            Self::Remove => "remove",
            Self::Keep => "keep",
            Self::Shortage => "shortage",
            Self::Pending => "pending",
            Self::Warning => "warning",
        }
    }
}

/// In order of time. That a pod waits or a node stays is told once for each reason.
pub(super) fn decisions(notices: &[(Timestamp, Notice)], start: Timestamp) -> Vec<Decision> {
    let (mut log, mut plans, mut told) = (Vec::<Decision>::new(), FxHashMap::default(), FxHashSet::default());
    for (time, notice) in notices {
        let Some((verb, reason)) = judge(notice, &mut plans) else { continue };
        let (at, key) = (time.duration_since(start), notice.object.as_ref().map(|object| &object.key));
        let is_standing = matches!(verb, Verb::Keep | Verb::Pending);
        if is_standing && !told.insert((key, &notice.message)) {
            continue;
        }
        match log.last_mut().filter(|last| is_standing && (last.at, last.verb, &last.reason) == (at, verb, &reason)) {
            Some(last) => last.others += 1,
            None => {
                let mut claims = field(notice, "nodeclaims").split(',');
                let subject = key.map_or_else(|| claims.next().unwrap_or_default().into(), ToString::to_string);
                log.push(Decision { at, verb, subject, others: claims.filter(|_| key.is_none()).count(), reason });
            }
        }
    }
    log
}

/// `plans` holds the notice of each NodeClaim's creation until its launch.
fn judge<'a>(notice: &'a Notice, plans: &mut FxHashMap<&'a Name, &'a Notice>) -> Option<(Verb, String)> {
    let name = notice.object.as_ref().map(|object| &object.key.name);
    let verb = match (notice.event, notice.message.as_str()) {
        (_, "created nodeclaim") => {
            plans.insert(name?, notice);
            return None;
        }
        (_, "launched nodeclaim") => return Some((Verb::Launch, launch_reason(notice, plans.remove(name?)))),
        (_, "deleting nodeclaim") => return removal_reason(notice).map(|reason| (Verb::Remove, reason)),
        (_, "disrupting node(s)") => return Some((Verb::Remove, disruption_reason(notice))),
        (Some("TriggeredScaleUp"), _) => Verb::Launch,
        (Some("ScaleDown"), _) => Verb::Remove,
        (Some("ScaleDownBlocked" | "DisruptionBlocked" | "Unconsolidatable" | "DisruptionRolledBack"), _) => Verb::Keep,
        (Some("InsufficientCapacityError" | "FailedToScaleUpGroup"), _) => Verb::Shortage,
        (Some("FailedScheduling"), _) => Verb::Pending,
        // The removal that follows says the same.
        (Some("TerminatingOnInterruption"), _) => return None,
        _ if notice.severity >= Severity::Warning => Verb::Warning,
        _ => return None,
    };
    Some((verb, notice.message.clone()))
}

fn launch_reason(launch: &Notice, plan: Option<&Notice>) -> String {
    let [name, zone, capacity] = ["instance-type", "zone", "capacity-type"].map(|key| field(launch, key));
    let mut reason = format!("{name}, {capacity}{}{zone}", if zone.is_empty() { "" } else { ", in " });
    let Some(plan) = plan else { return reason };
    match field(plan, "pods") {
        "" | "0" => {}
        "1" => reason += ", in the cheapest plan found for 1 pod",
        pods => reason += &format!(", in the cheapest plan found for {pods} pods"),
    }
    let planned = field(plan, "offering");
    if !planned.is_empty() && planned != format!("{name}/{zone}/{capacity}") {
        reason += &format!(", in place of {planned}");
    }
    reason
}

fn disruption_reason(notice: &Notice) -> String {
    let details = [("instance-types", "replaced by"), ("pods", "pods to move:"), ("saving", "saves")];
    let details = details.into_iter().filter_map(|(name, words)| match field(notice, name) {
        "" | "0" => None,
        value => Some(format!("; {words} {}", value.replace(',', ", "))),
    });
    [field(notice, "reason").to_owned()].into_iter().chain(details).collect()
}

/// `None` for a claim that never had a machine: its shortage is in the log.
fn removal_reason(notice: &Notice) -> Option<String> {
    let cause = Some(field(notice, "reason")).filter(|cause| *cause != "insufficient_capacity")?.replace('_', " ");
    Some(match field(notice, "detail") {
        "" => cause,
        detail => format!("{cause}: {detail}"),
    })
}

fn field<'a>(notice: &'a Notice, name: &str) -> &'a str {
    notice.fields.iter().find(|(key, _)| *key == name).map_or("", |(_, value)| value)
}
