//! A running Tenon as a page. It reads without JavaScript, which keeps it up to date.
//!
//! Its Content-Security-Policy allows no inline style or script. The script matches elements by `id`, so whatever may
//! come, go or move among its siblings has one.

mod cards;
mod tables;

use tenon_control::overview::{LONGEST_FILTER, NodeOrder, Overview, STATUS_PATH, Selection, Status, Usage};

use super::markup::{Html, html, join};
use crate::live::{caution, clock, footnotes, headline};

/// The content type and text of a file that the page links to.
pub fn live_asset(path: &str) -> Option<(&'static str, &'static str)> {
    Some(match path {
        "/live.css" => ("text/css; charset=utf-8", concat!(include_str!("../page.css"), include_str!("live.css"))),
        "/live.js" => ("text/javascript; charset=utf-8", include_str!("live.js")),
        "/icon.svg" => ("image/svg+xml", include_str!("icon.svg")),
        _ => return None,
    })
}

pub fn live_html(status: &Status, selection: &Selection) -> String {
    let cluster = status.overview.as_ref().map(|overview| cluster(status, overview, selection));
    let notes = footnotes(status).into_iter().map(|note| html!("<li>{}</li>", note));
    let page = html!(
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{0} · Tenon</title>
<link rel="icon" href="icon.svg">
<link rel="stylesheet" href="live.css">
<script src="live.js" defer></script>
</head>
<body>
<p id="contact" role="alert" hidden></p>
<main>
<header id="top"><div class="heading"><p class="brand">Tenon <span>{1}</span></p>
<div><span id="role" class="tag {2}">{2}</span><time id="updated" datetime="{3}">{4}</time></div></div>
<h1>{0}</h1>{5}</header>
{6}
<footer id="notes"><ul class="notes">{7}</ul><p>Tenon {8} · This page is read-only · <a href=".{9}">JSON</a></p></footer>
</main>
</body>
</html>
"#,
        headline(status),
        status.cluster,
        status.role.as_str(),
        status.at,
        clock(status.at),
        join(caution(status).map(|text| html!(r#"<p class="caution">{}</p>"#, text))),
        join(cluster),
        join(notes),
        status.version,
        STATUS_PATH,
    );
    page.0
}

fn cluster(status: &Status, overview: &Overview, selection: &Selection) -> Html {
    let is_filtered = !selection.filter.trim().is_empty();
    let has_pending = overview.totals.pending_pods > 0;
    let parts = [
        status.savings.as_ref().map(|savings| cards::savings(savings, status.at)),
        Some(cards::totals(overview)),
        (overview.pools.total() > 1).then(|| tables::pools(overview)),
        Some(filters(selection)),
        has_pending.then(|| tables::pending(status, overview)),
        Some(tables::nodes(status, overview, is_filtered)),
        Some(tables::decisions(status, overview, is_filtered)),
    ];
    join(parts.into_iter().flatten())
}

fn filters(selection: &Selection) -> Html {
    let option = |order: NodeOrder| {
        let title = match order {
            NodeOrder::Price => "Dearest nodes first",
            NodeOrder::Emptiest => "Emptiest nodes first",
            NodeOrder::Newest => "Newest nodes first",
            NodeOrder::Name => "Nodes by name",
        };
        let selected = if order == selection.order { " selected" } else { "" };
        html!(r#"<option value="{}"{}>{}</option>"#, order.as_str(), selected, title)
    };
    html!(
        r#"<form id="selection"><input type="search" name="filter" value="{}" maxlength="{}" autocomplete="off"
placeholder="Filter by name, pool, type, zone or state" aria-label="Filter">
<select name="sort" aria-label="Order">{}</select></form>"#,
        selection.filter,
        LONGEST_FILTER,
        join(NodeOrder::ALL.map(option)),
    )
}

fn meter(name: &str, share: f64) -> Html {
    html!(r#"<meter value="{}" aria-label="{}"></meter>"#, format!("{:.3}", share.clamp(0.0, 1.0)), name)
}

fn usage_meter(name: &str, usage: Usage) -> Html {
    meter(name, usage.share().unwrap_or(0.0))
}
