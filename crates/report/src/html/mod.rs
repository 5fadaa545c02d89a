//! A simulation as one page that needs no network. It reads without JavaScript, which adds filters and readouts.

mod chart;
pub(crate) mod live;
mod log;
mod markup;
mod over_time;
mod totals;

use tenon_model::Catalog;
use tenon_sim::Run;

use crate::summary::{MODEL_NOTE, group_rows, title, verdict};
use crate::text::counted;
use markup::{Html, html, join};

const COLOURS: usize = 6;

/// A run, as the page refers to it.
struct Entry<'a> {
    run: &'a Run,
    title: String,
    /// The class that gives its colour.
    colour: String,
}

/// The runs are of one Scenario, with Tenon's own first.
pub fn simulation_html(runs: &[Run], catalog: &Catalog) -> String {
    let entry = |(index, run)| Entry { run, title: title(run), colour: format!("c{}", index % COLOURS) };
    let entries: Vec<Entry<'_>> = runs.iter().enumerate().map(entry).collect();
    let sections = [
        header(runs),
        totals::cards(&entries),
        over_time::sections(&entries),
        totals::instance_mix(&entries),
        totals::waiting(&entries),
        log::decisions(&entries),
        assumptions(runs, catalog),
    ];
    let page = html!(
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<title>Tenon simulation report</title>
<style>{}</style>
</head>
<body>
<main>
{}</main>
<script>{}</script>
</body>
</html>
"#,
        Html(include_str!("page.css").into()),
        join(sections),
        Html(include_str!("page.js").into()),
    );
    page.0
}

impl Entry<'_> {
    fn label(&self) -> Html {
        html!(r#"<span class="key {}">{}</span>"#, self.colour, self.title)
    }
}

fn header(runs: &[Run]) -> Html {
    let mut sentences = verdict(runs).into_iter();
    let headline = sentences.next().unwrap_or_default();
    let cautions = join(sentences.map(|caution| html!(r#"<p class="caution">{}</p>"#, caution)));
    html!(
        r#"<header><p class="brand">Tenon <span>Simulation report</span></p><h1>{}</h1>{}</header>"#,
        headline,
        cautions
    )
}

fn section(heading: &str, aside: Html, body: Html) -> Html {
    html!("<section><div class=\"heading\"><h2>{}</h2><div>{}</div></div>\n{}</section>\n", heading, aside, body)
}

fn assumptions(runs: &[Run], catalog: &Catalog) -> Html {
    let groups = runs.iter().find_map(|run| run.node_groups.as_ref());
    let notes = [
        Some("Tenon's own controllers ran against a model of Kubernetes and of the cloud, in virtual time.".into()),
        (runs.len() > 1).then(|| "Every run had the same workload, prices, boot times and shortages.".into()),
        groups.map(|_| MODEL_NOTE.into()),
        Some("Costs are those of the machines alone, from launch to termination.".into()),
        catalog.estimate_note.as_ref().map(|note| format!("Note: {note}.")),
    ];
    let groups = groups.map(|groups| {
        let row = |cells: [String; 5]| html!("<tr>{}</tr>", join(cells.map(|cell| html!("<td>{}</td>", cell))));
        html!(
            "<details><summary>Cluster Autoscaler had {}</summary><div class=\"scroll\"><table>\
             <tr><th>Type</th><th>Capacity</th><th>Zones</th><th>Size</th><th>$/hour</th></tr>{}</table></div></details>",
            counted(groups.len(), "node group"),
            join(group_rows(groups).into_iter().map(row)),
        )
    });
    let notes = join(notes.into_iter().flatten().map(|note| html!("<li>{}</li>", note)));
    section(
        "Method",
        Html::default(),
        html!(r#"<div class="card"><ul class="notes">{}</ul>{}</div>"#, notes, join(groups)),
    )
}
