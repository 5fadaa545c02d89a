//! The words in which both the live page and `tenon top` describe a running Tenon.

pub(crate) mod screen;

use tenon_control::overview::{
    Action, Bills, Decision, ForecastView, Fullness, Machines, Overview, PendingGroup, Role, Status, Usage, WaitReason,
};
use tenon_model::{HOURS_PER_MONTH, Timestamp};

use crate::summary::span;
use crate::text::{counted, dollars, gibibytes, with_commas};

pub(crate) const UNKNOWN: &str = "–";

pub(crate) fn headline(status: &Status) -> String {
    match (status.role, &status.overview) {
        (Role::Standby, _) => "This replica is a standby".into(),
        (_, None) => "Tenon is reading the cluster".into(),
        (Role::Shadow, Some(_)) => match status.savings.as_ref().and_then(|savings| savings.forecast.as_ref()) {
            Some(forecast) => forecast_headline(forecast),
            None => "Tenon is working out what it would save".into(),
        },
        (Role::Leader, Some(overview)) => {
            let totals = &overview.totals;
            let fleet = match totals.nodes - totals.unpriced_nodes.min(totals.nodes) {
                0 => counted(totals.nodes, "node"),
                _ => format!("{} at {} an hour", counted(totals.nodes, "node"), money(totals.cost_per_hour)),
            };
            match (stuck_pods(overview), totals.pending_pods) {
                (0, 0) => format!("{fleet}, and no pod is waiting"),
                (0, waiting) => format!("{fleet}, with {} waiting", counted(waiting, "pod")),
                (stuck, _) => format!("{fleet}; {} cannot get a node", counted(stuck, "pod")),
            }
        }
    }
}

fn forecast_headline(ForecastView { bills, .. }: &ForecastView) -> String {
    let saving = bills.saving_per_hour;
    if saving == 0.0 {
        return "Tenon finds nothing to save on today's nodes".into();
    }
    let amount = format!("{} a month", monthly(saving.abs()));
    let share = saved_share(bills).map(|share| format!(", {share} of the bill")).unwrap_or_default();
    if saving > 0.0 {
        format!("Tenon would save about {amount}{share}")
    } else {
        format!("Tenon would add about {amount}{share}")
    }
}

pub(crate) fn saved_share(bills: &Bills) -> Option<String> {
    let bill = bills.actual.cost_per_hour;
    (bill > 0.0).then(|| percent(Some(bills.saving_per_hour.abs() / bill)))
}

/// What the reader must know before trusting the rest.
pub(crate) fn caution(status: &Status) -> Option<String> {
    match (status.role, &status.lease) {
        (Role::Leader, _) => None,
        (Role::Shadow, _) => Some("Shadow mode: Tenon only watches. It buys, removes and changes nothing.".into()),
        (Role::Standby, lease) => {
            let holder = lease.iter().map(|lease| {
                format!(" To find the pod that leads: kubectl -n {} get lease {}", lease.namespace, lease.name)
            });
            Some(format!("It does nothing until the Lease is free.{}", holder.collect::<String>()))
        }
    }
}

pub(crate) fn footnotes(status: &Status) -> Vec<String> {
    let Some(Overview { totals, estimate_note, .. }) = &status.overview else { return Vec::new() };
    let forecast = status.savings.as_ref().and_then(|savings| savings.forecast.as_ref());
    let notes = [
        forecast.filter(|own| !own.at_rest).map(|_| "The review stopped early, so Tenon may save more.".into()),
        (totals.unpriced_nodes > 0).then(|| {
            format!("Costs leave out {} that the catalog has no price for.", counted(totals.unpriced_nodes, "node"))
        }),
        estimate_note.as_ref().map(|note| format!("Note: {note}.")),
    ];
    notes.into_iter().flatten().collect()
}

pub(crate) fn stuck_pods(overview: &Overview) -> usize {
    overview.waiting.iter().filter(|own| own.reason.is_stuck()).map(|own| own.pods).sum()
}

/// Such as `500 of 5,000 nodes`.
pub(crate) fn extent(shown: usize, total: usize, noun: &str) -> String {
    let all = counted(total, noun);
    if shown < total { format!("{} of {all}", number(shown)) } else { all }
}

pub(crate) fn number(count: usize) -> String {
    with_commas(&count.to_string())
}

/// Small amounts get more digits.
pub(crate) fn money(amount: f64) -> String {
    dollars(amount, if amount > 0.0 && amount < 1.0 { 3 } else { 2 })
}

pub(crate) fn monthly(hourly: f64) -> String {
    dollars(hourly * HOURS_PER_MONTH, 0)
}

pub(crate) fn price(price: Option<f64>) -> String {
    price.map_or(UNKNOWN.into(), |price| dollars(price, 4))
}

pub(crate) fn cost_change(change: f64) -> String {
    if change == 0.0 {
        UNKNOWN.into()
    } else {
        format!("{}{}", if change < 0.0 { '-' } else { '+' }, dollars(change.abs(), 4))
    }
}

pub(crate) fn percent(share: Option<f64>) -> String {
    share.map_or(UNKNOWN.into(), |share| format!("{:.0}%", 100.0 * share))
}

pub(crate) fn cores(millicores: i64) -> String {
    let text = format!("{:.*}", if millicores < 10_000 { 3 } else { 1 }, millicores as f64 / 1000.0);
    with_commas(text.trim_end_matches('0').trim_end_matches('.'))
}

fn memory(bytes: i64) -> String {
    if bytes < 1 << 30 { format!("{} MiB", bytes >> 20) } else { format!("{} GiB", with_commas(&gibibytes(bytes))) }
}

/// Each resource with its name, and its amounts in words.
pub(crate) fn resources(fullness: &Fullness) -> [(&'static str, Usage, String); 4] {
    let count = |amount: i64| with_commas(&amount.to_string());
    let part = |name, usage: Usage, show: &dyn Fn(i64) -> String| {
        (name, usage, format!("{} of {}", show(usage.requested), show(usage.allocatable)))
    };
    [
        part("CPU", fullness.cpu, &cores),
        part("Memory", fullness.memory, &memory),
        part("GPUs", fullness.gpus, &count),
        part("Pods", fullness.pods, &count),
    ]
}

pub(crate) fn age(since: Option<Timestamp>, now: Timestamp) -> String {
    since.map_or(UNKNOWN.into(), |since| span(now.duration_since(since).as_secs().max(0) as f64))
}

pub(crate) fn clock(at: Timestamp) -> String {
    at.strftime("%H:%M:%S UTC").to_string()
}

pub(crate) fn wait_title(reason: WaitReason) -> &'static str {
    match reason {
        WaitReason::Planning => "being planned",
        WaitReason::NodeStarting => "node starting",
        WaitReason::Binding => "being bound",
        WaitReason::NoPool => "no NodePool",
        WaitReason::Taint => "taint",
        WaitReason::Requirements => "requirements",
        WaitReason::TooLarge => "too large",
        WaitReason::Topology => "topology",
        WaitReason::Volume => "volume",
        WaitReason::Limit => "pool limit",
        WaitReason::NoCapacity => "sold out",
        WaitReason::Unsupported => "unsupported",
    }
}

/// The owner, or else a pod.
pub(crate) fn workload(group: &PendingGroup) -> String {
    group.owner.clone().unwrap_or_else(|| format!("Pod/{}{}", group.pod, if group.pods > 1 { ", …" } else { "" }))
}

pub(crate) fn requests(group: &PendingGroup) -> String {
    let parts = [
        (group.cpu > 0).then(|| format!("{} CPU", cores(group.cpu))),
        (group.memory > 0).then(|| memory(group.memory)),
        (group.gpus > 0).then(|| counted(group.gpus as usize, "GPU")),
    ];
    let parts: Vec<String> = parts.into_iter().flatten().collect();
    if parts.is_empty() { UNKNOWN.into() } else { parts.join(", ") }
}

pub(crate) fn verb(action: Action, role: Role) -> String {
    if role == Role::Shadow { format!("would {}", action.as_str()) } else { action.as_str().into() }
}

/// Such as `2 × m6a.large → c6a.xlarge`.
pub(crate) fn exchange(decision: &Decision) -> String {
    let sides = [&decision.removed, &decision.added].into_iter().filter(|side| side.count > 0);
    sides.map(instance_types).collect::<Vec<_>>().join(" → ")
}

fn instance_types(machines: &Machines) -> String {
    let mut types: Vec<_> = machines.instance_types.iter().collect();
    types.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
    let types: Vec<String> = types.into_iter().map(|(name, count)| format!("{count} × {name}")).collect();
    match types.len() {
        0 => counted(machines.count, "node"),
        1..=3 => types.join(", "),
        _ => format!("{} of {} types: {}, …", counted(machines.count, "node"), types.len(), types[..2].join(", ")),
    }
}

pub(crate) fn motive(Decision { action, pods, reason, .. }: &Decision) -> String {
    match (action, pods) {
        (_, 0) => reason.clone(),
        (Action::Buy, _) => format!("{reason} ({})", counted(*pods, "pod")),
        _ => format!("{reason} ({} to move)", counted(*pods, "pod")),
    }
}
