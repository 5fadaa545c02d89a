//! The sections that sum up each run.

use super::chart::figure;
use super::markup::{Html, html, join};
use super::over_time::utilization;
use super::{Entry, section};
use crate::summary::{Share, Waits, cost_of, mix, relative_cost, seconds, span};
use crate::text::{counted, dollars};

const TYPES_SHOWN: usize = 8;
/// Each holds the waits shorter than its bound, in seconds.
const WAIT_BINS: [(f64, &str); 6] = [
    (10.0, "under 10s"),
    (60.0, "10s to 1m"),
    (120.0, "1m to 2m"),
    (300.0, "2m to 5m"),
    (900.0, "5m to 15m"),
    (f64::INFINITY, "15m or more"),
];

pub(super) fn cards(entries: &[Entry<'_>]) -> Html {
    let card = |entry @ Entry { run, colour, .. }: &Entry<'_>| {
        let (ledger, waits) = (&run.ledger, Waits::of(run));
        let facts = [
            ("Final cost an hour", dollars(ledger.gauge.cost.dollars(), 2)),
            ("CPU requested", utilization(run, 0)),
            ("Nodes launched", figure(ledger.leases.len() as f64)),
            ("Wait, median · 99%", format!("{} · {}", span(waits.p50), span(waits.p99))),
            ("Evictions", figure(ledger.evictions as f64)),
            ("Pending at the end", figure(ledger.gauge.pending as f64)),
        ];
        let change = relative_cost(run, entries[0].run)
            .map(|change| html!("<small>{} against {}</small>", change, entries[0].title));
        html!(
            r#"<article class="card run {}"><h3>{}</h3><p class="total">{}{}</p><dl>{}</dl></article>"#,
            colour,
            entry.label(),
            dollars(cost_of(run, &ledger.leases), 2),
            join(change),
            join(facts.map(|(name, value)| html!("<div><dt>{}</dt><dd>{}</dd></div>", name, value))),
        )
    };
    html!("<div class=\"grid\">{}</div>\n", join(entries.iter().map(card)))
}

pub(super) fn instance_mix(entries: &[Entry<'_>]) -> Html {
    let mixes: Vec<_> = entries.iter().map(|entry| mix(entry.run)).collect();
    let rows_of = |shares: &Vec<Share<'_>>| {
        let (shown, rest) = shares.split_at(shares.len().min(TYPES_SHOWN));
        let shown = shown.iter().map(|own| {
            (own.instance_type.to_owned(), format!("{} · {}", own.capacity_type, own.pool), own.launched, own.cost)
        });
        let (launched, cost) = (rest.iter().map(|own| own.launched).sum(), rest.iter().map(|own| own.cost).sum());
        let rest = (!rest.is_empty()).then(|| (counted(rest.len(), "other"), String::new(), launched, cost));
        shown.chain(rest).collect::<Vec<_>>()
    };
    let tables: Vec<_> = mixes.iter().map(rows_of).collect();
    let most = tables.iter().flatten().fold(0.0, |most, (.., cost)| cost.max(most));
    let cards = entries.iter().zip(&tables).map(|(entry, rows)| {
        let rows = rows.iter().map(|(name, detail, launched, cost)| {
            let label = html!("{} <small>{}</small>", name, detail);
            bar_row(label, cost / most, &dollars(*cost, 2), &counted(*launched, "node"))
        });
        bar_card(entry, &counted(entry.run.ledger.leases.len(), "node"), join(rows))
    });
    section("Instance mix", html!("By cost"), html!(r#"<div class="grid">{}</div>"#, join(cards)))
}

pub(super) fn waiting(entries: &[Entry<'_>]) -> Html {
    let card = |entry @ Entry { run, .. }: &Entry<'_>| {
        let mut counts = [0; WAIT_BINS.len()];
        for wait in &run.ledger.waits {
            counts[WAIT_BINS.partition_point(|(bound, _)| *bound <= seconds(*wait))] += 1;
        }
        let pending = run.ledger.gauge.pending as usize + run.ledger.starved.len();
        let total = (run.ledger.waits.len() + pending).max(1) as f64;
        let bins = WAIT_BINS.iter().map(|(_, name)| *name).zip(counts).chain([("not started", pending)]);
        let rows = bins.map(|(name, count)| {
            let share = count as f64 / total;
            bar_row(html!("{}", name), share, &format!("{:.0}%", 100.0 * share), &counted(count, "pod"))
        });
        bar_card(entry, &format!("longest {}", span(Waits::of(run).max)), join(rows))
    };
    let body = html!(r#"<div class="grid">{}</div>"#, join(entries.iter().map(card)));
    section("Waiting times", html!("From a pod's creation until it runs"), body)
}

fn bar_card(entry: &Entry<'_>, caption: &str, rows: Html) -> Html {
    html!(
        r#"<figure class="card {}"><figcaption><h3>{}</h3><span>{}</span></figcaption><table class="bars">{}</table></figure>"#,
        entry.colour,
        entry.label(),
        caption,
        rows,
    )
}

fn bar_row(label: Html, share: f64, value: &str, detail: &str) -> Html {
    let width = if share > 0.0 { (100.0 * share).ceil() } else { 0.0 };
    html!(
        r#"<tr><th>{}</th><td class="bar"><i style="width:{}%"></i></td><td>{}</td><td><small>{}</small></td></tr>"#,
        label,
        width,
        value,
        detail,
    )
}
