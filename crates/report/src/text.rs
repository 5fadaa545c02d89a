//! The look that all tables and summaries share.

use comfy_table::{CellAlignment, Table, presets};

/// Columns without borders, as `kubectl` prints them. Those whose heading is in `numeric` are set to the right.
pub(crate) fn table(headings: &[&str], numeric: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(headings);
    table.add_rows(rows.into_iter().map(|row| row.into_iter().map(printable).collect::<Vec<_>>()));
    for (column, heading) in table.column_iter_mut().zip(headings) {
        column.set_padding((0, 2));
        if numeric.contains(heading) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt() + "\n"
}

/// Keeps a name from a manifest from steering the terminal.
pub fn printable(text: String) -> String {
    if text.contains(char::is_control) { text.replace(char::is_control, "\u{fffd}") } else { text }
}

/// Such as `1 node` or `5,000 nodes`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", with_commas(&count.to_string()), if count == 1 { "" } else { "s" })
}

/// Such as `$1,234.50`.
pub(crate) fn dollars(amount: f64, decimals: usize) -> String {
    format!("${}", with_commas(&format!("{amount:.decimals$}")))
}

pub(crate) fn gibibytes(bytes: i64) -> String {
    format!("{:.1}", bytes as f64 / f64::from(1 << 30))
}

pub(crate) fn with_commas(number: &str) -> String {
    let mut text = number.to_owned();
    let whole_digits = number.find('.').unwrap_or(number.len());
    (3..whole_digits).step_by(3).for_each(|from_right| text.insert(whole_digits - from_right, ','));
    text
}

/// Each ends in a line break, and none can steer the terminal.
pub(crate) fn lines(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| printable(line) + "\n").collect()
}

/// Such as `a, b, c and 4 others`.
pub(crate) fn some_of(names: &[String]) -> String {
    const SHOWN: usize = 3;
    match names.split_at_checked(SHOWN) {
        Some((shown, rest @ [_, ..])) => format!("{} and {}", shown.join(", "), counted(rest.len(), "other")),
        _ => names.join(", "),
    }
}
