//! The moves that disruption would make next.

use std::collections::BTreeMap;

use serde::Serialize;
use tenon_control::{Outlook, Prospect, Removal};
use tenon_model::{Catalog, HourlyPrice};
use tenon_planner::{Plan, PlannedNode};

use crate::PlanReport;
use crate::plan::{ExistingNode, NewNode};
use crate::text::{counted, dollars, lines, some_of, table};

/// As `tenon plan --consolidate -o json` writes it: the plan, and the moves.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MovesReport<'a> {
    #[serde(flatten)]
    plan: PlanReport<'a>,
    moves: Vec<MoveReport<'a>>,
    saving_per_hour: f64,
    evictions: usize,
    blocked: Vec<Blocked>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct MoveReport<'a> {
    reason: &'static str,
    remove: Vec<&'a str>,
    nodes: Vec<NewNode<'a>>,
    existing: Vec<ExistingNode<'a>>,
    /// Negative if a drifted node's replacement costs more.
    saving_per_hour: f64,
    evictions: usize,
}

#[derive(Serialize)]
struct Blocked {
    node: String,
    reason: String,
}

/// Whether a node would go, as `tenon explain node` tells it.
#[derive(Serialize)]
pub(crate) struct Fate {
    pub stays: bool,
    pub reason: String,
}

impl<'a> MovesReport<'a> {
    pub fn new(plan: &'a Plan, catalog: &'a Catalog, outlook: &'a Outlook) -> Self {
        let removals = outlook.removals();
        let mut bought = 0;
        let mut new_node = |node: &'a PlannedNode| {
            bought += 1;
            NewNode::new(format!("{}-replacement-{bought}", node.pool.meta.name), node)
        };
        let moves = removals.iter().map(|removal| MoveReport {
            reason: removal.reason.as_str(),
            remove: removal.planned.removed.iter().map(|host| host.as_str()).collect(),
            nodes: removal.planned.nodes.iter().map(&mut new_node).collect(),
            existing: removal.planned.existing.iter().map(ExistingNode::new).collect(),
            saving_per_hour: saving([removal]),
            evictions: removal.planned.evictions,
        });
        let blocked = outlook.blocked().into_iter().map(|(node, reason)| Blocked { node: node.to_string(), reason });
        Self {
            plan: PlanReport::new(plan, catalog),
            moves: moves.collect(),
            saving_per_hour: saving(removals),
            evictions: evictions(removals),
            blocked: blocked.collect(),
        }
    }
}

impl From<&Prospect> for Fate {
    fn from(prospect: &Prospect) -> Self {
        match prospect {
            Prospect::Stays(why) => Self { stays: true, reason: why.clone() },
            Prospect::Goes(removal) => {
                let Removal { reason, planned } = removal;
                let (removed, evicted) = (counted(planned.removed.len(), "node"), counted(planned.evictions, "pod"));
                let (added, saved) = (added(&planned.nodes), hourly(saving([removal])));
                Self {
                    stays: false,
                    reason: format!(
                        "it is {reason}; the move removes {removed}, adds {added}, evicts {evicted} and {saved}"
                    ),
                }
            }
        }
    }
}

/// In dollars an hour.
fn saving<'a>(removals: impl IntoIterator<Item = &'a Removal>) -> f64 {
    let (mut removed, mut bought) = (HourlyPrice::ZERO, HourlyPrice::ZERO);
    for Removal { planned, .. } in removals {
        removed += planned.removed_price;
        bought += planned.nodes.iter().map(|node| node.offering.price).sum();
    }
    removed.saturating_sub(bought).dollars() - bought.saturating_sub(removed).dollars()
}

fn evictions(removals: &[Removal]) -> usize {
    removals.iter().map(|removal| removal.planned.evictions).sum()
}

fn hourly(saving: f64) -> String {
    let amount = dollars(saving.abs(), 4);
    if saving < 0.0 { format!("costs {amount} an hour more") } else { format!("saves {amount} an hour") }
}

/// Such as `2 c6a.large, 1 m6a.xlarge`.
fn added(nodes: &[PlannedNode]) -> String {
    let mut counts = BTreeMap::<&str, usize>::new();
    nodes.iter().for_each(|node| *counts.entry(&node.instance_type.name).or_default() += 1);
    let types: Vec<String> = counts.into_iter().map(|(name, count)| format!("{count} {name}")).collect();
    if types.is_empty() { "none".into() } else { types.join(", ") }
}

/// The moves for people to read. `in_full` names every node.
pub fn moves_text(outlook: &Outlook, in_full: bool) -> String {
    let listed = |names: &[String]| if in_full { names.join(", ") } else { some_of(names) };
    let removals = outlook.removals();
    let rows = removals.iter().map(|removal @ Removal { reason, planned }| {
        let removed: Vec<String> = planned.removed.iter().map(|host| host.as_str().to_owned()).collect();
        let saving = format!("{:.4}", saving([removal]));
        vec![reason.to_string(), listed(&removed), added(&planned.nodes), planned.evictions.to_string(), saving]
    });
    let headings = ["REASON", "REMOVE", "ADD", "EVICTIONS", "SAVES $/HOUR"];
    let (table, verdict) = match removals.len() {
        0 => (String::new(), "Tenon would remove no node.".to_owned()),
        count => {
            let (moves, evicted) = (counted(count, "move"), counted(evictions(removals), "eviction"));
            (
                table(&headings, &headings[3..], rows) + "\n",
                format!("This round of {moves} {}, with {evicted}.", hourly(saving(removals))),
            )
        }
    };
    let mut blocked = BTreeMap::<String, Vec<String>>::new();
    outlook.blocked().into_iter().for_each(|(node, why)| blocked.entry(why).or_default().push(node.to_string()));
    let kept = blocked.iter().map(|(why, nodes)| format!("Kept {}: {why}.", listed(nodes)));
    let hint = "For why a node stays, run `tenon explain node NAME` on the same input.".to_owned();
    table + &lines(kept.chain([verdict, hint]))
}
