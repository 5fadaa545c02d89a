use proptest::prelude::*;
use tenon_model::{HourlyPrice, PriceChange, Quantity, QuantityError, Resources};

use crate::seeded;

fn quantity(text: &str) -> Quantity {
    text.parse().unwrap_or_else(|error| panic!("{text}: {error}"))
}

#[test]
fn every_notation_gives_its_exact_value() {
    for (text, millis) in [
        ("1", 1000),
        ("+1", 1000),
        ("-0", 0),
        ("100m", 100),
        (".5", 500),
        ("5.", 5000),
        ("1k", 1_000_000),
        ("1.5Ki", 1_536_000),
        ("129e6", 129_000_000_000),
        ("1E3", 1_000_000),
        ("12e-3", 12),
        ("2500000n", 3),
        ("0.0001", 1),
        ("2187679813.93458695601Mi", 2_293_948_548_576_273_452),
    ] {
        assert_eq!(quantity(text).millis(), millis, "{text}");
    }
}

#[test]
fn extremes_round_up_or_saturate() {
    let long = "0".repeat(60);
    for (text, whole) in [
        ("1e-2000000000", 1),
        ("1e2000000000", i64::MAX),
        ("0e2000000000", 0),
        ("8Ei", i64::MAX),
        ("1E", 1_000_000_000_000_000_000),
        (&format!("{long}7"), 7),
        (&format!("1.{long}1"), 2),
        (&format!("1{long}e-60"), 1),
    ] {
        assert_eq!(quantity(text).whole(), whole, "{text}");
    }
}

#[test]
fn wrong_quantities_come_with_a_remedy() {
    for (text, remedy) in [
        ("6GB", "write 6G (decimal) or 6Gi (binary)"),
        ("512mi", "write 512M (decimal) or 512Mi (binary)"),
        ("1K", "write 1k (decimal) or 1Ki (binary)"),
        ("4 Gi", "write 4Gi without spaces"),
        ("-1", "write zero or more"),
        ("1.2.3", "write a number with an optional unit, such as 2, 500m or 4Gi"),
        ("", "write a number with an optional unit, such as 2, 500m or 4Gi"),
    ] {
        assert_eq!(text.parse::<Quantity>().unwrap_err().remedy(), remedy, "{text}");
    }
}

#[test]
fn sums_saturate_and_an_explicit_zero_is_kept() {
    let mut resources = Resources::from_iter([("cpu", i64::MAX), ("nodes", 0)]);
    resources += &Resources::from_iter([("cpu", 1)]);
    assert_eq!((resources.cpu(), resources.find("nodes"), resources.find("memory")), (i64::MAX, Some(0), None));
}

#[test]
fn prices_are_finite_and_never_negative() {
    for text in ["-1", "NaN", "inf", "1e30", "$1"] {
        assert!(text.parse::<HourlyPrice>().is_err(), "{text}");
    }
    let price: HourlyPrice = "0.1".parse().unwrap();
    assert_eq!(PriceChange::Scale(-100_000_000).apply(price).nanos(), 90_000_000);
    assert_eq!(PriceChange::Add(-200_000_000).apply(price), HourlyPrice::ZERO);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn quantities_agree_with_exact_arithmetic(digits in 0..10u128.pow(21), decimals in 0..22usize, unit in 0..8usize) {
        let units = [("", 1), ("k", 1000), ("G", 10u128.pow(9)), ("e2", 100), ("Ki", 1 << 10), ("Mi", 1 << 20), ("Gi", 1 << 30), ("Ti", 1 << 40)];
        let padded = format!("{digits:022}");
        let (whole, fraction) = padded.split_at(22 - decimals);
        let text = format!("{whole}.{fraction}{}", units[unit].0);
        let exact = (digits * units[unit].1 * 1000).div_ceil(10u128.pow(decimals as u32));
        prop_assert_eq!(quantity(&text).millis(), i64::try_from(exact).unwrap_or(i64::MAX), "{}", text);
    }

    #[test]
    fn formatted_amounts_read_back(amount in 0..1i64 << 22, shift in 0..41u32, resource in "cpu|memory|pods") {
        let text = Resources::format(&resource, amount << shift);
        prop_assert_eq!(Resources::amount(&resource, quantity(&text)), amount << shift);
    }

    #[test]
    fn any_text_is_a_quantity_or_has_a_remedy_that_is_one(text in "[-+]?[0-9.]{0,45}[-+eEkKmMGiBbnuµ 0-9]{0,12}") {
        if let Err(error @ QuantityError::UnknownUnit { .. }) = text.parse::<Quantity>()
            && let Some(advice) = error.remedy().strip_prefix("write ")
        {
            let suggestion = advice.split(' ').next().unwrap();
            prop_assert!(suggestion.parse::<Quantity>().is_ok(), "{}", advice);
        }
    }
}
