//! The sections that plot the runs against time.

use tenon_sim::{Run, Sample};

use super::chart::{Chart, Line, TimeAxis};
use super::markup::{Html, html, join};
use super::{Entry, section};
use crate::simulation_text::first_of;
use crate::summary::{seconds, span};

const MOST_EVENTS: usize = 40;
const ACTIONS_NAMED: usize = 3;

/// Each one's name, unit and the size of that unit, in the order of [`Sample::requested`].
const RESOURCES: [(&str, &str, f64); 3] = [("CPU", "cores", 1000.0), ("Memory", "GiB", GIB), ("GPUs", "cards", 1.0)];
const GIB: f64 = (1 << 30) as f64;

pub(super) fn sections(entries: &[Entry<'_>]) -> Html {
    let Some(Entry { run, .. }) = entries.first() else { return Html::default() };
    let eventful = || run.stages.iter().filter(|stage| !stage.actions.is_empty());
    let events = eventful().take(MOST_EVENTS).map(|stage| (seconds(stage.at), first_of(&stage.actions, ACTIONS_NAMED)));
    let axis = TimeAxis::of(run, events.collect());
    join([overview(entries, &axis, eventful().count()), capacity(entries, &axis)])
}

fn overview(entries: &[Entry<'_>], axis: &TimeAxis, events: usize) -> Html {
    let chart = |title: &str, caption: &str, currency: &str, value: fn(&Sample) -> f64| {
        let lines = entries.iter().map(|own| Line::of(own.run, own.title.clone(), own.colour.clone(), value)).collect();
        // Counts need whole steps on their scale.
        let at_least = if currency.is_empty() { 4.0 } else { 0.01 };
        Chart { title: title.into(), caption: caption.into(), currency, at_least, lines }.draw(axis)
    };
    let listed = axis.events.iter().zip(1..).map(|((time, what), number)| {
        html!(r#"<li><b class="badge">{}</b><time>{}</time>{}</li>"#, number, span(*time), what)
    });
    let unlisted = (events > MOST_EVENTS).then(|| html!("<li>and {} more, unmarked</li>", events - MOST_EVENTS));
    let body = html!(
        r#"<div class="lead">{}</div><ol class="events">{}</ol><div class="grid pairs">{}</div>"#,
        chart("Cost", "dollars an hour", "$", |own| own.cost),
        join(listed.chain(unlisted)),
        join([
            chart("Nodes", "booting ones included", "", |own| own.machines),
            chart("Pending pods", "at their peak", "", |own| own.most_pending as f64),
            chart("Running pods", "DaemonSets left out", "", |own| own.running),
            chart("Evictions", "since the start", "", |own| own.evictions as f64),
        ]),
    );
    section("Over time", join(entries.iter().map(Entry::label)), body)
}

/// A row for each resource that any run bought, with one scale across the runs.
fn capacity(entries: &[Entry<'_>], axis: &TimeAxis) -> Html {
    let rows = RESOURCES.iter().enumerate().filter_map(|(index, (name, unit, size))| {
        let samples = entries.iter().flat_map(|own| own.run.ledger.series.samples());
        let most = samples.fold(0.0, |most, sample| sample.allocatable[index].max(most)) / size;
        let chart = |Entry { run, title, colour }: &Entry<'_>| {
            let lines = vec![
                Line::of(run, "Requested".into(), format!("{colour} solid"), |own| own.requested[index] / size),
                Line::of(run, "Bought".into(), format!("{colour} pale"), |own| own.allocatable[index] / size),
            ];
            let caption = format!("{unit}, {} requested", utilization(run, index));
            Chart { title: format!("{name} · {title}"), caption, currency: "", at_least: most, lines }.draw(axis)
        };
        (most > 0.0).then(|| join(entries.iter().map(chart)))
    });
    let legend = html!(r#"<span class="key solid">Requested</span><span class="key pale">Bought</span>"#);
    let layout = if entries.len() == 3 { "triples" } else { "pairs" };
    section("Requested against bought", legend, html!(r#"<div class="grid {}">{}</div>"#, layout, join(rows)))
}

/// The share of a resource that pods requested, over the whole run.
pub(super) fn utilization(run: &Run, resource: usize) -> String {
    let whole = Sample::spanning(run.ledger.series.samples());
    match whole.allocatable[resource] {
        0.0 => "none".into(),
        room => format!("{:.0}%", 100.0 * whole.requested[resource] / room),
    }
}
