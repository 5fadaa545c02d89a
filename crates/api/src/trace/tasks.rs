//! A CSV of tasks, one to a row, as a script or a spreadsheet writes it.

use std::ops::Range;
use std::sync::Arc;

use csv::{ReaderBuilder, StringRecord, Trim};
use jiff::civil::DateTime;
use jiff::tz::Offset;
use rustc_hash::{FxHashMap, FxHashSet};
use tenon_model::{
    Action, LabelSelector, Manifest, Meta, Name, Pacing, PodShape, PodTemplate, Quantity, Resources, ScenarioEvent,
    SignedDuration, Timestamp, Toleration, Trace, Workload, WorkloadKind,
};

use super::{FORMATS, GPU, KWOK_TAINT, LONGEST, Warnings};
use crate::error::{InputError, Position, Result};
use crate::limits;

/// From September 2001 on, a number of seconds is taken for a Unix time.
const FIRST_UNIX_TIME: SignedDuration = SignedDuration::from_secs(1_000_000_000);
/// The years 2009 to 2064.
const DAY_NUMBERS: Range<i64> = 40_000..60_000;
const MOST_TITLE_ROWS: usize = 20;
const MOST_ROWS: usize = limits::PODS as usize + MOST_TITLE_ROWS;
const GRACE: SignedDuration = SignedDuration::from_secs(30);

/// The headings that a column may have, each with the unit of its numbers.
type Headings = &'static [(&'static str, &'static str)];

const NAME: Headings = &[("name", "")];
const CPU: Headings = &[("cpu_milli", "m"), ("cpu", ""), ("cpus", "")];
const MEMORY: Headings = &[("memory_mib", "Mi"), ("memory_gib", "Gi"), ("memory", "")];
const GPUS: Headings = &[("num_gpu", ""), ("gpu", ""), ("gpus", "")];
const START: Headings = &[("creation_time", ""), ("start", ""), ("start_time", "")];
const END: Headings = &[("deletion_time", ""), ("end", ""), ("end_time", "")];

#[derive(Clone, Copy)]
struct Column {
    index: usize,
    heading: &'static str,
    unit: &'static str,
}

struct Layout {
    name: Option<Column>,
    cpu: Column,
    memory: Column,
    gpus: Option<Column>,
    start: Column,
    end: Column,
    width: usize,
}

struct Row<'a> {
    record: &'a StringRecord,
    /// Spreadsheets that separate fields with semicolons write `1.234,5`.
    has_decimal_comma: bool,
}

struct Task {
    name: String,
    requests: Resources,
    /// From the start of the trace, or from the Unix epoch.
    start: SignedDuration,
    end: Option<SignedDuration>,
}

pub(super) fn read(text: &str, warnings: &mut Warnings) -> Result<Trace> {
    let delimiter = delimiter_of(text);
    let mut builder = ReaderBuilder::new();
    let reader = builder.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::All);
    // Text in memory, read flexibly, has no errors.
    let records = reader.from_reader(text.as_bytes()).into_records().map_while(|record| record.ok());
    let records: Vec<_> = records.filter(|record| record.iter().any(|cell| !cell.is_empty())).take(MOST_ROWS).collect();
    if records.len() == MOST_ROWS {
        return Err(InputError::new(format!("more than the limit of {} tasks", limits::PODS), "split the trace"));
    }
    let first = records.iter().take(MOST_TITLE_ROWS).position(|row| find(row, CPU).or(find(row, START)).is_some());
    let [header, rows @ ..] = &records[first.unwrap_or(0)..] else {
        return Err(InputError::new("not a trace: the file is empty", FORMATS));
    };
    let layout = Layout::new(header, warnings).map_err(|error| error.at(place_of(header, text)))?;
    let has_decimal_point = |cell: &str| cell.parse::<f64>().is_ok() && !is_grouped(cell, '.');
    let has_decimal_comma = delimiter == b';' && !rows.iter().flatten().any(has_decimal_point);
    let mut tasks = Vec::new();
    for (index, record) in rows.iter().enumerate() {
        let (row, is_last) = (Row { record, has_decimal_comma }, index + 1 == rows.len());
        if is_last && ["total", "totals", "sum"].contains(&record[0].to_lowercase().as_str()) {
            warnings.push(("skipped the trace's last row", record[0].to_owned()));
            continue;
        }
        let checked = layout.check_width(record, is_last && !text.ends_with(['\n', '\r']));
        tasks.push(checked.and_then(|()| layout.task(&row, index)).map_err(|error| error.at(place_of(record, text)))?);
    }
    let is_day = |task: &Task| DAY_NUMBERS.contains(&task.start.as_secs());
    if tasks.iter().all(is_day) && tasks.iter().any(|task| task.start.subsec_nanos() > 0) {
        let warning =
            "took for seconds what may be a spreadsheet's day numbers; format dates as 2026-01-31 09:30:00 in";
        warnings.push((warning, layout.start.heading.into()));
    }
    trace_of(tasks)
}

/// Whichever the header has most of.
fn delimiter_of(text: &str) -> u8 {
    let lines = text.split(['\n', '\r']).take(2 * MOST_TITLE_ROWS).filter(|line| line.to_lowercase().contains("cpu"));
    let count = |delimiter: &u8| lines.clone().map(|line| line.bytes().filter(|byte| byte == delimiter).count()).max();
    [b'\t', b';', b','].into_iter().max_by_key(count).unwrap_or(b',')
}

/// Whether every `mark` in a number's whole part can be one that sets off thousands.
fn is_grouped(whole: &str, mark: char) -> bool {
    let mut groups = whole.split(mark);
    let leads = groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'));
    !whole.contains(mark) || (leads && groups.all(|group| group.len() == 3))
}

fn find(header: &StringRecord, headings: Headings) -> Option<Column> {
    let written: Vec<_> = header.iter().map(|own| own.to_lowercase().replace([' ', '-'], "_")).collect();
    headings.iter().find_map(|(heading, unit)| {
        Some(Column { index: written.iter().position(|own| own == heading)?, heading, unit })
    })
}

/// The reader's own count of lines is off after blank lines and with CRLF.
fn place_of(record: &StringRecord, text: &str) -> Position {
    let (before, after) = text.as_bytes().split_at(record.position().map_or(0, |own| own.byte() as usize));
    let skipped = after.iter().take_while(|byte| matches!(byte, b'\r' | b'\n'));
    Position { line: 1 + before.iter().chain(skipped).filter(|byte| **byte == b'\n').count() as u32, column: 1 }
}

impl Layout {
    fn new(header: &StringRecord, warnings: &mut Warnings) -> Result<Self> {
        let find = |headings| find(header, headings);
        let require = |headings: Headings| {
            find(headings).ok_or_else(|| {
                let names = headings.iter().map(|(heading, _)| *heading).collect::<Vec<_>>().join(" or ");
                let problem = format!("not a SimKube trace or a CSV of tasks: the header has no column {names}");
                InputError::new(
                    problem,
                    "begin with a row such as name,cpu_milli,memory_mib,creation_time,deletion_time",
                )
            })
        };
        let used: Vec<_> = [NAME, CPU, MEMORY, GPUS, START, END].into_iter().filter_map(find).collect();
        let unused = header.iter().enumerate().filter(|(index, _)| used.iter().all(|column| column.index != *index));
        warnings.extend(
            unused.filter(|(_, own)| !own.is_empty()).map(|(_, own)| ("ignored the trace's columns", own.into())),
        );
        Ok(Self {
            name: find(NAME),
            cpu: require(CPU)?,
            memory: require(MEMORY)?,
            gpus: find(GPUS),
            start: require(START)?,
            end: require(END)?,
            width: header.len(),
        })
    }

    /// A spreadsheet may leave out the empty cells at the end of a row.
    fn check_width(&self, record: &StringRecord, may_be_cut: bool) -> Result<()> {
        let needed =
            if may_be_cut { self.width } else { self.cpu.index.max(self.memory.index).max(self.start.index) + 1 };
        let widths = || format!("the row has {} fields, and the header {}", record.len(), self.width);
        if record.len() < needed {
            return Err(InputError::new(
                format!("{}: it is truncated", widths()),
                "complete the row, or copy the file again",
            ));
        }
        if record.iter().skip(self.width).any(|cell| !cell.is_empty()) {
            return Err(InputError::new(widths(), "put quotes around values that hold the separator"));
        }
        Ok(())
    }

    fn task(&self, row: &Row<'_>, index: usize) -> Result<Task> {
        let mut requests = Resources::default();
        requests.set("pods", 1);
        for (resource, column) in [("cpu", Some(self.cpu)), ("memory", Some(self.memory)), (GPU, self.gpus)] {
            let Some(column) = column.filter(|column| resource != GPU || !row.cell(*column).is_empty()) else {
                continue;
            };
            let amount = Resources::amount(resource, row.quantity(column)?);
            if resource == "memory" && column.unit.is_empty() && (1..1 << 20).contains(&amount) {
                return Err(row.invalid(
                    column,
                    "less than 1Mi",
                    "add a unit such as Mi, or name the column memory_mib",
                ));
            }
            if amount > 0 {
                requests.set(resource, amount);
            }
        }
        let start = row.time(self.start)?;
        let end = (!row.cell(self.end).is_empty()).then(|| row.time(self.end)).transpose()?;
        if end.is_some_and(|end| end < start) {
            return Err(row.invalid(self.end, "before the task starts", "correct it, or leave it empty for no end"));
        }
        let name = self.name.map(|column| row.cell(column)).filter(|name| !name.is_empty());
        Ok(Task { name: name.map_or_else(|| format!("task-{index}"), str::to_owned), requests, start, end })
    }
}

impl Row<'_> {
    fn cell(&self, column: Column) -> &str {
        self.record.get(column.index).unwrap_or_default()
    }

    /// Without the separators of thousands, and with a decimal point.
    fn plain(&self, column: Column) -> String {
        let text = self.cell(column).replace([' ', '\u{a0}', '\u{202f}', '\'', '’'], "");
        let (thousands, decimal) = if self.has_decimal_comma { ('.', ',') } else { (',', '.') };
        // 1.125 CPUs or GiB is likelier than 1125, whichever the mark.
        let is_small = ["cpu", "cpus", "memory_gib"].contains(&column.heading);
        let has_thousands = !is_small && is_grouped(text.split(decimal).next().unwrap_or_default(), thousands);
        if has_thousands { text.replace(thousands, "") } else { text }.replace(',', ".")
    }

    fn number(&self, column: Column) -> Option<f64> {
        self.plain(column).parse().ok().filter(|number: &f64| number.is_finite())
    }

    fn quantity(&self, column: Column) -> Result<Quantity> {
        let text = match self.number(column) {
            Some(number) if number < 0.0 => return Err(self.invalid(column, "negative", "write zero or more")),
            Some(number) => format!("{number}{}", column.unit),
            None if column.unit.is_empty() => self.plain(column),
            None => return Err(self.invalid(column, "not a number", "write digits only, such as 500")),
        };
        text.parse::<Quantity>().map_err(|error| self.invalid(column, &error.to_string(), &error.remedy()))
    }

    fn time(&self, column: Column) -> Result<SignedDuration> {
        let text = self.cell(column).replace('/', "-");
        let date = || text.parse().ok().or_else(|| Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok());
        let time = match self.number(column) {
            Some(seconds) => SignedDuration::try_from_secs_f64(seconds).ok(),
            None => date().map(Timestamp::as_duration),
        };
        time.filter(|time| (SignedDuration::ZERO..LONGEST * 2).contains(time)).ok_or_else(|| {
            self.invalid(column, "not a time", "write seconds from the start, Unix seconds, or 2026-01-31 09:30:00")
        })
    }

    fn invalid(&self, column: Column, problem: &str, remedy: &str) -> InputError {
        let value: String = self.cell(column).chars().take(80).collect();
        InputError::new(format!("{} is {value:?}: {problem}", column.heading), remedy)
    }
}

fn trace_of(tasks: Vec<Task>) -> Result<Trace> {
    let first = tasks.iter().map(|task| task.start).min();
    let first = first.ok_or_else(|| InputError::new("the CSV has a header but no tasks", "add a row for each task"))?;
    let origin = if first >= FIRST_UNIX_TIME { first } else { SignedDuration::ZERO };
    let length = tasks.iter().map(|task| task.end.unwrap_or(task.start)).fold(origin, Ord::max) - origin;
    let (mut shapes, mut names) = (FxHashMap::default(), FxHashSet::<Name>::default());
    let event = |(index, Task { mut name, requests, start, end }): (usize, Task)| {
        while !names.insert(name.as_str().into()) {
            name = format!("{name}-{index}");
        }
        let shape = shapes.entry(requests).or_insert_with_key(shape_of).clone();
        let job = job(name, shape, end.map(|end| end - start));
        ScenarioEvent { at: start - origin, action: Action::Apply(Manifest::Workload(Arc::new(job))) }
    };
    let start = Timestamp::from_duration(origin).ok().filter(|_| !origin.is_zero());
    Ok(Trace { start, length, events: tasks.into_iter().enumerate().map(event).collect() })
}

fn shape_of(requests: &Resources) -> Arc<PodShape> {
    let taints = [KWOK_TAINT].into_iter().chain((requests.get(GPU) > 0).then_some(GPU));
    let tolerations = taints.map(|key| Toleration { key: Some(key.into()), value: None, effect: None }).collect();
    Arc::new(PodShape { requests: requests.clone(), tolerations, termination_grace: GRACE, ..PodShape::default() })
}

fn job(name: String, shape: Arc<PodShape>, run_time: Option<SignedDuration>) -> Workload {
    Workload {
        kind: WorkloadKind::Job,
        meta: Meta::named("default", name),
        replicas: 1,
        first_ordinal: 0,
        selector: LabelSelector::default(),
        template: PodTemplate { shape, ..PodTemplate::default() },
        pacing: Pacing { run_times: [run_time].into(), is_task: true, ..Pacing::default() },
    }
}
