use tenon_model::{Catalog, NodeGroup, format_duration};
use tenon_sim::{Gauge, Run, Stage};

use crate::summary::{MODEL_NOTE, Waits, cost_of, group_rows, mix, relative_cost, span, title, verdict};
use crate::text::{counted, dollars, lines, printable, table};

/// A table with more rows than this is cut short.
const MOST_ROWS: usize = 30;
const ACTIONS_NAMED: usize = 3;
const PODS_NAMED: usize = 3;

/// A simulation for people to read.
pub fn simulation_text(runs: &[Run], catalog: &Catalog) -> String {
    let mut text = match runs {
        [only] => run_text(only),
        _ => {
            let each = runs.iter().map(|run| format!("== {} ==\n\n{}\n", printable(title(run)), run_text(run)));
            each.collect::<String>() + &side_by_side(runs)
        }
    };
    text += &lines(catalog.estimate_note.iter().map(|note| format!("Note: {note}.")));
    text
}

fn side_by_side(runs: &[Run]) -> String {
    let row = |run: &Run| {
        let Waits { p50, p99, max } = Waits::of(run);
        let costs = [
            dollars(cost_of(run, &run.ledger.leases), 2),
            relative_cost(run, &runs[0]).unwrap_or("-".into()),
            format!("{:.4}", run.ledger.gauge.cost.dollars()),
        ];
        let counts = [run.ledger.evictions.to_string(), run.ledger.gauge.pending.to_string()];
        let waits = [p50, p99, max].map(|wait| if run.ledger.waits.is_empty() { "-".into() } else { span(wait) });
        [title(run)].into_iter().chain(costs).chain(waits).chain(counts).collect()
    };
    let headings = ["RUN", "COST", "CHANGE", "END $/HOUR", "WAIT P50", "P99", "MAX", "EVICTIONS", "PENDING"];
    let has_model = runs.iter().any(|run| run.node_groups.is_some());
    let remarks = verdict(runs).into_iter().chain(has_model.then(|| MODEL_NOTE.into()));
    format!("== Side by side ==\n\n{}\n{}", table(&headings, &headings[1..], runs.iter().map(row)), lines(remarks))
}

fn node_groups(groups: &[NodeGroup]) -> String {
    let headings = ["TYPE", "CAPACITY", "ZONES", "SIZE", "$/HOUR"];
    match groups.len() {
        0 => "It had no node groups.\n".into(),
        count => {
            let rows = group_rows(groups).into_iter().map(Vec::from);
            format!("{}:\n{}", counted(count, "node group"), table(&headings, &headings[3..], rows))
        }
    }
}

fn run_text(run: &Run) -> String {
    let mut parts = Vec::from_iter(run.node_groups.as_deref().map(node_groups));
    parts.push(timeline(&run.stages));
    if !run.ledger.leases.is_empty() {
        parts.push(machines(run));
    }
    if !run.pending.is_empty() {
        parts.push(pending(run));
    }
    parts.push(summary(run));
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
    let groups = mix(run);
    let rows = groups.iter().take(MOST_ROWS).map(|own| {
        let figures = [own.launched.to_string(), own.left.to_string(), dollars(own.cost, 2)];
        [own.pool, own.instance_type, own.capacity_type].map(str::to_owned).into_iter().chain(figures).collect()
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

fn summary(run: &Run) -> String {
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
    lines.join("\n") + "\n"
}

pub(crate) fn first_of(all: &[impl ToString], most: usize) -> String {
    let named = all.iter().take(most).map(ToString::to_string).collect::<Vec<_>>().join(", ");
    if all.len() > most { format!("{named} and {} more", all.len() - most) } else { named }
}
