//! The lists of the live page.

use tenon_control::overview::{Fullness, Listed, Machines, Overview, Role, Status};
use tenon_model::Name;

use super::usage_meter;
use crate::html::markup::{Html, html, join};
use crate::html::section;
use crate::live::{
    UNKNOWN, age, cost_change, exchange, extent, money, monthly, motive, number, percent, price, requests, resources,
    verb, wait_title, workload,
};

const NO_MATCH: &str = "Nothing matches the filter.";

struct Table<'a> {
    id: &'static str,
    title: &'static str,
    noun: &'static str,
    headings: Vec<&'static str>,
    /// What stands in for a table without rows.
    nothing: &'a str,
}

impl Table<'_> {
    /// `row` gives an entry's key, which must outlast a refresh, and its cells.
    fn of<T>(self, list: &Listed<T>, row: impl Fn(&T) -> (String, Html)) -> Html {
        let rows =
            list.items.iter().map(row).map(|(key, cells)| html!(r#"<tr id="{}:{}">{}</tr>"#, self.id, key, cells));
        let body = match list.items.is_empty() {
            true => html!(r#"<p class="empty">{}</p>"#, self.nothing),
            false => html!(
                r#"<div class="scroll" tabindex="0"><table class="list"><thead><tr>{}</tr></thead><tbody>{}</tbody></table></div>"#,
                join(self.headings.iter().map(|heading| html!("<th>{}</th>", heading))),
                join(rows),
            ),
        };
        let extent = html!("{}", extent(list.items.len(), list.total(), self.noun));
        html!(
            r#"<div id="{}">{}</div>"#,
            self.id,
            section(self.title, extent, html!(r#"<div class="card">{}</div>"#, body))
        )
    }
}

fn has_gpus(overview: &Overview) -> bool {
    overview.totals.fullness.gpus.allocatable > 0
}

fn resource_names(overview: &Overview) -> Vec<&'static str> {
    let names = resources(&Fullness::default()).map(|(name, ..)| name);
    names.into_iter().filter(|name| *name != "GPUs" || has_gpus(overview)).collect()
}

fn gauges(overview: &Overview, fullness: &Fullness) -> Html {
    let shown =
        resources(fullness).into_iter().enumerate().filter(|(_, (name, ..))| *name != "GPUs" || has_gpus(overview));
    join(shown.map(|(colour, (name, usage, words))| match usage.share() {
        None => html!(r#"<td class="gauge none">{}</td>"#, UNKNOWN),
        share => html!(
            r#"<td class="gauge r{}" data-label="{}" title="{}">{}{}</td>"#,
            colour,
            name,
            words,
            if name == "Pods" { number(usage.requested.max(0) as usize) } else { percent(share) },
            usage_meter(name, usage),
        ),
    }))
}

pub fn pools(overview: &Overview) -> Html {
    let headings = [vec!["NodePool", "Nodes", "An hour", "A month"], resource_names(overview)].concat();
    let table = Table { id: "pools", title: "Cost by NodePool", noun: "pool", headings, nothing: "" };
    table.of(&overview.pools, |pool| {
        let cost = |show: fn(f64) -> String| match pool.unpriced_nodes {
            0 => show(pool.cost_per_hour),
            all if all == pool.nodes => UNKNOWN.into(),
            _ => show(pool.cost_per_hour) + " + ?",
        };
        let cells = html!(
            r#"<td class="name">{}</td><td data-label="Nodes">{}</td><td data-label="An hour">{}</td><td data-label="A month">{}</td>{}"#,
            pool.name.as_deref().unwrap_or("No NodePool"),
            number(pool.nodes),
            cost(money),
            cost(monthly),
            gauges(overview, &pool.fullness),
        );
        (pool.name.as_deref().unwrap_or_default().into(), cells)
    })
}

pub fn pending(status: &Status, overview: &Overview) -> Html {
    let headings = vec!["Workload", "Pods", "Each needs", "Waiting", "Reason", "Detail"];
    let table = Table { id: "pending", title: "Pending pods", noun: "group", headings, nothing: NO_MATCH };
    table.of(&overview.pending, |group| {
        let cells = html!(
            r#"<td class="name">{}<small>{}</small></td><td data-label="Pods">{}</td><td data-label="Each needs">{}</td>
<td data-label="Waiting">{}</td><td class="state"><span class="tag {}">{}</span></td><td class="words">{}</td>"#,
            workload(group),
            group.namespace,
            number(group.pods),
            requests(group),
            age(group.since, status.at),
            if group.reason.is_stuck() { "warning" } else { "pending" },
            wait_title(group.reason),
            // There is a cause for each pool, that of the closest first.
            join(group.message.split(" | ").map(|cause| html!("<p>{}</p>", cause))),
        );
        (format!("{}/{}", group.namespace, group.pod), cells)
    })
}

pub fn nodes(status: &Status, overview: &Overview, is_filtered: bool) -> Html {
    let headings = [vec!["Node", "Type", "An hour"], resource_names(overview), vec!["State", "Why it stays"]].concat();
    let nothing = if is_filtered { NO_MATCH } else { "The cluster has no nodes." };
    Table { id: "nodes", title: "Nodes", noun: "node", headings, nothing }.of(&overview.nodes, |node| {
        let listed = |parts: &[Option<&str>]| parts.iter().flatten().copied().collect::<Vec<_>>().join(" · ");
        let age = node.created.map(|created| age(Some(created), status.at));
        let cells = html!(
            r#"<td class="name">{}<small>{}</small></td><td class="type">{}<small>{}</small></td><td class="price" data-label="An hour">{}</td>{}
<td class="state"><span class="tag {}">{}</span></td><td class="words soft">{}</td>"#,
            node.name,
            listed(&[node.node_pool.as_deref(), age.as_deref()]),
            node.instance_type.as_deref().unwrap_or(UNKNOWN),
            listed(&[node.capacity_type.as_deref(), node.zone.as_deref()]),
            price(node.price_per_hour),
            gauges(overview, &node.fullness),
            node.state.as_str(),
            node.state.as_str().replace('_', " "),
            node.note.as_deref().unwrap_or_default(),
        );
        (node.name.to_string(), cells)
    })
}

pub fn decisions(status: &Status, overview: &Overview, is_filtered: bool) -> Html {
    let title = if status.role == Role::Shadow { "What Tenon would have done" } else { "Recent decisions" };
    let nothing = if is_filtered { NO_MATCH } else { "Nothing since this replica took over." };
    let headings = vec!["When", "Action", "Nodes", "Cost an hour", "Why"];
    Table { id: "decisions", title, noun: "decision", headings, nothing }.of(&overview.decisions, |decision| {
        let sides = [&decision.removed, &decision.added].into_iter().filter(|side| !side.names.is_empty());
        let cells = html!(
            r#"<td class="soft"><time datetime="{0}" title="{0}">{1} ago</time></td><td><span class="tag {2}">{3}</span></td>
<td class="name">{4}<small>{5}</small></td><td class="{6}" data-label="Cost an hour">{7}</td><td class="words">{8}</td>"#,
            format!("{:.0}", decision.at),
            age(Some(decision.at), status.at),
            decision.action.as_str(),
            verb(decision.action, status.role),
            exchange(decision),
            sides.map(names).collect::<Vec<_>>().join(" → "),
            if decision.cost_change_per_hour < 0.0 { "cheaper" } else { "" },
            cost_change(decision.cost_change_per_hour),
            motive(decision),
        );
        (decision.id.to_string(), cells)
    })
}

fn names(machines: &Machines) -> String {
    const SHOWN: usize = 3;
    let shown: Vec<Name> = machines.names.iter().take(SHOWN).cloned().collect();
    match machines.count.saturating_sub(shown.len()) {
        0 => shown.join(", "),
        more => format!("{} and {} more", shown.join(", "), number(more)),
    }
}
