use croner::Cron;
use croner::parser::{CronParser, Seconds};
use jiff::tz::Offset;
use tenon_model::Timestamp;

/// A CronJob's schedule, in UTC.
pub(crate) struct Schedule(Cron);

impl Schedule {
    pub fn parse(text: &str) -> Option<Self> {
        let text = if text == "@midnight" { "@daily" } else { text };
        CronParser::builder().seconds(Seconds::Disallowed).sloppy_ranges(true).build().parse(text).ok().map(Self)
    }

    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let second = Offset::UTC.to_datetime(Timestamp::from_second(time.as_second()).ok()?);
        Offset::UTC.to_timestamp(self.0.find_next_occurrence(&second, false).ok()?).ok()
    }
}
