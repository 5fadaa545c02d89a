//! The figures and words that every form of a simulation's report shares.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::Serialize;
use tenon_model::{NodeGroup, SignedDuration, keys};
use tenon_sim::{Lease, Run};

use crate::text::{counted, dollars};

pub(crate) const MODEL_NOTE: &str =
    "Cluster Autoscaler's figures come from a model of version 1.36, not from the program itself.";

/// In seconds. All zero if no pod started.
#[derive(Serialize)]
pub(crate) struct Waits {
    pub p50: f64,
    pub p99: f64,
    pub max: f64,
}

/// The machines of one kind that a run had.
pub(crate) struct Share<'a> {
    /// Or the node group.
    pub pool: &'a str,
    pub instance_type: &'a str,
    pub capacity_type: &'a str,
    pub launched: usize,
    pub left: usize,
    pub cost: f64,
}

impl Waits {
    pub fn of(run: &Run) -> Self {
        let mut waits = run.ledger.waits.clone();
        waits.sort_unstable();
        let percentile = |percent: usize| {
            let rank = (waits.len() * percent).div_ceil(100);
            waits.get(rank.saturating_sub(1)).copied().map_or(0.0, seconds)
        };
        Self { p50: percentile(50), p99: percentile(99), max: percentile(100) }
    }
}

/// What some of a run's machines cost, in dollars.
pub(crate) fn cost_of<'a>(run: &Run, leases: impl IntoIterator<Item = &'a Lease>) -> f64 {
    leases.into_iter().map(|lease| lease.cost_until(run.start + run.duration)).sum::<i128>() as f64 / 1e9
}

/// Dearest first.
pub(crate) fn mix(run: &Run) -> Vec<Share<'_>> {
    let mut kinds = BTreeMap::<_, Vec<&Lease>>::new();
    for lease in &run.ledger.leases {
        let label = |key| lease.labels.get(key);
        let pool = label(keys::NODE_POOL).or(label(NodeGroup::LABEL));
        let kind = [pool, label(keys::INSTANCE_TYPE), label(keys::CAPACITY_TYPE)];
        kinds.entry(kind.map(|label| label.unwrap_or("-"))).or_default().push(lease);
    }
    let shares = kinds.into_iter().map(|([pool, instance_type, capacity_type], leases)| {
        let left = leases.iter().filter(|lease| lease.terminated.is_none()).count();
        Share { pool, instance_type, capacity_type, launched: leases.len(), left, cost: cost_of(run, leases) }
    });
    let mut shares: Vec<_> = shares.collect();
    shares.sort_by(|a, b| b.cost.total_cmp(&a.cost));
    shares
}

/// Type, capacity type, zones, size and price, with one row for the groups that differ only in zone.
pub(crate) fn group_rows(groups: &[NodeGroup]) -> Vec<[String; 5]> {
    let mut zones = IndexMap::<_, Vec<&str>>::new();
    for group @ NodeGroup { min, max, offering, .. } in groups {
        let own = zones.entry((group.instance_type(), offering.capacity_type, min, max, offering.price)).or_default();
        if !own.contains(&offering.zone()) {
            own.push(offering.zone());
        }
    }
    let rows = zones.into_iter().map(|((name, capacity_type, min, max, price), zones)| {
        let (size, price) = (format!("{min} to {max}"), format!("{:.4}", price.dollars()));
        [name.into(), capacity_type.as_str().into(), zones.join(", "), size, price]
    });
    rows.collect()
}

pub(crate) fn title(run: &Run) -> String {
    match (&run.node_groups, run.name == run.autoscaler()) {
        (Some(_), _) => "Cluster Autoscaler (model)".into(),
        (None, true) => "Tenon".into(),
        (None, false) => format!("Tenon: {}", run.name),
    }
}

/// Such as `+12.5%`. `None` for the first run itself, or if that was free.
pub(crate) fn relative_cost(run: &Run, first: &Run) -> Option<String> {
    let [own, base] = [run, first].map(|run| cost_of(run, &run.ledger.leases));
    (!std::ptr::eq(run, first) && base > 0.0).then(|| format!("{:+.1}%", 100.0 * (own / base - 1.0)))
}

/// Sentences: the first run's cost against the baseline's or the cheapest other's, then any that left pods out.
pub(crate) fn verdict(runs: &[Run]) -> Vec<String> {
    let Some((first, others)) = runs.split_first() else { return Vec::new() };
    let cost = |run: &Run| cost_of(run, &run.ledger.leases);
    let cheapest = others.iter().min_by(|a, b| cost(a).total_cmp(&cost(b)));
    let rival = others.iter().find(|run| run.node_groups.is_some()).or(cheapest);
    // A run that leaves more pods out has not done the same work.
    let left_out = |run: &Run| (run.ledger.gauge.pending, run.ledger.starved.len());
    let rival = rival.filter(|rival| cost(rival) > 0.0 && left_out(rival) == left_out(first));
    let comparison = rival.map(|rival| match (100.0 * (cost(first) / cost(rival) - 1.0)).round() {
        0.0 => format!(", about the same as {}", title(rival)),
        less @ ..0.0 => format!(", {}% less than {}", -less, title(rival)),
        more => format!(", {more}% more than {}", title(rival)),
    });
    let (total, time) = (dollars(cost(first), 2), span(seconds(first.duration)));
    let headline = format!("{} cost {total} in {time}{}.", title(first), comparison.unwrap_or_default());
    let unfinished = runs.iter().filter(|run| run.ledger.gauge.pending > 0).map(|run| {
        let pods = counted(run.ledger.gauge.pending as usize, "pod");
        format!("{} left {pods} pending at the end, which its cost does not cover.", title(run))
    });
    let starving = runs.iter().filter_map(|run| {
        let (pods, longest) =
            (counted(run.ledger.starved.len(), "pod"), span(seconds(*run.ledger.starved.iter().max()?)));
        Some(format!("{} never started {pods}, deleted after waiting up to {longest}.", title(run)))
    });
    [headline].into_iter().chain(unfinished).chain(starving).collect()
}

/// A time in its two largest units, such as `45s`, `3m 5s` or `149d 8h`.
pub(crate) fn span(seconds: f64) -> String {
    let total = seconds.round() as i64;
    let parts = [(total / 86_400, "d"), (total / 3600 % 24, "h"), (total / 60 % 60, "m"), (total % 60, "s")];
    let largest = parts.into_iter().skip_while(|(count, _)| *count == 0).take(2).filter(|(count, _)| *count > 0);
    let largest: Vec<String> = largest.map(|(count, unit)| format!("{count}{unit}")).collect();
    if largest.is_empty() { "0s".into() } else { largest.join(" ") }
}

pub(crate) fn seconds(duration: SignedDuration) -> f64 {
    duration.as_millis() as f64 / 1000.0
}
