//! A running Tenon as lines of text, cut to a terminal if there is one.

use tenon_control::overview::{Action, Bills, Listed, NodeState, Overview, Savings, Status, Usage};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::{
    UNKNOWN, age, caution, clock, cost_change, exchange, extent, footnotes, headline, money, motive, number, percent,
    price, requests, resources, verb, wait_title, workload,
};
use crate::text::{counted, printable, table};

const BAR_CELLS: usize = 6;
/// What the last column, which explains the row, should have of a line before other columns give way.
const ROOM_FOR_WORDS: usize = 28;
/// No single name may crowd out the other columns.
const WIDEST_CELL: usize = 44;
/// A blank line, a title and the headings.
const TABLE_HEAD: usize = 3;

/// Free of control characters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    pub tone: Tone,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Strong,
    Faint,
    Good,
    Warning,
    Bad,
}

#[derive(Clone, Copy, Debug)]
pub struct Screen {
    pub columns: usize,
    pub rows: usize,
}

impl Line {
    pub fn new(tone: Tone, text: impl Into<String>) -> Self {
        Self { tone, text: printable(text.into()) }
    }

    pub fn cut_to(self, columns: usize) -> Self {
        Self { text: cut(self.text, columns), ..self }
    }
}

fn cut(text: String, columns: usize) -> String {
    if text.width() <= columns {
        return text;
    }
    let mut used = 0;
    let fits = |letter: &char| {
        used += letter.width().unwrap_or(1);
        used < columns
    };
    text.chars().take_while(fits).chain((columns > 0).then_some('…')).collect()
}

/// With no `screen`, nothing is cut.
pub fn top_lines(status: &Status, screen: Option<Screen>) -> Vec<Line> {
    let about =
        format!("Tenon {} · {} · {} · {}", status.version, status.role.as_str(), status.cluster, clock(status.at));
    let mut lines = vec![Line::new(Tone::Faint, about), Line::new(Tone::Strong, headline(status))];
    // A sentence to a line, so that a narrow terminal cuts no command short.
    lines.extend(
        caution(status)
            .iter()
            .flat_map(|text| text.split_inclusive(". "))
            .map(|own| Line::new(Tone::Warning, own.trim_end())),
    );
    lines.extend(status.savings.iter().flat_map(savings));
    if let Some(overview) = &status.overview {
        lines.push(Line::new(Tone::Plain, fullness(overview)));
        lines.extend(footnotes(status).into_iter().map(|note| Line::new(Tone::Faint, note)));
        let mut tables = [pending(status, overview), nodes(status, overview, screen), decisions(status, overview)];
        if let Some(screen) = screen {
            share_rows(&mut tables, screen.rows.saturating_sub(lines.len()));
        }
        lines.extend(tables.into_iter().flat_map(|table| table.lines(screen.map(|screen| screen.columns))));
    }
    let Some(screen) = screen else { return lines };
    lines.into_iter().take(screen.rows).map(|line| line.cut_to(screen.columns)).collect()
}

fn savings(Savings { forecast, purchases }: &Savings) -> Vec<Line> {
    let compare = |what: String, bills: &Bills| {
        let [actual, tenon] = [bills.actual, bills.tenon]
            .map(|bill| format!("{} at {}/h", counted(bill.nodes, "node"), money(bill.cost_per_hour)));
        Line::new(Tone::Plain, format!("{what}: {actual}; with Tenon, {tenon}"))
    };
    let bought = || compare(format!("Bought for {}", counted(purchases.pods, "pod")), &purchases.bills);
    let today = forecast.iter().map(|forecast| compare("Today".into(), &forecast.bills));
    today.chain((purchases.pods > 0).then(bought)).collect()
}

fn fullness(overview: &Overview) -> String {
    let offered = resources(&overview.totals.fullness).into_iter().filter(|(_, usage, _)| usage.allocatable > 0);
    let parts: Vec<String> = offered.map(|(name, usage, _)| format!("{name} {}", gauge(usage))).collect();
    parts.join("   ")
}

fn gauge(usage: Usage) -> String {
    let Some(share) = usage.share() else { return UNKNOWN.into() };
    let full = (share.clamp(0.0, 1.0) * BAR_CELLS as f64).round() as usize;
    format!("{}{} {:>4}", "█".repeat(full), "░".repeat(BAR_CELLS - full), percent(Some(share)))
}

struct Table {
    /// What a row is.
    noun: &'static str,
    /// Of the whole list, of which `rows` are the first.
    total: usize,
    headings: Vec<&'static str>,
    /// The columns that a narrow terminal does without, in the order in which they go.
    spare: &'static [&'static str],
    rows: Vec<(Tone, Vec<String>)>,
}

const NUMERIC: [&str; 8] = ["PODS", "PRICE/H", "COST/H", "CPU", "MEMORY", "GPUS", "AGE", "WAITING"];

impl Table {
    fn of<T>(
        noun: &'static str,
        list: &Listed<T>,
        headings: &[&'static str],
        spare: &'static [&'static str],
        row: impl Fn(&T) -> (Tone, Vec<String>),
    ) -> Self {
        let rows = list.items.iter().map(row).collect();
        Self { noun, total: list.total(), headings: headings.to_vec(), spare, rows }
    }

    fn drop_column(&mut self, heading: &str) {
        let Some(place) = self.headings.iter().position(|own| *own == heading) else { return };
        self.headings.remove(place);
        self.rows.iter_mut().for_each(|(_, cells)| drop(cells.remove(place)));
    }

    /// Of all columns but the last.
    fn width(&self) -> usize {
        let cells = |place: usize| self.rows.iter().map(move |(_, cells)| cells[place].width());
        let headings = self.headings.iter().enumerate().rev().skip(1);
        headings.map(|(place, heading)| cells(place).fold(heading.len(), usize::max) + 2).sum()
    }

    fn narrow_to(&mut self, columns: usize) {
        for cell in self.rows.iter_mut().flat_map(|(_, cells)| cells.iter_mut().rev().skip(1)) {
            *cell = cut(printable(std::mem::take(cell)), WIDEST_CELL.min(columns / 3));
        }
        let words = self.rows.iter().filter_map(|(_, cells)| cells.last()).map(|cell| cell.width());
        let room = words.max().unwrap_or(0).min(ROOM_FOR_WORDS);
        for heading in self.spare {
            if self.width() + room > columns {
                self.drop_column(heading);
            }
        }
    }

    fn lines(mut self, columns: Option<usize>) -> Vec<Line> {
        if self.rows.is_empty() {
            return Vec::new();
        }
        columns.into_iter().for_each(|columns| self.narrow_to(columns));
        let title = extent(self.rows.len(), self.total, self.noun);
        let (tones, rows): (Vec<Tone>, Vec<_>) = self.rows.into_iter().unzip();
        let text = table(&self.headings, &NUMERIC, rows);
        let body = [Tone::Faint].into_iter().chain(tones).zip(text.lines()).map(|(tone, text)| Line::new(tone, text));
        [Line::new(Tone::Plain, ""), Line::new(Tone::Strong, title)].into_iter().chain(body).collect()
    }
}

/// Deals the rows out in turn, two to the nodes for each to the others.
fn share_rows(tables: &mut [Table; 3], mut left: usize) {
    let mut shares = [0; 3];
    for place in [1, 0, 2, 1].into_iter().cycle().take(4 * left) {
        let cost = if shares[place] == 0 { TABLE_HEAD + 1 } else { 1 };
        if shares[place] < tables[place].rows.len() && cost <= left {
            shares[place] += 1;
            left -= cost;
        }
    }
    tables.iter_mut().zip(shares).for_each(|(table, share)| table.rows.truncate(share));
}

fn pending(status: &Status, overview: &Overview) -> Table {
    let headings = ["NAMESPACE", "WORKLOAD", "PODS", "EACH NEEDS", "WAITING", "REASON", "DETAIL"];
    let spare = &["EACH NEEDS", "WAITING", "NAMESPACE"];
    Table::of("pending workload", &overview.pending, &headings, spare, |group| {
        let cells = vec![
            group.namespace.to_string(),
            workload(group),
            number(group.pods),
            requests(group),
            age(group.since, status.at),
            wait_title(group.reason).into(),
            group.message.clone(),
        ];
        (if group.reason.is_stuck() { Tone::Bad } else { Tone::Warning }, cells)
    })
}

fn nodes(status: &Status, overview: &Overview, screen: Option<Screen>) -> Table {
    const ROOM_FOR_BARS: usize = 150;
    const ROOM_FOR_NOTES: usize = 110;
    let has_bars = screen.is_some_and(|screen| screen.columns >= ROOM_FOR_BARS);
    let share = |usage: Usage| if has_bars { gauge(usage) } else { percent(usage.share()) };
    let headings = [
        "NAME", "POOL", "TYPE", "ZONE", "CAPACITY", "PRICE/H", "CPU", "MEMORY", "GPUS", "PODS", "AGE", "STATE", "NOTE",
    ];
    let spare = &["ZONE", "AGE", "POOL", "PODS", "CAPACITY"];
    let mut table = Table::of("node", &overview.nodes, &headings, spare, |node| {
        let labels = [&node.node_pool, &node.instance_type, &node.zone, &node.capacity_type];
        let mut cells = vec![node.name.to_string()];
        cells.extend(labels.map(|label| label.as_deref().unwrap_or(UNKNOWN).to_owned()));
        cells.extend([
            price(node.price_per_hour),
            share(node.fullness.cpu),
            share(node.fullness.memory),
            percent(node.fullness.gpus.share()),
            node.fullness.pods.requested.to_string(),
            age(node.created, status.at),
            node.state.as_str().replace('_', " "),
            node.note.clone().unwrap_or_default(),
        ]);
        let tone = match node.state {
            NodeState::Ready => Tone::Plain,
            NodeState::Launching | NodeState::Starting => Tone::Good,
            NodeState::Cordoned | NodeState::Leaving | NodeState::Draining => Tone::Warning,
            NodeState::NotReady => Tone::Bad,
        };
        (tone, cells)
    });
    if overview.totals.fullness.gpus.allocatable == 0 {
        table.drop_column("GPUS");
    }
    if screen.is_some_and(|screen| screen.columns < ROOM_FOR_NOTES) {
        table.drop_column("NOTE");
    }
    table
}

fn decisions(status: &Status, overview: &Overview) -> Table {
    let headings = ["AGE", "ACTION", "NODES", "COST/H", "REASON"];
    Table::of("recent decision", &overview.decisions, &headings, &[], |decision| {
        let cells = vec![
            age(Some(decision.at), status.at),
            verb(decision.action, status.role),
            exchange(decision),
            cost_change(decision.cost_change_per_hour),
            motive(decision),
        ];
        (if decision.action == Action::Keep { Tone::Warning } else { Tone::Plain }, cells)
    })
}
