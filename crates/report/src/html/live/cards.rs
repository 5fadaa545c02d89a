//! The figures at the top of the live page.

use tenon_control::overview::{BillView, Bills, Overview, Savings};
use tenon_model::Timestamp;

use super::{meter, usage_meter};
use crate::html::markup::{Html, html, join};
use crate::live::{UNKNOWN, age, money, monthly, number, percent, resources, saved_share, stuck_pods, wait_title};
use crate::text::counted;

pub fn totals(overview: &Overview) -> Html {
    html!(
        r#"<div id="totals" class="grid triples">{}{}{}</div>"#,
        cost(overview),
        requested(overview),
        waiting(overview)
    )
}

fn cost(Overview { totals, pools, .. }: &Overview) -> Html {
    let facts = [
        ("A month at this rate", monthly(totals.cost_per_hour)),
        ("Nodes", number(totals.nodes)),
        ("Pods on them", number(totals.fullness.pods.requested.max(0) as usize)),
        ("NodePools in use", number(pools.total() - pools.items.iter().filter(|pool| pool.name.is_none()).count())),
    ];
    html!(
        r#"<article id="cost" class="card"><h3>Cost</h3><p class="total">{}<small>an hour</small></p>{}</article>"#,
        money(totals.cost_per_hour),
        fact_list(facts),
    )
}

fn fact_list(facts: impl IntoIterator<Item = (&'static str, String)>) -> Html {
    html!(
        "<dl>{}</dl>",
        join(facts.into_iter().map(|(name, value)| html!("<div><dt>{}</dt><dd>{}</dd></div>", name, value)))
    )
}

fn requested(overview: &Overview) -> Html {
    let all = resources(&overview.totals.fullness).into_iter().enumerate();
    let rows = all.filter(|(_, (name, usage, _))| *name != "GPUs" || usage.allocatable > 0).map(
        |(colour, (name, usage, words))| {
            html!(
                r#"<tr class="r{}"><th>{}<small>{}</small></th><td class="wide">{}</td><td>{}</td></tr>"#,
                colour,
                name,
                words,
                usage_meter(name, usage),
                percent(usage.share()),
            )
        },
    );
    html!(
        r#"<article id="requested" class="card"><h3>Requested</h3><table class="bars">{}</table></article>"#,
        join(rows)
    )
}

fn waiting(overview: &Overview) -> Html {
    let (all, stuck) = (overview.totals.pending_pods, stuck_pods(overview));
    let verdict = match (all, stuck) {
        (0, _) => "none needs a node".into(),
        (_, 0) => "none is stuck".into(),
        _ if stuck == all => "all stuck".into(),
        _ => format!("{} stuck", number(stuck)),
    };
    let rows = overview.waiting.iter().map(|own| {
        html!(
            r#"<tr class="{}"><th>{}</th><td class="wide">{}</td><td>{}</td></tr>"#,
            if own.reason.is_stuck() { "stuck" } else { "passing" },
            wait_title(own.reason),
            meter(wait_title(own.reason), own.pods as f64 / all.max(1) as f64),
            number(own.pods),
        )
    });
    html!(
        r#"<article id="waiting" class="card"><h3>Pending pods</h3><p class="total">{}<small>{}</small></p><table class="bars">{}</table></article>"#,
        number(all),
        verdict,
        join(rows),
    )
}

pub fn savings(Savings { forecast, purchases }: &Savings, now: Timestamp) -> Html {
    let today = match forecast {
        None => html!(r#"<p class="empty">The first review has not finished yet.</p>"#),
        Some(forecast) => {
            let facts = [
                ("Nodes it would remove", number(forecast.removed_nodes)),
                ("Pods it would move", number(forecast.moved_pods)),
                ("Reviewed", format!("{} ago", age(Some(forecast.as_of), now))),
            ];
            html!("{}{}", comparison("Today", &forecast.bills), fact_list(facts))
        }
    };
    let bought = match purchases.pods {
        0 => html!(r#"<p class="empty">No purchase for pending pods has been compared yet.</p>"#),
        pods => html!("{}{}", comparison("Bought", &purchases.bills), fact_list([("Pods compared", number(pods))])),
    };
    html!(
        r#"<div id="savings" class="grid pairs">
<article id="forecast" class="card"><h3>If Tenon ran this cluster <small>estimate</small></h3>{}</article>
<article id="purchases" class="card"><h3>If Tenon had bought the new nodes <small>estimate</small></h3>{}</article></div>"#,
        today,
        bought,
    )
}

fn comparison(actual: &str, bills: &Bills) -> Html {
    let most = bills.actual.cost_per_hour.max(bills.tenon.cost_per_hour).max(f64::MIN_POSITIVE);
    let row = |colour, name: &str, bill: BillView| {
        html!(
            r#"<tr class="{}"><th>{}<small>{}</small></th><td class="wide">{}</td><td>{}/h</td></tr>"#,
            colour,
            name,
            counted(bill.nodes, "node"),
            meter(name, bill.cost_per_hour / most),
            money(bill.cost_per_hour),
        )
    };
    let (class, word) = if bills.saving_per_hour < 0.0 { ("dearer", "more") } else { ("cheaper", "less") };
    html!(
        r#"<p class="total {}">{}<small>an hour {} · {}</small></p><table class="bars">{}{}</table>"#,
        class,
        money(bills.saving_per_hour.abs()),
        word,
        saved_share(bills).unwrap_or_else(|| UNKNOWN.into()),
        row("c1", actual, bills.actual),
        row("c0", "With Tenon", bills.tenon),
    )
}
