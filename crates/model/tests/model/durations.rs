use proptest::prelude::*;
use tenon_model::{DurationError, Lifetime, SignedDuration, format_duration, parse_duration};

use crate::seeded;

#[test]
fn durations_follow_gos_syntax() {
    for (text, millis) in
        [("0", 0), ("90s", 90_000), ("1h30m", 5_400_000), ("1.5h", 5_400_000), (".5s", 500), ("1m1m", 120_000)]
    {
        assert_eq!(parse_duration(text), Ok(SignedDuration::from_millis(millis)), "{text}");
    }
    assert_eq!("Never".parse(), Ok(Lifetime::Unlimited));
}

#[test]
fn malformed_and_endless_durations_are_told_apart() {
    for text in ["", "5", "1d", "-1s", "1h30", "s", ".s", "1..5s", "1 h", "1µ"] {
        assert_eq!(parse_duration(text), Err(DurationError::Malformed(text.into())));
    }
    for text in ["2562048h", "99999999999999999999ns", "2562047h2562047h"] {
        assert_eq!(parse_duration(text), Err(DurationError::TooLong(text.into())));
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn formatted_durations_read_back(nanos in 0..=i64::MAX, shift in 0..63u32) {
        let duration = SignedDuration::from_nanos(nanos >> shift);
        prop_assert_eq!(parse_duration(&format_duration(duration)), Ok(duration));
    }

    #[test]
    fn whatever_parses_is_not_negative_and_reads_back(text in "[-+]?([0-9]{0,20}(\\.[0-9]{0,25})?(h|m|s|ms|µs|ns|d|é|)){1,3}") {
        if let Ok(duration) = parse_duration(&text) {
            prop_assert!(!duration.is_negative());
            prop_assert_eq!(parse_duration(&format_duration(duration)), Ok(duration));
        }
    }
}
