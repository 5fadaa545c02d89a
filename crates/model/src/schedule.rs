use croner::Cron;
use croner::parser::{CronParser, Seconds};
use jiff::Timestamp;
use jiff::tz::Offset;

/// A cron schedule, in UTC.
#[derive(Clone, Debug)]
pub struct Schedule(Cron);

impl Schedule {
    /// Five fields or a name such as `@daily`. As in Kubernetes, there is no `L`, `W` or `#`.
    pub fn parse(text: &str) -> Option<Self> {
        let upper = text.to_ascii_uppercase();
        if !text.starts_with('@') && upper.replace("JUL", "").replace("WED", "").contains(['L', 'W', '#', '+']) {
            return None;
        }
        let text = if text == "@midnight" { "@daily" } else { text };
        CronParser::builder().seconds(Seconds::Disallowed).sloppy_ranges(true).build().parse(text).ok().map(Self)
    }

    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let second = Offset::UTC.to_datetime(Timestamp::from_second(time.as_second()).ok()?);
        Offset::UTC.to_timestamp(self.0.find_next_occurrence(&second, false).ok()?).ok()
    }
}
