//! The log of decisions, with its filters.

use std::collections::BTreeSet;

use tenon_sim::Decision;

use super::markup::{Html, html, join};
use super::{Entry, section};
use crate::text::counted;

/// Of each run. More would make the page slow to open.
const MOST_DECISIONS: usize = 2000;

pub(super) fn decisions(entries: &[Entry<'_>]) -> Html {
    let shown =
        entries.iter().flat_map(|entry| entry.run.decisions.iter().take(MOST_DECISIONS).map(move |own| (entry, own)));
    let mut shown: Vec<_> = shown.collect();
    shown.sort_by_key(|(_, decision)| decision.at);
    let total: usize = entries.iter().map(|entry| entry.run.decisions.len()).sum();
    let extent = match total > shown.len() {
        true => html!(
            "{}; each run's first {} are here, and all are in the JSON",
            counted(total, "decision"),
            MOST_DECISIONS
        ),
        false => html!("{}", counted(total, "decision")),
    };
    let verbs: BTreeSet<_> = shown.iter().map(|(_, decision)| decision.verb).collect();
    let option = |text: &str| html!(r#"<option value="{0}">{0}</option>"#, text);
    let body = html!(
        r#"<div class="card"><form id="filters" hidden>
<input type="search" name="text" placeholder="Filter by node, type or reason" aria-label="Filter by text">
<select name="run" aria-label="Run"><option value="">All runs</option>{}</select>
<select name="action" aria-label="Action"><option value="">All actions</option>{}</select><output name="count"></output></form>
<div class="scroll" tabindex="0"><table id="log"><thead><tr><th>Time</th><th>Run</th><th>Action</th><th>Subject</th><th>Reason</th></tr></thead>
<tbody>{}</tbody></table></div></div>"#,
        join(entries.iter().map(|entry| option(&entry.title))),
        join(verbs.iter().map(|verb| option(verb.as_str()))),
        join(shown.iter().map(|(entry, decision)| row(entry, decision))),
    );
    section("Decisions", extent, body)
}

fn row(entry: &Entry<'_>, Decision { at, verb, subject, others, reason }: &Decision) -> Html {
    let (days, time) = (at.as_secs() / 86_400, at.as_secs() % 86_400);
    let days = if days > 0 { format!("{days}d ") } else { String::new() };
    html!(
        "<tr><td>{0}</td><td>{1}</td><td><span class=\"tag {2}\">{2}</span></td><td>{3}{4}</td><td>{5}</td></tr>\n",
        format!("{days}{}:{:02}:{:02}", time / 3600, time / 60 % 60, time % 60),
        entry.label(),
        verb.as_str(),
        subject,
        join((*others > 0).then(|| html!(" <small>and {} more</small>", others))),
        reason,
    )
}
