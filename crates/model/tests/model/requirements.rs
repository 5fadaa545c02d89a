use proptest::prelude::*;
use tenon_model::Operator::{DoesNotExist, Exists, Gt, Gte, In, Lt, Lte, NotIn};
use tenon_model::{Labels, Requirement, RequirementError};

use crate::seeded;

#[test]
fn each_operator_allows_its_values() {
    let candidates = [None, Some("3"), Some("4"), Some("5"), Some("x")];
    for (operator, expected) in [
        (In, [false, false, true, false, false]),
        (NotIn, [true, true, false, true, true]),
        (Exists, [false, true, true, true, true]),
        (DoesNotExist, [true, false, false, false, false]),
        (Gt, [false, false, false, true, false]),
        (Gte, [false, false, true, true, false]),
        (Lt, [false, true, false, false, false]),
        (Lte, [false, true, true, false, false]),
    ] {
        let requirement = Requirement::new("key", operator, ["4"]);
        assert_eq!(candidates.map(|value| requirement.allows(value)), expected, "{requirement}");
    }
}

#[test]
fn bounds_take_one_number_that_is_not_negative() {
    for values in [&[][..], &["1", "2"], &["-1"], &["1.5"], &["9223372036854775808"]] {
        let error = Requirement::new("key", Gt, values.iter().copied()).validate();
        assert!(matches!(error, Err(RequirementError::BadBound { .. })), "{values:?}");
    }
}

#[test]
fn min_values_cannot_exceed_the_listed_values() {
    let requirement = Requirement { min_values: Some(3), ..Requirement::new("key", In, ["a", "b"]) };
    assert_eq!(requirement.validate(), Err(RequirementError::TooFewValues { min_values: 3, listed: 2 }));
}

#[test]
fn a_deprecated_key_falls_back_to_its_stable_label() {
    let labels = Labels::from_iter([("kubernetes.io/arch", "arm64")]);
    assert!(Requirement::new("beta.kubernetes.io/arch", In, ["arm64"]).allows_node(&labels));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn opposite_operators_never_agree(
        values in prop::collection::vec("[-+]?[0-9]{1,20}|[a-zé .]{0,3}", 0..3),
        label in "[-+]?[0-9]{1,20}|[a-zé .]{0,3}",
    ) {
        let with = |operator| Requirement::new("key", operator, values.iter().map(String::as_str));
        let allows = |operator| with(operator).allows(Some(&label));
        prop_assert_ne!(allows(In), allows(NotIn));
        let comparable = with(Gt).bound().is_some() && label.parse::<i64>().is_ok();
        for (one, other) in [(Gt, Lte), (Lt, Gte)] {
            prop_assert_eq!(u8::from(allows(one)) + u8::from(allows(other)), u8::from(comparable));
            prop_assert!(with(one).validate().is_err() || with(one).bound() >= Some(0));
        }
    }
}
