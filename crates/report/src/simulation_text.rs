use std::collections::BTreeMap;

use tenon_model::{Catalog, format_duration, keys};
use tenon_sim::{Gauge, Lease, Run, Stage};

use crate::simulation::{Waits, cost_of};
use crate::text::{counted, dollars, printable, table};

/// A table with more rows than this is cut short.
const MOST_ROWS: usize = 30;
const ACTIONS_NAMED: usize = 3;
const PODS_NAMED: usize = 3;

/// A simulation for people to read.
pub fn simulation_text(runs: &[Run], catalog: &Catalog) -> String {
    let title =
        |run: &Run| if runs.len() > 1 { format!("== {} ==\n", printable(run.name.clone())) } else { String::new() };
    runs.iter().map(|run| title(run) + &run_text(run, catalog)).collect::<Vec<_>>().join("\n")
}

fn run_text(run: &Run, catalog: &Catalog) -> String {
    let mut parts = vec![timeline(&run.stages)];
    if !run.ledger.leases.is_empty() {
        parts.push(machines(run));
    }
    if !run.pending.is_empty() {
        parts.push(pending(run));
    }
    parts.push(summary(run, catalog));
    parts.join("\n")
}

fn timeline(stages: &[Stage]) -> String {
    let row = |Stage { at, actions, gauge }: &Stage| {
        let Gauge { machines, cost, running, pending, requested, allocatable } = gauge;
        let [cpu, memory] = [0, 1].map(|index| match allocatable[index] {
            0 => "-".into(),
            room => format!("{:.0}%", 100.0 * requested[index] as f64 / room as f64),
        });
        let event = if actions.is_empty() { "start".into() } else { first_of(actions, ACTIONS_NAMED) };
        let [running, pending] = [running, pending].map(ToString::to_string);
        vec![
            format_duration(*at),
            event,
            running,
            pending,
            machines.to_string(),
            cpu,
            memory,
            format!("{:.4}", cost.dollars()),
        ]
    };
    let headings = ["AT", "EVENT", "PODS", "PENDING", "NODES", "CPU", "MEMORY", "$/HOUR"];
    let step = stages.len().div_ceil(MOST_ROWS).max(1);
    let shown = stages.iter().enumerate().filter(|(index, _)| index % step == 0 || index + 1 == stages.len());
    let text = table(&headings, &headings[2..], shown.map(|(_, stage)| row(stage)));
    if step > 1 { format!("{text}One row in {step} is shown.\n") } else { text }
}

fn machines(run: &Run) -> String {
    let mut groups = BTreeMap::<_, Vec<&Lease>>::new();
    for lease in &run.ledger.leases {
        let group = [keys::NODE_POOL, keys::INSTANCE_TYPE, keys::CAPACITY_TYPE].map(|key| lease.labels.get(key));
        groups.entry(group.map(|label| label.unwrap_or("-"))).or_default().push(lease);
    }
    let mut groups: Vec<_> = groups.into_iter().map(|(names, own)| (cost_of(run, own.clone()), names, own)).collect();
    groups.sort_by(|a, b| b.0.total_cmp(&a.0));
    let rows = groups.iter().take(MOST_ROWS).map(|(cost, names, leases)| {
        let left = leases.iter().filter(|lease| lease.terminated.is_none()).count();
        let figures = [leases.len().to_string(), left.to_string(), dollars(*cost, 2)];
        names.map(str::to_owned).into_iter().chain(figures).collect()
    });
    let headings = ["NODEPOOL", "TYPE", "CAPACITY", "NODES", "AT END", "COST"];
    let text = table(&headings, &headings[3..], rows);
    match groups.len().saturating_sub(MOST_ROWS) {
        0 => text,
        more => format!("{text}and {}; -o json lists every node\n", counted(more, "cheaper row")),
    }
}

fn pending(run: &Run) -> String {
    let mut text = String::from("Pending at the end:\n");
    for (reason, pods) in run.pending.iter().take(MOST_ROWS) {
        text += &format!("  {}\n", printable(first_of(pods, PODS_NAMED)));
        text.extend(reason.iter().map(|reason| format!("    {}\n", printable(reason.clone()))));
    }
    if run.pending.len() > MOST_ROWS {
        text +=
            &format!("  and pods with {}; -o json lists all\n", counted(run.pending.len() - MOST_ROWS, "other reason"));
    }
    text
}

fn summary(run: &Run, catalog: &Catalog) -> String {
    let (ledger, Waits { p50, p99, max }) = (&run.ledger, Waits::of(run));
    let (total, rate) = (dollars(cost_of(run, &ledger.leases), 2), ledger.gauge.cost);
    let mut lines = vec![format!(
        "Cost: {total} in {}. At the end, {} at {} an hour ({} a month).",
        format_duration(run.duration),
        counted(ledger.gauge.machines, "node"),
        dollars(rate.dollars(), 4),
        dollars(rate.dollars_per_month(), 2),
    )];
    lines.push(match ledger.waits.len() {
        0 => "No pod started.".into(),
        pods => format!(
            "Waiting: {} started, half within {p50:.0}s, 99% within {p99:.0}s, all within {max:.0}s.",
            counted(pods, "pod")
        ),
    });
    lines.push(format!("Evictions: {}. Pending at the end: {}.", ledger.evictions, ledger.gauge.pending));
    lines.extend(catalog.estimate_note.as_ref().map(|note| format!("Note: {}.", printable(note.clone()))));
    lines.join("\n") + "\n"
}

fn first_of(all: &[impl ToString], most: usize) -> String {
    let named = all.iter().take(most).map(ToString::to_string).collect::<Vec<_>>().join(", ");
    if all.len() > most { format!("{named} and {} more", all.len() - most) } else { named }
}
